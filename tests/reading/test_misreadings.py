"""Inputs that could give wrong ids, classes or features without any error."""

import base64
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import (
    NAMES,
    QUICK,
    cli,
    image_folder,
    inspect,
    put,
    read_rows,
    refused,
    table,
    write_rows,
)
from openpyxl import Workbook
from pyarrow import parquet

from partiallabel import InputError, read_labels
from partiallabel.reading.options import Reading
from partiallabel.reading.reader import read_dataset
from partiallabel.reading.tables import delimited

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")

LONG = pd.DataFrame({"task": list("aaab"), "worker": list("uvwu"), "label": [0, 0, 1, 1]})
VOTES = {"a": {"0": 2, "1": 1}, "b": {"1": 1}}


def notes(*arguments):
    return cli("inspect", *arguments).err


def sets(*arguments):
    return list(inspect(*arguments)["candidates"].values())


@pytest.mark.parametrize(
    ("item", "worker", "extra"),
    [
        ("tweet_id", "worker", {"id": range(4)}),
        ("subject_id", "user_name", {"classification_id": range(4), "task": "T0"}),
        ("question", "worker", {}),
        ("post", "worker", {"Unnamed: 0": range(4)}),
        ("item", "judge", {"task": "which animal"}),
        ("doc_id", "annotator", {"annotation_id": range(4), "batch_id": [1, 2, 2, 2]}),
        ("task", "performer", {"_id": range(4)}),
    ],
)
def test_votes_are_pooled_by_the_column_that_repeats_as_an_item_does(item, worker, extra):
    votes = LONG.rename(columns={"task": item, "worker": worker})
    pd.DataFrame({**extra, **votes}).to_csv("votes.csv", index=False)
    found = inspect("votes.csv")
    assert (found["votes"], found["annotators"]) == (VOTES, ["u", "v", "w"])


def test_a_person_who_only_describes_the_row_is_no_annotator():
    found = inspect(put("songs.csv", "id,performer,label\n1,u,a\n2,u,b\n3,v,a\n"))
    assert (found["features"], "votes" in found) == ({"performer": "category"}, False)
    put("unsure.csv", "id,post_id,user_id,label\n1,p,u,a\n2,p,v,b\n3,q,u,a\n")
    assert "--layout votes --id-column 'post_id'" in notes("unsure.csv")


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(1, 3), pd.Index([2, 1]), pd.Index([1, 2], name="n")]
)
def test_a_parquet_index_is_the_id(index):
    pd.DataFrame({"x": [0.5, 1.5]}, index).to_parquet("rows.parquet")
    found = inspect("rows.parquet", "--labels", put("v.csv", "task,worker,label\n1,u,a\n2,u,b\n"))
    assert (found["candidates"], found["features"]) == ({"1": ["a"], "2": ["b"]}, {"x": "number"})


def test_a_shared_column_in_another_order_is_not_joined_by_position():
    put("data.csv", "sku,x\np,1\nq,2\n")
    put("l.csv", "sku,label\nq,b\np,a\n")
    refused("inspect", "data.csv", "--labels", "l.csv", says=["--id-column 'sku'"])
    assert sets("data.csv", "--labels", "l.csv", "--id-column", "sku") == [["a"], ["b"]]


@pytest.mark.parametrize("head", ["photo,label", "id,photo,label", "id,photo,al,bo"])
def test_the_column_that_names_the_images_is_the_id(head):
    body = pd.DataFrame({"id": [7, 8], "photo": ["elm0", "ash/ash0"], "label": ["q", "p"]})
    body.assign(al=body.label, bo=body.label)[head.split(",")].to_csv("l.csv", index=False)
    assert sets(image_folder("photos", each=1), "--labels", "l.csv") == [["p"], ["q"], []]


def test_label_files_are_pooled():
    put("one.csv", "task,worker,label\na,u,cat\nb,u,dog\n")
    put("two.csv", "id,annotator_1,annotator_2\nb,Dog,cat\nc,cat,\n")
    put("again.csv", "task,worker,label\na,u,cat\n")
    labels = read_labels(["one.csv", "two.csv", "again.csv"])
    assert (labels.ids, labels.counts().toarray().tolist()) == (
        list("abc"),
        [[1, 0], [1, 2], [1, 0]],
    )
    put("al.csv", "id,label\na,cat\nb,cat|dog\n")
    assert read_labels(["al.csv", put("rest.csv", "id,label\nc,dog\n")]).votes is None
    assert read_labels(["al.csv", put("bo.csv", "id,label\na,dog\n")]).votes.annotators == (
        "al.csv",
        "bo.csv",
    )
    with pytest.raises(InputError, match="twice"):
        read_labels(["al.csv", "./al.csv"])


def test_corrections_accumulate():
    put("l.csv", "id,label\na,x|y\nb,x|y\nc,x|y\n")
    files = [put("1.csv", "id,label\na,x\nb,\nc,x\n"), put("2.csv", "id,label\nb,y\nc,\na,?\n")]
    assert read_labels("l.csv", corrections=files, missing="?").corrections.tolist() == [0, 1, 0]


@pytest.mark.parametrize(
    "form",
    [
        lambda: LONG,
        lambda: LONG.set_index(["task", "worker"]),
        lambda: LONG.set_index("task"),
        lambda: pl.from_pandas(LONG),
        lambda: LONG.pivot(index="task", columns="worker", values="label"),
        lambda: LONG.pivot(index="task", columns="worker"),
        lambda: pl.from_pandas(LONG).pivot("worker", index="task"),
        lambda: pd.crosstab(LONG.task, LONG.label),
        lambda: LONG.groupby("task").label.agg(list),
    ],
)
def test_a_dataframe_goes_through_the_layouts(form):
    labels = read_labels(form())
    assert (labels.ids, labels.classes) == (["a", "b"], ("0", "1"))
    assert labels.counts().toarray().tolist() == [[2, 1], [0, 1]]


@pytest.mark.parametrize(
    ("cells", "says"),
    [
        ("0 1 -1", "--missing '-1'"),
        ("1 2 999", "--missing '999'"),
        ("cat dog nan", "--missing 'nan'"),
        ("cat #DIV/0! dog", "#DIV/0!"),
        ("cat #BEZUG! dog", "#BEZUG!"),
        ("cat dog cat+dog", "--separator '+'"),
        ("cat#dog dog#cat fox", "--separator '#'"),
    ],
)
def test_a_name_that_may_be_no_class_gets_a_note(cells, says):
    assert says in notes(put("l.csv", "\n".join(["label", *cells.split()])))


def test_ordinary_names_get_no_note():
    assert notes(put("l.csv", "label\nspam\nnot spam\nred fox\nfox\nR&D\n")) == ""


def test_missing_applies_to_folders_arrays_and_every_spelling():
    assert sets(image_folder("photos", each=1), "--missing", "ELM") == [["ash"], [], ["oak"]]
    np.savez("data.npz", x=np.eye(3), y=[0, -1, 1])
    assert sets("data.npz", "--missing", "-1") == [["0"], [], ["1"]]
    assert "--missing" in notes("data.npz")
    assert sets(put("l.csv", "label\n-1.0\n0\n"), "--missing", "-1") == [[], ["0"]]


def test_splits_and_thumbnails_are_no_classes():
    for split in ("Train", "valid"):
        image_folder(f"photos/{split}", each=1)
    image_folder("photos/Train/ash/@eaDir", each=1)
    image_folder("photos/#recycle", each=1)
    assert sets("photos") == [[name] for name in NAMES * 2]
    assert "splits" in notes("photos")


@pytest.mark.parametrize(("train", "test"), [("Train", "Test"), ("seg_train", "seg_test")])
def test_a_labelled_test_split_is_not_trained_on(train, test):
    image_folder(f"photos/{train}", each=1)
    image_folder(f"photos/{test}", each=1)
    refused("inspect", "photos", says=["test images", train])
    put(f"photos/{test}/metadata.jsonl", '{"file_name": "elm/elm0.png", "label": "x"}')
    refused("inspect", "photos", says=["test images", train])
    assert sets(f"photos/{train}") == [[name] for name in NAMES]


def test_each_folder_may_bring_its_metadata():
    image_folder("photos/train", each=1)
    put("photos/train/metadata.jsonl", '{"file_name": "elm/elm0.png", "label": "x"}')
    assert sets("photos") == [[], ["x"], []]
    put("photos/train/metadata.jsonl", '{"file_name": "elm/elm0.png", "text": "A caption"}')
    assert sets("photos") == [[name] for name in NAMES]


@pytest.mark.parametrize(
    ("name", "content", "says"),
    [
        ("a.txt", "<annotation>\n<name>cat</name>\n</annotation>", "XML"),
        ("a.yaml", "names:\n- cat\n- dog\n", "YAML"),
        ("a.tar.gz", "", "compressed"),
        ("a.json", '{"images": [], "annotations": [], "categories": []}', "COCO"),
        ("a.csv", "a.jpg,cat\nb.jpg,dog\n", "header"),
        ("a.txt", "__label__a some words\n__label__b more\n", "spaces"),
        ("a.txt", "task worker label\n1 u cat\n", "spaces"),
        ("a.txt", "cat\ndog\ncat\n", "header"),
    ],
)
def test_what_is_not_read_is_named(name, content, says):
    refused("inspect", put(name, content), says=[name, says])


@pytest.mark.parametrize(
    "cells",
    [
        ["[1, 0, 1]", "[0, 1, 0]"],
        ["[1. 0. 1.]", "[0. 1. 0.]"],
        ['{"0": 1, "2": true}', '{"1": 1.0, "2": 0}'],
    ],
)
def test_a_cell_of_ticks_is_a_set(cells):
    pd.DataFrame({"label": cells, "id": [1, 2]}).to_csv("l.csv", index=False)
    assert sets("l.csv") == [["0", "2"], ["1"]]


def test_merged_cells_belong_to_each_row():
    book = Workbook()
    for row in [["task", "worker", "label"], ["a", "u", "x"], [None, "v", "y"], ["b", "u", "x"]]:
        book.active.append(row)
    book.active.merge_cells("A2:A3")
    book.save("votes.xlsx")
    assert sets("votes.xlsx") == [["x", "y"], ["x"]]


def test_quotation_marks_in_tsv():
    put("bare.tsv", 'text\tlabel\n"One\tx\ntwo"\ty\n"Three" he said\tx\n')
    put("quoted.tsv", 'text\tlabel\n"One\ntwo"\ty\n"a\tb"\tx\n')
    tables = [read_dataset(Path(name), Reading()).examples for name in ("bare.tsv", "quoted.tsv")]
    texts = [table["text"].values[:, 0].tolist() for table in tables]
    assert texts == [['"One', 'two"', '"Three" he said'], ["One\ntwo", "a\tb"]]


def test_a_guessed_encoding_is_named_and_can_be_given():
    put("l.csv", "id,label\n1,Škoda\n2,Möwe\n".encode("cp1252"))
    assert sets("l.csv") == [["Škoda"], ["Möwe"]]
    assert "guessed to be cp1250: 'Škoda', 'Möwe'" in notes("l.csv")  # Which spells both alike.
    put("l.csv", "id,label\n1,кошка\n".encode("cp1251"))
    assert sets("l.csv", "--encoding", "cp1251") == [["кошка"]]
    refused("inspect", "l.csv", "--encoding", "nonsense", says=["nonsense"])
    assert sets(put("l.csv", "BMI,label\n20,é\n")) == [["é"]]


def test_a_large_file_keeps_ids_large_numbers_and_late_words(monkeypatch):
    body = [f"{100000001 + i},{100000001 + i % 20},{i}.5,{i or 'NA'},a" for i in range(40)]
    put("data.csv", "\n".join(["A title", "patient_id,count,x,gaps,label", *body]))
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
    monkeypatch.setattr(delimited, "HEAD_ROWS", 9)
    data = read_dataset(Path("data.csv"), Reading())
    assert data.ids == [str(100000001 + i) for i in range(40)]
    np.testing.assert_array_equal(
        data.examples["number"].values[:2], [[100000001, 0.5, np.nan], [100000002, 1.5, 1]]
    )
    put("data.csv", Path("data.csv").read_text().replace("30.5", "oops"))
    refused("inspect", "data.csv", says=["row 33", "'oops' in 'x'"])


def test_reading_imports_no_heavy_library():
    pd.DataFrame({"x": [1.0, None], "v": [[1.0], [2.0]], "label": ["a", None]}).to_parquet(
        "a.parquet"
    )
    table()
    program = """
import sys
from partiallabel.cli import app
from partiallabel.reading.tables import delimited
delimited.LARGE_BYTES = 0
for words in (["--help"], ["inspect", "data.csv"], ["inspect", "a.parquet"]):
    app(words, standalone_mode=False)
assert not {"torch", "sklearn", "pandas"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)


@pytest.mark.parametrize("nested", [False, True])
def test_a_string_that_parquet_stores_once_counts_in_every_row(nested):
    cells = pa.DictionaryArray.from_arrays(np.zeros(5000, np.int32), ["x" * 900_000])
    cells = pa.ListArray.from_arrays([0, 5000], cells) if nested else cells
    parquet.write_table(pa.table({"label": cells}), "bomb.parquet", store_schema=False)
    refused("inspect", "bomb.parquet", says=["bomb.parquet", "limit"])


@pytest.mark.parametrize("form", ["parquet", "jsonl", "json-text", "numpy-text"])
def test_a_column_of_vectors_is_numbers(form):
    vectors = [np.array([0.5, -1.25, 3.0]), None, np.array([1.0, 2.0, 4.5])]
    frame, path = pd.DataFrame({"v": vectors, "label": list("aba")}), Path(f"rows.{form}")
    if form == "parquet":
        frame.to_parquet(path)
    elif form == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    else:
        lists = [v if v is None or form == "numpy-text" else v.tolist() for v in vectors]
        frame.assign(v=lists).to_csv(path, index=False)
    found = read_dataset(path, Reading()).examples
    np.testing.assert_array_equal(found["number"].values, [vectors[0], [np.nan] * 3, vectors[2]])
    again = read_dataset(path, Reading(), "nothing", found.schema).examples
    np.testing.assert_array_equal(again["number"].values, found["number"].values)


def test_short_chinese_sentences_are_text():
    cells = "".join(f"我的包裹已经晚了{i}天还没有到,a\n" for i in range(20))
    assert inspect(put("rows.csv", "review,label\n" + cells))["features"] == {"review": "text"}


@pytest.mark.parametrize("form", ["paths", "bytes", "urls"])
def test_a_column_of_images_is_images(form):
    files = sorted(image_folder("set/photos", each=4).rglob("*.png"))
    names, path = [file.parent.name for file in files], Path("set/rows.parquet")
    cells = {
        "paths": [file.relative_to("set").as_posix() for file in files],
        "bytes": [{"bytes": file.read_bytes(), "path": None} for file in files],
        "urls": [
            "data:image/png;base64," + base64.b64encode(f.read_bytes()).decode() for f in files
        ],
    }[form]
    features = {"info": {"features": {"label": {"_type": "ClassLabel", "names": NAMES}}}}
    columns = {"image": cells, "width": [32] * 12, "label": list(map(NAMES.index, names))}
    parquet.write_table(pa.table(columns, metadata={"huggingface": json.dumps(features)}), path)
    assert (inspect(path)["features"], sets(path)) == ({"image": "image"}, [[n] for n in names])
    cli(
        "fit",
        path,
        "--out",
        "run",
        "--encoder",
        "small-cnn",
        "--method",
        "cc",
        "--epochs",
        1,
        "--set",
        "folds=1",
    )
    cli("predict", "run", path, "--out", "p.csv")
    assert len(read_rows("p.csv")) == 12
    cli("export", "run", "--to", "label-studio", "--out", "tasks.json")
    links = {task["data"]["image"] for task in json.loads(Path("tasks.json").read_text())}
    if form == "paths":
        assert links == {f"/data/local-files/?d={file.as_posix()}" for file in files}
    else:
        assert all(link.startswith("data:image/") for link in links)


def test_a_path_beside_measurements_is_an_image_unless_ignored():
    image_folder("photos", each=1)
    put("rows.csv", "file,area,label\nphotos/ash/ash0.png,1.5,a\nphotos/elm/elm0.png,2,b\n")
    assert inspect("rows.csv")["features"] == {"area": "number", "file": "image"}
    assert "images in 'file', together with 'area'" in notes("rows.csv")
    assert inspect("rows.csv", "--ignore", "file")["features"] == {"area": "number"}
    assert inspect("rows.csv", "--ignore", "area")["features"] == {"file": "image"}


def test_inspect_refuses_the_images_that_fit_refuses():
    put(image_folder("photos", each=1) / "ash/broken.png", "no image")
    refused("inspect", "photos", says=["broken.png", "--skip-unreadable"])
    assert "broken.png" in notes("photos", "--skip-unreadable")


@pytest.mark.parametrize(
    "tree",
    [
        "top,leaf\nBill,Other\nPost,Other\nPost,Late\n",
        "leaf,top\nOther,Bill\nOther,Post\nLate,Post\nLate,Post\nOdd,Bill\n",
        "top,leaf\nBill,\n,Other\nPost,\n,Other\n,Late\n",
    ],
    ids=["ranks", "finest first", "indented"],
)
def test_a_taxonomy_and_its_labels_by_rank(tree):
    put("tree.csv", tree)
    put("l.csv", "id,top,leaf,x\n1,Bill,Other,1\n2,post,,2\n3,,,3\n4,,Late,4\n")
    found = inspect("l.csv", "--taxonomy", "tree.csv")
    expected = [["Bill > Other"], ["Late", "Post > Other"], [], ["Late"]]
    assert (list(found["candidates"].values()), found["features"]) == (expected, {"x": "number"})
    put("l.csv", "id,label\n1,Other\n")
    refused("inspect", "l.csv", "--taxonomy", "tree.csv", says=["row 2", "'Post > Other'"])


def test_evaluate_remembers_the_taxonomy_and_the_layout():
    truth = table()
    put("tree.csv", "parent,child\nsoft,ash\nsoft,elm\nhard,oak\n")
    votes = pd.DataFrame({"id": [f"r{i}" for i in range(90)]})
    votes.assign(**{name: 3 * (truth == name) + 1 for name in NAMES}).to_csv("v.csv", index=False)
    flags = ["--labels", "v.csv", "--layout", "counts", "--taxonomy", "tree.csv"]
    cli("fit", "data.csv", "--out", "run", *flags, *QUICK)

    def scores(labels):
        return json.loads(cli("evaluate", "run", "data.csv", "--labels", labels, "--json").out)

    assert scores("v.csv")["covering_rate"] == 1
    votes.assign(label=truth).to_csv("fine.csv", index=False)
    votes.assign(label=[*np.where(truth == "oak", "hard", "soft")[1:], "yew"]).to_csv(
        "one.csv", index=False
    )
    votes.assign(label=np.where(truth == "oak", "hard", "soft")).to_csv("coarse.csv", index=False)
    assert scores("coarse.csv")["covering_rate"] >= scores("fine.csv")["accuracy"] > 0
    assert (scores("coarse.csv")["unknown_classes"], scores("one.csv")["unknown_classes"]) == (
        [],
        ["yew"],
    )


def test_ranks_without_a_taxonomy_forgive_spelling():
    put("l.csv", "id,genus,species\n1,Larus,canus\n2,LARUS,\n3,Larus,fuscus|canus\n4,Sterna,alba\n")
    assert sets("l.csv") == [["canus"], ["canus", "fuscus"], ["canus", "fuscus"], ["alba"]]


def test_rows_keep_their_numbers_after_cells_of_several_lines():
    put("l.csv", 'id,text,label\na,"one\r\ntwo\nthree",x\n,four,y\n')
    refused("inspect", "l.csv", says=["row 5"])


def test_rows_with_their_own_texts_are_not_pooled():
    put("l.csv", "id,subject_id,annotator,text,label\n1,7,u,p,a\n2,7,v,q,b\n3,8,u,r,a\n")
    assert sets("l.csv") == [["a"], ["b"], ["a"]]


@pytest.mark.parametrize("id_", ["NaN", "#REF!", "n/a", "1.23457E+17", "1,23457E+17"])
def test_votes_are_not_grouped_by_an_id_that_was_lost(id_):
    rows = [[7, "u", "a"], [id_, "u", "a"], [id_, "v", "b"]]
    write_rows("votes.csv", [["task", "worker", "label"], *rows])
    refused("inspect", "votes.csv", says=["row 3", repr(id_)])


def test_na_is_an_id_among_names():
    assert list(inspect(put("l.csv", "id,label\nNA,a\nZA,b\n"))["candidates"]) == ["NA", "ZA"]


def test_a_class_that_nobody_chose_may_be_an_empty_column_of_counts():
    put("counts.csv", "id,ash,elm,oak\n1,2,0,\n2,1,3,\n")
    assert inspect("counts.csv")["votes"] == {"1": {"ash": 2}, "2": {"ash": 1, "elm": 3}}


@pytest.mark.parametrize("column", ["size", "text"])
def test_the_one_feature_beside_a_target_is_not_taken_for_the_labels(column):
    rows = [[row, f"{row % 7} parcels", NAMES[row % 2]] for row in range(30)]
    write_rows("data.csv", [["id", column, "target"], *rows])
    refused("resolve", "data.csv", "--out", "run", says=[column, "target", "--label-column"])
    assert inspect("data.csv", "--label-column", "target")["classes"] == sorted(NAMES[:2])


def test_the_one_column_that_names_the_true_classes_holds_the_labels():
    rows = [[row, "cat|dog", ["cat", "dog"][row % 2]] for row in range(30)]
    write_rows("data.csv", [["id", "guess", "truth"], *rows, [30, "cat|owl", "owl"]])
    assert read_labels("data.csv").sets()[0] == ["cat", "dog"]

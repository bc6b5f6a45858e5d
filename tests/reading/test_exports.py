"""Each platform's export, in the shapes that its own code or manual gives."""

import copy
import json
from dataclasses import astuple
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, image_folder, inspect, put, refused, write_rows

from partiallabel import read_labels
from partiallabel.reading.joining import answers_in
from partiallabel.reading.layouts import LAYOUTS
from partiallabel.reading.options import Reading
from partiallabel.reading.reader import read_dataset
from partiallabel.reading.tables import read_sheet

TEXTS = {"a": "The first of two short sentences", "b": "And this is the second one"}
GIVEN = [("a", "u", "cat"), ("a", "v", "cat"), ("a", "w", "dog"), ("b", "u", "dog")]
VOTES = [{"cat": 2, "dog": 1}, {"dog": 1}]


def lines(name, records):
    return put(name, "\n".join(map(json.dumps, records)))


def frame(name, records, **options):
    pd.DataFrame(records).to_csv(name, index=False, **options)
    return Path(name)


def by_item(item):
    return [(who, name) for own, who, name in GIVEN if own == item]


def annotation(who, value, **more):
    return {"completed_by": who, "result": [{"from_name": "kind", "value": value}], **more}


def studio():
    def task(item):
        done = [annotation(who, {"choices": [name]}) for who, name in by_item(item)]
        done.append(annotation("boss", {"choices": ["fox"]}, ground_truth=True))
        return {"id": ord(item), "data": {"body": TEXTS[item], "gold": "cat"}, "annotations": done}

    return put("studio.json", json.dumps(list(map(task, TEXTS))))


def studio_storage():
    Path("synced").mkdir()
    for number, (item, who, name) in enumerate(GIVEN):
        task = {"id": ord(item), "data": {"body": TEXTS[item]}}
        record = annotation({"id": who}, {"choices": [name]}, id=number, task=task)
        put(f"synced/{number}", json.dumps(record, indent=1))
    return lines(
        "synced.jsonl", (json.loads(p.read_text()) for p in sorted(Path("synced").iterdir()))
    )


def studio_csv():
    rows = [
        {"annotation_id": n, "annotator": who, "id": ord(item), "body": TEXTS[item], "kind": name}
        for n, (item, who, name) in enumerate(GIVEN)
    ]
    return frame("studio.csv", rows)


def mturk():
    def row(item, who, name):
        form = {"cat": {"on": name == "cat"}, "dog": {"on": name == "dog"}, "comments": "fun"}
        inputs = {"Input.body": TEXTS[item], "Input.expected_answer": "cat", "Input.key": "dog"}
        own = {"HITId": item, "WorkerId": who}
        return own | inputs | {"Answer.taskAnswers": json.dumps([form])}

    return frame("batch.csv", [row(*vote) for vote in GIVEN])


def toloka():
    rows = [
        {"INPUT:hint": "cat", "INPUT:body": TEXTS[item], "OUTPUT:fox": "", f"OUTPUT:{name}": "true"}
        | {"ASSIGNMENT:worker_id": who}
        for item, who, name in GIVEN
    ]
    return frame("pool.tsv", rows, sep="\t")


def prodigy():
    rows = [
        {"text": TEXTS[item], "_input_hash": ord(item), "_task_hash": n, "_annotator_id": who}
        | {"accept": [name], "answer": "accept", "_timestamp": n}
        for n, (item, who, name) in enumerate(GIVEN)
    ]
    return lines("out.jsonl", [*rows, rows[0] | {"accept": ["dog"], "answer": "reject"}])


def argilla_nested():
    records = [
        {"id": item, "fields": {"body": text}, "suggestions": {"kind": {"value": "fox"}}}
        | {"responses": {"kind": [{"value": n, "user_id": w} for w, n in by_item(item)]}}
        for item, text in TEXTS.items()
    ]
    return put("records.json", json.dumps(records))


def argilla_flat():
    rows = [
        {"id": item, "body": text, "kind.suggestion": "fox", "status": "completed"}
        | {"kind.responses": [name for _, name in by_item(item)] + ["fox"]}
        | {"kind.responses.users": [who for who, _ in by_item(item)] + ["z"]}
        | {"kind.responses.status": ["submitted"] * len(by_item(item)) + ["draft"]}
        for item, text in TEXTS.items()
    ]
    pd.DataFrame(rows).to_parquet("records.parquet")
    return Path("records.parquet")


def appen():
    rows = [
        {"_unit_id": ord(item), "_id": n, "_tainted": who == "z", "_worker_id": who, "_city": who}
        | {"kind": name, "kind_gold": "", "body": TEXTS[item]}
        for n, (item, who, name) in enumerate([*GIVEN, ("b", "z", "fox")])
    ]
    return frame("f1.csv", rows)


def zooniverse(value=lambda name: name):
    def row(item, who, name):
        drawing = {"task": "T1", "value": [{"x": 1, "y": 2, "tool": 0}]}
        tasks = [{"task": "T0", "task_label": "Which?", "value": value(name)}, drawing]
        subject = {
            ord(item): {"retired": None, "Filename": f"{'ash' if item == 'a' else 'elm'}0.png"}
        }
        own = {"user_name": who, "gold_standard": "true" if who == "z" else ""}
        packed = {"annotations": json.dumps(tasks), "subject_data": json.dumps(subject)}
        return own | packed | {"subject_ids": ord(item)}

    return frame("classifications.csv", [row(*vote) for vote in [*GIVEN, ("b", "z", "fox")]])


WITH_TEXT = [studio, studio_storage, studio_csv, mturk, toloka, prodigy]
WITH_TEXT += [argilla_nested, argilla_flat, appen]


@pytest.mark.parametrize("export", WITH_TEXT)
def test_an_export_gives_its_votes_and_its_text_alone(export):
    path = export()
    found = inspect(path)
    assert list(found["votes"].values()) == VOTES
    assert (found["annotators"], list(found["features"].values())) == (["u", "v", "w"], ["text"])
    again = read_dataset(path, Reading(), "nothing", found["features"])
    assert again.ids == list(found["votes"])
    assert again.examples["text"].values.T.tolist() == [list(TEXTS.values())]


@pytest.mark.parametrize("export", [*WITH_TEXT, zooniverse])
def test_no_layout_changes_its_sheet(export):
    sheet = read_sheet(export())
    before = copy.deepcopy(sheet)
    assert answers_in(sheet, Reading(), labels_only=False).choices
    np.testing.assert_equal(astuple(sheet), astuple(before))


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_layout_that_does_not_fit_gets_a_message(layout):
    put("sizes.csv", "id,size\n,1\n")
    refused("inspect", "sizes.csv", "--layout", layout, says=["sizes.csv"])
    assert layout in "".join(cli("inspect", "--help").out.split())


def test_a_folder_of_storage_records():
    studio_storage()
    assert read_labels("synced").counts().toarray().tolist() == [[2, 1], [0, 1]]


@pytest.mark.parametrize(
    "value",
    [
        lambda name: name,
        lambda name: [name],
        lambda name: [{"choice": name, "answers": {"HOWMANY": "1"}, "filters": {}}],
        lambda name: [{"select_label": "Kind", "option": True, "value": "3f", "label": name}],
        lambda name: [{"task": "T5", "value": name}],
    ],
    ids=["single", "multiple", "survey", "dropdown", "combo"],
)
def test_zooniverse_finds_its_images_by_the_subjects_metadata(value):
    found = inspect(image_folder("photos", each=1), "--labels", zooniverse(value))
    assert list(found["votes"].values()) == [*VOTES, {}]


def test_zooniverse_questions_are_chosen_by_key_or_by_wording():
    tasks = [{"task": "T0", "task_label": "Any?", "value": "Yes"}, {"task": "T1", "value": "cat"}]
    write_rows("c.csv", [["user_name", "annotations", "subject_ids"], ["u", json.dumps(tasks), 1]])
    refused("inspect", "c.csv", says=["'T0', 'T1'", "--label-column"])
    assert inspect("c.csv", "--label-column", "T1")["classes"] == ["cat"]
    assert inspect("c.csv", "--label-column", "Any?")["classes"] == ["Yes"]


def test_prodigy_joins_one_persons_verdicts():
    said = [(1, "a", "reject"), (1, "b", "reject"), (2, "a", "reject"), (2, "c", "accept")]
    rows = [{"text": "t", "_input_hash": i, "label": name, "answer": v} for i, name, v in said]
    assert inspect(lines("out.jsonl", rows))["candidates"] == {"1": ["c"], "2": ["c"]}
    one = [rows[0], rows[2] | {"answer": "accept"}]
    assert inspect(lines("out.jsonl", one))["candidates"] == {"1": ["not a"], "2": ["a"]}


def test_an_aggregated_appen_report_has_a_set_per_unit():
    head = ["_unit_id", "_trusted_judgments", "kind", "kind:confidence", "size"]
    found = inspect(write_rows("a1.csv", [head, [7, 3, "cat\ndog", 0.5, 1], [8, 3, "cat", 1, 2]]))
    assert found["candidates"] == {"7": ["cat", "dog"], "8": ["cat"]}
    assert (found["features"], "votes" in found) == ({"size": "number"}, False)


def test_sagemaker_names_its_classes():
    several = {"class-map": {"0": "cat", "1": "dog"}, "type": "groundtruth/text-classification-x"}
    metadata = [{"class-name": "dog"}, several, {"failure-reason": "expired"}]
    rows = [
        {"source": TEXTS["a"] * n, "job": 1, "job-metadata": m} for n, m in enumerate(metadata, 1)
    ]
    found = inspect(lines("output.manifest", rows))
    assert list(found["candidates"].values()) == [["dog"], ["cat", "dog"], []]
    assert found["features"] == {"source": "text"}


@pytest.mark.parametrize("form", ["json", "csv"])
def test_label_studio_paths_and_ratings(form):
    def read(values, cells):
        if form == "csv":
            rows = [[n, 1, n, json.dumps(cell)] for n, cell in enumerate(cells)]
            path = write_rows("e.csv", [["annotation_id", "annotator", "id", "kind"], *rows])
        else:
            tasks = [{"data": {"text": "t"}, "annotations": [annotation(1, v)]} for v in values]
            path = put("e.json", json.dumps(tasks))
        return list(inspect(path)["candidates"].values())

    paths = [["Bill", "Other"], ["Post", "Other"], ["Post", "Late"], ["Post"]]
    sets = [["Bill > Other"], ["Post > Other"], ["Late"], ["Late", "Post > Other"]]
    assert read([{"choices": [path]} for path in paths], paths) == sets
    trees = [{"taxonomy": [path]} for path in paths]
    assert read(trees, [[tree] for tree in trees]) == sets
    stars = [{"rating": 1}, {"rating": 4}]
    assert read(stars, [[star] for star in stars]) == [["1"], ["4"]]


def test_label_studio_boxes_are_refused_by_name():
    box = json.dumps([{"x": 1, "y": 2, "rectanglelabels": ["cat"]}])
    write_rows(
        "e.csv", [["annotation_id", "annotator", "id", "image", "label"], [1, 1, 1, "a.png", box]]
    )
    refused("inspect", "e.csv", says=["Choices"])


def test_a_join_on_task_numbers_is_refused_or_avoided():
    put("data.csv", "id,x\n97,1\n98,2\n")
    joined = ("data.csv", "--labels", studio_csv())
    refused("inspect", *joined, says=["task number", "--id-column id"])
    assert list(inspect(*joined, "--id-column", "id")["candidates"]) == ["97", "98"]
    rows = [{"annotation_id": 1, "annotator": 1, "id": 1, "sku": "b7", "kind": "cat"}]
    put("data.csv", "id,x\na3,1\nb7,2\n")
    found = inspect("data.csv", "--labels", frame("e.csv", rows), "--label-column", "kind")
    assert found["candidates"] == {"a3": [], "b7": ["cat"]}


def test_a_rating_beside_choices_is_another_question():
    done = annotation(1, {"choices": ["cat"]})
    done["result"].append({"from_name": "sure", "value": {"rating": 4}})
    put("e.json", json.dumps([{"data": {"text": "t"}, "annotations": [done]}]))
    refused("inspect", "e.json", says=["'kind', 'sure'", "--label-column"])
    assert inspect("e.json", "--label-column", "sure")["classes"] == ["4"]


def test_argillas_first_version():
    row = {
        "text": "t",
        "annotation": "cat",
        "annotation_agent": "u",
        "prediction": [{"label": "x"}],
    }
    found = inspect(lines("r.jsonl", [row | {"status": s} for s in ("Validated", "Discarded")]))
    assert (found["candidates"], found["features"]) == ({"0": ["cat"], "1": []}, {"text": "text"})


def classifications(*tasks):
    rows = [["u", json.dumps([{"task": "T0"} | task]), n] for n, task in enumerate(tasks)]
    return write_rows("c.csv", [["user_name", "annotations", "subject_ids"], *rows])


def dropdowns(*names):
    selects = zip(("First", "Second"), names, strict=True)
    return {"value": [{"select_label": s} | ({"label": n} if n else {}) for s, n in selects]}


def test_dependent_dropdowns_are_a_path_and_others_are_questions():
    paths = [("bird", "owl"), ("bird", "tit"), ("fish", "cod"), ("bird", "")]
    found = inspect(classifications(*(dropdowns(*path) for path in paths)))
    assert list(found["candidates"].values()) == [["owl"], ["tit"], ["cod"], ["owl", "tit"]]
    classifications(*(dropdowns(name, count) for name in ("owl", "cod") for count in "12"))
    refused("inspect", "c.csv", says=["'First', 'Second'", "--label-column"])
    assert inspect("c.csv", "--label-column", "First")["classes"] == ["cod", "owl"]


def test_a_changed_zooniverse_question_is_not_pooled():
    wordings = {"Any animal?": "Yes", "any  animal": "No", "Is it\nempty?": "No"}
    classifications(*({"task_label": asked, "value": name} for asked, name in wordings.items()))
    for flags in ([], ["--label-column", "T0"]):
        refused("inspect", "c.csv", *flags, says=["'any animal'", "'Is it empty?'"])
    found = inspect("c.csv", "--label-column", "any animal")
    assert list(found["candidates"].values()) == [["Yes"], ["No"], []]


def test_zooniverses_unknown_answer_is_no_vote():
    unknown = "unknown answer label"
    classifications({"value": unknown}, {"value": [unknown, "owl"]})
    assert inspect("c.csv")["votes"] == {"0": {}, "1": {"owl": 1}}
    assert f"2 answers are {unknown!r}" in cli("inspect", "c.csv").err


def test_an_imported_annotation_is_a_vote_or_gold_but_never_both():
    imported = annotation(1, {"choices": ["cat"]}, ground_truth=True)
    work = [[imported], [imported, annotation(2, {"choices": ["dog"]})]]
    put("e.json", json.dumps([{"data": {"text": "t"}, "annotations": done} for done in work]))
    data = read_dataset(Path("e.json"), Reading())
    assert (data.labels.sets(), data.golden) == ([["cat"], ["dog"]], {"1": "cat"})


@pytest.mark.parametrize("place", [{"x": 1, "y": 2}, {"start": 0, "end": 4}, {"points": [[1, 2]]}])
@pytest.mark.parametrize("repeated", [True, False])
def test_choices_per_region_are_not_the_examples(place, repeated):
    choice = {"choices": ["fox"]} | (place if repeated else {})
    result = [{"id": "r", "from_name": n, "value": v} for n, v in (("at", place), ("is", choice))]

    def export(more):
        task = {"data": {"text": "t"}, "annotations": [{"result": result + more}]}
        return put("e.json", json.dumps([task]))

    refused("inspect", export([]), "--label-column", "is", says=["per region"])
    assert inspect(export(annotation(1, {"choices": ["cat"]})["result"]))["classes"] == ["cat"]


def test_choices_per_region_in_a_flat_export():
    row = {"annotation_id": 1, "annotator": 1, "id": 1, "image": "a.png", "is": ["cat", "dog"]}
    refused("inspect", lines("e.json", [row | {"at": [{"x": 1}, {"x": 2}]}]), says=["per region"])


@pytest.mark.parametrize("start", ["", "/", "/data/", "https://h/storage-data/uploaded/?filepath="])
def test_label_studio_uploads_find_their_images(start):
    task = {"data": {"image": f"{start}upload/12/0a1b2c3d-elm0.png"}}
    put("e.json", json.dumps([task | {"annotations": [annotation(1, {"choices": ["cat"]})]}]))
    found = inspect(image_folder("photos", each=1), "--labels", "e.json")
    assert found["candidates"]["elm/elm0.png"] == ["cat"]


def test_argillas_nested_drafts():
    record = {"fields": {"text": "t"}, "responses": {"kind": [{"value": "cat", "user_id": "u"}]}}
    lines("r.jsonl", [record | {"status": status} for status in ("completed", "pending")])
    assert inspect("r.jsonl")["candidates"] == {"0": ["cat"], "1": []}
    assert "flatten=True" in cli("inspect", "r.jsonl").err


def test_argillas_flattened_metadata_is_no_feature():
    rows = [
        {"body": text, "source": "web", "score": 0.5, "vector": [0.1, 0.2], "kind.responses": ["a"]}
        for text in TEXTS.values()
    ]
    assert inspect(lines("r.jsonl", rows))["features"] == {"body": "text"}
    assert "source" in inspect("r.jsonl", "--text-column", "source")["features"]


def test_prodigys_numbered_options_are_named_by_each_tasks_text():
    rows = [
        {"options": [{"id": n, "text": name} for n, name in enumerate(names)], "accept": [0]}
        | {"answer": "accept", "text": names[0]}
        for names in (["cat", "dog", "fox"], ["dog", "cat"])
    ]
    found = inspect(lines("o.jsonl", rows))
    assert list(found["candidates"].values()) == [["cat"], ["dog"]]
    assert found["classes"] == ["cat", "dog", "fox"]


def test_an_mturk_answer_marked_for_rejection_is_no_vote():
    put("b.csv", "WorkerId,Input.id,Answer.kind,Approve,Reject\nu,a,cat,x,\nv,a,dog,,Spam\n")
    assert inspect("b.csv")["votes"] == {"a": {"cat": 1}}


def test_an_appen_report_of_all_answers_counts_them():
    write_rows("a1.csv", [["_unit_id", "kind", "kind_gold"], [7, "cat\ndog\ncat", ""]])
    assert inspect("a1.csv")["votes"] == {"7": {"cat": 2, "dog": 1}}


def test_a_zooniverse_answer_that_lost_its_name_is_no_vote_but_a_slider_is():
    classifications({"task_label": "Which?", "value": "owl"}, {"value": 1})
    assert inspect("c.csv")["votes"] == {"0": {"owl": 1}, "1": {}}
    assert inspect(classifications({"value": 0}, {"value": 1}))["classes"] == ["0", "1"]


def test_appens_test_questions_are_offered_as_gold():
    rows = [[1, "u", "cat", "dog"], [1, "v", "dog", "dog"], [2, "u", "cat", ""]]
    write_rows("f1.csv", [["_unit_id", "_worker_id", "kind", "kind_gold"], *rows])
    assert read_dataset(Path("f1.csv"), Reading()).golden == {"1": "dog"}


def test_tolokas_comparisons_are_told_apart_by_both_sides():
    rows = [[*pair, side, who] for *pair, side in ("abL", "acR", "bcL") for who in "uv"]
    header = ["INPUT:left", "INPUT:right", "OUTPUT:result", "ASSIGNMENT:worker_id"]
    found = inspect(write_rows("pool.csv", [header, *rows]))
    assert found["votes"] == {"a | b": {"L": 2}, "a | c": {"R": 2}, "b | c": {"L": 2}}
    refused("inspect", put("batch.csv", "WorkerId,Answer.label\nu,a\n"), says=["--id-column"])

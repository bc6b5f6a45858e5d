import errno
from pathlib import Path

import numpy as np
import pytest
from helpers import blobs, cli, image_folder, inspect, put, read_rows, refused, table, write_rows

from partiallabel.reading.options import Reading
from partiallabel.reading.reader import read_dataset
from partiallabel.reading.tables import delimited, read_sheet


def column(cells, separator=";", **reading):
    lines = ["id;x;label", *(f'{i};"{cell}";a' for i, cell in enumerate(cells))]
    put("data.csv", "\n".join(lines).replace(";", separator))
    return read_dataset(Path("data.csv"), Reading(**reading)).examples["number"].values[:, 0]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,5", "2", "-0,25"], [1.5, 2, -0.25]),
        (["1.234,5", "2"], [1234.5, 2]),
        (["1,234.5", "2"], [1234.5, 2]),
        (["1 234", "\u22122"], [1234, -2]),
        (["(1.5)", "2-", "\uff13"], [-1.5, -2, 3]),
        (["$1,234.50", "-$2", "$-3"], [1234.5, -2, -3]),
        (["1,5 €", "20 €", ""], [1.5, 20, np.nan]),
        (["12%", "0.5%"], [12, 0.5]),
        (["3 kg", "4.5kg"], [3, 4.5]),
        (["3 kg", "500 g", "2 KG"], [3, 0.5, 2]),
        (["1e300", "NA", "", "?"], [1e300, np.nan, np.nan, np.nan]),
    ],
)
def test_numbers_as_people_write_them(cells, values):
    np.testing.assert_array_equal(column(cells), values)


@pytest.mark.parametrize("cells", [["3 kg", "4 km"], ["$3", "€4"], ["A1", "A2"], ["3k", "4M"]])
def test_different_units_and_codes_are_no_numbers(cells):
    write_rows("data.csv", [["x", "label"], *([cell, "a"] for cell in cells)])
    assert inspect("data.csv")["features"] == {"x": "category"}


@pytest.mark.parametrize(
    ("separator", "cell", "beside", "value"),
    [
        (";", "1.844", "2,5", 1844),
        ("\t", "1.844", "0,125", 1844),
        (";", "1.844", "2.5", 1.844),
        (";", "1.844", "2", 1.844),
        (",", "1.844", "1,2", 1.844),
        (",", "1,844", "2.5", 1844),
        (";", "1,844", "31.01.2024", 1.844),
    ],
)
def test_other_columns_tell_thousands_from_decimals(separator, cell, beside, value):
    rows = [["x", "y", "label"], [f'"{cell}"', f'"{beside}"', "a"], ["768", f'"{beside}"', "b"]]
    path = put("data.csv", "\n".join(map(separator.join, rows)))
    assert read_dataset(path, Reading()).examples["number"].values[:, 0].tolist() == [value, 768]


def test_faulty_numbers_are_named():
    np.testing.assert_array_equal(
        column(["1", "-999", "oops"], missing=("-999", "oops")), [1, np.nan, np.nan]
    )
    for cells, says in [
        (["1", "2", "oops"], "row 4.*--missing"),
        (["1", "inf"], "row 3.*infinite"),
        (["1,234", "9"], "row 2.*could be"),
    ]:
        with pytest.raises(ValueError, match=says):
            column(cells, ",")


def test_ids_annotators_and_truth_are_never_features():
    rows = "".join(f"{i},{i % 3},u{i % 2},a,x{i}y,{i}.5,a|b\n" for i in range(30))
    put("data.csv", "id,patient_id,Target,ground_truth,serial,size,candidates\n" + rows)
    assert inspect("data.csv")["features"] == {"size": "number"}
    put("long.csv", "task,worker,size,label\na,u,1,x\na,v,1,y\nb,u,2,x\n")
    assert (inspect("long.csv")["features"], inspect("long.csv")["rows"]) == ({"size": "number"}, 2)


def test_the_reader_of_large_files_agrees_with_the_general_one(monkeypatch):
    table()
    general = read_dataset(Path("data.csv"), Reading())
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
    large = read_dataset(Path("data.csv"), Reading())
    assert large.examples["number"].values.dtype == np.float32
    np.testing.assert_allclose(
        large.examples["number"].values, general.examples["number"].values, rtol=1e-6
    )
    assert (large.ids, large.labels.sets()) == (general.ids, general.labels.sets())


@pytest.mark.parametrize("end", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("odd", ["", ",,,", "x,text,y,label", '7,"a\nb",NA,u', " 7 ,t, 8,u", "7,t"])
def test_a_large_file_is_tidied_as_a_small_one(monkeypatch, odd, end):
    body = [f"{i}.5,t{i},{-i},{'uv'[i % 2]}" for i in range(30)]
    lines = ["A title", "", "x,text,y,label", *body[:20], odd, *body[20:], "Total,,99,"]
    Path("data.csv").write_bytes(end.join(lines).encode("utf-16"))
    small = read_sheet(Path("data.csv"))
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
    large = read_sheet(Path("data.csv"))
    assert (large.columns["y"].dtype == np.float32) == (odd != "7,t")
    assert (large.lines.tolist(), large.all_notes()) == (small.lines.tolist(), small.all_notes())
    for name in small.columns:
        assert large.text(name) == [cell.replace("NA", "") for cell in small.text(name)]


@pytest.mark.parametrize(
    ("centre", "spread", "exact"),
    [(2_460_000.2, 0.1, True), (2_460_000, 3000, True), (47.3, 0.01, True), (0, 1, False)],
)
def test_a_large_file_keeps_the_digits_that_tell_rows_apart(monkeypatch, centre, spread, exact):
    values = np.append(centre + spread * np.random.default_rng(0).random(3000), 0)
    write_rows("data.csv", [["day", "label"], *((value, "a") for value in values.tolist())])
    monkeypatch.setattr(delimited, "LARGE_BYTES", 0)
    numbers = read_dataset(Path("data.csv"), Reading()).examples["number"].values[:, 0]
    np.testing.assert_array_equal(numbers, values if exact else values.astype(np.float32))


def test_joining_by_id_and_by_position():
    put("data.csv", "id,x\nb,1\na,2\n")
    assert inspect("data.csv", "--labels", put("l.csv", "id,label\na,u\nb,v\n"))["candidates"] == {
        "b": ["v"],
        "a": ["u"],
    }
    assert inspect("data.csv", "--labels", put("l.csv", "label\nu\nv\n"))["candidates"] == {
        "b": ["u"],
        "a": ["v"],
    }
    for content, says in [
        ("id,label\na,u\n", ["l.csv", "'b'"]),
        ("id,label\na,u\nb,v\nz,v\n", ["l.csv, row 4", "'z'"]),
        ("label\nu\n", ["1 rows", "must agree"]),
    ]:
        refused("inspect", "data.csv", "--labels", put("l.csv", content), says=says)


def test_ids_saved_as_floats_still_join():
    put("data.csv", "id,x\n1,5\n2,6\n")
    labels = put("l.csv", "id,label\n2.0,u\n1.0,v\n")
    assert inspect("data.csv", "--labels", labels)["candidates"] == {"1": ["v"], "2": ["u"]}


def test_npz_with_ids_and_class_names():
    np.savez(
        "data.npz", x=np.eye(2), id=["p", "q"], candidates=[[1, 1], [0, 1]], classes=["u", "v"]
    )
    assert inspect("data.npz")["candidates"] == {"p": ["u", "v"], "q": ["v"]}


def test_pickled_arrays_are_refused():
    np.savez("data.npz", x=np.array([{}, {}]), y=[0, 1])
    np.save("data.npy", np.array([{}, {}]))
    for name in ("data.npz", "data.npy"):
        refused("inspect", name, says=[name, "plain numbers"])


def test_a_label_file_alone_labels_an_image_folder():
    folder = image_folder("photos", each=1)
    put("l.csv", "id,label\nash\\ash0.png,x\nhttps://example.org/a/elm0.png?size=2,y\n")
    assert list(inspect(folder, "--labels", "l.csv")["candidates"].values()) == [["x"], ["y"], []]
    (folder / "oak/elm0.png").write_bytes((folder / "elm/elm0.png").read_bytes())
    refused(
        "inspect", folder, "--labels", put("l.csv", "id,label\nelm0.png,y\n"), says=["oak/elm0.png"]
    )


def simulated(*flags, classes=6):
    features, truth, _ = blobs(3000, classes)
    np.savez("data.npz", x=features, y=truth)
    cli("simulate", "data.npz", "--out", "sets.csv", *flags)
    sets = [set(map(int, row["candidates"].split("|"))) for row in read_rows("sets.csv")]
    return sets, np.mean([t in s for t, s in zip(truth, sets, strict=True)])


def test_simulated_sets_have_the_asked_rates():
    sets, holding = simulated("--q", 0.3)
    assert holding == 1
    assert np.mean([len(s) for s in sets]) == pytest.approx(1 + 5 * 0.3, abs=0.06)
    assert simulated("--q", 0.3)[0] == sets != simulated("--q", 0.3, "--seed", 1)[0]
    assert simulated("--q", 0.05, "--noise", 0.2)[1] == pytest.approx(0.8, abs=0.025)
    put("tree.csv", "parent,child\n" + "".join(f"g{i // 3},{i}\n" for i in range(6)))
    sets, _ = simulated("--q", 1, "--within", "tree.csv")
    assert set(map(frozenset, sets)) == {frozenset({0, 1, 2}), frozenset({3, 4, 5})}
    refused("simulate", "data.npz", "--q", 2, "--out", "x.csv", says=["--q"])
    refused("simulate", "data.npz", "--q", 0.1, "--out", "data.npz", says=["replace an input"])


def test_a_file_that_is_open_in_excel_is_not_blamed_on_the_disk(monkeypatch):
    def locked(self, target):
        raise PermissionError(errno.EACCES, "Access is denied")

    table()
    monkeypatch.setattr(Path, "replace", locked)
    message = cli("simulate", "data.csv", "--q", 0.1, "--out", "sets.csv", status=1).err
    assert "Excel" in message and "disk" not in message

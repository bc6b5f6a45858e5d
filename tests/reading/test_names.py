"""Answers that are no class, and class names that look like syntax."""

import json

import numpy as np
import pytest
from helpers import cli, image_folder, inspect, put, read_rows, refused, write_rows

from partiallabel import InputError, PartialLabelClassifier, read_labels, resolve

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")


def column(cells, name="label"):
    return write_rows("l.csv", [["id", name], *enumerate(cells)])


def votes(cells, workers="uvw"):
    rows = [(task, worker, cell) for task, cell in enumerate(cells) for worker in workers]
    return write_rows("votes.csv", [["task", "worker", "label"], *rows])


def sets(*arguments):
    return list(inspect(*arguments)["candidates"].values())


@pytest.mark.parametrize(
    "mark",
    [
        *("SKIPPED", "dont_know", "I don\u2019t know.", "Not sure / can't tell", "abstain"),
        *("Skip this one", "Prefer not to say", "cannot be determined", "-1.0", "-99", "?"),
    ],
)
def test_without_a_second_vote_a_declined_answer_stops_and_both_remedies_work(mark):
    path = column(["none", mark, "other"])
    refused("inspect", path, says=["--keep-class", "--missing"])
    assert sets(path, "--missing", mark) == [["none"], [], ["other"]]
    assert len(inspect(path, "--keep-class", mark)["classes"]) == 3
    assert len(read_labels(path, keep_class=mark).classes) == 3


@pytest.mark.parametrize("cells", ["0 1", "1", "-2 0 1 2"])
def test_minus_one_on_a_scale_needs_no_second_vote(cells):
    assert "-1" in inspect(column(["-1", *cells.split()]))["classes"]


def test_folders_arrays_counts_and_ranks_decline_too():
    (image_folder("photos", each=1) / "elm").rename("photos/not_sure")
    refused("inspect", "photos", says=["--missing 'not_sure'"])
    assert sets("photos", "--missing", "not_sure") == [["ash"], [], ["oak"]]
    np.savez("data.npz", x=np.eye(3), y=[0, -1, 1], classes=["a", "b"])
    assert sets("data.npz") == [["a"], [], ["b"]]
    assert sets(put("c.csv", "id,a,b,skip\n1,3,0,1\n2,0,4,1\n")) == [["a"], ["b"]]
    assert sets(put("w.csv", "id,al,bo\na,0,skip\nb,1,2\n")) == [["0"], ["1", "2"]]
    put("r.csv", "id,genus,species\n1,Larus,canus\n2,Larus,not sure\n3,Sterna,alba\n")
    assert sets("r.csv", "--missing", "not sure") == [["canus"], ["canus"], ["alba"]]


def test_a_class_of_a_taxonomy_or_of_python_stays():
    y = ["hop", "skip", "jump"] * 10
    assert "skip" in read_labels(column(y), taxonomy={"move": y[:3]}).classes

    def classes(y, **more):
        model = PartialLabelClassifier("cc", epochs=1, settings={"folds": 1}, **more)
        return model.fit(np.eye(30), y).classes_.tolist()

    for unsettled in (y, [{name} for name in y]):
        with pytest.raises(InputError, match="'skip' could be a class"):
            classes(unsettled)
    kept = read_labels("l.csv", keep_class="skip")
    assert classes(y, classes=y[:3]) == classes(kept) == ["hop", "jump", "skip"]


def test_gold_and_corrections_may_decline():
    votes(["a", "b"] * 10)
    result = resolve("votes.csv", gold={0: "a", 1: "not sure", 2: -1})
    assert list(result.probabilities) == ["a", "b"]
    assert (result.labels.status == "gold").sum() == 1
    labels = read_labels("votes.csv", corrections=column(["b", "skip"]))
    assert labels.corrections[:2].tolist() == [1, -1]


@pytest.mark.parametrize(
    "names",
    [
        ["Yes, clearly", "Yes", "No"],
        ["a, b", "a", "b"],
        ["!urgent", "urgent", "low"],
        ["hop", "skip", "jump"],
    ],
)
def test_names_survive_a_whole_run(names):
    truth = column(names * 10)
    flags = ["--gold", truth, "--corrections", truth, "--keep-class", "skip"]
    flags += ["--keep-class", "!urgent"]  # Otherwise this vote excludes the class `urgent`.
    cli("resolve", votes(names * 10), *flags, "--out", "run")
    assert [row["label"] for row in read_rows("run/labels.csv")] == names * 10
    scores = json.loads(cli("evaluate", "run", "--labels", truth, "--json").out)
    assert (scores["accuracy"], scores["rows"]) == (1, 30)
    own = sets("run/labels.csv", "--label-column", "label", "--keep-class", "skip")
    assert own == [[name] for name in names * 10]


@pytest.mark.parametrize(
    "names",
    [["Yes, clearly", "Yes, partly", "No, clearly"], ["Yes, clearly", "No"], ["!urgent", "low"]],
)
def test_a_column_of_labels_keeps_its_names(names):
    assert sets(column(names * 2)) == [[name] for name in names * 2]


def test_lists_are_still_split_and_doubt_stops():
    assert sets(column(["a, b", "b, c", "a, c"])) == [["a", "b"], ["b", "c"], ["a", "c"]]
    assert sets(column(["a, b", "c"] * 2, "candidates")) == [["a", "b"], ["c"]] * 2
    refused("inspect", column(["Yes, clearly", "Yes", "No"] * 2), says=["row 2", "--separator"])


def test_marks_around_a_name_are_removed_in_an_export_too():
    rows = [["_unit_id", "_worker_id", "tree"], [1, "u", "elm."], [1, "v", "elm"], [2, "u", "oak"]]
    assert inspect(write_rows("full.csv", rows))["classes"] == ["elm", "oak"]
    assert len(inspect("full.csv", "--keep-class", "elm.")["classes"]) == 3


@pytest.mark.parametrize("flag", ["--gold", "--corrections"])
def test_marks_around_a_decision_make_no_new_class(flag):
    put("decided.csv", "id,label\n0,dog.\n1,**cat**\n")
    cli("resolve", votes(["dog", "dog", "cat"]), flag, "decided.csv", "--out", "run")
    assert [row["label"] for row in read_rows("run/labels.csv")] == ["dog", "cat", "cat"]

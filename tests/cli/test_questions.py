"""Several questions about the same rows."""

import json

import numpy as np
import pytest
from helpers import QUICK, cli, inspect, read_rows, refused, stop_after, write_rows

from partiallabel.runs.questions import question_folders

BOTH = ["--label-column", "topic", "--label-column", "label"]


@pytest.fixture
def table(tmp_path):
    """Return a table whose `topic` follows x, and whose `label` follows y."""
    points = np.random.default_rng(0).normal(size=(60, 2))
    rows = [
        [f"=r{n}", x, y, "sport" if x > 0 else "art", "glad" if y > 0 else "sad"]
        for n, (x, y) in enumerate(points)
    ]
    return write_rows(tmp_path / "data.csv", [["id", "x", "y", "topic", "label"], *rows])


def test_no_question_is_a_feature_of_another(table):
    questions = inspect(table, *BOTH)["questions"]
    assert [list(question["features"]) for question in questions.values()] == [["x", "y"]] * 2
    assert questions["topic"]["classes"] == ["art", "sport"]


def test_groups_of_tick_columns_are_questions_too(tmp_path):
    rows = [[f"r{n}", n * 1.7 % 5, n % 2, n % 3 // 2, n % 5 // 3, n % 7 // 4] for n in range(30)]
    header = ["id", "x", "pet.cat", "pet.dog", "place.park", "place.home"]
    path = write_rows(tmp_path / "data.csv", [header, *rows])
    result = inspect(path, "--tags", "--label-column", "pet", "--label-column", "place")
    assert result["questions"]["place"]["classes"] == ["home", "park"]
    assert list(result["questions"]["pet"]["features"]) == ["x"]


def test_a_stopped_fit_resumes_and_joins_the_labels(table, tmp_path, monkeypatch):
    command = "fit", table, *BOTH, *QUICK, "--out", (run := tmp_path / "run")
    stop_after(monkeypatch, 2, *command)
    refused(*command, says=["--resume"])
    cli(*command, "--resume")
    rows = read_rows(run / "labels.csv")
    assert list(rows[0]) == ["id", "topic", "label", "topic_confidence", "label_confidence"]
    for name in ("topic", "label"):
        joined = [(row["id"], row[name], row[f"{name}_confidence"]) for row in rows]
        alone = read_rows(run / name / "labels.csv")
        assert joined == [(row["id"], row["label"], row["confidence"]) for row in alone]
    scores = json.loads(cli("evaluate", run / "topic", "--labels", table, "--json").out)
    assert scores["accuracy"] == 1
    refused("evaluate", run, table, says=["'label', 'topic'", str(run / "label")])
    cli("predict", run, table, "--out", tmp_path / "both.csv")
    cli("predict", run / "label", table, "--out", tmp_path / "one.csv")
    both, one = read_rows(tmp_path / "both.csv"), read_rows(tmp_path / "one.csv")
    assert list(both[0]) == list(rows[0])
    assert [(row["id"], row["label"], row["label_confidence"]) for row in both] == [
        (row["id"], row["label"], row["confidence"]) for row in one
    ]
    cli(*command[:-1], tmp_path / "next", "--from", run)
    assert (tmp_path / "next" / "topic" / "changes.csv").exists()


def test_an_export_with_awkward_questions_resolves_with_gold_for_each(tmp_path):
    names = ["../kind", "labels.csv", "Con"]
    header = ["WorkerId", "Input.id", *(f"Answer.{name}" for name in names)]
    rows = [[w, n, "ab"[n % 2], "cd"[n % 3 // 2], "ef"[n % 2]] for n in range(12) for w in "uvw"]
    votes = write_rows(tmp_path / "votes.csv", [header, *rows])
    gold = write_rows(tmp_path / "gold.csv", [["id", *names], [0, "a", "d", "e"]])
    refused("resolve", votes, "--out", tmp_path / "run", says=["may be repeated"])
    flags = [word for name in names for word in ("--label-column", name)]
    cli("resolve", votes, *flags, "--gold", gold, "--out", tmp_path / "run")
    folders = question_folders(tmp_path / "run").values()
    assert [folder.name for folder in folders] == ["_._kind", "labels.csv-2", "_Con"]
    labels = [[row[name] for name in names] for row in read_rows(tmp_path / "run" / "labels.csv")]
    assert labels[:2] == [["a", "d", "e"], ["b", "c", "f"]]
    refused("resolve", votes, *flags, "--out", tmp_path / "run", says=["already holds runs"])


def test_a_fault_in_any_question_leaves_nothing(table, tmp_path):
    command = "fit", table, *BOTH, "--out", tmp_path / "run"
    refused(*command, "--label-column", "mood", says=["no column 'mood'"])
    refused(*command, "--order", "sad,glad", says=["--order is about one question"])
    assert not (tmp_path / "run").exists()

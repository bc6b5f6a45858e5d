"""`resolve --tags`, and the commands that use its run."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, read_rows, refused, write_rows

from partiallabel import load, resolve

TAGS = np.array(["dog", "rain", "siren"])


def cell(marks):
    return "|".join(TAGS[marks])


@pytest.fixture
def truth():
    """Write votes.csv and truth.csv. Four annotators miss a third of the tags."""
    draw = np.random.default_rng(0)
    tags = draw.random((150, 3)) < [0.4, 0.3, 0.15]
    votes = [
        (f"r{row}", who, cell(draw.random(3) < np.where(marks, 0.67, 0.01)))
        for row, marks in enumerate(tags)
        for who in ("ann", "bo", "cy", "di")
    ]
    cells = {f"r{row}": cell(marks) for row, marks in enumerate(tags)}
    write_rows("votes.csv", [("task", "worker", "label"), *votes])
    write_rows("truth.csv", [("id", "label"), *cells.items()])
    return cells


def labels_of(run):
    return {row["id"]: row["label"] for row in read_rows(f"{run}/labels.csv")}


def test_the_command_python_and_a_reopened_run_agree(truth):
    cli("resolve", "votes.csv", "--tags", "--out", "run")
    labels, result, opened = labels_of("run"), resolve("votes.csv", tags=True), load("run")
    assert np.mean([labels[id_] == tags for id_, tags in truth.items()]) > 0.88
    assert {"", "dog", "dog|rain"} < set(labels.values())
    assert result.labels["label"].to_dict() == labels
    assert list(result.probabilities) == list(TAGS)
    for name in ("labels", "probabilities", "annotators", "confusions", "classes", "pairs"):
        pd.testing.assert_frame_equal(getattr(opened, name), getattr(result, name))
    assert result.annotators["recall"].to_numpy() == pytest.approx(0.67, abs=0.1)
    for tag, low, high in result.classes[["class", "low", "high"]].to_numpy():
        assert low <= sum(tag in tags for tags in truth.values()) <= high


def test_a_run_saved_from_python_is_scored_as_tags(truth):
    resolve(pd.read_csv("votes.csv"), tags=True).save("run")
    scores = json.loads(cli("evaluate", "run", "--labels", "truth.csv", "--json").out)
    labels = labels_of("run")
    assert scores["rows"] == 150
    assert scores["exact_match"] == np.mean([labels[id_] == tags for id_, tags in truth.items()])
    assert scores["micro_f1"] > scores["majority_micro_f1"] + 0.1
    assert "Average precision" in cli("evaluate", "run", "--labels", "truth.csv").out


def test_a_threshold_decides_and_corrections_are_final(truth):
    write_rows("fixes.csv", [("id", "label"), ("r0", "siren|dog"), ("r1", "")])
    flags = "--tags", "--threshold", "0.97", "--corrections", "fixes.csv"
    assert "2 corrections were applied" in cli("resolve", "votes.csv", *flags, "--out", "run").out
    cli("export", "run", "--to", "probabilities", "--out", "p.csv")
    chances, labels = pd.read_csv("p.csv", index_col="id"), labels_of("run")
    assert [cell(row >= 0.97) for row in chances.to_numpy()] == list(labels.values())
    assert (labels["r0"], labels["r1"]) == ("dog|siren", "")
    assert [row["status"] for row in read_rows("run/labels.csv")[:2]] == ["corrected"] * 2


def test_gold_is_kept_and_measures_the_other_rows(truth):
    gold = dict(list(truth.items())[:50])
    write_rows("gold.csv", [("id", "label"), *gold.items()])
    shown = cli("resolve", "votes.csv", "--tags", "--gold", "gold.csv", "--out", "run").out
    assert "Measured on 50 gold rows" in shown
    assert gold.items() <= labels_of("run").items()
    scores = json.loads(cli("evaluate", "run", "--labels", "gold.csv", "--json").out)
    measured = resolve("votes.csv", tags=True, gold=gold).measured
    assert scores["micro_f1"] == pytest.approx(measured.loc["labels", "f1"])
    assert (scores["gold_rows"], scores["average_precision"]) == (50, None)
    assert list(load("run").measured.index) == ["labels", "majority", "macro"]


def test_next_asks_about_split_rows_and_counts_empty_answers(truth):
    cli("resolve", "votes.csv", "--tags", "--out", "run")
    cli("next", "run", "--budget", "10", "--out", "next.csv")
    rows, status = read_rows("next.csv"), load("run").labels["status"]
    assert sum(int(row["votes"]) for row in rows) == 10
    assert {(row["votes_so_far"], status[row["id"]]) for row in rows} == {("4", "resolved")}
    refused(
        "next", "run", "--budget", "5", "--unlabelled", "--out", "n.csv", says=["no unlabelled"]
    )
    cli("export", "run", "--to", "expected-votes", "--out", "e.csv")
    ticks = pd.read_csv("votes.csv")["label"].str.get_dummies()
    assert pd.read_csv("e.csv")[TAGS].mean().tolist() == pytest.approx(ticks.mean().tolist(), 1e-3)


def test_a_model_of_classes_is_refused(truth):
    refused("resolve", "votes.csv", "--tags", "--model", "mace", "--out", "run", says=["--model"])


@pytest.mark.parametrize("gold", [{}, {"x": "a"}, {"x": "a", "y": "", "z": "a"}])
@pytest.mark.parametrize("workers", [["p"], ["p", "q"]])
def test_tiny_input_with_one_tag(workers, gold):
    labels = {"x": "a", "y": "", "z": "a"}
    votes = [(id_, who, tags) for id_, tags in labels.items() for who in workers]
    frame = pd.DataFrame(votes, columns=["task", "worker", "label"])
    resolve(frame, tags=True, gold=gold or None).save("run")
    assert labels_of("run") == labels


def test_votes_without_annotators_are_resolved_and_judge_nobody(truth):
    pd.read_csv("votes.csv").drop(columns="worker").to_csv("votes.csv", index=False)
    cli("resolve", "votes.csv", "--tags", "--out", "run")
    labels = labels_of("run")
    assert np.mean([labels[id_] == tags for id_, tags in truth.items()]) > 0.85
    assert load("run").annotators.empty


def test_gold_shows_which_candidate_is_listed_by_habit(truth):
    lists = [(id_, f"{tags}|wind".strip("|")) for id_, tags in truth.items()]
    write_rows("lists.csv", [("id", "candidates"), *lists])
    write_rows("gold.csv", [("id", "label"), *list(truth.items())[:50]])
    assert "cannot show" in cli("resolve", "lists.csv", "--tags", "--out", "alone").err
    cli("resolve", "lists.csv", "--tags", "--gold", "gold.csv", "--out", "run")
    assert labels_of("run") == truth


def test_label_studio_tasks_suggest_each_tag_of_a_row(truth):
    rows = [(id_, int("dog" in tags), int("rain" in tags)) for id_, tags in truth.items()]
    write_rows("data.csv", [("id", "x", "y"), *rows])
    cli("fit", "data.csv", "--labels", "votes.csv", "--tags", "--method", "kernel", "--out", "run")
    cli("export", "run", "--to", "label-studio", "--out", "tasks.json")
    suggested = {
        task["data"]["id"]: "|".join(task["predictions"][0]["result"][0]["value"]["choices"])
        for task in json.loads(Path("tasks.json").read_text())
    }
    assert suggested == labels_of("run")
    cli("predict", "run", "data.csv", "--threshold", "0.001", "--out", "p.csv")
    assert all("siren" in row["label"] for row in read_rows("p.csv"))

"""Week after week: what to label next, and going on from the last run."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, cli, put, read_rows, record, refused, simulated_votes

from partiallabel import load
from partiallabel.analysis.next_rows import allocation

FIT = ["fit", "data.csv", "--labels", "votes.csv", "--set", "folds=2"]


def week(rows, labelled=None, name="votes.csv"):
    votes, truth = simulated_votes(240, [1, 1, 1], [0.8, 0.7, 0.7, 0.6], 3)
    features = 2 * np.eye(3, 4)[truth] + np.random.default_rng(0).normal(size=(240, 4))
    pd.DataFrame(features[:rows], columns=list("abcd")).rename_axis("id").to_csv("data.csv")
    votes[votes.task < (labelled or rows)].to_csv(name, index=False)
    return truth


@pytest.mark.parametrize("budget", [1, 7, 25, 200])
def test_votes_go_one_by_one_to_the_most_doubt_per_vote(budget):
    random = np.random.default_rng(0)
    doubt, votes, more = random.random(20), random.integers(1, 5, 20), np.zeros(20, int)
    for _ in range(budget):
        open_ = more < max(3, budget / 20)
        more[np.argmax(open_ * doubt / 2**more / (votes + more))] += 1
    assert allocation(doubt, votes, budget).tolist() == more.tolist()


def test_next_spends_the_budget_on_doubtful_rows_that_are_open():
    week(200)
    cli("resolve", "votes.csv", "--out", "first")
    worst = pd.read_csv("first/labels.csv").nsmallest(1, "confidence").id.item()
    cli(
        "resolve",
        "votes.csv",
        "--corrections",
        put("c.csv", f"id,label\n{worst},1\n"),
        "--out",
        "run",
    )
    assert "50 votes" in cli("next", "run", "--budget", 50, "--out", "next.csv").out
    rows, labels = pd.read_csv("next.csv"), pd.read_csv("run/labels.csv")
    assert (
        list(rows)[:2] == ["id", "votes"] and rows.votes.sum() == 50 and worst not in set(rows.id)
    )
    assert rows.confidence.max() < labels.confidence.median()
    refused("next", "run", "--budget", 5, "--out", "votes.csv", says=["replace an input"])
    refused("next", "run", "--budget", 5, "--unlabelled", "--out", "n.csv", says=["no unlabelled"])
    refused("next", "run", "--budget", 5, "--out", "n.json", says=["--data"])
    cli("next", "run", "--budget", 50, "--out", "n.json", "--data", "data.csv")
    tasks = json.loads(Path("n.json").read_text())
    assert [(int(t["data"]["id"]), t["meta"]["votes"]) for t in tasks] == [
        *zip(rows.id, rows.votes, strict=True)
    ]
    assert not any("predictions" in task or "candidates" in task["data"] for task in tasks)


def test_first_labels_are_diverse_and_do_not_bury_the_review():
    features, truth, _ = blobs(300, 6, spread=0.1)
    labels = np.where((truth < 2) & (np.arange(300) < 120), truth.astype(str), "")
    pd.DataFrame(features, columns=list("abcdef")).assign(label=labels).rename_axis("id").to_csv(
        "d.csv"
    )
    cli("fit", "d.csv", "--method", "em", "--epochs", 5, "--out", "run")
    cli("next", "run", "--budget", 6, "--unlabelled", "--out", "next.csv")
    picked = pd.read_csv("next.csv").id
    assert len(picked) == 6 and set(truth[picked]) >= {2, 3, 4, 5} and not any(labels[picked])
    cli("next", "run", "--budget", 6, "--out", "more.csv")
    assert all(labels[pd.read_csv("more.csv").id])
    assert "unlabelled" not in set(load("run").review_queue().status[:40])


def test_a_fit_goes_on_from_an_earlier_one():
    week(200)
    fixed = put("fixed.csv", "id,label\n0,2\n1,2\n")
    assert "2 corrections were applied" in cli(*FIT, "--corrections", fixed, "--out", "one").out
    put("one/corrections.csv", "id,label\n1,0\n2,1\n3,\n4,0\n")
    truth = week(240)
    newest = put("new.csv", "id,label\n4,1\n")
    result = cli(*FIT, "--from", "one", "--corrections", newest, "--out", "two")
    assert "starts afresh" not in result.err and "4 corrections were applied" in result.out
    before, after = (pd.read_csv(f"{run}/labels.csv") for run in ("one", "two"))
    assert after.label[[0, 1, 2, 4]].tolist() == [2, 0, 1, 1] and after.status[3] != "corrected"
    assert (after.majority[:200] == before.majority).all() and (after.label == truth).mean() > 0.85
    changes = pd.read_csv("two/changes.csv").sort_values("id")
    assert list(changes) == ["id", "before", "after", "confidence"]
    assert changes.id.tolist() == np.flatnonzero(after.label[:200] != before.label).tolist()
    first, second = (read_rows(f"{run}/history.csv") for run in ("one", "two"))
    assert len(second) < len(first) and float(second[0]["loss"]) < float(first[0]["loss"])
    load("two").save("copy")
    assert read_rows("copy/changes.csv") == read_rows("two/changes.csv")
    refused(*FIT, "--corrections", newest, "--out", "two", "--resume", says=["--from"])


@pytest.mark.parametrize(
    ("flags", "why"),
    [
        (["--seed", 1], "held other rows out"),
        (["--gold", "gold.csv"], "must now be held out: gold rows"),
        (["--ignore", "a"], "columns"),
    ],
)
def test_networks_that_cannot_serve_are_not_taken(flags, why):
    pd.Series(week(200)[:40], name="label").rename_axis("id").to_csv("gold.csv")
    fit = [*FIT, "--method", "em", "--epochs", 2]
    cli(*fit, "--out", "one")
    assert why in cli(*fit, *flags, "--from", "one", "--out", "two").err
    cli(*fit, *flags, "--out", "fresh")
    assert read_rows("two/labels.csv") == read_rows("fresh/labels.csv")


def test_a_run_without_a_classifier_gives_its_corrections():
    week(200)
    cli(
        "resolve",
        "votes.csv",
        "--corrections",
        put("c.csv", "id,label\n5,2\n199,1\n"),
        "--out",
        "one",
    )
    week(150)
    result = cli(*FIT, "--method", "em", "--epochs", 2, "--from", "one", "--out", "two")
    assert "the data no longer has: '199'" in result.err and "1 correction was" in result.out
    assert record("two")["finished"] and read_rows("two/labels.csv")[5]["status"] == "corrected"
    refused(*FIT, "--from", "nowhere", "--out", "three", says=["nowhere"])


def test_tasks_are_never_made_from_data_that_was_sorted_since():
    features, truth, _ = blobs(60)
    frame = pd.DataFrame(features, columns=list("abcdef")).assign(label=truth)
    frame.to_csv("d.csv", index=False)
    fit = ["fit", "d.csv", "--method", "em", "--epochs", 1, "--set", "folds=1"]
    cli(*fit, "--out", "one")
    cli(*fit, "--from", "one", "--out", "run")
    commands = [["export", "run", "--to", "label-studio"], ["next", "run", "--budget", 3]]
    for command in commands:
        cli(*command, "--out", f"{command[0]}.json")
    frame.sort_values("a").to_csv("d.csv", index=False)
    for command in commands:
        refused(*command, "--out", f"{command[0]}.json", says=["differs", "order matters"])

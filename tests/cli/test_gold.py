"""Gold rows through the commands: measured accuracy, sets, unfamiliar rows and counts."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import blobs, cli, put, read_rows, record, refused, simulated_votes

from partiallabel import PartialLabelClassifier, load, resolve

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")
FIT = ["fit", "data.csv", "--labels", "votes.csv", "--method", "em", "--epochs", 5]


def misled_crowd(rows=600):
    """A quarter of the rows fool every annotator alike, which no vote can show."""
    votes, seen = simulated_votes(rows, [1, 1, 1], [0.95] * 3)
    truth = np.where(np.random.default_rng(5).random(rows) < 0.25, (seen + 1) % 3, seen)
    votes.to_csv("votes.csv", index=False)
    pd.DataFrame({"id": range(rows), "label": truth}).to_csv("truth.csv", index=False)
    pd.DataFrame({"id": range(80), "label": truth[:80]}).to_csv("gold.csv", index=False)
    return votes, truth


def with_features(rows=600, spread=1.2):
    features, truth, _ = blobs(rows + 900, spread=spread)
    table = pd.DataFrame(features, columns=list("abcdef")).rename_axis("id")
    table[:rows].assign(site=np.where(truth[:rows] == 0, "north", "=south")).to_csv("data.csv")
    table[rows:].assign(label=truth[rows:]).to_csv("test.csv")
    pd.DataFrame({"id": range(rows), "label": truth[:rows]}).to_csv("votes.csv", index=False)
    pd.DataFrame({"id": range(140), "label": truth[:140]}).to_csv("gold.csv", index=False)
    return table[rows:], truth


def test_gold_shows_a_mistake_that_the_crowd_shares():
    votes, truth = misled_crowd()
    assert "review plain --audit" in cli("resolve", "votes.csv", "--out", "plain").out
    assert (
        "Measured on 80 gold rows"
        in cli("resolve", "votes.csv", "--gold", "gold.csv", "--out", "run").out
    )
    plain, rows = (pd.read_csv(f"{run}/labels.csv") for run in ("plain", "run"))
    accuracy, measured = (rows.label == truth)[80:].mean(), record("run")["measured"]["labels"]
    assert measured["low"] < accuracy < measured["high"] < 0.9 < plain.confidence.mean()
    assert rows.confidence[80:].mean() == pytest.approx(measured["accuracy"], abs=0.04)
    assert (rows.label[:80] == truth[:80]).all() and set(rows.status[:80]) == {"gold"}
    for gold in (
        "gold.csv",
        pd.read_csv("gold.csv"),
        pd.Series(truth[:80]),
        dict(enumerate(truth[:80])),
    ):
        assert resolve(votes, gold=gold).measured.accuracy["labels"] == measured["accuracy"]
    assert (pd.read_csv("run/annotators.csv").gold_answers == 80).all()


def test_a_gold_row_does_not_help_its_own_answer():
    votes, truth = simulated_votes(400, [1, 1, 1], [0.8] * 3)
    nonsense = np.random.default_rng(3).integers(3, size=150)
    nonsense = pd.DataFrame({"id": range(150), "label": nonsense, "confirmed": "yes"})
    assert resolve(votes, gold=nonsense).measured.accuracy["labels"] < 0.45
    assert resolve(votes, gold=pd.Series(truth[:150])).measured.accuracy["labels"] > 0.8


def test_gold_finds_that_the_majority_is_better():
    votes, other = simulated_votes(900, [1, 1], [0.99] * 2 + [0.5] * 5)
    truth = (votes.groupby("task").label.mean() > 0.5).to_numpy(int)
    assert (truth == other).mean() < 0.9
    result = resolve(votes, gold=pd.Series(truth[:100]))
    assert (resolve(votes).labels.label.astype(int) == truth).mean() < 0.85
    assert (result.labels.label.astype(int) == truth).mean() > 0.97


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("id,label\n9999,1\n", ["row 2", "'9999' is not in the data"]),
        ("id,label\n1,1\n1,2\n", ["row 3", "Keep one"]),
        ("id,label\n1,\n", ["has no label"]),
        ("id,label\n1,0|1\n", ["exactly one class"]),
        ("label\n1\n2\n", ["has no ids"]),
    ],
)
def test_bad_gold_is_refused(content, says):
    misled_crowd(100)
    refused("resolve", "votes.csv", "--gold", put("g.csv", content), "--out", "run", says=says)
    assert not Path("run").exists()


def test_a_class_that_only_gold_names_is_added():
    misled_crowd(100)
    gold = put("g.csv", "id,label\n1,otter\n2,1\n")
    assert "no label names 'otter'" in cli("resolve", "votes.csv", "--gold", gold, "--out", "r").err
    assert read_rows("r/labels.csv")[1]["label"] == "otter"


def test_evaluate_scores_the_resolved_labels_of_any_rows():
    _, truth = misled_crowd()
    cli("resolve", "votes.csv", "--gold", "gold.csv", "--out", "run")
    rows = pd.read_csv("run/labels.csv")
    pd.read_csv("truth.csv")[300:].sample(frac=1).to_csv("some.csv", index=False)
    found = json.loads(cli("evaluate", "run", "--labels", "some.csv", "--json").out)
    assert (found["rows"], found["accuracy"]) == (300, (rows.label == truth)[300:].mean())
    assert found["majority_accuracy"] == (rows.majority == truth)[300:].mean()
    own = json.loads(cli("evaluate", "run", "--labels", "gold.csv", "--json").out)
    assert own["accuracy"] == record("run")["measured"]["labels"]["accuracy"] < 1
    refused("evaluate", "run", says=["--labels"])


@pytest.mark.parametrize("gold", [True, False])
def test_sets_cover_as_often_as_they_claim(gold):
    features, truth = with_features()
    cli(*FIT, "--ignore", "site", *["--gold", "gold.csv"] * gold, "--out", "run")
    said = cli("predict", "run", "test.csv", "--coverage", 0.95, "--out", "p.csv").err
    assert ("guaranteed" if gold else "an estimate") in said
    sets = [set(map(int, row["set"].split("|"))) for row in read_rows("p.csv")]
    coverage = np.mean([label in own for label, own in zip(truth[600:], sets, strict=True)])
    assert 0.91 < coverage < 0.99 and np.mean([*map(len, sets)]) < 2.3
    assert [set(map(int, own)) for own in load("run").predict_set(features)] == sets
    pd.read_csv("test.csv")[["id", "label"]][:500].to_csv("some.csv", index=False)
    flags = ["--coverage", 0.95, "--min-confidence", 0.9, "--labels", "some.csv", "--json"]
    found = json.loads(cli("evaluate", "run", "test.csv", *flags).out)
    assert (found["rows"], found["coverage"]) == (500, pytest.approx(coverage, abs=0.02))
    assert found["answered"] < 1 and found["answered_accuracy"] > found["accuracy"]
    refused("predict", "run", "test.csv", "--coverage", 95, "--out", "p.csv", says=["a share"])


def test_a_set_gets_the_deepest_group_that_covers_it():
    with_features()
    put("tree.csv", "parent,child\nall,low\nlow,0\nlow,1\nall,2\n")
    cli(*FIT, "--ignore", "site", "--taxonomy", "tree.csv", "--out", "run")
    cli("predict", "run", "test.csv", "--coverage", 0.99, "--out", "p.csv")
    groups = {row["set"]: row["set_group"] for row in read_rows("p.csv")}
    assert (groups["0|1"], groups["2"], groups["0|1|2"]) == ("low", "2", "all")


def test_rows_of_an_unseen_class_are_unfamiliar():
    features, _ = with_features(spread=0.3)
    cli(*FIT, "--ignore", "site", "--out", "run")
    assert "unfamiliar" not in cli("predict", "run", "test.csv", "--out", "usual.csv").err
    (features[:100] + np.array([3, -3, 0, 0, 3, 0])).to_csv("odd.csv")
    assert "rows are unfamiliar" in cli("predict", "run", "odd.csv", "--out", "other.csv").err
    usual, other = (pd.read_csv(name).unfamiliarity for name in ("usual.csv", "other.csv"))
    assert usual.mean() == pytest.approx(0.5, abs=0.07) and 0.99 < other.min() <= other.max() <= 1


def test_counts_come_with_intervals_overall_and_by_group():
    _, truth = with_features()
    cli(*FIT, "--group-column", "site", "--out", "run")
    assert read_rows("run/labels.csv")[0]["group"] == "north"
    counts = pd.read_csv("run/classes.csv", keep_default_na=False)
    assert list(counts) == ["class", "group", "count", "low", "high"] and len(counts) == 9
    overall = counts[counts.group == ""]
    assert (overall.low <= np.bincount(truth[:600])).all() and (overall.high >= 200).all()
    assert counts[counts.group == "north"]["count"].sum() == pytest.approx(200, abs=0.2)
    assert "=south" not in set(counts.group)


def test_counting_labels_would_miss_a_class_that_loses_every_close_call():
    random = np.random.default_rng(0)
    truth = random.choice(3, 900, p=[0.45, 0.15, 0.4])
    features = 3.0 * (truth[:, None] == 2) + random.normal(size=(900, 4))
    y = [{int(t)} if t == 2 or random.random() < 0.3 else {0, 1} for t in truth]
    model = PartialLabelClassifier("em", epochs=10, random_state=0).fit(features, y)
    _, _, _, low, high = model.class_counts().iloc[1]
    assert (model.labels_ == 1).sum() < low <= (truth == 1).sum() <= high


@pytest.mark.parametrize("platform", ["toloka", "mturk", "label studio"])
def test_golden_answers_in_an_export_are_offered_and_not_used(platform):
    answers = [(task, worker, "ab"[task % 2]) for task in range(6) for worker in "xy"]
    if platform == "toloka":
        lines = [f"t{t}\t{a}\t{'b' * (t == 0)}\t{t}{w}\t{w}" for t, w, a in answers]
        head = (
            "INPUT:text\tOUTPUT:label\tGOLDEN:label\tASSIGNMENT:assignment_id\tASSIGNMENT:worker_id"
        )
        path = put("e.tsv", "\n".join([head, *lines]))
    elif platform == "mturk":
        lines = [f"h{t},{t}{w},{w},Approved,t{t},{'b' * (t == 0)},{a}" for t, w, a in answers]
        head = "HITId,AssignmentId,WorkerId,AssignmentStatus,Input.text,Input.gold,Answer.label"
        path = put("e.csv", "\n".join([head, *lines]))
    else:

        def note(who, label, marked=False):
            result = [{"type": "choices", "from_name": "l", "value": {"choices": [label]}}]
            return {"completed_by": who, "ground_truth": marked, "result": result}

        tasks = [
            {"id": t + 1, "data": {"text": f"t{t}"}, "annotations": [note(1, a), note(2, a)]}
            for t, _, a in answers[::2]
        ]
        tasks[0]["annotations"].append(note(3, "b", marked=True))
        path = put("e.json", json.dumps(tasks))
    assert "--gold run/offered-gold.csv" in cli("resolve", path, "--out", "run").out
    assert [row["label"] for row in read_rows("run/offered-gold.csv")] == ["b"]
    assert read_rows("run/labels.csv")[0]["label"] == "a"
    cli("resolve", path, "--gold", "run/offered-gold.csv", "--out", "again")
    assert read_rows("again/labels.csv")[0]["label"] == "b"

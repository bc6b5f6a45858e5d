"""Ratings, picked models, gold that teaches, and what a run says where nothing was checked."""

import re

import numpy as np
import pandas as pd
import pytest
from helpers import cli, record, refused, simulated_votes, write_rows

from partiallabel import PartialLabelClassifier, load, resolve
from partiallabel.inference.votes import VOTE_MODELS

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")
SCALE = np.array(["awful", "poor", "fair, at best", "good", "great"])


def ratings(names, bias=(-1, 0, 0, 1), rows=400):
    random = np.random.default_rng(0)
    score = random.uniform(-0.5, 4.5, rows)
    given = np.rint(score[:, None] + bias + random.normal(0, 0.5, (rows, len(bias))))
    given = names[given.clip(0, 4).astype(int)]
    cells = [(row, f"w{who}", label) for (row, who), label in np.ndenumerate(given)]
    return pd.DataFrame(cells, columns=["task", "worker", "label"]), np.rint(score).astype(int)


def summary(run):
    return " ".join(record(run)["summary"])


def test_a_scale_gets_scores_severities_and_its_own_measures():
    votes, truth = ratings(SCALE)
    votes.to_csv("votes.csv", index=False)
    write_rows("truth.csv", [["id", "label"], *enumerate(SCALE[truth])])
    cli("resolve", "votes.csv", "--order", ",".join(SCALE), "--out", "run")
    rows = pd.read_csv("run/labels.csv")
    assert rows.columns[-1] == "score" and np.abs(rows.score - 1 - truth).mean() < 0.4
    raters = pd.read_csv("run/annotators.csv", index_col="annotator")
    assert raters.severity["w0"] > 0.6 > -0.6 > raters.severity["w3"]
    assert raters["flags"].dropna().to_dict() == {"w0": "harsh", "w3": "lenient"}
    assert "ordinal alpha" in summary("run")
    error = np.abs(pd.Index(SCALE).get_indexer(rows.label) - truth).mean()
    said = cli("evaluate", "run", "--labels", "truth.csv").out
    assert re.search(rf"(?i)absolute.error\D+{error:.3f}", said), said
    refused("resolve", "votes.csv", "--order", "poor,good", "--out", "x", says=["lacks", "awful"])


def test_numbers_are_a_scale_only_if_the_votes_bear_it_out():
    assert "score" in resolve(ratings(np.arange(1, 6))[0]).labels
    assert "score" not in resolve(simulated_votes(400, [1] * 5, [0.7] * 4)[0]).labels
    assert "score" not in resolve(ratings(np.array([3, 1, 5, 2, 4]))[0]).labels


@pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")
def test_annotators_who_always_say_the_middle_make_no_scale():
    votes, _ = simulated_votes(300, [1, 1, 1], [0.85] * 2 + [("always", 1)] * 3)
    assert "score" not in resolve(votes).labels


def test_a_saved_classifier_keeps_its_scale():
    votes, truth = ratings(SCALE, rows=150)
    X = pd.DataFrame({"x": truth + np.random.default_rng(0).normal(0, 0.3, 150)})
    PartialLabelClassifier("kernel", order=SCALE, random_state=0).fit(X, votes).save("run")
    assert list(load("run").order) == list(SCALE)
    X.to_csv("new.csv", index_label="id")
    cli("predict", "run", "new.csv", "--out", "out.csv")
    assert np.abs(pd.read_csv("out.csv").score - 1 - truth).mean() < 0.5


def votes_file(votes):
    votes.to_csv("votes.csv", index=False)
    return "votes.csv"


@pytest.mark.parametrize("model", VOTE_MODELS)
def test_each_model_can_be_picked(model):
    votes, truth = ratings(np.arange(5), bias=(0, 0, 0))
    if model == "partial":  # It applies only where some answers name several classes.
        refused("resolve", votes_file(votes), "--model", model, "--out", "x", says=["not apply"])
        votes["label"] = votes.label.astype(str)
        votes.loc[(votes.label == "0") & (votes.worker == "w0"), "label"] = "0|1"
    cli("resolve", votes_file(votes), "--model", model, "--out", "run")
    rows = pd.read_csv("run/labels.csv")
    assert (rows.label == truth).mean() > 0.65
    assert model != "majority" or (rows.label == rows.majority).all()
    refused("resolve", "votes.csv", "--model", "best", "--out", "x", says=[model])


def test_gold_undoes_a_shift_that_all_share_and_is_not_scored_on_it():
    votes, truth = ratings(np.arange(5), bias=(1, 1, 1))
    result = resolve(votes, gold=dict(enumerate(truth[:80])))
    right = (result.labels.label.astype(int) == truth)[80:].mean()
    assert right > 0.55 > 0.35 > result.measured.accuracy["majority"]
    assert result.measured.low["labels"] < right < result.measured.high["labels"]


def test_gold_of_one_class_does_not_wreck_the_labels():
    votes, truth = simulated_votes(600, [1, 1, 1], [0.6] * 3)
    gold = dict.fromkeys(np.flatnonzero(truth == 0)[:50].tolist(), 0)
    with pytest.warns(match="not a random sample"):
        taught = resolve(votes, gold=gold).labels.label.astype(int) == truth
    assert taught.mean() >= (resolve(votes).labels.label.astype(int) == truth).mean()


@pytest.mark.parametrize("each", [1, 3])
def test_without_gold_there_is_a_range_or_with_one_vote_nothing(each):
    votes, truth = simulated_votes(500, [1, 1, 1], [0.8] * 6, each)
    votes.to_csv("votes.csv", index=False)
    cli("resolve", "votes.csv", "--out", "run")
    assert pd.read_csv("run/annotators.csv").accuracy.isna().all() == (each == 1)
    if each == 1:
        assert "no estimate" in summary("run")
    else:
        low, high = map(int, re.search(r"Between (\d+)% and (\d+)%", summary("run")).groups())
        assert low < 100 * (pd.read_csv("run/labels.csv").label == truth).mean() < high


def test_a_busy_annotator_who_is_mostly_wrong_is_named():
    simulated_votes(500, [1] * 10, [0.8] * 4 + [0.2])[0].to_csv("votes.csv", index=False)
    cli("resolve", "votes.csv", "--out", "run")
    assert "flagged for poor answers in annotators.csv: 'w4'" in summary("run")

"""The classes' frequencies, and the weights of an ensemble."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import simulated_votes
from scipy.special import softmax

from partiallabel import PartialLabelClassifier, read_labels
from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.inference.calibration import ensemble_weights, with_mean
from partiallabel.inference.infer import infer
from partiallabel.inference.sets import frequencies
from partiallabel.reading.matrices import as_labels

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")


def listed(rates, sizes=(1, 1, 1, 1), rows=1500):
    random = np.random.default_rng(0)
    truth = random.choice(4, rows, p=np.divide(sizes, sum(sizes)))
    sets = np.eye(4, dtype=bool)[truth] | (random.random((rows, 4)) < rates)
    return 2 * np.eye(4)[truth] + random.normal(size=(rows, 4)), sets, truth


def test_the_equation():
    x, sets, _ = listed([0.7, 0.1, 0.1, 0.1], rows=200)
    b, q, usual = softmax(2 * x + [2, 0, 0, 0], axis=1), [1] * 4, (sets.sum() - 199) / 602
    for _ in range(10):
        r = np.array(
            [[b[i, k] * (1 / q[k] if sets[i, k] else 1e-3) for k in range(4)] for i in range(200)]
        )
        r /= r.sum(axis=1, keepdims=True)
        q = [
            ((1 - r[sets[:, j], j]).sum() + 2 * usual) / ((1 - r[:, j]).sum() + 2) for j in range(4)
        ]
    several = [set(np.flatnonzero(row)) for row in sets if row.sum() > 1]
    c = np.mean([not (u <= v or v <= u) for u in several for v in several if u & v])
    c /= c + 0.05
    np.testing.assert_allclose(frequencies(b, sets), c * r.mean(axis=0) + (1 - c) * b.mean(axis=0))
    assert q == pytest.approx([0.7, 0.1, 0.1, 0.1], abs=0.1)


@pytest.mark.parametrize(
    ("rates", "sizes"), [([0.7, 0.1, 0.1, 0.1], (1, 1, 1, 1)), ([0.3] * 4, (20, 5, 2, 1))]
)
def test_a_class_that_is_listed_often_does_not_take_the_rows_of_others(rates, sizes):
    x, sets, truth = listed(rates, sizes)
    model = PartialLabelClassifier("em", epochs=15, random_state=0)
    model.fit(x, [set(np.flatnonzero(row).tolist()) for row in sets])
    assert model.predict_proba(x)[:, 0].mean() == pytest.approx((truth == 0).mean(), abs=0.06)
    assert (model.labels_ == truth).mean() > 0.88


def test_offsets_reach_the_goal_or_their_limit():
    logits, goal = np.random.default_rng(0).normal(size=(500, 3)), np.array([0.7, 0.2, 0.1])
    start = Calibrator(offsets=[0, 0, 0])
    np.testing.assert_allclose(with_mean(start, logits, goal)(logits).mean(0), goal, atol=0.01)


@pytest.mark.parametrize("kind", ["votes", "labels with known shares"])
def test_held_out_rows_with_another_mix_of_classes_do_not_bias_the_classifier(kind):
    votes, truth = simulated_votes(3000, [1, 1, 1], [0.85] * 3)
    labels = read_labels(votes)
    if kind != "votes":
        labels = replace(as_labels(truth)[0], class_shares=(1 / 3, 1 / 3, 1 / 3))
    random = np.random.default_rng(1)
    logits = (4 * np.eye(3)[truth] + 2 * random.normal(size=(3000, 3))).astype("f")
    rows = np.flatnonzero(random.random(3000) < np.array([0.3, 0.2, 0.1])[truth])
    calibrator = infer(labels, Beliefs(rows, logits[rows])).calibrator
    # To force equal shares on the held-out rows would give the last class 43% of all rows.
    np.testing.assert_allclose(calibrator(logits).mean(axis=0), 1 / 3, atol=0.07)


def test_the_weights_maximise_their_objective():
    x, sets, _ = listed([0.3] * 4, rows=300)
    logits = np.stack([x, np.random.default_rng(1).normal(size=x.shape)]).astype("f")

    def objective(a):
        beliefs = 0.996 * softmax(a[0] * logits[0] + a[1] * logits[1], axis=1) + 0.001
        return np.log((beliefs * sets).sum(axis=1)).sum() - ((a - 0.5) ** 2).sum() / 2 / 0.15**2

    found = ensemble_weights(logits, np.full(4, 0.25), sets.astype("f"))
    assert found[0] > 4 * found[1]
    steps = [0.02 * step for step in (*np.eye(2), *-np.eye(2))]
    assert all(objective(found) > objective(found + step) for step in steps)


@pytest.mark.parametrize("biased", [False, True])
def test_the_classes_keep_their_shares_whether_or_not_the_crowd_overuses_one(biased):
    votes, truth = simulated_votes(1500, [1, 1, 1, 1] if biased else [3, 2, 2, 2], [0.85] * 3)
    if biased:
        votes.loc[(votes.label == 1) & (np.random.default_rng(0).random(4500) < 0.35), "label"] = 0
    logits = 2 * (2 * np.eye(4)[truth] + np.random.default_rng(1).normal(size=(1500, 4)))
    found = infer(read_labels(votes), Beliefs(np.arange(1500), logits.astype("f")))
    shares = found.distributions().mean(axis=0)
    true, voted = np.bincount(truth) / 1500, np.bincount(votes.label) / 4500
    # A habit that all share cannot be told from a common class, so only half of it must go.
    assert np.abs(shares - true).max() < (np.abs(voted - true).max() / 2 if biased else 0.03)

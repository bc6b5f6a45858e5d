"""Each formula of sets, beliefs and their fusion against a slow, literal transcription."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import simulated_votes

from partiallabel import read_labels
from partiallabel.inference import agreement
from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.inference.calibration import FLOOR, calibrate
from partiallabel.inference.infer import infer
from partiallabel.inference.label_model import Evidence, fuse
from partiallabel.inference.sets import SetModel, log_companions
from partiallabel.reading.matrices import as_labels

K = 3


def test_a_soft_label_keeps_its_proportions_whatever_the_prior():
    soft = np.array([[0.97, 0.03]] * 300 + [[0.4, 0.6]])
    found = infer(as_labels(soft)[0]).distributions()
    assert found[-1].tolist() == pytest.approx([0.45, 0.55], abs=0.02)


def test_the_fusion_of_labels_with_beliefs():
    random = np.random.default_rng(0)
    prior, beliefs, mistakes = (random.dirichlet(np.ones(K), size) for size in (None, 4, K))
    likelihood, (weights, overlaps) = random.random((4, K)), random.random((2, 4, 1))
    fused = fuse(prior, beliefs, Evidence(np.log(likelihood), weights, overlaps, mistakes))
    for row, ((w,), (d,)) in enumerate(zip(weights, overlaps, strict=True)):
        r = [
            (prior[k] * likelihood[row, k] * (beliefs[row, k] / prior[k]) ** w) ** (1 / (1 + d))
            for k in range(K)
        ]
        r = [each / sum(r) for each in r]
        misled = [sum(r[j] * mistakes[j, k] for j in range(K)) for k in range(K)]
        expected = [r[k] + d * (misled[k] - r[k]) for k in range(K)]
        assert fused[row].tolist() == pytest.approx(expected, rel=1e-5)


def test_votes_join_a_belief_with_the_weight_that_it_has_earned():
    votes, truth = simulated_votes(400, [2, 1, 1], [0.8, 0.7, 0.7])
    logits = (2 * np.eye(K)[truth] + np.random.default_rng(0).normal(size=(400, K))).astype("f")
    inference = infer(read_labels(votes), Beliefs(np.arange(400), logits))
    model, belief = inference.label_model, inference.calibrator(logits)
    w = model.agreement.weight
    votes = model.votes
    d = w * (1 - (np.trace(votes.counts) / votes.counts.sum()) ** 2) * (1 - 1 / votes.effective)
    assert w > 0.5 and d.min() > 0.05
    r = (votes.posterior * (belief / model.prior) ** w) ** (1 / (1 + d))
    r /= r.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(inference.distributions(), r + d * (r @ votes.mistakes - r), 1e-4)


def test_the_model_of_sets():
    prior, logits = np.array([0.4, 0.3, 0.2, 0.1]), np.array([[2.0, 0.5, -1, 0]] * 3)
    sets = np.array([[1, 0, 1, 0], [0, 0, 0, 0], [1, 1, 1, 1]], bool)
    model = SetModel(as_labels(sets)[0], prior, 0.1)
    np.testing.assert_allclose(
        model.likelihood(np.arange(3)), [[0.9 / 0.6, 0.1 / 0.4] * 2, [1] * 4, [1] * 4], rtol=1e-6
    )
    w = np.exp(0.3 * logits[0])
    factors = [math.prod(w[j] / np.delete(w, k).mean() for j in (0, 2) if j != k) for k in range(4)]
    np.testing.assert_allclose(
        np.exp(log_companions(sets, logits, 0.3)), [factors, [1] * 4, [1] * 4]
    )


@pytest.mark.parametrize("share", [1.0, 0.4])
def test_companions_act_before_tied_classes_share_their_probability(share):
    sets = np.array([[1, 1, 1, 0, 0], [1, 0, 0, 1, 0], [0, 0, 0, 1, 1]], bool)
    logits, rows = np.array([[4, -3, 1, 0, -1]] * 3, "f"), np.arange(3)
    alone = infer(as_labels(sets)[0])
    model = replace(alone.label_model, prior=np.full(5, 0.2), instance_dependence=0.5)
    untied = replace(alone, label_model=model, calibrator=Calibrator())
    tied = replace(untied, calibrator=Calibrator(ties=[[0, 1, 2]], tie_shares=[share]))
    before, after = untied.posterior(rows, logits), tied.posterior(rows, logits)
    np.testing.assert_allclose(after[0], (1 - share) * before[0] + share * sets[0] / 3, atol=1e-5)
    expected = tied.calibrator(logits) * np.exp(log_companions(sets, logits, 0.5)) * sets
    np.testing.assert_allclose(after[1:], (expected / expected.sum(1)[:, None])[1:], atol=1e-5)


def test_a_classifier_that_predicts_the_companions_is_not_believed_within_the_sets():
    """Each row lists its five nearest ages, of which any may be true. The classifier picks one."""
    random = np.random.default_rng(0)
    centre = random.integers(2, 28, 1500)
    sets = np.abs(np.arange(30) - centre[:, None]) <= 2
    guess = centre + random.normal(0, 2, 1500)
    logits = (-np.abs(np.arange(30) - guess[:, None]) * 2).astype("f")
    inference = infer(as_labels(sets)[0], Beliefs(np.arange(1500), logits))
    plain = replace(inference, label_model=replace(inference.label_model, instance_dependence=0.0))
    assert inference.distributions().max(axis=1).mean() < 0.4 < plain.distributions().max(1).mean()


@pytest.mark.parametrize(("exact", "least", "most"), [(0, 0.5, 0.5), (1, 0.5, 0.7), (30, 0.95, 1)])
def test_classes_that_the_labels_barely_separate_share_their_probability(exact, least, most):
    y = [{"a"}] * 100 + [{"b"}, {"c"}] * exact + [{"b", "c"}] * 100
    logits = 9 * np.eye(3, dtype="f")[[0] * 100 + [1, 2] * exact + [1] * 100]
    confidence = (
        infer(as_labels(y)[0], Beliefs(np.arange(len(y)), logits)).distributions()[-1].max()
    )
    assert least - 0.01 <= confidence <= most + 0.01


def test_the_calibrator_maximises_its_objective():
    random = np.random.default_rng(0)
    logits, prior = random.normal(size=(60, K)).astype("f"), np.array([0.6, 0.3, 0.1])
    likelihood = (np.eye(K)[(logits + random.gumbel(size=(60, K))).argmax(1)] + 0.1).astype("f")

    def objective(log_s, w):
        chances = Calibrator(math.exp(log_s), FLOOR, offsets=list(w * np.log(prior)))(logits)
        gain = sum(math.log(b @ each) for b, each in zip(chances, likelihood, strict=True))
        return gain - (log_s / 1.5) ** 2 / 2 - (w / 0.5) ** 2 / 2, gain

    calibrator, gain = calibrate(logits, prior, likelihood)
    point = math.log(calibrator.scale), calibrator.offsets[0] / math.log(K * prior[0])
    assert objective(*point)[1] == pytest.approx(gain, abs=1e-3)
    for step in itertools.product((-0.05, 0, 0.05), repeat=2):
        assert objective(*np.add(point, step))[0] <= objective(*point)[0] + 1e-4


def test_the_noise_floor_is_a_posterior_mean():
    contradicted = np.array([0, 1, 0, 0, 1, 0, 1, 1], bool)
    slab = np.diff(agreement._NOISE) * (1 - agreement._NOISE[1:]) ** 3
    weights = []
    for eta, prior in zip(agreement._NOISE, [0.9, *(0.1 * slab / slab.sum())], strict=True):
        total = 0
        for h, p in itertools.product(agreement._HEIGHTS, agreement._POWERS):
            chances = np.clip(eta + (1 - eta) * h * ((np.arange(8) + 0.5) / 8) ** p, 1e-4, 1)
            total += np.where(contradicted, chances, 1 - chances).prod()
        weights.append(prior * total)
    assert agreement.noise_floor(contradicted) == pytest.approx(
        np.average(agreement._NOISE, weights=weights)
    )


def test_the_noise_floor_tells_wrong_labels_from_a_weak_classifier():
    draws, place = np.random.default_rng(0).random(2000), np.linspace(0, 1, 2000)
    assert agreement.noise_floor(draws < 0.2) == pytest.approx(0.2, abs=0.03)
    assert agreement.noise_floor(draws < 0.6 * place**2) < 0.005


def test_the_size_of_the_model_follows_the_votes():
    random = np.random.default_rng(0)
    frame = pd.DataFrame({"task": np.arange(1800) // 3, "worker": random.integers(45, size=1800)})
    labels = read_labels(frame.assign(label=frame.task % 300))
    assert infer(labels).label_model.crowd.tally.nnz <= len(labels.votes.row)

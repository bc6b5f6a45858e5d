"""The model of candidate tags and the calibrator of tags, against what generated the lists."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from scipy.optimize import approx_fprime
from scipy.sparse import csr_array
from scipy.special import expit

from partiallabel.data.labels import Labels, as_tags, positions
from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.inference.calibration import CLEAR_GAIN
from partiallabel.inference.infer import infer
from partiallabel.inference.tags.calibration import with_frequencies
from partiallabel.inference.tags.candidates import CandidateTagModel
from partiallabel.support.logistic import FLOOR, label_loss

RATES = np.array([0.05, 0.3, 0.3, 0.6])


def lists(listed):
    return as_tags(Labels(positions(len(listed)), tuple("abcd"), csr_array(listed)))


def simulated(rows=6000):
    """True log-odds, true tags and candidates."""
    random = np.random.default_rng(0)
    odds = random.normal(-2, 3, (rows, 4)).astype(np.float32)
    truth = random.random(odds.shape) < expit(odds)
    return odds, truth, truth | (random.random(odds.shape) < RATES)


def test_miscalibrated_beliefs_show_the_false_rates_and_the_true_probabilities():
    odds, truth, listed = simulated()
    inference = infer(lists(listed), Beliefs(np.arange(len(odds)), 0.4 * odds + 1))
    assert inference.label_model.false_rates == pytest.approx(RATES, abs=0.025)
    assert np.abs(inference.calibrator(0.4 * odds + 1) - expit(odds)).mean() < 0.02
    posterior = inference.distributions()
    assert posterior.mean(axis=0) == pytest.approx(truth.mean(axis=0), abs=0.02)
    assert posterior[~listed].max() < 1e-9


def test_true_tags_that_the_beliefs_do_not_explain_stay_in_clean_lists():
    odds, truth, _ = simulated()
    truth |= np.random.default_rng(1).random(truth.shape) < 0.04
    posterior = infer(lists(truth), Beliefs(np.arange(len(odds)), odds)).distributions()
    assert posterior[truth].min() > 0.9


def test_useless_beliefs_gain_nothing():
    odds, _, listed = simulated(1000)
    inference = infer(lists(listed), Beliefs(np.arange(1000), odds[::-1]))
    assert abs(inference.likelihood * 1000) < CLEAR_GAIN


@pytest.mark.parametrize("untagged_weight", [0.001, 1, 4])
def test_the_posterior_is_a_sum_over_all_sets_of_tags(untagged_weight):
    odds, _, listed = simulated(30)
    model = CandidateTagModel.of(lists(listed))
    model, belief = replace(model, false_rates=RATES, untagged_weight=untagged_weight), expit(odds)
    sets = np.array([*product([False, True], repeat=4)])
    for row, actual in enumerate(expit(model.log_odds(np.arange(30), belief))):
        joint = [
            np.where(tags, belief[row], 1 - belief[row]).prod()
            * np.where(tags, listed[row], np.where(listed[row], RATES, 1 - RATES)).prod()
            * (1 if tags.any() else untagged_weight)
            for tags in sets
        ]
        assert actual == pytest.approx(joint @ sets / sum(joint), abs=1e-4)


def test_a_lone_candidate_is_true_only_where_no_list_is_empty():
    odds, truth, listed = simulated(3000)
    for rows, is_sure in ((truth.any(axis=1), True), (slice(None), False)):
        beliefs = Beliefs(np.arange(len(odds[rows])), odds[rows])
        posterior = infer(lists(listed[rows]), beliefs).distributions()
        lone = posterior[listed[rows].sum(axis=1) == 1].max(axis=1)
        assert (lone.mean() > 0.95) == is_sure


def test_the_loss_and_its_gradient():
    scores, present, absent = np.random.default_rng(0).random((3, 5, 4))
    belief = Calibrator(floor=FLOOR, link="sigmoid")

    def literal(point):
        chances = belief(point.reshape(5, 4))
        return -np.log(chances * present + (1 - chances) * absent).sum()

    value, slope, _ = label_loss(scores, present, absent)
    assert value.sum() == pytest.approx(literal(scores))
    assert slope.ravel() == pytest.approx(approx_fprime(scores.ravel(), literal), abs=1e-5)


def test_offsets_reach_the_given_frequencies():
    odds, goal = simulated(2000)[0], np.array([0.02, 0.2, 0.5, 0.9])
    moved = with_frequencies(Calibrator(link="sigmoid"), odds, goal)
    assert moved(odds).mean(axis=0) == pytest.approx(goal, abs=2e-3)

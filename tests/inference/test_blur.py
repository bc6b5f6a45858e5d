"""On a scale, a classifier's choice between neighbours counts only as far as sets bear it out."""

import numpy as np
import pytest

from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.blur import false_rates
from partiallabel.inference.infer import infer
from partiallabel.reading.matrices import as_labels

ROWS, AGES = 800, np.arange(40)


def resolved(error, roughness, names):
    """Resolve intervals of five ages, with a classifier whose logits have noise of their own."""
    random = np.random.default_rng(0)
    truth = random.integers(len(AGES), size=ROWS)
    lowest = (truth - random.integers(5, size=ROWS))[:, None]
    labels = as_labels((lowest <= AGES) & (lowest + 5 > AGES), list(map(str, names)))[0]
    guesses = truth + error * random.normal(size=ROWS)
    logits = (-(((guesses[:, None] - AGES) / error) ** 2) / 2).clip(-20)
    logits += roughness * random.normal(size=logits.shape)
    inference = infer(labels, Beliefs(np.arange(ROWS), logits.astype(np.float32)))
    distributions = inference.distributions()
    accuracy = (distributions.argmax(axis=1) == truth).mean()
    return inference.label_model.blur, accuracy, distributions.max(axis=1).mean()


def test_chance_preferences_between_neighbours_earn_no_confidence():
    blur, accuracy, confidence = resolved(3, 2, AGES)
    _, unordered_accuracy, unordered = resolved(3, 2, [f"age {age:02}" for age in AGES])
    assert blur is not None
    assert abs(confidence - accuracy) < 0.08 < unordered - unordered_accuracy


def test_a_classifier_that_tells_neighbours_apart_is_not_blurred():
    blur, accuracy, confidence = resolved(0.3, 0, AGES)
    assert blur is None
    assert accuracy > 0.85
    assert confidence == pytest.approx(accuracy, abs=0.03)


def test_numbers_that_are_codes_are_not_blurred():
    assert resolved(3, 2, np.random.default_rng(1).permutation(AGES))[0] is None


def test_the_likelihood_of_false_rates_is_its_equation():
    random = np.random.default_rng(0)
    beliefs, sets = random.dirichlet(np.ones(4), 30), random.random((30, 4)) < 0.5
    sets[:, 0] |= ~sets.any(axis=1)
    rates, likelihood = false_rates(beliefs, sets, 0.1)
    expected = 0
    for belief, members in zip(beliefs, sets, strict=True):
        chance = 0
        for true in range(4):
            listing = np.where(np.arange(4) == true, 0.9, rates)
            chance += belief[true] * np.where(members, listing, 1 - listing).prod()
        expected += np.log(chance)
    assert likelihood == pytest.approx(expected)

"""`sample_weight` for networks, which draw each epoch's rows in proportion to their weights."""

from dataclasses import replace

import numpy as np
import pytest

from partiallabel.learners.base import Problem, Runtime
from partiallabel.learners.defaults import default_settings
from partiallabel.learners.network_training import NetworkTraining
from partiallabel.methods import REGISTRY
from partiallabel.reading.matrices import as_labels
from partiallabel.support.settings import Request
from partiallabel.training.schedule import Schedule
from partiallabel.training.world import World


def epoch_rows(schedule, epoch):
    """One row of the result for each network."""
    return np.hstack([batch.reshape(schedule.networks, -1) for batch in schedule.batches(epoch)])


@pytest.mark.parametrize("parts", [(), (11,), (9, 11, 2)])
def test_equal_weights_give_exactly_the_unweighted_batches(parts):
    plain = Schedule(11, 3, 4, "sgd", 0.1, 0, 0, parts=parts)
    weighted = replace(plain, weights=np.full(sum(parts) or 11, 0.3, np.float32))
    for epoch in range(3):
        assert (epoch_rows(weighted, epoch) == epoch_rows(plain, epoch)).all()


def test_each_network_draws_its_rows_in_proportion_to_their_weights():
    weights = np.array([0, 1, 2.5, 0.1, 0, 4, 0, 7, 1, 0], np.float32)
    schedule = Schedule(6, 400, 4, "sgd", 0.1, 0, 0, parts=(6, 4), weights=weights)
    epochs = np.array([epoch_rows(schedule, epoch) for epoch in range(400)])
    assert epochs[:, 0].max() < 6 <= epochs[:, 1].min()
    counts = np.array([np.bincount(rows.ravel(), minlength=10) for rows in epochs])
    expected = np.concatenate([6 * part / part.sum() for part in np.split(weights, [6])])
    assert (np.abs(counts - expected) < 1).all()
    assert not counts[:, weights == 0].any()
    np.testing.assert_allclose(counts.mean(axis=0), expected, atol=0.07)


@pytest.mark.parametrize("method", ["pico", "em", "cc", "pico+"])
def test_networks_follow_the_heavier_of_two_contradicting_labels(method):
    """Each of two points is labelled with both classes equally often. Only the weights differ."""
    points, classes = np.arange(80) % 2, np.arange(80) // 2 % 2
    X = np.eye(2, dtype=np.float32)[points]
    request = Request(method=method, epochs=20, overrides={"batch_size": 16})
    weights = np.where(points == classes, 1.8, 0.2).astype(np.float32)
    problem = Problem(X, as_labels(classes)[0], request, default_settings(request, X.shape))
    folds, runtime = {1: np.arange(40), 2: np.arange(40, 80)}, Runtime(World("cpu"))
    for row_weights, expected in ((weights, [0, 1]), (2 - weights, [1, 0])):
        weighted = replace(problem, weights=row_weights)
        for trained in NetworkTraining(method, weighted, runtime, REGISTRY[method]()).run(folds):
            assert trained.predictor.logits(X[:2]).argmax(axis=1).tolist() == expected

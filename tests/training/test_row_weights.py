"""`sample_weight` for networks, which draw each epoch's rows in proportion to their weights."""

from dataclasses import replace

import numpy as np
import pytest

from partiallabel.training.schedule import Schedule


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

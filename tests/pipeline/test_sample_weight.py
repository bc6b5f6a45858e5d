"""Rows count as much as their weights, in training and in the held-out likelihood."""

import numpy as np
import pytest
from helpers import blobs
from sklearn.linear_model import LogisticRegression

from partiallabel.data.dataset import Dataset
from partiallabel.data.table import table_from_array
from partiallabel.errors import InputError
from partiallabel.learners.base import Runtime
from partiallabel.pipeline.fit import FitInput, fit
from partiallabel.pipeline.judging import resampled_rows
from partiallabel.reading.matrices import as_labels
from partiallabel.support.settings import Request
from partiallabel.training.world import World

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")
METHODS = ["kernel", "trees", "mixture", "knn", LogisticRegression()]


def fitted(features, labels, weights, method="kernel"):
    data = Dataset(labels.ids, table_from_array(features, "X"), labels, sample_weight=weights)
    request = Request(method=method, epochs=10, overrides={"folds": 3})
    return fit(FitInput(data, request), Runtime(World("cpu")))


def probabilities(result, features):
    return result.model.probabilities(result.model.inputs(table_from_array(features, "X")))


def labels_of(classes, kind):
    """Return plain labels, or three votes a row for the same class."""
    return as_labels(
        classes if kind == "plain" else 3 * np.eye(classes.max() + 1, dtype=int)[classes]
    )[0]


@pytest.mark.parametrize("method", ["kernel", "auto"])
def test_equal_weights_change_nothing(method):
    features, _, sets = blobs(120)
    plain, equal = (
        fitted(features, as_labels(sets)[0], w, method) for w in (None, np.full(120, 0.3))
    )
    np.testing.assert_array_equal(probabilities(plain, features), probabilities(equal, features))
    np.testing.assert_array_equal(
        plain.outcome.resolution.distributions, equal.outcome.resolution.distributions
    )


@pytest.mark.parametrize("kind", ["plain", "votes"])
@pytest.mark.parametrize("method", ["kernel", "auto"])
def test_a_row_of_weight_zero_teaches_nothing_and_is_resolved(method, kind):
    features, truth, _ = blobs(200)
    kept = np.random.default_rng(0).random(200) < 0.6
    labels, rows = labels_of(np.where(kept, truth, (truth + 1) % 3), kind), np.flatnonzero(kept)
    weighted = fitted(features, labels, kept * 2.0, method)
    removed = fitted(features[rows], labels.take(rows), None, method)
    np.testing.assert_array_equal(
        probabilities(weighted, features), probabilities(removed, features)
    )
    assert len(weighted.outcome.resolution.chosen) == 200
    assert (weighted.outcome.resolution.chosen[rows] == removed.outcome.resolution.chosen).all()


def test_the_set_of_a_row_of_weight_zero_is_resolved_by_the_model():
    features, truth, sets = blobs(200)
    result = fitted(features, as_labels(sets)[0], (np.arange(200) < 120) * 1.0)
    assert (result.outcome.resolution.chosen == truth)[120:].mean() > 0.9


@pytest.mark.parametrize("method", [*METHODS, "em", "pico", "auto"])
def test_wrong_rows_of_little_weight_spoil_neither_the_model_nor_its_confidence(method):
    features, truth, _ = blobs(300)
    trusted = np.random.default_rng(0).random(300) < 0.4
    labels = as_labels(np.where(trusted, truth, (truth + 1) % 3))[0]
    chances = probabilities(fitted(features, labels, np.where(trusted, 1, 1e-3), method), features)
    # Only about four of a row's ten neighbours are trusted, so knn is rightly less sure.
    assert chances[np.arange(300), truth].mean() > (0.65 if method == "knn" else 0.85)


@pytest.mark.parametrize("kind", ["plain", "votes"])
def test_weights_shift_the_probabilities_as_repeated_rows_would(kind):
    random = np.random.default_rng(0)
    truth = random.integers(2, size=600)
    features, weights = random.normal(size=(600, 2)) + truth[:, None], np.where(truth, 4.0, 1.0)
    chances = probabilities(fitted(features, labels_of(truth, kind), weights), features)
    reference = LogisticRegression().fit(features, truth, weights).predict_proba(features)
    assert np.abs(chances - reference).mean() < 0.06


@pytest.mark.parametrize("kind", ["plain", "votes"])
@pytest.mark.parametrize("method", METHODS)
def test_one_overwhelming_weight_gives_finite_probabilities(method, kind):
    features, truth, _ = blobs(60)
    result = fitted(features, labels_of(truth, kind), np.append(1e300, np.ones(59)), method)
    assert np.isfinite(probabilities(result, features)).all()
    assert np.isfinite(result.outcome.resolution.distributions).all()


def test_a_resample_follows_the_weights_whatever_their_order():
    counts = np.bincount(resampled_rows(np.tile([0.5, 1.5], 1000)), minlength=2000)
    assert (set(counts[::2]), set(counts[1::2]), counts.sum()) == ({0, 1}, {1, 2}, 2000)
    assert counts[::2].mean() == pytest.approx(0.5, abs=0.05)


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, 1, 1], "one number for each of the 4 rows"),
        ([1, -1, 1, 1], "-1.0 at position 1"),
        ([1, 1, np.nan, 1], "nan at position 2"),
        ([0, 0, 0, 0], "Every sample_weight is zero"),
        ([1, 0, 1, 0], "at most one class"),
    ],
)
def test_unusable_weights_are_refused(weights, message):
    with pytest.raises(InputError, match=message):
        fitted(np.eye(4), as_labels([0, 1, 0, 1])[0], np.array(weights, float))

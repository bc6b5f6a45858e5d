"""The statistics of agreement, against their textbook forms."""

import numpy as np
import pytest
from helpers import simulated_votes
from sklearn.metrics import cohen_kappa_score

from partiallabel import read_labels
from partiallabel.analysis.reliability import annotator_pairs, kappa_by_class, krippendorff_alpha

VOTES = simulated_votes(60, [3, 2, 1], [0.9, 0.8, 0.7, 0.5], 3)[0]


def test_each_pair_has_cohens_kappa_on_its_shared_rows():
    wide, pairs = (
        VOTES.pivot(index="task", columns="worker", values="label"),
        annotator_pairs(read_labels(VOTES)),
    )
    assert len(pairs) == 6
    for pair in pairs.itertuples():
        first, second = wide[[pair.annotator, pair.other]].dropna().to_numpy().T
        assert (pair.rows, pair.agreement) == (len(first), pytest.approx((first == second).mean()))
        assert pair.kappa == pytest.approx(cohen_kappa_score(first, second))


def test_each_class_has_fleiss_kappa():
    labels = read_labels(VOTES)
    counts = labels.counts().toarray()
    p = counts.mean(axis=0) / 3
    literal = 1 - (counts * (3 - counts)).sum(axis=0) / (60 * 3 * 2 * p * (1 - p))
    np.testing.assert_allclose(kappa_by_class(labels), literal, rtol=1e-5)


def test_the_interval_of_alpha_is_the_jackknifes():
    labels = read_labels(VOTES)
    alpha = krippendorff_alpha(labels)
    without = [krippendorff_alpha(labels[np.arange(60) != row]).value for row in range(60)]
    margin = 1.96 * np.sqrt(59 * np.var(without))
    assert (alpha.low, alpha.high) == pytest.approx((alpha.value - margin, alpha.value + margin))

"""Probabilities that repeat the votes, and classes that only some labels tell apart."""

import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import cli, record, simulated_votes

from partiallabel import resolve
from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.infer import infer
from partiallabel.reading.matrices import as_labels

CROWDS = [([1, 1], [0.95, 0.8, 0.55, 0.55, 0.6]), ([1] * 4, [0.9, 0.85, 0.4, 0.4, 0.3, 0.3])]


def chances(logits):
    odds = np.exp(logits + np.random.default_rng(1).normal(size=logits.shape))
    return pd.DataFrame(odds / odds.sum(axis=1, keepdims=True))


def resolved(votes, probabilities):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        labels = resolve(votes, probabilities=probabilities).labels.sort_index()
    return labels, any("were not used" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(("sizes", "annotators"), CROWDS)
def test_probabilities_count_only_if_they_did_not_learn_the_votes(sizes, annotators):
    votes, truth = simulated_votes(600, sizes, annotators)
    one_hot, counts = np.eye(len(sizes)), pd.crosstab(votes.task, votes.label).to_numpy()
    alone = resolved(votes, None)[0]
    for memorised in (2.5 * one_hot[counts.argmax(axis=1)], 20 * counts / len(annotators)):
        labels, told = resolved(votes, chances(one_hot[truth] + memorised))
        assert told and labels.equals(alone)
    for strength in (2.5, 10):
        labels, told = resolved(votes, chances(strength * one_hot[truth]))
        assert not told and (labels.label == truth).mean() > (alone.label == truth).mean() + 0.02


def test_the_command_says_that_it_left_the_probabilities_out():
    votes, _ = simulated_votes(300, *CROWDS[1])
    votes.to_csv("votes.csv", index=False)
    chances(5 * pd.crosstab(votes.task, votes.label).to_numpy()).to_csv("p.csv", index_label="id")
    result = cli("resolve", "votes.csv", "--probabilities", "p.csv", "--out", "run")
    assert "were not used" in result.out + result.err and record("run")["held_out"] is None


@pytest.mark.parametrize(
    "exact", [(40, 40, 1), (40, 40, 40, 0), (12, 12, 12, 1), (40,) * 4 + (1, 0)]
)
def test_classes_with_exact_labels_share_nothing_with_each_other(exact):
    count, known = len(exact), np.flatnonzero(np.array(exact) > 1)
    y = [{k} for k, rows in enumerate(exact) for _ in range(rows)] + [set(range(count))] * 300
    sure = infer(as_labels(y)[0]).calibrator(50 * np.eye(count))
    among = sure[np.ix_(known, known)]
    assert among.diagonal().min() > 0.8 and (among - np.diag(among.diagonal())).max() < 0.04
    # The rows of a class without examples may hide among theirs, so some doubt is left.
    assert sure[known, -1].min() > 0.04


def test_classes_without_exact_labels_stay_tied_beside_known_ones():
    y = [{"a"}] * 50 + [{"b"}, {"c"}] + [{"a", "b", "c"}] * 200
    logits = 9 * np.eye(3, dtype="f")[[0] * 50 + [1, 2] + [0, 1] * 100]
    rows = infer(as_labels(y)[0], Beliefs(np.arange(len(y)), logits)).distributions()
    assert rows[-1].max() < 0.65 < 0.75 < rows[-2, 0]

"""How further annotators would answer, against a literal transcription and against simulations."""

import numpy as np
import pandas as pd
import pytest
from scipy.sparse import csr_array
from scipy.stats import dirichlet_multinomial

from partiallabel import InputError, read_labels
from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.expected_votes import expected_votes, log_likelihoods

# Rows lean to one class, and the outer two classes hardly ever go together.
ALPHA = np.array([[6, 3, 0.2], [2, 6, 2], [0.2, 3, 6]])


def opinions(rows=1500, each=4):
    random = np.random.default_rng(0)
    leaning = random.integers(3, size=rows)
    shares = np.array([random.dirichlet(ALPHA[k]) for k in leaning])
    answers = (random.random((rows, each, 1)) > shares.cumsum(axis=1)[:, None]).sum(axis=2)
    votes = {"task": np.arange(rows).repeat(each), "worker": np.tile(range(each), rows)}
    return read_labels(pd.DataFrame(votes | {"label": answers.ravel()})), leaning, shares


def test_the_likelihood_is_the_dirichlet_multinomials():
    counts = np.array([[3, 1, 0], [0, 0, 0], [1, 1, 2]])
    result = log_likelihoods(csr_array(counts.astype(float)), ALPHA)
    for row in (0, 2):
        literal = np.array([dirichlet_multinomial.logpmf(counts[row], a, 4) for a in ALPHA])
        np.testing.assert_allclose(result[row] - result[row, 0], literal - literal[0])
    assert not result[1].any()


def test_they_near_the_posterior_mean_that_made_the_votes():
    labels, _, _ = opinions()
    result, counts = expected_votes(labels), labels.counts().toarray().astype(int)
    for row in range(20):
        chances = np.array([dirichlet_multinomial.pmf(counts[row], a, 4) for a in ALPHA])
        means = (counts[row] + ALPHA) / (4 + ALPHA.sum(axis=1, keepdims=True))
        np.testing.assert_allclose(result[row], chances @ means / chances.sum(), atol=0.04)
    np.testing.assert_allclose(result.sum(axis=1), 1, atol=1e-5)


def test_a_classifier_sharpens_them_only_if_it_knows_something():
    labels, leaning, shares = opinions(each=2)
    noise = np.random.default_rng(1).normal(size=shares.shape)

    def loss(logits):
        beliefs = None if logits is None else Beliefs(np.arange(len(labels)), logits)
        return -(shares * np.log(expected_votes(labels, beliefs))).sum(axis=1).mean()

    assert loss(noise + 3 * np.eye(3)[leaning]) < loss(None) - 0.03
    assert loss(noise) == pytest.approx(loss(None), abs=0.003)


def test_candidate_sets_have_none():
    with pytest.raises(InputError, match="candidate sets"):
        expected_votes(read_labels(pd.DataFrame({"id": [1, 2], "candidates": ["a|b", "b"]})))

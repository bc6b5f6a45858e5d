"""The shortcuts that make the models of votes quick leave their results as they were."""

import numpy as np
import pytest
from helpers import simulated_votes

from partiallabel import read_labels
from partiallabel.data.tallies import majority
from partiallabel.inference import constants
from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.infer import infer
from partiallabel.inference.votes import VOTE_MODELS, crowd, mace

MODELS = "difficulty", "hierarchical", "subtypes", "mace"


def some_labels(rows=300):
    return read_labels(simulated_votes(rows, [3, 2, 1], [0.9, 0.85, 0.8, 0.8, 0.7, 0.4], 4)[0])


@pytest.mark.parametrize("model", MODELS)
def test_chunks_and_precision_do_not_change_a_fit(model, monkeypatch):
    labels = some_labels()
    labels = labels.take(np.r_[-1, :150, -1, -1, 150:300, -1], [str(row) for row in range(304)])
    whole = VOTE_MODELS[model](crowd.Crowd(labels))
    monkeypatch.setattr(crowd, "_CHUNK_CELLS", 500)
    monkeypatch.setattr(crowd, "_SINGLE_SUMS", 0)
    chunked = crowd.Crowd(labels)
    chunked.all_whole = False
    assert len(chunked.chunks) > 5 and len(chunked.annotator_chunks) > 5
    fit = VOTE_MODELS[model](chunked)
    for part in ("posterior", "held_out", "skill"):
        np.testing.assert_allclose(getattr(fit, part), getattr(whole, part), atol=2e-4)


def test_em_ends_early_only_where_more_rounds_change_nothing(monkeypatch):
    votes, rounds, maximise = crowd.Crowd(some_labels()), [], mace.Annotators.maximise
    monkeypatch.setattr(mace.Annotators, "maximise", lambda *a: rounds.append(maximise(*a)))
    early = mace.fit(votes).posterior
    assert len(rounds) < 40
    monkeypatch.setattr(constants, "SETTLED", -1)
    np.testing.assert_allclose(early, mace.fit(votes).posterior, atol=1e-3)


def test_a_run_keeps_the_labels_that_the_votes_alone_gave():
    labels = some_labels()
    alone = infer(labels)
    voted = alone.distributions().argmax(axis=1)
    logits = 3 * np.eye(3, dtype="f")[np.where(np.arange(300) % 9, voted, 0)]
    guided = alone.with_beliefs(Beliefs(np.arange(300), logits))
    assert guided.informative and (guided.distributions().argmax(axis=1) != voted).any()
    np.testing.assert_array_equal(guided.label_model.summary().voted, voted)
    assert not len(infer(labels, vote_model="majority").label_model.summary().voted)


@pytest.mark.parametrize("rows", [2, 300])
def test_the_pairs_of_annotator_and_class(rows):
    votes = some_labels()[:rows].votes
    pairs, pair = votes.pairs(3)
    keys = votes.annotator * 3 + votes.label
    assert list(pairs) == sorted(set(keys)) and list(pairs[pair]) == list(keys)


def test_the_majority_has_the_most_votes_and_ties_go_by_a_fixed_draw():
    labels = some_labels().take(np.r_[-1, :300, -1], [str(row) for row in range(302)])
    counts = labels.counts().toarray()
    counts[counts > 0] += np.random.default_rng(0).random(np.count_nonzero(counts))
    assert list(majority(labels)) == [-1, *counts[1:-1].argmax(axis=1), -1]

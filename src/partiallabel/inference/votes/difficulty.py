"""Annotators who differ only in skill, and rows that differ in ease (GLAD: Whitehill et al. 2009).

A row has a class k and an ease e, which is 1 or `HARD_ROW`. Annotator a knows it with the chance
s_a e, and otherwise guesses evenly:

    P(l | k, e) = s_a e [l = k] + (1 − s_a e) / K

The skills take values on a grid, whose distribution is fitted. So annotators who are alike are
found to be alike, and a few who know are found among many who guess. Rows and annotators exchange
messages that leave out the vote between them (belief propagation: Liu, Peng and Ihler 2012).
"""

import numpy as np
from scipy.sparse import csr_array

from partiallabel.inference import constants
from partiallabel.inference.votes.base import Guidance, VoteFit
from partiallabel.inference.votes.crowd import Crowd, class_prior
from partiallabel.inference.votes.shrinkage import bias, shrunk_prior
from partiallabel.support.maths import softmax

SKILLS = np.linspace(0.01, 0.99, 11, dtype=np.float32)
# The model's odds fall by the factor e where annotators differ by this χ² distance in their use of
# the classes. Real crowds lie near 0.1, and those in which most annotators miss a class near 0.5.
_CLEAR_BIAS = 0.5


def fit(crowd: Crowd, guidance: Guidance | None = None) -> VoteFit:
    votes, classes, ease = crowd.votes, crowd.classes, np.array([1, constants.HARD_ROW], np.float32)
    anchor = guidance.start if guidance else crowd.shares()
    prior = guidance.prior if guidance else np.full(classes, 1 / classes)
    easy, population = np.full(2, 0.5), np.full(len(SKILLS), 1 / len(SKILLS))
    cells = votes.annotator, np.arange(len(votes.row))
    by_annotator = csr_array((crowd.counted, cells), (crowd.annotators, len(votes.row)))
    skill = np.full(len(votes.row), SKILLS.mean())  # Of each vote's annotator, without that vote.
    for _ in range(constants.ROUNDS):
        known = ease[:, None] * skill
        joint = row_posteriors(crowd, known, np.outer(easy, prior))
        guided = joint * guidance.odds if guidance else joint
        guided = guided / guided.sum(axis=0).sum(axis=1, keepdims=True)
        # A vote's chance is 1 / K + s_a · slope, given the rest of its row.
        right, wrong = _without_each_vote(crowd, guided, known)
        slope = ease @ (right - (right + wrong) / classes) / (right + wrong).sum(axis=0)
        chances = np.maximum(1 / classes + slope[:, None] * SKILLS, 1e-9)
        skills = softmax(by_annotator @ np.log(chances) + np.log(population)).astype(np.float32)
        others = skills.take(votes.annotator, axis=0) / chances
        skill = (skill + others @ SKILLS / (others @ np.ones_like(SKILLS))) / 2  # Damped.
        population = (skills.sum(axis=0) + 1 / len(SKILLS)) / (crowd.annotators + 1)
        easy = class_prior(guided.sum(axis=2).T[crowd.sizes > 0])
        fitted = prior
        prior = class_prior(crowd.anchored(joint.sum(axis=0), anchor))
        prior = guidance.prior if guidance else shrunk_prior(crowd, prior, skills @ SKILLS)
    held_out = 1 / np.add(*_without_each_vote(crowd, joint, known)).sum(axis=0)
    odds = constants.SIMPLICITY * np.exp(-max(bias(crowd, skills @ SKILLS), 0) / _CLEAR_BIAS)
    return VoteFit(joint.sum(axis=0), fitted, held_out, skills @ SKILLS, odds, biases=False)


def row_posteriors(crowd: Crowd, known: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return P(e, k | votes), (eases, rows, classes). `known` is s e, and `prior` P(e, k)."""
    scores = np.empty((len(known), crowd.rows, crowd.classes), np.float32)
    for ease, miss in enumerate((1 - known) / crowd.classes):
        scores[ease] = crowd.per_class(np.log1p(known[ease] / miss)) + np.log(prior[ease])
        scores[ease] += crowd.per_row(np.log(miss))[:, None]
    joint = np.exp(scores - scores.max(axis=0).max(axis=1, keepdims=True))
    return np.asarray(joint / joint.sum(axis=0).sum(axis=1, keepdims=True))


def _without_each_vote(
    crowd: Crowd, joint: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Divide each vote's chance out of its row's posterior, as if it had not been cast.

    The two arrays, (eases, votes), are the mass of the vote's class and of the other classes.
    """
    votes, miss = crowd.votes, (1 - known) / crowd.classes
    right = joint.reshape(len(joint), -1).take(votes.row * crowd.classes + votes.label, axis=1)
    wrong = np.maximum(joint.sum(axis=2).take(votes.row, axis=1) - right, 0)
    return right / (known + miss), wrong / miss

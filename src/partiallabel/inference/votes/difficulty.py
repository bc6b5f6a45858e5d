"""Annotators who differ only in skill, and rows that differ in ease (GLAD: Whitehill et al. 2009).

A row has a class k and an ease e, which is 1 or `HARD_ROW`. Annotator a knows it with the chance
s_a e, and otherwise guesses evenly:

    P(l | k, e) = s_a e [l = k] + (1 − s_a e) / K

The skills take values on a grid, whose distribution is fitted. So annotators who are alike are
found to be alike, and a few who know are found among many who guess. Rows and annotators exchange
messages that leave out the vote between them (belief propagation: Liu, Peng and Ihler 2012).
"""

import numpy as np

from partiallabel.inference import constants
from partiallabel.inference.votes.base import Guidance, VoteFit
from partiallabel.inference.votes.crowd import Crowd, class_major, class_prior
from partiallabel.inference.votes.shrinkage import bias, shrunk_prior
from partiallabel.support.maths import softmax

SKILLS = np.linspace(0.01, 0.99, constants.SKILL_LEVELS, dtype=np.float32)
# The model's odds fall by the factor e where annotators differ by this χ² distance in their use of
# the classes. Real crowds lie near 0.1, and those in which most annotators miss a class near 0.5.
_CLEAR_BIAS = 0.5


def fit(crowd: Crowd, guidance: Guidance | None = None) -> VoteFit:
    classes, ease = crowd.classes, np.array([1, constants.HARD_ROW], np.float32)
    anchor = np.asfortranarray(guidance.start) if guidance else crowd.shares()
    prior = guidance.prior if guidance else np.full(classes, 1 / classes)
    easy, population = np.full(2, 0.5), np.full(len(SKILLS), 1 / len(SKILLS))
    skill = np.full(len(crowd.pair), SKILLS.mean())  # Of each vote's annotator, without that vote.
    for _ in range(constants.ROUNDS):
        known = ease[:, None] * skill
        guided = joint = row_posteriors(crowd, known, np.outer(easy, prior))
        if guidance:
            guided = joint * np.asfortranarray(guidance.odds)
            guided /= guided.sum(axis=(0, 2), keepdims=True)
        # A vote's chance is 1 / K + s_a · slope, given the rest of its row.
        right, mass = _without_each_vote(crowd, guided, known)
        slope = ease @ (right - mass / classes) / mass.sum(axis=0)
        skills, without_vote = skill_posteriors(crowd, slope, population)
        skill = (skill + without_vote) / 2  # Damped.
        population = (skills.sum(axis=0, dtype=float) + 1 / len(SKILLS)) / (crowd.annotators + 1)
        easy = class_prior((guided.sum(axis=2) * (crowd.sizes > 0)).T)
        fitted = prior
        if not guidance:
            prior = class_prior(crowd.anchored(joint.sum(axis=0), anchor))
            prior = shrunk_prior(crowd, prior, skills @ SKILLS)
    held_out = 1 / _without_each_vote(crowd, joint, known)[1].sum(axis=0)
    odds = constants.SIMPLICITY * np.exp(-max(bias(crowd, skills @ SKILLS), 0) / _CLEAR_BIAS)
    return VoteFit(joint.sum(axis=0), fitted, held_out, skills @ SKILLS, odds, biases=False)


def row_posteriors(crowd: Crowd, known: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Return P(e, k | votes), (eases, rows, classes). `known` is s e, and `prior` P(e, k)."""
    joint = class_major(len(known), crowd.rows, crowd.classes)
    for scores, knows, chances in zip(joint, known, prior, strict=True):
        miss = (1 - knows) / crowd.classes
        np.add(crowd.per_class(np.log1p(knows / miss)), np.log(chances, dtype="f"), out=scores)
        scores += crowd.per_row(np.log(miss)).astype(np.float32)[:, None]
    joint -= joint.max(axis=(0, 2), keepdims=True)
    np.exp(joint, out=joint)
    joint /= joint.sum(axis=(0, 2), keepdims=True)
    return joint


def skill_posteriors(
    crowd: Crowd, slope: np.ndarray, population: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each annotator's posterior over `SKILLS`, and their mean skill without each vote.

    A vote has the chance 1 / K + s · slope at the skill s, and `population` is the prior.
    """
    skills, without_vote = np.empty((crowd.annotators, len(SKILLS)), "f"), np.empty_like(slope)
    for annotators, votes, add in crowd.annotator_chunks:
        chances = SKILLS[:, None] * slope.take(votes) + 1 / crowd.classes
        log_chances = np.log(chances)
        if not crowd.all_whole:
            log_chances *= crowd.counted.take(votes)
        skills[annotators] = softmax(add @ log_chances.T + np.log(population))
        others = skills[annotators].T.repeat(np.diff(add.indptr), axis=1) / chances
        without_vote[votes] = SKILLS @ others / others.sum(axis=0)
    return skills, without_vote


def _without_each_vote(
    crowd: Crowd, joint: np.ndarray, known: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Divide each vote's chance out of its row's posterior, as if it had not been cast.

    The two arrays, (eases, votes), are the mass of the vote's class and of all classes.
    """
    right, miss = np.stack([*map(crowd.at_votes, joint)]), (1 - known) / crowd.classes
    wrong = joint.sum(axis=2).take(crowd.votes.row, axis=1) - right
    right /= known + miss
    return right, right + wrong / miss

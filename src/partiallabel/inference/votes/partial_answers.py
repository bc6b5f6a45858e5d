"""Answers that name several classes: a set, a group of the taxonomy, `!cat`, or a soft label.

Such an answer means "one of these". With w_k the part of the answer that class k has, which is 1/m
for each of the m classes of a set, an annotator of skill s_a gives it with the chance

    P(w | k) ∝ s_a w_k + (1 − s_a) / K

That is the chance that an annotator who knows, or else guesses evenly, thinks of one of the classes
named (coarsening at random: Heitjan and Rubin 1991). So four votes for a genus rule out the other
genera, and leave the species to whoever named one. EM fits the skills and the class prior.

The other models split such an answer between its classes, and learn nothing from it. In the
average, this model takes a row in the ratio of its partial answers to its exact ones, up to all.
"""

import numpy as np

from partiallabel.inference import constants
from partiallabel.inference.votes.base import Guidance, VoteFit
from partiallabel.inference.votes.crowd import Crowd, class_prior
from partiallabel.inference.votes.mace import pooled_skill
from partiallabel.support.maths import softmax


def fit(crowd: Crowd, guidance: Guidance | None = None) -> VoteFit | None:
    votes, is_partial = crowd.votes, crowd.counted == 0
    if not is_partial.any():
        return None
    part = np.where(is_partial, votes.weight, 1)
    shares = guidance.start if guidance else crowd.shares()
    answers = np.bincount(votes.annotator, votes.weight, crowd.annotators) + constants.PRIOR_VOTES
    skill, guided = np.full(crowd.annotators, 0.5), shares
    ratio = crowd.classes * part  # Of knowing to guessing, for each vote, if its class is true.
    for _ in range(constants.ROUNDS):
        truth = crowd.anchored(guided, guided)
        prior = guidance.prior if guidance else class_prior(crowd.anchored(guided, shares))
        known = votes.weight / part * truth[votes.row, votes.label] * ratio / (1 + ratio)
        skill = pooled_skill(np.bincount(votes.annotator, known, crowd.annotators), answers)
        ratio = crowd.classes * part * (skill / (1 - skill))[votes.annotator]
        scores = crowd.per_class(np.log1p(ratio) / part) + np.log(prior, dtype="f")
        guided = softmax(scores + np.log(guidance.odds) if guidance else scores)
    partial, exact = crowd.per_row(is_partial), crowd.per_row(~is_partial)
    scope = partial / np.maximum(np.maximum(partial, exact), 1e-9)
    return VoteFit(softmax(scores), prior, np.ones(len(part)), skill, scope=scope)

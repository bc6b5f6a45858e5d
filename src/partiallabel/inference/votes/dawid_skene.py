"""The model of Dawid and Skene (1979), as published: a free confusion matrix for each annotator.

EM starts from the shares of the votes. With q_i the distribution of row i, and n_ial the number of
times that annotator a answered l for it, it alternates

    π_k = mean_i q_ik        θ_a(l | k) = Σ_i q_ik n_ial / Σ_l Σ_i q_ik n_ial
    q_ik ∝ π_k Π_a Π_l θ_a(l | k) ^ n_ial

Nothing is pooled or smoothed, so an annotator with few votes is fitted exactly, and the
probabilities are too sure. It is here for comparison, and is no part of the default average.
"""

import numpy as np
from scipy.sparse import csr_array

from partiallabel.inference.votes.base import Guidance, VoteFit
from partiallabel.inference.votes.crowd import Crowd
from partiallabel.support.maths import softmax

_MOST_ROUNDS, _SETTLED = 100, 1e-6  # EM ends when no probability moves by more.
_TINY = 1e-10  # It stands for a count of zero, whose logarithm does not exist.


def fit(crowd: Crowd, guidance: Guidance | None = None) -> VoteFit:
    votes, (who, answer) = crowd.votes, np.divmod(crowd.pairs, crowd.classes)
    answers = csr_array((votes.weight, (votes.row, crowd.pair)), (crowd.rows, len(who)))
    by_annotator = csr_array(
        (np.ones(len(who)), (who, np.arange(len(who)))), (crowd.annotators, len(who))
    )
    posterior = guided = crowd.shares().astype(float)
    for _ in range(_MOST_ROUNDS):
        truth, before = crowd.anchored(guided, guided), posterior
        prior = guidance.prior if guidance else truth.sum(axis=0) / truth.sum() + _TINY
        counts = answers.T @ truth + _TINY
        theta = counts / (by_annotator @ counts)[who]
        posterior = softmax(answers @ np.log(theta) + np.log(prior))
        guided = softmax(np.log(posterior * guidance.odds + _TINY)) if guidance else posterior
        if np.abs(posterior - before).max() < _SETTLED:
            break
    right = by_annotator @ counts[np.arange(len(who)), answer]
    accuracy = right / (by_annotator @ counts.sum(axis=1) + _TINY)
    skill = ((accuracy * crowd.classes - 1) / (crowd.classes - 1)).clip(1e-3)
    return VoteFit(posterior.astype(np.float32), prior, np.ones(len(votes.row)), skill)

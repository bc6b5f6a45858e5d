"""The plain shares of the votes, in which every annotator counts alike.

It is here for comparison, and is no part of the default average. Everyone has the same skill s. Two
votes on a row then agree with the chance s² + (1 − s²) Σ h_l², for the crowd's shares h.
"""

import numpy as np

from partiallabel.data.tallies import majority
from partiallabel.inference import constants
from partiallabel.inference.votes.base import Guidance, VoteFit
from partiallabel.inference.votes.crowd import Crowd, class_prior


def fit(crowd: Crowd, guidance: Guidance | None = None) -> VoteFit:
    votes, shares, voted = crowd.votes, crowd.shares(), np.flatnonzero(crowd.sizes > 0)
    others = np.maximum(crowd.sizes[votes.row] - 1, 1)
    alike = (shares[votes.row, votes.label] * crowd.sizes[votes.row] - 1) / others
    chance, assumed = crowd.habit @ crowd.habit, constants.ASSUMED_SKILL**2
    squared = ((alike - chance) @ crowd.tested / (1 - chance) + assumed) / (crowd.tested.sum() + 1)
    skill = np.full(crowd.annotators, np.sqrt(np.clip(squared, 1e-6, 1)))
    shares[voted, majority(crowd.labels)[voted]] += 1e-5  # Ties fall as they do in `majority`.
    return VoteFit(shares, class_prior(shares), np.ones(len(votes.row)), skill, biases=False)

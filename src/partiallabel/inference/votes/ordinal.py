"""Classes on a scale, and raters who differ in severity and in spread (Piech et al. 2013).

A row has a score z ~ N(μ, τ²), and its class is the position that is nearest to z. Rater a gives
the position that is nearest to

    x = z + b_a + noise,  where b_a ~ N(0, β²) and noise ~ N(0, σ_a²)

The b_a have a mean of 0, and each σ_a² is drawn towards the crowd's. EM takes a rating for its x.
"""

import numpy as np
from scipy.special import ndtr

from partiallabel.data.scales import possible_positions
from partiallabel.inference import constants
from partiallabel.inference.votes.base import Guidance, VoteFit
from partiallabel.inference.votes.crowd import Crowd, class_prior
from partiallabel.support.chunks import row_chunks

_ROUNDING = 1 / 12  # The variance that rounding to a position adds.


def fit(crowd: Crowd, guidance: Guidance | None = None) -> VoteFit | None:
    if (positions := possible_positions(crowd.labels)) is None:
        return None
    votes, voted, answers = crowd.votes, crowd.sizes > 0, crowd.per_annotator()
    who, row, x, prior = votes.annotator, votes.row, positions[votes.label], constants.PRIOR_VOTES
    mean, spread = x.mean(), x.var() + _ROUNDING
    bias, noise, biases = np.zeros(crowd.annotators), np.full(crowd.annotators, spread / 2), spread

    def scores() -> tuple[np.ndarray, np.ndarray]:
        """Return the mean and the precision of each row's z."""
        precision = crowd.per_row(1 / noise[who]) + 1 / spread
        return (crowd.per_row((x - bias[who]) / noise[who]) + mean / spread) / precision, precision

    for _ in range(constants.ROUNDS):
        z, precision = scores()
        certainty = answers / noise + 1 / biases
        bias = crowd.per_annotator(x - z[row]) / noise / certainty
        bias -= bias.mean()
        biases = np.mean(bias**2 + 1 / certainty)
        errors = crowd.per_annotator((x - z[row] - bias[who]) ** 2 + 1 / precision[row])
        usual = (errors.sum() + _ROUNDING) / (answers.sum() + 1)
        noise = np.maximum((errors + prior * usual) / (answers + prior), _ROUNDING)
        mean = z[voted].mean()
        spread = np.mean((z - mean)[voted] ** 2 + 1 / precision[voted])
    z, precision = scores()
    steps = np.sort(positions)
    edges = np.r_[-np.inf, (steps[1:] + steps[:-1]) / 2, np.inf]
    low, high = (edges[np.searchsorted(steps, positions) + side] for side in (0, 1))
    posterior = np.empty((crowd.rows, crowd.classes), np.float32)
    for rows in row_chunks(*posterior.shape):
        posterior[rows] = _between(low, high, z[rows, None], 1 / precision[rows, None])
    # Each rating leaves its row's score and its rater's bias.
    from_vote = np.minimum(crowd.weight, 1) / noise[who]
    rest, residual = precision[row] - from_vote, x - z[row] - bias[who]
    expected = z[row] + bias[who] - residual * (from_vote / rest + from_vote / certainty[who])
    variance = 1 / rest + 1 / certainty[who] + noise[who] - _ROUNDING
    held_out = _between(low[votes.label], high[votes.label], expected, variance)
    held_out += constants.NEVER_SURE * (1 / crowd.classes - held_out)
    return VoteFit(posterior, class_prior(posterior[voted]), held_out, spread / (spread + noise))


def _between(
    low: np.ndarray, high: np.ndarray, mean: np.ndarray, variance: np.ndarray
) -> np.ndarray:
    deviation = np.sqrt(variance)
    return np.asarray(ndtr((high - mean) / deviation) - ndtr((low - mean) / deviation))

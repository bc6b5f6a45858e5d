"""A calibrator for tags from held-out rows alone: the one that makes their labels likeliest."""

from dataclasses import replace

import numpy as np
from scipy.special import logit

from partiallabel.inference.beliefs import Calibrator
from partiallabel.support.logistic import FLOOR, fit_scores

_WEIGHT_SPREAD = 0.15  # This keeps few rows from picking a winner among an ensemble's members.
_SCALING_ROUNDS = 20  # Each takes away a good part of the gap that is left.
_LEAST_SCALE = 1e-6  # A useless classifier's best scale is 0, which callers could not divide by.


def calibrate(
    logits: np.ndarray, prior: np.ndarray, log_ratios: np.ndarray
) -> tuple[Calibrator, float]:
    """Return the calibrator of a classifier's `logits`, and its gain in log-likelihood.

    The gain is over the best constant for each tag, so offsets alone earn nothing.
    """
    [scale], offsets, likelihood = fit_scores(logits[None], prior, log_ratios)
    gain = likelihood - fit_scores(logits[None][:0], prior, log_ratios)[2]
    scale = max(float(scale), _LEAST_SCALE)
    return Calibrator(scale, FLOOR, offsets=offsets.tolist(), link="sigmoid"), gain


def ensemble_weights(logits: np.ndarray, prior: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
    """Return the members' weights, for (members, rows, tags) logits at their calibrated scales."""
    return fit_scores(logits, prior, log_ratios, spread=_WEIGHT_SPREAD)[0]


def with_frequencies(calibrator: Calibrator, logits: np.ndarray, goal: np.ndarray) -> Calibrator:
    """Move the offsets, by iterative scaling, until each tag's mean belief is its `goal`."""
    goal_odds = logit((goal * len(logits) + 0.5) / (len(logits) + 1))
    for _ in range(_SCALING_ROUNDS):
        mean = (calibrator(logits).sum(axis=0, dtype=float) + 0.5) / (len(logits) + 1)
        offsets = np.asarray(calibrator.offsets or 0) + goal_odds - logit(mean)
        calibrator = replace(calibrator, offsets=offsets.tolist())
    return calibrator

"""A calibrator for tags from held-out rows alone: the one that makes their labels likeliest."""

import numpy as np
from scipy.special import expit, logit

from partiallabel.inference.beliefs import Calibrator
from partiallabel.inference.calibration import FLOOR

_OFFSET_SPREAD = 0.5  # The prior on each tag's offset, which keeps a rare tag near its frequency.
_SCALE_SPREAD = 1.5  # The prior on the scale, which keeps it finite on few rows.
_WEIGHT_SPREAD = 0.15  # The prior on a member's weight, which keeps few rows from picking a winner.


def calibrate(
    logits: np.ndarray, prior: np.ndarray, log_ratios: np.ndarray
) -> tuple[Calibrator, float]:
    """Return the calibrator of a classifier's `logits`, and its gain over the `prior` alone."""
    [scale], offsets, gain = _fit(logits[None], prior, log_ratios, _SCALE_SPREAD)
    return Calibrator(float(scale), FLOOR, offsets=offsets.tolist(), link="sigmoid"), gain


def ensemble_weights(logits: np.ndarray, prior: np.ndarray, log_ratios: np.ndarray) -> np.ndarray:
    """Return the members' weights, for (members, rows, tags) logits at their calibrated scales."""
    return _fit(logits, prior, log_ratios, _WEIGHT_SPREAD)[0]


def _fit(
    logits: np.ndarray, prior: np.ndarray, log_ratios: np.ndarray, spread: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """Maximise Σ log(b exp(L) + 1 − b), where b = sigmoid(Σ_m a_m z_m + c), over a ≥ 0 and c.

    L are the `log_ratios`. The gain is over the best c with a = 0, so offsets alone earn nothing.
    """
    from scipy.optimize import minimize

    members, means = len(logits), logits.mean(axis=1, dtype=float)
    centred = logits - means[:, None]
    start = np.append(np.full(members, 1 / members), logit(prior))
    precision = np.repeat([spread, _OFFSET_SPREAD], [members, len(prior)]) ** -2.0

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        odds = np.tensordot(point[:members], centred, 1) + point[members:]
        slope = expit(odds) - expit(odds + log_ratios)
        value = (np.logaddexp(0, odds) - np.logaddexp(0, odds + log_ratios)).sum()
        gradient = np.append(np.tensordot(centred, slope, 2), slope.sum(axis=0))
        pull = precision * (point - start)
        return value + pull @ (point - start) / 2, gradient + pull

    best, without = (
        minimize(loss, start, jac=True, bounds=[(0, most)] * members + [(None, None)] * len(prior))
        for most in (None, 0)
    )
    weights, charge = best.x[:members], precision[0] / members / 2
    return weights, best.x[members:] - weights @ means, float(without.fun - charge - best.fun)

"""A calibrator from held-out rows alone: the one under which their labels are likeliest."""

from dataclasses import replace
from typing import Any

import numpy as np

from partiallabel.inference.beliefs import Calibrator
from partiallabel.support.maths import softmax

CLEAR_GAIN = 3.0  # In log-likelihood: odds of 20 to 1.
FLOOR = 0.004  # Spread over all classes, since every classifier is sometimes wrong.
_PRECISION = np.array([1.5, 0.5]) ** -2  # The priors on log s and w keep both finite on few rows.
_WEIGHT_SPREAD = 0.15  # The prior on a member's weight, which keeps few rows from picking a winner.
_PRIOR_ROWS = 5  # Added to each class in `with_mean`, so that an absent one gets no huge offset.


def _floored(likelihood: np.ndarray) -> np.ndarray:
    return np.asarray((1 - FLOOR) * likelihood + FLOOR * likelihood.mean(axis=1, keepdims=True))


def calibrate(
    logits: np.ndarray, prior: np.ndarray, likelihood: np.ndarray, least: float = -1
) -> tuple[Calibrator, float]:
    """Maximise Σ_rows log Σ_k b_k L_k, where b = softmax(s · logits + w log prior).

    log s has the prior N(0, 1.5²) and w has N(0, 0.5²). A useless classifier gets s = 0 and w = 1.

    Parameters
    ----------
    likelihood
        L, P(a row's labels | class), with a mean of 1 under `prior`.
    least
        The lower bound on w. The upper bound is 1.

    Returns
    -------
    The calibrator and that sum, which is its gain over the prior alone.
    """
    from scipy.optimize import minimize

    log_prior = np.log(prior * len(prior)).astype(np.float32)
    floored = _floored(likelihood)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        scores = logits * np.float32(np.exp(point[0]))
        belief = softmax(scores + np.float32(point[1]) * log_prior)
        joint = belief * floored
        each = joint.sum(axis=1, keepdims=True)
        slope = belief - joint / each
        gradient = np.array([np.vdot(slope, scores), slope.sum(axis=0) @ log_prior], float)
        value = _PRECISION @ point**2 / 2 - np.log(each).sum(dtype=float)
        return value, gradient + _PRECISION * point

    bounds, options = [(-7, 4), (least, 1)], {"ftol": 1e-7}
    best = minimize(loss, np.zeros(2), jac=True, method="L-BFGS-B", bounds=bounds, options=options)
    offsets = (best.x[1] * log_prior).tolist()
    gain = _PRECISION @ best.x**2 / 2 - best.fun
    return Calibrator(float(np.exp(best.x[0])), FLOOR, offsets=offsets), float(gain)


def with_mean(calibrator: Calibrator, logits: np.ndarray, goal: np.ndarray) -> Calibrator:
    """Move the offsets, by iterative scaling, until the mean belief is `goal`."""
    offsets, change = np.asarray(calibrator.offsets), np.zeros(len(goal))
    for _ in range(50):
        moving = Calibrator(calibrator.scale, calibrator.floor, offsets=(offsets + change).tolist())
        have = moving(logits).sum(axis=0, dtype=float)
        step = np.log((goal * len(logits) + _PRIOR_ROWS) / (have + _PRIOR_ROWS))
        if np.abs(step).max() < 1e-3:
            break
        change += step
    return replace(calibrator, offsets=(offsets + change).tolist())


def shares_among(prior: np.ndarray, tallies: Any, rows: np.ndarray, whole: Any) -> np.ndarray:
    """Return the classes' shares among `rows`, given that they are `prior` among the rows `whole`.

    A few held-out groups can have another mix of classes than the data has, and a calibrator that
    forced `prior` on them would bias every prediction. So each share is multiplied by how much more
    often the labels name that class in `rows`. `tallies` has a weight for each row and class.
    """
    here, overall = (tallies[part].mean(axis=0, dtype=float) + 1e-9 for part in (rows, whole))
    shares = prior * here / overall
    return np.asarray(shares / shares.sum(), prior.dtype)


def ensemble_weights(logits: np.ndarray, prior: np.ndarray, likelihood: np.ndarray) -> np.ndarray:
    """Return the weights a ≥ 0 of an ensemble's members under which the labels are likeliest.

    They maximise Σ_rows log Σ_k b_k L_k, where b = softmax(Σ a_m z_m + w log prior).
    Each a_m has the prior N(1 / members, 0.15²), so few rows give nearly equal weights.

    Parameters
    ----------
    logits
        z, (members, rows, classes), each at its own calibrated scale.
    """
    from scipy.optimize import minimize

    terms = [*logits, np.broadcast_to(np.log(prior, dtype=np.float32), likelihood.shape)]
    floored = _floored(likelihood)
    start = np.array([*[1 / len(logits)] * len(logits), 0])
    precision = np.array([*[_WEIGHT_SPREAD**-2] * len(logits), _PRECISION[1]])

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        belief = softmax(np.tensordot(point.astype(np.float32), stacked, 1))
        joint = belief * floored
        each = joint.sum(axis=1, keepdims=True)
        gradient = np.tensordot(stacked, belief - joint / each, 2)
        value = precision @ (point - start) ** 2 / 2 - np.log(each).sum(dtype=float)
        return value, gradient + precision * (point - start)

    stacked, bounds = np.stack(terms), [*[(0, None)] * len(logits), (-1, 1)]
    options = {"ftol": 1e-7}
    return minimize(loss, start, jac=True, method="L-BFGS-B", bounds=bounds, options=options).x[:-1]

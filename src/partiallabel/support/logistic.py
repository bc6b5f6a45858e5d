"""Logistic calibration of tags' logits, from labels that give only a likelihood for each tag."""

import numpy as np
from scipy.special import expit, logit

FLOOR = 0.004  # The chance that some tag of a row is random, since every classifier errs at times.
# The priors are normal, with these standard deviations. A good classifier puts a tag's mean logit
# far below the log-odds of its frequency, so the prior on the offsets only keeps them finite.
OFFSET_SPREAD = 3.0
SCALE_SPREAD = 1.5  # This keeps the scale finite on few rows.
SEARCH_OPTIONS = {"ftol": 1e-7, "maxiter": 100}  # Single precision could resolve no more.


def fit_scores(
    logits: np.ndarray,
    prior: np.ndarray,
    log_ratios: np.ndarray,
    row_weights: np.ndarray | None = None,
    spread: float = SCALE_SPREAD,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Maximise Σ log(b exp(L) + 1 − b), where b = sigmoid(Σ_m a_m z_m + c), over a ≥ 0 and c.

    Parameters
    ----------
    logits
        z, (members, rows, tags).
    log_ratios
        L, log P(a row's labels | present) − log P(its labels | absent).
    spread
        The standard deviation of the prior on each a_m, whose mean is 1 / members.

    Returns
    -------
    The weights a, the offsets c, and the sum less a constant that depends on L alone.
    """
    from scipy.optimize import minimize

    members, means = len(logits), logits.mean(axis=1, dtype=float)
    centred = (logits - means[:, None]).astype(np.float32)
    present, absent = (expit(sign * log_ratios).astype(np.float32) for sign in (1, -1))
    counts = np.ones(len(present), np.float32) if row_weights is None else row_weights
    start = np.append(np.ones(members) / members, logit(prior))
    precision = np.repeat([spread, OFFSET_SPREAD], [members, len(prior)]) ** -2.0

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, offsets = np.split(point.astype(np.float32), [members])
        value, slope, _ = label_loss(np.tensordot(weights, centred, 1) + offsets, present, absent)
        slope *= counts[:, None]
        gradient = np.append(np.tensordot(centred, slope, 2), slope.sum(axis=0))
        pull = precision * (point - start)
        return counts @ value + pull @ (point - start) / 2, gradient + pull

    bounds = [(0, None)] * members + [(None, None)] * len(prior)
    best = minimize(loss, start, jac=True, bounds=bounds, options=SEARCH_OPTIONS)
    weights, charge = best.x[:members], precision @ (best.x - start) ** 2 / 2
    return weights, best.x[members:] - weights @ means, float(charge - best.fun)


def label_loss(
    scores: np.ndarray, present: np.ndarray, absent: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each row's −log P(labels), its gradient in the scores, and the tags' posteriors.

    `present` and `absent` are the chances of the labels if the row has the tag, and if it has not.
    The sigmoid of the scores has the floor of a `Calibrator`.
    """
    floor, chance = FLOOR / scores.shape[1], expit(scores)
    belief = (1 - floor) * chance + floor / 2
    likelihood = belief * present + (1 - belief) * absent
    slope = (absent - present) * (1 - floor) * chance * (1 - chance) / likelihood
    return -np.log(likelihood).sum(axis=1, dtype=float), slope, belief * present / likelihood

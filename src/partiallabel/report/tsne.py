"""Exact t-SNE for the report's few hundred points (van der Maaten and Hinton 2008).

Starting from the principal components in place of noise, 50 steps place 610 points in 0.1
CPU seconds. scikit-learn's TSNE takes 1.7 seconds to import and several more to run (one core of an
Intel Xeon at 2.0 GHz), and every fit would wait for that.
"""

import numpy as np

_PERPLEXITY = 30  # The usual number of neighbours that a point has in effect.
# As in the paper, the first steps multiply the affinities by 4, so that clusters form early.
_STEPS, _EXAGGERATED_STEPS, _EXAGGERATION = 50, 10, 4
# The (momentum, learning rate for each point) during those steps and after. The momenta are the
# paper's, and the rates were set by hand, so that so few steps suffice.
_EARLY, _LATE = (0.5, 1 / 4), (0.8, 2 / 3)
_BISECTIONS = 16  # They search log β from −32 to 32, and find it to about a thousandth.
_POWER_STEPS = 5  # The principal components are only a start, so they need not be exact.


def _squared_distances(points: np.ndarray) -> np.ndarray:
    lengths = np.square(points).sum(axis=1)
    return np.maximum(lengths[:, None] + lengths - 2 * points @ points.T, 0)


def affinities(vectors: np.ndarray, perplexity: float) -> np.ndarray:
    """Return p_{j|i} ∝ exp(−β_i ‖x_i − x_j‖²), with β_i bisected to reach the perplexity."""
    distances = _squared_distances(vectors.astype(float))
    np.fill_diagonal(distances, np.inf)
    nearest = np.argsort(distances, axis=1)[:, : min(int(3 * perplexity) + 1, len(vectors) - 1)]
    near = np.take_along_axis(distances, nearest, axis=1)
    near -= near[:, :1].copy()
    log_beta = np.zeros((len(near), 1))
    for halving in range(_BISECTIONS):
        chances = np.exp(-np.exp(log_beta) * near)
        chances /= chances.sum(axis=1, keepdims=True)
        entropy = -(chances * np.log(chances + 1e-300)).sum(axis=1, keepdims=True)
        log_beta += np.sign(entropy - np.log(perplexity)) * 16 / 2**halving
    result = np.zeros(distances.shape, np.float32)
    np.put_along_axis(result, nearest, chances, axis=1)
    return result


def gradient(places: np.ndarray, joint: np.ndarray) -> np.ndarray:
    """Return the gradient of KL(P ‖ Q), which is 4 Σ_j (p_ij − q_ij) w_ij (y_i − y_j).

    Here q ∝ w = 1 / (1 + ‖y_i − y_j‖²).
    """
    lengths, ones = np.square(places).sum(axis=1), np.ones(len(places), places.dtype)
    left = np.column_stack([-2 * places, lengths + 1, ones])
    weights = left @ np.column_stack([places, ones, lengths]).T
    np.reciprocal(weights, out=weights)
    np.fill_diagonal(weights, 0)
    forces = weights * (-1 / weights.sum())
    forces += joint
    forces *= weights
    sums = forces @ np.column_stack([places, ones])
    return 4 * (sums[:, 2:] * places - sums[:, :2])


def _principal_components(vectors: np.ndarray) -> np.ndarray:
    """Return the first two components, by power iteration, with a standard deviation of about 1."""
    centred = vectors - vectors.mean(axis=0)
    components = np.random.default_rng(0).normal(size=(len(vectors), 2))
    for _ in range(_POWER_STEPS):
        components = np.linalg.qr(centred @ (centred.T @ components))[0]
    return (components * np.sqrt(len(vectors))).astype(np.float32)


def tsne(vectors: np.ndarray) -> np.ndarray:
    """Return two coordinates for each of at least four vectors."""
    conditional = affinities(vectors, min(_PERPLEXITY, (len(vectors) - 1) / 3))
    joint = (conditional + conditional.T) / np.float32(2 * len(vectors))
    places = _principal_components(vectors)
    velocity, exaggerated = np.zeros_like(places), _EXAGGERATION * joint
    for step in range(_STEPS):
        early = step < _EXAGGERATED_STEPS
        momentum, rate = _EARLY if early else _LATE
        pull = gradient(places, exaggerated if early else joint)
        velocity = momentum * velocity - rate * len(vectors) * pull
        places += velocity
    return places

"""Kernel ridge regression inside EM: a learner without steps.

With G the Gaussian kernel of the rows, W their weights and Q their current distributions, less
their mean, the smoother is H = G (G + λW⁻¹)⁻¹, and row i's prediction without row i is exactly

    f_i = ((H Q)_i − H_ii Q_i) / (1 − H_ii)                        (Allen 1974)

The logits are T f_i + log prior. The kernel's width, λ and T are those under which the labels are
likeliest. G is Nyström's approximation (Williams and Seeger 2001), from landmarks that are drawn
from a Gaussian and are no training rows.

For tags, each tag's f is divided by the variance of its errors, which makes it log-odds as in
linear discriminant analysis, and λ is the one with the least squared error.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, ClassVar

import numpy as np

from partiallabel.learners.base import Learner, Predictor
from partiallabel.learners.em import TagTargets, expectation_maximisation, log_prior_of, weighted
from partiallabel.support.fields import number, whole
from partiallabel.support.maths import softmax, squared_distances

# The grids that the labels' likelihood chooses from. A width is in mean squared distances.
_WIDTHS = (4.0, 1.0, 0.3)
# On separable classes several ridges tie. The first then wins, so it must be the smoothest.
_RIDGES = (10.0, 3.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.003)
_TEMPERATURES = np.array([1.0, 2.0, 3.0, 4.5, 6.5, 9.0, 13.0, 18.0], np.float32)
_TUNE_EVERY = 4  # Rounds of EM between searches of the grid, which cost more than a round.
_TAG_ROUNDS = 4  # Each round of EM for tags searches the ridges and calibrates anew.
_LEAST_VARIANCE = 1e-3  # This keeps the logits of a tag that hardly any row has from being noise.
_EXPLAINED = 1e-4  # A landmark with less variance left adds only float32 rounding errors.
_MOST_LEVERAGE = 1 - 1e-4  # H_ii stays below 1, since the formula divides by 1 − H_ii.
_MOST_CELLS, _FEWEST_LANDMARKS = 20_000_000, 100  # These bound the memory of rows × landmarks.
_PCA_ROWS = 2000  # This bounds the time of the SVD that places the landmarks.
_ROWS_PER_COMPONENT = 5  # With more components, the landmarks could give single rows away.


@dataclass(eq=False)
class KernelPredictor(Predictor):
    """The logits are exp(−‖x − landmarks‖² / bandwidth) · coefficients + log_prior."""

    landmarks: np.ndarray
    bandwidth: np.ndarray
    coefficients: np.ndarray
    log_prior: np.ndarray
    holds_rows: bool = False

    @property
    def cells_per_row(self) -> int:
        return len(self.landmarks)

    def logits(self, X: np.ndarray) -> np.ndarray:
        # In single precision, large coefficients make a row's third decimal depend on its batch.
        return self.trace(X.astype(float)).astype(np.float32)

    def trace(self, X: Any) -> Any:
        kernel = np.exp(-squared_distances(X, self.landmarks) / self.bandwidth)
        return kernel @ self.coefficients + self.log_prior


class Smoother:
    """The smoother H = U diag(1 / (S + λ)) Uᵀ W for every λ, from one eigendecomposition.

    Parameters
    ----------
    kernel
        The kernel between the rows and the landmarks.
    among
        The kernel between the landmarks themselves.
    weights
        The diagonal of W.
    """

    def __init__(self, kernel: np.ndarray, among: np.ndarray, weights: np.ndarray) -> None:
        from scipy.linalg import eigh, get_lapack_funcs, qr

        # With among = RᵀR, the features kernel · R⁻¹ have Nyström's kernel. Pivoting leaves out
        # the landmarks that the others explain.
        factor, invert = get_lapack_funcs(("pstrf", "trtri"), (among,))
        upper, order, rank, _ = factor(among, _EXPLAINED)
        whitening = np.zeros((len(among), rank), among.dtype)
        whitening[order[:rank] - 1] = invert(np.triu(upper[:rank, :rank]))[0]
        features = kernel @ whitening
        if len(features) < rank:  # Only the rows' span matters.
            basis = qr(features.T, mode="economic", check_finite=False)[0]
            whitening, features = whitening @ basis, features @ basis
        self._weights = weights[:, None]
        scaled = features * np.sqrt(self._weights)
        self._s, turn = eigh(scaled.T @ scaled, driver="evd", check_finite=False)
        self._whitening, self._u = whitening @ turn, features @ turn
        self._squares = self._weights * self._u**2

    def left_out(self, targets: np.ndarray, ridges: Sequence[float]) -> np.ndarray:
        """Return each row's prediction from a fit without it, as (ridges, classes, rows).

        Reading U takes longer than the arithmetic, so all the ridges share one product.
        """
        shrink = 1 / (self._s + np.array(ridges, self._s.dtype)[:, None])
        leverage = (shrink @ self._squares.T).clip(max=_MOST_LEVERAGE)[:, None]
        shrunk = shrink[:, None] * ((self._weights * targets).T @ self._u)
        smoothed = (np.concatenate(shrunk) @ self._u.T).reshape(len(ridges), -1, len(targets))
        return (smoothed - leverage * targets.T) / (1 - leverage)

    def coefficients(self, targets: np.ndarray, ridge: float) -> np.ndarray:
        """Return the landmarks' coefficients in the fit to all rows."""
        projected = self._u.T @ (self._weights * targets)
        return self._whitening @ (projected / (self._s + ridge)[:, None])


@dataclass
class Kernel(Learner):
    """Kernel ridge regression on the labelled rows.

    Attributes
    ----------
    width
        The kernel's width, in mean squared distances between rows. None lets the first fold choose.
    landmarks
        The most points at which the kernel is taken.
    """

    width: float = number(None, 1e-3)
    landmarks: int = whole(1000, 2, 20_000)

    predictor: ClassVar[type[Predictor]] = KernelPredictor
    rounds: ClassVar[int] = 8

    def fit_labels(
        self, X: np.ndarray, evidence: np.ndarray, labelled: np.ndarray, weights: np.ndarray
    ) -> Predictor:
        return self._likeliest(solve, X[labelled], evidence[labelled], weights[labelled])

    def fit_tags(self, X: np.ndarray, evidence: np.ndarray, weights: np.ndarray) -> Predictor:
        return self._likeliest(_solve_tags, X, evidence, weights)

    def _likeliest(
        self,
        solver: Callable[..., tuple[float, KernelPredictor]],
        X: np.ndarray,
        evidence: np.ndarray,
        weights: np.ndarray,
    ) -> KernelPredictor:
        """Return the predictor of the best width, and keep that width for the other folds."""
        size = min(self.landmarks, 2 * len(X), max(_MOST_CELLS // len(X), _FEWEST_LANDMARKS))
        landmarks, solutions = _landmarks(X[:_PCA_ROWS], size), []
        for width in [self.width] if self.width else _WIDTHS:
            solutions.append((*solver(X, landmarks, width, evidence, weights), width))
            if solutions[-1][0] < solutions[0][0]:  # A still narrower kernel would be worse yet.
                break
        _, predictor, self.width = max(solutions, key=lambda solution: solution[0])
        return predictor


def _landmarks(X: np.ndarray, size: int) -> np.ndarray:
    """Draw `size` points from the rows' probabilistic PCA."""
    from scipy.linalg import svd

    mean, kept = X.mean(axis=0), len(X) // _ROWS_PER_COMPONENT
    _, spread, axes = svd((X - mean) / len(X) ** 0.5, full_matrices=False)
    rest = np.sqrt((spread[kept:] ** 2).sum() / max(X.shape[1] - kept, 1))
    noise = np.random.default_rng(len(X)).standard_normal((size, X.shape[1]), np.float32)
    return mean + rest * noise + noise @ axes[:kept].T * (spread[:kept] - rest) @ axes[:kept]


def _smoother(
    X: np.ndarray, landmarks: np.ndarray, width: float, weights: np.ndarray
) -> tuple[Smoother, np.ndarray]:
    """Return the smoother for a kernel of this width, and its bandwidth."""
    distances = squared_distances(X, landmarks)
    bandwidth = np.array(width * distances.mean() + 1e-12, np.float32)
    among = np.exp(-squared_distances(landmarks, landmarks) / bandwidth)
    return Smoother(np.exp(-distances / bandwidth), among, weights), bandwidth


def _centred(targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return targets - weighted(targets, weights).mean(axis=0)


def solve(
    X: np.ndarray, landmarks: np.ndarray, width: float, evidence: np.ndarray, weights: np.ndarray
) -> tuple[float, KernelPredictor]:
    """Return the labels' leave-one-out log-likelihood, up to a constant, and the predictor."""
    smoother, bandwidth = _smoother(X, landmarks, width, weights)
    posterior = softmax(evidence)
    log_prior = log_prior_of(weighted(posterior, weights))
    likelihood = np.ascontiguousarray((posterior / np.exp(log_prior_of(posterior))).T)
    rounds, best, ridge, temperature = count(), 0.0, 0.0, 0.0

    def log_likelihoods(scores: np.ndarray) -> np.ndarray:
        """Return one for each temperature, from (classes, rows) scores."""
        beliefs = softmax(_TEMPERATURES[:, None, None] * scores + log_prior[:, None])
        return np.log(np.einsum("tkr,kr->tr", beliefs, likelihood) + 1e-30) @ weights

    def believe(targets: np.ndarray) -> np.ndarray:
        nonlocal best, ridge, temperature
        targets = _centred(targets, weights)
        if next(rounds) % _TUNE_EVERY == 0:
            grid = np.array(list(map(log_likelihoods, smoother.left_out(targets, _RIDGES))))
            row, column = np.unravel_index(grid.argmax(), grid.shape)
            best, ridge, temperature = float(grid.max()), _RIDGES[row], _TEMPERATURES[column]
        return temperature * smoother.left_out(targets, [ridge])[0].T + log_prior

    targets = expectation_maximisation(believe, evidence, Kernel.rounds)
    believe(targets)  # This tunes the ridge and the temperature to the final targets.
    coefficients = temperature * smoother.coefficients(_centred(targets, weights), ridge)
    return best, KernelPredictor(landmarks, bandwidth, coefficients, log_prior)


def _solve_tags(
    X: np.ndarray, landmarks: np.ndarray, width: float, evidence: np.ndarray, weights: np.ndarray
) -> tuple[float, KernelPredictor]:
    """Return the same as `solve`, for tags."""
    smoother, bandwidth = _smoother(X, landmarks, width, weights)
    step = TagTargets(evidence, weights)
    for _ in range(_TAG_ROUNDS):
        targets = _centred(step.targets, weights)
        errors = np.square(smoother.left_out(targets, _RIDGES) - targets.T) @ weights
        ridge = _RIDGES[least := errors.sum(axis=1).argmin()]
        variances = errors[least] / weights.sum() + _LEAST_VARIANCE
        step.update(smoother.left_out(targets, [ridge])[0].T / variances)
    coefficients = smoother.coefficients(targets, ridge) * step.scale / variances
    return step.likelihood, KernelPredictor(landmarks, bandwidth, coefficients, step.offsets)

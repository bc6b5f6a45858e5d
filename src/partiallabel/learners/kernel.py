"""Kernel ridge regression inside EM: a learner without steps.

With G the Gaussian kernel of the rows and Q their current distributions, less their mean, the
smoother is H = G (G + λI)⁻¹, and row i's prediction without row i is exactly

    f_i = ((H Q)_i − H_ii Q_i) / (1 − H_ii)                        (Allen 1974)

The logits are T f_i + log prior. The kernel's width, λ and T are those under which the labels are
likeliest. G is Nyström's approximation (Williams and Seeger 2001), from landmarks that are drawn
from a Gaussian and are no training rows.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any, ClassVar, Self

import numpy as np

from partiallabel.learners.base import Learner, Predictor, Problem
from partiallabel.learners.em import expectation_maximisation, log_prior_of
from partiallabel.support.fields import number, whole
from partiallabel.support.maths import softmax, squared_distances

_WIDTHS = (0.3, 1.0, 4.0)  # Times the mean squared distance between rows.
_RIDGES = (0.003, 0.01, 0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
_TEMPERATURES = (1.0, 2.0, 3.0, 4.5, 6.5, 9.0, 13.0, 18.0)
_EXPLAINED = 1e-4  # What may be left of a landmark's variance of 1, in single precision.
_MOST_CELLS = 20_000_000  # Rows × landmarks.
_AUTO_ROWS, _AUTO_CLASSES = 20_000, 200


@dataclass(eq=False)
class KernelPredictor(Predictor):
    """logits = exp(−‖x − landmarks‖² / bandwidth) · coefficients + log_prior."""

    landmarks: np.ndarray
    bandwidth: np.ndarray
    coefficients: np.ndarray
    log_prior: np.ndarray
    holds_rows: bool = False

    @property
    def cells_per_row(self) -> int:
        return len(self.landmarks)

    def logits(self, X: Any) -> Any:
        kernel = np.exp(-squared_distances(X, self.landmarks) / self.bandwidth)
        return kernel @ self.coefficients + self.log_prior


class Smoother:
    """H = U diag(1 / (S + λ)) Uᵀ for every λ, from one eigendecomposition.

    Args:
        kernel: (rows, landmarks).
        among: (landmarks, landmarks).
    """

    def __init__(self, kernel: np.ndarray, among: np.ndarray) -> None:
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
        self._s, turn = eigh(features.T @ features, driver="evd", check_finite=False)
        self._whitening, self._u = whitening @ turn, features @ turn
        self._squares = self._u**2

    def left_out(self, targets: np.ndarray, ridge: float) -> np.ndarray:
        shrink = 1 / (self._s + ridge)
        own = (self._squares @ shrink).clip(max=1 - 1e-4)[:, None]
        return (self._u @ (shrink[:, None] * (self._u.T @ targets)) - own * targets) / (1 - own)

    def coefficients(self, targets: np.ndarray, ridge: float) -> np.ndarray:
        return self._whitening @ ((self._u.T @ targets) / (self._s + ridge)[:, None])


@dataclass
class Kernel(Learner):
    """It trains on the labelled rows.

    Args:
        width: Of the kernel, in mean squared distances. None lets the first fold choose.
        landmarks: The most points that the kernel is taken at.
    """

    width: float = number(None, 1e-3)
    landmarks: int = whole(1000, 2, 20_000)

    predictor: ClassVar[type[Predictor]] = KernelPredictor
    rounds: ClassVar[int] = 8
    in_background: ClassVar[bool] = True

    @classmethod
    def shortlist(cls, problem: Problem) -> Sequence[Self]:
        small = len(problem.labels) <= _AUTO_ROWS and len(problem.labels.classes) <= _AUTO_CLASSES
        return [cls("kernel")] if small and problem.has_fixed_features else []

    def fit_labels(self, X: np.ndarray, evidence: np.ndarray, labelled: np.ndarray) -> Predictor:
        X, evidence = X[labelled], evidence[labelled]
        size = min(self.landmarks, 2 * len(X), max(_MOST_CELLS // len(X), 100))
        landmarks, widths = _landmarks(X[:2000], size), [self.width] if self.width else _WIDTHS
        solutions = [(*solve(X, landmarks, width, evidence), width) for width in widths]
        _, predictor, self.width = max(solutions, key=lambda solution: solution[0])
        return predictor


def _landmarks(X: np.ndarray, size: int) -> np.ndarray:
    """Draws from the rows' probabilistic PCA, with a component for every five rows."""
    from scipy.linalg import svd

    mean, kept = X.mean(axis=0), len(X) // 5
    _, spread, axes = svd((X - mean) / len(X) ** 0.5, full_matrices=False)
    rest = np.sqrt((spread[kept:] ** 2).sum() / max(X.shape[1] - kept, 1))
    noise = np.random.default_rng(len(X)).standard_normal((size, X.shape[1]), np.float32)
    return mean + rest * noise + noise @ axes[:kept].T * (spread[:kept] - rest) @ axes[:kept]


def solve(
    X: np.ndarray, landmarks: np.ndarray, width: float, evidence: np.ndarray
) -> tuple[float, KernelPredictor]:
    """The labels' log-likelihood, each without its own row and up to a constant; the predictor."""
    distances = squared_distances(X, landmarks)
    bandwidth = np.array(width * distances.mean() + 1e-12, np.float32)
    among = np.exp(-squared_distances(landmarks, landmarks) / bandwidth)
    smoother, log_prior = (
        Smoother(np.exp(-distances / bandwidth), among),
        log_prior_of(softmax(evidence)),
    )
    ratios, rounds, best = softmax(evidence) / np.exp(log_prior), count(), (0.0, 0.0, 0.0)

    def likelihood(scores: np.ndarray) -> float:
        return float(np.log((softmax(scores + log_prior) * ratios).sum(axis=1) + 1e-30).sum())

    def believe(targets: np.ndarray) -> np.ndarray:
        nonlocal best
        targets = targets - targets.mean(axis=0)
        if next(rounds) % 4 == 0:
            tried = ((r, smoother.left_out(targets, r)) for r in _RIDGES)
            best = max((likelihood(t * scores), r, t) for r, scores in tried for t in _TEMPERATURES)
        return best[2] * smoother.left_out(targets, best[1]) + log_prior

    believe(targets := expectation_maximisation(believe, evidence, Kernel.rounds))
    coefficients = best[2] * smoother.coefficients(targets - targets.mean(axis=0), best[1])
    return best[0], KernelPredictor(landmarks, bandwidth, coefficients, log_prior)

"""A Gaussian for each class, fitted by EM. Unlabelled rows help to place the classes' centres.

With Q the rows' distributions, class k has the centre μ_k = Σ_i Q_ik x_i / Σ_i Q_ik. All share the
variances v_j = 0.7 s_j + 0.3 mean(s), where s_j is column j's variance around the centres. Then

    logits_k = Σ_j (x_j μ_kj − μ_kj² / 2) / v_j + log π_k,    Q_i ∝ exp(logits_i) · P(labels_i | k)

(Nigam et al. 2000, with Gaussians). The first round takes only the labelled rows. Each centre uses
up one row of s_j, and the column's whole variance adds one, so one row a class leaves s_j > 0.
"""

from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, ClassVar

import numpy as np

from partiallabel.learners.base import Learner, Predictor
from partiallabel.learners.em import expectation_maximisation

_SHRINKAGE = 0.3  # Towards the mean variance, so that few rows cannot make one column decisive.
_LEAST_VARIANCE = 1e-3  # This guards against dividing by zero where all columns are constant.


@dataclass(eq=False)
class LinearPredictor(Predictor):
    weight: np.ndarray
    bias: np.ndarray

    def logits(self, X: np.ndarray) -> np.ndarray:
        # In single precision, a row's last digits would depend on its place in the batch.
        return self.trace(X.astype(float)).astype(X.dtype)

    def trace(self, X: Any) -> Any:
        return X @ self.weight + self.bias


@dataclass
class Mixture(Learner):
    predictor: ClassVar[type[Predictor]] = LinearPredictor
    rounds: ClassVar[int] = 9

    def fit(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Predictor:
        sizes, sums = weights @ targets, X.T @ (targets * weights[:, None])
        centres = sums / sizes.clip(min=1e-6)
        count, squares = max(sizes.sum(), 1), np.einsum("i,ij,ij->j", weights, X, X)
        overall = squares / count - (sums.sum(axis=1) / count) ** 2
        within = squares - (centres * sums).sum(axis=1)
        spread = (within + overall).clip(min=0) / (count - sizes.clip(max=1).sum() + 1)
        variance = (1 - _SHRINKAGE) * spread + _SHRINKAGE * spread.mean() + _LEAST_VARIANCE
        weight = centres / variance[:, None]
        log_prior = np.log((sizes + 1) / (sizes + 1).sum())
        return LinearPredictor(weight, log_prior - (centres * weight).sum(axis=0) / 2)

    def fit_labels(
        self, X: np.ndarray, evidence: np.ndarray, labelled: np.ndarray, weights: np.ndarray
    ) -> Predictor:
        by_round = chain([weights * labelled], repeat(weights))
        targets = expectation_maximisation(
            lambda targets: self.fit(X, targets, next(by_round)).trace(X), evidence, self.rounds
        )
        return self.fit(X, targets, weights)

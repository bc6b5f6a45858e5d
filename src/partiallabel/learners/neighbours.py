"""Nearest neighbours that vote with their candidate sets."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from partiallabel.learners.base import Learner, Predictor
from partiallabel.support.chunks import look_up
from partiallabel.support.fields import whole
from partiallabel.support.maths import squared_distances


@dataclass(eq=False)
class NeighbourVote(Predictor):
    """The training rows, whose weighted votes are the logits.

    Attributes
    ----------
    vectors
        (rows, width): the rows' features.
    sets
        (rows, classes): the row's weight for each of its candidates, and otherwise zero.
    """

    vectors: np.ndarray
    sets: np.ndarray
    neighbours: int

    holds_rows = True

    @property
    def cells_per_row(self) -> int:
        return max(len(self.vectors), self.neighbours * max(*self.vectors.shape[1:], 256)) // 8

    def logits(self, X: Any) -> Any:
        k = min(self.neighbours, len(self.vectors))
        nearest = np.argpartition(squared_distances(X, self.vectors), k - 1)[:, :k]
        # The distances are measured anew, since `squared_distances` rounds small ones away.
        gaps = look_up(self.vectors, nearest) - X[:, None]
        distances = np.sqrt((gaps * gaps).sum(axis=2))
        far, near = distances.max(axis=1, keepdims=True), distances.min(axis=1, keepdims=True)
        weights = np.where(far - near > 1e-5 * far, (far - distances) / (far - near + 1e-30), 1)
        return (weights[:, :, None] * look_up(self.sets, nearest)).sum(axis=1)


@dataclass
class Neighbours(Learner):
    """A class's score is Σ_i w_i [it is in S_i], over the k nearest labelled rows.

    Hüllermeier and Beringer: *Learning from Ambiguously Labeled Examples*, 2006. With Euclidean
    distances d_1 ≤ … ≤ d_k between standardised features, w_i = (d_k − d_i) / (d_k − d_1), or 1 if
    all are equal. Its model is the training rows, so `auto` never takes it.

    Attributes
    ----------
    neighbours
        The number k of rows that vote.
    """

    neighbours: int = whole(10, 1, 200)

    predictor: ClassVar[type[Predictor]] = NeighbourVote
    rounds: ClassVar[int] = 0

    @classmethod
    def names(cls) -> Sequence[str]:
        return ["knn"]

    @property
    def takes_evidence(self) -> bool:
        return False

    def fit(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Predictor:
        kept = weights > 0
        return NeighbourVote(X[kept], (targets[kept] > 0) * weights[kept, None], self.neighbours)

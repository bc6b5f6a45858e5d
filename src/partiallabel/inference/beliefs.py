"""A classifier's held-out logits, and the calibrator that turns logits into probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.support.maths import softmax

_MOST_SCORE = 80.0  # The exponential of more would overflow in float32.


@dataclass(frozen=True, eq=False)
class Beliefs:
    """A classifier's `logits`, (len(rows), classes), for `rows` that it did not train on."""

    rows: np.ndarray
    logits: np.ndarray

    def covering_rate(self, labels: Labels) -> float:
        """Return the share of the labelled rows whose predicted class is a candidate."""
        labelled = labels.sizes[self.rows] > 0
        best = self.logits.argmax(axis=1)[labelled]
        return float(labels.candidates[self.rows[labelled], best].mean()) if len(best) else 0.0


@dataclass(frozen=True)
class Calibrator:
    """Turns logits z into the probabilities (1 − floor) softmax(scale z + offsets) + floor / K.

    Each of `ties` is a group of classes that the labels hardly tell apart. What a classifier
    prefers among them may be chance, so their `tie_shares` (by default all) of their probability
    is spread evenly.

    Tags have the `link` "sigmoid", which gives each the probability
    (1 − floor / K) sigmoid(scale z + offset) + floor / 2K.
    """

    scale: float = 1.0
    floor: float = 0.0
    ties: Sequence[Sequence[int]] = ()
    offsets: Sequence[float] = ()
    tie_shares: Sequence[float] = ()
    link: Literal["softmax", "sigmoid"] = "softmax"

    def shared_ties(self) -> list[tuple[Sequence[int], float]]:
        return list(zip(self.ties, self.tie_shares or [1.0] * len(self.ties), strict=True))

    def __call__(self, logits: np.ndarray) -> np.ndarray:
        return self.spread(self.before_ties(logits))

    def before_ties(self, logits: np.ndarray) -> np.ndarray:
        offsets = np.asarray(self.offsets or 0, logits.dtype)
        scores = logits * self.scale + offsets
        if self.link == "sigmoid":
            floor = self.floor / logits.shape[1]
            return (1 - floor) / (1 + np.exp(np.minimum(scores * -1, _MOST_SCORE))) + floor / 2
        chances = softmax(scores)
        return chances * (1 - self.floor) + self.floor / logits.shape[1]

    def spread(self, chances: np.ndarray) -> np.ndarray:
        """Spread the tied part of each group's probability evenly over its classes, in place."""
        for group, share in self.shared_ties():
            tied = chances[:, group]
            chances[:, group] = (1 - share) * tied + share * tied.mean(axis=1, keepdims=True)
        return chances

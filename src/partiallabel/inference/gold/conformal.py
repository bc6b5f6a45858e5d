"""Sets of classes that hold the truth with a chosen probability (Sadinle et al. 2019)."""

from dataclasses import dataclass, replace

import numpy as np

from partiallabel.inference.beliefs import Calibrator
from partiallabel.support.maths import softmax

_QUANTILES = 999


@dataclass(frozen=True, eq=False)
class Conformal:
    """A set holds the likeliest class, and each whose probability reaches a threshold.

    With n `scores`, the threshold for a coverage P is the ⌊(1 − P)(n + 1)⌋-th smallest.

    Attributes
    ----------
    calibrator
        The calibrator that gives those probabilities. It was fitted without the gold rows.
    scores
        Sorted: the probabilities of true classes on rows that were not trained on.
    from_gold
        Whether those classes were checked. Then new rows like the gold ones are covered with
        probability P or more. Otherwise that is an estimate.
    """

    calibrator: Calibrator
    scores: np.ndarray
    from_gold: bool

    def threshold(self, coverage: float) -> float:
        """Return the least probability of a set's members, or 0 if there are too few scores."""
        rank = int((1 - coverage) * (len(self.scores) + 1) + 1e-9)
        return float(self.scores[min(rank, len(self.scores)) - 1]) if rank else 0.0

    def sets(self, logits: np.ndarray, coverage: float) -> np.ndarray:
        chances = self.calibrator(logits)
        return (chances >= self.threshold(coverage)) | (chances == chances.max(1, keepdims=True))


def from_gold(calibrator: Calibrator, logits: np.ndarray, truth: np.ndarray) -> Conformal:
    return Conformal(calibrator, np.sort(calibrator(logits)[np.arange(len(truth)), truth]), True)


def estimated(calibrator: Calibrator, logits: np.ndarray, posteriors: np.ndarray) -> Conformal:
    """Estimate the scores without gold, weighting each class of a held-out row by its posterior."""
    chances, count = calibrator(logits).ravel(), min(len(logits), _QUANTILES)
    order = np.argsort(chances)
    reached = np.cumsum(posteriors.ravel()[order], dtype=float)
    places = np.searchsorted(reached, np.arange(1, count + 1) / (count + 1) * reached[-1])
    return Conformal(calibrator, chances[order[places]], False)


def recalibrated(calibrator: Calibrator, logits: np.ndarray, truth: np.ndarray) -> Calibrator:
    """Fit the calibrator's temperature and floor to true classes.

    The log of the temperature has the prior N(0, 0.5²), and the floor an exponential one of mean
    0.1.
    """
    offsets = np.asarray(calibrator.offsets or 0.0)
    scores, floors = logits * calibrator.scale + offsets, np.linspace(calibrator.floor, 0.6, 31)

    def merits(change: float) -> np.ndarray:
        true = softmax(scores * np.exp(change))[np.arange(len(truth)), truth, None]
        likelihood = np.log(true * (1 - floors) + floors / logits.shape[1] + 1e-30).sum(axis=0)
        return likelihood - 2 * change**2 - 10 * floors

    changes = np.linspace(-2, 1.5, 36)
    table = np.array([merits(change) for change in changes])
    row, column = np.unravel_index(table.argmax(), table.shape)
    factor = float(np.exp(changes[row]))
    return replace(
        calibrator,
        scale=calibrator.scale * factor,
        offsets=[offset * factor for offset in calibrator.offsets],
        floor=float(floors[column]),
    )

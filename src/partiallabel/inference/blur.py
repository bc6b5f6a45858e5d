"""How far a classifier's beliefs must be blurred along a scale, judged by held-out sets.

On a scale such as ages, a classifier learns which values are listed, the round ones above all. It
can then be sure of one value in a set while it knows only the neighbourhood.
"""

from dataclasses import dataclass, replace

import numpy as np

from partiallabel.inference.beliefs import Calibrator
from partiallabel.inference.calibration import CLEAR_GAIN

_WIDTHS = 0.5 * 2 ** np.arange(0, 8, 0.5)  # The grid of τ, in steps of the scale.
_SHARPENINGS = 1, 1.5, 2.25  # A calibrator has softened its logits in place of blurring them.
_MOST_CLASSES = 1000  # The kernel has a cell for each pair of classes.
_ROUNDS = 10  # EM for the false rates settles in this many.
_PRIOR_ROWS = 2  # Each class's false rate is drawn towards the mean of all by so many rows.


@dataclass(frozen=True, eq=False)
class Blur:
    """The truth lies near the classifier's class l, with P(k | l) ∝ exp(−|k − l| / τ).

    Attributes
    ----------
    calibrator
        It gives the probabilities of l.
    kernel
        P(k | l), with a row for each l.
    preference
        Each class's false rate over that of its neighbours. A value that is listed for being round
        is less likely to be listed for being true.
    power
        The exponent of the blurred beliefs.
    """

    calibrator: Calibrator
    kernel: np.ndarray
    preference: np.ndarray
    power: float = 1.0

    def logits(self, logits: np.ndarray) -> np.ndarray:
        """Return the log of the blurred beliefs."""
        return self.power * np.log(self.calibrator(logits) @ self.kernel)


def false_rates(
    beliefs: np.ndarray, sets: np.ndarray, miss_rate: float
) -> tuple[np.ndarray, float]:
    """Fit the rate q_j at which class j joins the sets of others, and give the log-likelihood too.

    P(S) = Π_{j ∈ S} q_j Π_{j ∉ S} (1 − q_j) × Σ_k b_k ((1 − η) / q_k if k ∈ S, else η / (1 − q_k))
    """
    rows, classes = sets.shape
    inside, outside = beliefs * sets * (1 - miss_rate), beliefs * ~sets * miss_rate
    listed, usual = sets.sum(axis=0), (sets.sum() - rows + 1) / (rows * (classes - 1) + 2)
    rates = np.full(classes, usual)
    for _ in range(_ROUNDS):
        weights = 1 / (inside @ (1 / rates) + outside @ (1 / (1 - rates)))
        held, missed = weights @ inside / rates, weights @ outside / (1 - rates)
        rates = (listed - held + _PRIOR_ROWS * usual) / (rows - held - missed + _PRIOR_ROWS)
    chances = inside @ (1 / rates) + outside @ (1 / (1 - rates))
    of_members = listed @ np.log(rates) + (rows - listed) @ np.log1p(-rates)
    return rates, float(np.log(chances).sum() + of_members)


def fit_blur(
    positions: np.ndarray,
    calibrator: Calibrator,
    logits: np.ndarray,
    sets: np.ndarray,
    miss_rate: float,
) -> Blur | None:
    """Return the blur under which the sets are likeliest, if it clearly beats having none.

    So numbers that are mere codes get none, and nor does a classifier that tells neighbours apart.
    """
    if len(positions) > _MOST_CLASSES or not (sets.sum(axis=1) > 1).any():
        return None
    calibrators = [replace(calibrator, scale=calibrator.scale * by) for by in _SHARPENINGS]
    beliefs = [sharpened(logits).astype(float) for sharpened in calibrators]
    unblurred = max(false_rates(belief, sets, miss_rate)[1] for belief in beliefs)
    distances, best, highest = np.abs(positions[:, None] - positions), None, unblurred
    for width in _WIDTHS:
        kernel = np.exp(-distances / width)
        kernel /= kernel.sum(axis=1, keepdims=True)
        fits = [false_rates(belief @ kernel, sets, miss_rate) for belief in beliefs]
        index = int(np.argmax([likelihood for _, likelihood in fits]))
        rates, likelihood = fits[index]
        if likelihood <= highest:
            break
        best, highest = Blur(calibrators[index], kernel, rates / (kernel @ rates)), likelihood
    return best if highest > unblurred + CLEAR_GAIN else None

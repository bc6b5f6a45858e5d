"""How well a classifier agrees with held-out labels, and how far it is trusted for that.

A weak classifier with right labels, and a good one with wrong labels, disagree equally often. Two
things tell them apart: how far the classifier is above chance, and whether it is still
contradicted where it is surest. Its own mistakes die out there, and those of the labels do not.
"""

from dataclasses import dataclass

import numpy as np

from partiallabel.inference.beliefs import Calibrator
from partiallabel.support.maths import softmax

# A classifier overrules nothing below the first kappa, and is trusted fully from the second. That
# keeps a weak classifier from overruling labels that are right.
_TRUSTED_KAPPA = 0.3, 0.62
_LEAST_WEIGHT = 0.1  # A classifier that is not trusted may still settle close calls.
# A row's one vote is softened as all three of these rise from their first value to their second:
# the classifier's kappa, the noise floor, and the noise floor's share of all disagreement.
_STRONG_KAPPA, _NOISY_FLOOR, _FLOOR_SHARE = (0.65, 0.75), (0.05, 0.09), (0.3, 0.4)
_HIGHEST_TEMPERATURE = 3
_SOUND_LABELS = 0.9  # The prior chance that there is no noise.
_MOST_NOISE = 0.4  # More than this cannot be told from a classifier that knows little.
# The grids of η, h and p in `noise_floor`, and the bins of rows that it is fitted to.
_NOISE = np.concatenate([[0, 0.005], np.arange(0.01, _MOST_NOISE + 1e-9, 0.01)])
_HEIGHTS, _POWERS, _BINS = np.linspace(0, 1, 21), np.array([1, 1.5, 2, 3, 5, 8]), 20
_DISTINCT_BELIEFS = 50  # With fewer distinct values, beliefs do not say where they are surest.


@dataclass(frozen=True)
class Agreement:
    """A classifier's agreement with the labels of held-out rows.

    Attributes
    ----------
    kappa
        Cohen's kappa between the classifier and the labels, less one standard error.
    disagreement
        The share of the rows on which it contradicts the labels.
    noise_floor
        The disagreement on the rows where the classifier is surest. See `noise_floor`.
    """

    kappa: float
    disagreement: float
    noise_floor: float

    @property
    def trust(self) -> float:
        """How far the classifier may overrule labels, from 0 to 1, as its kappa rises."""
        return _ramp(self.kappa, *_TRUSTED_KAPPA)

    @property
    def noise(self) -> float:
        """The share of labels that the classifier may call wrong."""
        return self.trust * self.noise_floor

    @property
    def weight(self) -> float:
        """The exponent that the classifier's belief gets when it is multiplied with votes."""
        return max(self.trust**2, _LEAST_WEIGHT)

    @property
    def temperature(self) -> float:
        """The temperature that softens a row's one vote, up to 3 if a strong classifier doubts it.

        Labels that are often wrong on easy rows are wrong more often on hard ones. A classifier
        trained on them learns that too, and is then less sure than it has the right to be.
        """
        strong, noisy = _ramp(self.kappa, *_STRONG_KAPPA), _ramp(self.noise_floor, *_NOISY_FLOOR)
        explains = _ramp(self.noise_floor / max(self.disagreement, 1e-9), *_FLOOR_SHARE)
        return 1 + (_HIGHEST_TEMPERATURE - 1) * strong * noisy * explains


def _ramp(value: float, start: float, end: float) -> float:
    return float(np.clip((value - start) / (end - start), 0, 1))


def agreement_of(logits: np.ndarray, calibrator: Calibrator, agreeing: np.ndarray) -> Agreement:
    """Compare a classifier's logits with `agreeing`, the classes that each row's labels accept."""
    beliefs = calibrator(logits)
    best, rows = beliefs.argmax(axis=1), np.arange(len(beliefs))
    agrees, chance = agreeing[rows, best], agreeing.mean(axis=0)[best].mean()
    least = agrees.mean() - np.sqrt((agrees.var() + 1 / len(rows)) / len(rows))
    kappa = np.clip((least - chance) / max(1 - chance, 1e-9), 0, 1)
    second, first = np.partition(logits, -2, axis=1)[:, -2:].T
    order = np.lexsort((second - first, -beliefs[rows, best]))
    surest, contradicted = (first - second)[order[: (len(order) + 1) // 2]], ~agrees[order]
    floor = 0.0
    # Beliefs of 0 and 1, or from a few categories, do not say where they are surest.
    if len(np.unique(surest.round(3))) >= min(len(surest) / 2, _DISTINCT_BELIEFS):
        # Nor is it noise if the classifier is merely blind to one class.
        given = np.where(agreeing.sum(axis=1) == 1, agreeing.argmax(axis=1), -1)[order]
        worst = np.bincount(given[contradicted] + 1, minlength=2)[1:].argmax()
        elsewhere = contradicted[given != worst]
        floor = (
            min(noise_floor(contradicted), 2 * noise_floor(elsewhere)) if len(elsewhere) else 0.0
        )
    return Agreement(float(kappa), float(1 - agrees.mean()), floor)


def noise_floor(contradicted: np.ndarray) -> float:
    """Return the posterior mean of η, in P(contradicted) = η + (1 − η) h u^p.

    u runs from 0 at the surest row to 1 at the least sure. h and p have flat priors. η is 0 with
    probability 0.9, and otherwise has a density ∝ (1 − η)³ up to 0.4.
    """
    bins = np.array_split(contradicted, min(_BINS, len(contradicted)))
    hits, sizes = np.array([[part.sum(), len(part)] for part in bins]).T
    places = (np.cumsum(sizes) - sizes / 2) / sizes.sum()
    errors = (_HEIGHTS[:, None, None] * places ** _POWERS[:, None]).reshape(-1, len(bins))
    chances = (errors + _NOISE[:, None, None] * (1 - errors)).clip(1e-4, 1 - 1e-4)
    fits = np.log(chances) @ hits + np.log1p(-chances) @ (sizes - hits)
    slab = np.diff(_NOISE) * (1 - _NOISE[1:]) ** 3
    prior = np.log([_SOUND_LABELS, *((1 - _SOUND_LABELS) * slab / slab.sum())])
    return float(softmax((np.logaddexp.reduce(fits, axis=1) + prior)[None])[0] @ _NOISE)

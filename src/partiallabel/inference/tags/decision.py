"""Which tags a row is given, from each tag's probability."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from partiallabel.data.cells import set_cell

_ROUNDS = 20  # The thresholds settle within a few rounds.
_LEAST_THRESHOLD = 0.1  # A tag that no row seems to have is not given to rows on a mere chance.


def tag_thresholds(probabilities: np.ndarray, fixed: float | None) -> np.ndarray:
    """Return the probability from which each tag is given: the user's, or else the best for F1."""
    return np.full(probabilities.shape[1], fixed) if fixed else f1_thresholds(probabilities)


def f1_thresholds(probabilities: np.ndarray) -> np.ndarray:
    """Return each tag's threshold for the highest expected sum of micro-F1 and macro-F1.

    Let F = 2 Σ_given p / D, where D = (the number given) + Σ p. Giving one more tag of probability
    p changes F by 2 (p − F / 2) / D, so the best threshold for one F1 is F / 2 (Lipton et al.
    2014). With F and D over all T tags, and F_t and D_t of the tag t, the sum rises from

        (F / D + F_t / (T D_t)) / (1 / D + 1 / (T D_t)) / 2

    So a rare tag has a threshold of its own, which is lower the harder the tag is to find.
    """
    expected, tags = probabilities.sum(axis=0, dtype=float) + 1e-9, probabilities.shape[1]
    thresholds = np.full(tags, _LEAST_THRESHOLD)
    for _ in range(_ROUNDS):
        chosen = probabilities >= thresholds
        hits = probabilities.sum(axis=0, dtype=float, where=chosen)
        sizes = chosen.sum(axis=0) + expected
        macro_weight = sizes.sum() / (sizes.sum() + tags * sizes)
        halves = macro_weight * hits / sizes + (1 - macro_weight) * hits.sum() / sizes.sum()
        if np.allclose(halves := halves.clip(_LEAST_THRESHOLD), thresholds):
            break
        thresholds = halves
    return thresholds


def set_confidence(probabilities: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Return the chance that a row has just the `chosen` tags, if the tags are independent."""
    return np.asarray(np.where(chosen, probabilities, 1 - probabilities).prod(axis=1))


def tag_cells(tags: Sequence[str], chosen: np.ndarray) -> list[str]:
    """Return each row's `chosen` tags as `a|b`, sorted. A row without tags has an empty cell."""
    names = np.array(tags, object)
    order = np.argsort(names)
    listed = names[order][np.nonzero(chosen[:, order])[1]].tolist()
    bounds = [0, *np.cumsum(chosen.sum(axis=1)).tolist()]
    return [set_cell(listed[start:end]) for start, end in pairwise(bounds)]

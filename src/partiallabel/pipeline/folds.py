"""Which rows each network of a fit holds out."""

from collections.abc import Sequence

import numpy as np

from partiallabel.data.labels import Labels

_FEWEST = 10


def split(
    labels: Labels, groups: Sequence[object] | None, folds: int, holdout: float, seed: int
) -> list[np.ndarray]:
    """The held-out rows of each fold. A group is never divided.

    With one fold, `holdout` is its share. The list is empty if nothing can be held out.
    """
    if (labels.sizes > 0).sum() < _FEWEST or (folds == 1 and not holdout):
        return []
    keys = np.arange(len(labels)) if groups is None else np.array([str(group) for group in groups])
    _, group = np.unique(keys, return_inverse=True)
    sizes = np.bincount(group)
    labelled = np.bincount(group, labels.sizes > 0) > 0
    if labelled.sum() < 2:
        return []
    order = np.random.default_rng(seed).permutation(len(sizes))
    if folds == 1:
        order = order[labelled[order]]
        count = np.searchsorted(np.cumsum(sizes[order]), holdout * sizes[order].sum()) + 1
        return [np.flatnonzero(np.isin(group, order[: min(count, len(order) - 1)]))]
    # Dealt out in turn, labelled and large groups first, so that the folds come out even.
    order = order[np.lexsort((-sizes[order], ~labelled[order]))]
    folds = min(folds, int(labelled.sum()))
    fold = np.empty(len(sizes), int)
    fold[order] = np.arange(len(order)) % folds
    return [np.flatnonzero(fold[group] == index) for index in range(folds)]


def rest(rows: int, held: np.ndarray) -> np.ndarray:
    return np.setdiff1d(np.arange(rows), held, assume_unique=True)

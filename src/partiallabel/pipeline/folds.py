"""Which rows each predictor of a fit holds out."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from partiallabel.data.decisions import excluded
from partiallabel.data.labels import Labels
from partiallabel.pipeline.copies import copies

_FEWEST_ROWS = 10
_HASHED_FROM = 30  # Labelled groups per fold. With fewer, a hash would fill the folds unevenly.
_MOST_TESTED = 2000  # Gold rows.


def unit_draws(keys: Sequence[object], seed: int, features: Any = None) -> np.ndarray:
    """A number in [0, 1) for each row. Rows with the same one are a unit, and held out together.

    It is a hash of the seed and the row's key, which is its group or else its id, so new rows move
    no old ones. Copies of a row go with it.
    """
    texts = (f"{seed} {key}".encode(errors="replace") for key in keys)
    digests = (hashlib.blake2b(text, digest_size=6).digest() for text in texts)
    draws = np.fromiter(map(int.from_bytes, digests), float, len(keys)) / 2.0**48
    return draws if features is None else _with_copies_alike(draws, features)


def reserved_rows(labels: Labels, draws: np.ndarray, gold: np.ndarray | None) -> np.ndarray:
    """The rows that nothing trains on, so that the gold ones among them can test the model.

    They are whole units, with at most a quarter of all rows and a quarter of the labelled ones.
    The excluded rows join them.
    """
    if gold is None:
        return np.flatnonzero(excluded(labels))
    unit = np.unique(draws, return_inverse=True)[1]
    counts = np.stack([np.bincount(unit, rows) for rows in (None, labels.sizes > 0, gold >= 0)], 1)
    most = np.append(counts.sum(axis=0)[:2] / 4, _MOST_TESTED)
    order = np.flatnonzero((counts[:, 2] > 0) & (counts <= most).all(axis=1))
    order = np.random.default_rng(0).permutation(order)
    tested = np.isin(unit, order[(counts[order].cumsum(axis=0) <= most).all(axis=1)])
    return np.flatnonzero(tested | excluded(labels))


def split(labels: Labels, draws: np.ndarray, folds: int, holdout: float) -> list[np.ndarray]:
    """The held-out rows of each fold, if any can be. With one fold, `holdout` is its share."""
    labelled = labels.sizes > 0
    if labelled.sum() < _FEWEST_ROWS or (folds == 1 and not holdout):
        return []
    places, group = np.unique(draws, return_inverse=True)
    sizes, known = np.bincount(group), np.bincount(group, labelled) > 0
    if known.sum() < 2:
        return []
    if folds == 1:
        held = known & (places < holdout)
        if not _HASHED_FROM <= held.sum() < known.sum():
            order = np.flatnonzero(known)
            count = np.searchsorted(np.cumsum(sizes[order]), holdout * sizes[order].sum()) + 1
            held = np.isin(np.arange(len(places)), order[: min(count, len(order) - 1)])
        return [np.flatnonzero(held[group])]
    fold = (places * folds).astype(int)
    if known.sum() < _HASHED_FROM * folds:
        # Assigned in turn, labelled and large groups first.
        folds = min(folds, int(known.sum()))
        fold[np.lexsort((-sizes, ~known))] = np.arange(len(places)) % folds
    return [np.flatnonzero(fold[group] == index) for index in range(folds)]


def without_last_examples(labels: Labels, held_out: list[np.ndarray]) -> list[np.ndarray]:
    """The folds, less the rows whose classes they would leave without any example to train on.

    Every learner gets such a row wrong, which says nothing of the model that has seen all rows.
    """
    sets, kept = labels.candidates.astype(np.int32), []
    for held in held_out:
        trained = sets.sum(axis=0) > sets[held].sum(axis=0)
        kept.append(held[(sets[held] @ trained > 0) | (labels.sizes[held] == 0)])
    enough = sum(np.count_nonzero(labels.sizes[held]) for held in kept) >= _FEWEST_ROWS
    return [held for held in kept if len(held) and enough]


def _with_copies_alike(draws: np.ndarray, features: Any) -> np.ndarray:
    """Copies of a row, and their groups, take the smallest of their draws."""
    if not (pairs := copies(features)).size:
        return draws
    from scipy.sparse import coo_array, csgraph

    places, group = np.unique(draws, return_inverse=True)
    nodes = len(places)
    links = coo_array((np.ones(pairs.shape[1]), tuple(group[pairs])), (nodes, nodes))
    component = csgraph.connected_components(links, directed=False)[1][group]
    smallest = np.ones(nodes)
    np.minimum.at(smallest, component, draws)
    return smallest[component]


@dataclass(frozen=True)
class Folds:
    """Of `rows` rows, those that each fold holds out, and those that nothing trains on."""

    rows: int
    held_out: list[np.ndarray]
    reserved: np.ndarray

    def training_rows(self, held_out: Any = ()) -> np.ndarray:
        return np.setdiff1d(np.arange(self.rows), np.union1d(held_out, self.reserved))

    def numbers(self) -> np.ndarray:
        """For each row, the fold that holds it out, from 1. It is 0 for none, and -1 for all."""
        numbers = np.zeros(self.rows, np.int8)
        for number, held in enumerate(self.held_out, 1):
            numbers[held] = number
        numbers[self.reserved] = -1
        return numbers

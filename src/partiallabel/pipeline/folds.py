"""Which rows each predictor of a fit holds out.

Rows are held out in units. A unit is a group, or else a row, together with its copies and near
copies, since a predictor that has seen one copy would seem to know the others.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from partiallabel.data.decisions import excluded
from partiallabel.data.labels import Labels
from partiallabel.inference.resolution import is_known
from partiallabel.learners.base import Problem, Runtime
from partiallabel.pipeline.plan import Shape
from partiallabel.support.chunks import row_chunks
from partiallabel.support.maths import squared_distances, unit_length

_FEWEST_ROWS = 10  # Fewer held-out labels could calibrate nothing.
_HASHED_FROM = 30  # Labelled units a fold. With fewer, a hash would fill the folds unevenly.
_MOST_TESTED = 2000  # So many gold rows measure the accuracy to about two points either way.
_MOST_RESERVED = 0.25  # Gold may keep this share of the rows from training.

_MOST_COPIES = 10  # More alike rows are a common kind of row, which new data will have too.
_BY_CHANCE = 1e-3  # A likeness that is likelier than this is no sign of a copy.
_CHANCE_SHARE = 0.25  # Equal rows are copies if chance explains less than this share of them.
_DISCRETE = 0.9  # In a column with fewer repeated values, rows do not agree by chance.
_WIDEST_REACH = 0.25  # A copy's squared distance is at most this share of the k-th neighbour's.
# These bound the time that the search for copies takes.
_SAMPLED_ROWS, _BLOCK_ROWS, _NEAR_COPIES_UP_TO = 5000, 1000, 200_000

# A cluster has about so many rows, but fewer where a class would then not fill that many clusters.
_CLUSTER_ROWS, _CLUSTERS_A_CLASS = 8, 4
_CLUSTERED_AT_ONCE = 5000  # Clustering takes memory in the square of this.


@dataclass(frozen=True)
class Folds:
    """How the rows of a fit are split.

    Attributes
    ----------
    units
        For each row, the number from `unit_draws` that it shares with the rest of its unit.
    held_out
        The rows that each fold holds out. The list is empty if none can be.
    reserved
        The rows that nothing trains on.
    """

    units: np.ndarray
    held_out: list[np.ndarray]
    reserved: np.ndarray

    def training_rows(self, held_out: Any = ()) -> np.ndarray:
        return np.setdiff1d(np.arange(len(self.units)), np.union1d(held_out, self.reserved))

    def numbers(self) -> np.ndarray:
        """Return the fold that holds each row out, from 1. It is 0 for none, and -1 for all."""
        numbers = np.zeros(len(self.units), np.int8)
        for number, held in enumerate(self.held_out, 1):
            numbers[held] = number
        numbers[self.reserved] = -1
        return numbers


def make_folds(
    problem: Problem, groups: Sequence[object] | None, gold: np.ndarray | None, runtime: Runtime
) -> Folds:
    """Split the rows as the settings `folds` and `holdout` ask, and reserve some gold rows."""
    labels, settings = problem.labels, problem.settings
    units = unit_draws(labels.ids if groups is None else groups, problem.request.seed, problem.X)
    units = runtime.world.agree_on_array(units)
    reserved = _reserved_rows(labels, units, gold)
    held_out = split(labels, units, settings.folds, settings.holdout)
    if groups is None and Shape.of(problem, len(held_out)).has_few_examples:
        held_out = without_last_examples(labels, held_out)
    if len(held_out) == 1:
        held_out = [np.union1d(held_out[0], reserved)]
        runtime.progress.say(
            f"{len(held_out[0]):,} rows are held out to calibrate (--set holdout=0 trains on all)."
        )
    return Folds(units, held_out, reserved)


def unit_draws(keys: Sequence[object], seed: int, features: Any = None) -> np.ndarray:
    """Return a number in [0, 1) for each row, which is the same for the rows of a unit.

    It is a hash of the seed and the row's key, which is its group or else its id, so new rows move
    no old ones. Copies of a row go with it.
    """
    texts = (f"{seed} {key}".encode(errors="replace") for key in keys)
    digests = (hashlib.blake2b(text, digest_size=6).digest() for text in texts)
    draws = np.fromiter(map(int.from_bytes, digests), float, len(keys)) / 2.0**48
    return draws if features is None else _with_copies_alike(draws, features)


def clustered_draws(draws: np.ndarray, X: Any, labels: Labels, seed: int) -> np.ndarray:
    """Return draws like those of `unit_draws`, for units that hold whole clusters of alike rows.

    Photos come in bursts, and texts in threads. A model that has seen part of one gets the rest
    right, which shows neither how well it generalises nor how sure it should be. The clusters are
    those of Ward (1963). Where rows are independent, they make held-out rows a little harder.
    """
    from scipy.cluster.hierarchy import fcluster, linkage
    from scipy.spatial.distance import squareform

    size = min(_CLUSTER_ROWS, labels.answered.sum() / len(labels.classes) / _CLUSTERS_A_CLASS)
    pairs = [np.empty((2, 0), int)]
    for rows in _blocks(X, _CLUSTERED_AT_ONCE) if size > 1 else ():
        block = unit_length(X[rows])
        distances = squareform(np.sqrt(squared_distances(block, block)), checks=False)
        clusters = fcluster(linkage(distances, "ward"), len(rows) // size, "maxclust")
        _, first, cluster = np.unique(clusters, return_index=True, return_inverse=True)
        pairs.append(np.stack([rows, rows[first[cluster]]]))
    units = _linked_units(draws, np.hstack(pairs))
    return np.random.default_rng(seed).random(units.max() + 1)[units]


def _reserved_rows(labels: Labels, draws: np.ndarray, gold: np.ndarray | None) -> np.ndarray:
    """Return the rows that nothing trains on, so that the gold among them can test the model.

    They are whole units, with at most a quarter of all rows and a quarter of the labelled ones.
    The excluded rows join them.
    """
    if gold is None:
        return np.flatnonzero(excluded(labels))
    unit = np.unique(draws, return_inverse=True)[1]
    kinds = None, labels.answered, is_known(gold)
    counts = np.stack([np.bincount(unit, rows) for rows in kinds], 1)
    most = np.append(counts.sum(axis=0)[:2] * _MOST_RESERVED, _MOST_TESTED)
    order = np.flatnonzero((counts[:, 2] > 0) & (counts <= most).all(axis=1))
    order = np.random.default_rng(0).permutation(order)
    tested = np.isin(unit, order[(counts[order].cumsum(axis=0) <= most).all(axis=1)])
    return np.flatnonzero(tested | excluded(labels))


def split(labels: Labels, draws: np.ndarray, folds: int, holdout: float) -> list[np.ndarray]:
    """Return the held-out rows of each fold, if any can be. One fold holds the share `holdout`."""
    labelled = labels.answered
    if labelled.sum() < _FEWEST_ROWS or (folds == 1 and not holdout):
        return []
    places, unit = np.unique(draws, return_inverse=True)
    sizes, has_label = np.bincount(unit), np.bincount(unit, labelled) > 0
    if has_label.sum() < 2:
        return []
    if folds == 1:
        held = has_label & (places < holdout)
        if not _HASHED_FROM <= held.sum() < has_label.sum():
            order = np.flatnonzero(has_label)
            count = np.searchsorted(np.cumsum(sizes[order]), holdout * sizes[order].sum()) + 1
            held = np.isin(np.arange(len(places)), order[: min(count, len(order) - 1)])
        return [np.flatnonzero(held[unit])]
    fold = (places * folds).astype(int)
    if has_label.sum() < _HASHED_FROM * folds:
        # The units are dealt out in turn, the labelled and the large ones first.
        folds = min(folds, int(has_label.sum()))
        fold[np.lexsort((-sizes, ~has_label))] = np.arange(len(places)) % folds
    return [np.flatnonzero(fold[unit] == index) for index in range(folds)]


def without_last_examples(labels: Labels, held_out: list[np.ndarray]) -> list[np.ndarray]:
    """Return the folds, less the rows whose classes they would leave with no training example.

    Every learner gets such a row wrong, which says nothing of the model that has seen all rows.
    """
    sets, kept = labels.candidates.astype(np.int32), []
    for held in held_out:
        trained = sets.sum(axis=0) > sets[held].sum(axis=0)
        kept.append(held[(sets[held] @ trained > 0) | (labels.sizes[held] == 0)])
    enough = sum(np.count_nonzero(labels.sizes[held]) for held in kept) >= _FEWEST_ROWS
    return [held for held in kept if len(held) and enough]


def _with_copies_alike(draws: np.ndarray, features: Any) -> np.ndarray:
    """Give the copies of a row, and their groups, the smallest of their draws."""
    is_searchable = len(features.shape) == 2 and len(features) <= _NEAR_COPIES_UP_TO
    near = _near(features) if is_searchable else []
    if not (pairs := np.hstack([_identical(features), *near])).size:
        return draws
    units = _linked_units(draws, pairs)
    smallest = np.ones(len(draws))
    np.minimum.at(smallest, units, draws)
    return smallest[units]


def _linked_units(draws: np.ndarray, pairs: np.ndarray) -> np.ndarray:
    """Number each row's unit, after joining the units of all (2, pairs) of rows."""
    from scipy.sparse import coo_array, csgraph

    places, unit = np.unique(draws, return_inverse=True)
    links = coo_array((np.ones(pairs.shape[1]), tuple(unit[pairs])), (len(places), len(places)))
    return np.asarray(csgraph.connected_components(links, directed=False)[1][unit])


def _blocks(X: Any, size: int) -> list[np.ndarray]:
    """Split the rows along one direction, so that comparing within blocks takes linear time."""
    direction = np.random.default_rng(0).standard_normal(X.shape[1], np.float32)
    along = np.concatenate([X[rows] @ direction for rows in row_chunks(*X.shape)])
    return np.array_split(np.argsort(along), -(-len(X) // size))


def _identical(X: Any) -> np.ndarray:
    """Return (2, pairs) of equal rows, but none whose values are common enough to be chance."""
    parts = (X[rows] for rows in row_chunks(len(X), np.prod(X.shape[1:])))
    hashes = np.fromiter((hash(row.tobytes()) for part in parts for row in part), np.int64)
    _, first, kind, counts = np.unique(hashes, True, True, True)
    repeated = np.flatnonzero((counts > 1) & (counts <= _MOST_COPIES))
    if len(repeated) and len(X.shape) == 2:
        columns = np.sort(X[np.arange(0, len(X), -(-len(X) // _SAMPLED_ROWS))], axis=0).T
        expected = np.full(len(repeated), float(len(X)))
        for rows in row_chunks(len(repeated), X.shape[1]):
            for column, values in zip(columns, X[first[repeated[rows]]].T, strict=True):
                alike = column.searchsorted(values, "right") - column.searchsorted(values)
                is_discrete = np.mean(column[1:] == column[:-1]) > _DISCRETE
                expected[rows] *= alike / len(column) * is_discrete
        repeated = repeated[expected < _CHANCE_SHARE * counts[repeated]]
    rows = np.flatnonzero(np.isin(kind, repeated))
    return np.stack([rows, first[kind[rows]]])


def _near(X: Any) -> list[np.ndarray]:
    """Return arrays of (2, pairs) of rows at a distance d that is too small to be chance.

    With r the distance to a row's k-th neighbour, and m the dimension in which the rows lie, about
    k (d / r)^m neighbours are within d (Levina and Bickel 2004, who also give the estimate of m).
    """
    k, pairs = 2 * _MOST_COPIES, []
    for rows in _blocks(X, _BLOCK_ROWS) if len(X) > 2 * k else ():
        block = X[rows].astype(float)
        distances = squared_distances(block, block)
        np.fill_diagonal(distances, np.inf)
        nearest = np.sort(np.partition(distances, k, axis=1)[:, :k], axis=1) + 1e-9
        slope = np.log(nearest[:, -1:] / nearest[:, _MOST_COPIES:-1]).mean() / 2
        dimension = np.log(k / np.arange(_MOST_COPIES + 1, k)).mean() / max(slope, 0.01)
        reach = nearest[:, -1] * min((_BY_CHANCE / k) ** (2 / dimension), _WIDEST_REACH)
        close = (distances < np.minimum.outer(reach, reach)) & (distances > 1e-9)
        pairs.append(rows[np.array(np.nonzero(close))])
    return pairs

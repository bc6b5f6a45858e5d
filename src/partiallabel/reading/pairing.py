"""Which row of `X` an entry of `y`, `groups`, `sample_weight` or `gold` is about."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import Any
from zlib import crc32

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.cells import cell_text
from partiallabel.data.labels import Labels, positions
from partiallabel.data.table import Table
from partiallabel.errors import InputError, listing
from partiallabel.reading.ids import looks_like_id
from partiallabel.reading.options import ID_NAMES, plain
from partiallabel.reading.sheet import UNNAMED_FIRST
from partiallabel.reading.tables.frame import index_names_rows, is_frame

_INDEX = "the index of X"
# These bound the time that a test of the order takes.
_MOST_ROWS, _MOST_COLUMNS, _MOST_WORDS, _SHUFFLES = 2000, 500, 200, 50
# An order is at chance below the first number of standard deviations, and clearly right above the
# second. Both are high because a sum of a few squares has a long tail.
_CHANCE, _CLEAR = 4, 6


def by_text(values: Iterable[Any]) -> dict[str, Any]:
    """Return the caller's ids, each under the text that `Labels` holds for it."""
    values = values.tolist() if hasattr(values, "tolist") else values
    return {cell_text(value): value for value in values}


def frame_ids(frame: Any, key: str | None) -> dict[str, Any]:
    """Return a frame's ids, as `by_text` does: its column `key`, or else its index."""
    if key in list(frame.columns):
        return by_text(frame[key].to_list())
    if not hasattr(frame, "iloc"):
        return by_text(range(len(frame)))
    if index_names_rows(frame):
        return by_text(frame.index)
    return by_text(frame.index.get_level_values(key if key and key in frame.index.names else 0))


def row_names(X: Any, key: object) -> Iterator[tuple[str, dict[str, Any]]]:
    """Yield the title and the ids of each column or index that can name the rows of `X`.

    The likeliest match for ids that are called `key` comes first.
    """
    columns = [c for c in (X.columns if is_frame(X) else ()) if isinstance(c, str)]
    ranks = {c: 1 if plain(c) in ID_NAMES else 3 for c in columns if looks_like_id(c)}
    ranks |= {c: 0 for c in columns if c == key}
    options = [(rank, f"X[{c!r}]", X[c].to_list()) for c, rank in ranks.items()]
    if hasattr(X, "iloc"):
        rank = -1 if key in (None, UNNAMED_FIRST, X.index.name) else 2
        options.append((rank, _INDEX, X.index))
    for _, title, values in sorted(options, key=lambda entry: entry[0]):
        pictures = len(values) and isinstance(values[0], bytes | dict)
        if not pictures and len(ids := by_text(values)) == len(values):
            yield title, ids


def ids_for(X: Any, count: int, ids: Iterable[str], key: object) -> tuple[str, dict[str, Any]]:
    """Return the first of `row_names` that has all of `ids`, or else one to name in an error."""
    options, wanted = list(row_names(X, key)), set(ids)
    if not hasattr(X, "iloc"):
        options.append(("X, whose rows count from 0,", by_text(range(count))))
    if not options:
        raise InputError("The index of X holds an id twice. Give each example its own id.")
    return next((entry for entry in options if wanted <= entry[1].keys()), options[0])


class Pairing:
    """Puts `y`, and then what comes with it, in the order of `X`, whose table is `examples`.

    Two sides with the same ids pair by id, and two without shared ids by position. But an unnamed
    index that counts from 0 may be the rows' ids, or may have been reset after a shuffle. Then the
    features decide, if they go with the labels in one order and not in the other.
    """

    def __init__(self, X: Any, examples: Table, notes: list[str]) -> None:
        self.X, self.examples, self.notes = X, examples, notes
        self._ids_of_y: list[str] = []
        self._y_by_id = False

    def targets(self, y: Any, read: Callable[[Any], Labels]) -> Any:
        """Return `y` in the order of `X`. `read` turns `y`, in any order, into labels."""

        def by_id(order: np.ndarray | None) -> bool | None:
            as_passed = read(y).counts()
            other = as_passed * 0 if order is None else read(y.take(order)).counts()
            if not (as_passed != other).nnz:
                return False
            rows = _moved(np.full(len(y), -1) if order is None else order)
            return _second_fits(_features(self.examples.take(rows)), as_passed[rows], other[rows])

        ordered = self._ordered(y, "y", by_id)
        self._ids_of_y, self._y_by_id = _ids_of(y)[0], ordered is not y
        return ordered

    def groups(self, groups: Any) -> list[str]:
        """Return the name of each row's group."""
        groups = self._like_targets(groups, "groups")
        if len(groups) != len(self.examples):
            raise InputError(
                f"X has {len(self.examples)} rows and groups has {len(groups)}. Give one group for "
                "each row."
            )
        return [str(group) for group in groups]

    def weights(self, sample_weight: Any) -> np.ndarray:
        """Return each row's weight."""
        count, ordered = len(self.examples), self._like_targets(sample_weight, "sample_weight")
        problem = f"sample_weight needs a number for each of {count} rows."
        try:
            weights = np.asarray(ordered).astype(float)
        except (TypeError, ValueError):
            raise InputError(problem) from None
        if weights.shape != (count,):
            raise InputError(problem)
        for row in np.flatnonzero(~np.isfinite(weights) | (weights < 0))[:1]:
            raise InputError(
                f"sample_weight is {weights[row]} in row {row}. Give a finite number, 0 or more."
            )
        if not weights.any():
            raise InputError("sample_weight is zero in every row, so no row has any weight.")
        return weights

    def with_ids_of_X(self, labels: Labels) -> Labels:
        """Give labels without ids of their own those of `X`, by which results name the rows."""
        ids = {} if labels.id_values else next((ids for _, ids in row_names(self.X, "id")), {})
        if not ids or list(ids) == positions(len(ids)):
            return labels
        return replace(labels, id_values=dict(zip(labels.ids, ids.values(), strict=True)))

    def _like_targets(self, values: Any, name: str) -> Any:
        """Order groups or weights. In doubt, they follow a `y` that has their ids."""
        follows = _ids_of(values)[0] == self._ids_of_y
        return self._ordered(values, name, lambda order: self._y_by_id if follows else None)

    def gold(self, gold: Any, labels: Labels) -> Any:
        """Return gold whose index may have been reset with the ids of the rows that it is about."""
        if getattr(gold, "shape", ())[1:] not in ((), (1,)) or not _may_be_reset(gold):
            return gold
        index, count = _ids_of(self.X)[0], len(gold)
        place = {id_: row for row, id_ in enumerate(index)}
        if len(place) < len(index) or not place.keys() >= set(positions(count)):
            return gold
        order, counts = np.array([place[id_] for id_ in positions(count)]), labels.counts()
        if not len(rows := _moved(order)):
            return gold
        names = np.array(list(map(cell_text, gold.to_numpy().ravel()[rows].tolist())))
        by_id = _second_fits(names[:, None] == np.unique(names), counts[rows], counts[order[rows]])
        if by_id is None:
            raise InputError(
                "The index of gold counts from 0, and the index of X is in another order, so it is "
                "unclear which rows the gold is about. To pair them by index, pass dict(gold). To "
                "pair them by position, give gold the index of its rows in X."
            )
        return gold if by_id else gold.set_axis(self.X.index[:count])

    def _ordered(
        self, values: Any, name: str, by_id: Callable[[np.ndarray | None], bool | None]
    ) -> Any:
        """Return `values` in the order of `X`. Messages call them `name`.

        In doubt, `by_id` is given the order by id, if there is one. It returns True to pair by id,
        False to pair by position, and None if the data does not tell.
        """
        (value_ids, key), X = _ids_of(values), self.X
        place = {id_: row for row, id_ in enumerate(value_ids)}
        for title, ids in row_names(X, key) if value_ids and len(place) == len(value_ids) else ():
            if ids.keys() != place.keys():
                continue
            if list(ids) == value_ids:
                return values
            order = np.array([place[id_] for id_ in ids])
            if isinstance(values, Labels):
                in_doubt = value_ids == positions(len(value_ids))
            else:
                in_doubt = _may_be_reset(values) or (title == _INDEX and _may_be_reset(X))
            if (moves := by_id(order) if in_doubt else True) is None:
                raise InputError(
                    f"The ids of {name} are the same numbers as {title}, but in another order. One "
                    "of the two may have been reset after a shuffle, so it is unclear which rows "
                    f"belong together. To pair the rows by position, pass np.asarray({name}). To "
                    f"pair them by id, pass {name} in the order of X, as "
                    f"np.asarray({name}.loc[X.index]) is."
                )
            how = "id" if moves else "position"
            why = ", because the labels fit the features only in that order" * in_doubt
            self.notes.append(
                f"{name} is in another order than {title}, and was paired with it by {how}{why}."
            )
            return values.take(order) if moves else values
        index = _ids_of(X)[0]
        if len(index) != len(value_ids) or positions(len(value_ids)) in (index, value_ids):
            return values  # An index that was reset says nothing of the other.
        moved = [a for a, b in zip(index, value_ids, strict=True) if a != b and a in place]
        # A split of rows whose numbers were reset on one side shares some by chance.
        if moved and not (all(map(str.isdecimal, moved)) and by_id(None) is False):
            raise InputError(
                f"X and {name} have different ids, with {listing(moved, 3)} in other rows. Give "
                f"both the same unique ids, or pass np.asarray({name}) to pair them by position."
            )
        return values


def _ids_of(values: Any) -> tuple[list[str], object]:
    """Return the ids of `Labels` or of a pandas object, and their name."""
    if isinstance(values, Labels):
        return list(values.ids), "id"
    if hasattr(values, "iloc"):
        return list(map(cell_text, values.index.tolist())), values.index.name
    return [], None


def _may_be_reset(values: Any) -> bool:
    """Return whether an index has no name and counts from 0, as after `reset_index`."""
    ids, name = _ids_of(values)
    return bool(ids) and name is None and ids == positions(len(ids))


def _moved(order: np.ndarray) -> np.ndarray:
    """Return a sample of the rows that `order` moves. The others fit both orders alike."""
    rows = np.flatnonzero(order != np.arange(len(order)))
    return rows[:: len(rows) // _MOST_ROWS + 1]


def _features(examples: Table) -> np.ndarray:
    """Return the ranks of the numbers, and the hashed words of every other column but images."""
    from scipy.stats import rankdata

    numbers = examples["number"].values
    hashed = np.zeros((len(examples), _MOST_COLUMNS), bool)
    for column_type in examples.by_type.keys() - {"number", "image"}:
        for name, cells in examples[column_type].items():
            for row, cell in enumerate(cells):
                for word in str(cell).lower().split()[:_MOST_WORDS]:
                    hashed[row, crc32(ascii((name, word)).encode()) % _MOST_COLUMNS] = True
    ranks = rankdata(np.nan_to_num(numbers[:, :: numbers.shape[1] // _MOST_COLUMNS + 1]), axis=0)
    return np.hstack([ranks, hashed])


def _second_fits(features: np.ndarray, first: csr_array, second: csr_array) -> bool | None:
    """Return whether the second order of the labels goes with the features, and not the first.

    The result is None if both or neither do. The sum of squared covariances between the
    standardised features and the labels is compared with what shuffled labels give.
    """
    if len(features) < 2:
        return None
    spread, random = features.std(axis=0), np.random.default_rng(0)
    standard = (features - features.mean(axis=0))[:, spread > 0] / spread[spread > 0]
    scores = []
    for counts in (first, second):
        shares = csr_array(counts / counts.sum(axis=1).clip(1e-9)[:, None])
        orders = [np.arange(len(features))]
        orders += [random.permutation(len(features)) for _ in range(_SHUFFLES)]
        real, *shuffled = (np.square(shares[order].T @ standard).sum() for order in orders)
        scores.append((real - np.mean(shuffled)) / (np.std(shuffled) + 1e-6))
    return bool(scores[1] > scores[0]) if min(scores) < _CHANCE and max(scores) > _CLEAR else None

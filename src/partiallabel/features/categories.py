"""Categories, encoded one-hot. A value that enough training rows have is called a level."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from partiallabel.data.names import normalise
from partiallabel.data.table import Columns
from partiallabel.data.units import TRUTH_VALUES
from partiallabel.encoders.extraction import Extractor
from partiallabel.errors import InputError, listing
from partiallabel.features.base import FEWEST_TO_COMPARE, Featuriser
from partiallabel.support.limits import FEWEST_ALIKE
from partiallabel.support.settings import Request

_MOST_LISTED = 100  # With more levels, `encode` gives one number a row, which saves memory.
_WIDEST = 2048  # A column has at most so many features, to bound the size of the model.
_SAME = "the cell, in lower case with single spaces,"
_EXPECTED = 10  # A level that should be in this many rows is in none with a chance of e⁻¹⁰.
_RENAMED = 0.2  # Levels and new values with a smaller share of the rows come and go.
_HARDLY = 0.1  # New rows are refused if fewer than this share of the expected ones have a level.


def _positions(cells: Iterable[str], levels: list[str]) -> dict[str, int]:
    """Return each distinct cell's place among the levels, or -1.

    A code may have lost its leading zeros, and 1 and 0 may stand for yes and no.
    """
    names = {cell: normalise(cell) for cell in set(cells)}
    place = {level.lstrip("0") or "0": i for i, level in enumerate(levels) if level.isdecimal()}
    if {*levels, *names.values()} - {""} <= TRUTH_VALUES.keys():
        meanings = {TRUTH_VALUES[level]: index for index, level in enumerate(levels) if level}
        if len(meanings) == sum(map(bool, levels)):
            place = {word: meanings.get(truth, -1) for word, truth in TRUTH_VALUES.items()}
    place |= {level: index for index, level in enumerate(levels)}
    return {cell: place.get(name, -1) for cell, name in names.items()}


@dataclass
class Categories(Featuriser):
    """A feature of 0 or 1 for each level. Levels beyond `_WIDEST` share an earlier one's.

    Attributes
    ----------
    levels
        For each column, the values that at least `FEWEST_ALIKE` rows have.
    rare_levels
        Whether a level may have fewer rows, as in the runs of earlier formats.
    shares
        For each column, each level's share of the filled cells, and last the share of all others.
    """

    levels: dict[str, list[str]]
    rare_levels: bool = False
    shares: dict[str, list[float]] = field(default_factory=dict)

    makes: ClassVar[str] = "one-hot, for the values that occur in at least five rows"

    @classmethod
    def fit(cls, columns: Columns, request: Request, extractor: Extractor) -> Self:
        return cls.of(columns)

    @classmethod
    def of(cls, columns: Columns) -> Self:
        levels, shares = {}, {}
        for name, cells in columns.items():
            counts = Counter[str]()
            for cell, rows in Counter(cells).items():
                counts[normalise(cell)] += rows
            levels[name] = sorted(level for level, rows in counts.items() if rows >= FEWEST_ALIKE)
            filled = max(counts.total() - counts[""], 1)
            listed = [counts[level] / filled if level else 0.0 for level in levels[name]]
            shares[name] = [*listed, 1 - sum(listed)]
        return cls(list(levels), levels, shares=shares)

    def check(self, columns: Columns) -> None:
        """Refuse new values that have taken the place of the levels. Others are ordinary."""
        if len(columns.values) < FEWEST_TO_COMPARE:
            return
        for name, (_, cells) in zip(self.shares, columns.items(), strict=False):
            levels, counts = self.levels[name], Counter(filter(None, cells))
            place, observed = _positions(counts, levels), np.zeros(len(levels) + 1)
            np.add.at(observed, [place[cell] for cell in counts], list(counts.values()))
            expected = np.array(self.shares[name]) * counts.total()
            gone = np.flatnonzero((observed == 0)[:-1] & (expected >= _EXPECTED)[:-1])
            replaced = min(expected[gone].sum(), observed[-1] - expected[-1])
            expected_with_level = expected[:-1].sum()
            if expected_with_level.round() >= FEWEST_TO_COMPARE and (
                replaced > _RENAMED * counts.total()
                or observed[:-1].sum() < _HARDLY * expected_with_level
            ):
                new = [cell for cell, _ in counts.most_common() if place[cell] < 0]
                absent = [levels[i] for i in np.argsort(-expected[:-1]) if not observed[i]]
                raise InputError(
                    f"{name!r} has {listing(new, 3)}, which the model does not know, and lacks the "
                    f"usual values {listing(filter(None, absent), 3)}. Write the values as they "
                    "were in the training data. If they are really new, empty those cells, or fit "
                    f"again without the column (--ignore {name!r})."
                )

    def encode(self, columns: Columns, extractor: Extractor) -> np.ndarray:
        parts = []
        for (_, cells), levels in zip(columns.items(), self.levels.values(), strict=True):
            place = _positions(cells, levels)
            index = np.array([place[cell] for cell in cells], np.float32)[:, None]
            parts.append(index if len(levels) > _MOST_LISTED else index == np.arange(len(levels)))
        return np.hstack(parts)

    def expand(self, encoded: Any) -> Any:
        parts, start = [], 0
        for count in map(len, self.levels.values()):
            if count > _MOST_LISTED:
                index = encoded[:, start : start + 1]
                place = np.where(index < 0, index, index - _WIDEST * np.floor(index / _WIDEST))
                parts.append((place == np.arange(min(count, _WIDEST), dtype="f")).astype("f"))
            elif count:
                parts.append(encoded[:, start : start + count])
            start += 1 if count > _MOST_LISTED else count
        return np.concatenate(parts, axis=1) if parts else encoded

    def block_widths(self, width: int) -> list[int]:
        return [min(len(levels), _WIDEST) for levels in self.levels.values()]

    def inputs(self) -> list[dict[str, Any]]:
        described: list[dict[str, Any]] = []
        for name, levels in self.levels.items():
            if len(levels) > _MOST_LISTED:
                holds = f"the position of {_SAME} among the levels, or -1"
                described.append({"column": name, "levels": levels, "holds": holds})
            else:
                holds = f"1 if {_SAME} equals the level, else 0"
                described += [{"column": name, "level": level, "holds": holds} for level in levels]
        return described

    def summary(self) -> dict[str, str]:
        return {
            name: f"{len(levels):,} values that occur in at least {FEWEST_ALIKE} rows"
            for name, levels in self.levels.items()
        }

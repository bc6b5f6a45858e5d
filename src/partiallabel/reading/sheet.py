"""A table as read, before anything is known about what its columns mean."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from partiallabel.data.cells import cell_text, parse_literal
from partiallabel.data.names import normalise
from partiallabel.errors import InputError, listing
from partiallabel.reading.options import KNOWN_NAMES, plain, unprefixed
from partiallabel.support import limits

UNNAMED_FIRST = "(first column)"
# This matches a number that shows its decimal mark. 1.234 and 1,234 do not: they may be thousands.
_DECIMAL = re.compile(r"-?(?:0|\d+(?:[.,]\d{3})*(?![.,]\d{3}$))([.,])\d+")
_DECIMAL_ROWS = 100  # Only the first rows are searched for the mark, to keep large files quick.
_EXACT_IN_SINGLE = 1 << 24  # Single precision holds every whole number below this.
# Rounding distorts the gap between values that are fewer representable steps apart.
_CLOSE_STEPS = 8
_MOST_BLUR = 1e-5  # Rounding may blur this share of a column's interquartile range.


@dataclass(frozen=True, eq=False)
class Sheet:
    """A table's named columns. A sheet never changes, so a layout reshapes it into a new one.

    Attributes
    ----------
    columns
        Each is an array of numbers, a matrix with a vector per row, or an object array of text.
        Formats that have lists, dicts and bytes leave them among the text.
    lines
        Each row's number in the file, for messages.
    notes
        What the user should be told about how the file was read.
    short_rows
        The numbers of the rows that ended early.
    separator
        The character between the cells, if the file is CSV.
    index
        The column that was a DataFrame's index.
    across
        The name of a DataFrame's column axis. After a pivot, it says what the columns are.
    class_names
        For a column of class numbers, the names that the file gives them.
    """

    path: Path
    columns: Mapping[str, np.ndarray]
    lines: np.ndarray
    notes: tuple[str, ...] = ()
    short_rows: tuple[int, ...] = ()
    separator: str = ""
    index: str | None = None
    across: str = ""
    class_names: Mapping[str, Sequence[str]] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.lines)

    def where(self, row: int) -> str:
        """Return the file and the row's number in it, as a message starts with them."""
        return f"{self.path}, row {self.lines[row]}"

    def text(self, name: str) -> list[str]:
        """Return a column's cells as a CSV file would hold them."""
        cells: list[Any] = self.columns[name].tolist()
        if set(map(type, cells)) <= {str}:
            return cells
        if self.columns[name].dtype.kind in "iuf" and self.columns[name].ndim == 1:
            distinct, places = np.unique(self.columns[name], return_inverse=True)
            return objects(map(cell_text, distinct.tolist()))[places].tolist()
        return list(map(cell_text, cells))

    def values(self, name: str) -> list[Any]:
        """Return a column's cells, with lists and objects parsed where they were saved as text."""
        return list(map(parse_literal, self.columns[name].tolist()))

    def records(self, *names: str) -> list[dict[str, Any]]:
        """Return each row as a dict of its `values` in the named columns that exist."""
        rows = zip(*map(self.values, present := self.present(*names)), strict=True)
        return [dict(zip(present, row, strict=True)) for row in rows]

    def words(self, name: str) -> set[str]:
        """Return a column's different cells that are not blank, with case and spaces normalised."""
        return set(map(normalise, set(self.text(name)))) - {""}

    def first(self, name: str) -> Any:
        """Return the first of a column's `values` that holds anything, or else None."""
        column = self.columns.get(name, np.empty(0))
        cells = column if column.dtype == object else column[:1].tolist()
        return next(filter(None, map(parse_literal, cells)), None)

    @cached_property
    def _by_plain_name(self) -> dict[str, list[str]]:
        columns = defaultdict(list)
        for column in self.columns:
            columns[plain(column)].append(column)
        return columns

    @cached_property
    def decimal_mark(self) -> str:
        """Return the decimal mark that the first rows show, or "" if they show none or both.

        Columns of ids and labels do not count, since a label such as 1,2 is no number.
        """
        columns = (cells for name, cells in self.columns.items() if plain(name) not in KNOWN_NAMES)
        texts = (
            cell for cells in columns for cell in cells[:_DECIMAL_ROWS] if isinstance(cell, str)
        )
        marks = {number[1] for number in map(_DECIMAL.fullmatch, texts) if number}
        return marks.pop() if len(marks) == 1 and self.separator not in marks else ""

    def present(self, *names: str) -> list[str]:
        """Return the `names` that are columns in exactly that spelling."""
        return [name for name in names if name in self.columns]

    def find(self, names: Iterable[str]) -> list[str]:
        """Return the columns whose `plain` name is among `names`, in the order of `names`."""
        return [column for name in names for column in self._by_plain_name.get(name, ())]

    def optional(self, *names: str) -> list[str]:
        """Return the text of the first column that `find` gives, or else a blank for each row."""
        return next(map(self.text, self.find(names)), [""] * len(self))

    def matching(self, name: str) -> list[str]:
        """Return the columns that a user may mean, forgiving case, spaces and a prefix."""
        if name in self.columns:
            return [name]
        short = (column for column in self.columns if plain(unprefixed(column)) == plain(name))
        return self.find([plain(name)]) or list(short)

    def named(self, name: str, flag: str) -> str:
        """Return the column that the user named with `flag`, or raise an `InputError`."""
        if len(matches := self.matching(name)) != 1:
            raise InputError(
                f"{self.path} has no column {name!r} ({flag}). "
                f"Its columns are {listing(self.columns, 12)}."
            )
        return matches[0]

    def one_of(self, columns: Sequence[str], what: str, flag: str) -> str:
        """Return the only one of `columns`, or ask the user to choose `what` with `flag`."""
        if len(columns) != 1:
            problem = f"several columns could be {what}" if columns else f"no column holds {what}"
            raise InputError(
                f"{self.path}: {problem}. Choose among {listing(columns or self.columns, 12)} "
                f"with {flag}."
            )
        return columns[0]

    def take(self, rows: Sequence[int] | np.ndarray) -> "Sheet":
        columns = {name: values[rows] for name, values in self.columns.items()}
        return replace(self, columns=columns, lines=self.lines[rows])

    def with_columns(
        self, columns: Mapping[str, np.ndarray], without: Iterable[str] = ()
    ) -> "Sheet":
        """Return a sheet that has `columns` added or replaced, and lacks those in `without`."""
        gone = set(without)
        kept = {name: values for name, values in self.columns.items() if name not in gone}
        return replace(self, columns=kept | dict(columns))

    def noting(self, text: str) -> "Sheet":
        """Return a sheet that has one more note for the user."""
        return replace(self, notes=(*self.notes, f"{self.path}: {text}"))

    def all_notes(self) -> list[str]:
        if not self.short_rows:
            return list(self.notes)
        rows = listing(self.short_rows)
        return [
            *self.notes,
            f"{self.path}: rows {rows} end early. Their missing cells were read as empty.",
        ]


def objects(values: Iterable[Any]) -> np.ndarray:
    """Return an array with one entry per value, even where the values are lists."""
    return np.fromiter(values, dtype=object)


def column_of(values: Iterable[Any]) -> np.ndarray:
    """Return typed cells as a sheet's column. All but lists, dicts and bytes become text."""
    return objects(v if isinstance(v, list | dict | bytes) else cell_text(v) for v in values)


def columns_of(records: Sequence[Any], prefix: str = "") -> dict[str, np.ndarray]:
    """Return a column for each key of the records. A record that is no dict has blank cells."""
    records = [record if isinstance(record, dict) else {} for record in records]
    names = dict.fromkeys(name for record in records for name in record)
    if len(names) * len(records) > limits.RECORD_CELLS:
        raise ValueError(
            f"its rows and keys make more than the limit of {limits.RECORD_CELLS:,} cells"
        )
    return {
        prefix + str(name).strip(): column_of(record.get(name) for record in records)
        for name in names
    }


def with_index(sheet: Sheet, name: object, values: np.ndarray) -> Sheet:
    """Put a DataFrame's index first, as saving the frame as CSV does."""
    title = str(name).strip()
    if name is None or title in sheet.columns or re.fullmatch(r"__index_level_\d+__", title):
        title = UNNAMED_FIRST
    return replace(sheet, columns={title: values, **sheet.columns}, index=title)


def checked(sheet: Sheet) -> Sheet:
    """Return the sheet, or raise an `InputError` if it has no rows or a cell is too long."""
    if not len(sheet):
        raise InputError(f"{sheet.path} has no rows. It needs a header and at least one row.")
    for name, values in sheet.columns.items():
        if values.dtype != object or max(map(len, values)) <= limits.CELL_CHARACTERS:
            continue
        for row, cell in enumerate(values):
            long = isinstance(cell, str) and len(cell) > limits.CELL_CHARACTERS
            if long and not cell.startswith("data:image/"):
                raise InputError(
                    f"{sheet.where(row)}: the cell in {name!r} passes the limit of "
                    f"{limits.CELL_CHARACTERS:,} characters. Shorten it."
                )
    return sheet


def narrowed(values: np.ndarray) -> np.ndarray:
    """Return a column in single precision, which halves its size, unless that would blur it.

    Whole numbers must stay exact. Other values may run together only if they differ by a tiny part
    of the column's spread, which holds for an embedding and not for Julian dates.
    """
    if values.dtype == np.float32:
        return values
    levels = np.unique(values[~np.isnan(values)])
    if not len(levels):
        return values.astype(np.float32)
    if np.abs(levels).max() >= _EXACT_IN_SINGLE:
        return values
    steps = np.spacing(np.abs(levels[1:]).astype(np.float32))
    blur = steps[np.diff(levels) < _CLOSE_STEPS * steps].max(initial=0)
    spread = levels[len(levels) * 3 // 4] - levels[len(levels) // 4]
    return values if blur > _MOST_BLUR * spread else values.astype(np.float32)

"""The examples that a model sees: a table of typed columns."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace

import numpy as np

from partiallabel.data.images import Images
from partiallabel.errors import InputError

_ROWS_AT_ONCE = 65536


@dataclass(frozen=True, eq=False)
class Columns:
    """A table's columns of one type.

    Attributes
    ----------
    names : tuple of str
        The columns' names. A vector is the numbers `name[0]`, `name[1]` and so on.
    values : ndarray of shape (rows, columns, ...)
        Numbers are floats, with NaN where one is missing. Images are the items of `Images`. Every
        other type is strings.
    notation : mapping
        For the columns whose file says so, the unit of a number or the order of a date.
    """

    names: tuple[str, ...]
    values: np.ndarray
    notation: Mapping[str, str] = field(default_factory=dict)

    def items(self) -> Iterator[tuple[str, np.ndarray]]:
        return zip(self.names, self.values.swapaxes(0, 1), strict=True)

    def take(self, rows: np.ndarray) -> "Columns":
        return replace(self, values=self.values[rows])


@dataclass(frozen=True, eq=False)
class Table:
    """The examples, as columns grouped by type. A folder of photos is one column of images.

    Attributes
    ----------
    rows : int
        The number of examples.
    by_type : mapping
        The `Columns` of each type that occurs. `table[type]` is empty for any other type.
    reserved : mapping
        The cells of columns that are no features until they have been compared with the labels.
    """

    rows: int
    by_type: Mapping[str, Columns] = field(default_factory=dict)
    reserved: Mapping[str, np.ndarray] = field(default_factory=dict)

    @staticmethod
    def of(column_type: str, values: np.ndarray, name: str | None = None) -> "Table":
        """Return a table of one column, which by default is named after its type."""
        return Table(len(values), {column_type: Columns((name or column_type,), values[:, None])})

    def __len__(self) -> int:
        return self.rows

    def __getitem__(self, column_type: str) -> Columns:
        return self.by_type.get(column_type) or Columns((), np.empty((self.rows, 0), np.float32))

    def take(self, rows: np.ndarray) -> "Table":
        return Table(len(rows), {t: columns.take(rows) for t, columns in self.by_type.items()})

    def beside(self, other: "Table") -> "Table":
        """Return this table with the columns of another table of the same rows."""
        by_type = dict(self.by_type)
        for column_type, right in other.by_type.items():
            left = self[column_type]
            values = np.hstack([left.values, right.values])
            notation = {**left.notation, **right.notation}
            by_type[column_type] = Columns(left.names + right.names, values, notation)
        return replace(self, by_type=by_type)

    @property
    def schema(self) -> dict[str, str]:
        """Return each column's type, by its name."""
        return {name: t for t, columns in self.by_type.items() for name in columns.names}

    @property
    def images(self) -> list[Images]:
        return [Images(items) for _, items in self["image"].items()]


def table_from_array(array: np.ndarray, source: str) -> Table:
    """Return a matrix of numbers as a table with the columns x0, x1 and so on."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"{source}: the features are {array.dtype}, not numbers. Convert them.")
    if array.dtype not in (np.float32, np.float64):
        array = array.astype(np.float32 if array.dtype.itemsize <= 2 else np.float64)
    for start in range(0, len(array), _ROWS_AT_ONCE):
        for row, column in np.argwhere(np.isinf(array[start : start + _ROWS_AT_ONCE]))[:1]:
            raise InputError(
                f"{source}, row {start + row}: column {column} is infinite. Replace it with a "
                "number, or with NaN for a missing value."
            )
    names = tuple(f"x{index}" for index in range(array.shape[1]))
    return Table(len(array), {"number": Columns(names, array)})

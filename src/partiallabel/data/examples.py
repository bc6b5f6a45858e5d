"""The examples that a model sees: images, or a table of numbers, categories and text."""

import hashlib
from dataclasses import dataclass, field

import numpy as np

from partiallabel.data.images import Images
from partiallabel.errors import InputError


@dataclass(frozen=True, eq=False)
class Texts:
    items: np.ndarray

    def __len__(self) -> int:
        return len(self.items)

    def take(self, rows: np.ndarray) -> "Texts":
        return Texts(self.items[rows])

    def digest(self, row: int) -> bytes:
        return hashlib.sha256(self.items[row].encode(errors="replace")).digest()


@dataclass(frozen=True, eq=False)
class Table:
    """`numbers` is (rows, len(names)), with NaN where a value is missing."""

    numbers: np.ndarray
    names: tuple[str, ...]
    categories: dict[str, np.ndarray] = field(default_factory=dict)
    texts: dict[str, np.ndarray] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: np.ndarray) -> "Table":
        return Table(
            self.numbers[rows],
            self.names,
            {name: values[rows] for name, values in self.categories.items()},
            {name: values[rows] for name, values in self.texts.items()},
        )

    @property
    def schema(self) -> dict[str, str]:
        """Each column's kind."""
        return (
            dict.fromkeys(self.names, "number")
            | dict.fromkeys(self.categories, "category")
            | dict.fromkeys(self.texts, "text")
        )


Examples = Images | Table


def table_from_array(array: np.ndarray, source: str) -> Table:
    if array.dtype.kind not in "biuf":
        raise InputError(f"{source}: the features are {array.dtype}, not numbers. Convert them.")
    if array.dtype not in (np.float32, np.float64):
        array = array.astype(np.float32 if array.dtype.itemsize <= 2 else np.float64)
    for start in range(0, len(array), 65536):
        for row, column in np.argwhere(np.isinf(array[start : start + 65536]))[:1]:
            raise InputError(
                f"{source}, row {start + row}: column {column} is infinite. Replace it with a "
                "number, or with NaN for a missing value."
            )
    return Table(array, tuple(f"x{index}" for index in range(array.shape[1])))

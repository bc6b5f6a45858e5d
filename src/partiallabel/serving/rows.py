"""The rows of a request as the `Table` that a model needs.

Cells are read as `predict` reads them in a JSON file, except for images. An image cell holds the
image itself, and never reaches the file reader, which would take a string for a path.
"""

import base64
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np

from partiallabel.data.cells import cell_text
from partiallabel.data.images import pixel_count
from partiallabel.data.table import Columns, Table
from partiallabel.errors import InputError, counted, listing
from partiallabel.features.numbers import whole_name
from partiallabel.reading.columns import read_features, with_elements
from partiallabel.reading.options import ID_NAMES, plain
from partiallabel.reading.sheet import Sheet, checked, column_of, objects
from partiallabel.runs.reading import reading_like
from partiallabel.runs.record import Record
from partiallabel.serving.bodies import Row, TooLargeError

# These bound the work of one request, for which the others wait.
MOST_PIXELS = 64_000_000  # This holds the photo of a 50-megapixel phone.
MOST_CHARACTERS = 1_000_000
_MOST_UNUSED_COLUMNS = 1000
# No number or date has more characters, and parsing one takes time with the square of its length.
_LONGEST_PARSED = 200
_SOURCE = Path("The request")  # Messages name it where they would name a file.
_NUMBER_TYPES = {int, float, type(None)}
_SCALAR_TYPES = {*_NUMBER_TYPES, bool, str}
_DATA_URL = re.compile(r"\Adata:[^,]{0,100};base64,")


class RowReader:
    """The reader of requests for the model of one run.

    Attributes
    ----------
    columns
        The type of each column that a row needs. A vector of numbers is one column.
    vectors
        The names of each vector's elements, by the name of its column.
    """

    def __init__(self, record: Record) -> None:
        assert record.model is not None
        self._schema, self._reading = record.model.schema, reading_like(record)
        self._names = {
            column_type: tuple(name for name, kind in self._schema.items() if kind == column_type)
            for column_type in dict.fromkeys(self._schema.values())
        }
        elements = defaultdict(list)
        for name in self._names.get("number", ()):
            elements[whole_name(name)].append(name)
        self.vectors = {
            whole: names
            for whole, names in elements.items()
            if names == [f"{whole}[{index}]" for index in range(len(names))]
        }
        whole_of = {name: whole for whole, names in self.vectors.items() for name in names}
        self.columns = {whole_of.get(name, name): kind for name, kind in self._schema.items()}
        self._number_columns = [name for name, kind in self.columns.items() if kind == "number"]
        id_column = self._reading.id_column
        self._id_names = (plain(id_column), "id") if id_column else ID_NAMES

    def ids(self, rows: list[Row]) -> list[str]:
        """Return each row's id, or its position if the first row has no column of ids."""
        unused = {plain(name): name for name in rows[0] if name not in self.columns}
        if not (column := next(filter(None, map(unused.get, self._id_names)), None)):
            return list(map(str, range(len(rows))))
        return list(map(cell_text, self._cells(rows, column, "id")))

    def table(self, rows: list[Row], notes: list[str]) -> Table:
        """Return the model's columns, and append to `notes` what the client should know."""
        keys = set[str]().union(*rows)
        if len(keys) > len(self._schema) + _MOST_UNUSED_COLUMNS:
            raise TooLargeError(
                f"The request exceeds the limit of {_MOST_UNUSED_COLUMNS:,} columns that the model "
                "does not use. Leave them out."
            )
        by_type = {}
        if (numbers := self._plain_numbers(rows)) is not None:
            by_type["number"] = Columns(self._names["number"], numbers)
        if wanted := [name for name, kind in self.columns.items() if kind not in by_type]:
            cells = self._wanted_cells(rows, keys, wanted, notes)
            if names := self._names.get("image"):
                by_type["image"] = _images({name: cells.pop(name) for name in names}, notes)
            schema = {name: kind for name, kind in self._schema.items() if kind not in by_type}
            sheet = self._sheet(cells, len(rows))
            by_type |= read_features(sheet, self._reading, set(), notes, schema).by_type
        table = Table(len(rows), {kind: by_type[kind] for kind in self._names})
        if "text" in by_type and sum(map(len, table["text"].values.flat)) > MOST_CHARACTERS:
            raise TooLargeError(
                f"The request's texts exceed the limit of {MOST_CHARACTERS:,} characters. Send "
                "fewer at a time."
            )
        return table

    def _plain_numbers(self, rows: list[Row]) -> np.ndarray | None:
        """Return the columns of numbers, or None unless all their cells are JSON numbers or null.

        That is the usual request, and the file reader would spend ten times as long on it.
        """
        if not self._number_columns or self._reading.missing:
            return None
        cells: list[Any] = []
        try:
            for row in rows:
                for name in self._number_columns:
                    if name not in self.vectors:
                        cells.append(row[name])
                    elif isinstance(row[name], list) and len(row[name]) == len(self.vectors[name]):
                        cells += row[name]
                    else:
                        return None
            if not set(map(type, cells)) <= _NUMBER_TYPES:
                return None
            numbers = np.array(cells, np.float64).reshape(len(rows), -1)
        except (KeyError, OverflowError):
            return None
        return None if np.isinf(numbers).any() else numbers

    def _wanted_cells(
        self, rows: list[Row], keys: set[str], wanted: list[str], notes: list[str]
    ) -> dict[str, list[Any]]:
        """Return the cells of the `wanted` columns, whose keys may differ in case and spaces."""
        header = Sheet(_SOURCE, dict.fromkeys(keys, np.empty(0)), np.empty(0))
        cells = {}
        for name in wanted:
            if len(matches := header.matching(name)) == 1:
                cells[name] = self._cells(rows, matches[0], name)
                if lacking := sum(matches[0] not in row for row in rows):
                    count = counted(lacking, "row lacks", "rows lack")
                    notes.append(f"{_SOURCE}: {count} {name!r}, which counts as missing.")
            elif name in self.vectors and keys >= set(elements := self.vectors[name]):
                cells[name] = [[row.get(element) for element in elements] for row in rows]
            else:
                others = (n for n in wanted if n not in cells and not header.find([plain(n)]))
                raise InputError(
                    f"{_SOURCE} lacks columns that the model needs: "
                    f"{listing(dict.fromkeys([name, *others]))}. Give null for a missing value."
                )
        return cells

    def _cells(self, rows: list[Row], key: str, column: str) -> list[Any]:
        """Return the rows' cells under `key`, and refuse one that `column` cannot hold."""
        cells, kind = [row.get(key) for row in rows], self.columns.get(column)
        takes_lists = column in self.vectors or kind == "category"
        is_parsed = kind in ("number", "date", "duration") and column not in self.vectors
        for number, cell in enumerate(cells):
            values = cell if takes_lists and isinstance(cell, list) else [cell]
            if kind != "image" and not set(map(type, values)) <= _SCALAR_TYPES:
                held = "a file" if isinstance(cell, bytes) else "a nested list or object"
                needed = "a flat list" if column in self.vectors else "a number or a string"
                raise InputError(f"{_SOURCE}, row {number}: {key!r} holds {held}. Give {needed}.")
            if is_parsed and isinstance(cell, str) and len(cell) > _LONGEST_PARSED:
                raise InputError(
                    f"{_SOURCE}, row {number}: {key!r} has {len(cell):,} characters, too many for "
                    f"a {kind}. Correct it, or give null."
                )
        return cells

    def _sheet(self, cells: dict[str, list[Any]], rows: int) -> Sheet:
        """Return the cells as a sheet in which each element of a vector is a column."""
        vectors = {name: names for name, names in self.vectors.items() if name in cells}
        for name, names in vectors.items():
            cells[name] = [[None] * len(names) if c in (None, "") else c for c in cells[name]]
        columns = {name: column_of(column) for name, column in cells.items()}
        sheet, elements = with_elements(checked(Sheet(_SOURCE, columns, np.arange(rows))), vectors)
        for name, names in vectors.items():
            if elements.get(name) != names:
                raise InputError(
                    f"{_SOURCE}: {name!r} needs a list of {len(names):,} numbers in every row."
                )
        return sheet.with_columns({}, without=vectors)


def _file_content(cell: Any) -> bytes:
    """Return the bytes of an upload, of base64 or of a data URL, and none for any other cell."""
    if not isinstance(cell, str):
        return cell if isinstance(cell, bytes) else b""
    try:
        return base64.b64decode("".join(_DATA_URL.sub("", cell).split()), validate=True)
    except ValueError:
        return b""


def _images(cells: dict[str, list[Any]], notes: list[str]) -> Columns:
    """Return columns of image files' bytes, in which "" is a missing image."""
    columns, pixels = [], 0.0
    for name, column in cells.items():
        items = ["" if cell in (None, "") else _file_content(cell) for cell in column]
        for number, item in enumerate(items):
            if (count := pixel_count(item) if isinstance(item, bytes) else 0) is None:
                raise InputError(
                    f"{_SOURCE}, row {number}: {name!r} is not a PNG, JPEG, BMP, GIF, TIFF, WebP "
                    "or PPM image. Upload the file, or give its bytes in base64. The service opens "
                    "no path and no URL."
                )
            if (pixels := pixels + count) > MOST_PIXELS:
                raise TooLargeError(
                    f"{_SOURCE}, row {number}: the images exceed the limit of {MOST_PIXELS:,} "
                    "pixels in a request. Shrink them, or send fewer at a time."
                )
        if missing := items.count(""):
            notes.append(f"{_SOURCE}: {counted(missing, 'row has', 'rows have')} no {name!r}.")
        columns.append(objects(items))
    return Columns(tuple(cells), np.stack(columns, axis=1))

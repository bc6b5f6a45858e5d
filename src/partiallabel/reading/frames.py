"""Examples held in Python values that are not a plain matrix of numbers."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from partiallabel.data.images import is_image_name, pixels_from_array
from partiallabel.data.table import Columns, Table
from partiallabel.errors import InputError, warn
from partiallabel.reading.columns import (
    image_columns,
    is_reserved,
    is_serial,
    kind_of_words,
    read_features,
    with_elements,
)
from partiallabel.reading.options import Reading
from partiallabel.reading.pictures import in_memory, refuse_other_media
from partiallabel.reading.sheet import Sheet, objects
from partiallabel.reading.tables.frame import holds_numbers, series_column


def as_pandas(value: Any) -> Any:
    """A frame or series of polars or Arrow as one of pandas. Anything else as it is."""
    return value.to_pandas() if hasattr(value, "to_pandas") else value


def _column(values: Any) -> np.ndarray:
    if holds_numbers(values):
        return values.to_numpy(float, na_value=np.nan)
    images = in_memory(values) if values.dtype == object and len(values) else None
    return series_column(values) if images is None else images


def _as_matrix(frame: Any, schema: Mapping[str, str] | None) -> Table | None:
    """A frame whose columns are all plain numeric features needs no look at each cell."""
    names, dtypes = list(frame.columns if schema is None else schema), dict(frame.dtypes)
    numeric = names and all(n in dtypes and dtypes[n].kind in "biuf" for n in names)
    if not numeric or set((schema or {}).values()) - {"number"}:
        return None
    numbers = frame[names].to_numpy(float, na_value=np.nan)
    if np.isinf(numbers).any():
        return None
    if schema is None and len(frame):
        empty = np.isnan(numbers).all(axis=0).any()
        if empty or any(map(is_reserved, names)) or any(map(is_serial, numbers.T)):
            return None
    return Table(len(frame), {"number": Columns(tuple(names), numbers)})


def from_frame(frame: Any, schema: Mapping[str, str] | None) -> Table:
    """A DataFrame's features, read as a file's are, or the columns of `schema`.

    Its columns' names are strings. A column of pandas' categorical type is never numbers.
    """
    if (table := _as_matrix(frame, schema)) is not None:
        return table
    columns = {name: _column(values) for name, values in frame.items()}
    sheet = Sheet(Path("X"), columns, np.arange(len(frame)))
    images = image_columns(sheet, Reading(), set())
    if schema is not None:
        return read_features(sheet, Reading(), set(), [], schema, images)
    declared, notes = {}, list[str]()
    for name in (n for n in columns if n not in images and columns[n].dtype == object):
        first = sheet.first(name)
        if isinstance(first, str) and is_image_name(first):
            warn(f"X[{name!r}] names images that were not found.")
        elif isinstance(first, list) and isinstance(first[0], int | float):
            if not with_elements(sheet, [name])[1]:
                raise InputError(f"The lists in X[{name!r}] differ in length. Pad or drop them.")
        elif str(frame[name].dtype) == "category":
            refuse_other_media(sheet, name, even_if_absent=False)
            declared[name] = kind_of_words(name, sheet.text(name)) or "category"
    table = read_features(sheet, Reading(), set(), notes, None, images, declared)
    if len(columns) == 1 and not (table.schema or table.reserved) and sheet.first(*columns):
        return Table.of("text", objects(sheet.text(*columns)), *columns)
    for note in notes:
        warn(note)
    return table


def from_sequence(values: Any, schema: Mapping[str, str] | None) -> Table | None:
    """An array of images, or a sequence of images, their files or texts. None for anything else."""
    if getattr(values, "ndim", 0) == 4:
        return Table.of("image", pixels_from_array(np.asarray(values), "X"))
    flat = isinstance(values, list | tuple) or getattr(values, "ndim", 0) == 1
    if not flat or hasattr(values, "nnz") or not len(values):
        return None
    if all(isinstance(value, bytes) for value in values):
        return Table.of("image", objects(values))
    if (images := in_memory(values)) is not None:
        return Table.of("image", images)
    if not all(isinstance(v, str | Path | None) or str(v) in ("nan", "<NA>") for v in values):
        return None
    items = objects(str(value) if isinstance(value, str | Path) else "" for value in values)
    if any(items) and all(map(is_image_name, filter(None, items))):
        return Table.of("image", items)
    if schema is None:
        sheet = Sheet(Path("X"), {"X": items}, np.arange(len(items)))
        refuse_other_media(sheet, "X", even_if_absent=True)
    name, kind = next(iter((schema or {"text": "text"}).items()))
    return Table.of("text" if kind in ("number", "image") else kind, items, name)

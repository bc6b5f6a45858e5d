"""The classifier's `X` where it is no plain matrix: a DataFrame, images or texts."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from partiallabel.data.images import is_image_name, pixels_from_array
from partiallabel.data.table import Columns, Table
from partiallabel.errors import InputError, warn
from partiallabel.features import FEATURISERS
from partiallabel.reading.columns import (
    image_columns,
    is_reserved,
    is_serial,
    kind_of_words,
    read_features,
    stack_numbers,
    with_elements,
)
from partiallabel.reading.options import Reading, plain
from partiallabel.reading.pictures import FILE_PROPERTIES, in_memory, refuse_other_media
from partiallabel.reading.sheet import Sheet, objects
from partiallabel.reading.tables.frame import holds_numbers, series_column


def as_pandas(value: Any) -> Any:
    """Convert a frame or series of polars or Arrow to pandas, and return anything else as it is."""
    return value.to_pandas() if hasattr(value, "to_pandas") else value


def from_frame(frame: Any, schema: Mapping[str, str] | None) -> Table:
    """Return the features of a pandas frame whose columns are named by strings.

    Columns of numbers, booleans and datetimes are taken as they are. The others are read as a
    file's are. At prediction, `schema` names the columns that the model needs, and their types.
    """
    repeated = frame.columns[frame.columns.duplicated()]
    if repeated := [name for name in repeated if schema is None or name in schema]:
        raise InputError(f"X has two columns called {repeated[0]!r}. Rename one.")
    typed = _typed_columns(frame, schema)
    names, taken = list(frame.columns if schema is None else schema), typed.schema
    if taken and len(taken) == len(names):
        return typed
    needed = schema and {name: kind for name, kind in schema.items() if name not in taken}
    table = _read_as_a_file(frame.drop(columns=list(taken)), needed, bool(taken)).beside(typed)

    # The columns of each type go back into the order of the frame, or of the model. The
    # elements of a vector, such as `v[0]`, take the place of `v`.
    place, by_type = {name: index for index, name in enumerate(names)}, {}
    for kind in filter(table.by_type.get, FEATURISERS):
        columns = dict(table[kind].items())
        order = sorted(
            columns, key=lambda name: place[name if name in place else name.rpartition("[")[0]]
        )
        values = [columns[name] for name in order]
        stacked = stack_numbers(values, len(frame)) if kind == "number" else np.stack(values, 1)
        by_type[kind] = Columns(tuple(order), stacked, table[kind].notation)
    return replace(table, by_type=by_type)


def _typed_columns(frame: Any, schema: Mapping[str, str] | None) -> Table:
    """Return the columns whose dtype says what they are, and of which nothing is in doubt.

    In doubt are those that may be no features: running numbers, empty columns, and columns named
    like ids, labels or a photo's size. The reader decides on them as it does for a file.
    """
    dtypes = dict(frame.dtypes)

    def is_wanted(name: str, kind: str) -> bool:
        if schema is None:
            return not (is_reserved(name) or plain(name) in FILE_PROPERTIES)
        return schema[name] == kind and name in dtypes

    names = list(dtypes if schema is None else schema)
    numeric = [
        name
        for name in names
        if is_wanted(name, "number") and (dtypes[name].kind in "biuf" or holds_numbers(frame[name]))
    ]
    numbers = frame[numeric].to_numpy(float, na_value=np.nan)
    clear = ~np.isinf(numbers).any(axis=0)  # The reader refuses an infinity, and names its row.
    if schema is None and len(frame):
        clear &= ~(np.isnan(numbers).all(axis=0) | np.fromiter(map(is_serial, numbers.T), bool))
    by_type = {}
    if clear.any():
        numbers = numbers if clear.all() else numbers[:, clear]
        by_type["number"] = Columns(tuple(compress(numeric, clear)), numbers)
    dates = [name for name in names if is_wanted(name, "date") and dtypes[name].kind == "M"]
    if dates := [name for name in dates if frame[name].notna().any()]:
        # A table holds a date as text. In ISO 8601, the order of day and month is beyond doubt.
        cells = np.stack([series_column(frame[name]) for name in dates], axis=1)
        by_type["date"] = Columns(tuple(dates), cells)
    return Table(len(frame), by_type)


def _cells(series: Any) -> np.ndarray:
    if holds_numbers(series):
        return series.to_numpy(float, na_value=np.nan)
    images = in_memory(series) if series.dtype == object and len(series) else None
    return series_column(series) if images is None else images


def _read_as_a_file(
    frame: Any, schema: Mapping[str, str] | None, has_other_features: bool
) -> Table:
    """Read the columns by their cells. One of pandas' categorical type is never numbers."""
    columns = {name: _cells(series) for name, series in frame.items()}
    sheet = Sheet(Path("X"), columns, np.arange(len(frame)))
    images = image_columns(sheet, Reading(), set())
    if schema is not None:
        return read_features(sheet, Reading(), set(), [], schema, images)
    declared, notes = {}, list[str]()
    for name in (n for n in columns if n not in images and columns[n].dtype == object):
        first = sheet.first(name)
        if isinstance(first, str) and is_image_name(first):
            warn(
                f"X[{name!r}] names images that were not found, so no image is read. Give paths "
                "that are absolute, or that start from the working directory."
            )
        elif isinstance(first, list) and isinstance(first[0], int | float):
            if not with_elements(sheet, [name])[1]:
                raise InputError(f"The lists in X[{name!r}] differ in length. Pad or drop them.")
        elif str(frame[name].dtype) == "category":
            refuse_other_media(sheet, name, even_if_absent=False)
            declared[name] = kind_of_words(name, sheet.text(name)) or "category"
    table = read_features(
        sheet,
        Reading(),
        set(),
        notes,
        None,
        images,
        declared,
        has_other_features=has_other_features,
    )
    has_features = has_other_features or table.schema or table.reserved
    if len(columns) == 1 and not has_features and sheet.first(*columns):
        return Table.of("text", objects(sheet.text(*columns)), *columns)
    for note in notes:
        warn(note)
    return table


def from_sequence(values: Any, schema: Mapping[str, str] | None) -> Table | None:
    """Return an array of images, or a list of images, files or texts, as a table, or else None."""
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

"""A DataFrame of pandas or polars as a sheet. Neither is imported: the frame brings its own."""

from dataclasses import replace
from decimal import Decimal
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from partiallabel.data.cells import cell_text
from partiallabel.errors import InputError
from partiallabel.reading.options import PERSON_NAMES, WORKER_NAMES, plain
from partiallabel.reading.sheet import Sheet, checked, column_of, with_index


def is_frame(value: Any) -> bool:
    return hasattr(value, "columns") and (hasattr(value, "iloc") or hasattr(value, "to_arrow"))


def plain_value(value: Any) -> Any:
    """Return a collection as a list, and a NumPy scalar as Python's."""
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    return list(value) if isinstance(value, tuple) else value


def series_column(series: Any) -> np.ndarray:
    """Return a pandas column as a sheet's column: numbers, a matrix of vectors, or cells."""
    if series.dtype.kind == "f" and isinstance(series.dtype, np.dtype):
        return series.to_numpy()
    absent = np.asarray(series.isna())
    if series.dtype.kind in "iu" and not absent.any():
        return np.asarray(series.to_numpy())
    cells: list[Any] = [
        None if gap else cell for cell, gap in zip(series.tolist(), absent, strict=True)
    ]
    kinds = set(map(type, cells)) - {type(None)}
    if kinds == {np.ndarray} and not absent.any() and len({cell.shape for cell in cells}) == 1:
        if cells[0].dtype.kind == "f" and cells[0].ndim == 1:
            return np.stack(cells)
    if kinds <= {str}:
        return column_of(cells)
    return column_of(map(plain_value, cells))


def holds_numbers(series: Any) -> bool:
    """Return whether a pandas column holds numbers, even as objects or decimals."""
    if series.dtype.kind in "biuf":
        return True
    kinds = set(map(type, series.dropna())) if str(series.dtype) != "category" else set()
    return bool(kinds) and all(issubclass(kind, Real | Decimal) for kind in kinds)


def index_names_rows(frame: Any) -> bool:
    """Return whether it takes all levels of an index to name a row, and none is an annotator."""
    levels = [frame.index.get_level_values(level) for level in range(frame.index.nlevels)]
    return frame.index.is_unique and not any(
        level.is_unique or plain(str(level.name)) in (*WORKER_NAMES, *PERSON_NAMES)
        for level in levels
    )


def from_frame(frame: Any, source: str) -> Sheet:
    """Return a frame as a sheet. Messages call it `source`, and count its rows from 0."""
    if hasattr(frame, "iloc"):
        # A pivot without `values` names each column ("label", worker).
        names = list(map(cell_text, frame.columns.get_level_values(-1)))
        columns = [series_column(values) for _, values in frame.items()]
    else:
        from partiallabel.reading.tables.arrow import to_column

        names, columns = frame.columns, list(map(to_column, frame.to_arrow().columns))
    if len(set(names)) < len(names):
        raise InputError(f"{source}: two columns have the same name. Rename one.")
    sheet = Sheet(Path(source), dict(zip(names, columns, strict=True)), np.arange(len(frame)))
    if hasattr(frame, "iloc"):
        sheet = replace(sheet, across=str(frame.columns.names[-1] or ""))
        if index_names_rows(frame):
            return checked(with_index(sheet, "id", column_of(frame.index)))
        for level in reversed(range(frame.index.nlevels)):
            index = frame.index.get_level_values(level)
            values = series_column(index)
            if index.name is not None or not np.array_equal(values, sheet.lines):
                sheet = with_index(sheet, index.name, values)
    return checked(sheet)

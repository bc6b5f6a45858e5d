"""Columns through Arrow: those of Parquet and polars, and the numbers of a large CSV file.

Numbers go through Arrow's tensors. An array's own `to_numpy` imports pandas, which costs `inspect`
0.5 s on two cores of an Intel Xeon at 2.0 GHz.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import filterfalse
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import compute, csv

from partiallabel.data.cells import NUMBER
from partiallabel.reading.options import MISSING_NUMBERS
from partiallabel.reading.sheet import column_of, narrowed, objects
from partiallabel.reading.tables.text import TextFile, open_file

_BLANKS = [*{f(mark) for mark in MISSING_NUMBERS for f in (str, str.upper, str.title)}, "NaN"]


def _is_list(kind: Any) -> bool:
    tests = (pa.types.is_list, pa.types.is_large_list, pa.types.is_fixed_size_list)
    return any(test(kind) for test in tests)


def to_numbers(array: Any) -> np.ndarray:
    """Return an array of numbers in NumPy, with NaN for each null."""
    batch = pa.record_batch([array], ["numbers"])
    return np.array(batch.to_tensor(null_to_nan=array.null_count > 0))[:, 0]


def to_column(array: Any) -> np.ndarray:
    """Return an array as a sheet's column: numbers, a matrix of vectors, or objects."""
    if isinstance(array, pa.ChunkedArray):
        array = array.combine_chunks()
    kind = array.type
    if array.null_count == len(array):
        return objects([""] * len(array))
    if pa.types.is_floating(kind) or (pa.types.is_integer(kind) and not array.null_count):
        return to_numbers(array)
    if pa.types.is_dictionary(kind):  # Each distinct cell is stored once.
        cells = column_of([*array.dictionary.to_pylist(), ""])
        return cells[np.nan_to_num(to_numbers(array.indices), nan=-1).astype(int)]
    if _is_list(kind) and pa.types.is_floating(kind.value_type):
        lengths = to_numbers(compute.list_value_length(array))
        if (width := int(np.nanmax(lengths))) == np.nanmin(lengths) > 0:
            numbers = to_numbers(array.flatten()).reshape(-1, width)
            if not array.null_count:
                return numbers
            matrix = np.full((len(array), width), np.nan, numbers.dtype)
            matrix[lengths == width] = numbers
            return matrix
    return column_of(array.to_pylist())


def expanded_bytes(array: Any) -> int:
    """Return the array's size once every repeated string is written out."""
    kind = array.type
    if pa.types.is_dictionary(kind) and array.null_count < len(array):
        return int(compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py())
    if _is_list(kind) or pa.types.is_map(kind):
        return expanded_bytes(array.values)
    if pa.types.is_struct(kind):
        return sum(map(expanded_bytes, array.flatten()))
    return int(array.nbytes)


def read_numbers(
    file: TextFile,
    separator: str,
    quotes: bool,
    line: int,
    columns: Sequence[int],
    header: Sequence[str],
) -> dict[int, np.ndarray]:
    """Parse a CSV file's columns of numbers, so that they never become Python objects.

    The result has those of `columns` that hold only numbers, with an entry for each record from
    `line` on. Arrow takes only rows of one length, so for any other file the result is empty.
    """
    parts: dict[int, list[np.ndarray]] = {column: [] for column in columns}
    names = [f"f{column}" for column in columns]
    options = (
        csv.ReadOptions(
            block_size=4 << 20,
            skip_rows=line - 1,
            autogenerate_column_names=True,
            encoding=file.encoding,
        ),
        csv.ParseOptions(
            delimiter=separator,
            quote_char=quotes and '"',
            newlines_in_values=True,
            ignore_empty_lines=False,
        ),
        csv.ConvertOptions(
            include_columns=names,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[*_BLANKS, *filterfalse(NUMBER.fullmatch, header)],  # A header may recur.
            strings_can_be_null=True,
        ),
    )
    with suppress(ValueError, KeyError), open_file(file.path) as source:
        for batch in csv.open_csv(source, *options):
            for column in list(parts):
                try:
                    cells = compute.utf8_trim_whitespace(batch[f"f{column}"])
                    parts[column].append(to_numbers(cells.cast(pa.float64())))
                except pa.ArrowInvalid:  # A column with a word is left to be read as text.
                    del parts[column]
        return {column: narrowed(np.concatenate(parts.pop(column))) for column in list(parts)}
    return {}

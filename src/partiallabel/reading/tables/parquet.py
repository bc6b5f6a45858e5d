"""Parquet, with the index that pandas and the class names that Hugging Face keep beside it."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from partiallabel.errors import InputError
from partiallabel.reading.options import Reading
from partiallabel.reading.sheet import Sheet, checked, with_index
from partiallabel.reading.tables import check_expansion

KIND = "Parquet"
SUFFIXES = (".parquet", ".pq")


def _measured(path: Path, column: str, size: int, *, as_dictionary: bool) -> int:
    """Return `size` plus a column's unpacked size. Read it in pieces, and stop at the limit."""
    from pyarrow import parquet

    from partiallabel.reading.tables.arrow import expanded_bytes

    with parquet.ParquetFile(path, read_dictionary=[column] if as_dictionary else None) as file:
        for group in range(file.num_row_groups):
            for batch in file.iter_batches(4096 if as_dictionary else 64, [group], [column]):
                size += sum(map(expanded_bytes, batch.columns))
                check_expansion(path, size)
    return size


def _open(path: Path) -> Any:
    """Open the file, once it is known not to expand past the limit."""
    from pyarrow import parquet

    # `row_group(i).column(j)` has sizes too, but aborts the process if the file is damaged.
    metadata = parquet.read_metadata(path)
    groups = list(map(metadata.row_group, range(metadata.num_row_groups)))
    leaves = list(map(metadata.schema.column, range(metadata.num_columns)))
    size = sum(group.num_rows for group in groups) * sum(max(4, leaf.length) for leaf in leaves)
    check_expansion(path, max(size, sum(group.total_byte_size for group in groups)))
    # A string that is stored once may stand in every row, and only the rows say how often.
    shared = []
    for leaf in leaves:
        if leaf.physical_type == "BYTE_ARRAY" or leaf.max_repetition_level:
            try:
                size = _measured(path, leaf.path, size, as_dictionary=True)
                shared.append(leaf.path)
            except OSError:  # Arrow makes no dictionary of delta-encoded strings.
                size = _measured(path, leaf.path, size, as_dictionary=False)
    return parquet.ParquetFile(path, read_dictionary=shared, page_checksum_verification=True)


def _with_index(sheet: Sheet, pandas: dict[str, Any]) -> Sheet:
    match pandas.get("index_columns"):
        case [str(name)] if name in sheet.columns:
            return with_index(sheet.with_columns({}, [name]), name, sheet.columns[name])
        case [{"name": name, "start": int(start), "stop": int(stop), "step": int(step)}]:
            # pandas stores no column for a range. The plain one says no more than positions do.
            if len(range(start, stop, step)) == len(sheet) and (name, start, step) != (None, 0, 1):
                return with_index(sheet, name, np.arange(start, stop, step))
    unnamed = [name for name in sheet.columns if name.startswith("__index_level_")]
    return sheet.with_columns({}, unnamed)


def _class_names(feature: Any) -> list[str] | None:
    """Return the names of Hugging Face's ClassLabel, or of a list of them."""
    match feature:
        case {"names": list(names)}:
            return list(map(str, names))
        case {"feature": inner} | [inner]:
            return _class_names(inner)
    return None


def read(path: Path, reading: Reading) -> Sheet:
    import pyarrow as pa

    from partiallabel.reading.tables.arrow import to_column

    columns: dict[str, np.ndarray] = {}
    with _open(path) as file:
        count, schema = file.metadata.num_rows, file.schema_arrow
        if len(set(schema.names)) < len(schema.names):
            raise InputError(f"{path}: two columns have the same name. Rename one.")
        for name in schema.names:
            # By row group, because Arrow cannot join the dictionaries of nested columns.
            groups = [file.read_row_group(i, [name]) for i in range(file.num_row_groups)]
            chunks = [chunk for group in groups for chunk in group[name].chunks]
            columns[name.strip()] = to_column(pa.chunked_array(chunks, schema.field(name).type))
    stored = schema.metadata or {}
    features = json.loads(stored.get(b"huggingface", "{}")).get("info", {}).get("features", {})
    names = {name: _class_names(feature) for name, feature in features.items()}
    sheet = Sheet(
        path, columns, np.arange(count) + 1, class_names={c: n for c, n in names.items() if n}
    )
    return checked(_with_index(sheet, json.loads(stored.get(b"pandas", "{}"))))

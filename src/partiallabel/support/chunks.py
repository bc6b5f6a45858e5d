"""Taking rows of arrays: in chunks that bound the memory, or by indices that ONNX can trace."""

from collections.abc import Iterator
from typing import Any

import numpy as np

_MOST_CELLS = 1_000_000  # A piece then takes a few megabytes, and the loop over them costs little.


def row_chunks(rows: int, width: float) -> Iterator[np.ndarray]:
    """Yield the indices below `rows`, in pieces of about a million cells at `width` cells a row."""
    size = max(int(_MOST_CELLS / width), 1)
    return (np.arange(start, min(start + size, rows)) for start in range(0, rows, size))


def look_up(table: np.ndarray, indices: Any) -> Any:
    """Return `table[indices]`, also for traced indices, to which NumPy would not hand the call."""
    if isinstance(indices, np.ndarray):
        return table.take(indices, axis=0)
    return indices.graph.node("Gather", [table, indices], table[indices.example])

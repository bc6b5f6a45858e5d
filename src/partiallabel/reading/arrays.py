"""NumPy and MATLAB files. Nothing in them is ever unpickled."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import issparse

from partiallabel.data.cells import cell_text
from partiallabel.data.images import pixels_from_array
from partiallabel.data.labels import Labels, positions
from partiallabel.data.table import Table, table_from_array
from partiallabel.errors import InputError, listing
from partiallabel.reading.ids import first_repeat
from partiallabel.reading.matrices import as_labels
from partiallabel.reading.options import TRUTH_NAMES, Reading, plain
from partiallabel.reading.tables import check_expansion, opening

SUFFIXES = (".npz", ".npy", ".mat")
_EXAMPLES = ("x", "data", "features", "images", "embeddings", "arr0")
_SINGLE_LABELS = ("y", "labels", "label")
_LABELS = ("candidates", "partialtarget", "ptarget", "votes", *_SINGLE_LABELS)


@dataclass
class Arrays:
    """The named arrays of one file."""

    path: Path
    arrays: dict[str, Any]

    def find(self, names: tuple[str, ...], chosen: str | None = None) -> str | None:
        """Return the key that the user has `chosen`, or else the first that is among `names`."""
        if chosen and chosen not in self.arrays:
            raise InputError(f"{self.path} has no array {chosen!r}, only {listing(self.arrays)}.")
        return chosen or next(
            (key for name in names for key in self.arrays if plain(key) == name), None
        )

    def examples(self) -> Table:
        """Return the examples as texts, images or numbers, by the array's type and shape."""
        key = self.find(_EXAMPLES)
        if key is None:
            raise InputError(
                f"{self.path} holds the arrays {listing(self.arrays)}, and none is named as the "
                "examples. Save the examples under the name 'x'."
            )
        array = self.arrays[key]
        if issparse(array):
            check_expansion(self.path, int(array.shape[0]) * int(array.shape[1]))
            array = array.toarray()
        if array.ndim == 0 or array.size == 0:
            raise InputError(f"{self.path}: {key!r} is empty. It needs a row per example.")
        if array.ndim == 1 and array.dtype.kind == "U":
            return Table.of("text", array.astype(object))
        if array.ndim > 2 and array.dtype.kind in "biuf":
            return Table.of("image", pixels_from_array(array, str(self.path)))
        return table_from_array(array.reshape(len(array), -1), str(self.path))

    def texts(self, key: str | None, count: int) -> list[str] | None:
        """Return an array's `count` entries as text, or None without a `key`."""
        if key is None:
            return None
        values = self.arrays[key].ravel().tolist()
        if len(values) != count:
            raise InputError(
                f"{self.path}: {key!r} has {len(values)} entries for {count} rows. It needs one "
                "entry per example."
            )
        return [
            cell_text(v.decode(errors="replace") if isinstance(v, bytes) else v) for v in values
        ]

    def ids(self, reading: Reading, count: int) -> list[str] | None:
        chosen = reading.id_column if reading.id_column in self.arrays else None
        ids = self.texts(self.find(("id", "ids"), chosen), count)
        if ids and (repeat := first_repeat(ids)):
            raise InputError(
                f"{self.path}, row {repeat[1]}: id {ids[repeat[1]]!r} is also in row {repeat[0]}. "
                "Give each row its own id."
            )
        return ids

    def labels(self, reading: Reading, count: int, *, truth: bool) -> Labels | None:
        """Return the file's labels, if it has any. With `truth`, true labels come first."""
        names = (*TRUTH_NAMES, *_SINGLE_LABELS, *_LABELS) if truth else _LABELS
        if (key := self.find(names, reading.label_column)) is None:
            return None
        array = self.arrays[key]
        if array.ndim == 2 and array.shape[1] == count and self.path.suffix.lower() == ".mat":
            array = array.T  # The field's benchmarks store a row per class.
        if array.shape[:1] != (count,):
            raise InputError(
                f"{self.path}: {key!r} has shape {array.shape} for {count} rows. It needs one row "
                "per example."
            )
        classes = self.arrays.get("classes")
        numbered = array.ndim == 1 and array.dtype.kind in "iu"
        if classes is not None and numbered and classes.dtype.kind == "U":
            if array.max() >= len(classes):
                raise InputError(
                    f"{self.path}: {key!r} holds {array.max()}, but 'classes' has {len(classes)} "
                    "names. Number the classes from 0."
                )
            array = [{str(classes[index])} if index >= 0 else set() for index in array]
        elif array.ndim == 1 and array.dtype.kind in "US":
            cells = self.texts(key, count) or []
            array = [set(cell.split(reading.separator or "|")) - {""} for cell in cells]
        elif array.ndim == 1 and array.dtype.kind == "f":
            array = [{int(v) if v.is_integer() else v} if v == v else set() for v in array.tolist()]
        labels, _ = as_labels(array, classes, f"{self.path}: {key!r}")
        return replace(labels, ids=self.ids(reading, count) or positions(count))


def read_arrays(path: Path) -> Arrays:
    suffix = path.suffix.lower()
    with opening(path, f"a {suffix} file of plain numbers or text"):
        if suffix == ".npy":
            # Mapping checks the header's claim against the file's size before anything is read.
            return Arrays(path, {"x": np.asarray(np.load(path, mmap_mode="c", allow_pickle=False))})
        if suffix == ".npz":
            check_expansion(path)
            with np.load(path, allow_pickle=False) as archive:
                return Arrays(path, dict(archive))
        from scipy.io import loadmat, whosmat

        dense = [shape for _, shape, kind in whosmat(path) if kind != "sparse"]
        check_expansion(path, sum(int(np.prod(shape, dtype=float)) for shape in dense))
        arrays = {k: v for k, v in loadmat(path).items() if not k.startswith("__")}
        for array in filter(issparse, arrays.values()):
            array.tocsc().check_format()
        return Arrays(path, arrays)

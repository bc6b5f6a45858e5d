"""Labels held in Python values: lists of sets, 0/1 or count matrices, plain labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from partiallabel.data.cells import cell_text
from partiallabel.data.labels import Labels, Votes, as_tags, positions
from partiallabel.errors import InputError, listing
from partiallabel.reading.class_names import check_class_count, in_order

COLLECTIONS = (set, frozenset, list, tuple, np.ndarray)


def from_matrix(matrix: Any, classes: Sequence[str], source: str) -> Labels:
    """Read rows of 0 and 1 as candidate sets. Any other entry makes the matrix vote counts."""
    check_class_count(matrix.shape[1], source)
    if len(classes) != matrix.shape[1] or len(set(classes)) < len(classes):
        raise InputError(
            f"{source} has {matrix.shape[1]} columns, so it needs as many distinct class names, "
            f"not {listing(classes)}."
        )
    if matrix.dtype.kind not in "biuf":
        raise InputError(f"{source} must hold 0/1 or vote counts, not {matrix.dtype}.")
    counts = csr_array(
        matrix.astype(np.float32) if matrix.dtype == np.float16 else matrix, copy=True
    )
    counts.sum_duplicates()
    counts.eliminate_zeros()
    for entry in np.flatnonzero(~np.isfinite(counts.data) | (counts.data < 0))[:1]:
        row = np.searchsorted(counts.indptr, entry, side="right") - 1
        raise InputError(
            f"{source}, row {row}: {counts.data[entry]} is not 0, 1 or a vote count. Correct it."
        )
    votes = None
    if (counts.data != 1).any():
        entries = counts.tocoo()
        votes = Votes(entries.row, entries.col, entries.data.astype(float), entries.row * 0)
    return Labels(positions(matrix.shape[0]), tuple(classes), counts.astype(bool), votes)


def from_votes(matrix: np.ndarray) -> Labels:
    """Read a matrix with a column per annotator, in which NaN, None and "" are gaps."""
    cells = ["" if is_missing(value) else cell_text(value) for value in matrix.ravel().tolist()]
    classes = in_order(set(cells) - {""})
    check_class_count(len(classes), "The votes")
    column = {name: index for index, name in enumerate(classes)}
    answers = np.array([column.get(cell, -1) for cell in cells], np.int32).reshape(matrix.shape)
    row, who = np.nonzero(answers >= 0)
    label, people = answers[row, who], tuple(positions(matrix.shape[1]))
    candidates = csr_array((np.ones(len(row), bool), (row, label)), (len(matrix), len(classes)))
    votes = Votes(row, label, np.ones(len(row)), who, people)
    return Labels(positions(len(matrix)), classes, candidates, votes)


def is_missing(value: Any) -> bool:
    """Return whether a Python value is None, NaN or pandas' NA."""
    if isinstance(value, COLLECTIONS):
        return False
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _from_sets(items: Sequence[Any], classes: Any, source: str) -> tuple[Labels, np.ndarray]:
    sets = [
        set(item) if isinstance(item, COLLECTIONS) else set() if is_missing(item) else {item}
        for item in items
    ]
    sets = [members - {""} for members in sets]
    seen = set().union(*sets)
    if any(isinstance(v, float | np.floating) and not float(v).is_integer() for v in seen):
        raise InputError(f"Unknown label type in {source}: continuous values are not classes.")
    try:
        values = sorted(seen) if classes is None else list(classes)
        if not any(isinstance(item, COLLECTIONS) for item in items):
            values.sort()  # scikit-learn's scorers of plain labels take the columns to be sorted.
    except TypeError:
        raise InputError(f"{source} mixes text and numbers as classes. Use one kind.") from None
    if unknown := seen - set(values):
        raise InputError(
            f"{source} holds {listing(unknown)}, which `classes` lacks. Add them to `classes`, or "
            "correct the labels."
        )
    column = {value: index for index, value in enumerate(values)}
    indices = np.array([column[value] for members in sets for value in members], dtype=np.int32)
    bounds = np.cumsum([0, *map(len, sets)])
    matrix = csr_array((np.ones(len(indices), bool), indices, bounds), (len(sets), len(values)))
    return from_matrix(matrix, [str(value) for value in values], source), np.array(values)


def as_labels(
    y: Any, classes: Any = None, source: str = "y", *, columns: Any = None
) -> tuple[Labels, np.ndarray]:
    """Return `y` as `Labels`, and the classes as the caller's own values, in the same order.

    `columns` names the columns of a matrix only if nothing else does.
    """
    if isinstance(y, Labels):
        return y, np.array(y.classes)
    if hasattr(y, "columns") and y.shape[1] > 1:
        if classes is not None and set(classes) == set(y.columns):
            y = y[list(classes)]
        classes = list(y.columns) if classes is None else classes
        try:
            y = y.to_numpy(dtype=float)
        except (TypeError, ValueError):
            raise InputError(
                f"{source}: a DataFrame must hold a count per class, but some cells are not "
                "numbers. For any other layout, pass it through read_labels first."
            ) from None
    if isinstance(y, list | tuple):
        y = _from_list(y, source)
    if not issparse(y):
        y = np.asarray(y)
        if y.ndim == 2 and y.shape[1] == 1:
            y = y[:, 0]
        if y.ndim == 1 or (y.ndim == 2 and y.dtype.kind in "US"):
            labels, values = _from_sets(y.tolist(), classes, source)
            keep_type = y.dtype.kind in "biuf" and classes is None
            return labels, values.astype(y.dtype) if keep_type else values
    if y.ndim != 2:
        raise InputError(f"{source} must have one entry or one row per example.")
    classes = columns if classes is None else classes
    values = np.arange(y.shape[1]) if classes is None else np.array(list(classes))
    return from_matrix(y, [str(value) for value in values], source), values


def as_tag_labels(
    y: Any, classes: Any = None, source: str = "y", *, columns: Any = None
) -> tuple[Labels, np.ndarray]:
    """Return a list of sets or a 0/1 matrix as labels of tags, and the tags as the caller's values.

    None in place of a set is an unlabelled row. In a matrix, NaN and -1 say nothing of that tag.
    """
    if isinstance(y, Labels):
        return y, np.array(y.classes)
    if hasattr(y, "columns") and (y.shape[1] > 1 or y.dtypes.iloc[0].kind in "biuf"):
        y = y[list(classes)] if classes is not None and set(classes) == set(y.columns) else y
        classes = list(y.columns) if classes is None else classes
        y = y.to_numpy(float, na_value=np.nan)
    elif isinstance(y, list | tuple):
        are_rows = all(isinstance(row, list | tuple | np.ndarray) for row in y)
        is_matrix = are_rows and len(set(map(len, y))) == 1 and len(y[0]) > 0
        is_matrix = is_matrix and all(is_missing(c) or c in (-1, 0, 1) for row in y for c in row)
        y = np.array(y, float) if is_matrix else np.fromiter(y, object, len(y))
    y = y if issparse(y) else np.asarray(y)
    if y.ndim == 2 and (y.shape[1] > 1 or y.dtype.kind in "biuf") and y.dtype.kind not in "US":
        if y.dtype == object:
            raise InputError(f"{source} must hold 0 and 1, or a set of tags for each row.")
        is_signed = not issparse(y) and (y == -1).any() and not (y == 0).any()  # -1 is then absent.
        unasked = None if issparse(y) else (y != y) | ((y == -1) & (not is_signed))
        y = y if issparse(y) else np.where((y != y) | (y == -1), 0, y)
        classes = columns if classes is None else classes
        values = np.arange(y.shape[1]) if classes is None else np.array(list(classes))
        labels = from_matrix(y, [str(value) for value in values], source)
        if labels.votes:
            raise InputError(f"{source} has numbers other than 0 and 1. Give 1 for each tag.")
    else:
        labels, values = as_labels(y, classes, source)
        gaps = np.fromiter(map(is_missing, y.reshape(len(y), -1)[:, 0]), bool)
        has_sets = any(isinstance(item, COLLECTIONS) for item in y.flat)
        unasked = (gaps & has_sets)[:, None].repeat(len(labels.classes), axis=1)
    check_class_count(len(labels.classes), source, tags=True)
    return as_tags(labels, unasked), values


def _from_list(y: Sequence[Any], source: str) -> np.ndarray:
    """Return a list as a matrix if its entries are rows of one, and otherwise as objects."""
    rows_only = all(isinstance(item, list | tuple | np.ndarray) for item in y)
    if rows_only and len({len(item) for item in y}) == 1 and len(y[0]) > 1:
        matrix = np.array(y)
        if matrix.dtype.kind in "biuf":
            if matrix.dtype.kind != "b" and all(len(set(item)) == len(item) for item in y):
                raise InputError(
                    f"{source} could be lists of class numbers or rows of a matrix. Pass a list of "
                    "sets if they are class numbers, or a NumPy array if they are a matrix."
                )
            return matrix
    return np.fromiter(y, dtype=object, count=len(y))

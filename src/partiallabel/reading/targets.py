"""The classifier's `y`, in every form that Python has for labels."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from partiallabel.data.cells import NUMBER, cell_text
from partiallabel.data.labels import Labels
from partiallabel.data.names import class_finder
from partiallabel.errors import InputError, listing
from partiallabel.reading.class_names import abstentions, apply_reading, remapped
from partiallabel.reading.layouts import Sign, detect
from partiallabel.reading.layouts.roles import free_columns, label_columns
from partiallabel.reading.matrices import as_labels, as_tag_labels, from_votes
from partiallabel.reading.options import LABEL_NAMES, PERSON_NAMES, WORKER_NAMES, Reading, plain
from partiallabel.reading.pairing import ids_for
from partiallabel.reading.reader import in_order_of, sheet_labels
from partiallabel.reading.sheet import Sheet, column_of
from partiallabel.reading.tables.frame import from_frame, holds_numbers, is_frame

# Annotators are told from classes on a sample of so many rows. Very few rows tell nothing.
_MOST_ROWS, _FEWEST_ROWS = 5000, 20
_RARE = 0.05  # The share of the rows that may be exceptions.
# Columns are at chance up to the first kappa, and agree like annotators above the second. Real
# counts whose totals vary reach 0.05, which lies between.
_CHANCE, _AGREEING = 0.02, 0.1
# Fractions are a model's probabilities if this share of the rows give every class something.
_DENSE = 0.9


def read_targets(
    y: Any, X: Any, count: int, reading: Reading, classes: Any = None, *, fitted: Any = None
) -> tuple[Labels, np.ndarray, list[str]]:
    """Read `y` as the labels of the `count` rows of `X`.

    The result is the labels, the classes as the caller's own values, and notes. `fitted` are the
    classes of a model that is being scored. Without `X`, `y` is for `resolve`, whose arrays are
    votes unless they show otherwise.
    """
    notes: list[str] = []
    listed = classes if fitted is None else fitted
    names = y.classes if isinstance(y, Labels) else () if listed is None else listed
    # The choice of classifier has already said what a set means.
    reading = replace(reading, classes=tuple(map(cell_text, names)), one_class=not reading.tags)
    if isinstance(y, Labels) and y.are_tags != reading.tags:
        other = "PartialLabelClassifier" if reading.tags else "PartialMultiLabelClassifier"
        raise InputError(
            f"y was read with tags={y.are_tags}. Read it with tags={reading.tags}, or use {other}."
        )
    layout = None
    if is_frame(y) and y.shape[1] > 1:
        layout = _tag_layout(y) if reading.tags else _layout(y, listed, notes)
    if layout is not None:
        sheet = from_frame(y, "y")
        labels, key = sheet_labels(sheet, replace(reading, layout=layout or None), notes)
        joined = key is not None and (key != sheet.index or len(labels) < len(sheet))
        if joined or (hasattr(X, "iloc") and len(labels) < count):
            ids_name, ids = ids_for(X, count, labels.ids, key)
            labels = in_order_of(labels, ids.values(), "y", notes, ids_name)
        labels, values = _with_values(labels, classes, given_labels(y, labels))
    elif reading.tags and not _holds_sets(y, listed):
        labels, values = as_tag_labels(y, classes, columns=fitted)
    elif (matrix := _as_matrix(y)) is not None and _holds_votes(
        matrix, reading.classes, votes_only=X is None
    ):
        answers = set(matrix.ravel().tolist())
        labels, values = _with_values(_votes(matrix, reading, notes), classes, answers)
    elif _holds_sets(y, listed):
        cells = column_of(value if isinstance(value, str) else None for value in _flat(y) or ())
        sheet = Sheet(Path("y"), {"label": cells}, np.arange(len(y)))
        labels, _ = sheet_labels(sheet, replace(reading, separator="|"), notes)
        labels, values = _with_values(labels, classes, ())
    else:
        labels, values = as_labels(
            _without_marks(matrix if isinstance(y, np.ndarray) else y, reading, notes),
            classes,
            columns=fitted,
        )
        value = dict(zip(labels.classes, values, strict=True))
        labels = apply_reading(_without_floor(labels, notes), reading, "y", notes, python=True)
        if labels.classes != tuple(value):
            values = np.array([value.get(name, name) for name in labels.classes])
    if len(labels) != count:
        raise InputError(
            f"X has {count} rows and y has {len(labels)}. Give one label for each row."
        )
    return labels, values, notes


def _as_matrix(y: Any) -> np.ndarray | None:
    """Return an array, or equally long lists that repeat an entry and so are no sets, or None."""
    if isinstance(y, list | tuple) and all(isinstance(row, list | tuple) for row in y):
        if len(set(map(len, y))) == 1 and any(len(set(row)) < len(row) for row in y):
            numbers = all(isinstance(cell, Real) for row in y for cell in row)
            return np.array(y, None if numbers else object)
    if isinstance(y, np.ndarray) and y.dtype == object and y.ndim == 2:
        return np.array(y.tolist()) if all(isinstance(cell, Real) for cell in y.flat) else y
    return y if isinstance(y, np.ndarray) else None


def _holds_votes(y: np.ndarray, classes: tuple[str, ...], *, votes_only: bool) -> bool:
    """Return whether an array has a column per annotator, and not per class or candidate."""
    if y.ndim != 2 or y.shape[1] < 2 or y.dtype.kind not in "iufOU":
        return False
    if y.dtype.kind == "U":
        return votes_only or any(row.count(name) > 1 for row in y.tolist() for name in row if name)
    if y.dtype == object:
        return True  # It has gaps or names, which no count is.
    seen = np.unique(y[y == y])
    names = set(map(cell_text, seen.tolist())) - {"-1"}
    if not names or not np.isfinite(seen).all() or (seen % 1).any():
        return False
    gaps = (y != y) | ((y == -1) & (seen.tolist() != [-1, 1]))
    if (gaps.any(axis=1) & ~gaps.all(axis=1)).any():
        return True
    if classes and (len(classes) != y.shape[1] or not names <= set(classes)):
        return len(classes) != y.shape[1] and names <= set(classes)
    if names <= {"0", "1"} and len(classes) > 2:
        return False  # Votes on these classes would name the others too.
    return seen[0] < 0 or _are_annotators(y[~gaps[:, 0]], votes_only=votes_only)


def _are_annotators(cells: np.ndarray, *, votes_only: bool = False) -> bool:
    """Return whether columns of whole numbers are annotators, and stop if they may be classes too.

    Annotators give a row the same number. Classes do not, since one takes from another. A row of
    zeros shows nothing: it is unlabelled, or all its votes are for the class 0.
    """
    cells = cells[:: len(cells) // _MOST_ROWS + 1]
    highest, lowest = np.fmax.reduce(cells, axis=1), np.fmin.reduce(cells, axis=1)
    filled = highest > 0
    unanimous = (highest == lowest)[filled].sum() >= max(_RARE * filled.sum(), 1)
    overall, agreement = _kappa(cells), _kappa(cells[filled])
    totals = np.unique(np.nansum(cells[filled], axis=1), return_counts=True)[1]
    same_total = totals.max(initial=0) >= (1 - _RARE) * filled.sum()
    if same_total and not (unanimous and agreement > _AGREEING):
        return False
    if overall <= 0:
        return votes_only and len(cells) < _FEWEST_ROWS
    if np.nanmax(cells, initial=0) <= 1 and not np.isnan(cells).any():
        # Two classes are both unanimous on some rows. Sets are seldom both empty and full.
        if not unanimous or (~filled).mean() < _RARE:
            return votes_only
        if len(cells) < _FEWEST_ROWS and not agreement > _AGREEING:
            return votes_only
    elif agreement <= _CHANCE and not _kappa(np.where(cells > 0, cells, np.nan)) > _AGREEING:
        return False
    if agreement > _AGREEING or votes_only:
        return True
    raise InputError(
        "The columns of y could be classes or annotators, and its numbers do not show which. Pass "
        "read_labels(pd.DataFrame(y), layout='counts') for classes, or the same with "
        "layout='annotators'."
    )


def _kappa(cells: np.ndarray) -> float:
    """Return Conger's kappa between the columns, or NaN if no row has two numbers."""
    row, column = np.nonzero(cells == cells)
    if len(row) == len(set(row.tolist())):
        return np.nan
    value = np.unique(cells[row, column], return_inverse=True)[1]
    counts = csr_array((np.ones(len(row)), (row, value)))
    by_column = csr_array((np.ones(len(row)), (column, value)))
    sizes, answers = counts.sum(axis=1), by_column.sum(axis=1)
    totals = counts.sum(axis=0)
    chance = (totals @ totals - by_column.power(2).sum()) / (len(row) ** 2 - answers @ answers)
    alike = (counts.power(2).sum() - len(row)) / (sizes @ (sizes - 1))
    return float((alike - chance) / (1 - chance)) if chance < 1 else 1.0


def _votes(y: np.ndarray, reading: Reading, notes: list[str]) -> Labels:
    labels = from_votes(y)
    assert labels.votes
    if len(labels.votes.row) == y.size and "-1" not in labels.classes:
        notes.append(
            "y: its columns were read as annotators. If they are classes, pass "
            "read_labels(pd.DataFrame(y), layout='counts')."
        )
    return apply_reading(labels, reading, "y", notes, python=True)


def _layout(frame: Any, classes: Any, notes: list[str]) -> str | None:
    """Return a frame's layout, "" where the layouts must tell, or None for a matrix of classes."""
    if not all(holds_numbers(values) for _, values in frame.items()):
        return ""
    across = plain(str(frame.columns.names[-1]))
    if classes is not None and set(classes) == set(frame.columns):
        return None
    if across in (*WORKER_NAMES, *PERSON_NAMES):
        return "annotators"
    cells = frame.to_numpy(float, na_value=np.nan)
    gaps = bool(np.isnan(cells).any())
    if across in LABEL_NAMES:
        return "counts" if gaps else None
    if (cells % 1 > 0).any():
        return None
    ticks = np.nanmax(cells, initial=0) <= 1
    if ticks and not gaps and (cells.sum(axis=1) == 1).all():
        return None  # One tick a row, whatever the columns are called.
    if any(isinstance(name, str) for name in frame.columns):
        sign = detect(from_frame(frame, "y"), Reading(), False)[1]
        has_id = "id" in [plain(str(name)) for name in frame.columns]
        if sign >= Sign.SEVERAL_COLUMNS or (sign and not ticks and has_id):
            return ""
    if gaps and (cells[cells == cells] == 1).all():
        return "counts"
    # No count is negative, and a table of counts writes either zeros or gaps.
    partly = np.isnan(cells).any(axis=1) & ~np.isnan(cells).all(axis=1)
    if (cells < 0).any() or (partly.any() and (cells == 0).any()) or _are_annotators(cells):
        notes.append(
            f"y: {listing(frame.columns)} were read as annotators. If they are classes, pass "
            "read_labels(y, layout='counts')."
        )
        return "annotators"
    return "counts" if gaps else None


def _tag_layout(frame: Any) -> str | None:
    """Return "" where the layouts must read a frame of tags, or None for a matrix of tags."""
    has_keys = any(plain(str(name)) in ("id", "task", *WORKER_NAMES) for name in frame.columns)
    return "" if has_keys or not all(holds_numbers(cells) for _, cells in frame.items()) else None


def numbered_classes(classes: Sequence[str], answers: Iterable[Any]) -> list[Any]:
    """Return the classes as numbers or booleans, if the caller's `answers` are such."""
    kinds = {type(value) for value in answers if cell_text(value) in classes}
    if kinds and all(issubclass(kind, bool | np.bool_) for kind in kinds):
        return (
            [name == "True" for name in classes] if {*classes} <= {"True", "False"} else [*classes]
        )
    numbers = kinds and not any(issubclass(kind, str) for kind in kinds)
    if not (numbers and all(map(NUMBER.fullmatch, classes))):
        return list(classes)
    whole = all(re.fullmatch(r"-?\d+", name) for name in classes)
    return list(map(int if whole else float, classes))


def given_labels(frame: Any, labels: Labels) -> Iterator[Any]:
    """Yield the distinct values that may be classes in the frame that `labels` came from."""
    names = list(map(cell_text, frame.columns.get_level_values(-1)))
    sheet = from_frame(frame[:1], "y")
    columns = label_columns(sheet, Reading()) or free_columns(sheet, Reading())
    if not (labels.votes and labels.votes.annotators):
        yield from frame.columns.get_level_values(-1).tolist()
    for name, (_, cells) in zip(names, frame.items(), strict=True):
        if name in columns:
            cells = cells.explode() if cells.dtype == object else cells
            yield from (v for v in cells.drop_duplicates().tolist() if np.isscalar(v))


def _with_values(labels: Labels, classes: Any, answers: Iterable[Any]) -> tuple[Labels, np.ndarray]:
    """Return the labels over any listed `classes`, and the classes as the caller's own values."""
    if classes is None:
        return labels, np.array(numbered_classes(labels.classes, answers))
    names = tuple(map(cell_text, classes))
    find = class_finder(names)
    if unknown := [name for name in labels.classes if find(name) < 0]:
        raise InputError(
            f"y holds {listing(unknown)}, which `classes` lacks. Add them to `classes`, or correct "
            "the labels."
        )
    meanings = {name: [names[find(name)]] for name in labels.classes}
    return remapped(labels, names, meanings), np.array(classes)


def _flat(y: Any) -> list[Any] | None:
    """Return the entries of `y` if it has one per row, or else None."""
    if isinstance(y, list | tuple):
        return list(y)
    return y.tolist() if getattr(y, "ndim", 0) == 1 and not issparse(y) else None


def _holds_sets(y: Any, classes: Any) -> bool:
    """Return whether `y` holds sets that are written as strings, such as "a|b" or "!a"."""
    entries = _flat(y) or []
    texts = {value for value in entries if isinstance(value, str)}
    if any(isinstance(value, set | frozenset | list | tuple | int) for value in entries):
        return False
    texts -= set(() if classes is None else classes)
    return any(not text or "|" in text or re.match(r"![^!=]|\[['\"]", text) for text in texts)


def _without_marks(y: Any, reading: Reading, notes: list[str]) -> Any:
    """Put None for each plain label that means no answer, so that -1 may stand among names."""
    entries = _flat(y)
    if entries is None or not all(np.isscalar(value) or value is None for value in entries):
        return y
    declined = abstentions(set(map(cell_text, set(entries))) - {""}, reading, notes, "y")
    return [None if cell_text(value) in declined else value for value in entries] if declined else y


def _without_floor(labels: Labels, notes: list[str]) -> Labels:
    """Drop the unlikely classes of probabilities, or every class would be a candidate."""
    votes, width = labels.votes, len(labels.classes)
    if votes is None or votes.annotators or not (votes.weight % 1).any():
        return labels
    totals = np.bincount(votes.row, votes.weight, len(labels))
    if np.mean(labels.sizes[totals > 0] == width) < _DENSE:
        return labels  # Shares of a few votes, whose zeros already leave classes out.
    kept = votes.weight * width >= totals[votes.row] * (1 - 1e-6)
    row, label, weight = votes.row[kept], votes.label[kept], votes.weight[kept]
    notes.append(
        "y holds probabilities. A row's candidates are the classes with a probability of at least "
        f"1/{width}, weighted by that probability. To choose the candidates yourself, pass 0/1 or "
        "vote counts."
    )
    candidates = csr_array((np.ones(len(row), bool), (row, label)), labels.candidates.shape)
    votes = replace(votes, row=row, label=label, weight=weight, annotator=votes.annotator[kept])
    return replace(labels, candidates=candidates, votes=votes)

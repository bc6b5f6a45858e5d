"""Columns that are named like ids, labels, truth or notes. The name only says what to test."""

import re
from pathlib import Path

import numpy as np

from partiallabel.data.association import Targets
from partiallabel.data.cells import NUMBER
from partiallabel.data.labels import Labels
from partiallabel.data.names import normalise
from partiallabel.data.table import Table
from partiallabel.errors import InputError, listing
from partiallabel.features import FEATURISERS
from partiallabel.reading.columns import is_prose, typed_columns
from partiallabel.reading.ids import looks_like_id
from partiallabel.reading.options import (
    MISSING_NUMBERS,
    WORKER_NAMES,
    Reading,
    is_annotator_column,
    plain,
    unprefixed,
)
from partiallabel.reading.sheet import Sheet

_SEPARATORS = re.compile(r"[|;,\[\]{}'\"]")
_FEWEST_ROWS = 20  # With fewer, a column can show nothing.
_BINS = 10  # A measurement is compared by its deciles. Whole numbers with more values count as one.
_GIVEN_AWAY = 0.2  # A column that leaves this share of the errors, or less, restates the labels.


def with_reserved(
    table: Table,
    labels: Labels | None,
    reading: Reading,
    notes: list[str],
    source: object,
    groups: object = None,
) -> Table:
    """Return the table with those of its `reserved` columns that prove to be features.

    With `groups`, the user has already said which rows belong together.
    """
    sheet = Sheet(Path(str(source)), table.reserved, np.arange(len(table)))
    kept = []
    if labels:
        for name in sheet.columns:
            if reason := _reason_to_leave_out(sheet, name, labels, reading, groups is not None):
                notes.append(
                    f"{source}: {name!r} is not a feature, since {reason}. A column is checked "
                    "like this if its name suggests an id, a label or a note."
                )
            else:
                kept.append(name)
    added = typed_columns(sheet, dict.fromkeys(kept, ""), reading, notes)
    by_type = table.beside(added).by_type
    return Table(len(table), {kind: by_type[kind] for kind in FEATURISERS if kind in by_type})


def _reason_to_leave_out(
    sheet: Sheet, name: str, labels: Labels, reading: Reading, grouped: bool
) -> str:
    """Return why a column is no feature, or "" if it is one.

    Where the cells and the labels allow both readings, raise an `InputError` that names both.
    """
    cells, key = np.array(sheet.text(name), object), plain(unprefixed(name))
    values = {c for c in set(cells) if c.casefold() not in MISSING_NUMBERS} - {*reading.missing}
    filled = np.fromiter(map(values.__contains__, cells), bool)
    targets = Targets.of(labels, filled)
    sample, is_id = cells[targets.rows], looks_like_id(name) or key in WORKER_NAMES
    if len(sample) and not is_id and _share_of_classes(sample, labels) > 0.5:
        return "it holds the names of classes"
    if numeric := all(map(NUMBER.fullmatch, values)):
        sample = sample.astype(float)
    has_many_values = len(values) > max(_BINS, len(labels.classes))
    is_measurement = numeric and (bool((sample % 1).any()) or (has_many_values and not is_id))
    if is_measurement and (is_id or is_annotator_column(name)):
        return ""
    if len(sample) < _FEWEST_ROWS:
        return "too few labelled rows have a value to test it"
    if is_measurement:
        sample = np.digitize(sample, np.quantile(sample, np.arange(1, _BINS) / _BINS))
    elif 2 * len(values) > filled.sum():
        if is_id or not is_prose(sample.tolist()):
            return "most rows have a value of their own"
        if filled.mean() < 0.5:
            return "it holds remarks on some of the rows"
        raise _undecided(sheet, name, "remarks that give the label away", "--ignore")
    if not targets.differ_by(sample):
        return "" if is_measurement else "it tells nothing of the labels"
    restates = targets.errors(sample) <= _GIVEN_AWAY * targets.errors(np.zeros(len(sample)))
    has_few_values = len(values) <= len(labels.classes)
    if restates and (has_few_values or not (is_measurement or is_id)):
        return "it restates the labels"
    if is_id and grouped:
        return "it holds ids, while other groups are given for the rows"
    if is_id:
        raise _undecided(sheet, name, "ids that new rows will not share", "--group-column")
    if restates or has_few_values:
        raise _undecided(sheet, name, "the answer in another form", "--ignore")
    return ""


def _share_of_classes(cells: np.ndarray, labels: Labels) -> float:
    """Return the share of cells that name a class or a group, alone or in a set."""
    groups = labels.taxonomy.names if labels.taxonomy else ()
    names = set(map(normalise, (*labels.classes, *groups)))
    naming = {c for c in set(cells) if names & {*map(normalise, (c, *_SEPARATORS.split(c)))}}
    return sum(cell in naming for cell in cells) / len(cells)


def _undecided(sheet: Sheet, name: str, holds: str, flag: str) -> InputError:
    in_python = "drop it" + " and pass it as `groups`" * (flag == "--group-column")
    return InputError(
        f"{sheet.path}: {listing([name])} may be a feature, or may hold {holds}, which would "
        f"mislead the model. If it is a feature, rename the column. Otherwise give {flag} "
        f"{name!r}, or in Python {in_python}."
    )

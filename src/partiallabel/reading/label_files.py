"""Choosing a sheet's layout, and reading its answers with it."""

from contextlib import suppress
from dataclasses import replace

from partiallabel.errors import InputError, listing
from partiallabel.reading.answers import Answers
from partiallabel.reading.ids import worker_column
from partiallabel.reading.layouts import Sign, detect, layout_named
from partiallabel.reading.layouts.roles import free_columns
from partiallabel.reading.markup import strip_markup
from partiallabel.reading.options import LABEL_NAMES, TRUTH_NAMES, Reading, plain
from partiallabel.reading.sheet import Sheet

_CHOICE = (
    "--layout counts (a column per class), --layout annotators (a column per person) or --layout "
    "raters (a row per person)"
)


def answers_in(
    sheet: Sheet, reading: Reading, *, labels_only: bool, truth: bool = False
) -> Answers | None:
    """Return the sheet's answers, or None if it has no labels.

    With `labels_only` no column is a feature, so columns of any name can be labels. With `truth`, a
    column of true labels comes first.
    """
    if truth and not reading.label_column:
        reading = _for_truth(sheet, reading)
    name, sign = reading.layout, Sign.NONE
    if not name and reading.usual_layout and not reading.label_column:
        with suppress(InputError):  # Then this file is laid out in another way than the run's.
            return _as_usual(sheet, reading, labels_only)
    if not name:
        name, sign = detect(sheet, reading, labels_only)
        if sign == Sign.NONE:
            if labels_only and (free := free_columns(sheet, reading)):
                raise InputError(
                    f"{sheet.path}: cannot tell how {listing(free)} hold labels. Name the column "
                    f"with --label-column, or use {_CHOICE}. If they are features, give the labels "
                    "with --labels."
                )
            return None
    if sign == Sign.CELLS and not sheet.across:
        sheet = sheet.noting(f"it was read as --layout {name}. The choice is {_CHOICE}.")
    if sign == Sign.ONLY_COLUMN and len(sheet.columns) == 1:
        sheet = sheet.noting(f"{listing(sheet.columns)} was read as the header, not a row.")
    return strip_markup(layout_named(name).read(sheet, reading), reading)


def _as_usual(sheet: Sheet, reading: Reading, labels_only: bool) -> Answers | None:
    """Read the sheet as a run read its own labels."""
    if not labels_only and reading.usual_layout in ("counts", "annotators"):
        if detect(sheet, reading, labels_only)[1] == Sign.NONE:
            return None  # These two would take the features for labels.
    usual = replace(reading, layout=reading.usual_layout, label_column=reading.usual_label_column)
    return answers_in(sheet, usual, labels_only=labels_only)


def _for_truth(sheet: Sheet, reading: Reading) -> Reading:
    """Return the reading that finds the sheet's true labels, rather than its candidates."""
    usual = sheet.find([plain(reading.usual_label_column)]) if reading.usual_label_column else []
    truths = sheet.find(TRUTH_NAMES)
    with suppress(InputError):
        if detect(sheet, reading, False)[1] == Sign.PLATFORM and not truths:
            return replace(reading, label_column=reading.usual_label_column if usual else None)
    columns = [*truths, *sheet.find(LABEL_NAMES[:1]), *usual]
    if columns and not worker_column(sheet, reading):
        return replace(reading, label_column=columns[0], layout="candidates")
    return (
        replace(reading, label_column=usual[0]) if usual and not reading.usual_layout else reading
    )

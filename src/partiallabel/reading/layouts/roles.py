"""The roles of a plain table's columns: which are free, and which hold labels or check boxes."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np

from partiallabel.data.names import normalise
from partiallabel.errors import InputError, listing
from partiallabel.reading.answers import Answer, Answers, allowing
from partiallabel.reading.ids import id_column, read_ids, worker_column
from partiallabel.reading.options import (
    LABEL_NAMES,
    MISSING_NUMBERS,
    REMARK_NAMES,
    SET_NAMES,
    TAG_NAMES,
    TRUTH_NAMES,
    Reading,
    plain,
)
from partiallabel.reading.sheet import UNNAMED_FIRST, Sheet, objects

_PARTS = re.compile("[|;,]")
_UNTICKED = frozenset({"false", "0", "no", "n", "off", "unchecked", "absent"})
_TICKED = frozenset({"true", "1", "yes", "y", "on", "x", "checked", "present", "\u2713"})


def unclaimed(sheet: Sheet, reading: Reading) -> list[str]:
    """Return the columns that no flag names, and that are not named like truth or remarks."""
    named = (reading.text_column, reading.group_column, reading.image_column, reading.id_column)
    claimed = {plain(name) for name in (*named, UNNAMED_FIRST, *reading.ignore) if name}
    claimed.update(TRUTH_NAMES, REMARK_NAMES)
    return [column for column in sheet.columns if plain(column) not in claimed]


def free_columns(sheet: Sheet, reading: Reading) -> list[str]:
    """Return the `unclaimed` columns, without the id and a DataFrame's index."""
    key = id_column(sheet, reading)
    return [column for column in unclaimed(sheet, reading) if column not in (key, sheet.index)]


def label_columns(sheet: Sheet, reading: Reading) -> list[str]:
    """Return the columns that are named as labels, by --label-column or by the usual words."""
    if reading.label_column:
        return sheet.matching(reading.label_column)
    free = unclaimed(sheet, reading)
    for names in (SET_NAMES, LABEL_NAMES[:2] + (TAG_NAMES if reading.tags else ()), LABEL_NAMES):
        if columns := [column for column in sheet.find(names) if column in free]:
            return columns
    # spaCy maps each class to 0 or 1.
    return [column for column in sheet.find(["cats"]) if isinstance(sheet.first(column), dict)]


def label_column(sheet: Sheet, reading: Reading) -> str:
    """Return the one column of labels, or ask the user to choose it."""
    if reading.label_column:
        return sheet.named(reading.label_column, "--label-column")
    if columns := label_columns(sheet, reading):
        return sheet.one_of(columns, "the labels", "--label-column")
    worker = worker_column(sheet, reading)
    others = [column for column in free_columns(sheet, reading) if column != worker]
    column = sheet.one_of(others, "the labels", "--label-column")
    # Beside `target`, the one other column is a feature, unless it names the same classes.
    parts = {part.strip(" '\"[]{}!") for cell in sheet.words(column) for part in _PARTS.split(cell)}
    truths = [name for name in sheet.find(TRUTH_NAMES) if sheet.words(name)]
    if truths and not any(sheet.words(name) & (parts | sheet.words(column)) for name in truths):
        return sheet.one_of([column, *truths], "the labels", "--label-column")
    return column


def answers_by_row(
    sheet: Sheet, reading: Reading, used: Iterable[str], choices: list[Answer], *, votes: bool
) -> Answers:
    """Return the `Answers` of a sheet that has one answer a row, read from the columns `used`."""
    key, used = id_column(sheet, reading), set(used)
    rows = list(range(len(choices)))
    classes = [name for column in used for name in sheet.class_names.get(column, ())]
    return Answers(sheet, read_ids(sheet, key), used, votes, key, rows, choices, classes=classes)


def box_groups(
    sheet: Sheet, columns: Sequence[str], marks: set[str], prefix_length: int = 0
) -> dict[str, dict[str, str]]:
    """Group the columns that are radio buttons or check boxes by their question.

    Such a column holds only `marks`, "false" or its own class. `animal.cat` and `animal.dog` give
    {"animal": {"animal.cat": "cat", "animal.dog": "dog"}}. Boxes that name no question belong to
    "*". The first `prefix_length` characters of each name are a platform's prefix.
    """
    questions: dict[str, dict[str, str]] = defaultdict(dict)
    for column in columns:
        prefix, title = column[:prefix_length], column[prefix_length:].removesuffix(".on")
        *group, name = re.split(r"\.(?! )|:+", title, maxsplit=1)
        cells = sheet.words(column)
        if (cells or group) and cells <= {*marks, "false", normalise(name)}:
            # A button that stands alone has its own name as its value.
            questions[prefix + ("*" if group in ([], [name]) else group[0])][column] = name
    return {question: options for question, options in questions.items() if len(options) > 1}


def verdict(cell: str, name: str, reading: Reading) -> str:
    """Return what a cell of the box `name` says: "yes", "no", "blank", "missing" or "other"."""
    if reading.is_missing(cell):
        return "missing"
    if (word := normalise(cell)) == "" or word == "-1" != name:
        return "blank"
    # A radio button has its own name as its value, which for `false` and 0 cannot be a tick.
    if word in _TICKED or (word == normalise(name) and word not in ("false", "0")):
        return "yes"
    return "no" if word in _UNTICKED else "missing" if word in MISSING_NUMBERS else "other"


def verdicts(
    sheet: Sheet, tags: dict[str, str], reading: Reading
) -> tuple[list[Answer], list[Answer]]:
    """Return each row's ticked tags, and those that it was asked about or [] if that is always all.

    `tags` has the tag of each column. A blank is a no, unless other cells write their no.
    """
    kinds = np.empty((len(sheet), len(tags)), "U1")  # The first letter of each cell's verdict.
    for index, (column, tag) in enumerate(tags.items()):
        cells = sheet.text(column)
        meaning = {cell: verdict(cell, tag, reading) for cell in dict.fromkeys(cells)}
        for cell in (cell for cell in meaning if meaning[cell] == "other"):
            raise InputError(
                f"{sheet.where(cells.index(cell))}: {listing([cell])} in {column!r} is neither yes "
                f"nor no. Correct it, or add --missing {cell!r} if it is no answer."
            )
        kinds[:, index] = objects(map(meaning.__getitem__, cells))

    def marked(mask: np.ndarray) -> list[Answer]:
        rows = list(map(bytes, mask))
        answers = {row: allowing(compress(tags.values(), row)) for row in set(rows)}
        return [answers[row] for row in rows]

    gaps = (kinds == "m") | ((kinds == "b") & (kinds == "n").any())
    return marked(kinds == "y"), marked(~gaps) if gaps.any() else []


def ticked(sheet: Sheet, options: dict[str, str]) -> list[Answer]:
    """Return each row's ticked classes. `options` has the class of each of a question's columns."""
    return verdicts(sheet, options, Reading())[0]

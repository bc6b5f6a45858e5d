"""A row per example and a column per annotator. A blank cell is no vote.

id,annotator_1,annotator_2,annotator_3
a.jpg,cat,cat,dog
b.jpg,dog,,dog
"""

import re

import numpy as np

from partiallabel.errors import InputError, listing
from partiallabel.reading.answers import Answers, split_votes, vote_separator
from partiallabel.reading.columns import is_text
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.roles import answers_by_row, free_columns, label_columns
from partiallabel.reading.layouts.wide import (
    answer_columns,
    answered_cells,
    named_annotators,
    wide_layout,
)
from partiallabel.reading.options import SET_NAMES, Reading, is_annotator_column, plain
from partiallabel.reading.sheet import Sheet


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    labels = label_columns(sheet, reading)
    if reading.label_column or (labels and plain(labels[0]) in SET_NAMES):
        return Sign.NONE
    free = free_columns(sheet, reading)
    if len(named_annotators(sheet, free, labels)) > 1:
        return Sign.SEVERAL_COLUMNS
    worded = [] if labels else [column for column in free if sheet.columns[column].dtype == object]
    if any(is_text(sheet, column) for column in worded) and answer_columns(sheet, worded)[1]:
        return Sign.CELLS
    return Sign.CELLS if labels_only and wide_layout(sheet, reading) == "annotators" else Sign.NONE


def read(sheet: Sheet, reading: Reading) -> Answers:
    if not reading.layout and (labels := label_columns(sheet, reading)):
        raise InputError(
            f"{sheet.path} has both {labels[0]!r} and a column per annotator. Choose with "
            f"--layout annotators or --label-column {labels[0]!r}."
        )
    free = free_columns(sheet, reading)
    columns = named_annotators(sheet, free, []) or answer_columns(sheet, free, tags=reading.tags)[0]
    # `gpt_reason` and `gpt_confidence` are about an answer, and would give it away.
    remark_prefixes = tuple(column + mark for column in columns for mark in "_.- ")
    used = [*columns, *(column for column in free if column.startswith(remark_prefixes))]
    answers = answers_by_row(sheet, reading, used, [], votes=True)
    if len(columns) < len(free) and not any(map(is_annotator_column, columns)):
        answers.note(
            f"the annotators are {listing(columns, 12)}. If one of these columns is not an "
            "annotator, leave it out with --ignore."
        )
    # The columns vote_1, vote_2 are turns, not people.
    anonymous = all(re.fullmatch(r"(vote|label)\d+", plain(column)) for column in columns)
    separator = vote_separator(set().union(*map(sheet.text, columns)), reading, sheet.path)
    if separator:
        answers.note_sets(separator, reading)
    given, note = answered_cells(sheet, [sheet.text(column) for column in columns], reading)
    answers.sheet = answers.sheet.noting(note) if note else answers.sheet
    for column, is_given in zip(columns, given, strict=True):
        choices = split_votes(sheet, column, reading, separator or "")
        # Most cells of a wide table are blank. One is kept, so that the annotator is known.
        rows = np.flatnonzero(is_given).tolist() or ([] if reading.tags else [0])
        answers.rows += rows
        answers.choices += map(choices.__getitem__, rows)
        answers.who += [] if anonymous else [column] * len(rows)
    return answers

"""A row per vote, which names the example, the annotator and the label.

    task,worker,label
    a.jpg,ann,cat
    a.jpg,bob,dog

In place of the label there may be a column of ticks for each class.
"""

from itertools import chain

from partiallabel.errors import listing
from partiallabel.reading.answers import Answers, asked_in, split_votes, vote_separator
from partiallabel.reading.ids import id_column, repeats_as_an_item, worker_column
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.exports import choose_question
from partiallabel.reading.layouts.roles import (
    answers_by_row,
    box_groups,
    free_columns,
    label_column,
    label_columns,
    ticked,
)
from partiallabel.reading.options import PERSON_NAMES, SET_NAMES, WORKER_NAMES, Reading, plain
from partiallabel.reading.sheet import Sheet

# A question's boxes leave at most this share of the rows without a tick. Flags beside a label look
# the same, but leave more.
_MOST_UNTICKED = 0.2


def _boxes(sheet: Sheet, reading: Reading) -> dict[str, dict[str, str]]:
    """Return the groups of check boxes that hold the votes, where no column holds a label."""
    if reading.tags or label_columns(sheet, reading) or not worker_column(sheet, reading):
        return {}
    boxes = box_groups(sheet, free_columns(sheet, reading), {"true", "on", "x", "1", "0"})
    return {
        question: options
        for question, options in boxes.items()
        if ticked(sheet, options).count(()) / len(sheet) <= _MOST_UNTICKED
    }


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    has_labels = labels_only or label_columns(sheet, reading) or _boxes(sheet, reading)
    are_votes = has_labels and worker_column(sheet, reading) and id_column(sheet, reading)
    return Sign.ANNOTATOR_COLUMN if are_votes else Sign.NONE


def read(sheet: Sheet, reading: Reading) -> Answers:
    boxes, worker = _boxes(sheet, reading), worker_column(sheet, reading)
    column = choose_question(sheet, reading, list(boxes)) if boxes else label_column(sheet, reading)
    used = [column, *sheet.find(WORKER_NAMES), *chain(*boxes.values())]
    separator = reading.separator or ("|" if plain(column) in SET_NAMES else "")
    detected_separator = not (boxes or separator) and vote_separator(
        set(sheet.text(column)), reading, sheet.path
    )
    separator = detected_separator or separator
    choices = (
        ticked(sheet, boxes[column]) if boxes else split_votes(sheet, column, reading, separator)
    )
    answers = answers_by_row(sheet, reading, used, choices, votes=True)
    if answers.id_column is None:
        sheet.one_of([], "the id of what was voted on", "--id-column")
    if boxes:
        answers.note(
            "each row was read as a vote for the classes that are ticked among "
            f"{listing(boxes[column])}."
        )
    if detected_separator:
        answers.note_sets(detected_separator, reading)
    if reading.tags:
        answers.asked = asked_in(sheet, column)
    if worker:
        answers.who = sheet.text(worker)
        answers.used.update(sheet.find(PERSON_NAMES) if plain(worker) in PERSON_NAMES else ())
    answers.split_listed_votes(column)
    if not reading.id_column and plain(answers.id_column or "") not in ("id", "task", "item"):
        answers.note(
            f"votes were grouped by {answers.id_column!r}. If another column identifies the "
            "example, name it with --id-column."
        )
    # If no example has two votes, the id may number the votes instead of the examples.
    if worker and not reading.id_column and len(set(answers.ids)) == len(sheet):
        worded = (c for c, cells in sheet.columns.items() if cells.dtype == object)
        items = (
            c for c in worded if c not in answers.used and repeats_as_an_item(sheet, c, worker)
        )
        if item := next(items, None):
            answers.note(
                f"no id has two votes. If {item!r} is what was voted on, use --id-column {item!r}."
            )
    return answers

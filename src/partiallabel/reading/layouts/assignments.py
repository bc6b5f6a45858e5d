"""The reading that MTurk and Toloka share.

Both export a row per assignment, which is one worker's answer to one task. The columns that were
shown to the worker (inputs) and those that the worker filled in (outputs) each have a prefix.
"""

import numpy as np

from partiallabel.data.images import is_image_name
from partiallabel.reading.answers import Answer, Answers, asked_in, split_votes
from partiallabel.reading.ids import distinct
from partiallabel.reading.layouts.exports import (
    choose_question,
    gives_away,
    identifying_input,
    offer_gold,
    votes_of,
)
from partiallabel.reading.layouts.roles import box_groups, verdicts
from partiallabel.reading.options import Reading, plain, unprefixed
from partiallabel.reading.sheet import Sheet, checked, objects

_NOT_VOTES = {"rejected", "skipped", "expired"}
_TICK_MARKS = {"true", "on"}  # The platforms write one of these for a ticked box.


def starting(sheet: Sheet, prefix: str) -> list[str]:
    """Return the columns that start with `prefix`, in any case."""
    return [column for column in sheet.columns if column.casefold().startswith(prefix)]


def read_assignments(
    sheet: Sheet,
    reading: Reading,
    *,
    prefixes: tuple[str, str],
    worker: str,
    status: str,
    task: str,
    separator: str | None = None,
    lists_every_box: bool = False,
) -> Answers:
    """Return a vote for each assignment that was finished and not rejected.

    Parameters
    ----------
    prefixes
        How the names of the inputs and of the outputs start.
    worker, status, task
        The plain names of the columns of the worker's id, the assignment's state and the task's id.
    separator
        What the platform puts between several choices in one cell.
    lists_every_box
        Whether a form that writes `false` does so for every box that was shown and not ticked.
    """
    inputs, outputs = (starting(sheet, prefix) for prefix in prefixes)
    # Toloka puts an empty row between task suites.
    filled = [any(row) for row in zip(*map(sheet.text, inputs + outputs), strict=True)]
    if empty := filled.count(False):
        sheet = checked(sheet.take(np.flatnonzero(filled)))
        sheet = sheet.noting(f"{empty:,} rows without a task were skipped.")
    id_column = _id_column(sheet, reading, inputs, next(iter(sheet.find([task])), None))
    if id_column is None:
        # The inputs name a task only together, as the two sides of a comparison do.
        if not (parts := _without_gold(sheet, inputs)):
            sheet.one_of([], "the id", "--id-column")  # This raises, and asks for the flag.
        tasks = map(" | ".join, zip(*map(sheet.text, parts), strict=True))
        id_column, sheet = "id", sheet.with_columns({"id": objects(tasks)})
    choices, asked = _answers(sheet, reading, outputs, len(prefixes[1]), separator)

    # A requester rejects in MTurk's `Reject` or Toloka's `ACCEPT:verdict`, and the status changes
    # only after an upload.
    reviews = zip(*map(sheet.optional, (status, "reject", "acceptverdict")), strict=True)
    void = [
        state.casefold() in _NOT_VOTES or bool(reason) or verdict == "-"
        for state, reason, verdict in reviews
    ]
    annotators = sheet.optional(worker)
    answers = votes_of(
        sheet,
        reading,
        id_column,
        inputs,
        choices,
        annotators,
        void,
        "rejected or unfinished answers",
        asked=asked if lists_every_box else (),
    )
    # Toloka has a GOLDEN: column for each output. On MTurk, people pass theirs as an input.
    offer_gold(answers, [*starting(sheet, "golden:"), *filter(gives_away, answers.gold)])
    return answers


def _without_gold(sheet: Sheet, inputs: list[str]) -> list[str]:
    """Leave out the inputs that are named like the right answer, unless they tell tasks apart."""
    others = [column for column in inputs if not gives_away(column)]
    return others if others and distinct(sheet, *others) == distinct(sheet, *inputs) else inputs


def _id_column(sheet: Sheet, reading: Reading, inputs: list[str], task: str | None) -> str | None:
    """Return the input or the platform's `task` column that names the examples, if any does."""
    if named := reading.id_column:
        fitting = [column for column in inputs if plain(unprefixed(column)) == plain(named)]
        return fitting[0] if fitting else sheet.named(named, "--id-column")
    inputs = _without_gold(sheet, inputs)
    identifying = inputs[0] if len(inputs) == 1 else identifying_input(sheet, inputs, task)
    # An input that is a sentence is the example itself; the platform's task id then names it.
    if task and (
        identifying is None
        or any(" " in c and not is_image_name(c) for c in sheet.text(identifying))
    ):
        return task
    # Without a task id, one input may tell the tasks apart as well as all together do.
    sufficient = (c for c in inputs if distinct(sheet, c) == distinct(sheet, *inputs))
    return identifying or next(sufficient, None)


def _answers(
    sheet: Sheet, reading: Reading, outputs: list[str], prefix_length: int, separator: str | None
) -> tuple[list[Answer], list[Answer]]:
    """Return each row's answer to the one question, and the boxes that it was asked about.

    A question is an output or a group of boxes.
    """
    outputs = [column for column in outputs if any(sheet.text(column))] or outputs
    ignored = {column for name in reading.ignore for column in sheet.matching(name)}
    boxes = box_groups(sheet, [c for c in outputs if c not in ignored], _TICK_MARKS, prefix_length)
    in_boxes = {column for options in boxes.values() for column in options}
    question = choose_question(sheet, reading, [*boxes, *(c for c in outputs if c not in in_boxes)])
    if question in boxes:
        return verdicts(sheet, boxes[question], Reading())
    return split_votes(sheet, question, reading, separator), asked_in(sheet, question)

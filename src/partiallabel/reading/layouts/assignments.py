"""What MTurk and Toloka share: a row per assignment, with prefixed inputs and outputs."""

import numpy as np

from partiallabel.data.images import is_image_name
from partiallabel.reading.answers import Answer, Answers
from partiallabel.reading.ids import distinct
from partiallabel.reading.layouts.exports import (
    choose_question,
    gives_away,
    identifying_input,
    offer_gold,
    votes_of,
)
from partiallabel.reading.layouts.ticks import box_groups, ticked
from partiallabel.reading.options import Reading, plain, unprefixed
from partiallabel.reading.sheet import Sheet, checked, objects
from partiallabel.reading.splitting import split_votes

_NOT_VOTES = {"rejected", "skipped", "expired"}


def starting(sheet: Sheet, prefix: str) -> list[str]:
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
) -> Answers:
    """`prefixes` start the inputs and the outputs. `separator` joins several choices."""
    inputs, outputs = (starting(sheet, prefix) for prefix in prefixes)
    # Toloka puts an empty row between task suites.
    filled = [any(row) for row in zip(*map(sheet.text, inputs + outputs), strict=True)]
    if empty := filled.count(False):
        sheet = checked(sheet.take(np.flatnonzero(filled)))
        sheet = sheet.noting(f"{empty:,} rows without a task were skipped.")
    key = _id_column(sheet, reading, inputs, next(iter(sheet.find([task])), None))
    if key is None:  # Such as the two sides of a comparison, each of which is in other tasks too.
        if not (parts := _without_gold(sheet, inputs)):
            sheet.one_of([], "the id", "--id-column")
        tasks = map(" | ".join, zip(*map(sheet.text, parts), strict=True))
        key, sheet = "id", sheet.with_columns({"id": objects(tasks)})
    choices = _answers(sheet, reading, outputs, len(prefixes[1]), separator)
    void = [state.casefold() in _NOT_VOTES for state in sheet.optional(status)]
    # A requester rejects in MTurk's `Reject` or Toloka's `ACCEPT:verdict`, and the status changes
    # only after an upload.
    marks = zip(void, sheet.optional("reject"), sheet.optional("acceptverdict"), strict=True)
    void = [no or bool(reason) or verdict == "-" for no, reason, verdict in marks]
    who = sheet.optional(worker)
    answers = votes_of(sheet, key, inputs, choices, who, void, "rejected or unfinished answers")
    # Toloka has a GOLDEN: column for each output. On MTurk, people pass theirs as an input.
    offer_gold(answers, [*starting(sheet, "golden:"), *filter(gives_away, answers.gold)])
    return answers


def _without_gold(sheet: Sheet, inputs: list[str]) -> list[str]:
    """Leave out the inputs that are named like the right answer, unless they tell tasks apart."""
    others = [column for column in inputs if not gives_away(column)]
    return others if others and distinct(sheet, *others) == distinct(sheet, *inputs) else inputs


def _id_column(sheet: Sheet, reading: Reading, inputs: list[str], task: str | None) -> str | None:
    if named := reading.id_column:
        fitting = [column for column in inputs if plain(unprefixed(column)) == plain(named)]
        return fitting[0] if fitting else sheet.named(named, "--id-column")
    inputs = _without_gold(sheet, inputs)
    key = inputs[0] if len(inputs) == 1 else identifying_input(sheet, inputs, task)
    # An input that is a sentence is the example itself; the platform's task id then names it.
    if task and (key is None or any(" " in c and not is_image_name(c) for c in sheet.text(key))):
        return task
    # Toloka has no task id, but one input may tell the tasks apart as well as all together do.
    apart = (c for c in inputs if distinct(sheet, c) == distinct(sheet, *inputs))
    return key or next(apart, None)


def _answers(
    sheet: Sheet, reading: Reading, outputs: list[str], prefix: int, separator: str | None
) -> list[Answer]:
    outputs = [column for column in outputs if any(sheet.text(column))] or outputs
    ignored = {column for name in reading.ignore for column in sheet.matching(name)}
    boxes = box_groups(sheet, [c for c in outputs if c not in ignored], {"true", "on"}, prefix)
    in_boxes = {column for options in boxes.values() for column in options}
    question = choose_question(sheet, reading, [*boxes, *(c for c in outputs if c not in in_boxes)])
    if question in boxes:
        return ticked(sheet, boxes[question])
    return split_votes(sheet, question, reading, separator)

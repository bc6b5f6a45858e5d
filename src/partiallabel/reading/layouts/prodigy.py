"""The records of Prodigy's `db-out`, one for each task that an annotator saw.

    {"text": "Great phone", "accept": ["praise"], "answer": "accept", "_annotator_id": "ann"}
    {"text": "Great phone", "accept": [], "answer": "ignore", "_annotator_id": "bob"}
    {"text": "It broke", "accept": ["fault"], "answer": "accept", "_annotator_id": "bob"}

`answer` is the verdict on a task, and never a class. A multiple-choice task lists the chosen
options under `accept`, as above. A binary task proposes one `label`, to be accepted or rejected.
"""

import re
from collections import defaultdict
from typing import Any

from partiallabel.data.cells import cell_text
from partiallabel.data.names import normalise
from partiallabel.errors import InputError
from partiallabel.reading.answers import Answer, Answers, allowing, names_in, split_votes
from partiallabel.reading.ids import distinct
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.exports import choose_id, holds_files, votes_of
from partiallabel.reading.options import Reading
from partiallabel.reading.sheet import Sheet, columns_of

_NAMELESS = re.compile(r"\d{4}-\d\d-\d\d_\d\d-\d\d-\d\d")  # Unnamed sessions get the time.


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    if "answer" not in sheet.columns or reading.label_column == "answer":
        return Sign.NONE
    if sheet.present("_input_hash", "_task_hash"):
        return Sign.PLATFORM
    verdicts = set(sheet.text("answer") if sheet.present("accept", "label") else ()) - {""}
    return Sign.PLATFORM if verdicts and verdicts <= {"accept", "reject", "ignore"} else Sign.NONE


def _id_column(sheet: Sheet, reading: Reading) -> str | None:
    """Return the first complete column among the user's id, a file's name and the input's hash."""
    files = [c for c in sheet.present("path", "meta.file", "image") if holds_files(sheet, c)]
    possible_ids = sheet.present("id", "meta.id", *files, "_input_hash")
    if "text" in sheet.columns and distinct(sheet, "text") < len(sheet):
        possible_ids.append("text")
    # An id that several different inputs share, such as their document's, names none of them.
    for content in sheet.present("_input_hash", "text")[:1]:
        shared = [c for c in possible_ids if distinct(sheet, c, content) > distinct(sheet, c)]
        possible_ids = [column for column in possible_ids if column not in shared]
    return choose_id(
        sheet, reading, *(column for column in possible_ids if all(sheet.text(column)))
    )


def _join_verdicts(answers: Answers, verdicts: list[str]) -> None:
    """Join one person's yes-or-no answers about an example into one answer."""
    asked = sorted(names_in(answers.choices), key=normalise)
    rejections: dict[tuple[str, str], dict[str, bool]] = defaultdict(dict)
    first_rows: dict[tuple[str, str], int] = {}
    for row, annotator, answer in zip(answers.rows, answers.who, answers.choices, strict=True):
        first_rows.setdefault((answers.ids[row], annotator), row)
        rejections[answers.ids[row], annotator] |= {
            name: verdicts[row] == "reject" for name, _ in answer
        }

    def joined(rejected: dict[str, bool]) -> Answer:
        if accepted := allowing(name for name, is_rejected in rejected.items() if not is_rejected):
            return accepted
        if len(asked) == 1:
            return ((f"not {asked[0]}", False),)
        return tuple(rejected.items()) if len(rejected) < len(asked) else ()

    answers.rows, answers.who = (
        list(first_rows.values()),
        [annotator for _, annotator in first_rows],
    )
    answers.choices = list(map(joined, rejections.values()))
    if len(asked) == 1 and "reject" in verdicts:
        answers.note(
            f"only {asked[0]!r} was asked about, so a reject is the class 'not {asked[0]}'."
        )
    if empty := answers.choices.count(()):
        answers.note(f"{empty:,} answers reject every class, and were left out.")


def _option_names(options: Any) -> dict[str, str]:
    """Return each option's class by its id: the id, or its text where the id is a number."""
    listed = [o for o in options if isinstance(o, dict)] if isinstance(options, list) else []
    texts = {cell_text(option.get("id")): cell_text(option.get("text")) for option in listed}
    return {id_: text if id_.isdecimal() and text else id_ for id_, text in texts.items() if id_}


def read(sheet: Sheet, reading: Reading) -> Answers:
    if "meta" in sheet.columns:
        sheet = sheet.with_columns(columns_of(sheet.values("meta"), "meta."))
    verdicts = list(map(normalise, sheet.text(sheet.named("answer", "--layout prodigy"))))
    questions = [c for c in ("accept", "label") if sheet.first(c)]
    if not questions and not reading.label_column:
        raise InputError(
            f"{sheet.path} has neither `accept` nor `label`. Spans are not read. Export a data set "
            "that classifies whole examples."
        )
    question = sheet.named(reading.label_column or questions[0], "--label-column")
    binary = question == "label"
    void = [verdict != "accept" and not (binary and verdict == "reject") for verdict in verdicts]
    annotators = [
        "" if _NAMELESS.fullmatch(session) else session
        for session in sheet.optional("annotatorid", "sessionid")
    ]
    inputs = sheet.present("text", "image")
    choices = split_votes(sheet, question, reading)
    options = [_option_names(cell) for c in sheet.find(["options"])[:1] for cell in sheet.values(c)]
    for row, names in enumerate(options if question == "accept" else ()):
        choices[row] = tuple((names.get(id_, id_), excluded) for id_, excluded in choices[row])
    id_column = _id_column(sheet, reading)
    asked = choices if binary else [allowing(names.values()) for names in options]
    if binary and reading.tags:
        choices = [a if v == "accept" else () for a, v in zip(choices, verdicts, strict=True)]
    answers = votes_of(
        sheet,
        reading,
        id_column,
        inputs,
        choices,
        annotators,
        void,
        "ignored or rejected tasks",
        asked=asked if all(asked) else (),
    )
    if binary and not reading.tags:
        _join_verdicts(answers, verdicts)
    elif question == "accept":
        answers.classes = list(next(filter(None, options), {}).values())
    # One answer per example is a candidate set.
    answers.are_votes = len({answers.ids[row] for row in answers.rows}) < len(answers.rows)
    return answers

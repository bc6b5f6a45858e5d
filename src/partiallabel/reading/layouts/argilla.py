"""Argilla's records, nested or flattened. Each lists everyone's responses to a question.

    {"id": "r1", "fields": {"text": "Great phone"},
     "responses": {"sentiment": [{"value": "positive", "user_id": "ann", "status": "submitted"},
                                 {"value": "neutral", "user_id": "bob", "status": "draft"}]}}

A flattened export has the columns `text`, `sentiment.responses`, `sentiment.responses.users` and
`sentiment.responses.status`. Nested records and those of Argilla 1 are first given that form.
"""

import math
from typing import Any

from partiallabel.data.cells import cell_text
from partiallabel.errors import InputError, listing
from partiallabel.reading.answers import Answers, split_votes
from partiallabel.reading.columns import is_text
from partiallabel.reading.ids import read_ids
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.exports import choose_id, choose_question, votes_of
from partiallabel.reading.options import Reading, plain
from partiallabel.reading.pictures import images_in
from partiallabel.reading.sheet import Sheet, checked, column_of, columns_of

_BOOKKEEPING = set(
    "id externalid serverid status insertedat updatedat metadata vectors suggestions".split()
)
_VERSION_1_BOOKKEEPING = (
    "inputs prediction prediction_agent multi_label explanation event_timestamp metrics".split()
)
_RESPONSES = ".responses"
_RESPONSE_KEYS = ("value", "user_id", "status")


def _is_responses(cell: Any) -> bool:
    first = cell[0] if isinstance(cell, list) and cell else cell
    return isinstance(first, dict) and {"user_id", "value"} <= first.keys()


def _from_version_1(sheet: Sheet) -> Sheet:
    """Flatten Argilla 1's records for text classification, which hold one annotation each."""
    parts = {"": "annotation", ".users": "annotation_agent", ".status": "status"}
    lists = {
        f"annotation{_RESPONSES}{suffix}": column_of([cell] for cell in sheet.values(column))
        for suffix, column in parts.items()
        if column in sheet.columns
    }
    return sheet.with_columns(lists, [*parts.values(), *_VERSION_1_BOOKKEEPING])


def _unnested(sheet: Sheet) -> Sheet:
    if {"annotation", "annotation_agent"} <= sheet.columns.keys():
        return _from_version_1(sheet)
    for column, suffix in (("fields", ""), ("responses", _RESPONSES)):
        if isinstance(sheet.first(column), dict):
            inner = columns_of(sheet.values(column))
            sheet = sheet.with_columns({name + suffix: c for name, c in inner.items()}, [column])
    return sheet


def _questions(sheet: Sheet) -> dict[str, str]:
    """Return the column of responses for each question's name."""
    return {
        column.removesuffix(_RESPONSES): column
        for column in sheet.columns
        if column.endswith(_RESPONSES) or _is_responses(sheet.first(column))
    }


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    questions = _questions(_unnested(sheet))
    names = {plain(name) for pair in questions.items() for name in pair}
    names_another_column = reading.label_column and plain(reading.label_column) not in names
    return Sign.PLATFORM if questions and not names_another_column else Sign.NONE


def _responses(sheet: Sheet, column: str) -> list[list[tuple[Any, Any, Any]]]:
    """Return the value, user and status of each record's responses, or one blank response."""
    names, records = (column, f"{column}.users", f"{column}.status"), []
    for row, record in enumerate(sheet.records(*names)):
        cell, parts = record[column], list(map(record.get, names))
        if isinstance(cell, dict):  # Hugging Face turns a list of records into a record of lists.
            parts = list(map(cell.get, _RESPONSE_KEYS))
        elif _is_responses(cell) and all(isinstance(response, dict) for response in cell):
            parts = [[response.get(key) for response in cell] for key in _RESPONSE_KEYS]
        count = len(parts[0]) if isinstance(parts[0], list) else 0
        lists = [part or [None] * count for part in parts]
        if not all(isinstance(part, list) and len(part) == count for part in lists):
            raise InputError(
                f"{sheet.where(row)}: {column!r} is not a list with a user and a status for each "
                "response. Export the records again as JSON."
            )
        records.append(list(zip(*lists, strict=True)) or [(None, None, None)])
    return records


def _is_field(sheet: Sheet, column: str, reading: Reading) -> bool:
    """Return whether a column is text or images, and so no metadata of a flattened export."""
    flagged = plain(column) in map(plain, reading.named_columns)
    return flagged or is_text(sheet, column) or images_in(sheet, column) is not None


def _holding_drafts(sheet: Sheet) -> list[bool]:
    """Mark the records that are pending despite enough responses, and so must hold a draft."""
    # A question may be optional, so the one with the most responses counts a record's people.
    counts = [list(map(len, _responses(sheet, column))) for column in _questions(sheet).values()]
    states = list(zip(sheet.optional("status"), map(max, zip(*counts, strict=True)), strict=True))
    enough = min((count for state, count in states if state == "completed"), default=math.inf)
    return [state == "pending" and count >= enough for state, count in states]


def read(sheet: Sheet, reading: Reading) -> Answers:
    flat = "fields" not in sheet.columns
    is_multi_label = "true" in map(str.casefold, sheet.optional("multilabel"))
    sheet = _unnested(sheet)
    questions = _questions(sheet)
    question = choose_question(sheet, reading, list(questions))
    column = questions.get(question, question)
    question_prefixes = tuple(name + mark for name in questions for mark in ".-")
    inputs = [name for name in sheet.columns if plain(name) not in _BOOKKEEPING]
    inputs = [
        name for name in inputs if name not in questions and not name.startswith(question_prefixes)
    ]
    if metadata := [name for name in inputs if flat and not _is_field(sheet, name, reading)]:
        inputs = [name for name in inputs if name not in metadata]
        sheet = sheet.noting(
            f"these columns may be metadata, and are not used as features: {listing(metadata)}. If "
            "one holds the text, name it with --text-column."
        )
    complete_ids = [name for name in sheet.find(["externalid", "id"]) if all(sheet.text(name))]
    id_column = choose_id(sheet, reading, *complete_ids)
    ids, records = read_ids(sheet, id_column), _responses(sheet, column)
    rows = [row for row, responses in enumerate(records) for _ in responses]
    values, users, states = zip(
        *(response for responses in records for response in responses), strict=True
    )
    void = [cell_text(state).casefold() in ("discarded", "draft") for state in states]
    if questions and not any(states):
        drafts = _holding_drafts(sheet)
        void = [drafts[row] and value is not None for row, value in zip(rows, values, strict=True)]
        sheet = sheet.noting(
            "responses have no status, so drafts and discarded ones may count as votes. To leave "
            "them out, export again with records.to_list(flatten=True)."
        )
    sheet = checked(sheet.take(rows).with_columns({column: column_of(values)}))
    choices = split_votes(sheet, column, reading)
    annotators, silent = list(map(cell_text, users)), [value in (None, "") for value in values]
    answers = votes_of(
        sheet,
        reading,
        id_column,
        inputs,
        choices,
        annotators,
        void,
        "discarded or draft responses",
        silent=silent,
    )
    answers.ids, answers.are_multi_label = [ids[row] for row in rows], is_multi_label
    return answers

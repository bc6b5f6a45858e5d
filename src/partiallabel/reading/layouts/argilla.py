"""Argilla's records, nested or flattened. Each lists everyone's responses to a question."""

import math
from typing import Any

from partiallabel.data.cells import cell_text
from partiallabel.errors import InputError, listing
from partiallabel.reading.answers import Answers
from partiallabel.reading.columns import is_text
from partiallabel.reading.ids import read_ids
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.exports import choose_id, choose_question, votes_of
from partiallabel.reading.options import Reading, plain
from partiallabel.reading.pictures import images_in
from partiallabel.reading.sheet import Sheet, checked, column_of, columns_of
from partiallabel.reading.splitting import split_votes

_BOOKKEEPING = set(
    "id externalid serverid status insertedat updatedat metadata vectors suggestions".split()
)
_OF_VERSION_1 = (
    "inputs prediction prediction_agent multi_label explanation event_timestamp metrics".split()
)
_FLAT = ".responses"
_KEYS = ("value", "user_id", "status")


def _is_responses(cell: Any) -> bool:
    first = cell[0] if isinstance(cell, list) and cell else cell
    return isinstance(first, dict) and {"user_id", "value"} <= first.keys()


def _from_version_1(sheet: Sheet) -> Sheet:
    """Its records for text classification hold one annotation each."""
    parts = {"": "annotation", ".users": "annotation_agent", ".status": "status"}
    lists = {
        f"annotation{_FLAT}{suffix}": column_of([cell] for cell in sheet.values(column))
        for suffix, column in parts.items()
        if column in sheet.columns
    }
    return sheet.with_columns(lists, [*parts.values(), *_OF_VERSION_1])


def _unnested(sheet: Sheet) -> Sheet:
    if {"annotation", "annotation_agent"} <= sheet.columns.keys():
        return _from_version_1(sheet)
    for column, suffix in (("fields", ""), ("responses", _FLAT)):
        if isinstance(sheet.first(column), dict):
            inner = columns_of(sheet.values(column))
            sheet = sheet.with_columns({name + suffix: c for name, c in inner.items()}, [column])
    return sheet


def _questions(sheet: Sheet) -> dict[str, str]:
    """Each question's column."""
    return {
        column.removesuffix(_FLAT): column
        for column in sheet.columns
        if column.endswith(_FLAT) or _is_responses(sheet.first(column))
    }


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    questions = _questions(_unnested(sheet))
    names = {plain(name) for pair in questions.items() for name in pair}
    other = reading.label_column and plain(reading.label_column) not in names
    return Sign.PLATFORM if questions and not other else Sign.NONE


def _responses(sheet: Sheet, column: str) -> list[list[tuple[Any, Any, Any]]]:
    """For each record, the value, user and status of each response."""
    names, records = (column, f"{column}.users", f"{column}.status"), []
    for row, record in enumerate(sheet.records(*names)):
        cell, parts = record[column], list(map(record.get, names))
        if isinstance(cell, dict):  # Hugging Face turns a list of records into a record of lists.
            parts = list(map(cell.get, _KEYS))
        elif _is_responses(cell) and all(isinstance(each, dict) for each in cell):
            parts = [[response.get(key) for response in cell] for key in _KEYS]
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
    """A flattened export mixes fields with metadata and vectors. Fields are text or images."""
    flagged = plain(column) in map(plain, reading.named_columns)
    return flagged or is_text(sheet, column) or images_in(sheet, column) is not None


def _holding_drafts(sheet: Sheet) -> list[bool]:
    """Which records are still pending with enough responses, so that not all are submitted."""
    # A question may be optional, so the one with the most responses counts a record's people.
    counts = [list(map(len, _responses(sheet, column))) for column in _questions(sheet).values()]
    states = list(zip(sheet.optional("status"), map(max, zip(*counts, strict=True)), strict=True))
    enough = min((count for state, count in states if state == "completed"), default=math.inf)
    return [state == "pending" and count >= enough for state, count in states]


def read(sheet: Sheet, reading: Reading) -> Answers:
    flat = "fields" not in sheet.columns
    sheet = _unnested(sheet)
    questions = _questions(sheet)
    question = choose_question(sheet, reading, list(questions))
    column = questions.get(question, question)
    derived = tuple(name + mark for name in questions for mark in ".-")
    inputs = [name for name in sheet.columns if plain(name) not in _BOOKKEEPING]
    inputs = [name for name in inputs if name not in questions and not name.startswith(derived)]
    if metadata := [name for name in inputs if flat and not _is_field(sheet, name, reading)]:
        inputs = [name for name in inputs if name not in metadata]
        sheet = sheet.noting(
            f"not used as features, as they may be metadata: {listing(metadata)}. "
            "--text-column names a field of text."
        )
    filled = [name for name in sheet.find(["externalid", "id"]) if all(sheet.text(name))]
    key = choose_id(sheet, reading, *filled)
    ids, records = read_ids(sheet, key), _responses(sheet, column)
    rows = [row for row, responses in enumerate(records) for _ in responses]
    values, users, states = zip(*(each for responses in records for each in responses), strict=True)
    void = [cell_text(state).casefold() in ("discarded", "draft") for state in states]
    if questions and not any(states):
        drafts = _holding_drafts(sheet)
        void = [drafts[row] and value is not None for row, value in zip(rows, values, strict=True)]
        sheet = sheet.noting(
            "responses have no status, so drafts and discarded ones may count as votes. The "
            "export records.to_list(flatten=True) has it."
        )
    sheet = checked(sheet.take(rows).with_columns({column: column_of(values)}))
    choices = split_votes(sheet, column, reading)
    who = list(map(cell_text, users))
    answers = votes_of(sheet, key, inputs, choices, who, void, "discarded or draft responses")
    answers.ids = [ids[row] for row in rows]
    return answers

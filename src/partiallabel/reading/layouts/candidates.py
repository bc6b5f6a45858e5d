"""A row per example, with its candidates in one cell. Other columns may be features.

id,weight,candidates
a,4.1,cat|dog
b,30.5,dog
"""

from collections import defaultdict

from partiallabel.reading.answers import Answers, asked_in, split_sets
from partiallabel.reading.ids import distinct, looks_like_id
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.roles import (
    answers_by_row,
    free_columns,
    label_column,
    label_columns,
)
from partiallabel.reading.options import PERSON_NAMES, SET_NAMES, Reading, plain
from partiallabel.reading.sheet import Sheet

_FEWEST_REGULAR = 0.8  # With a row per tag, nearly every id has another tag in each of its rows.


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    if reading.label_column or label_columns(sheet, reading):
        return Sign.LABEL_COLUMN
    return Sign.ONLY_COLUMN if labels_only and len(free_columns(sheet, reading)) == 1 else Sign.NONE


def _are_answers(answers: Answers) -> bool:
    """Return whether the rows of one id are whole answers, rather than a row for each tag."""
    by_id = defaultdict(list)
    for id_, answer in zip(answers.ids, answers.choices, strict=True):
        by_id[id_].append(answer)
    repeated = [given for given in by_id.values() if len(given) > 1]
    if all(len(set(given)) == 1 for given in repeated):  # Then the rows are mere copies.
        return False
    one_each = sum(len(set(g)) == len(g) and set(map(len, g)) == {1} for g in repeated)
    return one_each < _FEWEST_REGULAR * len(repeated)


def read(sheet: Sheet, reading: Reading) -> Answers:
    column = label_column(sheet, reading)
    answers = answers_by_row(
        sheet, reading, [column], split_sets(sheet, column, reading), votes=False
    )
    answers.asked = asked_in(sheet, column) if reading.tags else []
    if reading.tags and plain(column) not in SET_NAMES and _are_answers(answers):
        answers.are_votes = True
        answers.note("the rows of one id were read as the answers of different people.")
    if plain(column) not in SET_NAMES and len(set(answers.ids)) == len(sheet):
        answers.split_listed_votes(column)
    # A column such as `user` may be a feature or the annotator. If nobody occurs twice with one
    # item, the rows may be votes, and the user is told how to read them so.
    people = sheet.find(PERSON_NAMES)
    items = [c for c in sheet.columns if people and looks_like_id(c) and c not in people]
    for item in [c for c in items if 1 < distinct(sheet, c) < len(sheet)][:1]:
        if not reading.layout and distinct(sheet, item, people[0]) == len(sheet):
            answers.note(
                f"each row was read as an example. If it is a vote by {people[0]!r}, use --layout "
                f"votes --id-column {item!r}."
            )
    return answers

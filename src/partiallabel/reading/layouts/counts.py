"""A row per example and a column per class, which holds counts of votes.

    id,cat,dog,fox
    a.jpg,4,1,0
    b.jpg,0,2,3

Where the cells are only ticks (1, x, yes or true), a row is a candidate set instead.
"""

from partiallabel.errors import InputError, listing
from partiallabel.reading.answers import Answers, allowing
from partiallabel.reading.columns import is_text
from partiallabel.reading.ids import read_ids
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.roles import answers_by_row, free_columns
from partiallabel.reading.layouts.wide import counts_of, wide_layout
from partiallabel.reading.options import Reading
from partiallabel.reading.sheet import Sheet


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    return Sign.CELLS if labels_only and wide_layout(sheet, reading) == "counts" else Sign.NONE


def read(sheet: Sheet, reading: Reading) -> Answers:
    columns = [c for c in free_columns(sheet, reading) if not is_text(sheet, c)]
    rows: list[dict[str, float]] = [{} for _ in range(len(sheet))]
    for column in columns:
        count_of = counts_of(set(cells := sheet.text(column)), reading)
        for row, cell in enumerate(cells):
            if (count := count_of[cell]) is None:
                raise InputError(
                    f"{sheet.where(row)}: {listing([cell])} in {column!r} is not a count. Correct "
                    "it, or leave the column out with --ignore."
                )
            if count > 0:
                rows[row][column] = count
    counts = [count for row in rows for count in row.values()]
    are_votes = not set(counts) <= {1.0}
    if are_votes and reading.tags:
        raise InputError(
            f"{sheet.path} holds counts, which do not say how many people left a tag unticked. For "
            "--tags, give a row of 0 and 1 for each annotator's answer."
        )
    answers = answers_by_row(sheet, reading, columns, list(map(allowing, rows)), votes=are_votes)
    read_ids(sheet, answers.id_column, unique=True)
    answers.classes = columns
    if are_votes:
        answers.rows = [index for index, row in enumerate(rows) for _ in row]
        answers.choices, answers.counts = [allowing([name]) for row in rows for name in row], counts
    return answers

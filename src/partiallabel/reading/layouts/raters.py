"""A row per annotator and a column per example, as surveys and agreement packages have it.

rater,photo_1,photo_2,photo_3
ann,cat,dog,dog
bob,cat,,fox
"""

import numpy as np

from partiallabel.errors import InputError
from partiallabel.reading.answers import Answers, split_votes
from partiallabel.reading.ids import distinct, looks_like_id
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.exports import votes_of
from partiallabel.reading.layouts.roles import label_columns, unclaimed
from partiallabel.reading.layouts.wide import answer_columns, answered_cells
from partiallabel.reading.options import WORKER_NAMES, Reading, is_annotator_column
from partiallabel.reading.sheet import Sheet, objects

# `user` and `participant` are left out, because such people may be the examples.
_RATERS = (*WORKER_NAMES, "coderid", "ratername", "judge", "reviewer", "observer", "respondent")


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    raters = sheet.find(_RATERS)
    if not (labels_only and raters) or reading.label_column or label_columns(sheet, reading):
        return Sign.NONE
    items = [column for column in unclaimed(sheet, reading) if column != raters[0]]
    if len(items) < 2 or any(looks_like_id(c) or is_annotator_column(c) for c in items):
        return Sign.NONE
    return Sign.SEVERAL_COLUMNS if distinct(sheet, raters[0]) == len(sheet) else Sign.NONE


def read(sheet: Sheet, reading: Reading) -> Answers:
    rater = (sheet.find(_RATERS) or list(sheet.columns))[0]
    items, _ = answer_columns(
        sheet, [c for c in unclaimed(sheet, reading) if c != rater], tags=reading.tags
    )
    if len(items) < 2:
        raise InputError(f"{sheet.path} needs the raters' names, then a column for each example.")
    # The table is melted into a row per vote, example by example.
    votes = sheet.with_columns({}, set(sheet.columns) - {rater})
    votes = votes.take(np.tile(np.arange(len(sheet)), len(items)))
    annotators = votes.text(rater)
    cells = objects(cell for item in items for cell in sheet.text(item))
    votes = votes.with_columns({"id": objects(items).repeat(len(sheet)), "label": cells})
    given, note = answered_cells(sheet, cells.reshape(len(items), -1).T.tolist(), reading)
    votes = votes.noting(note) if note else votes
    choices, silent = split_votes(votes, "label", reading), (~given.T.ravel()).tolist()
    answers = votes_of(votes, reading, "id", (), choices, annotators, silent=silent)
    answers.note(f"each row was read as a rater, and {len(items):,} columns as examples.")
    return answers

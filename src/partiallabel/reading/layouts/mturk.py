"""Batch results of Amazon Mechanical Turk, with a row per worker and task (HIT).

    HITId,WorkerId,AssignmentStatus,Input.image_url,Answer.animal
    H1,W7,Approved,a.jpg,cat
    H1,W9,Rejected,a.jpg,dog

Forms made of Crowd HTML Elements pack their answers as JSON into `Answer.taskAnswers` instead.
"""

from dataclasses import replace
from typing import Any

from partiallabel.reading.answers import Answers
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.assignments import read_assignments, starting
from partiallabel.reading.options import Reading, plain
from partiallabel.reading.sheet import Sheet, columns_of


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    return Sign.PLATFORM if sheet.find(["workerid"]) and starting(sheet, "answer.") else Sign.NONE


def _fields(form: Any) -> dict[str, Any]:
    """Return the fields of a `taskAnswers` cell, as their own columns would hold them."""
    fields: dict[str, Any] = {}
    for name, value in form[0].items() if form and isinstance(form[0], dict) else ():
        if isinstance(value, dict) and list(value) in (["on"], [name]):
            (value,) = value.values()
        fields[name] = {"choices": value} if isinstance(value, list) else value
    return fields


def read(sheet: Sheet, reading: Reading) -> Answers:
    # MTurk leaves out the trailing Approve and Reject cells of every row.
    sheet = replace(sheet, short_rows=())
    for packed in sheet.find(["answertaskanswers"]):
        forms = sheet.values(packed)
        if all(isinstance(form, list) or not form for form in forms):
            if fields := columns_of(list(map(_fields, forms)), "Answer."):
                sheet = sheet.with_columns(fields, [packed])
                if plain(reading.label_column or "").endswith("taskanswers"):
                    reading = replace(reading, label_column=None)
    return read_assignments(
        sheet,
        reading,
        prefixes=("input.", "answer."),
        worker="workerid",
        status="assignmentstatus",
        task="hitid",
        separator="|",
        lists_every_box=True,
    )

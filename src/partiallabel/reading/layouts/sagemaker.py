"""Output manifests of SageMaker Ground Truth, with a record per example.

    {"source-ref": "s3://pets/a.jpg", "animal": 0, "animal-metadata": {"class-name": "cat"}}
    {"source-ref": "s3://pets/b.jpg", "animal": 1, "animal-metadata": {"class-name": "dog"}}
    {"source-ref": "s3://pets/c.jpg", "animal-metadata": {"failure-reason": "Expired"}}

A labelling job, here `animal`, stores a class number. The class's name is in the job's metadata.
"""

from typing import Any

from partiallabel.errors import InputError
from partiallabel.reading.answers import Answers, split_votes
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.exports import choose_id, choose_question, votes_of
from partiallabel.reading.options import Reading
from partiallabel.reading.sheet import Sheet, column_of

_METADATA = "-metadata"


def _jobs(sheet: Sheet) -> list[str]:
    return [column for column in sheet.columns if column.endswith(_METADATA)]


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    return Sign.PLATFORM if sheet.present("source-ref", "source") and _jobs(sheet) else Sign.NONE


def _names(metadata: Any) -> list[Any]:
    """Return the classes in a job's metadata, and none if it failed or marked regions."""
    match metadata:
        case {"class-name": name}:
            return [name]
        case {"class-map": dict(names), "type": str(kind)} if "classification" in kind:
            return list(names.values())
    return []


def read(sheet: Sheet, reading: Reading) -> Answers:
    jobs = _jobs(sheet)
    question = choose_question(sheet, reading, jobs)
    job = question if question in jobs else question + _METADATA
    metadata = sheet.values(job) if job in jobs else []
    silent = [not (isinstance(cell, dict) and "class-map" in cell) for cell in metadata]
    if question in jobs:
        sheet = sheet.with_columns({question: column_of(map(_names, sheet.values(question)))})
        if not sheet.first(question):
            raise InputError(
                f"{sheet.path}: {question!r} names no classes. Regions are not read. Give the "
                "manifest of a classification job."
            )
    elif question + _METADATA in jobs:
        flag = f"--label-column {question}{_METADATA}"
        sheet = sheet.noting(f"{question!r} holds class numbers. For their names, use {flag}.")
    id_column = choose_id(sheet, reading, *sheet.find(["id", "sourceref"]))
    inputs = sheet.find(["source", "sourceref"])
    answers = votes_of(
        sheet, reading, id_column, inputs, split_votes(sheet, question, reading), silent=silent
    )
    kinds = (str(cell.get("type")) for cell in metadata if isinstance(cell, dict))
    answers.are_multi_label = any("multilabel" in kind for kind in kinds)
    answers.are_votes = False  # The workers' answers were consolidated.
    return answers

"""Label Studio's exports. CSV and JSON-MIN have a row per annotation:

    id,annotation_id,annotator,image,animal
    1,11,ann,/data/upload/3/0f1e2d3c-a.jpg,cat
    1,12,bob,/data/upload/3/0f1e2d3c-a.jpg,dog

The full JSON export has a record per task, with its `data` and a list of `annotations`. A storage
folder has a record per annotation, with its `task` inside. Both are unpacked to rows as above.
"""

from dataclasses import replace
from typing import Any

from partiallabel.data.cells import set_cell
from partiallabel.data.names import normalise
from partiallabel.errors import InputError
from partiallabel.reading.answers import Answers, split_votes
from partiallabel.reading.columns import is_prose
from partiallabel.reading.ids import distinct, local_path
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.exports import (
    choose_id,
    choose_question,
    holds_files,
    identifying_input,
    votes_of,
)
from partiallabel.reading.options import Reading, plain
from partiallabel.reading.sheet import Sheet, checked, column_of, columns_of

ROW_ID = "row_id"  # `export` writes this into each task's data, beside `candidates`.
_BOOKKEEPING = set(
    "id annotationid annotator createdat updatedat leadtime agreement wascancelled groundtruth "
    "history".split()
)
_SCALES = ("rating", "number")
_REGION = ("x", "points", "start", "ranges", "rle", "sequence")  # These keys mark a region.
_ANNOTATION_KEYS = ("annotations", "completions")
# Choices recur and data does not. So a column is data only if it has this many different cells a
# task, and unless it is prose, more different cells than a list of choices usually has.
_DATA_CELLS_PER_TASK, _MOST_CHOICES = 0.8, 20


def _tasks(sheet: Sheet) -> list[Any]:
    """Return the tasks of a JSON export or of storage records, and none for a flat export."""
    if "result" in sheet.columns and isinstance(sheet.first("task"), dict):
        records = sheet.records(*sheet.columns)
        return [isinstance(r["task"], dict) and r["task"] | {"annotations": [r]} for r in records]
    is_export = isinstance(sheet.first("data"), dict) and sheet.present(*_ANNOTATION_KEYS)
    return sheet.records("id", "data", *_ANNOTATION_KEYS) if is_export else []


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    flat = len(sheet.find(["annotationid", "annotator"])) == 2 and sheet.find(["id"])
    return Sign.PLATFORM if flat or _tasks(sheet.take([0])) else Sign.NONE


def _is_set(flag: object) -> bool:
    return str(flag).casefold() in ("true", "1")


def _answers(annotation: dict[str, Any]) -> dict[str, Any]:
    """Return an annotation's choices by question, without spans, boxes and free text."""
    answers: dict[str, Any] = {}
    results = [(result, result.get("value") or {}) for result in annotation.get("result") or []]
    regions = {r.get("id") for r, value in results if not value.keys().isdisjoint(_REGION)} - {None}
    for result, value in results:
        if result.get("id") in regions or not value.keys().isdisjoint(_REGION):
            continue
        chosen = [*(value.get("choices") or []), *(value.get("taxonomy") or [])]
        scale = [value[kind] for kind in _SCALES if value.get(kind) is not None]
        if chosen or scale:
            question = normalise(result["from_name"])
            answers.setdefault(question, {"choices": []})["choices"] += chosen or scale
    return answers


def _unpacked(sheet: Sheet, tasks: list[Any]) -> tuple[Sheet, list[str], list[str]]:
    """Return a sheet with a row per annotation, its columns of data, and those of questions."""
    rows, bookkeeping, data, answers = [], [], [], []
    for row, task in enumerate(tasks):
        try:
            for annotation in task.get("annotations") or task.get("completions") or [{}]:
                annotator = annotation.get("completed_by")
                annotator = (
                    annotator.get("id", annotator.get("email"))
                    if isinstance(annotator, dict)
                    else annotator
                )
                void = _is_set(annotation.get("was_cancelled")) or _is_set(
                    annotation.get("skipped")
                )
                task_id = row if task.get("id") in (None, "") else task["id"]
                marks = {
                    "annotation_id": row if annotation else None,
                    "was_cancelled": void,
                    "ground_truth": _is_set(annotation.get("ground_truth")),
                }
                rows.append(row)
                bookkeeping.append({"id": task_id, "annotator": annotator} | marks)
                data.append({**task["data"]})
                answers.append({} if void else _answers(annotation))
        except (AttributeError, KeyError, TypeError):
            raise InputError(
                f"{sheet.path}, task {sheet.lines[row]}: not a Label Studio task with data and "
                "annotations. Export the project again as JSON."
            ) from None
    # A question or a piece of data gets a prefix only if its name is taken.
    columns, roles = columns_of(bookkeeping), []
    for prefix, records in (("question.", answers), ("data.", data)):
        fields = {
            prefix * (name in columns) + name: cells for name, cells in columns_of(records).items()
        }
        columns |= fields
        roles.append(list(fields))
    return checked(replace(sheet, columns=columns, lines=sheet.lines[rows])), roles[1], roles[0]


def _marks_regions(sheet: Sheet, column: str) -> bool:
    match sheet.first(column):
        case [dict(region), *_]:
            return region.keys().isdisjoint(("choices", "taxonomy", *_SCALES))
    return False


def _roles(sheet: Sheet, reading: Reading) -> tuple[list[str], list[str]]:
    """Return the columns of data and of questions in a flat export, which does not mark them.

    A column is data if it names files, is prose, or is named by a flag.
    """
    free = [column for column in sheet.columns if plain(column) not in _BOOKKEEPING]
    task = sheet.named("id", "--id-column")
    tasks = distinct(sheet, task)
    # What differs between a task's annotations is an answer or a remark, and never the data.
    constant = [column for column in free if distinct(sheet, task, column) == tasks]
    if reading.label_column:
        question = sheet.named(reading.label_column, "--label-column")
        return [column for column in constant if column != question], [question]
    flagged = {*reading.named_columns, *reading.ignore, *sheet.find(["text"])}
    if row_ids := sheet.find([plain(ROW_ID)]):
        flagged.update(row_ids, sheet.find(["candidates"]))

    def is_data(column: str) -> bool:
        if column in flagged or holds_files(sheet, column):
            return True
        cells = list(dict.fromkeys(sheet.text(column)))
        if not isinstance(sheet.first(column), str) or len(cells) < _DATA_CELLS_PER_TASK * tasks:
            return not any(cells)
        return is_prose(cells) or (len(cells) > _MOST_CHOICES and column in constant)

    data = list(filter(is_data, free))
    if len(data) == len(free):  # Then long names of choices were taken for prose.
        data = [column for column in data if column in flagged or holds_files(sheet, column)]
    regions = [column for column in free if _marks_regions(sheet, column)]

    def lengths(column: str) -> list[int]:
        return [len(v) if isinstance(v, list) else int(bool(v)) for v in sheet.values(column)]

    # A choice per region is a list that is as long as the regions'.
    counts = [sizes for sizes in map(lengths, regions) if max(sizes) > 1]
    questions = [c for c in free if c not in (*data, *regions) and lengths(c) not in counts]
    return [column for column in data if column in constant], questions


def _with_paths(sheet: Sheet, question: str) -> Sheet:
    """Restore nested choices, which CSV writes as bare lists that look like several choices."""
    cells = sheet.values(question)
    lists = [c for c in cells if isinstance(c, list) and c and all(isinstance(n, str) for n in c)]
    tops, below = {path[0] for path in lists}, {name for path in lists for name in path[1:]}
    if not below or tops & below or any(cell and isinstance(cell, str) for cell in cells):
        return sheet
    paths = (
        {"choices": [c]} if isinstance(c, list) and c and c[0] in [*tops] else c for c in cells
    )
    return sheet.with_columns({question: column_of(paths)})


def read(sheet: Sheet, reading: Reading) -> Answers:
    if tasks := _tasks(sheet):
        sheet, data, questions = _unpacked(sheet, tasks)
    else:
        data, questions = _roles(sheet, reading)
    if not questions and not (reading.label_column and sheet.matching(reading.label_column)):
        raise InputError(
            f"{sheet.path} holds no Choices, Taxonomy or Rating for a whole example. Spans, boxes, "
            "choices per region and free text are not read. Export a project that classifies "
            "whole examples."
        )
    question = choose_question(sheet, reading, questions)
    sheet = sheet if tasks else _with_paths(sheet, question)
    task = sheet.named(reading.id_column or "id", "--id-column")
    user_ids = [column for column in ("data.id", *sheet.find([plain(ROW_ID)])) if column in data]
    id_column = choose_id(sheet, reading, *user_ids, identifying_input(sheet, data, task)) or task
    choices = split_votes(sheet, question, reading)
    void, is_truth = (
        list(map(_is_set, sheet.optional(n))) for n in ("wascancelled", "groundtruth")
    )
    ids, annotators = sheet.text(id_column), sheet.optional("annotator")
    # A task that nobody has annotated has a row too.
    marks = zip(choices, annotators, sheet.optional("annotationid"), strict=True)
    silent = [not any(signs) for signs in marks]
    has_vote = [not gap for gap in silent] if reading.tags else choices
    # Imported annotations are marked as ground truth. They count where a task has no other.
    voted = {
        id_ for row, id_ in enumerate(ids) if has_vote[row] and not (void[row] or is_truth[row])
    }
    golden = {row for row, id_ in enumerate(ids) if is_truth[row] and id_ in voted}
    void = [cancelled or row in golden for row, cancelled in enumerate(void)]
    why = "cancelled or ground truth annotations"
    answers = votes_of(
        sheet, reading, id_column, data, choices, annotators, void, why, silent=silent
    )
    answers.golden = {
        row: set_cell([name for name, _ in choices[row]]) if reading.tags else choices[row][0][0]
        for row in sorted(golden)
        if reading.tags or len(choices[row]) == 1
    }
    paths = list(map(local_path, answers.ids))
    if len(set(paths)) == len(set(answers.ids)):  # Two uploads of one name are two images.
        answers.ids = paths
    if plain(id_column) == "id":
        answers.join_doubt = (
            f"{sheet.path}: its id is Label Studio's task number, which may not be your id. The "
            "CSV and JSON-MIN exports overwrite your own id. The full JSON export keeps it."
        )
    return answers

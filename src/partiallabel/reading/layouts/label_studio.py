"""Label Studio: JSON and storage records, unpacked to a row per annotation as CSV has them."""

from dataclasses import replace
from typing import Any

from partiallabel.data.names import normalise
from partiallabel.errors import InputError
from partiallabel.reading.answers import Answers
from partiallabel.reading.columns import is_prose
from partiallabel.reading.ids import distinct
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.exports import (
    choose_id,
    choose_question,
    holds_files,
    identifying_input,
    votes_of,
)
from partiallabel.reading.matching import local_path
from partiallabel.reading.options import Reading, plain
from partiallabel.reading.sheet import Sheet, checked, column_of, columns_of
from partiallabel.reading.splitting import split_votes

ROW_ID = "row_id"  # In the tasks that `export` writes, beside `candidates`.
_BOOKKEEPING = {"id", "annotationid", "annotator", "createdat", "updatedat", "leadtime"}
_BOOKKEEPING |= {"agreement", "wascancelled", "groundtruth", "history"}
_SCALES = ("rating", "number")
_REGION = ("x", "points", "start", "ranges", "rle", "sequence")  # Where in the example it is.
_WORK = ("annotations", "completions")


def _tasks(sheet: Sheet) -> list[Any]:
    """The tasks of a JSON export, or of storage records, which are annotations around a task."""
    if "result" in sheet.columns and isinstance(sheet.first("task"), dict):
        records = sheet.records(*sheet.columns)
        return [isinstance(r["task"], dict) and r["task"] | {"annotations": [r]} for r in records]
    is_export = isinstance(sheet.first("data"), dict) and sheet.present(*_WORK)
    return sheet.records("id", "data", *_WORK) if is_export else []


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    flat = len(sheet.find(["annotationid", "annotator"])) == 2 and sheet.find(["id"])
    return Sign.PLATFORM if flat or _tasks(sheet.take([0])) else Sign.NONE


def _is_set(flag: object) -> bool:
    return str(flag).casefold() in ("true", "1")


def _answers(annotation: dict[str, Any]) -> dict[str, Any]:
    """Each question's choices. Spans, boxes and free text are not classes of the whole example."""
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
    """A row per annotation, and its columns of data and of questions."""
    rows, about, data, answers = [], [], [], []
    for row, task in enumerate(tasks):
        try:
            for done in task.get("annotations") or task.get("completions") or [{}]:
                who = done.get("completed_by")
                who = who.get("id", who.get("email")) if isinstance(who, dict) else who
                void = _is_set(done.get("was_cancelled")) or _is_set(done.get("skipped"))
                id_ = row if task.get("id") in (None, "") else task["id"]
                marks = {"was_cancelled": void, "ground_truth": _is_set(done.get("ground_truth"))}
                rows.append(row)
                about.append({"id": id_, "annotator": who} | marks)
                data.append({**task["data"]})
                answers.append({} if void else _answers(done))
        except (AttributeError, KeyError, TypeError):
            raise InputError(
                f"{sheet.path}, task {sheet.lines[row]}: not a Label Studio task with data and "
                "annotations. Export the project again as JSON."
            ) from None
    columns, roles = columns_of(about), []
    for prefix, records in (("question.", answers), ("data.", data)):
        fields = {prefix * (n in columns) + n: cells for n, cells in columns_of(records).items()}
        columns |= fields
        roles.append(list(fields))
    return checked(replace(sheet, columns=columns, lines=sheet.lines[rows])), roles[1], roles[0]


def _marks_regions(sheet: Sheet, column: str) -> bool:
    match sheet.first(column):
        case [dict(region), *_]:
            return region.keys().isdisjoint(("choices", "taxonomy", *_SCALES))
    return False


def _roles(sheet: Sheet, reading: Reading) -> tuple[list[str], list[str]]:
    """CSV and JSON-MIN do not say what is data. It names a file, is prose, or has a flag."""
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
        if not isinstance(sheet.first(column), str) or len(cells) < 0.8 * tasks:
            return not any(cells)
        return is_prose(cells) or (len(cells) > 20 and column in constant)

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
    """CSV writes one nested choice as a bare list, which would be read as several choices."""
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
    ids = [column for column in ("data.id", *sheet.find([plain(ROW_ID)])) if column in data]
    key = choose_id(sheet, reading, *ids, identifying_input(sheet, data, task)) or task
    choices = split_votes(sheet, question, reading)
    void, marked = (list(map(_is_set, sheet.optional(n))) for n in ("wascancelled", "groundtruth"))
    ids = sheet.text(key)
    # Imported annotations are marked as ground truth. They count where a task has no other.
    voted = {ids[row] for row, a in enumerate(choices) if a and not (void[row] or marked[row])}
    golden = {row for row, id_ in enumerate(ids) if marked[row] and id_ in voted}
    void = [cancelled or row in golden for row, cancelled in enumerate(void)]
    why = "cancelled or ground truth annotations"
    answers = votes_of(sheet, key, data, choices, sheet.optional("annotator"), void, why)
    answers.golden = {row: choices[row][0][0] for row in sorted(golden) if len(choices[row]) == 1}
    paths = list(map(local_path, answers.ids))
    if len(set(paths)) == len(set(answers.ids)):  # Two uploads of one name are two images.
        answers.ids = paths
    if plain(key) == "id":
        answers.join_doubt = (
            f"{sheet.path}: its id is Label Studio's task number, which may not be your id. CSV "
            "and JSON-MIN overwrite your own; the full JSON export keeps it."
        )
    return answers

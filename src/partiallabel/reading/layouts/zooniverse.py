"""Zooniverse's classification export: a row per volunteer and subject, with answers as JSON.

    user_name,workflow_id,subject_ids,annotations
    ann,5,901,"[{""task"": ""T0"", ""task_label"": ""Which animal?"", ""value"": ""cat""}]"
    bob,5,901,"[{""task"": ""T0"", ""task_label"": ""Which animal?"", ""value"": ""dog""}]"

A subject is an example, and a task is a question: a plain one, a survey, or a set of dropdowns.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from partiallabel.errors import InputError
from partiallabel.reading.answers import Answers, split_votes
from partiallabel.reading.ids import distinct
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.exports import choose_question, holds_files, votes_of
from partiallabel.reading.options import Reading, plain
from partiallabel.reading.sheet import Sheet, columns_of

_UNKNOWN = "unknown answer label"  # The export's word for an answer that the workflow lacks.


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    return Sign.PLATFORM if len(sheet.find(["annotations", "subjectids"])) == 2 else Sign.NONE


def _tasks(annotations: Any) -> Iterator[tuple[dict[str, Any], list[Any], dict[str, Any]]]:
    """Yield each task that has a choice or is empty, the names chosen, and each dropdown's name."""
    for task in annotations if isinstance(annotations, list) else ():
        # A task with a `markIndex` asks about one mark of a drawing, and not about the subject.
        if not isinstance(task, dict) or "task" not in task or "markIndex" in task:
            continue
        values = task.get("value")
        values = values if isinstance(values, list) else [values]
        yield from _tasks(values)  # A combo task holds others.
        selects = {  # What a volunteer typed is a `value` without a `label`.
            str(v["select_label"]): v.get("label", None if v.get("option") else v.get("value"))
            for v in values
            if isinstance(v, dict) and "select_label" in v
        }
        # A survey names a `choice`.
        names = [v.get("choice", v.get("label")) if isinstance(v, dict) else v for v in values]
        if names := [n for n in selects.values() or names if n not in (None, "", _UNKNOWN)]:
            yield task, [names] if selects else names, selects
        elif not values:  # No box was ticked, or nothing was drawn.
            yield task, [], {}


def _is_tree(paths: list[list[Any]]) -> bool:
    """Return whether each dropdown depends on the last, so that most names have one parent."""
    parents = Counter(child for _, child in {s for p in paths for s in pairwise(map(str, p))})
    return 2 * sum(count > 1 for count in parents.values()) < len(parents) or not parents


def _subject(data: Any) -> dict[str, Any]:
    """Return the metadata that was uploaded with the subject."""
    match list(data.values()) if isinstance(data, dict) else None:
        case [dict(fields)]:
            return {name: value for name, value in fields.items() if name != "retired"}
    return {}


def read(sheet: Sheet, reading: Reading) -> Answers:
    packed = sheet.named("annotations", "--layout zooniverse")
    workflows = sheet.optional("workflowid")
    several_workflows = len(set(workflows)) > 1  # Each workflow numbers its tasks from T0.
    wanted = plain(reading.label_column or "")
    # `records` has each row's choices by task, and `prompts` each task's wordings. `dropdowns` has
    # the names of a task's dropdowns, and `paths` what was chosen in them.
    records, numbered = list[dict[str, Any]](), list[tuple[int, str]]()
    prompts: dict[str, dict[str, str]] = defaultdict(dict)
    dropdowns, paths = dict[str, list[str]](), defaultdict[str, list[Any]](list)
    unticked = set[tuple[int, str]]()
    for row, cell in enumerate(sheet.values(packed)):
        if cell and not isinstance(cell, list):
            raise InputError(f"{sheet.where(row)}: {packed!r} is not a JSON list. Export it again.")
        records.append({})
        for task, names, selects in _tasks(cell):
            task_key = (
                f"{workflows[row]}/{task['task']}" if several_workflows else str(task["task"])
            )
            prompt = " ".join(str(task.get("task_label") or "").split())
            if wanted and wanted in (plain(str(task["task"])), plain(prompt)):
                task_key = reading.label_column or task_key
            if not names:
                unticked.add((row, task_key))
                continue
            if "task_label" not in task and all(isinstance(name, int) for name in names):
                numbered.append((row, task_key))
            prompts[task_key] |= {plain(prompt): prompt} if prompt else {}
            records[-1].setdefault(task_key, {"choices": []})["choices"] += names
            if len(selects) > 1:
                records[-1] |= selects
                dropdowns[task_key] = list(selects)
                paths[task_key] += names
    # Where the workflow's version is lost, the export has an answer's position for its name.
    if unnamed := [
        records[row].pop(task_key, None) for row, task_key in numbered if prompts[task_key]
    ]:
        sheet = sheet.noting(
            f"{len(unnamed):,} answers are numbers without a name, and were left out."
        )
    questions = columns_of(records)
    if not questions:
        raise InputError(
            f"{sheet.path} holds no question, survey or dropdown task. Drawings are not read. "
            "Export a workflow that classifies whole subjects."
        )
    subjects = next(map(sheet.values, sheet.find(["subjectdata"])), [])
    fields = columns_of(list(map(_subject, subjects)), "metadata.")
    sheet = sheet.with_columns(fields | questions)
    id_column = sheet.named(reading.id_column or "subject_ids", "--id-column")
    inputs = [c for c in fields if holds_files(sheet, c) and distinct(sheet, c) > 1]
    # Dropdowns that depend on each other are one question, and others are a question each.
    asked = [q for k in prompts for q in ([k] if _is_tree(paths[k]) else dropdowns[k])]
    question = choose_question(sheet, reading, asked, packed)
    if len(versions := prompts[question].values()) > 1:
        raise InputError(
            f"{sheet.path}: task {question!r} has asked {' and '.join(map(repr, versions))}. "
            "Choose one wording with --label-column. If they mean the same, replace one by the "
            "other in the file."
        )
    if unknown := sum(cell.count(_UNKNOWN) for cell in sheet.text(packed)):
        sheet = sheet.noting(f"{unknown:,} answers are {_UNKNOWN!r}, and were left out.")
    choices = split_votes(sheet, question, reading)
    void = [cell.casefold() == "true" for cell in sheet.optional("goldstandard")]
    annotators = sheet.optional("username", "userid")
    # A workflow may branch, so that a volunteer never sees the question.
    silent = [(row, question) not in unticked for row in range(len(sheet))]
    return votes_of(
        sheet,
        reading,
        id_column,
        inputs,
        choices,
        annotators,
        void,
        "gold standard classifications",
        silent=silent,
    )

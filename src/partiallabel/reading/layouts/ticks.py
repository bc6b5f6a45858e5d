"""Tags that are each answered with yes or no: in a column for each tag, or in a row for each.

    task,worker,siren,dog
    a.wav,ann,1,1
    a.wav,bob,0,

The other form has the columns task,worker,tag,present. Either may lack the annotator. Where the
file writes its noes, a tag without a yes or a no was not asked about. Above, that is bob's `dog`.
"""

import re
from collections import Counter
from collections.abc import Iterable

import numpy as np

from partiallabel.data.cells import cell_text
from partiallabel.data.images import is_image_name
from partiallabel.data.names import normalise
from partiallabel.errors import InputError, listing
from partiallabel.reading.answers import Answers, allowing
from partiallabel.reading.columns import is_text
from partiallabel.reading.ids import distinct, id_column, worker_column
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.roles import (
    answers_by_row,
    free_columns,
    label_columns,
    verdict,
    verdicts,
)
from partiallabel.reading.options import (
    LABEL_NAMES,
    SET_NAMES,
    TAG_NAMES,
    Reading,
    is_annotator_column,
    plain,
)
from partiallabel.reading.sheet import Sheet

_VERDICT_NAMES = (*LABEL_NAMES, *"value present checked ticked selected applies verdict".split())
_LIST_NAMES = (*SET_NAMES, *LABEL_NAMES[:2], *TAG_NAMES)
_QUESTION = re.compile(r"[^.:]+[.:]+(?! )(?=.)")  # This starts the name of a box in a group.
_MOST_FAULTY = 0.1  # A column with more cells that are neither yes nor no holds something else.


def _verdict_counts(sheet: Sheet, column: str, reading: Reading) -> Counter[str]:
    counts, cells = Counter[str](), sheet.columns[column]
    if cells.dtype == object:
        uses: Iterable[tuple[object, int]] = Counter(sheet.text(column)).items()
    else:
        uses = zip(*(part.tolist() for part in np.unique(cells, return_counts=True)), strict=True)
    for value, count in uses:
        counts[verdict(cell_text(value), column, reading)] += count
    return counts


def _is_filled(sheet: Sheet, column: str, reading: Reading) -> bool:
    """Return whether a column has any yes or no."""
    return not {"yes", "no"}.isdisjoint(_verdict_counts(sheet, column, reading))


def _holds_verdicts(sheet: Sheet, column: str, reading: Reading) -> bool:
    """Return whether a column's cells say yes or no, apart from gaps and a few faulty ones."""
    if sheet.columns[column].ndim > 1:
        return False
    counts = _verdict_counts(sheet, column, reading)
    return counts["other"] <= _MOST_FAULTY * (counts["yes"] + counts["no"])


def _free(sheet: Sheet, reading: Reading) -> list[str]:
    worker = worker_column(sheet, reading)
    return [c for c in free_columns(sheet, reading) if c != worker and not is_annotator_column(c)]


def _row_per_tag(sheet: Sheet, reading: Reading) -> tuple[str, str] | None:
    """Return the column that names a tag and the one that says yes or no to it, or None."""
    if not (key := id_column(sheet, reading)):
        return None
    keys, free = [key, *filter(None, [worker_column(sheet, reading)])], _free(sheet, reading)
    boxes = [c for c in free if _holds_verdicts(sheet, c, reading)]
    boxes = [column for column in boxes if _is_filled(sheet, column, reading)]
    boxes = [column for column in boxes if plain(column) in _VERDICT_NAMES] or boxes
    if len(boxes) != 1:
        return None
    others = [column for column in free if column != boxes[0]]
    named = [c for c in (*sheet.find(TAG_NAMES), *label_columns(sheet, reading)) if c in others]
    if (answer_count := distinct(sheet, *keys)) == len(sheet):  # Then only the names can show it.
        is_named = named and plain(named[0]) == "tag" and plain(boxes[0]) in _VERDICT_NAMES
        return (named[0], boxes[0]) if is_named else None
    # A feature of the example, or a flag on the whole answer, is the same for all of its tags.
    if plain(boxes[0]) not in _VERDICT_NAMES and distinct(sheet, *keys, boxes[0]) == answer_count:
        return None
    recurring = (column for column in others if 2 * distinct(sheet, column) <= len(sheet))
    tags = named or [c for c in recurring if distinct(sheet, *keys, c) > answer_count]
    return (tags[0], boxes[0]) if tags else None


def _column_per_tag(sheet: Sheet, reading: Reading) -> dict[str, str]:
    """Return the tag of each column of ticks. --label-column names one, or their question."""
    if reading.label_column and (named := sheet.matching(reading.label_column)):
        is_box = plain(named[0]) not in _LIST_NAMES and _holds_verdicts(sheet, named[0], reading)
        is_box = is_box and not _verdict_counts(sheet, named[0], reading)["other"]
        return {named[0]: named[0]} if is_box else {}
    for column in [] if reading.layout else label_columns(sheet, reading):
        # A tag may be called `answer` or `class`, but hardly `labels`.
        if plain(column) in _LIST_NAMES or not _holds_verdicts(sheet, column, reading):
            return {}
    free = _free(sheet, reading)
    # A listed tag may have a name that is otherwise reserved, such as `gold` or `text`.
    columns = [c for c in sheet.columns if c in free or reading.is_class(c)]
    columns = [column for column in columns if _holds_verdicts(sheet, column, reading)]
    if reading.label_column:
        start = re.compile(re.escape(reading.label_column) + r"[.:]+(?=.)", re.I)
        return {c: c[match.end() :] for c in columns if (match := start.match(c))}
    starts = {match[0] if (match := _QUESTION.match(column)) else "" for column in columns}
    shared = starts.pop() if len(starts) == 1 and len(columns) > 1 else ""
    tags = {column: column.removeprefix(shared) for column in columns}
    return {c: tag for c, tag in tags.items() if reading.is_class(tag) or not reading.classes}


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    if not reading.tags:
        return Sign.NONE
    if _row_per_tag(sheet, reading):
        return Sign.VERDICTS
    tags = _column_per_tag(sheet, reading)
    if not any(_is_filled(sheet, column, reading) for column in tags):
        return Sign.NONE
    if reading.classes or reading.label_column or worker_column(sheet, reading):
        return Sign.VERDICTS
    # Beside other features, a column of 0 and 1 may be a feature too.
    others = [column for column in _free(sheet, reading) if column not in tags]
    if all(is_text(sheet, c) or is_image_name(str(sheet.first(c))) for c in others):
        return Sign.VERDICTS if others or labels_only else Sign.NONE
    return Sign.NONE


def read(sheet: Sheet, reading: Reading) -> Answers:
    worker, pair = worker_column(sheet, reading), _row_per_tag(sheet, reading)
    tags = {pair[1]: ""} if pair else _column_per_tag(sheet, reading)
    if not tags:
        raise InputError(f"{sheet.path} has no column of 0 and 1. Choose another --layout.")
    if any(_verdict_counts(sheet, column, reading)["no"] for column in tags):
        tags = {column: tag for column, tag in tags.items() if _is_filled(sheet, column, reading)}
    choices, asked = verdicts(sheet, tags, reading)
    if pair:
        names = [allowing(filter(None, [name])) for name in sheet.text(pair[0])]
        has_noes = any(verdict(c, "", reading) == "no" for c in set(sheet.text(pair[1])))
        choices = [name if yes else () for name, yes in zip(names, choices, strict=True)]
        asked = [n if a else () for n, a in zip(names, asked or names, strict=True)] * has_noes
    used = [*tags, *(pair or ()), *filter(None, [worker])]
    answers = answers_by_row(sheet, reading, used, choices, votes=worker is not None)
    answers.who, answers.asked = sheet.text(worker) if worker else [], asked
    if pair:
        answers.classes = sorted(set(sheet.text(pair[0])) - {""}, key=normalise)
        answers.note(f"each row says in {pair[1]!r} whether the tag in {pair[0]!r} is present.")
    else:
        answers.classes = list(tags.values())
        answers.are_votes |= len(set(answers.ids)) < len(sheet)
        if not (reading.classes or reading.label_column):
            answers.note(
                f"the tags are the columns {listing(tags, 12)}. If one of them is not a tag, leave "
                "it out with --ignore."
            )
            reserved = set(sheet.columns) - {*free_columns(sheet, reading), answers.id_column}
            for column in sorted(reserved.difference(*map(sheet.matching, reading.ignore))):
                if sheet.words(column) == {"0", "1"}:
                    answers.note(
                        f"{column!r} was not read as a tag, because its name is usual for another "
                        "kind of column. If it is a tag, list all the tags with --classes."
                    )
    return answers

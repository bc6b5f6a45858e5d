"""Gold rows: the true labels that the user gives."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from partiallabel.data.images import is_image_name
from partiallabel.data.labels import Labels
from partiallabel.data.names import class_finder
from partiallabel.errors import InputError, listing
from partiallabel.reading.alignment import (
    CONFIRMED,
    check_answers,
    check_run_rows,
    is_confirmed,
)
from partiallabel.reading.class_names import abstentions
from partiallabel.reading.corrections import (
    is_comment,
    is_none_of_these,
    with_allowed,
    with_classes,
)
from partiallabel.reading.ids import id_column, match_ids, read_ids
from partiallabel.reading.journal import UNDECIDED, Journal, journal_of
from partiallabel.reading.options import LABEL_NAMES, TRUTH_NAMES, Reading
from partiallabel.reading.sheet import Sheet, checked, column_of, with_index
from partiallabel.reading.spellings import bare
from partiallabel.reading.tables import read_sheet
from partiallabel.reading.tables.frame import from_frame, is_frame


def gold_sheet(gold: Any) -> Sheet:
    """Return the gold as a sheet, from a path, a DataFrame, or a Series or dict by id."""
    if isinstance(gold, str | PathLike):
        path = Path(gold)
        return checked(Journal(path).sheet()) if journal_of(path).exists() else read_sheet(path)
    if is_frame(gold):
        return from_frame(gold, "gold")
    if not (isinstance(gold, Mapping) or hasattr(gold, "to_frame")):
        raise InputError(
            "gold must be a path, a DataFrame, or a Series or dict from ids to labels."
        )
    ids, names = zip(*gold.items(), strict=True) if len(gold) else ((), ())
    sheet = Sheet(Path("gold"), {"label": column_of(names)}, np.arange(len(ids)))
    return with_index(sheet, gold.index.name if hasattr(gold, "iloc") else None, column_of(ids))


def gold_ids(sheet: Sheet) -> tuple[list[str], str | None]:
    """Return the ids of the gold rows, and their column."""
    key = id_column(sheet, Reading()) or sheet.index
    return read_ids(sheet, key), key


def _label_column(sheet: Sheet, key: str | None, labels: Labels, notes: list[str]) -> str:
    """Return the column of the gold: among several, one that holds classes or is named as truth."""
    named = [column for column in sheet.find([*TRUTH_NAMES, *LABEL_NAMES]) if column != key]
    columns = named or [column for column in sheet.columns if column not in (key, CONFIRMED)]
    if len(columns) > 1:
        find = class_finder(labels.classes)
        columns = [c for c in columns if max(map(find, set(sheet.text(c)))) >= 0] or columns
        columns = [column for column in columns if column in sheet.find(TRUTH_NAMES)] or columns
        if len({tuple(sheet.text(column)) for column in columns}) > 1:
            raise InputError(
                f"{sheet.path}: any of {listing(columns)} could be the gold. Keep only the ids "
                "and one of them."
            )
        if list(sheet.columns)[:2] != [key, columns[0]]:
            notes.append(f"{sheet.path}: the gold is the column {columns[0]!r}.")
    if not columns:
        raise InputError(f"{sheet.path} has no labels. Give it the columns id,label.")
    return columns[0]


def gold_in(
    sheet: Sheet,
    labels: Labels,
    notes: list[str],
    reading: Reading,
    *,
    admits_classes: bool = True,
    ids: Sequence[str] | None = None,
) -> tuple[Labels, np.ndarray]:
    """Return the labels, with any class that only gold names, and each row's true class or -1.

    A row that is "none of these" is excluded, as by a correction, and counts as wrong. `ids` are
    what the gold calls the rows, if not by the labels' ids.
    """
    sheet_ids, key = gold_ids(sheet)
    if key is None and len(sheet) != len(labels):
        raise InputError(f"{sheet.path} has no ids. Give it the columns id,label.")
    column, as_called = (
        _label_column(sheet, key, labels, notes),
        replace(labels, ids=ids or labels.ids),
    )
    check_run_rows(sheet.path, as_called)
    find, names = class_finder(labels.classes), sheet.text(column)
    # `**cat**` is `cat`, unless a class has that very name.
    names = [bare(name) if find(name) < 0 <= find(bare(name)) else name for name in names]
    reading = replace(reading, classes=labels.classes, tree=labels.taxonomy)
    declined = abstentions(set(names) - {UNDECIDED}, reading, notes, sheet.path)
    distinct = list(dict.fromkeys(sheet_ids))
    rows = match_ids(distinct, as_called.ids, sheet.path, paths=is_image_name(as_called.ids[0]))
    position, gold = dict(zip(distinct, rows.tolist(), strict=True)), np.full(len(labels), -1)
    audited, classless = defaultdict[str, dict[str, str]](dict), dict[str, list[str]]()
    # An audit's file keeps its notes and skips, so that the next audit can go on from them.
    is_audit = list(sheet.columns)[:2] == [key, column] == ["id", "label"]
    titles = list(sheet.columns)[2:] if is_audit else sheet.present(CONFIRMED)
    remarks = {title: sheet.text(title) for title in titles}
    # `cells` below are the notes that the audit keeps on a row, with its label if that is no class.
    name_by_row, to_check = dict[int, str](), dict[int, str]()
    for line, (id_, name) in enumerate(zip(sheet_ids, names, strict=True)):
        if (row := position[id_]) < 0:
            if is_comment(id_, name.replace(UNDECIDED, "")):
                continue
            raise InputError(f"{sheet.where(line)}: id {id_!r} is not in the data. Correct it.")
        cells = audited[labels.ids[row]]
        cells |= {title: texts[line] for title, texts in remarks.items() if texts[line]}
        if name == UNDECIDED:
            continue
        is_classless = find(name) < 0 and is_none_of_these(name)
        # A name such as -1 or `skip` is checked too, since it may stand for a class.
        if name and not (is_classless or is_confirmed(cells) or reading.is_missing(name)):
            to_check[row] = name
        if not name or (name in declined and find(name) < 0):
            cells |= {"label": ""} if is_audit and row not in name_by_row else {}
            continue
        if find(name) < 0 and not is_classless:
            if labels.taxonomy or not admits_classes or set(name) & set("|;"):
                raise InputError(
                    f"{sheet.where(line)}: {name!r} is not one of the classes "
                    f"({listing(labels.classes)}). Gold needs one exact class a row."
                )
            labels = with_classes(labels, [name])
            find = class_finder(labels.classes)
            notes.append(f"{sheet.where(line)}: no label names {name!r}. It was added as a class.")
        if row in name_by_row and gold[row] != find(name):
            raise InputError(
                f"{sheet.where(line)}: id {id_!r} is {name!r} here, and {name_by_row[row]!r} in an "
                "earlier row. Keep one."
            )
        gold[row], name_by_row[row] = find(name), name
        cells.pop("label", None)
        if is_classless:
            cells["label"], classless[labels.ids[row]] = name, []
    if not (gold >= 0).any():
        raise InputError(
            f"{sheet.path} has no label in {column!r} that is a class. Add some, or leave it out."
        )
    check_answers(as_called, to_check, sheet.path, picked=False)
    notes += sheet.notes
    decisions = replace(labels.decisions, audited={i: row for i, row in audited.items() if row})
    return with_allowed(replace(labels, decisions=decisions), classless), gold

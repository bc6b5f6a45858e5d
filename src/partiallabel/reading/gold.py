"""Gold rows: the true labels that the user gives."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from itertools import compress
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from partiallabel.data.images import is_image_name
from partiallabel.data.labels import Labels
from partiallabel.data.names import class_finder, normalise
from partiallabel.data.tallies import decided_rows, undecided
from partiallabel.errors import InputError, listing
from partiallabel.reading.alignment import (
    CONFIRMED,
    check_answers,
    check_run_rows,
    check_tags,
    is_confirmed,
)
from partiallabel.reading.class_names import abstentions
from partiallabel.reading.corrections import (
    Vocabulary,
    is_comment,
    is_none_of_these,
    with_allowed,
    with_classes,
)
from partiallabel.reading.ids import id_column, match_ids, read_ids
from partiallabel.reading.journal import SKIPPED, UNDECIDED, Journal, journal_of, skip_label
from partiallabel.reading.layouts.roles import verdict, verdicts
from partiallabel.reading.matrices import COLLECTIONS, is_missing
from partiallabel.reading.options import LABEL_NAMES, TAG_NAMES, TRUTH_NAMES, Reading
from partiallabel.reading.sheet import Sheet, checked, column_of, objects, with_index
from partiallabel.reading.spellings import bare
from partiallabel.reading.tables import read_sheet
from partiallabel.reading.tables.frame import from_frame, is_frame, plain_value

_Line = tuple[int, int, str]  # A row of the gold sheet, the row that it is about, and its label.
# By id, the notes that an audit keeps on a row, with its label if that decides nothing.
_Audited = defaultdict[str, dict[str, str]]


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
    if any(isinstance(name, COLLECTIONS) for name in names):  # Then None is not the empty set.
        names = tuple(UNDECIDED if is_missing(name) else plain_value(name) for name in names)
    sheet = Sheet(Path("gold"), {"label": column_of(names)}, np.arange(len(ids)))
    return with_index(sheet, gold.index.name if hasattr(gold, "iloc") else None, column_of(ids))


def gold_ids(sheet: Sheet) -> tuple[list[str], str | None]:
    """Return the ids of the gold rows, and their column."""
    key = id_column(sheet, Reading()) or sheet.index
    return read_ids(sheet, key), key


def _label_column(sheet: Sheet, key: str | None, labels: Labels, notes: list[str]) -> str:
    """Return the column of the gold: among several, one that holds classes or is named as truth."""
    usual = (*TRUTH_NAMES, *LABEL_NAMES, *(TAG_NAMES if labels.are_tags else ()))
    named = [column for column in sheet.find(usual) if column != key]
    columns = named or [column for column in sheet.columns if column not in (key, CONFIRMED)]
    if len(columns) > 1:
        find = class_finder(labels.classes)
        columns = [c for c in columns if max(map(find, set(sheet.text(c)))) >= 0] or columns
        columns = [column for column in columns if column in sheet.find(TRUTH_NAMES)] or columns
        if len({tuple(sheet.text(column)) for column in columns}) > 1:
            raise InputError(
                f"{sheet.path}: any of {listing(columns)} could be the gold labels. Keep only the "
                "id column and one of these columns."
            )
        if list(sheet.columns)[:2] != [key, columns[0]]:
            notes.append(f"{sheet.path}: the gold labels were read from the column {columns[0]!r}.")
    if not columns:
        raise InputError(f"{sheet.path} has no labels. Give it the columns id,label.")
    return columns[0]


def _with_ticks_joined(sheet: Sheet, key: str | None, labels: Labels) -> Sheet:
    """Return the sheet with one column of labels, if it has a column of ticks for each tag."""
    find = class_finder(labels.classes)
    columns = [column for column in sheet.columns if column not in (key, sheet.index, CONFIRMED)]
    cells = {column: set(sheet.text(column)) for column in columns}
    boxes = [c for c in columns if all(verdict(x, c, Reading()) != "other" for x in cells[c])]
    if not any(find(column) >= 0 for column in boxes):
        return sheet
    columns = [column for column in columns if column in boxes or find(column) >= 0]
    if absent := sorted(set(range(len(labels.classes))) - set(map(find, columns))):
        raise InputError(
            f"{sheet.path} has no column for {listing(labels.classes[tag] for tag in absent)}. "
            "Gold gives all the tags of a row, so add a column for each."
        )
    rows, asked = verdicts(sheet, {column: column for column in columns}, Reading())
    texts = objects([name for name, _ in row] for row in rows)
    for row, tags in enumerate(asked):
        if not tags:
            texts[row] = UNDECIDED
        elif len({find(name) for name, _ in tags} - {-1}) < len(labels.classes):
            raise InputError(
                f"{sheet.where(row)}: gold needs a yes or a no for every tag. Fill the empty "
                "cells, or remove the row."
            )
    return sheet.with_columns({"label": texts}, columns)


def _gold_tags(
    sheet: Sheet, lines: list[_Line], labels: Labels, reading: Reading, audited: _Audited
) -> np.ndarray:
    """Return each row's true tags as 0 and 1, or -1s. The file may have a row for each tag."""
    vocabulary, gold = Vocabulary(labels, reading.missing), undecided(labels)
    parse, tags_by_row = cache(vocabulary.classes), dict[int, set[str]]()
    has_sets = any(len(parse(text) or ()) > 1 for _, _, text in lines)
    for line, row, text in lines:
        if (tags := parse(text)) is None:
            if row not in tags_by_row:
                audited[labels.ids[row]]["label"] = SKIPPED
            continue
        if unknown := [tag for tag in tags if normalise(tag) in vocabulary.new]:
            raise InputError(
                f"{sheet.where(line)}: {listing(unknown)} is not one of the tags "
                f"({listing(labels.classes)}). Correct it, or if nobody ticked that tag, list all "
                "the tags with --classes (in Python, `classes`)."
            )
        earlier = tags_by_row.setdefault(row, set(tags))
        if earlier != set(tags) and (has_sets or not (earlier and tags)):
            raise InputError(
                f"{sheet.where(line)}: id {labels.ids[row]!r} has other tags in an earlier row. "
                "Keep one."
            )
        earlier.update(tags)
        gold[row] = [tag in earlier for tag in labels.classes]
        audited[labels.ids[row]].pop("label", None)
    return gold


def _gold_classes(
    sheet: Sheet,
    lines: list[_Line],
    labels: Labels,
    reading: Reading,
    audited: _Audited,
    notes: list[str],
    admits_classes: bool,
    is_audit: bool,
) -> tuple[Labels, np.ndarray, dict[int, str]]:
    """Return the labels with any new class, each row's true class or -1, and the names to check."""
    find, gold = class_finder(labels.classes), undecided(labels)
    # `**cat**` is `cat`, unless a class has that very name.
    names = [bare(text) if find(text) < 0 <= find(bare(text)) else text for _, _, text in lines]
    reading = replace(reading, classes=labels.classes, tree=labels.taxonomy)
    declined = abstentions(set(names), reading, notes, sheet.path)
    name_by_row, to_check, classless = dict[int, str](), dict[int, str](), dict[str, list[str]]()
    for (line, row, _), name in zip(lines, names, strict=True):
        cells, is_classless = audited[labels.ids[row]], find(name) < 0 and is_none_of_these(name)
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
                    f"({listing(labels.classes)}). A gold label must name exactly one class. "
                    "Correct it, add a new class to the taxonomy or to `classes`, or add --tags if "
                    "a row can have several."
                )
            labels = with_classes(labels, [name])
            find = class_finder(labels.classes)
            notes.append(f"{sheet.where(line)}: no label names {name!r}. It was added as a class.")
        if row in name_by_row and gold[row] != find(name):
            raise InputError(
                f"{sheet.where(line)}: id {labels.ids[row]!r} is {name!r} here, and "
                f"{name_by_row[row]!r} in an earlier row. Keep one."
            )
        gold[row], name_by_row[row] = find(name), name
        cells.pop("label", None)
        if is_classless:
            cells["label"], classless[labels.ids[row]] = name, []
    return with_allowed(labels, classless), gold, to_check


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

    A row that is "none of these" is excluded, as by a correction, and counts as wrong. With tags,
    the gold is (rows, tags) of 0 and 1, and -1 on the other rows. `ids` are what the gold calls the
    rows, if not by the labels' ids.
    """
    sheet_ids, key = gold_ids(sheet)
    if key is None and len(sheet) != len(labels):
        raise InputError(f"{sheet.path} has no ids. Give it the columns id,label.")
    if reading.questions and reading.label_column:
        question = sheet.named(reading.label_column, "gold needs a column for each question")
        sheet = sheet.with_columns({}, set(sheet.columns) - {key, question, CONFIRMED})
    sheet = _with_ticks_joined(sheet, key, labels) if labels.are_tags else sheet
    column = _label_column(sheet, key, labels, notes)
    as_called = replace(labels, ids=ids or labels.ids)
    check_run_rows(sheet.path, as_called)
    distinct = list(dict.fromkeys(sheet_ids))
    rows = match_ids(distinct, as_called.ids, sheet.path, paths=is_image_name(as_called.ids[0]))
    position = dict(zip(distinct, rows.tolist(), strict=True))
    # An audit's file keeps its notes and skips, so that the next audit can go on from them.
    is_audit = list(sheet.columns)[:2] == [key, column] == ["id", "label"]
    titles = list(sheet.columns)[2:] if is_audit else sheet.present(CONFIRMED)
    remarks = {title: sheet.text(title) for title in titles}
    audited, lines = _Audited(dict), list[_Line]()
    for line, (id_, text) in enumerate(zip(sheet_ids, sheet.text(column), strict=True)):
        if (row := position[id_]) >= 0:
            audited[labels.ids[row]] |= {
                t: cells[line] for t, cells in remarks.items() if cells[line]
            }
            lines += [(line, row, text)] if text != UNDECIDED else []
        elif not is_comment(id_, text, skip_label(labels)):
            raise InputError(f"{sheet.where(line)}: id {id_!r} is not in the data. Correct it.")
    if labels.are_tags:
        gold = _gold_tags(sheet, lines, labels, reading, audited)
        to_check = {
            row: list(compress(labels.classes, gold[row]))
            for row in decided_rows(gold).tolist()
            if not is_confirmed(audited[labels.ids[row]])
        }
        check_tags(as_called, to_check, sheet.path, picked=False)
    else:
        labels, gold, names = _gold_classes(
            sheet, lines, labels, reading, audited, notes, admits_classes, is_audit
        )
    if not (gold >= 0).any():
        raise InputError(
            f"{sheet.path} has no label in {column!r} that is a class. Fill in some true labels, "
            "or leave out --gold."
        )
    if not labels.are_tags:
        check_answers(as_called, names, sheet.path, picked=False)
    notes += sheet.notes
    decisions = replace(labels.decisions, audited={i: row for i, row in audited.items() if row})
    return replace(labels, decisions=decisions), gold

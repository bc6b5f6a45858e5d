"""Reading a table's examples, and any labels that it holds."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from partiallabel.data.dataset import Dataset
from partiallabel.data.table import Table
from partiallabel.errors import InputError, listing
from partiallabel.reading.answers import Answers
from partiallabel.reading.columns import image_columns, is_prose, read_features
from partiallabel.reading.combining import build_labels
from partiallabel.reading.ids import id_column, looks_like_id, read_ids
from partiallabel.reading.joining import read_groups, without_foreign_id
from partiallabel.reading.label_files import answers_in
from partiallabel.reading.layouts import Sign, detect
from partiallabel.reading.options import Reading, plain
from partiallabel.reading.sheet import Sheet
from partiallabel.support.limits import FEWEST_ALIKE


def read_table(
    sheet: Sheet,
    reading: Reading,
    wanted: str,
    schema: Mapping[str, str] | None,
    may_be_labels: bool,
) -> tuple[Dataset, Sheet]:
    """Return the examples, and a sheet with a row for each. `read_dataset` has the arguments."""
    answers, truth = None, wanted == "truth"
    if wanted == "nothing" or (schema is not None and not may_be_labels):
        reading = without_foreign_id(sheet, reading)
    if wanted != "nothing":
        answers = answers_in(sheet, reading, labels_only=False, truth=truth)
        if answers is None and may_be_labels:
            answers = answers_in(sheet, reading, labels_only=True, truth=truth)
    elif schema is not None:
        answers = _as_votes(sheet, reading)
    has_labels = answers is not None and wanted != "nothing"
    if answers is None:
        key = id_column(sheet, reading)
        used = set(sheet.matching(reading.label_column) if reading.label_column else ())
        answers = Answers(sheet, read_ids(sheet, key, unique=True), used, False, key)
    labels, notes = build_labels([answers], reading) if has_labels else (None, [])
    sheet, ids, notes = answers.sheet, answers.ids, answers.sheet.all_notes() + notes
    has_ids, golden = answers.id_column is not None, answers.golden_by_id()
    if may_be_labels and schema == {} and not reading.group_column:
        ids = list(labels.ids if labels else dict.fromkeys(ids))
        return Dataset(ids, Table(len(ids)), labels, None, notes, has_ids, golden=golden), sheet
    # Where votes repeat an example's features in every row, the first row stands for all.
    first: dict[str, int] = {}
    leaders = np.array([first.setdefault(id_, row) for row, id_ in enumerate(ids)])
    firsts = sheet.take(list(first.values())) if len(first) < len(ids) else sheet
    if firsts is not sheet and schema is None:
        named = set(map(plain, (*reading.named_columns, *reading.ignore)))
        free = [c for c in sheet.columns if c not in answers.used and plain(c) not in named]
        if of_votes := [name for name in free if _describes_votes(sheet.columns[name], leaders)]:
            answers.used.update(of_votes)
            notes.append(
                f"{sheet.path}: not used as features, as they change from vote to vote on one "
                f"example: {listing(of_votes)}."
            )
    examples = _examples(firsts, reading, answers, notes, schema)
    if firsts is not sheet:
        columns = {name: sheet.columns[name] for name in examples.schema if name in sheet.columns}
        if varying := [n for n, v in columns.items() if ((v != v[leaders]) & (v == v)).any()]:
            notes.append(
                f"{sheet.path}: {listing(varying)} differ between the rows of one id; the first "
                "row's value is the feature. Use --ignore for a column that describes the vote."
            )
    groups = read_groups(firsts, reading)
    return Dataset(list(first), examples, labels, groups, notes, has_ids, golden=golden), firsts


def _describes_votes(values: np.ndarray, leaders: np.ndarray) -> bool:
    """Return whether cells differ within an example at least half as often as between two.

    `leaders` has the first row of each row's example. Blank cells are left out.
    """
    if values.ndim > 1:
        return False
    filled = values != "" if values.dtype == object else values == values
    rows = np.flatnonzero(filled & filled[leaders] & (leaders != np.arange(len(leaders))))
    firsts = values[leaders[rows]]
    within = (values[rows] != firsts).sum()
    between = (values[rows] != np.roll(firsts, len(rows) // 2)).sum()
    return bool(within >= max(FEWEST_ALIKE, between / 2))


def _as_votes(sheet: Sheet, reading: Reading) -> Answers | None:
    """Return the answers of a table of votes or an export, or None for any other table.

    Such tables repeat or wrap their examples, so predicting needs their layout too.
    """
    reading = replace(reading, label_column=reading.usual_label_column)
    with suppress(InputError):  # Then it is not such a table.
        if detect(sheet, reading, False)[1] >= Sign.ANNOTATOR_COLUMN:
            return answers_in(sheet, reading, labels_only=False)
        if reading.usual_layout == "votes":
            return answers_in(sheet, replace(reading, layout="votes"), labels_only=False)
    return None


def _examples(
    sheet: Sheet,
    reading: Reading,
    answers: Answers,
    notes: list[str],
    schema: Mapping[str, str] | None,
) -> Table:
    """Return the features in the columns that the answers and their ids leave unused."""
    key, used = answers.id_column, {*answers.used, *answers.gold}
    if schema is None and (gold := [c for c in answers.gold if c != reading.text_column]):
        notes.append(
            f"{sheet.path}: not used as features, as they may hold the answer: {listing(gold)}."
        )
    wants_images = schema is None or "image" in schema.values()
    images = image_columns(sheet, reading, used - {key}) if wants_images else []
    # Votes may be grouped by the very sentence that is to be classified.
    if key and not (answers.are_votes and not looks_like_id(key) and is_prose(sheet.text(key))):
        used.add(key)
    table = read_features(sheet, reading, used, notes, schema, images)
    if images and schema is None:
        others = [name for name in table.schema if name not in images]
        beside = f", together with {listing(others)}" if others else ""
        notes.append(f"{sheet.path}: the examples are the images in {listing(images)}{beside}.")
    return table

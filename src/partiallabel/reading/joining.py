"""Examples with their labels: those inside a table, or those of label files that are joined to it.

`answers_in` reads a sheet with the layout that fits it. `read_table` gives a table's examples and
its own labels. `Join` attaches other files, and checks that each label reaches its own row.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from partiallabel.data.cells import NUMBER
from partiallabel.data.dataset import Dataset
from partiallabel.data.images import is_image_name
from partiallabel.data.labels import Labels
from partiallabel.data.table import Table
from partiallabel.errors import InputError, counted, listing
from partiallabel.reading.alignment import offset_by_features
from partiallabel.reading.answers import Answers
from partiallabel.reading.columns import image_columns, is_prose, read_features
from partiallabel.reading.combining import build_labels
from partiallabel.reading.ids import (
    distinct,
    id_column,
    looks_like_id,
    match_ids,
    read_ids,
    worker_column,
)
from partiallabel.reading.layouts import Sign, detect, layout_named
from partiallabel.reading.layouts.roles import free_columns
from partiallabel.reading.options import (
    LABEL_NAMES,
    TRUTH_NAMES,
    Reading,
    is_label_like,
    is_part_of,
    plain,
)
from partiallabel.reading.sheet import Sheet
from partiallabel.reading.spellings import strip_markup
from partiallabel.support.limits import FEWEST_ALIKE

_CHOICE = (
    "--layout counts (a column per class), --layout annotators (a column per person) or --layout "
    "raters (a row per person)"
)
NAME_THE_TAGS = (
    "If one column lists the tags as a|b, name it with --label-column. If each tag has a column of "
    "0 and 1, name those columns with --classes A,B, or take them all with --layout ticks. If each "
    "person has a column, use --layout annotators."
)

_LEAST_MATCHING = 0.5  # A column with fewer ids of examples than this is not the id at all.


def answers_in(
    sheet: Sheet, reading: Reading, *, labels_only: bool, truth: bool = False
) -> Answers | None:
    """Return the sheet's answers, or None if it has no labels.

    With `labels_only` no column is a feature, so columns of any name can be labels. With `truth`, a
    column of true labels comes first.
    """
    if truth and not reading.label_column:
        reading = _for_truth(sheet, reading)
    name, sign = reading.layout, Sign.NONE
    if not name and reading.usual_layout and not reading.label_column:
        with suppress(InputError):  # Then this file is laid out in another way than the run's.
            return _as_usual(sheet, reading, labels_only)
    if not name:
        name, sign = detect(sheet, reading, labels_only)
        if sign == Sign.NONE:
            if labels_only and (free := free_columns(sheet, reading)):
                if reading.tags:
                    raise InputError(
                        f"{sheet.path}: cannot tell which of {listing(free)} hold tags. "
                        + NAME_THE_TAGS
                    )
                raise InputError(
                    f"{sheet.path}: cannot tell how {listing(free)} hold labels. Name the column "
                    f"with --label-column, or use {_CHOICE}. If they are features, give the labels "
                    "with --labels."
                )
            return None
    if sign == Sign.CELLS and not sheet.across:
        sheet = sheet.noting(
            f"judging by its cells, the file was read as --layout {name}. If that is wrong, use "
            f"{_CHOICE}."
        )
    if sign == Sign.ONLY_COLUMN and len(sheet.columns) == 1:
        sheet = sheet.noting(f"{listing(sheet.columns)} was read as the header, not a row.")
    return strip_markup(layout_named(name).read(sheet, reading), reading)


def _as_usual(sheet: Sheet, reading: Reading, labels_only: bool) -> Answers | None:
    """Read the sheet as a run read its own labels."""
    if not labels_only and reading.usual_layout in ("counts", "annotators"):
        if detect(sheet, reading, labels_only)[1] == Sign.NONE:
            return None  # These two would take the features for labels.
    usual = replace(reading, layout=reading.usual_layout, label_column=reading.usual_label_column)
    return answers_in(sheet, usual, labels_only=labels_only)


def _for_truth(sheet: Sheet, reading: Reading) -> Reading:
    """Return the reading that finds the sheet's true labels, rather than its candidates."""
    usual = sheet.find([plain(reading.usual_label_column)]) if reading.usual_label_column else []
    if reading.tags and (question := reading.usual_label_column) and not usual:
        if any(is_part_of(column, question) for column in sheet.columns):
            return replace(reading, label_column=question)
    truths = sheet.find(TRUTH_NAMES)
    with suppress(InputError):
        if detect(sheet, reading, False)[1] >= Sign.VERDICTS and not truths:
            return replace(reading, label_column=reading.usual_label_column if usual else None)
    # Among several questions, `label` or `target` may be another one.
    columns = (
        usual if reading.questions and usual else [*truths, *sheet.find(LABEL_NAMES[:1]), *usual]
    )
    if columns and not worker_column(sheet, reading):
        return replace(reading, label_column=columns[0], layout="candidates")
    return (
        replace(reading, label_column=usual[0]) if usual and not reading.usual_layout else reading
    )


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
                f"{sheet.path}: these columns change from vote to vote on one example, and are not "
                f"used as features: {listing(of_votes)}."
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
            f"{sheet.path}: these columns may hold the answer, and are not used as features: "
            f"{listing(gold)}."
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


def read_groups(sheet: Sheet, reading: Reading) -> list[str] | None:
    """Return each row's value of `--group-column`, or None if the sheet has no such column."""
    columns = sheet.matching(reading.group_column) if reading.group_column else []
    return read_ids(sheet, columns[0]) if columns else None


def without_foreign_id(sheet: Sheet, reading: Reading) -> Reading:
    """Drop an --id-column that names a column of the other file, or of a run's own data."""
    if not reading.id_column or sheet.matching(reading.id_column):
        return reading
    # An export may keep the column inside its records.
    with suppress(InputError):
        answers = answers_in(sheet, reading, labels_only=False)
        if answers and answers.id_column:
            return reading
    return replace(reading, id_column=None)


def label_answers(sheet: Sheet, reading: Reading, *, truth: bool = False) -> Answers:
    """Return the answers in a file that holds only labels."""
    answers = answers_in(sheet, without_foreign_id(sheet, reading), labels_only=True, truth=truth)
    if answers is None:
        raise InputError(
            f"{sheet.path} has no column of candidates among {listing(sheet.columns)}. Name one "
            "with --label-column."
        )
    return answers


@dataclass
class Join:
    """The examples `data` to be labelled, with their `path` and any `table` that they came from."""

    data: Dataset
    path: Path
    table: Sheet | None = None

    @property
    def _by_path(self) -> bool:
        return self.data.has_ids and is_image_name(self.data.ids[0])

    def _targets(self, ids: Sequence[str], source: Path) -> dict[str, int]:
        """Return each distinct id's row among the examples, or -1."""
        ids = list(dict.fromkeys(ids))
        rows = match_ids(ids, self.data.ids, source, paths=self._by_path)
        return dict(zip(ids, rows.tolist(), strict=True))

    def _naming_column(self, sheet: Sheet, reading: Reading) -> str | None:
        """Return the one column whose cells name examples, whatever its header, or None."""
        if without_foreign_id(sheet, reading).id_column or not self.data.has_ids:
            return None
        named = set(map(plain, (*reading.named_columns, *reading.ignore, *LABEL_NAMES)))
        matches = {}
        for column in sheet.columns:
            if plain(column) in named or is_label_like(column):
                continue
            with suppress(InputError):  # It has blanks, or fits several images.
                ids = set(read_ids(sheet, column))
                # Any small numbers would match ids that are numbers.
                can_name = looks_like_id(column) or not all(map(NUMBER.fullmatch, ids))
                can_name |= self._by_path and len(ids) == len(sheet) > 1
                rows = self._targets(list(ids), sheet.path).values() if can_name else ()
                # A few missing files are mistakes to report.
                needed = (_LEAST_MATCHING if self._by_path else 1) * len(ids)
                if (count := sum(row >= 0 for row in rows)) >= needed:
                    matches[column] = count
        best = [column for column, count in matches.items() if count == max(matches.values())]
        if len({self._joined_by(sheet, column) for column in best}) > 1:
            sheet.one_of(best, "the id", "--id-column")
        return best[0] if best else None

    def _joined_by(self, sheet: Sheet, column: str) -> tuple[int, ...]:
        ids = read_ids(sheet, column)
        return tuple(map(self._targets(ids, sheet.path).__getitem__, ids))

    def _mostly_match(self, ids: Sequence[str], source: Path) -> bool:
        """Return whether so many ids name examples that the rest are mistakes to report."""
        matches = [row >= 0 for row in self._targets(ids, source).values()]
        return bool(np.mean(matches) >= _LEAST_MATCHING)

    def _answers(self, sheet: Sheet, reading: Reading, truth: bool) -> Answers:
        """Return the sheet's answers, with ids from the column that best names the examples."""
        usual, fits = None, False
        with suppress(InputError):
            usual = id_column(sheet, without_foreign_id(sheet, reading))
            fits = bool(usual and self._mostly_match(read_ids(sheet, usual), sheet.path))
        if not fits and (usual is None or self._by_path):
            if key := self._naming_column(sheet, reading):
                ignore = (*reading.ignore, usual) if usual else reading.ignore
                reading = replace(reading, id_column=key, ignore=ignore)
                sheet = sheet.noting(f"{key!r} names the examples, so it is the id.")
        answers = label_answers(sheet, reading, truth=truth)
        # An export's columns appear once it is unpacked, and its numbers may match by chance.
        if answers.id_column and not reading.id_column:
            if answers.join_doubt or not self._mostly_match(answers.ids, sheet.path):
                key = self._naming_column(
                    answers.sheet, replace(reading, ignore=(answers.id_column,))
                )
                if key and 2 * distinct(answers.sheet, key) > len(set(answers.ids)):
                    answers.ids, answers.id_column = read_ids(answers.sheet, key), key
                    answers.join_doubt = None
                    answers.note(f"{key!r} names the examples, so it is the id.")
            if answers.join_doubt and self.table and not truth:
                raise InputError(
                    f"{answers.join_doubt} If the task numbers are your ids, add --id-column id."
                )
        return answers

    def _check_positions(self, answers: Answers, count: int) -> None:
        """Stop unless the `count` examples of the answers can be joined by position."""
        sheet = answers.sheet
        if count != len(self.data.ids):
            raise InputError(
                f"{sheet.path} has {count:,} rows and {self.path} has {len(self.data.ids):,}. "
                "Without ids in both files, rows are matched by position, so the counts must "
                "agree. Add an id column, or name it with --id-column."
            )
        if self.path.is_dir():
            raise InputError(f"{sheet.path} needs an id column with each image's path.")

    def _check_shared_columns(self, answers: Answers, rows: Sequence[int]) -> None:
        """Stop if a column that both files have, such as the text, pairs the rows otherwise."""
        sheet, table = answers.sheet, self.table
        if table is None:
            return
        for column in table.present(*sheet.columns):
            if column == answers.id_column or column in answers.used:
                continue
            label_cells, table_cells = sheet.text(column), table.text(column)
            place = {cell: row for row, cell in enumerate(table_cells)}
            names_rows = len(place) == len(table_cells) and len(set(label_cells)) == len(set(rows))
            # Each file may number its own rows. Those numbers say nothing against an id.
            is_counter = answers.id_column and all(map(NUMBER.fullmatch, label_cells))
            if not names_rows or is_counter or not place.keys() >= set(label_cells):
                continue
            if astray := {
                row for cell, row in zip(label_cells, rows, strict=True) if place[cell] != row
            }:
                raise InputError(
                    f"{sheet.path} and {self.path} both have {column!r}, in different orders: "
                    f"{counted(len(astray), 'row', 'rows')} would get the label of another. Join "
                    f"them with --id-column {column!r}, or if the join is right, remove that "
                    f"column from {sheet.path}."
                )

    def _check_features(self, labels: Labels, source: str) -> None:
        """Stop if the `labels`, which are joined, fit the features only after a slip in the ids."""
        numbers = self.data.examples["number"].values
        if offset := offset_by_features(labels, numbers):
            row = int(np.flatnonzero(labels.sizes)[-1 if offset < 0 else 0])
            raise InputError(
                f"The labels in {source} have nothing to do with their rows of {self.path}, but "
                f"fit the rows next to them: the label for {labels.ids[row]!r} seems to be about "
                f"{labels.ids[row + offset]!r}. Correct the ids. Rows without ids count from 0. If "
                "the ids are right, add a row with an empty label for each id that the labels lack."
            )

    def _rows(self, answers: Answers) -> list[int]:
        """Return the example that each row of the answers' sheet is about."""
        sheet, ids = answers.sheet, self.data.ids
        if answers.id_column is None or not (self.data.has_ids or answers.are_votes):
            self._check_positions(answers, len(set(answers.ids)))
        if answers.id_column is None:
            return list(map(int, answers.ids))
        targets = self._targets(answers.ids, sheet.path)
        if strangers := [id_ for id_, row in targets.items() if row < 0]:
            raise InputError(
                f"{sheet.where(answers.ids.index(strangers[0]))}: {self.path} has no id "
                f"{listing(strangers)}. Its ids look like {listing(ids[:2])}. Correct or remove "
                "these rows, or use --id-column."
            )
        return list(map(targets.__getitem__, answers.ids))

    def add_labels(self, sheets: Sequence[Sheet], reading: Reading, *, truth: bool) -> list[Sheet]:
        """Label the examples, and return the sheets as their layouts unpacked them."""
        data, files, groups = self.data, [], dict[str, str]()
        for sheet in sheets:
            files.append(answers := self._answers(sheet, reading, truth))
            self._check_shared_columns(answers, joined := self._rows(answers))
            answers.ids = [data.ids[row] for row in joined]
            data.notes += filter(None, [*answers.sheet.all_notes(), answers.join_doubt])
            data.golden |= answers.golden_by_id()
            if cells := read_groups(answers.sheet, reading):
                for row, (id_, cell) in enumerate(zip(answers.ids, cells, strict=True)):
                    if groups.setdefault(id_, cell) != cell and data.groups is None:
                        raise InputError(
                            f"{answers.sheet.where(row)}: id {id_!r} is in the group {cell!r} "
                            f"here, and in {groups[id_]!r} before. Give each id one group."
                        )
        labels, notes = build_labels(files, reading)
        rows = match_ids(data.ids, labels.ids, self.path, paths=False)
        source = ", ".join(str(sheet.path) for sheet in sheets)
        if absent := [data.ids[row] for row in np.flatnonzero(rows < 0).tolist()]:
            if not (
                truth or reading.tags or any(file.are_votes for file in files) or self.path.is_dir()
            ):
                raise InputError(
                    f"{source} has no row for id {listing(absent)} of {self.path}. Add a row for "
                    "each such id. To leave an example unlabelled, leave its label empty."
                )
            if not truth:  # Scoring counts them.
                notes.append(
                    f"{source} has no row for the ids {listing(absent)}, so those examples are "
                    "unlabelled."
                )
        data.notes += notes
        data.labels = labels.take(rows, data.ids)
        if absent and not truth:  # Where every row is named, a slip leaves a stranger at one end.
            self._check_features(data.labels, source)
        if data.groups is None and groups:
            data.groups = [groups.get(id_, "") for id_ in data.ids]
        return [file.sheet for file in files]

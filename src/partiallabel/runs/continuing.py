"""`fit --from`: finding an earlier run's rows again, and taking over its decisions and networks."""

from collections.abc import Iterable, Mapping
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from partiallabel.analysis.rows import is_decided, label_names
from partiallabel.data.cells import NUMBER
from partiallabel.data.dataset import Dataset
from partiallabel.data.fingerprint import row_hashes
from partiallabel.data.knowledge import Knowledge
from partiallabel.data.labels import Labels, Rows
from partiallabel.data.scales import with_order
from partiallabel.errors import InputError, counted, listing
from partiallabel.inference.resolution import Resolution
from partiallabel.pipeline.earlier import Earlier
from partiallabel.reading.alignment import moved_rows
from partiallabel.reading.corrections import is_comment, with_decisions
from partiallabel.reading.journal import EarlierRound, Journal, run_digest, skip_label
from partiallabel.reading.opinions import notes_of
from partiallabel.runs.decisions import decided, open_journal
from partiallabel.runs.examples import is_same_data
from partiallabel.runs.folder import CORRECTIONS, GOLD
from partiallabel.runs.outcomes import read_outcome, read_row_hashes
from partiallabel.runs.reading import relative
from partiallabel.runs.record import RECORD, read_record
from partiallabel.runs.run import RunFolder
from partiallabel.support.install import has_torch

# The places of a row that the data no longer has, and of one that cannot be told from others.
_GONE, _UNKNOWN = -1, -2
_KEEP_ORDER = (
    "Put the old rows first and in their old order, and add an id column that counts from 0."
)
# Labels show that rows have moved only if more than this share differ from the row before.
_MIXED = 0.1
# Fewer rows than this that seem to have moved may be edited rows that came to equal others.
_FEWEST_MOVED = 3


class EarlierRun:
    """The run in `folder`, with its rows under the ids that they have in `data`.

    Attributes
    ----------
    start
        The networks to start from. It is None for a run without a classifier, or whose rows cannot
        be found again, or that lacked torch where this fit has it.
    descriptions
        The words for the classes that the run was given.
    """

    def __init__(self, folder: Path, encoder: Any, data: Dataset) -> None:
        run = RunFolder(folder)
        self.folder, self.record, self._resolution = folder, run.record, run.resolution()
        self.descriptions = self.record.request.descriptions if self.record.request else {}
        assert data.labels is not None
        if data.labels.are_tags != self._resolution.labels.are_tags:
            raise InputError(
                f"Either {folder} or this fit is about tags, but not both, so the corrections and "
                f"networks of {folder} cannot be reused. Leave out --from, or give --tags for both "
                "or neither."
            )
        places = _places_in(data, run, self._resolution)
        self._places = dict(zip(self._resolution.labels.ids, places.tolist(), strict=True))
        self._kept_rows = np.flatnonzero(places >= 0)
        self._ids = [data.ids[place] for place in places[self._kept_rows].tolist()]
        self.start, model = None, run.record.model
        # A fit tries only the earlier model's trials, which would keep the untried ones out.
        must_search = has_torch() and bool(run.record.untried)
        if self._ids and model and model.members[0]["learner"] != "outside" and not must_search:
            folds = read_outcome(folder, run.record, self._resolution).folds
            folds = None if folds is None else folds[self._kept_rows]
            self.start = Earlier(run.model(encoder), self._ids, folds)

    def _followed(self, rows: Rows, labels: Labels, notes: list[str]) -> dict[str, dict[str, str]]:
        """Return the run's decisions under the ids that their rows have in `labels`."""
        places = {id_: self._places.get(id_, _GONE) for id_ in rows}
        labelled = [id_ for id_, cells in rows.items() if _decides(cells, labels)]
        if unknown := [id_ for id_ in labelled if places[id_] == _UNKNOWN]:
            raise InputError(
                f"The corrections of {self.folder} identify rows by their number, and the data has "
                f"changed so that the rows {listing(unknown)} cannot be found again. {_KEEP_ORDER} "
                "If the ids are right, copy corrections.csv out of that run and give the copy "
                "with --corrections, without --from."
            )
        gone, skip = [id_ for id_ in labelled if places[id_] < 0], skip_label(labels)
        if gone := [id_ for id_ in gone if not is_comment(id_, rows[id_]["label"], skip)]:
            what = counted(len(gone), "correction", "corrections")
            notes.append(
                f"Left out {what} of {self.folder}, for rows that the data no longer has: "
                f"{listing(gone)}."
            )
        ids = {id_: labels.ids[place] for id_, place in places.items() if place >= 0}
        if moved := sum(old != new for old, new in ids.items()):
            what = counted(moved, "correction", "corrections")
            notes.append(
                f"Rows have moved since {self.folder} was made. They were found again, and {what} "
                "followed them to their new ids."
            )
        return {new: dict(rows[old]) for old, new in ids.items()}

    def corrected(self, labels: Labels, gold: np.ndarray | None, notes: list[str]) -> Labels:
        """Add the run's decisions, as its review has left them, to the rows without a newer one.

        The run's gold is no random sample of data that has grown. So it joins the corrections,
        except on the rows of the new `gold`.
        """
        rows, new_gold = dict[str, dict[str, str]](), decided(labels, gold)
        for file in (CORRECTIONS, GOLD):  # Gold stands against a correction, as it did there.
            journal = open_journal(self.folder, self._resolution, file)
            for id_, cells in self._followed(journal.rows(), labels, notes).items():
                if file != GOLD or (id_ not in new_gold and _decides(cells, labels)):
                    rows[id_] = notes_of(rows.get(id_, {})) | cells
            notes += journal.notes
        newer = decided(labels, labels.corrections)
        both = [id_ for id_ in newer if _decides(rows.get(id_, {}), labels)]
        if replaced := [id_ for id_ in both if rows[id_]["label"] != newer[id_]]:
            notes.append(
                f"--corrections overrules the decisions in {self.folder} on the rows "
                f"{listing(replaced)}."
            )
        for id_ in [*newer, *labels.decisions.allowed]:
            rows[id_] = notes_of(rows.get(id_, {}))
        rows = {id_: cells for id_, cells in rows.items() if cells}
        missing = self.record.data.reading.get("missing", ()) if self.record.data else ()
        return with_decisions(labels, rows, notes, missing) if rows else labels

    def ordered(self, labels: Labels) -> Labels:
        """Put the labels on the run's scale, unless the votes now have a number that it lacks."""
        order, voted = self.record.order, np.unique(labels.candidates.indices).tolist()
        new = {labels.classes[index] for index in voted} - set(order)
        is_new_number = bool(new) and all(map(NUMBER.fullmatch, [*order, *new]))
        return with_order(labels, order) if order and not is_new_number else labels

    def changes(self, now: Resolution) -> pd.DataFrame:
        """Return `changes.csv`: the rows of both runs whose label differs, the surest first."""
        old, ids = self._resolution, list(now.labels.ids)
        places = np.append(self._kept_rows, -1)[pd.Index(self._ids).get_indexer(ids)]
        table = pd.DataFrame(
            {
                "id": ids,
                "before": label_names(old)[places],
                "after": label_names(now),
                "confidence": now.confidence.astype(float),
            }
        )
        table = table[(places >= 0) & (table["before"] != table["after"])]
        return table.sort_values("confidence", ascending=False, kind="stable")


def _decides(cells: Mapping[str, str], labels: Labels) -> bool:
    """Return whether a row of a file of decisions has a label that is no skip."""
    return cells.get("label") not in (None, skip_label(labels))


def _places_in(data: Dataset, run: RunFolder, resolution: Resolution) -> np.ndarray:
    """Return the place in `data` of each row of the run, or else `_GONE` or `_UNKNOWN`.

    Ids that are names are trusted. Numbers may count the rows of one file only, so there the
    rows' content decides, or where that cannot, their labels.
    """
    old, labels = resolution.labels, data.labels
    assert labels is not None
    by_id = pd.Index(data.ids).get_indexer(list(old.ids))
    if not all(map(str.isdecimal, old.ids)):
        return by_id
    if (before := read_row_hashes(run.folder, run.record)) is not None:
        now = row_hashes(data.examples)
        by_content, changed = _by_content(before, now), (by_id < 0) | (now[by_id] != before)
        moved = (changed & (by_content >= 0) & (now[by_content.clip(0)] == before)).sum()
        is_renumbered = moved >= max(_FEWEST_MOVED, changed.sum() / 2)
        if not changed.any() or (data.has_ids and changed.mean() < 0.5 and not is_renumbered):
            return by_id
        if is_renumbered or (not data.has_ids and (by_content >= 0).mean() > 0.5):
            return by_content
    if data.has_ids or not run.record.model:
        names = np.where(is_decided(resolution), "", label_names(resolution))
        is_same = not moved_rows(old.ids, names.tolist(), labels)
    else:
        sets, later = old.sets(), labels.take(by_id, old.ids).sets()
        # Where the rows are sorted by class, their labels would not show a move.
        is_mixed = sum(a != b for a, b in pairwise(sets)) > _MIXED * len(sets)
        is_same = is_mixed and all(set(a) <= set(b) for a, b in zip(sets, later, strict=True))
        is_same = is_same or bool(is_same_data(run.record, resolution, data, by_id))
    return by_id if is_same else np.full(len(old), _UNKNOWN)


def _by_content(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """Return the place in `now` of each hash of `before`.

    A row with copies keeps its distance from the nearest row without. An edited row is recognised
    if it stands alone between the same neighbours.
    """
    single = np.flatnonzero(~pd.Index(now).duplicated(keep=False))
    places = np.append(single, _GONE)[pd.Index(now[single]).get_indexer(before)]
    places[pd.Index(before).duplicated(keep=False)] = _GONE
    rows = np.arange(len(before))
    offsets = pd.Series(places - rows).where(places >= 0)
    between = (offsets.shift(1) == offsets.shift(-1)).to_numpy()
    for nearest in (offsets.ffill(), offsets.bfill()):
        guess = (rows + nearest.fillna(0).to_numpy(int)).clip(0, len(now) - 1)
        fits = (places < 0) & ((now[guess] == before) | between) & ~np.isin(guess, places)
        places[fits] = guess[fits]
    places[(places >= 0) & pd.Index(places).duplicated(keep=False)] = _GONE
    return np.where((places < 0) & np.isin(before, now), _UNKNOWN, places)


def _is_in_a_run(path: Path) -> bool:
    """Return whether the path is a finished run's own file of corrections or of gold."""
    in_run = path.name in (CORRECTIONS, GOLD) and path.with_name(RECORD).is_file()
    return in_run and read_record(path.parent).finished


def earlier_rounds(
    data: Dataset, knowledge: Knowledge, start_from: Path | None, out: Path
) -> list[tuple[str, EarlierRound]]:
    """Return the runs' files of decisions that the run in `out` is about to be made from.

    Each comes with the name of the file in `out` that goes on from it. Call this before the files
    are read, so that no decision falls between the new run and what `follow_rounds` adds to it.
    """
    sources = [(CORRECTIONS, path) for path in knowledge.corrections] + [(GOLD, knowledge.gold)]
    sources += [(CORRECTIONS, start_from / file) for file in (CORRECTIONS, GOLD) if start_from]
    rounds, ids = [], set(data.ids)
    for file, path in sources:
        if not (isinstance(path, Path) and _is_in_a_run(path)):
            continue
        labels = (resolution := (run := RunFolder(path.parent)).resolution()).labels
        moved: dict[str, str | None] = {id_: None for id_ in labels.ids if id_ not in ids}
        if data.examples.by_type:
            places = zip(labels.ids, _places_in(data, run, resolution).tolist(), strict=True)
            new_ids = {id_: data.ids[place] if place >= 0 else None for id_, place in places}
            moved = {old: new for old, new in new_ids.items() if old != new}
        (journal := Journal(path, labels.ids)).rows()
        known = [entry.origin or entry.revision for entry in journal.entries.values()]
        round_ = EarlierRound(
            relative(path, out), run_digest(path), known, moved, skip_label(labels)
        )
        rounds.append((file, round_))
    return rounds


def follow_rounds(out: Path, rounds: list[tuple[str, EarlierRound]]) -> None:
    """Make the finished run in `out` take over what people go on to decide in `earlier_rounds`."""
    if rounds:
        resolution = RunFolder(out).resolution()
        for file, round_ in rounds:
            open_journal(out, resolution, file).follow(round_)


def check_in_place(data: Dataset, paths: Iterable[Path | None]) -> None:
    """Stop if one of `paths` holds a run's decisions on rows that have other ids in `data`."""
    for path in paths:
        if not (path and _is_in_a_run(path)):
            continue
        resolution = (run := RunFolder(path.parent)).resolution()
        decided = open_journal(run.folder, resolution, path.name).rows()
        places, ids = _places_in(data, run, resolution).tolist(), set(data.ids)
        astray = [
            id_
            for id_, place in zip(resolution.labels.ids, places, strict=True)
            if id_ in decided and id_ in ids and (place < 0 or data.ids[place] != id_)
        ]
        if astray:
            remedy = (
                f"Give --from {run.folder} instead of this file, and the rows will be found again."
            )
            raise InputError(
                f"The ids in {path} are row numbers, and {listing(astray)} may be other rows now. "
                f"{_KEEP_ORDER if _UNKNOWN in places else remedy} If the ids are right, copy the "
                "file out of the run's folder and give the copy."
            )

"""Finding a run's rows again in later data, where its ids may have been mere row numbers."""

from collections.abc import Iterable
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd

from partiallabel.analysis.rows import is_decided, label_names
from partiallabel.data.dataset import Dataset
from partiallabel.data.fingerprint import row_hashes
from partiallabel.errors import InputError, listing
from partiallabel.inference.resolution import Resolution
from partiallabel.reading.alignment import moved_rows
from partiallabel.runs.decisions import open_journal
from partiallabel.runs.examples import is_same_data
from partiallabel.runs.folder import CORRECTIONS, GOLD
from partiallabel.runs.outcomes import read_row_hashes
from partiallabel.runs.record import RECORD, read_record
from partiallabel.runs.run import RunFolder

GONE, UNKNOWN = -1, -2
KEEP_ORDER = (
    "Put the old rows first and in their old order, and add an id column that counts from 0."
)
_MIXED = 0.1  # The least share of rows whose labels differ from those of the row before.
_FEWEST_MOVED = 3  # Fewer may be edited rows that came to equal others.


def places_in(data: Dataset, run: RunFolder, resolution: Resolution) -> np.ndarray:
    """For each row of the run, its place in `data`, or GONE, or UNKNOWN.

    Ids that are names are trusted. Numbers may count the rows of one file only, so there the rows'
    content decides, or where that cannot, their labels.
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
    return by_id if is_same else np.full(len(old), UNKNOWN)


def _by_content(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """The place in `now` of each hash of `before`.

    A row with copies keeps its distance from the nearest row without. An edited row is known if it
    stands alone between the same neighbours.
    """
    single = np.flatnonzero(~pd.Index(now).duplicated(keep=False))
    places = np.append(single, GONE)[pd.Index(now[single]).get_indexer(before)]
    places[pd.Index(before).duplicated(keep=False)] = GONE
    rows = np.arange(len(before))
    offsets = pd.Series(places - rows).where(places >= 0)
    between = (offsets.shift(1) == offsets.shift(-1)).to_numpy()
    for nearest in (offsets.ffill(), offsets.bfill()):
        guess = (rows + nearest.fillna(0).to_numpy(int)).clip(0, len(now) - 1)
        fits = (places < 0) & ((now[guess] == before) | between) & ~np.isin(guess, places)
        places[fits] = guess[fits]
    places[(places >= 0) & pd.Index(places).duplicated(keep=False)] = GONE
    return np.where((places < 0) & np.isin(before, now), UNKNOWN, places)


def check_in_place(data: Dataset, paths: Iterable[Path | None]) -> None:
    """Stop if one of `paths` holds a run's decisions on rows that have other ids in `data`."""
    for path in paths:
        if not (path and path.name in (CORRECTIONS, GOLD) and path.with_name(RECORD).is_file()):
            continue
        if not read_record(path.parent).finished:
            continue
        resolution = (run := RunFolder(path.parent)).resolution()
        decided = open_journal(run.folder, resolution, path.name).rows()
        places, ids = places_in(data, run, resolution).tolist(), set(data.ids)
        astray = [
            id_
            for id_, place in zip(resolution.labels.ids, places, strict=True)
            if id_ in decided and id_ in ids and (place < 0 or data.ids[place] != id_)
        ]
        if astray:
            remedy = f"Give --from {run.folder} in place of the file, which finds the rows again."
            raise InputError(
                f"The ids in {path} are row numbers, and {listing(astray)} may be other rows now. "
                f"{KEEP_ORDER if UNKNOWN in places else remedy} If the ids are right, give a copy "
                "from outside the run."
            )

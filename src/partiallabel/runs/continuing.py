"""`fit --from`: an earlier run's corrections and networks, and what has changed since."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from partiallabel.analysis.rows import label_names
from partiallabel.data.cells import NUMBER
from partiallabel.data.dataset import Dataset
from partiallabel.data.labels import Labels, Rows
from partiallabel.data.scales import with_order
from partiallabel.errors import InputError, counted, listing
from partiallabel.inference.resolution import Resolution
from partiallabel.pipeline.earlier import Earlier
from partiallabel.reading.corrections import is_comment, with_decisions
from partiallabel.runs.decisions import decided, open_journal
from partiallabel.runs.folder import CORRECTIONS, GOLD
from partiallabel.runs.following import GONE, KEEP_ORDER, UNKNOWN, places_in
from partiallabel.runs.outcomes import read_outcome
from partiallabel.runs.run import RunFolder


class EarlierRun:
    """The run in `folder`, with its rows under their ids in `data`.

    `start` is None for a run without a classifier, or whose rows cannot be found again.
    """

    def __init__(self, folder: Path, encoder: Any, data: Dataset) -> None:
        run = RunFolder(folder)
        self.folder, self.record, self._resolution = folder, run.record, run.resolution()
        places = places_in(data, run, self._resolution)
        self._places = dict(zip(self._resolution.labels.ids, places.tolist(), strict=True))
        self._found = np.flatnonzero(places >= 0)
        self._ids = [data.ids[place] for place in places[self._found].tolist()]
        self.start, model = None, run.record.model
        if self._ids and model and model.members[0]["learner"] != "outside":
            folds = read_outcome(folder, run.record, self._resolution).folds
            folds = None if folds is None else folds[self._found]
            self.start = Earlier(run.model(encoder), self._ids, folds)

    def _followed(self, rows: Rows, labels: Labels, notes: list[str]) -> dict[str, dict[str, str]]:
        """Its decisions, under the ids that their rows have in `labels`."""
        places = {id_: self._places.get(id_, GONE) for id_ in rows}
        labelled = [id_ for id_, cells in rows.items() if cells.get("label")]
        if unknown := [id_ for id_ in labelled if places[id_] == UNKNOWN]:
            raise InputError(
                f"The corrections of {self.folder} go by row number, and the data has changed so "
                f"that the rows {listing(unknown)} cannot be found again. {KEEP_ORDER} If the ids "
                "are right, give a copy of its corrections.csv with --corrections, without --from."
            )
        if gone := [i for i in labelled if places[i] < 0 and not is_comment(i, rows[i]["label"])]:
            what = counted(len(gone), "correction", "corrections")
            notes.append(f"Left out {what} of {self.folder}: the data has no {listing(gone)}.")
        ids = {id_: labels.ids[place] for id_, place in places.items() if place >= 0}
        if moved := sum(old != new for old, new in ids.items()):
            what = counted(moved, "correction", "corrections")
            notes.append(f"Rows have moved since {self.folder}, and took {what} to their new ids.")
        return {new: dict(rows[old]) for old, new in ids.items()}

    def corrected(self, labels: Labels, gold: np.ndarray | None, notes: list[str]) -> Labels:
        """Add its decisions, as its review has left them, to the rows that have no newer one.

        Its gold no longer stands for data that has grown. So it joins the corrections, except on
        the rows of the new `gold`.
        """
        rows, again = dict[str, dict[str, str]](), decided(labels, gold)
        for file in (CORRECTIONS, GOLD):  # Gold stands against a correction, as it did there.
            journal = open_journal(self.folder, self._resolution, file)
            for id_, cells in self._followed(journal.rows(), labels, notes).items():
                if file != GOLD or (id_ not in again and cells.get("label")):
                    rows[id_] = rows.get(id_, {}) | cells
            notes += journal.notes
        newer = decided(labels, labels.corrections)
        if replaced := [i for i in newer if rows.get(i, {}).get("label", "") not in ("", newer[i])]:
            notes.append(f"--corrections overrules {self.folder} on {listing(replaced)}.")
        for id_ in [*newer, *labels.decisions.allowed]:
            rows.get(id_, {}).pop("label", None)
        rows = {id_: cells for id_, cells in rows.items() if cells}
        missing = self.record.data.reading.get("missing", ()) if self.record.data else ()
        return with_decisions(labels, rows, notes, missing) if rows else labels

    def ordered(self, labels: Labels) -> Labels:
        """On its scale. If the votes have a new number, they must show the scale afresh."""
        order, voted = self.record.order, np.unique(labels.candidates.indices).tolist()
        new = {labels.classes[index] for index in voted} - set(order)
        is_new_number = bool(new) and all(map(NUMBER.fullmatch, [*order, *new]))
        return with_order(labels, order) if order and not is_new_number else labels

    def changes(self, now: Resolution) -> pd.DataFrame:
        """The content of `changes.csv`: the rows of both runs whose label differs, surest first."""
        old, ids = self._resolution, list(now.labels.ids)
        places = np.append(self._found, -1)[pd.Index(self._ids).get_indexer(ids)]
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

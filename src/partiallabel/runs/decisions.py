"""The decisions of a run's review and audit, whether they were made before the run or after it."""

from itertools import compress
from pathlib import Path

import numpy as np

from partiallabel.data.cells import set_cell
from partiallabel.data.labels import Labels, Rows
from partiallabel.data.tallies import decided_rows
from partiallabel.inference.resolution import Resolution
from partiallabel.reading.corrections import is_none_of_these
from partiallabel.reading.journal import SKIPPED, Journal
from partiallabel.runs.folder import CORRECTIONS, GOLD


def decided(labels: Labels, classes: np.ndarray | None) -> dict[str, str]:
    """Return by id the label of each row that the gold or the corrections `classes` decide."""
    if classes is None:
        return {}

    def label(decision: np.ndarray) -> str:
        if labels.are_tags:
            return set_cell(sorted(compress(labels.classes, decision)))
        return labels.classes[decision]

    return {labels.ids[row]: label(classes[row]) for row in decided_rows(classes)}


def made_with(resolution: Resolution, file: str) -> Rows:
    """Return the rows of `corrections.csv` or `gold.csv` that went into the run."""
    labels = resolution.labels
    classes, others = labels.corrections, labels.decisions.reviewed
    if file == GOLD:
        classes, others = resolution.gold, labels.decisions.audited
    rows = {id_: {"label": name} for id_, name in decided(labels, classes).items()}
    for id_ in labels.decisions.adjudicated if file != GOLD else ():
        rows.pop(id_, None)  # `--adjudicator` gives these again.
    ids = set(labels.ids) if others else ()
    return rows | {i: {**rows.get(i, {}), **cells} for i, cells in others.items() if i in ids}


def open_journal(folder: Path, resolution: Resolution, file: str) -> Journal:
    """Open a run's file of decisions. It starts from the earlier rounds, so it holds them all."""
    return Journal(folder / file, resolution.labels.ids, made_with(resolution, file))


def has_decisions(journal: Journal, resolution: Resolution) -> bool:
    """Bring a run's file of decisions up to date, and return whether a new run should read it."""
    with journal.locked():
        journal.save()
        rows = journal.rows()
    if journal.path.name != GOLD:
        return bool(rows)  # Skips and notes alone are worth carrying, but they are no gold.
    answers = (cells["label"] for cells in rows.values() if "label" in cells)
    if resolution.labels.are_tags:
        return any(answer != SKIPPED for answer in answers)
    return any(answer and not is_none_of_these(answer) for answer in answers)


def first_round(folder: Path) -> Path:
    """Return the folder of the run whose review or audit this run goes on from, or else its own."""
    folders = [folder.resolve()]
    while rounds := [
        round_
        for file in (CORRECTIONS, GOLD)
        for round_ in Journal(folders[-1] / file).earlier_rounds()
    ]:
        if (earlier := (folders[-1] / rounds[0].path).resolve().parent) in folders:
            break
        folders.append(earlier)
    return folders[-1]

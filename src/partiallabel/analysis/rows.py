"""The resolved rows, the order to review them in, and the suspect ones."""

import numpy as np
import pandas as pd

from partiallabel.data.cells import set_cell
from partiallabel.data.decisions import decided_sets, excluded
from partiallabel.data.labels import Labels
from partiallabel.data.scales import scale_values
from partiallabel.data.tallies import corrected_rows, majority
from partiallabel.inference.resolution import Resolution
from partiallabel.support.chunks import row_chunks

DECIDED = ("corrected", "gold", "excluded")
_STATUSES = np.array(["resolved", "given", "outside", "unlabelled", "suspect", *DECIDED], object)


def is_suspect(resolution: Resolution) -> np.ndarray:
    """Mark the rows that keep their one candidate, though it is more likely wrong than right."""
    labels = resolution.labels
    kept = labels.candidates[np.arange(len(labels)), resolution.chosen]
    return kept & (labels.sizes == 1) & (resolution.confidence < 0.5) & ~is_decided(resolution)


def _is_gold(resolution: Resolution) -> np.ndarray:
    gold = resolution.gold
    return np.zeros(len(resolution.chosen), bool) if gold is None else gold >= 0


def _is_corrected(labels: Labels) -> np.ndarray:
    """Mark the rows that a person corrected, to one class or to a set."""
    corrected = np.zeros(len(labels), bool)
    corrected[corrected_rows(labels)[0]] = corrected[decided_sets(labels)[0]] = True
    return corrected


def is_excluded(resolution: Resolution) -> np.ndarray:
    return excluded(resolution.labels) & ~_is_gold(resolution)


def is_decided(resolution: Resolution) -> np.ndarray:
    return _is_gold(resolution) | _is_corrected(resolution.labels) | excluded(resolution.labels)


def label_names(resolution: Resolution) -> np.ndarray:
    """Return each row's label, which is empty for an excluded row."""
    names = np.array([*resolution.labels.classes, ""], object)
    return names[np.where(is_excluded(resolution), -1, resolution.chosen)]


def corrections_against_gold(resolution: Resolution) -> np.ndarray:
    """Return the rows whose correction was not applied, since their gold says otherwise."""
    labels, (rows, classes) = resolution.labels, corrected_rows(resolution.labels)
    against = excluded(labels) & _is_gold(resolution)
    against[rows] |= (resolution.chosen[rows] != classes) | excluded(labels)[rows]
    rows, sets = decided_sets(labels)
    against[rows] |= ~sets[np.arange(len(rows)), resolution.chosen[rows]]
    return np.flatnonzero(against)


def applied_corrections(resolution: Resolution) -> int:
    labels = resolution.labels
    by_review = {id_ for id_, cells in labels.decisions.reviewed.items() if cells.get("label")}
    corrected = by_review.union(labels.ids[row] for row in corrected_rows(labels)[0].tolist())
    overruled = {labels.ids[row] for row in corrections_against_gold(resolution)}
    return len(
        corrected.intersection(labels.ids).difference(overruled, labels.decisions.adjudicated)
    )


def resolved_rows(resolution: Resolution) -> pd.DataFrame:
    """Return the content of `labels.csv`, in input order."""
    labels, chosen, distributions = resolution.labels, resolution.chosen, resolution.distributions
    names, everything = np.array([*labels.classes, ""], dtype=object), np.arange(len(labels))
    second, outside, gone = np.empty(len(labels), int), resolution.outside, is_excluded(resolution)
    cells: list[str] = []
    for rows in row_chunks(*distributions.shape):
        others = distributions[rows]
        others[np.arange(len(rows)), chosen[rows]] = -1
        second[rows] = others.argmax(axis=1)
        cells += map(set_cell, labels.take(rows).sets())
    for row, members in zip(*decided_sets(labels), strict=True):
        cells[row], outside[row] = set_cell(names[:-1][members]), 1 - members[chosen[row]]
    code = np.where(labels.candidates[everything, chosen], labels.sizes == 1, 2)
    code[labels.sizes == 0], code[is_suspect(resolution)] = 3, 4
    code[_is_corrected(labels)], code[_is_gold(resolution)], code[gone] = 5, 6, 7
    groups = {} if resolution.groups is None else {"group": resolution.groups}
    table = pd.DataFrame(
        {
            "id": list(labels.ids),
            "label": label_names(resolution),
            "confidence": np.where(gone, np.nan, resolution.confidence.astype(float)),
            "candidates": cells,
            "status": _STATUSES[code],
            "runner_up": names[np.where(gone, -1, second)],
            "runner_up_confidence": np.where(gone, np.nan, distributions[everything, second]),
            "outside_probability": outside,
            "majority": names[majority(labels) if labels.votes else np.full(len(labels), -1)],
            **groups,
        },
        dtype=object,
    ).astype(dict.fromkeys(["confidence", "runner_up_confidence", "outside_probability"], float))
    if labels.order:
        scores = distributions @ scale_values(labels.order, labels.classes)
        table["score"] = np.where(gone, np.nan, scores)
    return table


def review_queue(rows: pd.DataFrame) -> pd.DataFrame:
    """Order the rows for review, the least confident first, since a look fixes those most often.

    Suspect rows lead. Unlabelled rows come last: they are all unsure, and would bury the labels
    that may be wrong.
    """
    queue = rows[~rows["status"].isin(DECIDED)].sort_values("confidence", kind="stable")
    place = (queue["status"] == "unlabelled").astype(int) - (queue["status"] == "suspect")
    return queue.iloc[np.argsort(place.to_numpy(), kind="stable")]


def suspect_rows(rows: pd.DataFrame) -> pd.DataFrame:
    """Return the rows whose truth is more likely outside their set than in it."""
    suspects = rows[(rows["outside_probability"] > 0.5) & (~rows["status"].isin(DECIDED))]
    return suspects.sort_values("outside_probability", ascending=False, kind="stable")

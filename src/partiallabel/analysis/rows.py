"""The resolved rows, the order to review them in, and the suspect ones."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from partiallabel.data.cells import set_cell
from partiallabel.data.decisions import decided_sets, excluded
from partiallabel.data.labels import Labels
from partiallabel.data.scales import scale_values
from partiallabel.data.tallies import corrected_rows, majority
from partiallabel.inference.resolution import Resolution, TagResolution
from partiallabel.inference.tags.decision import tag_cells
from partiallabel.inference.tags.ticks import Ticks
from partiallabel.support.chunks import row_chunks

DECIDED = ("corrected", "gold", "excluded")
_STATUSES = np.array(["resolved", "given", "outside", "unlabelled", "suspect", *DECIDED], object)


def is_suspect(resolution: Resolution) -> np.ndarray:
    """Mark the rows that keep their one candidate, though it is more likely wrong than right."""
    if (labels := resolution.labels).are_tags:
        return np.zeros(len(labels), bool)
    kept = labels.candidates[np.arange(len(labels)), resolution.chosen]
    return kept & (labels.sizes == 1) & (resolution.confidence < 0.5) & ~is_decided(resolution)


def _is_corrected(labels: Labels) -> np.ndarray:
    """Mark the rows that a person corrected, to one class or to a set."""
    corrected = np.zeros(len(labels), bool)
    corrected[corrected_rows(labels)[0]] = corrected[decided_sets(labels)[0]] = True
    return corrected


def is_excluded(resolution: Resolution) -> np.ndarray:
    return excluded(resolution.labels) & ~resolution.is_gold


def is_decided(resolution: Resolution) -> np.ndarray:
    return resolution.is_gold | _is_corrected(resolution.labels) | excluded(resolution.labels)


def label_names(resolution: Resolution) -> np.ndarray:
    """Return each row's label, which is empty for an excluded row, and for one without tags."""
    if isinstance(resolution, TagResolution):
        return np.array(tag_cells(resolution.labels.classes, resolution.chosen), object)
    names = np.array([*resolution.labels.classes, ""], object)
    return names[np.where(is_excluded(resolution), -1, resolution.chosen)]


def corrections_against_gold(resolution: Resolution) -> np.ndarray:
    """Return the rows whose correction was not applied, since their gold says otherwise."""
    labels, (rows, classes) = resolution.labels, corrected_rows(resolution.labels)
    against = excluded(labels) & resolution.is_gold
    if len(rows):
        differing = (resolution.chosen[rows] != classes).reshape(len(rows), -1).any(axis=1)
        against[rows] |= differing | excluded(labels)[rows]
    for row, members in zip(*decided_sets(labels), strict=True):
        against[row] |= ~members[resolution.chosen[row]]
    return np.flatnonzero(against)


def applied_corrections(resolution: Resolution) -> int:
    labels = resolution.labels
    reviewed = {} if labels.are_tags else labels.decisions.reviewed  # Sets, and exclusions.
    by_review = {id_ for id_, cells in reviewed.items() if cells.get("label")}
    corrected = by_review.union(labels.ids[row] for row in corrected_rows(labels)[0].tolist())
    overruled = {labels.ids[row] for row in corrections_against_gold(resolution)}
    return len(
        corrected.intersection(labels.ids).difference(overruled, labels.decisions.adjudicated)
    )


class _Details(NamedTuple):
    """The columns of `labels.csv` that depend on the kind of label.

    `status` indexes `_STATUSES`, and `runner_up` the classes, with -1 for none.
    """

    candidates: list[str]
    status: np.ndarray
    runner_up: np.ndarray
    outside: np.ndarray
    majority: np.ndarray | list[str]


def _class_details(resolution: Resolution) -> _Details:
    labels, chosen, distributions = resolution.labels, resolution.chosen, resolution.distributions
    names, outside = np.array([*labels.classes, ""], dtype=object), resolution.outside
    second, cells = np.empty(len(labels), int), list[str]()
    for rows in row_chunks(*distributions.shape):
        others = distributions[rows]
        others[np.arange(len(rows)), chosen[rows]] = -1
        second[rows] = others.argmax(axis=1)
        cells += map(set_cell, labels.take(rows).sets())
    for row, members in zip(*decided_sets(labels), strict=True):
        cells[row], outside[row] = set_cell(names[:-1][members]), 1 - members[chosen[row]]
    code = np.where(labels.candidates[np.arange(len(labels)), chosen], labels.sizes == 1, 2)
    voted = majority(labels) if labels.votes else np.full(len(labels), -1)
    return _Details(cells, code, second, outside, names[voted])


def _tag_details(resolution: Resolution) -> _Details:
    """A row is `given` if every answer has just its tags, and `outside` if it has one in none."""
    labels, chosen, ticks = resolution.labels, resolution.chosen, Ticks(resolution.labels)
    listed, unanimous = ticks.ticked > 0, (ticks.ticked == ticks.asked * chosen).all(axis=1)
    return _Details(
        tag_cells(labels.classes, listed),
        np.where((chosen & ~listed).any(axis=1), 2, unanimous),
        np.where(chosen.all(axis=1), -1, np.where(chosen, -1, resolution.distributions).argmax(1)),
        resolution.outside,
        tag_cells(labels.classes, ticks.majority() & bool(labels.votes)),
    )


def resolved_rows(resolution: Resolution) -> pd.DataFrame:
    """Return the content of `labels.csv`, in input order."""
    labels, gone = resolution.labels, is_excluded(resolution)
    details = (_tag_details if labels.are_tags else _class_details)(resolution)
    code, second = details.status, np.where(gone, -1, details.runner_up)
    code[~labels.answered], code[is_suspect(resolution)] = 3, 4
    code[_is_corrected(labels)], code[resolution.is_gold], code[gone] = 5, 6, 7
    second_chance = resolution.distributions[np.arange(len(labels)), second]
    groups = {} if resolution.groups is None else {"group": resolution.groups}
    table = pd.DataFrame(
        {
            "id": list(labels.ids),
            "label": label_names(resolution),
            "confidence": np.where(gone, np.nan, resolution.confidence.astype(float)),
            "candidates": details.candidates,
            "status": _STATUSES[code],
            "runner_up": np.array([*labels.classes, ""], dtype=object)[second],
            "runner_up_confidence": np.where(second < 0, np.nan, second_chance),
            "outside_probability": details.outside,
            "majority": details.majority,
            **groups,
        },
        dtype=object,
    ).astype(dict.fromkeys(["confidence", "runner_up_confidence", "outside_probability"], float))
    if labels.order:
        scores = resolution.distributions @ scale_values(labels.order, labels.classes)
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

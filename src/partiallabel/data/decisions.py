"""Corrections that name several classes, or none, as labels that any learner can take."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, vstack

from partiallabel.data.labels import Labels, Votes


def excluded(labels: Labels) -> np.ndarray:
    """Return whether each row was decided to be of none of the classes."""
    ids = {id_ for id_, names in labels.decisions.allowed.items() if not names}
    return np.array([id_ in ids for id_ in labels.ids]) if ids else np.zeros(len(labels), bool)


def classless_rows(labels: Labels) -> np.ndarray:
    """Return the gold rows whose answer is "none of these". Any label of such a row is wrong."""
    ids = {id_ for id_, cells in labels.decisions.audited.items() if cells.get("label")}
    return np.flatnonzero([id_ in ids for id_ in labels.ids] if ids else [])


def decided_sets(labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that were corrected to a set, and the sets as dense booleans."""
    allowed, column = labels.decisions.allowed, {name: k for k, name in enumerate(labels.classes)}
    rows = [row for row, id_ in enumerate(labels.ids) if allowed.get(id_)] if allowed else []
    sets = np.zeros((len(rows), len(column)), bool)
    for place, row in enumerate(rows):
        sets[place, [column[name] for name in allowed[labels.ids[row]] if name in column]] = True
    return np.array(rows, int), sets


def narrowed(labels: Labels) -> Labels:
    """Return the labels to learn from, in which a decided set replaces the row's candidates.

    A vote for a class that the set rules out is spread over the set.
    """
    rows, sets = decided_sets(labels)
    if not len(rows):
        return labels
    place = np.full(len(labels), -1)
    place[rows] = np.arange(len(rows))
    if (votes := labels.votes) is None:
        both = np.where(place < 0, np.arange(len(labels)), len(labels) + place)
        stacked = vstack([labels.candidates, csr_array(sets)], "csr")
        return replace(labels, candidates=stacked[both])
    ruled_out = (place[votes.row] >= 0) & ~sets[place[votes.row], votes.label]
    spread, members = np.nonzero(sets[place[votes.row[ruled_out]]])
    source = np.append(np.flatnonzero(~ruled_out), np.flatnonzero(ruled_out)[spread])
    label = np.append(votes.label[~ruled_out], members).astype(votes.label.dtype)
    order = np.argsort(source, kind="stable")
    source, label = source[order], label[order]
    weight = (votes.weight[source] / np.bincount(source)[source]).astype(votes.weight.dtype)
    votes = Votes(votes.row[source], label, weight, votes.annotator[source], votes.annotators)
    labels = replace(labels, votes=votes)
    return replace(labels, candidates=csr_array(labels.counts() > 0))

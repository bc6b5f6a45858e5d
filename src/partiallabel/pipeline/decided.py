"""The last step of a fit or a resolve: a row that was corrected to a set ends inside it."""

from dataclasses import replace

import numpy as np

from partiallabel.data.decisions import decided_sets
from partiallabel.data.labels import Labels
from partiallabel.inference.outcome import Outcome


def within_decided_sets(outcome: Outcome, labels: Labels) -> Outcome:
    """Turn the outcome of `narrowed(labels)` into that of `labels`.

    A row that was corrected to the set S gets q(k | k ∈ S) ∝ q(k) [k ∈ S], unless it is a gold row.
    """
    resolution, (rows, sets) = outcome.resolution, decided_sets(labels)
    if not len(rows):
        return replace(outcome, resolution=replace(resolution, labels=labels))
    if resolution.gold is not None:
        sets, rows = sets[resolution.gold[rows] < 0], rows[resolution.gold[rows] < 0]
    inside = (resolution.distributions[rows] + 1e-9) * sets
    resolution.distributions[rows] = inside / inside.sum(axis=1, keepdims=True)
    stays = sets[np.arange(len(rows)), resolution.chosen[rows]]
    resolution.chosen[rows[~stays]] = inside[~stays].argmax(axis=1)
    return replace(outcome, resolution=replace(resolution, labels=labels))

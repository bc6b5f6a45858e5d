"""The label of each training row, from its features and its labels together."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.data.tallies import corrected_rows, training_sets
from partiallabel.inference.tags.decision import set_confidence, tag_thresholds
from partiallabel.support.chunks import row_chunks


@dataclass(frozen=True)
class Resolution:
    """Each row's distribution over classes, and the index of its label.

    Attributes
    ----------
    gold
        Each row's checked class, or -1.
    unaided
        For a gold row, the label that it got without its own gold. Otherwise -1.
    groups
        Each row's value of `--group-column`.
    """

    labels: Labels
    distributions: np.ndarray
    chosen: np.ndarray
    gold: np.ndarray | None = None
    unaided: np.ndarray | None = None
    groups: Sequence[str] | None = None

    @property
    def is_gold(self) -> np.ndarray:
        return np.zeros(len(self.chosen), bool) if self.gold is None else is_known(self.gold)

    @property
    def confidence(self) -> np.ndarray:
        return np.asarray(self.distributions[np.arange(len(self.chosen)), self.chosen])

    @property
    def outside(self) -> np.ndarray:
        """The probability that each row's truth is not among its candidates."""
        return outside_probability(self.distributions, self.labels)


@dataclass(frozen=True)
class TagResolution(Resolution):
    """Each row's probability of each tag, and the tags that it is given.

    `chosen` are (rows, tags) booleans. `gold` and `unaided` have the same shape, with 0 and 1 on a
    gold row and -1 on the others. `thresholds` are the probabilities from which each tag is given.
    """

    thresholds: np.ndarray = field(kw_only=True)

    @property
    def confidence(self) -> np.ndarray:
        """The probability that each row has just the tags that it is given."""
        return set_confidence(self.distributions, self.chosen)

    @property
    def outside(self) -> np.ndarray:
        """The probability that each row has a tag which is in none of its answers."""
        unlisted = ~self.labels.candidates.toarray()
        return (1 - (1 - self.distributions).prod(axis=1, where=unlisted)) * self.labels.answered


def is_known(gold: np.ndarray) -> np.ndarray:
    """Mark the rows that have gold, be it a class or a row of tags."""
    return np.asarray((gold if gold.ndim == 1 else gold[:, 0]) >= 0)


def outside_probability(distributions: np.ndarray, labels: Labels) -> np.ndarray:
    inside = np.empty(len(labels))
    for rows in row_chunks(*distributions.shape):
        inside[rows] = labels.candidates[rows].multiply(distributions[rows]).sum(axis=1)
    return np.where(labels.sizes > 0, np.clip(1 - inside, 0, 1), 0.0)


def miss_rate(distributions: np.ndarray, labels: Labels) -> float:
    """Return the estimated share of candidate sets that miss the truth."""
    return float(
        outside_probability(distributions, labels).sum() / max((labels.sizes > 0).sum(), 1)
    )


def balancing_weights(distributions: np.ndarray) -> np.ndarray:
    """Return the inverse of each class's estimated frequency, smoothed so that none is extreme."""
    counts = distributions.sum(axis=0, dtype=np.float64) + 1
    return np.asarray(counts.mean() / counts, dtype=np.float32)


def choose_labels(
    labels: Labels,
    distributions: np.ndarray,
    weights: np.ndarray | None = None,
) -> Resolution:
    """Return each row's likeliest class, after multiplying by `weights`.

    A correction is kept. So is a row's one given label, unless it is a vote: features cannot tell a
    wrong label from a true exception. Tags take the `tag_thresholds` of the labelled rows.
    """
    if labels.are_tags:
        thresholds = tag_thresholds(distributions[labels.answered], labels.threshold)
        return TagResolution(
            labels, distributions, distributions >= thresholds, thresholds=thresholds
        )
    chosen = np.empty(len(labels), np.int64)
    for rows in row_chunks(*distributions.shape):
        part, allowed = distributions[rows], training_sets(labels.take(rows))
        free = np.flatnonzero((allowed.sum(axis=1) > 1) | (labels.votes is not None))
        allowed[free, part[free].argmax(axis=1)] = True
        chosen[rows] = np.where(allowed, part if weights is None else part * weights, -1).argmax(1)
    rows, classes = corrected_rows(labels)
    chosen[rows] = classes
    return Resolution(labels, distributions, chosen)

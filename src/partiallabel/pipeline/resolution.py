"""The label of each training row, from its features and its labels together."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.data.tallies import corrected_rows, majority, training_sets
from partiallabel.pipeline.calibration import Calibration, chunks


@dataclass(frozen=True)
class Resolution:
    """Each row's distribution over classes, and the index of its label."""

    labels: Labels
    distributions: np.ndarray
    chosen: np.ndarray

    @property
    def confidence(self) -> np.ndarray:
        return np.asarray(self.distributions[np.arange(len(self.chosen)), self.chosen])

    @property
    def outside(self) -> np.ndarray:
        """The probability that each row's truth is not among its candidates."""
        return outside_probability(self.distributions, self.labels)


def outside_probability(distributions: np.ndarray, labels: Labels) -> np.ndarray:
    inside = np.empty(len(labels))
    for rows in chunks(*distributions.shape):
        inside[rows] = labels.candidates[rows].multiply(distributions[rows]).sum(axis=1)
    return np.where(labels.sizes > 0, np.clip(1 - inside, 0, 1), 0.0)


def miss_rate(distributions: np.ndarray, labels: Labels) -> float:
    """The estimated share of candidate sets that miss the truth."""
    return float(
        outside_probability(distributions, labels).sum() / max((labels.sizes > 0).sum(), 1)
    )


def distributions_of(
    labels: Labels,
    calibration: Calibration,
    held: np.ndarray,
    held_logits: np.ndarray,
    logits_of: Callable[[np.ndarray], np.ndarray],
) -> np.ndarray:
    """The posterior of every row. Rows outside `held` have only logits that were trained on them.

    Those are overconfident, so they are softened until they are on average as sure as the
    held-out rows.
    """
    result = np.empty(labels.candidates.shape, np.float32)
    for part in chunks(*held_logits.shape):
        result[held[part]] = calibration.posterior(held_logits[part], labels.take(held[part]))
    seen = np.setdiff1d(np.arange(len(labels)), held, assume_unique=True)
    sharpen = 1.0
    if len(held) and len(usable := seen[labels.sizes[seen] > 0]):
        goal = result[held].max(axis=1).mean()
        sample = np.sort(np.random.default_rng(0).permutation(usable)[: len(held)])
        logits, sampled = logits_of(sample), labels.take(sample)
        for sharpen in 0.9 ** np.arange(16):
            if calibration.posterior(logits, sampled, sharpen).max(axis=1).mean() <= goal:
                break
    for part in chunks(len(seen), len(labels.classes)):
        rows = seen[part]
        result[rows] = calibration.posterior(logits_of(rows), labels.take(rows), float(sharpen))
    return result


def balancing_weights(distributions: np.ndarray) -> np.ndarray:
    """The inverse of each class's estimated frequency, smoothed so that none is extreme."""
    counts = distributions.sum(axis=0, dtype=np.float64) + 1
    return np.asarray(counts.mean() / counts, dtype=np.float32)


def resolve(
    labels: Labels, distributions: np.ndarray, weights: np.ndarray | None, method: object
) -> Resolution:
    """`method` is None for `auto`."""
    may_leave = method is None or getattr(method, "leaves_sets", False)
    chosen = np.empty(len(labels), np.int64)
    for rows in chunks(*distributions.shape):
        part, allowed = distributions[rows], training_sets(labels.take(rows))
        if may_leave:
            allowed[np.arange(len(rows)), part.argmax(axis=1)] = True
        chosen[rows] = np.where(allowed, part if weights is None else part * weights, -1).argmax(1)
    if getattr(method, "keeps_majority", False):
        voted = majority(labels)
        chosen = np.where(voted >= 0, voted, chosen)
    rows, classes = corrected_rows(labels)
    chosen[rows] = classes
    return Resolution(labels, distributions, chosen)

"""The F1 of tags: against the truth, as probabilities expect it, and as gold rows measure it."""

from collections.abc import Sequence

import numpy as np

from partiallabel.inference.gold.measuring import Share


def f1(hits: np.ndarray, given: np.ndarray, present: np.ndarray) -> np.ndarray:
    """Return 2 hits / (given + present), which is 1 where no tag is given and none is present."""
    sizes = given + present
    return np.asarray(np.where(sizes > 0, 2 * hits / np.maximum(sizes, 1e-9), 1))


def f1_scores(chosen: np.ndarray, truth: np.ndarray) -> tuple[float, float]:
    """Return the micro-F1, and the macro-F1 over the tags that some row truly has.

    With probabilities in the place of the `truth`, these are the scores to expect.
    """
    counts = np.array([part.sum(axis=0, dtype=float) for part in (chosen * truth, chosen, truth)])
    micro, occurring = float(f1(*counts.sum(axis=1))), counts[2] >= 0.5
    return micro, float(f1(*counts)[occurring].mean()) if occurring.any() else micro


def measured_f1(
    chosen: np.ndarray,
    truth: np.ndarray,
    others: float = np.inf,
    groups: Sequence[object] | None = None,
) -> tuple[Share, Share]:
    """Return the micro-F1 and the macro-F1 that a random sample shows for `others` rows."""
    draws = np.random.default_rng(0).integers(len(truth), size=(200, len(truth)))
    low, high = np.quantile([f1_scores(chosen[d], truth[d]) for d in draws], [0.025, 0.975], axis=0)
    scores = f1_scores(chosen, truth)
    return Share(len(truth), scores[0], low[0], high[0]), Share(
        len(truth), scores[1], low[1], high[1]
    )

"""The F1 of tags: against the truth, as probabilities expect it, and as gold rows measure it."""

from collections.abc import Sequence

import numpy as np

from partiallabel.inference.gold.measuring import Share

_DRAWS = 2000  # The ends of an interval then vary by a few tenths of a point.
# The bootstrap is a little narrow on few rows, and takes the rule that gave the tags as fixed,
# though gold taught it. On the real sets, intervals without this factor held in 92% of the draws.
_WIDENING = 1.1
_LEVEL_WEIGHT = 2.0  # The tags in a sample weigh little for those that it lacks, often harder.
_BIN_EDGES = 0.02, 0.1, 0.3, 0.5, 0.7, 0.9  # Most tags are absent, so the low bins are narrow.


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
    """Return the micro-F1 and the macro-F1 that a random sample shows for `others` rows.

    The 95% intervals come from the Bayesian bootstrap (Rubin 1981) over rows, or over `groups`. A
    small sample may hold no error, so each draw adds half a hit and half an error, as Jeffreys'
    prior does. It may also lack a rare tag, so for macro-F1 each tag gets one case more, which is a
    hit with a chance that is drawn loosely about the tags' mean. The intervals are then widened by
    √(1 + rows / others), as in `Share.of`.
    """
    rows, scores = len(truth), f1_scores(chosen, truth)
    if not others:
        return Share(rows, *[scores[0]] * 3), Share(rows, *[scores[1]] * 3)
    draw = np.random.default_rng(0)
    unit = np.unique(np.array(groups) if groups else np.arange(rows), return_inverse=True)[1]
    weights = draw.exponential(size=(_DRAWS, unit.max() + 1))[:, unit]
    right, wrong = chosen & (truth > 0), chosen != truth
    hits, errors = weights @ right, weights @ wrong

    def drawn(hits: np.ndarray, errors: np.ndarray, level: np.ndarray | float) -> np.ndarray:
        hits = hits + draw.gamma(level, size=hits.shape)
        errors = errors + draw.gamma(1 - level, size=hits.shape)
        return f1(hits, hits, hits + errors)

    cases = (right | wrong).sum(axis=0)
    shares = right.sum(axis=0)[cases > 0] / cases[cases > 0]
    mean = _LEVEL_WEIGHT * (shares.sum() + 0.5) / (len(shares) + 1)
    level = draw.beta(mean + 0.5, _LEVEL_WEIGHT - mean + 0.5, (_DRAWS, 1))
    draws = (
        drawn(hits.sum(axis=1), errors.sum(axis=1), 0.5),
        drawn(hits, errors, level).mean(axis=1),
    )
    widening = _WIDENING * np.sqrt(1 + rows / others)

    def share(centre: float, draws: np.ndarray) -> Share:
        ends = centre + widening * (np.quantile(draws, [0.025, 0.975]) - centre)
        return Share(rows, centre, *np.clip(ends, [0, centre], [centre, 1]).tolist())

    return share(scores[0], draws[0]), share(float(np.median(draws[1])), draws[1])


def reliability(probabilities: np.ndarray, truth: np.ndarray) -> list[tuple[float, float, int]]:
    """Bin the pairs of a row and a tag: (mean probability, share that is present, pairs)."""
    bins = np.digitize(probabilities, _BIN_EDGES)
    return [
        (float(probabilities[cells].mean()), float(truth[cells].mean()), int(cells.sum()))
        for cells in (bins == index for index in np.unique(bins))
    ]

"""The accuracies that gold rows show, with their intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from partiallabel.data.labels import Labels

ENOUGH_ROWS = 30  # With fewer, an interval can be 35 points wide, and its middle says little.


@dataclass(frozen=True)
class Share:
    """The share of `rows` that were right, with a 95% interval."""

    rows: int
    accuracy: float
    low: float
    high: float

    @property
    def enough(self) -> bool:
        """Whether `accuracy` rests on enough rows to be quoted. Otherwise only the interval is."""
        return self.rows >= ENOUGH_ROWS or self.low == self.high

    @staticmethod
    def of(
        right: np.ndarray,
        others: float = np.inf,
        groups: Sequence[object] | None = None,
        classless: int = 0,
    ) -> "Share":
        """Return the share with Jeffreys' interval, widened by √(1 + rows / others) for other rows.

        Rows of one of `groups` are right and wrong together. With e = right − its mean, they count
        as rows / max(Σ_groups (Σ e)² / Σ e², 1) independent ones (Kish's design effect).
        `classless` is the number of further rows that were of no class. They count as wrong.
        """
        from scipy.special import betaincinv

        right = np.append(right, np.full(classless, not others))
        share, rows = float(right.mean()), float(len(right))
        if not others:
            return Share(len(right), share, share, share)
        if groups is not None and 0 < share < 1:
            units = np.unique(np.array(groups), return_inverse=True)[1]
            sums = np.bincount(np.append(units, len(units) + np.arange(classless)), right - share)
            rows /= max(float(sums @ sums) / (rows * share * (1 - share)), 1)
        low, high = betaincinv(rows * share + 0.5, rows * (1 - share) + 0.5, [0.025, 0.975])
        widening = np.sqrt(1 + len(right) / others)
        low = max(share - widening * max(share - low, 0), 0)
        high = min(share + widening * max(high - share, 0), 1)
        return Share(len(right), share, float(low), float(high))


@dataclass(frozen=True)
class Measured:
    """What the gold rows show.

    Attributes
    ----------
    labels
        The accuracy of the other rows' labels. It is 1 if there are no others.
    majority
        The accuracy of the majority vote, where there are votes.
    reliability
        (mean confidence, accuracy, rows) for bins of the gold rows.
    classifier
        The accuracy of the model, on gold rows that it did not train on.
    annotator
        The accuracy of the best annotator, on the gold rows that they answered.
    looks_random
        Whether the gold rows' labels are like those of the other rows.
    macro
        With tags, the macro-F1 of the other rows' labels. Each other `Share` is then a micro-F1,
        and `reliability` counts pairs of a row and a tag.
    """

    labels: Share
    majority: Share | None
    reliability: list[tuple[float, float, int]]
    classifier: Share | None = None
    annotator: Share | None = None
    annotator_name: str = ""
    looks_random: bool = True
    macro: Share | None = None


def best_annotator(labels: Labels, truth: np.ndarray, classless: int) -> tuple[str, Share | None]:
    """Return the annotator whose interval starts highest on these rows, which flatters them.

    The `classless` rows have lost their votes, so the annotator is given the same share of them.
    """
    from scipy.special import betaincinv

    if not ((votes := labels.votes) and votes.annotators and len(votes.row)):
        return "", None
    answers, right = (
        np.bincount(votes.annotator, votes.weight * counts).round()
        for counts in (1, votes.label == truth[votes.row])
    )
    best = np.where(answers > 0, betaincinv(right + 0.5, answers - right + 0.5, 0.025), -1).argmax()
    hits = np.arange(max(answers[best], 1)) < right[best]
    classless = round(classless * len(hits) / len(truth))
    return votes.annotators[best], Share.of(hits, classless=classless)


def reliability(
    confidence: np.ndarray, right: np.ndarray, classless: int
) -> list[tuple[float, float, int]]:
    """Bin the rows by confidence. The `classless` rows have none, and are spread evenly."""
    bins = np.array_split(np.argsort(confidence), int(np.clip(len(right) // 15, 1, 10)))
    sizes = [len(rows) + len(range(n, classless, len(bins))) for n, rows in enumerate(bins)]
    return [
        (float(confidence[rows].mean()), float(right[rows].sum() / size), size)
        for rows, size in zip(bins, sizes, strict=True)
    ]

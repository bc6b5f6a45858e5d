"""Whether the confidences hold on the gold rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, bdtrc

from partiallabel.inference.gold.measuring import Measured, Share

BY_CHANCE = 0.025  # Each test has the usual level of 5%, of which this is one side.


@dataclass(frozen=True)
class Calibration:
    """The result of comparing confidences with accuracies.

    Attributes
    ----------
    fault
        A clause that says what is wrong with the confidences, or "" if nothing was found.
    is_too_sure
        Whether that fault makes a high confidence unsafe to rely on.
    bins
        The mean confidence and the accuracy of each bin of gold rows.
    """

    fault: str
    is_too_sure: bool
    evidence: str
    bins: list[tuple[float, Share]]

    @property
    def answer(self) -> str:
        if not self.fault:
            return "Yes, as far as the checked rows can show."
        return f"{'No' if self.is_too_sure else 'They are too modest'}: {self.fault}."


def between(share: Share) -> str:
    return f"between {share.low:.0%} and {share.high:.0%}"


def calibration(measured: Measured) -> Calibration:
    """Give each bin, and all together, an exact binomial test, with Bonferroni's correction.

    With tags, a bin holds single tags of rows, with their mean probability and the share present.
    A probability that is too low then makes a row too sure of the tag's absence.
    """
    claimed, shares, sizes = map(np.array, zip(*measured.reliability, strict=True))
    right = np.round(shares * sizes).astype(int)
    bins = [
        (float(confidence), Share.of(np.arange(n) < k))
        for confidence, k, n in zip(claimed, right, sizes, strict=True)
    ]
    whole = Share.of(np.arange(sizes.sum()) < right.sum())
    mean = float(np.clip(claimed @ sizes / whole.rows, 0, 1))
    hits, rows = np.append(right, right.sum()), np.append(sizes, whole.rows)
    chance = np.append(claimed.clip(0, 1), mean)
    limit = BY_CHANCE / np.append(np.full(len(bins), len(bins)), 1)
    less, more = (any(p < limit) for p in (bdtr(hits, rows, chance), bdtrc(hits - 1, rows, chance)))
    if measured.macro:
        sides = " or ".join(["less"] * less + ["more"] * more)
        fault = sides and f"some tags are present {sides} often than their probability says"
        evidence = (
            f"The {measured.labels.rows:,} checked rows had {right.sum():,} tags, where the "
            f"probabilities expected {claimed @ sizes:,.0f}."
        )
        return Calibration(fault, less or more, evidence, bins)
    side = "less" if less else "more" if more else ""
    fault = side and f"some labels are right {side} often than their confidence says"
    evidence = (
        f"The {whole.rows:,} checked rows had a mean confidence of {mean:.0%}, and "
        f"{whole.accuracy:.0%} of them were right ({between(whole)})."
    )
    return Calibration(fault, less, evidence, bins)

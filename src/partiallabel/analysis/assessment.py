"""How good a run's labels are, and how that is known. Every statement about that starts here."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from partiallabel.analysis.caching import once
from partiallabel.analysis.ranges import accuracy_range
from partiallabel.analysis.reliability import has_second_vote
from partiallabel.analysis.rows import is_decided, is_excluded
from partiallabel.data.tallies import majority
from partiallabel.inference.gold.answers import GoldAnswers
from partiallabel.inference.gold.measuring import Measured, Share
from partiallabel.inference.outcome import Outcome
from partiallabel.inference.tags.metrics import f1_scores
from partiallabel.inference.tags.ticks import Ticks

SURE = 0.9  # The confidence from which the summary and the report call a row sure.
Basis = Literal["measured", "estimated", "not known"]


@dataclass(frozen=True)
class Assessment:
    """The accuracy of a run's labels, or with tags their micro-F1.

    Attributes
    ----------
    basis
        "measured" by enough random gold rows, "estimated" from the labels themselves, or "not
        known" where nothing in the run can contradict a label.
    rows
        The number of rows that the accuracy is about. A measured one leaves out the gold rows.
    accuracy
        The measured figure, or else the one that the confidences expect. NaN if it is not known.
    bounds
        The 95% interval of a measured accuracy, or the likely range of one estimated from votes.
    measured
        What the gold rows show, if the basis is "measured".
    """

    basis: Basis
    rows: int
    accuracy: float = np.nan
    bounds: tuple[float, float] | None = None
    measured: Measured | None = None


def usable(measured: Measured | None) -> Measured | None:
    """Return what gold rows show, unless they are too few or are no random sample."""
    return measured if measured and measured.labels.enough and measured.looks_random else None


@once
def assess(outcome: Outcome) -> Assessment:
    resolution, kept = outcome.resolution, ~is_excluded(outcome.resolution)
    if measured := usable(outcome.measured):
        share, others = measured.labels, int((kept & ~resolution.is_gold).sum())
        return Assessment("measured", others, share.accuracy, (share.low, share.high), measured)
    rows = int(kept.sum())
    if not _can_be_checked(outcome):
        return Assessment("not known", rows)
    if resolution.labels.are_tags:
        undecided = ~is_decided(resolution)
        micro, _ = f1_scores(resolution.chosen[undecided], resolution.distributions[undecided])
        return Assessment("estimated", rows, micro)
    confidence = float(resolution.confidence[kept].mean(dtype=float))
    return Assessment("estimated", rows, confidence, accuracy_range(resolution))


def _can_be_checked(outcome: Outcome) -> bool:
    """Whether the confidences rest on more than an assumption about how often labels are wrong."""
    labels, has_beliefs = outcome.resolution.labels, outcome.has_informative_beliefs
    if labels.are_tags:
        return has_beliefs or bool(Ticks(labels).asked.max() > 1)
    if labels.votes:
        return bool(has_second_vote(labels).any())
    return has_beliefs or bool((labels.sizes > 1).any())


@once
def rows_against_majority(outcome: Outcome) -> int:
    """Count the labelled rows whose label, or set of tags, is not that of the majority vote."""
    resolution, labels = outcome.resolution, outcome.resolution.labels
    voted = Ticks(labels).majority() if labels.are_tags else majority(labels)
    differs = (voted != resolution.chosen).reshape(len(labels), -1).any(axis=1)
    return int((differs & labels.answered & ~is_excluded(resolution)).sum())


@once
def measured_misses(outcome: Outcome) -> Share | None:
    """Return the measured share of the labelled rows whose true class is not a candidate."""
    resolution, assessment = outcome.resolution, assess(outcome)
    if not (assessment.measured and assessment.rows) or resolution.gold is None:
        return None
    rows = np.flatnonzero(resolution.is_gold)
    labels = GoldAnswers(resolution.labels, resolution.gold).left_out(rows)
    if not len(rows := rows[labels.sizes[rows] > 0]):
        return None
    groups = resolution.groups and [resolution.groups[row] for row in rows.tolist()]
    share = Share.of(~labels.candidates[rows, resolution.gold[rows]], assessment.rows, groups)
    return share if share.enough else None

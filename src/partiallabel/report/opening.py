"""The questions that a report and a notebook open with, for a reader who knows no statistics."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc

from partiallabel.analysis.ranges import accuracy_range
from partiallabel.analysis.rows import review_queue
from partiallabel.analysis.summary import SURE, estimate
from partiallabel.data.decisions import classless_rows
from partiallabel.data.tallies import majority
from partiallabel.errors import counted
from partiallabel.inference.gold.measuring import Measured, Share
from partiallabel.inference.outcome import Outcome

# The verdict changes at these accuracies. They were set by hand, so the figures stand beside it.
_GOOD, _POOR = 0.9, 0.75
_MOST_REVIEWED = 500  # The gain is given for at most this many rows, about an hour's work.
_BY_CHANCE = 0.025  # Each test has the usual level of 5%, of which this is one side.


@dataclass(frozen=True)
class Answer:
    """One card of the opening: a question, its answer in a few words, and the grounds for that."""

    question: str
    answer: str
    reason: str


@dataclass(frozen=True)
class Opening:
    """The top of a report: a `grade` of good, mixed, poor or unknown, and its `verdict`."""

    grade: str
    verdict: str
    answers: list[Answer]


def measurement(outcome: Outcome) -> Measured | None:
    """Return what the gold rows show, or None if they are too few for a figure."""
    return outcome.measured if outcome.measured and outcome.measured.labels.enough else None


def opening(outcome: Outcome, rows: pd.DataFrame, *, has_classifier: bool) -> Opening:
    """Answer a reader's first questions. `rows` is the content of `labels.csv`."""
    measured, labelled = measurement(outcome), rows[rows["status"] != "excluded"]
    accuracy = measured.labels.accuracy if measured else labelled["confidence"].mean()
    if not measured and (bounds := accuracy_range(outcome.resolution)):
        accuracy = bounds[1]  # Only a range that is poor throughout condemns the labels.
    if accuracy < _POOR:
        grade, verdict = "poor", "Do not use these labels as they are: too many are wrong."
    elif not (measured and measured.looks_random):
        grade, verdict = "unknown", "Check a sample of these labels before you rely on them."
    elif accuracy < _GOOD:
        grade, verdict = "mixed", "Review the doubtful labels before you use them all."
    else:
        grade, verdict = "good", "Use these labels, if your work can bear a few wrong ones."
    answers = [_wrong(outcome, labelled), _safe(measured, labelled), _gain(measured, labelled)]
    if outcome.resolution.labels.votes:
        answers.append(_against_majority(outcome))
    return Opening(grade, verdict, [*answers, *(_new_data(outcome) if has_classifier else ())])


def _between(share: Share) -> str:
    return f"between {share.low:.0%} and {share.high:.0%}"


def _wrong(outcome: Outcome, rows: pd.DataFrame) -> Answer:
    """Count the wrong labels by the gold rows, or else estimate them."""
    question, others = "How many labels are wrong?", int((rows["status"] != "gold").sum())
    labels, measured = outcome.resolution.labels, measurement(outcome)
    if not others:
        return Answer(question, "None", "A person checked every row.")
    if not measured:
        wrong = f"Perhaps {(1 - rows['confidence']).sum():,.0f} of {len(rows):,}, or more"
        if bounds := accuracy_range(outcome.resolution):
            most, least = (len(rows) * (1 - bound) for bound in bounds)
            wrong = f"Probably {least:,.0f} to {most:,.0f} of {len(rows):,}"
        elif labels.votes:
            wrong = "Not known"
        return Answer(
            question,
            wrong,
            "Nothing was measured. " + estimate(outcome).replace(" No row was checked.", ""),
        )
    share = measured.labels
    reason = (
        f"A person checked {share.rows:,} random rows, and {share.accuracy:.0%} were right. So "
        f"{others * (1 - share.high):,.0f} to {others * (1 - share.low):,.0f} of the other "
        f"{others:,} are wrong."
    )
    if classless := len(classless_rows(labels)):
        fit = counted(classless, "checked row fits", "checked rows fit")
        reason += f" {fit} no class, which counts as wrong."
    how, right = ("About", share.accuracy) if share.accuracy < 1 else ("At most", share.low)
    return Answer(question, f"{how} {others * (1 - right):,.0f} of {others:,}", reason)


def _safe(measured: Measured | None, rows: pd.DataFrame) -> Answer:
    """Name the sure rows as safe, unless the gold rows show that their confidences fail."""
    question, sure = "Which are safe to use?", rows["confidence"] >= SURE
    decided = int((sure & rows["status"].isin(["corrected", "gold"])).sum())
    only = f"Only the {decided:,} that a person decided" if decided else "None yet"
    which = f"the {counted(sure.sum(), 'row', 'rows')} with a confidence of {SURE} or more"
    if sure.sum() == decided:
        return Answer(question, only, f"No other row has a confidence of {SURE} or more.")
    bins = (
        [(right, n) for claimed, right, n in measured.reliability if claimed >= SURE]
        if measured
        else []
    )
    if not bins:
        return Answer(
            question,
            f"Probably the surest {sure.sum():,}",
            f"Those are {which}. About {(1 - rows['confidence'][sure]).sum():,.0f} of them should "
            "be wrong, but no sample of such rows was checked.",
        )
    right, checked = round(sum(share * n for share, n in bins)), sum(n for _, n in bins)
    evidence = f"Of the {checked:,} surest rows that a person checked, {right:,} were right."
    if bdtr(right, checked, SURE) < _BY_CHANCE:
        return Answer(question, only, f"Even high confidences do not hold. {evidence}")
    return Answer(question, f"The surest {sure.sum():,}", f"Those are {which}. {evidence}")


def _gain(measured: Measured | None, rows: pd.DataFrame) -> Answer:
    """Estimate a review's gain, where a look at a row fixes it with the chance 1 − confidence."""
    question, queue = "What would a review gain?", review_queue(rows)
    fixed = (1 - queue["confidence"][queue["status"] != "unlabelled"]).cumsum().to_numpy()
    if not len(fixed) or fixed[-1] < 1:
        return Answer(question, "Little", "No doubtful label is left. Any wrong ones look right.")
    half = np.searchsorted(fixed, fixed[-1] / 2) + 1
    first = int(min(np.ceil(half / 10) * 10, _MOST_REVIEWED, len(fixed)))
    gain = fixed[first - 1]
    return Answer(
        question,
        f"{'About' if measured else 'Perhaps'} {counted(gain, 'fix', 'fixes')} in "
        + counted(first, "row", "rows"),
        f"The review shows the most doubtful rows first. Deciding the first {first:,} should raise "
        f"the share of right labels by {100 * gain / len(rows):.1f} points.",
    )


def _against_majority(outcome: Outcome) -> Answer:
    """Compare the labels with the majority on the gold rows, by McNemar's exact test."""
    question, resolution = "Do they beat the majority vote?", outcome.resolution
    voted, measured = majority(resolution.labels), measurement(outcome)
    differing = int(((voted != resolution.chosen) & (voted >= 0)).sum())
    count = f"They differ from it on {counted(differing, 'row', 'rows')}."
    if not differing:
        return Answer(question, "They are the same", "Each label is its row's commonest vote.")
    if not (measured and measured.majority and resolution.unaided is not None):
        return Answer(question, "Not known", f"{count} Only a checked sample shows which is right.")
    ours, theirs = measured.labels, measured.majority
    lead = round((ours.accuracy - theirs.accuracy) * ours.rows)
    gold, answers = resolution.gold, resolution.unaided
    losses = int(((answers >= 0) & (answers != gold) & (voted == gold)).sum())
    clear = lead > 0 and bdtr(losses, 2 * losses + lead, 0.5) < 2 * _BY_CHANCE
    return Answer(
        question,
        "Yes" if clear else "Perhaps" if lead > 0 else "No sign of it",
        f"On the checked rows they were {ours.accuracy:.0%} right, and the majority "
        f"{theirs.accuracy:.0%}{'' if clear or not lead else ', which could be chance'}. {count}",
    )


def _new_data(outcome: Outcome) -> Iterator[Answer]:
    """Yield the classifier's measured accuracy, or else its estimate, if the run has either."""
    question = "How often is the model right on new data?"
    if (tested := outcome.measured and outcome.measured.classifier) and tested.enough:
        reason = f"It is {_between(tested)}, by {tested.rows:,} checked rows that it never saw."
        yield Answer(question, f"{tested.accuracy:.0%}", reason)
    elif held := outcome.held_out:
        reason = "That is its own estimate, from rows that it did not train on, and no measurement."
        yield Answer(question, f"Perhaps {held.estimated_accuracy:.0%}", reason)


def calibration(measured: Measured) -> tuple[str, list[tuple[float, Share]]]:
    """Say whether the confidences hold, and give each bin's mean confidence and accuracy.

    Each bin, and all of them together, get an exact binomial test, with Bonferroni's correction.
    """
    claimed, shares, sizes = map(np.array, zip(*measured.reliability, strict=True))
    right = np.round(shares * sizes).astype(int)
    bins = [Share.of(np.arange(n) < k) for k, n in zip(right, sizes, strict=True)]
    whole = Share.of(np.arange(sizes.sum()) < right.sum())
    mean = float(np.clip(claimed @ sizes / whole.rows, 0, 1))
    hits, rows = np.append(right, right.sum()), np.append(sizes, whole.rows)
    chance = np.append(claimed.clip(0, 1), mean)
    limit = _BY_CHANCE / np.append(np.full(len(bins), len(bins)), 1)
    answer = "Yes, as far as this many rows can show."
    if (bdtr(hits, rows, chance) < limit).any():
        answer = "No: some labels are right less often than their confidence says."
    elif (bdtrc(hits - 1, rows, chance) < limit).any():
        answer = "They are too modest: some labels are right more often than their confidence says."
    return (
        f"{answer} The {whole.rows:,} checked rows were {mean:.0%} sure on average, and "
        f"{whole.accuracy:.0%} right ({_between(whole)}).",
        list(zip(claimed.tolist(), bins, strict=True)),
    )

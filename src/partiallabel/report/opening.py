"""The questions that a report and a notebook open with, for a reader who knows no statistics."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import bdtr, bdtrc

from partiallabel.analysis.ranges import accuracy_range
from partiallabel.analysis.rows import review_queue
from partiallabel.analysis.summary import SURE, estimate
from partiallabel.analysis.tags import summary as tag_summary
from partiallabel.data.decisions import classless_rows
from partiallabel.data.tallies import majority
from partiallabel.errors import counted
from partiallabel.inference.gold.measuring import Measured, Share
from partiallabel.inference.outcome import Outcome
from partiallabel.inference.tags.ticks import Ticks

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
    resolution, labels = outcome.resolution, outcome.resolution.labels
    if measured:
        accuracy = measured.labels.accuracy
    elif labels.are_tags:  # Without an estimate, nothing condemns the labels.
        accuracy = (tag_summary.expected_f1(outcome) or [1.0])[0]
    else:  # Only a range that is poor throughout condemns the labels.
        accuracy = (accuracy_range(resolution) or [labelled["confidence"].mean()])[-1]
    if accuracy < _POOR:
        grade, verdict = "poor", "Do not use these labels as they are: too many are wrong."
    elif not (measured and measured.looks_random):
        grade, verdict = "unknown", "Check a sample of these labels before you rely on them."
    elif accuracy < _GOOD:
        grade, verdict = "mixed", "Review the doubtful labels before you use them all."
    else:
        grade, verdict = "good", "Use these labels, if your work can bear a few wrong ones."
    answers = [_f1(outcome) if labels.are_tags else _wrong(outcome, labelled)]
    answers += [_safe(outcome, labelled), _gain(outcome, labelled)]
    if labels.votes:
        answers.append((_tags_against_majority if labels.are_tags else _against_majority)(outcome))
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


def _f1(outcome: Outcome) -> Answer:
    """Give the tags' F1 by the gold rows, or else what their probabilities expect."""
    question, measured = "How good are the tags?", measurement(outcome)
    if outcome.resolution.is_gold.all():
        return Answer(question, "All are right", "A person checked every row.")
    if not (measured and measured.macro):
        reason = tag_summary.estimate(outcome).replace(" No row was checked.", "")
        expected = tag_summary.expected_f1(outcome)
        answer = f"Perhaps an F1 of {expected[0]:.0%}" if expected else "Not known"
        return Answer(question, answer, f"Nothing was measured. {reason}")
    micro, macro = measured.labels, measured.macro
    return Answer(
        question,
        f"An F1 of {micro.accuracy:.0%}",
        f"F1 is 100% if no tag is missing and none is wrong. By {micro.rows:,} random rows that a "
        f"person checked, it is {_between(micro)}. If rare tags count as much as common ones, it "
        f"is {macro.accuracy:.0%} ({_between(macro)}).",
    )


def _safe(outcome: Outcome, rows: pd.DataFrame) -> Answer:
    """Name the sure rows as safe, unless the gold rows show that their confidences fail."""
    question, sure = "Which are safe to use?", rows["confidence"] >= SURE
    decided = int((sure & rows["status"].isin(["corrected", "gold"])).sum())
    only = f"Only the {decided:,} that a person decided" if decided else "None yet"
    which = f"the {counted(sure.sum(), 'row', 'rows')} with a confidence of {SURE} or more"
    if sure.sum() == decided:
        return Answer(question, only, f"No other row has a confidence of {SURE} or more.")
    resolution, measured = outcome.resolution, measurement(outcome)
    probably = f"Probably the surest {sure.sum():,}"
    claim = (
        f"Those are {which}. About {(1 - rows['confidence'][sure]).sum():,.0f} of them should "
        + ("have a wrong or missing tag" if resolution.labels.are_tags else "be wrong")
    )
    if measured and resolution.labels.are_tags and not (gold := resolution.is_gold).all():
        # The bins are of single tags, so whole rows are tested against their mean confidence.
        assert resolution.gold is not None and resolution.unaided is not None
        exact = (resolution.unaided[gold] == resolution.gold[gold]).all(axis=1)
        expected = rows["confidence"][~gold].mean()
        evidence = (
            f"Of the checked rows, {exact.mean():.0%} had just the right tags, where the "
            f"confidences expect {expected:.0%}."
        )
        if bdtr(exact.sum(), len(exact), expected) < _BY_CHANCE:
            return Answer(question, only, f"The confidences are too high. {evidence}")
        return Answer(question, probably, f"{claim}. {evidence}")
    reliability = measured.reliability if measured else []
    if not (bins := [(right, n) for claimed, right, n in reliability if claimed >= SURE]):
        return Answer(question, probably, f"{claim}, but no sample of such rows was checked.")
    right, checked = round(sum(share * n for share, n in bins)), sum(n for _, n in bins)
    evidence = f"Of the {checked:,} surest rows that a person checked, {right:,} were right."
    if bdtr(right, checked, SURE) < _BY_CHANCE:
        return Answer(question, only, f"Even high confidences do not hold. {evidence}")
    return Answer(question, f"The surest {sure.sum():,}", f"Those are {which}. {evidence}")


def _gain(outcome: Outcome, rows: pd.DataFrame) -> Answer:
    """Estimate a review's gain, where a look at a row fixes it with the chance 1 − confidence."""
    question, queue = "What would a review gain?", review_queue(rows)
    fixed = (1 - queue["confidence"][queue["status"] != "unlabelled"]).cumsum().to_numpy()
    if not len(fixed) or fixed[-1] < 1:
        return Answer(question, "Little", "No doubtful label is left. Any wrong ones look right.")
    half = np.searchsorted(fixed, fixed[-1] / 2) + 1
    first = int(min(np.ceil(half / 10) * 10, _MOST_REVIEWED, len(fixed)))
    gain, measured = fixed[first - 1], measurement(outcome)
    right = (
        "rows with just the right tags" if outcome.resolution.labels.are_tags else "right labels"
    )
    return Answer(
        question,
        f"{'About' if measured else 'Perhaps'} {counted(gain, 'fix', 'fixes')} in "
        + counted(first, "row", "rows"),
        f"The review shows the most doubtful rows first. Deciding the first {first:,} should raise "
        f"the share of {right} by {100 * gain / len(rows):.1f} points.",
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


def _tags_against_majority(outcome: Outcome) -> Answer:
    """Compare the tags' F1 with the majority's. A lead is clear if the interval lies above that."""
    question, labels = "Do they beat the majority vote?", outcome.resolution.labels
    differs = (Ticks(labels).majority() != outcome.resolution.chosen).any(axis=1) & labels.answered
    count = f"They differ from it on {counted(differs.sum(), 'row', 'rows')}."
    if not differs.any():
        return Answer(question, "They are the same", "Each row has the tags that most ticked.")
    if not ((measured := measurement(outcome)) and measured.majority):
        return Answer(question, "Not known", f"{count} Only a checked sample shows which is right.")
    ours, theirs = measured.labels, measured.majority.accuracy
    return Answer(
        question,
        "Yes" if ours.low > theirs else "Perhaps" if ours.accuracy > theirs else "No sign of it",
        f"On the checked rows their F1 was {ours.accuracy:.0%}, and the majority's {theirs:.0%}"
        f"{', which could be chance' if ours.low <= theirs <= ours.high else ''}. {count}",
    )


def _new_data(outcome: Outcome) -> Iterator[Answer]:
    """Yield the classifier's measured accuracy, or else its estimate, if the run has either."""
    question = "How often is the model right on new data?"
    if outcome.resolution.labels.are_tags:
        question = "What is the model's F1 on new data?"
    if (tested := outcome.measured and outcome.measured.classifier) and tested.enough:
        reason = f"It is {_between(tested)}, by {tested.rows:,} checked rows that it never saw."
        yield Answer(question, f"{tested.accuracy:.0%}", reason)
    elif held := outcome.held_out:
        reason = "That is its own estimate, from rows that it did not train on, and no measurement."
        yield Answer(question, f"Perhaps {held.estimated_accuracy:.0%}", reason)


def calibration(
    measured: Measured, *, are_tags: bool = False
) -> tuple[str, list[tuple[float, Share]]]:
    """Say whether the confidences hold, and give each bin's mean confidence and accuracy.

    Each bin, and all of them together, get an exact binomial test, with Bonferroni's correction.
    With tags, a bin holds single tags of rows, with their mean probability and the share present.
    """
    claimed, shares, sizes = map(np.array, zip(*measured.reliability, strict=True))
    right = np.round(shares * sizes).astype(int)
    bins = [Share.of(np.arange(n) < k) for k, n in zip(right, sizes, strict=True)]
    whole = Share.of(np.arange(sizes.sum()) < right.sum())
    mean = float(np.clip(claimed @ sizes / whole.rows, 0, 1))
    hits, rows = np.append(right, right.sum()), np.append(sizes, whole.rows)
    chance = np.append(claimed.clip(0, 1), mean)
    limit = _BY_CHANCE / np.append(np.full(len(bins), len(bins)), 1)
    less, more = bdtr(hits, rows, chance) < limit, bdtrc(hits - 1, rows, chance) < limit
    answer = "Yes, as far as this many rows can show."
    evidence = (
        f"The {whole.rows:,} checked rows were {mean:.0%} sure on average, and "
        f"{whole.accuracy:.0%} right ({_between(whole)})."
    )
    if are_tags:
        evidence = (
            f"The {measured.labels.rows:,} checked rows had {right.sum():,} tags, where the "
            f"probabilities expected {claimed @ sizes:,.0f}."
        )
        if sides := " or ".join(
            word for word, off in (("less", less), ("more", more)) if off.any()
        ):
            answer = f"No: some tags are present {sides} often than their probability says."
    elif less.any():
        answer = "No: some labels are right less often than their confidence says."
    elif more.any():
        answer = "They are too modest: some labels are right more often than their confidence says."
    return f"{answer} {evidence}", list(zip(claimed.tolist(), bins, strict=True))

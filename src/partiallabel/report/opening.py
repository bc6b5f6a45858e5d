"""The questions that a report and a notebook open with, for a reader who knows no statistics."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import bdtr

from partiallabel.analysis.assessment import SURE, Basis, assess, rows_against_majority
from partiallabel.analysis.rows import DECIDED, review_queue
from partiallabel.analysis.summary import on_the_labels, tested_classifier
from partiallabel.analysis.tags.summary import on_the_tags
from partiallabel.data.decisions import classless_rows
from partiallabel.data.tallies import majority
from partiallabel.errors import counted
from partiallabel.inference.gold.measuring import Measured, Share
from partiallabel.inference.outcome import Outcome
from partiallabel.report.calibration import BY_CHANCE, between, calibration

# The verdict changes at these accuracies. They were set by hand, so the figures stand beside it.
_GOOD, _POOR = 0.9, 0.75
_MOST_REVIEWED = 500  # The gain is given for at most this many rows, about an hour's work.


@dataclass(frozen=True)
class Answer:
    """One card of the opening: an answer in a few words, how it is known, and its grounds."""

    answer: str
    basis: Basis | None
    reason: str


@dataclass(frozen=True)
class Opening:
    """A `grade` of good, mixed, poor or unknown, its `verdict`, and each question's answer."""

    grade: str
    verdict: str
    answers: dict[str, Answer]


def _not_known(reason: str) -> Answer:
    return Answer("Not known", None, reason)


def opening(outcome: Outcome, rows: pd.DataFrame, *, has_classifier: bool) -> Opening:
    """Answer a reader's first questions. `rows` is the content of `labels.csv`."""
    assessment, labels = assess(outcome), outcome.resolution.labels
    rows, accuracy = rows[rows["status"] != "excluded"], assessment.accuracy
    if assessment.bounds and not assessment.measured:
        accuracy = assessment.bounds[1]  # Only a range that is poor throughout condemns the labels.
    if accuracy < _POOR:
        how = "are wrong" if assessment.measured else "are probably wrong"
        grade, verdict = "poor", f"Do not use these labels as they are: too many {how}."
    elif not assessment.measured:
        grade, verdict = "unknown", "Check a sample of these labels before you rely on them."
    elif accuracy < _GOOD:
        grade, verdict = "mixed", "Review the doubtful labels before you use them all."
    else:
        grade, verdict = "good", "Use these labels, if your work can bear a few wrong ones."
    if labels.are_tags:
        answers = {"How good are the tags?": _f1(outcome)}
    else:
        answers = {"How many labels are wrong?": _wrong(outcome)}
    answers["Which are safe to use?"] = _safe(outcome, rows)
    answers["What would a review gain?"] = _gain(outcome, rows)
    if labels.votes:
        answers["Do they beat the majority vote?"] = _against_majority(outcome)
    return Opening(grade, verdict, answers | dict(_new_data(outcome) if has_classifier else ()))


def _unmeasured(outcome: Outcome) -> str:
    sentences = (on_the_tags if outcome.resolution.labels.are_tags else on_the_labels)(outcome)
    return f"Nothing was measured. {next(sentences)}" if outcome.measured else next(sentences)


def _wrong(outcome: Outcome) -> Answer:
    """Count the wrong labels by the gold rows, or else estimate them."""
    assessment = assess(outcome)
    rows, wrong = assessment.rows, assessment.rows * (1 - assessment.accuracy)
    if outcome.resolution.is_gold.all() or not rows:
        return Answer("None", "measured", "A person checked every row.")
    most, least = (rows * (1 - bound) for bound in assessment.bounds or (0, 1))
    if not assessment.measured:
        reason = _unmeasured(outcome)
        if assessment.basis == "not known":
            return _not_known(reason)
        if assessment.bounds:
            return Answer(f"Probably {least:,.0f} to {most:,.0f} of {rows:,}", "estimated", reason)
        return Answer(f"Perhaps {wrong:,.0f} of {rows:,}, or more", "estimated", reason)
    reason = (
        f"A person checked {assessment.measured.labels.rows:,} random rows, and "
        f"{assessment.accuracy:.0%} were right. So {least:,.0f} to {most:,.0f} of the other "
        f"{rows:,} are wrong."
    )
    if classless := len(classless_rows(outcome.resolution.labels)):
        fit = counted(classless, "checked row fits", "checked rows fit")
        reason += f" {fit} no class, which counts as wrong."
    count = f"About {wrong:,.0f}" if wrong else f"At most {most:,.0f}"
    return Answer(f"{count} of {rows:,}", "measured", reason)


def _f1(outcome: Outcome) -> Answer:
    """Give the tags' F1 by the gold rows, or else the limit that their probabilities expect."""
    assessment, meaning = assess(outcome), "F1 is 100% if no tag is missing and none is wrong."
    if outcome.resolution.is_gold.all():
        return Answer("All are right", "measured", "A person checked every row.")
    if not ((measured := assessment.measured) and (macro := measured.macro)):
        reason = _unmeasured(outcome)
        if assessment.basis == "not known":
            return _not_known(reason)
        return Answer(f"An F1 of at most {assessment.accuracy:.0%}", "estimated", reason)
    return Answer(
        f"An F1 of {assessment.accuracy:.0%}",
        "measured",
        f"{meaning} On {measured.labels.rows:,} random rows that a person checked, the F1 is "
        f"{between(measured.labels)}. If rare tags count as much as common ones, the F1 is "
        f"{macro.accuracy:.0%} ({between(macro)}).",
    )


def _safe(outcome: Outcome, rows: pd.DataFrame) -> Answer:
    """Name the sure rows as safe only if the gold rows show that such rows are right."""
    assessment, is_sure = assess(outcome), rows["confidence"] >= SURE
    decided, sure = int((is_sure & rows["status"].isin(DECIDED)).sum()), int(is_sure.sum())
    have = f"{counted(sure, 'row has', 'rows have')} a confidence of {SURE:.0%} or more"
    only = f"Only the {decided:,} that a person decided" if decided else "None yet"
    if decided == len(rows):
        return Answer("All of them", None, "A person decided every row.")
    if assessment.basis == "not known":
        return _not_known("Nothing checks one label against another, so no row stands out as safe.")
    if sure == decided:
        other = "other row" if decided else "row"
        return Answer(only, "estimated", f"No {other} has a confidence of {SURE:.0%} or more.")
    if not (measured := assessment.measured):
        return _not_known(
            f"{have}, and such rows are the likeliest to be right. But confidences can be far too "
            "high, and only a random sample shows whether they hold."
        )
    if (check := calibration(measured)).is_too_sure:
        return Answer("The confidences cannot tell", "measured", f"{have}, but {check.fault}.")
    if outcome.resolution.labels.are_tags:
        return _safe_tags(outcome, rows, sure, have)
    if not (bins := [(right, n) for claimed, right, n in measured.reliability if claimed >= SURE]):
        return _not_known(f"{have}, but too few such rows were checked.")
    right, checked = round(sum(share * n for share, n in bins)), sum(n for _, n in bins)
    share = Share.of(np.arange(checked) < right)
    evidence = (
        f"{have}. Of the {checked:,} surest rows that a person checked, {right:,} were right. So "
        f"{between(share)} of such rows are right."
    )
    if share.accuracy >= SURE:
        return Answer(f"The surest {sure:,}", "measured", evidence)
    if share.high < SURE:
        return Answer("The confidences cannot tell", "measured", evidence)
    return _not_known(f"{evidence} Checking more rows would settle the question.")


def _safe_tags(outcome: Outcome, rows: pd.DataFrame, sure: int, have: str) -> Answer:
    """Test whole rows against their mean confidence, since the calibration is of single tags."""
    resolution, gold = outcome.resolution, outcome.resolution.is_gold
    assert resolution.gold is not None and resolution.unaided is not None
    exact = (resolution.unaided[gold] == resolution.gold[gold]).all(axis=1)
    expected = rows["confidence"][rows["status"] != "gold"].mean()
    evidence = (
        f"{have}. Of all checked rows, {exact.mean():.0%} had exactly the right tags, and their "
        f"confidences predicted {expected:.0%}."
    )
    if bdtr(exact.sum(), len(exact), expected) < BY_CHANCE:
        return Answer("The confidences cannot tell", "measured", evidence)
    return Answer(f"Probably the surest {sure:,}", "estimated", evidence)


def _gain(outcome: Outcome, rows: pd.DataFrame) -> Answer:
    """Estimate a review's gain, where a look at a row fixes it with the chance 1 − confidence."""
    assessment, queue = assess(outcome), review_queue(rows)
    fixed = (1 - queue["confidence"][queue["status"] != "unlabelled"]).cumsum().to_numpy()
    if not len(fixed):
        return Answer("Nothing", None, "A person decided every labelled row.")
    if assessment.basis == "not known":
        return _not_known("The run cannot tell how many labels a review would change.")
    are_tags = outcome.resolution.labels.are_tags
    if (measured := assessment.measured) and not are_tags:
        # A review cannot fix more labels than the first answer calls wrong.
        wrong = assessment.rows * (1 - assessment.accuracy or 1 - measured.labels.low)
        fixed = fixed * wrong / max(fixed[-1], wrong)
    if fixed[-1] < 1:
        return _not_known(
            "No label looks doubtful, so a review would find wrong ones only by luck."
        )
    half = np.searchsorted(fixed, fixed[-1] / 2) + 1
    first = int(min(np.ceil(half / 10) * 10, _MOST_REVIEWED, len(fixed)))
    gain, right = fixed[first - 1], "exactly right rows" if are_tags else "right labels"
    return Answer(
        f"{'About' if measured else 'Perhaps'} {counted(gain, 'fix', 'fixes')} in "
        + counted(first, "row", "rows"),
        "estimated",
        f"The review shows the most doubtful rows first. By their confidences, deciding the first "
        f"{first:,} should raise the share of {right} by {100 * gain / len(rows):.1f} points.",
    )


def _against_majority(outcome: Outcome) -> Answer:
    """Compare the labels with the majority vote on the gold rows."""
    differing, measured = rows_against_majority(outcome), assess(outcome).measured
    count = f"They differ from the majority vote on {counted(differing, 'row', 'rows')}."
    if not differing:
        return Answer("They are the same", None, "Each label is what most of its row's votes say.")
    if not (measured and measured.majority):
        return _not_known(f"{count} Only a random sample can show which is right more often.")
    ours, theirs = measured.labels.accuracy, measured.majority.accuracy
    score = "an F1" if measured.macro else "an accuracy"
    answer = "Yes" if ours > theirs else "No"
    return Answer(
        answer if _is_clear(outcome, measured) else "Too close to tell",
        "measured",
        f"On the checked rows, the labels had {score} of {ours:.0%}, and the majority vote had "
        f"{theirs:.0%}. {count}",
    )


def _is_clear(outcome: Outcome, measured: Measured) -> bool:
    """Test the difference from the majority: by McNemar's exact test, or the F1's interval."""
    resolution, ours, theirs = outcome.resolution, measured.labels, measured.majority
    assert theirs is not None and resolution.unaided is not None
    if resolution.labels.are_tags:
        return not ours.low <= theirs.accuracy <= ours.high
    gold, answers, voted = resolution.gold, resolution.unaided, majority(resolution.labels)
    losses = int(((answers >= 0) & (answers != gold) & (voted == gold)).sum())
    wins = max(losses + round((ours.accuracy - theirs.accuracy) * ours.rows), 0)
    return wins != losses and bdtr(min(wins, losses), wins + losses, 0.5) < 2 * BY_CHANCE


def _new_data(outcome: Outcome) -> Iterator[tuple[str, Answer]]:
    """Yield the classifier's measured accuracy, or else its estimate, if the run has either."""
    question = "How often is the model right on new data?"
    if outcome.resolution.labels.are_tags:
        question = "What is the model's F1 on new data?"
    if tested := tested_classifier(outcome):
        reason = (
            f"The model was tested on {tested.rows:,} checked rows that it did not train on. Its "
            f"true score is probably {between(tested)}."
        )
        yield question, Answer(f"{tested.accuracy:.0%}", "measured", reason)
    elif held := outcome.held_out:
        reason = (
            f"The model was compared with the labels of {held.rows:,} rows that it did not train "
            "on. A mistake that the model and the labels share counts as right."
        )
        yield question, Answer(f"Perhaps {held.estimated_accuracy:.0%}", "estimated", reason)

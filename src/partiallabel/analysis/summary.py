"""A result in plain sentences."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.sparse import coo_array

from partiallabel.analysis.annotators import annotator_quality
from partiallabel.analysis.flags import COPIED
from partiallabel.analysis.ranges import accuracy_range
from partiallabel.analysis.reliability import has_second_vote, krippendorff_alpha
from partiallabel.analysis.rows import applied_corrections, is_excluded, is_suspect
from partiallabel.analysis.worth import smallest_panel
from partiallabel.data.labels import Labels
from partiallabel.data.tallies import majority
from partiallabel.errors import counted, listing
from partiallabel.inference.constants import ASSUMED_SKILL
from partiallabel.inference.gold.answers import GoldAnswers
from partiallabel.inference.gold.measuring import ENOUGH_ROWS, Measured, Share
from partiallabel.inference.infer import HeldOut
from partiallabel.inference.outcome import Outcome, TrialScore
from partiallabel.inference.resolution import Resolution, miss_rate
from partiallabel.support.chunks import row_chunks

SURE = 0.9  # The confidence from which the summary and the report call a row sure.
AUDIT = "For a measured figure, label random rows with `partiallabel review RUN --audit 50`."


def findings(outcome: Outcome, trials: Sequence[TrialScore]) -> list[str]:
    resolution = outcome.resolution
    confidence = resolution.confidence[~is_excluded(resolution)]
    sure = (
        f"{counted((confidence >= SURE).sum(), 'row is', 'rows are')} at least {SURE:.0%} sure, "
        f"and {counted((confidence < 0.5).sum(), 'is', 'are')} less than 50% sure."
    )
    measured = outcome.measured
    if measured and measured.labels.enough:
        sentences = [*_on_the_gold(measured, resolution), sure]
    else:
        sentences = [
            f"{estimate(outcome)} {sure}",
            AUDIT,
        ]
    if resolution.gold is not None:
        sentences += on_repeated_gold(GoldAnswers(resolution.labels, resolution.gold).sources)
    if suspects := int(is_suspect(resolution).sum()):
        sentences.append(
            f"{counted(suspects, 'row keeps', 'rows keep')} a given label that the model doubts. "
            "Such rows have the status suspect, and come first in the review."
        )
    sentences += on_the_decisions(resolution)
    if held := outcome.held_out:
        tested = bool(measured and measured.classifier and measured.classifier.enough)
        sentences += _on_the_classifier(
            held, resolution.labels, trained=bool(trials), tested=tested
        )
    sentences += on_the_trials(trials)
    if order := resolution.labels.order:
        sentences.append(
            f"The classes are a scale from {listing(order[:1])} to {listing(order[-1:])}, and "
            "`score` is a row's expected place on it."
        )
    return [*sentences, *_on_the_votes(outcome), *_on_the_sets(resolution)]


def on_repeated_gold(sources: Sequence[str]) -> Iterator[str]:
    if sources:
        yield (
            f"The answers of {' and '.join(sources[:10])} repeat the gold, on more of its rows "
            "than of the others. The gold rows were scored without that help."
        )


def on_the_decisions(resolution: Resolution) -> Iterator[str]:
    if corrected := applied_corrections(resolution):
        yield f"{counted(corrected, 'correction was', 'corrections were')} applied."
    if final := len(resolution.labels.decisions.adjudicated):
        yield f"{counted(final, 'row has', 'rows have')} the adjudicator's answer."
    if gone := is_excluded(resolution).sum():
        yield f"{counted(gone, 'row is', 'rows are')} excluded, as of none of the classes."


def on_the_trials(trials: Sequence[TrialScore]) -> Iterator[str]:
    if len(trials) > 1:
        chosen = " + ".join(repr(trial.name) for trial in trials if trial.chosen)
        yield (
            f"Of {len(trials)} trials, auto chose {chosen}, which best predicted the labels of "
            "rows that were held out."
        )


def interval(share: Share) -> str:
    return f"95% interval {share.low:.0%} to {share.high:.0%}"


def _on_the_gold(measured: Measured, resolution: Resolution) -> Iterator[str]:
    share, voted = measured.labels, measured.majority
    others = len(resolution.chosen) - share.rows
    if others:
        yield (
            f"Measured on {share.rows:,} gold rows, {share.accuracy:.0%} of the resolved labels "
            f"are right on the other {counted(others, 'row', 'rows')} ({interval(share)})."
            + (f" The majority vote has {voted.accuracy:.0%} ({interval(voted)})." if voted else "")
        )
        if best := measured.annotator:
            yield (
                f"The best single annotator, {listing([measured.annotator_name])}, has "
                f"{best.accuracy:.0%} on {counted(best.rows, 'gold row', 'gold rows')} "
                f"({interval(best)}). Being picked on them flatters that figure."
            )
    else:
        yield "Every row is gold, so every label is one that a person checked."
    if (tested := measured.classifier) and tested.enough:
        yield (
            f"On new data, the model is right for {tested.accuracy:.0%} ({interval(tested)}), by "
            f"{tested.rows:,} gold rows that it did not train on."
        )


def estimate(outcome: Outcome) -> str:
    """Say how many labels may be right where too few rows were checked, and on what grounds."""
    resolution, why = outcome.resolution, "No row was checked."
    if share := outcome.measured and outcome.measured.labels:
        why = (
            f"{counted(share.rows, 'gold row is', 'gold rows are')} too few to measure by, and "
            f"only place the accuracy between {share.low:.0%} and {share.high:.0%}."
        )
    if bounds := accuracy_range(resolution):
        return (
            f"Between {bounds[0]:.0%} and {bounds[1]:.0%} of the labels are probably "
            f"right. {why} The range is wide because votes do not show the mistakes that all share."
        )
    if resolution.labels.votes and not has_second_vote(resolution.labels).any():
        return f"No row has two votes, so there is no estimate of how many labels are right. {why}"
    return (
        f"An estimated {resolution.confidence[~is_excluded(resolution)].mean():.0%} of the "
        f"labels are right. {why} The estimate {_assumption(resolution.labels)}."
    )


def _assumption(labels: Labels) -> str:
    if labels.votes:
        return "assumes that annotators mostly err independently: shared mistakes do not show"
    return "assumes that the labels make no mistake that a classifier can learn"


def _on_the_classifier(
    held: HeldOut, labels: Labels, *, trained: bool, tested: bool
) -> Iterator[str]:
    if not held.informative:
        source = "features" if trained else "probabilities"
        left = "only break ties between votes" if labels.votes else "only choose within each set"
        yield (
            f"The {source} say little or nothing about the labels: on {held.rows:,} held-out rows "
            f"they did not clearly beat the classes' frequencies. So they overrule no label, and "
            f"{left}."
        )
    if trained and not tested:
        yield (
            f"On new data, the accuracy is estimated at {held.estimated_accuracy:.0%}, which "
            f"{_assumption(labels)}. It comes from {held.rows:,} rows that were held out of "
            f"training, where {held.covering_rate:.1%} of the predictions were candidates."
        )


def _on_the_votes(outcome: Outcome) -> Iterator[str]:
    resolution, model = outcome.resolution, outcome.label_model
    labels = resolution.labels
    if (votes := labels.votes) is None or model is None:
        return
    differing = ((majority(labels) != resolution.chosen) & (labels.sizes > 0)).sum()
    yield f"{counted(differing, 'label differs', 'labels differ')} from the majority vote."
    if not np.isnan((alpha := krippendorff_alpha(labels)).value):
        kind = "ordinal" if labels.order else "nominal"
        yield (
            f"Krippendorff's {kind} alpha is {alpha.value:.2f} (95% interval {alpha.low:.2f} to "
            f"{alpha.high:.2f}): 1 is full agreement, and 0 is chance."
        )
    checked = outcome.held_out and outcome.held_out.informative
    if not (has_second_vote(labels).any() or checked or outcome.measured):
        yield (
            "The annotators cannot be judged either, and the confidences only assume that "
            f"{1 - ASSUMED_SKILL:.0%} of the votes are guesses."
        )
    yield from _on_the_annotators(outcome)
    if names := [votes.annotators[who] for who in np.flatnonzero(model.dependence > COPIED)]:
        yield (
            f"The annotators {listing(names)} agree far more than their accuracy explains. They "
            "may copy or share a source, so their votes count for less than independent ones."
        )


def _on_the_annotators(outcome: Outcome) -> Iterator[str]:
    table = annotator_quality(outcome)
    flagged = table[table["flags"].str.match("one class|random|often wrong")]
    named = [
        f"{listing([one['annotator']])} ({one['flags'].partition(';')[0]}: about "
        f"{one['accuracy']:.0%} right on {one['answers']:,} answers)"
        for one in flagged[:3].to_dict("records")
    ]
    if named:
        yield (
            f"{counted(len(flagged), 'annotator is', 'annotators are')} flagged in annotators.csv, "
            f"starting with {', '.join(named)}."
        )
    for flag, side in (("harsh", "lower"), ("lenient", "higher")):
        if names := listing(table["annotator"][table["flags"].str.endswith(flag)]):
            yield f"These raters are {flag}, and rate {side} than the others do: {names}."
    if len(dropped := table[table["advice"] == "drop"]):
        yield (
            f"The advice in annotators.csv is to drop {listing(dropped['annotator'])}. That saves "
            f"{dropped['answers'].sum() / table['answers'].sum():.0%} of the votes, and the labels "
            "hardly change when they are resolved without them."
        )
    measured = outcome.measured
    if len(table) > 1 and measured and measured.labels.enough and measured.looks_random:
        yield _on_the_panel(outcome, len(table))
    elif len(table) > 1 and measured and outcome.resolution.labels.prices:
        why = "are no random sample" if measured.labels.enough else f"are under {ENOUGH_ROWS}"
        yield f"The prices were not used to find the cheapest panel, since the gold rows {why}."


def _on_the_panel(outcome: Outcome, annotators: int) -> str:
    panel, priced = smallest_panel(outcome), bool(outcome.resolution.labels.prices)
    if panel is None or len(panel.annotators) == annotators:
        return "No small panel of these annotators was found that does as well as all of them."
    return (
        f"The {'cheapest' if priced else 'smallest'} panel found to do as well as all "
        f"{annotators:,} annotators is {listing(panel.annotators, len(panel.annotators))}, for "
        f"{panel.cost:.0%} of the {'cost' if priced else 'votes'}. That is an estimate from the "
        "gold rows, and the panel needs them too."
    )


def _on_the_sets(resolution: Resolution) -> Iterator[str]:
    labels = resolution.labels
    if not labels.votes and (missed := miss_rate(resolution.distributions, labels)) >= 0.005:
        inside = labels.candidates[np.arange(len(labels)), resolution.chosen]
        left = ((labels.sizes > 0) & ~inside).sum()
        yield f"An estimated {missed:.1%} of the sets miss the truth." + (
            f" {counted(left, 'row was', 'rows were')} resolved outside." if left else ""
        )


def confused_pairs(resolution: Resolution, most: int = 12) -> list[tuple[str, str, float]]:
    """Return pairs of classes, with the expected rows that have one but belong to the other."""
    classes = resolution.labels.classes
    total = coo_array((len(classes), len(classes))).tocsr()
    for rows in row_chunks(*resolution.distributions.shape):
        part = resolution.distributions[rows]
        row, other = np.nonzero(part > 0.01)
        label = resolution.chosen[rows][row]
        pair = np.minimum(label, other), np.maximum(label, other)
        total += coo_array((part[row, other] * (label != other), pair), total.shape)
    pairs = total.tocoo()
    order = [i for i in np.argsort(-pairs.data)[:most] if pairs.data[i] >= 0.5]
    return [(classes[pairs.row[i]], classes[pairs.col[i]], float(pairs.data[i])) for i in order]

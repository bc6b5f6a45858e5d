"""A result in plain sentences. The command prints them, and the report's sections reuse them."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from partiallabel.analysis.annotators import annotator_quality
from partiallabel.analysis.assessment import (
    SURE,
    assess,
    measured_misses,
    rows_against_majority,
    usable,
)
from partiallabel.analysis.caching import once
from partiallabel.analysis.flags import POOR
from partiallabel.analysis.reliability import has_second_vote, krippendorff_alpha
from partiallabel.analysis.rows import applied_corrections, is_excluded, is_suspect
from partiallabel.analysis.worth import smallest_panel
from partiallabel.data.labels import Labels
from partiallabel.errors import counted, listing
from partiallabel.inference.constants import ASSUMED_SKILL
from partiallabel.inference.gold.answers import GoldAnswers
from partiallabel.inference.gold.measuring import ENOUGH_ROWS, Share
from partiallabel.inference.outcome import Outcome, TrialScore
from partiallabel.inference.resolution import miss_rate

_LEARNERS = {
    "kernel": "kernel ridge regression",
    "trees": "a forest of randomised trees",
    "mixture": "a Gaussian mixture",
    "knn": "nearest neighbours",
    "em": "a neural network",
    "em, light": "a briefly trained neural network",
    "em, linear": "a linear model",
    "em, noisy sets": "a neural network that allows for wrong candidate sets",
    "pico": "a neural network trained with PiCO",
}
_FEWEST_MISSES = 0.005  # A smaller estimated share of sets that miss the truth is not mentioned.


def findings(outcome: Outcome, trials: Sequence[TrialScore]) -> list[str]:
    """Return what was made, how good it is, and what else the run found."""
    resolution, labels = outcome.resolution, outcome.resolution.labels
    sentences = [*on_the_model(trials), *on_the_labels(outcome)]
    if outcome.held_out and not outcome.held_out.informative:
        source = "features" if trials else "probabilities"
        left = "break ties between votes" if labels.votes else "choose among a row's candidates"
        sentences.append(
            f"The {source} say little or nothing about the labels: on {outcome.held_out.rows:,} "
            "held-out rows, they predicted the labels no better than the sizes of the classes do. "
            f"So the {source} overrule no label, and are used only to {left}."
        )
    sentences += on_new_data(outcome) if trials or tested_classifier(outcome) else ()
    sentences += _on_the_confidences(outcome)
    if resolution.gold is not None:
        sentences += on_repeated_gold(GoldAnswers(labels, resolution.gold).sources)
    if suspects := int(is_suspect(resolution).sum()):
        sentences.append(
            f"{counted(suspects, 'row keeps', 'rows keep')} a given label that the model doubts. "
            "Such rows have the status suspect, and come first in the review."
        )
    sentences += on_the_decisions(outcome)
    if order := labels.order:
        sentences.append(
            f"The classes are a scale from {listing(order[:1])} to {listing(order[-1:])}, and "
            "the column `score` in labels.csv is a row's expected place on that scale."
        )
    return [*sentences, *on_missed_truths(outcome), *_on_the_votes(outcome)]


def learner_in_words(name: str) -> str:
    return _LEARNERS.get(name, f"the method {name}")


def on_the_model(trials: Sequence[TrialScore]) -> Iterator[str]:
    if not (chosen := sorted((t for t in trials if t.chosen), key=lambda t: -t.share)):
        return
    words = [learner_in_words(trial.name) for trial in chosen]
    if len(chosen) > 1 and (total := sum(trial.share for trial in chosen)):
        words = [f"{w} ({t.share / total:.0%})" for w, t in zip(words, chosen, strict=True)]
    model = f"an ensemble of {', '.join(words[:-1])} and {words[-1]}" if words[1:] else words[0]
    search = f", chosen from {len(trials)} learners by cross-validation" if len(trials) > 1 else ""
    yield f"Model: {model}{search}."


def interval(share: Share) -> str:
    return f"95% interval {share.low:.0%} to {share.high:.0%}"


def why_not_measured(outcome: Outcome) -> str:
    if not outcome.measured:
        return "No row was checked by a person."
    share, score = outcome.measured.labels, "micro-F1" if outcome.measured.macro else "accuracy"
    if not outcome.measured.looks_random:
        return (
            f"The {counted(share.rows, 'gold row is', 'gold rows are')} not a random sample, so "
            f"their {score} of {share.accuracy:.0%} says little about the other rows."
        )
    return (
        f"{counted(share.rows, 'gold row is', 'gold rows are')} too few to measure the {score}, "
        f"which could lie anywhere from {share.low:.0%} to {share.high:.0%}."
    )


def on_the_labels(outcome: Outcome) -> Iterator[str]:
    """Yield how many labels are right, and whether that was measured."""
    assessment, labels = assess(outcome), outcome.resolution.labels
    if not (measured := assessment.measured):
        yield f"{_estimate(outcome)} {why_not_measured(outcome)}"
    elif not assessment.rows:
        yield "Every row is gold, so every label is one that a person checked."
    else:
        share, voted = measured.labels, measured.majority
        yield (
            f"Measured on {share.rows:,} gold rows, {share.accuracy:.0%} of the labels of the "
            f"other {counted(assessment.rows, 'row', 'rows')} are right ({interval(share)})."
        )
        if voted:
            yield f"The majority vote is right on {voted.accuracy:.0%} ({interval(voted)})."
        if labels.votes and (best := measured.annotator):
            yield (
                f"The best single annotator, {listing([measured.annotator_name])}, was right on "
                f"{best.accuracy * best.rows:,.0f} of {counted(best.rows, 'gold row', 'gold rows')}"
                ". Expect less on other rows, since whoever comes first was probably also lucky."
            )


def _estimate(outcome: Outcome) -> str:
    assessment, labels = assess(outcome), outcome.resolution.labels
    if assessment.basis == "not known":
        cause = "No row has two votes" if labels.votes else "Nothing can contradict a row's label"
        return f"{cause}, so there is no estimate of how many labels are right."
    if bounds := assessment.bounds:
        return (
            f"Between {bounds[0]:.0%} and {bounds[1]:.0%} of the labels are probably right. That "
            "is an estimate, and a wide one, because votes do not show the mistakes that all "
            "annotators share. If most of them are misled together, the truth can be lower still."
        )
    assumption = _assumption(labels)
    if not (labels.votes or outcome.has_informative_beliefs):
        assumption = "assumes that each row's candidates include its true class"
    return f"An estimated {assessment.accuracy:.0%} of the labels are right. That {assumption}."


def _assumption(labels: Labels) -> str:
    if labels.votes:
        return "assumes that annotators seldom make the same mistake"
    return "assumes that the given labels have no systematic mistake that the model has learnt"


def _on_the_confidences(outcome: Outcome) -> Iterator[str]:
    resolution = outcome.resolution
    if assess(outcome).basis != "not known":
        confidence = resolution.confidence[~is_excluded(resolution)]
        yield (
            f"{counted((confidence >= SURE).sum(), 'row has', 'rows have')} a confidence of "
            f"{SURE:.0%} or more, and {counted((confidence < 0.5).sum(), 'is', 'are')} below 50%."
        )
    elif resolution.labels.votes and not (outcome.has_informative_beliefs or outcome.measured):
        yield (
            "The annotators cannot be judged either. The confidences rest on the assumption that "
            f"{1 - ASSUMED_SKILL:.0%} of the votes are guesses."
        )


def tested_classifier(outcome: Outcome) -> Share | None:
    """Return the classifier's measured accuracy, or with tags its micro-F1."""
    tested = (measured := assess(outcome).measured) and measured.classifier
    return tested if tested and tested.enough else None


def on_new_data(outcome: Outcome) -> Iterator[str]:
    labels = outcome.resolution.labels
    score = "micro-F1" if labels.are_tags else "accuracy"
    if tested := tested_classifier(outcome):
        yield (
            f"On new data, the model's {score} is {tested.accuracy:.0%} ({interval(tested)}), "
            f"measured on {tested.rows:,} gold rows that it did not train on."
        )
    elif held := outcome.held_out:
        yield (
            f"On new data, the model's {score} is estimated at {held.estimated_accuracy:.0%}, by "
            f"cross-validation on {held.rows:,} rows. The estimate {_assumption(labels)}."
        )


def on_repeated_gold(sources: Sequence[str]) -> Iterator[str]:
    if sources:
        yield (
            f"The answers of {' and '.join(sources[:10])} seem to be the source of the gold: they "
            "agree with the gold, and cover the gold rows more than the other rows. So those "
            "answers were left out when the gold rows were scored."
        )


def on_the_decisions(outcome: Outcome) -> Iterator[str]:
    resolution = outcome.resolution
    if corrected := applied_corrections(resolution):
        yield f"{counted(corrected, 'correction was', 'corrections were')} applied."
    if final := len(resolution.labels.decisions.adjudicated):
        yield f"{counted(final, 'row has', 'rows have')} the adjudicator's answer."
    if gone := is_excluded(resolution).sum():
        yield f"{counted(gone, 'row fits', 'rows fit')} no class, and got the status excluded."


def on_missed_truths(outcome: Outcome) -> Iterator[str]:
    """Yield how many rows have a true class that is not among their candidates, if any do."""
    resolution, labels = outcome.resolution, outcome.resolution.labels
    if share := measured_misses(outcome):
        if share.accuracy:
            yield (
                f"Measured on {share.rows:,} gold rows, {share.accuracy:.0%} of the rows have a "
                f"true class that nobody gave them ({interval(share)})."
            )
    elif outcome.has_informative_beliefs and not labels.votes:
        if (missed := miss_rate(resolution.distributions, labels)) >= _FEWEST_MISSES:
            inside = labels.candidates[np.arange(len(labels)), resolution.chosen]
            left = ((labels.sizes > 0) & ~inside).sum()
            moved = f" {counted(left, 'row', 'rows')} got a label that is not a candidate."
            estimate = f"An estimated {missed:.1%} of the candidate sets miss the true class."
            yield estimate + (moved if left else "")


def _on_the_votes(outcome: Outcome) -> Iterator[str]:
    labels = outcome.resolution.labels
    if labels.votes is None or outcome.label_model is None:
        return
    differing = counted(rows_against_majority(outcome), "label differs", "labels differ")
    yield f"{differing} from the majority vote."
    yield from on_agreement(labels)
    if has_second_vote(labels).any() or outcome.has_informative_beliefs or outcome.measured:
        yield from _on_the_flags(outcome)
        yield from on_dropping(outcome)
        yield from on_the_panel(outcome)


def on_agreement(labels: Labels) -> Iterator[str]:
    if not np.isnan((alpha := krippendorff_alpha(labels)).value):
        kind = "ordinal" if labels.order else "nominal"
        yield (
            f"The annotators' agreement is {alpha.value:.2f} (Krippendorff's {kind} alpha, 95% "
            f"interval {alpha.low:.2f} to {alpha.high:.2f}), where 1 is full agreement and 0 is "
            "chance."
        )


def _on_the_flags(outcome: Outcome) -> Iterator[str]:
    table = annotator_quality(outcome)
    flags = table["flags"].astype(str)
    poor = table[flags.str.startswith(POOR)]
    if named := [
        f"{listing([one['annotator']])} ({one['flags'].partition(';')[0]}: an estimated "
        f"{one['accuracy']:.0%} of {one['answers']:,} answers are right)"
        for one in poor[:3].to_dict("records")
    ]:
        yield (
            f"{counted(len(poor), 'annotator is', 'annotators are')} flagged for poor answers in "
            f"annotators.csv{', among them' if len(poor) > 3 else ':'} {', '.join(named)}."
        )
    for flag, side in (("harsh", "lower"), ("lenient", "higher")):
        if names := listing(table["annotator"][flags.str.contains(f"(?:^|; ){flag}$")]):
            yield f"Flagged as {flag}, for rating {side} than the others do: {names}."
    yield from on_copies(table["annotator"], flags)


def on_copies(annotators: pd.Series, flags: pd.Series) -> Iterator[str]:
    if names := listing(annotators[flags.str.contains("(?:^|; )copies ")]):
        yield (
            f"Flagged for making the same mistakes as another annotator: {names}. One may copy the "
            "other, or both may use the same source."
        )
    if names := listing(annotators[flags.str.contains("(?:^|; )matches ")]):
        yield (
            f"Flagged for giving nearly the same answers as another annotator: {names}. The run "
            "cannot tell whether they share a source, or are simply both right."
        )


def on_dropping(outcome: Outcome) -> Iterator[str]:
    table = annotator_quality(outcome)
    if len(dropped := table[table["advice"] == "drop"]):
        yield (
            f"The advice in annotators.csv is to drop {listing(dropped['annotator'])}. That saves "
            f"{dropped['answers'].sum() / table['answers'].sum():.0%} of the votes, and the labels "
            "hardly changed when they were resolved again without those votes."
        )


@once
def on_the_panel(outcome: Outcome) -> list[str]:
    """Name the few annotators who would do as well as all. That needs random gold rows."""
    annotators, prices = len(annotator_quality(outcome)), outcome.resolution.labels.prices
    if annotators < 2 or not (measured := outcome.measured):
        return []
    if not usable(measured):
        unused = (
            "The prices were not used. Finding the cheapest panel of annotators needs at least "
            f"{ENOUGH_ROWS} gold rows that were picked at random."
        )
        return [unused] if prices else []
    panel = smallest_panel(outcome)
    if panel is None or len(panel.annotators) == annotators:
        return ["No small panel, or subset, of the annotators does as well as all together."]
    return [
        f"The {'cheapest' if prices else 'smallest'} panel found to do as well as all "
        f"{annotators:,} annotators is {listing(panel.annotators, len(panel.annotators))}, for "
        f"{panel.cost:.0%} of the {'cost' if prices else 'votes'}. That is an estimate, which can "
        "be a few points too hopeful, so check a random sample of the panel's labels."
    ]

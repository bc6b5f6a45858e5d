"""A result with tags in plain sentences, and what should worry its user."""

from collections.abc import Iterator, Sequence

import numpy as np

from partiallabel.analysis.cautions import CHECK, general_cautions
from partiallabel.analysis.rows import is_decided
from partiallabel.analysis.summary import (
    AUDIT,
    interval,
    on_repeated_gold,
    on_the_decisions,
    on_the_trials,
)
from partiallabel.analysis.tags.tables import annotator_quality
from partiallabel.errors import counted, listing
from partiallabel.inference.outcome import Outcome, TrialScore
from partiallabel.inference.resolution import TagResolution
from partiallabel.inference.tags.gold import TagGoldAnswers
from partiallabel.inference.tags.metrics import f1_scores
from partiallabel.inference.tags.ticks import Ticks

_GUESSING = 0.1  # The kappa under which the answers about a tag are next to guesses.
_FEWEST_TICKS = 20  # With fewer, a tag's kappa says little.


def findings(outcome: Outcome, trials: Sequence[TrialScore]) -> list[str]:
    resolution, measured = outcome.resolution, outcome.measured
    assert isinstance(resolution, TagResolution)
    if measured and measured.labels.enough:
        sentences = list(_on_the_gold(outcome))
    else:
        sentences = [estimate(outcome), AUDIT]
    sizes, thresholds = resolution.chosen.sum(axis=1), resolution.thresholds
    span = " to ".join(dict.fromkeys(f"{end:.0%}" for end in (min(thresholds), max(thresholds))))
    reason = ", which makes the expected F1 highest. --threshold sets another"
    sentences.append(
        f"A row has {sizes.mean():.1f} tags on average, and "
        f"{counted((sizes == 0).sum(), 'row has', 'rows have')} none. A tag is given from a "
        f"probability of {span}{'' if resolution.labels.threshold else reason}."
    )
    if resolution.gold is not None:
        sentences += on_repeated_gold(TagGoldAnswers(resolution.labels, resolution.gold).sources)
    sentences += [*on_the_decisions(resolution), *_on_the_classifier(outcome)]
    return [*sentences, *on_the_trials(trials), *_on_the_votes(outcome)]


def expected_f1(outcome: Outcome) -> tuple[float, float] | None:
    """Return the micro-F1 and macro-F1 that the probabilities expect on the undecided rows.

    The result is None where neither a second answer nor a classifier can check any answer.
    """
    resolution, held = outcome.resolution, outcome.held_out
    if not (held and held.informative) and Ticks(resolution.labels).asked.max() < 2:
        return None
    rows = ~is_decided(resolution)
    return f1_scores(resolution.chosen[rows], resolution.distributions[rows])


def estimate(outcome: Outcome) -> str:
    """Say what F1 the probabilities expect where too few rows were checked, and on what grounds."""
    why = "No row was checked."
    if share := outcome.measured and outcome.measured.labels:
        why = (
            f"{counted(share.rows, 'gold row is', 'gold rows are')} too few to measure by, and "
            f"only place the micro-F1 between {share.low:.0%} and {share.high:.0%}."
        )
    if not (scores := expected_f1(outcome)):
        return f"No row has two answers, so there is no estimate of how many tags are right. {why}"
    micro, macro = scores
    return (
        f"The probabilities expect a micro-F1 of {micro:.0%} and a macro-F1 of {macro:.0%}. {why} "
        "The true figures are often much lower, because labels do not show the mistakes that all "
        "of them share."
    )


def _on_the_gold(outcome: Outcome) -> Iterator[str]:
    measured = outcome.measured
    assert measured is not None
    assert measured.macro is not None
    micro, macro, voted = measured.labels, measured.macro, measured.majority
    if others := len(outcome.resolution.chosen) - micro.rows:
        yield (
            f"Measured on {micro.rows:,} gold rows, the tags of the other "
            f"{counted(others, 'row', 'rows')} have a micro-F1 of {micro.accuracy:.0%} "
            f"({interval(micro)}) and a macro-F1 of {macro.accuracy:.0%} ({interval(macro)})."
        )
        if voted:
            yield f"The majority vote has a micro-F1 of {voted.accuracy:.0%} ({interval(voted)})."
    else:
        yield "Every row is gold, so every label is one that a person checked."


def _on_the_classifier(outcome: Outcome) -> Iterator[str]:
    held, tested = outcome.held_out, outcome.measured and outcome.measured.classifier
    if held and not held.informative:
        yield (
            f"The features say little or nothing about the tags: on {held.rows:,} held-out rows "
            "they did not clearly beat the tags' frequencies."
        )
    if tested and tested.enough:
        yield (
            f"On new data, the model has a micro-F1 of {tested.accuracy:.0%} ({interval(tested)}), "
            f"by {tested.rows:,} gold rows that it did not train on."
        )
    elif held:
        yield (
            f"On new data, the micro-F1 is estimated at {held.estimated_accuracy:.0%}. That comes "
            f"from {held.rows:,} rows that were held out of training, and takes their resolved "
            "probabilities to be right."
        )


def _on_the_votes(outcome: Outcome) -> Iterator[str]:
    chosen, labels = outcome.resolution.chosen, outcome.resolution.labels
    voted = Ticks(labels).majority()
    added, dropped = (chosen & ~voted)[labels.answered].sum(), (voted & ~chosen).sum()
    yield (
        f"Compared with {'the majority vote' if labels.votes else 'the candidates'}, "
        f"{counted(added, 'tag was', 'tags were')} added and {dropped:,} dropped."
    )
    flagged = annotator_quality(outcome).query("flags != ''")
    if named := [f"{listing([one.annotator])} ({one.flags})" for one in flagged[:3].itertuples()]:
        yield (
            f"{counted(len(flagged), 'annotator is', 'annotators are')} flagged in annotators.csv, "
            f"starting with {', '.join(named)}."
        )


def cautions(outcome: Outcome, *, has_classifier: bool) -> list[str]:
    labels, warnings = outcome.resolution.labels, []
    ticks, names = Ticks(labels), np.array(labels.classes, object)
    if not ((gold := outcome.measured) and gold.labels.enough and gold.looks_random):
        guessed = (ticks.kappa() < _GUESSING) & (ticks.ticked.sum(axis=0) >= _FEWEST_TICKS)
        if guessed.any():
            warnings.append(
                f"The answers about {listing(names[guessed])} agree little more than guesses "
                f"would. {CHECK}"
            )
        if not (labels.votes or has_classifier):
            warnings.append(
                "Lists of candidate tags cannot show by themselves which tags are wrong. Give the "
                "examples to `partiallabel fit --tags`, or add --gold."
            )
    if len(unused := names[~outcome.resolution.chosen.any(axis=0)]):
        warnings.append(
            f"No row was given {listing(unused)}. If such rows exist, correct a few, or lower "
            "--threshold."
        )
    return [*warnings, *general_cautions(outcome, has_classifier=has_classifier)]

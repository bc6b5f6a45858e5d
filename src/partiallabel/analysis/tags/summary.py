"""A result with tags in plain sentences, and what should worry its user."""

from collections.abc import Iterator, Sequence

import numpy as np

from partiallabel.analysis.assessment import assess, usable
from partiallabel.analysis.cautions import CHECK, general_cautions
from partiallabel.analysis.summary import (
    interval,
    on_copies,
    on_new_data,
    on_repeated_gold,
    on_the_decisions,
    on_the_model,
    why_not_measured,
)
from partiallabel.analysis.tags.tables import annotator_quality
from partiallabel.errors import counted, listing
from partiallabel.inference.outcome import Outcome, TrialScore
from partiallabel.inference.resolution import TagResolution
from partiallabel.inference.tags.gold import TagGoldAnswers
from partiallabel.inference.tags.ticks import Ticks

_GUESSING = 0.1  # The kappa under which the answers about a tag are next to guesses.
_FEWEST_TICKS = 20  # With fewer, a tag's kappa says little.


def findings(outcome: Outcome, trials: Sequence[TrialScore]) -> list[str]:
    """Return what was made, how good it is, and what else the run found."""
    resolution = outcome.resolution
    assert isinstance(resolution, TagResolution)
    sentences = [*on_the_model(trials), *on_the_tags(outcome)]
    if (held := outcome.held_out) and not held.informative:
        sentences.append(
            f"The features say little or nothing about the tags: on {held.rows:,} held-out rows, "
            "they predicted the tags no better than each tag's overall frequency does."
        )
    sentences += on_new_data(outcome)
    sizes, thresholds = resolution.chosen.sum(axis=1), resolution.thresholds
    span = " to ".join(dict.fromkeys(f"{end:.0%}" for end in (min(thresholds), max(thresholds))))
    reason = ", chosen to make the expected F1 highest. You can set your own with --threshold"
    sentences.append(
        f"A row has {sizes.mean():.1f} tags on average, and "
        f"{counted((sizes == 0).sum(), 'row has', 'rows have')} none. A row gets a tag if its "
        f"probability reaches {span}{'' if resolution.labels.threshold else reason}."
    )
    if resolution.gold is not None:
        sentences += on_repeated_gold(TagGoldAnswers(resolution.labels, resolution.gold).sources)
    return [*sentences, *on_the_decisions(outcome), *_on_the_votes(outcome)]


def on_the_tags(outcome: Outcome) -> Iterator[str]:
    """Yield how good the tags are, and whether that was measured."""
    assessment = assess(outcome)
    if assessment.basis == "not known":
        yield (
            "No row has two answers, so there is no estimate of how many tags are right. "
            + why_not_measured(outcome)
        )
    elif not (measured := assessment.measured):
        yield (
            f"The tags have an estimated micro-F1 of {assessment.accuracy:.0%}. Take that as "
            "an upper limit: the true figure is often 10 to 20 points lower, because answers do "
            f"not show the mistakes that all annotators share. {why_not_measured(outcome)}"
        )
    elif not assessment.rows:
        yield "Every row is gold, so every label is one that a person checked."
    else:
        micro, macro = measured.labels, measured.macro
        assert macro is not None
        yield (
            f"Measured on {micro.rows:,} gold rows, the tags of the other "
            f"{counted(assessment.rows, 'row', 'rows')} have a micro-F1 of {micro.accuracy:.0%} "
            f"({interval(micro)}) and a macro-F1 of {macro.accuracy:.0%} ({interval(macro)})."
        )
        if voted := measured.majority:
            yield f"The majority vote has a micro-F1 of {voted.accuracy:.0%} ({interval(voted)})."


def _on_the_votes(outcome: Outcome) -> Iterator[str]:
    chosen, labels = outcome.resolution.chosen, outcome.resolution.labels
    voted = Ticks(labels).majority()
    added, dropped = (chosen & ~voted)[labels.answered].sum(), (voted & ~chosen).sum()
    yield (
        f"Compared with {'the majority vote' if labels.votes else 'the candidates'}, "
        f"{counted(added, 'tag was', 'tags were')} added and {dropped:,} dropped."
    )
    table = annotator_quality(outcome)
    flags = table["flags"].astype(str)
    flagged = table[(flags != "") & ~flags.str.startswith("matches ")]
    if named := [f"{listing([one.annotator])} ({one.flags})" for one in flagged[:3].itertuples()]:
        yield (
            f"{counted(len(flagged), 'annotator is', 'annotators are')} flagged for poor answers "
            f"in annotators.csv{', among them' if len(flagged) > 3 else ':'} {', '.join(named)}."
        )
    yield from on_copies(table["annotator"], flags)


def cautions(outcome: Outcome, *, has_classifier: bool) -> list[str]:
    labels, warnings = outcome.resolution.labels, []
    ticks, names = Ticks(labels), np.array(labels.classes, object)
    if not usable(outcome.measured):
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
            f"No row was given {listing(unused)}. If such rows exist, tag a few of them with "
            "--corrections, or lower --threshold."
        )
    return [*warnings, *general_cautions(outcome, has_classifier=has_classifier)]

"""What should worry the user of a result. Each function gives the warnings of one kind."""

from collections.abc import Iterator

import numpy as np

from partiallabel.analysis.assessment import usable
from partiallabel.analysis.flags import COPIED
from partiallabel.analysis.rows import corrections_against_gold
from partiallabel.data.tallies import majority
from partiallabel.errors import listing
from partiallabel.inference.outcome import Outcome
from partiallabel.inference.resolution import Resolution
from partiallabel.inference.ties import find_ties

_FAR = 0.15  # The share of rows that may leave the majority without a warning.
_FAR_IF_ALONE = 0.03  # The same for rows with one label, which only features can overrule.
_COLLAPSED = 0.6  # The share of the rows from which one class may have swallowed the others.
_GUESSING = 0.25  # The skill under which even a crowd's best annotators are next to guessing.
_ECHO = 0.98  # Honest probabilities hardly ever agree with more of the labels than this.
_CLEAR_TIE = 0.2  # A tie that spreads less of its probability is not worth a warning.
_IDENTICAL = 0.97  # The Cohen's kappa from which two annotators give the same answers.
CHECK = "Check some rows with `partiallabel review RUN` before you rely on these labels."


def cautions(outcome: Outcome, *, has_classifier: bool) -> list[str]:
    resolution = outcome.resolution
    warnings = [*_dependence(outcome), *_ties(outcome)]
    # Enough gold rows show whether leaving the votes was right.
    if not usable(outcome.measured):
        warnings[:0] = [
            *_departures(resolution),
            *_lost_classes(resolution),
            *_collapse(resolution),
        ]
        warnings += [*_chance_annotators(outcome), *_one_sided_draws(resolution)]
    return [*warnings, *general_cautions(outcome, has_classifier=has_classifier)]


def general_cautions(outcome: Outcome, *, has_classifier: bool) -> list[str]:
    """Return the warnings about gold and beliefs, which are the same for classes and for tags."""
    resolution, warnings = outcome.resolution, []
    if ids := [resolution.labels.ids[row] for row in corrections_against_gold(resolution)]:
        warnings.append(
            f"The corrections of {listing(ids)} contradict the gold, and were not applied. If the "
            "corrections are right, change the gold file."
        )
    if not has_classifier:
        warnings += _echo(outcome)
    if outcome.measured and not outcome.measured.looks_random:
        warnings.append(
            "The gold rows are not a random sample: their labels differ from those of the other "
            "rows. Each gold row keeps its gold answer, but together they cannot measure the other "
            "labels, and hardly improve them. Check random rows with "
            "`partiallabel review RUN --audit 50`."
        )
    if has_classifier and not (outcome.held_out or outcome.measured):
        warnings.append(
            "No rows were held out from training, so the confidences are not calibrated, and may "
            "be far too high."
        )
    return warnings


def overruled(resolution: Resolution) -> np.ndarray:
    """Mark the rows whose label has fewer votes than another class, unless a person decided."""
    labels, rows = resolution.labels, np.arange(len(resolution.chosen))
    counts = labels.counts()
    fewer = counts[rows, resolution.chosen] < counts.max(axis=1).toarray().ravel() - 1e-9
    fewer &= True if resolution.gold is None else resolution.gold < 0
    return fewer if labels.corrections is None else fewer & (labels.corrections < 0)


def _departures(resolution: Resolution) -> Iterator[str]:
    labels = resolution.labels
    share = overruled(resolution).sum() / max((labels.sizes > 0).sum(), 1)
    if share > _FAR and not labels.order:  # On a scale, the middle often has no majority.
        what = "go against the majority vote" if labels.votes else "are outside their candidates"
        why = "many annotators are careless" if labels.votes else "that many labels are wrong"
        yield f"{share:.0%} of the resolved labels {what}. That is right only if {why}. {CHECK}"
    votes = labels.votes
    alone = np.bincount(votes.row, votes.weight, len(labels)) < 1.5 if votes else labels.sizes > 0
    count = int((overruled(resolution) & alone).sum())
    if count >= 3 and count > _FAR_IF_ALONE * (labels.sizes > 0).sum():
        yield (
            f"The classifier overruled {count:,} rows that have only one vote or candidate set, "
            "because very similar rows have other labels. If similar rows can really belong to "
            "different classes, the given labels were right, and the run's estimates are too "
            f"high. {CHECK}"
        )


def _lost_classes(resolution: Resolution) -> Iterator[str]:
    labels = resolution.labels
    names, clear = np.array(labels.classes, dtype=object), majority(labels)
    counts = labels.counts()
    # A class wins a row by having more than half of its votes, or by being its only candidate.
    won = clear[counts.max(axis=1).toarray().ravel() > counts.sum(axis=1) / 2 + 1e-9]
    wins, kept = (np.bincount(each, minlength=len(names)) for each in (won, resolution.chosen))
    lost = (kept < wins / 4) & ((kept == 0) | (wins >= 8))
    for index in np.flatnonzero(lost)[np.argsort(-wins[lost])][:10]:
        yield (
            f"The class {listing([names[index]])} won the majority vote on {wins[index]:,} of the "
            f"rows, but is the final label of only {kept[index]:,}. {CHECK}"
        )
    if len(unused := names[(kept == 0) & (wins == 0)]):
        yield (
            f"No row was resolved to {listing(unused)}. If such rows exist, give a few of them "
            "their true class with --corrections, or fit with --balance."
        )


def _collapse(resolution: Resolution) -> Iterator[str]:
    labels, counts = resolution.labels, np.bincount(resolution.chosen)
    top, labelled = int(counts.argmax()), labels.sizes > 0
    given = labels.counts()[labelled]
    shares = given.multiply(1 / given.sum(axis=1)[:, None]).sum(axis=0)
    if counts[top] / len(labels) > max(_COLLAPSED, 2 * shares[top] / max(labelled.sum(), 1)):
        yield (
            f"The result may have collapsed into one class: {counts[top] / len(labels):.0%} of the "
            f"rows were resolved to {labels.classes[top]!r}, far more than that class's share of "
            f"the given labels. {CHECK}"
        )


def _one_sided_draws(resolution: Resolution) -> Iterator[str]:
    """Warn if one class wins most ties, since a common class and a habit look the same."""
    labels = resolution.labels
    counts = labels.counts()
    most = counts.max(axis=1).toarray().ravel()
    rows = np.repeat(np.arange(len(labels)), labels.sizes)
    drawn = np.bincount(rows, counts.data == most[rows], len(labels)) > 1
    share = drawn.sum() / max((labels.sizes > 0).sum(), 1)
    if labels.votes and share > _FAR and drawn.sum() >= 20:
        won = np.bincount(resolution.chosen[drawn])
        if won.max() > 0.5 * drawn.sum() * (1 + 1 / len(labels.classes)):
            yield (
                f"The votes are tied on {share:.0%} of the rows, and most of those went to "
                f"{labels.classes[won.argmax()]!r}. That is wrong if an annotator gives that class "
                "from habit. One more vote on the tied rows would show which."
            )


def _chance_annotators(outcome: Outcome) -> Iterator[str]:
    resolution, model = outcome.resolution, outcome.label_model
    if (votes := resolution.labels.votes) is None or model is None:
        return
    answers = np.bincount(votes.annotator, votes.weight, len(model.skill))
    agreeing = votes.weight * (resolution.chosen[votes.row] == votes.label)
    right = np.bincount(votes.annotator, agreeing, len(model.skill))
    judged, below = answers >= 5, right <= answers / len(resolution.labels.classes)
    if votes.annotators and (judged & below).sum() * 2 > judged.sum():
        yield (
            f"{(judged & below).sum():,} of {judged.sum():,} annotators agree with the final "
            f"labels no more than chance would. The result rests on the few others. {CHECK}"
        )
    elif np.quantile(model.skill[answers > 0], 0.9) < _GUESSING:
        yield f"The votes agree little more than guesses would. {CHECK}"


def _dependence(outcome: Outcome) -> Iterator[str]:
    votes, model = outcome.resolution.labels.votes, outcome.label_model
    if votes is None or model is None:
        return
    identical = np.flatnonzero((model.agreement > _IDENTICAL) & (model.dependence <= COPIED))
    if names := listing(votes.annotators[index] for index in identical):
        yield (
            f"The answers of {names} are nearly identical to another annotator's. If they share "
            "a source, the confidences are too high."
        )


def _echo(outcome: Outcome) -> Iterator[str]:
    if not (beliefs := outcome.beliefs):
        return
    voted = majority(outcome.resolution.labels)[beliefs.rows]
    same = (beliefs.logits.argmax(axis=1) == voted)[voted >= 0]
    if len(same) >= 30 and same.mean() > _ECHO:
        yield (
            f"The probabilities repeat {same.mean():.0%} of the labels. If they come from a model "
            "that trained on these rows, they confirm nothing and the confidences are too high. "
            "Give --probabilities from cross-validation instead."
        )


def _ties(outcome: Outcome) -> Iterator[str]:
    labels = outcome.resolution.labels
    ties = [
        (group, share)
        for group, share in zip(*find_ties(labels), strict=True)
        if share > _CLEAR_TIE
    ]
    if ties and outcome.used_names:
        names = listing(dict.fromkeys(labels.classes[i] for group, _ in ties for i in group))
        yield (
            f"The classes {names} nearly always come with the same other candidates, so the labels "
            "cannot tell them apart. The run chose among them by comparing the examples with the "
            "classes' names, and cannot check those choices. Give a few rows of each class their "
            "true class with --corrections."
        )
        return
    for group, share in ties[:10]:
        names = listing(labels.classes[index] for index in group)
        how = "always" if share == 1 else "nearly always"
        yield (
            f"The classes {names} {how} appear together, so the labels cannot tell them apart, and "
            "a row's probability is split among them. Give a few rows of each class their true "
            "class with --corrections."
        )

"""What is refused, or warned of, before any training starts."""

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.data.table import Table
from partiallabel.data.tallies import corrected_rows, majority
from partiallabel.errors import InputError, listing
from partiallabel.features import FEATURISERS
from partiallabel.learners.base import Learner
from partiallabel.support.install import require_backbones, require_torch
from partiallabel.support.machine import available_memory
from partiallabel.support.settings import Request

_BYTES_PER_CELL = 12  # Targets, candidate mask, distributions, and a copy while they are saved.
_BYTES_PER_COLUMN = 2000  # A backbone's vector for an image or a text takes about this much.
_LEAST_WEIGHT = 1e-12  # A smaller share of the largest weight could round to zero in float32.

# A column gives the label away if its values name a candidate of nearly every row, or mostly the
# majority's vote, unless one class alone does nearly as well.
_LEAK_COVERS, _LEAK_AGREES, _COMMON_CLASS = 0.98, 0.85, 0.9
_FEWEST_ROWS, _FEWEST_PER_VALUE = 20, 4  # With fewer rows, a column could do that by chance.
_SAMPLED_ROWS = 5000  # This bounds the time of the check.


def _named_classes(labels: Labels) -> np.ndarray:
    decided = corrected_rows(labels)[1]
    return np.union1d(
        labels.candidates.indices, decided.nonzero()[-1] if labels.are_tags else decided
    )


def check_install(examples: Table, request: Request) -> None:
    """Refuse the columns and the encoder that need packages which are not installed."""
    for name, column_type in examples.schema.items():
        if FEATURISERS[column_type].embeds:
            others = len(examples.schema) > 1
            alternative = "leave that column out (--ignore)" if others else ""
            require_backbones(f"The {column_type} column {name!r}", alternative)
    if request.own_encoder:
        require_torch("Your own --encoder")


def check_labels(labels: Labels) -> None:
    """Refuse labels that name fewer than two classes, or no tag."""
    named = _named_classes(labels)
    if labels.are_tags:
        if len(named):
            return
        raise InputError("No answer has a tag. Check the label column (--label-column).")
    if labels.votes and len(named) == 1:
        if len(labels.classes) > 1:  # Rules that flag one class, with the other class listed.
            return
        raise InputError(
            f"The votes name only one class, {listing(labels.classes)}, and at least two are "
            "needed. If these are rules that flag that class or abstain, name the other class too, "
            f"as in --classes {labels.classes[0]},other. Otherwise check the label column "
            "(--label-column) and how candidates are separated (--separator)."
        )
    if len(named) < 2:
        names = listing(labels.classes[index] for index in named)
        raise InputError(
            f"The labels name {f'only one class, {names}' if names else 'no class'}, and at least "
            "two are needed. Check the label column (--label-column) and how candidates are "
            "separated (--separator)."
        )


def check_tag_request(request: Request, learner: Learner | None) -> None:
    """Refuse the methods and the options that work only with one class a row."""
    for flag, is_given, remedy in (
        ("--balance", request.balance, "Leave it out: rare tags get lower thresholds anyway."),
        ("--recipe", request.recipe, "Leave it out."),
        ("--describe", request.descriptions, "Leave it out."),
        ("--fine-tune", request.fine_tune, "Leave it out to learn from the backbone's features."),
    ):
        if is_given:
            raise InputError(f"{flag} works only with one class a row, not with tags. {remedy}")
    if learner and not learner.learns_tags:
        raise InputError(
            f"The method {learner.method_name!r} works only with one class a row. For tags, use "
            "'auto', 'em', 'kernel' or 'trees'."
        )


def weighted_rows(
    labels: Labels, sample_weight: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Return the rows of positive weight, and their weights with a mean of 1, or None if equal."""
    if sample_weight is None:
        return np.arange(len(labels)), None
    if sample_weight.shape != (len(labels),):
        raise InputError(
            f"sample_weight has the shape {sample_weight.shape}. Give one number for each of the "
            f"{len(labels):,} rows."
        )
    if len(invalid := np.flatnonzero(~np.isfinite(sample_weight) | (sample_weight < 0))):
        raise InputError(
            f"sample_weight is {sample_weight[invalid[0]]} at position {invalid[0]}. Give each row "
            "a finite weight of at least zero."
        )
    if not sample_weight.any():
        raise InputError("Every sample_weight is zero. Give some rows a weight above zero.")
    rows = np.flatnonzero(sample_weight)
    needed = min(len(_named_classes(labels)), 1 if labels.are_tags else 2)
    if len(_named_classes(labels.take(rows))) < needed:
        raise InputError(
            "The rows with a sample_weight above zero name at most one class, and at least two are "
            "needed. Give the rows of another class some weight."
        )
    weights = (sample_weight[rows] / sample_weight.max()).clip(_LEAST_WEIGHT)
    return rows, None if (weights == 1).all() else (weights / weights.mean()).astype(np.float32)


def check_memory(labels: Labels, table: Table | None = None) -> None:
    """Refuse a fit that would not fit in the free memory."""
    per_cell = _BYTES_PER_CELL + 8 * (labels.votes is not None)
    embedded = len(table["text"].names) + len(table.images) if table else 0
    needed = len(labels) * (len(labels.classes) * per_cell + embedded * _BYTES_PER_COLUMN)
    if votes := labels.votes:  # The annotators' counts and guesses, in a few copies.
        annotators = max(len(votes.annotators), 1)
        pairs = min(len(votes.row), annotators * len(labels.classes))
        needed += len(labels.classes) * (16 * pairs + 32 * annotators)
    if needed > (room := available_memory()):
        raise InputError(
            f"{len(labels):,} rows with {len(labels.classes):,} classes need about "
            f"{needed / 1e9:.1f} GB of memory, and {room / 1e9:.1f} GB is free. Fit on fewer rows "
            "and predict the rest, or merge classes."
        )


def leaking_columns(table: Table, labels: Labels) -> list[str]:
    """Return a warning for each column that by itself nearly always names a candidate."""
    if labels.are_tags:
        return _columns_of_tags(table, labels)
    rows = np.flatnonzero((labels.sizes > 0) & (labels.sizes < len(labels.classes)))
    rows = rows[:: len(rows) // _SAMPLED_ROWS + 1]
    if len(rows) < _FEWEST_ROWS:
        return []
    sample = labels.take(rows)
    sets = sample.candidates.astype(np.int32)
    by_chance, voted = sets.sum(axis=0).max() / len(rows), majority(sample)
    warnings = []
    for name, values in (*table["number"].items(), *table["category"].items()):
        levels, level = np.unique(values[rows], return_inverse=True)
        if not 1 < len(levels) <= min(len(rows) / _FEWEST_PER_VALUE, 2 * len(labels.classes)):
            continue
        covered = sum(sets[level == index].sum(axis=0).max() for index in range(len(levels)))
        agreeing = sum(np.bincount(voted[level == index]).max() for index in range(len(levels)))
        # Votes can miss the truth, so for them agreement with the majority is enough.
        if by_chance < _COMMON_CLASS and (
            covered > _LEAK_COVERS * len(rows)
            or (agreeing > _LEAK_AGREES * len(rows) and labels.votes)
        ):
            warnings.append(
                f"The column {name!r} alone predicts the labels of {covered / len(rows):.0%} of "
                f"rows. If it was derived from the label, leave it out with --ignore {name!r}."
            )
    return warnings


def _columns_of_tags(table: Table, labels: Labels) -> list[str]:
    """Return a warning for each column of two values that nearly always agrees with one tag."""
    rows = np.flatnonzero(labels.answered)
    rows = rows[:: len(rows) // _SAMPLED_ROWS + 1]
    listed, warnings = labels.candidates[rows].toarray(), []
    rarer = np.minimum(listed.sum(axis=0), (~listed).sum(axis=0))
    for name, values in (*table["number"].items(), *table["category"].items()):
        levels, level = np.unique(values[rows], return_inverse=True)
        if len(levels) == 2:
            differing = (listed != level[:, None]).sum(axis=0)
            errors = np.minimum(differing, len(rows) - differing)
            repeated = (rarer >= _FEWEST_ROWS) & (errors < (1 - _LEAK_COVERS) * rarer)
            warnings += [
                f"The column {name!r} alone predicts the tag {labels.classes[tag]!r}. If it was "
                f"derived from the label, leave it out with --ignore {name!r}."
                for tag in np.flatnonzero(repeated)[:1]
            ]
    return warnings

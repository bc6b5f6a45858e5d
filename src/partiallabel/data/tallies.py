"""What follows from `Labels` by counting: the sets to train on, the majority, a description."""

from collections import defaultdict
from dataclasses import replace
from itertools import pairwise

import numpy as np

from partiallabel.data.labels import Labels, TagAnswers
from partiallabel.errors import counted


def undecided(labels: Labels, count: int | None = None) -> np.ndarray:
    """Return gold or corrections that decide no row, for the labels' rows or for `count` rows."""
    count = len(labels) if count is None else count
    if labels.are_tags:
        return np.full((count, len(labels.classes)), -1, np.int8)
    return np.full(count, -1)


def decided_rows(decisions: np.ndarray) -> np.ndarray:
    """Return the rows that gold or corrections decide, whether as a class or as a row of tags."""
    return np.flatnonzero((decisions if decisions.ndim == 1 else decisions[:, :1]) >= 0)


def corrected_rows(labels: Labels) -> tuple[np.ndarray, np.ndarray]:
    """Return the rows that a person decided, and their classes or their 0/1 rows of tags."""
    corrections = undecided(labels, 0) if labels.corrections is None else labels.corrections
    rows = decided_rows(corrections)
    return rows, corrections[rows]


def training_sets(labels: Labels) -> np.ndarray:
    """Return dense sets in which an unlabelled row allows every class, and a corrected row one."""
    sets: np.ndarray = labels.candidates.toarray()
    sets[labels.sizes == 0] = True
    rows, classes = corrected_rows(labels)
    sets[rows] = False
    sets[rows, classes] = True
    return sets


def with_votes(labels: Labels, kept: np.ndarray) -> Labels:
    """Return the labels with only the votes that the mask `kept` marks."""
    assert labels.votes is not None
    names = "row", "label", "weight", "annotator"
    votes = replace(labels.votes, **{name: getattr(labels.votes, name)[kept] for name in names})
    labels = replace(labels, votes=votes)
    return replace(labels, candidates=labels.counts() > 0)


def majority(labels: Labels) -> np.ndarray:
    """Return each row's most voted class, or -1 for an unlabelled row. Corrections do not count.

    A tie is broken by a fixed draw: taking the first class would favour the alphabet.
    """
    counts, winners = labels.counts(), np.full(len(labels), -1)
    sizes = np.diff(counts.indptr)
    starts, lengths = counts.indptr[:-1][sizes > 0], sizes[sizes > 0]

    def is_largest(values: np.ndarray) -> np.ndarray:
        return np.asarray(values == np.maximum.reduceat(values, starts).repeat(lengths))

    draws = np.random.default_rng(0).random(counts.nnz)
    won = is_largest(np.where(is_largest(np.round(counts.data, 9)), draws, -1))
    winners[np.arange(len(labels)).repeat(sizes)[won]] = counts.indices[won]
    return winners


def inseparable(labels: Labels) -> list[list[int]]:
    """Return the groups of classes that appear in exactly the same sets, with the same votes."""
    counts, groups = labels.counts().tocsc(), defaultdict(list)
    decided = set(corrected_rows(labels)[1].tolist())
    for index, (start, end) in enumerate(pairwise(counts.indptr)):
        if end > start and index not in decided:
            key = hash((counts.indices[start:end].tobytes(), counts.data[start:end].tobytes()))
            groups[key].append(index)
    return [group for group in groups.values() if len(group) > 1]


def _describe_tags(labels: Labels, answers: TagAnswers) -> str:
    text = f"Read {counted(len(labels), 'row', 'rows')} and "
    text += counted(len(labels.classes), "tag", "tags")
    one, many = ("answer", "answers") if labels.votes else ("list of tags", "lists of tags")
    text += f", with {counted(len(answers.row), one, many)}"
    if named := len(labels.votes.annotators if labels.votes else ()):
        text += f" by {counted(named, 'annotator', 'annotators')}"
    sizes = np.diff(answers.ticked.indptr)
    kinds = {
        "with no tag": (sizes == 0).sum(),
        "with one": (sizes == 1).sum(),
        "with several": (sizes > 1).sum(),
    }
    text += f": {', '.join(f'{count:,} {kind}' for kind, count in kinds.items())}."
    if partial := np.count_nonzero(np.diff(answers.unasked.indptr)):
        text += f" {partial:,} of them cover only some of the tags."
    if unlabelled := int((~labels.answered).sum()):
        text += f" {counted(unlabelled, 'row is', 'rows are')} unlabelled."
    return text


def describe_labels(labels: Labels) -> str:
    if labels.answers:
        return _describe_tags(labels, labels.answers)
    sizes, votes = labels.sizes, labels.votes
    text = f"Read {counted(len(labels), 'row', 'rows')} and {len(labels.classes):,} classes"
    if votes:
        text += f", with {round(votes.weight.sum()):,} votes"
        named = len(votes.annotators)
        text += f" by {counted(named, 'annotator', 'annotators')}" if named else ""
    kinds = [f"{(sizes == 1).sum():,} with one candidate"]
    if (sizes > 1).any():
        kinds.append(
            f"{(sizes > 1).sum():,} with several ({sizes[sizes > 1].mean():.1f} on average)"
        )
    if (sizes == 0).any():
        kinds.append(f"{(sizes == 0).sum():,} with none")
    return f"{text}. Rows: {', '.join(kinds)}."

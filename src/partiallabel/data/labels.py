"""`Labels`, which every reader returns: candidate sets, votes or tags, and corrections."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.taxonomy import Taxonomy

Rows = Mapping[str, Mapping[str, str]]  # Of a file of decisions: by id, the cells by column.


@dataclass(frozen=True, eq=False)
class Votes:
    """Parallel arrays with one entry per vote, ordered by row.

    An answer that names s classes is s entries of weight 1/s, and a count is one entry with
    that weight. `annotators` is empty, and `annotator` all zero, when nobody is named.
    """

    row: np.ndarray
    label: np.ndarray
    weight: np.ndarray
    annotator: np.ndarray
    annotators: tuple[str, ...] = ()

    def take(self, rows: np.ndarray) -> "Votes":
        """Return the votes on these rows, which are numbered anew from 0."""
        rows = rows.astype(self.row.dtype)  # Otherwise each search converts the whole array.
        starts, ends = (np.searchsorted(self.row, rows, side) for side in ("left", "right"))
        owner, kept = _spans(starts, ends)
        return Votes(
            owner, self.label[kept], self.weight[kept], self.annotator[kept], self.annotators
        )

    def pairs(self, classes: int) -> tuple[np.ndarray, np.ndarray]:
        """Return annotator × classes + class for the pairs that occur, and each vote's pair."""
        keys = self.annotator.astype(np.int64) * classes + self.label
        if len(self.annotators) * classes > len(keys):
            return np.unique(keys, return_inverse=True)
        occurs = np.bincount(keys) > 0  # Where few pairs are possible, counting beats sorting.
        return np.flatnonzero(occurs), (np.cumsum(occurs) - 1).take(keys)

    def by_annotator(self, classes: int) -> csr_array:
        """Count the votes by annotator and class. If nobody is named, there is one annotator."""
        shape = (max(len(self.annotators), 1), classes)
        return csr_array((self.weight, (self.annotator, self.label)), shape)


@dataclass(frozen=True, eq=False)
class TagAnswers:
    """The answers about tags, with one entry per answer, ordered by row.

    An answer may tick nothing, which says that the row has no tag. A named annotator has at most
    one answer on a row. A row's list of candidate tags is one answer, by nobody in particular.

    Attributes
    ----------
    row, annotator
        Each answer's row, and its index in `Labels.votes.annotators` (0 when nobody is named).
    ticked
        Sparse (answers, tags) booleans: the tags that the answer gives.
    unasked
        Sparse (answers, tags) booleans: the tags that the answer says nothing about.
    """

    row: np.ndarray
    annotator: np.ndarray
    ticked: csr_array
    unasked: csr_array

    def select(self, kept: np.ndarray) -> "TagAnswers":
        """Return the answers at these indices, or those that this mask marks."""
        parts = (self.row, self.annotator, self.ticked, self.unasked)
        return TagAnswers(*(part[kept] for part in parts))

    def take(self, rows: np.ndarray) -> "TagAnswers":
        """Return the answers on these rows, which are numbered anew from 0."""
        rows = rows.astype(self.row.dtype)
        owner, kept = _spans(*(np.searchsorted(self.row, rows, side) for side in ("left", "right")))
        return replace(self.select(kept), row=owner)


def _spans(starts: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List every index within the spans, with the number of the span that it is in."""
    lengths = ends - starts
    owner = np.repeat(np.arange(len(starts), dtype=np.int32), lengths)
    return owner, np.arange(len(owner)) + (starts - np.cumsum(lengths) + lengths)[owner]


@dataclass(frozen=True)
class Decisions:
    """The decisions of a review or an audit that `Labels.corrections` cannot hold.

    They are stored by id and class name, so they stay valid when rows are reordered.

    Attributes
    ----------
    allowed
        By id, the set of classes that a row was corrected to. An empty set excludes the row.
    reviewed
        By id, what the next review keeps of a correction: its notes, and a label such as a skip.
    audited
        By id, the same for the gold rows, which the next audit keeps.
    adjudicator
        The annotator whose answers are final, if there is one.
    adjudicated
        The rows whose correction is the adjudicator's answer, rather than a reviewer's.
    """

    allowed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    reviewed: Rows = field(default_factory=dict)
    audited: Rows = field(default_factory=dict)
    adjudicator: str = ""
    adjudicated: Sequence[str] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Labels:
    """The candidate sets, votes or tags of a number of rows, as `read_labels` returns them.

    Pass a `Labels` to a classifier's `fit` as `y`, or to `resolve`. Index it like an array to take
    some of its rows, as in `labels[:100]`. scikit-learn's `train_test_split` and cross-validation
    can split it too.

    Attributes
    ----------
    ids : sequence of str
        The id of each row, as text.
    classes : tuple of str
        The names of the classes or tags, in the order of the columns of `candidates`.
    candidates : sparse array of bool, of shape (rows, classes)
        Which classes each row may have. A row without any is unlabelled. With tags, it marks the
        tags that anyone ticked, and `answered` tells an unlabelled row from a row without tags.
    votes : Votes or None
        If the input held votes, the row, class, weight and annotator of each. `counts` adds them
        up by row and class. With tags, each tick is a vote of weight 1.
    corrections : ndarray or None
        For each row, the index of the class that a person corrected it to, or -1. With tags, it is
        a (rows, tags) matrix of 0 and 1, in which a row without a correction is all -1.
    taxonomy : Taxonomy or None
        The groups to which the classes belong.
    id_values : mapping or None
        If the ids came from Python, the original value of each, such as the integer 7 for "7".
    order : tuple of str
        If the classes form a scale, their names from lowest to highest.
    class_shares : tuple of float
        The share of the rows that each class has, if the user gave these. They sum to 1.
    prices : mapping
        The price of one vote by each annotator, if the user gave these.
    answers : TagAnswers or None
        With tags, every answer, including the answers that tick nothing. Otherwise None.
    threshold : float or None
        With tags, the probability at which a row is given a tag, if the user chose one.

    Examples
    --------
    >>> from partiallabel import read_labels
    >>> import pandas as pd
    >>> labels = read_labels(pd.DataFrame({"id": ["a", "b"], "candidates": ["cat|dog", "dog"]}))
    >>> labels.sets()
    [['cat', 'dog'], ['dog']]
    """

    ids: Sequence[str]
    classes: tuple[str, ...]
    candidates: csr_array
    votes: Votes | None = None
    corrections: np.ndarray | None = None
    taxonomy: Taxonomy | None = None
    id_values: Mapping[str, Any] | None = None
    decisions: Decisions = field(default_factory=Decisions)
    order: tuple[str, ...] = ()
    class_shares: tuple[float, ...] = ()
    prices: Mapping[str, float] = field(default_factory=dict)
    answers: TagAnswers | None = None
    threshold: float | None = None

    def __len__(self) -> int:
        """Return the number of rows."""
        return len(self.ids)

    def __repr__(self) -> str:
        """Return a summary with the numbers of rows and classes."""
        kind = "tags" if self.are_tags else "classes"
        return f"Labels({len(self)} rows, {len(self.classes)} {kind})"

    @property
    def are_tags(self) -> bool:
        """Whether a row has any number of tags, rather than one class."""
        return self.answers is not None

    @property
    def answered(self) -> np.ndarray:
        """Whether each row has a label. An answer that gives no tag is a label too."""
        if self.answers is None:
            return self.sizes > 0
        return np.bincount(self.answers.row, minlength=len(self)) > 0

    @property
    def shape(self) -> tuple[int]:
        """The number of rows, as a tuple, which lets scikit-learn split labels like an array."""
        return (len(self),)

    def __getitem__(self, key: object) -> "Labels":
        """Return the rows at an index, a slice, an array of indices or a mask."""
        rows = np.arange(len(self))[key]  # type: ignore[call-overload]
        return self.take(np.atleast_1d(rows))

    def __array__(self, dtype: object = None, copy: object = None) -> np.ndarray:
        """Return each row's candidates as a frozenset."""
        return np.array([frozenset(names) for names in self.sets()], dtype=object)

    def take(self, rows: np.ndarray, ids: Sequence[str] | None = None) -> "Labels":
        """Return the rows at the given positions.

        `ids` gives the returned rows new ids. The position -1 then stands for an unlabelled row.
        """
        new, bounds = rows < 0, self.candidates.indptr
        starts, ends = bounds[rows] * ~new, bounds[rows + 1] * ~new
        indices = self.candidates.indices[_spans(starts, ends)[1]]
        candidates = csr_array(
            (np.ones(len(indices), bool), indices, np.append(0, np.cumsum(ends - starts))),
            shape=(len(rows), len(self.classes)),
        )
        if (corrections := self.corrections) is not None:
            corrections = corrections[rows]
            corrections[new] = -1
        return replace(
            self,
            ids=[self.ids[row] for row in rows.tolist()] if ids is None else ids,
            candidates=candidates,
            votes=self.votes and self.votes.take(rows),
            corrections=corrections,
            answers=self.answers and self.answers.take(rows),
        )

    @property
    def sizes(self) -> np.ndarray:
        """The number of candidates of each row."""
        return np.diff(self.candidates.indptr)

    def given_ids(self) -> list[Any]:
        """Return the ids with the type that they had in Python, such as integers from an index."""
        return [(self.id_values or {}).get(id_, id_) for id_ in self.ids]

    def sets(self) -> list[list[str]]:
        """Return the names of each row's candidates, as a list of lists."""
        names = np.array(self.classes, object)[self.candidates.indices].tolist()
        bounds = self.candidates.indptr.tolist()
        return [names[start:end] for start, end in pairwise(bounds)]

    def counts(self) -> csr_array:
        """Return a (rows, classes) matrix of vote counts. Without votes, each candidate has a 1."""
        if self.votes is None:
            return self.candidates.astype(np.float64)
        votes = self.votes
        return csr_array((votes.weight, (votes.row, votes.label)), shape=self.candidates.shape)


def with_answers(labels: Labels, answers: TagAnswers) -> Labels:
    """Return the labels with these answers about tags, and the candidates and votes they give."""
    ticks, votes = answers.ticked.tocoo(), labels.votes
    row, tag = answers.row[ticks.row], ticks.col.astype(np.int32)
    shape = len(labels), len(labels.classes)
    if votes is not None:
        votes = Votes(row, tag, np.ones(len(row)), answers.annotator[ticks.row], votes.annotators)
    candidates = csr_array((np.ones(len(row), bool), (row, tag)), shape)
    return replace(labels, candidates=candidates, votes=votes, answers=answers)


def as_tags(labels: Labels, unasked: np.ndarray | None = None) -> Labels:
    """Return labels in which each row's candidates are its one answer about tags.

    `unasked` marks by row the tags of which nothing is known. A row with all of them is unlabelled.
    """
    rows, ticked = np.arange(len(labels), dtype=np.int32), labels.candidates
    gaps = csr_array(ticked.shape if unasked is None else unasked, dtype=bool)
    answers = TagAnswers(rows, rows * 0, ticked, gaps)
    answers = answers.select(np.diff(gaps.indptr) < max(len(labels.classes), 1))
    return replace(labels, votes=None, answers=answers)


def positions(count: int) -> list[str]:
    """Return the ids of rows that have none."""
    return [str(row) for row in range(count)]

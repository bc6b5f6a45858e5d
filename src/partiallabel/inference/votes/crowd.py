"""The votes of some labels, arranged once for any number of fits.

Arrays of rows × classes are *class-major* where possible: each class's values lie together in
memory. NumPy then takes a row's sum or maximum ten times as fast, unless there are many classes.
"""

from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csc_array, csr_array

from partiallabel.data.labels import Labels, Votes
from partiallabel.data.tallies import corrected_rows
from partiallabel.inference import constants
from partiallabel.inference.votes.copying import find_copying

# Work on votes × classes goes in chunks of about so many cells, which stay in the CPU's cache.
_CHUNK_CELLS = 60_000
_SINGLE_SUMS = 10_000  # In single precision, a sum of more votes would round each by over 0.0005.


class Crowd:
    """The votes of some labels, with the sums and indices that every model of votes needs.

    An *answer* is all that one annotator said of one row. Counts of votes are treated as the
    answers of one anonymous annotator.

    Attributes
    ----------
    votes
        One entry for each row, annotator and class.
    weight
        What each vote counts for in its row, once copying is allowed for.
    counted
        What it counts for in its annotator's parameters. A part of a soft label, or one of several
        choices, counts for nothing: the answer does not say which part was meant.
    answer_size
        For each vote, the sum of `counted` over its answer.
    all_whole
        Whether every answer is one whole vote, so that `counted` and `answer_size` are all 1.
    tested
        What it counts for as a held-out vote, which needs another on its row.
    tested_answers
        The sum of `tested` for each annotator.
    pairs
        annotator × classes + class, for each such pair that occurs. `pair` is each vote's, and
        `pair_annotator` and `pair_class` are each pair's two parts.
    sizes
        The number of votes on each row.
    unvoted
        The indices of the rows without votes.
    answers
        The number of votes by each annotator.
    alone
        Rows with at most one answer, whether a class, several or a soft label.
    habit
        Each class's share of the votes.
    """

    def __init__(self, labels: Labels, *, discounts_copies: bool = True) -> None:
        assert labels.votes is not None
        self.labels, (self.rows, self.classes) = labels, labels.candidates.shape
        self.annotators = max(len(labels.votes.annotators), 1)
        votes = self.votes = self._merged(labels.votes)
        self.copying = find_copying(votes, self.classes)
        self.weight = votes.weight * self.copying.independent_share(votes) ** discounts_copies
        self.pairs, self.pair = votes.pairs(self.classes)
        self.pair_annotator, self.pair_class = np.divmod(self.pairs, self.classes)
        self._cell = votes.label * self.rows + votes.row  # Each vote's place, in class-major order.
        answer = np.cumsum(np.diff(votes.row * self.annotators + votes.annotator, prepend=-1) > 0)
        size = np.bincount(answer, votes.weight)[answer]
        whole = (votes.weight > size - 1e-6) | (size > 1.5)
        self.counted, self.answer_size = votes.weight * whole, (size * whole).astype(np.float32)
        self.all_whole = bool((self.counted == 1).all() and (self.answer_size == 1).all())
        self.sizes = np.bincount(votes.row, votes.weight, self.rows)
        self.answers = np.bincount(votes.annotator, votes.weight, self.annotators)
        self.unvoted = np.flatnonzero(self.sizes == 0)
        self.alone = self.sizes < 1.5
        self.tested = self.weight * whole * ~self.alone[votes.row]
        self.tested_answers = np.bincount(votes.annotator, self.tested, self.annotators)
        totals = np.bincount(votes.label, votes.weight, self.classes) + 1
        self.habit = totals / totals.sum()

    def _merged(self, votes: Votes) -> Votes:
        answers = votes.row.astype(np.int64) * self.annotators + votes.annotator
        distinct, entry = np.unique(answers * self.classes + votes.label, return_inverse=True)
        answer, label = np.divmod(distinct, self.classes)
        row, annotator = np.divmod(answer, self.annotators)
        weight = np.bincount(entry, votes.weight).astype(np.float32)
        return Votes(row, label, weight, annotator, votes.annotators)

    def per_row(self, values: np.ndarray | float) -> np.ndarray:
        """Return the sum of the votes' values on each row, each with its `weight`."""
        return np.bincount(self.votes.row, self.weight * values, self.rows)

    def per_annotator(self, values: np.ndarray | float = 1.0) -> np.ndarray:
        """Return the sum of the votes' values for each annotator, as far as they are `counted`."""
        return np.bincount(self.votes.annotator, self.counted * values, self.annotators)

    def per_class(self, values: np.ndarray) -> np.ndarray:
        """Return the sum of the votes' values for each row and class, each with its `weight`."""
        sums = np.zeros(self.classes * self.rows, np.float32)
        np.add.at(sums, self._cell, np.multiply(self.weight, values, dtype=np.float32))
        return sums.reshape(self.classes, self.rows).T

    def at_votes(self, values: np.ndarray) -> np.ndarray:
        """Return the entry of `values`, (rows, classes), for each vote's row and class."""
        return values.T.take(self._cell)

    def by_answer(self, counts: np.ndarray, skill: np.ndarray) -> np.ndarray:
        """Sum the counts of `pairs` over annotators, weighted by `skill`, to (answers, classes)."""
        weights = skill[self.pair_annotator].astype(np.float32)
        return np.asarray(summing(self.pair_class, weights, self.classes) @ counts)

    def shares(self, skill: np.ndarray | None = None) -> np.ndarray:
        """Return each row's votes as a distribution, or zeros. `skill` weighs the annotators."""
        if skill is None:
            worth = np.ones(len(self.pair), np.float32)
        else:
            worth = (skill + 1e-6).astype(np.float32).take(self.votes.annotator)
        shares = self.per_class(worth)
        shares /= np.maximum(shares.sum(axis=1, keepdims=True), 1e-30)
        return shares

    def anchored(self, posterior: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        """Return the truth for an M-step: `posterior` drawn towards `anchor`, or a correction.

        EM alone can drift to any classes that explain the votes, such as easy and hard rows.
        """
        mixed = anchor - posterior
        mixed *= constants.ANCHOR
        mixed += posterior
        return self.as_truth(mixed)

    def as_truth(self, posterior: np.ndarray) -> np.ndarray:
        """Change `posterior` in place: a row without votes is 0, and a corrected row is certain."""
        posterior[self.unvoted] = 0
        rows, classes = self.corrected
        posterior[rows] = 0
        posterior[rows, classes] = 1
        return posterior

    @cached_property
    def corrected(self) -> tuple[np.ndarray, np.ndarray]:
        """The rows that a person decided, and their classes."""
        return corrected_rows(self.labels)

    def others(self, part: slice | np.ndarray) -> np.ndarray:
        """Return, for each of these votes, the shares of its row's other votes times `tested`."""
        counts = self._counts.take(self.votes.row[part], axis=0)
        counts[np.arange(len(counts)), self.votes.label[part]] -= np.minimum(self.weight[part], 1)
        counts *= (self.tested[part] / np.maximum(row_sums(counts), 1e-6))[:, None]
        return counts

    @cached_property
    def _counts(self) -> np.ndarray:
        return np.ascontiguousarray(self.per_class(np.ones(len(self.pair), np.float32)))

    @cached_property
    def classes_met(self) -> np.ndarray:
        """How often the other votes on each annotator's rows were for each class."""
        chunks = self.annotator_chunks
        return np.vstack([add @ self.others(part).astype(float) for _, part, add in chunks])

    @cached_property
    def distances(self) -> np.ndarray:
        """Each annotator's χ² distance from the others on their rows, as `bias` defines it."""
        distances = np.empty(self.annotators)
        for annotators, part, add in self.annotator_chunks:
            gap = -self.others(part).astype(float)
            gap[np.arange(len(gap)), self.votes.label[part]] += self.tested[part]
            distances[annotators] = ((add @ gap) ** 2 - add @ gap**2) @ (1 / self.habit)
        return np.asarray(distances / self.tested_answers.clip(1))

    @cached_property
    def tally(self) -> csc_array:
        """A (pairs, rows) matrix whose product with the rows' distributions counts the votes."""
        starts = _starts(self.votes.row, self.rows)
        precision = np.float32 if np.bincount(self.pair).max() <= _SINGLE_SUMS else np.float64
        entries = self.counted.astype(precision), self.pair, starts
        return csc_array(entries, (len(self.pairs), self.rows))

    @cached_property
    def by_annotator(self) -> csc_array:
        """An (annotators, pairs) matrix that sums the counts of each annotator's pairs."""
        return summing(self.pair_annotator, np.ones(len(self.pairs), np.float32), self.annotators)

    @cached_property
    def chunks(self) -> list[tuple[slice, slice, csr_array]]:
        """Slices of the rows, their votes, and a matrix that sums those by row with `weight`."""
        return _chunks(_starts(self.votes.row, self.rows), self.weight, self.classes)

    @cached_property
    def annotator_chunks(self) -> list[tuple[slice, np.ndarray, csr_array]]:
        """Slices of the annotators, their votes, and a matrix that sums those by annotator."""
        add = summing(self.votes.annotator, np.ones_like(self.weight), self.annotators).tocsr()
        order, width = add.indices.astype(np.intp), max(self.classes, constants.SKILL_LEVELS)
        chunks = _chunks(add.indptr.astype(np.intp), add.data, width)
        return [(annotators, order[part], add) for annotators, part, add in chunks]


def _starts(groups: np.ndarray, count: int) -> np.ndarray:
    """Return where each group's votes start, and the last group's end, once they are sorted."""
    return np.append(0, np.cumsum(np.bincount(groups, minlength=count)))


def _chunks(
    starts: np.ndarray, weights: np.ndarray, width: int
) -> list[tuple[slice, slice, csr_array]]:
    """Split groups of votes, such as rows, into chunks, where each vote takes `width` cells."""
    chunks, chunk_of = [], starts[:-1] * width // _CHUNK_CELLS
    firsts = np.flatnonzero(np.diff(chunk_of, prepend=-1))
    for first, end in pairwise([*firsts, len(chunk_of)]):
        bounds, votes = starts[first : end + 1] - starts[first], slice(starts[first], starts[end])
        parts = weights[votes], np.arange(bounds[-1], dtype=np.int32), bounds.astype(np.int32)
        chunks.append((slice(first, end), votes, csr_array(parts, (end - first, bounds[-1]))))
    return chunks


def summing(groups: np.ndarray, weights: np.ndarray, count: int) -> csc_array:
    """Return a (count, entries) matrix that sums entries by their `groups`, with `weights`."""
    return csc_array((weights, groups, np.arange(len(groups) + 1)), (count, len(groups)))


def class_major(layers: int, rows: int, classes: int) -> np.ndarray:
    """Return an empty array of this shape, of which each layer is class-major."""
    return np.empty((layers, classes, rows), np.float32).swapaxes(1, 2)


def row_sums(values: np.ndarray) -> np.ndarray:
    """Sum over the last axis, as a product, which is quick however short that axis is."""
    return np.asarray(values @ np.ones(values.shape[-1], values.dtype))


def class_prior(distributions: np.ndarray) -> np.ndarray:
    """Return the classes' shares of these rows, after adding one row of each class.

    With a first axis of subtypes, the shares are those of each subtype and class.
    """
    sizes = np.einsum("...ik->...k", distributions, dtype=float) + 1
    return np.asarray(sizes / sizes.sum())

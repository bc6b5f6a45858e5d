"""The votes of some labels, arranged once for any number of fits."""

from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.labels import Labels, Votes
from partiallabel.data.tallies import corrected_rows
from partiallabel.inference import constants
from partiallabel.inference.votes.copying import find_copying
from partiallabel.support.chunks import row_chunks


class Crowd:
    """The votes of some labels, with the sums and indices that every model of votes needs.

    An *answer* is all that one annotator said of one row. Counts are one nameless annotator's.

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
    tested
        What it counts for as a held-out vote, which needs another on its row.
    tested_answers
        The sum of that for each annotator.
    pairs
        annotator × classes + class, for each such pair that occurs. `pair` is each vote's.
    sizes
        The number of votes on each row.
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
        pairs = votes.annotator * self.classes + votes.label
        self.pairs, self.pair = np.unique(pairs, return_inverse=True)
        _, answer = np.unique(votes.row * self.annotators + votes.annotator, return_inverse=True)
        size = np.bincount(answer, votes.weight)[answer]
        whole = (votes.weight > size - 1e-6) | (size > 1.5)
        self.counted, self.answer_size = votes.weight * whole, (size * whole).astype(np.float32)
        self.sizes = np.bincount(votes.row, votes.weight, self.rows)
        self.answers = np.bincount(votes.annotator, votes.weight, self.annotators)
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
        cells, shape = self.votes.row * self.classes + self.votes.label, (self.rows, self.classes)
        sums = np.bincount(cells, self.weight * values, self.rows * self.classes)
        return sums.astype(np.float32).reshape(shape)

    def by_answer(self, counts: np.ndarray, skill: np.ndarray) -> np.ndarray:
        """Sum the counts of `pairs` over annotators, weighted by `skill`, to (answers, classes)."""
        who, answer = np.divmod(self.pairs, self.classes)
        entries = skill[who].astype(np.float32), (answer, np.arange(len(who)))
        return np.asarray(csr_array(entries, (self.classes, len(who))) @ counts)

    def shares(self, skill: np.ndarray | None = None) -> np.ndarray:
        """Return each row's votes as a distribution, or zeros. `skill` weighs the annotators."""
        worth = (np.ones(self.annotators) if skill is None else skill + 1e-6)[self.votes.annotator]
        return self.per_class(worth / self.per_row(worth)[self.votes.row])

    def anchored(self, posterior: np.ndarray, anchor: np.ndarray) -> np.ndarray:
        """Return the truth for an M-step: `posterior` drawn towards `anchor`, or a correction.

        EM alone can drift to any classes that explain the votes, such as easy and hard rows.
        """
        mixed = posterior + np.float32(constants.ANCHOR) * (anchor - posterior)
        mixed[self.sizes == 0] = 0
        rows, classes = corrected_rows(self.labels)
        mixed[rows] = 0
        mixed[rows, classes] = 1
        return mixed

    def others(self, part: slice) -> np.ndarray:
        """Return, for each of these votes, the shares of its row's other votes times `tested`."""
        counts, itself = self._counts[self.votes.row[part]], np.minimum(self.weight[part], 1)
        counts[np.arange(len(counts)), self.votes.label[part]] -= itself
        scale = self.tested[part] / np.maximum(counts.sum(axis=1), 1e-6)
        return np.asarray(counts * scale[:, None], np.float32)

    @cached_property
    def _counts(self) -> np.ndarray:
        return self.per_class(np.ones(len(self.pair)))

    @cached_property
    def classes_met(self) -> np.ndarray:
        """How often the other votes on each annotator's rows were for each class."""
        met = np.zeros((self.annotators, self.classes))
        for _, part, _ in self.chunks:
            np.add.at(met, self.votes.annotator[part], self.others(part))
        return met

    @cached_property
    def distances(self) -> np.ndarray:
        """Each annotator's χ² distance from the others on their rows, as `bias` defines it."""
        gaps, noise = np.zeros((2, self.annotators, self.classes))
        for _, part, _ in self.chunks:
            gap, who = -self.others(part), self.votes.annotator[part]
            gap[np.arange(len(gap)), self.votes.label[part]] += self.tested[part]
            np.add.at(gaps, who, gap)
            np.add.at(noise, who, gap**2)
        return np.asarray((gaps**2 - noise) @ (1 / self.habit) / self.tested_answers.clip(1))

    @cached_property
    def tally(self) -> csr_array:
        """A (pairs, rows) matrix whose product with the rows' distributions counts the votes."""
        cells = self.pair, self.votes.row
        return csr_array((self.counted, cells), (len(self.pairs), self.rows))

    @cached_property
    def met(self) -> csr_array:
        """An (annotators, rows) matrix whose product with those distributions counts the rows."""
        cells = self.votes.annotator, self.votes.row
        return csr_array((self.counted, cells), (self.annotators, self.rows))

    @cached_property
    def chunks(self) -> list[tuple[slice, slice, csr_array]]:
        """Slices of rows that fit the CPU's cache, their votes, and a matrix that sums those."""
        chunks, starts = [], np.searchsorted(self.votes.row, np.arange(self.rows + 1))
        for rows in row_chunks(self.rows, 16 * self.classes * max(len(self.pair) / self.rows, 1)):
            bounds = starts[rows[0] : rows[-1] + 2]
            votes, count = slice(bounds[0], bounds[-1]), bounds[-1] - bounds[0]
            parts = self.weight[votes].astype(np.float32), np.arange(count), bounds - bounds[0]
            add = csr_array(parts, (len(rows), count))
            chunks.append((slice(rows[0], rows[-1] + 1), votes, add))
        return chunks


def class_prior(distributions: np.ndarray) -> np.ndarray:
    """Return the classes' shares of these rows, after adding one row of each class."""
    sizes = distributions.sum(axis=0, dtype=float) + 1
    return np.asarray(sizes / sizes.sum())

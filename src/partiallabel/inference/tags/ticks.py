"""Sums over the answers about tags, by row and by annotator. A tag that was not asked adds none."""

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.labels import Labels


class Ticks:
    """The answers of some labels, arranged so that no (answers, tags) array is ever dense.

    Attributes
    ----------
    asked, ticked
        How many answers on each row were about each tag, and how many gave it, (rows, tags).
    """

    def __init__(self, labels: Labels) -> None:
        answers = labels.answers
        assert answers is not None
        self.rows, self.tags = labels.candidates.shape
        self.annotators = max(len(labels.votes.annotators) if labels.votes else 0, 1)
        entries = np.ones(len(answers.row), np.float32), (answers.row, answers.annotator)
        self._answered = csr_array(entries, (self.rows, self.annotators))
        # Each matrix counts entries by (row, tag) and by (annotator, tag), both flattened.
        self._ticks, self._unasked = (
            (
                answers.row[answer].astype(np.int64) * self.tags + tag,
                answers.annotator[answer].astype(np.int64) * self.tags + tag,
            )
            for answer, tag in (answers.ticked.nonzero(), answers.unasked.nonzero())
        )
        ones = np.ones((self.annotators, self.tags), np.float32)
        self.asked, self.ticked = self.by_row(ones, ones), self.by_row(ones, 0 * ones)

    def by_row(self, if_ticked: np.ndarray, if_not: np.ndarray) -> np.ndarray:
        """Sum one of two (annotators, tags) values over each row's answers, into (rows, tags)."""
        sums = self._answered @ if_not.astype(np.float32)
        for (cells, pairs), values in ((self._ticks, if_ticked - if_not), (self._unasked, -if_not)):
            np.add.at(sums.reshape(-1), cells, values.astype(np.float32).take(pairs))
        return np.asarray(sums)

    def by_annotator(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Sum (rows, tags) `values` where each annotator was asked, and where they ticked."""
        shape = self.annotators, self.tags
        ticked, unasked = (
            np.bincount(pairs, values.take(cells), shape[0] * shape[1]).reshape(shape)
            for cells, pairs in (self._ticks, self._unasked)
        )
        return np.maximum(self._answered.T @ values - unasked, ticked), ticked

    def majority(self) -> np.ndarray:
        """Mark the tags that more than half of those who were asked gave."""
        return np.asarray(2 * self.ticked > self.asked)

    def kappa(self) -> np.ndarray:
        """Return Fleiss' kappa of each tag (Fleiss 1971), or NaN where it has no meaning.

        With c_u of the m_u answers on row u for the tag, and p its share of all of them,

            κ = 1 − Σ_u c_u (m_u − c_u) / (m_u − 1) / (p (1 − p) Σ_u m_u)
        """
        asked, ticked = (part * (self.asked > 1) for part in (self.asked, self.ticked))
        observed = (ticked * (asked - ticked) / (asked - 1).clip(1)).sum(axis=0, dtype=float)
        answers, given = asked.sum(axis=0, dtype=float), ticked.sum(axis=0, dtype=float)
        expected = given * (1 - given / answers.clip(1))
        return np.asarray(1 - observed / np.where(expected > 1e-9, expected, np.nan))

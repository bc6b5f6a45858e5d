"""Answers among the labels that are the gold itself, and so must not help to score it.

A gold row stands for the other rows only if it is resolved from labels like theirs. Whoever gave
the gold may also be an annotator, or the author of the corrections or of the exact labels. Such a
source agrees with the gold, and answered more of the gold rows than a random sample would hold (by
Fisher's exact test). For scoring, it keeps the same share of the gold rows as it has of the others.
"""

from dataclasses import replace

import numpy as np
from scipy.special import gammaln

from partiallabel.data.decisions import excluded
from partiallabel.data.labels import Labels
from partiallabel.data.tallies import with_votes
from partiallabel.inference.constants import ASSUMED_SKILL, BY_CHANCE


class GoldAnswers:
    """Finds the answers that repeat the gold. `sources` names whose answers they are."""

    def __init__(self, labels: Labels, gold: np.ndarray) -> None:
        self._labels, self._gold, self.sources = labels, gold, list[str]()
        self._rows = int(((gold >= 0) | ~excluded(labels)).sum())  # The others lost their answers.
        self._exact = self._corrected = np.empty(0, int)
        if (corrections := labels.corrections) is not None:
            rows = np.flatnonzero(corrections >= 0)
            self._corrected = self._excess("the corrections", rows, corrections[rows])
        if (votes := labels.votes) is None:
            rows = np.flatnonzero(labels.sizes == 1)
            given = labels.candidates.indices[labels.candidates.indptr[rows]]
            self._exact = self._excess("the exact labels", rows, given)
            return
        self._weight = np.zeros(len(votes.row))  # What is taken from each vote.
        suspects = np.unique(votes.annotator[votes.label == gold[votes.row]])
        order = np.argsort(votes.annotator, kind="stable")
        by_annotator = np.split(order, np.cumsum(np.bincount(votes.annotator)))
        for who in suspects if votes.annotators else ():
            theirs, name = by_annotator[who], repr(votes.annotators[who])
            rows = self._excess(name, votes.row[theirs], votes.label[theirs], len(suspects))
            self._weight[theirs] = votes.weight[theirs] * np.isin(votes.row[theirs], rows)
        if not votes.annotators:  # Then the author is one more vote on a row.
            totals = np.bincount(votes.row, votes.weight, len(labels))
            usual = np.median(totals[gold < 0]) if (gold < 0).any() else np.inf
            rows, agrees = np.flatnonzero(totals > usual + 0.5), votes.label == gold[votes.row]
            given = np.where(np.isin(rows, votes.row[agrees]), gold[rows], -1)
            rows = self._excess("the additional votes", rows, given)
            entries = np.flatnonzero(agrees & np.isin(votes.row, rows))
            first = entries[np.unique(votes.row[entries], return_index=True)[1]]
            self._weight[first] = np.minimum(votes.weight[first], 1)

    def _excess(self, name: str, rows: np.ndarray, given: np.ndarray, tests: int = 1) -> np.ndarray:
        """Return the gold rows on which a source's answers, `given` to `rows`, are left out."""
        gold, checked = self._gold, self._gold[rows] >= 0
        if not checked.any() or (given == gold[rows])[checked].mean() < ASSUMED_SKILL:
            return np.empty(0, int)
        shared, answered, sample = np.unique(rows[checked]), len(np.unique(rows)), (gold >= 0).sum()
        if _upper_tail(len(shared), self._rows, answered, sample) >= BY_CHANCE / tests:
            return np.empty(0, int)
        self.sources.append(name)
        kept = round(sample * (answered - len(shared)) / (self._rows - sample))
        return np.random.default_rng(0).permutation(shared)[kept:]

    def left_out(self, rows: np.ndarray) -> Labels:
        """Return the labels, without those answers on `rows`."""
        labels = self._labels
        if not self.sources:
            return labels
        if labels.corrections is not None:
            labels = replace(labels, corrections=labels.corrections.copy())
            np.put(labels.corrections, np.intersect1d(self._corrected, rows), -1)  # type: ignore[arg-type]
        if (votes := labels.votes) is None:
            kept = np.arange(len(labels))
            kept[np.intersect1d(self._exact, rows)] = -1
            return labels.take(kept, labels.ids)
        weight = votes.weight - self._weight * np.isin(votes.row, rows)
        return with_votes(replace(labels, votes=replace(votes, weight=weight)), weight > 1e-9)


def _upper_tail(least: int, rows: int, marked: int, drawn: int) -> float:
    """Return the hypergeometric chance of `least` marked rows or more.

    SciPy's is slow to import.
    """

    def log_choose(n: int, k: np.ndarray | int) -> np.ndarray:
        return gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1)

    each = np.arange(least, min(marked, drawn) + 1)
    ways = log_choose(marked, each) + log_choose(rows - marked, drawn - each)
    return float(np.exp(ways - log_choose(rows, drawn)).sum())

"""How many rows each class has. Counting labels overcounts those that win close calls."""

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from partiallabel.analysis.assessment import Assessment, assess
from partiallabel.analysis.reliability import kappa_by_class
from partiallabel.analysis.rows import is_excluded
from partiallabel.inference.outcome import Outcome
from partiallabel.inference.resolution import Resolution
from partiallabel.support.chunks import row_chunks

_MODEL_ROWS = 6.0  # What the distributions of one label's rows weigh against its gold rows.
_VOTES_ROWS = 30.0  # What they are taken to rest on, where there are votes and no gold.
_Z = 2.1  # For 95%, with a little room for the skew of small counts.


def class_counts(outcome: Outcome) -> pd.DataFrame:
    """Return the content of `classes.csv`: all rows under an empty `group`, then each group.

    A count is the sum of the rows' probabilities q, and a row that is known counts as 1. Take the
    n other rows with one label, of which g like rows are gold, c_k of those in class k. They add

        n m_k,  where m_k = (α mean q_k + c_k) / (α + g)

    with the variance of a beta-binomial, v_k (A + n) / (A + 1). With gold, v_k = n m_k (1 − m_k)
    and A = 1 + g. Without, v_k = Σ q_k (1 − q_k), and A is 30 for votes, or else counts the rows
    that are labelled exactly so.

    Without random gold, votes may hide a further share δ of wrong labels, which is how far the
    accuracy's range reaches below the mean confidence. Each such mistake moves a row between two of
    the K classes, so 2 δ n / K is added to the margin, in quadrature. Where the accuracy is not
    known, the interval takes in every count that is possible.
    """
    resolution = outcome.resolution
    everything, counted = np.arange(len(resolution.chosen)), ~is_excluded(resolution)
    parts = {"": everything}
    if resolution.groups is not None:
        indices = pd.Series(everything).groupby(np.array(resolution.groups, object)).indices
        parts |= {name: rows for name, rows in indices.items() if name}
    counter, classes = _Counter(resolution, assess(outcome)), list(resolution.labels.classes)
    counts, lows, highs = np.hstack([counter(rows[counted[rows]]) for rows in parts.values()])
    names = {"class": classes * len(parts), "group": np.repeat(list(parts), len(classes))}
    table = pd.DataFrame(names | {"count": counts, "low": lows, "high": highs}).round(1)
    if resolution.labels.votes:
        table["kappa"] = pd.Series(kappa_by_class(resolution.labels))  # Only of all rows.
    return table


class _Counter:
    def __init__(self, resolution: Resolution, assessment: Assessment) -> None:
        labels, gold = resolution.labels, resolution.gold
        self._resolution, classes = resolution, len(labels.classes)
        self._known = np.zeros(len(labels), bool) if gold is None else gold >= 0
        self._checks = None
        self._hidden = float(classes) if assessment.basis == "not known" else 0.0
        if assessment.basis == "estimated" and assessment.bounds:
            self._hidden = assessment.accuracy - assessment.bounds[0]
        if assessment.measured and gold is not None and resolution.unaided is not None:
            cells = resolution.unaided[self._known], gold[self._known]
            self._checks = csr_array((np.ones(len(cells[0])), cells), (classes, classes))
        if labels.corrections is not None:
            self._known |= labels.corrections >= 0
        exact = np.bincount(resolution.chosen[labels.sizes == 1], minlength=classes)
        self._support = np.full(classes, _VOTES_ROWS) if labels.votes else exact + 1.0

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        """Return the counts, lows and highs of these rows."""
        chosen, distributions = self._resolution.chosen, self._resolution.distributions
        classes = distributions.shape[1]
        known = np.bincount(chosen[rows[self._known[rows]]], minlength=classes).astype(float)
        mean, variance, rows = known.copy(), np.zeros(classes), rows[~self._known[rows]]
        rows = rows[np.argsort(chosen[rows], kind="stable")]
        present, starts = np.unique(chosen[rows], return_index=True)
        for label, members in zip(present, np.split(rows, starts[1:]), strict=False):
            total, spread, n = np.zeros(classes), np.zeros(classes), len(members)
            for part in row_chunks(n, classes):
                q = distributions[members[part]]
                total, spread = total + q.sum(axis=0), spread + (q * (1 - q)).sum(axis=0)
            weight = self._support[label]
            if self._checks is not None:
                checks = self._checks[[label]].toarray()[0]
                weight = _MODEL_ROWS + checks.sum()
                total = (_MODEL_ROWS * total + n * checks) / weight
                spread = total * (1 - total / n).clip(0)
                weight -= _MODEL_ROWS - 1  # The distributions may be wrong, so they narrow little.
            mean, variance = mean + total, variance + spread * (weight + n) / (weight + 1)
        margin = np.hypot(_Z * np.sqrt(variance), 2 * self._hidden * len(rows) / classes)
        return np.stack(
            [mean, np.maximum(mean - margin, known), np.minimum(mean + margin, known + len(rows))]
        )

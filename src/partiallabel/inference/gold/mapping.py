"""Gold rows teach a mapping from a row's labels to its true class.

With q a row's distribution without gold, and s the shares of its n labels,

    logit_k = (1 + t) log q_k + c_k + Σ_l s_l M_lk + Σ_votes (w_a [l = k] + D_alk) / √n

t changes the confidence, c and M undo a shift that all annotators share, w_a finds the annotator to
trust, and D is a habit of annotator a who answers l. Each is N(0, σ²) beforehand. q itself, a
mapping with t alone, and one for each σ of `GOLD_WIDTHS` are averaged by their likelihood of
held-out gold.
"""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.sparse import csr_array, hstack
from scipy.special import betaln, expit, xlog1py, xlogy

from partiallabel.data.labels import Labels
from partiallabel.inference import constants
from partiallabel.support.maths import softmax

Mapping = Callable[[np.ndarray], np.ndarray]  # From rows to their distributions.


class Lessons:
    """The mappings that the gold `rows`, in these `folds`, teach. `truth` are their classes."""

    def __init__(
        self, labels: Labels, q: np.ndarray, rows: np.ndarray, truth: np.ndarray, folds: np.ndarray
    ) -> None:
        self._q, self._rows, self._truth, self._folds = q, rows, truth, folds
        counts, classes = labels.counts(), len(labels.classes)
        sizes = counts.sum(axis=1).clip(1)
        parts = [csr_array(np.ones((len(q), 1))), counts.multiply(1 / sizes[:, None])]
        pairs = np.empty(0, int)
        if (votes := labels.votes) and votes.annotators:
            keys = votes.annotator.astype(np.int64) * classes + votes.label
            pairs, pair = np.unique(keys, return_inverse=True)
            entries = votes.weight / np.sqrt(sizes[votes.row]), (votes.row, pair)
            parts.append(csr_array(entries, (len(q), len(pairs))))
        self._x = csr_array(hstack(parts, "csr"), dtype=np.float32)  # For c, M and D.
        self._who, self._answer = np.divmod(pairs, classes)
        self._fitted = cache(self._fit)

    def mapping(self, without: int = -1, trust: float = 1.0) -> Mapping:
        """Return the average mapping, which has seen nothing of the fold `without`.

        All but a share `trust` of the result stays with q.
        """
        merits = np.log([constants.SIMPLICITY, 1, *[1] * len(constants.GOLD_WIDTHS)])
        for fold in set(self._folds.tolist()) - {without}:
            rows, truth = self._rows[self._folds == fold], self._truth[self._folds == fold]
            for index, mapping in enumerate(self._fitted(frozenset({fold, without} - {-1}))):
                merits[index] += self._log_likelihood(mapping(rows), truth)
        weights = trust * softmax(merits[None])[0]
        weights[0] += 1 - trust
        parts = list(zip(weights.tolist(), self._fitted(frozenset({without} - {-1})), strict=True))
        return lambda rows: np.sum([weight * mapping(rows) for weight, mapping in parts], axis=0)

    def held_out(self, trust: float) -> np.ndarray:
        """Return each gold row's distribution, from a mapping that its fold did not teach."""
        unaided, folds = np.empty_like(self._q[self._rows]), self._folds
        for fold in np.unique(folds).tolist():
            unaided[folds == fold] = self.mapping(fold, trust)(self._rows[folds == fold])
        return unaided

    def _log_likelihood(self, chances: np.ndarray, truth: np.ndarray) -> float:
        return float(np.log(chances[np.arange(len(truth)), truth] + 1e-30).sum())

    def _fit(self, without: frozenset[int]) -> list[Mapping]:
        kept = ~np.isin(self._folds, list(without))
        rows, truth = self._rows[kept], self._truth[kept]
        whole = (self.fit(rows, truth, width) for width in constants.GOLD_WIDTHS)
        return [self._q.__getitem__, self._tempered(rows, truth), *whole]

    def _tempered(self, rows: np.ndarray, truth: np.ndarray) -> Mapping:
        """Fit t alone, which changes the confidences and no label."""
        from scipy.optimize import minimize_scalar

        log_q, width = self._log_q(rows), max(constants.GOLD_WIDTHS)

        def loss(t: float) -> float:
            chances = softmax((1 + t) * log_q)[np.arange(len(rows)), truth]
            return float((t / width) ** 2 / 2 - np.log(chances + 1e-30).sum())

        t = float(minimize_scalar(loss, bounds=(-1, 3), options={"xatol": 0.01}).x)
        return lambda rows: softmax((1 + t) * self._log_q(rows))

    def _log_q(self, rows: np.ndarray) -> np.ndarray:
        return np.log(self._q[rows] + constants.NEVER_SURE / self._q.shape[1])

    def fit(self, rows: np.ndarray, truth: np.ndarray, width: float) -> Mapping:
        """Fit the mapping with σ = `width`. Parameters that no row of `rows` uses stay 0."""
        from scipy.optimize import minimize

        classes, log_q, each = self._q.shape[1], self._log_q(rows), np.arange(len(rows))
        used, first = np.unique(self._x[rows].indices), 1 + self._q.shape[1]
        x, pairs = self._x[rows][:, used], used[used >= first] - first
        places = np.flatnonzero(used >= first), self._answer[pairs]
        seen, who = np.unique(self._who[pairs], return_inverse=True)
        transposed, ends = x.T.tocsr(), [1, 1 + len(seen)]

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            t, w, flat = np.split(width * point, ends)
            table = flat.reshape(-1, classes)
            table[places] += w[who]
            errors = softmax((1 + t) * log_q + x @ table)
            value = point @ point / 2 - np.log(errors[each, truth] + 1e-300).sum()
            errors[each, truth] -= 1
            slopes = transposed @ errors
            parts = [np.vdot(errors, log_q)], np.bincount(who, slopes[places], len(seen)), slopes
            return value, point + width * np.concatenate(parts, axis=None)

        start = np.zeros(ends[1] + len(used) * classes)
        best = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-6}).x
        t, w, flat = np.split((width * best).astype(np.float32), ends)
        theirs = np.flatnonzero(np.isin(self._who, seen))  # Also the answers that gold lacks.
        entries = (
            w[np.searchsorted(seen, self._who[theirs])],
            (first + theirs, self._answer[theirs]),
        )
        weights = csr_array(entries, (self._x.shape[1], classes))

        def mapping(rows: np.ndarray) -> np.ndarray:
            x = self._x[rows]
            shift = x[:, used] @ flat.reshape(-1, classes) + (x @ weights).toarray()
            return np.asarray(softmax((1 + t) * self._log_q(rows) + shift))

        return mapping


def chance_of_random(q: np.ndarray, rows: np.ndarray) -> float:
    """Return `chance_of_random_labels` for rows that each have their likeliest class under `q`."""
    likeliest = csr_array((np.ones(len(q)), q.argmax(axis=1), np.arange(len(q) + 1)), q.shape)
    return chance_of_random_labels(likeliest, q.max(axis=1), rows)


def chance_of_random_labels(given: csr_array, confidence: np.ndarray, rows: np.ndarray) -> float:
    """Return the posterior probability that `rows` are a random sample, going by their labels.

    Take the rows that were `given` each class or tag, and the less sure half, as a kind of row with
    a share p. A random sample has a binomial number of each kind. Otherwise, one kind may have any
    share.
    """
    doubtful = confidence < np.median(confidence)
    hits, totals = (
        np.append(given[part].sum(axis=0), doubtful[part].sum()) for part in (rows, slice(None))
    )
    misses, p = len(rows) - hits, totals / len(confidence)
    factors = betaln(hits + 1, misses + 1) - xlogy(hits, p) - xlog1py(misses, -p)
    return float(expit(np.log(len(p) / constants.BY_CHANCE) - np.logaddexp.reduce(factors)))

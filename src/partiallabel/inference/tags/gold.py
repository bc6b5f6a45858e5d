"""Gold rows teach a mapping from a row's ticks to its true tags, and measure the result.

With q_t a tag's probability without gold, and s the shares of the row's n answers that tick each,

    logit_t = logit q_t + Σ_k (a_k + b_kt) x_kt + Σ_u s_u M_ut + Σ_ticks of t (w_a + D_at) / √n

The features x_t are 1, logit q_t, and whether anyone ticked t. So gold shows whether a lone tick is
a find or a slip, which votes cannot. a holds for all tags and b for one, M undoes a confusion of
tags that all annotators share, w finds the annotator to trust, and D the tags to trust them on.
The priors and the average of the mappings are those of `gold.mapping`.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache, lru_cache

import numpy as np
from scipy.sparse import csr_array, eye_array, hstack, kron
from scipy.special import expit, logit

from partiallabel.data.labels import Labels, with_answers
from partiallabel.inference import constants
from partiallabel.inference.gold.answers import GoldAnswers
from partiallabel.inference.gold.learning import Decide, Logits, gold_folds
from partiallabel.inference.gold.mapping import Lessons, Mapping, chance_of_random_labels
from partiallabel.inference.gold.measuring import Measured
from partiallabel.inference.infer import Inference, infer
from partiallabel.inference.label_model import with_corrections
from partiallabel.inference.resolution import Resolution, TagResolution, is_known
from partiallabel.inference.tags.metrics import measured_f1, reliability
from partiallabel.inference.tags.ticks import Ticks
from partiallabel.support.chunks import row_chunks

_LOGIT_UNIT = 4.0  # A clear case has about these log-odds, so the feature is near 1 like the rest.
_SHARED_WIDTH = 2.0  # The prior on a is so many times as wide as the rest, since all tags teach it.
_LEAST = 1e-4  # q is kept this far from 0 and 1, so that gold can overrule it.


class TagLessons(Lessons):
    """The mappings that the gold `rows`, in these `folds`, teach. `truth` are their tags."""

    def __init__(
        self, labels: Labels, q: np.ndarray, rows: np.ndarray, truth: np.ndarray, folds: np.ndarray
    ) -> None:
        self._labels, self._q, self._rows, self._truth, self._folds = labels, q, rows, truth, folds
        self._fitted, self._features = cache(self._fit), lru_cache(8)(self._features_of)

    def _log_likelihood(self, chances: np.ndarray, truth: np.ndarray) -> float:
        return float(np.log(np.where(truth, chances, 1 - chances) + _LEAST).sum())

    def _log_q(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(logit(self._q[rows].clip(_LEAST, 1 - _LEAST)))

    def _features_of(self, rows: bytes) -> csr_array:
        """Return what multiplies a, b, M, w and D, with a line for each row and tag."""
        labels, log_q = self._labels.take(indices := np.frombuffer(rows, int)), self._log_q(indices)
        ticks, answers = Ticks(labels), labels.answers
        assert answers is not None
        cells, tags = np.arange(log_q.size), ticks.tags
        x = np.stack([np.ones_like(log_q), log_q / _LOGIT_UNIT, ticks.ticked > 0], axis=2)
        x = x.reshape(len(cells), -1)
        parts = [csr_array(_SHARED_WIDTH * x)]
        parts += [csr_array((values, (cells, cells % tags)), (len(cells), tags)) for values in x.T]
        parts.append(kron(csr_array(ticks.ticked / ticks.asked.clip(1)), eye_array(tags), "csr"))
        answer, tag = answers.ticked.nonzero()
        cell, who = answers.row[answer] * tags + tag, answers.annotator[answer].astype(np.int64)
        for column, width in ((who, 1), (who * tags + tag, tags)):
            entries = ticks.asked.take(cell) ** -0.5, (cell, column)
            parts.append(csr_array(entries, (len(cells), ticks.annotators * width)))
        return csr_array(hstack(parts, "csr"))

    def _tempered(self, rows: np.ndarray, truth: np.ndarray) -> Mapping:
        """Fit a alone, which treats all tags and annotators alike."""
        return self.fit(rows, truth, max(constants.GOLD_WIDTHS), shared_only=True)

    def fit(
        self, rows: np.ndarray, truth: np.ndarray, width: float, *, shared_only: bool = False
    ) -> Mapping:
        """Fit the mapping with σ = `width`. Parameters that no row of `rows` uses stay 0."""
        from scipy.optimize import minimize

        if not len(rows):
            return self._q.__getitem__
        x, log_q, true = self._features(rows.tobytes()), self._log_q(rows).ravel(), truth.ravel()
        used = np.arange(3) if shared_only else np.unique(x.indices)
        x = width * x[:, used]

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            odds = log_q + x @ point
            value = point @ point / 2 + (np.logaddexp(0, odds) - true * odds).sum()
            return value, point + (expit(odds) - true) @ x

        options = {"ftol": 1e-6}
        best = minimize(loss, np.zeros(len(used)), jac=True, method="L-BFGS-B", options=options).x

        def mapping(rows: np.ndarray) -> np.ndarray:
            shift = self._features(rows.tobytes())[:, used] @ (width * best)
            return np.asarray(expit(self._log_q(rows) + shift.reshape(len(rows), -1)))

        return mapping


class TagGoldAnswers(GoldAnswers):
    """Finds the corrections and annotators that repeat the gold. An answer must match it whole."""

    def __init__(self, labels: Labels, gold: np.ndarray) -> None:
        answers, known = labels.answers, is_known(gold)
        assert answers is not None
        # For `_excess`, the gold is the class 1, which an answer gives if it has the gold's tags.
        self._labels, self._gold, self._rows = labels, np.where(known, 1, -1), len(labels)
        self.sources, self._corrected = [], np.empty(0, int)
        if (corrections := labels.corrections) is not None:
            rows = np.flatnonzero(is_known(corrections))
            same = (corrections[rows] == gold[rows]).all(axis=1)
            self._corrected = self._excess("the corrections", rows, same)
        on_gold = answers.select(known[answers.row])
        matching = on_gold.ticked.toarray() == (gold[on_gold.row] > 0)
        same, self._repeats = np.zeros((2, len(answers.row)), bool)
        same[known[answers.row]] = (matching | on_gold.unasked.toarray()).all(axis=1)
        names = labels.votes.annotators if labels.votes else ()
        suspects = np.unique(answers.annotator[same])
        for who in suspects if names else ():
            theirs = np.flatnonzero(answers.annotator == who)
            rows = self._excess(repr(names[who]), answers.row[theirs], same[theirs], len(suspects))
            self._repeats[theirs] = np.isin(answers.row[theirs], rows)

    def left_out(self, rows: np.ndarray) -> Labels:
        labels, answers = self._labels, self._labels.answers
        if not (self.sources and answers):
            return labels
        if labels.corrections is not None:
            corrections = labels.corrections.copy()
            corrections[np.intersect1d(self._corrected, rows)] = -1
            labels = replace(labels, corrections=corrections)
        return with_answers(labels, answers.select(~(self._repeats & np.isin(answers.row, rows))))


def with_gold(
    base: Inference,
    gold: np.ndarray,
    decide: Decide,
    logits_of: Logits | None = None,
    groups: Sequence[object] | None = None,
) -> tuple[Resolution, Measured]:
    """Resolve the tags with what `gold` teaches, and measure their F1 on it.

    `gold` is each row's true tags as 0 and 1, or a row of -1. `base` was fitted without it.
    """
    labels, rows = base.labels, np.flatnonzero(is_known(gold))
    scored, truth = TagGoldAnswers(labels, gold).left_out(rows), gold[rows] > 0
    if scored is not labels:
        base = infer(scored, base.beliefs)
    q, groups = base.distributions(logits_of), groups and [groups[row] for row in rows.tolist()]
    folds, before = gold_folds(rows, groups), decide(scored, q)
    random = chance_of_random_labels(csr_array(before.chosen), before.confidence, rows)
    lessons = TagLessons(scored, q.copy(), rows, truth, folds)
    unaided = with_corrections(lessons.held_out(random), scored, rows)
    mapping = lessons.mapping(trust=random)
    for part in row_chunks(len(q), 8 * q.shape[1]):  # A cell has about eight features.
        q[part] = with_corrections(mapping(part), labels, part)
    q[rows] = unaided
    resolution = decide(labels, q)
    assert isinstance(resolution, TagResolution)
    answers, others = np.full_like(gold, -1), len(labels) - len(rows)
    held = answers[rows] = resolution.chosen[rows]
    q[rows] = resolution.chosen[rows] = truth
    micro, macro = measured_f1(held if others else truth, truth, others, groups)
    voted = Ticks(scored.take(rows)).majority()
    measured = Measured(
        micro,
        measured_f1(voted, truth, others, groups)[0] if labels.votes else None,
        reliability(unaided, truth),
        looks_random=random > 0.5,
        macro=macro,
    )
    return replace(resolution, gold=gold, unaided=answers), measured

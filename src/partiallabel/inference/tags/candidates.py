"""The label model for candidate tags: a row's list holds its true tags and some wrong ones.

A present tag is always listed, and an absent tag k with its false rate f_k. So a row for which a
classifier has the belief b lists the tag with the chance b + (1 − b) f_k. The rows that surely lack
the tag then show f_k, as in learning from positive and unlabelled data (Elkan and Noto 2008). Wrong
tags that follow from the features as reliably as true ones cannot be told from them.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import expit, logit

from partiallabel.data.labels import Labels
from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.inference.calibration import CLEAR_GAIN
from partiallabel.inference.label_model import LabelSummary
from partiallabel.inference.tags.base import CERTAIN
from partiallabel.inference.tags.calibration import calibrate
from partiallabel.support.chunks import row_chunks
from partiallabel.support.logistic import (
    OFFSET_SPREAD,
    SCALE_SPREAD,
    SEARCH_OPTIONS,
    label_loss,
)

_TRUE_SHARE = 2 / 3  # Lists alone cannot show how many candidates are true. Most are taken to be.
# The log-odds of the false rates have Student's t distribution about a common centre. Its scale is
# small, so that a rare tag borrows the rate of the others, and its tails let a tag differ by much.
_RATE_SCALE, _RATE_FREEDOM = 0.3, 3
# A true tag that the features do not explain looks like a wrong one, and clean lists can have up to
# about this share of them. The odds that the lists are clean are (this / the share that seems
# wrong) to a power, which is steep so that lists with many wrong tags are hardly affected.
_UNEXPLAINED_SHARE, _STEEPNESS = 0.2, 6
_CLEAN_RATE = 1e-6  # The false rate of clean lists. It is above 0, so that it has a logarithm.


@dataclass(frozen=True, eq=False)
class CandidateTagModel:
    """The frequency of each tag, and the chance that it is listed where it is absent.

    Attributes
    ----------
    untagged_weight
        How much likelier a row without any tag is than independent tags would make it. It is near
        0 where every row has some tag, so that a row's only candidate is true.
    clean_chance
        The chance that the lists are clean, and only seem to have wrong tags. It keeps a classifier
        from taking true tags away.
    noise_shown
        The chance that the beliefs show any wrong tags. Weak beliefs fit the lists equally well
        under any false rates, so they show none. Only the first beliefs are tested: a classifier
        that was trained with fitted false rates goes on to confirm them.
    """

    labels: Labels
    prior: np.ndarray
    false_rates: np.ndarray
    untagged_weight: float = 1.0
    clean_chance: float = 0.0
    miss_rate: float = 0.0
    noise_shown: float | None = None

    @staticmethod
    def of(labels: Labels) -> "CandidateTagModel":
        assert labels.answers is not None
        asked = labels.answered.sum() - labels.answers.unasked.sum(axis=0)
        listed = (labels.candidates.sum(axis=0) + 0.5) / (asked + 1)
        prior, rows = _TRUE_SHARE * listed, np.flatnonzero(labels.answered)
        model = CandidateTagModel(labels, prior, (listed - prior) / (1 - prior))
        return model._with_untagged_weight(rows, prior[None])

    @cached_property
    def _answers(self) -> np.ndarray:
        """For each row and tag, 1 if it is listed, -1 if it is not, and 0 if nobody was asked."""
        answers, signs = self.labels.answers, np.zeros(self.labels.candidates.shape, np.int8)
        assert answers is not None
        signs[answers.row] = answers.unasked.toarray().astype(np.int8) - 1
        signs[self.labels.candidates.nonzero()] = 1
        return signs

    def likelihood(self, rows: np.ndarray) -> np.ndarray:
        answers = self._answers[rows]
        ratios = np.where(answers > 0, -np.log(self.false_rates), -CERTAIN)
        return np.asarray(ratios * (answers != 0), np.float32)

    def log_odds(self, rows: np.ndarray, belief: np.ndarray | None = None) -> np.ndarray:
        """Return the log-odds of q_k / (1 − (1 − ω) Π_j (1 − q_j)), with ω the `untagged_weight`.

        q is each tag's posterior by itself. With a `belief`, the result is averaged with the lists
        as they are, by `clean_chance`.
        """
        odds = logit(self.prior if belief is None else belief).astype(float) + self.likelihood(rows)
        absences = np.logaddexp(0, odds)
        no_other = np.exp(absences - absences.sum(axis=1, keepdims=True))
        odds -= np.log1p((self.untagged_weight - 1) * no_other)
        answers = self._answers[rows]
        if belief is not None and (clean := self.clean_chance):
            odds = np.where(answers > 0, np.logaddexp(odds, np.log(clean)) - np.log1p(-clean), odds)
        return np.where(answers < 0, -CERTAIN, odds).astype(np.float32)

    def fit(
        self, beliefs: Beliefs, sample: Beliefs
    ) -> "tuple[CandidateTagModel, Calibrator, float]":
        model = replace(self, false_rates=self._false_rates(sample))
        calibrator, gain = calibrate(sample.logits, self.prior, model.likelihood(sample.rows))
        belief = calibrator(sample.logits)
        prior = belief.mean(axis=0, dtype=float)
        wrong = (1 - prior) @ model.false_rates
        clean_odds = _STEEPNESS * np.log(_UNEXPLAINED_SHARE * (prior.sum() + wrong) / wrong)
        if (shown := self.noise_shown) is None:
            shown = model._chance_of_noise(sample, belief)
        clean = min(1 - shown * expit(-clean_odds), expit(CERTAIN))
        model = replace(model, prior=prior, clean_chance=float(clean), noise_shown=shown)
        return model._with_untagged_weight(sample.rows, belief), calibrator, gain

    def _chance_of_noise(self, sample: Beliefs, belief: np.ndarray) -> float:
        """Weigh these false rates against clean lists, which have prior odds of 20 to 1."""
        clean = replace(self, false_rates=np.full_like(self.false_rates, _CLEAN_RATE))
        calibrator, _ = calibrate(sample.logits, self.prior, clean.likelihood(sample.rows))
        gain = self._log_likelihood(sample.rows, belief)
        gain -= clean._log_likelihood(sample.rows, calibrator(sample.logits))
        return float(expit(gain - CLEAR_GAIN))

    def _log_likelihood(self, rows: np.ndarray, belief: np.ndarray) -> float:
        """Return the log-likelihood of the rows' lists, given the calibrated `belief`."""
        listed, answers = belief + (1 - belief) * self.false_rates, self._answers[rows]
        return float(np.log(np.where(answers > 0, listed, 1 - listed))[answers != 0].sum())

    def _with_untagged_weight(self, rows: np.ndarray, belief: np.ndarray) -> "CandidateTagModel":
        """Divide the number of empty lists by the number that the beliefs expect, each plus one."""
        empty = np.count_nonzero(self.labels.sizes[rows] == 0)
        expected = len(rows) * ((1 - belief) * (1 - self.false_rates)).prod(axis=1).mean()
        return replace(self, untagged_weight=float((empty + 1) / (expected + 1)))

    def _false_rates(self, sample: Beliefs) -> np.ndarray:
        """Return the likeliest false rates, which are fitted together with a calibrator."""
        from scipy.optimize import minimize

        answers, tags = self._answers[sample.rows], len(self.prior)
        listed, unlisted = (answers > 0).astype(np.float32), (answers < 0).astype(np.float32)
        centred = sample.logits - sample.logits.mean(axis=0)
        # A point is the scale, the centre of the rates, the offsets, and the rates' deviations.
        start = np.r_[1, logit(self.false_rates.mean()), logit(self.prior), np.zeros(tags)]
        spreads = np.repeat([SCALE_SPREAD, OFFSET_SPREAD, np.inf], [1, 1 + tags, tags])
        width = _RATE_FREEDOM * _RATE_SCALE**2

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            scale, centre, offsets, deviations = np.split(point.astype("f"), [1, 2, 2 + tags])
            rates = expit((centre + deviations).clip(-CERTAIN / 2, CERTAIN / 2))
            absent = 1 - listed * (1 - rates) - unlisted * rates
            value, slope, posterior = label_loss(scale * centred + offsets, 1 - unlisted, absent)
            by_rate = ((1 - posterior) * ((listed + unlisted) * rates - listed)).sum(axis=0)
            tails = (_RATE_FREEDOM + 1) / 2 * np.log1p(deviations**2 / width).sum()
            by_deviation = by_rate + (_RATE_FREEDOM + 1) * deviations / (width + deviations**2)
            gradient = np.r_[(centred * slope).sum(), by_rate.sum(), slope.sum(0), by_deviation]
            pull = (point - start) / spreads**2
            return value.sum() + tails + pull @ (point - start) / 2, gradient + pull

        bounds = [(0, None), *[(None, None)] * (2 * tags + 1)]
        best = minimize(loss, start, jac=True, bounds=bounds, options=SEARCH_OPTIONS).x
        return np.asarray(expit(best[1] + best[2 + tags :]))

    def training_evidence(self, *, balance: bool) -> np.ndarray:
        return np.vstack([self.log_odds(rows) for rows in row_chunks(*self._answers.shape)])

    def summary(self) -> LabelSummary:
        return LabelSummary("candidate tags", self.prior)

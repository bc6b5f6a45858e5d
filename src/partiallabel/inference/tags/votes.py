"""The label model for ticks: Dawid and Skene (1979) for each tag, with shared rates.

Annotator a ticks the tag t with the chance h_at where it is present, and f_at where it is absent.
So the answers on a row have the log-likelihood ratio

    L_t = Σ_ticks log(h_at / f_at) + Σ_other answers about t log((1 − h_at) / (1 − f_at))

`Rates` shares h and f between annotators and tags, and EM fits them. With b the tag's frequency or
a classifier's belief (see `BELIEF_WEIGHT`), `Cooccurrence` adds what the row's other tags say, C_t.
The result is

    (1 − m) sigmoid(logit b_t + L_t + C_t) + m (the share of the answers that tick t)
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from partiallabel.data.labels import Labels
from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.inference.calibration import CLEAR_GAIN
from partiallabel.inference.constants import ANCHOR, ASSUMED_SKILL, ROUNDS
from partiallabel.inference.label_model import LabelSummary, with_corrections
from partiallabel.inference.resolution import is_known
from partiallabel.inference.tags.calibration import calibrate
from partiallabel.inference.tags.ticks import Ticks

# For each round of EM, the part of a row's probabilities that stays with its ticks. It keeps EM
# from drifting towards errors that annotators share, and fades so as not to bias the rates.
_ANCHORS = *np.linspace(ANCHOR, 0, ROUNDS).tolist(), 0.0, 0.0
# m. Annotators err together more often than the model allows, so a split row is never sure.
SHARES_WEIGHT = 0.15
# Tags are ticked together because they occur together, and also because one mistake brings another.
# The votes cannot tell which, so C_t is half of what the ticks suggest.
COOCCURRENCE_WEIGHT = 0.5
# A classifier has learnt the mistakes that the annotators share, and is no second opinion on them.
# So beside several answers, which show those mistakes already, its belief has half its weight.
BELIEF_WEIGHT = 0.5
_PRIOR_EFFECTS = 4.0  # Each variance in `Rates` starts as if so many effects of size 1 were seen.
_SAMPLE_ROWS = 3000  # The co-occurrence is fitted to so many, which bounds its time.
_LEAST = 1e-6  # A probability stays this far from 0 and 1, so that its log-odds are finite.


class Rates:
    """Each annotator's chance of ticking each tag, either where it is present or where it is not.

        logit rate_at = logit assumed_t + crowd + tag_t + annotator_a + pair_at

    Each effect is normal about 0, so thin data leaves a rate with the annotator's and the crowd's.
    The crowd's has the variance 1. The other three variances are estimated (MacKay 1992), so the
    data decides whether annotators differ, and whether each has tags that they know.
    """

    def __init__(self, assumed: np.ndarray, annotators: int) -> None:
        self._log_odds = np.tile(logit(assumed), (annotators, 1))
        self._axes = (0, 1), (0,), (1,), ()  # For each effect, those that it is constant along.
        self.effects = [0 * self._log_odds.sum(axes, keepdims=True) for axes in self._axes]
        self.variances = np.ones(len(self._axes))

    def update(self, ticks: np.ndarray, trials: np.ndarray) -> np.ndarray:
        """Take two Newton steps in each effect towards `ticks` in `trials`. Return the rates."""
        for level, axes in [*enumerate(self._axes)] * 2:
            rates, effect = expit(self._log_odds), self.effects[level]
            information = (trials * rates * (1 - rates)).sum(axes, keepdims=True)
            slope = (ticks - trials * rates).sum(axes, keepdims=True)
            precision = 1 / self.variances[level]
            step = ((slope - precision * effect) / (information + precision)).clip(-1, 1)
            effect += step
            self._log_odds += step
            if level:
                determined = (information / (information + precision)).sum() + _PRIOR_EFFECTS
                self.variances[level] = ((effect**2).sum() + _PRIOR_EFFECTS) / determined
        return np.asarray(expit(self._log_odds).clip(_LEAST, 1 - _LEAST))


@dataclass(frozen=True, eq=False)
class Cooccurrence:
    """What a row's other tags say of each tag: C_t = c_t + Σ_{u ≠ t} (q_u − b_u) W_ut.

    b are the tags' chances before the answers, and q after them. c and W are N(0, 1) beforehand.
    They make each tag's answers likeliest given the others (Besag 1975), which is to maximise
    Σ log(p exp(L) + 1 − p), where p = sigmoid(logit b + C). The diagonal of `weights` holds c.
    """

    weights: np.ndarray

    def __call__(self, surprises: np.ndarray) -> np.ndarray:
        """Return C, given q − b."""
        return np.asarray(surprises @ self.weights + (1 - surprises) * self.weights.diagonal())

    @staticmethod
    def fit(log_prior: np.ndarray, log_ratios: np.ndarray) -> "Cooccurrence":
        from scipy.optimize import minimize

        surprises, tags = expit(log_prior + log_ratios) - expit(log_prior), log_ratios.shape[1]

        def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
            odds = log_prior + Cooccurrence(point.reshape(tags, tags))(surprises)
            slopes = expit(odds) - expit(odds + log_ratios)
            gradient = surprises.T @ slopes
            np.fill_diagonal(gradient, slopes.sum(axis=0))
            value = (np.logaddexp(0, odds) - np.logaddexp(0, odds + log_ratios)).sum()
            return value + point @ point / 2, gradient.ravel() + point

        options = {"maxiter": 2 * ROUNDS, "maxcor": 5}
        best = minimize(loss, np.zeros(tags**2), jac=True, method="L-BFGS-B", options=options)
        return Cooccurrence(best.x.reshape(tags, tags).astype(np.float32))


@dataclass(frozen=True, eq=False)
class TickModel:
    """The fitted model. It is a `TagModel`, and `log_ratios` are L."""

    labels: Labels
    ticks: Ticks
    prior: np.ndarray
    log_ratios: np.ndarray
    cooccurrence: Cooccurrence
    miss_rate: float = 0.0

    @staticmethod
    def of(labels: Labels, beliefs: Beliefs | None = None) -> "TickModel":
        """Fit the model. Any `beliefs` must be calibrated log-odds.

        Before the data, an annotator knows `ASSUMED_SKILL` of the rows, and otherwise ticks a tag
        as often as the crowd does. So a present tag is missed far more often than an absent one is
        ticked. Only answers that something else on their row can check change those rates.
        """
        ticks, rows = Ticks(labels), np.arange(len(labels))
        asked, checked = ticks.asked > 0, ticks.asked > 1
        if labels.corrections is not None:
            checked[is_known(labels.corrections)] = True
        if beliefs:
            checked[beliefs.rows] = True
        shares = ticks.ticked / ticks.asked.clip(1)
        guesses = (1 - ASSUMED_SKILL) * _frequencies(shares, asked)
        hits, slips = (Rates(rate, ticks.annotators) for rate in (ASSUMED_SKILL + guesses, guesses))
        answers, ticked = ticks.by_annotator(checked.astype(np.float32))
        anchor = np.minimum(shares / ASSUMED_SKILL, 1)
        q = anchor.copy()
        for anchored in _ANCHORS:
            prior = _frequencies(q := with_corrections(q, labels, rows), asked)
            present, right = ticks.by_annotator(q * checked)
            h = hits.update(right, present)
            f = slips.update(ticked - right, (answers - present).clip(0))
            log_ratios = ticks.by_row(np.log(h / f), np.log((1 - h) / (1 - f)))
            log_prior = np.tile(logit(prior).astype(np.float32), (len(rows), 1))
            if beliefs:
                log_prior[beliefs.rows] = beliefs.logits
            q = (1 - anchored) * expit(log_prior + log_ratios) + anchored * anchor
        sample = np.random.default_rng(0).permutation(rows[labels.answered])[:_SAMPLE_ROWS]
        cooccurrence = Cooccurrence.fit(log_prior[sample], log_ratios[sample])
        return TickModel(labels, ticks, prior, log_ratios, cooccurrence)

    def likelihood(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.log_ratios[rows])

    def log_odds(self, rows: np.ndarray, belief: np.ndarray | None = None) -> np.ndarray:
        before, asked = self.prior, self.ticks.asked[rows]
        if belief is not None:
            news = logit(belief.clip(_LEAST, 1 - _LEAST)) - logit(before)
            before = expit(logit(before) + np.where(asked > 1, BELIEF_WEIGHT, 1) * news)
        odds = logit(before) + self.log_ratios[rows]
        odds += COOCCURRENCE_WEIGHT * self.cooccurrence(expit(odds) - before)
        weight, shares = SHARES_WEIGHT * (asked > 0), self.ticks.ticked[rows] / asked.clip(1)
        chances = (1 - weight) * expit(odds) + weight * shares
        return np.asarray(logit(chances.clip(_LEAST, 1 - _LEAST)), np.float32)

    def fit(self, beliefs: Beliefs, sample: Beliefs) -> "tuple[TickModel, Calibrator, float]":
        """Calibrate the beliefs, and judge by them the answers that no other answer can check.

        Elsewhere they would make every tick that they predict look true, and tags too common.
        """
        calibrator, gain = calibrate(sample.logits, self.prior, self.likelihood(sample.rows))
        unchecked = self.ticks.asked[beliefs.rows].max(axis=1) == 1
        if gain <= CLEAR_GAIN or not unchecked.any():
            return self, calibrator, gain
        log_odds = logit(calibrator(beliefs.logits[unchecked]).clip(_LEAST, 1 - _LEAST))
        return (
            TickModel.of(self.labels, Beliefs(beliefs.rows[unchecked], log_odds)),
            calibrator,
            gain,
        )

    def training_evidence(self, *, balance: bool) -> np.ndarray:
        return self.log_odds(np.arange(len(self.labels)))

    def summary(self) -> LabelSummary:
        return LabelSummary("ticks", self.prior)


def _frequencies(chances: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """Return each tag's mean chance on the rows where it was asked about, with Jeffreys' prior."""
    sums = (chances * asked).sum(axis=0, dtype=float)
    return np.asarray((sums + 0.5) / (asked.sum(axis=0) + 1))

"""The average of the models of votes, weighted by how well each predicts held-out votes.

**Weights.** Let ℓ_m be the mean log-chance that model m gives a vote, knowing only the other votes.
Every class counts equally in that mean, so a model cannot win by giving up on a rare class. Then

    w_m ∝ odds_m · exp(SHARPNESS · ℓ_m)

The exponent does not grow with the data. A flexible model can predict votes better by describing
their mistakes, so a small gain shows little about the truth, however sure it is. A simple model
that beats all the flexible ones is another matter. A model marked `must_win` therefore takes its
posterior probability against the best other model, going by all the votes.

**Caution.** Votes on one row are not independent, so agreement alone must not make a label certain.
A row has n = (Σ s)² / Σ s² effective votes, over the skills s of its annotators, and each model's
posterior is tempered by Kish's design effect:

    q_m′ ∝ q_m ^ (1 / (1 + c (n − 1)))

c = `CORRELATION` + gain · panel. The gain is how much better the best model predicts votes than the
best model without biases does. The panel is the share of all rows that a typical vote's annotator
answered, since the biases of a few annotators who answer everything do not cancel.
Last, `ANCHOR` · (1 − 1/n) of Σ w_m q_m′
is replaced by the shares of the row's votes, each weighted by s², except as far as a model marked
`must_win` has won.

**Known class shares.** If the user gives them, each class's odds are multiplied by one factor, so
that the mean of all rows' distributions equals those shares (Saerens et al. 2002).

**With a classifier.** Its beliefs show the annotators' biases. As far as they are trusted, the
models without biases lose their odds, and the shares of the votes are replaced by the classes
that the crowd tends to confuse with the row's likely ones (`Average.mistakes`).
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from partiallabel.inference import constants
from partiallabel.inference.beliefs import Calibrator
from partiallabel.inference.calibration import with_mean
from partiallabel.inference.votes.base import Guidance, VoteFit
from partiallabel.inference.votes.crowd import Crowd
from partiallabel.support.maths import softmax


@dataclass(frozen=True, eq=False)
class Average:
    """The result of averaging. `posterior`, `prior` and `skill` are as in `VoteFit`.

    Attributes
    ----------
    weights
        Each model's mean weight over the rows with votes.
    effective
        Each row's effective number of votes, (rows, 1).
    counts
        The expected votes, (answers, classes). Each counts by its annotator's skill, since a guess
        shows nothing of what misleads others.
    settled
        The weight that models marked `must_win` have won.
    """

    posterior: np.ndarray
    prior: np.ndarray
    skill: np.ndarray
    weights: dict[str, float]
    effective: np.ndarray
    counts: np.ndarray
    settled: float

    @property
    def mistakes(self) -> np.ndarray:
        """M_lk, P(class k | a vote for l)."""
        return np.asarray(self.counts / self.counts.sum(axis=1, keepdims=True))


def average(
    crowd: Crowd,
    fits: dict[str, VoteFit],
    guidance: Guidance | None = None,
    *,
    cautious: bool = True,
) -> Average:
    """Average the fitted models, as the module's docstring says.

    Without `cautious`, nothing is tempered or anchored, and a row need not keep its one answer.
    """
    by_row, voted = _row_weights(crowd, fits, guidance), crowd.sizes > 0
    weights = {name: float(weight[voted].mean()) for name, weight in by_row.items()}
    skill, prior = (
        np.sum([weights[name] * getattr(fit, part) for name, fit in fits.items()], axis=0)
        for part in ("skill", "prior")
    )
    known = skill[crowd.votes.annotator]
    effective = np.maximum(crowd.per_row(known) ** 2 / (crowd.per_row(known**2) + 1e-12), 1)
    effective = effective.astype(np.float32)[:, None]
    exponent = 1 / (1 + cautious * _correlation(crowd, fits, known) * (effective - 1))
    posterior = np.zeros((crowd.rows, crowd.classes), np.float32, "F")
    for name, fit in fits.items():
        tempered = softmax(np.log(fit.posterior + 1e-37, order="F") * exponent)
        if fit.scope is None:
            tempered[~voted] = prior
        posterior += by_row[name][:, None] * tempered
    posterior = np.ascontiguousarray(posterior)  # From here on, it is read row by row.
    counts = crowd.by_answer(crowd.tally @ posterior, skill)
    counts += 1e-6 * np.eye(crowd.classes, dtype="f")
    settled = sum(weights[name] for name, fit in fits.items() if fit.must_win and len(fits) > 1)
    # The steps below change `posterior` in place, and so finish this result.
    result = Average(posterior, prior, skill, weights, effective, counts, settled)
    if cautious:
        anchor = crowd.shares(skill**2)
        if guidance:
            anchor += guidance.trust * (posterior @ result.mistakes - anchor)
        # The shares split a partial answer between its classes, so such a row is anchored less.
        exact = crowd.per_row(crowd.counted > 0) / np.maximum(crowd.per_row(1), 1e-9)
        share = constants.ANCHOR * exact[:, None] * (1 - 1 / effective) * (1 - result.settled)
        posterior += share * (anchor - posterior)
    if crowd.labels.class_shares:
        prior, scores = np.array(crowd.labels.class_shares), np.log(posterior + 1e-9)
        posterior[:] = with_mean(Calibrator(offsets=[0] * len(prior)), scores, prior)(scores)
    if cautious:
        _with_single_answers(crowd, posterior, prior, guidance)
    posterior += constants.NEVER_SURE * (1 / crowd.classes - posterior)
    return replace(result, prior=prior)


def _row_weights(
    crowd: Crowd, fits: dict[str, VoteFit], guidance: Guidance | None
) -> dict[str, np.ndarray]:
    """Return each model's weight on each row. A model with a `scope` takes that share first."""
    weights, left, merits = {}, np.ones(crowd.rows, np.float32), {}
    if len(fits) == 1:
        return dict.fromkeys(fits, left)
    tested = crowd.tested.astype(float)  # Single precision would blur a gain among many votes.
    totals = {name: np.log(fit.held_out) @ tested for name, fit in _general(fits).items()}
    for name, fit in fits.items():
        if fit.scope is not None:
            weights[name] = left * fit.scope.astype(np.float32)
            left = left - weights[name]
    for name, fit in _general(fits).items():
        if fit.must_win:
            gain = totals[name] - max(totals[other] for other in totals if other != name)
            weights[name] = left * np.float32(expit(gain + np.log(constants.BY_CHANCE)))
            left = left - weights[name]
        else:
            merits[name] = _merit(crowd, fit, guidance)
    shares = softmax(np.array([list(merits.values())], np.float32))[0]
    return weights | {name: left * share for name, share in zip(merits, shares, strict=True)}


def _general(fits: dict[str, VoteFit]) -> dict[str, VoteFit]:
    return {name: fit for name, fit in fits.items() if fit.scope is None}


def _merit(crowd: Crowd, fit: VoteFit, guidance: Guidance | None) -> float:
    """Return log w_m. A classifier's belief about a row counts as one more held-out vote."""
    # A class with only a few votes must not decide the weights, so each has SHARPNESS more.
    per_class = np.bincount(crowd.votes.label, crowd.tested, crowd.classes) + constants.SHARPNESS
    tested, count = crowd.tested / per_class[crowd.votes.label], crowd.tested.sum()
    total, odds = np.log(fit.held_out) @ tested * count / (tested.sum() + 1e-12), fit.odds
    if guidance:
        chance = (fit.posterior * guidance.odds).sum(axis=1) + constants.NEVER_SURE
        total, count = total + np.log(chance) @ guidance.checks, count + guidance.checks.sum()
        odds *= 1 if fit.biases else 1 - guidance.trust + 1e-9
    return float(np.log(odds) + constants.SHARPNESS * total / (count + 1))


def _correlation(crowd: Crowd, fits: dict[str, VoteFit], known: np.ndarray) -> float:
    """Return c. Votes count by skill here, since the habits of those who guess mislead nobody.

    Rows with a partial answer are left out. The models that are compared here split such an answer
    between its classes, and would take the misfit for a bias.
    """
    tested = crowd.tested * known * (crowd.per_row(crowd.counted == 0) == 0)[crowd.votes.row]
    scores = [
        (np.log(fit.held_out) @ tested / (tested.sum() + 1), fit.biases)
        for fit in _general(fits).values()
    ]
    plain = [score for score, biases in scores if not biases]
    gain = max(score for score, _ in scores) - max(plain) if plain else 0.0
    panel = crowd.answers @ crowd.answers / crowd.answers.sum() / (crowd.sizes > 0).sum()
    return constants.CORRELATION + float(gain * panel * (crowd.annotators > 1))


def _with_single_answers(
    crowd: Crowd, posterior: np.ndarray, prior: np.ndarray, guidance: Guidance | None
) -> None:
    """Change the rows that have one answer in place, so that an unchecked answer is mostly right.

    The models learn from rows with several votes, and those may have got more votes for being hard.
    So their posterior is trusted only by the share of all votes that have a second vote, or as far
    as a classifier checks the row. For the rest, the answer is taken to be known with the chance
    `skill`. Unless a classifier checks it, the answer then stays just ahead of every other class.
    """
    rows = np.flatnonzero(crowd.alone & (crowd.sizes > 0))
    shares, checked = crowd.shares()[rows], guidance.checks[rows, None] if guidance else 0.0
    skill = guidance.skill if guidance else constants.ASSUMED_SKILL
    trust = np.maximum(checked, crowd.tested.sum() / crowd.weight.sum())
    trust = trust * (np.bincount(crowd.votes.row, crowd.counted, crowd.rows)[rows, None] > 0)
    chances = trust * posterior[rows] + (1 - trust) * (skill * shares + (1 - skill) * prior)
    answered = shares == shares.max(axis=1, keepdims=True)
    rival = np.where(answered, 0, chances).max(axis=1, keepdims=True)
    chances = np.where(answered, np.maximum(chances, 1.001 * rival * (1 - checked)), chances)
    posterior[rows] = chances / chances.sum(axis=1, keepdims=True)

"""The one loop that turns a learner of distributions into a learner from ambiguous labels."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from partiallabel.data.labels import Labels
from partiallabel.data.tallies import corrected_rows, training_sets
from partiallabel.support.logistic import fit_scores
from partiallabel.support.maths import softmax

_IMPOSSIBLE = np.float32(-1e4)  # A finite stand-in for log 0, so that differences are not NaN.
_TEMPERATURES = (0.25, 0.5, 1, 1.5, 2, 3)  # A coarse grid, since each round searches it anew.
_LEAST_LIKELIHOOD = 0.01  # Added to each row's, so that one wrong label cannot set the temperature.
_CALIBRATED_CELLS, _FEWEST_ROWS = 200_000, 500  # These bound the time of a round of EM for tags.


def label_evidence(
    labels: Labels, rows: np.ndarray, evidence: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return log P(class | labels) of `rows`, and which of them have labels that say anything.

    `evidence` is `Problem.evidence`. Without it, a set's classes are as likely as they are
    frequent. A row's tags then count as such a set, which is enough to compare features by.
    """
    row_labels = labels.take(rows)
    if labels.are_tags:
        row_labels = replace(row_labels, corrections=None, answers=None)
    sets = training_sets(row_labels)
    labelled = ~sets.all(axis=1) | ((row_labels.sizes > 0) & (evidence is not None))
    labelled |= not labelled.any()
    if evidence is not None:
        return evidence[rows].astype(np.float32), labelled
    counts = (sets[labelled] / sets[labelled].sum(axis=1, keepdims=True)).sum(axis=0) + 1
    return np.where(sets, np.log(counts, dtype=np.float32), _IMPOSSIBLE), labelled


def labelled_rows(labels: Labels) -> np.ndarray:
    """Mark the rows that have an answer or a correction."""
    labelled = labels.answered
    labelled[corrected_rows(labels)[0]] = True
    return labelled


def log_prior_of(targets: np.ndarray) -> np.ndarray:
    """Return the log of the classes' shares in `targets`, with one more row for each class."""
    return np.log((targets.sum(axis=0) + 1) / (len(targets) + targets.shape[1]))


def weighted(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Return each row of `values` times its weight, with the weights scaled to a mean of 1."""
    return values * (weights / weights.mean())[:, None]


def expectation_maximisation(
    believe: Callable[[np.ndarray], np.ndarray], evidence: np.ndarray, rounds: int
) -> np.ndarray:
    """Return the rows' distributions Q after `rounds` of Q_ik ∝ b_ik · P(k | labels_i) / π_k.

    b = softmax(believe(Q)) is what a learner makes of the features once it is fitted to Q, and
    π is the class prior, which b and the evidence both hold (Jin and Ghahramani 2002).
    """
    targets = softmax(evidence)
    likelihood = evidence - log_prior_of(targets)
    for _ in range(rounds):
        targets = softmax(believe(targets) + likelihood)
    return targets


def tempered(
    logits: np.ndarray, targets: np.ndarray, evidence: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Return T (z − log π) + log π, at the temperature T under which the labels are likeliest.

    Held-out logits z are too flat from a learner of soft targets, and too sharp from an overfit.
    """
    log_prior = log_prior_of(weighted(targets, weights))
    likelihood = softmax(evidence - log_prior_of(softmax(evidence)))

    def log_likelihood(scores: np.ndarray) -> float:
        by_row = (softmax(scores) * likelihood).sum(axis=1) + _LEAST_LIKELIHOOD
        return float((weights * np.log(by_row)).sum())

    tried = (np.float32(t) * (logits - log_prior) + log_prior for t in _TEMPERATURES)
    return max(tried, key=log_likelihood)


class TagTargets:
    """The E-step for tags: Q_ik = sigmoid(a z_ik + c_k + L_ik), from held-out logits z.

    L is the log-likelihood ratio of the labels, which is their `evidence` less the prior log-odds.
    The rows must be in random order.

    Attributes
    ----------
    targets
        Q, the probability of each row's tags. It starts from the evidence alone.
    scale, offsets, likelihood
        The a and c under which the labels are likeliest, and that log-likelihood up to a constant.
    """

    def __init__(self, evidence: np.ndarray, weights: np.ndarray) -> None:
        self.targets, self._weights = expit(evidence), weights
        self._prior = (self.targets.sum(axis=0, dtype=float) + 0.5) / (len(evidence) + 1)
        self._ratios = evidence - logit(self._prior).astype(np.float32)

    def update(self, logits: np.ndarray) -> None:
        """Calibrate the logits, and join them with the labels into new targets."""
        sample = slice(max(_CALIBRATED_CELLS // logits.shape[1], _FEWEST_ROWS))
        [scale], offsets, self.likelihood = fit_scores(
            logits[None, sample], self._prior, self._ratios[sample], self._weights[sample]
        )
        self.scale, self.offsets = np.float32(scale), offsets.astype(np.float32)
        self.targets = expit(self.scale * logits + self.offsets + self._ratios)

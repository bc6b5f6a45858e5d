"""What a label model is, and how its evidence is joined with a classifier's beliefs."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.data.tallies import corrected_rows
from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.support.maths import softmax


@dataclass(frozen=True, eq=False)
class Evidence:
    """What the labels of some rows say. The letters are those of the equation in `fuse`.

    Attributes
    ----------
    log_likelihood
        log L, (rows, classes).
    belief_weight
        w, the exponent of the belief.
    overlap
        d, the share by which the classifier repeats the labels' mistakes. It needs `mistakes`, M.
    """

    log_likelihood: np.ndarray
    belief_weight: np.ndarray | float = 1.0
    overlap: np.ndarray | float = 0.0
    mistakes: np.ndarray | None = None


def fuse(prior: np.ndarray, belief: np.ndarray, evidence: Evidence) -> np.ndarray:
    """Return each row's posterior, from the prior π, the likelihood L of its labels and a belief b.

        r ∝ (π L (b / π) ^ w) ^ (1 / (1 + d)),  and the posterior is r + d (r M − r)

    With w = 1 and d = 0 that is Bayes' rule. A weak classifier has a lower w. d is the share by
    which the classifier repeats the labels' own mistakes, and M_lk is P(class k | the label l).
    """
    log_prior = np.log(prior, dtype=np.float32)
    odds = np.log(belief + 1e-30) - log_prior
    scores = log_prior + evidence.log_likelihood + evidence.belief_weight * odds
    posterior = softmax(scores / (1 + evidence.overlap))
    if evidence.mistakes is not None:
        posterior += evidence.overlap * (posterior @ evidence.mistakes - posterior)
    return posterior


def _empty() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class LabelSummary:
    """What a run stores of any label model. What does not apply to its `kind` is empty.

    Attributes
    ----------
    kind
        "sets" or "votes", or for tags "candidate tags" or "ticks".
    miss_rate
        The chance that a candidate set misses the truth.
    confusion
        The whole crowd's P(answer | class), (classes, answers).
    skill
        For each annotator, the share of rows that they know.
    partner
        For each annotator, the one whom they most seem to copy, or to be copied by.
    dependence
        The share of their agreement that is copied.
    agreement
        Each annotator's highest Cohen's kappa with another.
    voted
        Each row's likeliest class by the default average of the models, without beliefs or gold.
    """

    kind: str
    prior: np.ndarray
    miss_rate: float = 0.0
    confusion: np.ndarray = field(default_factory=_empty)
    skill: np.ndarray = field(default_factory=_empty)
    partner: np.ndarray = field(default_factory=_empty)
    dependence: np.ndarray = field(default_factory=_empty)
    agreement: np.ndarray = field(default_factory=_empty)
    voted: np.ndarray = field(default_factory=_empty)


class LabelModel(Protocol):
    """A model of how labels arise, fitted to labels and perhaps to a classifier's beliefs."""

    @property
    def prior(self) -> np.ndarray:
        """How frequent each class is."""

    @property
    def miss_rate(self) -> float:
        """The chance that a candidate set misses the truth. It is 0 for votes."""

    def likelihood(self, rows: np.ndarray) -> np.ndarray:
        """Return P(a row's labels | class), scaled to a mean of 1 under the prior."""

    def evidence(
        self, rows: np.ndarray, belief: np.ndarray, logits: np.ndarray | None, by: Calibrator
    ) -> Evidence:
        """Return what the labels say for `fuse`. `belief` is `by(logits)`, or else the prior."""

    def fit(self, beliefs: Beliefs, sample: Beliefs) -> "tuple[LabelModel, Calibrator, float]":
        """Fit this model again with `beliefs`, of which `sample` are some that have labels.

        Also returns their calibrator, and the log-likelihood of the sample's labels under the
        calibrated beliefs, less that under the prior.
        """

    def training_evidence(self, *, balance: bool) -> np.ndarray | None:
        """Return log P(class | labels) of each row, or None if learners need only the sets."""

    def summary(self) -> LabelSummary: ...


def with_corrections(
    values: np.ndarray, labels: Labels, rows: np.ndarray, of_class: np.ndarray | None = None
) -> np.ndarray:
    """Make the corrected rows of `values` one-hot, in place. `of_class` gives values other than 1.

    With tags, each of the row's tags is set to 1.
    """
    if labels.corrections is not None:
        corrected, classes = corrected_rows(replace(labels, corrections=labels.corrections[rows]))
        values[corrected] = classes if labels.are_tags else 0
        if not labels.are_tags:
            values[corrected, classes] = 1 if of_class is None else of_class[classes]
    return values

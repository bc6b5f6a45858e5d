"""What a label model is: how labels arise from true classes. `infer` works through this alone."""

from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.data.tallies import corrected_rows
from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.inference.fusion import Evidence


def _empty() -> np.ndarray:
    return np.empty(0)


@dataclass(frozen=True, eq=False)
class LabelSummary:
    """What a run stores of any label model. What does not apply to its `kind` is empty.

    Attributes:
        kind: "sets" or "votes".
        miss_rate: The chance that a candidate set misses the truth.
        confusion: The whole crowd's P(answer | class), (classes, answers).
        skill: For each annotator, the share of rows that they know.
        partner: For each annotator, the one whom they most seem to copy, or to be copied by.
        dependence: The share of their agreement that is copied.
        agreement: Each annotator's highest Cohen's kappa with another.
    """

    kind: str
    prior: np.ndarray
    miss_rate: float = 0.0
    confusion: np.ndarray = field(default_factory=_empty)
    skill: np.ndarray = field(default_factory=_empty)
    partner: np.ndarray = field(default_factory=_empty)
    dependence: np.ndarray = field(default_factory=_empty)
    agreement: np.ndarray = field(default_factory=_empty)


class LabelModel(Protocol):
    """Fitted to some labels, and perhaps to a classifier's beliefs about their rows."""

    @property
    def prior(self) -> np.ndarray:
        """How frequent each class is."""

    @property
    def miss_rate(self) -> float:
        """The chance that a candidate set misses the truth. It is 0 for votes."""

    def likelihood(self, rows: np.ndarray) -> np.ndarray:
        """P(a row's labels | class), with a mean of 1 under the prior."""

    def evidence(
        self, rows: np.ndarray, belief: np.ndarray, logits: np.ndarray | None, by: Calibrator
    ) -> Evidence:
        """The labels' side of `fuse`. `belief` is `by(logits)`, or without them the prior."""

    def fit(self, beliefs: Beliefs, sample: Beliefs) -> "tuple[LabelModel, Calibrator, float]":
        """This model fitted again with `beliefs`, of which `sample` are some with labels.

        Also returns their calibrator, and the log-likelihood of the sample's labels under the
        calibrated beliefs, less that under the prior.
        """

    def training_evidence(self, *, balance: bool) -> np.ndarray | None:
        """For learners, log P(class | labels) of each row, where that is more than its set."""

    def summary(self) -> LabelSummary: ...


def with_corrections(
    values: np.ndarray, labels: Labels, rows: np.ndarray, of_class: np.ndarray | None = None
) -> np.ndarray:
    """In `values`, a corrected row's class gets 1 or its entry in `of_class`, and the others 0."""
    if labels.corrections is not None:
        corrected, classes = corrected_rows(replace(labels, corrections=labels.corrections[rows]))
        values[corrected] = 0
        values[corrected, classes] = 1 if of_class is None else of_class[classes]
    return values

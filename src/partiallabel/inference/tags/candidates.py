"""The label model for candidate tags: a row's list holds its true tags and some wrong ones."""

from dataclasses import dataclass

import numpy as np
from scipy.special import logit

from partiallabel.data.labels import Labels
from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.inference.label_model import LabelSummary
from partiallabel.inference.tags.base import CERTAIN
from partiallabel.inference.tags.calibration import calibrate

_TRUE_SHARE = 2 / 3  # The share of the candidates that are taken to be true: lists cannot show it.


@dataclass(frozen=True, eq=False)
class CandidateTagModel:
    """A present tag is always listed, and an absent one with the chance `false_rates`."""

    labels: Labels
    prior: np.ndarray
    false_rates: np.ndarray
    miss_rate: float = 0.0

    @staticmethod
    def of(labels: Labels) -> "CandidateTagModel":
        listed = (labels.candidates.sum(axis=0) + 0.5) / (labels.answered.sum() + 1)
        prior = _TRUE_SHARE * listed
        return CandidateTagModel(labels, prior, (listed - prior) / (1 - prior))

    def likelihood(self, rows: np.ndarray) -> np.ndarray:
        listed = self.labels.candidates[rows].toarray()
        ratios = np.where(listed, -np.log(self.false_rates), -CERTAIN)
        return np.asarray(ratios * self.labels.answered[rows, None], np.float32)

    def log_odds(self, rows: np.ndarray, belief: np.ndarray | None = None) -> np.ndarray:
        return np.asarray(logit(self.prior if belief is None else belief) + self.likelihood(rows))

    def fit(
        self, beliefs: Beliefs, sample: Beliefs
    ) -> "tuple[CandidateTagModel, Calibrator, float]":
        return self, *calibrate(sample.logits, self.prior, self.likelihood(sample.rows))

    def training_evidence(self, *, balance: bool) -> None:
        return None

    def summary(self) -> LabelSummary:
        return LabelSummary("candidate tags", self.prior)

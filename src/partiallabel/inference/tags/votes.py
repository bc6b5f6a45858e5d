"""The label model for ticks."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from partiallabel.data.labels import Labels
from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.inference.label_model import LabelSummary
from partiallabel.inference.tags.calibration import calibrate
from partiallabel.inference.tags.ticks import Ticks


@dataclass(frozen=True, eq=False)
class TickModel:
    """Each annotator has a chance of ticking a present tag, and one of ticking an absent tag."""

    prior: np.ndarray
    log_ratios: np.ndarray
    miss_rate: float = 0.0

    @staticmethod
    def of(labels: Labels) -> "TickModel":
        ticks = Ticks(labels)
        q = ticks.ticked / ticks.asked.clip(1)
        for _ in range(5):
            prior = ((q * (ticks.asked > 0)).sum(axis=0) + 1) / ((ticks.asked > 0).sum(axis=0) + 2)
            (present, hits), (absent, false) = ticks.by_annotator(q), ticks.by_annotator(1 - q)
            hit, slip = (hits + 7) / (present + 10), (false + 0.5) / (absent + 10)
            log_ratios = ticks.by_row(np.log(hit / slip), np.log((1 - hit) / (1 - slip)))
            q = expit(logit(prior) + log_ratios)
        return TickModel(prior, log_ratios)

    def likelihood(self, rows: np.ndarray) -> np.ndarray:
        return np.asarray(self.log_ratios[rows])

    def log_odds(self, rows: np.ndarray, belief: np.ndarray | None = None) -> np.ndarray:
        return np.asarray(logit(self.prior if belief is None else belief) + self.likelihood(rows))

    def fit(self, beliefs: Beliefs, sample: Beliefs) -> "tuple[TickModel, Calibrator, float]":
        return self, *calibrate(sample.logits, self.prior, self.likelihood(sample.rows))

    def training_evidence(self, *, balance: bool) -> np.ndarray:
        return self.log_odds(np.arange(len(self.log_ratios))).astype(np.float32)

    def summary(self) -> LabelSummary:
        return LabelSummary("ticks", self.prior)

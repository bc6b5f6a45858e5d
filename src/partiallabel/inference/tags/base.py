"""What a label model for tags is."""

from typing import Protocol

import numpy as np

from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.inference.label_model import LabelSummary

CERTAIN = 30.0  # These log-odds stand for certainty, and keep sums finite.


class TagModel(Protocol):
    """A model of how ticks or candidate tags arise. Arrays have a column for each tag."""

    @property
    def prior(self) -> np.ndarray:
        """The share of the rows that have each tag."""

    @property
    def miss_rate(self) -> float:
        """The chance that a list of candidates lacks a true tag. It is 0 for votes."""

    def likelihood(self, rows: np.ndarray) -> np.ndarray:
        """Return log P(labels | present) − log P(labels | absent), which is 0 without labels."""

    def log_odds(self, rows: np.ndarray, belief: np.ndarray | None = None) -> np.ndarray:
        """Return each tag's posterior log-odds, given a classifier's calibrated `belief` too."""

    def fit(self, beliefs: Beliefs, sample: Beliefs) -> "tuple[TagModel, Calibrator, float]":
        """Fit this model again with `beliefs`, as `LabelModel.fit` does."""

    def training_evidence(self, *, balance: bool) -> np.ndarray:
        """Return the log-odds of each row's tags from the labels alone, for learners."""

    def summary(self) -> LabelSummary: ...

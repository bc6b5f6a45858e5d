"""Scoring held-out beliefs by the labels, with the rows' weights and alike on every process."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.infer import Inference, infer
from partiallabel.inference.sets import LEAST_MISS_RATE
from partiallabel.inference.tags.candidates import CandidateTagModel
from partiallabel.training.world import World


def resampled_rows(weights: np.ndarray) -> np.ndarray:
    """Return sorted rows in which each occurs as often as its weight, rounded up or down.

    This is systematic resampling (Kitagawa 1996), for weights with a mean of 1. The rows are
    shuffled first, so that no pattern in their order decides which way they are rounded.
    """
    order = np.random.default_rng(0).permutation(len(weights))
    counts = np.diff(np.cumsum(weights[order], dtype=float).round(), prepend=0).astype(int)
    return np.sort(np.repeat(order, counts))


@dataclass(frozen=True)
class Judge:
    """What the labels say of a classifier's held-out beliefs.

    Processes may differ by rounding, so every number that the search decides by is the leader's.

    Attributes
    ----------
    label_inference
        The label model, fitted to the labels alone.
    weights
        As in `Problem.weights`. Beliefs are then scored and calibrated on `resampled_rows`.
    """

    label_inference: Inference
    world: World
    weights: np.ndarray | None = None

    @cached_property
    def _resample(self) -> tuple[np.ndarray, Inference]:
        """The resampled rows, and the label model that is fitted to their labels."""
        assert self.weights is not None
        rows = resampled_rows(self.weights)
        inference = infer(self.label_inference.labels.take(rows))
        if isinstance(model := self.label_inference.label_model, CandidateTagModel):
            # The labels alone do not show the false rates, which came from a classifier.
            inference = replace(inference, label_model=replace(model, labels=inference.labels))
        return rows, replace(inference, calibrator=self.label_inference.calibrator)

    def _weighted(self, members: Sequence[Beliefs]) -> tuple[Inference, Sequence[Beliefs]]:
        """Return the label model and the beliefs of the resample, if there are weights."""
        if self.weights is None:
            return self.label_inference, members
        rows, inference = self._resample
        held_out = np.flatnonzero(np.isin(rows, members[0].rows))
        if not inference.labels.answered[held_out].any():  # No held-out label has any weight.
            return self.label_inference, members
        places = np.searchsorted(members[0].rows, rows[held_out])
        return inference, [Beliefs(held_out, member.logits[places]) for member in members]

    def beliefs(self, rows: np.ndarray, logits: np.ndarray) -> Beliefs:
        """Return the leader's beliefs about `rows`, which must be sorted."""
        return Beliefs(rows, self.world.agree_on_array(logits))

    def score(self, beliefs: Beliefs) -> tuple[float, float]:
        """Return the best scale for the logits, and the labels' mean log-likelihood at it."""
        inference, (beliefs,) = self._weighted([beliefs])
        scale, likelihood = inference.judge(beliefs)
        return self.world.agree(scale), self.world.agree(likelihood)

    def shares(self, members: Sequence[Beliefs], scales: Sequence[float]) -> np.ndarray:
        """Return each member's weight in the best sum of their scaled logits."""
        inference, members = self._weighted(members)
        return self.world.agree_on_array(inference.weigh(members, scales))

    def infer(self, beliefs: Beliefs) -> Inference:
        """Return the label model fitted with `beliefs`, and their calibrator.

        Weights change the calibrator. The label model describes the labels as they were given.
        """
        inference = self.label_inference.with_beliefs(beliefs)
        if self.weights is not None:
            resampled, (beliefs,) = self._weighted([beliefs])
            weighted = resampled.with_beliefs(beliefs)
            inference = replace(
                inference,
                calibrator=weighted.calibrator,
                likelihood=weighted.likelihood,
                informative=weighted.informative,
            )
        return replace(inference, informative=bool(self.world.agree(inference.informative)))

    def sets_miss_truth(self, inference: Inference) -> bool:
        """Return whether the beliefs in `inference` have shown sets that lack their true class."""
        return self.world.agree(inference.label_model.miss_rate) > LEAST_MISS_RATE

"""What a model of votes takes and gives."""

from dataclasses import dataclass
from typing import Protocol

import numpy as np

from partiallabel.inference.votes.crowd import Crowd


@dataclass(frozen=True, eq=False)
class Guidance:
    """What a classifier's held-out beliefs add to the votes.

    Attributes
    ----------
    start
        Each row's distribution, in place of the shares of its votes.
    odds
        belief / prior, with ones where there is no belief.
    trust
        From 0 to 1, how far the beliefs can stand in for the truth.
    checks
        For each row, how far a belief can check its one answer, from 0 to 1.
    prior
        The class prior, which is then not fitted.
    skill
        The skill to assume for a row's only answer, where no belief checks that answer.
    """

    start: np.ndarray
    odds: np.ndarray
    trust: float
    checks: np.ndarray
    prior: np.ndarray
    skill: float


@dataclass(frozen=True, eq=False)
class VoteFit:
    """A fitted model of votes.

    Attributes
    ----------
    posterior
        P(class | the row's votes), (rows, classes), under `prior`.
    held_out
        For each vote, its chance given the other votes.
    skill
        For each annotator, the share of rows that they know.
    odds
        The prior odds of this model.
    biases
        Whether it lets an annotator favour some classes.
    scope
        For a model of only one kind of vote, how far each row's votes are of that kind. That takes
        the place of `held_out` as the model's weight.
    must_win
        Whether the average uses it only as far as it beats every other model.
    """

    posterior: np.ndarray
    prior: np.ndarray
    held_out: np.ndarray
    skill: np.ndarray
    odds: float = 1.0
    biases: bool = True
    scope: np.ndarray | None = None
    must_win: bool = False


class VoteFitter(Protocol):
    def __call__(self, crowd: Crowd, guidance: Guidance | None = None) -> VoteFit | None:
        """Fit the model, or return None if it does not apply to this crowd."""

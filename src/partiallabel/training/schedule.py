"""The optimiser, the learning rate of each step, and the rows of each batch."""

import math
from dataclasses import dataclass, field
from itertools import pairwise

import numpy as np

# The learning rate rises over this share of the steps, so that the first updates are not too large.
_RAMP_SHARE = 0.03
_FINAL_RATE = 1e-3  # The PiCO paper ends at this share of its first learning rate.
# SGD has the PiCO paper's momentum, and AdamW has PyTorch's defaults.
SGD_MOMENTUM, BETAS, EPSILON = 0.9, (0.9, 0.999), 1e-8


@dataclass(frozen=True)
class Schedule:
    """The order of the rows and the learning rates of one run.

    Attributes
    ----------
    rows : int
        The number of rows that a network sees in an epoch.
    paper : bool
        Whether the learning rate changes only from epoch to epoch and has no ramp, as in the paper.
    parts : tuple of int
        The number of rows of each network, which only a `Stack` must give. One network's rows
        follow another's in the task, and `rows` is the largest of these numbers.
    weights : ndarray or None
        The `sample_weight` of each row of the task, if the rows do not all count equally.
    """

    rows: int
    epochs: int
    batch_size: int
    optimizer: str
    learning_rate: float
    weight_decay: float
    seed: int
    paper: bool = False
    parts: tuple[int, ...] = ()
    weights: np.ndarray | None = field(default=None, compare=False)

    @property
    def networks(self) -> int:
        return len(self.parts) or 1

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.rows // self.batch_size)

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def batches(self, epoch: int) -> list[np.ndarray]:
        """Return an epoch's rows in batches of nearly equal size, so that no last one is tiny."""
        random = np.random.default_rng([self.seed, epoch])
        starts = np.cumsum([0, *(self.parts or [self.rows])])
        orders = np.array([self._order(*bounds, random) for bounds in pairwise(starts)])
        return [batch.ravel() for batch in np.array_split(orders, self.steps_per_epoch, axis=1)]

    def _order(self, start: int, stop: int, random: np.random.Generator) -> np.ndarray:
        """Return the rows that one network sees in an epoch, of the task's rows `start:stop`.

        With equal weights it sees each row once, or again if it must keep up with a larger network
        of its stack. Otherwise each row's expected count is in proportion to its weight. The rows
        are drawn by systematic sampling, so a count is always its expectation rounded up or down.
        """
        shuffled = start + random.permutation(stop - start)
        if self.weights is None or np.ptp(self.weights[shuffled]) == 0:
            return np.resize(shuffled, self.rows)
        ends = self.weights[shuffled].cumsum(dtype=np.float64)
        # These evenly spaced points lie in (0, total], so none falls on a row of weight zero.
        points = (np.arange(1, self.rows + 1) - random.random()) / self.rows * ends[-1]
        return random.permutation(shuffled[np.searchsorted(ends, points)])

    def rate(self, epoch: int, step: int) -> float:
        """Return a step's learning rate, which rises in a short ramp and falls along a cosine."""
        done = epoch * self.steps_per_epoch + (0 if self.paper else step)
        ramp = 1.0 if self.paper else min((done + 1) / (_RAMP_SHARE * self.steps), 1.0)
        cosine = (1 + math.cos(math.pi * done / self.steps)) / 2
        return self.learning_rate * ramp * (_FINAL_RATE + (1 - _FINAL_RATE) * cosine)

"""The optimiser, the learning rate of each step, and the rows of each batch."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from torch import nn


@dataclass(frozen=True)
class Schedule:
    """With `paper`, the learning rate follows its cosine epoch by epoch, without a ramp."""

    rows: int
    epochs: int
    batch_size: int
    optimizer: str
    learning_rate: float
    weight_decay: float
    seed: int
    paper: bool = False

    @property
    def steps_per_epoch(self) -> int:
        return -(-self.rows // self.batch_size)

    @property
    def steps(self) -> int:
        return self.epochs * self.steps_per_epoch

    def batches(self, epoch: int) -> list[np.ndarray]:
        """Every row once, in batches of nearly equal size, so that no last batch is tiny."""
        order = np.random.default_rng([self.seed, epoch]).permutation(self.rows)
        return np.array_split(order, self.steps_per_epoch)

    def rate(self, epoch: int, step: int) -> float:
        """A cosine down to a thousandth."""
        done = epoch * self.steps_per_epoch + (0 if self.paper else step)
        ramp = 1.0 if self.paper else min((done + 1) / (0.03 * self.steps), 1.0)
        cosine = (1 + math.cos(math.pi * done / self.steps)) / 2
        return self.learning_rate * ramp * (1e-3 + (1 - 1e-3) * cosine)

    def make_optimizer(self, parameters: list[nn.Parameter]) -> torch.optim.Optimizer:
        rate, decay = self.learning_rate, self.weight_decay
        if self.optimizer == "sgd":
            return torch.optim.SGD(parameters, rate, momentum=0.9, weight_decay=decay, fused=True)
        return torch.optim.AdamW(parameters, rate, weight_decay=decay, fused=True)

"""Baselines that fix their targets before training: what people do without this library."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from partiallabel import losses
from partiallabel.methods.base import BaseMethod, Batch, Forward, State, Task


@dataclass
class Uniform(BaseMethod):
    """A baseline in which every candidate of a row counts equally, for the whole run."""

    replayable: ClassVar[bool] = True
    stackable: ClassVar[bool] = True

    def _targets(self, task: Task) -> Tensor:
        return task.uniform_targets()

    def setup(self, network: nn.Module, task: Task) -> nn.Module:
        """Fix each row's target."""
        self.state = State(targets=self._targets(task))
        return self.state

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """Return the cross-entropy −Σ_j t_j log p_j with the fixed targets."""
        return losses.soft_cross_entropy(network(batch.view(0))[0], self.state.targets[batch.rows])


def _one_hot(task: Task, labels: Tensor) -> Tensor:
    """Return one-hot targets. A label of -1 gives a row of zeros, which contributes no loss."""
    classes = torch.arange(task.classes, device=labels.device)
    return (labels[:, None] == classes).to(torch.get_default_dtype())


@dataclass
class Random(Uniform):
    """A baseline that draws one candidate for each row, and takes it as the true label."""

    replayable: ClassVar[bool] = True
    stackable: ClassVar[bool] = True

    def _targets(self, task: Task) -> Tensor:
        draws = torch.rand(
            task.candidates.shape, generator=torch.Generator().manual_seed(task.seed)
        )
        return _one_hot(
            task, losses.candidate_argmax(draws.to(task.candidates.device), task.candidates)
        )


@dataclass
class Majority(Uniform):
    """A baseline that takes each row's most voted class as its true label."""

    replayable: ClassVar[bool] = True
    stackable: ClassVar[bool] = True

    def _targets(self, task: Task) -> Tensor:
        assert task.majority is not None
        return _one_hot(task, task.majority)


@dataclass
class Supervised(Uniform):
    """A baseline that learns only from the rows with exactly one candidate."""

    replayable: ClassVar[bool] = True
    stackable: ClassVar[bool] = True

    def _targets(self, task: Task) -> Tensor:
        return task.uniform_targets().mul_(task.candidates.sum(dim=1, keepdim=True) == 1)

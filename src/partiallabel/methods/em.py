"""Expectation-maximisation over a row's true class, with mixup. No paper describes it."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits

from partiallabel import losses
from partiallabel.methods.base import BaseMethod, Batch, Forward, State, Task
from partiallabel.support.fields import number

# A target remembers 1 / (1 − φ) epochs: by default a tenth of the run, and at most ten epochs, so
# that it keeps up with the network.
_MEMORIES_PER_RUN, _MOST_TARGET_MOMENTUM = 10, 0.9


@dataclass
class EM(BaseMethod):
    """Expectation-maximisation, in which each target moves towards the row's posterior.

    The posterior is the network's prediction times the evidence of the labels. With votes, that
    evidence comes from the label model. Mixup keeps the network from memorising a target and then
    confirming it. For tags, a sigmoid for each takes the place of the softmax.

    Parameters
    ----------
    miss_rate : float, default=0.0
        The assumed chance η that a candidate set misses the truth. Votes and tags do not use it.
    mixup : float, default=1.0
        The α of mixup's Beta(α, α). Zero turns mixup off.
    target_momentum : float, optional
        The weight φ of the old target. The default is scaled to the length of the run.
    """

    miss_rate: float = number(0.0, 0, 0.9)
    mixup: float = number(1.0)
    target_momentum: float = number(None, 0, 1)

    stackable: ClassVar[bool] = True
    learns_tags: ClassVar[bool] = True

    @property
    def replayable(self) -> bool:  # type: ignore[override]
        """Whether a step may be a CUDA graph, which mixup's draws on the host rule out."""
        return not self.mixup

    def setup(self, network: nn.Module, task: Task) -> nn.Module:
        """Start each target from the evidence of its labels alone."""
        momentum = max(1 - _MEMORIES_PER_RUN / task.epochs, 0.0)
        self._default(target_momentum=min(momentum, _MOST_TARGET_MOMENTUM))
        self.task = task
        targets = task.uniform_targets() if task.evidence is None else self._link(task.evidence)
        self.state = State(targets=targets, log_prior=targets.new_zeros(task.classes))
        if task.tags:  # The evidence holds these prior log-odds, and so does the network.
            self.state.log_prior.copy_(((targets.sum(dim=0) + 0.5) / (task.rows + 1)).logit())
        return self.state

    def _link(self, scores: Tensor) -> Tensor:
        return scores.sigmoid() if self.task.tags else scores.softmax(dim=1)

    def _loss(self, logits: Tensor, targets: Tensor) -> Tensor:
        if self.task.tags:
            return binary_cross_entropy_with_logits(logits, targets) * self.task.classes
        return losses.soft_cross_entropy(logits, targets)

    def begin_epoch(self, epoch: int) -> None:
        """Estimate the class prior π that the network has learnt, so that `step` can remove it."""
        # Votes bring a class prior. Counting the network's too would let frequent classes grow.
        if epoch and not self.task.tags and (self.task.balance or self.task.evidence is not None):
            self.state.log_prior.copy_((self.state.targets.sum(dim=0) + 1).log())

    def _evidence(self, batch: Batch) -> Tensor:
        """Return log e, the evidence of each row's labels for each class."""
        if self.task.evidence is not None:
            return self.task.evidence[batch.rows]
        size = batch.candidates.sum(dim=1, keepdim=True)
        outside = self.miss_rate / (self.task.classes - size).clamp(min=1)
        if self.task.certain is not None:
            outside = outside * ~self.task.certain[batch.rows, None]
        return torch.where(batch.candidates, ((1 - self.miss_rate) / size).log(), outside.log())

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """Return the cross-entropy with the targets (M-step), and move the targets (E-step).

        The loss is −Σ_j t_j log p_j, after mixup. Then, with p from the unmixed view:

            t ← φ t + (1 − φ) r, where r_j ∝ p_j e_j / π_j

        Without votes, the evidence e shares 1 − η equally among the candidates, and η among the
        other classes. The prior π is uniform unless there are votes or the classes are balanced.
        """
        inputs, targets = batch.view(0), self.state.targets[batch.rows]
        if self.mixup:
            with torch.no_grad():
                logits, _ = network(inputs)
            inputs, mixed = batch.mixup(inputs, targets, self.mixup)
            loss = self._loss(network(inputs)[0], mixed)
        else:
            logits, _ = network(inputs)
            loss = self._loss(logits, targets)
        belief = logits.detach() - self.state.log_prior
        posterior = self._link(belief + self._evidence(batch))
        self.state.targets[batch.rows] = targets.lerp(posterior, 1 - self.target_momentum)
        return loss

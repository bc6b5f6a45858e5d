"""ALIM: PiCO that gives some weight to the labels outside a set."""

from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor, nn

from partiallabel import losses
from partiallabel.methods.base import Batch, Forward, Task
from partiallabel.methods.pico import PiCO
from partiallabel.support.fields import number, whole

# Rows stay in their sets for the run's epochs divided by this, until the prototypes mean something.
_WAITS_PER_RUN = 10


@dataclass
class ALIM(PiCO):
    """PiCO with some weight on the labels outside a set, for sets that may miss the truth.

    The paper is Xu, Lian, Feng, Liu and Tao, *ALIM: Adjusting Label Importance Mechanism for Noisy
    Partial Label Learning*, NeurIPS 2023. The method also takes all of `PiCO`'s parameters.

    Parameters
    ----------
    miss_rate : float, default=0.1
        The assumed chance η that a set misses the truth.
    mixup : float, default=4.0
        The α of mixup's Beta(α, α). Zero turns mixup off.
    leave_epoch : int, optional
        The first epoch in which a label may leave its set. The default is a tenth of the run, but
        not before the targets have moved for an epoch.
    """

    miss_rate: float = number(0.1, 0, 0.9)
    mixup: float = number(4.0)
    leave_epoch: int = whole(None, 1)

    def setup(self, network: Any, task: Task) -> nn.Module:
        """Create PiCO's state, and start the weight λ of the non-candidates at zero."""
        super().setup(network, task)
        self._default(leave_epoch=max(task.epochs // _WAITS_PER_RUN, self.warmup_epochs + 1))
        # Unlabelled and corrected rows cannot leave their set, so they are no part of the share.
        self._may_leave = ~task.candidates.all(dim=1)
        if task.certain is not None:
            self._may_leave &= ~task.certain
        zeros = self.state.targets.new_zeros
        self.state.add(log_ratios=zeros(task.rows), log_weight=zeros(()).log())
        return self.state

    def begin_epoch(self, epoch: int) -> None:
        """Set λ so that a share η of the rows would leave their set.

        That is the η-quantile of max_{j∈S} P_j / max_{j∉S} P_j in the epoch before, and at most 1.
        """
        ratios = self.state.log_ratios[self._may_leave]
        if epoch >= self.leave_epoch and self.miss_rate and len(ratios):
            quantile = ratios.sort().values[int(self.miss_rate * len(ratios))]
            self.state.log_weight.copy_(quantile.clamp(max=0))

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """Return the loss of Xu et al. (NeurIPS 2023), and move PiCO's state.

        Wherever PiCO multiplies by the mask S, this takes S + λ (1 − S): for the pseudo label, from
        p, and for the target, from P = softmax(q·μ / τ). A row that a person has corrected keeps
        λ = 0. The loss is PiCO's plus the cross-entropy of the mixed query view and target.
        """
        state, inputs, inside = self.state, batch.view(0), batch.candidates
        log_weight = torch.where(self._may_leave[batch.rows, None], state.log_weight, -torch.inf)
        log_mask = torch.where(inside, 0.0, log_weight)
        logits, queries = network(inputs)
        labels = (logits.detach() + log_mask).argmax(dim=1)
        scores = queries.detach() @ state.prototypes.T
        best = [scores.masked_fill(hidden, -torch.inf).amax(dim=1) for hidden in (~inside, inside)]
        state.log_ratios[batch.rows] = (best[0] - best[1]) / self.temperature
        self._move_prototypes(queries, labels)
        keys = self._keys(batch)
        contrastive, _ = self._contrast(queries, keys, labels, batch)
        self._enqueue(queue=keys, queue_labels=labels)
        unmasked = replace(batch, candidates=torch.ones_like(inside))
        targets = self._move_targets(scores + self.temperature * log_mask, unmasked)
        batch.metrics["classification"] = losses.soft_cross_entropy(logits, targets)
        loss = batch.metrics["classification"] + self.contrastive_weight * contrastive
        if not self.mixup:
            return loss
        mixed_inputs, mixed_targets = batch.mixup(inputs, targets, self.mixup)
        return loss + losses.soft_cross_entropy(network(mixed_inputs)[0], mixed_targets)

    def end_epoch(self) -> dict[str, float]:
        """Return PiCO's measurements, and λ as `outside_weight`."""
        return super().end_epoch() | {"outside_weight": float(self.state.log_weight.exp())}

"""CRDPLL: consistency regularisation for deep partial-label learning."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from partiallabel import losses
from partiallabel.losses.classification import kl_divergence, non_candidate_loss
from partiallabel.methods.base import BaseMethod, Batch, Forward, State, Task
from partiallabel.support.fields import number, whole


@dataclass
class CRDPLL(BaseMethod):
    """Consistency regularisation, which makes three views of a row agree with one target.

    The paper is Wu, Wang and Zhang, *Revisiting Consistency Regularization for Deep Partial Label
    Learning*, ICML 2022.

    Parameters
    ----------
    consistency_weight : float, default=1.0
        The final weight λ of the consistency term.
    ramp_epochs : int, optional
        The number of epochs T over which that weight grows. The default is half the run, as in
        the paper.
    """

    consistency_weight: float = number(1.0)
    ramp_epochs: int = whole(None, 1)

    replayable: ClassVar[bool] = True
    stackable: ClassVar[bool] = True

    def setup(self, network: nn.Module, task: Task) -> nn.Module:
        """Start each target uniform on its candidate set."""
        self._default(ramp_epochs=max(task.epochs // 2, 1))
        self.state = State(targets=task.uniform_targets())
        return self.state

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """Return the loss of Wu et al. (ICML 2022), and move the targets.

        With p⁰ the probabilities of the query view, and p¹ and p² those of two key views:

            L = −Σ_{j∉S} log(1 − p⁰_j) + λ min(epoch / T, 1) Σ_v KL(t ‖ pᵛ)

        The target then becomes t_j ∝ (p⁰_j p¹_j p²_j)^(1/3) within S.
        """
        logits = torch.stack([network(batch.view(which))[0] for which in range(3)])
        targets = self.state.targets[batch.rows]
        classification = non_candidate_loss(logits[0], batch.candidates)
        consistency = torch.stack([kl_divergence(z, targets) for z in logits]).sum()
        # The softmax of the mean logits is the normalised geometric mean of the probabilities.
        mean = logits.detach().mean(dim=0)
        self.state.targets[batch.rows] = losses.candidate_softmax(mean, batch.candidates)
        batch.metrics.update(classification=classification, consistency=consistency)
        weight = self.consistency_weight * min(batch.epoch / self.ramp_epochs, 1)
        return classification + weight * consistency

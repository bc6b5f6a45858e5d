"""PaPi: partial-label learning with a guided prototypical classifier."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from partiallabel import losses
from partiallabel.methods.base import BaseMethod, Batch, Forward, State, Task
from partiallabel.methods.momentum import PAPER_TARGET_MOMENTA, linear, scaled_target_momenta
from partiallabel.support.fields import number, whole

# The paper ramps the alignment up over 10 epochs, which are a fiftieth of its run.
_PAPER_RAMP_EPOCHS, _RAMPS_PER_RUN = 10, 50


@dataclass
class PaPi(BaseMethod):
    """A guided prototypical classifier, in which the classifier's targets teach the prototypes.

    The paper is Xia, Lv, Xu, Niu and Geng, *Towards Effective Visual Representations for
    Partial-Label Learning*, CVPR 2023. Unlike PiCO, it has mixup and no contrastive loss.

    Parameters
    ----------
    temperature : float, default=0.3
        The temperature τ of the prototypes' scores.
    alignment_weight : float, default=1.0
        The final weight λ of the alignment term.
    ramp_epochs : int, optional
        The number of epochs T over which that weight grows. The default is a fiftieth of the run.
    mixup : float, default=8.0
        The α of mixup's Beta(α, α).
    target_momentum, final_target_momentum : float, optional
        The momentum φ of the targets in the first and in the last epoch. The defaults are scaled
        to the length of the run, as they are for PiCO.
    prototype_momentum : float, default=0.9
        The momentum γ of the prototypes in the first epoch.
    final_prototype_momentum : float, default=0.5
        The momentum γ in the last epoch.
    """

    temperature: float = number(0.3, 1e-3)
    alignment_weight: float = number(1.0)
    ramp_epochs: int = whole(None, 1)
    mixup: float = number(8.0, 1e-3)
    target_momentum: float = number(None, 0, 1)
    final_target_momentum: float = number(None, 0, 1)
    prototype_momentum: float = number(0.9, 0, 1)
    final_prototype_momentum: float = number(0.5, 0, 1)

    contrastive: ClassVar[bool] = True

    def setup(self, network: Any, task: Task) -> nn.Module:
        """Start with uniform targets, and with the prototypes at zero."""
        if task.paper:
            self._default(**PAPER_TARGET_MOMENTA, ramp_epochs=_PAPER_RAMP_EPOCHS)
        self._default(**scaled_target_momenta(task.epochs, self.target_momentum))
        self._default(ramp_epochs=max(task.epochs // _RAMPS_PER_RUN, 1))
        self.epochs = task.epochs
        prototypes = network.new_state(task.classes, network.embedding_size)
        self.state = State(targets=task.uniform_targets(), prototypes=prototypes)
        return self.state

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """Return the loss of Xia et al. (CVPR 2023), and move the targets and the prototypes.

        With p the query view's probabilities, t ← φ t + (1 − φ) p·S / Σ_S p. Both views and t are
        then mixed alike, which gives the embeddings e⁰ and e¹ and the target t̃:

            L = −Σ_j t_j log p_j − min(epoch / T, 1) λ Σ_v Σ_j t̃_j log softmax(eᵛ·μ / τ)_j

        The second term is the paper's KL divergence, less a constant. Last, each unmixed view's
        embedding e moves the prototype of its likeliest candidate: μ ← γ μ + (1 − γ) e, normalised.
        """
        views = batch.view(0), batch.view(1)
        logits, queries = network(views[0])
        with torch.no_grad():
            key_logits, keys = network(views[1])
        targets = self._move_targets(logits.detach(), batch)
        classification = losses.soft_cross_entropy(logits, targets)

        mixed_views, mixed_targets = batch.mixup(torch.stack(views, dim=1), targets, self.mixup)
        # The backward pass needs this new tensor, because the prototypes change in place first.
        scaled = self.state.prototypes.T / self.temperature
        scores = [network(view)[1] @ scaled for view in mixed_views.unbind(dim=1)]
        alignment = torch.stack([losses.soft_cross_entropy(s, mixed_targets) for s in scores]).sum()

        self._move_prototypes(torch.cat([logits, key_logits]), torch.cat([queries, keys]), batch)
        batch.metrics.update(classification=classification, alignment=alignment)
        weight = self.alignment_weight * min(batch.epoch / self.ramp_epochs, 1)
        return classification + weight * alignment

    def _move_targets(self, logits: Tensor, batch: Batch) -> Tensor:
        momentum = linear(
            self.target_momentum, self.final_target_momentum, batch.epoch, self.epochs
        )
        belief = losses.candidate_softmax(logits, batch.candidates)
        targets = belief.lerp(self.state.targets[batch.rows], momentum)
        self.state.targets[batch.rows] = targets
        return targets

    @torch.no_grad()
    def _move_prototypes(self, logits: Tensor, embeddings: Tensor, batch: Batch) -> None:
        first, last = self.prototype_momentum, self.final_prototype_momentum
        momentum, prototypes = linear(first, last, batch.epoch, self.epochs), self.state.prototypes
        labels = losses.candidate_argmax(logits, batch.candidates.repeat(2, 1))
        prototypes.copy_(losses.update_prototypes(prototypes, embeddings, labels, momentum))

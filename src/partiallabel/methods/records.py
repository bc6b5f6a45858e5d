"""RECORDS: rebalancing for long-tailed partial-label learning."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn

from partiallabel import losses
from partiallabel.losses.classification import kl_divergence, non_candidate_loss
from partiallabel.methods.base import BaseMethod, Batch, Forward, State, Task
from partiallabel.support.fields import number, whole


@dataclass
class RECORDS(BaseMethod):
    """Dynamic rebalancing, which subtracts the classifier's bias towards frequent classes.

    The paper is Hong, Yao, Zhou, Zhang and Wang, *Long-Tailed Partial Label Learning via Dynamic
    Rebalancing*, ICLR 2023. The finished network predicts as if all classes were equally frequent.

    Parameters
    ----------
    feature_momentum : float, default=0.9
        The momentum m of the mean features, from which the bias is estimated.
    warmup_epochs : int, default=1
        The number of epochs in which the targets stay uniform on their sets.
    """

    feature_momentum: float = number(0.9, 0, 1)
    warmup_epochs: int = whole(1)

    replayable: ClassVar[bool] = True

    def setup(self, network: Any, task: Task) -> nn.Module:
        """Start with uniform targets, and with the mean features at zero."""
        network.gives_features = True
        self._classifier = network.classifier
        mean = torch.zeros_like(network.classifier.weight[0])
        self.state = State(targets=task.uniform_targets(), mean_features=mean)
        return self.state

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """Return the loss of Hong et al. (ICLR 2023), and move the targets.

        The loss is the authors' form of CRDPLL, over the query view and the key view:

            L = Σ_v [ −Σ_{j∉S} log(1 − pᵛ_j) + KL(t ‖ pᵛ) ]

        The mean features move, F ← m F + (1 − m) · (the batch's mean features). With g the linear
        classifier, the bias is b = log softmax(g(F)). The target then becomes the softmax within S
        of the two views' mean of z − b.
        """
        outputs = [network(batch.view(which)) for which in range(2)]
        logits, features = (torch.stack(both) for both in zip(*outputs, strict=True))
        targets = self.state.targets[batch.rows]
        terms = [
            non_candidate_loss(z, batch.candidates) + kl_divergence(z, targets) for z in logits
        ]
        self.state.mean_features.lerp_(
            features.detach().mean(dim=(0, 1)), 1 - self.feature_momentum
        )
        if batch.epoch >= self.warmup_epochs:
            balanced = logits.detach().mean(dim=0) - self._bias()
            self.state.targets[batch.rows] = losses.candidate_softmax(balanced, batch.candidates)
        return torch.stack(terms).sum()

    @torch.no_grad()
    def _bias(self) -> Tensor:
        return self._classifier(self.state.mean_features).log_softmax(dim=0)

    @torch.no_grad()
    def end_training(self) -> None:
        """Subtract the bias b from the classifier, so that it predicts z − b."""
        self._classifier.bias -= self._bias()

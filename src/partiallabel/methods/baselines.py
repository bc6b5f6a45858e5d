"""The other methods of the PiCO paper's Table 1."""

from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Tensor, nn

from partiallabel import losses
from partiallabel.methods.base import BaseMethod, Batch, Forward, State, Task
from partiallabel.support.fields import choice, number


@dataclass
class PRODEN(BaseMethod):
    """Progressive identification, in which the targets follow the model within each set.

    The paper is Lv, Xu, Feng, Niu, Geng and Sugiyama, *Progressive Identification of True Labels
    for Partial-Label Learning*, ICML 2020.
    """

    replayable: ClassVar[bool] = True
    stackable: ClassVar[bool] = True

    def setup(self, network: nn.Module, task: Task) -> nn.Module:
        """Start each target uniform on its candidate set."""
        self.state = State(targets=task.uniform_targets())
        return self.state

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """Return −Σ_j t_j log p_j, and then set t to p, normalised within S (Lv et al. 2020)."""
        logits, _ = network(batch.view(0))
        loss = losses.soft_cross_entropy(logits, self.state.targets[batch.rows])
        self.state.targets[batch.rows] = losses.candidate_softmax(logits.detach(), batch.candidates)
        return loss


@dataclass
class LWS(BaseMethod):
    """The leveraged weighted loss, which also pushes down the classes outside each set.

    The paper is Wen, Cui, Hang, Liu, Wang and Lin, *Leveraged Weighted Loss for Partial Label
    Learning*, ICML 2021.

    Parameters
    ----------
    beta : float, default=1.0
        The weight β of the non-candidates against the candidates.
    form : {"log", "sigmoid"}, default="log"
        The binary loss ψ(z) is −log σ(z) or σ(−z).
    """

    beta: float = number(1.0)
    form: str = choice("log", "sigmoid")

    replayable: ClassVar[bool] = True
    stackable: ClassVar[bool] = True

    def setup(self, network: nn.Module, task: Task) -> nn.Module:
        """Start every class of every row with the weight 1 / K, where K counts the classes."""
        shape, device = task.candidates.shape, task.candidates.device
        self.state = State(weights=torch.full(shape, 1 / task.classes, device=device))
        return self.state

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """Return Σ_{j∈S} w_j ψ(z_j) + β Σ_{j∉S} w_j ψ(−z_j) (Wen et al. 2021).

        The weights w then become p, normalised separately inside and outside S.
        """
        logits, _ = network(batch.view(0))
        weights = self.state.weights[batch.rows]
        loss = losses.lws_loss(logits, batch.candidates, weights, self.beta, log=self.form == "log")
        inside = losses.candidate_softmax(logits.detach(), batch.candidates)
        outside = losses.candidate_softmax(logits.detach(), ~batch.candidates)
        self.state.weights[batch.rows] = inside + outside
        return loss


@dataclass
class CC(BaseMethod):
    """The classifier-consistent loss, which maximises the probability of each candidate set.

    The paper is Feng et al., *Provably Consistent Partial-Label Learning*, NeurIPS 2020.
    """

    replayable: ClassVar[bool] = True
    stackable: ClassVar[bool] = True

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """Return −log Σ_{j∈S} p_j (Feng et al. 2020)."""
        return losses.cc_loss(network(batch.view(0))[0], batch.candidates)


@dataclass
class MSE(BaseMethod):
    """The unbiased squared-error risk, which reads the non-candidates as complementary labels.

    The paper is Feng et al., *Learning with Multiple Complementary Labels*, ICML 2020.
    """

    replayable: ClassVar[bool] = True
    stackable: ClassVar[bool] = True

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """Return Σ_{j∈S} ℓ_j − (s − 1) / (K − s) Σ_{j∉S} ℓ_j (Feng et al. 2020).

        Here ℓ_j = ‖p − e_j‖², and S holds s of the K classes.
        """
        return losses.mse_loss(network(batch.view(0))[0], batch.candidates)


@dataclass
class EXP(BaseMethod):
    """The exponential bound, which reads the non-candidates as complementary labels.

    The paper is Feng et al., *Learning with Multiple Complementary Labels*, ICML 2020.
    """

    replayable: ClassVar[bool] = True
    stackable: ClassVar[bool] = True

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """Return (K − 1) / (K − s) exp(−Σ_{j∈S} p_j) for s of K classes (Feng et al. 2020)."""
        return losses.exp_loss(network(batch.view(0))[0], batch.candidates)

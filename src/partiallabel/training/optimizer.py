"""Fused AdamW, and SGD with momentum, through PyTorch's functions for them.

Its `Optimizer` classes import the compiler in their first step: 1.7 s with PyTorch 2.14 on an AMD
EPYC core, which is longer than a small fit trains.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw
from torch.optim.sgd import sgd

from partiallabel.training.schedule import BETAS, EPSILON, SGD_MOMENTUM

_SGD: dict[str, Any] = {"momentum": SGD_MOMENTUM, "dampening": 0, "nesterov": False}
_ADAMW: dict[str, Any] = {"beta1": BETAS[0], "beta2": BETAS[1], "eps": EPSILON, "amsgrad": False}
_FUSED = {"fused": True, "maximize": False}
_STATE = {"sgd": ("momentum_buffer",), "adamw": ("exp_avg", "exp_avg_sq")}


class Optimizer:
    """Updates weights. `state` holds their tensors, by index and under PyTorch's names."""

    def __init__(self, kind: str, weights: list[nn.Parameter], decay: float) -> None:
        self._kind, self._weights, self._decay = kind, weights, decay
        # These must keep the weights' memory order, by which a fused step pairs their entries.
        self.state = {
            f"{index}.{name}": torch.zeros_like(weight)
            for index, weight in enumerate(weights)
            for name in _STATE[kind]
        }
        if kind == "adamw":
            for index, weight in enumerate(weights):
                self.state[f"{index}.step"] = weight.new_zeros((), dtype=torch.float32)

    def forget_gradients(self) -> None:
        for weight in self._weights:
            weight.grad = None

    @torch.no_grad()
    def step(self, rate: float) -> None:
        indices = [index for index, weight in enumerate(self._weights) if weight.grad is not None]
        weights: list[Tensor] = [self._weights[index] for index in indices]
        gradients: list[Any] = [weight.grad for weight in weights]

        def state(name: str) -> list[Tensor]:
            return [self.state[f"{index}.{name}"] for index in indices]

        options: dict[str, Any] = {"lr": rate, "weight_decay": self._decay, **_FUSED}
        if self._kind == "sgd":
            sgd(weights, gradients, [*state("momentum_buffer")], **(_SGD | options))
        else:
            means, squares = state("exp_avg"), state("exp_avg_sq")
            adamw(weights, gradients, means, squares, [], state("step"), **(_ADAMW | options))

"""A network in PyTorch as a predictor: one on pixels, or with the user's own encoder."""

from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict, dataclass
from typing import Any

import msgspec
import numpy as np
import torch
from torch import Tensor, nn

from partiallabel.encoders.networks import Architecture, Network
from partiallabel.errors import InputError
from partiallabel.learners.base import Predictor
from partiallabel.support.devices import choose_device
from partiallabel.support.plugins import import_object, is_reference
from partiallabel.support.state import Arrays
from partiallabel.training.inputs import as_fractions


def load_encoder(encoder: Any) -> Any:
    """Return the user's encoder, which is imported first if it is named as `module:object`."""
    return import_object(encoder) if is_reference(encoder) else encoder


class _Logits(nn.Module):
    """Gives a network's logits without its `forward`, which might be compiled anew."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        self.network = network

    def forward(self, inputs: Tensor) -> Tensor:
        return self.network.classifier(self.network.features(inputs))


@dataclass(eq=False)
class NetworkPredictor(Predictor):
    network: Network
    architecture: Architecture

    @torch.no_grad()
    def _run(self, function: Callable[[Tensor], Tensor], X: np.ndarray) -> np.ndarray:
        network, was_training = self.network, self.network.training
        network.eval()
        result = function(as_fractions(torch.tensor(X, device=network.classifier.weight.device)))
        network.train(was_training)
        return result.float().cpu().numpy()

    def logits(self, X: np.ndarray) -> np.ndarray:
        return self._run(_Logits(self.network), X)

    def embed(self, X: np.ndarray) -> np.ndarray:
        return self._run(lambda inputs: self.network.embed(self.network.features(inputs)), X)

    def move_to(self, device_name: str) -> None:
        self.network.to(choose_device(device_name))

    def __getstate__(self) -> dict[str, Any]:
        """Pickle the network on the CPU, so that a machine without a GPU can open it."""
        return vars(self) | {"network": deepcopy(self.network).cpu()}

    def state(self) -> tuple[dict[str, Any], Arrays]:
        tensors = self.network.state_dict().items()
        return asdict(self.architecture), {name: tensor.cpu().numpy() for name, tensor in tensors}

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: Arrays, encoder: Any) -> Predictor:
        """Rebuild the network. A user's encoder comes from `encoder`, never from the run."""
        architecture = msgspec.convert(settings, Architecture)
        if architecture.kind == "custom" and encoder is None:
            raise InputError(
                f"The run uses the encoder {architecture.name!r}, which is code. If you trust it, "
                "name it again with --encoder (in Python, encoder=)."
            )
        with torch.random.fork_rng([]):
            network = architecture.build(load_encoder(encoder))
        network.load_state_dict({name: torch.tensor(array) for name, array in arrays.items()})
        return cls(network.eval(), architecture)

    def trace(self, X: Any) -> Any:
        from partiallabel.encoders.onnx import to_graph

        example = {"input": torch.tensor(X.example).repeat_interleave(2, dim=0)}
        logits = X.graph.call(to_graph(_Logits(self.network), example, "logits", (0,)), X)
        logits.example = self.logits(X.example)  # The export is checked against these.
        return logits

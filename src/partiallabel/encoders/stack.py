"""Several small networks of one shape, run as one."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Tensor, nn
from torch.nn import functional

from partiallabel.encoders.networks import Network


class _Linears(nn.Module):
    """Linear layers that map (networks, inputs, rows) to (networks, outputs, rows).

    The rows go last, because a product with as few columns as there are classes is much slower.
    """

    def __init__(self, layers: Sequence[nn.Module]) -> None:
        super().__init__()
        self.weight, self.bias = (
            nn.Parameter(torch.stack([layer.get_parameter(name).detach() for layer in layers]))
            for name in ("weight", "bias")
        )

    def forward(self, values: Tensor) -> Tensor:
        return torch.baddbmm(self.bias[..., None], self.weight, values)


def _stacked(modules: Sequence[nn.Module]) -> nn.Module:
    if isinstance(modules[0], nn.Sequential):
        return nn.Sequential(*map(_stacked, zip(*modules, strict=True)))
    return _Linears(modules) if isinstance(modules[0], nn.Linear) else deepcopy(modules[0])


class Stack(nn.Module):
    """Several networks of the kind `mlp`, which a method trains as if they were one `Network`.

    A small network's step is mostly overhead, which the networks of a stack pay only once.
    """

    def __init__(self, networks: Sequence[Network]) -> None:
        super().__init__()
        self.encoder = _stacked([network.encoder for network in networks])
        self.classifier = _stacked([network.classifier for network in networks])
        self.projector = _stacked([network.projector for network in networks])
        self.embedding_size, self._count = networks[0].embedding_size, len(networks)

    def new_state(self, *shape: int) -> Tensor:
        """Return zeros of this shape for each network, along a leading axis."""
        return next(self.parameters()).new_zeros(self._count, *shape)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """Return the logits and the embeddings, which have no width without a projection head.

        Network i gets the i-th equal part of the rows. The inputs are (networks × batch, features)
        or (networks, batch, features), and the outputs are laid out in the same way.
        """
        shape = (*inputs.shape[:-1], -1)
        features = self.encoder(inputs.view(self._count, -1, inputs.shape[-1]).mT)
        logits = self.classifier(features).mT.reshape(shape)
        if isinstance(self.projector, nn.Identity):
            return logits, inputs[..., :0]
        projected = self.projector(features).mT.contiguous().view(shape)
        return logits, functional.normalize(projected, dim=-1)

    def copy_to(self, networks: Sequence[Network]) -> None:
        """Copy the trained weights back into the networks that were stacked."""
        stacked = self.state_dict()
        for index, network in enumerate(networks):
            network.load_state_dict({name: weights[index] for name, weights in stacked.items()})

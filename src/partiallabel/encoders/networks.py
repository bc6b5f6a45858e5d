"""The trainable networks: an encoder, a linear classifier and a projection head."""

import inspect
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from partiallabel.errors import InputError

EMBEDDING_SIZE = 128  # This is the width of the projection head's output in the PiCO paper.
# Natural images have about this mean and this standard deviation, on a scale from 0 to 1.
_PIXEL_MEAN, _PIXEL_DEVIATION = 0.47, 0.25


class Network(nn.Module):
    """An encoder with two heads, which give the logits and a unit-length embedding.

    Parameters
    ----------
    width : int
        The width of the encoder's output.
    projection : int
        The width of the embedding. With zero there is no projection head, and the embedding is the
        encoder's normalised output.
    crop : int
        Unless this is zero, the encoder gets an image's centre square of this side.
    inner : int
        The width of the projection head's hidden layer. With zero it is the encoder's width.

    Attributes
    ----------
    gives_features : bool
        Whether `forward` returns the encoder's plain output in place of the embedding.
    """

    def __init__(
        self,
        encoder: nn.Module,
        width: int,
        classes: int,
        projection: int,
        crop: int = 0,
        inner: int = 0,
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.classifier = nn.Linear(width, classes)
        self.projector: nn.Module = nn.Identity()
        if projection:
            inner = inner or width
            layers = nn.Linear(width, inner), nn.ReLU(), nn.Linear(inner, projection)
            self.projector = nn.Sequential(*layers)
        self.embedding_size = projection or width
        self.mixed_precision: torch.dtype | None = None
        self.gives_features = False
        self.crop = crop

    def new_state(self, *shape: int) -> Tensor:
        """Return zeros for state that a method keeps about this network, such as prototypes."""
        return self.classifier.weight.new_zeros(shape)

    def features(self, inputs: Tensor) -> Tensor:
        if self.crop:
            edge = (inputs.shape[-1] - self.crop) // 2
            inputs = inputs[..., edge : edge + self.crop, edge : edge + self.crop]
        if inputs.ndim == 4 and not torch.compiler.is_exporting():
            inputs = inputs.contiguous(memory_format=torch.channels_last)
        if self.mixed_precision is None:
            return torch.flatten(self.encoder(inputs), 1)
        # The heads and losses stay in full precision: τ = 0.07 magnifies rounding.
        with torch.autocast(inputs.device.type, self.mixed_precision):
            return torch.flatten(self.encoder(inputs), 1).float()

    def embed(self, features: Tensor) -> Tensor:
        return functional.normalize(self.projector(features), dim=1)

    def forward(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        features = self.features(inputs)
        return self.classifier(features), features if self.gives_features else self.embed(features)


class _Centre(nn.Module):
    """Brings pixels between 0 and 1 to about zero mean and unit variance."""

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels - _PIXEL_MEAN) * (1 / _PIXEL_DEVIATION)


def small_cnn(width: int = 32) -> nn.Module:
    """Build five convolutions. The first has stride 2, since work at full size costs the most."""

    def layer(inputs: int, outputs: int, stride: int, size: int = 3) -> list[nn.Module]:
        convolution = nn.Conv2d(inputs, outputs, size, stride, padding=1, bias=False)
        return [convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True)]

    return nn.Sequential(
        _Centre(),
        *layer(3, width, 2, size=4),
        *layer(width, 2 * width, 2),
        *layer(2 * width, 2 * width, 1),
        *layer(2 * width, 4 * width, 2),
        *layer(4 * width, 4 * width, 1),
        nn.AdaptiveAvgPool2d(1),
    )


def resnet18_cifar() -> nn.Module:
    """Build the PiCO paper's ResNet-18, which has a 3×3 stem and no max-pool."""
    from torchvision.models import resnet18

    network = resnet18()
    network.conv1 = nn.Conv2d(3, 64, 3, padding=1, bias=False)
    nn.init.kaiming_normal_(network.conv1.weight, mode="fan_out", nonlinearity="relu")
    network.maxpool, network.fc = nn.Identity(), nn.Identity()
    return nn.Sequential(_Centre(), network)


@dataclass(frozen=True)
class Architecture:
    """The description from which a saved network is built again.

    Attributes
    ----------
    kind : str
        One of `mlp`, `small-cnn`, `resnet18-cifar`, `pretrained` and `custom`.
    shape : tuple of int
        The shape of one input.
    hidden : int
        The width of an `mlp`'s hidden layer. Zero makes it a linear model.
    name : str
        The name of the pretrained model or of the user's encoder.
    """

    kind: str
    shape: tuple[int, ...]
    classes: int
    projection: int = 0
    hidden: int = 0
    name: str = ""
    revision: str = ""
    crop: int = 0

    def build(self, custom: Any = None) -> Network:
        """Return a new network. `custom` is the user's encoder, or a function that builds it."""
        encoder = self._encoder(custom)
        shape = (3, self.crop, self.crop) if self.crop else self.shape
        try:
            with torch.no_grad():
                width = encoder.eval()(torch.zeros(2, *shape))[0].numel()
        except Exception as error:
            raise InputError(
                f"The encoder {self.name or self.kind} does not map inputs of shape "
                f"{('batch', *shape)} to a vector each ({error}). Check the encoder, or the "
                "setting image_size."
            ) from error
        # The paper's head would cost a small network more than the rest of it does.
        inner = self.projection if self.kind == "mlp" else 0
        return Network(encoder.train(), width, self.classes, self.projection, self.crop, inner)

    def _encoder(self, custom: Any) -> nn.Module:
        if self.kind == "mlp" and self.hidden:
            return nn.Sequential(nn.Linear(self.shape[0], self.hidden), nn.ReLU())
        if self.kind == "mlp":
            return nn.Identity()
        if self.kind == "pretrained":
            from partiallabel.encoders.image_models import PooledImageModel

            return PooledImageModel(self.name, self.revision)
        if self.kind != "custom":
            return small_cnn() if self.kind == "small-cnn" else resnet18_cifar()
        if isinstance(custom, nn.Module):
            return deepcopy(custom)
        try:
            required = [
                p for p in inspect.signature(custom).parameters.values() if p.default is p.empty
            ]
            encoder = custom(self.shape) if required else custom()
        except Exception as error:
            raise InputError(f"The encoder {self.name} cannot be built: {error}") from error
        if not isinstance(encoder, nn.Module):
            raise InputError(f"The encoder {self.name} must return a torch.nn.Module.")
        return encoder

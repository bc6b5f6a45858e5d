"""A model: its preprocessing, one or more networks, and a calibrator."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from partiallabel.data.examples import Examples
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.encoders.inputs import Inputs
from partiallabel.encoders.networks import Architecture, Network
from partiallabel.encoders.preprocessing import Preprocessing
from partiallabel.pipeline.calibration import Calibrator, chunks
from partiallabel.pipeline.job import outputs
from partiallabel.pipeline.preparation import extractor
from partiallabel.progress import SILENT, Progress
from partiallabel.training.world import World


@dataclass(frozen=True)
class Member:
    """A network, and the weight of its logits."""

    network: Network
    architecture: Architecture
    weight: float = 1.0


@dataclass(frozen=True)
class Model:
    """The first member is the main network, which gives embeddings.

    Attributes:
        class_weights: With `--balance`, what each class's probability is multiplied by when the
            label is chosen.
    """

    classes: tuple[str, ...]
    preprocessing: Preprocessing
    members: list[Member]
    calibrator: Calibrator
    class_weights: np.ndarray | None = None
    taxonomy: Taxonomy | None = None

    def inputs(
        self, examples: Examples, device: torch.device, progress: Progress = SILENT
    ) -> Inputs:
        for member in self.members:
            member.network.to(device)
        raw = self.preprocessing.raw(examples, extractor(World(device), progress), progress)
        return Inputs(raw, self.preprocessing.scaler, device)

    def probabilities(self, inputs: Inputs) -> np.ndarray:
        result = np.empty((len(inputs), len(self.classes)), np.float32)
        for rows in chunks(*result.shape):
            logits = sum(outputs(m.network, inputs, rows) * m.weight for m in self.members)
            result[rows] = self.calibrator(torch.as_tensor(logits)).numpy()
        return result

    def embeddings(self, inputs: Inputs, rows: np.ndarray | None = None) -> np.ndarray:
        rows = np.arange(len(inputs)) if rows is None else rows
        return outputs(self.members[0].network, inputs, rows, embeddings=True)

    def weighted(self, probabilities: np.ndarray) -> np.ndarray:
        """The scores whose largest is the label."""
        return probabilities if self.class_weights is None else probabilities * self.class_weights


class Head(nn.Module):
    """A model from its preprocessed input to its probabilities, as one module for export."""

    def __init__(self, model: Model) -> None:
        super().__init__()
        self.scaler = model.preprocessing.scaler or nn.Identity()
        self.networks = nn.ModuleList(member.network for member in model.members)
        self.members, self.calibrator = model.members, model.calibrator

    def forward(self, inputs: Tensor) -> Tensor:
        inputs = self.scaler(inputs)
        parts = [m.network.classifier(m.network.features(inputs)) * m.weight for m in self.members]
        return self.calibrator(torch.stack(parts).sum(dim=0))

"""Training one network of a fit on some of the rows, and running it on others."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from partiallabel.augment.draws import derive_seed
from partiallabel.augment.images import ImageViews
from partiallabel.augment.vectors import VectorViews
from partiallabel.data.labels import Labels
from partiallabel.data.tallies import majority, training_sets
from partiallabel.encoders.inputs import Inputs
from partiallabel.encoders.networks import EMBEDDING_SIZE, Architecture, Network
from partiallabel.methods import REGISTRY, Method, Task
from partiallabel.pipeline.preparation import Prepared
from partiallabel.pipeline.settings import Request, Training, settings_of
from partiallabel.progress import SILENT, Progress
from partiallabel.training.checkpoint import Checkpoint
from partiallabel.training.feed import Feed
from partiallabel.training.loop import Trainer
from partiallabel.training.schedule import Schedule
from partiallabel.training.world import World, has_bfloat16

MAIN = "main"
_REPLAY_FROM_STEPS = 16  # Per epoch. With fewer, recording anew each epoch gains little.


@dataclass(frozen=True)
class Trial:
    """A method with its settings: one of the things that `auto` chooses between."""

    name: str
    method: Method
    training: Training


@dataclass
class Trained:
    network: Network
    architecture: Architecture
    history: list[dict[str, float]]
    method_settings: dict[str, Any]

    @property
    def seconds(self) -> float:
        return sum(row["seconds"] for row in self.history)


@dataclass
class Job:
    """What the networks of one fit share.

    Attributes:
        folder: Where checkpoints go, if anywhere.
        observer: Called after each epoch of the main network.
        resumed_from_epoch: The epochs that the last network to be restored had behind it.
    """

    prepared: Prepared
    labels: Labels
    request: Request
    world: World
    progress: Progress = SILENT
    folder: Path | None = None
    observer: Callable[[Trainer], None] = lambda trainer: None
    resumed_from_epoch: int = field(default=0, init=False)

    @cached_property
    def _majority(self) -> np.ndarray:
        return majority(self.labels)

    def trainer(
        self,
        trial: Trial,
        rows: np.ndarray,
        name: str | None,
        fold: int,
        evidence: np.ndarray | None,
    ) -> tuple[Trainer, Architecture]:
        """`name` is the checkpoint's; `fold` varies the seed."""
        settings, inputs, device = trial.training, self.prepared.inputs, self.world.device
        request, seed = self.request, derive_seed(self.request.seed, fold)
        architecture = replace(
            self.prepared.architecture,
            projection=EMBEDDING_SIZE * bool(getattr(trial.method, "contrastive", False)),
            hidden=settings.hidden * (self.prepared.architecture.kind == "mlp"),
        )
        schedule = Schedule(
            len(rows),
            settings.epochs,
            settings.batch_size,
            settings.optimizer,
            settings.learning_rate,
            settings.weight_decay,
            seed,
            request.paper,
        )

        def tensor(values: np.ndarray) -> Tensor:
            return torch.from_numpy(values).to(device)

        corrections = self.labels.corrections
        task = Task(
            tensor(training_sets(self.labels.take(rows))),
            settings.epochs,
            schedule.steps,
            settings.batch_size,
            request.seed,
            request.paper,
            tensor(self._majority[rows]),
            None if evidence is None else tensor(evidence[rows]),
            None if corrections is None else tensor(corrections[rows] >= 0),
            request.balance,
        )
        pixels = inputs.scaler is None
        augment: ImageViews | VectorViews = (
            ImageViews(seed, settings.augmentation)
            if pixels
            else VectorViews(inputs.shape[0], settings.dropout, settings.noise, seed, device)
        )

        def views(own: np.ndarray, epoch: int, which: int) -> Tensor:
            return augment(inputs[rows[own]], rows[own], epoch, which)

        checkpoint = None
        if self.folder and name:
            checkpoint = Checkpoint(self.folder / f"{name}.safetensors", self.world)
        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            network = architecture.build(self.prepared.custom).to(device)
            if pixels:
                network.to(memory_format=torch.channels_last)
                network.mixed_precision = torch.bfloat16 if has_bfloat16(device) else None
            trainer = Trainer(
                network,
                deepcopy(trial.method),
                task,
                Feed(views, math.prod(inputs.shape), schedule, self.world),
                schedule,
                self.world,
                checkpoint,
                replay=self._can_replay(trial.method, schedule),
            )
        if settings.compile:
            for module in (network, *trainer.state.children()):
                module.compile(dynamic=False)
        return trainer, architecture

    def _can_replay(self, method: Method, schedule: Schedule) -> bool:
        """Only code that is known to take no decision on the host. Mixup draws there."""
        return (
            self.world.device.type == "cuda"
            and self.world.size == 1
            and schedule.steps_per_epoch >= _REPLAY_FROM_STEPS
            and self.prepared.architecture.kind not in ("custom", "pretrained")
            and type(method) in REGISTRY.values()
            and not getattr(method, "mixup", 0)
        )

    def train(
        self,
        trial: Trial,
        rows: np.ndarray,
        name: str,
        fold: int = 0,
        evidence: np.ndarray | None = None,
    ) -> Trained:
        trainer, architecture = self.trainer(trial, rows, name, fold, evidence)
        position, schedule = trainer.position, trainer.schedule
        done = position.epoch * schedule.steps_per_epoch + position.step
        if done:
            self.resumed_from_epoch = position.epoch or self.resumed_from_epoch
        title = f"Training {trial.name}" + (f", fold {fold}" if fold else "")
        with self.progress.task(title, schedule.steps, done) as advance:
            trainer.run(advance, self.observer if name == MAIN else lambda trainer: None)
        network = trainer.network
        assert isinstance(network, Network)
        network.zero_grad()
        network.mixed_precision = None
        return Trained(network.eval(), architecture, position.history, settings_of(trainer.method))

    def logits(self, network: Network, rows: np.ndarray) -> np.ndarray:
        own = rows[self.world.share(len(rows))]
        return self.world.gather_array(outputs(network, self.prepared.inputs, own), len(rows))


@torch.no_grad()
def outputs(
    network: Network, inputs: Inputs, rows: np.ndarray, *, embeddings: bool = False
) -> np.ndarray:
    """The logits, or the embeddings, of rows without augmentation."""
    size = int(np.clip(2**20 // np.prod(inputs.shape), 8, 2048))
    width = network.embedding_size if embeddings else network.classifier.out_features
    result = np.empty((len(rows), width), np.float32)
    was_training = network.training
    network.eval()
    for start in range(0, len(rows), size):
        batch = inputs[rows[start : start + size]]
        # Not `network(batch)`, which may be compiled and would be compiled anew for this.
        features = network.features(batch)
        part = network.embed(features) if embeddings else network.classifier(features)
        result[start : start + size] = part.cpu().numpy()
    network.train(was_training)
    return result

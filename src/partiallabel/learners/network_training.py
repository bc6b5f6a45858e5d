"""Setting up the training loop for a method and some folds of a problem."""

import hashlib
import math
import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from partiallabel.augment.draws import derive_seed
from partiallabel.augment.images import ImageViews
from partiallabel.augment.vectors import VectorViews
from partiallabel.data.tallies import corrected_rows, majority, training_sets
from partiallabel.encoders.networks import EMBEDDING_SIZE, Architecture, Network
from partiallabel.encoders.stack import Stack
from partiallabel.features.pixels import Pixels
from partiallabel.learners.base import Predictor, Problem, Trained
from partiallabel.learners.network_predictor import NetworkPredictor, own_encoder
from partiallabel.learners.perceptron import Perceptron
from partiallabel.methods import Method, Task
from partiallabel.support.devices import trains_in_bfloat16
from partiallabel.support.plugins import describe
from partiallabel.support.progress import SILENT, Progress
from partiallabel.support.settings import plain_values, settings_of
from partiallabel.training.checkpoint import FOLD_PREFIX, MAIN, Checkpoint
from partiallabel.training.feed import Feed
from partiallabel.training.inputs import Inputs
from partiallabel.training.loop import Trainer
from partiallabel.training.schedule import Schedule
from partiallabel.training.world import World

_REPLAY_FROM_STEPS = 16  # Per epoch. With fewer, recording anew each epoch gains little.
_FROM_EARLIER = 0.3  # Of the epochs, for a network that starts from an earlier one.
_PAPER_LEAST_AREA = 0.08  # Of a crop, in the PiCO authors' recipe for CUB-200.


@dataclass(frozen=True)
class Runtime:
    """Where and from what networks train.

    Attributes:
        pixels: Which network they are, if they train on pixels.
        starts: An earlier run's predictors to start from, by their learner's name and their fold.
        checkpoints: Where they go, if anywhere.
        observer: Called after each epoch of the main network.
    """

    world: World
    progress: Progress = SILENT
    pixels: Pixels | None = None
    starts: Mapping[tuple[str, int], Predictor] = field(default_factory=dict)
    checkpoints: Path | None = None
    observer: Callable[[Trained], None] = lambda trained: None


def share_of(epochs: int, share: float) -> int:
    return max(round(epochs * share), min(epochs, 3))


@dataclass(frozen=True)
class NetworkTraining:
    name: str
    method: Method
    problem: Problem
    runtime: Runtime

    @property
    def architecture(self) -> Architecture:
        problem, pixels = self.problem, self.runtime.pixels
        projection = EMBEDDING_SIZE if getattr(self.method, "contrastive", False) else 0
        own = Architecture("mlp", problem.X.shape[1:], len(problem.labels.classes), projection)
        if problem.request.own_encoder:
            return replace(own, kind="custom", name=describe(problem.request.encoder))
        if not pixels:
            return replace(own, hidden=problem.settings.hidden)
        return replace(
            own, kind=pixels.kind, name=pixels.name, revision=pixels.revision, crop=pixels.crop
        )

    def run(self, folds: Mapping[int, np.ndarray]) -> list[Trained]:
        stackable = getattr(self.method, "stackable", False) and self.architecture.kind == "mlp"
        if stackable:
            return self._together(folds)
        return [own for fold, rows in folds.items() for own in self._together({fold: rows})]

    def _together(self, folds: Mapping[int, np.ndarray]) -> list[Trained]:
        runtime, fold, checkpoint = self.runtime, min(folds), None
        if runtime.checkpoints:
            key = hashlib.sha256(self.name.encode()).hexdigest()[:8]
            name = f"{FOLD_PREFIX}{key}-{fold}" if fold else MAIN
            checkpoint = Checkpoint(runtime.checkpoints / f"{name}.safetensors", runtime.world)
        trainer, networks = self.trainer(folds, checkpoint)
        position, schedule = trainer.position, trainer.schedule
        predictors = [NetworkPredictor(network, self.architecture) for network in networks]
        for_pixels = ("augmentation", "views", "frozen")
        unused = ("hidden", "dropout", "noise") if runtime.pixels else for_pixels
        used = {k: v for k, v in asdict(self.problem.settings).items() if k not in unused}
        used = plain_values(used) | {"epochs": schedule.epochs} | settings_of(trainer.method)
        # A stack has one history, of the means over its networks.
        first = Trained(predictors[0], used, position.history, position.epoch)
        done = position.epoch * schedule.steps_per_epoch + position.step
        title = f"Training {self.name}" + (f", fold {fold}" if fold and len(folds) == 1 else "")
        with runtime.progress.task(title, schedule.steps, done, announce=not fold) as advance:
            trainer.run(advance, lambda: None if fold else runtime.observer(first))
        if isinstance(trainer.network, Stack):
            trainer.network.copy_to(networks)
        networks[0].eval().zero_grad()
        networks[0].mixed_precision = None
        small = self.architecture.kind == "mlp"
        main, *rest = (Perceptron(own.state()[1]) if small else own for own in predictors)
        return [replace(first, predictor=main), *map(Trained, rest)]

    def trainer(
        self, folds: Mapping[int, np.ndarray], checkpoint: Checkpoint | None = None
    ) -> tuple[Trainer, list[Network]]:
        """A new network for each fold's training rows, and their loop.

        The loop goes on from `checkpoint` if that holds anything.
        """
        request, settings, world = self.problem.request, self.problem.settings, self.runtime.world
        if len(folds) > 1:  # A stack's step is shorter than an exchange. Each process trains it.
            world = World(world.device)
        seed, sizes = derive_seed(request.seed, min(folds)), tuple(map(len, folds.values()))
        rows, method = np.concatenate(list(folds.values())), deepcopy(self.method)
        inputs, augment = Inputs(self.problem.X, world.device), self._views(seed)

        def views(batch: np.ndarray, epoch: int, which: int) -> Tensor:
            return augment(inputs[rows[batch]], rows[batch], epoch, which)

        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            networks = [self._network() for _ in folds]
            epochs = settings.epochs
            if (
                self._start_from_earlier(networks, folds)
                and request.given_settings().epochs is None
            ):
                epochs = share_of(epochs, _FROM_EARLIER)
            schedule = Schedule(
                max(sizes),
                epochs,
                settings.batch_size,
                settings.optimizer,
                settings.learning_rate,
                settings.weight_decay,
                seed,
                request.paper,
                sizes if len(folds) > 1 else (),
            )
            replay = (
                getattr(method, "replayable", False)
                and world.device.type == "cuda"
                and world.size == 1
                and schedule.steps_per_epoch >= _REPLAY_FROM_STEPS
                and self.architecture.kind not in ("custom", "pretrained")  # They promise nothing.
            )
            task = self._task(rows, schedule)
            feed = Feed(views, math.prod(self.architecture.shape), schedule, world)
            network = Stack(networks) if len(folds) > 1 else networks[0]
            trainer = Trainer(
                network, method, task, feed, schedule, world, checkpoint, replay=replay
            )
        if settings.compile:
            for module in (network, *trainer.state.children()):
                module.compile(dynamic=False)
        return trainer, networks

    def _network(self) -> Network:
        device, precision = self.runtime.world.device, self.problem.settings.precision
        network = self.architecture.build(own_encoder(self.problem.request.encoder)).to(device)
        if self.runtime.pixels:
            network.to(memory_format=torch.channels_last)
            if precision == "bfloat16" or (trains_in_bfloat16(device) and precision != "float32"):
                network.mixed_precision = torch.bfloat16
            weights = list(network.encoder.parameters())
            for weight in weights[: round(self.problem.settings.frozen * len(weights))]:
                weight.requires_grad_(False)
        return network

    def _start_from_earlier(self, networks: list[Network], folds: Mapping[int, Any]) -> bool:
        starts = [self.runtime.starts.get((self.name, fold)) for fold in folds]
        states = [start.state()[1] for start in starts if start]
        shapes = {name: tuple(own.shape) for name, own in networks[0].state_dict().items()}
        if [{k: v.shape for k, v in state.items()} for state in states] != [shapes] * len(folds):
            return False
        for network, state in zip(networks, states, strict=True):
            network.load_state_dict({name: torch.tensor(own) for name, own in state.items()})
        return True

    def _views(self, seed: int) -> Callable[[Tensor, np.ndarray, int, int], Tensor]:
        """(inputs, their rows, epoch, which view) → the augmented inputs."""
        settings, pixels = self.problem.settings, self.runtime.pixels
        if not pixels:
            width, device = self.problem.X.shape[1], self.runtime.world.device
            return VectorViews(width, settings.dropout, settings.noise, seed, device)
        views = ImageViews(seed, settings.augmentation, distorts=settings.views != "crop-flip")
        if pixels.crop:
            return replace(views, most_cropped=1 - _PAPER_LEAST_AREA, side=pixels.crop)
        return views

    def _task(self, rows: np.ndarray, schedule: Schedule) -> Task:
        def tensor(values: np.ndarray) -> Tensor:
            return torch.from_numpy(values).to(self.runtime.world.device)

        labels, request, evidence = self.problem.labels, self.problem.request, self.problem.evidence
        winners, (corrected, classes) = majority(labels), corrected_rows(labels)
        winners[corrected] = classes
        return Task(
            candidates=tensor(training_sets(labels.take(rows))),
            epochs=schedule.epochs,
            steps=schedule.steps,
            batch_size=schedule.batch_size,
            seed=request.seed,
            paper=request.paper,
            fine_tune=request.fine_tune,
            majority=tensor(winners[rows]),
            evidence=None if evidence is None else tensor(evidence[rows]),
            certain=tensor(np.isin(rows, corrected)) if len(corrected) else None,
            balance=request.balance,
            networks=schedule.networks,
        )

    def seconds_per_epoch(self) -> float:
        """Time a few steps of a network that is then thrown away."""
        trainer, _ = self.trainer({0: np.arange(len(self.problem.labels))})
        trainer.position.epoch = trainer.schedule.epochs - 1  # Past any warm-up.
        times: list[float] = []
        while len(times) < 2 or (len(times) < 32 and sum(times) < 3):
            began = time.perf_counter()
            trainer.position.step %= trainer.schedule.steps_per_epoch
            trainer.step()
            next(trainer.network.parameters()).sum().item()  # Waits for a GPU.
            times.append(self.runtime.world.agree(time.perf_counter() - began))
        return float(np.mean(times[len(times) // 2 :])) * trainer.schedule.steps_per_epoch

"""Setting up the training loop for a method and some folds of a problem."""

import hashlib
import math
import time
from collections.abc import Callable, Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, replace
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
from partiallabel.learners.base import Problem, Runtime, Trained
from partiallabel.learners.network_predictor import NetworkPredictor, load_encoder
from partiallabel.learners.perceptron import Perceptron
from partiallabel.methods import Method, Task
from partiallabel.support.devices import has_bfloat16
from partiallabel.support.plugins import describe
from partiallabel.support.settings import plain_values, settings_of
from partiallabel.training import FOLD_PREFIX, MAIN
from partiallabel.training.checkpoint import Checkpoint
from partiallabel.training.feed import Feed
from partiallabel.training.inputs import Inputs
from partiallabel.training.loop import Trainer
from partiallabel.training.schedule import Schedule
from partiallabel.training.world import World

# A step is recorded anew in each epoch, which gains little in an epoch of fewer steps than this.
_REPLAY_FROM_STEPS = 16
# A network that starts from an earlier run's has less to learn, and gets this share of the epochs.
_WARM_START_SHARE = 0.3
# A shortened run keeps this many epochs, so that its targets can move at all.
_FEWEST_EPOCHS = 3
# In the PiCO authors' recipe for CUB-200, a crop keeps at least this share of the area.
_PAPER_LEAST_AREA = 0.08
# An estimate of the time stops at this many steps or seconds, so that it stays quick.
_TIMED_STEPS, _TIMED_SECONDS = 32, 3


def share_of(epochs: int, share: float) -> int:
    """Return the number of epochs in a run that is shortened to `share` of `epochs`."""
    return max(round(epochs * share), min(epochs, _FEWEST_EPOCHS))


@dataclass(frozen=True)
class NetworkTraining:
    """Trains networks on `problem` by `method`. `name` tells them from those of other trials."""

    name: str
    method: Method
    problem: Problem
    runtime: Runtime

    @property
    def architecture(self) -> Architecture:
        problem, pixels = self.problem, self.problem.pixels
        projection = EMBEDDING_SIZE if getattr(self.method, "contrastive", False) else 0
        mlp = Architecture("mlp", problem.X.shape[1:], len(problem.labels.classes), projection)
        if problem.request.own_encoder:
            return replace(mlp, kind="custom", name=describe(problem.request.encoder))
        if not pixels:
            return replace(mlp, hidden=problem.settings.hidden)
        return replace(
            mlp, kind=pixels.kind, name=pixels.name, revision=pixels.revision, crop=pixels.crop
        )

    def run(self, folds: Mapping[int, np.ndarray]) -> list[Trained]:
        """Train a network on each fold's rows. Folds count from 1, and 0 is the main network."""
        if getattr(self.method, "stackable", False) and self.architecture.kind == "mlp":
            return self._train_together(folds)
        return [self._train_together({fold: rows})[0] for fold, rows in folds.items()]

    def _train_together(self, folds: Mapping[int, np.ndarray]) -> list[Trained]:
        """Train the networks of `folds` in one loop, as a `Stack` if there are several."""
        runtime, fold, checkpoint = self.runtime, min(folds), None
        if runtime.checkpoints:
            key = hashlib.sha256(self.name.encode()).hexdigest()[:8]
            name = f"{FOLD_PREFIX}{key}-{fold}" if fold else MAIN
            checkpoint = Checkpoint(runtime.checkpoints / f"{name}.safetensors", runtime.world)
        trainer, networks = self.trainer(folds, checkpoint)
        position, schedule = trainer.position, trainer.schedule
        predictors = [NetworkPredictor(network, self.architecture) for network in networks]
        # A stack has one history, which holds the means over its networks.
        first = Trained(
            predictors[0], self._used_settings(trainer), position.history, position.epoch
        )
        done = position.epoch * schedule.steps_per_epoch + position.step
        title = f"Training {self.name}" + (f", fold {fold}" if fold and len(folds) == 1 else "")
        with runtime.progress.task(title, schedule.steps, done, announce=not fold) as advance:
            trainer.run(advance, lambda: None if fold else runtime.observer(first))
        if isinstance(trainer.network, Stack):
            trainer.network.copy_to(networks)
        networks[0].eval().zero_grad()
        networks[0].mixed_precision = None
        is_mlp = self.architecture.kind == "mlp"
        main, *rest = (Perceptron(p.state()[1]) if is_mlp else p for p in predictors)
        return [replace(first, predictor=main), *map(Trained, rest)]

    def _used_settings(self, trainer: Trainer) -> dict[str, Any]:
        """Return the settings that affect this kind of network, for the run's record."""
        for_vectors, for_pixels = (
            ("hidden", "dropout", "noise"),
            ("augmentation", "views", "frozen"),
        )
        unused = for_vectors if self.problem.pixels else for_pixels
        used = {k: v for k, v in asdict(self.problem.settings).items() if k not in unused}
        return (
            plain_values(used) | {"epochs": trainer.schedule.epochs} | settings_of(trainer.method)
        )

    def trainer(
        self, folds: Mapping[int, np.ndarray], checkpoint: Checkpoint | None = None
    ) -> tuple[Trainer, list[Network]]:
        """Build a new network for each fold's training rows, and the loop that trains them.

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
                epochs = share_of(epochs, _WARM_START_SHARE)
            schedule = Schedule(
                max(sizes),
                epochs,
                settings.batch_size,
                settings.optimizer,
                settings.learning_rate,
                settings.weight_decay,
                seed,
                request.paper,
                sizes,
                None if self.problem.weights is None else self.problem.weights[rows],
            )
            replay = (
                getattr(method, "replayable", False)
                and world.device.type == "cuda"
                and world.size == 1
                and schedule.steps_per_epoch >= _REPLAY_FROM_STEPS
                # Encoders from elsewhere do not promise that they can be recorded.
                and self.architecture.kind not in ("custom", "pretrained")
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
        network = self.architecture.build(load_encoder(self.problem.request.encoder)).to(device)
        if self.problem.pixels:
            network.to(memory_format=torch.channels_last)
            if precision == "bfloat16" or (has_bfloat16(device) and precision != "float32"):
                network.mixed_precision = torch.bfloat16
            weights = list(network.encoder.parameters())
            for weight in weights[: round(self.problem.settings.frozen * len(weights))]:
                weight.requires_grad_(False)
        return network

    def _start_from_earlier(self, networks: list[Network], folds: Mapping[int, Any]) -> bool:
        """Load an earlier run's weights if every fold has some that fit, and return whether so."""
        starts = [self.problem.starts.get((self.name, fold)) for fold in folds]
        states = [start.state()[1] for start in starts if start]
        shapes = {name: tuple(tensor.shape) for name, tensor in networks[0].state_dict().items()}
        if [{k: v.shape for k, v in state.items()} for state in states] != [shapes] * len(folds):
            return False
        for network, state in zip(networks, states, strict=True):
            network.load_state_dict({name: torch.tensor(array) for name, array in state.items()})
        return True

    def _views(self, seed: int) -> Callable[[Tensor, np.ndarray, int, int], Tensor]:
        """Return a function that augments inputs, given their rows, the epoch and the view."""
        settings, pixels = self.problem.settings, self.problem.pixels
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
        if are_tags := labels.are_tags:  # The evidence already holds the corrections.
            labels = replace(labels, corrections=None, answers=None)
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
            tags=are_tags,
        )

    def seconds_per_epoch(self) -> float:
        """Time a few steps of a network that is then thrown away."""
        trainer, _ = self.trainer({0: np.arange(len(self.problem.labels))})
        trainer.position.epoch = trainer.schedule.epochs - 1  # This skips any warm-up.
        times: list[float] = []
        while len(times) < 2 or (len(times) < _TIMED_STEPS and sum(times) < _TIMED_SECONDS):
            began = time.perf_counter()
            trainer.position.step %= trainer.schedule.steps_per_epoch
            trainer.step()
            next(trainer.network.parameters()).sum().item()  # This waits for a GPU.
            times.append(self.runtime.world.agree(time.perf_counter() - began))
        return float(np.mean(times[len(times) // 2 :])) * trainer.schedule.steps_per_epoch

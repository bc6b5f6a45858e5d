"""Setting up the training loop for a method and some folds of a problem."""

import math
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from partiallabel.augment.images import ImageViews
from partiallabel.augment.vectors import VectorViews
from partiallabel.data.tallies import corrected_rows, majority, training_sets
from partiallabel.encoders.networks import EMBEDDING_SIZE, Architecture, Network
from partiallabel.encoders.stack import Stack
from partiallabel.learners.base import Trained
from partiallabel.learners.network_predictor import NetworkPredictor, load_encoder
from partiallabel.learners.perceptron import Perceptron
from partiallabel.learners.training import Training, TrainingRows
from partiallabel.methods import Method, Task
from partiallabel.support.devices import has_bfloat16
from partiallabel.support.plugins import describe
from partiallabel.support.settings import settings_of
from partiallabel.training.checkpoint import Checkpoint
from partiallabel.training.feed import Feed
from partiallabel.training.inputs import Inputs
from partiallabel.training.loop import Trainer
from partiallabel.training.schedule import Schedule
from partiallabel.training.world import World

# A step is recorded anew in each epoch, which gains little in an epoch of fewer steps than this.
_REPLAY_FROM_STEPS = 16
# On fixed features, the paper's wider embedding would double the time of a step.
_SMALL_EMBEDDING_SIZE = 64
# In the PiCO authors' recipe for CUB-200, a crop keeps at least this share of the area.
_PAPER_LEAST_AREA = 0.08


@dataclass(frozen=True)
class NetworkTraining(Training):
    """Trains networks in PyTorch, by `method`."""

    method: Method

    @property
    def architecture(self) -> Architecture:
        problem, pixels = self.problem, self.problem.pixels
        projection = EMBEDDING_SIZE if getattr(self.method, "contrastive", False) else 0
        mlp = Architecture("mlp", problem.X.shape[1:], len(problem.labels.classes), projection)
        if problem.request.own_encoder:
            return replace(mlp, kind="custom", name=describe(problem.request.encoder))
        if not pixels:
            if not problem.request.paper:
                mlp = replace(mlp, projection=min(projection, _SMALL_EMBEDDING_SIZE))
            return replace(mlp, hidden=problem.settings.hidden)
        return replace(
            mlp, kind=pixels.kind, name=pixels.name, revision=pixels.revision, crop=pixels.crop
        )

    def run(self, folds: TrainingRows) -> list[Trained]:
        if getattr(self.method, "stackable", False) and self.architecture.kind == "mlp":
            return self._train_together(folds)
        return [self._train_together({fold: rows})[0] for fold, rows in folds.items()]

    def _train_together(self, folds: TrainingRows) -> list[Trained]:
        """Train the networks of `folds` in one loop, as a `Stack` if there are several."""
        trainer, networks = self.trainer(folds, self._checkpoint(folds))
        predictors = [NetworkPredictor(network, self.architecture) for network in networks]
        first = self._run_loop(trainer, folds, predictors[0], settings_of(trainer.method))
        if isinstance(trainer.network, Stack):
            trainer.network.copy_to(networks)
        networks[0].eval().zero_grad()
        networks[0].mixed_precision = None
        is_mlp = self.architecture.kind == "mlp"
        main, *rest = (Perceptron(p.state()[1]) if is_mlp else p for p in predictors)
        return [replace(first, predictor=main), *map(Trained, rest)]

    def _loop(self, folds: TrainingRows) -> Trainer:
        return self.trainer(folds)[0]

    def trainer(
        self, folds: TrainingRows, checkpoint: Checkpoint | None = None
    ) -> tuple[Trainer, list[Network]]:
        """Build a new network for each fold's training rows, and the loop that trains them.

        The loop goes on from `checkpoint` if that holds anything.
        """
        world, seed = self.runtime.world, self._seed(folds)
        if len(folds) > 1:  # A stack's step is shorter than an exchange. Each process trains it.
            world = World(world.device)
        rows, method = np.concatenate(list(folds.values())), deepcopy(self.method)
        inputs, augment = Inputs(self.problem.X, world.device), self._views(seed)

        def views(batch: np.ndarray, epoch: int, which: int) -> Tensor:
            return augment(inputs[rows[batch]], rows[batch], epoch, which)

        with torch.random.fork_rng([]):
            torch.default_generator.manual_seed(seed)
            networks = [self._network() for _ in folds]
            earlier = self._earlier_weights(folds, networks[0].state_dict())
            for network, state in zip(networks, earlier, strict=False):
                network.load_state_dict({name: torch.tensor(a) for name, a in state.items()})
            schedule = self._schedule(folds, is_warm_start=bool(earlier))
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
            trained = Stack(networks) if len(folds) > 1 else networks[0]
            trainer = Trainer(
                trained, method, task, feed, schedule, world, checkpoint, replay=replay
            )
        if self.problem.settings.compile:
            for module in (trained, *trainer.state.children()):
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

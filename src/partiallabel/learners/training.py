"""What the training of every network shares, in PyTorch or NumPy: its schedule and checkpoint."""

import hashlib
import time
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from partiallabel.augment.draws import derive_seed
from partiallabel.learners.base import Predictor, Problem, Runtime, Trained
from partiallabel.support.settings import plain_values
from partiallabel.support.state import Arrays
from partiallabel.training import FOLD_PREFIX, MAIN
from partiallabel.training.checkpoint import Checkpoint
from partiallabel.training.epochs import Loop
from partiallabel.training.schedule import Schedule

# The training rows of each fold, by its number. Fold 0 is the main predictor's.
TrainingRows = Mapping[int, np.ndarray]

# A network that starts from an earlier run's has less to learn, and gets this share of the epochs.
_WARM_START_SHARE = 0.3
# A shortened run keeps this many epochs, so that its targets can move at all.
_FEWEST_EPOCHS = 3
# An estimate of the time stops at this many steps or seconds, so that it stays quick.
_TIMED_STEPS, _TIMED_SECONDS = 32, 3


def _share_of(epochs: int, share: float) -> int:
    """Return the number of epochs in a run that is shortened to `share` of `epochs`."""
    return max(round(epochs * share), min(epochs, _FEWEST_EPOCHS))


def with_changes(problem: Problem, changes: Mapping[str, Any], epoch_share: float) -> Problem:
    """Return the problem with a share of its epochs, and `changes` where the user set nothing."""
    user_settings = problem.request.given_settings()
    changes = {k: v for k, v in changes.items() if getattr(user_settings, k) is None}
    epochs = _share_of(problem.settings.epochs, epoch_share)
    return replace(problem, settings=replace(problem.settings, epochs=epochs, **changes))


@dataclass(frozen=True)
class Training(ABC):
    """Trains networks on `problem`. `name` tells them from those of other trials."""

    name: str
    problem: Problem
    runtime: Runtime

    @abstractmethod
    def run(self, folds: TrainingRows) -> list[Trained]:
        """Train a network on each fold's rows."""

    @abstractmethod
    def _loop(self, folds: TrainingRows) -> Loop:
        """Return the loop that trains new networks on `folds`, without a checkpoint."""

    def _checkpoint(self, folds: TrainingRows) -> Checkpoint | None:
        if not self.runtime.checkpoints:
            return None
        key = hashlib.sha256(self.name.encode()).hexdigest()[:8]
        name = f"{FOLD_PREFIX}{key}-{min(folds)}" if min(folds) else MAIN
        path = self.runtime.checkpoints / f"{name}.safetensors"
        return Checkpoint(path, self.runtime.world, self.name)

    def _earlier_weights(self, folds: TrainingRows, like: Mapping[str, Any]) -> list[Arrays]:
        """Return an earlier run's weights, if every fold has some with the shapes of `like`."""
        starts = [self.problem.starts.get((self.name, fold)) for fold in folds]
        states = [start.state()[1] for start in starts if start]
        shapes = [{k: tuple(v.shape) for k, v in state.items()} for state in (like, *states)]
        return states if shapes[1:] == [shapes[0]] * len(folds) else []

    def _seed(self, folds: TrainingRows) -> int:
        return derive_seed(self.problem.request.seed, min(folds))

    def _schedule(self, folds: TrainingRows, *, is_warm_start: bool) -> Schedule:
        request, settings = self.problem.request, self.problem.settings
        epochs, sizes = settings.epochs, tuple(map(len, folds.values()))
        if is_warm_start and request.given_settings().epochs is None:
            epochs = _share_of(epochs, _WARM_START_SHARE)
        weights = self.problem.weights
        return Schedule(
            max(sizes),
            epochs,
            settings.batch_size,
            settings.optimizer,
            settings.learning_rate,
            settings.weight_decay,
            self._seed(folds),
            request.paper,
            sizes,
            None if weights is None else weights[np.concatenate(list(folds.values()))],
        )

    def _run_loop(
        self, loop: Loop, folds: TrainingRows, first: Predictor, method_settings: dict[str, Any]
    ) -> Trained:
        """Run the loop with a progress bar, and return the record of its `first` predictor.

        Networks that train together have one history, which holds the means over them.
        """
        runtime, position, schedule, fold = self.runtime, loop.position, loop.schedule, min(folds)
        unused = ("augmentation", "views", "frozen")
        if self.problem.pixels:
            unused = ("hidden", "dropout", "noise")
        used = {k: v for k, v in asdict(self.problem.settings).items() if k not in unused}
        settings = plain_values(used) | {"epochs": schedule.epochs} | method_settings
        trained = Trained(first, settings, position.history, position.epoch)
        done = position.epoch * schedule.steps_per_epoch + position.step
        title = f"Training {self.name}" + (f", fold {fold}" if fold and len(folds) == 1 else "")
        with runtime.progress.task(title, schedule.steps, done, announce=not fold) as advance:
            loop.run(advance, lambda: None if fold else runtime.observer(trained))
        return trained

    def seconds_per_epoch(self) -> float:
        """Time a few steps of a network that is then thrown away."""
        loop = self._loop({0: np.arange(len(self.problem.labels))})
        loop.position.epoch = loop.schedule.epochs - 1  # This skips any warm-up.
        times: list[float] = []
        while len(times) < 2 or (len(times) < _TIMED_STEPS and sum(times) < _TIMED_SECONDS):
            began = time.perf_counter()
            loop.position.step %= loop.schedule.steps_per_epoch
            loop.step()
            loop.wait()
            times.append(self.runtime.world.agree(time.perf_counter() - began))
        return float(np.mean(times[len(times) // 2 :])) * loop.schedule.steps_per_epoch

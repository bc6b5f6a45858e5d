"""The loop over epochs and steps, with its history and checkpoints. It needs no torch."""

import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

import numpy as np

from partiallabel.errors import DivergenceError
from partiallabel.support.state import Arrays
from partiallabel.training.checkpoint import Checkpoint, deferred_signals
from partiallabel.training.schedule import Schedule

# A long epoch is saved this often, which bounds the work that a crash can lose.
_WITHIN_EPOCH_SECONDS = 120.0
# The checkpoints at the ends of epochs take at most this share of the time.
_SAVING_SHARE = 0.03
_KEPT_BYTES = 31 << 20  # glibc's threshold for mapping memory rises to 32 MB at most (mallopt(3)).


@dataclass
class Position:
    """The point that training has reached. `seconds` counts the time in the current epoch."""

    epoch: int = 0
    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


class Loop(ABC):
    """Takes the steps of `schedule`, and goes on from `checkpoint` if that holds anything.

    A subclass says what a step is, and must have built its state before it calls `__init__`.
    """

    def __init__(self, schedule: Schedule, checkpoint: Checkpoint | None) -> None:
        self.schedule, self.checkpoint, self.position = schedule, checkpoint, Position()
        self._sums: dict[str, Any] = {}
        saved = checkpoint.load_arrays() if checkpoint else None
        # A perceptron's state on a GPU is not that on a CPU, so on another device it starts again.
        if saved and saved[0].keys() == self._state().keys():
            arrays, position = saved
            self._sums, self.position = position.pop("sums"), Position(**position)
            self._restore(arrays)
        self._saved_at, self._saving_took = time.monotonic(), 0.0

    @abstractmethod
    def _update(self, epoch: int, step: int) -> Mapping[str, Any]:
        """Train on one batch, and return its "loss" and any other scalars for the history."""

    @abstractmethod
    def _begin_epoch(self, epoch: int) -> None: ...

    @abstractmethod
    def _measure_epoch(self) -> dict[str, float]:
        """Return more columns for the history of the epoch that has just ended."""

    @abstractmethod
    def _has_finite_weights(self) -> bool: ...

    @abstractmethod
    def _state(self) -> Mapping[str, Any]:
        """Return the arrays or tensors that `_restore` needs."""

    @abstractmethod
    def _restore(self, arrays: Arrays) -> None: ...

    def run(
        self,
        advance: Callable[[int], None] = lambda steps: None,
        after_epoch: Callable[[], object] = lambda: None,
    ) -> None:
        """Train to the last epoch, and call `advance` after each step for the progress bar."""
        position, steps = self.position, self.schedule.steps_per_epoch
        # Once glibc has freed so large a block, it keeps the memory of one step for the next.
        # Otherwise every step spends a tenth of its time on page faults.
        np.empty(_KEPT_BYTES, np.uint8)
        with deferred_signals(enabled=self.checkpoint is not None) as stop:
            while position.epoch < self.schedule.epochs:
                if position.step == 0:
                    self._begin_epoch(position.epoch)
                for _ in range(position.step, steps):
                    began = time.monotonic()
                    self.step()
                    if position.step == steps:
                        self._check_finite()  # This waits for a GPU, so it counts as epoch time.
                    position.seconds += time.monotonic() - began
                    advance(1)
                    if position.step == steps:
                        self._end_epoch()
                    waited = time.monotonic() - self._saved_at
                    due = position.step == 0 and waited * _SAVING_SHARE > self._saving_took
                    last = position.epoch == self.schedule.epochs
                    if stop or due or last or waited > _WITHIN_EPOCH_SECONDS:
                        self._save()
                    if stop:
                        return
                after_epoch()

    def step(self) -> None:
        """Take the epoch's next step. Nothing here waits for the device."""
        for name, value in self._update(self.position.epoch, self.position.step).items():
            self._sums[name] = self._sums.get(name, 0) + value
        self.position.step += 1

    def wait(self) -> None:
        """Return once the device has finished the steps so far."""
        self._has_finite_weights()

    def _end_epoch(self) -> None:
        position = self.position
        measured: dict[str, float] = {"epoch": position.epoch + 1}
        measured |= {name: float(total) / position.step for name, total in self._sums.items()}
        measured |= self._measure_epoch()
        measured["learning_rate"] = self.schedule.rate(position.epoch, 0)
        position.history.append(measured | {"seconds": round(position.seconds, 4)})
        position.epoch, position.step, position.seconds = position.epoch + 1, 0, 0.0
        self._sums = {}

    def _check_finite(self) -> None:
        if not (self._has_finite_weights() and math.isfinite(self._sums.get("loss", 0.0))):
            raise DivergenceError(
                "Training diverged: the loss stopped being finite in epoch "
                f"{self.position.epoch + 1}. Any earlier checkpoint is kept. Start a new run with "
                "a lower learning rate, such as "
                f"--set learning_rate={min(self.schedule.learning_rate / 10, 0.01):g}."
            )

    def _save(self) -> None:
        if self.checkpoint is None:
            return
        self._check_finite()
        began = time.monotonic()
        sums = {name: float(total) for name, total in self._sums.items()}
        self.checkpoint.save(self._state(), asdict(self.position) | {"sums": sums})
        self._saved_at = time.monotonic()
        self._saving_took = self._saved_at - began

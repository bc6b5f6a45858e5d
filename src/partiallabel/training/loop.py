"""The training loop, for one process or several, on a CPU or a GPU."""

import math
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from partiallabel.augment.draws import derive_seed
from partiallabel.errors import DivergenceError
from partiallabel.methods.base import BaseMethod, Batch, Method, Task
from partiallabel.support.devices import to_device_of
from partiallabel.training.checkpoint import Checkpoint, deferred_signals
from partiallabel.training.feed import Feed
from partiallabel.training.optimizer import Optimizer
from partiallabel.training.replay import Replay, View
from partiallabel.training.schedule import Schedule
from partiallabel.training.world import World

# A long epoch is saved this often, which bounds the work that a crash can lose.
_WITHIN_EPOCH_SECONDS = 120.0
# The checkpoints at the ends of epochs take at most this share of the time.
_SAVING_SHARE = 0.03


@dataclass
class Position:
    """The point that training has reached. `seconds` counts the time in the current epoch."""

    epoch: int = 0
    step: int = 0
    seconds: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


@contextmanager
def _repeatable(device: torch.device) -> Iterator[None]:
    """Leave the caller's random state alone, and have cuDNN sum in a fixed order."""
    cudnn = torch.backends.cudnn
    before, cudnn.deterministic = cudnn.deterministic, True
    try:
        with torch.random.fork_rng([device] if device.type == "cuda" else []):
            yield
    finally:
        cudnn.deterministic = before


class Trainer:
    """Trains `network` by `method`, going on from `checkpoint` if it holds anything.

    With `replay`, steps run as CUDA graphs. `BaseMethod.replayable` says which steps may.
    """

    def __init__(
        self,
        network: nn.Module,
        method: Method,
        task: Task,
        feed: Feed,
        schedule: Schedule,
        world: World,
        checkpoint: Checkpoint | None = None,
        *,
        replay: bool = False,
    ) -> None:
        self.network, self.method, self.task = network.train(), method, task
        self.feed, self.schedule, self.world, self.checkpoint = feed, schedule, world, checkpoint
        self.state = (method.setup(network, task) or nn.Module()).to(world.device).train()
        self._modules = nn.ModuleDict({"network": network, "method": self.state})
        trainable = [p for p in self._modules.parameters() if p.requires_grad]
        self._statistics = [
            buffer
            for name, buffer in self._modules.named_buffers()
            if name.endswith(("running_mean", "running_var"))
        ]
        self.optimizer = Optimizer(schedule.optimizer, trainable, schedule.weight_decay)
        self._replay = Replay(trainable) if replay else None
        begin = getattr(type(method), "begin_epoch", BaseMethod.begin_epoch)
        self._has_begin_hook = begin is not BaseMethod.begin_epoch
        self.position = Position()
        self._sums: dict[str, Tensor] = {}
        if checkpoint and (saved := checkpoint.load()):
            self._restore(*saved)
        self._forward = network
        if world.size > 1:
            # PyTorch 2.14 wants another name for `broadcast_buffers`, which 2.9 lacks.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                self._forward = DistributedDataParallel(
                    network, broadcast_buffers=False, find_unused_parameters=True
                )
        self._saved_at, self._saving_took = time.monotonic(), 0.0

    def run(
        self,
        advance: Callable[[int], None] = lambda steps: None,
        after_epoch: Callable[[], object] = lambda: None,
    ) -> None:
        """Train to the last epoch, and call `advance` after each step for the progress bar."""
        position, steps = self.position, self.schedule.steps_per_epoch
        with (
            _repeatable(self.world.device),
            deferred_signals(enabled=self.checkpoint is not None) as stop,
        ):
            while position.epoch < self.schedule.epochs:
                if position.step == 0:
                    self._begin_epoch(position.epoch)
                for _ in range(position.step, steps):
                    began = time.monotonic()
                    self.step()
                    if position.step == steps:
                        self._prepare(position.epoch + 1)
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
        self._hook("end_training")

    def _hook(self, name: str, *arguments: int) -> Any:
        """Call an optional member of the method, if it has one of that name."""
        return getattr(self.method, name)(*arguments) if hasattr(self.method, name) else None

    def step(self) -> None:
        """Take the epoch's next step. Nothing here waits for the device."""
        epoch, step = self.position.epoch, self.position.step
        seed = derive_seed(self.schedule.seed, epoch, step)
        # A user's encoder may have dropout layers, which draw from PyTorch's own generators.
        torch.default_generator.manual_seed(seed + self.world.rank)
        if self.world.device.type == "cuda":
            torch.cuda.manual_seed(seed + self.world.rank)
        work = partial(self._backpropagate, epoch, seed)
        rows, view = self.feed.rows(epoch, step), partial(self.feed.view, epoch, step)
        if self._replay:
            metrics = self._replay(work, rows, view, self.feed.asked)
        else:
            metrics = work(rows, view)
        self.optimizer.step(self.schedule.rate(epoch, step))
        # Each process has seen its own share, and only the leader's statistics are saved.
        self.world.average(self._statistics)
        for name, value in metrics.items():
            self._sums[name] = self._sums.get(name, 0) + value
        self.position.step += 1

    def _prepare(self, epoch: int) -> None:
        """Do the host's work for the next epoch while the GPU is still busy with this one."""
        if self._replay:
            if not self._has_begin_hook:
                self._replay.renew(partial(self._backpropagate, epoch, 0))
            for which in self.feed.asked:
                self.feed.view(epoch, 0, which)

    def _begin_epoch(self, epoch: int) -> None:
        self._hook("begin_epoch", epoch)
        # The hook may change the step, so `_prepare` could not record it any earlier.
        if self._replay and self._has_begin_hook:
            self._replay.renew(partial(self._backpropagate, epoch, 0))

    def _backpropagate(self, epoch: int, seed: int, rows: Tensor, view: View) -> dict[str, Tensor]:
        world = self.world
        batch = Batch(
            rows=rows,
            candidates=self.task.candidates.index_select(0, rows),
            epoch=epoch,
            view=view,
            rng=np.random.default_rng(seed),
            gather=lambda part: world.gather(part, len(rows)),
            share=lambda whole: whole[to_device_of(world.share(len(rows)), whole)],
            networks=self.schedule.networks,
        )

        def forward(inputs: Tensor) -> tuple[Tensor, Tensor]:
            if world.size == 1:
                return self.network(inputs)
            network = self._forward if torch.is_grad_enabled() else self.network
            logits, embeddings = network(inputs)
            # Both are exchanged at once, so that every parameter is in the backward pass.
            both = batch.gather(torch.cat([logits, embeddings], dim=1))
            return both[:, : logits.shape[1]], both[:, logits.shape[1] :]

        loss = self.method.step(forward, batch)
        self.optimizer.forget_gradients()
        # The loss is a mean over the batch, and each network of a stack needs that over its part.
        (loss * batch.networks if batch.networks > 1 else loss).backward()
        return {name: value.detach() for name, value in {"loss": loss, **batch.metrics}.items()}

    def _end_epoch(self) -> None:
        position = self.position
        measured: dict[str, float] = {"epoch": position.epoch + 1}
        measured |= {name: float(total) / position.step for name, total in self._sums.items()}
        measured |= self._hook("end_epoch") or {}
        if isinstance(targets := getattr(self.state, "targets", None), Tensor):
            measured["mean_largest_target"] = float(targets.amax(dim=1).mean())
        measured["learning_rate"] = self.schedule.rate(position.epoch, 0)
        position.history.append(measured | {"seconds": round(position.seconds, 4)})
        position.epoch, position.step, position.seconds = position.epoch + 1, 0, 0.0
        self._sums = {}

    def _check_finite(self) -> None:
        weights = torch.stack([weight.isfinite().all() for weight in self.network.parameters()])
        if not (weights.all() and math.isfinite(self._sums.get("loss", 0.0))):
            raise DivergenceError(
                f"The loss stopped being finite in epoch {self.position.epoch + 1}. Any checkpoint "
                "from before is kept. Start a new run with a smaller step, such as "
                f"--set learning_rate={min(self.schedule.learning_rate / 10, 0.01):g}."
            )

    def _save(self) -> None:
        if self.checkpoint is None:
            return
        self._check_finite()
        began = time.monotonic()
        tensors = dict(self._modules.state_dict())
        tensors |= {f"sums.{name}": total for name, total in self._sums.items()}
        tensors |= {f"optimizer.{name}": value for name, value in self.optimizer.state.items()}
        self.checkpoint.save(tensors, asdict(self.position) | {"sums": list(self._sums)})
        self._saved_at = time.monotonic()
        self._saving_took = self._saved_at - began

    def _restore(self, tensors: dict[str, Tensor], position: dict[str, Any]) -> None:
        device = self.world.device
        self._sums = {name: tensors.pop(f"sums.{name}").to(device) for name in position.pop("sums")}
        self.position = Position(**position)
        for key in [key for key in tensors if key.startswith("optimizer.")]:
            self.optimizer.state[key.removeprefix("optimizer.")].copy_(tensors.pop(key))
        self._modules.load_state_dict(tensors)

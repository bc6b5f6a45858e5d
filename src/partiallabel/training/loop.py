"""The steps of a method in PyTorch, for one process or several, on a CPU or a GPU."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

from partiallabel.augment.draws import derive_seed
from partiallabel.methods.base import BaseMethod, Batch, Method, Task
from partiallabel.support.devices import to_device_of
from partiallabel.support.state import Arrays
from partiallabel.training.checkpoint import Checkpoint
from partiallabel.training.epochs import Loop
from partiallabel.training.feed import Feed
from partiallabel.training.optimizer import Optimizer
from partiallabel.training.replay import Replay, View
from partiallabel.training.schedule import Schedule
from partiallabel.training.world import World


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


class Trainer(Loop):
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
        self.feed, self.world = feed, world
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
        super().__init__(schedule, checkpoint)
        self._forward = network
        if world.size > 1:
            # PyTorch 2.14 wants another name for `broadcast_buffers`, which 2.9 lacks.
            with warnings.catch_warnings(action="ignore", category=FutureWarning):
                self._forward = DistributedDataParallel(
                    network, broadcast_buffers=False, find_unused_parameters=True
                )

    def run(
        self,
        advance: Callable[[int], None] = lambda steps: None,
        after_epoch: Callable[[], object] = lambda: None,
    ) -> None:
        with _repeatable(self.world.device):
            super().run(advance, after_epoch)
        self._hook("end_training")

    def _hook(self, name: str, *arguments: int) -> Any:
        """Call an optional member of the method, if it has one of that name."""
        return getattr(self.method, name)(*arguments) if hasattr(self.method, name) else None

    def _update(self, epoch: int, step: int) -> dict[str, Tensor]:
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
        if step + 1 == self.schedule.steps_per_epoch:
            self._prepare(epoch + 1)
        return metrics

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

    def _measure_epoch(self) -> dict[str, float]:
        measured = dict(self._hook("end_epoch") or {})
        if isinstance(targets := getattr(self.state, "targets", None), Tensor):
            measured["mean_largest_target"] = float(targets.amax(dim=1).mean())
        return measured

    @torch.no_grad()
    def _has_finite_weights(self) -> bool:
        # A sum is finite only if its terms are, and is much quicker than a test of each.
        sums = [weight.sum(dtype=torch.float32) for weight in self.network.parameters()]
        return bool(torch.stack(sums).isfinite().all())

    def _state(self) -> dict[str, Tensor]:
        optimizer = {f"optimizer.{name}": value for name, value in self.optimizer.state.items()}
        return dict(self._modules.state_dict()) | optimizer

    def _restore(self, arrays: Arrays) -> None:
        tensors = {name: torch.tensor(array) for name, array in arrays.items()}
        for key in [key for key in tensors if key.startswith("optimizer.")]:
            self.optimizer.state[key.removeprefix("optimizer.")].copy_(tensors.pop(key))
        self._modules.load_state_dict(tensors)

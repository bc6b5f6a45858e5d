"""The device of a fit, and its processes under `torchrun`.

Only tensors cross between processes, never pickles. A single process imports torch only when a
network or a backbone asks for `World.device`.
"""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from partiallabel.support.devices import check_device, choose_device
from partiallabel.support.install import require_torch

if TYPE_CHECKING:
    import torch
    from torch import Tensor

# Extracting features can keep one process waiting for another for a long time.
_LONGEST_WAIT = timedelta(hours=3)


@dataclass(frozen=True)
class World:
    """This process's device and its place among all processes.

    With one process, every exchange returns its input.

    Attributes
    ----------
    requested_device
        A name as `--device` takes it, or a device that has been chosen already.
    rank
        The number of this process. Process 0 is the leader, which alone writes files.
    size
        The number of processes.
    """

    requested_device: "str | torch.device" = "auto"
    rank: int = 0
    size: int = 1

    def __post_init__(self) -> None:
        if isinstance(self.requested_device, str):
            check_device(self.requested_device)

    @cached_property
    def device(self) -> "torch.device":
        requested = self.requested_device
        return choose_device(requested) if isinstance(requested, str) else requested

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> np.ndarray:
        """Return this process's positions among `count`, padded to equal length for Gloo."""
        length = -(-count // self.size)
        return np.arange(self.rank * length, (self.rank + 1) * length) % count

    def gather(self, share: "Tensor", count: int) -> "Tensor":
        """Join every process's share in order, without the padding. Gradients flow back."""
        if self.size == 1:
            return share
        import torch

        share = share.clone(memory_format=torch.contiguous_format)
        shares = [torch.empty_like(share) for _ in range(self.size)]
        torch.distributed.all_gather(shares, share.detach())
        if share.requires_grad:
            # Every process computes the whole loss, so the gradient of its share is complete.
            # The factor undoes the later averaging of gradients over the processes.
            share.register_hook(lambda gradient: gradient * self.size)
        shares[self.rank] = share
        return torch.cat(shares)[:count]

    def gather_array(self, share: np.ndarray, count: int) -> np.ndarray:
        if self.size == 1:
            return share
        import torch

        return self.gather(torch.from_numpy(share).to(self.device), count).cpu().numpy()

    def average(self, tensors: "list[Tensor]") -> None:
        """Replace each tensor by its mean over the processes, in one exchange."""
        if self.size == 1 or not tensors:
            return
        import torch

        flat = torch.cat([tensor.flatten() for tensor in tensors])
        torch.distributed.all_reduce(flat)
        means = flat.div_(self.size).split([tensor.numel() for tensor in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view_as(tensor))

    def agree(self, value: float) -> float:
        """Return the leader's value, for a decision that every process must take alike."""
        if self.size == 1:
            return value
        import torch

        box = torch.tensor(value, dtype=torch.float64, device=self.device)
        torch.distributed.broadcast(box, 0)
        return float(box)

    def agree_on_array(self, values: np.ndarray) -> np.ndarray:
        """Return the leader's values, where the processes may differ by rounding."""
        if self.size == 1:
            return values
        return np.frombuffer(self.broadcast(values.tobytes()), values.dtype).reshape(values.shape)

    def differing(self, content: bytes) -> list[int]:
        """Return the ranks of the processes whose bytes are not the leader's."""
        differs = np.array([self.broadcast(content) != content], np.float32)
        return np.flatnonzero(self.gather_array(differs, self.size)).tolist()

    def broadcast(self, content: bytes) -> bytes:
        """Return the leader's bytes, so that the other processes need no access to its disk."""
        if self.size == 1 or not (length := int(self.agree(len(content)))):
            return content
        import torch

        box = torch.frombuffer(bytearray(content if self.leads else length), dtype=torch.uint8)
        box = box.to(self.device)
        torch.distributed.broadcast(box, 0)
        return box.cpu().numpy().tobytes()


@contextmanager
def joined(requested_device: "str | torch.device") -> Iterator[World]:
    """Join the other processes, if `torchrun` started any."""
    world = World(requested_device)
    is_single = int(os.environ.get("WORLD_SIZE", "1")) == 1
    if is_single and requested_device in ("auto", "cpu"):
        yield world
        return
    if not is_single:
        require_torch("A fit on several processes")
    import torch
    from torch import distributed as dist

    if is_cuda := world.device.type == "cuda":
        torch.cuda.set_device(world.device)
    if is_single:
        yield world
        return
    backend = "nccl" if is_cuda and dist.is_nccl_available() else "gloo"  # Windows has no NCCL.
    dist.init_process_group(backend, timeout=_LONGEST_WAIT)
    try:
        yield World(world.device, dist.get_rank(), dist.get_world_size())
    finally:
        # A trainer that still held the group would keep its threads until exit, and abort there.
        gc.collect()
        dist.destroy_process_group()

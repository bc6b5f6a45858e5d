"""Several processes under `torchrun`. Only tensors cross between them, never pickles."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

import numpy as np
import torch
import torch.distributed as dist
from torch import Tensor


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, share: Tensor) -> Tensor:
        parts = [torch.empty_like(share.contiguous()) for _ in range(dist.get_world_size())]
        dist.all_gather(parts, share.contiguous())
        return torch.cat(parts)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Tensor:
        # Every process computes the whole loss, so its own slice is already complete. The factor
        # undoes DistributedDataParallel's averaging.
        size = dist.get_world_size()
        return gradient.chunk(size)[dist.get_rank()] * size


@dataclass(frozen=True)
class World:
    """This process's place among all. Alone, every operation is the identity."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    def share(self, count: int) -> np.ndarray:
        """This process's positions among `count`. Shares are padded to equal length for Gloo."""
        length = -(-count // self.size)
        return np.arange(self.rank * length, (self.rank + 1) * length) % count

    def gather(self, share: Tensor, count: int) -> Tensor:
        """Every share in order, without the padding. Gradients flow back."""
        if self.size == 1:
            return share
        whole: Tensor = _Gather.apply(share)
        return whole[:count]

    def gather_array(self, share: np.ndarray, count: int) -> np.ndarray:
        if self.size == 1:
            return share
        return self.gather(torch.from_numpy(share).to(self.device), count).cpu().numpy()

    def average(self, tensors: list[Tensor]) -> None:
        """Replace each tensor by its mean over the processes, in one exchange."""
        if self.size == 1 or not tensors:
            return
        flat = torch.cat([tensor.flatten() for tensor in tensors])
        dist.all_reduce(flat)
        means = flat.div_(self.size).split([tensor.numel() for tensor in tensors])
        for tensor, mean in zip(tensors, means, strict=True):
            tensor.copy_(mean.view_as(tensor))

    def agree(self, value: float) -> float:
        """The leader's value, for a decision that every process must take alike."""
        if self.size == 1:
            return value
        box = torch.tensor(value, dtype=torch.float64, device=self.device)
        dist.broadcast(box, 0)
        return float(box)

    def agree_on_array(self, values: np.ndarray) -> np.ndarray:
        """The leader's values, where processes may differ by rounding."""
        if self.size == 1:
            return values
        return np.frombuffer(self.broadcast(values.tobytes()), values.dtype).reshape(values.shape)

    def differing(self, content: bytes) -> list[int]:
        """The ranks whose bytes are not the leader's."""
        differs = np.array([self.broadcast(content) != content], np.float32)
        return np.flatnonzero(self.gather_array(differs, self.size)).tolist()

    def broadcast(self, content: bytes) -> bytes:
        """The leader's bytes, so that the others need no access to its disk."""
        if self.size == 1 or not (length := int(self.agree(len(content)))):
            return content
        box = torch.frombuffer(bytearray(content if self.leads else length), dtype=torch.uint8)
        box = box.to(self.device)
        dist.broadcast(box, 0)
        return box.cpu().numpy().tobytes()


@contextmanager
def joined(device: torch.device) -> Iterator[World]:
    """Join the other processes, if `torchrun` started any."""
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", "1")) == 1:
        yield World(device)
        return
    # Windows has no NCCL.
    backend = "nccl" if device.type == "cuda" and dist.is_nccl_available() else "gloo"
    # Extracting features can keep one process waiting for another for a long time.
    dist.init_process_group(backend, timeout=timedelta(hours=3))
    try:
        yield World(device, dist.get_rank(), dist.get_world_size())
    finally:
        # A trainer that still held the group would keep its threads until exit, and abort there.
        gc.collect()
        dist.destroy_process_group()

"""Choosing a device, what it can do, and moving host values to it.

Each function imports torch when it is called, so that a fit without a network never does.
"""

import os
from typing import TYPE_CHECKING

import numpy as np

from partiallabel.errors import InputError
from partiallabel.support.install import require_torch

if TYPE_CHECKING:
    import torch


def check_device(name: str) -> None:
    """Refuse a device that this machine lacks. Every machine has "auto" and "cpu"."""
    if name not in ("auto", "cpu"):
        choose_device(name)


def choose_device(name: str) -> "torch.device":
    """Return the device that `--device` names. "auto" is a CUDA GPU if there is one."""
    require_torch(f"The device {name!r}", "use --device cpu")
    import torch

    if name == "auto":
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, index = name.partition(":")
    if name == "mps" and not torch.backends.mps.is_available():
        raise InputError("--device mps: PyTorch sees no Apple GPU. Use --device cpu.")
    if name in ("cpu", "mps"):
        return torch.device(name)
    if kind != "cuda" or not (index or "0").isdecimal():
        raise InputError(f"--device {name!r} is not known. Use auto, cpu, cuda, cuda:N or mps.")
    number = int(index or os.environ.get("LOCAL_RANK", "0"))
    if number >= torch.cuda.device_count():
        raise InputError(f"--device {name}: PyTorch sees no such GPU. Use --device cpu.")
    return torch.device("cuda", number)


def has_bfloat16(device: "torch.device") -> bool:
    """Return whether the hardware computes in bfloat16. Emulated, it is slower than float32."""
    import torch

    if device.type == "cpu":
        return bool(torch.cpu._is_avx512_bf16_supported())
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def to_device_of(values: np.ndarray, tensor: "torch.Tensor") -> "torch.Tensor":
    """Move host values to the device of `tensor`. Floating-point values take its type too."""
    import torch

    moved = torch.from_numpy(np.ascontiguousarray(values))
    if moved.is_floating_point():
        moved = moved.to(tensor.dtype)
    if not tensor.is_cuda:  # On MPS, a copy that does not block may read memory already freed.
        return moved.to(tensor.device)
    # A copy from memory that is not pinned may wait for the GPU's queue to empty.
    return moved.pin_memory().to(tensor.device, non_blocking=True)

"""Choosing a device, what it can do, and moving host values to it."""

import os

import numpy as np
import torch
from torch import Tensor

from partiallabel.errors import InputError


def to_device_of(values: np.ndarray, tensor: Tensor) -> Tensor:
    """Host values on the device of `tensor`; fractions take its type too."""
    moved = torch.from_numpy(np.ascontiguousarray(values))
    if moved.is_floating_point():
        moved = moved.to(tensor.dtype)
    if not tensor.is_cuda:  # On MPS, a copy that does not block may read memory already freed.
        return moved.to(tensor.device)
    # A copy from memory that is not pinned may wait for the GPU's queue to empty.
    return moved.pin_memory().to(tensor.device, non_blocking=True)


def has_bfloat16(device: torch.device) -> bool:
    """Whether the hardware computes in it. Emulated, it is far slower than single precision."""
    if device.type == "cpu":
        return bool(torch.cpu._is_avx512_bf16_supported())
    return device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)


def trains_in_bfloat16(device: torch.device) -> bool:
    """Whether that is faster than single precision. On other CPUs it is many times slower."""
    if device.type == "cpu":
        return torch.cpu._is_avx512_bf16_supported()
    return has_bfloat16(device)


def choose_device(name: str) -> torch.device:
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

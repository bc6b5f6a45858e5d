"""The training rows, served by the batch on the training device."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from partiallabel.support.chunks import row_chunks
from partiallabel.support.devices import to_device_of


def as_fractions(values: Tensor) -> Tensor:
    """Scale pixels, which travel as bytes, to between 0 and 1. Leave other values as they are."""
    return values.float().div_(255) if values.dtype == torch.uint8 else values


class Inputs:
    """Serves `X[rows]` as a tensor. A GPU keeps all rows if they fit in a quarter of its memory."""

    def __init__(self, X: Any, device: torch.device) -> None:
        self._X, self._device, self._resident = X, device, None
        if device.type == "cuda":
            size = int(np.prod(X.shape)) * X[np.arange(1)].itemsize
            if size <= torch.cuda.mem_get_info(device)[0] // 4:
                parts = row_chunks(len(X), np.prod(X.shape[1:]) / 16)
                self._resident = torch.cat(list(map(self._load, parts)))

    def _load(self, rows: np.ndarray) -> Tensor:
        values = torch.from_numpy(np.ascontiguousarray(self._X[rows]))
        # Only CUDA has read the host's memory by the time that such a copy returns.
        return values.to(self._device, non_blocking=self._device.type == "cuda")

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        if self._resident is None:
            return as_fractions(self._load(rows))
        return as_fractions(self._resident.index_select(0, to_device_of(rows, self._resident)))

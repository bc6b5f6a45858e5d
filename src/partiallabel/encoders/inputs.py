"""The preprocessed rows, served by the batch on the training device."""

import numpy as np
import torch
from torch import Tensor

from partiallabel.augment.draws import beside
from partiallabel.encoders.preprocessing import Scaler

_RESIDENT_ON_CPU = 256 << 20


class Inputs:
    """Rows stay on the device where they fit, and are otherwise converted batch by batch.

    `raw` is pixels if there is no `scaler`.
    """

    def __init__(self, raw: np.ndarray, scaler: Scaler | None, device: torch.device) -> None:
        self.raw, self.scaler, self.device = raw, scaler, device
        self.shape: tuple[int, ...] = raw.shape[1:]
        room = (
            torch.cuda.mem_get_info(device)[0] // 4 if device.type == "cuda" else _RESIDENT_ON_CPU
        )
        self._resident: Tensor | None = None
        if raw.size * (4 if scaler else 1) <= room:
            chunks = np.array_split(np.arange(len(raw)), len(raw) // 4096 + 1)
            self._resident = torch.cat([self._load(rows) for rows in chunks])

    def __len__(self) -> int:
        return len(self.raw)

    def _load(self, rows: np.ndarray) -> Tensor:
        values = torch.from_numpy(np.ascontiguousarray(self.raw[rows]))
        loaded: Tensor = self.scaler(values) if self.scaler else values
        return loaded.to(self.device, non_blocking=True)

    def __getitem__(self, rows: np.ndarray) -> Tensor:
        if self._resident is None:
            values = self._load(rows)
        else:
            values = self._resident.index_select(0, beside(rows, self._resident))
        return values if self.scaler else values.float().div_(255)

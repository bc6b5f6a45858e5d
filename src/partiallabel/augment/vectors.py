"""Views of standardised feature vectors: dropped columns and added noise."""

import numpy as np
import torch
from torch import Tensor

from partiallabel.augment.draws import uniform
from partiallabel.support.devices import to_device_of

# With this many windows, two rows of a batch seldom get the same one.
_WINDOWS = 1 << 18


class VectorViews:
    """Makes views of vectors, for which each row reads a window of one long random sequence.

    That costs one draw per row, where a draw per cell would cost more than a small network does.
    """

    def __init__(
        self, width: int, dropout: float, noise: float, seed: int, device: torch.device
    ) -> None:
        random = np.random.default_rng(seed)
        length = _WINDOWS + width
        kept = (random.random(length) >= dropout) / (1 - dropout)
        self._kept, self._noise = (
            torch.tensor(values, dtype=torch.float32, device=device).unfold(0, width, 1)
            for values in (kept, random.standard_normal(length) * noise)
        )
        self._seed = seed

    def __call__(self, vectors: Tensor, rows: np.ndarray, epoch: int, view: int) -> Tensor:
        windows = (uniform(self._seed, epoch, view, rows, 2).T * _WINDOWS).astype(np.int64)
        kept, noise = to_device_of(windows, vectors)
        return self._noise.index_select(0, noise).addcmul_(
            vectors, self._kept.index_select(0, kept)
        )

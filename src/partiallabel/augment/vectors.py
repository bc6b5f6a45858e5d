"""Views of standardised feature vectors: dropped columns and added noise."""

import numpy as np
import torch
from torch import Tensor

from partiallabel.augment.draws import window_sequences, window_starts
from partiallabel.support.devices import to_device_of


class VectorViews:
    """Makes views of vectors, for which each row reads a window of one long random sequence.

    That costs one draw per row, where a draw per cell would cost more than a small network does.
    """

    def __init__(
        self, width: int, dropout: float, noise: float, seed: int, device: torch.device
    ) -> None:
        self._kept, self._noise = (
            torch.from_numpy(values).to(device).unfold(0, width, 1)
            for values in window_sequences(width, dropout, noise, seed)
        )
        self._seed = seed

    def __call__(self, vectors: Tensor, rows: np.ndarray, epoch: int, view: int) -> Tensor:
        kept, noise = to_device_of(window_starts(self._seed, epoch, view, rows), vectors)
        return self._noise.index_select(0, noise).addcmul_(
            vectors, self._kept.index_select(0, kept)
        )

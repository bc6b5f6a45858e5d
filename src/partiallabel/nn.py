"""PiCO for your own training loop, with your own encoder."""

from partiallabel.support.install import require_torch

require_torch(__name__)

from dataclasses import replace
from typing import cast

import torch
from torch import Tensor, nn

from partiallabel import methods
from partiallabel.encoders.networks import EMBEDDING_SIZE, Network
from partiallabel.errors import InputError
from partiallabel.support.fields import validate

__all__ = ["PiCO"]


class PiCO(nn.Module):
    """An encoder with PiCO's heads, key network, queue, prototypes and targets.

    Call `loss` once in each step of your own training loop, and call the module itself to predict.
    All of PiCO's state is in `state_dict()`, and moves with `to()`. Do not wrap the module in
    `DistributedDataParallel`, because that state would differ between the processes.
    `partiallabel.methods.PiCO` describes the algorithm.

    Parameters
    ----------
    encoder : torch.nn.Module
        Maps a batch of inputs to features of shape (batch, `width`).
    width : int
        The width of the encoder's output.
    candidates : Tensor of shape (rows, classes)
        1 where a class is a candidate of a training row, and else 0. A row of zeros is unlabelled.
    epochs : int
        The number of epochs for which you will train. Defaults such as the length of the warm-up
        are derived from `epochs` and `batch_size`.
    batch_size : int, default=256
        The usual number of rows in a batch.
    settings : partiallabel.methods.PiCO, optional
        Other settings than the defaults, such as ``methods.PiCO(temperature=0.2)``.

    Examples
    --------
    >>> inputs, candidates = torch.randn(4, 5), torch.tensor([[1, 0], [1, 1], [0, 1], [1, 1]])
    >>> pico = PiCO(nn.Linear(5, 8), 8, candidates, epochs=3, batch_size=4)
    >>> optimizer = torch.optim.SGD(pico.parameters(), lr=0.01)
    >>> for epoch in range(3):
    ...     query_view, key_view = inputs + 0.1 * torch.randn(2, 4, 5)
    ...     optimizer.zero_grad()
    ...     pico.loss(query_view, key_view, torch.arange(4), epoch).backward()
    ...     optimizer.step()
    >>> pico.targets[0]
    tensor([1., 0.])
    >>> pico(inputs).shape
    torch.Size([4, 2])
    """

    candidates: Tensor

    def __init__(
        self,
        encoder: nn.Module,
        width: int,
        candidates: Tensor,
        *,
        epochs: int,
        batch_size: int = 256,
        settings: methods.PiCO | None = None,
    ) -> None:
        super().__init__()
        sets = torch.as_tensor(candidates).bool()
        if sets.ndim != 2:
            raise InputError("candidates must be a (rows, classes) matrix of 0 and 1.")
        self.register_buffer("candidates", sets | ~sets.any(dim=1, keepdim=True))
        self.network = Network(encoder, width, sets.shape[1], EMBEDDING_SIZE)
        self._method = replace(settings or methods.PiCO())
        validate(self._method)
        task = methods.Task(
            self.candidates, epochs, epochs * -(-len(sets) // batch_size), batch_size
        )
        self.state = self._method.setup(self.network, task)
        self._epoch = -1

    def forward(self, inputs: Tensor) -> Tensor:
        """Classify a batch.

        Parameters
        ----------
        inputs : Tensor
            A batch of the encoder's inputs.

        Returns
        -------
        Tensor of shape (batch, classes)
            The logits.
        """
        logits: Tensor = self.network(inputs)[0]
        return logits

    def loss(self, query_view: Tensor, key_view: Tensor, rows: Tensor, epoch: int) -> Tensor:
        """Return a batch's loss, and update the key network, queue, prototypes and targets.

        Parameters
        ----------
        query_view, key_view : Tensor
            Two augmentations of the same batch of inputs. The key view is usually the stronger.
        rows : Tensor of shape (batch,)
            The batch's indices into `candidates`.
        epoch : int
            The epoch, which counts from 0.

        Returns
        -------
        Tensor
            The loss to minimise.
        """
        if epoch != self._epoch:
            self._method.begin_epoch(epoch)
        self._epoch = epoch
        rows = rows.to(self.candidates.device)
        batch = methods.Batch(
            rows, self.candidates[rows], epoch, (query_view, key_view).__getitem__
        )
        # Under autocast, only the encoders run in low precision.
        device_type, key = rows.device.type, self.state.get_submodule("key")
        precision = (
            torch.get_autocast_dtype(device_type)
            if torch.is_autocast_enabled(device_type)
            else None
        )
        self.network.mixed_precision = cast(Network, key).mixed_precision = precision
        try:
            with torch.autocast(device_type, enabled=False):
                return self._method.step(self.network, batch)
        finally:
            self.network.mixed_precision = None

    @property
    def targets(self) -> Tensor:
        """The pseudo targets, of shape (rows, classes). A row's argmax is its resolved label."""
        return self.state.get_buffer("targets")

    @property
    def prototypes(self) -> Tensor:
        """The unit-length prototype of each class, of shape (classes, 128)."""
        return self.state.get_buffer("prototypes")

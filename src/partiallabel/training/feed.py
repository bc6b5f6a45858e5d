"""The rows and the views of each step, on the training device."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from partiallabel.support.devices import to_device_of
from partiallabel.training.schedule import Schedule
from partiallabel.training.world import World

# Such a function maps rows of the task, the epoch and the number of a view to the inputs.
Views = Callable[[np.ndarray, int, int], Tensor]

# One call of `Views` makes this many values, which stay in a CPU's cache or keep a GPU busy.
_AT_ONCE = {"cpu": 3 << 19, "cuda": 1 << 25, "mps": 1 << 23}


class Feed:
    """Makes views for several steps at once, since a call costs much the same for more rows.

    Parameters
    ----------
    row_size : int
        The number of values in one row's view.

    Attributes
    ----------
    asked : set of int
        The numbers of the views that the method has used so far.
    """

    def __init__(self, views: Views, row_size: int, schedule: Schedule, world: World) -> None:
        self._views, self._schedule, self._world = views, schedule, world
        step_size = row_size * schedule.batch_size * schedule.networks
        self._ahead = max(_AT_ONCE[world.device.type] // step_size, 1)
        self._epoch = -1
        self.asked: set[int] = set()

    def _turn_to(self, epoch: int) -> None:
        if epoch != self._epoch:
            self._epoch, self._batches = epoch, self._schedule.batches(epoch)
            order = to_device_of(
                np.concatenate(self._batches), torch.empty(0, device=self._world.device)
            )
            self._rows = order.split([len(rows) for rows in self._batches])
            self._made: dict[int, tuple[int, tuple[Tensor, ...]]] = {}

    def rows(self, epoch: int, step: int) -> Tensor:
        """Return the rows of the whole batch, on the device."""
        self._turn_to(epoch)
        return self._rows[step]

    def view(self, epoch: int, step: int, which: int) -> Tensor:
        """Return a view of this process's share of the batch."""
        self._turn_to(epoch)
        self.asked.add(which)
        # Groups start at fixed steps, so that a resumed run makes the very same calls.
        first = step - step % self._ahead
        if which not in self._made or self._made[which][0] != first:
            batches = self._batches[first : first + self._ahead]
            shares = [rows[self._world.share(len(rows))] for rows in batches]
            together = self._views(np.concatenate(shares), epoch, which)
            self._made[which] = first, together.split([len(share) for share in shares])
        return self._made[which][1][step - first]

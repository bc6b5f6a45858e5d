"""One network's whole training state, as safetensors with a checksum."""

import json
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from partiallabel.errors import InputError, warn
from partiallabel.support.array_files import arrays_in, write_arrays
from partiallabel.support.state import Arrays
from partiallabel.training.world import World

FORMAT_VERSION = 1


class Checkpoint:
    """A checkpoint file and its predecessor. Only the leading process touches the disk.

    Whichever trial wins a search writes the main checkpoint, and another may win when the fit is
    resumed in another install. So a file that another `trial` wrote counts as none.
    """

    def __init__(self, path: Path, world: World, trial: str = "") -> None:
        self.path, self.world, self.trial = path, world, trial
        self.previous = path.with_suffix(".previous")

    def save(self, state: Mapping[str, Any], position: Mapping[str, Any]) -> None:
        """Write a `state` of arrays or tensors, and a `position` of JSON values."""
        if self.world.leads:
            header = {"format_version": FORMAT_VERSION, "trial": self.trial}
            text = json.dumps({**header, **position}).encode()
            arrays = {name: _as_array(values) for name, values in state.items()}
            write_arrays(self.path, arrays | {"position": np.frombuffer(text, "B")}, self.previous)

    def load_arrays(self) -> tuple[Arrays, dict[str, Any]] | None:
        """Return the state and the position of the newest file that is whole, if there is one."""
        arrays, content = None, b""
        for path in (self.path, self.previous) if self.world.leads else ():
            if path.exists() and arrays is None:
                content = path.read_bytes()
                if (arrays := arrays_in(content)) is None:
                    content = b""
                    path.replace(path.with_name(path.name + ".damaged"))
                    warn(
                        f"The checkpoint {path} is damaged and was set aside. The epochs that it "
                        "held are trained again."
                    )
        if (content := self.world.broadcast(content)) and arrays is None:
            arrays = arrays_in(content)
        if arrays is None:
            return None
        position = json.loads(arrays.pop("position").tobytes())
        if (version := position.pop("format_version")) > FORMAT_VERSION:
            raise InputError(f"{self.path} has format version {version}. Upgrade partiallabel.")
        return (arrays, position) if position.pop("trial", self.trial) == self.trial else None

    def load(self) -> tuple[dict[str, Any], dict[str, Any]] | None:
        """Return the same as `load_arrays`, with tensors in the place of the arrays."""
        import torch

        if (saved := self.load_arrays()) is None:
            return None
        return {name: torch.tensor(values) for name, values in saved[0].items()}, saved[1]


def _as_array(values: Any) -> np.ndarray:
    if isinstance(values, np.ndarray):
        return values
    # NumPy has no bfloat16, and float32 holds each of its values exactly.
    exact = values.float() if str(values.dtype) == "torch.bfloat16" else values
    return np.asarray(exact.numpy(force=True))


@contextmanager
def deferred_signals(*, enabled: bool) -> Iterator[list[int]]:
    """Hold Ctrl-C and SIGTERM back until a step is whole and saved.

    The list that is yielded collects the signals, and the first is raised again on the way out.
    """
    received: list[int] = []
    if not enabled or threading.current_thread() is not threading.main_thread():
        yield received
        return
    before = {
        number: signal.signal(number, lambda number, frame: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
    if received:
        signal.raise_signal(received[0])
        raise KeyboardInterrupt  # The signal's own handler let it pass.

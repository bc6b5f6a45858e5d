"""One network's whole training state, as safetensors with a checksum."""

import json
import signal
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save_file
from torch import Tensor

from partiallabel.errors import InputError, warn
from partiallabel.support.array_files import checksum, save_atomically
from partiallabel.training.world import World

FORMAT_VERSION = 1


class Checkpoint:
    """A checkpoint file and its predecessor. Only the leading process touches the disk."""

    def __init__(self, path: Path, world: World) -> None:
        self.path, self.world = path, world
        self.previous = path.with_suffix(".previous")

    def save(self, tensors: Mapping[str, Tensor], position: Mapping[str, Any]) -> None:
        if self.world.leads:
            text = json.dumps({"format_version": FORMAT_VERSION, **position}).encode()
            record = torch.frombuffer(bytearray(text), dtype=torch.uint8)
            write_tensors(self.path, {**tensors, "position": record}, keep_as=self.previous)

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        """Return the tensors and the position of the newest file that is whole, if there is one."""
        tensors, content = None, b""
        for path in (self.path, self.previous) if self.world.leads else ():
            if path.exists() and tensors is None:
                content = path.read_bytes()
                if (tensors := read_tensors(content)) is None:
                    content = b""
                    path.replace(path.with_name(path.name + ".damaged"))
                    warn(f"{path} is damaged and was set aside. Its epochs are trained again.")
        if (content := self.world.broadcast(content)) and tensors is None:
            tensors = read_tensors(content)
        if tensors is None:
            return None
        position = json.loads(tensors.pop("position").numpy().tobytes())
        if (version := position.pop("format_version")) > FORMAT_VERSION:
            raise InputError(f"{self.path} has format version {version}. Upgrade partiallabel.")
        return tensors, position


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    return checksum({name: t.reshape(-1).view(torch.uint8).numpy() for name, t in tensors.items()})


def write_tensors(path: Path, tensors: Mapping[str, Tensor], keep_as: Path | None = None) -> None:
    """Save tensors with their checksum. The file that was at `path` becomes `keep_as`."""
    plain, seen = {}, set()
    for name, tensor in tensors.items():
        tensor = tensor.detach().cpu().contiguous()
        memory = tensor.untyped_storage().data_ptr()
        # Tied weights share their memory, which safetensors refuses.
        plain[name] = tensor.clone() if memory in seen else tensor
        seen.add(memory)
    plain["checksum"] = torch.tensor(_checksum(plain))
    save_atomically(path, lambda file: save_file(plain, file), keep_as)


def read_tensors(content: bytes) -> dict[str, Tensor] | None:
    """Return the tensors of a file, or None if it is damaged."""
    try:
        tensors = load(content)
        expected = int(tensors.pop("checksum"))
    except (SafetensorError, KeyError, ValueError, RuntimeError):
        return None
    return tensors if _checksum(tensors) == expected else None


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

"""One network's whole training state, as safetensors with a checksum."""

import json
import warnings
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save_file
from torch import Tensor

from partiallabel.errors import InputError, PartialLabelWarning
from partiallabel.files import replacing
from partiallabel.training.world import World

FORMAT_VERSION = 1


def _checksum(tensors: Mapping[str, Tensor]) -> int:
    value = 0
    for name in sorted(tensors):
        value = zlib.crc32(name.encode(), value)
        value = zlib.crc32(tensors[name].reshape(-1).view(torch.uint8).numpy().data, value)
    return value


def write_tensors(path: Path, tensors: Mapping[str, Tensor], keep_as: Path | None = None) -> None:
    """Write atomically, with a checksum. The file that was there becomes `keep_as`."""
    plain, seen = {}, set()
    for name, tensor in tensors.items():
        tensor = tensor.detach().cpu().contiguous()
        memory = tensor.untyped_storage().data_ptr()
        plain[name] = tensor.clone() if memory in seen else tensor  # Tied weights.
        seen.add(memory)
    plain["checksum"] = torch.tensor(_checksum(plain))
    with replacing(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode
        try:
            save_file(plain, temporary)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        temporary.chmod(mode)  # safetensors makes its files private.
        if keep_as and path.exists():
            path.replace(keep_as)


def read_tensors(content: bytes) -> dict[str, Tensor] | None:
    """The tensors that `write_tensors` wrote, or None if they are damaged."""
    try:
        tensors = load(content)
        expected = int(tensors.pop("checksum"))
    except (SafetensorError, KeyError, ValueError, RuntimeError):
        return None
    return tensors if _checksum(tensors) == expected else None


class Checkpoint:
    """A file and its predecessor. Only the leading process touches the disk."""

    def __init__(self, path: Path, world: World) -> None:
        self.path, self.world = path, world
        self.previous = path.with_suffix(".previous")

    def save(self, tensors: Mapping[str, Tensor], position: Mapping[str, Any]) -> None:
        if self.world.leads:
            text = json.dumps({"format_version": FORMAT_VERSION, **position}).encode()
            record = torch.frombuffer(bytearray(text), dtype=torch.uint8)
            write_tensors(self.path, {**tensors, "position": record}, keep_as=self.previous)

    def load(self) -> tuple[dict[str, Tensor], dict[str, Any]] | None:
        tensors, content = None, b""
        for path in (self.path, self.previous) if self.world.leads else ():
            if path.exists() and tensors is None:
                content = path.read_bytes()
                if (tensors := read_tensors(content)) is None:
                    content = b""
                    path.replace(path.with_name(path.name + ".damaged"))
                    message = f"{path} is damaged and was set aside. Its epochs are trained again."
                    warnings.warn(message, PartialLabelWarning, stacklevel=2)
        if (content := self.world.broadcast(content)) and tensors is None:
            tensors = read_tensors(content)
        if tensors is None:
            return None
        position = json.loads(tensors.pop("position").numpy().tobytes())
        if (version := position.pop("format_version")) > FORMAT_VERSION:
            raise InputError(f"{self.path} has format version {version}. Upgrade partiallabel.")
        return tensors, position

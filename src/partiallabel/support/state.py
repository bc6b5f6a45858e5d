"""Converting a dataclass to and from what a run stores: JSON values and named arrays."""

from dataclasses import fields, is_dataclass
from typing import Any, TypeVar

import msgspec
import numpy as np

T = TypeVar("T")
Arrays = dict[str, np.ndarray]


def state_of(value: Any) -> tuple[dict[str, Any], Arrays]:
    """Return a dataclass's JSON values and its arrays. One within a field is named `field.name`."""
    settings, arrays = {}, Arrays()
    for item in fields(value):
        if isinstance(part := getattr(value, item.name), np.ndarray):
            arrays[item.name] = part
        elif is_dataclass(part):
            settings[item.name], inner = state_of(part)
            arrays |= prefixed(inner, f"{item.name}.")
        else:
            settings[item.name] = msgspec.to_builtins(part)
    return settings, arrays


def restored(kind: type[T], settings: dict[str, Any], arrays: Arrays) -> T:
    return msgspec.convert(_joined(settings, arrays), kind)


def _joined(settings: dict[str, Any], arrays: Arrays) -> dict[str, Any]:
    return arrays | {
        name: _joined(part, inner) if (inner := below(arrays, f"{name}.")) else part
        for name, part in settings.items()
        if name not in arrays
    }


def below(arrays: Arrays, prefix: str) -> Arrays:
    return {k.removeprefix(prefix): v for k, v in arrays.items() if k.startswith(prefix)}


def prefixed(arrays: Arrays, prefix: str) -> Arrays:
    return {prefix + name: array for name, array in arrays.items()}

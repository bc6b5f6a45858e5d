"""Named arrays in a safetensors file, written atomically and with a checksum."""

import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file

from partiallabel.support.files import replacing


def checksum(arrays: Mapping[str, np.ndarray]) -> int:
    value = 0
    for name in sorted(arrays):
        value = zlib.crc32(name.encode(), value)
        value = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, value)
    return value


def save_atomically(path: Path, save: Callable[[Path], None], keep_as: Path | None = None) -> None:
    """Have safetensors `save` to `path`. The file that was there becomes `keep_as`."""
    with replacing(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode
        try:
            save(temporary)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        temporary.chmod(mode)  # safetensors makes its files private.
        if keep_as and path.exists():
            path.replace(keep_as)


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray]) -> int:
    """Write the arrays with their checksum, and return it."""
    plain = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    value = checksum(plain)
    save_atomically(path, lambda file: save_file(plain | {"checksum": np.array(value)}, file))
    return value


def read_arrays(path: Path) -> tuple[dict[str, np.ndarray], int] | None:
    """Return the arrays and their checksum, or None if the file is missing or damaged."""
    try:
        arrays = load_file(path)
        expected = int(arrays.pop("checksum"))
    except (SafetensorError, OSError, KeyError, ValueError, TypeError):
        return None
    return (arrays, expected) if checksum(arrays) == expected else None

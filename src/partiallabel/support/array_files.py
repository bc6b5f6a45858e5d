"""Named arrays in a safetensors file, written atomically and with a checksum."""

import zlib
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from safetensors import SafetensorError
from safetensors.numpy import load, load_file, save_file

from partiallabel.support.files import replacing
from partiallabel.support.state import Arrays


def checksum(arrays: Mapping[str, np.ndarray]) -> int:
    value = 0
    for name in sorted(arrays):
        value = zlib.crc32(name.encode(), value)
        value = zlib.crc32(arrays[name].reshape(-1).view(np.uint8).data, value)
    return value


def write_arrays(path: Path, arrays: Mapping[str, np.ndarray], keep_as: Path | None = None) -> int:
    """Write the arrays with their checksum, and return it. The old file becomes `keep_as`."""
    plain = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    value = checksum(plain)
    with replacing(path) as temporary:
        temporary.touch()
        mode = temporary.stat().st_mode
        try:
            save_file(plain | {"checksum": np.array(value)}, temporary)
        except SafetensorError as error:
            raise OSError(str(error)) from error
        temporary.chmod(mode)  # safetensors makes its files private.
        if keep_as and path.exists():
            path.replace(keep_as)
    return value


def read_arrays(path: Path) -> tuple[Arrays, int] | None:
    """Return the arrays and their checksum, or None if the file is missing or damaged."""
    return _checked(lambda: load_file(path))


def arrays_in(content: bytes) -> Arrays | None:
    """Return the arrays in the bytes of a file, or None if they are damaged."""
    whole = _checked(lambda: load(content))
    return whole[0] if whole else None


def _checked(read: Callable[[], Arrays]) -> tuple[Arrays, int] | None:
    try:
        arrays = read()
        expected = int(arrays.pop("checksum"))
    except (SafetensorError, OSError, KeyError, ValueError, TypeError):
        return None
    return (arrays, expected) if checksum(arrays) == expected else None

"""A user's own method or encoder, named as `module:object`."""

import importlib
import re
import sys
from functools import reduce
from pathlib import Path
from typing import Any

from partiallabel.errors import InputError


def is_reference(name: object) -> bool:
    return isinstance(name, str) and bool(re.fullmatch(r"[\w.]+:[\w.]+", name))


def import_object(reference: str) -> Any:
    """Import what the user named. The current folder is searched last."""
    module, _, attribute = reference.partition(":")
    if str(Path.cwd()) not in sys.path:
        sys.path.append(str(Path.cwd()))
    try:
        return reduce(getattr, attribute.split("."), importlib.import_module(module))
    except Exception as error:
        raise InputError(
            f"Cannot import {reference!r} ({type(error).__name__}: {error}). The module must be "
            "in the current folder or installed."
        ) from error


def describe(value: Any) -> str:
    """Return a name for a string, class, function or instance, for the record of a run."""
    if isinstance(value, str):
        return value
    named = value if hasattr(value, "__qualname__") else type(value)
    return f"{named.__module__}:{named.__qualname__}"

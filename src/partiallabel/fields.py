"""Dataclass fields that know their valid values, for the settings of methods and of a fit."""

from dataclasses import field, fields
from numbers import Integral, Real
from typing import Any

from partiallabel.errors import InputError, listing


def number(default: float | None, low: float = 0, high: float = 1e12) -> Any:
    return field(default=default, metadata={"kind": Real, "range": (low, high)})


def whole(default: int | None, low: int = 0, high: int = 10**9) -> Any:
    return field(default=default, metadata={"kind": Integral, "range": (low, high)})


def choice(default: Any, *others: Any) -> Any:
    return field(default=default, metadata={"choices": (default, *others)})


def validate(settings: Any) -> None:
    """Check every field of a dataclass. A field whose default is None may stay None."""
    for item in fields(settings):
        value, rules = getattr(settings, item.name), item.metadata
        if value is None and item.default is None:
            continue
        if "choices" in rules and value not in rules["choices"]:
            choices = listing((c for c in rules["choices"] if c is not None), 9)
            raise InputError(f"The setting {item.name} is {value!r}. Use one of {choices}.")
        if "range" in rules:
            low, high = rules["range"]
            if not (isinstance(value, rules["kind"]) and low <= value <= high):
                kind = "a whole number" if rules["kind"] is Integral else "a number"
                span = f"of at least {low:g}" if high >= 1e9 else f"from {low:g} to {high:g}"
                raise InputError(f"The setting {item.name} is {value!r}. Use {kind} {span}.")

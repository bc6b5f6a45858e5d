"""When two spellings name one class."""

import re
import unicodedata
from collections.abc import Callable, Sequence


def normalise(name: str) -> str:
    """Return a key shared by spellings that differ only in case or spaces, or as 2 and 2.0 do."""
    name = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    if re.fullmatch(r"-?\d(\.\d+)?e\+0\d", name) and float(name).is_integer():
        return str(int(float(name)))  # NumPy saves whole numbers with an exponent.
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", name)


def class_finder(classes: Sequence[str]) -> Callable[[str], int]:
    """Return a function from a name, in any spelling, to its index among `classes`, or -1."""
    exact = {name: index for index, name in enumerate(classes)}
    folded = {normalise(name): index for name, index in exact.items()}
    return lambda name: exact[name] if name in exact else folded.get(normalise(name), -1)

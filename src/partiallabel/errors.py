"""The errors and warnings that the library raises on purpose."""

import warnings
from collections.abc import Iterable


class PartialLabelError(Exception):
    """A failure whose message explains it, such as a folder that cannot be written.

    Every error that the library raises on purpose derives from it. The command prints the message
    and exits with status 1.
    """


class InputError(PartialLabelError, ValueError):
    """The input or the usage is wrong, or can be read in two ways.

    The message names the file or argument, the row, and a remedy. The command exits with status 2.

    Examples
    --------
    >>> from partiallabel import InputError, read_labels
    >>> try:
    ...     read_labels(42)
    ... except InputError as error:
    ...     print(error)
    The labels, if no DataFrame, must be a path or a list of paths, not int.
    """


class MissingPackageError(InputError, ImportError):
    """The job needs a package that `partiallabel-lite` leaves out. The message says what to run."""


class DivergenceError(PartialLabelError):
    """Training has stopped, because the loss or the weights are no longer finite."""


class PartialLabelWarning(UserWarning):
    """Something in the data or the result deserves a look.

    The library also issues it when it merges or leaves out part of the input. To make it an error,
    call `warnings.simplefilter("error", PartialLabelWarning)`.
    """


def warn(message: str) -> None:
    """Issue a `PartialLabelWarning` from the line that called the calling function."""
    warnings.warn(message, PartialLabelWarning, stacklevel=3)


def counted(count: float, one: str, several: str) -> str:
    """Write a count with its noun, as in "1 row" and "1,200 rows"."""
    return f"{round(count):,} {one if round(count) == 1 else several}"


def shorten(text: str, length: int | None) -> str:
    """Cut a text to `length` characters, with an ellipsis. None leaves it whole."""
    return text if length is None or len(text) <= length else text[: length - 1] + "…"


def listing(items: Iterable[object], most: int = 5) -> str:
    """Quote the first few items for a message, and count the rest."""
    texts = [str(item) for item in items]
    shown = ", ".join(repr(text if len(text) <= 80 else text[:77] + "...") for text in texts[:most])
    return shown if len(texts) <= most else f"{shown} and {len(texts) - most:,} more"

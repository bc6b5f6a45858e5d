"""What a featuriser is."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from partiallabel.data.association import Targets
from partiallabel.data.table import Columns
from partiallabel.encoders.extraction import Extractor
from partiallabel.errors import InputError, listing, warn
from partiallabel.support.settings import Request

if TYPE_CHECKING:
    from partiallabel.support.tracing import Graph

FEWEST_TO_COMPARE = 20  # Fewer new rows may differ from the training rows by chance.
_SAMPLE, _MOSTLY = 200, 0.8  # A column keeps its type with a few cells such as "unknown".


def mostly(test: Callable[[str], object], cells: Sequence[str]) -> bool:
    sample = cells[:: len(cells) // _SAMPLE + 1]
    return sum(bool(test(cell)) for cell in sample) >= _MOSTLY * len(sample)


def report_unread(name: str, cells: np.ndarray, values: np.ndarray, kind: str, like: str) -> None:
    """A few cells that became NaN are gaps. If most did, they are written in a way not known."""
    unread = [*filter(None, cells[np.isnan(values)])]
    with_digits = [cell for cell in unread if any(map(str.isdigit, cell))]
    if len(with_digits) > (~np.isnan(values)).sum():
        raise InputError(
            f"The model needs a {kind} in {name!r}, and cannot read "
            f"{listing(dict.fromkeys(with_digits), 3)} as one. Write it like {like!r}."
        )
    if unread:
        warn(f"In {name!r}, what is no {kind} counts as missing: {listing(dict.fromkeys(unread))}.")


@dataclass
class Featuriser(ABC):
    """The features of a table's columns of one type: `expand(encode(columns))`.

    `encode` turns cells into numbers, as the caller of an exported model must. `expand` is
    arithmetic in NumPy, which an export traces. The fields are what a run stores, and may be JSON
    values, dataclasses and arrays. No module here imports torch.

    Attributes:
        names: Those of the columns.
        makes: What is made of a column, in a few words.
        embeds: Whether a backbone encodes it, so that angles tell more than distances do.
    """

    names: list[str]

    makes: ClassVar[str] = ""
    embeds: ClassVar[bool] = False

    @staticmethod
    def recognises(cells: Sequence[str]) -> bool:
        """Whether a column with these distinct strings is of this type, and no category or text."""
        return False

    @classmethod
    def fit(cls, columns: Columns, request: Request, extractor: Extractor) -> Self:
        return cls(list(columns.names))

    def informed(self, columns: Columns, targets: Targets) -> Self:
        """With the choices that only the labels can make. `columns` has the rows of `targets`."""
        return self

    def check(self, columns: Columns) -> None:
        """Raise an `InputError` for a column that is written otherwise than at the fit."""
        return None

    @abstractmethod
    def encode(self, columns: Columns, extractor: Extractor) -> np.ndarray:
        """(rows, numbers)."""

    def expand(self, encoded: Any) -> Any:
        return encoded

    def block_widths(self, width: int) -> list[int]:
        """How many of the `width` features, in turn, say one thing: by default, a column's."""
        return [width // len(self.names)] * len(self.names)

    @abstractmethod
    def inputs(self) -> list[dict[str, Any]]:
        """For an export: the `column` behind each encoded number, and what that number `holds`."""

    def encode_in(self, graph: "Graph", given: Any, export: dict[str, Any]) -> Any:
        """`encode` in an export, from what its caller has `given` for `inputs`.

        A backbone takes inputs of its own, and describes them in `export`.
        """
        return given

    def embed_words(self, words: list[str], extractor: Extractor) -> np.ndarray | None:
        """Vectors of class names that compare with the first column's, if its backbone has any."""
        return None

    def summary(self) -> dict[str, str]:
        """`makes` for each column, as the fit has decided it."""
        return dict.fromkeys(self.names, self.makes)

    @staticmethod
    def shown(name: str, value: Any) -> str:
        """A cell as a line for a person."""
        return f"{name}: {value}"

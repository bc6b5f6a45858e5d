"""The base class of featurisers, which turn a table's columns of one type into numbers."""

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
    """Return whether nearly all of a sample of the cells pass a test.

    Parameters
    ----------
    test : callable
        It takes a cell, and returns a true value if the cell passes.
    cells : sequence of str
        A column's cells.

    Returns
    -------
    bool
        Whether four in five of the sampled cells pass.
    """
    sample = cells[:: len(cells) // _SAMPLE + 1]
    return sum(bool(test(cell)) for cell in sample) >= _MOSTLY * len(sample)


def report_unread(name: str, cells: np.ndarray, values: np.ndarray, kind: str, like: str) -> None:
    """Warn of cells that could not be parsed, and raise an error if most could not.

    Parameters
    ----------
    name : str
        The column's name.
    cells, values : ndarray of shape (rows,)
        The cells as text, and as numbers with NaN for each that was not parsed.
    kind : str
        What a cell should hold, such as "date".
    like : str
        A well-written cell, which the error shows as an example.
    """
    unread = [*filter(None, cells[np.isnan(values)])]
    with_digits = [cell for cell in unread if any(map(str.isdigit, cell))]
    if len(with_digits) > (~np.isnan(values)).sum():
        raise InputError(
            f"The model needs a {kind} in {name!r}, and cannot read "
            f"{listing(dict.fromkeys(with_digits), 3)} as one. Write it like {like!r}."
        )
    if unread:
        warn(
            f"In {name!r}, cells that are not a {kind} count as missing: "
            f"{listing(dict.fromkeys(unread))}."
        )


@dataclass
class Featuriser(ABC):
    """The base class that turns a table's columns of one type into features.

    The work has two steps. `encode` turns the cells into numbers, such as a date into seconds.
    `expand` computes the features from those numbers, such as the month and the weekday. An ONNX
    export contains only the second step, so `expand` must be plain NumPy arithmetic, and the
    program that calls the exported model does the work of `encode`.

    To add a column type, write a dataclass that derives from this class and implements `encode` and
    `inputs`, and add it to `partiallabel.features.FEATURISERS`. A run stores the dataclass's
    fields, which may be JSON values, dataclasses and arrays.

    Parameters
    ----------
    names : list of str
        The names of the columns.

    Attributes
    ----------
    makes : str
        A few words on the features that a column gives, which `inspect` prints.
    embeds : bool
        Whether the features are embeddings from a pretrained model. Such features are compared by
        their direction rather than by their distance.

    Examples
    --------
    >>> class Lengths(Featuriser):
    ...     def encode(self, columns, extractor):
    ...         return np.vectorize(len)(columns.values)
    ...
    ...     def inputs(self):
    ...         return [{"column": name, "holds": "its length"} for name in self.names]
    >>> columns = Columns(("city",), np.array([["Oslo"], ["Lisbon"]], object))
    >>> Lengths(["city"]).encode(columns, Extractor()).tolist()
    [[4], [6]]
    """

    names: list[str]

    makes: ClassVar[str] = ""
    embeds: ClassVar[bool] = False

    @staticmethod
    def recognises(cells: Sequence[str]) -> bool:
        """Return whether a column of strings is of this type, rather than a category or text.

        Parameters
        ----------
        cells : sequence of str
            The column's distinct cells, without the blank one.

        Returns
        -------
        bool
            By default False, so that no column is given this type by its cells.
        """
        return False

    @classmethod
    def fit(cls, columns: Columns, request: Request, extractor: Extractor) -> Self:
        """Fit a featuriser to the training rows. It does not see their labels.

        Parameters
        ----------
        columns : Columns
            The table's columns of this type.
        request : Request
            The user's options for the fit.
        extractor : Extractor
            It runs a pretrained backbone, for a featuriser that needs one.

        Returns
        -------
        Featuriser
            The fitted featuriser.
        """
        return cls(list(columns.names))

    def informed(self, columns: Columns, targets: Targets) -> Self:
        """Refine the fitted featuriser with the labels. It is called after `fit`.

        For example, a column of whole numbers also becomes a category if its values predict the
        labels regardless of their order.

        Parameters
        ----------
        columns : Columns
            The columns, at the rows of `targets`.
        targets : Targets
            A sample of the labelled rows, with their shares of each class.

        Returns
        -------
        Featuriser
            The refined featuriser. By default it is this one, unchanged.
        """
        return self

    def check(self, columns: Columns) -> None:
        """Raise an `InputError` if new rows are written differently, such as in another unit.

        Parameters
        ----------
        columns : Columns
            The columns of new rows, in the order of `names`.
        """
        return None

    @abstractmethod
    def encode(self, columns: Columns, extractor: Extractor) -> np.ndarray:
        """Turn cells into numbers.

        Parameters
        ----------
        columns : Columns
            The columns of any rows, in the order of `names`.
        extractor : Extractor
            It runs a pretrained backbone, for a featuriser that needs one.

        Returns
        -------
        ndarray of shape (rows, numbers)
            The numbers, with NaN for a missing one.
        """

    def expand(self, encoded: Any) -> Any:
        """Compute the features from the encoded numbers.

        Parameters
        ----------
        encoded : ndarray of shape (rows, numbers)
            The result of `encode`. In an export it is a traced value that acts like an array.

        Returns
        -------
        ndarray of shape (rows, features)
            The features before scaling, which by default are the numbers themselves.
        """
        return encoded

    def block_widths(self, width: int) -> list[int]:
        """Divide the features into blocks, such as the one-hot features of one column.

        The scaler gives less weight to each feature of a wide block, so that an embedding of
        hundreds of numbers does not drown a single number beside it.

        Parameters
        ----------
        width : int
            The number of features that `expand` gives.

        Returns
        -------
        list of int
            The widths of the blocks, in order. By default each column has an equal block.
        """
        return [width // len(self.names)] * len(self.names)

    @abstractmethod
    def inputs(self) -> list[dict[str, Any]]:
        """Describe the encoded numbers, for the caller of an exported model.

        Returns
        -------
        list of dict
            A dict for each number that `encode` returns. Its key "column" names the column that the
            number comes from, and its key "holds" says in words how to compute the number.
        """

    def encode_in(self, graph: "Graph", encoded: Any, export: dict[str, Any]) -> Any:
        """Return the input of `expand` while a model is being exported to ONNX.

        Only a featuriser with a pretrained backbone overrides this. It adds the backbone to the
        graph, with its own inputs such as pixels or token ids.

        Parameters
        ----------
        graph : Graph
            The ONNX graph that is being traced.
        encoded : traced array of shape (rows, numbers)
            The numbers that `inputs` describes, which the model's caller supplies.
        export : dict
            The export's description, to which any further inputs are added.

        Returns
        -------
        traced array of shape (rows, numbers)
            What `expand` takes.
        """
        return encoded

    def embed_words(self, words: list[str], extractor: Extractor) -> np.ndarray | None:
        """Embed class names so that they can be compared with the first column's vectors.

        Parameters
        ----------
        words : list of str
            The names of the classes.
        extractor : Extractor
            It runs the backbone.

        Returns
        -------
        ndarray of shape (words, dimensions) or None
            The vectors, or None if the featuriser has no backbone that reads words.
        """
        return None

    def summary(self) -> dict[str, str]:
        """Describe the features that the fit has made from each column, for the user.

        Returns
        -------
        dict of str to str
            A few words for each column's name, which by default are `makes`.
        """
        return dict.fromkeys(self.names, self.makes)

    @staticmethod
    def shown(name: str, value: Any) -> str:
        """Format a cell for a person, as the review page shows it.

        Parameters
        ----------
        name : str
            The column's name.
        value : object
            The cell.

        Returns
        -------
        str
            One line of text.
        """
        return f"{name}: {value}"

"""A table's features: those of each column type, side by side and standardised."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import chain, pairwise
from typing import TYPE_CHECKING, Any

import numpy as np

from partiallabel.data.association import Targets
from partiallabel.data.labels import Labels
from partiallabel.data.table import Table
from partiallabel.encoders.backbones import FROM_SCRATCH
from partiallabel.encoders.extraction import Extractor
from partiallabel.errors import InputError, listing
from partiallabel.features import FEATURISERS
from partiallabel.features.base import Featuriser
from partiallabel.features.scaler import Scaler
from partiallabel.support.chunks import row_chunks
from partiallabel.support.limits import FEWEST_ALIKE
from partiallabel.support.maths import unit_length
from partiallabel.support.settings import Request

if TYPE_CHECKING:
    from partiallabel.support.tracing import Graph

# The scaler is fitted on a sample of rows. A wide table's is smaller, to bound its memory.
_MOST_SAMPLED, _FEWEST_SAMPLED, _SAMPLE_CELLS = 20_000, 2000, 20_000_000
IN_MEMORY = 256 << 20  # Features that take more bytes are computed when they are needed.
# Single precision has seven digits. An export takes double precision if a feature's centre is so
# many spreads from zero, or if its spread is near the end of single precision's range.
_FARTHEST_CENTRE, _LARGEST_SPREAD = 1e4, 1e30


class LazyRows:
    """A stand-in for an array that would take much memory. Its rows are made on indexing."""

    def __init__(self, make: Callable[[np.ndarray], np.ndarray], rows: int) -> None:
        self._make, self.shape = make, (rows, make(np.arange(1)).shape[1])

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        result = np.empty((len(rows), self.shape[1]), np.float32)
        for part in row_chunks(*result.shape):
            result[part] = self._make(rows[part])
        return result


def _check(table: Table, request: Request) -> None:
    """Refuse a table without features, and options that do not suit its columns."""
    if not table.schema:
        raise InputError(
            "The data has no feature columns. Give a table or folder of examples as DATA, and the "
            "labels with --labels. To get labels from votes without features, use `partiallabel "
            "resolve`."
        )
    if request.fine_tune and not table.by_type.keys() & {"image", "text"}:
        raise InputError("--fine-tune is for images and texts. Leave it out for other tables.")
    name = request.encoder_name
    if name == "mlp" and table.images:
        raise InputError("--encoder mlp is for tables. For images use small-cnn or a backbone.")
    embedded = any(FEATURISERS[column_type].embeds for column_type in table.by_type)
    if name in FROM_SCRATCH or not (embedded or name in ("", "mlp")):
        raise InputError(
            f"--encoder {request.encoder} does not suit a table. Use auto, mlp, module:object, "
            "or a text model together with --text-column."
        )


@dataclass(frozen=True)
class Features:
    """A fitted featuriser for each column type that occurs, and their scaler."""

    featurisers: dict[str, Featuriser]
    scaler: Scaler

    @staticmethod
    def fit(
        table: Table, request: Request, extractor: Extractor, labels: Labels | None = None
    ) -> tuple["Features", Any]:
        """Fit the featurisers and the scaler, and return them with the table's features."""
        _check(table, request)
        # If the table has both images and texts, --encoder names the backbone of the images.
        requests = {"text": replace(request, encoder="auto")} if table.images else {}
        fitted = {
            name: kind.fit(table[name], requests.get(name, request), extractor)
            for name, kind in FEATURISERS.items()
            if name in table.by_type
        }
        if labels is not None and len((targets := Targets.of(labels)).rows):
            for name, featuriser in fitted.items():
                if not featuriser.embeds:
                    fitted[name] = featuriser.informed(table[name].take(targets.rows), targets)
        return Features.of(fitted, table, extractor)

    @staticmethod
    def of(
        fitted: dict[str, Featuriser], table: Table, extractor: Extractor
    ) -> tuple["Features", Any]:
        """Fit a scaler to the `fitted` featurisers, and return both with the table's features."""
        encoded = [featuriser.encode(table[name], extractor) for name, featuriser in fitted.items()]
        affordable = _SAMPLE_CELLS // (sum(part.shape[1] for part in encoded) + 1)
        sample_rows = min(_MOST_SAMPLED, max(affordable, _FEWEST_SAMPLED))
        sample, widths = [], []
        for featuriser, values in zip(fitted.values(), encoded, strict=True):
            sample.append(featuriser.expand(values[:: -(-len(table) // sample_rows)]))
            widths += featuriser.block_widths(sample[-1].shape[1])
        if not sum(widths):
            raise InputError(
                f"No value of {listing(table.schema)} occurs in {FEWEST_ALIKE} rows or more, so "
                "there is nothing to learn from. If a column is text, name it with --text-column."
            )
        features = Features(fitted, Scaler.fit(np.hstack(sample), widths))
        return features, features._rows(encoded)

    @property
    def schema(self) -> dict[str, str]:
        """Return each column's type by its name, in the order of the features."""
        return {
            name: column_type
            for column_type, featuriser in self.featurisers.items()
            for name in featuriser.names
        }

    def check(self, table: Table) -> None:
        """Refuse a column that is written differently than in the training data."""
        if list(table.schema.values()) == list(self.schema.values()):  # Else `transform` refuses.
            for column_type, featuriser in self.featurisers.items():
                featuriser.check(table[column_type])

    def transform(self, table: Table, extractor: Extractor) -> Any:
        """Return the (rows, features) in single precision, as an array or as `LazyRows`."""
        if list(table.schema.values()) != list(self.schema.values()):
            raise InputError(
                f"The model needs the {len(self.schema)} columns {listing(self.schema)}, but "
                f"the data has {len(table.schema)}: {listing(table.schema)}."
            )
        return self._rows(
            [
                featuriser.encode(table[kind], extractor)
                for kind, featuriser in self.featurisers.items()
            ]
        )

    def scaled(self, encoded: Sequence[Any]) -> Any:
        """Return the final features, from what each featuriser's `encode` gave."""
        pairs = zip(self.featurisers.values(), encoded, strict=True)
        parts = [featuriser.expand(values) for featuriser, values in pairs if values.shape[1]]
        return self.scaler(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1))

    def _rows(self, encoded: list[np.ndarray]) -> Any:
        lazy = LazyRows(lambda rows: self.scaled([part[rows] for part in encoded]), len(encoded[0]))
        return lazy if 4 * np.prod(lazy.shape) > IN_MEMORY else lazy[np.arange(len(lazy))]

    def trace(self, graph: "Graph", export: dict[str, Any]) -> Any:
        """Add the computation of the features to `graph`, and describe its inputs in `export`."""
        featurisers, scaler = self.featurisers.values(), self.scaler
        inputs = [featuriser.inputs() for featuriser in featurisers]
        export["preprocessing"] |= {"columns": list(chain(*inputs)), "text": None}
        backbones = [getattr(featuriser, "backbone", None) for featuriser in featurisers]
        if any(backbone and backbone.precision == "int8" for backbone in backbones):
            export["rows_at_a_time"] = 1
        bounds = np.cumsum([0, *map(len, inputs)])
        numbers: Any = np.zeros((export["rows_at_a_time"] or 3, bounds[-1]), np.float32)
        if numbers.size:
            far = abs(scaler.centre) > _FARTHEST_CENTRE * scaler.spread
            double = (far | (scaler.spread > _LARGEST_SPREAD)).any() or "date" in self.featurisers
            numbers = graph.input("input", numbers.astype(np.float64) if double else numbers)
        encoded = [
            featuriser.encode_in(graph, numbers[:, start:end], export)
            for featuriser, (start, end) in zip(featurisers, pairwise(bounds), strict=True)
        ]
        return self.scaled(encoded)

    def directions_of(self, words: list[str], extractor: Extractor) -> np.ndarray | None:
        """Return a direction among the features for each word, or None without a suitable backbone.

        A direction's product with a row of features is how alike the first backbone finds the two.
        """
        start, directions = 0, np.zeros((len(words), len(self.scaler.centre)))
        for featuriser in self.featurisers.values():
            if featuriser.embeds:
                if (vectors := featuriser.embed_words(words, extractor)) is None:
                    return None
                directions[:, start : start + vectors.shape[1]] = unit_length(vectors)
                return directions * self.scaler.spread / self.scaler.weight
            start += featuriser.expand(np.zeros((1, len(featuriser.inputs())))).shape[1]
        return None

    def example(self) -> np.ndarray:
        """Return two rows of features. It fails if the featurisers do not fit the scaler."""
        featurisers = self.featurisers.values()
        if any(featuriser.embeds for featuriser in featurisers):
            return np.zeros((2, len(self.scaler.centre)), np.float32)
        return self.scaled([np.zeros((2, len(featuriser.inputs()))) for featuriser in featurisers])

    def means_the_same(self, other: Any) -> bool:
        """Return whether a network for these features is a good start for the other's."""

        def meaning(features: Features) -> list[Any]:
            parts = features.featurisers.values()
            return [(part.inputs(), getattr(part, "backbone", None), part.names) for part in parts]

        return isinstance(other, Features) and meaning(self) == meaning(other)

    def summary(self) -> dict[str, str]:
        return {
            name: text
            for featuriser in self.featurisers.values()
            for name, text in featuriser.summary().items()
        }

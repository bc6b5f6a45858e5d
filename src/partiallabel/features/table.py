"""A table's features: those of each column type, side by side and standardised."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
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

_SAMPLE, _SAMPLE_CELLS = 20_000, 20_000_000
IN_MEMORY = 256 << 20


class LazyRows:
    """Stands in for an array that would take much memory: its rows are made as they are taken."""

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
    if not table.schema:
        raise InputError(
            "The data has no feature columns. Give the examples as DATA, and a file of labels "
            "alone with --labels. For labels from votes alone, use `partiallabel resolve`."
        )
    if request.fine_tune:
        raise InputError("--fine-tune is for images. Leave it out for tables and text.")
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
        """With the table's own features. Beside texts, a named encoder is the images'."""
        _check(table, request)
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
        encoded = [own.encode(table[name], extractor) for name, own in fitted.items()]
        most = min(_SAMPLE, max(_SAMPLE_CELLS // (sum(own.shape[1] for own in encoded) + 1), 2000))
        sample, widths = [], []
        for own, values in zip(fitted.values(), encoded, strict=True):
            sample.append(own.expand(values[:: -(-len(table) // most)]))
            widths += own.block_widths(sample[-1].shape[1])
        if not sum(widths):
            raise InputError(
                f"No value of {listing(table.schema)} is in {FEWEST_ALIKE} rows, so there is "
                "nothing to learn from. If it is text, name it with --text-column."
            )
        features = Features(fitted, Scaler.fit(np.hstack(sample), widths))
        return features, features._rows(encoded)

    @property
    def schema(self) -> dict[str, str]:
        return {name: t for t, featuriser in self.featurisers.items() for name in featuriser.names}

    def check(self, table: Table) -> None:
        """Refuse a column that is written otherwise than at the fit."""
        if list(table.schema.values()) == list(self.schema.values()):  # Else `transform` refuses.
            for column_type, featuriser in self.featurisers.items():
                featuriser.check(table[column_type])

    def transform(self, table: Table, extractor: Extractor) -> Any:
        """(rows, features) in single precision, as an array or as `LazyRows`."""
        if list(table.schema.values()) != list(self.schema.values()):
            raise InputError(
                f"The model needs the {len(self.schema)} columns {listing(self.schema)}, but "
                f"the data has {len(table.schema)}: {listing(table.schema)}."
            )
        return self._rows([own.encode(table[t], extractor) for t, own in self.featurisers.items()])

    def scaled(self, encoded: Sequence[Any]) -> Any:
        pairs = zip(self.featurisers.values(), encoded, strict=True)
        parts = [featuriser.expand(values) for featuriser, values in pairs if values.shape[1]]
        return self.scaler(parts[0] if len(parts) == 1 else np.concatenate(parts, axis=1))

    def _rows(self, encoded: list[np.ndarray]) -> Any:
        lazy = LazyRows(lambda rows: self.scaled([own[rows] for own in encoded]), len(encoded[0]))
        return lazy if 4 * np.prod(lazy.shape) > IN_MEMORY else lazy[np.arange(len(lazy))]

    def trace(self, graph: "Graph", export: dict[str, Any]) -> Any:
        """The features in an export, whose description is added to `export`."""
        featurisers, scaler = self.featurisers.values(), self.scaler
        inputs = [featuriser.inputs() for featuriser in featurisers]
        export["preprocessing"] |= {"columns": [e for own in inputs for e in own], "text": None}
        backbones = [getattr(featuriser, "backbone", None) for featuriser in featurisers]
        if any(backbone and backbone.precision == "int8" for backbone in backbones):
            export["rows_at_a_time"] = 1
        given: Any = np.zeros((export["rows_at_a_time"] or 3, sum(map(len, inputs))), np.float32)
        # Single precision would round a time, or a number that hardly varies, away.
        precise = (abs(scaler.centre) > 1e4 * scaler.spread) | (scaler.spread > 1e30)
        if given.size:
            double = precise.any() or "date" in self.featurisers
            given = graph.input("input", given.astype(np.float64) if double else given)
        ends = np.cumsum([len(own) for own in inputs])
        parts = [given[:, end - len(own) : end] for own, end in zip(inputs, ends, strict=True)]
        pairs = zip(featurisers, parts, strict=True)
        return self.scaled([own.encode_in(graph, part, export) for own, part in pairs])

    def directions_of(self, words: list[str], extractor: Extractor) -> np.ndarray | None:
        """(words, features): its product with a row is how alike the first backbone finds them."""
        start, rows = 0, np.zeros((len(words), len(self.scaler.centre)))
        for own in self.featurisers.values():
            if own.embeds:
                if (vectors := own.embed_words(words, extractor)) is None:
                    return None
                rows[:, start : start + vectors.shape[1]] = unit_length(vectors)
                return rows * self.scaler.spread / self.scaler.weight
            start += own.expand(np.zeros((1, len(own.inputs())))).shape[1]
        return None

    def example(self) -> np.ndarray:
        """Two rows of features. It fails if the featurisers do not fit the scaler."""
        featurisers = self.featurisers.values()
        if any(featuriser.embeds for featuriser in featurisers):
            return np.zeros((2, len(self.scaler.centre)), np.float32)
        return self.scaled([np.zeros((2, len(featuriser.inputs()))) for featuriser in featurisers])

    def means_the_same(self, other: Any) -> bool:
        """Whether a network for these features is a good start for the other's."""

        def meaning(features: Features) -> list[Any]:
            parts = features.featurisers.values()
            return [(own.inputs(), getattr(own, "backbone", None), own.names) for own in parts]

        return isinstance(other, Features) and meaning(self) == meaning(other)

    def summary(self) -> dict[str, str]:
        return {k: v for own in self.featurisers.values() for k, v in own.summary().items()}

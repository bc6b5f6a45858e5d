"""The answers of a run's models to a batch of requests.

Each request is read, checked and encoded by itself, as one file is by `predict`, because those
steps draw evidence from all the rows that they see. Only the backbones and the model take the rows
of several requests together, and they treat each row separately.
"""

import logging
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from http import HTTPStatus
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from partiallabel.analysis.predictions import Predictions
from partiallabel.data.table import Columns
from partiallabel.encoders.resident import ResidentExtractor
from partiallabel.errors import InputError, PartialLabelWarning, counted, listing
from partiallabel.features.categories import Categories
from partiallabel.features.pixels import Pixels
from partiallabel.features.texts import Texts
from partiallabel.pipeline.model import Model
from partiallabel.runs.questions import joined_columns, question_folders
from partiallabel.runs.run import RunFolder
from partiallabel.serving.bodies import Body, MalformedError, Row, TooLargeError
from partiallabel.serving.rows import RowReader
from partiallabel.support.devices import check_device

# A request has at most so many rows, or fewer where a backbone must read each.
_MOST_ROWS, _MOST_ROWS_WITH = 10_000, {"text": 1000, "image": 256}
# With many classes or features, these bound the size of the response and of the features.
_MOST_PROBABILITIES, _MOST_FEATURES = 1_000_000, 20_000_000
_BATCH_ROWS = 256  # Requests are joined up to so many rows. A larger batch is no quicker a row.
_DECIMALS = 6  # `predict` writes so many.
_STATUS: dict[type, int] = {
    MalformedError: HTTPStatus.BAD_REQUEST,
    TooLargeError: HTTPStatus.REQUEST_ENTITY_TOO_LARGE,
}


class Reply(NamedTuple):
    """The status of a response, and its content as JSON values."""

    status: int
    content: dict[str, Any]


@dataclass(frozen=True)
class _Request:
    """A request that has been read. `arrays` has the result of `encode` for each question."""

    ids: list[str]
    arrays: list[list[np.ndarray]]
    notes: list[str]


@dataclass(frozen=True)
class _Question:
    """The model of one run, with its features split into the steps for a request and a batch."""

    model: Model
    reader: RowReader
    extractor: ResidentExtractor

    @property
    def most_rows(self) -> int:
        limits = [_MOST_ROWS_WITH.get(kind, _MOST_ROWS) for kind in self.reader.columns.values()]
        if not isinstance(features := self.model.features, Pixels):
            limits.append(_MOST_FEATURES // len(features.scaler.centre))
        return max(min(*limits, _MOST_PROBABILITIES // len(self.model.classes)), 1)

    def encode(self, rows: list[Row], notes: list[str]) -> list[np.ndarray]:
        """Return an array for each column type: its numbers, or the cells that a backbone takes."""
        table, features = self.reader.table(rows, notes), self.model.features
        if isinstance(features, Pixels):
            return [features.transform(table, self.extractor)]
        features.check(table)
        arrays = []
        for kind, part in features.featurisers.items():
            columns = table[kind]
            arrays.append(columns.values if part.embeds else part.encode(columns, self.extractor))
            if isinstance(part, Texts):
                notes += _cut_texts(part, columns)
            elif isinstance(part, Categories):
                notes += _unknown_values(part, columns, arrays[-1])
        return arrays

    def inputs(self, requests: Sequence[list[np.ndarray]]) -> np.ndarray:
        """Return the model's input for the joined rows of several results of `encode`."""
        arrays = list(map(np.concatenate, zip(*requests, strict=True)))
        if isinstance(features := self.model.features, Pixels):
            return arrays[0]
        encoded = [
            part.encode(Columns(tuple(part.names), array), self.extractor) if part.embeds else array
            for part, array in zip(features.featurisers.values(), arrays, strict=True)
        ]
        return np.asarray(features.scaled(encoded), np.float32)


class Service:
    """The models of a run, or of a folder of questions. One thread at a time may call `answer`.

    The keywords are the flags of `predict`.

    Attributes
    ----------
    columns
        The type of each column that a row needs.
    vectors
        The length of each column that is a list of numbers.
    most_rows
        The most rows that a request may have.
    example
        The prediction for a row of missing values. It has the keys of every prediction.
    remarks
        What `predict` would say of the prediction sets.
    """

    def __init__(
        self,
        folder: Path,
        *,
        encoder: Any = None,
        device: str = "auto",
        min_confidence: float = 0.0,
        coverage: float | None = None,
        threshold: float | None = None,
    ) -> None:
        check_device(device)
        self._min_confidence, self._coverage = min_confidence, coverage
        self._extractor, self._questions = ResidentExtractor(device), dict[str, _Question]()
        self.remarks: list[str] = []
        for name, path in (question_folders(folder) or {"": folder}).items():
            model = (run := RunFolder(path)).model(encoder).with_threshold(threshold)
            for member in model.members:
                member.predictor.move_to(device)
            self._questions[name] = _Question(model, RowReader(run.record), self._extractor)
            self.remarks += Predictions(model, None, coverage).remarks()
        readers = [question.reader for question in self._questions.values()]
        self._read_ids = readers[0].ids
        self.columns = {name: kind for r in readers for name, kind in r.columns.items()}
        self.vectors = {name: len(names) for r in readers for name, names in r.vectors.items()}
        self.most_rows = min(question.most_rows for question in self._questions.values())
        images = [name for name, kind in self.columns.items() if kind == "image"]
        self._only_image_column = images[0] if len(images) == 1 else None
        # This first prediction loads the backbones, so that no request waits for them.
        self.example = self._predict([self._read([dict.fromkeys(self.columns)])])[0]

    def answer(self, bodies: Sequence[Body]) -> list[Reply]:
        """Return the reply to each request. A request that fails leaves the others unaffected."""
        replies, batch, rows = dict[int, Reply](), dict[int, _Request](), 0
        for number, body in enumerate(bodies):
            try:
                request = self._read(body.rows(self._only_image_column))
            except Exception as error:
                replies[number] = _failure(error)
                continue
            if rows + len(request.ids) > min(_BATCH_ROWS, self.most_rows):
                replies |= self._replies(batch)
                batch, rows = {}, 0
            batch[number], rows = request, rows + len(request.ids)
        replies |= self._replies(batch)
        return [replies[number] for number in range(len(bodies))]

    def _read(self, rows: list[Row]) -> _Request:
        if not rows:
            return _Request([], [], [])
        if len(rows) > self.most_rows:
            raise TooLargeError(
                f"The request has {len(rows):,} rows, and the limit is {self.most_rows:,}. Send "
                "fewer at a time."
            )
        notes: list[str] = []
        with _warnings_into(notes):
            arrays = [question.encode(rows, notes) for question in self._questions.values()]
        return _Request(self._read_ids(rows), arrays, list(dict.fromkeys(notes)))

    def _replies(self, batch: dict[int, _Request]) -> dict[int, Reply]:
        filled = [request for request in batch.values() if request.ids]
        try:
            predictions = iter(self._predict(filled) if filled else ())
        except Exception as error:  # A truncated image, for example, fails only as it is decoded.
            if len(batch) == 1:
                return dict.fromkeys(batch, _failure(error))
            return {n: self._replies({n: request})[n] for n, request in batch.items()}
        replies = {}
        for number, request in batch.items():
            content = {"predictions": list(islice(predictions, len(request.ids)))}
            notes = {"notes": request.notes} if request.notes else {}
            replies[number] = Reply(HTTPStatus.OK, content | notes)
        return replies

    def _predict(self, requests: list[_Request]) -> list[Row]:
        """Return the prediction for every row of the requests, in order."""
        ids = list(chain.from_iterable(request.ids for request in requests))
        tables, probabilities = {}, {}
        try:
            for index, (name, question) in enumerate(self._questions.items()):
                with _warnings_into([]):  # A backbone's warnings are about the whole batch.
                    inputs = question.inputs([request.arrays[index] for request in requests])
                predictions = Predictions(model := question.model, inputs, self._coverage)
                tables[name] = predictions.columns(ids, self._min_confidence)
                if name or model.thresholds is None:  # Else each tag has a column already.
                    probabilities[f"{name}_probabilities" if name else "probabilities"] = [
                        dict(zip(model.classes, row, strict=True))
                        for row in _json_cells(predictions.probabilities)
                    ]
        finally:
            self._extractor.vectors.clear()
        table = tables[""] if "" in tables else {"id": ids} | joined_columns(tables)
        columns = {name: _json_cells(cells) for name, cells in table.items()} | probabilities
        return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _unknown_values(featuriser: Categories, columns: Columns, encoded: np.ndarray) -> Iterator[str]:
    """Yield a note for each column that has values for which the model has no feature.

    `check` needs some 20 rows to refuse renamed values, and a request often has only one.
    """
    is_known: dict[str, np.ndarray] = {}
    for entry, numbers in zip(featuriser.inputs(), encoded.T, strict=True):
        matches = numbers >= 0 if "levels" in entry else numbers > 0
        is_known[entry["column"]] = is_known.get(entry["column"], False) | matches
    for name, (_, cells) in zip(featuriser.levels, columns.items(), strict=True):
        if name in is_known and (new := dict.fromkeys(filter(None, cells[~is_known[name]]))):
            yield (
                f"The request: {name!r} has {listing(new, 3)}, which the model does not know. "
                "If that is a misspelling, write the value as in the training data."
            )


def _cut_texts(featuriser: Texts, columns: Columns) -> Iterator[str]:
    """Yield a note for each column that has texts longer than the backbone reads."""
    tokens = featuriser.backbone.tokens
    limit = featuriser.backbone.pieces * tokens.room
    for name, cells in featuriser.spelt_out(columns).items():
        # A character has at most four bytes, and so four tokens. Short texts need no counting.
        long_texts = [text for text in cells if 4 * len(text) > limit]
        if cut := sum(len(ids) > limit for ids in tokens.ids(long_texts)):
            yield (
                f"The request: {counted(cut, 'text', 'texts')} in {name!r} will be read only up to "
                f"the limit of {limit:,} tokens. Split longer texts into rows."
            )


def _failure(error: Exception) -> Reply:
    """Return the reply to a request that raised `error`, and log one that is not the client's."""
    if not isinstance(error, InputError):
        logging.getLogger(__name__).error("A request failed.", exc_info=error)
        message = "The service failed on this request. The cause is in the service's log."
        return Reply(HTTPStatus.INTERNAL_SERVER_ERROR, {"error": message})
    return Reply(_STATUS.get(type(error), HTTPStatus.UNPROCESSABLE_ENTITY), {"error": str(error)})


def _json_cells(cells: Any) -> list[Any]:
    """Return a list or an array as JSON values, rounded as in `predict`, with None for NaN."""
    if isinstance(cells, np.ndarray) and cells.dtype.kind == "f":
        rounded = cells.astype(np.float64).round(_DECIMALS).astype(object)
        rounded[np.isnan(cells)] = None
        return rounded.tolist()
    return list(cells)


@contextmanager
def _warnings_into(notes: list[str]) -> Iterator[None]:
    """Append the library's warnings to `notes`. They quote a client's cells, so none is logged."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        yield
    notes += [str(w.message) for w in caught if issubclass(w.category, PartialLabelWarning)]

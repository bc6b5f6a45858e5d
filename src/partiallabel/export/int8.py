"""An export with 8-bit weights, and how well it agrees with the run's own model."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import InferenceSession

from partiallabel.data.dataset import readable
from partiallabel.data.images import Images
from partiallabel.data.table import Table
from partiallabel.encoders.extraction import Extractor
from partiallabel.encoders.onnx import quantised
from partiallabel.errors import InputError
from partiallabel.features.pixels import Pixels
from partiallabel.pipeline.model import Model
from partiallabel.runs.examples import training_data
from partiallabel.runs.reading import read_like
from partiallabel.runs.run import RunFolder
from partiallabel.support.tracing import Graph

# On so many rows, an agreement of 97% has a standard error of one point. Photos take a minute.
_MEASURED_ROWS = 300


class Int8Graph(Graph):
    """A graph whose networks are quantised. The scaling and the NumPy predictors stay exact."""

    def __init__(self) -> None:
        super().__init__()
        # Each network is kept beside its quantised form, so that no other object gets its id.
        self._networks: dict[int, tuple[onnx.ModelProto, onnx.ModelProto]] = {}

    def call(self, model: onnx.ModelProto, *inputs: Any) -> Any:
        if id(model) not in self._networks:
            self._networks[id(model)] = model, quantised(model, _operators(model))
        return super().call(self._networks[id(model)][1], *inputs)


def _operators(network: onnx.ModelProto) -> list[str]:
    """Return the operators to quantise: matrix products, embeddings, and perhaps convolutions.

    Convolutions are quantised where they hold most of the weights. The one that cuts an image into
    a transformer's patches would save little.
    """
    shapes = [tuple(weights.dims) for weights in network.graph.initializer]
    in_convolutions = sum(np.prod(shape) for shape in shapes if len(shape) == 4)
    mostly_convolutions = bool(2 * in_convolutions > sum(map(np.prod, shapes)))
    return ["MatMul", "Gather", *["Conv"] * mostly_convolutions]


def sample_of(run: RunFolder, data: Path | None) -> Table | None:
    """Return a sample of `data`, or else of the run's own examples, or None if there are none.

    Rows without a readable image are left out, since an export has no input for a missing image.
    """
    dataset = read_like(run.record, data) if data else None
    with suppress(InputError):  # The run's own data may have changed since the fit.
        dataset = dataset or training_data(run, None)
    if not dataset:
        return None
    complete = np.ones(len(dataset.ids), bool)
    for images in dataset.examples.images:
        complete &= ~images.missing
    rows = np.random.default_rng(0).permutation(np.flatnonzero(complete))[:_MEASURED_ROWS]
    if not len(rows):
        return None
    dataset = dataset.take(np.sort(rows))
    return dataset.examples.take(np.flatnonzero(readable(dataset, skip=True)))


def _graph_inputs(model: Model, row: Table, description: dict[str, Any]) -> dict[str, np.ndarray]:
    """Return the inputs for a table of one row, as a caller of the export would make them."""
    inputs, features = {}, model.features
    parts: dict[str, Any] = {} if isinstance(features, Pixels) else features.featurisers
    if description["preprocessing"].get("columns"):
        numbers = [p.encode(row[kind], Extractor()) for kind, p in parts.items() if not p.embeds]
        inputs["input"] = np.hstack(numbers).astype(description["input"]["type"])
    for entry, images in zip(
        description["preprocessing"].get("images", ()), row.images, strict=False
    ):
        source = features if isinstance(features, Pixels) else parts["image"].backbone
        square = Images(images.items, source.framing).square(0, source.side)
        inputs[entry["input"]] = square.transpose(2, 0, 1)[None] / np.float32(255)
    if texts := parts.get("text"):
        tokens = texts.backbone.tokens.ids(texts.spelt_out(row["text"]).values[0])
        for entry, ids in zip(description["from_tokens"]["texts"], tokens, strict=True):
            inputs[entry["input_ids"]] = ids[None]
            inputs[entry["attention_mask"]] = np.ones_like(ids)[None]
    return inputs


def exported_probabilities(
    model: Model, graph: bytes, description: dict[str, Any], table: Table
) -> np.ndarray:
    """Return the probabilities that an export of `model` gives, running it on one row at a time."""
    session = InferenceSession(graph, providers=["CPUExecutionProvider"])
    rows = (table.take(np.array([row])) for row in range(len(table)))
    return np.vstack([session.run(None, _graph_inputs(model, r, description))[0] for r in rows])


def agreement(model: Model, exported: np.ndarray, expected: np.ndarray) -> dict[str, float]:
    """Compare the labels, and each row's largest difference in a probability."""
    same = (model.chosen(exported) == model.chosen(expected)).reshape(len(expected), -1).all(axis=1)
    differences = abs(exported - expected).max(axis=1)
    return {
        "rows": len(expected),
        "same_label": round(float(same.mean()), 4),
        "mean_difference": round(float(differences.mean()), 4),
        "largest_difference": round(float(differences.max()), 4),
    }

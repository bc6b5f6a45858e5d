"""A run's model as ONNX, with a JSON file that describes its inputs."""

import hashlib
import json
import secrets
from pathlib import Path
from typing import Any

import numpy as np

from partiallabel.errors import InputError, PartialLabelError
from partiallabel.export.outputs import Output
from partiallabel.pipeline.model import Model
from partiallabel.runs.run import RunFolder
from partiallabel.support.progress import SILENT, Progress

FORMAT_VERSION = 3
# Rounding in single precision stays below this difference in a probability. A wrong graph does not.
_TOLERANCE = 1e-3
_OVERSTATED = (
    "\nNew rows will agree less often, because a model is surest of its training rows. To measure "
    "how often, export again with --data and some new examples. They need no labels."
)


def _graph(model: Model, description: dict[str, Any], int8: bool) -> bytes:
    """Trace the code of `predict` into an ONNX graph, and add its inputs to `description`."""
    from onnxruntime import InferenceSession

    from partiallabel.support.tracing import Graph

    graph = Graph()
    if int8:
        from partiallabel.export.int8 import Int8Graph

        graph, description["rows_at_a_time"] = Int8Graph(), 1
    X = model.features.trace(graph, description)
    try:
        logits: Any = sum(member.predictor.trace(X) * member.weight for member in model.members)
    except (TypeError, AttributeError) as error:
        raise InputError(
            "This model cannot be written as ONNX. Fit again without --method, and export that run."
        ) from error
    probabilities: Any = model.calibrator(logits)
    finished = graph.finished("probabilities", probabilities.astype(np.float32))
    finished.producer_name = "partiallabel"
    content: bytes = finished.SerializeToString()
    session = InferenceSession(content, providers=["CPUExecutionProvider"])
    gap = abs(session.run(None, graph.examples)[0] - probabilities.example).max()
    if not gap < (np.inf if int8 else _TOLERANCE):  # What 8 bits change is measured on real rows.
        raise PartialLabelError(
            f"The ONNX model was not written, because its probabilities differ from the run's "
            f"by {gap:.3g}. Use `partiallabel predict` or `partiallabel serve` for this run."
        )
    if (example := graph.examples.get("input")) is not None:
        shape = [description["rows_at_a_time"] or "batch", *example.shape[1:]]
        description["input"] = {"name": "input", "type": example.dtype.name, "shape": shape}
    return content


def _hide_levels(preprocessing: dict[str, Any]) -> None:
    """Put a salted hash in place of each value of a category. A caller hashes its cell alike."""
    salt = secrets.token_hex(16)

    def hashed(level: str) -> str:
        return hashlib.sha256((salt + level).encode(errors="replace")).hexdigest()

    for entry in preprocessing.get("columns", ()):
        if "level" in entry:
            entry["hash"] = hashed(entry.pop("level"))
        elif "levels" in entry:
            entry["hashes"] = list(map(hashed, entry.pop("levels")))
        else:
            continue
        entry["holds"] += ". A hash stands for each level: the SHA-256 of the salt and the level"
        preprocessing["salt"] = salt


def _measure(
    run: RunFolder,
    model: Model,
    graph: bytes,
    description: dict[str, Any],
    data: Path | None,
    progress: Progress,
) -> str:
    """Add the graph's agreement with `predict` to `description`, and return it as sentences."""
    from partiallabel.export import int8

    size = f"The 8-bit model takes {len(graph) / 1e6:,.1f} MB. Call it with one row at a time."
    description["agreement"] = None
    if not (table := int8.sample_of(run, data)):
        return f"{size} Its agreement with `predict` was not measured. Give examples with --data."
    expected = model.probabilities(model.inputs(table, progress=progress, checked=False))
    exported = int8.exported_probabilities(model, graph, description, table)
    result = int8.agreement(model, exported, expected)
    description["agreement"] = result | {"data": "given" if data else "training"}
    source = f"rows of {data}" if data else "training rows"
    return (
        f"{size}\nIt gives the same label as `predict` on {result['same_label']:.1%} of "
        f"{len(table):,} {source}. A row's probabilities move by {result['mean_difference']:.3f} "
        f"on average, and by {result['largest_difference']:.3f} at worst."
        + ("" if data else _OVERSTATED)
    )


def write_onnx(
    run: RunFolder,
    out: Output,
    encoder: Any,
    *,
    with_rows: bool,
    with_values: bool,
    int8: bool = False,
    data: Path | None = None,
    progress: Progress = SILENT,
) -> str:
    """Write the model and its description, and return what to tell the user.

    `with_rows` allows a model that holds training rows, and `with_values` lists the values of
    categories in place of their hashes. With `int8`, the networks have 8-bit weights, and the
    export is compared with `predict` on a sample of `data`, or else of the training rows.
    """
    if (sidecar := out.path.with_suffix(".json")) == out.path:
        raise InputError(f"{sidecar} is needed for the model's description. End --out with .onnx.")
    out.check(sidecar)
    model = run.model(encoder)
    if int8 and not {"image", "text"} & {*model.features.schema.values()}:
        raise InputError(
            f"--int8 shrinks the networks that read images or texts, and the model of {run.folder} "
            "has no such network. Leave it out."
        )
    featurisers = getattr(model.features, "featurisers", {})
    rare = getattr(featurisers.get("category"), "rare_levels", False)
    if not with_rows and (rare or any(member.predictor.holds_rows for member in model.members)):
        raise InputError(
            f"The model of {run.folder} contains training rows, or category values that fewer than "
            "five rows have. Anyone who gets the exported file could read them. Fit again without "
            "--method, or add --with-rows to export the model anyway."
        )
    description: dict[str, Any] = {
        "format_version": FORMAT_VERSION,
        "classes": model.classes,
        "input": None,
        "output": "probabilities",
        "rows_at_a_time": None,
        "class_weights": None if model.class_weights is None else model.class_weights.tolist(),
        "preprocessing": {},
    }
    if model.thresholds is not None:  # A row has each tag whose probability reaches its threshold.
        description["thresholds"] = model.thresholds.tolist()
    contents = {out.path: _graph(model, description, int8)}
    measured = (
        [_measure(run, model, contents[out.path], description, data, progress)] if int8 else []
    )
    if not (with_rows or with_values):
        _hide_levels(description["preprocessing"])
    if texts := featurisers.get("text"):
        path = out.path.with_suffix(".tokenizer.json")
        contents[path] = texts.exported_tokenizer().encode()
        description["from_tokens"] |= {"model": out.path.name, "tokenizer": path.name}
    contents[sidecar] = json.dumps(description, indent=1, ensure_ascii=False).encode()
    out.write_together(contents)
    return "\n".join([f"Wrote {' and '.join(map(str, contents))}.", *measured])

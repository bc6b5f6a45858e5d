"""A run's rows, label model and held-out beliefs, to and from safetensors."""

import json
from collections.abc import Callable, Sequence
from dataclasses import fields
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.labels import Decisions, Labels, TagAnswers, Votes
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.label_model import LabelSummary
from partiallabel.inference.outcome import Outcome
from partiallabel.inference.resolution import Resolution, TagResolution
from partiallabel.runs.folder import INFERENCE, ROWS, matching, verified_arrays
from partiallabel.runs.migration import all_ids_of, with_summary
from partiallabel.runs.record import Record
from partiallabel.support.array_files import write_arrays
from partiallabel.support.state import below

_VOTE_ARRAYS = ("row", "label", "weight", "annotator")


def write_outcome(
    folder: Path, outcome: Outcome, all_ids: Sequence[str] | None, hashes: np.ndarray | None
) -> dict[str, int]:
    """Write the files of arrays, and return each one's checksum.

    `all_ids` include the rows that could not be read.
    """
    resolution = outcome.resolution
    labels, votes = resolution.labels, resolution.labels.votes
    names: dict[str, Any] = {"ids": list(labels.ids), "annotators": votes and votes.annotators}
    names["decisions"] = vars(labels.decisions)
    text = json.dumps(names | {"all_ids": all_ids and list(all_ids), "groups": resolution.groups})
    rows = {
        "names": np.frombuffer(text.encode(), np.uint8),
        "distributions": resolution.distributions,
        "chosen": resolution.chosen,
        **_sparse_arrays(labels.candidates, "candidates"),
    }
    if votes:
        rows |= {f"votes.{name}": getattr(votes, name) for name in _VOTE_ARRAYS}
    if answers := labels.answers:
        rows |= {"answers.row": answers.row, "answers.annotator": answers.annotator}
        rows |= _sparse_arrays(answers.ticked, "ticked") | _sparse_arrays(
            answers.unasked, "unasked"
        )
    if isinstance(resolution, TagResolution):
        rows["thresholds"] = resolution.thresholds
    if hashes is not None:
        rows["hashes"] = hashes.view(np.int64)
    if labels.corrections is not None:
        rows["corrections"] = labels.corrections
    if resolution.gold is not None and resolution.unaided is not None:
        rows |= {"gold": resolution.gold, "unaided": resolution.unaided}
    inference = _as_arrays(outcome.label_model, "summary.") | _as_arrays(
        outcome.beliefs, "beliefs."
    )
    inference.pop("summary.kind", None)  # The record has it.
    if outcome.folds is not None:
        inference["folds"] = outcome.folds
    files = {ROWS: rows, INFERENCE: inference}
    return {name: write_arrays(folder / name, arrays) for name, arrays in files.items() if arrays}


def _sparse_arrays(marks: csr_array, name: str) -> dict[str, np.ndarray]:
    return {f"{name}.indices": marks.indices, f"{name}.indptr": marks.indptr}


def _as_sparse(arrays: dict[str, np.ndarray], name: str, shape: tuple[int, int]) -> csr_array:
    """Undo `_sparse_arrays`."""
    # Copies: SciPy cannot index with an array that does not own its memory.
    indices, bounds = (arrays[f"{name}.{part}"].copy() for part in ("indices", "indptr"))
    marks = csr_array((np.ones(len(indices), bool), indices, bounds), shape=shape)
    marks.check_format()
    return marks


def _as_arrays(value: Any, prefix: str) -> dict[str, np.ndarray]:
    """Return a dataclass's fields as arrays whose names start with `prefix`."""
    names = [] if value is None else [item.name for item in fields(value)]
    return {prefix + name: np.asarray(getattr(value, name)) for name in names}


def _as_fields(arrays: dict[str, np.ndarray], prefix: str) -> dict[str, Any]:
    """Undo `_as_arrays`: return the arrays below `prefix`, with scalars as Python's own."""
    inner = below(arrays, prefix)
    return {name: array if array.ndim else array.item() for name, array in inner.items()}


def read_resolution(folder: Path, record: Record) -> tuple[Resolution, list[str] | None]:
    """Return the resolved rows, and the ids of all rows if some could not be read."""
    with matching(path := folder / ROWS):
        arrays = verified_arrays(path, record)
        names, distributions = json.loads(arrays["names"].tobytes()), arrays["distributions"]
        shape = len(names["ids"]), len(record.classes)
        if distributions.shape != shape:
            raise ValueError(path)
        votes = None
        if parts := _as_fields(arrays, "votes."):
            votes = Votes(**parts, annotators=tuple(names["annotators"]))
        kind: Callable[..., Resolution] = Resolution
        answers = None
        if record.tags:
            row, annotator = arrays["answers.row"], arrays["answers.annotator"]
            marks = (_as_sparse(arrays, n, (len(row), shape[1])) for n in ("ticked", "unasked"))
            answers = TagAnswers(row, annotator, *marks)
            kind = partial(TagResolution, thresholds=arrays["thresholds"])
        labels = Labels(
            names["ids"],
            tuple(record.classes),
            _as_sparse(arrays, "candidates", shape),
            votes,
            arrays.get("corrections"),
            Taxonomy(record.taxonomy) if record.taxonomy else None,
            decisions=Decisions(**names.get("decisions", {})),
            order=tuple(record.order),
            answers=answers,
            threshold=record.knowledge.get("threshold"),
        )
        resolution = kind(
            labels,
            distributions,
            arrays["chosen"],
            arrays.get("gold"),
            arrays.get("unaided"),
            names.get("groups"),
        )
        return resolution, all_ids_of(names, folder)


def read_row_hashes(folder: Path, record: Record) -> np.ndarray | None:
    """Return the `row_hashes` of the run's examples, if it has them."""
    with matching(path := folder / ROWS):
        hashes = verified_arrays(path, record).get("hashes")
    return None if hashes is None else hashes.view(np.uint64)


def read_outcome(folder: Path, record: Record, resolution: Resolution) -> Outcome:
    """Return `resolution` together with the run's label model and held-out beliefs."""
    if record.label_model is None:
        return Outcome(resolution, held_out=record.held_out)
    with matching(path := folder / INFERENCE):
        arrays = with_summary(verified_arrays(path, record))
        label_model = LabelSummary(record.label_model, **_as_fields(arrays, "summary."))
        beliefs = Beliefs(**parts) if (parts := _as_fields(arrays, "beliefs.")) else None
        return Outcome(
            resolution, label_model, beliefs, record.held_out, record.measured, arrays.get("folds")
        )

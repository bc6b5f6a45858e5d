"""A fit's model and resolved rows, to and from JSON and safetensors. Nothing is pickled."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from partiallabel.data.labels import Labels, Votes
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.encoders.backbones import Backbone
from partiallabel.encoders.networks import Architecture
from partiallabel.encoders.preprocessing import Preprocessing, Scaler
from partiallabel.errors import InputError
from partiallabel.pipeline.calibration import Calibrator
from partiallabel.pipeline.model import Member, Model
from partiallabel.pipeline.resolution import Resolution
from partiallabel.plugins import import_object, is_reference
from partiallabel.runs.folder import ROWS, WEIGHTS, read_record
from partiallabel.training.checkpoint import read_tensors, write_tensors

_VOTE_ARRAYS = ("row", "label", "weight", "annotator")


def write_model(folder: Path, model: Model) -> dict[str, Any]:
    """Write the weights, and return the rest of the model for the record."""
    tensors: dict[str, Tensor] = {}
    for index, member in enumerate(model.members):
        tensors |= member.network.state_dict(prefix=f"networks.{index}.")
    if scaler := model.preprocessing.scaler:
        tensors |= scaler.state_dict(prefix="scaler.")
    if model.class_weights is not None:
        tensors["class_weights"] = torch.from_numpy(model.class_weights)
    write_tensors(folder / WEIGHTS, tensors)
    return {
        "preprocessing": model.preprocessing.describe(),
        "networks": [{**asdict(m.architecture), "weight": m.weight} for m in model.members],
        "calibrator": asdict(model.calibrator),
        "taxonomy": model.taxonomy and model.taxonomy.edges,
    }


def write_rows(folder: Path, resolution: Resolution) -> None:
    labels, votes = resolution.labels, resolution.labels.votes
    names = json.dumps({"ids": list(labels.ids), "annotators": votes and votes.annotators})
    arrays = {
        "names": np.frombuffer(bytearray(names.encode()), np.uint8),
        "distributions": resolution.distributions,
        "chosen": resolution.chosen,
        "candidates.indices": labels.candidates.indices,
        "candidates.indptr": labels.candidates.indptr,
    }
    if votes:
        arrays |= {f"votes.{name}": getattr(votes, name) for name in _VOTE_ARRAYS}
    if labels.corrections is not None:
        arrays["corrections"] = labels.corrections
    write_tensors(folder / ROWS, {name: torch.from_numpy(array) for name, array in arrays.items()})


def finished_record(folder: Path) -> dict[str, Any]:
    record = read_record(folder)
    if not record.get("finished"):
        raise InputError(f"The fit in {folder} has not finished. Run it again with --resume.")
    return record


@contextmanager
def _reading(path: Path) -> Iterator[dict[str, Tensor]]:
    damaged = InputError(
        f"{path} is missing or damaged, or does not match run.json. Restore the run from a copy, "
        "or fit again."
    )
    if not path.is_file() or (tensors := read_tensors(path.read_bytes())) is None:
        raise damaged
    try:
        yield tensors
    except InputError:
        raise
    except (KeyError, TypeError, ValueError, RuntimeError, IndexError) as error:
        raise damaged from error


def _below(tensors: dict[str, Tensor], prefix: str) -> dict[str, Tensor]:
    return {
        name[len(prefix) :]: value for name, value in tensors.items() if name.startswith(prefix)
    }


def _taxonomy(record: dict[str, Any]) -> Taxonomy | None:
    edges = record["model"]["taxonomy"]
    return Taxonomy(map(tuple, edges)) if edges else None


def read_model(folder: Path, record: dict[str, Any], encoder: Any = None) -> Model:
    """A user's own encoder is built only from `encoder`, never from a name in the run."""
    with _reading(folder / WEIGHTS) as tensors, torch.random.fork_rng([]):
        stored, members = record["model"], []
        for index, entry in enumerate(map(dict, stored["networks"])):
            weight = entry.pop("weight")
            architecture = Architecture(shape=tuple(entry.pop("shape")), **entry)
            if architecture.kind == "custom" and encoder is None:
                raise InputError(
                    f"The run in {folder} uses the encoder {architecture.name!r}, which is code. "
                    "If you trust it, name it again with --encoder (in Python, encoder=)."
                )
            network = architecture.build(
                import_object(encoder) if is_reference(encoder) else encoder
            )
            network.load_state_dict(_below(tensors, f"networks.{index}."))
            members.append(Member(network.eval(), architecture, weight))
        preprocessing = Preprocessing(**stored["preprocessing"])
        if backbone := stored["preprocessing"]["backbone"]:
            preprocessing.backbone = Backbone(**backbone)
        if statistics := _below(tensors, "scaler."):
            preprocessing.scaler = Scaler(len(statistics["centre"]))
            preprocessing.scaler.load_state_dict(statistics)
        return Model(
            tuple(record["classes"]),
            preprocessing,
            members,
            Calibrator(**stored["calibrator"]),
            tensors["class_weights"].numpy() if "class_weights" in tensors else None,
            _taxonomy(record),
        )


def read_rows(folder: Path, record: dict[str, Any]) -> Resolution:
    with _reading(folder / ROWS) as tensors:
        # Copies: SciPy cannot index with an array that does not own its memory.
        arrays = {name: tensors.pop(name).numpy().copy() for name in list(tensors)}
        names, indices = json.loads(arrays["names"].tobytes()), arrays["candidates.indices"]
        candidates = csr_array(
            (np.ones(len(indices), bool), indices, arrays["candidates.indptr"]),
            shape=(len(names["ids"]), len(record["classes"])),
        )
        candidates.check_format()
        votes = None
        if "votes.row" in arrays:
            parts = {name: arrays[f"votes.{name}"] for name in _VOTE_ARRAYS}
            votes = Votes(**parts, annotators=tuple(names["annotators"]))
        classes, corrections = tuple(record["classes"]), arrays.get("corrections")
        labels = Labels(names["ids"], classes, candidates, votes, corrections, _taxonomy(record))
        return Resolution(labels, arrays["distributions"], arrays["chosen"])

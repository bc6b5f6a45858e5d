"""A model to and from JSON values and safetensors. Nothing is pickled."""

from pathlib import Path
from typing import Any

from partiallabel.data.taxonomy import Taxonomy
from partiallabel.features import FEATURISERS
from partiallabel.features.pixels import Pixels
from partiallabel.features.scaler import Scaler
from partiallabel.features.table import Features
from partiallabel.inference.gold.conformal import Conformal
from partiallabel.learners.registry import LEARNERS, learner_name
from partiallabel.pipeline.familiarity import Reference
from partiallabel.pipeline.model import Member, Model
from partiallabel.runs.folder import WEIGHTS, matching, verified_arrays
from partiallabel.runs.record import Record, StoredModel
from partiallabel.support.array_files import write_arrays
from partiallabel.support.state import Arrays, below, prefixed, restored, state_of


def _parts(features: Features | Pixels) -> dict[str, Any]:
    return {"pixels": features} if isinstance(features, Pixels) else features.featurisers


def describe_model(model: Model) -> StoredModel:
    """Return the part of a model that `run.json` holds."""
    members = [
        {"learner": learner_name(m.predictor), **m.predictor.state()[0]}
        | {"weight": m.weight, "trial": m.trial, "fold": m.fold}
        for m in model.members
    ]
    sets = (model.conformal.calibrator, model.conformal.from_gold) if model.conformal else ()
    features = {name: state_of(part)[0] for name, part in _parts(model.features).items()}
    return StoredModel(features, members, model.calibrator, *sets)


def write_weights(folder: Path, model: Model) -> int:
    """Write the model's arrays, and return the file's checksum."""
    parts = {f"features.{name}": part for name, part in _parts(model.features).items()}
    parts |= {"scaler": getattr(model.features, "scaler", None), "reference": model.reference}
    arrays: Arrays = {}
    for name, part in parts.items():
        arrays |= prefixed(state_of(part)[1], f"{name}.") if part else {}
    for index, member in enumerate(model.members):
        arrays |= prefixed(member.predictor.state()[1], f"networks.{index}.")
    if model.class_weights is not None:
        arrays["class_weights"] = model.class_weights
    if model.thresholds is not None:
        arrays["thresholds"] = model.thresholds
    if model.conformal:
        arrays["conformal_scores"] = model.conformal.scores
    return write_arrays(folder / WEIGHTS, arrays)


def _read_features(stored: StoredModel, arrays: Arrays) -> Features | Pixels:
    if settings := stored.features.get("pixels"):
        return restored(Pixels, settings, {})
    featurisers = {
        name: restored(FEATURISERS[name], settings, below(arrays, f"features.{name}."))
        for name, settings in stored.features.items()
    }
    return Features(featurisers, restored(Scaler, {}, below(arrays, "scaler.")))


def read_model(folder: Path, record: Record, encoder: Any) -> Model:
    """Rebuild a run's model. `encoder` is the user's own, if the run was fitted with one."""
    stored, path = record.model, folder / WEIGHTS
    assert stored is not None
    with matching(path):
        arrays, members = verified_arrays(path, record), []
        for index, entry in enumerate(map(dict, stored.members)):
            kind, weight = LEARNERS[entry.pop("learner")].predictor, float(entry.pop("weight"))
            place = str(entry.pop("trial", "")), int(entry.pop("fold", 0))
            predictor = kind.restore(entry, below(arrays, f"networks.{index}."), encoder)
            members.append(Member(predictor, weight, *place))
        conformal, sample = None, below(arrays, "reference.")
        if calibrator := stored.conformal_calibrator:
            conformal = Conformal(
                calibrator, arrays["conformal_scores"], stored.conformal_from_gold
            )
        model = Model(
            tuple(record.classes),
            _read_features(stored, arrays),
            members,
            stored.calibrator,
            arrays.get("class_weights"),
            Taxonomy(record.taxonomy) if record.taxonomy else None,
            conformal,
            Reference(**sample) if sample else None,
            tuple(record.order),
            arrays.get("thresholds"),
        )
        # One prediction shows that the record and the arrays fit each other.
        model.chosen(model.probabilities(model.features.example()))
        if below(arrays, f"networks.{len(members)}."):
            raise ValueError(path)
        return model

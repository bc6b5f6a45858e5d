"""Converting runs of earlier formats to the current one. No other module asks for a version."""

from pathlib import Path
from typing import Any

import numpy as np

from partiallabel.errors import InputError

_CENTRE_SQUARE = {"whole": False, "levels": None}


def migrated(record: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a `run.json` of any format in today's."""
    for step in (_from_version_1, _from_version_2, _from_version_3)[record["format_version"] - 1 :]:
        record = step(record)
    return record


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    """Convert format 1, which had other folds, no checksums, and only networks."""
    if not old["finished"]:
        return old | {"outdated": True}
    model = old["model"]
    preprocessing, networks = model["preprocessing"], model["networks"]
    modality = (
        "table"
        if not preprocessing["images"]
        else "image"
        if preprocessing["backbone"]
        else "pixels"
    )
    if modality == "pixels":
        preprocessing |= {name: networks[0][name] for name in ("kind", "name", "revision")}
    members = [{"learner": "neural", **network} for network in networks]
    return old | {
        "model": model | {"modality": modality, "networks": members},
        "taxonomy": model["taxonomy"],
        "summary": old["summary"][1:],  # It began with a description of the labels.
        "checksums": dict.fromkeys(["model.safetensors", "rows.safetensors"]),
    }


def _from_version_2(old: dict[str, Any]) -> dict[str, Any]:
    """Convert format 2, which had one description for all columns.

    Its kernels' landmarks were training rows.
    """
    if not old["finished"] and old["request"]:
        return {"outdated": _had_features(old)} | old
    old["outdated"] = True
    if model := old.get("model"):
        model["features"] = _features(model["modality"], model["preprocessing"])
        model["members"] = [
            member | ({"holds_rows": True} if member["learner"] == "kernel" else {})
            for member in model["networks"]
        ]
    return old


def _from_version_3(old: dict[str, Any]) -> dict[str, Any]:
    """Convert format 3, which typed some columns otherwise, and could not check new rows."""
    return old | {"outdated": old.get("outdated") or _had_features(old)}


def _had_features(old: dict[str, Any]) -> bool:
    """Return whether a run has a classifier that was not trained on pixels."""
    request = old["request"]
    pixels = request and request["recipe"] == "paper"
    return bool(request) and not (pixels or request["encoder"] in ("small-cnn", "resnet18-cifar"))


def _features(modality: str, preprocessing: dict[str, Any]) -> dict[str, Any]:
    """Return the featurisers' settings for the preprocessing of format 2.

    That format cut images to a square and texts after one piece, and kept rare levels.
    """
    if modality == "pixels":
        return {"pixels": preprocessing | {"column": "image", "framing": _CENTRE_SQUARE}}
    if modality == "image":
        backbone = preprocessing["backbone"] | {"framing": _CENTRE_SQUARE}
        return {"image": {"names": ["image"], "backbone": backbone}}
    settings = {
        "number": {"gaps": preprocessing["gaps"]},
        "category": {"levels": preprocessing["levels"], "rare_levels": True},
        "text": {
            "backbone": (preprocessing.get("backbone") or {}) | {"pieces": 1, "own_modules": False}
        },
    }
    names = {
        t: [name for name, column_type in preprocessing["schema"].items() if column_type == t]
        for t in settings
    }
    return {t: settings[t] | {"names": names[t]} for t in settings if names[t]}


def all_ids_of(names: dict[str, Any], folder: Path) -> list[str] | None:
    """Return the ids of all rows, with the unreadable ones, or None if every row was read.

    Format 1 named its unreadable rows in `labels.csv` alone, which may have been edited.
    """
    if "all_ids" in names:
        return names["all_ids"]
    from partiallabel.reading.tables import read_sheet

    try:
        ids = list(dict.fromkeys(read_sheet(folder / "labels.csv").optional("id")))
    except InputError:
        return None
    return ids if set(ids) > set(names["ids"]) else None


def with_summary(arrays: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Return the arrays of `inference.safetensors` with a `LabelSummary` below "summary.".

    Format 2 stored the fields of either of two label models in its place.
    """
    old = {name.removeprefix("label_model."): array for name, array in arrays.items()}
    if "label_model.mixture" in arrays:
        prior = old["mixture"].sum(axis=1)
        counts = np.full((len(prior), len(prior)), 1e-9)
        np.add.at(counts, old["pairs"] % len(prior), old["counts"].sum(axis=2))
        old |= {"prior": prior, "confusion": (counts / counts.sum(axis=0)).T}
        together = old["group"][:, None] == old["group"]
        np.fill_diagonal(together, val=False)
        old |= {"partner": together.argmax(axis=1), "agreement": old["identical"].astype(float)}
    names = ["prior", "miss_rate", "confusion", "skill", "partner", "dependence", "agreement"]
    return arrays | {f"summary.{name}": old[name] for name in names if name in old}

"""Runs of earlier formats as today's values. No other module asks for a run's version."""

from pathlib import Path
from typing import Any

from partiallabel.errors import InputError

_CENTRE_SQUARE = {"whole": False, "levels": None}


def migrated(record: dict[str, Any]) -> dict[str, Any]:
    for step in (_from_version_1, _from_version_2, _from_version_3)[record["format_version"] - 1 :]:
        record = step(record)
    return record


def _from_version_1(old: dict[str, Any]) -> dict[str, Any]:
    """It split the rows in another way, had no checksums, and had only networks."""
    if not old["finished"]:
        return old | {"outdated": True}
    model = old["model"]
    given, networks = model["preprocessing"], model["networks"]
    modality = "table" if not given["images"] else "image" if given["backbone"] else "pixels"
    if modality == "pixels":
        given |= {name: networks[0][name] for name in ("kind", "name", "revision")}
    members = [{"learner": "neural", **network} for network in networks]
    return old | {
        "model": model | {"modality": modality, "networks": members},
        "taxonomy": model["taxonomy"],
        "summary": old["summary"][1:],  # It began with a description of the labels.
        "checksums": dict.fromkeys(["model.safetensors", "rows.safetensors"]),
    }


def _from_version_2(old: dict[str, Any]) -> dict[str, Any]:
    """It had one description for all columns, and a kernel's landmarks were training rows."""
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
    """It typed some columns otherwise, and a featuriser kept nothing to check new rows against."""
    return old | {"outdated": old.get("outdated") or _had_features(old)}


def _had_features(old: dict[str, Any]) -> bool:
    """Whether a run is a classifier's that was not trained on pixels."""
    request = old["request"]
    pixels = request and (request["fine_tune"] or request["recipe"] == "paper")
    return bool(request) and not (pixels or request["encoder"] in ("small-cnn", "resnet18-cifar"))


def _features(modality: str, given: dict[str, Any]) -> dict[str, Any]:
    """Images were cut to a square, and texts after one piece. Rare levels were kept."""
    if modality == "pixels":
        return {"pixels": given | {"column": "image", "framing": _CENTRE_SQUARE}}
    if modality == "image":
        backbone = given["backbone"] | {"framing": _CENTRE_SQUARE}
        return {"image": {"names": ["image"], "backbone": backbone}}
    settings = {
        "number": {"gaps": given["gaps"]},
        "category": {"levels": given["levels"], "rare_levels": True},
        "text": {"backbone": (given.get("backbone") or {}) | {"pieces": 1, "own_modules": False}},
    }
    names = {t: [name for name, own in given["schema"].items() if own == t] for t in settings}
    return {t: settings[t] | {"names": names[t]} for t in settings if names[t]}


def all_ids_of(names: dict[str, Any], folder: Path) -> list[str] | None:
    """Version 1 named its unreadable rows in `labels.csv` alone, which may have been edited."""
    if "all_ids" in names:
        return names["all_ids"]
    from partiallabel.reading.tables import read_sheet

    try:
        ids = list(dict.fromkeys(read_sheet(folder / "labels.csv").optional("id")))
    except InputError:
        return None
    return ids if set(ids) > set(names["ids"]) else None

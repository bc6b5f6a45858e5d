"""The record of a run, which is stored as `run.json`."""

import json
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from partiallabel import __version__
from partiallabel.data.names import class_finder
from partiallabel.errors import InputError, listing
from partiallabel.inference.beliefs import Calibrator
from partiallabel.inference.gold.measuring import Measured
from partiallabel.inference.infer import HeldOut
from partiallabel.inference.outcome import TrialScore
from partiallabel.runs.migration import migrated
from partiallabel.support.files import write_json

FORMAT_VERSION = 4
RECORD = "run.json"


class StoredRequest(Struct):
    """A `Request` in plain values."""

    method: str
    encoder: str
    epochs: int | None
    seed: int
    recipe: str | None
    fine_tune: bool | int
    balance: bool | int
    time_budget: float | None
    overrides: dict[str, Any]
    descriptions: dict[str, str] = {}


class Source(Struct):
    """Where a run's input was, with paths relative to the run, and how it was read.

    Attributes
    ----------
    path
        The data, or the first label file of `resolve`.
    reading
        The reading flags, as `Reading.flags` returns them.
    others
        The other files that were read, such as the gold. Any probabilities come first.
    """

    path: str
    reading: dict[str, Any]
    others: list[str] = []


class StoredModel(Struct):
    """A `Model` without its arrays.

    Attributes
    ----------
    features
        The settings of each featuriser, by its column type, or else those of "pixels".
    members
        The `learner`, `weight`, `trial` and `fold` of each member, and its predictor's settings.
    """

    features: dict[str, dict[str, Any]]
    members: list[dict[str, Any]]
    calibrator: Calibrator
    conformal_calibrator: Calibrator | None = None
    conformal_from_gold: bool = False

    @property
    def schema(self) -> dict[str, str]:
        """The type of each column that the model needs."""
        if pixels := self.features.get("pixels"):
            return {pixels["column"]: "image"}
        return {name: t for t, settings in self.features.items() for name in settings["names"]}

    def __post_init__(self) -> None:
        if not (self.schema and self.members):
            raise ValueError("its model is empty")


class Record(Struct, kw_only=True):
    """The content of `run.json`.

    A run has the fields down to `notes` from its start, and the others once it is finished.

    Attributes
    ----------
    request
        The fit that was asked for. A run without a classifier has neither this nor `model`.
    knowledge
        The user's options, as `Knowledge.stored` returns them.
    class_values
        The classes as the Python values that `y` held.
    named_columns
        Whether `X` was a DataFrame.
    min_confidence, given_classes
        The classifier's parameters `min_confidence` and `classes`.
    tags
        Whether the classes are tags, of which a row has any number.
    trials, untried
        The trials that were scored on held-out labels, and the names of those that `auto` left out
        because torch was not installed.
    warnings
        The warnings that were given before training.
    cautions
        Those warnings, and the ones about the result.
    continues
        With `--from`, the earlier run's `fingerprint`.
    outdated
        Whether the run has other features or folds than a fit of its data has today.
    columns
        Each column's type, and what is made of it.
    checksums
        The checksum of each file of arrays, by its name. None accepts any file that is whole.
    """

    format_version: int = FORMAT_VERSION
    partiallabel_version: str = __version__
    finished: bool
    request: StoredRequest | None
    fingerprint: str
    data: Source | None
    knowledge: dict[str, Any] = {}
    notes: list[str]
    class_values: list[Any] | None = None
    named_columns: bool | None = None
    min_confidence: float = 0.0
    given_classes: list[Any] | None = None
    classes: list[str] = []
    tags: bool = False
    order: list[str] = []
    taxonomy: list[tuple[str, str]] | None = None
    method: str = ""
    settings: dict[str, Any] = {}
    resumed_from_epoch: int = 0
    trials: list[TrialScore] = []
    untried: list[str] = []
    held_out: HeldOut | None = None
    measured: Measured | None = None
    label_model: str | None = None
    summary: list[str] = []
    warnings: list[str] = []
    continues: str = ""
    outdated: bool = False
    columns: dict[str, tuple[str, str]] = {}
    cautions: list[str] = []
    model: StoredModel | None = None
    checksums: dict[str, int | None] = {}

    def __post_init__(self) -> None:
        if self.finished and self.request and not self.model:
            raise ValueError("it has no model")
        if self.finished and len(set(self.classes)) < max(len(self.classes), 2 - self.tags):
            raise ValueError("its classes are missing or repeated")
        if self.order and -1 in map(class_finder(self.order), self.classes):
            raise ValueError("its order lacks a class")
        if self.class_values and self.finished and len(self.class_values) != len(self.classes):
            raise ValueError("its two lists of classes differ")

    def later_cautions(self) -> list[str]:
        """Return the warnings that were not yet given before training."""
        return [caution for caution in self.cautions if caution not in self.warnings]


def read_record(folder: Path) -> Record:
    """Read `run.json`, and migrate it from any earlier format."""
    path = folder / RECORD
    if not path.is_file():
        if runs := sorted(file.parent.name for file in folder.glob(f"*/{RECORD}")):
            raise InputError(
                f"{folder} is not a run, but holds the runs {listing(runs, 12)}. Give one of "
                f"those, such as {folder / runs[0]}."
            )
        raise InputError(
            f"{folder} is not a run: it has no {RECORD}. Give a folder that `fit` or `resolve` "
            "wrote."
        )
    try:
        stored = json.loads(path.read_bytes())
        version = stored["format_version"]
        if version <= FORMAT_VERSION:
            return msgspec.convert(migrated(stored) | {"format_version": FORMAT_VERSION}, Record)
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error)[:200]
        raise InputError(
            f"{path} is damaged, or is not from partiallabel ({reason}). Restore it, or use "
            "another folder."
        ) from None
    raise InputError(
        f"{path} has format version {version}, and partiallabel {__version__} reads up to version "
        f"{FORMAT_VERSION}. Upgrade partiallabel."
    )


def write_record(folder: Path, record: Record) -> None:
    stamp = {"format_version": FORMAT_VERSION, "partiallabel_version": __version__}
    write_json(folder / RECORD, msgspec.to_builtins(record) | stamp)

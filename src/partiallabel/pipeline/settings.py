"""What the user asked for, and the values that settings left at None take."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import asdict, dataclass, field, fields, is_dataclass, replace
from typing import Any

import numpy as np

from partiallabel.errors import InputError, listing
from partiallabel.fields import choice, number, validate, whole
from partiallabel.methods import REGISTRY, Method
from partiallabel.plugins import describe, import_object, is_reference


@dataclass(frozen=True)
class Training:
    """The settings that do not belong to a method. `docs/methods.md` explains each."""

    epochs: int = whole(None, 1)
    batch_size: int = whole(None, 1)
    optimizer: str = choice(None, "adamw", "sgd")
    learning_rate: float = number(None, 1e-12, 1e38)
    weight_decay: float = number(None)
    hidden: int = whole(None)
    dropout: float = number(None, 0, 0.95)
    noise: float = number(None)
    augmentation: float = number(None, 0, 1)
    image_size: int | None = whole(None, 16, 2048)
    precision: str | None = choice(None, "float32", "int8")
    folds: int = whole(None, 1, 100)
    holdout: float = number(None, 0, 0.5)
    compile: bool = choice(False, True)

    def filled(self, **defaults: Any) -> "Training":
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})


@dataclass(frozen=True)
class Request:
    """A fit as it was asked for. `overrides` are the `--set` pairs."""

    method: Any = "auto"
    encoder: Any = "auto"
    epochs: int | None = whole(None, 1)
    seed: int = whole(0, 0, 2**32)
    recipe: str | None = choice(None, "paper")
    fine_tune: bool = choice(False, True)
    balance: bool = choice(False, True)
    time_budget: float | None = number(None, 1e-3)
    overrides: Mapping[str, Any] = field(default_factory=dict)

    @property
    def paper(self) -> bool:
        return self.recipe == "paper"

    def split(self) -> tuple[Method | None, Training]:
        """The method (None for `auto`) and the training settings, with every value checked."""
        validate(self)
        names = {item.name for item in fields(Training)}
        own = {key: value for key, value in self.overrides.items() if key in names}
        rest = {key: value for key, value in self.overrides.items() if key not in names}
        training = Training(**own).filled(epochs=self.epochs)
        validate(training)
        method = make_method("pico" if self.paper and self.method == "auto" else self.method)
        known = settings_of(method) if method else {}
        if unknown := rest.keys() - known.keys():
            raise InputError(
                f"There is no setting {listing(sorted(unknown))} for the method "
                f"{method_name(method) if method else 'auto'}. The settings are "
                f"{listing([*known, *sorted(names)], 40)}. Name a --method to reach its own."
            )
        for key, value in rest.items():
            setattr(method, key, value)
        if is_dataclass(method):
            validate(method)
        return method, training

    def describe(self) -> dict[str, Any]:
        """Plain values, for `run.json` and for comparing a resumed run with its start."""
        plain = {item.name: getattr(self, item.name) for item in fields(self)}
        overrides = dict(self.overrides)
        if not isinstance(self.method, str):
            plain["method"] = method_name(self.method)
            overrides = settings_of(self.method) | overrides
        plain |= {"encoder": describe(self.encoder), "overrides": _plain(overrides)}
        return _plain(plain)


def _plain(values: Mapping[str, Any]) -> dict[str, Any]:
    values = {k: v.item() if isinstance(v, np.generic) else v for k, v in values.items()}
    simple = (bool, int, float, str, dict, list, type(None))
    return {k: v if isinstance(v, simple) else describe(v) for k, v in values.items()}


def make_method(named: Any) -> Method | None:
    """A fresh method from a name, a `module:object`, a class or an instance."""
    if isinstance(named, str) and named == "auto":
        return None
    found = import_object(named) if is_reference(named) else named
    if isinstance(found, str):
        if found.lower() not in REGISTRY:
            raise InputError(
                f"There is no method {found!r}. Use {listing(['auto', *REGISTRY], 20)} or "
                "module:object."
            )
        found = REGISTRY[found.lower()]
    is_factory = isinstance(found, type) or (callable(found) and not isinstance(found, Method))
    try:
        method = found() if is_factory else deepcopy(found)
    except TypeError as error:
        raise InputError(f"The method {describe(named)} must need no arguments: {error}") from error
    if not isinstance(method, Method):
        raise InputError(
            f"{describe(named)} is not a method: it needs setup(network, task) and "
            "step(network, batch). See docs/extending.md."
        )
    return method


def method_name(method: Any) -> str:
    return next((name for name, kind in REGISTRY.items() if type(method) is kind), describe(method))


def settings_of(method: Any) -> dict[str, Any]:
    if is_dataclass(method):
        return _plain({item.name: getattr(method, item.name) for item in fields(method)})
    simple = (bool, int, float, str)
    known = {**vars(type(method)), **vars(method)}
    return {k: v for k, v in known.items() if k[0] != "_" and isinstance(v, simple)}


def scaled(
    training: Training, kind: str, shape: tuple[int, ...], rows: int, *, paper: bool
) -> Training:
    """Fill every None, for `rows` inputs of `shape` and an encoder of `kind`."""
    tuned = kind == "pretrained"
    if paper:
        training = training.filled(
            epochs=300 if tuned else 800,
            batch_size=256,
            optimizer="sgd",
            learning_rate=0.01,
            weight_decay=1e-5 if tuned else 1e-3,
            augmentation=1.0,
            folds=1,
            holdout=0.0,
        )
    if training.optimizer == "sgd":
        training = training.filled(learning_rate=0.002 if tuned else 0.05, weight_decay=1e-3)
    if len(shape) == 3:
        training = training.filled(batch_size=32 if tuned else 128, folds=1)
        training = training.filled(
            epochs=10 if tuned else int(np.clip(300_000 // rows, 10, 100)),
            learning_rate=1e-4 if tuned else 4e-3,
            weight_decay=0.05,
        )
        # Strong views pay only when each image is seen many times.
        training = training.filled(augmentation=float(np.clip(training.epochs / 400, 0.4, 1)))
    training = training.filled(batch_size=int(np.clip(rows // 8, 16, 256)))
    steps = -(-rows // training.batch_size)
    rate = float(np.clip(1.2 / shape[0], 3e-3, 1e-2))
    return training.filled(
        epochs=int(np.clip(1500 // steps, 3 if rows > 200_000 else 10, 100)),
        optimizer="adamw",
        learning_rate=rate,
        weight_decay=30 * rate,
        hidden=256,
        # With few columns, each one is needed.
        dropout=float(np.clip(shape[0] / 300, 0.0, 0.2)),
        noise=0.2,
        augmentation=0.0,
        folds=5 if rows <= 2000 else 3 if rows <= 200_000 else 1,
        holdout=min(0.1, 5000 / rows),
    )


def training_settings(training: Training, *, pixels: bool) -> dict[str, Any]:
    """The settings that had an effect."""
    unused = ("hidden", "dropout", "noise") if pixels else ("augmentation",)
    return _plain({key: value for key, value in asdict(training).items() if key not in unused})

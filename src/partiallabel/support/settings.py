"""What the user asked for, and the settings that do not belong to a method."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, is_dataclass, replace
from typing import Any

import numpy as np

from partiallabel.support.fields import choice, number, validate, whole
from partiallabel.support.plugins import describe, is_reference


@dataclass(frozen=True)
class Settings:
    """The settings of `docs/methods.md`. None stands for a default from `learners.defaults`."""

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
    precision: str | None = choice(None, "float32", "int8", "bfloat16")
    folds: int = whole(None, 1, 100)
    holdout: float = number(None, 0, 0.5)
    compile: bool = choice(False, True)
    views: str | None = choice(None, "full", "crop-flip")
    frozen: float = number(0.0, 0, 1)
    tuning_epochs: int = whole(None)
    tuning_rate: float = number(None, 1e-12, 1e38)

    def filled(self, **defaults: Any) -> "Settings":
        """Return the settings with `defaults` in the place of those that are None."""
        return replace(self, **{k: v for k, v in defaults.items() if getattr(self, k) is None})


SETTING_NAMES = frozenset(item.name for item in fields(Settings))


@dataclass(frozen=True, kw_only=True)
class Request:
    """A fit as it was asked for.

    `overrides` holds the pairs of `--set`, and `descriptions` the words for each class.
    """

    method: Any = "auto"
    encoder: Any = "auto"
    epochs: int | None = whole(None, 1)
    seed: int = whole(0, 0, 2**32)
    recipe: str | None = choice(None, "paper")
    fine_tune: bool = choice(False, True)
    balance: bool = choice(False, True)
    time_budget: float | None = number(None, 1e-3)
    overrides: Mapping[str, Any] = field(default_factory=dict)
    descriptions: Mapping[str, str] = field(default_factory=dict)

    @property
    def paper(self) -> bool:
        return self.recipe == "paper"

    @property
    def own_encoder(self) -> bool:
        """Whether the encoder is the user's code."""
        return is_reference(self.encoder) or not isinstance(self.encoder, str)

    @property
    def encoder_name(self) -> str:
        """The built-in or pretrained encoder that was named, if any."""
        return "" if self.own_encoder or self.encoder == "auto" else self.encoder

    def given_settings(self) -> Settings:
        """Check and return the settings that the user gave. The others are None."""
        validate(self)
        shared = {key: value for key, value in self.overrides.items() if key in SETTING_NAMES}
        settings = Settings(**shared).filled(epochs=self.epochs)
        validate(settings)
        return settings


def plain_values(values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values as JSON can hold them."""
    values = {k: v.item() if isinstance(v, np.generic) else v for k, v in values.items()}
    simple = (bool, int, float, str, dict, list, type(None))
    return {k: v if isinstance(v, simple) else describe(v) for k, v in values.items()}


def settings_of(method: Any) -> dict[str, Any]:
    """Return a dataclass's fields, or another class's plain attributes."""
    if is_dataclass(method):
        return plain_values({item.name: getattr(method, item.name) for item in fields(method)})
    members = {**vars(type(method)), **vars(method)}
    return {k: v for k, v in members.items() if k[0] != "_" and isinstance(v, int | float | str)}

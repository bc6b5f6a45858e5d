"""The learners that train a network. Torch is imported only once a training needs it."""

import math
from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, is_dataclass
from typing import Any, ClassVar, Self

import numpy as np

from partiallabel.errors import InputError
from partiallabel.learners.base import Learner, Predictor, Problem, Runtime, Trained
from partiallabel.learners.perceptron import Perceptron
from partiallabel.support.fields import validate
from partiallabel.support.install import has_torch
from partiallabel.support.plugins import describe, import_object, is_reference
from partiallabel.support.settings import settings_of

# A CPU trains on so many epochs × rows × features in about the time that a GPU takes to start.
_SHORT_RUN_CELLS = 50_000_000


@dataclass
class Neural(Learner):
    """A network and the method that trains it."""

    method: Any

    predictor: ClassVar[type[Predictor]] = Perceptron

    @classmethod
    def names(cls) -> Sequence[str]:
        from partiallabel.methods import REGISTRY

        return list(REGISTRY)

    @classmethod
    def named(cls, method: Any) -> Self | None:
        """Return the learner for a method's name, `module:object`, class or instance."""
        from partiallabel.methods import REGISTRY, Method

        source = import_object(method) if is_reference(method) else method
        if isinstance(source, str) and (source := REGISTRY.get(source.lower())) is None:
            return None
        is_factory = isinstance(source, type) or (
            callable(source) and not isinstance(source, Method)
        )
        try:
            instance = source() if is_factory else deepcopy(source)
        except TypeError as error:
            raise InputError(
                f"The method {describe(method)} cannot be created without arguments ({error}). "
                "Give each of its parameters a default."
            ) from error
        if not isinstance(instance, Method):
            raise InputError(
                f"{describe(method)} is not a method: it needs setup(network, task) and "
                "step(network, batch). See docs/extending.md."
            )
        return cls(_name_of(instance), instance)

    @property
    def method_name(self) -> str:
        return _name_of(self.method)

    @property
    def takes_evidence(self) -> bool:
        return self.method_name == "em"

    @property
    def learns_tags(self) -> bool:
        return getattr(self.method, "learns_tags", False)

    def settings(self) -> dict[str, Any]:
        return settings_of(self.method)

    def configure(self, settings: Mapping[str, Any]) -> None:
        for key, value in settings.items():
            setattr(self.method, key, value)
        if is_dataclass(self.method):
            validate(self.method)

    def check(self, problem: Problem) -> None:
        if self.name == "supervised" and not (problem.labels.sizes == 1).any():
            raise InputError(
                "No row has exactly one candidate, which 'supervised' needs. Use 'auto'."
            )

    def training(self, problem: Problem, runtime: Runtime) -> Any:
        """Return the `Training` of this learner's networks on `problem`."""
        from partiallabel.learners.network_training import NetworkTraining

        return NetworkTraining(self.name, problem, runtime, self.method)

    def train(
        self, problem: Problem, folds: Mapping[int, np.ndarray], runtime: Runtime
    ) -> list[Trained]:
        return self.training(problem, runtime).run(folds)

    def seconds_per_epoch(self, problem: Problem, runtime: Runtime) -> float:
        return self.training(problem, runtime).seconds_per_epoch()


@dataclass
class PlannedNetwork(Neural):
    """One of `auto`'s networks. Its `method` is only a name, so that a plan imports no torch.

    Attributes
    ----------
    method_settings
        The arguments of the method's class.
    changes
        Settings that take the place of the defaults, but not of what the user set.
    epoch_share
        The share of the problem's epochs for which it trains.
    """

    method_settings: dict[str, float] = field(default_factory=dict)
    changes: dict[str, Any] = field(default_factory=dict)
    epoch_share: float = 1.0

    @property
    def method_name(self) -> str:
        return str(self.method)

    @property
    def trains_in_numpy(self) -> bool:
        """Whether the network needs no torch, if its features are fixed."""
        return self.method_name == "em"

    def training(self, problem: Problem, runtime: Runtime) -> Any:
        from partiallabel.learners.perceptron_training import PerceptronTraining
        from partiallabel.learners.training import with_changes

        problem = with_changes(problem, self.changes, self.epoch_share)
        if self.trains_in_numpy and not _needs_torch(problem, runtime):
            return PerceptronTraining(self.name, problem, runtime, **self.method_settings)
        from partiallabel.methods import REGISTRY

        method = REGISTRY[self.method](**self.method_settings)
        return Neural(self.name, method).training(problem, runtime)


def _needs_torch(problem: Problem, runtime: Runtime) -> bool:
    """Return whether the network is more than a perceptron, or should train on a GPU."""
    if not problem.has_fixed_features or problem.settings.compile:
        return True
    device = str(runtime.world.requested_device)
    is_short = problem.settings.epochs * math.prod(problem.X.shape) <= _SHORT_RUN_CELLS
    if device == "cpu" or (device == "auto" and (is_short or not has_torch())):
        return False
    return runtime.world.device.type != "cpu"


def _name_of(method: Any) -> str:
    from partiallabel.methods import REGISTRY

    return next((name for name, kind in REGISTRY.items() if type(method) is kind), describe(method))

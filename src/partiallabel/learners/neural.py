"""A network, trained by one of `methods`. Torch is imported only once one is asked for."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from partiallabel.errors import InputError
from partiallabel.learners.base import Learner, Predictor, Problem, Runtime, Trained
from partiallabel.learners.perceptron import Perceptron
from partiallabel.support.fields import validate
from partiallabel.support.plugins import describe, import_object, is_reference
from partiallabel.support.settings import settings_of


@dataclass
class Neural(Learner):
    """A network and the method that trains it.

    Attributes
    ----------
    changes
        Settings that take the place of the defaults, but not of what the user set.
    epoch_share
        The share of the problem's epochs for which it trains.
    """

    method: Any
    changes: dict[str, Any] = field(default_factory=dict)
    epoch_share: float = 1.0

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
                f"The method {describe(method)} must need no arguments: {error}"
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
        """Return the `NetworkTraining` for `problem`, with this learner's changes."""
        from partiallabel.learners.network_training import NetworkTraining, share_of

        user_settings = problem.request.given_settings()
        changes = {k: v for k, v in self.changes.items() if getattr(user_settings, k) is None}
        epochs = share_of(problem.settings.epochs, self.epoch_share)
        problem = replace(problem, settings=replace(problem.settings, epochs=epochs, **changes))
        return NetworkTraining(self.name, self.method, problem, runtime)

    def train(
        self, problem: Problem, folds: Mapping[int, np.ndarray], runtime: Runtime
    ) -> list[Trained]:
        return self.training(problem, runtime).run(folds)

    def seconds_per_epoch(self, problem: Problem, runtime: Runtime) -> float:
        return self.training(problem, runtime).seconds_per_epoch()


def _name_of(method: Any) -> str:
    from partiallabel.methods import REGISTRY

    return next((name for name, kind in REGISTRY.items() if type(method) is kind), describe(method))

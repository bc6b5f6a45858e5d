"""A network, trained by one of `methods`. Torch is imported only once one is asked for."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from dataclasses import dataclass, field, is_dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from partiallabel.errors import InputError
from partiallabel.learners.base import Learner, Predictor, Problem, Trained
from partiallabel.learners.perceptron import Perceptron
from partiallabel.support.fields import validate
from partiallabel.support.plugins import describe, import_object, is_reference
from partiallabel.support.settings import settings_of

_FIRST_ROUND = 0.3  # Of the epochs. Without mixup, a longer run only memorises.


@dataclass
class Neural(Learner):
    """A method, and how it departs from the problem's settings.

    Attributes:
        changes: They take the place of the defaults.
        share: Of the epochs.
        scouts: See `stands_in`.
    """

    method: Any
    changes: dict[str, Any] = field(default_factory=dict)
    share: float = 1.0
    scouts: bool = False

    predictor: ClassVar[type[Predictor]] = Perceptron

    @classmethod
    def names(cls) -> Sequence[str]:
        from partiallabel.methods import REGISTRY

        return list(REGISTRY)

    @classmethod
    def named(cls, method: Any) -> Self | None:
        """From a name, a `module:object`, a class or an instance."""
        from partiallabel.methods import REGISTRY, Method

        given = import_object(method) if is_reference(method) else method
        if isinstance(given, str) and (given := REGISTRY.get(given.lower())) is None:
            return None
        is_factory = isinstance(given, type) or (callable(given) and not isinstance(given, Method))
        try:
            made = given() if is_factory else deepcopy(given)
        except TypeError as error:
            raise InputError(
                f"The method {describe(method)} must need no arguments: {error}"
            ) from error
        if not isinstance(made, Method):
            raise InputError(
                f"{describe(method)} is not a method: it needs setup(network, task) and "
                "step(network, batch). See docs/extending.md."
            )
        return cls(_name_of(made), made)

    @classmethod
    def shortlist(cls, problem: Problem) -> Sequence[Self]:
        from partiallabel.methods import CRDPLL, EM, PiCO

        labels = problem.labels
        if problem.on_pixels:
            if labels.votes is not None or (labels.sizes == 1).all():
                return [cls("em", EM())]
            # CRDPLL leads from scratch. Fine-tuned, PiCO is level with it (docs/results.md), and
            # CRDPLL's three views of a backbone would need thrice the memory.
            if problem.request.paper or problem.request.fine_tune:
                return [cls("pico", PiCO())]
            return [cls("crdpll", CRDPLL())]
        light = {"dropout": problem.settings.dropout / 2, "noise": 0.1}
        linear = {"hidden": 0, "learning_rate": 0.02}
        ambiguous = labels.votes is None and bool((labels.sizes > 1).any())
        learners = [
            cls("em", EM()),
            cls("em, light", EM(mixup=0.0), light, _FIRST_ROUND, scouts=ambiguous),
            cls("pico", PiCO())
            if ambiguous
            else cls("em, linear", EM(mixup=0.0), linear, _FIRST_ROUND),
        ]
        if labels.votes is None:
            learners += [cls("em, noisy sets", EM(miss_rate=0.2))]
        return learners

    @property
    def method_name(self) -> str:
        return _name_of(self.method)

    @property
    def takes_evidence(self) -> bool:
        return self.method_name == "em"

    @property
    def quick(self) -> bool:
        return self.share < 1

    @property
    def stands_in(self) -> bool:
        return self.scouts

    @property
    def for_noisy_sets(self) -> bool:
        return getattr(self.method, "miss_rate", 0) > 0

    def own_settings(self) -> dict[str, Any]:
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

    def training(self, problem: Problem, runtime: Any) -> Any:
        from partiallabel.learners.network_training import NetworkTraining, share_of

        given, epochs = (
            problem.request.given_settings(),
            share_of(problem.settings.epochs, self.share),
        )
        free = {key: value for key, value in self.changes.items() if getattr(given, key) is None}
        problem = replace(problem, settings=replace(problem.settings, epochs=epochs, **free))
        return NetworkTraining(self.name, self.method, problem, runtime)

    def train(
        self, problem: Problem, folds: Mapping[int, np.ndarray], runtime: Any
    ) -> list[Trained]:
        return self.training(problem, runtime).run(folds)

    def seconds_per_epoch(self, problem: Problem, runtime: Any) -> float:
        return self.training(problem, runtime).seconds_per_epoch()


def _name_of(method: Any) -> str:
    from partiallabel.methods import REGISTRY

    return next((name for name, kind in REGISTRY.items() if type(method) is kind), describe(method))

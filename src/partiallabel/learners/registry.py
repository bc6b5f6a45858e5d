"""The learners by name. A new one is a subclass of `Learner`, and a line in `LEARNERS`."""

from dataclasses import fields
from typing import Any

from partiallabel.errors import InputError, listing
from partiallabel.learners.base import Learner, Predictor
from partiallabel.learners.kernel import Kernel
from partiallabel.learners.mixture import Mixture
from partiallabel.learners.neighbours import Neighbours
from partiallabel.learners.neural import Neural
from partiallabel.learners.outside import Outside
from partiallabel.learners.trees import Trees
from partiallabel.support.install import has_torch, require_torch
from partiallabel.support.plugins import describe
from partiallabel.support.settings import SETTING_NAMES, Request, plain_values

# The keys are the names that a run stores. `Neural` is last, since asking it for a method imports
# torch.
LEARNERS: dict[str, type[Learner]] = {
    "outside": Outside,
    "kernel": Kernel,
    "trees": Trees,
    "neighbours": Neighbours,
    "mixture": Mixture,
    "neural": Neural,
}


def method_names() -> list[str]:
    return ["auto", *(name for kind in LEARNERS.values() for name in kind.names())]


def learner_name(predictor: Predictor) -> str:
    """Return the key in `LEARNERS` of the learner that made `predictor`."""
    # `Neural` makes predictors of two classes, and names only the one that needs no torch.
    return next((n for n, kind in LEARNERS.items() if type(predictor) is kind.predictor), "neural")


def _named(method: Any) -> Learner:
    for kind in LEARNERS.values():
        if kind is Neural and not has_torch():
            others = [
                n for other in LEARNERS.values() if other is not Neural for n in other.names()
            ]
            require_torch(
                f"The method {describe(method)!r}, if it is a network,",
                f"use one of {listing(['auto', *others], 10)}",
            )
        if learner := kind.named(method):
            return learner
    raise InputError(
        f"There is no method {method!r}. Use {listing(method_names(), 30)} or module:object."
    )


def requested_learner(request: Request) -> Learner | None:
    """Return the learner that `request` names, with its settings checked, or None for `auto`."""
    request.given_settings()
    learner = None
    if not (isinstance(request.method, str) and request.method == "auto"):
        learner = _named(request.method)
    elif request.paper:
        require_torch("--recipe paper")
        learner = _named("pico")
    changes = {key: value for key, value in request.overrides.items() if key not in SETTING_NAMES}
    defaults = learner.settings() if learner else {}
    if unknown := changes.keys() - defaults.keys():
        raise InputError(
            f"There is no setting {listing(sorted(unknown))} for the method "
            f"{learner.method_name if learner else 'auto'}. The settings are "
            f"{listing([*defaults, *sorted(SETTING_NAMES)], 40)}. For a setting of one method, "
            "such as PiCO's temperature, name that method with --method."
        )
    if learner:
        learner.configure(changes)
    return learner


def describe_request(request: Request) -> dict[str, Any]:
    """Return the request as plain values, which `run.json` stores and `--resume` compares."""
    plain = {item.name: getattr(request, item.name) for item in fields(request)}
    overrides = dict(request.overrides)
    if not isinstance(request.method, str):
        learner = _named(request.method)
        plain["method"], overrides = learner.method_name, learner.settings() | overrides
    plain |= {"encoder": describe(request.encoder), "overrides": plain_values(overrides)}
    return plain_values(plain)

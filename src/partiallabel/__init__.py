"""Classifiers and resolved labels from candidate sets and votes.

A name is imported when it is first used, so that the command starts quickly.
"""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from partiallabel.consensus import resolve
    from partiallabel.data.labels import Labels
    from partiallabel.errors import InputError, PartialLabelError, PartialLabelWarning
    from partiallabel.estimator import PartialLabelClassifier, PartialMultiLabelClassifier, load
    from partiallabel.experiments.simulating import simulate
    from partiallabel.reading.reader import read_labels

# ONNX Runtime's official builds report their use to Microsoft, unless this is set when they start.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

__version__ = "0.4.0"
__all__ = [
    "InputError",
    "Labels",
    "PartialLabelClassifier",
    "PartialLabelError",
    "PartialLabelWarning",
    "PartialMultiLabelClassifier",
    "load",
    "read_labels",
    "resolve",
    "simulate",
]

_HOMES = {
    "InputError": "errors",
    "Labels": "data.labels",
    "PartialLabelClassifier": "estimator",
    "PartialLabelError": "errors",
    "PartialLabelWarning": "errors",
    "PartialMultiLabelClassifier": "estimator",
    "load": "estimator",
    "read_labels": "reading.reader",
    "resolve": "consensus",
    "simulate": "experiments.simulating",
}
_TORCH_MODULES = ("losses", "methods", "nn")


def __getattr__(name: str) -> Any:
    if name in _TORCH_MODULES:
        return import_module(f"{__name__}.{name}")
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    from partiallabel.support.install import has_torch

    return [*__all__, "__version__", *(_TORCH_MODULES if has_torch() else ())]

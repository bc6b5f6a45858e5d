"""Any scikit-learn classifier inside EM. Its model is code, which a run cannot store."""

import inspect
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from partiallabel.errors import InputError
from partiallabel.learners.base import Learner, Predictor
from partiallabel.support.plugins import describe, import_object, is_reference
from partiallabel.support.settings import plain_values
from partiallabel.support.state import Arrays

_LEAST_TARGET = 0.05  # Of a row's largest. Smaller ones would only cost time.
_SMOOTHING = 1e-3
NOT_STORED = (
    "The run has the labels and the report, but no classifier: a scikit-learn one could be stored "
    "only as code. To predict, keep the fitted object in Python, or fit with --method trees."
)


@dataclass(eq=False)
class OutsidePredictor(Predictor):
    """`estimator` is None if the rows had one class, which is then the only one of `seen`."""

    estimator: Any
    seen: np.ndarray
    classes: int

    can_be_stored = False

    def logits(self, X: np.ndarray) -> np.ndarray:
        chances = np.zeros((len(X), self.classes), np.float32)
        chances[:, self.seen] = 1 if self.estimator is None else self.estimator.predict_proba(X)
        return np.log(chances + _SMOOTHING)

    def state(self) -> tuple[dict[str, Any], Arrays]:
        return {}, {}

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: Arrays, encoder: Any) -> Predictor:
        raise InputError(NOT_STORED)


@dataclass
class Outside(Learner):
    """Row i is given once for each class k, with the weight Q_ik."""

    estimator: Any

    predictor: ClassVar[type[Predictor]] = OutsidePredictor

    @classmethod
    def names(cls) -> Sequence[str]:
        return []

    @classmethod
    def named(cls, method: Any) -> Self | None:
        """From a classifier, its class, or a `module:object` for either."""
        given = import_object(method) if is_reference(method) else method
        if not (hasattr(given, "fit") and hasattr(given, "get_params")):
            return None
        from sklearn.base import clone

        estimator, name = given() if isinstance(given, type) else clone(given), describe(method)
        if not (hasattr(estimator, "predict_proba") and _weight_argument(estimator)):
            raise InputError(
                f"The classifier {name} needs predict_proba, and sample_weight in its fit. Use "
                "one that has both, such as LogisticRegression or HistGradientBoostingClassifier."
            )
        return cls(name, estimator)

    def own_settings(self) -> dict[str, Any]:
        given = self.estimator.get_params().items()
        return plain_values({k: v if np.isscalar(v) or v is None else repr(v) for k, v in given})

    def configure(self, settings: Any) -> None:
        self.estimator.set_params(**settings)

    def fit(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Predictor:
        from sklearn.base import clone

        likely = targets > _LEAST_TARGET * targets.max(axis=1, keepdims=True)
        rows, classes = np.nonzero(likely & (weights > 0)[:, None])
        seen, numbers = np.unique(classes, return_inverse=True)
        estimator = clone(self.estimator)
        open_seeds = (k for k, v in estimator.get_params().items() if v is None)
        estimator.set_params(**{k: 0 for k in open_seeds if k.endswith("random_state")})
        shares = {_weight_argument(estimator): targets[rows, classes] * weights[rows]}
        fitted = estimator.fit(X[rows], numbers, **shares) if len(seen) > 1 else None
        return OutsidePredictor(fitted, seen, targets.shape[1])


def _weight_argument(estimator: Any) -> str:
    """What `fit` calls the rows' weights, if it takes any. A pipeline's go to its last step."""
    if steps := getattr(estimator, "steps", None):
        inner = _weight_argument(steps[-1][1])
        return inner and f"{steps[-1][0]}__{inner}"
    if hasattr(estimator, "refit"):  # A search hands them on.
        return _weight_argument(estimator.estimator)
    return "sample_weight" * ("sample_weight" in inspect.signature(estimator.fit).parameters)

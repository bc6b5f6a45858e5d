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

_LEAST_TARGET = 0.05  # A class below this share of its row's largest target would only cost time.
_SMOOTHING = 1e-3  # This keeps the logit of a probability of zero finite.
NOT_STORED = (
    "The run has the labels and the report, but no classifier. A scikit-learn classifier could be "
    "saved only as a pickle, which is unsafe to load. To predict, keep the fitted object in "
    "Python, or fit with --method trees."
)


@dataclass(eq=False)
class OutsidePredictor(Predictor):
    """A fitted classifier of the classes `seen`. With only one of them, `estimator` is None."""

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
    """A classifier that is given row i once for each class k, weighted by the target Q_ik."""

    estimator: Any

    predictor: ClassVar[type[Predictor]] = OutsidePredictor

    @classmethod
    def names(cls) -> Sequence[str]:
        return []

    @classmethod
    def named(cls, method: Any) -> Self | None:
        """Return the learner for a classifier, its class, or a `module:object` for either."""
        name, method = describe(method), import_object(method) if is_reference(method) else method
        if not (hasattr(method, "fit") and hasattr(method, "get_params")):
            return None
        from sklearn.base import clone

        estimator = method() if isinstance(method, type) else clone(method)
        if not (hasattr(estimator, "predict_proba") and _weight_argument(estimator)):
            raise InputError(
                f"The classifier {name} needs predict_proba, and sample_weight in its fit. Use "
                "one that has both, such as LogisticRegression or HistGradientBoostingClassifier."
            )
        return cls(name, estimator)

    def settings(self) -> dict[str, Any]:
        params = self.estimator.get_params().items()
        return plain_values({k: v if np.isscalar(v) or v is None else repr(v) for k, v in params})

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
    """Return the argument of `fit` for the rows' weights, or "" if it has none."""
    if steps := getattr(estimator, "steps", None):  # A pipeline's weights go to its last step.
        inner = _weight_argument(steps[-1][1])
        return inner and f"{steps[-1][0]}__{inner}"
    if hasattr(estimator, "refit"):  # A parameter search hands them on.
        return _weight_argument(estimator.estimator)
    return "sample_weight" * ("sample_weight" in inspect.signature(estimator.fit).parameters)

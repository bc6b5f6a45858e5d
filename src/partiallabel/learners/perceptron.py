"""A trained network of at most one hidden layer. It runs in NumPy, so `predict` needs no torch."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from partiallabel.learners.base import Predictor
from partiallabel.support.install import require_torch
from partiallabel.support.state import Arrays


@dataclass(eq=False)
class Perceptron(Predictor):
    """A `Network` of the kind `mlp`, whose state dictionary is `weights`."""

    weights: Arrays

    def _layer(self, name: str, values: Any) -> Any:
        return values @ self.weights[f"{name}.weight"].T + self.weights[f"{name}.bias"]

    def _features(self, X: Any) -> Any:
        return np.maximum(self._layer("encoder.0", X), 0) if "encoder.0.bias" in self.weights else X

    def trace(self, X: Any) -> Any:
        return self._layer("classifier", self._features(X))

    def logits(self, X: np.ndarray) -> np.ndarray:
        # In single precision, a row's last digits would depend on its place in the batch.
        return self.trace(X.astype(float)).astype(np.float32)

    def embed(self, X: np.ndarray) -> np.ndarray:
        X = X.astype(float)
        if "projector.0.bias" not in self.weights:
            return self._features(X)
        hidden = np.maximum(self._layer("projector.0", self._features(X)), 0)
        return self._layer("projector.2", hidden)

    def state(self) -> tuple[dict[str, Any], Arrays]:
        return {"kind": "mlp"}, self.weights

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: Arrays, encoder: Any) -> Predictor:
        """Rebuild any stored network. Only one of another kind than `mlp` imports torch."""
        if settings["kind"] == "mlp":
            return cls(arrays)
        require_torch("This run's network")
        from partiallabel.learners.network_predictor import NetworkPredictor

        return NetworkPredictor.restore(settings, arrays, encoder)

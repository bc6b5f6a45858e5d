"""Row-wise functions such as softmax. Importing SciPy's takes longer than `resolve` runs."""

from typing import Any

import numpy as np


def softmax(scores: Any) -> Any:
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def unit_length(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)


def squared_distances(rows: Any, others: np.ndarray) -> Any:
    lengths = (rows * rows).sum(axis=1, keepdims=True) + np.einsum("ij,ij->i", others, others)
    return np.maximum(lengths - 2 * (rows @ others.T), 0)

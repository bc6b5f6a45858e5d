"""Extremely randomised trees (Geurts, Ernst and Wehenkel 2006) inside EM.

The trees regress on the rows' distributions, and a row's belief in each round is the mean of the
trees whose bootstrap sample lacks it. A threshold is drawn at random, and a leaf is the mean of at
least five rows, so no row is stored.
"""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from partiallabel.learners.base import Learner, Predictor
from partiallabel.learners.em import TagTargets
from partiallabel.support.chunks import look_up
from partiallabel.support.fields import whole
from partiallabel.support.limits import FEWEST_ALIKE
from partiallabel.support.machine import threads

# These bound the time of a fit and the size of a forest, whose leaves hold a value for each class.
_MOST_ROWS, _MOST_CELLS, _FEWEST_ROWS = 20_000, 400_000, 1000
_MOST_TRIED = 48  # Features that a split tries, which bounds the time on wide tables.
_DEEPEST = 24  # Splits above a leaf. Prediction takes a step for each.
_TAG_ROUNDS = 2  # Rounds of EM for tags. A tree with many outputs is slow to grow.
_SMOOTHING = 0.01  # This keeps the logit finite for a class that none of a row's leaves holds.


@dataclass(eq=False)
class Forest(Predictor):
    """The nodes of all trees. Node i goes on to `children[2 i + (x[feature] > threshold)]`.

    The leaves come first, lead to themselves, and have a row of `values` each. With `of_tags`, the
    logits are log-odds.
    """

    roots: np.ndarray
    feature: np.ndarray
    threshold: np.ndarray
    children: np.ndarray
    values: np.ndarray
    depth: int
    of_tags: bool = False

    @staticmethod
    def of(trees: Sequence[Any]) -> "Forest":
        """Join scikit-learn's `Tree` objects into one forest."""
        sizes = [tree.node_count for tree in trees]
        roots = np.cumsum([0, *sizes[:-1]])
        feature, threshold, left, right, values = (
            np.concatenate([getattr(tree, name) for tree in trees])
            for name in ("feature", "threshold", "children_left", "children_right", "value")
        )
        leaf, children = left < 0, np.stack([left, right], 1) + np.repeat(roots, sizes)[:, None]
        children[leaf] = np.flatnonzero(leaf)[:, None]
        order = np.argsort(~leaf, kind="stable")
        place = np.argsort(order).astype(np.int32)
        return Forest(
            place[roots],
            feature.clip(min=0)[order].astype(np.int32),
            threshold[order].astype(np.float32),
            place[children[order]].ravel(),
            values[leaf, :, 0].astype(np.float16),
            max(int(tree.max_depth) for tree in trees),
        )

    @property
    def cells_per_row(self) -> int:
        return len(self.roots) * self.values.shape[1]

    def logits(self, X: Any) -> Any:
        node = (X[:, :1] * 0).astype(np.int32) + self.roots
        for _ in range(self.depth):
            value = np.take_along_axis(X, look_up(self.feature, node), axis=1)
            right = (value > look_up(self.threshold, node)).astype(np.int32)
            node = look_up(self.children, node + node + right)
        means = look_up(self.values, node).astype(np.float32).mean(axis=1)
        return _log_odds(means) if self.of_tags else np.log(means + _SMOOTHING)


def _log_odds(means: Any) -> Any:
    return np.log((means + _SMOOTHING) / (1 + _SMOOTHING - means))


def _most_rows(classes: int) -> int:
    return min(_MOST_ROWS, _MOST_CELLS // classes + _FEWEST_ROWS)


@dataclass
class Trees(Learner):
    """A forest on at most 20,000 labelled rows.

    Attributes
    ----------
    trees
        The number of trees in the final forest. A round of EM grows half as many.
    """

    trees: int = whole(48, 2, 2000)

    predictor: ClassVar[type[Predictor]] = Forest
    rounds: ClassVar[int] = 3

    def fit_labels(
        self, X: np.ndarray, evidence: np.ndarray, labelled: np.ndarray, weights: np.ndarray
    ) -> Predictor:
        kept = labelled & (labelled.cumsum() <= _most_rows(evidence.shape[1]))
        return super().fit_labels(X, evidence, kept, weights)

    def fit_tags(self, X: np.ndarray, evidence: np.ndarray, weights: np.ndarray) -> Predictor:
        X, evidence, weights = (a[: _most_rows(evidence.shape[1])] for a in (X, evidence, weights))
        step = TagTargets(evidence, weights)
        for _ in range(_TAG_ROUNDS):
            step.update(_log_odds(self._out_of_bag(X, step.targets, weights)))
        return replace(self.fit(X, step.targets, weights), of_tags=True)

    def _grown(self, X: np.ndarray, targets: np.ndarray, counts: np.ndarray) -> list[Any]:
        """Grow a tree for each row of `counts`, which holds the training rows' weights in it.

        scikit-learn's own forest spends longer on checks than a small tree takes to grow.
        """
        from sklearn import config_context
        from sklearn.tree import ExtraTreeRegressor

        def grow(seed: int, sample: np.ndarray) -> Any:
            tree = ExtraTreeRegressor(
                max_depth=_DEEPEST,
                min_samples_leaf=FEWEST_ALIKE,
                max_features=min(X.shape[1], _MOST_TRIED),
                random_state=np.random.RandomState(np.random.PCG64(seed)),  # It is quick to seed.
            )
            with config_context(assume_finite=True, skip_parameter_validation=True):
                return tree.fit(columns, goals, sample, check_input=False).tree_

        columns, goals = np.asfortranarray(X, np.float32), targets.astype(float)
        with ThreadPoolExecutor(threads()) as pool:
            return list(pool.map(grow, _draws(targets).integers(2**32, size=len(counts)), counts))

    def fit(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Forest:
        return Forest.of(self._grown(X, targets, np.tile(weights.astype(float), (self.trees, 1))))

    def believe(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.log(self._out_of_bag(X, targets, weights) + _SMOOTHING)

    def _out_of_bag(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return each row's mean prediction by the trees that did not train on it."""
        samples = _draws(targets).multinomial(len(X), np.full(len(X), 1 / len(X)), self.trees // 2)
        sums = np.tile(np.average(targets, axis=0, weights=weights), (len(X), 1))
        counts, samples = np.ones((len(X), 1), np.float32), samples * weights
        for tree, out in zip(self._grown(X, targets, samples), samples == 0, strict=True):
            sums[out] += tree.predict(X[out])[:, :, 0]
            counts[out] += 1
        return sums / counts


def _draws(targets: np.ndarray) -> np.random.Generator:
    """Return a generator seeded by the targets, so that each round of EM grows other trees."""
    return np.random.default_rng(int(1e4 * (targets**2).sum()))

"""Whether a column's values tell anything of the labels, by analysis of variance (Fisher 1925).

A row's target is its labels as a distribution over the classes. The tests count the degrees of
freedom of one class only, which errs on the side of finding nothing.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.labels import Labels

_MOST_ROWS = 20_000  # They show any association that is worth a feature.
_SIGNIFICANCE = 1e-3  # Strict, because a table has many columns.


@dataclass(frozen=True, eq=False)
class Targets:
    """A sample of the labelled `rows`, and their `shares` of each class.

    The methods take a value for each of those rows. Rows with equal values are a group.
    """

    rows: np.ndarray
    shares: csr_array

    @staticmethod
    def of(labels: Labels, among: np.ndarray | bool = True) -> "Targets":
        labelled = np.flatnonzero((labels.sizes > 0) & among)
        rows = np.sort(np.random.default_rng(0).permutation(labelled)[:_MOST_ROWS])
        weights = csr_array(labels.counts() if labels.votes else labels.candidates)[rows] * 1.0
        return Targets(rows, csr_array(weights / np.maximum(weights.sum(axis=1), 1e-9)[:, None]))

    def _groups(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
        """Each row's group, and the groups' sizes and mean targets, in the order of the values."""
        _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
        averaging = csr_array((1 / sizes[group], (group, np.arange(len(group)))))
        return group, sizes, averaging @ self.shares

    def _residual(self, values: np.ndarray) -> tuple[float, int]:
        """The sum of squares within the groups, and its degrees of freedom."""
        _, sizes, means = self._groups(values)
        within = (self.shares**2).sum() - sizes @ (means**2).sum(axis=1)
        return max(float(within), 1e-6), len(values) - len(sizes)

    def differ_by(self, values: np.ndarray, beyond: np.ndarray | None = None) -> bool:
        """The F test of the groups against the coarser groups `beyond`, by default a single one."""
        from scipy.special import fdtrc

        if not len(values):
            return False
        fine, fine_freedom = self._residual(values)
        coarse, coarse_freedom = self._residual(np.zeros(len(values)) if beyond is None else beyond)
        if not (fine_freedom and (added := coarse_freedom - fine_freedom)):
            return False
        ratio = (coarse - fine) / added / (fine / fine_freedom)
        return bool(fdtrc(added, fine_freedom, ratio) < _SIGNIFICANCE)

    def roughness(self, values: np.ndarray) -> float:
        """How much neighbouring groups differ, relative to any two (von Neumann 1941).

        With means m and sizes n, it is the mean of |mᵢ₊₁ − mᵢ|² / (1/nᵢ + 1/nᵢ₊₁) over the mean
        square between the groups, each less the mean square within them. It is near 1 where the
        order of the values means nothing, and near 0 where the targets change smoothly.
        """
        _, sizes, means = self._groups(values)
        within, freedom = self._residual(values)
        between = (self._residual(np.zeros(len(values)))[0] - within) / (len(sizes) - 1)
        steps = ((means[1:] - means[:-1]) ** 2).sum(axis=1) / (1 / sizes[1:] + 1 / sizes[:-1])
        return float((steps.mean() - within / freedom) / (between - within / freedom))

    def errors(self, values: np.ndarray) -> int:
        """In how many rows the commonest class of the row's group is not among the row's best."""
        group, _, means = self._groups(values)
        given = self.shares[np.arange(len(group)), means.argmax(axis=1)[group]]
        return int((given < self.shares.max(axis=1).toarray().ravel()).sum())

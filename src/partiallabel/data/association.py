"""Whether a column's values tell anything of the labels, by analysis of variance (Fisher 1925).

A row's target is its labels as a distribution over the classes. The tests count the degrees of
freedom of one class only, which errs on the side of finding nothing.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.labels import Labels

_MOST_ROWS = 20_000  # This many rows show any association that is worth a feature.
_SIGNIFICANCE = 1e-3  # The level is strict, because a table has many columns.


def shares_of(labels: Labels, rows: np.ndarray) -> csr_array:
    """Return each class's share of the labels of these rows. A row of -1 has no labels."""
    counts = labels.take(rows, [""] * len(rows)).counts()
    return csr_array(counts.multiply(1 / counts.sum(axis=1).clip(1e-9)[:, None]))


@dataclass(frozen=True, eq=False)
class Targets:
    """A sample of the labelled `rows`, and their `shares` of each class.

    The methods take a value for each of those rows. Rows with equal values are a group.
    """

    rows: np.ndarray
    shares: csr_array

    @staticmethod
    def of(labels: Labels, among: np.ndarray | bool = True) -> "Targets":
        """Return a sample of the labelled rows, out of those where `among` is true."""
        labelled = np.flatnonzero((labels.sizes > 0) & among)
        rows = np.sort(np.random.default_rng(0).permutation(labelled)[:_MOST_ROWS])
        return Targets(rows, shares_of(labels, rows))

    def _groups(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
        """Return each row's group, and the groups' sizes and mean targets, ordered by value."""
        _, group, sizes = np.unique(values, return_inverse=True, return_counts=True)
        averaging = csr_array((1 / sizes[group], (group, np.arange(len(group)))))
        return group, sizes, averaging @ self.shares

    def _residual(self, values: np.ndarray) -> tuple[float, int]:
        """Return the sum of squares within the groups, and its degrees of freedom."""
        _, sizes, means = self._groups(values)
        within = (self.shares**2).sum() - sizes @ (means**2).sum(axis=1)
        return max(float(within), 1e-6), len(values) - len(sizes)

    def differ_by(self, values: np.ndarray, beyond: np.ndarray | None = None) -> bool:
        """Return whether the groups' targets differ, by an F test.

        With `beyond`, they must differ by more than those coarser groups explain.
        """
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
        """Return how much neighbouring groups differ, relative to any two (von Neumann 1941).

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
        """Count the rows whose likeliest classes do not include the commonest of their group."""
        group, _, means = self._groups(values)
        group_class_share = self.shares[np.arange(len(group)), means.argmax(axis=1)[group]]
        return int((group_class_share < self.shares.max(axis=1).toarray().ravel()).sum())

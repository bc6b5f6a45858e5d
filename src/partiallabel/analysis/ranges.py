"""How many labels are right where nobody has checked: a range, as wide as real votes have needed.

Votes cannot show a mistake that all annotators share, so real accuracies tend to lie below the mean
confidence c. They lie further below where annotators agree closely, since agreement raises c
whether or not it is deserved. With α Krippendorff's alpha, and n rows, the range is

    c − (a + b α) √(1 − c)  ±  z √((1 − c) (s² + c / n))

`benchmarks/vote_kinds.py` fits a, b and s to the real sets by maximum likelihood, with Student's t
for the errors, and tests the range on families of sets that were left out.
"""

from typing import NamedTuple

import numpy as np

from partiallabel.analysis.reliability import has_second_vote, krippendorff_alpha
from partiallabel.analysis.rows import is_decided, is_excluded
from partiallabel.inference.resolution import Resolution

WEIGHTS = 0.07, 0.18, 0.21  # a, b and s.
FREEDOM, _Z = 3, 2.1  # Student's t with these degrees of freedom lies within ±z 87% of the time.


class Shape(NamedTuple):
    """What the range depends on: the mean confidence c, the number of rows n, and α."""

    confidence: float
    rows: int
    alpha: float

    def centre_and_scale(self, weights: tuple[float, float, float]) -> tuple[float, float]:
        (c, n, alpha), (a, b, s) = self, weights
        return c - (a + b * alpha) * (1 - c) ** 0.5, ((1 - c) * (s**2 + c / n)) ** 0.5

    def bounds(self, weights: tuple[float, float, float] = WEIGHTS) -> tuple[float, float]:
        centre, scale = self.centre_and_scale(weights)
        return max(centre - _Z * scale, 0), min(centre + _Z * scale, 1)


def shape_of(resolution: Resolution) -> Shape | None:
    """Describe the rows that no person decided. Return None unless some row has two votes."""
    labels, rows = resolution.labels, ~is_decided(resolution)
    if not (labels.votes and rows.any() and has_second_vote(labels).any()):
        return None
    confidence = min(float(resolution.confidence[rows].mean(dtype=float)), 1)
    alpha = np.nan_to_num(krippendorff_alpha(labels).value, nan=1)
    return Shape(confidence, int(rows.sum()), max(float(alpha), 0))


def accuracy_range(resolution: Resolution) -> tuple[float, float] | None:
    """Return the range for all labels, of which those that a person decided count as right."""
    if not (shape := shape_of(resolution)):
        return None
    share = shape.rows / (~is_excluded(resolution)).sum()
    low, high = (float(1 - share * (1 - bound)) for bound in shape.bounds())
    return low, high

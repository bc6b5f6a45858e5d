"""Standardising features."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from partiallabel.support.limits import FEWEST_ALIKE

# A scaled feature is clipped here, so that one wild value cannot decide a row.
_MOST_DEVIATIONS = 8


@dataclass(frozen=True, eq=False)
class Scaler:
    """The map from x to weight · clip((x − centre) / spread, −8, 8), and to 0 if x is missing.

    `centre` and `spread` are a feature's mean and standard deviation, after clipping it to
    [a − 2(b − a), b + 2(b − a)], where a and b are its 1st and 99th percentiles. If only a few rows
    differ from the rest, they could be worked out from these two, which are then rounded.

    A block of d features, such as an embedding, has a variance in proportion to √d. With d it would
    drown the numbers beside it, and with 1 they would drown it.
    """

    centre: np.ndarray
    spread: np.ndarray
    weight: np.ndarray | None = None

    @staticmethod
    def fit(sample: np.ndarray, block_widths: list[int]) -> "Scaler":
        centre, spread = np.array([_moments(values) for values in sample.T]).T
        weight = np.repeat(block_widths, block_widths) ** -0.25
        return Scaler(centre, spread, (weight / np.sqrt(np.mean(weight**2))).astype(np.float32))

    def take(self, features: np.ndarray) -> "Scaler":
        return Scaler(*(values[features] for values in vars(self).values()))

    def __call__(self, features: Any) -> Any:
        with np.errstate(over="ignore"):
            scaled = ((features - self.centre) / self.spread).astype(np.float32)
        scaled = np.where(
            np.isnan(scaled), np.float32(0), scaled.clip(-_MOST_DEVIATIONS, _MOST_DEVIATIONS)
        )
        return scaled if self.weight is None else scaled * self.weight


def _moments(values: np.ndarray) -> tuple[float, float]:
    """Return a feature's centre and spread, as `Scaler` describes them."""
    if not len(values := np.sort(values[~np.isnan(values)]).astype(np.float64)):
        return 0.0, 1.0
    # One wild value must not flatten the rest of its column.
    low, middle, high = np.quantile(values, [0.01, 0.5, 0.99], method="nearest")
    if high > low:
        with np.errstate(over="ignore"):
            values = values.clip(low - 2 * (high - low), high + 2 * (high - low))
    unit = np.abs(values).max() or 1.0  # Squares of huge values would overflow.
    centre = (values / unit).mean() * unit
    spread = (values / unit).std() * unit if values[-1] > values[0] else unit
    if (values != middle).sum() < FEWEST_ALIKE:
        spread = 10 ** np.floor(np.log10(spread))
        centre = np.round(centre / spread) * spread
    return centre, spread

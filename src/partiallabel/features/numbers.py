"""Numbers, and vectors of them."""

import re
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from partiallabel.data.association import Targets
from partiallabel.data.cells import cell_text
from partiallabel.data.table import Columns
from partiallabel.data.units import YES_OR_NO, conversion
from partiallabel.encoders.extraction import Extractor
from partiallabel.errors import InputError
from partiallabel.features.base import FEWEST_TO_COMPARE, Featuriser
from partiallabel.features.categories import Categories
from partiallabel.support.limits import FEWEST_ALIKE
from partiallabel.support.settings import Request

_SAMPLE = 5000  # So many rows show a column's shape, and more would only take longer.
_ELEMENT = re.compile(r"\[\d+\]\Z")
_LONG_TAIL = 2.0  # A long tail is more skewed than an exponential distribution, which has 2.
# These quantiles bound the middle of a column, which a rare class leaves alone.
_MIDDLE = (0.15, 0.85)
_LOPSIDED = 0.2  # This is half of an exponential distribution's Bowley skewness at `_MIDDLE`.
# The 85th percentile of a wide column's sizes is so many medians. A normal one has 2.1.
_WIDE = 4.0
_THINNING = 4.0  # A long tail's largest excess is at least so many times its median one.
_SCALE_QUANTILES = (0.02, 0.1, 0.5, 0.9)  # The scales that are tried span a column's sizes.
_FEWEST_CODES = 6  # Any learner tells fewer values apart as a number.
_ROUGH = 0.5  # This lies halfway between the `Targets.roughness` of a quantity and that of a code.
# The outer two quantiles bound a column's usual range, and the deciles give its shape.
_QUANTILES = np.array([0.005, *np.arange(1, 10) / 10, 0.995])
# Units differ by at least this factor. The closest, miles and kilometres, have 1.6.
_OTHER_UNIT = 1.5
# Deciles of the same shape are off by less than this share of their range. Those of twenty normal
# values are off by about 0.09.
_SAME_SHAPE = 0.15


def whole_name(name: str) -> str:
    """Return the name of the vector for one of its elements, and any other name as it is."""
    return _ELEMENT.sub("", name)


def _tamed(values: Any, scale: Any) -> Any:
    """Return sign(x) · log(1 + |x| / scale), which is linear near zero and a logarithm far off."""
    return np.sign(values) * np.log(1 + abs(values) / scale)


def _skewness(values: np.ndarray) -> float:
    centred = (values - values.mean()) / (np.ptp(values) or 1)
    return float(abs((centred**3).mean()) / ((centred**2).mean() ** 1.5 + 1e-300))


def _is_long_throughout(values: np.ndarray) -> bool:
    """Return whether the middle of the values is lopsided too, or spans very different sizes.

    If it is neither, the tail is a few rows that stand apart, such as those of a rare class. A
    logarithm would then raise the noise of the other rows to the size of that signal.
    """
    middle, low, high = np.quantile(values, [0.5, *_MIDDLE])
    usual, _, large = np.quantile(abs(values), [0.5, *_MIDDLE])
    least = _LOPSIDED + len(values) ** -0.5  # The second term is one standard error.
    return bool(abs(high + low - 2 * middle) > least * (high - low) or large > _WIDE * usual)


def _thins_out(sizes: np.ndarray) -> bool:
    """Return whether most outliers lie near the other rows. A rare class lies far out together."""
    low, high = np.quantile(sizes, _MIDDLE)
    excess = sizes[sizes > 2 * high - low] - (2 * high - low)
    return len(excess) >= FEWEST_ALIKE and bool(excess.max() > _THINNING * np.median(excess))


def _taming_scale(values: np.ndarray) -> float:
    """Return the power of ten that leaves a long-tailed column least skewed, or else 0."""
    values = values[~np.isnan(values)].astype(np.float64)
    sizes = abs(values[values != 0])
    with np.errstate(all="ignore"):
        if len(np.unique(sizes)) < FEWEST_ALIKE or not _skewness(values) > _LONG_TAIL:
            return 0.0
        if not (_is_long_throughout(values[values != 0]) or _thins_out(sizes)):
            return 0.0
        scales = np.unique(10 ** np.log10(np.quantile(sizes, _SCALE_QUANTILES)).round())
        skewness, scale = min((_skewness(_tamed(values, scale)), scale) for scale in scales)
        return float(scale) if skewness < _skewness(values) / 2 else 0.0


def _quantiles(values: np.ndarray) -> np.ndarray:
    """Return a column's `_QUANTILES`, or NaN if it only rises or falls and new rows lie beyond."""
    values = values[~np.isnan(values)].astype(np.float64)
    with np.errstate(all="ignore"):
        steps = np.diff(values)
        is_monotonic = (
            len(np.unique(values)) > FEWEST_TO_COMPARE and not steps.min() < 0 < steps.max()
        )
        return (
            _QUANTILES * np.nan
            if is_monotonic or not len(values)
            else np.quantile(values, _QUANTILES)
        )


def _other_scale(values: np.ndarray, usual: np.ndarray, unit_in_doubt: bool) -> float:
    """Return the factor that seems to lie between the `usual` quantiles and new values, or 0.

    Most values must be outside the usual range. That may be drift, so their deciles must also be
    the usual ones times the factor, unless only one of the two files names a unit.
    """
    values = values[~np.isnan(values)]
    if 2 * ((values < usual[0]) | (values > usual[-1])).sum() <= len(values):
        return 0.0
    deciles, usual = np.quantile(values, _QUANTILES[1:-1]), usual[1:-1]
    with np.errstate(all="ignore"):
        factor = abs(deciles).sum() / abs(usual).sum()
        same_shape = abs(deciles / factor - usual).mean() < _SAME_SHAPE * np.ptp(usual)
        is_other_unit = np.log(_OTHER_UNIT) < abs(np.log(factor)) < np.inf
    has_evidence = unit_in_doubt or (same_shape and len(values) >= FEWEST_TO_COMPARE)
    return float(factor) if is_other_unit and has_evidence else 0.0


def _are_codes(values: np.ndarray, targets: Targets) -> bool:
    """Return whether whole numbers repeat, and tell of the labels regardless of their order."""
    if (np.nan_to_num(values) % 1).any():
        return False
    count = len(np.unique(values))
    return (
        _FEWEST_CODES <= count <= len(values) / FEWEST_ALIKE
        and targets.differ_by(values)
        and targets.roughness(values) > _ROUGH
    )


@dataclass
class Numbers(Featuriser):
    """Each number, `_tamed` if it is skewed, then a flag for each of `gaps`, then the `codes`.

    Attributes
    ----------
    gaps
        The columns that had missing values.
    scales
        For each skewed column, the scale that `_tamed` takes.
    units
        For each column whose cells named a unit, that unit. New rows are converted to it.
    quantiles
        Each column's `_QUANTILES`, with which new rows are compared. No export has them.
    codes
        The featuriser of the columns that are also categories, such as postal codes.
    """

    gaps: list[str]
    scales: dict[str, float] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    quantiles: np.ndarray | None = None
    codes: Categories | None = None

    makes: ClassVar[str] = "standardised, on a log scale if skewed, with missing values marked"

    @classmethod
    def fit(cls, columns: Columns, request: Request, extractor: Extractor) -> Self:
        gaps = np.array(columns.names)[np.isnan(columns.values.min(axis=0))].tolist()
        sample = Columns(columns.names, columns.values[:: len(columns.values) // _SAMPLE + 1])
        scales = {n: _taming_scale(values) for n, values in sample.items() if n == whole_name(n)}
        scales = {name: scale for name, scale in scales.items() if scale}
        none = _QUANTILES * np.nan  # A vector's elements have no unit.
        quantiles = [_quantiles(v) if n == whole_name(n) else none for n, v in sample.items()]
        return cls(list(columns.names), gaps, scales, dict(columns.notation), np.array(quantiles))

    def informed(self, columns: Columns, targets: Targets) -> Self:
        bare = ((n, v) for n, v in columns.items() if n == whole_name(n) and n not in self.units)
        names = [name for name, values in bare if _are_codes(values, targets)]
        return replace(self, codes=Categories.of(self._as_text(columns, names))) if names else self

    def _as_text(self, columns: Columns, names: list[str]) -> Columns:
        numbers, places = np.unique(columns.values[:, self._places(names)], return_inverse=True)
        texts = np.array(list(map(cell_text, numbers.tolist())), object)
        return Columns(tuple(names), texts[places.reshape(-1, len(names))])

    def _converted(self, columns: Columns) -> Columns:
        """Return the columns converted to the `units` of the fit."""
        factors = np.ones(len(self.names))
        for index, name in enumerate(self.names):
            if (unit := columns.notation.get(name)) and (usual := self.units.get(name)):
                if (factor := conversion(unit, usual)) is None:
                    raise InputError(
                        f"{name!r} is in {unit!r}, and the model was fitted on {usual!r}. Convert "
                        f"the column to {usual!r}."
                    )
                factors[index] = factor
        return (
            columns if (factors == 1).all() else replace(columns, values=columns.values * factors)
        )

    def check(self, columns: Columns) -> None:
        """Refuse a column that seems to be in another unit, or whose codes have changed."""
        # In a few rows, only a unit that is named can be evidence.
        too_few = len(columns.values) < FEWEST_TO_COMPARE and not (columns.notation or self.units)
        if self.quantiles is None or too_few:
            return
        converted = self._converted(columns).values.T
        for name, values, usual in zip(self.names, converted, self.quantiles, strict=True):
            if np.isnan(usual[0]) or (self.codes and name in self.codes.names):
                continue
            unit = columns.notation.get(name, "")
            if unit == YES_OR_NO and not {usual[0], usual[-1]} <= {0, 1}:
                raise InputError(
                    f"{name!r} has yes or no, but the model was trained on numbers other than 0 "
                    "and 1. Write the column as it was in the training data."
                )
            if factor := _other_scale(values, usual, bool(unit) != (name in self.units)):
                raise InputError(
                    f"The numbers in {name!r} are about {factor:.3g} times those in the training "
                    f"data, which ranged from {usual[0]:.4g} to "
                    f"{usual[-1]:.4g}{self.units.get(name, '')}. If the unit has changed, convert "
                    "them back. If they are right, fit again with such rows, or without the column "
                    f"(--ignore {name!r})."
                )
        if self.codes:
            self.codes.check(self._as_text(columns, self.codes.names))

    def _places(self, names: Any) -> list[int]:
        place = {name: index for index, name in enumerate(self.names)}
        return [place[name] for name in names]

    def encode(self, columns: Columns, extractor: Extractor) -> np.ndarray:
        parts = [values := self._converted(columns).values]
        if self.gaps:
            parts.append(np.isnan(values[:, self._places(self.gaps)]))
        if self.codes:
            parts.append(self.codes.encode(self._as_text(columns, self.codes.names), extractor))
        return np.hstack(parts) if parts[1:] else values

    def expand(self, encoded: Any) -> Any:
        if self.scales:
            encoded, skewed = encoded.astype(np.float64) * 1.0, self._places(self.scales)
            encoded[:, skewed] = _tamed(encoded[:, skewed], np.array(list(self.scales.values())))
        if self.codes:
            start = len(self.names) + len(self.gaps)
            parts = [encoded[:, :start], self.codes.expand(encoded[:, start:])]
            return np.concatenate(parts, axis=1)
        return encoded

    def block_widths(self, width: int) -> list[int]:
        codes = self.codes.block_widths(width) if self.codes else []
        return [*Counter(map(whole_name, self.names)).values(), *[1] * len(self.gaps), *codes]

    def inputs(self) -> list[dict[str, Any]]:
        units = {name: {"unit": unit} for name, unit in self.units.items()}
        return [
            *({"column": n, "holds": "the number, or NaN"} | units.get(n, {}) for n in self.names),
            *({"column": name, "holds": "1 if missing, else 0"} for name in self.gaps),
            *(self.codes.inputs() if self.codes else ()),
        ]

    def summary(self) -> dict[str, str]:
        gaps, widths = set(map(whole_name, self.gaps)), Counter(map(whole_name, self.names))
        return {
            name: (f"a vector of {width}" if width > 1 else "standardised")
            + ", on a log scale" * (name in self.scales)
            + ", with missing values marked" * (name in gaps)
            + ", and also as a category" * bool(self.codes and name in self.codes.names)
            for name, width in widths.items()
        }

    @staticmethod
    def shown(name: str, value: Any) -> str:
        """Format a number with the fewest digits that give it in the precision it was read in."""
        if (number := float(value)) != number:
            return f"{name}:"
        if number.is_integer() and abs(number) < 1e16:
            return f"{name}: {int(number)}"
        # A column in single precision may have been widened beside others.
        single = abs(number) < 1e38 and float(np.float32(number)) == number
        short = np.float32(number) if single and len(repr(number)) > 15 else value
        plain = 1e-9 < abs(number) < 1e16
        return f"{name}: {np.format_float_positional(short, trim='-') if plain else str(short)}"

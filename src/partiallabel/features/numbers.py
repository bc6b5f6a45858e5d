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

_SAMPLE = 5000
_ELEMENT = re.compile(r"\[\d+\]\Z")
_LONG_TAIL = 2.0  # The skewness of an exponential distribution.
_LOPSIDED = 0.2  # Bowley's skewness at the 15th percentiles: half an exponential distribution's.
_WIDE = 4.0  # The 85th percentile of the sizes over their median. A normal distribution has 2.1.
_THINNING = 4.0  # A long tail's largest excess over its median one, at the least.
_FEWEST_CODES = 6  # Any learner tells fewer values apart as a number.
_ROUGH = 0.5  # Halfway between the `Targets.roughness` of a quantity and that of a code.
_QUANTILES = np.array([0.005, *np.arange(1, 10) / 10, 0.995])  # The usual range, and the deciles.
_OTHER_UNIT = 1.5  # The least factor. Miles and kilometres, the closest usual pair, have 1.6.
_SAME_SHAPE = 0.15  # Of the deciles' range. Those of twenty normal values are off by about 0.09.


def whole_name(name: str) -> str:
    """That of the vector, for one of its elements."""
    return _ELEMENT.sub("", name)


def tamed(values: Any, scale: Any) -> Any:
    """sign(x) · log(1 + |x| / scale): linear near zero, and a logarithm far from it."""
    return np.sign(values) * np.log(1 + abs(values) / scale)


def _skewness(values: np.ndarray) -> float:
    centred = (values - values.mean()) / (np.ptp(values) or 1)
    return float(abs((centred**3).mean()) / ((centred**2).mean() ** 1.5 + 1e-300))


def _is_long_throughout(values: np.ndarray) -> bool:
    """Whether the middle of the values is lopsided too, or spans sizes that are far apart.

    If it is neither, the tail is a few rows that stand apart, such as those of a rare class. A
    logarithm would then raise the noise of the other rows to the size of that signal.
    """
    low, middle, high = np.quantile(values, [0.15, 0.5, 0.85])
    usual, large = np.quantile(abs(values), [0.5, 0.85])
    least = _LOPSIDED + len(values) ** -0.5  # With one standard error.
    return bool(abs(high + low - 2 * middle) > least * (high - low) or large > _WIDE * usual)


def _thins_out(sizes: np.ndarray) -> bool:
    """Whether most outliers lie near the other rows. Those of a rare class lie far out together."""
    low, high = np.quantile(sizes, [0.15, 0.85])
    excess = sizes[sizes > 2 * high - low] - (2 * high - low)
    return len(excess) >= FEWEST_ALIKE and bool(excess.max() > _THINNING * np.median(excess))


def _taming_scale(values: np.ndarray) -> float:
    """The power of ten that leaves a column with a long tail least skewed, or 0 for another."""
    values = values[~np.isnan(values)].astype(np.float64)
    sizes = abs(values[values != 0])
    with np.errstate(all="ignore"):
        if len(np.unique(sizes)) < FEWEST_ALIKE or not _skewness(values) > _LONG_TAIL:
            return 0.0
        if not (_is_long_throughout(values[values != 0]) or _thins_out(sizes)):
            return 0.0
        scales = np.unique(10 ** np.log10(np.quantile(sizes, [0.02, 0.1, 0.5, 0.9])).round())
        skewness, scale = min((_skewness(tamed(values, scale)), scale) for scale in scales)
        return float(scale) if skewness < _skewness(values) / 2 else 0.0


def _quantiles(values: np.ndarray) -> np.ndarray:
    """NaN for a column that only rises or only falls, since new rows will lie beyond it."""
    values = values[~np.isnan(values)].astype(np.float64)
    with np.errstate(all="ignore"):
        steps = np.diff(values)
        counts = len(np.unique(values)) > FEWEST_TO_COMPARE and not steps.min() < 0 < steps.max()
        return _QUANTILES * np.nan if counts or not len(values) else np.quantile(values, _QUANTILES)


def _other_scale(values: np.ndarray, usual: np.ndarray, unit_in_doubt: bool) -> float:
    """The factor that seems to lie between the `usual` quantiles and new values, or 0.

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
        other = np.log(_OTHER_UNIT) < abs(np.log(factor)) < np.inf
    shown = unit_in_doubt or (same_shape and len(values) >= FEWEST_TO_COMPARE)
    return float(factor) if other and shown else 0.0


def _are_codes(values: np.ndarray, targets: Targets) -> bool:
    """Whether whole numbers repeat, and tell of the labels in a way that ignores their order."""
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
    """Each number, `tamed` if it is skewed, then a flag for each of `gaps`, then the `codes`.

    Attributes:
        gaps: The columns that had missing values.
        scales: Those of the skewed columns.
        units: Those that the cells named. Other units are converted to them.
        quantiles: (columns, 11), to compare new rows with. No export has them.
        codes: The columns that are also categories, such as postal codes.
    """

    gaps: list[str]
    scales: dict[str, float] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    quantiles: np.ndarray | None = None
    codes: Categories | None = None

    makes: ClassVar[str] = "standardised, on a log scale if skewed, with a flag for gaps"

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
        """In the `units` of the fit."""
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
        if self.quantiles is None:
            return
        converted = self._converted(columns).values.T
        for name, values, usual in zip(self.names, converted, self.quantiles, strict=True):
            if np.isnan(usual[0]) or (self.codes and name in self.codes.names):
                continue
            unit = columns.notation.get(name, "")
            if unit == YES_OR_NO and not {usual[0], usual[-1]} <= {0, 1}:
                raise InputError(
                    f"{name!r} has yes or no, and the model needs numbers. Give those."
                )
            if factor := _other_scale(values, usual, bool(unit) != (name in self.units)):
                raise InputError(
                    f"The numbers in {name!r} are about {factor:.3g} times those at the fit, which "
                    f"lay from {usual[0]:.4g} to {usual[-1]:.4g}{self.units.get(name, '')}. "
                    "Convert them to that unit. If they are right, fit again with such rows, or "
                    f"without the column (--ignore {name!r})."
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
            encoded[:, skewed] = tamed(encoded[:, skewed], np.array(list(self.scales.values())))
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
            + ", with a flag for gaps" * (name in gaps)
            + ", and as a code" * bool(self.codes and name in self.codes.names)
            for name, width in widths.items()
        }

    @staticmethod
    def shown(name: str, value: Any) -> str:
        """With the fewest digits that give the number, in the precision that it was read in."""
        if (number := float(value)) != number:
            return f"{name}:"
        if number.is_integer() and abs(number) < 1e16:
            return f"{name}: {int(number)}"
        # A column in single precision may have been widened beside others.
        single = abs(number) < 1e38 and float(np.float32(number)) == number
        short = np.float32(number) if single and len(repr(number)) > 15 else value
        plain = 1e-9 < abs(number) < 1e16
        return f"{name}: {np.format_float_positional(short, trim='-') if plain else str(short)}"

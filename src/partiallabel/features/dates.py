"""Dates and times of day."""

import re
import warnings
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np

from partiallabel.data.association import Targets
from partiallabel.data.table import Columns
from partiallabel.encoders.extraction import Extractor
from partiallabel.errors import InputError
from partiallabel.features.base import Featuriser, mostly, report_unread
from partiallabel.support.chunks import look_up
from partiallabel.support.settings import Request

_MONTH = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_CLOCK = r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[ap]m)?"
_ORDINAL = r"\d\d?(st|nd|rd|th|\.)?"
_DAY = (
    r"\d{4}([-/.])\d\d?\2\d\d?|\d{4}-\d\d|\d\d?([-/])\d\d?\3(\d\d){1,2}|\d\d?\.\d\d?\.\d{4}"
    rf"|\d\d\.\d\d\.\d\d|({_ORDINAL}[- ])?{_MONTH}[- ,]+({_ORDINAL}[- ,]+)?\d{{2,4}}"
)
_ZONE = re.compile(r"(:\d\d(?:[.,]\d+)?(?: ?[AaPp][Mm])?) ?(Z|[A-Z]{3,4})? ?([+-]\d\d:?(\d\d)?)?$")
_DATE = re.compile(rf"(?:[a-z]{{3,9}},? )?({_DAY})(?:[ T,]+{_CLOCK})?|{_CLOCK}", re.I)
_NUMBERED = re.compile(r"(\d\d?)([-/.])(\d\d?)\2\d")
_ISO = re.compile(r"(19|20)\d\d-\d\d-\d\d([ T]\d\d:\d\d(:\d\d)?)?", re.ASCII)
_UNDATED = re.compile(r"^(?=\d\d?:)")
DAY_FIRST, MONTH_FIRST = ORDERS = "day-first", "month-first"
_DAY_SECONDS, _YEAR_DAYS = 86_400, 365.2425
_SPAN_STEPS = 256  # A span's ends are rounded outwards to this part of it, so they reveal no row.
_CYCLE_DAYS = 146_097  # The calendar repeats after 400 years, which have so many days.
_SAMPLE = 200  # Parsing is slow, so only so many cells decide whether a column holds dates.


def _on_the_clock(cell: str) -> str:
    """Return a time without its zone, since it is the local hour that tells night from day."""
    return _ZONE.sub(r"\1", cell.strip())


def date_orders(cells: Sequence[str]) -> dict[str, str]:
    """Return an example cell for each of the `ORDERS` that the cells show.

    The key "" has a cell that could be in either order, such as 03/04/2026.
    """
    examples: dict[str, str] = {}
    for match in filter(None, map(_NUMBERED.match, dict.fromkeys(cells))):
        first, second = int(match[1]), int(match[3])
        if first != second and 0 < min(first, second) <= 12 and max(first, second) <= 31:
            order = DAY_FIRST if first > 12 else MONTH_FIRST if second > 12 else ""
            examples.setdefault(order, match.string)
    return examples


def _order(columns: Columns, name: str, cells: np.ndarray) -> str:
    """Return the order that the reader gave the column, or else that its cells show, or ""."""
    return columns.notation.get(name) or max(date_orders(cells.tolist()), default="")


def seconds(cells: Sequence[str], day_first: bool) -> np.ndarray:
    """Return the seconds since 1970 on the local clock, with NaN for a cell that is no date."""
    if all(map(_ISO.fullmatch, cells)):
        with suppress(ValueError):  # NumPy is many times quicker, but stops at 30 February.
            return np.array(cells, "datetime64[s]").astype(np.float64)
    import pandas as pd

    places, distinct = pd.factorize(np.array(cells, object))
    dates = (text if _DATE.fullmatch(text) else "" for text in map(_on_the_clock, distinct))
    texts = np.array([_UNDATED.sub("1970-01-01 ", text) for text in dates], object)
    numbered = np.array([bool(_NUMBERED.match(text)) for text in texts], bool)
    result = np.full(len(texts), np.nan)
    for rows, first in ((numbered, day_first), (~numbered, False)):
        if rows.any():
            with warnings.catch_warnings(action="ignore"):
                times = pd.to_datetime(texts[rows], errors="coerce", format="mixed", dayfirst=first)
            result[rows] = (times.to_numpy() - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    return result[places]


@dataclass
class Dates(Featuriser):
    """Features of the calendar and the clock.

    They are the time itself, whether it is missing, a 0 or 1 for each month and weekday, and the
    places in the year, the month and the day, as angles and as numbers.

    A time outside the training rows' span is moved inside it, so that no model extrapolates. It
    moves by whole years, to the same season. Where the span lacks that season, or where the labels
    changed from year to year, it moves to the nearer end.

    Attributes
    ----------
    day_first
        For each column, whether the day is written before the month, or None if no cell showed it.
    spans
        For each column, its first and last time, in days since 1970.
    trends
        The columns in which a month's labels differ between years.
    """

    day_first: list[bool | None]
    spans: dict[str, tuple[float, float]] = field(default_factory=dict)
    trends: list[str] = field(default_factory=list)

    makes: ClassVar[str] = "the time, month, day, weekday and hour"

    @staticmethod
    def recognises(cells: Sequence[str]) -> bool:
        sample = cells[:: len(cells) // _SAMPLE + 1]
        if not mostly(lambda cell: _DATE.fullmatch(_on_the_clock(cell)), sample):
            return False
        times = dict(zip(sample, seconds(sample, False), strict=True))
        return mostly(lambda cell: not np.isnan(times[cell]), sample)

    @classmethod
    def fit(cls, columns: Columns, request: Request, extractor: Extractor) -> Self:
        orders = [_order(columns, name, cells) for name, cells in columns.items()]
        dates = cls(
            list(columns.names), [order == DAY_FIRST if order else None for order in orders]
        )
        for name, days in zip(dates.names, dates._seconds(columns).T / _DAY_SECONDS, strict=True):
            if not np.isnan(days).all():
                first, last = np.nanmin(days), np.nanmax(days)
                step = 2 ** np.floor(np.log2((last - first or 1) / _SPAN_STEPS))
                ends = (np.ceil(first / step) - 1) * step, (np.floor(last / step) + 1) * step
                dates.spans[name] = float(ends[0]), float(ends[1])
        return dates

    def informed(self, columns: Columns, targets: Targets) -> Self:
        times = np.nan_to_num(self._seconds(columns)).astype(np.int64).astype("datetime64[s]")
        months = dict(zip(self.names, times.astype("datetime64[M]").astype(int).T, strict=True))
        trends = [n for n in self.names if targets.differ_by(months[n], beyond=months[n] % 12)]
        return replace(self, trends=trends)

    def _seconds(self, columns: Columns) -> np.ndarray:
        """Parse the columns, in the order that their cells show, or else in that of the fit."""
        parts = []
        for (name, cells), usual in zip(columns.items(), self.day_first, strict=True):
            order = _order(columns, name, cells)
            if not order and usual is None and (cell := date_orders(cells.tolist()).get("")):
                raise InputError(
                    f"{cell!r} in {name!r} may have the day or the month first, and the dates in "
                    "the training data did not show which. Write the column like '2026-12-31'."
                )
            parts.append(seconds(cells.tolist(), order == DAY_FIRST if order else bool(usual)))
        return np.stack(parts, axis=1)

    def check(self, columns: Columns) -> None:
        """Refuse dates in place of times of day, and the reverse.

        A time of day alone is read as one on the first day of 1970.
        """
        for name, (_, cells) in zip(self.names, columns.items(), strict=True):
            times = seconds([*filter(None, cells)][:1] or [""], False)
            if name in self.spans and times[0] and not np.isnan(times[0]):
                undated = max(map(abs, self.spans[name])) < 2
                if undated != (0 < times[0] < _DAY_SECONDS):
                    needed, like = ("times of day", "23:59") if undated else ("dates", "2026-12-31")
                    raise InputError(f"The model needs {needed} in {name!r}, such as {like!r}.")

    def encode(self, columns: Columns, extractor: Extractor) -> np.ndarray:
        times = self._seconds(columns)
        for (name, cells), values in zip(columns.items(), times.T, strict=True):
            report_unread(name, cells, values, "date", "2026-12-31 23:59")
        return times

    def expand(self, encoded: Any) -> Any:
        parts = [
            _calendar(encoded[:, index : index + 1], self.spans.get(name), name in self.trends)
            for index, name in enumerate(self.names)
        ]
        return np.concatenate(parts, axis=1)

    def inputs(self) -> list[dict[str, Any]]:
        holds = "the seconds since 1970 on the local clock, or NaN"
        return [{"column": name, "holds": holds} for name in self.names]

    def summary(self) -> dict[str, str]:
        return {
            name: self.makes + ", read with the day first" * bool(first)
            for name, first in zip(self.names, self.day_first, strict=True)
        }


def _inside(days: Any, first: float, last: float, trend: bool) -> Any:
    """Move days into the span from `first` to `last`, as `Dates` describes."""
    nearest = days.clip(first, last)
    if trend:
        return nearest
    years = np.sign(days - nearest) * -np.floor(-abs(days - nearest) / _YEAR_DAYS)
    moved = days - years * _YEAR_DAYS
    return np.where(moved == moved.clip(first, last), moved, nearest)


def _calendar(time: Any, span: tuple[float, float] | None, trend: bool) -> Any:
    """Return the features of a column of seconds, which has the shape (rows, 1)."""
    missing = np.isnan(time)
    days = np.where(missing, 0.0, time.astype(np.float64) / _DAY_SECONDS)
    hour = (days - np.floor(days)).astype(np.float32)
    # Five cycles make the day's number positive back to the year 1.
    place = (np.floor(days[:, 0]).astype(np.int64) + 5 * _CYCLE_DAYS) % _CYCLE_DAYS
    parts = look_up(_cycle(), place)
    month, day, weekday = (parts[:, index : index + 1].astype(np.float32) for index in range(3))
    turns = [(month + day / 31) / 12, day / 31, hour]
    angles = np.concatenate(turns, axis=1) * np.float32(2 * np.pi)
    flags = [month == np.arange(12, dtype="f"), weekday == np.arange(7, dtype="f")]
    days = _inside(days, *span, trend) if span else days
    features = np.concatenate([days, day, hour, np.sin(angles), np.cos(angles), *flags], axis=1)
    return np.concatenate([np.where(missing, np.nan, features), missing], axis=1)


@cache
def _cycle() -> np.ndarray:
    """Return the month, day and weekday, each from 0, of every day in the 400 years from 1970."""
    days = np.arange(_CYCLE_DAYS).astype("datetime64[D]")
    months = days.astype("datetime64[M]")
    parts = [months.astype(int) % 12, (days - months).astype(int), (days.astype(int) + 3) % 7]
    return np.stack(parts, axis=1).astype(np.uint8)

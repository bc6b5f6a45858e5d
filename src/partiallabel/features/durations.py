"""Lengths of time."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from partiallabel.data.association import Targets
from partiallabel.data.table import Columns
from partiallabel.encoders.extraction import Extractor
from partiallabel.features.base import mostly, report_unread
from partiallabel.features.numbers import Numbers
from partiallabel.support.settings import Request

_AMOUNT = r"\d+(\.\d+)? ?(days?|d|hours?|hrs?|h|minutes?|mins?|m|seconds?|secs?|s|ms)"
_DURATION = re.compile(
    rf"-?(\d+ days?,? \+?)?\d+(:[0-5]\d){{1,2}}(\.\d+)?|-?({_AMOUNT},? ?)+"
    r"|P(?=.*\d)(\d+[WD])?(T([\d.]+[HMS])+)?"
)
_TIME_OF_DAY = re.compile(r"([01]?\d|2[0-3]):.*|24:00(:00)?")
_LONGEST = 60  # No duration has more characters, so the pattern is not tried on long texts.


def _is_duration(cell: str) -> bool:
    return len(cell) <= _LONGEST and bool(_DURATION.fullmatch(cell))


def _in_seconds(columns: Columns) -> Columns:
    """Return the columns in seconds, with NaN for a cell that is no duration.

    `12:34` is minutes and seconds, as it is beside `1:12:34`.
    """
    import pandas as pd

    places, cells = pd.factorize(columns.values.ravel())
    texts = [
        re.sub(r"^(-?)(?=\d+:[\d.]+$)", r"\g<1>0:", c) if _is_duration(c) else "" for c in cells
    ]
    seconds = pd.to_timedelta(texts, errors="coerce").total_seconds().to_numpy()
    values = seconds[places].reshape(columns.values.shape)
    return Columns(columns.names, values, dict.fromkeys(columns.names, "s"))


@dataclass
class Durations(Numbers):
    """Lengths of time, which are parsed into seconds and then treated as `Numbers`."""

    makes: ClassVar[str] = "its seconds, as a number"

    @staticmethod
    def recognises(cells: Sequence[str]) -> bool:
        """Return whether the cells are durations, and not all could be times of day."""
        return mostly(_is_duration, cells) and any(
            _is_duration(cell) and not _TIME_OF_DAY.fullmatch(cell) for cell in cells
        )

    @classmethod
    def fit(cls, columns: Columns, request: Request, extractor: Extractor) -> Self:
        return super().fit(_in_seconds(columns), request, extractor)

    def informed(self, columns: Columns, targets: Targets) -> Self:
        return self

    def check(self, columns: Columns) -> None:
        super().check(_in_seconds(columns))

    def encode(self, columns: Columns, extractor: Extractor) -> np.ndarray:
        seconds = _in_seconds(columns)
        for (name, cells), values in zip(columns.items(), seconds.values.T, strict=True):
            report_unread(name, cells, values, "duration", "1 day, 2:03:04")
        return super().encode(seconds, extractor)

    @staticmethod
    def shown(name: str, value: object) -> str:
        return f"{name}: {value}"

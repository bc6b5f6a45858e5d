"""Columns of numbers as people write them: with units, bounds, and either decimal mark."""

import re
import unicodedata
from collections import Counter
from collections.abc import Mapping
from itertools import takewhile

import numpy as np

from partiallabel.data.cells import NUMBER
from partiallabel.data.units import TRUTH_VALUES, YES_OR_NO, conversion, is_known_unit
from partiallabel.errors import InputError, listing
from partiallabel.reading.options import MISSING_NUMBERS, Reading
from partiallabel.reading.sheet import Sheet
from partiallabel.support.limits import FEWEST_ALIKE

# In turn, these match "1 234", "(12)", "1,234.5", "1.234,5", "1.234", "<5" and "5 kg".
_SPACES = re.compile(r"(?<=\d)[ '\u00a0\u202f](?=\d{3}\b)")
_LEDGER_MINUS = re.compile(r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$")
_POINT = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", re.ASCII)
_COMMA = re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?", re.ASCII)
_GROUPED = re.compile(r"[+-]?(0|[1-9]\d{0,2}(\.\d{3})*)")
_BOUND = re.compile(r"^[<>≤≥]=?\s*|\s*(\+|or (more|less|fewer|older|over))$")
_MEASURE = re.compile(r"(-?)([A-Z]{0,2}[$€£¥₹] ?)?(-?\d(?:[\d., ]*\d)?)\s?([^\d\s.,+-]{1,7})?")
_LONGEST_SYMBOL = 4  # A longer word after a number is a unit only if it is a known one.
SPARSE = 20  # A serial number uses at least one in so many of the numbers in its range.
_FEW_VALUES = 10  # So few values, some of them words, are a scale such as 1, 2, "many".


def _readings(cell: str) -> tuple[float | None, float | None]:
    """Return a cell's value if the decimal mark is a point, and if it is a comma. `65+` is 65."""
    cell = _BOUND.sub("", cell)
    cell = _SPACES.sub("", unicodedata.normalize("NFKC", cell)).replace("\u2212", "-")
    cell = _LEDGER_MINUS.sub(lambda match: "-" + (match[1] or match[2]), cell)
    if cell.casefold().lstrip("+-") in ("inf", "infinity"):
        return np.inf, np.inf
    point = cell.replace(",", "") if _POINT.fullmatch(cell) else cell
    comma = cell.replace(".", "").replace(",", ".") if _COMMA.fullmatch(cell) else ""
    return (
        float(point) if NUMBER.fullmatch(point) else None,
        float(comma) if NUMBER.fullmatch(comma) else None,
    )


def _without_unit(cells: list[str]) -> tuple[str, list[str], list[float]]:
    """Split a currency or unit off the cells, as in `$5` or `5 kg`.

    Return the commonest unit, the cells without any, and the factor from each cell's unit to the
    commonest. Unless every cell has such a factor, the unit is "" and the cells are unchanged.
    """
    parts = [part for part in takewhile(bool, map(_MEASURE.fullmatch, cells)) if part]
    units = [((part[2] or "") + (part[4] or "")).strip() for part in parts]
    if len(parts) == len(cells):
        unit = Counter(units).most_common(1)[0][0]
        factors = {name: conversion(name, unit) or 0.0 for name in set(units)}
        if all(factors.values()) and (len(unit) <= _LONGEST_SYMBOL or is_known_unit(unit)):
            return unit, [part[1] + part[3] for part in parts], [factors[name] for name in units]
    return "", cells, [1.0] * len(cells)


def read_numbers(
    sheet: Sheet, name: str, reading: Reading, notes: list[str], *, required: bool
) -> tuple[np.ndarray, str] | None:
    """Return a column as numbers and their unit, or None if it holds mostly something else.

    If numbers are `required`, a cell that is none raises an `InputError` instead.
    """
    values, unit = sheet.columns[name], ""
    if values.dtype == object or values.ndim > 1:
        parsed = _parse(sheet, name, reading, notes, required=required)
        if parsed is None:
            return None
        values, unit = parsed
    if codes := [float(text) for text in reading.missing if NUMBER.fullmatch(text)]:
        values = np.where(np.isin(values, codes), np.nan, values)
    for row in np.flatnonzero(np.isinf(values))[:1]:
        raise InputError(
            f"{sheet.where(row)}: {name!r} is infinite. Correct it, or leave the cell empty."
        )
    return values, unit


def _are_padded_codes(values: list[str], rows: int) -> bool:
    """Return whether digits have leading zeros, repeat, and are too far apart to be counts."""
    return (
        any(len(cell) > 1 and cell[0] == "0" for cell in values)
        and all(map(str.isdecimal, values))
        and len(values) * FEWEST_ALIKE <= rows
        and np.ptp([float(cell) for cell in values]) > SPARSE * len(values)
    )


def _parse(
    sheet: Sheet, name: str, reading: Reading, notes: list[str], *, required: bool
) -> tuple[np.ndarray, str] | None:
    """Parse a column of text as `read_numbers` describes. Missing cells become NaN."""
    cells = sheet.text(name)
    values = [
        cell
        for cell in dict.fromkeys(cells)
        if cell.casefold() not in MISSING_NUMBERS and cell not in reading.missing
    ]
    if not required and _are_padded_codes(values, len(cells)):
        return None
    grouped = any("." in cell for cell in values) and all(map(_GROUPED.fullmatch, values))
    if not (grouped and sheet.decimal_mark == ",") and all(map(NUMBER.fullmatch, values)):
        value_of: Mapping[str, float | None] = {cell: float(cell) for cell in values}
        return np.array([value_of.get(cell, np.nan) for cell in cells]), ""
    if required and all(cell.casefold() in TRUTH_VALUES for cell in values):
        return np.array(
            [TRUTH_VALUES.get(cell.casefold(), np.nan) for cell in cells], float
        ), YES_OR_NO
    # The cells are no plain numbers. Read them with either decimal mark, and keep the better.
    unit, amounts, factors = _without_unit(values)
    readings = [
        [number and number * factor for number in _readings(amount)]
        for amount, factor in zip(amounts, factors, strict=True)
    ]
    point, comma = (dict(zip(values, side, strict=True)) for side in zip(*readings, strict=True))
    bad_point, bad_comma = ([c for c in values if side[c] is None] for side in (point, comma))
    mark = "," if sheet.separator == ";" else sheet.decimal_mark
    if not bad_point and not bad_comma and point != comma and not mark:
        cell = next(cell for cell in values if point[cell] != comma[cell])
        raise InputError(
            f"{sheet.where(cells.index(cell))}: {cell!r} in {name!r} could be {point[cell]} or "
            f"{comma[cell]}. Save the column with a decimal point and no thousands separator."
        )
    by_comma = (len(bad_comma), mark == ".") < (len(bad_point), True)
    value_of, bad = (comma, bad_comma) if by_comma else (point, bad_point)
    bounds = [cell for cell in values if value_of[cell] is not None and _BOUND.search(cell)]
    if (words := bad + bounds) and not required:
        if len(words) * 2 > len(values):
            return None
        if len(values) <= min(_FEW_VALUES, len(cells) / 2):
            notes.append(
                f"{sheet.path}: {name!r} has few values, and {listing(words)} among its numbers, "
                "so it is a category."
            )
            return None
    if unit:
        notes.append(f"{sheet.path}: {name!r} was read as numbers, in {unit!r}.")
    if bounds:
        notes.append(
            f"{sheet.path}: {listing(bounds)} in {name!r} were read as the bound itself, just as "
            "'65+' is read as 65."
        )
    if bad and required:
        raise InputError(
            f"{sheet.where(cells.index(bad[0]))}: {listing(bad[:1])} in {name!r} is not a number, "
            "and the model needs one. Correct it, or leave the cell empty."
        )
    if bad:
        raise InputError(
            f"{sheet.where(cells.index(bad[0]))}: {listing(bad[:1])} in {name!r} is not a number, "
            f"unlike the rest of the column. Correct it, declare it with --missing "
            f"{listing(bad[:1])}, or leave the column out with --ignore {name!r}."
        )
    return np.array([value_of.get(cell, np.nan) for cell in cells]), unit

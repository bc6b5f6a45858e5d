"""A sheet's columns as features: the type of each."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import takewhile
from typing import Any

import numpy as np

from partiallabel.data.cells import NUMBER
from partiallabel.data.images import Images
from partiallabel.data.table import Columns, Table
from partiallabel.data.units import TRUTH_VALUES, YES_OR_NO, conversion, is_known_unit
from partiallabel.errors import InputError, counted, listing
from partiallabel.features import FEATURISERS, ORDERS, date_orders
from partiallabel.reading.ids import distinct, looks_like_id
from partiallabel.reading.options import MISSING_NUMBERS, Reading, is_label_like, plain, unprefixed
from partiallabel.reading.pictures import describes_the_files, images_in, refuse_other_media
from partiallabel.reading.sheet import Sheet, narrowed
from partiallabel.support.limits import FEWEST_ALIKE

_SPACES = re.compile(r"(?<=\d)[ '\u00a0\u202f](?=\d{3}\b)")
_LEDGER_MINUS = re.compile(r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$")
_POINT = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", re.ASCII)
# Scripts that put no spaces between words: Thai, Lao, Tibetan, Burmese, Khmer, kana and Han.
_UNSPACED = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_BOUND = re.compile(r"^[<>≤≥]=?\s*|\s*(\+|or (more|less|fewer|older|over))$")
_GROUPED = re.compile(r"[+-]?(0|[1-9]\d{0,2}(\.\d{3})*)")
_MEASURE = re.compile(r"(-?)([A-Z]{0,2}[$€£¥₹] ?)?(-?\d(?:[\d., ]*\d)?)\s?([^\d\s.,+-]{1,7})?")
_LONGEST_SYMBOL = 4  # A longer word after a number is a unit only if it is a known one.
_NO_CHANCE = 10  # What has a chance below e⁻¹⁰ did not come about by chance.
_SPARSE = 20  # A serial number uses at least one in so many of the numbers in its range.
_FEW_VALUES = 10
_WORD = re.compile(r"[^\W\d_]{2,}")
_ELEMENT = re.compile(r"(.+)\[(\d+)\]", re.S)
_COMMA = re.compile(r"[+-]?(\d*|[1-9]\d{0,2}(\.\d{3})+)(,\d+)?([eE][+-]?\d+)?", re.ASCII)


def _readings(cell: str) -> tuple[float | None, float | None]:
    """The cell's value with a decimal point, and with a decimal comma. `65+` is 65."""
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
    """The commonest currency or unit, as in `$5` or `5 kg`, the cells without any, and the factor
    from each cell's unit to it. Unless every cell has such a factor, there is no unit.
    """
    parts = [part for part in takewhile(bool, map(_MEASURE.fullmatch, cells)) if part]
    units = [((part[2] or "") + (part[4] or "")).strip() for part in parts]
    if len(parts) == len(cells):
        unit = Counter(units).most_common(1)[0][0]
        factors = {name: conversion(name, unit) or 0.0 for name in set(units)}
        if all(factors.values()) and (len(unit) <= _LONGEST_SYMBOL or is_known_unit(unit)):
            return unit, [part[1] + part[3] for part in parts], [factors[name] for name in units]
    return "", cells, [1.0] * len(cells)


def _numbers(
    sheet: Sheet, name: str, reading: Reading, notes: list[str], *, required: bool
) -> tuple[np.ndarray, str] | None:
    """The column as numbers, and their unit. None if it holds mostly something else."""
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


def _are_padded_codes(different: list[str], rows: int) -> bool:
    """Whether digits have leading zeros, repeat, and are too far apart to count anything."""
    return (
        any(len(cell) > 1 and cell[0] == "0" for cell in different)
        and all(map(str.isdecimal, different))
        and len(different) * FEWEST_ALIKE <= rows
        and np.ptp([float(cell) for cell in different]) > _SPARSE * len(different)
    )


def is_serial(values: np.ndarray) -> bool:
    """Whether whole numbers are so close that some would be equal by chance, and none are.

    Among n draws from r numbers, none repeats with a chance of about exp(−n² / 2r).
    """
    if (values[:100] % 1).any() or not len(values):
        return False
    span = float(values.max()) - float(values.min()) + 1
    dense = span <= min(_SPARSE * len(values), len(values) ** 2 / (2 * _NO_CHANCE))
    return dense and not (values % 1).any() and len(np.unique(values)) == len(values)


def _parse(
    sheet: Sheet, name: str, reading: Reading, notes: list[str], *, required: bool
) -> tuple[np.ndarray, str] | None:
    cells = sheet.text(name)
    different = [
        cell
        for cell in dict.fromkeys(cells)
        if cell.casefold() not in MISSING_NUMBERS and cell not in reading.missing
    ]
    if not required and _are_padded_codes(different, len(cells)):
        return None
    grouped = any("." in cell for cell in different) and all(map(_GROUPED.fullmatch, different))
    if not (grouped and sheet.decimal_mark == ",") and all(map(NUMBER.fullmatch, different)):
        value: Mapping[str, float | None] = {cell: float(cell) for cell in different}
        return np.array([value.get(cell, np.nan) for cell in cells]), ""
    if required and all(cell.casefold() in TRUTH_VALUES for cell in different):
        return np.array(
            [TRUTH_VALUES.get(cell.casefold(), np.nan) for cell in cells], float
        ), YES_OR_NO
    unit, amounts, factors = _without_unit(different)
    both = [
        [number and number * factor for number in _readings(amount)]
        for amount, factor in zip(amounts, factors, strict=True)
    ]
    point, comma = (dict(zip(different, side, strict=True)) for side in zip(*both, strict=True))
    bad_point, bad_comma = ([c for c in different if side[c] is None] for side in (point, comma))
    mark = "," if sheet.separator == ";" else sheet.decimal_mark
    if not bad_point and not bad_comma and point != comma and not mark:
        cell = next(cell for cell in different if point[cell] != comma[cell])
        raise InputError(
            f"{sheet.where(cells.index(cell))}: {cell!r} in {name!r} could be {point[cell]} or "
            f"{comma[cell]}. Save the column with a decimal point and no thousands separator."
        )
    by_comma = (len(bad_comma), mark == ".") < (len(bad_point), True)
    value, bad = (comma, bad_comma) if by_comma else (point, bad_point)
    bounds = [cell for cell in different if value[cell] is not None and _BOUND.search(cell)]
    if (words := bad + bounds) and not required:
        if len(words) * 2 > len(different):
            return None
        if len(different) <= min(_FEW_VALUES, len(cells) / 2):
            notes.append(
                f"{sheet.path}: {name!r} has few values and {listing(words)}, so it is a category."
            )
            return None
    if unit:
        notes.append(f"{sheet.path}: {name!r} was read as numbers, in {unit!r}.")
    if bounds:
        notes.append(f"{sheet.path}: {listing(bounds)} in {name!r} were read as the bound itself.")
    if bad:
        raise InputError(
            f"{sheet.where(cells.index(bad[0]))}: {listing(bad[:1])} in {name!r} is not a number, "
            f"unlike the rest of the column. Correct it, declare it with --missing "
            f"{listing(bad[:1])}, or leave the column out with --ignore {name!r}."
        )
    return np.array([value.get(cell, np.nan) for cell in cells]), unit


def is_prose(cells: list[str]) -> bool:
    """Whether the cells are about four words long, or more."""
    filled = [cell for cell in cells if cell]
    sample = filled[:: max(1, len(filled) // 500)]
    words = [max(len(c.split()), len(c) / 12, len(_UNSPACED.findall(c)) / 2) for c in sample]
    return bool(np.mean(words or [0]) >= 4)


def _are_phrases(counts: Counter[str]) -> bool:
    """Whether cells share their words, where a category would take them for unrelated values."""
    cells = list(counts)[:: len(counts) // 2000 + 1]
    words = [word for cell in cells for word in _WORD.findall(cell.casefold())]
    rare = sum(rows for rows in counts.values() if rows < FEWEST_ALIKE) / counts.total()
    shared = len(words) >= max(1.8 * len(cells), 2 * len(set(words)))
    return shared and (rare > 0.2 or (len(counts) > 2 * _FEW_VALUES and is_prose(cells)))


def kind_of_words(name: str, cells: list[str]) -> str | None:
    """The type of a column of strings, or None if they merely name their rows."""
    counts = Counter(filter(None, cells))
    if plain(name) in ("text", "inputtext"):
        return "text"
    for kind, featuriser in FEATURISERS.items():
        if counts and featuriser.recognises(list(counts)):
            return kind
    if counts and (
        _are_phrases(counts) or (len(counts) * 2 > counts.total() and is_prose([*counts]))
    ):
        return "text"
    return None if counts.total() > 10 and len(counts) > 0.9 * counts.total() else "category"


def is_text(sheet: Sheet, column: str) -> bool:
    return (
        sheet.columns[column].dtype == object
        and kind_of_words(column, sheet.text(column)) == "text"
    )


def _vector(cell: Any) -> list[Any] | None:
    """The numbers in a list, or in the text that JSON, NumPy or a join makes of one."""
    if isinstance(cell, str):
        parts = cell.strip("[]()").replace(",", " ").replace(";", " ").split()
        # Without brackets, a few whole numbers are a code or a sum with separators.
        listed = cell[:1] == "[" or (len(parts) > 3 and cell.count(".") > 1)
        cell = [None if part == "null" else part for part in parts] if listed else None
    if not isinstance(cell, list):
        return None
    try:
        return [np.nan if value is None else float(value) for value in cell]
    except (ValueError, TypeError, OverflowError):
        return None


def _vectors(sheet: Sheet, name: str) -> np.ndarray | None:
    """(rows, length) if the column holds a list of numbers per row, with NaN for an empty cell."""
    cells = sheet.columns[name]
    if cells.ndim == 2:
        return cells
    first = next(filter(None, cells), None) if cells.dtype == object else None
    if not (width := len(_vector(first) or ())):
        return None
    matrix = np.full((len(cells), width), np.nan, np.float32 if width > 16 else np.float64)
    for row, cell in enumerate(cells):
        if (vector := _vector(cell) if cell else []) is None or len(vector) not in (0, width):
            return None
        with np.errstate(over="ignore"):
            matrix[row] = vector or np.nan
    return matrix


def with_elements(sheet: Sheet, names: Iterable[str]) -> tuple[Sheet, dict[str, list[str]]]:
    """Give each element of a column of vectors its own column: `embedding[0]`, `embedding[1]`."""
    elements = {}
    for name in names:
        if (matrix := _vectors(sheet, name)) is not None:
            own = {f"{name}[{index}]": values for index, values in enumerate(matrix.T)}
            sheet, elements[name] = sheet.with_columns(own), list(own)
    return sheet, elements


def _stack(columns: list[np.ndarray], count: int) -> np.ndarray:
    """(rows, columns), in single precision if all are, or if a large table loses nothing by it."""
    large = count * len(columns) >= 1e7
    single = all((narrowed(c) if large else c).dtype == np.float32 for c in columns)
    return np.stack(columns, axis=1, dtype=np.float32 if single else np.float64)


def is_reserved(name: str) -> bool:
    """Whether a column must be compared with the labels before it is a feature."""
    return is_label_like(name) or looks_like_id(name)


def read_features(
    sheet: Sheet,
    reading: Reading,
    used: set[str],
    notes: list[str],
    schema: Mapping[str, str] | None = None,
    images: Iterable[str] = (),
    declared: Mapping[str, str] | None = None,
) -> Table:
    """The features among the columns outside `used`, or exactly those of a model's `schema`.

    The columns `images` are known to hold images, and `declared` has the types of any others.
    """
    if schema is not None:
        return _as_at_the_fit(sheet, reading, notes, schema, list(images))
    kinds = dict.fromkeys(images, "image")
    free = _free_columns(sheet, reading, used | kinds.keys())
    for image in list(kinds)[:1]:
        free = [name for name in free if not describes_the_files(sheet, name, image)]
    declared = dict(declared or {})
    if reading.text_column:
        declared[text := sheet.named(reading.text_column, "--text-column")] = "text"
        free += [text] * (text not in free)
    reserved = [n for n in free if declared.get(n) != "text" and is_reserved(n)]
    kinds |= {name: declared.get(name, "") for name in free if name not in reserved}
    table = typed_columns(sheet, kinds, reading, notes)
    for name in () if table.schema else (*free, *used & sheet.columns.keys()):
        refuse_other_media(sheet, name, even_if_absent=name in free)
    return replace(table, reserved={name: sheet.columns[name] for name in reserved})


def typed_columns(
    sheet: Sheet, kinds: Mapping[str, str], reading: Reading, notes: list[str]
) -> Table:
    """The features of a fit. The cells decide the type of a column whose kind is ""."""
    sheet, elements = with_elements(sheet, [name for name in kinds if not kinds[name]])
    columns: dict[str, dict[str, Any]] = defaultdict(dict)
    notation = {}
    for whole, given in kinds.items():
        for name in elements.get(whole, [whole]):
            kind, values, notation[name] = _typed(sheet, name, given, reading, notes)
            if not given and refuse_other_media(sheet, name, even_if_absent=False):
                kind = "names" if kind == "text" else kind
            serial = kind == "number" and name == whole and not notation[name] and is_serial(values)
            columns["serial" if serial else kind][name] = values
    notation |= _date_orders(sheet, columns["date"], reading, notes, required=True)
    _leave_out(sheet, columns, notes)
    return _table(len(sheet), columns, notation)


def _as_at_the_fit(
    sheet: Sheet, reading: Reading, notes: list[str], schema: Mapping[str, str], images: list[str]
) -> Table:
    source, others = {}, iter([name for name in images if name not in schema])
    wholes = {match[1] for match in map(_ELEMENT.fullmatch, schema) if match}
    sheet, _ = with_elements(sheet, wholes & sheet.columns.keys())
    for name, kind in schema.items():
        matches = sheet.matching(name)
        matches = [m for m in matches if kind != "image" or m in images or not any(sheet.text(m))]
        source[name] = matches[0] if len(matches) == 1 else ""
        # A model of photos in a folder takes a column of any name.
        source[name] = source[name] or (next(others, "") if kind == "image" else "")
    if absent := [name for name in schema if not source[name]]:
        raise InputError(f"{sheet.path} lacks columns that the model needs: {listing(absent)}.")
    columns: dict[str, dict[str, Any]] = defaultdict(dict)
    notation = {}
    for name, kind in schema.items():
        _, columns[kind][name], notation[name] = _typed(sheet, source[name], kind, reading, notes)
    notation |= _date_orders(sheet, columns["date"], reading, notes, required=False)
    return _table(len(sheet), columns, notation)


def _typed(
    sheet: Sheet, name: str, kind: str, reading: Reading, notes: list[str]
) -> tuple[str, Any, str]:
    """A column's type, values and unit. Without a `kind`, its cells decide. "" is no feature."""
    if kind == "image":
        items = images_in(sheet, name, certain=True)
        assert items is not None
        if missing := int(Images(items).missing.sum()):
            notes.append(f"{sheet.path}: {counted(missing, 'row has', 'rows have')} no {name!r}.")
        return kind, items, ""
    if kind in ("", "number"):
        if numbers := _numbers(sheet, name, reading, notes, required=bool(kind)):
            return "number" if kind or not np.isnan(numbers[0]).all() else "empty", *numbers
    cells = sheet.text(name)
    if not kind and (
        isinstance(sheet.first(name), bytes) or _vector(next(filter(None, cells), ""))
    ):
        notes.append(
            f"{sheet.path}: {name!r} is not a feature. It holds bytes that are no images, or "
            "lists of numbers that differ in length."
        )
        return "", None, ""
    cells = ["" if cell in reading.missing else cell for cell in cells]
    return kind or kind_of_words(name, cells) or "names", np.array(cells, dtype=object), ""


def _date_orders(
    sheet: Sheet, dates: Mapping[str, Any], reading: Reading, notes: list[str], *, required: bool
) -> dict[str, str]:
    """Whether the day comes first: as the column shows, or else the flag, or else other columns."""
    if reading.date_order not in (None, *ORDERS):
        raise InputError(
            f"--date-order {reading.date_order!r} is not known. Use {listing(ORDERS)}."
        )
    examples = {name: date_orders(cells) for name, cells in dates.items()}
    shown = {order for cells in examples.values() for order in cells if order}
    usual = reading.date_order or (shown.pop() if len(shown) == 1 and required else "")
    orders = {}
    for name, cells in examples.items():
        if cells.keys() >= set(ORDERS):
            raise InputError(
                f"{sheet.path}: {name!r} has dates in two orders: "
                f"{listing(map(cells.get, ORDERS))}. Write them all like '2026-12-31'."
            )
        if cells and (order := max(cells) or usual):
            orders[name] = order
            notes.append(f"{sheet.path}: the dates in {name!r} were read {order}.")
        elif cells and required:
            raise InputError(
                f"{sheet.path}: {cells['']!r} in {name!r} may have the day or the month first, and "
                "no cell shows which. Give --date-order day-first or --date-order month-first, or "
                "write the column like '2026-12-31'."
            )
    return orders


def _leave_out(sheet: Sheet, columns: dict[str, dict[str, Any]], notes: list[str]) -> None:
    """Name the columns that are no features. With no others, words or serial numbers are."""
    names, serial = columns["names"], columns["serial"]
    if not any(map(columns.get, FEATURISERS)):
        columns["text"] = {n: cells for n, cells in names.items() if _are_words(cells)}
        for name in columns["text"]:
            refuse_other_media(sheet, name, even_if_absent=True)
    if not any(map(columns.get, FEATURISERS)):
        columns["number"], serial = serial, {}
    if unused := [name for name in names if name not in columns["text"]]:
        notes.append(
            f"{sheet.path}: {listing(unused)} differs in nearly every row and is not a feature. "
            "Name it with --text-column if it is text, or --id-column if it is the id."
        )
    if serial:
        notes.append(
            f"{sheet.path}: not used as features, being running numbers: {listing(serial)}. To use "
            "one, write it as a date, or with a unit such as '12 days'."
        )
    if empty := columns["empty"]:
        notes.append(f"{sheet.path}: not used as features, being empty: {listing(empty)}.")


def _table(rows: int, columns: dict[str, dict[str, Any]], notation: Mapping[str, str]) -> Table:
    by_type = {}
    for kind in filter(columns.get, FEATURISERS):
        names, values = tuple(columns[kind]), list(columns[kind].values())
        stacked = _stack(values, rows) if kind == "number" else np.stack(values, axis=1)
        by_type[kind] = Columns(names, stacked, {n: notation[n] for n in names if notation[n]})
    return Table(rows, by_type)


def _are_words(cells: np.ndarray) -> bool:
    sample = "".join(cells[:200])
    return sum(letter.isalpha() or letter == " " for letter in sample) > 0.9 * len(sample)


def image_columns(sheet: Sheet, reading: Reading, used: set[str]) -> list[str]:
    """The column that --image-column names, or those that hold images.

    Beside the files' own bytes, their paths are only names.
    """
    if reading.image_column:
        return [sheet.named(reading.image_column, "--image-column")]
    left_out = {plain(name) for name in (*reading.ignore, reading.text_column or "")}
    free = [name for name in sheet.columns if name not in used and plain(name) not in left_out]
    items = {name: own for name in free if (own := images_in(sheet, name)) is not None}
    return [name for name in items if not isinstance(next(filter(None, items[name])), str)] or list(
        items
    )


def _free_columns(sheet: Sheet, reading: Reading, used: set[str]) -> list[str]:
    ignored = {plain(name) for name in (*reading.ignore, reading.group_column) if name}
    free = [name for name in sheet.columns if name not in used]
    free = [name for name in free if name != sheet.index or distinct(sheet, name) < len(sheet)]
    return [n for n in free if ignored.isdisjoint((plain(n), plain(unprefixed(n))))]

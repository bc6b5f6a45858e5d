"""A sheet's columns as features: the type of each."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from itertools import takewhile
from typing import Any

import numpy as np

from partiallabel.data.cells import NUMBER
from partiallabel.data.table import Columns, Table
from partiallabel.errors import InputError, listing
from partiallabel.features import FEATURISERS
from partiallabel.reading.ids import distinct, looks_like_id
from partiallabel.reading.options import MISSING_NUMBERS, Reading, is_label_like, plain, unprefixed
from partiallabel.reading.pictures import ABOUT_THE_FILE, images_in
from partiallabel.reading.precision import narrowed
from partiallabel.reading.sheet import Sheet
from partiallabel.support.limits import FEWEST_ALIKE

_SPACES = re.compile(r"(?<=\d)[ '\u00a0\u202f](?=\d{3}\b)")
_LEDGER_MINUS = re.compile(r"^(?:\(([\d.,]+)\)|([\d.,]+)-)$")
_POINT = re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", re.ASCII)
# Scripts that put no spaces between words: Thai, Lao, Tibetan, Burmese, Khmer, kana and Han.
_UNSPACED = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_BOUND = re.compile(r"^[<>≤≥]=?\s*|\s*(\+|or (more|less|fewer|older|over))$")
_GROUPED = re.compile(r"[+-]?(0|[1-9]\d{0,2}(\.\d{3})*)")
_MEASURE = re.compile(r"(-?)([A-Z]{0,2}[$€£¥₹] ?)?(-?\d(?:[\d., ]*\d)?)\s?([^\d\s.,+-]{1,4})?")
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


def _without_unit(cells: list[str]) -> tuple[str, list[str]]:
    """The currency or unit that every cell has, as in `$5` or `5 kg`, and the cells without it."""
    parts = list(takewhile(bool, map(_MEASURE.fullmatch, cells)))
    units = {((part[2] or "") + (part[4] or "")).strip() for part in parts if part}
    if len(parts) < len(cells) or len(units) != 1:
        return "", cells
    return units.pop(), [part[1] + part[3] for part in parts if part]


def _numbers(
    sheet: Sheet, name: str, reading: Reading, notes: list[str], *, required: bool
) -> np.ndarray | None:
    """The column as numbers, or None if it holds mostly something else."""
    values = sheet.columns[name]
    if values.dtype == object or values.ndim > 1:
        parsed = _parse(sheet, name, reading, notes, required=required)
        if parsed is None:
            return None
        values = parsed
    if codes := [float(text) for text in reading.missing if NUMBER.fullmatch(text)]:
        values = np.where(np.isin(values, codes), np.nan, values)
    for row in np.flatnonzero(np.isinf(values))[:1]:
        raise InputError(
            f"{sheet.where(row)}: {name!r} is infinite. Correct it, or leave the cell empty."
        )
    return values


def _parse(
    sheet: Sheet, name: str, reading: Reading, notes: list[str], *, required: bool
) -> np.ndarray | None:
    cells = sheet.text(name)
    different = [
        cell
        for cell in dict.fromkeys(cells)
        if cell.casefold() not in MISSING_NUMBERS and cell not in reading.missing
    ]
    grouped = any("." in cell for cell in different) and all(map(_GROUPED.fullmatch, different))
    if not (grouped and sheet.decimal_mark == ",") and all(map(NUMBER.fullmatch, different)):
        value: Mapping[str, float | None] = {cell: float(cell) for cell in different}
        return np.array([value.get(cell, np.nan) for cell in cells])
    unit, amounts = _without_unit(different)
    both = list(map(_readings, amounts))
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
        notes.append(f"{sheet.path}: {name!r} was read as numbers, without its {unit!r}.")
    if bounds:
        notes.append(f"{sheet.path}: {listing(bounds)} in {name!r} were read as the bound itself.")
    if bad:
        raise InputError(
            f"{sheet.where(cells.index(bad[0]))}: {listing(bad[:1])} in {name!r} is not a number, "
            f"unlike the rest of the column. Correct it, declare it with --missing "
            f"{listing(bad[:1])}, or leave the column out with --ignore {name!r}."
        )
    return np.array([value.get(cell, np.nan) for cell in cells])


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


def read_features(
    sheet: Sheet,
    reading: Reading,
    used: set[str],
    notes: list[str],
    schema: Mapping[str, str] | None = None,
    images: Iterable[str] = (),
) -> Table:
    """The features among the columns outside `used`, or exactly those of a model's `schema`.

    The columns `images` are known to hold images.
    """
    source: dict[str, str] = {}
    if schema is None:
        kinds = dict.fromkeys(images, "image")
        wanted = _wanted(sheet, reading, used | kinds.keys(), notes).items()
        kinds |= {n: kind for n, kind in wanted if not (kinds and plain(n) in ABOUT_THE_FILE)}
        sheet, elements = with_elements(sheet, [name for name in kinds if not kinds[name]])
        kinds = {own: kinds[name] for name in kinds for own in elements.get(name, [name])}
    else:
        kinds, others = dict(schema), iter([name for name in images if name not in schema])
        wholes = {own[1] for own in map(_ELEMENT.fullmatch, schema) if own}
        sheet, _ = with_elements(sheet, wholes & sheet.columns.keys())
        for name, kind in schema.items():
            matches = [m for m in sheet.matching(name) if kind != "image" or m in images]
            source[name] = matches[0] if len(matches) == 1 else ""
            # A model of photos in a folder takes a column of any name.
            source[name] = source[name] or (next(others, "") if kind == "image" else "")
        if absent := [name for name in schema if not source[name]]:
            raise InputError(f"{sheet.path} lacks columns that the model needs: {listing(absent)}.")
    return typed_columns(sheet, kinds, reading, notes, source)


def typed_columns(
    sheet: Sheet,
    kinds: Mapping[str, str],
    reading: Reading,
    notes: list[str],
    source: Mapping[str, str] | None = None,
) -> Table:
    source = source or {}
    columns: dict[str, dict[str, Any]] = defaultdict(dict)
    for name, kind in kinds.items():
        kind, values = _typed(sheet, source.get(name, name), kind, reading, notes)
        columns[kind][name] = values
    return _table(sheet, columns, notes)


def _typed(
    sheet: Sheet, name: str, kind: str, reading: Reading, notes: list[str]
) -> tuple[str, Any]:
    """A column's type and values. Without a `kind`, its cells decide. "" is for no feature."""
    if kind == "image":
        return kind, images_in(sheet, name, certain=True)
    if kind in ("", "number"):
        if (values := _numbers(sheet, name, reading, notes, required=bool(kind))) is not None:
            return "number" if kind or not np.isnan(values).all() else "empty", values
    cells = sheet.text(name)
    if not kind and (
        isinstance(sheet.first(name), bytes) or _vector(next(filter(None, cells), ""))
    ):
        notes.append(
            f"{sheet.path}: {name!r} is not a feature. It holds bytes that are no images, or "
            "lists of numbers that differ in length."
        )
        return "", None
    cells = ["" if cell in reading.missing else cell for cell in cells]
    return kind or kind_of_words(name, cells) or "names", np.array(cells, dtype=object)


def _table(sheet: Sheet, columns: dict[str, dict[str, Any]], notes: list[str]) -> Table:
    names = columns.pop("names", {})
    if not columns.keys() & FEATURISERS.keys():  # Then words that all differ are the examples.
        columns["text"] = {n: cells for n, cells in names.items() if _are_words(cells)}
    if unused := [name for name in names if name not in columns["text"]]:
        notes.append(
            f"{sheet.path}: {listing(unused)} differs in nearly every row and is not a feature. "
            "Name it with --text-column if it is text, or --id-column if it is the id."
        )
    if empty := columns["empty"]:
        notes.append(f"{sheet.path}: not used as features, being empty: {listing(empty)}.")
    by_type = {}
    for kind in filter(columns.get, FEATURISERS):
        values = list(columns[kind].values())
        stacked = _stack(values, len(sheet)) if kind == "number" else np.stack(values, axis=1)
        by_type[kind] = Columns(tuple(columns[kind]), stacked)
    return Table(len(sheet), by_type)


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
    return [name for name in items if not isinstance(items[name][0], str)] or list(items)


def _wanted(sheet: Sheet, reading: Reading, used: set[str], notes: list[str]) -> dict[str, str]:
    """The feature columns, each with "text" or with "" for a kind that its cells will decide."""
    text = reading.text_column and sheet.named(reading.text_column, "--text-column")
    ignored = {plain(name) for name in (*reading.ignore, reading.group_column) if name}
    free = [name for name in sheet.columns if name not in used]
    free = [name for name in free if name != sheet.index or distinct(sheet, name) < len(sheet)]
    free = [n for n in free if ignored.isdisjoint((plain(n), plain(unprefixed(n))))]
    reserved = [n for n in free if n != text and (is_label_like(n) or looks_like_id(n))]
    if reserved:
        notes.append(
            f"{sheet.path}: not used as features, being named like ids, labels, notes or truth: "
            f"{listing(reserved)}."
        )
    kinds = {name: "" for name in free if name not in reserved}
    return kinds | ({text: "text"} if text else {})

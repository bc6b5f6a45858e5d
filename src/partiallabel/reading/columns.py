"""Turning a sheet's columns into a `Table` of typed features.

`read_features` is the way in. At a fit, each column's cells decide its type: numbers, or else what
`kind_of_words` says. Three more kinds mark columns that are no features, and are only reported:
"names" differ in nearly every row, "serial" is a running number, and "empty" has no value. At
prediction, the model's schema gives the types.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from partiallabel.data.images import Images
from partiallabel.data.table import Columns, Table
from partiallabel.errors import InputError, counted, listing
from partiallabel.features import FEATURISERS, ORDERS, date_orders
from partiallabel.reading.ids import distinct, looks_like_id
from partiallabel.reading.numerals import SPARSE, read_numbers
from partiallabel.reading.options import Reading, is_label_like, is_part_of, plain, unprefixed
from partiallabel.reading.pictures import describes_the_files, images_in, refuse_other_media
from partiallabel.reading.sheet import Sheet, narrowed
from partiallabel.support.limits import FEWEST_ALIKE

_WORD = re.compile(r"[^\W\d_]{2,}")
_ELEMENT = re.compile(r"(.+)\[(\d+)\]", re.S)
# These scripts put no spaces between words: Thai, Lao, Tibetan, Burmese, Khmer, kana and Han.
_UNSPACED = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
_NO_CHANCE = 10  # What has a chance below e⁻¹⁰ did not come about by chance.
_PROSE_WORDS = 4  # Names of categories are seldom so many words long on average.
# Where spaces do not mark the words, so many characters count as one, or so many of those scripts.
_WORD_CHARACTERS, _UNSPACED_WORD_CHARACTERS = 12, 2
_PHRASE_WORDS = 1.8  # Phrases have nearly two words each or more, and most categories have one.
_RARE_SHARE = 0.2  # As a category, a column with more rows of rare values would lose too many.
_MANY_PHRASES = 20  # Up to so many recurring sentences are the choices of a form, and no free text.
# A column only names its rows if this share of them differ, and there are too many for mere luck.
_NAMES_SHARE, _FEWEST_NAMES = 0.9, 10
_LETTER_SHARE = 0.9  # Words are nearly all letters and spaces, which codes and hashes are not.
# Only samples of a column's cells are tested, to keep large files quick.
_PROSE_SAMPLE, _PHRASE_SAMPLE, _LETTER_SAMPLE = 500, 2000, 200
_WIDEST_DOUBLE = 16  # A longer vector is taken for an embedding, which single precision holds.
_LARGE_CELLS = 1e7  # From this size on, the memory that single precision saves is worth the test.


def is_serial(values: np.ndarray) -> bool:
    """Return whether whole numbers are so close that chance would repeat some, and none repeats.

    Among n draws from r numbers, none repeats with a chance of about exp(−n² / 2r).
    """
    if np.modf(values[:100])[0].any() or not len(values):  # The first rows rule most columns out.
        return False
    span = float(values.max()) - float(values.min()) + 1
    dense = span <= min(SPARSE * len(values), len(values) ** 2 / (2 * _NO_CHANCE))
    return dense and not (values % 1).any() and len(np.unique(values)) == len(values)


def is_prose(cells: list[str]) -> bool:
    """Return whether the cells are as long as sentences, on average."""
    filled = [cell for cell in cells if cell]
    sample = filled[:: max(1, len(filled) // _PROSE_SAMPLE)]
    words = [
        max(
            len(cell.split()),
            len(cell) / _WORD_CHARACTERS,
            len(_UNSPACED.findall(cell)) / _UNSPACED_WORD_CHARACTERS,
        )
        for cell in sample
    ]
    return bool(np.mean(words or [0]) >= _PROSE_WORDS)


def _are_phrases(counts: Counter[str]) -> bool:
    """Return whether cells share their words, which a category would take for unrelated values."""
    cells = list(counts)[:: len(counts) // _PHRASE_SAMPLE + 1]
    words = [word for cell in cells for word in _WORD.findall(cell.casefold())]
    rare = sum(rows for rows in counts.values() if rows < FEWEST_ALIKE) / counts.total()
    shared = len(words) >= max(_PHRASE_WORDS * len(cells), 2 * len(set(words)))
    return shared and (rare > _RARE_SHARE or (len(counts) > _MANY_PHRASES and is_prose(cells)))


def kind_of_words(name: str, cells: list[str]) -> str | None:
    """Return the type of a column of strings, or None if they merely name their rows."""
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
    are_names = counts.total() > _FEWEST_NAMES and len(counts) > _NAMES_SHARE * counts.total()
    return None if are_names else "category"


def is_text(sheet: Sheet, column: str) -> bool:
    return (
        sheet.columns[column].dtype == object
        and kind_of_words(column, sheet.text(column)) == "text"
    )


def _vector(cell: Any) -> list[Any] | None:
    """Return the numbers in a list, or in the text that JSON, NumPy or a join makes of one."""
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
    """Return a column of lists of numbers as a matrix, or None. An empty cell is a row of NaN."""
    cells = sheet.columns[name]
    if cells.ndim == 2:
        return cells
    first = next(filter(None, cells), None) if cells.dtype == object else None
    if not (width := len(_vector(first) or ())):
        return None
    matrix = np.full(
        (len(cells), width), np.nan, np.float32 if width > _WIDEST_DOUBLE else np.float64
    )
    for row, cell in enumerate(cells):
        if (vector := _vector(cell) if cell else []) is None or len(vector) not in (0, width):
            return None
        with np.errstate(over="ignore"):
            matrix[row] = vector or np.nan
    return matrix


def with_elements(sheet: Sheet, names: Iterable[str]) -> tuple[Sheet, dict[str, list[str]]]:
    """Give each element of a column of vectors its own column: `embedding[0]`, `embedding[1]`.

    Return the new sheet, and the names of the elements of each such column.
    """
    elements = {}
    for name in names:
        if (matrix := _vectors(sheet, name)) is not None:
            columns = {f"{name}[{index}]": values for index, values in enumerate(matrix.T)}
            sheet, elements[name] = sheet.with_columns(columns), list(columns)
    return sheet, elements


def stack_numbers(columns: list[np.ndarray], count: int) -> np.ndarray:
    """Join columns of numbers, in single precision if all are, or if a large table allows it."""
    large = count * len(columns) >= _LARGE_CELLS
    single = all((narrowed(c) if large else c).dtype == np.float32 for c in columns)
    return np.stack(columns, axis=1, dtype=np.float32 if single else np.float64)


def is_reserved(name: str) -> bool:
    """Return whether a column must be compared with the labels before it is a feature."""
    return is_label_like(name) or looks_like_id(name)


def read_features(
    sheet: Sheet,
    reading: Reading,
    used: set[str],
    notes: list[str],
    schema: Mapping[str, str] | None = None,
    images: Iterable[str] = (),
    declared: Mapping[str, str] | None = None,
    *,
    has_other_features: bool = False,
) -> Table:
    """Return the features among the columns outside `used`, or those of a model's `schema`.

    The columns `images` are known to hold images, and `declared` has the types of any others. What
    the user should be told is appended to `notes`. With `has_other_features` the caller has
    features beside this sheet, so nothing is used merely because there is nothing else.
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
    table = typed_columns(sheet, kinds, reading, notes, has_other_features=has_other_features)
    if not (table.schema or has_other_features):
        for name in (*free, *used & sheet.columns.keys()):
            refuse_other_media(sheet, name, even_if_absent=name in free)
    return replace(table, reserved={name: sheet.columns[name] for name in reserved})


def typed_columns(
    sheet: Sheet,
    kinds: Mapping[str, str],
    reading: Reading,
    notes: list[str],
    *,
    has_other_features: bool = False,
) -> Table:
    """Return the features of a fit. The cells decide the type of a column whose kind is ""."""
    sheet, elements = with_elements(sheet, [name for name in kinds if not kinds[name]])
    columns: dict[str, dict[str, Any]] = defaultdict(dict)
    notation = {}
    for column, declared in kinds.items():
        for name in elements.get(column, [column]):
            kind, values, notation[name] = _typed(sheet, name, declared, reading, notes)
            if not declared and refuse_other_media(sheet, name, even_if_absent=False):
                kind = "names" if kind == "text" else kind
            serial = (
                kind == "number" and name == column and not notation[name] and is_serial(values)
            )
            columns["serial" if serial else kind][name] = values
    notation |= _date_orders(sheet, columns["date"], reading, notes, required=True)
    if not (has_other_features or any(map(columns.get, FEATURISERS))):
        _use_last_resorts(sheet, columns)
    _note_unused(sheet, columns, notes)
    return _table(len(sheet), columns, notation)


def _as_at_the_fit(
    sheet: Sheet, reading: Reading, notes: list[str], schema: Mapping[str, str], images: list[str]
) -> Table:
    """Return the columns that a model's `schema` names, with the types that it gives them."""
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
        raise InputError(
            f"{sheet.path} lacks columns that the model needs: {listing(absent)}. Add them, under "
            "the names that they had in the training data."
        )
    columns: dict[str, dict[str, Any]] = defaultdict(dict)
    notation = {}
    for name, kind in schema.items():
        _, columns[kind][name], notation[name] = _typed(sheet, source[name], kind, reading, notes)
    notation |= _date_orders(sheet, columns["date"], reading, notes, required=False)
    return _table(len(sheet), columns, notation)


def _typed(
    sheet: Sheet, name: str, kind: str, reading: Reading, notes: list[str]
) -> tuple[str, Any, str]:
    """Return a column's type, values and unit. The type is "" for a column that cannot be used.

    Without a `kind`, the cells decide the type.
    """
    if kind == "image":
        items = images_in(sheet, name, certain=True)
        assert items is not None
        if missing := int(Images(items).missing.sum()):
            notes.append(f"{sheet.path}: {counted(missing, 'row has', 'rows have')} no {name!r}.")
        return kind, items, ""
    if kind in ("", "number"):
        if numbers := read_numbers(sheet, name, reading, notes, required=bool(kind)):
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
    """Return the order of day and month in each column of dates that needs one.

    The column's own cells decide, or else --date-order, or else at a fit the other columns of
    dates.
    """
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


def _use_last_resorts(sheet: Sheet, columns: dict[str, dict[str, Any]]) -> None:
    """Make features of the names that are words, or else of the serial numbers."""
    columns["text"] = {name: cells for name, cells in columns["names"].items() if _are_words(cells)}
    for name in columns["text"]:
        refuse_other_media(sheet, name, even_if_absent=True)
    if not columns["text"]:
        columns["number"] = columns.pop("serial", {})


def _note_unused(sheet: Sheet, columns: dict[str, dict[str, Any]], notes: list[str]) -> None:
    if unused := [name for name in columns["names"] if name not in columns["text"]]:
        notes.append(
            f"{sheet.path}: {listing(unused)} differs in nearly every row and is not a feature. "
            "Name the column with --text-column if it is text, or --id-column if it is the id."
        )
    if serial := columns["serial"]:
        notes.append(
            f"{sheet.path}: these columns look like running numbers, and are not used as features: "
            f"{listing(serial)}. To use such a column, write its values as a date, or with a unit "
            "such as '12 days'."
        )
    if empty := columns["empty"]:
        notes.append(
            f"{sheet.path}: these columns are empty, and are not used as features: "
            f"{listing(empty)}."
        )


def _table(rows: int, columns: dict[str, dict[str, Any]], notation: Mapping[str, str]) -> Table:
    by_type = {}
    for kind in filter(columns.get, FEATURISERS):
        names, values = tuple(columns[kind]), list(columns[kind].values())
        stacked = stack_numbers(values, rows) if kind == "number" else np.stack(values, axis=1)
        by_type[kind] = Columns(names, stacked, {n: notation[n] for n in names if notation[n]})
    return Table(rows, by_type)


def _are_words(cells: np.ndarray) -> bool:
    sample = "".join(cells[:_LETTER_SAMPLE])
    return sum(letter.isalpha() or letter == " " for letter in sample) > _LETTER_SHARE * len(sample)


def image_columns(sheet: Sheet, reading: Reading, used: set[str]) -> list[str]:
    """Return the column that --image-column names, or those that hold images.

    Beside the files' own bytes, their paths are only names.
    """
    if reading.image_column:
        return [sheet.named(reading.image_column, "--image-column")]
    left_out = {plain(name) for name in (*reading.ignore, reading.text_column or "")}
    free = [name for name in sheet.columns if name not in used and plain(name) not in left_out]
    images = {name: items for name in free if (items := images_in(sheet, name)) is not None}
    embedded = [name for name in images if not isinstance(next(filter(None, images[name])), str)]
    return embedded or list(images)


def _free_columns(sheet: Sheet, reading: Reading, used: set[str]) -> list[str]:
    ignored = {plain(name) for name in (*reading.ignore, reading.group_column) if name}
    free = [name for name in sheet.columns if name not in used]
    free = [name for name in free if name != sheet.index or distinct(sheet, name) < len(sheet)]
    free = [n for n in free if ignored.isdisjoint((plain(n), plain(unprefixed(n))))]
    questions = [name for name in reading.ignore if not sheet.matching(name)]
    return [n for n in free if not any(is_part_of(n, question) for question in questions)]

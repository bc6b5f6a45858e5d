"""From rows of text to a sheet: the header, and the titles, gaps and totals that people leave."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, repeat, zip_longest
from operator import itemgetter
from pathlib import Path

import numpy as np

from partiallabel.data.cells import NUMBER, cell_text, unescape
from partiallabel.errors import InputError, listing
from partiallabel.reading.ids import looks_like_id
from partiallabel.reading.options import KNOWN_NAMES, Reading, plain
from partiallabel.reading.sheet import UNNAMED_FIRST, Sheet, checked, objects

Row = tuple[int, list[str]]  # A row has its number in the file, and its cells.
Batch = tuple[Sequence[int], list[list[str]]]  # A batch has the numbers and cells of several rows.
# It takes the first line to read, the columns to try and the header, and returns those of numbers.
NumberReader = Callable[[int, list[int], list[str]], dict[int, np.ndarray]]

HEAD_ROWS = 200  # The header and the separator are judged by the first rows alone, to save time.
BATCH_ROWS = 500  # More would keep the garbage collector busy.
_TITLE_ROWS = 30  # Further down, a row with a word such as `label` is data and no header.
_LONGEST_NAME = 40  # A longer cell is text, and is not compared with the known names.
_INVISIBLE = " \t\r\n\u00a0\u200b\u202f\u3000\ufeff\x1a"
_RULE = re.compile(r"(:?-{3,}:?)?")  # A blank cell, or the rule below a Markdown table's header.
_IMAGE_FILE = re.compile(r"\w\.(png|jpe?g|bmp|gif|tiff?|webp)(\s|$)", re.I)
_TOTAL_NAMES = ("total", "totals", "sum", "grand total")
_FIGURE = re.compile(r"[\d\s.,+-]*")
_ROUNDING = 0.01  # A spreadsheet sums the exact values, but saves them as they are shown.


def stripped(cells: list[str]) -> list[str]:
    return [cell.strip(_INVISIBLE) for cell in cells]


def known_names(cells: list[str]) -> int:
    """Return how many of the cells are usual names of columns, such as `id` and `label`."""
    return sum(
        len(cell) < _LONGEST_NAME
        and (plain(cell) in KNOWN_NAMES or cell.startswith(("INPUT:", "OUTPUT:")))
        for cell in cells
    )


def find_header(head: Sequence[list[str]]) -> int:
    """Return the index of the header among the first rows. Titles above it are narrower."""
    widths = [sum(map(bool, cells)) for cells in head]
    if not any(widths):
        return 0
    usual_width = Counter(filter(None, widths)).most_common(1)[0][0]
    # A row with known names is the header if it is as wide as the table, and no table precedes it.
    for index, cells in enumerate(head[:_TITLE_ROWS]):
        width, above, names = widths[index], widths[:index], known_names(cells)
        widest = width > max(above, default=0)
        distinct = len(set(cells) - {""}) == width
        if width > 1 and distinct and (names > 1 or (names and widest)):
            if width >= usual_width and (widest or above.count(max(above)) == 1):
                return index
    # Otherwise it is the first row that fills more than half of the usual width.
    return next(index for index, width in enumerate(widths) if width * 2 > usual_width)


def _is_matrix_row(first: list[str], below: list[list[str]]) -> bool:
    """Return whether the first row is made of the cells below it, and unfit to be a header."""
    names = first[1:]  # The first cell may be an id, or blank above an index.
    filled = set(names) - {""}
    if known_names(first) or 2 * len(filled.intersection(chain(*below))) <= len(filled):
        return False
    unnamed = any(
        not name and any(row[i] for row in below if i < len(row)) for i, name in enumerate(names, 1)
    )
    cells = list(filter(None, first))
    numbers = list(map(float, cells)) if all(map(NUMBER.fullmatch, cells)) else []
    return unnamed or len(set(cells)) < len(cells) or numbers != sorted(numbers)


def _check_header(where: str, header: list[str], below: list[list[str]]) -> None:
    """Refuse a first row that is data: as a header it would be lost without a word."""
    if all(NUMBER.fullmatch(c) for c in header) and any("." in cell for cell in header):
        raise InputError(
            f"{where}: these are numbers, so the file has no header. Add one of column names."
        )
    if known_names(header):
        return
    words = header[0].split() if len(header) == 1 else []
    figures = sum(bool(re.fullmatch(r"[\d.:+-]+", word)) for word in words)
    if (
        (known_names(words) > 1 and " " in "".join(chain(*below[:1])))
        or figures > 1
        or "__label__" in header[0]
    ):
        raise InputError(
            f"{where}: the cells seem to be separated by spaces, which is not supported. Put "
            "commas between them, below a header such as id,label."
        )
    below = [cells for cells in below if len(header) == 1 or cells[: len(header)] != header]
    for index, name in enumerate(header):
        cells = {row[index] for row in below if index < len(row)} - {""}
        recurs = name in cells and len(cells) > 1 and not NUMBER.fullmatch(name)
        if recurs or (cells and all(map(_IMAGE_FILE.search, {name, *cells}))):
            raise InputError(
                f"{where}: {listing([name])} is like the cells below it, so the file has no "
                "header. Add one, such as id,label, and put commas between the cells."
            )


class _Texts(dict[str, str]):
    """A map from a cell to its tidy text, so that each distinct cell is tidied and stored once."""

    def __missing__(self, cell: str) -> str:
        text = cell.strip(_INVISIBLE)
        self[cell] = text = unescape(text) if text[:1] == "'" else text
        return text


def _body_row(where: str, cells: list[str], header: list[str], notes: list[str]) -> list[str]:
    """Return a row at the width of the header, or no cells if it holds no data."""
    width = len(header)
    if any(cells[width:]):
        raise InputError(
            f"{where} (starting {listing(cells[:1])}): {len(cells)} cells, but the header has "
            f"{width}. Put quotes around a cell that holds the separator, or write candidates as "
            "a|b."
        )
    # In a file of one column, a blank line is that column's empty cell.
    if width > 1 and all(map(_RULE.fullmatch, cells)):
        return []
    if width > 1 and cells[:width] == header:
        notes.append(f"{where}: the header is repeated, and was skipped.")
        return []
    return cells[:width] + [""] * (width - len(cells))


def _body(
    path: Path, batches: Iterator[Batch], header: list[str], notes: list[str], short: list[int]
) -> Iterator[Batch]:
    """Yield the rows of data, and append the numbers of those that end early to `short`."""
    waiting: list[Row] = []  # Blank lines in a file of one column are rows only if others follow.
    for lines, rows in batches:
        # Nearly every batch has nothing to mend, and is passed on without a look at each row.
        if not waiting and set(map(len, rows)) == {len(header)}:
            starts = map(str.strip, set(map(itemgetter(0), rows)), repeat(_INVISIBLE))
            if not any(start == header[0] or _RULE.fullmatch(start) for start in starts):
                yield lines, rows
                continue
        kept: list[Row] = []
        for line, written in zip(lines, rows, strict=True):
            if cells := _body_row(f"{path}, row {line}", stripped(written), header, notes):
                short += [line] if any(cells) and len(written) < len(header) else []
                waiting.append((line, cells))
            if any(cells):
                kept += waiting
                waiting = []
        yield [line for line, _ in kept], [cells for _, cells in kept]


def _may_be_numbers(header: list[str], below: list[list[str]], reading: Reading) -> list[int]:
    """Return the columns that start with numbers, except ids, labels and zero-padded codes."""
    spelt = KNOWN_NAMES | {"", *map(plain, reading.named_columns)}
    return [
        index
        for index, (name, *cells) in enumerate(zip_longest(header, *below, fillvalue=""))
        if plain(name) not in spelt
        and not looks_like_id(name)
        and any(map(NUMBER.fullmatch, cells))
        and not any(cell[:1] == "0" and cell[1:2].isdigit() for cell in cells)
    ]


def from_rows(
    path: Path, batches: Iterator[Batch], reading: Reading, read_numbers: NumberReader | None = None
) -> Sheet:
    """Build a sheet of text, except for the columns that `read_numbers` gives."""
    lines, rows = next(batches, ((), []))
    head = [(line, stripped(cells)) for line, cells in zip(lines, rows[:HEAD_ROWS], strict=False)]
    if not any(any(cells) for _, cells in head):
        raise InputError(f"{path} is empty. It needs a header and at least one row.")
    start = find_header([cells for _, cells in head])
    line, header = head[start]
    notes = []
    below = [cells for _, cells in head[start + 1 :] if cells != header]
    if _is_matrix_row(header, below):
        firsts = [cells[0] for _, cells in head if cells]
        if reading.layout != "annotators" or len(set(firsts)) == len(firsts):  # Perhaps ids.
            raise InputError(
                f"{path}, row {line}: this row is like those below it, so the file has no header. "
                "Add one, such as id,annotator_1,annotator_2."
            )
        notes.append(f"{path} has no header, so each column was read as an annotator.")
        start, header = -1, [f"annotator_{n + 1}" for n in range(max(map(len, rows)))]
    elif any(any(cells) for _, cells in head[:start]):
        notes.append(f"{path}: the header is in row {line}; the text above it was skipped.")
    while not header[-1]:
        header = header[:-1]
    _check_header(f"{path}, row {line}", header, [cells for _, cells in head[start + 1 :]])
    numbers: dict[int, np.ndarray] = {}
    if read_numbers and (wanted := _may_be_numbers(header, below, reading)):
        numbers = read_numbers(lines[start + 1], wanted, header)
    texts = {index: (list[str](), _Texts()) for index in range(len(header)) if index not in numbers}
    records, kept, short = list[int](), list[int](), list[int]()

    def below_header() -> Iterator[Batch]:
        for batch in chain([(lines[start + 1 :], rows[start + 1 :])], batches):
            records.extend(batch[0] if numbers else ())
            yield batch

    for batch_lines, batch in _body(path, below_header(), header, notes, short):
        kept += batch_lines
        for index, (cells, tidy) in texts.items():
            cells += map(tidy.__getitem__, map(itemgetter(index), batch))
    if len(records) > len(kept):  # `read_numbers` has also read the rows that were skipped.
        is_data = np.isin(records, kept)
        numbers = {index: numbers.pop(index)[is_data] for index in list(numbers)}
    table = [numbers[i] if i in numbers else objects(texts[i][0]) for i in range(len(header))]
    if kept and _ends_in_totals(table, f"{path}, row {kept[-1]}"):
        notes.append(f"{path}, row {kept.pop()}: a row of totals was skipped.")
        table = [column[:-1] for column in table]
    columns = _named_columns(path, header, table, kept)
    return checked(Sheet(path, columns, np.array(kept), tuple(notes), short_rows=tuple(short)))


def _named_columns(
    path: Path, header: list[str], table: list[np.ndarray], lines: list[int]
) -> dict[str, np.ndarray]:
    """Return the columns by their names. Only the first, an index, may lack one."""
    columns: dict[str, np.ndarray] = {}
    for index, (name, values) in enumerate(zip(header, table, strict=True)):
        if not name and not any(values):
            continue
        if not name and columns:
            line = lines[int(np.flatnonzero(values != "")[0])]
            raise InputError(f"{path}, row {line}: column {index + 1} has no name. Give it one.")
        name = unescape(name) or UNNAMED_FIRST
        if name in columns:
            raise InputError(f"{path}: two columns are named {listing([name])}. Rename one.")
        columns[name] = values
    return columns


def _figures(cells: list[str], decimal_mark: str) -> np.ndarray:
    """Read the cells without their units and thousands separators. Other cells become 0."""
    digits = (re.sub(rf"[^\d{decimal_mark}-]", "", cell).replace(",", ".") for cell in cells)
    return np.array([float(text) if NUMBER.fullmatch(text) else 0 for text in digits])


def _adds_up(cells: list[str]) -> bool:
    """Return whether the last cell is the sum or the count of the others."""
    readings = (_figures(cells, mark) for mark in ".,")
    is_sum = any(np.isclose(n[-1], n[:-1].sum(), rtol=_ROUNDING) for n in readings)
    return is_sum or cells[-1] == str(sum(map(bool, cells[:-1])))


def _ends_in_totals(table: list[np.ndarray], where: str) -> bool:
    """Return whether the last row holds totals, and is no example that is called Total.

    The name only raises the question. The figures answer it, or a shape that no other row has.
    """
    name, *figures = (cell_text(column[-1:].tolist()[0]) for column in table)
    if name.casefold().rstrip(":") not in _TOTAL_NAMES or len(table[0]) < 2:
        return False
    if not any(figures) or not all(map(_FIGURE.fullmatch, figures)):
        return False
    names, *columns = (list(map(cell_text, column.tolist())) for column in table)
    filled = [cells for cells in columns if cells[-1]]
    only_gap = any(not cells[-1] and all(cells[:-1]) for cells in columns)
    if all(map(_adds_up, filled)) or only_gap or all(map(NUMBER.fullmatch, names[:-1])):
        return True
    if all(n[-1] <= n[:-1].max() for n in (_figures(cells, ".") for cells in filled)):
        return False
    raise InputError(
        f"{where}: {name!r} could be an example, or a row of totals that do not add up. Delete the "
        "row if it holds totals, or move it up if it is an example."
    )

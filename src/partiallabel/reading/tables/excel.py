"""Excel workbooks."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from partiallabel.data.cells import cell_text
from partiallabel.reading.options import Reading
from partiallabel.reading.sheet import Sheet
from partiallabel.reading.tables import check_expansion
from partiallabel.reading.tables.rows import (
    BATCH_ROWS,
    HEAD_ROWS,
    Batch,
    Row,
    from_rows,
    known_names,
)

KIND = "an Excel workbook"
SUFFIXES = (".xlsx", ".xlsm")
_MERGED = re.compile(rb"""mergeCell\s+ref=["']([A-Z]+)(\d+):[A-Z]+(\d+)""")


def _rows(page: Any) -> Iterator[Row]:
    return ((n, [cell_text(cell) for cell in row]) for n, row in enumerate(page.values, 1))


def _filled_down(page: Any, xml: bytes) -> Iterator[Row]:
    """A cell that is merged over several rows belongs to each of them."""
    from openpyxl.utils import column_index_from_string

    starts: dict[int, dict[int, int]] = {}
    for letters, top, bottom in _MERGED.findall(xml):  # Read-only pages do not list these.
        column = column_index_from_string(letters.decode()) - 1
        starts.setdefault(int(top), {})[column] = int(bottom)
    spanning: dict[int, tuple[int, str]] = {}
    for number, cells in _rows(page):
        spanning = {column: span for column, span in spanning.items() if span[0] >= number}
        for column, (_, text) in spanning.items() if any(cells) else ():
            cells += [""] * (column + 1 - len(cells))
            cells[column] = text
        for column, last in starts.get(number, {}).items():
            spanning[column] = (last, "".join(cells[column : column + 1]))
        yield number, cells


def _batches(rows: Iterator[Row]) -> Iterator[Batch]:
    while batch := list(islice(rows, BATCH_ROWS)):
        yield [number for number, _ in batch], [cells for _, cells in batch]


def _merit(page: Any) -> tuple[bool, bool]:
    """A cover sheet has no known column, and usually no row of several cells."""
    wide = [cells for _, cells in islice(_rows(page), HEAD_ROWS) if any(cells[1:])]
    return any(map(known_names, wide[:5])), len(wide) > 1


def read(path: Path, reading: Reading) -> Sheet:
    from openpyxl.reader.excel import ExcelReader

    check_expansion(path, text=True)
    reader = ExcelReader(path, read_only=True, data_only=True)
    with reader.archive as archive:
        reader.read()
        pages = [page for page in reader.wb.worksheets if page.sheet_state == "visible"]
        for page in pages:
            page.reset_dimensions()  # Some programs write a wrong size.
        page = max(pages, key=_merit)
        members = {entry.name: link.target for entry, link in reader.parser.find_sheets()}
        rows = _filled_down(page, archive.read(members[page.title]))
        sheet = from_rows(path, _batches(rows), reading)
    if len(pages) > 1:
        return sheet.noting(f"of {len(pages)} sheets, only {page.title!r} was read.")
    return sheet

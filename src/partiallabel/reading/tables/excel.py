"""Excel workbooks. A worksheet is called a page here, to keep it apart from `Sheet`."""

import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

from partiallabel.data.cells import cell_text
from partiallabel.errors import InputError, listing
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
_HEADER_ROWS = 5  # A header is sought in so many filled rows, since titles may stand above it.


def _rows(page: Any) -> Iterator[Row]:
    return ((n, [cell_text(cell) for cell in row]) for n, row in enumerate(page.values, 1))


def _filled_down(page: Any, xml: bytes) -> Iterator[Row]:
    """Yield a page's rows, with a cell that is merged over several rows copied into each."""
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


def _merit(page: Any) -> tuple[int, bool, bool]:
    """Rank a page as the table. A cover has no known column, and a list of classes only one."""
    filled = [cells for _, cells in islice(_rows(page), HEAD_ROWS) if any(cells)]
    wide = [cells for cells in filled if any(cells[1:])]
    known_columns = max(map(known_names, (wide or filled)[:_HEADER_ROWS]), default=0)
    return min(known_columns, 2), len(wide) > 1, bool(filled)


def _table_page(path: Path, pages: list[Any]) -> Any:
    merits = list(map(_merit, pages))
    tables = [page for page, merit in zip(pages, merits, strict=True) if merit == max(merits)]
    if len(tables) > 1 and any(max(merits)):
        raise InputError(
            f"{path}: the sheets {listing([page.title for page in tables])} each hold a table. "
            "Hide all but the one to read, or save each as a file of its own."
        )
    return tables[0]


def read(path: Path, reading: Reading) -> Sheet:
    from openpyxl.reader.excel import ExcelReader

    check_expansion(path, text=True)
    reader = ExcelReader(path, read_only=True, data_only=True)
    with reader.archive as archive:
        reader.read()
        pages = [page for page in reader.wb.worksheets if page.sheet_state == "visible"]
        for page in pages:
            page.reset_dimensions()  # Some programs write a wrong size.
        page = _table_page(path, pages)
        members = {entry.name: link.target for entry, link in reader.parser.find_sheets()}
        rows = _filled_down(page, archive.read(members[page.title]))
        sheet = from_rows(path, _batches(rows), reading)
    if len(pages) > 1:
        return sheet.noting(f"of {len(pages)} sheets, only {page.title!r} was read.")
    return sheet

"""An `id,label` file as a spreadsheet leaves it, with notes anywhere and numbers without zeros."""

import csv
import re
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np

from partiallabel.data.cells import unescape
from partiallabel.errors import InputError
from partiallabel.reading.sheet import Sheet, objects
from partiallabel.reading.tables import read_sheet
from partiallabel.reading.tables.text import open_text

NONE_OF_THESE = "none of these"
UNDECIDED = "(undecided)"  # The label of a row that is in the file for its notes alone.
UNNAMED = ""  # The column of the cells that have no header.
_HEADER = re.compile(r' *"?id"? *([,;\t]) *"?label"? *(\1|\r?$)', re.I)
_PADDED = re.compile(r"0*(\d+)([.,]0)?")
_MOST_TITLE_LINES = 20  # People put a few lines of notes above the header, but not pages.


def decision_sheet(path: Path) -> Sheet:
    """Read a file of decisions, which may have no rows.

    A line that holds only notes becomes a comment: its text, after a #, is its id.
    """
    lines = list(open_text(path).lines()) if path.suffix == ".csv" and path.is_file() else []
    top = lines[:_MOST_TITLE_LINES]
    start = next((number for number, line in enumerate(top) if _HEADER.match(line)), None)
    if start is None:
        return read_sheet(path)
    separator = next(_HEADER.finditer(lines[start]))[1]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    table: dict[int, list[str]] = {}
    try:
        for row in reader:
            table[reader.line_num] = [unescape(cell.strip()) for cell in row]
    except csv.Error:
        raise InputError(
            f"{path}, row {reader.line_num} or before: a quotation mark is not closed where its "
            'cell ends. Check the quotes; one inside a cell is written "".'
        ) from None
    header = ["id", "label", *table.pop(start + 1)[2:]]
    header += [UNNAMED] * (max(map(len, table.values()), default=0) - len(header))
    rows = {line: cells for line, cells in table.items() if any(cells)}
    for line, cells in rows.items():
        if line <= start or not any(cells[:2]):
            rows[line] = ["# " + " ".join(filter(None, cells)).lstrip("# ")]
    columns = {}
    for name in dict.fromkeys(header):
        places = [place for place, title in enumerate(header) if title == name]
        columns[name] = objects(
            " ".join(filter(None, (cells[place] for place in places if place < len(cells))))
            for cells in rows.values()
        )
    return Sheet(path, columns, np.array(list(rows), int))


def restoring_zeros(names: Iterable[str]) -> Callable[[str], str]:
    """Return a function that turns 7 into the one of `names` that is 007, and keeps other text."""
    spelt, padded = set(names), dict[str, list[str]]()
    for name in spelt:
        if name[:1] == "0" and (number := _PADDED.fullmatch(name)):
            padded.setdefault(number[1], []).append(name)

    def restored(text: str) -> str:
        number = None if text in spelt else _PADDED.fullmatch(text)
        fitting = padded.get(number[1], []) if number else []
        return fitting[0] if len(fitting) == 1 else text

    return restored

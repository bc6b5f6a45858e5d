"""Whether a table's last row holds its totals, or is an example that happens to be called Total."""

import re

import numpy as np

from partiallabel.data.cells import NUMBER, cell_text
from partiallabel.errors import InputError

_NAMES = ("total", "totals", "sum", "grand total")
_FIGURE = re.compile(r"[\d\s.,+-]*")
_ROUNDING = 0.01  # A spreadsheet sums the exact values, but saves them as they are shown.


def _numbers(cells: list[str], decimal_mark: str) -> np.ndarray:
    """Read the cells without their units and thousands separators. Other cells become 0."""
    digits = (re.sub(rf"[^\d{decimal_mark}-]", "", cell).replace(",", ".") for cell in cells)
    return np.array([float(text) if NUMBER.fullmatch(text) else 0 for text in digits])


def _adds_up(cells: list[str]) -> bool:
    """Whether the last cell is the sum or the count of the others."""
    readings = (_numbers(cells, mark) for mark in ".,")
    is_sum = any(np.isclose(n[-1], n[:-1].sum(), rtol=_ROUNDING) for n in readings)
    return is_sum or cells[-1] == str(sum(map(bool, cells[:-1])))


def ends_in_totals(table: list[np.ndarray], where: str) -> bool:
    """The name only raises the question. The figures, or a shape that no other row has, answer."""
    name, *figures = (cell_text(column[-1:].tolist()[0]) for column in table)
    if name.casefold().rstrip(":") not in _NAMES or len(table[0]) < 2:
        return False
    if not any(figures) or not all(map(_FIGURE.fullmatch, figures)):
        return False
    names, *columns = (list(map(cell_text, column.tolist())) for column in table)
    filled = [cells for cells in columns if cells[-1]]
    only_gap = any(not cells[-1] and all(cells[:-1]) for cells in columns)
    if all(map(_adds_up, filled)) or only_gap or all(map(NUMBER.fullmatch, names[:-1])):
        return True
    if all(n[-1] <= n[:-1].max() for n in (_numbers(cells, ".") for cells in filled)):
        return False
    raise InputError(
        f"{where}: {name!r} could be an example, or a row of totals that do not add up. Delete the "
        "row if it holds totals, or move it up if it is an example."
    )

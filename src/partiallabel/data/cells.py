"""Text in cells: writing it so that a spreadsheet will not run it, and reading it back."""

import ast
import csv
import json
import re
import warnings
from collections.abc import Iterable, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from partiallabel.errors import InputError
from partiallabel.support import limits
from partiallabel.support.files import replacing

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?", re.ASCII)
_FORMULA = re.compile(r"'*(\s*[=+\-@＝＋－＠]|[\t\r])")  # noqa: RUF001
_NEEDS_JSON = re.compile(r"[|;,\n\r]|^[!\[{]")
_JSON_TOKEN = re.compile(r'"[^"\\]*+(?:\\.[^"\\]*+)*+"?|[\[\]{}]', re.S)
_LARGEST_WHOLE = 1e16  # From here on, Python writes a float with an exponent, as digits are lost.


def _would_run(text: str) -> bool:
    return bool(_FORMULA.match(text)) and not NUMBER.fullmatch(text.lstrip("'"))


@lru_cache(maxsize=1 << 12)  # Most cells of a large output repeat a few class names.
def escape(text: str) -> str:
    """Put an apostrophe before a formula, and before text that looks like an escaped one."""
    return "'" + text if _would_run(text) else text


def unescape(text: str) -> str:
    """Remove the apostrophe that `escape` put before a formula."""
    return text[1:] if text.startswith("'") and _would_run(text) else text


def set_cell(names: Sequence[str]) -> str:
    """Return the names as `cat|dog`, or as a JSON list where one of them would be misread."""
    if any(map(_NEEDS_JSON.search, names)):
        return json.dumps(list(names), ensure_ascii=False)
    return "|".join(names)


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write atomically, with every text escaped."""
    write_escaped(path, header, map(escaped, rows))


def escaped(cells: Iterable[object]) -> list[object]:
    """Return the cells of a row or a column, with every text escaped."""
    return [escape(cell) if isinstance(cell, str) else cell for cell in cells]


def write_escaped(path: Path, header: Sequence[str], rows: Iterable[Iterable[object]]) -> None:
    """Write atomically rows whose texts have been `escaped`."""
    with (
        replacing(path) as temporary,
        temporary.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
    ):
        writer = csv.writer(file)
        writer.writerow(escaped(header))
        writer.writerows(rows)


def parse_json(text: str, where: str) -> Any:
    """Parse JSON, and stop with a message that names `where` if it is invalid or too deep."""
    if text.count("[") + text.count("{") > limits.JSON_DEPTH:
        depth = 0
        for token in _JSON_TOKEN.finditer(text):
            depth += {"[": 1, "{": 1, "]": -1, "}": -1}.get(text[token.start()], 0)
            if depth > limits.JSON_DEPTH:
                raise InputError(
                    f"{where}: JSON is nested beyond the limit of {limits.JSON_DEPTH}. Flatten it."
                )
    try:
        return json.loads(text)
    except ValueError as error:
        raise InputError(f"{where}: not valid JSON ({error}). Correct it there.") from None


def parse_literal(cell: Any) -> Any:
    """Parse a list or object that was saved as JSON or printed by Python. Keep anything else."""
    if not isinstance(cell, str) or cell[:1] + cell[-1:] not in ("[]", "{}", "()"):
        return cell
    try:
        return parse_json(cell, "")
    except InputError:
        pass
    try:
        with warnings.catch_warnings(action="ignore"):  # Python warns of stray backslashes.
            value = ast.literal_eval(cell)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return cell
    if isinstance(value, list) and len(value) == 1 and "' '" in cell:
        return cell[2:-2].split("' '")  # NumPy prints lists without commas.
    if isinstance(value, set | tuple):
        return sorted(value, key=str)
    return value if isinstance(value, list | dict) else cell


def cell_text(value: object) -> str:
    """Return a typed cell of Excel, JSON or Parquet as the text that a CSV file would hold."""
    if isinstance(value, str):
        return value.strip()
    if value is None or (isinstance(value, float) and value != value):
        return ""
    if isinstance(value, float) and value.is_integer() and abs(value) < _LARGEST_WHOLE:
        return str(int(value))
    if isinstance(value, list | dict):
        return json.dumps(value, ensure_ascii=False, default=str, skipkeys=True)
    return str(value).strip()

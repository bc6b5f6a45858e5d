"""CSV and its relatives, with whatever separator they were saved."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import accumulate, islice
from pathlib import Path

import numpy as np

from partiallabel.errors import InputError
from partiallabel.reading.options import Reading
from partiallabel.reading.sheet import Sheet
from partiallabel.reading.tables import json_records
from partiallabel.reading.tables.rows import (
    BATCH_ROWS,
    HEAD_ROWS,
    Batch,
    find_header,
    from_rows,
    known_names,
    stripped,
)
from partiallabel.reading.tables.text import TextFile, open_text
from partiallabel.reading.tables.unread import refuse
from partiallabel.support import limits

KIND = "a table"
SUFFIXES = (".csv", ".tsv", ".txt")
LARGE_BYTES = 16 << 20  # Above this, Arrow reads the numbers.
_BATCH_CELLS = 64_000  # A wide table's batches have fewer rows, to bound their memory.
_LINE_END = re.compile(r"\r\n?|\n")
_QUOTED = re.compile(r'"((?:[^"]|"")*+)"\s*')


def _batches(
    path: Path, lines: Iterable[str], separator: str, first: int = 1, *, quotes: bool = True
) -> Iterator[Batch]:
    """Yield a file's rows in batches, with their line numbers counted from `first`.

    Without `quotes`, a quotation mark hides neither a separator nor a line end.
    """
    csv.field_size_limit(max(csv.field_size_limit(), limits.CELL_CHARACTERS))
    reader = csv.reader(
        lines,
        delimiter=separator,
        skipinitialspace=True,
        strict=True,
        quoting=csv.QUOTE_MINIMAL if quotes else csv.QUOTE_NONE,
    )
    size = HEAD_ROWS
    while True:
        start, rows, broken = first + reader.line_num, list[list[str]](), False
        try:
            rows.extend(islice(reader, size))
        except csv.Error:
            broken = True
        starts: Sequence[int] = range(start, start + len(rows) + 1)
        if starts[-1] != first + reader.line_num:  # Some cells hold line ends.
            spans = (1 + len(_LINE_END.findall(" ".join(cells))) for cells in rows)
            starts = list(accumulate(spans, initial=start))
        if rows:
            yield starts[:-1], rows if quotes else list(map(_unquoted, rows))
        if broken:
            raise InputError(
                f"{path}, row {starts[-1]}: a quotation mark is not closed where its cell ends, or "
                f"a cell passes the limit of {limits.CELL_CHARACTERS:,} characters. Check the "
                'quotes; one inside a cell is written "".'
            )
        if not rows:
            return
        size = min(BATCH_ROWS, _BATCH_CELLS // (len(rows[-1]) + 1) + 1)


def _unquoted(cells: list[str]) -> list[str]:
    if '"' not in "".join(cells):
        return cells
    return [m[1].replace('""', '"') if (m := _QUOTED.fullmatch(cell)) else cell for cell in cells]


def _head(batches: Iterator[Batch]) -> list[list[str]]:
    with suppress(InputError):  # The wrong separator breaks the first row.
        return list(map(stripped, next(batches, ((), []))[1]))
    return []


def _separator(path: Path, sample: list[str]) -> str:
    """Return the separator under which the header is known and the rows agree with it."""

    def merit(separator: str) -> tuple[int, bool, float]:
        head = _head(_batches(path, sample, separator))
        if not any(map(any, head)):
            return 0, False, 0
        header, *body = head[find_header(head) :]
        agreeing = np.mean([len(cells) == len(header) for cells in body if any(cells)] or [False])
        return known_names(header), len(header) > 1, float(agreeing)

    first = next(filter(None, map(str.strip, sample)), "")
    lone = known_names([first]) and not re.search(r"[,;\t|]", first)
    best = max(",;\t|", key=merit)
    # NUL never occurs, so it reads each line as one cell: a file of one column.
    return "\0" if lone and not all(merit(best)[:2]) else best


def _lines_are_rows(file: TextFile) -> bool:
    """Return whether all lines have as many tabs, so that quotation marks are mere text.

    Most writers of TSV do not escape them.
    """
    return len({line.count("\t") for line in file.lines()} - {0}) == 1 and all(
        "\t" in line for line in file.lines() if line.count('"') % 2
    )


def read(path: Path, reading: Reading) -> Sheet:
    file = open_text(path, reading.encoding)
    sample = list(islice(file.lines(), 2 * HEAD_ROWS))
    start = "".join(sample[:20]).lstrip()
    if re.match(r'(\[\s*)?\{\s*"', start):
        return json_records.read(path, reading)
    if re.match(r"<(\?xml|!doctype|[\w:-]+(>\s*<|\s+[\w:-]+=))", start, re.I):
        refuse(path, "XML or HTML")
    # A first line such as `sep=;` tells Excel the separator.
    hint = re.fullmatch(r'"?sep=([,;\t|])"?[,;\t]*\s*', sample[0] if sample else "")
    separator = hint[1] if hint else _separator(path, sample)
    skipped = 1 if hint else 0
    quotes = separator != "\t" or not _lines_are_rows(file)
    rows = _batches(
        path, islice(file.lines(), skipped, None), separator, skipped + 1, quotes=quotes
    )
    numbers = None
    if file.size > LARGE_BYTES:
        from partiallabel.reading.tables.arrow import read_numbers

        numbers = partial(read_numbers, file, separator, quotes)
    sheet = from_rows(path, rows, reading, numbers)
    return replace(sheet, notes=sheet.notes + file.notes, separator=separator)

"""JSON, JSON Lines, and a folder with a JSON file per record."""

from pathlib import Path
from typing import Any

import numpy as np

from partiallabel.data.cells import parse_json
from partiallabel.errors import InputError
from partiallabel.reading.options import Reading
from partiallabel.reading.sheet import UNNAMED_FIRST, Sheet, checked, columns_of
from partiallabel.reading.tables.text import TextFile, open_text
from partiallabel.reading.tables.unread import refuse

KIND = "JSON"
SUFFIXES = (".json", ".jsonl", ".ndjson", ".manifest", "/")


def _indexed(records: list[dict[str, Any]], index: list[Any]) -> list[dict[str, Any]]:
    """Put pandas' index first, as its CSV has it, unless the index only counts the rows."""
    if list(map(str, index)) == list(map(str, range(len(index)))):
        return records
    return [{UNNAMED_FIRST: key} | record for key, record in zip(index, records, strict=True)]


def _unwrapped(path: Path, whole: dict[str, Any]) -> list[Any]:
    """Return the records of a file that is one object, in any form that pandas or people write."""
    parts = list(whole.values())
    if {"images", "annotations", "categories"} <= whole.keys():
        refuse(path, "COCO")
    if len(parts) == 1 and isinstance(parts[0], list) and parts[0]:
        if isinstance(parts[0][0], dict):
            return parts[0]
    # By default pandas writes {column: {index: cell}}.
    if parts and all(isinstance(part, dict) and part.keys() == parts[0].keys() for part in parts):
        if all(key.isdecimal() for key in parts[0]):
            records = [{name: cells[key] for name, cells in whole.items()} for key in parts[0]]
            return _indexed(records, list(parts[0]))
    if len(parts) > 1 and "id" in whole and all(isinstance(part, list) for part in parts):
        return [dict(zip(whole, row, strict=True)) for row in zip(*parts, strict=True)]
    if {"columns", "data"} <= whole.keys() <= {"columns", "data", "index"}:
        records = [dict(zip(whole["columns"], row, strict=True)) for row in whole["data"]]
        return _indexed(records, whole.get("index", []))
    return [whole]


def _records(file: TextFile) -> list[tuple[int, Any]]:
    """Return the records of a JSON or JSON Lines file, each with its number for messages."""
    lines = list(file.lines())
    filled = [(n, line) for n, line in enumerate(map(str.strip, lines), 1) if line]
    if not filled:
        raise InputError(f"{file.path} is empty. It needs at least one record.")
    if len(filled) > 1 and filled[0][1][0] + filled[0][1][-1] == "{}":
        return [(n, parse_json(line, f"{file.path}, row {n}")) for n, line in filled]
    whole = parse_json("".join(lines), str(file.path))
    if isinstance(whole, dict):
        whole = _unwrapped(file.path, whole)
    return list(enumerate(whole if isinstance(whole, list) else [whole], 1))


def read(path: Path, reading: Reading) -> Sheet:
    paths = [path]
    if path.is_dir():  # Label Studio's storage writes a file per annotation, some without suffix.
        visible = (p for p in sorted(path.iterdir()) if p.is_file() and p.name[0] != ".")
        paths = [p for p in visible if p.suffix.lower() in ("", ".json")]
        if not paths:
            raise InputError(f"{path} is a folder without JSON files. Name a file of labels.")
    files = [open_text(member, reading.encoding) for member in paths]
    records = [record for file in files for record in _records(file)]
    if path.is_dir():
        records = [(number, record) for number, (_, record) in enumerate(records, 1)]
    for number, record in records:
        if not isinstance(record, dict):
            raise InputError(
                f'{path}, row {number}: not an object. Write rows as {{"id": …, "candidates": …}}.'
            )
    columns = columns_of([record for _, record in records])
    notes = tuple(note for file in files for note in file.notes)
    return checked(Sheet(path, columns, np.array([number for number, _ in records]), notes))

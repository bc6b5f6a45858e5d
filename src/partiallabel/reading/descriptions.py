"""`--describe`: words for the classes."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from partiallabel.data.names import class_finder
from partiallabel.errors import InputError, listing
from partiallabel.reading.options import Reading
from partiallabel.reading.tables import read_sheet


def read_descriptions(
    descriptions: Path | Mapping[Any, str], classes: Sequence[str], reading: Reading
) -> dict[str, str]:
    """Return the descriptions in a file or a dict, under the classes as the labels spell them."""
    source, place = "descriptions", class_finder(classes)
    if isinstance(descriptions, Path):
        source, descriptions = str(descriptions), _in_file(descriptions, reading)
    if unknown := [str(name) for name in descriptions if place(str(name)) < 0]:
        raise InputError(
            f"{source} describes {listing(unknown)}, but the classes are {listing(classes)}. "
            "Spell them as the labels do, or leave them out."
        )
    return {classes[place(str(name))]: str(words) for name, words in descriptions.items()}


def _in_file(path: Path, reading: Reading) -> dict[str, str]:
    sheet = read_sheet(path, Reading(encoding=reading.encoding))
    columns = [*sheet.find(["class", "label", "name"])[:1], *sheet.find(["description"])]
    if len(columns) != 2:
        raise InputError(f"{path} needs the columns class and description. Add that header.")
    descriptions: dict[str, str] = {}
    for row, (name, words) in enumerate(zip(*map(sheet.text, columns), strict=True)):
        if words and descriptions.setdefault(name, words) != words:
            raise InputError(f"{sheet.where(row)} describes {name!r} again. Keep one of the two.")
    return descriptions

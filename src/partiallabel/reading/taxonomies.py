"""Taxonomy files: rows of parent and child, or a column per rank."""

import re
from collections import Counter
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from partiallabel.data.names import normalise
from partiallabel.data.taxonomy import Lineage, Taxonomy
from partiallabel.errors import InputError, listing
from partiallabel.reading.class_names import check_class_count
from partiallabel.reading.ids import distinct, looks_like_id, read_ids
from partiallabel.reading.options import MISSING_NUMBERS, REMARK_NAMES, Reading, plain
from partiallabel.reading.sheet import Sheet
from partiallabel.reading.tables import read_sheet

_RANKS = (
    "kingdom phylum superclass class subclass order suborder superfamily family subfamily tribe "
    "genus species subspecies supercategory category subcategory"
).split()
_NUMBERED = re.compile(r"(level|rank|tier)\d")
_BLANKS = MISSING_NUMBERS - {"none"}


def named_ranks(sheet: Sheet) -> list[str]:
    """Return the columns that are named as ranks, coarsest first, if there are two or more."""
    numbered = sorted((c for c in sheet.columns if _NUMBERED.fullmatch(plain(c))), key=plain)
    return next((ranks for ranks in (sheet.find(_RANKS), numbered) if len(ranks) > 1), [])


def coarsest_first(sheet: Sheet, columns: list[str]) -> list[str]:
    """Return the columns, reversed if the first has more distinct names than the last."""
    finest_first = columns and distinct(sheet, columns[0]) > distinct(sheet, columns[-1])
    # A finest rank that is mostly blank has few names too.
    return columns[::-1] if finest_first and all(sheet.text(columns[-1])) else columns


def lineages(sheet: Sheet, columns: list[str], reading: Reading) -> list[Lineage]:
    """Return each row's names from the top. A name that fills neighbouring ranks counts once."""
    rows = list(zip(*map(sheet.text, columns), strict=True)) or [()] * len(sheet)
    filled = {c for row in set(rows) for c in row if c.casefold() not in _BLANKS}
    names = {cell for cell in filled if not reading.is_missing(cell)}
    lineage = {row: tuple(n for n, _ in groupby(c for c in row if c in names)) for row in set(rows)}
    return [lineage[row] for row in rows]


def _from_outline(sheet: Sheet, columns: list[str]) -> Sheet:
    """Fill the blanks that start a row from the row above, as an indented list means them."""
    cells = {column: sheet.columns[column].astype(object) for column in columns}
    for row, names in enumerate(zip(*map(sheet.text, columns), strict=True)):
        indent = next((index for index, name in enumerate(names) if name), 0)
        for column in columns[:indent] if row else ():
            cells[column][row] = cells[column][row - 1]
    return sheet.with_columns(cells)


def read_taxonomy(path: Path, *, exact_names: bool = False) -> Taxonomy:
    return taxonomy_in(read_sheet(path), Reading(exact_names=exact_names))


def taxonomy_in(sheet: Sheet, reading: Reading) -> Taxonomy:
    """Return the taxonomy in a sheet with the columns parent,child or with a column per rank."""
    spelling: dict[str, str] = {}

    def spelt(name: str) -> str:
        return name if reading.exact_names else spelling.setdefault(normalise(name), name)

    source = str(sheet.path)
    if len(pair := sheet.find(["parent", "child"])) == 2:
        groups = set(map(normalise, sheet.text(pair[0])))
        # Leaves stay as they are listed, since `Co` and `CO` may both be classes.
        children = [spelt(n) if normalise(n) in groups else n for n in read_ids(sheet, pair[1])]
        taxonomy = Taxonomy(zip(map(spelt, sheet.text(pair[0])), children, strict=True), source)
    else:
        columns = [c for c in sheet.columns if plain(c) not in REMARK_NAMES]
        columns = [c for c in columns if not looks_like_id(c) or plain(c) in ("item", "task")]
        if len(columns) < 2 or any(plain(column).startswith("parent") for column in sheet.columns):
            raise InputError(
                f"{source} needs the columns parent,child or a column per rank, not "
                f"{listing(sheet.columns)}."
            )
        ranks = coarsest_first(sheet, columns)
        # Beside named ranks, the other columns are ranks only if each divides the one before.
        sizes = [distinct(sheet, *ranks[: depth + 1]) for depth in range(len(ranks))]
        if (named := named_ranks(sheet)) and (
            len(named) == len(ranks) or len(set(sizes)) < len(sizes)
        ):
            ranks = named
        paths = lineages(_from_outline(sheet, ranks), ranks, reading)
        above = len(ranks) - 1
        paths = [(*map(spelt, path[:above]), *path[above:]) for path in paths]
        taxonomy = Taxonomy.from_lineages(paths, source)
        taxonomy.ranks = ranks
    check_class_count(len(taxonomy.leaves), source)
    return taxonomy


def with_taxonomy(reading: Reading, notes: list[str]) -> Reading:
    """Read the file that `--taxonomy` names, once."""
    if reading.tree or not reading.taxonomy:
        return reading
    sheet = read_sheet(reading.taxonomy, Reading(encoding=reading.encoding))
    tree = taxonomy_in(sheet, reading)
    notes += sheet.notes
    parents = Counter(child for parent, child in tree.edges if parent)
    if shared := [name for name in tree.leaves if parents[name] > 1]:
        notes.append(
            f"{sheet.path}: {listing(shared)} each stand below several groups, and each name was "
            "read as one class. If a name means a different class in each group, give those "
            "classes different names."
        )
    return replace(reading, tree=tree)

"""The columns that say which example a row is about and who answered, and matching their ids.

A name only makes a column a candidate. Its cells decide: an item's id repeats from vote to vote,
but not for one annotator.
"""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from itertools import filterfalse
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from partiallabel.data.labels import positions
from partiallabel.errors import InputError, listing
from partiallabel.reading.options import (
    ID_NAMES,
    ITEM_NAMES,
    ITEM_WORDS,
    LABEL_NAMES,
    MISSING_NUMBERS,
    PERSON_NAMES,
    SPREADSHEET_ERROR,
    WORKER_NAMES,
    Reading,
    is_label_like,
    plain,
    unprefixed,
)
from partiallabel.reading.sheet import UNNAMED_FIRST, Sheet

ROUNDED_ID = re.compile(r"\d[.,]?\d{0,5}E\+[1-9]\d")  # A spreadsheet rounds long ids to this.
_MOSTLY = 0.75  # This share of the rows leaves room for answers that were submitted twice.
_WHOLE_FLOAT = re.compile(r"\d+[.,]0")
_ENDS_IN_ID = re.compile(r".*([ _-](id|ID|Id)|[a-z](Id|ID))|Unnamed: 0")
_OF_A_VOTE = re.compile(
    r"(classification|annotation|vote|judge?ment|response|answer|label|assignment)id"
)
_OF_A_GROUP = re.compile(
    r"(patient|batch|project|workflow|session|group|job|pool|site|class|category)id"
)

# Label Studio keeps an upload at such a path, on its own disk or in cloud storage.
_UPLOAD = re.compile(
    r"(?:(?:https?://[^/]+)?/(?:data/)?|.*/uploaded/\?filepath=)?upload/\d+/([^/]+)"
)
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


def looks_like_id(column: str) -> bool:
    """Return whether the column is named like an id of any kind."""
    named = plain(unprefixed(column)) in ID_NAMES or column == UNNAMED_FIRST
    return named or bool(_ENDS_IN_ID.fullmatch(column))


def distinct(sheet: Sheet, *columns: str) -> int:
    """Return how many different cells, or combinations of cells, the columns hold."""
    cells = list(map(sheet.text, columns))
    return len(set(cells[0]) if len(cells) == 1 else set(zip(*cells, strict=True)))


def _unclaimed(sheet: Sheet, reading: Reading, columns: Sequence[str]) -> list[str]:
    """Return the columns that could hold ids and that no flag has given another role."""
    claimed = {plain(name) for name in (*reading.named_columns, *reading.ignore)}
    claimed -= {plain(reading.image_column or "")}
    # A Parquet file's `image` holds the pictures, not their names.
    return [
        column
        for column in dict.fromkeys(columns)
        if plain(column) not in claimed
        and sheet.columns[column].ndim == 1
        and not _is_picture(sheet.columns[column][0])
    ]


def _is_picture(cell: object) -> bool:
    return isinstance(cell, bytes | dict | list) or str(cell).startswith("data:image/")


def worker_column(sheet: Sheet, reading: Reading) -> str | None:
    """Return the column that names each row's annotator, or None."""
    if certain := sheet.find(WORKER_NAMES):
        return certain[0]
    people = _unclaimed(sheet, reading, sheet.find(PERSON_NAMES))
    if not people or reading.layout == "votes":
        return people[0] if people else None
    items = sheet.matching(reading.id_column) if reading.id_column else []
    items = items or _unclaimed(sheet, reading, sheet.find((*ID_NAMES, *ITEM_NAMES)))
    item = next((column for column in items if distinct(sheet, column) > 1), None)
    if item and distinct(sheet, item) < distinct(sheet, item, people[0]):
        return people[0]
    # The first id may number the votes on a task.
    tasks = [column for column in items if plain(column) in ("task", "taskid")]
    return people[0] if any(repeats_as_an_item(sheet, c, people[0]) for c in tasks) else None


def id_column(sheet: Sheet, reading: Reading) -> str | None:
    """Return the column that names each row's example, or None if rows go by position."""
    if reading.id_column:
        return sheet.named(reading.id_column, "--id-column")
    worker = worker_column(sheet, reading)
    people = {*sheet.find(WORKER_NAMES), *(sheet.find(PERSON_NAMES) if worker else ())}
    usual = _unclaimed(sheet, reading, sheet.find(ID_NAMES))
    others = _unclaimed(sheet, reading, [c for c in sheet.columns if looks_like_id(c)])
    others = [column for column in others if column not in people and column not in usual]
    if worker or reading.layout == "votes":
        return _item_column(sheet, reading, worker, usual, others)
    others = [column for column in others if distinct(sheet, column) == len(sheet)]
    # A `task` that is the same in every row names the question.
    usual = [c for c in usual if plain(c) != "task" or len(sheet) < 2 or distinct(sheet, c) > 1]
    if usual:
        return usual[0]
    index = [sheet.index] if sheet.index and not is_label_like(sheet.index) else []
    index = _unclaimed(sheet, reading, index)
    if index and index != [UNNAMED_FIRST] and distinct(sheet, *index) == len(sheet):
        return index[0]
    return _only(sheet, others)


def _only(sheet: Sheet, columns: list[str]) -> str | None:
    """Return the one column, or None if there is none, and stop if there are several."""
    columns = [column for column in columns if column != UNNAMED_FIRST] or columns
    return sheet.one_of(columns, "the id", "--id-column") if columns else None


def repeats_as_an_item(sheet: Sheet, column: str, worker: str | None) -> bool:
    """Return whether the column's cells repeat, with another annotator nearly each time."""
    count = distinct(sheet, column)
    # Where the name is not an id's, a few cells may be the same by chance.
    most = len(sheet) - 1 if looks_like_id(column) else _MOSTLY * len(sheet)
    if _OF_A_GROUP.fullmatch(plain(column)) or not 1 < count <= most:
        return False
    if any(distinct(sheet, column, text) > count for text in sheet.find(["text"])):
        return False  # An item has one text.
    return worker is None or distinct(sheet, column, worker) >= _MOSTLY * len(sheet)


def _item_column(
    sheet: Sheet, reading: Reading, worker: str | None, usual: list[str], others: list[str]
) -> str | None:
    """Return the column of what was voted on, or None.

    `usual` are the columns with a usual name for the id, best first, and `others` merely end in
    `id`. The first usual one is taken unless its cells show that it numbers the votes, is constant,
    or repeats for one annotator.
    """
    index = [sheet.index] if sheet.index and sheet.index != worker else []
    items = _unclaimed(sheet, reading, [*sheet.find((*ITEM_NAMES, *ITEM_WORDS)), *index])
    candidates = list(dict.fromkeys([*usual, *items, *others]))
    # The one column left beside the annotator and the label may have any name.
    left = [
        c for c in sheet.columns if c not in (*candidates, worker) and plain(c) not in LABEL_NAMES
    ]
    left = _unclaimed(sheet, reading, [column for column in left if not is_label_like(column)])
    left = left if worker and len(left) == 1 and sheet.columns[left[0]].dtype == object else []
    if len(candidates) == 1 and candidates[0] in (*usual, *others) and not left:
        return candidates[0]

    def first_item(columns: list[str]) -> str | None:
        return next((c for c in columns if repeats_as_an_item(sheet, c, worker)), None)

    for first in usual[:1]:
        count = distinct(sheet, first)
        numbers_votes = count == len(sheet) and plain(first) in ("id", "uid", "uuid", "rowid")
        crowded = worker and distinct(sheet, first, worker) < _MOSTLY * len(sheet)
        if not (numbers_votes or crowded or count == 1):
            return first
        if numbers_votes and usual[1:] and 1 < distinct(sheet, usual[1]) < count:
            return usual[1]
        if count > 1:
            return first_item(candidates[1:]) or first
    if item := first_item([*candidates, *left]):
        return item
    rest = [column for column in (*usual, *others) if not _OF_A_VOTE.fullmatch(plain(column))]
    rest = [column for column in rest if distinct(sheet, column) > 1] or rest or others
    preferred = [
        c for c in candidates if c in rest and c in (*usual, *items) and c != UNNAMED_FIRST
    ]
    return preferred[0] if preferred else _only(sheet, rest)


def plain_digits(ids: list[str]) -> list[str]:
    """Return the ids with full-width digits replaced by ordinary ones."""
    if "".join(ids).isascii():
        return ids
    return [
        i if i.isascii() or not i.isdecimal() else unicodedata.normalize("NFKC", i) for i in ids
    ]


def _is_gap(cell: str) -> bool:
    """Return whether the cell would be a gap among numbers. Among names, NA may be a name."""
    return cell.casefold() in MISSING_NUMBERS or bool(SPREADSHEET_ERROR.fullmatch(cell))


def read_ids(sheet: Sheet, column: str | None, *, unique: bool = False) -> list[str]:
    """Return each row's id from `column`, or its position without one, and stop at a gap."""
    if column is None:
        return positions(len(sheet))
    ids = sheet.text(column)
    if all(map(_WHOLE_FLOAT.fullmatch, ids)):  # pandas writes 7.0 if the column has a blank.
        ids = [id_[:-2] for id_ in ids]
    ids = plain_digits(ids)
    numbered = all(map(_is_gap, filterfalse(str.isdecimal, ids))) and any(map(str.isdecimal, ids))
    for gap in filterfalse(str.isdecimal, ids) if numbered else filter(ids.__contains__, ("", "-")):
        where, state = sheet.where(ids.index(gap)), listing([gap]) if gap else "empty"
        raise InputError(f"{where}: {column!r} is {state}. Fill it, or remove the row.")
    if unique and (repeat := first_repeat(ids)):
        earlier, row = repeat
        raise InputError(
            f"{sheet.where(row)}: id {ids[row]!r} is also in row {sheet.lines[earlier]}. Give each "
            "row its own id, or choose another column with --id-column."
        )
    return ids


def first_repeat(ids: Sequence[str]) -> tuple[int, int] | None:
    """Return the positions of the first id that occurs twice, or None if all differ."""
    if len(set(ids)) == len(ids):
        return None
    seen: dict[str, int] = {}
    return next((seen[i], row) for row, i in enumerate(ids) if seen.setdefault(i, row) != row)


def local_path(reference: str) -> str:
    """Return the file behind one of Label Studio's references, and other text unchanged."""
    if upload := _UPLOAD.fullmatch(unquote(reference)):
        return _UPLOAD_PREFIX.sub("", upload[1])
    if re.search(r"/data/local-files/?\?", reference):
        query = reference.partition("?")[2].replace("+", "%2B")
        return parse_qs(query).get("d", [reference])[0]
    return reference


def _path_parts(reference: str) -> tuple[str, ...]:
    path = local_path(reference)
    if re.match(r"\w+://[^\[\]]*$", path):
        path = unquote(urlsplit(path).path)
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", "."))


def _uploaded(name: str) -> str:
    """Return the name under which Label Studio keeps an uploaded file."""
    return re.sub(r"[^\w.-]", "", name.strip().replace(" ", "_"))


def match_ids(
    wanted: Sequence[str], present: Sequence[str], source: object, *, paths: bool
) -> np.ndarray:
    """Return the index in `present` of each of `wanted`, or -1.

    With `paths`, a reference also finds the one file whose path ends it, or that it ends.
    """
    index = {id_: row for row, id_ in enumerate(present)}
    places = np.array([index.get(id_, -1) for id_ in wanted], dtype=np.int64)
    if not paths or (places >= 0).all():
        return places
    whole, endings, aliases = {}, defaultdict(list), defaultdict(list)
    for row, parts in enumerate(_path_parts(id_) or (id_,) for id_ in present):
        whole[parts] = row
        for start in range(len(parts)):
            endings[parts[start:]].append(row)
            # People leave the suffix out.
            aliases[(*parts[start:-1], parts[-1].rpartition(".")[0])].append(row)
        name = parts[-1]
        for alias in {name.replace(" ", "_"), _uploaded(name), _UPLOAD_PREFIX.sub("", name)}:
            aliases[(alias,)].append(row)
    for position in np.flatnonzero(places < 0).tolist():
        parts = _path_parts(wanted[position])
        rows = [whole[parts[i:]] for i in range(len(parts)) if parts[i:] in whole][:1]
        rows = rows or endings.get(parts) or aliases.get(parts, [])
        if not rows and "://" in wanted[position]:  # A server's folders say nothing of ours.
            rows = endings.get(parts[-1:], [])
        if len(rows) > 1:
            raise InputError(
                f"{source}: {wanted[position]!r} could be any of "
                f"{listing(present[row] for row in rows)}. Write the image's whole path, "
                "starting from the image folder."
            )
        places[position] = rows[0] if rows else -1
    matched = np.flatnonzero(places >= 0)
    if repeat := first_repeat(places[matched].tolist()):
        first, second = (wanted[matched[i]] for i in repeat)
        raise InputError(f"{source}: {first!r} and {second!r} are the same image. Use one id.")
    return places

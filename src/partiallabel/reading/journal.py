"""A file of decisions that a person may edit, and the append-only record that guards it.

`corrections.csv.journal` has a line for each change, with a new revision, and the file's header
names the revision that it shows. So when a copy is saved over the file, what differs from that
copy's last save is an edit, and what it merely lacks is newer than the copy: a three-way merge.
"""

import csv
import json
import os
import re
import secrets
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

import msgspec
import numpy as np

from partiallabel.data.cells import unescape, write_csv
from partiallabel.data.labels import Labels, Rows
from partiallabel.data.names import normalise
from partiallabel.errors import InputError, PartialLabelError, counted
from partiallabel.reading.ids import ROUNDED_ID, read_ids
from partiallabel.reading.sheet import Sheet, objects
from partiallabel.reading.tables import read_sheet
from partiallabel.reading.tables.text import open_text

NONE_OF_THESE = "none of these"
UNDECIDED = "(undecided)"  # The label of a row that is in the file for its notes alone.
SKIPPED = "(skipped)"  # The label of a skip among tags, where an empty label means no tag.
UNNAMED = ""  # The column of the cells that have no header.
_HEADER = re.compile(r' *"?id"? *([,;\t]) *"?label"? *(\1|\r?$)', re.I)
_PADDED = re.compile(r"0*(\d+)([.,]0)?")
_MOST_TITLE_LINES = 20  # People put a few lines of notes above the header, but not pages.

_END = "# end"  # As the last row, it says that the file is whole.
_REVISION = re.compile(r"notes \(revision (\w+)\)")
_Cells = dict[tuple[str, str], str]  # The key is an id and a column.


def skip_label(labels: Labels) -> str:
    """Return the label by which a file of decisions on these labels skips a row."""
    return SKIPPED if labels.are_tags else ""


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


class _Entry(msgspec.Struct):
    """One line of the journal.

    Each of the `changes` is an id, a column and the new text, or None for a deletion. For an edit
    of the file, `base` is the revision of the copy that was edited.
    """

    revision: str
    changes: list[tuple[str, str, str | None]]
    base: str | None = None

    def apply(self, cells: _Cells) -> None:
        for id_, column, text in self.changes:
            if text is None:
                cells.pop((id_, column), None)
            else:
                cells[id_, column] = text


def journal_of(path: Path) -> Path:
    return path.with_name(path.name + ".journal")


class Journal:
    """A file of decisions with its journal. Only `save` and `decide` write.

    A file without a journal starts from the rows `earlier`. `ids` are those of the data, by which
    the leading zeros that a spreadsheet drops are restored.

    Attributes
    ----------
    notes : list of str
        What the user should know of the file. The caller clears them.
    unended : str or None
        The id of the file's last row, if no line break ends it.
    """

    def __init__(self, path: Path, ids: Iterable[str] = (), earlier: Rows | None = None) -> None:
        self.path, self.notes = path, list[str]()
        self._entries = [_Entry("0", [])]
        self._cells: _Cells = {}
        self.unended: str | None = None
        self._content, self._columns, self._lines = b"", list[str](), dict[str, int]()
        for line in _bytes(journal_of(path)).splitlines():
            with suppress(ValueError):  # A line is invalid if its write was cut short.
                self._add(msgspec.convert(json.loads(line), _Entry))
        # `_saved` counts the entries on disk, and `_behind` is whether the file lacks any change.
        self._saved, self._behind = len(self._entries), False
        if earlier and self._saved == 1:
            self._change([(i, *cell) for i, cells in earlier.items() for cell in cells.items()])
        self._ids = [*ids, *(change[0] for entry in self._entries for change in entry.changes)]
        self._find = restoring_zeros(self._ids)

    def _add(self, entry: _Entry) -> None:
        self._entries.append(entry)
        entry.apply(self._cells)

    def _change(self, changes: list[tuple[str, str, str | None]], base: str | None = None) -> None:
        """Add a revision in memory, which `save` will write."""
        self._add(_Entry(secrets.token_hex(4), changes, base))
        self._behind = True

    def where(self, id_: str) -> str:
        return f"{self.path}, row {self._lines[id_]}" if id_ in self._lines else str(self.path)

    def rows(self) -> dict[str, dict[str, str]]:
        """Return each id's label and notes, with any edit that the file has now."""
        if not (content := _bytes(self.path)).strip():
            self._behind |= bool(self._cells)
        elif content != self._content:
            copy, revision = self._parse(decision_sheet(self.path))
            self._check_end(content, copy, revision)
            self._merge(copy, revision)
        self._content, rows = content, dict[str, dict[str, str]]()
        for (id_, column), text in self._cells.items():
            rows.setdefault(id_, {})[column] = text
        return rows

    def _parse(self, sheet: Sheet) -> tuple[_Cells, str | None]:
        """Return the sheet's cells and revision. An id may repeat, but not with another label."""
        key, label = (sheet.named(name, "decisions are id,label") for name in ("id", "label"))
        ids, revision, cells = list(map(self._find, read_ids(sheet, key))), None, _Cells()
        self._lines, self._columns = dict(zip(ids, sheet.lines.tolist(), strict=True)), []
        for name in [label, *(name for name in sheet.columns if name not in (key, label))]:
            column = "label" if name == label else name
            if marked := _REVISION.fullmatch(name):
                column, revision = UNNAMED, marked[1]
            self._columns.append(column)
            for row, (id_, text) in enumerate(zip(ids, sheet.text(name), strict=True)):
                before = cells.get((id_, column), "")
                if name != label and text not in ("", before):
                    cells[id_, column] = f"{before} {text}".lstrip()
                elif name == label and text != UNDECIDED:
                    if before and text and normalise(before) != normalise(text):
                        raise InputError(
                            f"{sheet.where(row)}: id {id_!r} is {text!r} here, and {before!r} in "
                            "an earlier row. Keep one."
                        )
                    cells[id_, column] = before or text
        return cells, revision

    def _copies(self, revision: str) -> tuple[_Cells, _Cells]:
        """Return the cells of a revision as it was written, and as a copy of it was last saved."""
        written = _Cells()
        for entry in self._entries:
            entry.apply(written)
            if entry.revision == revision:
                break
        saved = dict(written)
        for entry in self._entries:
            if entry.base == revision:
                entry.apply(saved)
        return written, saved

    def _check_end(self, content: bytes, copy: _Cells, revision: str | None) -> None:
        """Stop if the file may have lost its end, since a lost row would pass for a deleted one."""
        last = max(self._lines, key=self._lines.__getitem__, default="")
        is_ended = self.path.suffix != ".csv" or content.rstrip(b"\0").endswith((b"\n", b"\r"))
        self.unended, lines = None if is_ended else last, content.splitlines()
        separators = [len(re.findall(rb"[,;\t]", line)) for line in (lines[0], lines[-1])]
        remedy = "Restore it from a copy"
        if revision and any(entry.revision == revision for entry in self._entries):
            saved, remedy = self._copies(revision)[1], "Delete it, and its journal will restore it"
            ids = list(dict.fromkeys(id_ for id_, _ in saved))
            lost = sum(1 for _ in takewhile(lambda id_: id_ not in self._lines, reversed(ids)))
            label, before = copy.get((last, "label"), ""), saved.get((last, "label"), "")
            if is_ended:  # One last row is gone when a person takes back the newest decision.
                is_cut = lost > 1 and self._lines.keys() <= set(ids)
            else:
                is_cut = lost > 0 or (label != before and before.startswith(label))
        elif revision:  # The review wrote it, with every cell of every row.
            is_cut = not is_ended and (not last or separators[1] < separators[0])
        else:
            is_id = not (is_ended or separators[1]) and any(i.startswith(last) for i in self._ids)
            is_cut = is_id and not journal_of(self.path).exists()
        if is_cut and last != _END:
            raise InputError(
                f"{self.path} seems to be cut short, at row {self._lines.get(last, 1)}. {remedy}. "
                f"If it is as you meant it, add a last row that says {_END}."
            )

    def _nearest(self, copy: _Cells) -> str:
        """Return the latest of the revisions that a copy without one differs from least."""
        cells, differing, distances = _Cells(), set(copy), {}
        for entry in self._entries:
            entry.apply(cells)
            keys = {change[:2] for change in entry.changes}
            differing -= keys
            differing |= {key for key in keys if cells.get(key) != copy.get(key)}
            distances[entry.revision] = len(differing)
        return min(reversed(distances), key=distances.__getitem__)

    def _merge(self, copy: _Cells, revision: str | None) -> None:
        """Record what differs from the copy's last save as an edit. Deletions spare newer text."""
        is_recorded = any(entry.revision == revision for entry in self._entries)
        revision = revision if revision and is_recorded else self._nearest(copy)
        written, base = self._copies(revision)
        if not is_recorded:  # It may be a new file, which never had the rows that others added.
            base = {key: text for key, text in base.items() if key in written or key in copy}
        rounded = any(ROUNDED_ID.fullmatch(id_) for id_, _ in copy.keys() - base.keys())
        edits = [
            (*key, text)
            for key in copy | base
            if (text := copy.get(key)) != base.get(key)
            if text is not None or (self._cells.get(key) == base[key] and not rounded)
        ]
        if edits:
            self._change(edits, revision)
        if newer := {id_ for (id_, _), _ in copy.items() ^ self._cells.items()}:
            self._behind = True
            self.notes.append(
                f"{self.path} was saved from an older copy. What is newer was kept, in "
                f"{counted(len(newer), 'row', 'rows')}. Open the file afresh before you edit it."
            )

    def sheet(self) -> Sheet:
        """Return the rows as the file would have them."""
        rows = self.rows()
        names = dict.fromkeys([*self._columns, *(column for _, column in self._cells)])
        columns = {"id": objects(rows)}
        for name in ["label", *(name for name in names if name not in ("label", UNNAMED)), UNNAMED]:
            blank = UNDECIDED if name == "label" else ""
            columns[name] = objects(cells.get(name, blank) for cells in rows.values())
        lines = np.array([self._lines.get(id_, 0) for id_ in rows], int)
        return Sheet(self.path, columns, lines, tuple(self.notes))

    def decide(self, id_: str, label: str | None) -> None:
        """Record a decision, which is on disk when this returns. None takes a decision back."""
        self.save()
        entry = _Entry(secrets.token_hex(4), [(id_, "label", label)])
        self._append([entry])
        self._add(entry)
        self._behind = True
        self.save()

    def _append(self, entries: list[_Entry]) -> None:
        """Write entries to the journal, each on a new line in case the last was cut short."""
        text = "".join("\n" + json.dumps(msgspec.to_builtins(entry)) for entry in entries)
        try:
            with journal_of(self.path).open("ab") as file:
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise PartialLabelError(f"Cannot write {error.filename}: {error.strerror}.") from None
        self._saved += len(entries)

    def save(self) -> None:
        """Record any edit, and bring the file up to date. One that is locked catches up later."""
        columns: Mapping[str, np.ndarray] = self.sheet().columns
        if unsaved := self._entries[self._saved :]:
            self._append(unsaved)
        if self._behind:
            header = [*list(columns)[:-1], f"notes (revision {self._entries[-1].revision})"]
            try:
                write_csv(self.path, header, zip(*columns.values(), strict=True))
            except PartialLabelError:
                self.notes.append(
                    f"{self.path} cannot be written, and may be open in another program. Your "
                    "decisions are safe in the journal beside it, and the file will catch up."
                )
            else:
                self._content, self._behind = _bytes(self.path), False


def _bytes(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None

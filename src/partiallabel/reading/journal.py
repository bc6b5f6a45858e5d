"""A file of decisions that a person may edit, and the append-only record that guards it.

`corrections.csv.journal` has a line for each change, with a new revision, and the file's header
names the revision that it shows. So when a copy is saved over the file, what differs from that
copy's last save is an edit, and what it merely lacks is newer than the copy: a three-way merge.

Several processes may share a journal, since each takes a lock and reads the others' lines before it
writes. A journal may also follow those of earlier runs, and take over what is decided there later.
"""

import csv
import hashlib
import json
import os
import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import takewhile
from pathlib import Path

import msgspec
import numpy as np
from filelock import FileLock

from partiallabel.data.cells import unescape, write_csv
from partiallabel.data.labels import Labels, Rows
from partiallabel.data.names import normalise
from partiallabel.errors import InputError, PartialLabelError, counted
from partiallabel.reading.ids import ROUNDED_ID, read_ids
from partiallabel.reading.opinions import (
    DECIDED_AT,
    DECIDED_BY,
    OPINIONS,
    PROVENANCE,
    Cells,
    merged,
    now,
)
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
_Rows = dict[str, Cells]  # A row's cells are replaced as a whole, and never changed in place.
_Change = tuple[str, str, str | None]  # An id, a column and the new text, or None for a deletion.
IN_THE_FILE = "(edited in the file)"  # This stands for the person, whom an edit does not name.
_LOCK_POLL_SECONDS = 0.005  # A decision holds the lock for about this long.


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


class EarlierRound(msgspec.Struct):
    """An earlier run's file of decisions, as it was when a later run was made from it.

    Attributes
    ----------
    path
        The file, as seen from the later run.
    run
        The `run_digest` of the earlier run, which tells it from another that takes its place.
    known
        The revisions that the later run was made with.
    moved
        The id in the later run of each row that has another there, or None if it is gone.
    skip
        The label of a skip.
    """

    path: str
    run: str
    known: list[str]
    moved: dict[str, str | None]
    skip: str


class Entry(msgspec.Struct, omit_defaults=True):
    """One line of the journal.

    Attributes
    ----------
    base
        For an edit of the file, the revision of the copy that was edited.
    by, at
        Who made the changes, and when. The decisions that a run starts from have neither.
    origin
        For changes that come from an earlier round, their revision there.
    follows
        An earlier round to follow from here on.
    """

    revision: str
    changes: list[_Change]
    base: str | None = None
    by: str | None = None
    at: str | None = None
    origin: str | None = None
    follows: EarlierRound | None = None

    def apply(self, rows: _Rows) -> dict[str, tuple[Cells, Cells]]:
        """Change `rows`, and return each changed row's cells before and after."""
        versions: dict[str, tuple[Cells, dict[str, str]]] = {}
        for id_, column, text in self.changes:
            if id_ not in versions:
                versions[id_] = rows.get(id_, {}), dict(rows.get(id_, {}))
            if text is None:
                versions[id_][1].pop(column, None)
            else:
                versions[id_][1][column] = text
        for id_, (_, cells) in versions.items():
            rows[id_] = cells
            if not cells:
                del rows[id_]
        return dict(versions)


def journal_of(path: Path) -> Path:
    return path.with_name(path.name + ".journal")


def run_digest(path: Path) -> str:
    """Return a hash of the record of the run that holds the file `path`."""
    return hashlib.sha256(_bytes(path.with_name("run.json"))).hexdigest()


def _editable(rows: _Rows) -> _Cells:
    """Return the labels and notes. A spreadsheet's changes to the other cells do not count."""
    cells = ((id_, *cell) for id_, row in rows.items() for cell in row.items())
    return {(id_, column): text for id_, column, text in cells if column not in PROVENANCE}


def _revision() -> str:
    return secrets.token_hex(6)


class Journal:
    """A file of decisions with its journal. Only `save`, `record` and `follow` write.

    A file without a journal starts from the rows `earlier`. `ids` are those of the data, by which
    the leading zeros that a spreadsheet drops are restored.

    Attributes
    ----------
    entries : dict
        Each `Entry` by its revision, oldest first.
    versions : dict
        For each revision, the cells of the rows that it changed, before and after.
    notes : list of str
        What the user should know of the file. The caller clears them.
    unended : str or None
        The id of the file's last row, if no line break ends it.
    """

    def __init__(self, path: Path, ids: Iterable[str] = (), earlier: Rows | None = None) -> None:
        self.path, self.notes, self._earlier = path, list[str](), earlier
        self.entries = {"0": Entry("0", [])}
        self.versions: dict[str, dict[str, tuple[Cells, Cells]]] = {}
        self.unended: str | None = None
        self._rows: _Rows = {}
        self._content, self._columns, self._lines = b"", list[str](), dict[str, int]()
        # `_offset` counts the journal's bytes that were read. `_shown` is the file's revision.
        self._offset, self._unsaved, self._shown = 0, list[Entry](), "0"
        self._lock = FileLock(path.with_name(f".{path.name}.lock"))
        self._followed: list[tuple[EarlierRound, Journal]] = []
        self._origins: set[str] = set()
        self._read_journal()
        self._ids = [*ids, *(id_ for versions in self.versions.values() for id_ in versions)]
        self._find = restoring_zeros(self._ids)

    @property
    def revision(self) -> str:
        return next(reversed(self.entries))

    def _add(self, entry: Entry) -> None:
        if entry.revision in self.entries:
            return
        self.entries[entry.revision] = entry
        self.versions[entry.revision] = entry.apply(self._rows)
        self._origins.add(entry.origin or entry.revision)
        if entry.follows:
            self._origins.update(entry.follows.known)

    def _propose(self, entry: Entry) -> None:
        """Add an entry in memory, which `save` will write."""
        self._add(entry)
        self._unsaved.append(entry)

    def _read_journal(self) -> None:
        """Add the lines that are new since the last call. One that was cut short is invalid."""
        if self._offset and not _bytes(journal_of(self.path), self._offset - 1):
            self._offset, self._unsaved = 0, list(self.entries.values())[1:]  # It was deleted.
        *whole, last = (content := _bytes(journal_of(self.path), self._offset)).split(b"\n")
        self._offset += len(content) - len(last)
        for line in filter(None, [*whole, last]):
            with suppress(ValueError):
                self._add(msgspec.convert(json.loads(line), Entry))
                # An invalid last line is read again, since another process may be writing it.
                self._offset += len(last) if line is last else 0

    def earlier_rounds(self) -> list[EarlierRound]:
        return [entry.follows for entry in self.entries.values() if entry.follows]

    def _catch_up(self, later: tuple[Path, ...] = ()) -> None:
        """Add what other processes have decided, here and in the earlier rounds."""
        self._read_journal()
        if self._earlier and len(self.entries) == 1:
            rows = self._earlier.items()
            self._propose(Entry(_revision(), [(i, *c) for i, row in rows for c in row.items()]))
        later = (*later, self.path.resolve())
        for round_ in self.earlier_rounds()[len(self._followed) :]:
            self._followed.append((round_, Journal((later[-1].parent / round_.path).resolve())))
        for round_, journal in self._followed:
            if journal.path not in later and run_digest(journal.path) == round_.run:
                journal._catch_up(later)
                for entry in journal.entries.values():
                    if entry.at and (entry.origin or entry.revision) not in self._origins:
                        self._take_over(entry, journal.versions[entry.revision], round_)

    def _take_over(
        self, entry: Entry, versions: Mapping[str, tuple[Cells, Cells]], round_: EarlierRound
    ) -> None:
        decisions = {
            id_: merged(self._rows.get(id_, {}), before, after, round_.skip)
            for old_id, (before, after) in versions.items()
            if (id_ := round_.moved.get(old_id, old_id)) is not None
        }
        origin = entry.origin or entry.revision
        self._propose(
            Entry(_revision(), self._changes(decisions), None, entry.by, entry.at, origin)
        )

    def _changes(self, decisions: Mapping[str, Cells]) -> list[_Change]:
        """Return the changes that give rows these labels and provenance, and keep their notes."""
        return [
            (id_, column, cells.get(column))
            for id_, cells in decisions.items()
            for column in ("label", *PROVENANCE)
            if cells.get(column) != self._rows.get(id_, {}).get(column)
        ]

    def where(self, id_: str) -> str:
        return f"{self.path}, row {self._lines[id_]}" if id_ in self._lines else str(self.path)

    def rows(self) -> dict[str, Cells]:
        """Return each id's label, provenance and notes, with any edit that the file has now."""
        content = _bytes(self.path)
        # The file is read first, so that the journal has every revision that the file can show.
        is_new = content != self._content and content.strip()
        sheet = decision_sheet(self.path) if is_new else None
        self._catch_up()
        if sheet is not None:
            copy, revision = self._parse(sheet)
            self._check_end(content, copy, revision)
            self._merge(copy, revision)
        elif not content.strip():
            self._shown = "0" if self._rows else self.revision
        self._content = content
        return dict(self._rows)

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

    def _copies(self, revision: str) -> tuple[_Rows, _Rows]:
        """Return the rows of a revision as it was written, and as a copy of it was last saved."""
        written = _Rows()
        for entry in self.entries.values():
            entry.apply(written)
            if entry.revision == revision:
                break
        saved = dict(written)
        for entry in self.entries.values():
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
        if revision and revision in self.entries:
            saved, remedy = (
                self._copies(revision)[1],
                "Delete it, and it will be restored from the journal beside it",
            )
            ids = list(saved)
            lost = sum(1 for _ in takewhile(lambda id_: id_ not in self._lines, reversed(ids)))
            label, before = copy.get((last, "label"), ""), saved.get(last, {}).get("label", "")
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
        differing, distances = set(copy), {}
        for entry in self.entries.values():
            for id_, column, text in entry.changes:
                if column not in PROVENANCE:
                    differing.discard((id_, column))
                    differing |= set() if text == copy.get((id_, column)) else {(id_, column)}
            distances[entry.revision] = len(differing)
        return min(reversed(distances), key=distances.__getitem__)

    def _merge(self, cells: _Cells, revision: str | None) -> None:
        """Record what differs from the copy's last save as an edit. Deletions spare newer text."""
        copy = {key: text for key, text in cells.items() if key[1] not in PROVENANCE}
        is_recorded = revision in self.entries
        revision = revision if revision and is_recorded else self._nearest(copy)
        written, saved = self._copies(revision)
        base, current = _editable(saved), _editable(self._rows)
        if not is_recorded:  # It may be a new file, which never had the rows that others added.
            kept = _editable(written).keys() | copy.keys()
            base = {key: text for key, text in base.items() if key in kept}
        rounded = any(ROUNDED_ID.fullmatch(id_) for id_, _ in copy.keys() - base.keys())
        edits = [
            (*key, text)
            for key in copy | base
            if (text := copy.get(key)) != base.get(key)
            if text is not None or (current.get(key) == base[key] and not rounded)
        ]
        # A row without a label may hold a disagreement, which comes and goes with the row.
        added = [id_ for id_ in self._lines if id_ not in saved and id_ not in self._rows]
        gone = [i for i in written if i not in self._lines and saved.get(i) == self._rows.get(i)]
        labelled = [id_ for id_, column, _ in edits if column == "label"]
        for id_ in dict.fromkeys([*labelled, *added, *(() if rounded else gone)]):
            provenance = self._provenance(id_, cells, written.get(id_, {}), is_recorded)
            edits += [change for change in self._changes({id_: provenance}) if change[1] != "label"]
        if edits:
            self._propose(Entry(_revision(), edits, revision, IN_THE_FILE, now()))
        newer = {id_ for (id_, _), _ in copy.items() ^ _editable(self._rows).items()}
        if newer and edits:
            self.notes.append(
                f"{self.path} was saved from an older copy. The newer decisions that the copy "
                f"lacked were kept, in {counted(len(newer), 'row', 'rows')}. Open the file afresh "
                "before you edit it."
            )
        self._shown = "0" if newer else revision

    def _provenance(self, id_: str, cells: _Cells, written: Cells, is_recorded: bool) -> Cells:
        """Return the provenance of an edited row, which is never that of the label it replaces."""
        given = {column: cells[id_, column] for column in PROVENANCE if (id_, column) in cells}
        if (id_, "label") not in cells:
            return {} if written else given
        names_another = given.get(DECIDED_BY) not in (None, written.get(DECIDED_BY))
        if not written and (names_another or not is_recorded):
            return given
        name = given[DECIDED_BY] if names_another else IN_THE_FILE
        opinions = {OPINIONS: written[OPINIONS]} if OPINIONS in written else {}
        return {DECIDED_BY: name, DECIDED_AT: now()} | opinions

    def sheet(self) -> Sheet:
        """Return the rows as the file would have them."""
        return self._sheet(self.rows())

    def _sheet(self, rows: _Rows) -> Sheet:
        names = dict.fromkeys([*self._columns, *(name for row in rows.values() for name in row)])
        notes = [name for name in names if name not in ("label", UNNAMED, *PROVENANCE)]
        columns = {"id": objects(rows)}
        for name in ["label", *notes, UNNAMED, *(name for name in PROVENANCE if name in names)]:
            blank = UNDECIDED if name == "label" else ""
            columns[name] = objects(cells.get(name, blank) for cells in rows.values())
        lines = np.array([self._lines.get(id_, 0) for id_ in rows], int)
        return Sheet(self.path, columns, lines, tuple(self.notes))

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Be the only writer, among all processes. The lock may be taken again inside."""
        try:
            self._lock.acquire(poll_interval=_LOCK_POLL_SECONDS)
        except OSError as error:
            raise PartialLabelError(
                f"Cannot write to {self.path.parent}: {error.strerror}. Copy the run to a place "
                "that you may write to."
            ) from None
        try:
            yield
        finally:
            self._lock.release()

    def record(self, decisions: Mapping[str, Cells], by: str, revision: str | None = None) -> str:
        """Give rows new labels and provenance, all or none of them, and return the revision.

        The decisions are on disk when this returns. Empty cells take a row's decision back.
        """
        with self.locked():
            self.save()
            entry = Entry(revision or _revision(), self._changes(decisions), by=by, at=now())
            self._append([entry])
            self._add(entry)
            self.save()
        return entry.revision

    def follow(self, round_: EarlierRound) -> None:
        """From now on, take over whatever is decided in an earlier round."""
        with self.locked():
            self.rows()
            if not any(known.path == round_.path for known in self.earlier_rounds()):
                self._propose(Entry(_revision(), [], follows=round_))
            self.save()

    def _append(self, entries: list[Entry]) -> None:
        """Write entries to the journal, each on a new line in case the last was cut short."""
        text = "".join("\n" + json.dumps(msgspec.to_builtins(entry)) for entry in entries)
        try:
            with journal_of(self.path).open("ab") as file:
                file.write(text.encode())
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise PartialLabelError(
                f"Cannot write {journal_of(self.path)}: {error.strerror}."
            ) from None

    def save(self) -> None:
        """Record any edit, and bring the file up to date. One that is locked catches up later."""
        with self.locked():
            self.rows()
            if self._unsaved:
                self._append(self._unsaved)
                self._unsaved = []
            if self._shown == self.revision:
                return
            columns = self._sheet(self._rows).columns
            header = [name or f"notes (revision {self.revision})" for name in columns]
            try:
                write_csv(self.path, header, zip(*columns.values(), strict=True))
            except PartialLabelError:
                self.notes.append(
                    f"{self.path} cannot be written, and may be open in another program. Your "
                    "decisions are safe in the journal beside it, and the file will catch up."
                )
            else:
                self._content, self._shown = _bytes(self.path), self.revision


def _bytes(path: Path, start: int = 0) -> bytes:
    try:
        with path.open("rb") as file:
            file.seek(start)
            return file.read()
    except (FileNotFoundError, NotADirectoryError):
        return b""
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None

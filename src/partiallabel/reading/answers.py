"""Answers as they were written, and how cells such as `a|b`, `["a", "b"]` or `!a` give them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

from partiallabel.data.cells import cell_text, parse_literal
from partiallabel.data.names import as_shown, normalise
from partiallabel.errors import InputError, listing
from partiallabel.reading.options import SET_NAMES, Reading, plain
from partiallabel.reading.sheet import Sheet, objects

# A class or group name, and whether the answer excludes it. A vote such as `!cat` is
# ("!cat", None) until all files are read, because it excludes `cat` only if that is a class.
Term = tuple[str, bool | None]
Answer = tuple[Term, ...]
# Within a name, this joins the levels of a choice from a tree: Billing, then Other.
LEVEL = "\x1f"
_LISTS_PER_REPEAT = 5  # Where fewer than one list in five repeats a class, the repeats are slips.

_SEPARATORS = "|;,\n"
_VOTE_SEPARATORS = _SEPARATORS + "#"  # doccano joins labels with #.


def allowing(names: Iterable[str]) -> Answer:
    """Return the answer that allows each of `names` and excludes nothing."""
    return tuple((name, False) for name in names)


def names_in(choices: Iterable[Answer]) -> set[str]:
    return {name for answer in set(choices) for name, _ in answer}


@dataclass
class Answers:
    """The answers in one sheet. `rows`, `choices`, `who` and `counts` have an entry per answer.

    Attributes
    ----------
    sheet : Sheet
        The sheet that was read, with the layout's notes and with any records unpacked.
    ids : list of str
        The id of each row of the sheet.
    used : set of str
        The columns that hold labels or bookkeeping, and so are not features.
    are_votes : bool
        Whether a row's answers are votes to be counted, rather than its one candidate set.
    id_column : str or None
        The column of the ids. Without one, the ids are positions.
    rows : list of int
        The sheet row of each answer.
    choices : list of Answer
        The names in each answer.
    who : list of str
        The annotator of each answer. It is empty where annotators are unknown.
    counts : list of float
        How many votes each answer stands for. It is empty where that is always one.
    asked : list of Answer
        With tags, those that each answer was asked about. It is empty where that is always all.
    classes : list of str
        The classes that exist even if no answer names them.
    gold : list of str
        The columns that may give the answer away, and so are not features.
    golden : dict
        By sheet row, the right answer that the export itself gives.
    join_doubt : str or None
        A sentence on why these ids may not be those of another file.
    unticked : list of int
        The sheet rows in which someone chose nothing, where those are not among the answers.
    are_multi_label : bool
        Whether the file itself says that a row may have several labels.
    """

    sheet: Sheet
    ids: list[str]
    used: set[str]
    are_votes: bool
    id_column: str | None = None
    rows: list[int] = field(default_factory=list)
    choices: list[Answer] = field(default_factory=list)
    who: list[str] = field(default_factory=list)
    counts: list[float] = field(default_factory=list)
    classes: list[str] = field(default_factory=list)
    gold: list[str] = field(default_factory=list)
    golden: dict[int, str] = field(default_factory=dict)
    join_doubt: str | None = None
    asked: list[Answer] = field(default_factory=list)
    unticked: list[int] = field(default_factory=list)
    are_multi_label: bool = False

    def golden_by_id(self) -> dict[str, str]:
        return {self.ids[row]: name for row, name in self.golden.items()}

    def note(self, text: str) -> None:
        self.sheet = self.sheet.noting(text)

    def note_sets(self, separator: str, reading: Reading) -> None:
        """Tell the user that votes were split into sets at `separator`, unless they expect it."""
        if reading.separator or (reading.tags and separator == "|"):
            return
        self.note(
            f"votes that join classes with {separator!r} were read as sets of classes, as if with "
            f"--separator {separator!r}. If such a vote is the name of one class, give that name "
            "to --keep-class."
        )

    def split_listed_votes(self, column: str) -> None:
        """Read each cell as a list of votes if cells often name a class twice, as no set does."""
        several = [answer for answer in self.choices if len(answer) > 1]
        repeating = sum(len(set(answer)) < len(answer) for answer in several)
        if not any(self.who) and _LISTS_PER_REPEAT * repeating > len(several):
            self.rows = [row for row, a in zip(self.rows, self.choices, strict=True) for _ in a]
            self.choices = [(term,) for answer in self.choices for term in answer]
            self.who, self.are_votes = [], True
            self.note(
                f"cells of {column!r} often repeat a class, so each name in a cell counts as one "
                "vote."
            )


def _choices(items: list[Any]) -> list[str]:
    """Join each choice that is a path in a tree, and drop the paths that another one continues."""
    paths = [LEVEL.join(map(cell_text, item)) if isinstance(item, list) else item for item in items]
    texts = [path for path in paths if isinstance(path, str)]
    above = {p.rsplit(LEVEL, n + 1)[0] for p in texts for n in range(p.count(LEVEL))}
    return [path for path in paths if not isinstance(path, str) or path not in above]


def _unwrapped(value: Any) -> Any:
    """Return the names inside an answer that an annotation tool wrapped, or else the value."""
    match value:
        case [dict(only)]:
            return _unwrapped(only)
        case {"choices": list(items)} | {"taxonomy": list(items)}:
            return _choices(items)
        case {"labels": list(names)} if len(value) == 1:
            return names
        case {"label": str(name)} | {"rating": int(name)} | {"number": int(name)} if (
            len(value) == 1 and name is not True
        ):
            return [name]
        case dict():
            # A mapping from each class to whether it is ticked.
            ticks = [v.get("on", v) if isinstance(v, dict) else v for v in value.values()]
            if all(tick in (0, 1, None) for tick in ticks):
                return [name for name, ticked in zip(value, ticks, strict=True) if ticked]
            if len(value) == 1 and isinstance(ticks[0], dict):
                return _unwrapped(ticks[0])
    return value


def _listed(cell: str) -> list[str] | None:
    """Return the names in a JSON or Python list, or None if the cell is something else."""
    if cell[:1] not in ("[", "{", "("):
        return None
    value = _unwrapped(parse_literal(cell))
    if not isinstance(value, list) or any(isinstance(item, list | dict | tuple) for item in value):
        return None
    return list(filter(None, map(cell_text, value)))


def asked_in(sheet: Sheet, column: str) -> list[Answer]:
    """Return the tags that each cell like {"cat": 1, "dog": 0} speaks of, or [] for other cells."""
    if not isinstance(sheet.first(column), dict):
        return []
    cells = [cell or {} for cell in sheet.values(column)]
    if not all(isinstance(c, dict) and all(v in (0, 1, None) for v in c.values()) for c in cells):
        return []
    if not any(0 in cell.values() for cell in cells):  # Then only the ticked ones are listed.
        return []
    return [allowing(cell_text(k) for k, v in cell.items() if v is not None) for cell in cells]


def _shown(cell: str, reading: Reading) -> str:
    """Remove codes such as `&nbsp;`, before their `;` can be taken for a separator."""
    shown = as_shown(cell)
    is_literal = shown == cell or reading.exact_names or reading.is_class(cell) or _listed(cell)
    return cell if is_literal or reading.is_missing(cell) else shown


def _parts(cell: str, separator: str | None) -> list[str]:
    return list(filter(None, map(str.strip, cell.split(separator) if separator else [cell])))


@lru_cache(maxsize=4096)  # So that a million sets share their terms.
def _term(part: str, negates: bool | None) -> Term:
    if part[0] != "!" or len(part) == 1:
        return part, False
    return part[1:].strip() if negates else part, negates


def _answer(cell: str, separator: str | None, reading: Reading, negates: bool | None) -> Answer:
    """Parse a cell. `negates` is whether a `!` excludes a class, or None if that is still open."""
    if (names := _listed(cell)) is not None:
        return allowing(sorted(names))  # In a list, names are literal.
    if not (cell := _shown(cell, reading)) and reading.tags and reading.is_missing(""):
        return allowing([""])  # It is declined as any --missing name is, and is no empty answer.
    parts = [cell] if reading.is_class(cell) else _parts(cell, separator)
    return tuple(_term(part, False if reading.is_class(part) else negates) for part in parts)


def _negates(cells: list[str], separator: str | None, reading: Reading) -> bool:
    """Return whether `!` excludes classes in these cells, rather than starting a name."""
    cells = list(set(cells))
    if not any("!" in cell for cell in cells):
        return False
    answers = [_answer(cell, separator, reading, True) for cell in cells]
    named = {normalise(name) for answer in answers for name, negated in answer if not negated}
    excluded = [[name for name, negated in answer if negated] for answer in answers]
    return not named or any(
        len(names) > 1 or normalise(names[0]) in named or reading.is_class(names[0])
        for names in filter(None, excluded)
    )


def _is_broken(cell: str, separator: str | None) -> bool:
    """Return whether the cell starts as a list but is none. `[A] [B]` is two bracketed names."""
    if cell.startswith(('["', "['", '{"', "{'", "[{", "[[")):
        return _listed(cell) is None
    parts = _parts(cell, separator)
    if all(part[:1] + part[-1:] == "[]" for part in parts) and len(parts) > 1:
        return False
    return cell[:1] + cell[-1:] == "[]" and any(m in cell for m in ",; ") and _listed(cell) is None


def _as_ticks(cells: list[str]) -> dict[str, Answer] | None:
    """Return each cell's ticked positions if all are equally long lists of 0 and 1, or None."""
    rows = {}
    for cell in filter(None, cells):
        row = _listed(cell) or _listed(cell.replace(". ", " ").replace(" ", ",").replace(".]", "]"))
        if cell[0] != "[" or not row or not set(row) <= {"0", "1", "True", "False"}:
            return None
        rows[cell] = row
    lengths = set(map(len, rows.values()))
    if len(lengths) != 1 or lengths == {1} or list(rows.values()) == [["0", "1"]]:
        return None
    return {"": ()} | {
        cell: allowing(str(i) for i, tick in enumerate(row) if tick in ("1", "True"))
        for cell, row in rows.items()
    }


def _named(answer: Answer, names: Sequence[str]) -> Answer:
    """Replace class numbers with the file's names for them. A negative number is no answer."""
    return tuple(
        (names[int(name)] if name.isdecimal() and int(name) < len(names) else name, negated)
        for name, negated in answer
        if not (name[0] == "-" and name[1:].isdecimal())
    )


def _parse(
    sheet: Sheet, column: str, reading: Reading, separator: str | None, negates: bool | None
) -> list[Answer]:
    """Return the answer in each cell. In a column named for candidates, `!` always excludes."""
    distinct = list(dict.fromkeys(cells := sheet.text(column)))
    parsed = _as_ticks(distinct)
    for cell in distinct if parsed is None else ():
        if cell[:1] in ("[", "{") and _is_broken(cell, separator):
            raise InputError(
                f"{sheet.where(cells.index(cell))}: {listing([cell])} in {column!r} is not a list "
                'of class names. Write it as a|b or ["a", "b"].'
            )
    negates = plain(column) in SET_NAMES or negates
    parsed = parsed or {cell: _answer(cell, separator, reading, negates) for cell in distinct}
    if names := sheet.class_names.get(column):
        parsed = {cell: _named(answer, names) for cell, answer in parsed.items()}
    return list(map(parsed.__getitem__, cells))


def vote_separator(cells: Iterable[str], reading: Reading, source: object) -> str | None:
    """Return the mark with which these distinct votes join classes into sets, or None.

    The parts of a set are classes, so they also stand alone or change places between votes.
    The parts of a name, as in `Yes, clearly` or `Sports|Football`, do neither.
    """
    if reading.separator:
        return reading.separator
    names = sorted(_shown(cell, reading) for cell in cells if cell and _listed(cell) is None)
    if reading.tags and any("|" in name and not reading.is_class(name) for name in names):
        return "|"

    def key(part: str) -> str:
        return normalise(part.removeprefix("!"))

    for mark in _VOTE_SEPARATORS:
        joined = [cell for cell in names if mark in cell and not reading.is_class(cell)]
        rows = [row for c in joined if len(row := tuple(map(key, _parts(c, mark)))) > 1]
        if not rows:
            continue
        single_names = {key(cell) for cell in names if mark not in cell}
        firsts, ends = {row[0] for row in rows}, {part for row in rows for part in row[1:]}
        classes = single_names | (firsts & ends) | set(filter(reading.is_class, firsts | ends))
        class_share = min(len(classes & parts) / len(parts) for parts in (firsts, ends))
        # Most parts must be classes. Marks other than `|` are common within names, so for them a
        # single joined name is not enough.
        if class_share >= 0.5 if mark == "|" else class_share > 0.5 and len(set(rows)) > 1:
            return mark
        if mark == "|" and classes & (firsts | ends) and not reading.exact_names:
            raise InputError(
                f"{source}: the vote {listing(joined, 1)} could be one class or several. Use "
                "--separator '|' for several, or --exact-names for one."
            )
    return None


def split_votes(
    sheet: Sheet, column: str, reading: Reading, default: str | None = None
) -> list[Answer]:
    """Return each cell's vote: one class, unless it is a list or the votes show a separator.

    `default` is a separator that the layout knows, or "" where it knows that there is none.
    """
    separator = reading.separator or default
    if separator is None:
        separator = vote_separator(set(sheet.text(column)), reading, sheet.path)
    negates = reading.separator and _negates(sheet.text(column), separator, reading)
    return _parse(sheet, column, reading, separator, negates=True if negates else None)


def _are_lists(cells: list[str], separator: str, reading: Reading) -> bool | None:
    """Return whether the cells are like `cat, dog` and not `Yes, clearly`, or None if in doubt.

    A class takes different places in different sets, and the end of a name stays where it is.
    """
    rows = [list(map(normalise, _parts(cell, separator))) for cell in cells]
    places: dict[str, set[int]] = defaultdict(set)
    for row in rows:
        for place, part in enumerate(row):
            places[part] |= {place, 0} if reading.is_class(part) else {place}
    moves = [len(taken) > 1 for taken in places.values() if max(taken)]
    # Prose has a space after each mark.
    if any(separator in cell.replace(separator + " ", "") for cell in cells):
        return True if any(moves) or sum(map(len, rows)) > len(places) else None
    if 2 * sum(moves) >= len(moves):
        return True
    single_names = {row[0] for row in rows if len(row) == 1}
    return None if any(moves) or any(row[0] in single_names for row in rows if row[1:]) else False


def split_sets(sheet: Sheet, column: str, reading: Reading) -> list[Answer]:
    """Return each cell's candidate set, and stop where the separator could be part of a name."""
    cells, holds_sets = sheet.text(column), plain(column) in SET_NAMES
    if coded := {cell: shown for cell in set(cells) if (shown := _shown(cell, reading)) != cell}:
        cells = [coded.get(cell, cell) for cell in cells]
        sheet = sheet.with_columns({column: objects(cells)})

    def split(mark: str | None) -> list[Answer]:
        return _parse(sheet, column, reading, mark, holds_sets or _negates(cells, mark, reading))

    if reading.separator or column in sheet.class_names:
        return split(reading.separator)
    is_output = {"runner_up_confidence", "best_class_confidence"} & sheet.columns.keys()
    if is_output and not (holds_sets or reading.tags):
        return _parse(sheet, column, reading, None, negates=False)  # Our output has a class a cell.
    open_cells = [c for c in dict.fromkeys(cells) if _listed(c) is None and not reading.is_class(c)]
    separator = next((s for s in _SEPARATORS if any(s in cell for cell in open_cells)), "|")
    if separator != "|" and not holds_sets:
        are_lists = _are_lists(open_cells, separator, reading)
        if are_lists is None or not (are_lists or reading.classes or len(set(cells)) < len(cells)):
            cell = next(cell for cell in open_cells if separator in cell)
            raise InputError(
                f"{sheet.where(cells.index(cell))}: {listing([cell])} could be one class or "
                f"several. Use --separator {separator!r} for several. If it is one class, use "
                "--separator '|', which splits cells only at '|'."
            )
        if not are_lists:
            return split("|")
    answers = split(separator)
    _check_one_separator(sheet, column, open_cells, separator, answers, reading)
    return answers


def _check_one_separator(
    sheet: Sheet,
    column: str,
    open_cells: list[str],
    separator: str,
    answers: list[Answer],
    reading: Reading,
) -> None:
    """Stop if a name holds another separator beside a class, as `cat;dog` does among `cat|fox`."""
    mixed = [
        cell for cell in open_cells if not set(_SEPARATORS).isdisjoint(cell.replace(separator, ""))
    ]
    names = set(map(normalise, names_in(answers if mixed else ())))
    for cell in mixed:
        for other in set(_SEPARATORS).intersection(cell) - {separator}:
            for name, _ in _answer(cell, separator, reading, True):
                pieces = [normalise(part.lstrip("!")) for part in _parts(name, other)]
                if other in name and not reading.is_class(name) and any(p in names for p in pieces):
                    raise InputError(
                        f"{sheet.where(sheet.text(column).index(cell))}: {listing([name])} could "
                        f"be one class or several, as other rows separate with {separator!r}. Use "
                        f"one separator throughout, or --separator {separator!r} if it is one "
                        "class."
                    )

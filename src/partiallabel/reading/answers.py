"""What a layout finds in a sheet: answers as they were written."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from partiallabel.reading.sheet import Sheet

# A class or group name, and whether the answer excludes it. A vote such as `!cat` is
# ("!cat", None) until all files are read, because it excludes `cat` only if that is a class.
Term = tuple[str, bool | None]
Answer = tuple[Term, ...]
# Within a name, this joins the levels of a choice from a tree: Billing, then Other.
LEVEL = "\x1f"
_LISTS_PER_REPEAT = 5  # Where fewer than one list in five repeats a class, the repeats are slips.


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
    classes : list of str
        The classes that exist even if no answer names them.
    gold : list of str
        The columns that may give the answer away, and so are not features.
    golden : dict
        By sheet row, the right answer that the export itself gives.
    join_doubt : str or None
        A sentence on why these ids may not be those of another file.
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

    def golden_by_id(self) -> dict[str, str]:
        return {self.ids[row]: name for row, name in self.golden.items()}

    def note(self, text: str) -> None:
        self.sheet = self.sheet.noting(text)

    def note_sets(self, separator: str) -> None:
        """Tell the user that votes were split into sets at `separator`."""
        self.note(
            f"votes that join classes with {separator!r} were read as sets, as if with --separator "
            f"{separator!r}. --keep-class makes such a vote one class."
        )

    def split_listed_votes(self, column: str) -> None:
        """Read each cell as a list of votes if cells often name a class twice, as no set does."""
        several = [answer for answer in self.choices if len(answer) > 1]
        repeating = sum(len(set(answer)) < len(answer) for answer in several)
        if not any(self.who) and _LISTS_PER_REPEAT * repeating > len(several):
            self.rows = [row for row, a in zip(self.rows, self.choices, strict=True) for _ in a]
            self.choices = [(term,) for answer in self.choices for term in answer]
            self.who, self.are_votes = [], True
            self.note(f"cells of {column!r} repeat a class, so each name counts as a vote.")

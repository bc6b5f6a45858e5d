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


def allowing(names: Iterable[str]) -> Answer:
    return tuple((name, False) for name in names)


def names_in(choices: Iterable[Answer]) -> set[str]:
    return {name for answer in set(choices) for name, _ in answer}


@dataclass
class Answers:
    """`rows`, `choices`, `who` and `counts` are parallel, with one entry per answer.

    Attributes:
        sheet: The given sheet, or a new one with the layout's notes, or with its records unpacked.
        ids: The id of each row of the sheet.
        used: Columns that hold labels or bookkeeping, and so are not features.
        rows: The sheet row of each answer.
        choices: The names in each answer.
        who: The annotator of each answer; empty where annotators are unknown.
        counts: How many votes each answer stands for; empty where it is always one.
        classes: Classes that exist even if no answer names them.
        gold: Inputs that may give the answer away, and so are not features.
        golden: By sheet row, the right answer that the export itself gives.
        join_doubt: Why these ids may not be those of another file.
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
        self.note(
            f"votes that join classes with {separator!r} were read as sets, as if with --separator "
            f"{separator!r}. --keep-class makes such a vote one class."
        )

    def split_listed_votes(self, column: str) -> None:
        """A set names no class twice. Where cells often do, they are lists of votes."""
        several = [answer for answer in self.choices if len(answer) > 1]
        if not any(self.who) and 5 * sum(len(set(a)) < len(a) for a in several) > len(several):
            self.rows = [row for row, a in zip(self.rows, self.choices, strict=True) for _ in a]
            self.choices = [(term,) for answer in self.choices for term in answer]
            self.who, self.are_votes = [], True
            self.note(f"cells of {column!r} repeat a class, so each name counts as a vote.")

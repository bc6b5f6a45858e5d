"""How to read: the reading flags, and the column names that need no flag."""

import re
from dataclasses import dataclass, field, fields, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from partiallabel.data.names import normalise
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.errors import InputError

_NO_FLAG = {"flag": False}


@dataclass(frozen=True)
class Reading:
    """How to read: a field for each reading flag of the command, and some that no flag sets.

    Attributes
    ----------
    labels
        A label file, or several to combine.
    usual_label_column
        The column in which a run found its labels. It is the last place to look for true ones.
    usual_layout
        The layout that a run was told to read. It is tried before any is detected.
    tree
        The taxonomy, once it has been read or where a run holds it.
    classes
        All the classes, with any that nobody gave. Another answer is an error, unless
        `admits_classes`.
    admits_classes
        Whether a name outside the classes and the taxonomy is a class, as it is when scoring.
    tags
        Whether an answer gives all of its names, as tags, rather than one of them.
    one_class
        Whether the user has said that an answer gives one of its names, so that it is not tested.
    questions
        Every --label-column of a command that makes a run for each.
    """

    labels: Path | tuple[Path, ...] | None = None
    layout: str | None = None
    label_column: str | None = None
    id_column: str | None = None
    text_column: str | None = None
    group_column: str | None = None
    ignore: tuple[str, ...] = ()
    separator: str | None = None
    missing: tuple[str, ...] = ()
    exact_names: bool = False
    taxonomy: Path | None = None
    image_column: str | None = None
    encoding: str | None = None
    keep_class: tuple[str, ...] = ()
    date_order: str | None = None
    usual_label_column: str | None = field(default=None, metadata=_NO_FLAG)
    usual_layout: str | None = field(default=None, metadata=_NO_FLAG)
    tree: Taxonomy | None = field(default=None, metadata=_NO_FLAG)
    classes: tuple[str, ...] = ()
    admits_classes: bool = field(default=False, metadata=_NO_FLAG)
    tags: bool = False
    one_class: bool = False
    questions: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.tags and self.one_class:
            raise InputError(
                "--tags and --one-class contradict each other: a|b means both with --tags, and one "
                "of the two with --one-class. Keep one."
            )
        if self.tags and (self.taxonomy or self.tree):
            raise InputError(
                "--taxonomy cannot be used with --tags, since a group stands for one of its "
                "classes. Leave --taxonomy out. A group's name is then a tag like any other."
            )

    @property
    def label_files(self) -> tuple[Path, ...]:
        return (self.labels,) if isinstance(self.labels, Path) else self.labels or ()

    @property
    def named_columns(self) -> tuple[str, ...]:
        """The columns that a flag gives a role."""
        roles = (self.id_column, self.label_column, self.text_column, self.group_column)
        return tuple(name for name in (*roles, self.image_column) if name)

    @cached_property
    def _class_names(self) -> set[str]:
        groups = self.tree.names if self.tree else ()
        return set(map(normalise, (*self.keep_class, *self.classes, *groups)))

    def is_class(self, name: str) -> bool:
        """Return whether the name is known to be a class or a group, whatever it looks like."""
        return bool(self._class_names) and normalise(name) in self._class_names

    def is_missing(self, name: str) -> bool:
        """Return whether the name is one of `--missing`, in any spelling of the same class."""
        spell = str if self.exact_names else normalise
        return any(spell(name) == spell(mark) for mark in self.missing)

    def by_question(self) -> dict[str, "Reading"]:
        """Return a reading for each question, which ignores the others. A lone one is called ""."""
        names = tuple(dict.fromkeys(filter(None, self.questions)))
        if len(names) < 2:
            return {"": replace(self, label_column=next(iter(names), None), questions=())}
        if self.classes or self.taxonomy:
            raise InputError(
                "--classes and --taxonomy are about one question. Run a separate command for each "
                "--label-column."
            )
        return {
            name: replace(
                self,
                label_column=name,
                ignore=(*self.ignore, *(other for other in names if other != name)),
                questions=names,
            )
            for name in names
        }

    def flags(self) -> dict[str, Any]:
        """Return the fields that flags set, which a run records."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.metadata != _NO_FLAG}


@lru_cache(maxsize=1 << 16)
def plain(name: str) -> str:
    """Return a column's name without case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", name.casefold())


def unprefixed(name: str) -> str:
    """Return a column's name without what an export puts before it, as in Input.x or data.x."""
    return re.sub(r"^(input|answer|output|data|meta|metadata|question)[.:]", "", name, flags=re.I)


def is_part_of(column: str, question: str) -> bool:
    """Return whether a column belongs to a question, as `animal.cat` does to `animal`."""
    starts = (question.casefold() + ".", question.casefold() + ":")
    return column.casefold().startswith(starts) or unprefixed(column).casefold().startswith(starts)


def _names(text: str) -> tuple[str, ...]:
    return tuple(text.split())


# Each list of names is in order of preference, and is spelt as `plain` spells them.
ID_NAMES = _names(
    "id task taskid item itemid sampleid exampleid rowid imageid uid uuid filename filepath file "
    "path imagepath image imageurl url"
)
# What is voted on, in the words of one field or another. Only their cells make these the id.
ITEM_NAMES = _names(
    "subjectid subjectids unitid questionid objectid instanceid documentid docid recordid "
    "externalid hitid"
)
ITEM_WORDS = _names("subject unit question object instance example sample document sentence text")
SET_NAMES = _names("candidates candidate candidateset candidatelabels partiallabels")
LABEL_NAMES = _names("label labels class category answer choice vote annotation response")
TAG_NAMES = _names("tags tag")  # Without --tags, such a column is usually a feature.
WORKER_NAMES = _names("worker workerid annotator annotatorid rater raterid labeler labeller coder")
# These may as well describe the example, so they name annotators only where ids repeat.
PERSON_NAMES = _names(
    "performer performerid username userid user workername annotatorname ratername labelerid "
    "labellerid coderid judge judgeid reviewer reviewerid contributor contributorid volunteer "
    "volunteerid participant participantid expert expertid observer turker turkerid completedby"
)
TRUTH_NAMES = _names("truth truelabel trueclass groundtruth gold goldlabel ytrue target")
REMARK_NAMES = _names("note notes remark remarks comment comments")
KNOWN_NAMES = frozenset(
    ID_NAMES + SET_NAMES + LABEL_NAMES + WORKER_NAMES + TRUTH_NAMES + ("parent", "child", "text")
)
_ANNOTATOR = re.compile(r"(annotator|rater|worker|labell?er|coder|judge|expert|vote|label|ann)\d+")
_LETTERED = re.compile(r"(annotator|rater|worker|labell?er|coder|judge|expert)[ _-]\w+", re.I)

# Spellings of "no value" among numbers. Among names they are names.
MISSING_NUMBERS = frozenset({"", "na", "n/a", "#n/a", "nan", "null", "none", "<na>", "?", "-", "."})
# This matches the error values of Excel in any language, and those of LibreOffice.
SPREADSHEET_ERROR = re.compile(r"#[¡¿]?[^\W\da-z_]+(/0)?[!?]|#N/[ABD]|#NV|Err:5\d\d")
_RIGHT_ANSWER = re.compile(r"(gold|golden|true|correct|expected)(answer|label|class|category)s?")


def is_annotator_column(name: str) -> bool:
    """Return whether a column is named like one annotator's votes. Its cells must confirm it."""
    looks = _ANNOTATOR.fullmatch(plain(name)) or _LETTERED.fullmatch(name)
    return bool(looks) and plain(name) not in WORKER_NAMES


def is_label_like(name: str) -> bool:
    """Return whether a column is named like labels, annotators, true answers or notes on them."""
    # An annotator's note can give the label away. A comment may be the example itself.
    reserved = (
        SET_NAMES + WORKER_NAMES + TRUTH_NAMES + REMARK_NAMES[:4] + ("label", "labels", "class")
    )
    key = plain(unprefixed(name))
    return key in reserved or bool(_RIGHT_ANSWER.fullmatch(key)) or is_annotator_column(name)

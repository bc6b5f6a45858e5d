"""The layouts of labels in a table, and the choice among them.

A layout is one way to arrange labels in rows and columns: a row per example, a row per vote, a
column per annotator, or the export of a labelling platform. It knows nothing of file types, since
`reading.tables` has already turned the file into a `Sheet` of named columns.

Each layout is a module in this package with the two functions of `Layout`, and a line in `LAYOUTS`.
Its docstring shows a sample of what it reads. Three values pass through those functions:

- `Sheet` is the table. Its `find` and `optional` take column names as `options.plain` spells them,
  in lower case without punctuation, so "workerid" finds both `WorkerId` and `worker_id`.
- `Reading` holds the user's flags, such as --label-column and --id-column.
- `Answers` is the result. It says who gave which answer about which example. An answer is a tuple
  of (class name, whether the class is excluded).

The modules `roles`, `wide`, `exports` and `assignments` are no layouts. They hold shared code.
"""

from enum import IntEnum
from importlib import import_module
from typing import TYPE_CHECKING, Protocol

from partiallabel.errors import InputError, listing
from partiallabel.reading.options import Reading

if TYPE_CHECKING:  # `--help` lists the layouts, and should not wait for NumPy.
    from partiallabel.reading.answers import Answers
    from partiallabel.reading.sheet import Sheet

LAYOUTS = (
    "candidates",
    "votes",
    "annotators",
    "counts",
    "mturk",
    "toloka",
    "label-studio",
    "ranks",
    "zooniverse",
    "prodigy",
    "argilla",
    "appen",
    "sagemaker",
    "raters",
    "batch",
    "ticks",
)


class Sign(IntEnum):
    """The strength of the evidence for a layout. The strongest wins, and then the first listed."""

    NONE = 0
    CELLS = 1  # The cells fit but no column's name does, so the user is told of the choice.
    ONLY_COLUMN = 2  # There is only one column that could hold labels.
    LABEL_COLUMN = 3  # A column is named like labels.
    SEVERAL_COLUMNS = 4  # Several columns are named like annotators or like ranks.
    ANNOTATOR_COLUMN = 5  # A column says who gave each row's answer.
    VERDICTS = 6  # With --tags, there is a yes or a no for each tag.
    PLATFORM = 7  # The sheet has the very columns that a platform exports.


class Layout(Protocol):
    """The functions that a layout's module provides."""

    def recognise(self, sheet: "Sheet", reading: Reading, labels_only: bool) -> Sign:
        """Return how strongly the sheet suggests this layout.

        With `labels_only` the file holds no features, so columns of any name can be labels.
        """

    def read(self, sheet: "Sheet", reading: Reading) -> "Answers":
        """Return the sheet's answers, or raise an `InputError` that names a remedy."""


def layout_named(name: str) -> Layout:
    """Return the module of the layout that --layout calls `name`."""
    if name not in LAYOUTS:
        raise InputError(f"--layout {name!r} is not one of {listing(LAYOUTS, len(LAYOUTS))}.")
    return import_module(f"{__name__}.{name.replace('-', '_')}")


def detect(sheet: "Sheet", reading: Reading, labels_only: bool) -> tuple[str, Sign]:
    """Return the name of the layout with the strongest sign, and that sign."""
    signs, fault = {}, None
    for name in LAYOUTS:
        try:
            signs[name] = layout_named(name).recognise(sheet, reading, labels_only)
        except InputError as error:
            # Two columns that could be the id stop a plain layout, but not a platform's.
            signs[name], fault = Sign.NONE, fault or error
    best = max(signs, key=signs.__getitem__)
    if fault and signs[best] < Sign.PLATFORM:
        raise fault
    return best, signs[best]

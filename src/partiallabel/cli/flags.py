"""Arguments and flags that several commands share."""

import ast
import copy
import csv
import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option
from typer.core import TyperOption

from partiallabel.cli import help
from partiallabel.data.knowledge import Knowledge
from partiallabel.errors import InputError, listing
from partiallabel.reading.layouts import LAYOUTS
from partiallabel.reading.options import Reading


class Command(help.HelpfulCommand):
    """A command that refuses two values for a flag that takes one. Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        parser = self.make_parser(ctx)
        single = [
            copy.copy(option)
            for option in self.params
            if isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
        ]
        for option in single:  # Make this parser collect every value that the flag was given.
            option.multiple = True
            option.add_to_parser(parser, ctx)
        given = parser.parse_args(list(args))[0]
        for option in single:
            if len(values := dict.fromkeys(given.get(option.name or "", ()))) > 1:
                raise InputError(
                    f"{option.opts[0]} takes one value, but was given {listing(values)}. Keep one "
                    "of them. To use another value too, run the command a second time."
                )
        return super().parse_args(ctx, args)


def option(description: str, metavar: str = "NAME", heading: str = help.MAIN, **more: Any) -> Any:
    """Return a flag that takes a value. `more` is passed on to Typer's `Option`."""
    return Option(help=description, metavar=metavar, rich_help_panel=heading, **more)


def switch(name: str, description: str, heading: str = help.MAIN) -> Any:
    """Return a flag that takes no value."""
    return Option(name, help=description, rich_help_panel=heading)


Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="The examples: a table (CSV, Excel, Parquet or JSON), a folder of images, or a .npz, "
        ".npy or .mat file.",
    ),
]
Run = Annotated[Path, Argument(metavar="RUN", help="A folder that `fit` or `resolve` wrote.")]
FittedRun = Annotated[Path, Argument(metavar="RUN", help="A folder that `fit` wrote.")]
Json = Annotated[bool, switch("--json", "Print the result as JSON.")]
Skip = Annotated[
    bool,
    switch(
        "--skip-unreadable",
        "Skip images that cannot be read, instead of stopping with an error.",
        help.COLUMNS,
    ),
]
_DEVICES = "Where networks run: cpu, cuda, cuda:N, mps, or auto, which uses a GPU if there is one."
TrainingDevice = Annotated[str, option(_DEVICES, "DEVICE", help.TRAINING)]
Device = Annotated[str, option(_DEVICES, "DEVICE", help.MODEL)]
Overrides = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Change a training setting, such as batch_size=64. The manual's page 'Methods and "
        "settings' lists them. Repeatable.",
        rich_help_panel=help.TRAINING,
    ),
]
OwnEncoder = Annotated[
    str | None,
    option(
        "If the run was fitted with an encoder of your own, name that encoder again. A run never "
        "imports code by itself.",
        "MODULE:OBJECT",
        help.MODEL,
    ),
]


def _names(line: str | None) -> list[str] | None:
    """Split a list of names as a line of CSV, so that a name with a comma can be quoted."""
    if line is None:
        return None
    return [
        name.strip() for name in next(csv.reader([line], skipinitialspace=True)) if name.strip()
    ]


_READING: dict[str, Any] = {
    "labels": Annotated[
        list[Path] | None,
        option(
            "A file of labels, such as id,candidates or task,worker,label. Its rows are matched "
            "to the examples by id. Repeat the flag to combine several files.",
            "FILE",
        ),
    ],
    "layout": Annotated[
        str | None,
        option(
            "The layout of the labels. Give it only if an error asks for it, or if the layout that "
            f"is detected is wrong. It is one of these: {', '.join(LAYOUTS)}.",
            "NAME",
            help.LABELS,
        ),
    ],
    "label_column": Annotated[
        str | None,
        option(
            "The column that holds the labels. For an annotation tool's export, the name of the "
            "question.",
            "NAME",
            help.LABELS,
        ),
    ],
    "id_column": Annotated[
        str | None,
        option(
            "The column that identifies each row. Usual names such as `id` and `task` are "
            "detected.",
            "NAME",
            help.COLUMNS,
        ),
    ],
    "text_column": Annotated[
        str | None,
        option(
            "A column to read as free text, with a pretrained sentence model. Columns of "
            "sentences are detected.",
            "NAME",
            help.COLUMNS,
        ),
    ],
    "group_column": Annotated[
        str | None,
        option(
            "A column such as a patient's id. Rows that share a value stay in one fold of the "
            "cross-validation, as with GroupKFold. The column is not used as a feature.",
            "NAME",
            help.COLUMNS,
        ),
    ],
    "ignore": Annotated[
        list[str] | None, option("A column to leave out. Repeatable.", "NAME", help.COLUMNS)
    ],
    "separator": Annotated[
        str | None,
        option(
            "The character between the classes in one cell, such as + in cat+dog. The usual ones "
            "are detected.",
            "CHAR",
            help.LABELS,
        ),
    ],
    "missing": Annotated[
        list[str] | None,
        option(
            "Read cells with this text, such as `skip` or -999, as missing values. Repeatable.",
            "TEXT",
            help.COLUMNS,
        ),
    ],
    "exact_names": Annotated[
        bool,
        switch(
            "--exact-names",
            "Take class names exactly as they are written, so that `Cat` and `cat` are two "
            "classes.",
            help.LABELS,
        ),
    ],
    "taxonomy": Annotated[
        Path | None,
        option(
            "A table that groups the classes, with the columns parent,child or a column for each "
            "level. A label that names a group then means one of that group's classes.",
            "FILE",
            help.LABELS,
        ),
    ],
    "image_column": Annotated[
        str | None,
        option("A column that holds images, or paths to image files.", "NAME", help.COLUMNS),
    ],
    "encoding": Annotated[
        str | None,
        option(
            "The character encoding of text files, such as cp1251, if it is not detected "
            "correctly.",
            "NAME",
            help.COLUMNS,
        ),
    ],
    "keep_class": Annotated[
        list[str] | None,
        option(
            "Treat this answer as a class, even if it looks like a non-answer, as `skip` does. "
            "Other spellings of the answer, such as `CAT` for `cat`, are merged into it. "
            "Repeatable.",
            "TEXT",
            help.LABELS,
        ),
    ],
    "date_order": Annotated[
        str | None,
        option(
            "How to read a date such as 03/04/2026: day-first or month-first.",
            "ORDER",
            help.COLUMNS,
        ),
    ],
    "classes": Annotated[
        str | None,
        option(
            "The complete list of classes, including any that occur in no label. An answer "
            "outside the list is an error.",
            "A,B",
            help.LABELS,
            callback=_names,
        ),
    ],
    "tags": Annotated[
        bool,
        switch(
            "--tags",
            "Read the labels as multi-label: dog|siren means both tags, and an empty cell means "
            "no tag.",
            help.LABELS,
        ),
    ],
    "one_class": Annotated[
        bool,
        switch(
            "--one-class",
            "Confirm that each row has one true class, so that cat|dog means one of the two. This "
            "is needed only if the answers look like tags.",
            help.LABELS,
        ),
    ],
}


# The fields of `Knowledge` that both `fit` and `resolve` take.
_KNOWLEDGE: dict[str, Any] = {
    "corrections": Annotated[
        list[Path] | None,
        option(
            "Labels that a person has decided, as id,label. They override the other labels of "
            "their rows. `review` writes such a file. Repeatable. With several --label-column "
            "flags, give the parent folder of the reviewed runs instead.",
            "FILE",
            help.KNOWLEDGE,
        ),
    ],
    "gold": Annotated[
        Path | None,
        option(
            "The true labels of a random sample of rows, as id,label. They measure the accuracy "
            "and calibrate the confidences. `review --audit` writes such a file. With several "
            "--label-column flags, the parent folder of the audited runs also works.",
            "FILE",
            help.KNOWLEDGE,
        ),
    ],
    "order": Annotated[
        str | None,
        option(
            "Treat the classes as an ordered scale. List them all from lowest to highest, as in "
            "poor,fair,good.",
            "A,B,C",
            help.KNOWLEDGE,
        ),
    ],
    "class_shares": Annotated[
        str | None,
        option(
            "The true share of these rows that each class has. Known shares can correct a bias "
            "that all annotators have in common.",
            "A=0.9,B=0.1",
            help.KNOWLEDGE,
        ),
    ],
    "adjudicator": Annotated[
        str | None,
        option("An annotator whose answers override all other votes.", "NAME", help.KNOWLEDGE),
    ],
    "prices": Annotated[
        Path | None,
        option(
            "The cost of one vote by each annotator, as annotator,price. With --gold, the run "
            "looks for a cheaper group of annotators that is about as accurate.",
            "FILE",
            help.KNOWLEDGE,
        ),
    ],
    "threshold": Annotated[
        float | None,
        option(
            "With --tags, give a row each tag whose probability is at least P. By default, each "
            "tag gets the threshold that maximises the expected F1.",
            "P",
            help.LABELS,
        ),
    ],
}


Callback = Callable[..., None]


def _flag_group(
    parameter: str, group: type, flags: dict[str, Any]
) -> Callable[[Callback], Callback]:
    """Return a decorator that replaces a command's `parameter` with `flags`.

    The command receives their values as one `group`, a dataclass with a field for each flag.
    """
    added = [
        inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=False if getattr(group, name) is False else None,
            annotation=kind,
        )
        for name, kind in flags.items()
    ]

    def decorate(command: Callback) -> Callback:
        @functools.wraps(command)
        def wrapper(**values: Any) -> None:
            options = {name: values.pop(name) for name in flags}
            options = {
                name: tuple(value) if isinstance(value, list) else value
                for name, value in options.items()
                if value is not None
            }
            command(**values, **{parameter: group(**options)})

        kept = [p for p in inspect.signature(command).parameters.values() if p.name != parameter]
        wrapper.__signature__ = inspect.Signature(kept + added)  # type: ignore[attr-defined]
        wrapper.__annotations__ = {p.name: p.annotation for p in kept + added}
        return wrapper

    return decorate


with_reading = _flag_group("reading", Reading, _READING)
# These flags let --label-column repeat. The command then calls `Reading.by_question`.
_QUESTIONS = Annotated[
    list[str] | None,
    Option(
        "--label-column",
        metavar="NAME",
        help="The column that holds the labels. For an annotation tool's export, the name of the "
        "question. Repeat the flag for several questions, each of which gets its own run.",
        rich_help_panel=help.LABELS,
    ),
]
with_questions = _flag_group(
    "reading",
    Reading,
    dict(("questions", _QUESTIONS) if f[0] == "label_column" else f for f in _READING.items()),
)
with_knowledge = _flag_group("knowledge", Knowledge, _KNOWLEDGE)


def parse_overrides(pairs: list[str] | None) -> dict[str, Any]:
    overrides: dict[str, Any] = {}
    for pair in pairs or ():
        key, equals, value = (part.strip() for part in pair.partition("="))
        if not equals:
            raise InputError(f"--set {pair!r} has no value. Write --set KEY=VALUE.")
        literal = {"true": "True", "false": "False", "none": "None"}.get(value.lower(), value)
        try:
            parsed = ast.literal_eval(literal)
        except (ValueError, SyntaxError):
            parsed = value
        simple = parsed is None or isinstance(parsed, int | float | str)
        key, setting = key.replace("-", "_"), parsed if simple else value
        if (earlier := overrides.setdefault(key, setting)) != setting and earlier == earlier:
            raise InputError(f"--set gives {key} both {earlier!r} and {setting!r}. Keep one.")
    return overrides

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
from typer.core import TyperCommand, TyperOption

from partiallabel.data.knowledge import Knowledge
from partiallabel.errors import InputError, listing
from partiallabel.reading.layouts import LAYOUTS
from partiallabel.reading.options import Reading


class Command(TyperCommand):
    """A command that refuses two values for a flag that takes one. Typer would keep the last."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        parser = self.make_parser(ctx)
        single = [
            copy.copy(option)
            for option in self.params
            if isinstance(option, TyperOption) and not (option.multiple or option.is_flag)
        ]
        for option in single:  # This parser collects every value of theirs.
            option.multiple = True
            option.add_to_parser(parser, ctx)
        given = parser.parse_args(list(args))[0]
        for option in single:
            if len(values := dict.fromkeys(given.get(option.name or "", ()))) > 1:
                raise InputError(
                    f"{option.opts[0]} takes one value, but was given {listing(values)}. Keep one "
                    "of them, and run the command again for another."
                )
        return super().parse_args(ctx, args)


def text(description: str, metavar: str = "NAME") -> Any:
    return Option(help=description, metavar=metavar, show_default=False)


def switch(name: str, description: str) -> Any:
    return Option(name, help=description)


Data = Annotated[
    Path, Argument(metavar="DATA", help="A table, an image folder, or a .npz, .npy or .mat file.")
]
Run = Annotated[Path, Argument(metavar="RUN", help="The folder of a finished fit.")]
Json = Annotated[bool, switch("--json", "Print JSON.")]
Seed = Annotated[int, Option(min=0, help="The seed of every random draw.")]
Device = Annotated[str, Option(help="auto, cpu, cuda, cuda:N or mps.")]
Skip = Annotated[bool, switch("--skip-unreadable", "Go on without images that cannot be read.")]
Overrides = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting. Repeatable.")
]
OwnEncoder = Annotated[str | None, text("The run's own encoder, if it has one.", "MODULE:OBJECT")]
LabelFiles = Annotated[
    list[Path] | None, text("A label file, joined to DATA by id. Repeatable.", "FILE")
]
LabelColumn = Annotated[str | None, text("The column, or the question, that holds the labels.")]


def _names(line: str | None) -> list[str] | None:
    """Split a list of names as a line of CSV, so that a name with a comma can be quoted."""
    if line is None:
        return None
    return [
        name.strip() for name in next(csv.reader([line], skipinitialspace=True)) if name.strip()
    ]


_READING: dict[str, Any] = {
    "labels": LabelFiles,
    "layout": Annotated[str | None, text(f"How the labels are laid out: {', '.join(LAYOUTS)}.")],
    "label_column": LabelColumn,
    "id_column": Annotated[str | None, text("The column that names each row.")],
    "text_column": Annotated[str | None, text("A column of text, for a sentence encoder.")],
    "group_column": Annotated[str | None, text("Rows with one value here are never split up.")],
    "ignore": Annotated[list[str] | None, text("A column to leave out. Repeatable.")],
    "separator": Annotated[str | None, text("What separates candidates in a cell.", "CHAR")],
    "missing": Annotated[list[str] | None, text("A cell that means no value. Repeatable.", "TEXT")],
    "exact_names": Annotated[bool, switch("--exact-names", "Keep 'Cat' and 'cat' apart.")],
    "taxonomy": Annotated[
        Path | None, text("Class groups: parent,child or a column per rank.", "FILE")
    ],
    "image_column": Annotated[str | None, text("A table's column of images or of their paths.")],
    "encoding": Annotated[str | None, text("The encoding of text files, such as cp1251.")],
    "keep_class": Annotated[
        list[str] | None, text("A name that is a class just as it is written. Repeatable.", "TEXT")
    ],
    "date_order": Annotated[
        str | None, text("Whether 03/04/2026 is day-first or month-first.", "ORDER")
    ],
    "classes": Annotated[
        str | None,
        Option(help="All the classes, with any that nobody gave.", metavar="A,B", callback=_names),
    ],
    "tags": Annotated[
        bool, switch("--tags", "A row has any number of tags: a|b is both, and empty is none.")
    ],
    "one_class": Annotated[
        bool, switch("--one-class", "A row has one class, even if the answers look like tags.")
    ],
}


# The fields of `Knowledge` that both `fit` and `resolve` take.
_KNOWLEDGE: dict[str, Any] = {
    "corrections": Annotated[
        list[Path] | None, text("id,label decisions to keep. Repeatable.", "FILE")
    ],
    "gold": Annotated[
        Path | None, text("id,label of random rows that a person checked, to measure by.", "FILE")
    ],
    "order": Annotated[
        str | None, text("The classes are a scale: all of them, from lowest to highest.", "A,B,C")
    ],
    "class_shares": Annotated[
        str | None, text("How common the classes are, if you know.", "A=0.9,B=0.1")
    ],
    "adjudicator": Annotated[str | None, text("An annotator whose answers are final.")],
    "prices": Annotated[
        Path | None, text("annotator,price of a vote, to find the cheapest panel.", "FILE")
    ],
    "threshold": Annotated[
        float | None, text("With --tags, give a tag from this probability on.", "P")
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
        help="The column, or the question, that holds the labels. Repeat it for several.",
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

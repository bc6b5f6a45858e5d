"""The layout of `--help`: flags and commands under headings, and each command's examples.

A flag or a command names its heading in Typer's `rich_help_panel`. The help is printed as plain
text, because Rich's boxes would slow the start and leave each description a narrow column.
"""

import inspect
import textwrap
from collections.abc import Iterable
from typing import Any

from typer.core import TyperArgument, TyperCommand, TyperGroup

# The headings of flags. `_HEADINGS` has them in the order in which they are printed.
MAIN = "Options"
LABELS = "How the labels are read"
COLUMNS = "How the data is read"
KNOWLEDGE = "What you already know"
TRAINING = "Training"
CONTINUING = "Continuing a run"
UNCERTAINTY = "Uncertain predictions"
MODEL = "Running the model"
TEAM = "Reviewing as a team"
SERVER = "The server"
ONNX = "ONNX models"
SETS = "Simulated candidate sets"
CURVES = "Training curves"
_ARGUMENTS = "Arguments"
_HEADINGS = (
    _ARGUMENTS,
    MAIN,
    SETS,
    KNOWLEDGE,
    TRAINING,
    CONTINUING,
    CURVES,
    UNCERTAINTY,
    TEAM,
    SERVER,
    ONNX,
    MODEL,
    LABELS,
    COLUMNS,
)

_EXAMPLES = {
    "demo": """
        # Train on digits with ambiguous labels, and keep the input files in demo-run/inputs.
        partiallabel demo

        # Write the files of the tutorial on crowd votes into the folder crowd-votes.
        partiallabel demo crowd-votes
    """,
    "inspect": """
        # Check a file of votes before you resolve it.
        partiallabel inspect votes.csv

        # Check a table and its labels before you fit.
        partiallabel inspect data.csv --labels votes.csv
    """,
    "resolve": """
        # votes.csv has the columns task,worker,label.
        partiallabel resolve votes.csv --out run

        # Measure the accuracy on rows whose true class you have checked.
        partiallabel resolve votes.csv --gold gold.csv --out measured
    """,
    "fit": """
        # data.csv has features, and a column `candidates` with cells such as cat|dog.
        partiallabel fit data.csv --out run

        # The examples are a folder of photos, and the labels are votes.
        partiallabel fit photos --labels votes.csv --out run

        # Add new votes, and keep the corrections that you made in the first run.
        partiallabel fit photos --labels votes.csv --labels new.csv --from run --out run2
    """,
    "review": """
        # Correct the labels that are most likely to be wrong.
        partiallabel review run

        # Label 50 random rows, so that the accuracy can be measured.
        partiallabel review run --audit 50

        # Share the review with two people on your network, each with a secret link.
        partiallabel review run --host 0.0.0.0 --reviewer Ann --reviewer Bob
    """,
    "next": """
        partiallabel next run --budget 500 --out more.csv
    """,
    "evaluate": """
        # Score the run's resolved labels. truth.csv has the columns id,label.
        partiallabel evaluate run --labels truth.csv

        # Score the run's classifier on a test set that has a column `label`.
        partiallabel evaluate run test.csv
    """,
    "predict": """
        partiallabel predict run new.csv --out predictions.csv

        # Name a class only where the classifier is at least 90% sure.
        partiallabel predict run new.csv --min-confidence 0.9 --out sure.csv
    """,
    "serve": """
        partiallabel serve run --port 8000
    """,
    "export": """
        partiallabel export run --to onnx --out model.onnx
        partiallabel export run --to probabilities --out soft-labels.csv
    """,
    "simulate": """
        # Each wrong class joins a row's set with probability 0.3.
        partiallabel simulate flowers.csv --label-column species --q 0.3 --out sets.csv
    """,
    "reproduce": """
        # Compare two methods on a table whose column `label` has the true classes.
        partiallabel reproduce claim --data data.csv --methods pico,proden --out results
    """,
}


def examples(command: str) -> str:
    """Return the command's examples, as lines for a shell."""
    return inspect.cleandoc(_EXAMPLES[command]).strip()


def heading(parameter: Any) -> str:
    """Return the heading under which an argument or a flag is listed."""
    if isinstance(parameter, TyperArgument):
        return _ARGUMENTS
    return getattr(parameter, "rich_help_panel", None) or MAIN


def _by_heading(rows: Iterable[tuple[str, Any]]) -> dict[str, list[Any]]:
    sections: dict[str, list[Any]] = {}
    for title, row in rows:
        sections.setdefault(title, []).append(row)
    return sections


class HelpfulCommand(TyperCommand):
    """A command whose help lists its flags under headings, and ends with its examples."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.params.sort(key=lambda parameter: _HEADINGS.index(heading(parameter)))

    def format_options(self, ctx: Any, formatter: Any) -> None:
        records = ((heading(p), p.get_help_record(ctx)) for p in self.get_params(ctx))
        indent = " " * 6
        # The formatter's own wrapping would break a flag such as --label-column at its hyphen.
        wrapper = textwrap.TextWrapper(formatter.width, indent, indent, break_on_hyphens=False)
        for title, rows in _by_heading(records).items():
            with formatter.section(title):
                for flag, description in filter(None, rows):
                    formatter.write(f"  {flag}\n{wrapper.fill(description)}\n")

    def format_epilog(self, ctx: Any, formatter: Any) -> None:
        if self.epilog:
            with formatter.section("Examples"):
                formatter.write(textwrap.indent(self.epilog, "  ") + "\n")


class Group(TyperGroup):
    """The main command, whose help lists the commands under headings."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, self.commands))
        commands: dict[str, Any] = dict(self.commands)
        summaries = (
            (command.rich_help_panel, (name.ljust(width), command.help.partition("\n")[0]))
            for name, command in commands.items()
        )
        for title, rows in _by_heading(summaries).items():
            with formatter.section(title):
                formatter.write_dl(rows)

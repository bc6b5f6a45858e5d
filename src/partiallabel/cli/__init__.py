"""The command: it parses, calls the library and prints. Heavy imports wait for their command."""

import atexit
import gc
import os
import signal
import sys
import warnings
from typing import Annotated, Any

import typer

from partiallabel import __version__
from partiallabel.cli import (
    data,
    experiments,
    fitting,
    help,
    reviewing,
    using,
)
from partiallabel.cli.console import say
from partiallabel.cli.flags import Callback, Command
from partiallabel.errors import InputError, PartialLabelError, PartialLabelWarning

app = typer.Typer(
    cls=help.Group,
    epilog="`partiallabel COMMAND --help` shows a command's flags and examples.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)


def _add_commands(heading: str, **commands: Callback) -> None:
    for name, command in commands.items():
        app.command(name, cls=Command, rich_help_panel=heading, epilog=help.examples(name))(command)


_add_commands("Get started", demo=experiments.demo, inspect=data.inspect)
_add_commands("Make a run", resolve=fitting.resolve, fit=fitting.fit)
_add_commands(
    "Check and improve a run",
    review=reviewing.review,
    next=using.next_rows,
    evaluate=using.evaluate,
)
_add_commands("Use a run", predict=using.predict, serve=using.serve, export=using.export)
_add_commands("Research", simulate=data.simulate, reproduce=experiments.reproduce)


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"partiallabel {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Turn candidate sets, votes and coarse labels into a classifier and resolved labels.

    A candidate set such as cat|dog says that a row is one of these classes. Votes are the answers
    of several annotators. A coarse label names only a group of classes. To resolve such labels is
    to choose each row's likeliest class, with the probability that it is right. The results go into
    a folder, called a run, which the other commands read.
    """


def _terminate(number: int, frame: Any) -> None:
    raise SystemExit(128 + number)


def _is_out_of_memory(error: Exception) -> bool:
    torch = sys.modules.get("torch")  # Only a command that imported it can have met its error.
    return isinstance(error, (MemoryError, torch.OutOfMemoryError) if torch else MemoryError)


def main() -> None:
    signal.signal(signal.SIGTERM, _terminate)
    gc.set_threshold(5000)  # At Python's 700, collections take a seventh of the time of imports.
    atexit.register(gc.freeze)  # Python's last collections would walk all of torch, for a second.
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("default", PartialLabelWarning)
            warnings.showwarning = lambda message, *_, **__: say(f"Warning: {message}")
            app(prog_name="partiallabel")
    except (PartialLabelError, OSError, MemoryError, RuntimeError) as error:
        if os.environ.get("PARTIALLABEL_DEBUG"):
            raise
        message = str(error)
        if _is_out_of_memory(error):
            message = "Memory ran out. Use fewer rows, or a smaller --set batch_size=N."
        elif isinstance(error, RuntimeError):
            message += "\nSet PARTIALLABEL_DEBUG=1 to see where this happened."
        say(f"Error: {message}")
        sys.exit(2 if isinstance(error, InputError) else 1)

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
    reviewing,
    using,
)
from partiallabel.cli.console import say
from partiallabel.cli.flags import Command
from partiallabel.errors import InputError, PartialLabelError, PartialLabelWarning

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (
    experiments.demo,
    data.inspect,
    fitting.resolve,
    fitting.fit,
    using.predict,
    using.evaluate,
    data.simulate,
    experiments.reproduce,
    reviewing.review,
    using.export,
    using.serve,
):
    app.command(cls=Command)(command)
app.command("next", cls=Command)(using.next_rows)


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
    """Turn candidate sets, votes and coarse labels into a classifier and resolved labels."""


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

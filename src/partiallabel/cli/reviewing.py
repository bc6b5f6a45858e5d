"""The `review` command."""

import sys
from typing import Annotated

from typer import Option

from partiallabel.cli import flags
from partiallabel.cli.console import say, show
from partiallabel.cli.using import Moved


def review(
    run: flags.Run,
    data: Moved = None,
    port: Annotated[
        int | None,
        Option(min=0, max=65535, help="0 takes any free one. By default, the run's own."),
    ] = None,
    browser: Annotated[bool, Option(help="Open the page, when run from a terminal.")] = True,
    audit: Annotated[
        int | None, Option(min=1, metavar="N", help="Label N random rows, for --gold.")
    ] = None,
) -> None:
    """Decide the most doubtful rows in a local page."""
    import webbrowser
    from contextlib import suppress

    from partiallabel.review.repeating import repeat_command
    from partiallabel.review.server import listening
    from partiallabel.review.session import Audit, Review
    from partiallabel.runs.examples import run_examples
    from partiallabel.runs.folder import locked
    from partiallabel.runs.run import RunFolder

    opened = RunFolder(run)
    resolution = opened.resolution()
    examples = run_examples(opened, resolution, data)
    if examples.note:
        say(examples.note)
    with locked(run):
        session = (
            Audit(opened, resolution, examples, audit)
            if audit
            else Review(opened, resolution, examples)
        )
        session.command = repeat_command(opened, resolution, session.flag, session.path)
        with listening(session, port) as server, suppress(KeyboardInterrupt):
            show(f"Review at {server.url} (Ctrl-C ends it). Decisions go to {session.path}.")
            if session.command:
                say(f"To use them, run: {session.command}")
            else:
                say("Give corrections.csv to read_labels(corrections=…), and gold.csv to gold=.")
            if browser and sys.stdout.isatty():
                webbrowser.open(server.url)
            server.serve_forever()

"""The `review` command."""

import sys
from typing import Annotated

from partiallabel.cli import flags, help
from partiallabel.cli.console import say, show
from partiallabel.cli.using import Moved
from partiallabel.errors import InputError


def review(
    run: flags.Run,
    data: Moved = None,
    port: Annotated[
        int | None,
        flags.option(
            "The port of the page, or 0 for any free port. By default, a run gets the same port "
            "each time.",
            "PORT",
            help.SERVER,
            min=0,
            max=65535,
        ),
    ] = None,
    browser: Annotated[
        bool,
        flags.option(
            "Whether to open the page in a browser, when the command runs in a terminal.",
            "",
            help.SERVER,
        ),
    ] = True,
    audit: Annotated[
        int | None,
        flags.option(
            "Show N random rows, without suggestions, instead of the doubtful rows. Your answers "
            "go to RUN/gold.csv, which --gold uses to measure the accuracy.",
            "N",
            min=1,
        ),
    ] = None,
    host: Annotated[
        str | None,
        flags.option(
            "Listen on this address, such as 0.0.0.0, so that other machines can connect. Each "
            "reviewer gets a secret link.",
            "ADDRESS",
            help.TEAM,
        ),
    ] = None,
    reviewer: Annotated[
        list[str] | None,
        flags.option(
            "The name to record with each decision, by default your login. With --host, repeat "
            "the flag for each member of the team.",
            "NAME",
            help.TEAM,
        ),
    ] = None,
    second_opinion: Annotated[
        bool, flags.switch("--second-opinion", "Show each row to two reviewers.", help.TEAM)
    ] = False,
) -> None:
    """Correct the most doubtful labels in a web page.

    The page shows the rows that are most likely to be wrong, one at a time or many in a grid. Your
    decisions are saved in RUN/corrections.csv, and the page shows the command that makes a new run
    from them.
    """
    import webbrowser
    from contextlib import suppress

    from partiallabel.review.links import Links, checked_name, login_name
    from partiallabel.review.server import MOST_BYTES, application, listener_for
    from partiallabel.review.session import Audit, Review
    from partiallabel.runs.decisions import first_round
    from partiallabel.runs.examples import run_examples
    from partiallabel.runs.run import RunFolder
    from partiallabel.support.http import LOOPBACK

    names = [checked_name(name) for name in reviewer or [login_name()]]
    if len(names) > 1 and not host:
        raise InputError(
            "Several --reviewer names need --host, which gives each person a secret link. For a "
            "team on this network, add --host 0.0.0.0."
        )
    opened = RunFolder(run)
    resolution = opened.resolution()
    examples = run_examples(opened, resolution, data)
    session = (
        Audit(opened, resolution, examples, audit, second_opinion=second_opinion)
        if audit
        else Review(opened, resolution, examples, second_opinion=second_opinion)
    )
    # Every round of one review has the same port and the same links.
    identity = first_round(run) / session.file
    listener = listener_for(identity, host or LOOPBACK, port)
    links = Links(identity, listener.url, names) if host else None
    show(f"Review at {listener.url} (Ctrl-C stops it). Decisions go to {session.path}.")
    if links:
        show(f"Send each person their own secret link, from the private file {links.path}")
        # A terminal shows the links too, but a log, which others may read, does not get them.
        for line in links.lines if sys.stdout.isatty() else ():
            show(f"  {line}")
        if not reviewer:
            say(f"Only {names[0]} has a link. Add --reviewer NAME for each person of the team.")
    say(*session.opening_notes())
    if command := session.command():
        say(f"To make a new run that uses the decisions, run: {command}")
    elif not opened.record.data:
        say(
            "This run was made in Python. To use the decisions, fit again, and pass the path of "
            "corrections.csv as read_labels(corrections=…), or the path of gold.csv as gold=…."
        )
    if browser and sys.stdout.isatty() and not links:
        webbrowser.open(listener.url)
    listener.serve(application(session, links, names[0]), most_bytes=MOST_BYTES)
    with suppress(InputError):  # The run may have been moved.
        if (latest := session.command()) != command:
            say(f"The command that uses the decisions is now: {latest}")

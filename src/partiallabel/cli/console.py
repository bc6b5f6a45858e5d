"""Progress on stderr: a live bar on a terminal, and occasional lines in a log."""

import re
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta

from partiallabel.support.progress import Progress

_LOG_SECONDS = 15  # A log gets a line of progress at most this often.


def inert(text: str) -> str:
    """Escape control characters, so that a data file cannot move the cursor or set the title."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def say(*messages: str) -> None:
    """Print each message to stderr, where notes, warnings and progress go."""
    for message in messages:
        print(inert(message), file=sys.stderr, flush=True)


def show(*messages: str) -> None:
    """Print each message to stdout, where results go."""
    for message in messages:
        print(inert(message), flush=True)


class Console(Progress):
    def say(self, message: str) -> None:
        say(message)

    @contextmanager
    def task(
        self, title: str, total: int, done: int = 0, *, announce: bool = False
    ) -> Iterator[Callable[[int], None]]:
        if not sys.stderr.isatty():
            if announce and done < total:
                say(f"{title}: {total - done:,} steps")
            yield _log(title, total, done)
            return
        from rich import console, progress

        columns = (
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeRemainingColumn(),
        )
        with progress.Progress(
            *columns, console=console.Console(stderr=True), transient=True
        ) as bar:
            task = bar.add_task(title, total=total, completed=done)
            yield lambda units: bar.advance(task, units)


def _log(title: str, total: int, start: int) -> Callable[[int], None]:
    began = last = time.monotonic()
    done, lock = start, threading.Lock()

    def advance(units: int) -> None:
        nonlocal done, last
        with lock:
            done, now = done + units, time.monotonic()
            if now - last > _LOG_SECONDS and done > start:
                left = timedelta(seconds=round((now - began) / (done - start) * (total - done)))
                say(f"{title}: {done / total:.0%}, {left} left")
                last = now

    return advance

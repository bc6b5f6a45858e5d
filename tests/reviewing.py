"""Ways to start a review and to work in its page, for the browser tests."""

import queue
import shlex
import threading
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from helpers import cli, read_rows
from playwright.sync_api import expect

from partiallabel.cli.reviewing import review
from partiallabel.support.http import Listener

SKIP, UNDO = "ArrowRight", "ArrowLeft"


@contextmanager
def serving(run="run", data=None, **flags):
    """The command in a thread, which saves importing torch each time. Yields its address."""
    started, serve = queue.Queue(), Listener.serve

    def command():
        try:
            review(Path(run), data and Path(data), browser=False, **flags)
        except Exception as error:
            started.put(error)

    def announced(listener, *arguments, **options):
        started.put(listener)
        serve(listener, *arguments, **options)

    with mock.patch.object(Listener, "serve", announced):
        (thread := threading.Thread(target=command, daemon=True)).start()
        if isinstance(listener := started.get(timeout=60), Exception):
            raise listener
    try:
        yield listener.url
    finally:
        while thread.is_alive():
            listener.stop()
            thread.join(0.02)


@contextmanager
def not_serving(action=lambda review: None):
    """Make the command do `action` on its review, in place of serving. Yields the reviews."""
    reviews = []

    def application(review, *arguments):
        reviews.append(review)
        action(review)

    with (
        mock.patch("partiallabel.review.server.application", application),
        mock.patch.object(Listener, "serve", lambda self, *_, **__: self._socket.close()),
    ):
        yield reviews


def visit(page, url):
    page.goto(url)
    expect(page.locator("#id")).not_to_be_empty()
    return page


def settle(page):
    """Wait for the answer to whatever the page has asked."""
    page.evaluate("async () => { while (busy) await new Promise(go => setTimeout(go, 2)) }")


def press(page, *keys):
    """Decide a row with each key. Returns their ids."""
    ids = []
    for key in keys:
        ids.append(page.inner_text("#id"))
        page.keyboard.press(key)
        settle(page)
        assert page.inner_text("#id") != ids[-1]
    return ids


def type_name(page, text):
    """Type, wherever the focus is, and press Enter. Returns the row's id."""
    id_ = page.inner_text("#id")
    page.keyboard.type(text + "\n")
    settle(page)
    return id_


def tap(page, selector):
    """A click without the pause that guards against a double one. Returns the row's id."""
    id_ = page.inner_text("#id")
    expect(button := page.locator(selector)).to_be_visible()
    button.dispatch_event("click")
    settle(page)
    return id_


def view(page, name):
    """Go to a view by its tab."""
    page.click(f"nav [data-view={name}]")
    settle(page)
    return page


def change(page, id_):
    """Reopen a row from the list of decisions, so that the next row follows it, not the list."""
    view(page, "decisions")
    tap(page, f'[aria-label="Change {id_}"]')
    page.evaluate("behind = null")
    assert page.inner_text("#id") == id_


def decisions(path="run/corrections.csv"):
    return {row["id"]: row["label"] for row in read_rows(path)} if Path(path).exists() else {}


def run_as_printed(command):
    """Returns the folder that it wrote, if it names one."""
    program, *words = shlex.split(command)
    assert program == "partiallabel"
    cli(*words)
    return words[-1] if "--out" in words else None

import shutil
from contextlib import ExitStack

import numpy as np
import pytest
from helpers import cli, simulated_votes, write_rows
from playwright.sync_api import expect, sync_playwright
from reviewing import serving, visit

expect.set_options(timeout=30_000)  # The first example waits for its imports.
# Chromium's own toolbar, spare processes and emulated GPU would take nearly half of the time.
FLAGS = [
    "--disable-background-networking",
    "--disable-gpu",
    "--disable-software-rasterizer",
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,WebUIOmniboxFullPopup,InitialWebUI,"
    "WebUIReloadButton,PreloadTopChromeWebUI,SpareRendererForSitePerProcess,RenderDocument",
]


@pytest.fixture(scope="module")
def browser():
    if not (path := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture(autouse=True)
def _own_links(tmp_path, monkeypatch):
    monkeypatch.setattr("partiallabel.review.links.user_state_path", lambda _: tmp_path / "state")


@pytest.fixture
def page(browser):
    """A tab. A script's error, a dialog or a request to elsewhere in any tab fails the test."""
    context, faults = browser.new_context(), []
    local = ("file:", "data:", "http://127.0.0.1:")

    def logged(message):
        # A refused decision and a stopped server are both logged as failures to load.
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            faults.append(message.text)

    context.on("console", logged)
    context.on("weberror", lambda error: faults.append(error.error))
    context.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
    context.on(
        "request", lambda request: request.url.startswith(local) or faults.append(request.url)
    )
    yield context.new_page()
    context.close()
    assert faults == []


@pytest.fixture(params=[(1280, 760), (360, 700)], ids=["desktop", "phone"])
def screen(request, page):
    page.set_viewport_size(dict(zip(["width", "height"], request.param, strict=True)))


@pytest.fixture
def start(page):
    """Starts a review, and opens it in `page`."""
    with ExitStack() as stack:
        yield lambda *given, **flags: visit(page, stack.enter_context(serving(*given, **flags)))


@pytest.fixture(scope="session")
def _crowd(tmp_path_factory):
    folder, names = tmp_path_factory.mktemp("crowd"), np.array(["cat", "Trout", "truck"])
    votes, truth = simulated_votes(150, [1, 1, 1], [0.9, 0.85, 0.8, 0.7, ("always", 0)])
    votes.assign(task="r" + votes.task.astype(str), label=names[votes.label]).to_csv(
        folder / "votes.csv", index=False
    )
    write_rows(
        folder / "truth.csv", [["id", "label"], *([f"r{i}", names[t]] for i, t in enumerate(truth))]
    )
    cli("resolve", folder / "votes.csv", "--out", folder / "run")
    return folder


@pytest.fixture
def crowd(_crowd, tmp_path):
    """./votes.csv with its ./truth.csv, resolved into ./run. `w4` always answers "cat"."""
    shutil.copytree(_crowd, tmp_path, dirs_exist_ok=True)

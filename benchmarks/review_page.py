"""The review page: its actions and seconds in a browser, and its decisions when it is killed.

    python benchmarks/review_page.py [actions] [seconds] [kills]

actions  counts the clicks and keys that confirm 200 photos of one class, on two sizes of screen.
seconds  times the page on a run of 100,000 texts, before and after 10,000 decisions.
kills    lets five people decide rows while the server is killed and restarted, and then compares
         what the server acknowledged with corrections.csv. The script fails if they differ.

The data is generated. The first two parts need Chromium and playwright.
"""

import http.client
import json
import os
import random
import secrets
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import numpy as np
import pandas as pd
import psutil
from common import COMMAND, command, parser_for, report
from PIL import Image

CLASSES = np.array("ash beech birch elm fir larch maple oak pine yew".split())
PEOPLE = ["Ann", "Bob", "Cem", "Dia", "Eli"]
SCREENS = {"desktop": {"width": 1280, "height": 800}, "phone": {"width": 390, "height": 750}}
IDLE = "async () => { while (busy || !state) await new Promise(go => setTimeout(go, 2)) }"


def resolved(folder: Path, ids: list[str], classes: int) -> tuple[Path, np.ndarray]:
    """Return a run of three votes a row, of which one in ten is random, and the true classes."""
    draws, truth = np.random.default_rng(0), np.arange(len(ids)) % classes
    given = np.repeat(truth, 3)
    given = np.where(
        draws.random(len(given)) < 0.1, draws.integers(classes, size=len(given)), given
    )
    workers = (np.repeat(draws.integers(50, size=len(ids)), 3) + np.arange(len(given)) % 3) % 50
    votes = {"task": np.repeat(ids, 3), "worker": np.char.add("w", workers.astype(str))}
    pd.DataFrame(votes | {"label": CLASSES[given]}).to_csv(folder / "votes.csv", index=False)
    command("resolve", folder / "votes.csv", "--model", "dawid-skene", "--out", folder / "run")
    return folder / "run", truth


@contextmanager
def server(run: Path, *flags: object):
    """Yield the process of `review` and its address, and kill the process at the end."""
    words = [*COMMAND, "review", *map(str, (run, *flags))]
    environment = os.environ | {"XDG_STATE_HOME": str(run.parent / "state")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(words, text=True, env=environment, **pipes) as process:
        try:
            yield process, process.stdout.readline().split()[2]
        finally:
            process.kill()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("chromium-browser")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


def ask(url: str, path: str, body: dict | None = None, tab: str = "") -> dict:
    """Return the server's answer. The secret is the fragment of `url`, if that has one."""
    address = urlsplit(url)
    connection = http.client.HTTPConnection(address.netloc, timeout=120)
    headers = {"Authorization": f"Bearer {address.fragment}", "X-Tab": tab}
    headers["Content-Type"] = "application/json"
    try:
        connection.request("POST" if body else "GET", path, body and json.dumps(body), headers)
        return json.loads(connection.getresponse().read())
    finally:
        connection.close()


def actions(folder: Path, _: object) -> list[dict]:
    """Confirm 200 photos as a person would, who unticks the wrong ones on each screen."""
    ids, photos, results = [f"{row}.png" for row in range(750)], folder / "photos", []
    run, truth = resolved(folder, ids, classes=3)
    photos.mkdir()
    for id_, index in zip(ids, truth, strict=True):
        Image.new("RGB", (64, 64), ["red", "green", "blue"][index]).save(photos / id_)
    with server(run, "--data", photos) as (_, url), chromium() as browser:
        for index, (screen, size) in enumerate(SCREENS.items()):
            page, name, wrong, screens = browser.new_page(viewport=size), CLASSES[index], 0, 0
            page.goto(url)
            page.click("nav [data-view=grid]")
            page.select_option("#suggestion", name)
            page.evaluate(IDLE)
            confirmed = 0
            while confirmed < 200:
                shown = page.locator("#tiles input").evaluate_all("all => all.map(b => b.value)")
                for id_ in shown:
                    if truth[ids.index(id_)] != index:
                        page.uncheck(f'#tiles [value="{id_}"]')
                        wrong += 1
                page.click("#confirm")
                page.evaluate(IDLE)
                screens += 1
                confirmed = int((pd.read_csv(run / "corrections.csv")["label"] == name).sum())
            counts = {"confirmed": confirmed, "screens": screens, "unticked": wrong}
            # The grid's tab takes one click, and choosing the class takes two.
            results.append({"screen": screen, **counts, "actions": 3 + screens + wrong})
    return results


def seconds(folder: Path, options) -> list[dict]:
    """Time each step until the page has drawn its answer, with the server's CPU seconds."""
    ids, results = [f"r{row}" for row in range(options.rows)], []
    run, _ = resolved(folder, ids, classes=10)
    words = np.random.default_rng(0).integers(5000, size=(len(ids), 30)).tolist()
    texts = [" ".join(f"word{number}" for number in row) for row in words]
    pd.DataFrame({"id": ids, "text": texts}).to_csv(folder / "texts.csv", index=False)
    began = time.perf_counter()
    with server(run, "--data", folder / "texts.csv") as (process, url), chromium() as browser:
        page = browser.new_page(viewport=SCREENS["desktop"])

        def cpu() -> float:
            return sum(psutil.Process(process.pid).cpu_times()[:2])

        def timed(step: str, decided: int, began: float, cpu_before: float) -> None:
            taken = {"seconds": time.perf_counter() - began, "server_cpu": cpu() - cpu_before}
            results.append({"step": step, "decided": decided, **taken})

        timed("start the command", 0, began, 0)
        steps = {
            "open the page": lambda: page.goto(url),
            "decide a row": lambda: page.keyboard.press("1"),
            "filter by class": lambda: page.select_option("[name=label]", index=1 + round_),
            "and by status": lambda: page.select_option("[name=status]", "resolved"),
            "and by annotator": lambda: page.select_option("[name=annotator]", "w7"),
            "and by text": lambda: page.fill("[name=text]", "word1"),
            "clear the filters": lambda: page.click("#unfilter"),
            "open the grid": lambda: page.click("nav [data-view=grid]"),
            "open the classes": lambda: page.click("nav [data-view=classes]"),
            "open the decisions": lambda: page.click("nav [data-view=decisions]"),
        }
        for round_, decided in enumerate([0, len(ids) // 10]):  # noqa: B007
            if decided:
                left = sorted(set(ids) - set(pd.read_csv(run / "corrections.csv")["id"]))
                ask(url, "/decide", {"rows": [{"id": i, "label": "oak"} for i in left[:decided]]})
            for step, action in steps.items():
                start = time.perf_counter(), cpu()
                action()
                page.evaluate(IDLE)
                timed(step, decided, *start)
    return results


class Person(threading.Thread):
    """Decides single rows and grids until `stop` is set, and repeats what got no answer."""

    def __init__(self, name: str, link: str, stop: threading.Event) -> None:
        super().__init__(name=name, daemon=True)
        self.link, self.stop, self.draws = link, stop, random.Random(name)
        self.acknowledged, self.batches, self.repeated, self.refused = [], 0, 0, 0

    def ask(self, path: str, body: dict | None = None) -> dict:
        for attempt in range(6000):
            try:
                return ask(self.link, path, body, tab=self.name)
            except (OSError, http.client.HTTPException):
                self.repeated += bool(body) and attempt == 0
                time.sleep(0.05)
        raise TimeoutError("The server did not come back.")

    def run(self) -> None:
        while not self.stop.is_set():
            state = self.ask(f"/state?view={self.draws.choice(['one', 'grid'])}&count=5")
            cards = filter(None, state.get("rows") or [state.get("row")])
            rows = [{"id": c["id"], "label": self.draws.choice(state["classes"])} for c in cards]
            if not rows:
                time.sleep(0.05)
            elif "error" in self.ask("/decide", {"rows": rows, "revision": secrets.token_hex(8)}):
                self.refused += 1
            else:
                self.acknowledged += [(row["id"], row["label"], self.name) for row in rows]
                self.batches += 1


def kills(folder: Path, options) -> list[dict]:
    """Kill the server at random moments, each after the team has saved ten batches or more."""
    run, _ = resolved(folder, [f"r{row}" for row in range(300 * (options.kills + 1))], classes=3)
    flags = ["--host", "127.0.0.1", *(word for name in PEOPLE for word in ("--reviewer", name))]
    stop, people, draws = threading.Event(), [], random.Random(0)
    for life in range(options.kills + 1):
        with server(run, *flags) as (process, _):
            if not people:  # Everyone keeps the link that the first start gave them.
                path = Path(process.stdout.readline().strip().partition("private file ")[2])
                links = [line.split(": ") for line in path.read_text().splitlines()]
                for name, link in links:
                    people.append(Person(name, link, stop))
                    people[-1].start()
            goal = sum(person.batches for person in people) + draws.randint(10, 25)
            while sum(person.batches for person in people) < goal:
                assert all(person.is_alive() for person in people)
                time.sleep(0.005)
            time.sleep(draws.random() / 50)
            if life == options.kills:
                stop.set()
                for person in people:
                    person.join()
    acknowledged = [decision for person in people for decision in person.acknowledged]
    saved = pd.read_csv(run / "corrections.csv", index_col="id").to_dict("index")
    faults = {
        "lost": sum(saved.get(id_, {}).get("label") != label for id_, label, _ in acknowledged),
        "wrong_person": sum(saved.get(i, {}).get("decided_by") != by for i, _, by in acknowledged),
        "never_sent": len(saved.keys() - {id_ for id_, _, _ in acknowledged}),
        "given_twice": sum(n > 1 for n in Counter(row[0] for row in acknowledged).values()),
        "refused": sum(person.refused for person in people),
    }
    counts = {"kills": options.kills, "acknowledged": len(acknowledged)}
    counts["people"] = sum(bool(person.acknowledged) for person in people)
    counts["repeated_requests"] = sum(person.repeated for person in people)
    return [counts | faults | {"passed": not any(faults.values())}]


def main() -> None:
    parts = {part.__name__: part for part in (actions, seconds, kills)}
    parser = parser_for(__doc__)
    parser.add_argument("parts", nargs="*", default=list(parts), help="By default, all three.")
    parser.add_argument("--rows", type=int, default=100_000, help="The rows of `seconds`.")
    parser.add_argument("--kills", type=int, default=20)
    parser.add_argument("--out", type=Path, default=Path("results"), help="A folder for JSON.")
    options = parser.parse_args()
    for name in options.parts:
        with tempfile.TemporaryDirectory() as folder:
            rows = parts[name](Path(folder), options)
        report(rows, options.out / f"review-{name}.json")
        if not all(row.get("passed", True) for row in rows):
            sys.exit("A decision was lost, refused, or given to the wrong person. See the table.")


if __name__ == "__main__":
    main()

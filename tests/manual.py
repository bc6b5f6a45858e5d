"""Running a page of the manual, and comparing the output that it shows with the real output.

A page's `python` and `sh` blocks run in order, and its `console` blocks do not run. A `text` block
right after a block shows that block's output, and a line `...` in it stands for omitted lines.

With PARTIALLABEL_REFRESH_DOCS=1, the output blocks and pictures are rewritten instead of checked.
A block with a `...` then keeps the lines that resemble its old ones. Empty it to get all of them.
"""

import contextlib
import io
import os
import re
import shlex
import shutil
import textwrap
from itertools import groupby, pairwise
from pathlib import Path
from unittest import mock

from helpers import ROOT, cli, put

from partiallabel.cli.console import Console
from partiallabel.support.progress import Progress

REFRESH = bool(os.environ.get("PARTIALLABEL_REFRESH_DOCS"))
_BLOCK = re.compile(r"^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```)?", re.S | re.M)
# Times, and the spread and significance over a few seeds, differ too much between machines.
_IGNORED = re.compile(r"\b\d+:\d\d:\d\d\b|± [\d.]+†?")
# Digits inside a name, such as worker-11 or x0, are part of a word.
_NUMBER = re.compile(r"(?<![\w.-])-?\d+(?:,\d{3}(?!\d))*(?:\.\d+)?%?")


def _run_command(line):
    match shlex.split(line, comments=True):
        case []:
            return ""
        case ["cd", folder]:
            os.chdir(folder)
            return ""
        case ["head", count, name]:
            return "".join(Path(name).read_text(encoding="utf-8").splitlines(True)[: -int(count)])
        case ["partiallabel", *arguments]:
            with mock.patch.object(Console, "task", Progress.task):  # A terminal erases its bars.
                return cli(*arguments, together=True).out
    raise AssertionError(f"The tests cannot run {line!r}. Put it in a `console` block.")


def _run_block(language, code, namespace):
    if language == "sh":
        return "".join(map(_run_command, code.replace("\\\n", "").splitlines()))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        if saved_as := re.match(r"# (\w+\.py)", code):
            put(saved_as[1], code)
        else:
            exec(code, namespace)
    return printed.getvalue()


def _words_and_numbers(text):
    """Return the words, with <number> in place of each number, and the numbers."""
    text = _IGNORED.sub("", text)
    return _NUMBER.sub("<number>", text).split(), _NUMBER.findall(text)


def _is_close(shown, real):
    """Allow for another machine's rounding, which training amplifies."""
    expected, actual = (float(number.rstrip("%").replace(",", "")) for number in (shown, real))
    if shown.endswith("%") or ("." in shown and expected > 10):
        allowed = 5  # Percentage points.
    elif "." in shown:
        allowed = 0.05 if abs(expected) <= 1 else 1.5
    else:
        allowed = max(3, 0.1 * expected)
    return abs(expected - actual) <= allowed and shown.endswith("%") == real.endswith("%")


def agrees(shown, real):
    """Return whether the words are equal and the numbers close, however the lines are wrapped."""
    words, numbers = _words_and_numbers(real)
    parts = [_words_and_numbers(part) for part in re.split(r"^\.\.\.$", shown, flags=re.M)]
    ends = {0}
    for index, (wanted, values) in enumerate(parts):
        starts = range(min(ends, default=len(words) + 1), len(words) + 1) if index else [0]
        ends = {
            start + len(wanted)
            for start in starts
            if words[start : start + len(wanted)] == wanted
            and all(map(_is_close, values, numbers["".join(words[:start]).count("<number>") :]))
        }
    return len(words) in ends


def refreshed(shown, real):
    """Return the real output as a page shows it, without the lines that `shown` leaves out."""
    old_lines, known = shown.splitlines(), set(pairwise(_words_and_numbers(shown)[0]))

    def is_kept(line):
        pairs = list(pairwise(_words_and_numbers(line)[0]))
        return line in old_lines or sum(pair in known for pair in pairs) > 0.6 * len(pairs)

    lines = real.rstrip().splitlines()
    if "..." in old_lines:
        lines = [line if is_kept(line) else "..." for line in lines if line.strip()]
        lines = [line for line, _ in groupby(lines)]
    wrapper = textwrap.TextWrapper(100, subsequent_indent="  ", break_on_hyphens=False)
    return "".join(wrapper.fill(line) + "\n" for line in lines)


def run_page(name):
    """Run the page in the current folder, and return the variables of its Python blocks."""
    page, namespace, outdated = ROOT / "docs" / f"{name}.md", {}, []

    def run(block):
        language, code, shown = block.groups()
        real = _run_block(language, code, namespace)
        if shown is None:
            return block[0]
        if not agrees(shown, real):
            outdated.append(f"{code}\nThe page shows:\n{shown}\nThe output is:\n{real}")
        return f"```{language}\n{code}```\n\n```text\n{refreshed(shown, real)}```"

    text = _BLOCK.sub(run, page.read_text(encoding="utf-8"))
    if REFRESH:
        page.write_text(text, encoding="utf-8")
        for picture in re.findall(r"\]\(images/([^)]+)\)", text):
            if Path(picture).exists():
                shutil.copy(picture, page.parent / "images")
    else:
        remedy = "To rewrite the page, run this test with PARTIALLABEL_REFRESH_DOCS=1."
        assert not outdated, "\n".join([*outdated, remedy])
    return namespace


def photograph(report, picture, height):
    """Save the top of a report as a picture for the tutorials."""
    from PIL import Image
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 900, "height": height})
        page.goto(Path(report).resolve().as_uri())
        image = Image.open(io.BytesIO(page.screenshot()))
    image.convert("RGB").quantize(128).save(ROOT / "docs/tutorials/images" / picture)

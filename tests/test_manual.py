"""The manual's `python` and `sh` blocks, run in order. `console` blocks cannot run here."""

import re
import shlex

import pytest
from helpers import ROOT, cli, put, read_rows


@pytest.mark.parametrize("pages", [["quickstart", "extending"], ["api"]])
def test_examples_run(pages):
    text = "".join((ROOT / "docs" / f"{page}.md").read_text(encoding="utf-8") for page in pages)
    namespace = {}
    for language, block in re.findall(r"^```(python|sh)\n(.*?)^```", text, re.S | re.M):
        if language == "sh":
            for line in block.replace("\\\n", "").splitlines():
                cli(*shlex.split(line)[1:])
        elif saved_as := re.match(r"# (\w+\.py)", block):
            put(saved_as[1], block)
        else:
            exec(block, namespace)
    if "api" in pages:
        assert "pico" in namespace
    else:
        assert "tall" in {row["label"] for row in read_rows("sure.csv")}
        assert len(read_rows("own.csv")) == 150


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"

"""The manual's pages run, show their real output, and bear out what their sentences say of it.

manual.py says how to rewrite the output that the pages show.
"""

import json
import re
from pathlib import Path

import pandas as pd
import pytest
from helpers import ROOT, cli, put, read_rows, refused, snapshot
from manual import REFRESH, agrees, photograph, refreshed, run_page

from partiallabel.encoders.backbones import THUMBNAIL_BACKBONE


def scores(run, *arguments):
    return json.loads(cli("evaluate", run, *arguments, "--json").out)


def label_scores(run):
    return scores(run, "--labels", "truth.csv")


def test_quick_start():
    run_page("quickstart")
    page = (ROOT / "docs/quickstart.md").read_text(encoding="utf-8")
    guessed, alike, resolved = map(float, re.findall(r"  ([\d.]+)%$", page, re.M))
    assert resolved > max(90, alike + 15, guessed + 15)  # The demo's table, which was just checked.
    assert scores("..", "test.csv")["accuracy"] > 0.9  # The demo's own run reads the files too.
    assert label_scores("run")["accuracy"] > 0.95


def test_crowd_votes():
    workers = run_page("tutorials/crowd-votes")["workers"]
    if REFRESH:
        photograph("final/report.html", "crowd-report.png", height=620)
    assert set(workers.annotator[workers.advice == "drop"]) == {"worker-11", "worker-12"}
    agreed, fitted = label_scores("agreed"), label_scores("run")
    assert agreed["majority_accuracy"] + 0.04 < agreed["accuracy"] < fitted["accuracy"] - 0.04


def test_language_models():
    accuracy = run_page("tutorials/language-models")["accuracy"]
    first, measured = label_scores("first"), label_scores("measured")
    assert first["accuracy"] < first["majority_accuracy"] + 0.01 < measured["accuracy"] - 0.08
    assert accuracy["without gold"].idxmin() == accuracy["with gold"].idxmax() == "large"
    assert accuracy.loc["large", "true"] > measured["accuracy"] - 0.02


def test_coarse_photos(hub):
    hub(THUMBNAIL_BACKBONE)
    page = run_page("tutorials/coarse-photos")
    assert 0 < page["predictions"].label[:18].isin(page["groups"]).sum() < 18
    assert label_scores("run")["accuracy"] > 0.7


def test_new_method():
    cells = run_page("tutorials/new-method")["cells"]
    assert cells.groupby("method").accuracy.mean().min() > 0.85


def test_api():
    assert "pico" in run_page("api")


def test_extending():
    run_page("extending")
    assert len(read_rows("own.csv")) == 150


def test_serving():
    run_page("serving")
    assert list(Path().glob("*.onnx"))


def test_a_tutorials_files_replace_nothing():
    cli("demo", "crowd-votes", "--out", "mine")
    assert len(pd.read_csv("mine/votes.csv")) == 2700
    put("mine/votes.csv", "edited")
    before = snapshot("mine")
    for out in ("mine", "mine/votes.csv"):
        refused("demo", "crowd-votes", "--out", out, says=["already exists", "--out"])
    assert snapshot("mine") == before
    refused("demo", "votes", says=["no tutorial 'votes'", "crowd-votes"])


REAL = "Read 1,300 rows in 0:00:07.\nModel: trees.\nworker-1 has 91.5% right, and kappa 0.40.\n"


@pytest.mark.parametrize(
    ("shown", "expected"),
    [
        (REAL, True),
        ("Read 1,290\n  rows in 0:01:00.\n...\nworker-1 has 93.0% right, and kappa 0.43.\n", True),
        ("...\nModel: trees.\n...\n", True),
        ("", False),
        ("Model: trees.\n...\n", False),
        ("...\nModel: trees.\n", False),
        ("...\nModel: trees.\n...\nRead 1,300 rows\n...\n", False),
        (REAL.replace("trees", "kernel"), False),
        (REAL.replace("worker-1", "worker-2"), False),
        (REAL.replace("1,300", "900"), False),
        (REAL.replace("91.5%", "85.0%"), False),
        ("...\nworker-1 has 91.5% right, and kappa 0.50.\n", False),
    ],
)
def test_shown_output_is_compared_by_words_and_close_numbers(shown, expected):
    assert agrees(shown, REAL) == expected


def test_refreshing_keeps_the_omissions():
    shown = "...\nworker-1 has 50% right, and kappa 0.10.\n"
    assert refreshed(shown, REAL) == "...\nworker-1 has 91.5% right, and kappa 0.40.\n"
    assert refreshed("id,label\n...\n", "id,label\n" + REAL) == "id,label\n...\n"
    assert refreshed("", REAL) == REAL


def test_links_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").rglob("*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name}: {target}"

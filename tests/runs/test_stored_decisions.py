"""Files of decisions and their journals, as the review page of each release wrote them."""

import json
import shutil

from helpers import ROOT, cli, read_rows

FIXTURES = ROOT / "tests" / "fixtures"


def next_round(run):
    """Resolve with a run's decisions, and return by id the new run's labels and decisions."""
    cli("resolve", "votes.csv", "--corrections", f"{run}/corrections.csv", "--out", "next")
    files = ("next/labels.csv", "next/corrections.csv")
    return [{row["id"]: row for row in read_rows(file)} for file in files]


def notes(row):
    return next(cell for column, cell in row.items() if column.startswith("notes"))


def test_the_decisions_of_version_3_open_whole():
    """The journal has a decision on r5 that the file lacks, and one on r4 that was taken back."""
    shutil.copytree(FIXTURES / "v3/resolved", "run")
    shutil.copytree(FIXTURES / "v3/decisions", "run", dirs_exist_ok=True)
    shutil.copy(FIXTURES / "v3/votes.csv", ".")
    labels, decisions = next_round("run")
    expected = {"r0": "elm", "r1": "elm|oak", "r2": "", "r3": "none of these", "r5": "yew"}
    assert {id_: row["label"] for id_, row in decisions.items()} == expected
    assert notes(decisions["r0"]) == "toothed leaves"
    statuses = [labels[id_]["status"] for id_ in ("r0", "r3", "r5")]
    assert statuses == ["corrected", "excluded", "corrected"]


def test_the_decisions_of_version_4_open_whole_and_follow_their_earlier_round():
    """Two people reviewed `run`, and r5 was decided there after `run-2` had been made from it."""
    shutil.copytree(FIXTURES / "v4/reviewed", ".", dirs_exist_ok=True)
    labels, decisions = next_round("run-2")
    assert {id_: (row["label"], row["decided_by"]) for id_, row in decisions.items()} == {
        "r0": ("ash", "Ann"),
        "r1": ("(undecided)", ""),
        "r2": ("(undecided)", ""),
        "r4": ("elm", "(edited in the file)"),
        "r5": ("ash|oak", "Ann"),
    }
    opinions = [opinion[:2] for opinion in json.loads(decisions["r1"]["all_opinions"])]
    assert opinions == [["Ann", "elm"], ["Bob", "oak"]]
    assert decisions["r2"]["unticked_as"] == "oak" and notes(decisions["r4"]) == "toothed leaves"
    assert decisions["r5"]["decided_at"] == read_rows("run/corrections.csv")[-1]["decided_at"]
    corrected = {id_ for id_, row in labels.items() if row["status"] == "corrected"}
    assert corrected == {"r0", "r4", "r5"}

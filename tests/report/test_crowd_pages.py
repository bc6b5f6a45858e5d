"""What both pages make of harsh raters, advice, an adjudicator and rules that stay silent."""

import re
from pathlib import Path

import numpy as np
from helpers import cli, read_rows, simulated_votes, write_rows
from playwright.sync_api import expect
from reviewing import press, run_as_printed


def open_report(page, run="run"):
    page.goto(Path(run, "report.html").resolve().as_uri())
    return lambda name: page.locator("#people > *", has=page.get_by_text(name, exact=True))


def test_a_harsh_rater_is_not_called_wrong_and_a_harsh_copy_gets_both_reasons(page):
    votes, truth = simulated_votes(300, [1] * 5, [0.85] * 7)
    noise = np.random.default_rng(1).choice([-1, 0, 1], (2, 300), p=[0.15, 0.7, 0.15])
    for worker, ratings in [("w4", 1 + noise[0]), ("w5", noise[1] - 1), ("w6", noise[1] - 1)]:
        votes.loc[votes.worker == worker, "label"] = (truth + ratings).clip(0, 4)
    votes.to_csv("votes.csv", index=False)
    cli("resolve", "votes.csv", "--order", "0,1,2,3,4", "--out", "run")
    line, table = (
        open_report(page),
        {row["annotator"]: row for row in read_rows("run/annotators.csv")},
    )
    assert (table["w4"]["flags"], table["w5"]["flags"]) == ("lenient", "copies w6; harsh")
    expect(line("w4")).to_contain_text(f"rates {-float(table['w4']['severity']):.2g} above")
    expect(line("w5")).to_contain_text(
        re.compile(r"as 'w6' does on 300 .*, and rates [\d.]+ below")
    )
    assert "often wrong" not in page.inner_text("#people") and "harsh" in page.inner_text("#flags")
    assert {row["advice"] for row in table.values()} >= {"keep", "drop"}
    for name, row in table.items():
        assert line(name).locator(".name").inner_text().endswith(row["advice"])
        worth = re.search(r"worth (\S+) points", line(name).inner_text())[1]
        assert float(worth) == round(100 * float(row["worth"]), 1)
    expect(page.locator("#worth")).to_contain_text("estimates")
    kappas = [f"{float(row['kappa']):.2f}" for row in read_rows("run/classes.csv")]
    expect(page.locator("#classes td:last-child")).to_have_text(kappas)


def test_an_adjudicators_rows_are_not_reviewed_and_stay_final(crowd, page, start):
    votes = [list(row.values()) for row in read_rows("votes.csv")]
    final = [[f"r{row}", "Dr Ann", "truck"] for row in range(10)]
    write_rows("all.csv", [["task", "worker", "label"], *votes, *final])
    cli("resolve", "all.csv", "--adjudicator", "Dr Ann", "--out", "final")
    line = open_report(page, "final")("Dr Ann")
    expect(line.locator(".name")).to_have_text("Dr Ann adjudicator")
    expect(line.locator(".facts")).to_have_text("10 answers")
    start("final")
    expect(page.locator("#progress")).to_contain_text("0 decided · 0 skipped · 140 left")
    decided = press(page, "1")
    rows = read_rows(Path(run_as_printed(page.text_content("#file")), "labels.csv"))
    corrected = {row["id"] for row in rows if row["status"] == "corrected"}
    assert corrected == {*decided, *(row[0] for row in final)}


def test_silence_is_explained_and_survives_the_printed_command(page, start):
    rules = [[row, "spam" * (row % 3 == 0), "spam" * (row % 4 == 0)] for row in range(60)]
    write_rows("rules.csv", [["id", "lf_link", "lf_shouts"], *rules])
    cli("resolve", "rules.csv", "--classes", "fine,spam", "--out", "run")
    line = open_report(page)("(no rule fired)")
    expect(line.locator(".name")).to_have_text("(no rule fired) not an annotator")
    start()
    decided = press(page, "2")
    again = run_as_printed(page.text_content("#file"))
    rows = read_rows(Path(again, "labels.csv"))
    assert [row["id"] for row in rows if row["status"] == "corrected"] == decided
    assert rows[1]["label"] == "fine" and len(rows) == 60

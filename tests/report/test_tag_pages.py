"""The report, the review and the audit of a run with tags, in a real Chromium."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, read_rows, record, write_rows
from playwright.sync_api import expect
from reviewing import SKIP, UNDO, change, decisions, press, run_as_printed, tap, type_name, view

from partiallabel import resolve
from partiallabel.data.cells import set_cell

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")
TAGS = ["</script><img src=x onerror=alert(1)>", "=dog", "rain, heavy", "siren"]


def write_crowd(tags=TAGS, rows=120, share=0.3):
    """Write votes.csv, in which `lazy` misses most tags, and return the true tags."""
    random, names = np.random.default_rng(0), np.array(tags)
    truth, votes = random.random((rows, len(tags))) < share, [["task", "worker", "label"]]
    for worker, recall in {"ann": 0.9, "bob": 0.85, "cem": 0.85, "<i>lazy": 0.15}.items():
        ticks = random.random(truth.shape) < np.where(truth, recall, share / 6)
        votes += [[f"r{row}", worker, set_cell(names[ticks[row]].tolist())] for row in range(rows)]
    write_rows("votes.csv", votes)
    return {f"r{row}": set_cell(names[truth[row]].tolist()) for row in range(rows)}


def tags_of(cell):
    return set(json.loads(cell) if cell[:1] == "[" else filter(None, cell.lstrip("'").split("|")))


def labels_of(run):
    return {
        row["id"]: (tags_of(row["label"]), row["status"]) for row in read_rows(f"{run}/labels.csv")
    }


def ticked(page):
    return set(page.locator("#options :checked").evaluate_all("all => all.map(one => one.value)"))


def open_report(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.goto(Path("run/report.html").resolve().as_uri())
    assert page.locator("html").evaluate("root => root.scrollWidth") <= 360
    assert page.locator("main i, main img").count() == 0
    assert not re.search(r"\bnan\b|\bclass(es)?\b(?!\.csv)", page.inner_text("main"), re.I)
    return dict(card.splitlines()[:2] for card in page.locator(".answers > div").all_inner_texts())


def test_the_report_counts_each_tag_and_each_annotators_mistakes(page):
    write_crowd()
    cli("resolve", "votes.csv", "--tags", "--out", "run")
    expected_f1 = re.search(r"micro-F1 of (\d+%)", record("run")["summary"][0])[1]
    assert open_report(page)["How good are the tags?"] == f"An F1 of at most {expected_f1}"
    labels = labels_of("run")
    for tag in TAGS:
        cells = page.locator("#classes tr", has_text=tag).locator("td")
        expect(cells.nth(1)).to_have_text(str(sum(tag in tags for tags, _ in labels.values())))
        examples = page.locator("#gallery > details", has=page.locator("summary", has_text=tag))
        ids = re.findall(r"id (r\d+)", examples.text_content())
        assert len(ids) == 8 and all(tag in labels[id_][0] for id_ in ids)
    least_sure = min(read_rows("run/labels.csv"), key=lambda row: float(row["confidence"]))
    card = page.locator("#suspects figure", has_text=re.compile(rf"id {least_sure['id']}\s"))
    assert set(card.locator("li b").all_inner_texts()) == tags_of(least_sure["label"])
    worst = page.locator("#people details").first
    expect(worst.locator(".name")).to_have_text("<i>lazy misses many")
    counts = map(int, re.findall(r"\d+", worst.locator("tr", has_text="siren").inner_text()))
    answers = [row for row in read_rows("votes.csv") if row["worker"] == "<i>lazy"]
    cli("export", "run", "--to", "probabilities", "--out", "chances.csv")
    has = pd.read_csv("chances.csv", index_col="id")["siren"][[a["task"] for a in answers]]
    gave = np.array(["siren" in answer["label"] for answer in answers])
    expected = [sum(has * ~gave), sum(has), sum((1 - has) * gave), sum(1 - has)]
    assert list(counts) == pytest.approx(expected, abs=0.6)


def test_gold_gives_a_measured_f1_in_the_report_and_in_a_notebook(page):
    gold = dict(list(write_crowd().items())[:50])
    votes = pd.read_csv("votes.csv", keep_default_na=False)
    (result := resolve(votes, tags=True, gold=gold)).save("run")
    micro = record("run")["measured"]["labels"]["accuracy"]
    assert open_report(page)["How good are the tags?"] == f"An F1 of {micro:.0%}"
    present = sum(len(tags_of(cell)) for cell in gold.values())
    expect(page.locator("#holds")).to_contain_text(f"The 50 checked rows had {present} tags")
    opening = page.inner_text(".partiallabel-opening")
    page.goto("about:blank")
    page.set_content(result._repr_html_())
    assert page.inner_text(".partiallabel-opening") == opening


def test_ticks_no_tag_a_skip_and_undo_reach_the_next_round(start):
    write_crowd()
    cli("resolve", "votes.csv", "--tags", "--threshold", "0.3", "--out", "run")
    page, suggested = start(), {id_: tags for id_, (tags, _) in labels_of("run").items()}
    expect(page.locator(".option b")).to_have_text(TAGS)
    first = page.inner_text("#id")
    assert ticked(page) == suggested[first]
    ticks = sum(row["task"] == first and "siren" in row["label"] for row in read_rows("votes.csv"))
    expect(page.locator(".option").last).to_contain_text(f"ticked by {ticks} of 4")
    press(page, "Enter")
    page.keyboard.type("13")
    page.get_by_role("checkbox", name="siren").click()
    assert len(decisions()) == 1
    [second] = press(page, "Enter")
    made = {first: suggested[first], second: suggested[second] ^ {TAGS[0], TAGS[2], "siren"}}
    made[empty := page.inner_text("#id")] = set()
    page.click("#none")
    expect(page.locator("#progress")).to_contain_text("3 decided")
    expect(page.locator("#none")).to_be_enabled()
    expect(page.locator("#none")).not_to_be_focused()  # Enter must not press it on the next row.
    skipped, undone = press(page, SKIP, "Enter")
    press(page, UNDO)
    assert page.inner_text("#id") == undone and page.locator("#workbench img").count() == 0
    expect(page.locator("#progress")).to_contain_text("3 decided · 1 skipped")
    change(page, empty)
    expect(page.locator("#decision")).to_have_text("was decided as no tag")
    assert ticked(page) == set()
    page.keyboard.press("2")
    press(page, "Enter", UNDO)
    assert (decisions()[empty], decisions()[skipped]) == ("", "(skipped)")
    again = run_as_printed(page.text_content("#file"))
    assert {
        i: tags for i, (tags, status) in labels_of(again).items() if status == "corrected"
    } == made
    assert {row["threshold"] for row in read_rows(f"{again}/classes.csv")} == {"0.3"}
    page = view(start(again), "decisions")
    expect(page.locator(".entry", has_text="earlier round")).to_have_count(4)
    expect(page.locator("#notes")).not_to_contain_text("corrections.csv")


def test_an_audit_suggests_nothing_and_its_answers_become_gold(start):
    truth = write_crowd()
    cli("resolve", "votes.csv", "--tags", "--out", "run")
    page, audited = start(audit=9), {}
    press(page, SKIP)
    type_name(page, "fox")
    expect(page.locator("#error")).to_have_text("“fox” is not one of the tags.")
    expect(page.locator("#add")).to_be_hidden()
    page.keyboard.press("Escape")
    for _ in range(8):
        assert ticked(page) == set() and not re.search("%|ticked", page.inner_text("#options"))
        id_ = page.inner_text("#id")
        tags = audited[id_] = tags_of(truth[id_])
        page.keyboard.type("".join(str(TAGS.index(tag) + 1) for tag in tags))
        press(page, "Enter")
    assert set() in audited.values() and max(map(len, audited.values())) > 1
    again = labels_of(run_as_printed(page.text_content("#file")))
    assert {id_: tags for id_, (tags, status) in again.items() if status == "gold"} == audited


def test_any_of_many_tags_is_found_and_a_new_one_is_added(start):
    write_crowd([f"sound {number:03}" for number in range(230)], rows=60, share=0.04)
    cli("resolve", "votes.csv", "--tags", "--out", "run")
    page = start()
    before = ticked(page)
    assert before == labels_of("run")[page.inner_text("#id")][0]
    type_name(page, "sound 22")
    expect(page.locator("#error")).to_contain_text("could be")
    type_name(page, "nd 229")
    page.keyboard.type("bell")
    tap(page, "#add")
    assert ticked(page) == (expected := before ^ {"sound 229", "bell"})
    [id_] = press(page, "Enter")
    assert labels_of(run_as_printed(page.text_content("#file")))[id_] == (expected, "corrected")


def test_a_fits_map_shows_every_row_of_a_tag_and_its_review_shows_examples(page, start):
    truth, noise = write_crowd(), np.random.default_rng(1).normal(0, 0.2, (120, 4))
    features = np.array([[tag in tags_of(cell) for tag in TAGS] for cell in truth.values()]) + noise
    pd.DataFrame(features, pd.Index(truth, name="id"), [*"abcd"]).to_csv("data.csv")
    cli("fit", "data.csv", "--labels", "votes.csv", "--tags", "--out", "run")
    assert open_report(page)["What is the model's F1 on new data?"].startswith("Perhaps")
    page.locator("#legend button", has_text="siren").click()
    sirens = sum("siren" in tags for tags, _ in labels_of("run").values())
    expect(page.locator("#map circle[fill-opacity]:not(.faded)")).to_have_count(sirens)
    start()
    expect(page.locator("#example")).to_contain_text("d: ")
    assert ticked(page) == labels_of("run")[page.inner_text("#id")][0]
    assert "--tags" in page.text_content("#file").split()

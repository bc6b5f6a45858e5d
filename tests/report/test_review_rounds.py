"""The review after a refit, a move or a loss of data, and what it says of a reopened row."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, ROOT, blobs, cli, picture, put, read_rows, refused, write_rows
from playwright.sync_api import expect
from reviewing import (
    SKIP,
    UNDO,
    change,
    decisions,
    not_serving,
    press,
    run_as_printed,
    tap,
    type_name,
    view,
)

from partiallabel.review.session import Decision
from partiallabel.review.views import ZOOMED, example


def opened(run="run", *flags):
    with not_serving() as reviews:
        cli("review", run, *flags)
    return reviews[0]


def corrected(run):
    rows = read_rows(f"{run}/labels.csv")
    return {row["id"]: row["label"] for row in rows if row["status"] == "corrected"}


def test_a_skip_never_erases_a_decision(crowd, screen, start):
    page = start()
    id_ = type_name(page, "truck")
    change(page, id_)
    press(page, SKIP)
    opened().decide("Bo", [Decision(id_, "", was="truck")])
    assert decisions() == {id_: "truck"}


def test_a_row_that_the_run_was_told_shows_no_made_up_facts(crowd, screen, start):
    put("fixes.csv", "id,label\nr0,none of these\nr1,truck\nr2,cat|truck\n")
    cli("resolve", "votes.csv", "--corrections", "fixes.csv", "--out", "second")
    change(page := start("second"), "r0")
    assert page.locator(".option").all_inner_texts() == ["1\nTrout", "2\ncat", "3\ntruck"]
    expect(page.locator("#remarks")).to_contain_text("left the row out")
    for id_ in ("r1", "r2"):
        change(page, id_)
        assert "%" not in (facts := page.inner_text("#options")) and "suggested" not in facts
        assert all(f"w{worker}" in facts for worker in range(5))


@pytest.mark.parametrize(
    ("names", "keys"),
    [
        (["cat", "dog", "mp3 player"], "123"),
        (["2nd class", "cat", "dog"], "134"),
        (["2", "cat", "dog"], "213"),
        (["grade 2", "grade 3", "none"], "231"),
    ],
)
def test_a_digit_in_a_name_leaves_each_class_a_key(start, names, keys):
    write_rows("labels.csv", [["id", "label"], *([f"r{i}", names[i % 3]] for i in range(12))])
    cli("resolve", "labels.csv", "--classes", ",".join(names), "--out", "run")
    press(start(audit=9), *keys)
    assert list(decisions("run/gold.csv").values()) == names


def test_decisions_in_a_tab_from_before_a_refit_reach_every_later_round(crowd, screen, start):
    page = start(reviewer=["Ann"])
    made = {type_name(page, "cat"): "cat", (undone := type_name(page, "cat")): "cat"}
    second = run_as_printed(page.text_content("#file"))
    press(page, UNDO)
    made |= {type_name(page, "trout"): "Trout", type_name(page, "truck"): "truck"}
    flags = ["--corrections", f"{second}/corrections.csv", "--out", "third"]
    cli("resolve", "votes.csv", *flags)
    assert corrected("third") == made and made[undone] == "Trout"
    assert page.text_content("#file").endswith("run-3")
    opened("third").decide("Bo", [Decision(disputed := page.inner_text("#id"), "cat")])
    type_name(page, "truck")
    made[type_name(page, "truck")] = "truck"
    expect(view(start("third"), "disagreements").locator(".entry")).to_contain_text("Ann: truck")
    assert decisions("third/corrections.csv") == made | {disputed: "(undecided)"}
    assert {row["decided_by"] for row in read_rows("third/corrections.csv")} == {"Ann", ""}


def test_a_later_round_takes_nothing_from_another_run_in_the_old_ones_place(crowd):
    (review := opened()).decide("Ann", [Decision("r0", "cat")])
    second = run_as_printed(review.command())
    shutil.rmtree("run")
    cli("resolve", "votes.csv", "--model", "majority", "--out", "run")
    opened().decide("Bo", [Decision("r1", "cat")])
    opened(second)
    assert decisions(f"{second}/corrections.csv") == {"r0": "cat"}


def test_late_decisions_follow_rows_that_moved_and_late_gold_stays_gold():
    features, _, sets = blobs(30)
    rows = [[*x, "|".join(np.array([*"abc"])[s])] for x, s in zip(features, sets, strict=True)]
    header = [*"uvwxyz", "candidates"]
    cli("fit", write_rows("data.csv", [header, *rows[1:]]), *QUICK, "--out", "run")
    review, audit = opened(), opened("run", "--audit", 29)
    audit.decide("Ann", [Decision("0", "b")])
    measured = run_as_printed(audit.command())
    write_rows("grown.csv", [header, *rows[:-1]])
    cli("fit", "grown.csv", *QUICK, "--from", "run", "--out", "second")
    review.decide("Ann", [Decision("4", "a"), Decision("28", "a")])
    audit.decide("Ann", [Decision("6", "c")])
    opened("second"), opened(measured)
    assert decisions("second/corrections.csv") == {"1": "b", "5": "a", "7": "c"}
    assert decisions(f"{measured}/gold.csv") == {"0": "b", "6": "c"}


@pytest.mark.parametrize(
    ("is_in_a_table", "screen"), [(False, (1280, 760)), (True, (360, 700))], indirect=["screen"]
)
def test_a_deleted_or_replaced_photo_hides_only_itself(screen, start, tiny_backbone, is_in_a_table):
    random, rows = np.random.default_rng(0), [["id", "photo", "candidates"]]
    for row in range(12):
        (path := Path("photos", ["ash", "elm"][row % 2], f"{row}.png")).parent.mkdir(
            parents=True, exist_ok=True
        )
        picture(row % 2, random, 28).save(path)
        rows.append([f"r{row}", path, path.parent.name])
    flags = ["--encoder", tiny_backbone, "--set", "image_size=28", "--method", "kernel"]
    cli("fit", write_rows("data.csv", rows) if is_in_a_table else "photos", *flags, "--out", "run")
    Path("photos/ash/0.png").unlink()
    shutil.copy("photos/elm/1.png", "photos/ash/2.png")
    review = opened()
    hidden = {id_ for id_ in review.place if "image" not in example(review, id_, ZOOMED)}
    assert hidden == ({"r0", "r2"} if is_in_a_table else {"ash/0.png", "ash/2.png"})
    page = view(start(), "classes")
    expect(page.locator("#notes")).to_contain_text("2 examples are missing or changed")
    expect(page.locator("#galleries img")).to_have_count(10)
    review.decide("Ann", [Decision(id_ := max(review.place), "ash")])
    assert corrected(run_as_printed(review.command())) == {id_: "ash"}


def test_a_run_of_an_earlier_format_shows_the_photos_that_are_left():
    shutil.copytree(ROOT / "tests/fixtures/v2/pixels", ".", dirs_exist_ok=True)
    Path("photos/ash/ash0.png").unlink()
    review = opened()
    assert [id_ for id_ in review.place if not example(review, id_, ZOOMED)] == ["ash/ash0.png"]


def test_the_command_of_a_moved_run_works_or_is_not_printed(crowd, screen, start):
    Path("old/runs").mkdir(parents=True)
    Path("run").rename("old/runs/run")
    page = start("old/runs/run")
    expect(page.locator("#notes")).to_contain_text("reads 'votes.csv'")
    id_ = type_name(page, "cat")
    assert corrected(run_as_printed(page.text_content("#file"))) == {id_: "cat"}
    Path("votes.csv").rename("renamed.csv")
    with not_serving():
        printed = cli("review", "old/runs/run").err
    assert "'votes.csv', which cannot be found" in printed and "partiallabel resolve" not in printed


def test_the_command_of_a_fit_names_the_data_where_it_is_now(run):
    Path("store").mkdir()
    Path("data.csv").rename("store/moved.csv")
    (review := opened("run", "--data", "store/moved.csv")).decide("Ann", [Decision("r0", "elm")])
    assert corrected(run_as_printed(review.command())) == {"r0": "elm"}


@pytest.mark.parametrize("command", [["resolve"], ["fit", *QUICK]], ids=["resolve", "fit"])
def test_the_command_after_a_review_of_one_question_renews_them_all(command):
    rows = [[f"r{n}", n * 1.7 % 5, ["art", "sport"][n % 2], n % 3 + 1] for n in range(30)]
    write_rows("data.csv", [["id", "x", "topic", "stars"], *rows])
    write_rows("gold.csv", [["id", "topic", "stars"], ["r8", "art", 3]])
    both = [*command, "data.csv", "--label-column", "topic", "--label-column", "stars"]
    cli(*both, "--gold", "gold.csv", "--out", "run")
    refused(*both, "--corrections", "run", "--out", "x", says=["leave out --corrections"])
    refused(*both, "--corrections", "gold.csv", "--out", "x", says=["about one question"])
    opened("run/topic").decide("Ann", [Decision("r0", "sport")])
    (audit := opened("run/stars", "--audit", 30)).decide("Bo", [Decision("r1", "2")])
    assert run_as_printed(audit.command()) == "run-2"
    assert corrected("run-2/topic") == {"r0": "sport"}
    (review := opened("run-2/stars")).decide("Bo", [Decision("r2", "1")])
    opened("run/topic").decide("Ann", [Decision("r3", "art")])  # Her tab is still open.
    third = run_as_printed(review.command())
    joint = [(row["topic"], row["stars"]) for row in read_rows(f"{third}/labels.csv")]
    assert joint[:4] == [("sport", "1"), ("sport", "2"), ("art", "1"), ("art", "1")]
    for name, gold in [("topic", {"r8"}), ("stars", {"r1", "r8"})]:
        labels = read_rows(f"{third}/{name}/labels.csv")
        assert {row["id"] for row in labels if row["status"] == "gold"} == gold
    shutil.rmtree("run-2/topic")
    assert corrected(run_as_printed(opened("run-2/stars").command())) == {"r2": "1"}


def test_the_files_of_the_last_release_open_whole_and_gain_columns_at_the_end(crowd, start):
    lines = [
        '{"revision": "0a", "changes": [["r0", "label", "cat"]], "base": null}',
        '{"revision": "0b", "changes": [["r0", "why", "ears"]], "base": "0a"}',
        '{"revision": "0c", "changes": [["r1", "label", "truck|Trout"]], "base": null}',
    ]
    put("run/corrections.csv.journal", "".join("\n" + line for line in lines))
    put("run/corrections.csv", "id,label,why,notes (revision 0b)\r\nr0,cat,ears,\r\n")
    id_ = tap(start(reviewer=["Ann"]), "#none")
    rows = read_rows("run/corrections.csv")
    assert [
        name.split()[0] for name in rows[0]
    ] == "id label why notes decided_by decided_at".split()
    assert [list(row.values())[:5] for row in rows] == [
        ["r0", "cat", "ears", "", ""],
        ["r1", "truck|Trout", "", "", ""],
        [id_, "none of these", "", "", "Ann"],
    ]

"""The review page and the audit: no decision is lost or made by accident."""

import shutil
import socket
from pathlib import Path

import numpy as np
import pytest
from helpers import (
    QUICK,
    ROOT,
    blobs,
    cli,
    picture,
    put,
    read_rows,
    record,
    refused,
    simulated_votes,
    write_rows,
)
from playwright.sync_api import expect
from reviewing import (
    SKIP,
    UNDO,
    change,
    decisions,
    press,
    run_as_printed,
    serving,
    tap,
    type_name,
    view,
    visit,
)

from partiallabel.data.table import Columns, Table


def test_any_decision_changes_alone_in_the_second_round_too(crowd, start):
    put("fixes.csv", "id,label\nr0,cat\nr1,cat\n")
    cli("resolve", "votes.csv", "--corrections", "fixes.csv", "--out", "second")
    page, path = start("second"), "second/corrections.csv"
    expect(page.locator("#file")).to_contain_text(str(Path(path)))
    assert decisions(path) == {"r0": "cat", "r1": "cat"}
    skipped, *_ = press(page, SKIP, *"111")
    expected, waiting = decisions(path), page.locator("#id").inner_text()
    expect(view(page, "decisions").locator(".entry")).to_have_count(6)
    expect(page.locator(".entry", has_text="earlier round")).to_have_count(2)
    expect(page.locator(".entry", has_text="skipped")).to_contain_text(skipped)
    for id_ in (skipped, "r0"):
        change(page, id_)
        type_name(page, "truck")
        expect(page.locator("#id")).to_have_text(waiting)
        assert decisions(path) == (expected := expected | {id_: "truck"})
    visit(page, page.url)
    page.locator("#undo").click()
    expect(page.locator("#decision")).to_have_text("was decided as cat")
    assert decisions(path) == expected | {"r0": "cat"}
    page.locator("#clear").click()
    expect(page.locator("#notes")).to_contain_text("earlier round")
    assert decisions(path) == {id_: name for id_, name in expected.items() if id_ != "r0"}


def test_a_tab_that_is_behind_leaves_the_other_tabs_decisions(crowd, start):
    behind = start()
    [own] = press(behind, "1")
    ahead = visit(behind.context.new_page(), behind.url)
    [other] = press(ahead, "1")
    kept = decisions()
    assert len(kept) == 2
    behind.keyboard.press(UNDO)
    expect(behind.locator("#id")).to_have_text(own)
    behind.keyboard.press(UNDO)
    expect(behind.locator("#error")).to_contain_text("nothing to undo")
    assert decisions() == {other: kept[other]}
    for tab in (behind, ahead):
        change(tab, other)
    tap(behind, "#none")
    type_name(ahead, "truck")
    expect(ahead.locator("#error")).to_contain_text("Nothing was saved")
    expect(ahead.locator("#decision")).to_have_text("was decided as none of these")
    ahead.keyboard.press(UNDO)
    expect(ahead.locator("#error")).to_contain_text("another tab")
    assert decisions() == {other: "none of these"}


def test_a_double_click_decides_one_row(crowd, start):
    page = start()
    box = page.locator(".option").first.bounding_box()
    page.mouse.move(box["x"] + 20, box["y"] + 20)
    page.clock.install()
    page.clock.pause_at(page.evaluate("Date.now() / 1000 + 60"))
    # A slow double click is counted as one by the browser. A double tap may not be.
    for done, (pause, count) in enumerate([(450, 2), (150, 1)], 1):
        page.mouse.down()
        page.mouse.up()
        expect(page.locator("#progress")).to_contain_text(f"{done} decided")
        page.clock.run_for(pause)
        page.mouse.down(click_count=count)
        page.mouse.up(click_count=count)
        page.wait_for_timeout(150)
        page.clock.run_for(1000)
        assert len(decisions()) == done


def test_no_word_fires_a_key_and_any_part_of_a_name_finds_it(crowd, start):
    page = start()
    press(page, "1")
    for typed, words in [("ship", "not one of"), ("unsure", "not one of"), ("tr", "could be")]:
        type_name(page, typed)
        expect(page.locator("#error")).to_contain_text(words)
        assert len(decisions()) == 1
    assert sorted(page.locator(".option b").all_inner_texts()) == ["Trout", "truck"]
    for typed in ["truck", "UCK", "/rou"]:
        page.keyboard.press("Escape")
        type_name(page, typed)
    assert list(decisions().values())[1:] == ["truck", "truck", "Trout"]


@pytest.mark.parametrize("audit", [None, 9])
def test_a_digit_is_the_class_of_that_number(start, audit):
    simulated_votes(40, [1] * 5, [0.7] * 3)[0].to_csv("votes.csv", index=False)
    cli("resolve", "votes.csv", "--out", "run")
    page = start(audit=audit)
    assert page.locator(".option b").all_inner_texts() == [*"01234"]
    press(page, *"3041")
    assert [*decisions("run/gold.csv" if audit else "run/corrections.csv").values()] == [*"3041"]


def test_a_digit_within_names_is_typed_and_filters_sixty_long_ones(start):
    names = [f"Audio and video accessories / câble kind {i}" for i in range(60)]
    write_rows("labels.csv", [["id", "label"], *([i, names[i % 60]] for i in range(70))])
    cli("resolve", "labels.csv", "--out", "run")
    page = start()
    page.keyboard.type("5")
    expect(page.locator(".option")).to_have_count(15)
    assert decisions() == {}
    type_name(page, "9 cable")
    assert [*decisions().values()] == [names[59]]


def test_a_set_a_new_class_and_none_of_these_reach_the_next_round(crowd, start):
    page = start()
    tap(page, "#several")
    for name in ("cat", "truck"):
        page.locator(".option", has_text=name).click()
    made = {tap(page, "#set"): "cat|truck", type_name(page, "ruck|rou"): "Trout|truck"}
    page.keyboard.type("fox")
    made |= {tap(page, "#add"): "fox", type_name(page, "FO"): "fox"}
    made |= {tap(page, "#none"): "none of these", tap(page, "#skip"): ""}
    page.keyboard.type("not sure")
    tap(page, "#add")
    expect(page.locator("#error")).to_contain_text("click Skip")
    assert decisions() == made
    out = run_as_printed(page.inner_text("#file"))
    rows = {row["id"]: row for row in read_rows(f"{out}/labels.csv")}
    statuses = [rows[id_]["status"] for id_ in made]
    assert statuses[:5] == ["corrected"] * 4 + ["excluded"] and statuses[5] != "corrected"
    assert [rows[id_]["label"] for id_ in made][2:5] == ["fox", "fox", ""]
    start(out)
    assert decisions(f"{out}/corrections.csv") == made and page.inner_text("#id") not in made
    change(page, excluded := list(made)[4])
    tap(page, "#clear")
    again = read_rows(run_as_printed(page.inner_text("#file")) + "/labels.csv")[int(excluded[1:])]
    assert again["label"] and again["candidates"] and again["status"] != "excluded"


def test_an_open_tab_outlives_a_restart_and_writes_to_no_other_review(crowd, page):
    with serving() as url:
        [first] = press(visit(page, url), "1")
    page.keyboard.press("1")
    expect(page.locator("#error")).to_contain_text("not saved")
    with serving():
        [second] = press(page, "1")
    assert list(decisions()) == [first, second]
    port = int(url.rstrip("/").rpartition(":")[2])
    with serving(audit=150, port=port):
        page.keyboard.press("1")
        expect(page.locator("#error")).to_contain_text("another review")
    assert not Path("run/gold.csv").exists()
    with socket.create_server(("127.0.0.1", port)):
        refused("review", "run", "--port", port, says=[f"port {port}"])
        with serving() as elsewhere:
            expect(visit(page, elsewhere).locator("#progress")).to_contain_text("2 decided")


def test_on_a_phone_the_error_and_the_next_row_stay_in_view(crowd, page, start):
    write_rows("texts.csv", [["id", "text"], *([f"r{i}", "word " * 300] for i in range(150))])
    page.set_viewport_size({"width": 360, "height": 400})
    start(data="texts.csv")
    type_name(page, "lorry")
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    expect(page.locator("#error")).to_be_in_viewport(ratio=1)
    expect(page.locator("#id")).not_to_be_in_viewport()
    page.locator("#skip").click()
    expect(page.locator("#progress")).to_contain_text("1 skipped")
    expect(page.locator("#id")).to_be_in_viewport(ratio=1)
    assert page.locator("html").evaluate("root => root.scrollWidth") <= 360


@pytest.mark.parametrize("audit", [None, 9])
def test_on_a_phone_skip_and_undo_are_in_view(crowd, page, start, audit):
    write_rows("texts.csv", [["id", "text"], *([f"r{i}", "word " * 300] for i in range(150))])
    page.set_viewport_size({"width": 320, "height": 500})
    start(data="texts.csv", audit=audit)
    for button in ("#skip", "#undo", "#none"):
        expect(page.locator(button)).to_be_in_viewport(ratio=1)


def test_an_audit_shows_no_hint_and_its_gold_measures(crowd, start):
    truth, page = decisions("truth.csv"), start(audit=12)
    expect(page.locator("#question")).to_contain_text("Audit")
    for done in range(12):
        assert f"{12 - done} left of 12" in page.inner_text("#progress")
        assert page.locator(".option").all_inner_texts() == ["1\nTrout", "2\ncat", "3\ntruck"]
        shown = page.locator("#workbench").inner_text()
        assert not any(hint in shown for hint in ("%", "vote", "andidate", "current", "w0"))
        press(page, str(1 + ["Trout", "cat", "truck"].index(truth[page.inner_text("#id")])))
    expect(page.locator("#id")).to_have_text("Done")
    gold = decisions("run/gold.csv")
    assert len(gold) == 12
    assert gold.items() <= truth.items()
    assert not Path("run/corrections.csv").exists()
    start(second := run_as_printed(page.inner_text("#file")), audit=4)
    assert decisions(f"{second}/gold.csv") == gold
    expect(page.locator("#several")).to_be_hidden()
    seen = [*press(page, "1", SKIP), tap(page, "#none")]
    page.keyboard.type("fox")
    assert gold.keys().isdisjoint([*seen, tap(page, "#add")])
    third = run_as_printed(page.inner_text("#file"))
    assert record(third)["measured"]["labels"]["rows"] == 15 and "fox" in record(third)["classes"]
    assert read_rows(f"{third}/labels.csv")[int(seen[2][1:])]["status"] == "excluded"
    start(third, audit=2)
    assert decisions(f"{third}/gold.csv") == decisions(f"{second}/gold.csv")
    assert page.inner_text("#id") not in seen


def test_an_audit_of_many_classes_is_typed_and_hides_a_column_of_labels(page):
    names = ["ship", "urn", *(f"kind {letter}" for letter in "abcdefghij")]
    rows = [[f"A long enough sentence, number {i}", names[i % 12]] for i in range(36)]
    write_rows("data.csv", [["text", "verdict"], *rows])
    cli("resolve", "data.csv", "--label-column", "verdict", "--out", "run")
    with serving(data="data.csv", audit=5) as url:
        visit(page, url)
        expect(page.locator(".option")).to_have_count(12)
        expect(page.locator("#example")).to_have_text(rows[int(page.inner_text("#id"))][0])
        for count, typed in enumerate(["sh\n", "ur\n"], 1):
            page.keyboard.type(typed)
            expect(page.locator("#progress")).to_contain_text(f"{count} decided · 0 skipped")
            page.keyboard.press("Escape")
    assert list(decisions("run/gold.csv").values()) == ["ship", "urn"]
    write_rows("data.csv", [["text", "verdict"], *rows[::-1]])
    refused("review", "run", "--data", "data.csv", says=["differs", "no ids"])


@pytest.mark.parametrize("has_ids", [True, False])
def test_data_that_was_sorted_or_changed_never_shows_another_record(page, has_ids):
    features, _, sets = blobs(30)
    header = ["id", "zip", "price", "x", "site", "candidates"][not has_ids :]
    rows = [
        [
            i,
            40803 + i**3,
            f"1234567.{i}1",
            features[i, 0],
            i // 2,
            "|".join(np.array([*"abc"])[own]),
        ]
        for i, own in enumerate(sets)
    ]
    rows = [row[not has_ids :] for row in rows]
    write_rows("data.csv", [header, *rows])
    gold = write_rows("gold.csv", [["id", "label"], [0, "a"], [1, "b"]])
    cli("fit", "data.csv", "--group-column", "site", "--gold", gold, "--out", "run", *QUICK)

    def shows_the_record(**flags):
        with serving(**flags) as url:
            row = int(visit(page, url).inner_text("#id"))
        if "zip" not in (shown := page.inner_text("#example")):
            expect(page.locator("#notes")).to_contain_text("differs from the data of the run")
            return False
        assert shown == f"zip: {40803 + row**3}\nprice: 1234567.{row}1\nx: {features[row, 0]}"
        return True

    assert shows_the_record()
    shutil.copy("data.csv", "before.csv")
    write_rows("data.csv", [header, *rows, [30, 1, 2, 3, 4, "a"][not has_ids :]])
    assert shows_the_record()
    write_rows("data.csv", [header, *rows[::-1]])
    assert shows_the_record() == has_ids
    if has_ids:  # Sorted, and then numbered anew.
        write_rows("data.csv", [header, *([i, *row[1:]] for i, row in enumerate(rows[::-1]))])
        assert not shows_the_record()
    refused("review", "run", "--data", "data.csv", says=["data.csv differs", "fit again"])
    assert shows_the_record(data="before.csv")


@pytest.mark.parametrize(
    ("kind", "shown"), [("ensemble", ".features"), ("text", ".lines"), ("small-cnn", "img")]
)
def test_version_1_runs_show_their_examples_and_present_label(start, kind, shown):
    """The photos include one that could not be read, and the ensemble's labels are balanced."""
    shutil.copytree(ROOT / "tests" / "fixtures" / "v1" / kind, ".", dirs_exist_ok=True)
    page, labels = start(), decisions("run/labels.csv")
    expect(page.locator(f"#example {shown}")).to_be_visible()
    expect(page.locator("#notes")).to_be_empty()
    present = page.locator(".option", has_text="current label").locator("b")
    expect(present).to_have_text(labels[page.inner_text("#id")])


def test_a_large_photo_zooms_and_an_audit_hides_its_folder(start):
    for index, name in enumerate(["ash", "elm"]):
        Path("photos", name).mkdir(parents=True)
        for number in range(2):
            image = picture(index, np.random.default_rng(number)).resize((2000, 1500))
            image.save(f"photos/{name}/{number}.jpg")
    cli("resolve", "photos", "--out", "run")
    page = start(data="photos", audit=4)
    assert ".jpg" not in page.inner_text("#id")
    page.locator("#example img").click()
    expect(page.locator("#large")).to_have_js_property("naturalWidth", 2000)
    page.locator("#large").click()
    assert page.locator("#large").bounding_box()["width"] >= 2000
    page.keyboard.press("1")
    page.keyboard.press("Escape")
    expect(page.locator("#zoom")).to_be_hidden()
    press(page, "2")
    assert list(decisions("run/gold.csv").values()) == ["elm"]


def test_data_that_is_not_about_the_labels_is_refused(crowd):
    write_rows("other.csv", [["id", "x"], ["a", 1], ["b", 2]])
    refused("review", "run", "--data", "other.csv", says=["none of the run's ids"])
    refused("review", "run", "--data", "absent.csv", says=["absent.csv"])


@pytest.mark.parametrize("stored", [[np.float32], [np.float64], [np.float32, np.float64]])
def test_numbers_are_shown_as_they_were_written(stored):
    from partiallabel.features.preview import preview

    cells, numbers = ["40803", "0.1", "-0.00002", "1234.567", "3e+20"], None
    for dtype in stored:
        numbers = np.array([cells] if numbers is None else numbers, dtype)
    shown = preview(Table(1, {"number": Columns(tuple("abcde"), numbers)}), 0, 80, None)["features"]
    assert [line[3:] for line in shown.splitlines()] == cells


def test_a_photo_is_shown_with_its_other_columns_in_every_round(page, start, tiny_backbone):
    random, rows = np.random.default_rng(0), [["id", "photo", "length", "candidates"]]
    for row in range(30):
        picture(row % 2, random, 28).save(f"{row}.png")
        rows.append([f"r{row}", f"{row}.png", row + 0.5, ["ash", "elm", "ash|elm"][row % 3]])
    flags = ["--encoder", tiny_backbone, "--set", "image_size=28", "--method", "kernel"]
    cli("fit", write_rows("data.csv", rows), *flags, "--out", "run")
    tap(start(), "#none")
    page.keyboard.type("fox")
    tap(page, "#add")
    start(second := run_as_printed(page.inner_text("#file")))
    expect(page.locator("#example img")).to_be_visible()
    expect(page.locator("#example")).to_contain_text(f"length: {page.inner_text('#id')[1:]}.5")
    page.goto(Path(second, "report.html").resolve().as_uri())
    page.locator("#map").click()
    expect(page.locator("#detail:has(img)")).to_contain_text("length: ")
    expect(page.locator("#columns td:not(:last-child)")).to_have_text(
        ["length", "number", "photo", "image"]
    )


def test_a_named_scale_keeps_its_order_on_both_pages(start):
    votes, scale = simulated_votes(60, [1, 3, 2], [0.8] * 3)[0], ["poor", "fair", "good"]
    votes.assign(label=np.array(scale)[votes.label]).to_csv("votes.csv", index=False)
    cli("resolve", "votes.csv", "--order", ",".join(scale), "--out", "run")
    page = start()
    assert page.locator(".option b").all_inner_texts() == scale
    page.goto(Path("run/report.html").resolve().as_uri())
    expect(page.locator("#classes .name")).to_have_text(scale)
    expect(page.locator("#people details[open] [scope]")).to_have_text(scale)

"""Decisions outlive spreadsheets, restarts and new rounds."""

import csv
import errno
import io
import random
from contextlib import ExitStack
from pathlib import Path

import pytest
from helpers import QUICK, cli, put, read_rows, record, simulated_votes, write_rows
from playwright.sync_api import expect
from reviewing import (
    SKIP,
    UNDO,
    change,
    decisions,
    press,
    run_as_printed,
    serving,
    settle,
    tap,
    type_name,
    visit,
)

FILE = Path("run/corrections.csv")


class Spreadsheet:
    """A copy of the file as it is now."""

    def __init__(self, path=FILE):
        self.path = Path(path)
        self.header, *rows = csv.reader(io.StringIO(self.path.read_text()))
        self.rows = {row[0]: row for row in rows}

    def save(self, separator=","):
        with self.path.open(
            "w", newline="", encoding="utf-8" if separator == "," else "utf-8-sig"
        ) as file:
            csv.writer(file, delimiter=separator).writerows([self.header, *self.rows.values()])


def test_an_old_copy_loses_nothing_and_its_edits_count_once(crowd, start):
    page = start()
    edited, deleted, undone = (type_name(page, "cat") for _ in range(3))
    sheet = Spreadsheet()
    press(page, UNDO)
    change(page, edited)
    tap(page, "#back")
    later = [type_name(page, "trout") for _ in range(3)]
    sheet.rows[edited][1] = "truck"
    del sheet.rows[deleted]
    sheet.save(";")
    [last] = press(page, SKIP)
    expect(page.locator("#notes")).to_contain_text("older copy")
    expected = {edited: "truck", **dict.fromkeys(later, "Trout"), last: ""}
    assert undone in later and decisions() == expected
    change(page, edited)
    type_name(page, "trout")
    sheet.save()
    out = run_as_printed(page.inner_text("#file"))  # Before the page has seen that save.
    labels = decisions(f"{out}/labels.csv")
    assert [labels[id_] for id_ in (edited, *later)] == ["Trout"] * 4
    assert "4 corrections were applied." in record(out)["summary"]


def test_deleting_the_newest_row_counts_and_deleting_the_file_does_not(crowd, start):
    page = start()
    first, second = press(page, "1", "1")
    del (sheet := Spreadsheet()).rows[second]
    sheet.save()
    assert visit(page, page.url).inner_text("#id") == second
    FILE.unlink()
    visit(page, page.url)
    assert list(decisions()) == [first]


def test_a_file_written_by_hand_adds_to_the_decisions_and_a_damaged_one_stops_them(crowd, start):
    page = start()
    first, second = press(page, "1", SKIP)
    put(FILE, f"id,label\n{first},TRUCK\nstranger,cat\n")
    [third] = press(page, SKIP)
    assert decisions() == {first: "TRUCK", second: "", "stranger": "cat", third: ""}
    expect(page.locator("#notes")).to_contain_text("'stranger'")
    for damaged in (f"name,class\n{first},cat\n", f'id,label\n{first},"cat\n{second},cat\n'):
        put(FILE, damaged)
        page.keyboard.press("1")
        settle(page)
        expect(page.locator("#error")).to_contain_text("Nothing is saved")
        assert FILE.read_text() == damaged


def test_notes_survive_an_undo_and_a_new_round(crowd, start):
    page = start()
    kept, undone = press(page, "1", "1")
    sheet = Spreadsheet()
    assert sheet.header[3:] == ["decided_by", "decided_at"]
    sheet.header.append("why")
    sheet.rows[kept] += ["blurry", "a cell without a header"]
    sheet.rows[undone].append("ask Bo")
    sheet.rows |= {"a": ["checked until here"], "b": ["", "", "", "and a stray remark"]}
    sheet.save()
    press(page, UNDO)
    expect(page.locator("#progress")).to_contain_text("1 decided · 0 skipped")
    assert "no longer has" not in page.inner_text("#notes") and "stray remark" in FILE.read_text()
    start(out := run_as_printed(page.inner_text("#file")))
    assert page.inner_text("#id") == undone
    type_name(page, "truck")
    rows = Spreadsheet(f"{out}/corrections.csv").rows
    assert rows[kept][2:4] == ["blurry", "a cell without a header"]
    assert rows[undone][1:3] == ["truck", "ask Bo"]


@pytest.mark.parametrize("audit", [None, 9])
def test_ids_and_classes_that_lost_their_zeros_are_known(start, audit):
    votes, _ = simulated_votes(30, [1, 1], [0.7] * 3)
    padded = {name: votes[name].map("{:03}".format) for name in ("task", "label")}
    votes.assign(task=padded["task"], label=padded["label"] if not audit else votes.label).to_csv(
        "votes.csv", index=False
    )
    cli("resolve", "votes.csv", "--out", "run")
    page, path = start(audit=audit), "run/gold.csv" if audit else FILE
    ids = [tap(page, ".option >> nth=1") for _ in range(3)]
    sheet = Spreadsheet(path)
    sheet.rows = {id_: [int(id_), int(row[1])] for id_, row in sheet.rows.items()}
    sheet.rows[ids[0]][1] = 0
    sheet.save()
    rows = read_rows(run_as_printed(page.inner_text("#file")) + "/labels.csv")
    assert [int(rows[int(id_)]["label"]) for id_ in ids] == [0, 1, 1]
    assert len(record("run-2")["classes"]) == 2
    assert [*ids, *press(page, SKIP)] == list(decisions(path))


def test_a_locked_file_and_a_torn_journal_lose_nothing(crowd, page, monkeypatch):
    def replace(self, target):
        raise PermissionError(errno.EACCES, "Access is denied")

    with serving() as url, monkeypatch.context() as patch:
        ids = press(visit(page, url), "1")
        patch.setattr(Path, "replace", replace)
        ids += press(page, "1")
        expect(page.locator("#notes")).to_contain_text("will catch up")
    with Path(f"{FILE}.journal").open("a") as journal:
        journal.write('\n{"revision": "ab", "chan')
    for _ in range(2):
        with serving():
            ids += press(page, "1")
    assert list(decisions()) == ids


def test_a_renamed_run_gets_no_second_folder(crowd, start):
    page = start()
    [first] = press(page, "1")
    Path("run").rename("best")
    page.keyboard.press("1")
    expect(page.locator("#error")).to_contain_text("renamed")
    assert not Path("run").exists()
    Path("best").rename("run")
    assert [first, *press(page, "1")] == list(decisions())


def test_a_decision_that_was_taken_back_stays_so_with_from(crowd, start):
    put("fixes.csv", "id,label\nr0,cat\nr1,cat\nr2,cat|truck\nr3,none of these\nr4,fox\nr5,\n")
    cli("resolve", "votes.csv", "--corrections", "fixes.csv", "--out", "second")
    change(page := start("second"), "r0")
    tap(page, "#clear")
    write_rows("data.csv", [["id", "x"], *([f"r{i}", i % 7] for i in range(150))])
    cli("fit", "data.csv", "--labels", "votes.csv", "--from", "second", "--out", "third", *QUICK)
    statuses = [row["status"] for row in read_rows("third/labels.csv")[:5]]
    assert statuses[0] != "corrected"
    assert statuses[1:] == ["corrected", "corrected", "excluded", "corrected"]
    start("third")
    assert decisions("third/corrections.csv") == decisions("second/corrections.csv")


def test_a_correction_against_gold_is_told_of_and_not_counted(crowd, start):
    put("fixes.csv", "id,label\nr0,cat\nr1,cat|Trout\nr2,none of these\nr3,cat\n")
    put("gold.csv", "id,label\nr0,truck\nr1,truck\nr2,truck\n")
    flags = ["--corrections", "fixes.csv", "--gold", "gold.csv", "--out", "second"]
    result = cli("resolve", "votes.csv", *flags)
    assert "1 correction was applied" in result.out
    assert "'r0', 'r1', 'r2' contradict the gold" in result.err
    assert [row["label"] for row in read_rows("second/labels.csv")[:4]] == ["truck"] * 3 + ["cat"]
    expect(start("second").locator("#notes")).to_contain_text("contradicts the gold")


class Reviewer:
    """Works at random in two tabs and a spreadsheet, and keeps in `expected` what they meant."""

    def __init__(self, seed, tabs, stack):
        self.random, self.tabs, self.stack = random.Random(seed), tabs, stack
        self.expected = {}
        self.begin("run")

    def begin(self, run):
        self.run, self.sheet, self.steps = run, None, {tab: [] for tab in self.tabs}
        url = self.stack.enter_context(serving(run))
        for tab in self.tabs:
            visit(tab, url)

    def decide(self, tab):
        """A tab that is behind the other saves nothing, and a skip erases no decision."""
        seen = tab.inner_text("#decision")
        was = seen.removeprefix("was decided as ").replace("was skipped", "") if seen else None
        label = self.random.choice(["cat", "truck", "Trout|cat", "none of these", ""])
        tab.fill("#name", label)
        id_ = type_name(tab, "") if label else tap(tab, "#back" if seen else "#skip")
        tab.keyboard.press("Escape")
        if self.expected.get(id_) == was and (label or not seen):
            self.steps[tab].append((id_, was, label))
            self.expected[id_] = label

    def reconsider(self, tab):
        if self.expected:
            change(visit(tab, tab.url), self.random.choice(sorted(self.expected)))
            self.decide(tab)

    def undo(self, tab):
        tap(tab, "#undo")
        if self.steps[tab]:
            id_, before, after = self.steps[tab].pop()
            if self.expected.get(id_) == after:
                self.expected[id_] = before
                self.expected = {
                    i: label for i, label in self.expected.items() if label is not None
                }

    def spreadsheet(self, tab):
        """Open the file, or save the copy that was opened earlier, perhaps with an edit."""
        if not self.sheet:
            self.sheet = Spreadsheet(f"{self.run}/corrections.csv") if self.expected else None
            return
        id_, rows = self.random.choice(sorted(self.sheet.rows)), self.sheet.rows
        action = self.random.choice(["edit", "delete", "nothing"])
        if action == "edit" and rows[id_][1] != "Trout":
            rows[id_][1] = self.expected[id_] = "Trout"
        elif action == "delete" and rows.pop(id_)[1] == self.expected.get(id_):
            del self.expected[id_]
        self.sheet.save()
        self.sheet = None
        self.random.choice([self.restart, self.refit, lambda tab: visit(tab, tab.url)])(tab)

    def restart(self, tab):
        self.stack.close()
        self.stack.enter_context(serving(self.run))

    def refit(self, tab):
        if not self.expected:
            return self.restart(tab)
        command = tab.text_content("#file")
        self.stack.close()
        rows = read_rows((out := run_as_printed(command)) + "/labels.csv")
        decided = {row["id"]: row for row in rows if row["status"] in ("corrected", "excluded")}
        assert decided.keys() == {id_ for id_, label in self.expected.items() if label}
        for id_, row in decided.items():
            assert (row["label"] or "none of these") in self.expected[id_].split("|")
        return self.begin(out)


def test_any_sequence_ends_with_the_decisions_that_were_meant(crowd, page, seed=0):
    with ExitStack() as stack:
        one = Reviewer(seed, [page, page.context.new_page()], stack)
        actions = [one.decide, one.reconsider, one.undo, one.spreadsheet, one.restart, one.refit]
        for action in one.random.choices(actions, [12, 2, 4, 5, 1, 0.5], k=60):
            action(one.random.choice(one.tabs))
            assert decisions(f"{one.run}/corrections.csv") == one.expected
        one.refit(page)
    assert len(one.expected) > 5

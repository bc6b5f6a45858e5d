"""Many rows at once, and several people, on each kind of data and at both widths."""

import json
import re
import shutil
import subprocess
import sys
import threading
from collections import Counter
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import numpy as np
import pytest
from helpers import ROOT, cli, picture, put, read_rows, refused, write_rows
from playwright.sync_api import expect
from reviewing import (
    SKIP,
    UNDO,
    change,
    decisions,
    not_serving,
    press,
    run_as_printed,
    serving,
    settle,
    tap,
    type_name,
    view,
    visit,
)

from partiallabel.review.leases import Leases
from partiallabel.review.session import Decision

NAMES = ["=ash", "<i>elm", "oak"]
TEAM = ["Ann", "=<b>Bo"]
ROWS = 150


@pytest.fixture(scope="session")
def _runs(tmp_path_factory):
    """A folder for each kind, with a run and its `data`. Only `late` votes on every tenth row."""
    root, random = tmp_path_factory.mktemp("kinds"), np.random.default_rng(0)
    for kind in ("photos", "texts", "table", "tags"):
        (folder := root / kind).mkdir()
        ids = [f"r{row}" + ".png" * (kind == "photos") for row in range(ROWS)]
        votes, data = [["task", "worker", "label"]], []
        for row, id_ in enumerate(ids):
            for worker in ["a", "b", "c", *["late"] * (row % 10 == 0)]:
                label = NAMES[row % 3 if random.random() < 0.8 else random.integers(3)]
                votes.append([id_, worker, label + "|damp" * (kind == "tags" and row % 3 == 2)])
            word = "needle" if row % 7 == 0 else "hay"
            data.append(
                [id_, row + 0.5, word] if kind == "table" else [id_, f"<u>{word} " * 9 + id_]
            )
        if kind == "photos":
            (folder / "data").mkdir()
            for row, id_ in enumerate(ids):
                picture(row % 3, random, 8).save(folder / "data" / id_)
        else:
            header = ["id", "length", "bed"] if kind == "table" else ["id", "text"]
            write_rows(folder / "data.csv", [header, *data])
        flags = ["--tags"] * (kind == "tags")
        cli("resolve", write_rows(folder / "votes.csv", votes), *flags, "--out", folder / "run")
    return root


@pytest.fixture(params=["photos", "texts", "table", "tags"])
def kind(request, _runs):
    shutil.copytree(_runs / request.param, ".", dirs_exist_ok=True)
    return request.param


def data():
    return next(Path().glob("data*"))


def number(id_):
    return int(re.search(r"\d+", id_)[0])


def plain(cell):
    return cell.removeprefix("'")


def saved(path="run/corrections.csv"):
    return {row["id"]: {name: plain(cell) for name, cell in row.items()} for row in read_rows(path)}


def tiles(page):
    return page.locator("#tiles input").evaluate_all("all => all.map(box => box.value)")


def narrow(page, **filters):
    """Set these filters, and no others."""
    if not page.is_visible("#filters"):
        page.click("#filter")
    if page.is_visible("#unfilter"):
        page.click("#unfilter")
    for name, value in filters.items():
        (page.fill if name == "text" else page.select_option)(f"[name={name}]", value)
    page.keyboard.press("Tab")
    page.evaluate("document.activeElement.blur()")
    settle(page)


def fits(page):
    """Return whether the page needs no sideways scrolling, and users' text has stayed text."""
    is_text = page.locator("u, b i, h2 i, select i, #person b").count() == 0
    return is_text and page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def answer(page, kind, name):
    """Give the row this one class or tag, and return the row's id."""
    if kind != "tags":
        return type_name(page, name)
    while (box := page.locator("#options :checked")).count():
        box.first.dispatch_event("click")
    type_name(page, name)
    return tap(page, "#set")


def links():
    [path] = Path("state/links").glob("*.txt")
    return dict(line.split(": ") for line in path.read_text().splitlines())


def beside(page, url):
    tab = page.context.new_page()
    tab.set_viewport_size(page.viewport_size)
    return visit(tab, url)


def test_filters_grid_classes_and_past_decisions(kind, screen, start):
    page, labels = start(data=data()), {row["id"]: row for row in read_rows("run/labels.csv")}
    word = "r14" if kind == "photos" else "NEEDLE"
    filters = [
        ({"label": "oak"}, lambda id_: "oak" in labels[id_]["label"]),
        ({"status": "given"}, lambda id_: labels[id_]["status"] == "given"),
        ({"annotator": "late"}, lambda id_: number(id_) % 10 == 0),
        ({"text": word}, lambda id_: word in id_ if kind == "photos" else number(id_) % 7 == 0),
    ]
    for wanted, passes in filters:
        narrow(page, **wanted)
        assert f"of which {sum(map(passes, labels))} match" in page.inner_text("#progress")
        assert passes(page.inner_text("#id")) and fits(page)
    narrow(page, annotator="late")
    assert {number(id_) % 10 for id_ in tiles(view(page, "grid"))} == {0}
    narrow(page)

    label = "damp|oak" if kind == "tags" else "oak"
    page.select_option("#suggestion", label)
    settle(page)
    wrong, *right = tiles(page)
    assert {labels[id_]["label"] for id_ in [wrong, *right]} == {label} and right and fits(page)
    last, bar = page.locator("#tiles .tile").last.bounding_box(), page.locator("#grid-bar")
    assert last["y"] + last["height"] <= bar.bounding_box()["y"]
    page.locator("#tiles label").first.click()
    expect(page.locator("#confirm")).to_be_enabled()
    page.keyboard.press("Enter")
    settle(page)
    assert decisions() == dict.fromkeys(right, label) | {wrong: "(undecided)"}
    assert {wrong, *right}.isdisjoint(tiles(page))
    page.keyboard.press(UNDO)
    settle(page)
    assert decisions() == {} and tiles(page) == [wrong, *right]
    page.uncheck(f'#tiles [value="{wrong}"]')
    page.click("#confirm")
    expect(page.locator("#leftovers")).to_be_visible()
    assert bar.bounding_box()["y"] >= last["y"] + last["height"]
    page.click("#leftovers")
    expect(page.locator("#remarks")).to_contain_text("unticked")
    assert answer(page, kind, "elm") == wrong and not saved()[wrong].get("unticked_as")

    thumbnail = "img.thumbnail" if kind == "photos" else "span.thumbnail"
    view(page, "classes")
    sizes = Counter()
    for id_, row in labels.items():
        for name in plain(decisions().get(id_, row["label"])).split("|"):
            sizes[name] += 1
    headings = page.locator("#galleries h2").all_inner_texts()
    assert {text.split()[0]: int(text.split()[1]) for text in headings}.items() <= sizes.items()
    expect(page.locator(f"#galleries {thumbnail}")).to_have_count(6 * len(headings))
    assert len(headings) == 3 + (kind == "tags") and fits(page)

    view(page, "decisions")
    expect(page.locator(f".entry {thumbnail}")).to_have_count(min(len(right) + 1, 30))
    narrow(page, label="<i>elm")
    expect(page.locator(".entry")).to_have_count(1)
    before = saved()
    tap(page, ".entry button")
    assert page.inner_text("#id") == wrong and fits(page)
    page.keyboard.press(SKIP)  # It leads back to the list, and the decision stands.
    expect(page.locator(".entry")).to_be_visible()
    assert saved() == before


def test_a_team_gives_second_opinions_and_settles_a_disagreement(kind, screen, page):
    flags = {"host": "127.0.0.1", "reviewer": TEAM, "second_opinion": True, "port": 0}
    with serving(data=data(), **flags):
        ann, bo = visit(page, links()["Ann"]), beside(page, links()[TEAM[1]])
        assert "#" not in ann.url and bo.input_value("#who") == TEAM[1]
        disputed, agreed = answer(ann, kind, "oak"), bo.inner_text("#id")
        assert len({disputed, agreed, ann.inner_text("#id")}) == 3
        expect(view(bo, "decisions").locator(".entry")).to_have_count(0)
        assert view(bo, "one").inner_text("#id") == disputed
        assert not re.search("Ann|decided", bo.inner_text("#workbench"))
        answer(bo, kind, "elm")
        assert answer(bo, kind, "ash") == agreed == answer(visit(ann, ann.url), kind, "ash")
        rows = saved()
        assert (rows[agreed]["label"], rows[disputed]["label"]) == ("=ash", "(undecided)")
        opinions = json.loads(rows[disputed]["all_opinions"])
        assert [opinion[:2] for opinion in opinions] == [["Ann", "oak"], [TEAM[1], "<i>elm"]]
        expect(view(ann, "disagreements").locator(".entry")).to_contain_text("=<b>Bo: <i>elm")
        assert fits(ann)
        tap(ann, ".entry button")
        answer(ann, kind, "oak")
        expect(ann.locator(".entry b").last).to_have_text("oak")
        tap(bo, "#undo")  # His opinion goes, though Ann's came after it.
    rows = saved()
    assert [(rows[i]["label"], rows[i]["decided_by"]) for i in (disputed, agreed)] == [
        ("oak", "Ann"),
        ("=ash", "Ann"),
    ]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", rows[agreed]["decided_at"])


def test_an_audit_beside_a_review_is_blind_and_says_what_it_needs(kind, screen, page, start):
    review = start(data=data())
    with serving(data=data(), audit=10) as url, serving(data=data()) as second:
        assert beside(page, second).inner_text("#id") != review.inner_text("#id")
        audit = beside(page, url)
        expect(audit.locator("#notes")).to_contain_text("needs 30 rows")
        expect(audit.locator("nav button:visible")).to_have_text(["One by one", "Decisions"])
        expect(audit.locator("#filters")).to_be_hidden()
        first = request(url, "state")["row"]
        for query in ("view=grid", "view=classes", "label=oak", "status=given", "text=r1", "id=r3"):
            assert request(url, f"state?{query}")["row"] == first and not first["options"]
        chosen = [f"r{row}" + ".png" * (kind == "photos") for row in range(11)]
        batch = {"rows": [{"id": id_, "label": "oak"} for id_ in chosen]}
        assert "not part of this review" in request(url, "decide", batch)["error"]
        answer(audit, kind, "oak"), answer(review, kind, "elm")
        expect(audit.locator("#purpose")).to_contain_text("needs 30 answers, and has 1 so far")
        assert ".png" not in view(audit, "decisions").inner_text("#list") and fits(audit)
    assert [*decisions("run/gold.csv").values(), *decisions().values()] == ["oak", "<i>elm"]
    assert "--gold" in review.text_content("#file")


def test_a_moved_run_two_tabs_a_refit_and_a_reopened_row(kind, screen, start):
    Path("old").mkdir()
    page = start(Path("run").rename("old/run"), data())
    other = beside(page, page.url)
    assert other.inner_text("#id") != page.inner_text("#id")
    none = tap(page, "#none")
    second = run_as_printed(page.text_content("#file"))
    late = answer(other, kind, "oak")  # This tab was opened before the refit.
    change(page := start(second, data()), none)
    assert not re.search("%|suggested|no vote", page.inner_text("#options")) and fits(page)
    press(page, SKIP)
    label = "" if kind == "tags" else "none of these"
    assert decisions(f"{second}/corrections.csv") == {none: label, late: "oak"}


def request(url, path, body=None, secret="", **headers):
    headers |= {"Content-Type": "application/json", "Authorization": f"Bearer {secret}"}
    asked = Request(url + path, body and json.dumps(body).encode(), headers)
    try:
        with build_opener(ProxyHandler({})).open(asked) as response:
            return json.load(response)
    except HTTPError as error:
        with error:
            return json.load(error) | {"status": error.code}


@pytest.mark.parametrize("kind", ["photos"], indirect=True)
def test_only_a_current_link_reads_or_writes_and_no_link_leaks(kind, page, capsys):
    team, batch = (
        {"host": "127.0.0.1", "reviewer": TEAM},
        {"rows": [{"id": "r1.png", "label": "oak"}]},
    )
    with serving(data="data", **team) as url:
        first = links()
        ann, bo = (link.partition("#")[2] for link in first.values())
        for secret in ("", ann[:-1], ann + "x"):
            paths = ["state", "state?view=grid", "state?view=classes", "zoom?id=r1.png"]
            answers = [request(url, path, None, secret) for path in paths]
            answers += [request(url, path, batch, secret) for path in ("decide", "undo", "hold")]
            assert {(answer["status"], len(answer)) for answer in answers} == {(401, 2)}
        page.goto(url)
        expect(page.locator("#error")).to_contain_text("needs your own link")
        sent = []
        page.on("request", lambda asked: sent.append(asked.url + asked.headers.get("referer", "")))
        visit(page, first["Ann"])
        made = request(url, "decide", batch, bo, **{"X-Name": "Ann"})
        assert "only your own" in request(url, "undo", made, ann)["error"]
        assert "error" in request(url, "decide", batch | made, ann)
        assert request(url, "decide", batch | made, bo) == made
        assert saved()["r1.png"]["decided_by"] == TEAM[1]
        command = page.text_content("#file")
    with serving(run_as_printed(command), "data", host="127.0.0.1", reviewer=["Ann", "Cem"]):
        assert links()["Ann"] == first["Ann"]
        assert request(url, "state", None, ann)["decided"] == 0
        assert request(url, "state", None, bo)["status"] == 401
    assert [path.stat().st_mode & 0o077 for path in Path("state/links").glob("*.txt")] == [0]
    shared = [path.read_bytes() for path in Path().glob("run*/*")]
    shared += [text.encode() for text in (*capsys.readouterr(), *(u.split("#")[0] for u in sent))]
    assert not any(secret.encode() in content for secret in (ann, bo) for content in shared)
    refused("review", "run", "--reviewer", "A", "--reviewer", "B", says=["--host"])
    refused("review", "run", "--reviewer", " ", says=["Give a name"])


def test_tabs_get_different_rows_until_one_closes_and_each_has_a_name(crowd, screen, start):
    page = start(reviewer=["Ann"])
    other, first = beside(page, page.url), page.inner_text("#id")
    other.fill("#who", "Zoë")
    other.keyboard.press("Enter")
    settle(other)
    [hers] = press(other, "1")
    assert first not in tiles(view(other, "grid"))
    assert visit(page, page.url).inner_text("#id") == first
    page.evaluate("renew()")
    held, [mine] = tiles(other), press(page, "1")
    assert {i: row["decided_by"] for i, row in saved().items()} == {hers: "Zoë", mine: "Ann"}
    assert set(held).isdisjoint(tiles(view(page, "grid")))
    with other.expect_request("**/hold"):
        other.evaluate("dispatchEvent(new Event('pagehide'))")
    page.wait_for_function("async (id) => (await load(), leased().includes(id))", arg=held[0])


def test_a_lease_that_is_not_renewed_ends(crowd, monkeypatch):
    with serving() as url:
        rows = [request(url, "state", **{"X-Tab": tab})["row"]["id"] for tab in "ab"]
        monkeypatch.setattr("partiallabel.review.leases.LEASE_SECONDS", -1)
        assert request(url, "hold", {"ids": rows[:1]}, **{"X-Tab": "a"})["held"]
        monkeypatch.setattr("partiallabel.review.leases.LEASE_SECONDS", 600)
        assert request(url, "state", **{"X-Tab": "c"})["row"]["id"] == rows[0] != rows[1]
        assert not request(url, "hold", {"ids": rows[:1]}, **{"X-Tab": "a"})["held"]


def test_leases_outlast_a_server_that_dies_while_it_writes_them(monkeypatch):
    def die(path, text):
        path.write_bytes(b"")
        raise SystemExit

    Leases(path := Path("corrections.csv")).hold("Ann", "a", ["r0"])
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(Path, "write_text", die)
        Leases(path).hold("Bo", "b", ["r1"])
    assert Leases(path).holders("Bo", "b") == {"r0": "Ann"}


def test_two_reviews_that_write_at_once_lose_nothing(crowd):
    with not_serving() as reviews:
        cli("review", "run"), cli("review", "run")

    def work(index):
        for row in range(index, 40, 2):
            reviews[index].decide(TEAM[index], [Decision(f"r{row}", "cat")])

    threads = [threading.Thread(target=work, args=[index]) for index in range(2)]
    [thread.start() for thread in threads], [thread.join() for thread in threads]
    by = {id_: row["decided_by"] for id_, row in saved().items()}
    assert by == {f"r{row}": TEAM[row % 2] for row in range(40)}


def test_an_edit_by_hand_is_not_put_down_to_whoever_decided_before(crowd):
    batch = [Decision(id_, "cat") for id_ in ("r0", "r1", "r2")]
    with not_serving(lambda review: review.decide("Ann", batch)):
        cli("review", "run")
    before, text = saved(), Path("run/corrections.csv").read_text()
    put("copy.csv", text)
    put("run/corrections.csv", re.sub(r"\d{4}-.*Z", "1/2/26", text).replace("r0,cat", "r0,truck"))
    cli("resolve", "votes.csv", "--corrections", "run/corrections.csv", "--out", "edited")
    put("narrow.csv", "id,label\nr3,cat\n"), put("copy.csv", text + "r3,cat|truck,,Bo,\n")
    files = ["--corrections", "copy.csv", "--corrections", "narrow.csv"]
    cli("resolve", "votes.csv", *files, "--out", "copied")
    with not_serving():
        cli("review", "copied")
    edited, copied = saved("edited/corrections.csv"), saved("copied/corrections.csv")
    assert (edited["r0"]["label"], edited["r0"]["decided_by"]) == ("truck", "(edited in the file)")
    assert edited["r1"]["decided_at"] == copied["r1"]["decided_at"] == before["r1"]["decided_at"]
    assert [copied[id_]["decided_by"] for id_ in ("r1", "r3")] == ["Ann", ""]


def test_five_people_lose_nothing_when_the_server_is_killed():
    script = ROOT / "benchmarks" / "review_page.py"
    subprocess.run([sys.executable, script, "kills", "--kills", "2", "--out", "."], check=True)
    [result] = json.loads(Path("review-kills.json").read_text())
    assert result["acknowledged"] >= 30 and result["people"] == 5
    assert result["lost"] == result["wrong_person"] == result["given_twice"] == 0

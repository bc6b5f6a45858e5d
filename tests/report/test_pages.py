"""Both pages in a real Chromium, with hostile text in every place that users' text goes."""

import http.client
import json
import re
import subprocess
from pathlib import Path

import pytest
from helpers import COMMAND, QUICK, blobs, cli, inspect, read_rows, write_rows
from playwright.sync_api import expect

CLASSES = ["a <script>alert(1)</script>", "</script><img src=x onerror=alert(2)>", "=1+1"]
IDS = ["=cmd|x", "-3", "@a", "</script>", "'=quoted", *(f"<b>{i}</b>" for i in range(55))]


@pytest.fixture
def hostile():
    features, truth, _ = blobs(60, spread=1.0)
    ids = [id_ if id_[0] != "'" else "'" + id_ for id_ in IDS]
    write_rows(
        "data.csv",
        [
            ["id", "=x", "<i>kind"],
            *(
                [i, f[0], CLASSES[n % 2]]
                for n, (i, f) in enumerate(zip(ids, features, strict=True))
            ),
        ],
    )
    votes = [
        [id_, f"=<u>{w}", CLASSES[(truth[n] + (n % 4 == w)) % 3]]
        for n, id_ in enumerate(ids)
        for w in range(3)
    ]
    write_rows("votes.csv", [["task", "worker", "label"], *votes])
    cli("fit", "data.csv", "--labels", "votes.csv", "--out", "run", *QUICK)


@pytest.fixture
def server(hostile):
    with subprocess.Popen(
        [*COMMAND, "review", "run"], stdout=subprocess.PIPE, text=True
    ) as process:
        process.port = int(re.search(r"127\.0\.0\.1:(\d+)", process.stdout.readline())[1])
        yield process
        process.kill()


def test_outputs_are_safe_in_a_spreadsheet_and_join_back(hostile):
    cli("predict", "run", "data.csv", "--out", "p.csv")
    for name in ("run/labels.csv", "run/annotators.csv", "p.csv"):
        cells = [cell for row in read_rows(name) for cell in row.values()]
        assert {cell for cell in cells if cell.startswith(tuple("=+-@"))} <= {"-3"}
    assert read_rows("p.csv")[1]["id"] == "-3"
    for name in ("run/labels.csv", "p.csv"):
        found = inspect("data.csv", "--labels", name)
        assert list(found["candidates"]) == IDS
        assert set(found["classes"]) <= set(CLASSES)


def test_report(hostile, page):
    page.goto(Path("run/report.html").resolve().as_uri())
    expect(page.locator("h1")).to_contain_text("60 rows")
    assert page.locator("main i, main u, main img").count() == 0
    assert set(page.locator("#gallery summary b").all_inner_texts()) <= set(CLASSES)
    page.locator("#map").hover()
    expect(page.locator("#detail")).to_contain_text("<i>kind: <")
    page.locator("#legend button").first.click()
    assert 0 < page.locator("#map circle.faded").count() < 60
    backgrounds = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        backgrounds.add(
            page.locator("body").evaluate("body => getComputedStyle(body).backgroundColor")
        )
    assert len(backgrounds) == 2
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.locator("html").evaluate("root => root.scrollWidth") <= 360


def test_review(server, page):
    page.goto(f"http://127.0.0.1:{server.port}/")
    seen = []
    for key, counts in [
        ("Enter", "1 decided · 0"),
        ("ArrowRight", "1 decided · 1"),
        ("Enter", "2 decided"),
        ("ArrowLeft", "1 decided · 1"),
    ]:
        expect(page.locator(".option").first).to_be_visible()
        seen.append((page.locator("#id").inner_text(), page.locator(".option b").all_inner_texts()))
        page.locator(".option").nth(1).press(key)
        expect(page.locator("#progress")).to_contain_text(counts)
    expect(page.locator("#id")).to_have_text(seen[2][0])
    page.keyboard.press("/")
    page.keyboard.type("=1+1\n")
    expect(page.locator("#progress")).to_contain_text("2 decided")
    server.kill()
    cli(
        "fit",
        "data.csv",
        "--labels",
        "votes.csv",
        "--corrections",
        "run/corrections.csv",
        "--out",
        "next",
        *QUICK,
    )
    rows = [row for row in read_rows("next/labels.csv") if row["status"] == "corrected"]
    kept = {row["id"].lstrip("'"): row["label"].lstrip("'") for row in rows}
    assert kept == {seen[0][0].lstrip("'"): seen[0][1][1], seen[2][0].lstrip("'"): "=1+1"}


def test_review_refuses_other_hosts_and_other_sites_forms(server):
    def ask(method, path, body=None, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", server.port)
        connection.request(
            method, path, body and json.dumps(body), {"Content-Type": "application/json"} | headers
        )
        response = connection.getresponse()
        assert "Access-Control-Allow-Origin" not in response.headers
        return response.status, response.read()

    row = {"id": json.loads(ask("GET", "/state")[1])["row"]["id"], "label": "=1+1"}
    decision = {"rows": [row]}
    assert ask("GET", "/state", Host=f"example.org:{server.port}")[0] == 400
    assert ask("OPTIONS", "/decide", Origin="http://example.org")[0] == 405
    assert ask("POST", "/decide", decision, **{"Content-Type": "text/plain"})[0] == 415
    assert ask("POST", "/decide", {"rows": [row | {"label": "other"}]})[0] == 409
    assert ask("POST", "/decide", {"rows": 3})[0] == ask("GET", "/state?count=0")[0] == 400
    assert ask("GET", "/run.json")[0] == 404
    assert not Path("run/corrections.csv").exists()
    assert ask("POST", "/decide", decision)[0] == 200
    assert ask("POST", "/decide", decision)[0] == 409

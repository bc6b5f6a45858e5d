"""`partiallabel serve` over real sockets: its routes, its limits and its queue."""

import asyncio
import json
import re
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

import psutil
import pytest
from helpers import QUICK, ROOT, blobs, cli, read_rows, refused, write_rows

from partiallabel.serving import app
from partiallabel.serving.batching import Batcher
from partiallabel.serving.bodies import MOST_BYTES, Body
from partiallabel.serving.service import Service
from partiallabel.support.http import LOOPBACK, Listener

ROW = dict.fromkeys("abcdef", 0.5)
REQUEST = json.dumps({"rows": [ROW]})


def call(port, path="/predict", content=None, **headers):
    with closing(HTTPConnection(LOOPBACK, port, timeout=60)) as connection:
        connection.request("GET" if content is None else "POST", path, content, headers)
        response = connection.getresponse()
        text, is_json = response.read().decode(), "json" in response.headers["Content-Type"]
        return response.status, json.loads(text) if is_json else text


@contextmanager
def serving(service):
    listener = Listener(LOOPBACK, 0)
    arguments = {"app": app.application(service), "most_bytes": app.MOST_BYTES_READ}
    (thread := threading.Thread(target=listener.serve, kwargs=arguments)).start()
    try:
        assert call(listener.port, "/health") == (200, {"status": "ok"})
        yield listener.port
    finally:
        listener.stop()
        thread.join()


def test_the_command_serves_a_table_on_loopback_without_torch(run):
    script = "import atexit, sys; atexit.register(lambda: print('torch' in sys.modules))\n"
    script += "from partiallabel.cli import main; main()"
    line = [sys.executable, "-c", script, "serve", "run", "--port", "0", "--coverage", "0.9"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = urlsplit(re.search(r"http://\S+", process.stdout.readline())[0]).port
            rows = read_rows("data.csv")
            status, answer = call(port, content=json.dumps({"rows": rows}))
            sockets = psutil.Process(process.pid).net_connections()
        finally:
            process.send_signal(signal.SIGINT)
        assert process.stdout.read() == "False\n"
    assert (status, process.returncode) == (200, 0)
    assert {socket.laddr.ip for socket in sockets} == {LOOPBACK}
    cli("predict", "run", "data.csv", "--coverage", 0.9, "--out", "p.csv")
    assert [(row["id"], row["set"], row["confidence"]) for row in answer["predictions"]] == [
        (row["id"], row["set"], float(row["confidence"])) for row in read_rows("p.csv")
    ]


def test_the_command_stops_where_it_cannot_serve(run):
    refused("serve", ROOT / "tests/fixtures/v4/resolved", says=["no classifier"])
    refused("serve", "run", "--threshold", 0.5, says=["--threshold is for tags"])
    refused("serve", "run", "--coverage", 2, says=["such as 0.95"])


def test_oversized_and_misdirected_requests(run):
    with serving(Service(run)) as port:
        large = b" " * (MOST_BYTES + 1)
        for content in (large, iter([large[:9], large])):  # The second is sent in chunks.
            status, answer = call(port, content=content, Connection="close")
            assert status == 413 and "16,000,000 bytes" in answer["error"]
        assert call(port)[0] == 405
        assert "POST /predict" in call(port, "/data.csv")[1]["error"]
        assert call(port, content=REQUEST, Host="another.invalid")[0] == 400
        status, answer = call(port, content=json.dumps({"rows": [ROW | {"id": "\ud800"}]}))
        assert (status, answer["predictions"][0]["id"]) == (200, "\ud800")


@pytest.mark.parametrize(
    "limit", [("MOST_HELD_REQUESTS", 3), ("MOST_HELD_BYTES", 3 * len(REQUEST))]
)
def test_a_full_queue_refuses_at_once_and_recovers(run, monkeypatch, limit):
    monkeypatch.setattr(app, *limit)
    service, released = Service(run), threading.Event()
    answer = service.answer
    service.answer = lambda bodies: released.wait() and answer(bodies)
    with serving(service) as port, ThreadPoolExecutor(8) as pool:
        futures = [pool.submit(call, port, content=REQUEST) for _ in range(8)]
        deadline = time.monotonic() + 30
        while sum(future.done() for future in futures) < 5 and time.monotonic() < deadline:
            time.sleep(0.01)
        healthy = call(port, "/health")[0]
        released.set()
        assert sorted(future.result()[0] for future in futures) == [200] * 3 + [503] * 5
        assert (healthy, call(port, content=REQUEST)[0]) == (200, 200)


def test_a_stalled_upload_gives_up_its_place(run, monkeypatch):
    monkeypatch.setattr(app, "MOST_HELD_REQUESTS", 1)
    with serving(Service(run)) as port:
        with monkeypatch.context() as patch:
            patch.setattr(app, "_UPLOAD_SECONDS", 0.05)
            assert call(port, content="{", **{"Content-Length": "100"})[0] == 408
        assert call(port, content=REQUEST)[0] == 200


def test_waiting_requests_form_bounded_batches_and_get_their_own_replies():
    sizes = []

    def answer(bodies):
        sizes.append(len(bodies))
        return [body.content for body in bodies]

    contents = [b"%d" % number for number in range(70)] + [b"x" * 2_000_000, b"last"]

    async def submit_all():
        batcher = Batcher(answer)
        return await asyncio.gather(*(batcher.submit(Body(content)) for content in contents))

    assert asyncio.run(submit_all()) == contents
    assert sizes == [64, 6, 1, 1]


@pytest.mark.parametrize("name", ["auto", "tags", "questions"])
def test_the_openapi_document_follows_the_run(name):
    with serving(Service(ROOT / "tests/fixtures/v4" / name)) as port:
        document = call(port, "/openapi.json")[1]
        schemas, predict = document["components"]["schemas"], document["paths"]["/predict"]["post"]
        example = predict["requestBody"]["content"]["application/json"]["example"]
        (prediction,) = call(port, content=json.dumps(example))[1]["predictions"]
    assert {*schemas["Row"]["required"]} == {*"height weight shade song soil planted".split()}
    assert "peat" not in json.dumps(document)
    assert list(prediction) == schemas["Prediction"]["required"]
    json_types = {str: "string", float: "number", dict: "object"}
    for field, value in prediction.items():
        assert json_types[type(value)] in schemas["Prediction"]["properties"][field]["type"]


def test_the_page_sends_a_request_with_no_other_host_and_keeps_names_as_text():
    from playwright.sync_api import expect, sync_playwright

    if not (chromium := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("Chromium is not installed")
    name, (features, truth, _) = "</textarea><b>x", blobs()
    rows = [[*row[:2], f"<i>{label}"] for row, label in zip(features, truth, strict=True)]
    cli("fit", write_rows("d.csv", [[name, "y", "label"], *rows]), *QUICK, "--out", "run")
    with serving(Service(Path("run"))) as port, sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--disable-gpu"]
        page, urls = playwright.chromium.launch(executable_path=chromium, args=flags).new_page(), []
        page.on("request", lambda request: urls.append(request.url))
        page.goto(f"http://{LOOPBACK}:{port}/docs")
        page.get_by_role("button", name="Send").click()
        expect(page.locator("#response")).to_contain_text('"confidence"', timeout=30_000)
        assert name in page.locator("table").first.inner_text()
        assert page.locator("b, i").count() == 0
    assert {urlsplit(url).netloc for url in urls} == {f"{LOOPBACK}:{port}"}

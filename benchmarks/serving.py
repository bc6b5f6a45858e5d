"""`partiallabel serve`: its agreement with `predict`, its speed and its memory.

python benchmarks/serving.py --work FOLDER                       agreement and speed
python benchmarks/serving.py --work FOLDER --memory 100000 --cases music
python benchmarks/serving.py --work FOLDER --run RUN --rows new.csv

A case's run is fitted into FOLDER unless it is there. The clients are coroutines of this process,
on kept connections, and each sends its next request when it has the reply to its last.
"""

import asyncio
import json
import re
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import count, cycle, islice
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from common import COMMAND, DATA, command, parser_for, report

TWEETS = "crowd-more/weather"
# Each case has the arguments of its fit, and the rows to send.
CASES = {
    "music": (["music/features.csv", "--labels", "music/votes.csv"], "music/test.csv"),
    "taxis": (["tables/taxis/train.csv"], "tables/taxis/test.csv"),
    "tweets": ([f"{TWEETS}/texts.csv", "--labels", f"{TWEETS}/votes.csv"], f"{TWEETS}/texts.csv"),
}
ROWS = 300
LOADS = [(1, 1), (32, 1), (1, 100)]  # These are the clients, and the rows in each request.
MEMORY_READINGS, BAD_EVERY = 10, 20


@contextmanager
def serving(run: Path) -> Iterator[tuple[int, psutil.Process]]:
    line = [*COMMAND, "serve", str(run), "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            port = int(re.search(r"http://\S+:(\d+)/", process.stdout.readline())[1])
            yield port, psutil.Process(process.pid)
        finally:
            process.terminate()


def body(rows: list[dict]) -> bytes:
    return json.dumps({"rows": rows}).encode()


def send(port: int, bodies: Iterator[bytes], clients: int) -> list[tuple[int, bytes, float]]:
    """Send all the bodies, and return each reply's status, content and seconds."""
    replies = []

    async def client() -> None:
        reader, writer = await asyncio.open_connection("127.0.0.1", port)
        for content in bodies:
            began = time.perf_counter()
            writer.write(
                b"POST /predict HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\n"
                b"Content-Length: %d\r\n\r\n%s" % (len(content), content)
            )
            head = await reader.readuntil(b"\r\n\r\n")
            reply = await reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
            replies.append((int(head.split()[1]), reply, time.perf_counter() - began))
        writer.close()

    async def all_clients() -> None:
        await asyncio.gather(*(client() for _ in range(clients)))

    asyncio.run(all_clients())
    return replies


def agreement(port: int, rows: list[dict], expected: pd.DataFrame) -> dict:
    """Compare `predict` with the replies to 32 clients, each of which sends one row at a time."""
    replies = send(port, (body([row]) for row in rows), 32)
    served = pd.DataFrame([json.loads(reply)["predictions"][0] for _, reply, _ in replies])
    served = served.set_index("id").loc[expected.index]
    numbers = expected.select_dtypes(float).columns
    differences = (served[numbers] - expected[numbers]).abs().max()
    return {
        "rows": len(rows),
        "same labels": int((served["label"] == expected["label"]).sum()),
        "largest difference in confidence": f"{differences['confidence']:.6f}",
        "in unfamiliarity": f"{differences['unfamiliarity']:.6f}",
    }


def speed(
    port: int, server: psutil.Process, rows: list[dict], clients: int, size: int, seconds: float
) -> dict:
    endless = cycle(rows)
    bodies = cycle([body(list(islice(endless, size))) for _ in range(max(len(rows) // size, 1))])
    began, cpu = time.perf_counter(), sum(server.cpu_times()[:2])

    def until_the_end() -> Iterator[bytes]:
        while time.perf_counter() - began < seconds:
            yield next(bodies)

    replies = send(port, until_the_end(), clients)
    elapsed, cpu = time.perf_counter() - began, sum(server.cpu_times()[:2]) - cpu
    assert {status for status, _, _ in replies} == {200}
    median, slow = 1000 * np.quantile([latency for _, _, latency in replies], [0.5, 0.99])
    return {
        "clients": clients,
        "rows a request": size,
        "median ms": median,
        "99th percentile ms": slow,
        "rows a second": size * len(replies) / elapsed,
        "server CPU ms a row": 1000 * cpu / (size * len(replies)),
    }


def memory(port: int, server: psutil.Process, rows: list[dict], requests: int) -> list[dict]:
    """Read the server's memory as 32 clients send requests that all differ, some of them bad."""
    column = next(name for name in rows[0] if name != "id")

    def bodies() -> Iterator[bytes]:
        for number, row in zip(count(), cycle(rows)):
            cell = row[column]
            cell = f"{cell} {number}" if isinstance(cell, str) else (cell or 0) + number * 1e-9
            cell = {"bad": number} if number % BAD_EVERY == 0 else cell
            yield body([row | {"id": number, column: cell}])

    readings, stream, step = [], bodies(), requests // MEMORY_READINGS
    for sent in range(step, requests + 1, step):
        statuses = [status for status, _, _ in send(port, islice(stream, step), 32)]
        assert set(statuses) <= {200, 422}
        megabytes = server.memory_info().rss / 1e6
        readings.append({"requests": sent, "refused": statuses.count(422), "MB": megabytes})
    return readings


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--work", type=Path, required=True, help="The folder of runs and results.")
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--run", type=Path, help="A run of your own, in place of the cases.")
    parser.add_argument("--rows", type=Path, help="A CSV file of rows for --run.")
    parser.add_argument("--seconds", type=float, default=5, help="The length of each timing.")
    parser.add_argument("--memory", type=int, metavar="REQUESTS", help="Measure only the memory.")
    arguments = parser.parse_args()
    work, tables = arguments.work, {"agreement": [], "speed": [], "memory": []}
    work.mkdir(parents=True, exist_ok=True)
    for name in ["own"] if arguments.run else arguments.cases:
        run, source = arguments.run or work / name, arguments.rows or DATA / CASES[name][1]
        if not (arguments.run or run.exists()):
            flags = [word if word[0] == "-" else DATA / word for word in CASES[name][0]]
            command("fit", *flags, "--out", run)
        frame = pd.read_csv(source, nrows=ROWS)
        frame = frame.assign(id=[f"r{row}" for row in range(len(frame))])
        frame.to_json(rows_file := work / f"{name}-rows.json", orient="records")
        rows, case = json.loads(rows_file.read_text()), {"case": name}
        with serving(run) as (port, server):
            if arguments.memory:
                tables["memory"] += [case | r for r in memory(port, server, rows, arguments.memory)]
                continue
            command("predict", run, rows_file, "--out", out := work / f"{name}.csv", "--force")
            expected = pd.read_csv(out, index_col="id", dtype={"label": str}).fillna({"label": ""})
            tables["agreement"].append(case | agreement(port, rows, expected))
            for load in LOADS:
                tables["speed"].append(case | speed(port, server, rows, *load, arguments.seconds))
    for title, table in tables.items():
        if table:
            report(table, work / f"serving-{title}.json")


if __name__ == "__main__":
    main()

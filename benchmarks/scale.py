"""Time and peak memory of the real command as the data grows. Linux only.

    python benchmarks/scale.py --out results [rows queue csv classes images]

Each case runs at a usual size and at ten times that.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from common import COMMAND, parser_for, report
from PIL import Image
from pyarrow import csv

PICO = ["--method", "pico", "--set", "folds=1", "--epochs"]
# The default queue grows with the run, up to 8192, and the cost of a step with it.
FIXED_QUEUE = ["--set", "queue_size=1024"]


def vectors(folder: Path, rows: int, classes: int, suffix: str) -> list:
    random = np.random.default_rng(0)
    truth = np.arange(rows) % classes
    features = random.standard_normal((rows, 128), np.float32)
    features += random.standard_normal((classes, 128), np.float32)[truth]
    sets = np.column_stack([truth, random.integers(classes, size=(rows, 2))])
    cells = {"candidates": ["|".join(map(str, row)) for row in sets.tolist()]}
    if suffix == "csv":
        csv.write_csv(
            pa.table({f"f{i}": v.round(3) for i, v in enumerate(features.T)} | cells),
            folder / "x.csv",
        )
        return [folder / "x.csv"]
    np.save(folder / "x.npy", features)
    csv.write_csv(pa.table(cells), folder / "labels.csv")
    return [folder / "x.npy", "--labels", folder / "labels.csv"]


def images(folder: Path, rows: int) -> list:
    """Make hard links to a few pictures. Each is still opened and decoded as its own file."""
    random = np.random.default_rng(0)
    for index in range(100):
        Image.fromarray(random.integers(256, size=(32, 32, 3), dtype=np.uint8)).save(
            folder / f"{index}.png"
        )
        (folder / "x" / str(index % 10)).mkdir(parents=True, exist_ok=True)
    for row in range(rows):
        os.link(folder / f"{row % 100}.png", folder / "x" / str(row % 10) / f"{row}.png")
    return [folder / "x", "--encoder", "small-cnn", "--method", "proden", "--epochs", 1]


CASES = {
    "rows": (1_000_000, lambda folder, n: [*vectors(folder, n, 100, "npy"), *PICO, 2]),
    "queue": (
        1_000_000,
        lambda folder, n: [*vectors(folder, n, 100, "npy"), *PICO, 2, *FIXED_QUEUE],
    ),
    "csv": (
        1_000_000,
        lambda folder, n: [*vectors(folder, n, 100, "csv"), "--set", "folds=1", "--epochs", 2],
    ),
    "classes": (10_000, lambda folder, n: [*vectors(folder, 30_000, n, "npy"), *PICO, 3]),
    "images": (500_000, images),
}


def measure(arguments: list, folder: Path) -> dict:
    """`own` memory leaves out pages of mapped files, which the system can drop at any time."""
    began, marks, peaks = time.perf_counter(), {}, {"VmHWM": 0, "RssAnon": 0}
    run = folder / "run"
    with subprocess.Popen(
        [*COMMAND, "fit", *map(str, arguments), "--out", run], stdout=sys.stderr
    ) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if (name := line.partition(":")[0]) in peaks:
                    peaks[name] = max(peaks[name], int(line.split()[1]) * 1024)
            if (run / "run.json").exists():
                marks.setdefault("read", time.perf_counter() - began)
            time.sleep(0.05)
    assert process.returncode == 0
    total = time.perf_counter() - began
    after = time.time() - (run / "checkpoint" / "main.safetensors").stat().st_mtime
    return {
        "start and reading s": marks["read"],
        "training s": total - marks["read"] - after,
        "analysis and report s": after,
        "peak GB": peaks["VmHWM"] / 1e9,
        "own GB": peaks["RssAnon"] / 1e9,
        "report MB": (run / "report.html").stat().st_size / 1e6,
    }


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    for name in options.cases:
        largest, make = CASES[name]
        rows = []
        for size in (largest // 10, largest):
            with tempfile.TemporaryDirectory() as folder:
                rows.append({name: size} | measure(make(Path(folder), size), Path(folder)))
        report(rows, options.out / f"scale-{name}.json")


if __name__ == "__main__":
    main()

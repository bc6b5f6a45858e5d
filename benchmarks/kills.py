"""SIGKILL at random moments: every run must resume to the labels of an unbroken one.

    python benchmarks/kills.py --kills 20

A run is killed and resumed until it ends, and then another starts with an empty feature cache.
Each kill is aimed at extraction, at training, or at a file that is being written.
"""

import os
import random
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
from common import COMMAND, DATA, command, parser_for


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--kills", type=int, default=20)
    wanted, phases, draws = parser.parse_args().kills, Counter(), random.Random(0)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        votes = (DATA / "cifar10-small" / "train-votes.csv").read_text().splitlines()[:801]
        (folder / "votes.csv").write_text("\n".join(votes))
        with np.load(DATA / "cifar10-small" / "train.npz") as stored:
            np.savez(folder / "x.npz", x=stored["x"][:800], id=stored["id"][:800])
        fit = ["fit", folder / "x.npz", "--labels", folder / "votes.csv", "--method", "pico"]
        fit += ["--set", "image_size=28", "--set", "folds=2", "--epochs", "30", "--resume", "--out"]
        os.environ["PARTIALLABEL_CACHE"] = str(folder / "cache")
        command(*fit, folder / "whole")
        expected, runs = (folder / "whole" / "labels.csv").read_bytes(), 0
        while phases.total() < wanted:
            runs += 1
            run, cache = folder / f"run{runs}", folder / f"cache{runs}"
            os.environ["PARTIALLABEL_CACHE"] = str(cache)
            for phase in ["extraction"] * 2 + ["training", "writing"] * 4:
                if phases.total() < wanted and kill(
                    [*COMMAND, *map(str, fit), run], phase, run, cache, draws
                ):
                    phases[phase] += 1
            command(*fit, run)
            assert (run / "labels.csv").read_bytes() == expected, f"{run} differs"
    print(
        f"{phases.total()} kills ({dict(phases)}) in {runs} runs: every labels.csv was identical."
    )


def kill(arguments: list, phase: str, run: Path, cache: Path, draws: random.Random) -> bool:
    """Return whether the process was still running in `phase` when it was killed."""
    watched, pattern = {
        "extraction": (cache, "*.sqlite"),
        "training": (run, "checkpoint/*.safetensors"),
        "writing": (run, "**/.*-tmp"),
    }[phase]

    def seen() -> set:
        try:
            return {(path, path.stat().st_mtime_ns) for path in watched.glob(pattern)}
        except FileNotFoundError:
            return set()

    before = seen()
    with subprocess.Popen(
        arguments, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as process:
        while process.poll() is None and not seen() - before:
            time.sleep(0.001)
        if phase == "writing":
            time.sleep(draws.uniform(0, 1))
            while process.poll() is None and not any(run.glob("checkpoint/.*-tmp")):
                time.sleep(0.0005)
        else:
            time.sleep(draws.uniform(0, 1))
        alive = process.poll() is None
        process.kill()
    assert alive or process.returncode == 0
    return alive and (phase != "extraction" or not (run / "run.json").exists())


if __name__ == "__main__":
    main()

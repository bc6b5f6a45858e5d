"""Two hosts under `torchrun` beside one process. Linux only, as root, with iproute2.

    python benchmarks/hosts.py --out results [table pico images]

A host is a network namespace that reaches only the other, and sees only its own folder and feature
cache. In each case the second host is killed during training, and both start again with --resume.
"""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from common import COMMAND, DATA, parser_for, report

HOSTS = {f"partiallabel-{os.getpid()}-{rank}": f"192.0.2.{rank + 1}" for rank in range(2)}
CASES = {
    "table": ["lost.mat"],
    "pico": ["lost.mat", "--method", "pico", "--epochs", "30"],
    "images": ["x.npz", "--labels", "votes.csv"],
}


def ip(words: str) -> None:
    subprocess.run(["ip", *words.split()], check=True)


@contextmanager
def network() -> Iterator[None]:
    with ExitStack() as stack:
        for host in HOSTS:
            ip(f"netns add {host}")
            stack.callback(ip, f"netns delete {host}")
        ip("link add wire netns {} type veth peer name wire netns {}".format(*HOSTS))
        for host, address in HOSTS.items():
            ip(f"-n {host} address add {address}/24 dev wire")
            for device in ("wire", "lo"):
                ip(f"-n {host} link set {device} up")
        yield


def furnish(folder: Path) -> None:
    folder.mkdir()
    shutil.copy(DATA / "lost.mat", folder)
    votes = pd.read_csv(DATA / "cifar10-small" / "train-votes.csv")
    with np.load(DATA / "cifar10-small" / "train.npz") as stored:
        ids = stored["id"][:301]
        np.savez(folder / "x.npz", x=stored["x"][:301], id=ids)
    votes[votes.iloc[:, 0].astype(str).isin(ids.astype(str))].to_csv(
        folder / "votes.csv", index=False
    )


def start(rank: int, folder: Path, fit: list[str]) -> subprocess.Popen:
    """The host's own folder is mounted over the one that holds both."""
    hidden = ["sh", "-c", 'mount --bind "$1" "$2" && cd "$2" && shift 2 && exec "$@"', "sh"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes", "2"]
    torchrun += ["--node-rank", str(rank), "--master-addr", next(iter(HOSTS.values()))]
    inside = ["ip", "netns", "exec", list(HOSTS)[rank], *hidden, folder / str(rank), folder]
    environment = {"GLOO_SOCKET_IFNAME": "wire", "HF_HUB_OFFLINE": "1"}
    return subprocess.Popen(
        [*inside, *torchrun, "-m", "partiallabel", *fit], env=os.environ | environment
    )


def compare(folder: Path, fit: list[str]) -> dict:
    for name in ("alone", "0", "1"):
        furnish(folder / name)
    subprocess.run([*COMMAND, *fit], cwd=folder / "alone", check=True)
    first, second = (start(rank, folder, fit) for rank in range(2))
    while len(list(folder.glob("0/run/checkpoint/*.safetensors"))) < 2:
        assert first.poll() is None, "The run ended before it could be killed."
        time.sleep(0.01)
    for process in [*psutil.Process(second.pid).children(), second]:
        process.kill()
    assert all([first.wait(), second.wait()])
    first, second = (start(rank, folder, fit) for rank in range(2))
    assert [first.wait(), second.wait()] == [0, 0]
    assert not (folder / "1" / "run").exists()
    one, two = (pd.read_csv(folder / name / "run" / "labels.csv") for name in ("alone", "0"))
    return {
        "rows": len(one),
        "other labels": int((one.label != two.label).sum()),
        "largest change in confidence": (one.confidence - two.confidence).abs().max(),
    }


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("cases", nargs="*", default=list(CASES))
    options, rows = parser.parse_args(), []
    os.environ["PARTIALLABEL_CACHE"] = "cache"
    with network():
        for case in options.cases:
            with tempfile.TemporaryDirectory() as folder:
                fit = ["fit", *CASES[case], "--out", "run", "--resume"]
                rows.append({"case": case} | compare(Path(folder), fit))
            report(rows, options.out / "hosts.json")


if __name__ == "__main__":
    main()

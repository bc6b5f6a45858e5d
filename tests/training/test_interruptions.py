"""Kills, signals and faults, through the real command in its own process."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import torch
from helpers import (
    COMMAND,
    QUICK,
    cli,
    image_folder,
    put,
    read_rows,
    record,
    refused,
    snapshot,
    stop_after,
    table,
)
from safetensors.torch import load_file

from partiallabel.runs.folder import locked
from partiallabel.training.schedule import Schedule

FIT = ["fit", "data.csv", "--method", "pico", "--epochs", "40", "--set", "folds=2"]
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")


def wait_for(process, pattern):
    deadline = time.monotonic() + 200
    while not any(Path().glob(pattern)):
        assert process.poll() is None
        assert time.monotonic() < deadline
        time.sleep(0.005)


@posix
def test_a_run_killed_again_and_again_ends_as_an_unbroken_one():
    table()
    fit = [*FIT[:2], *FIT[4:], "--method", "pico+"]  # Its folds train one after another.
    cli(*fit, "--out", "whole")
    moments = [
        ("run/checkpoint/fold-*-1.safetensors", signal.SIGKILL),
        ("run/checkpoint/fold-*-2.safetensors", signal.SIGTERM),
        ("run/checkpoint/main.safetensors", signal.SIGINT),
        ("run/model.safetensors", signal.SIGKILL),
    ]
    for pattern, number in moments:
        with subprocess.Popen(
            [*COMMAND, *fit, "--out", "run", "--resume"], stderr=subprocess.PIPE, text=True
        ) as process:
            wait_for(process, pattern)
            process.send_signal(number)
            message = process.communicate()[1]
        assert process.returncode != 0
        assert "Traceback" not in message
        assert number == signal.SIGKILL or "--resume" in message
    cli(*fit, "--out", "run", "--resume")
    assert record("run")["resumed_from_epoch"] > 0
    assert read_rows("run/labels.csv") == read_rows("whole/labels.csv")
    assert len(read_rows("run/history.csv")) == 40


@pytest.mark.parametrize("method", ["pico+", "auto", "lws"])
def test_resuming_within_an_epoch(method, monkeypatch):
    table(rows=120)
    fit = ["fit", "data.csv", "--method", method, "--epochs", 4, "--set", "folds=2"]
    cli(*fit, "--out", "whole")
    stop_after(monkeypatch, 21, *fit, "--out", "run")
    cli(*fit, "--out", "run", "--resume")
    assert read_rows("run/labels.csv") == read_rows("whole/labels.csv")


def test_the_papers_resnet_starts_steps_and_resumes(monkeypatch):
    fit = ["fit", image_folder("photos", each=3), "--recipe", "paper", "--epochs", 3]
    cli(*fit, "--out", "whole")
    stop_after(monkeypatch, 2, *fit, "--out", "run")
    cli(*fit, "--out", "run", "--resume")
    run = record("run")
    assert (run["resumed_from_epoch"], run["settings"]["queue_size"]) == (2, 8192)
    assert run["model"]["members"][0]["kind"] == "resnet18-cifar"
    torch.testing.assert_close(
        load_file("run/model.safetensors"), load_file("whole/model.safetensors")
    )


def test_a_damaged_checkpoint_is_set_aside(monkeypatch):
    table()
    cli("fit", "data.csv", *QUICK, "--out", "whole")
    stop_after(monkeypatch, 15, "fit", "data.csv", *QUICK, "--out", "run")
    content = bytearray(Path("run/checkpoint/main.safetensors").read_bytes())
    content[len(content) // 2] ^= 1
    put("run/checkpoint/main.safetensors", bytes(content))
    assert "damaged" in cli("fit", "data.csv", *QUICK, "--out", "run", "--resume").err
    assert read_rows("run/labels.csv") == read_rows("whole/labels.csv")


def test_a_full_disk_loses_nothing(monkeypatch):
    table()
    stop_after(monkeypatch, 8, "fit", "data.csv", *QUICK, "--out", "run")
    before = snapshot("run/checkpoint")

    def full(tensors, path):
        path.write_bytes(b"half")
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("partiallabel.support.array_files.save_file", full)
        assert (
            "No space left"
            in cli("fit", "data.csv", *QUICK, "--out", "run", "--resume", status=1).err
        )
    assert snapshot("run/checkpoint") == before
    cli("fit", "data.csv", *QUICK, "--out", "run", "--resume")


def test_a_loss_that_stops_being_finite_keeps_the_last_good_checkpoint():
    table()
    put(
        "diverging.py",
        "from partiallabel.methods import CC\n"
        "class Late(CC):\n"
        "    def step(self, network, batch):\n"
        "        return super().step(network, batch) / float(batch.epoch < 2)\n",
    )
    flags = ["--method", "diverging:Late", "--set", "folds=1"]
    result = cli("fit", "data.csv", *flags, "--out", "run", status=1)
    assert "epoch 3" in result.err
    assert "learning_rate" in result.err
    assert all(t.isfinite().all() for t in load_file("run/checkpoint/main.safetensors").values())


def test_existing_folders_are_never_overwritten(run):
    before = snapshot(".")
    fit = ["fit", "data.csv", *QUICK, "--out"]
    refused(*fit, "run", says=["finished run"])
    refused(*fit, ".", "--resume", says=["other files"])
    refused(*fit, "data.csv", says=["is a file"])
    refused(*fit, "run", "--resume", "--seed", 1, says=["--seed 0, not 1"])
    refused(*fit, "run", "--resume", "--ignore", "a", says=["data or labels differ"])
    with locked(run):
        refused(*fit, "run", "--resume", says=["Another process"])
    assert "already finished" in cli(*fit, "run", "--resume").err
    assert snapshot(".") == before


@pytest.mark.parametrize(("rows", "size"), [(1, 8), (9, 8), (17, 8), (5, 1)])
def test_every_row_is_in_one_batch(rows, size):
    batches = Schedule(rows, 1, size, "sgd", 0.1, 0, 0).batches(0)
    assert sorted(np.concatenate(batches)) == list(range(rows))
    assert max(map(len, batches)) <= min(size, min(map(len, batches)) + 1)


TORCHRUN = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
TORCHRUN += [
    "--rdzv-backend",
    "c10d",
    "--rdzv-endpoint",
    "127.0.0.1:0",
    "--local-addr",
    "127.0.0.1",
]
LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo"}


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
@pytest.mark.parametrize("method", ["pico", "pico+"])
def test_two_processes_match_one(method, tiny_backbone):
    """91 rows in batches of 15 and 16 do not divide evenly. For pico, a rank is killed too."""
    table(rows=91)
    fit = ["fit", "data.csv", "--epochs", "6"]
    if method == "pico+":
        fit = [
            "fit",
            str(image_folder("photos", each=7)),
            "--encoder",
            str(tiny_backbone),
            "--epochs",
            "3",
        ]
    fit += ["--method", method, "--set", "folds=2", "--set", "optimizer=sgd", "--device", "cpu"]
    command, environment = (
        [*TORCHRUN, "-m", "partiallabel", *fit, "--out", "two", "--resume"],
        os.environ | LOOPBACK,
    )
    if method == "pico":
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL) as process:
            wait_for(process, "two/checkpoint/main.safetensors")
            psutil.Process(process.pid).children()[-1].kill()
        assert process.returncode != 0
    subprocess.run(command, env=environment, check=True, timeout=300)
    cli(*fit, "--out", "one")
    one, two = (load_file(f"{name}/checkpoint/main.safetensors") for name in ("one", "two"))
    for name in one.keys() - {"position", "checksum"}:
        torch.testing.assert_close(two[name], one[name], rtol=1e-3, atol=2e-4, msg=name)
    assert [r["label"] for r in read_rows("two/labels.csv")] == [
        r["label"] for r in read_rows("one/labels.csv")
    ]
    assert method != "pico" or record("two")["resumed_from_epoch"] > 0


ON_ITS_OWN_DATA = """
import os

from partiallabel.cli import main

os.chdir(os.environ["RANK"])
main()
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_processes_without_a_shared_folder_match_one_and_refuse_other_data():
    for rank, rows in (("0", 120), ("1", 121)):
        Path(rank).mkdir()
        table(f"{rank}/data.csv", rows)
    fit = ["fit", "data.csv", "--epochs", "4", "--device", "cpu", "--out", "run"]
    command, environment = [*TORCHRUN, put("own.py", ON_ITS_OWN_DATA), *fit], os.environ | LOOPBACK
    ended = subprocess.run(command, env=environment, capture_output=True, timeout=300, check=False)
    assert ended.returncode and b"rank 1 has other data" in ended.stderr
    for path in ("1/data.csv", "data.csv"):
        table(path, 120)
    subprocess.run(command, env=environment, check=True, timeout=300)
    cli(*fit)
    one, two = (pd.read_csv(f"{run}/labels.csv") for run in ("run", "0/run"))
    pd.testing.assert_frame_equal(two, one, atol=2e-3)
    assert not Path("1/run").exists()

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import (
    NAMES,
    QUICK,
    blobs,
    cli,
    image_folder,
    put,
    read_rows,
    record,
    refused,
    snapshot,
    table,
    write_rows,
)
from scipy.io import savemat
from scipy.sparse import csc_array


def test_fit_predict_and_evaluate():
    truth = table(rows=300)  # With 90, the bounds below are within the spread over seeds.
    cli("fit", "data.csv", "--out", "run", "--method", "pico", "--epochs", 10, "--set", "folds=2")
    rows, history = read_rows("run/labels.csv"), pd.read_csv("run/history.csv")
    assert [row["id"] for row in rows] == [f"r{i}" for i in range(300)]
    assert all(row["label"] in row["candidates"] for row in rows)
    assert (truth == [row["label"] for row in rows]).mean() > 0.9
    np.testing.assert_allclose(
        history.alignment + history.uniformity, history.contrastive, atol=1e-4
    )
    assert (history.r1 <= history.r2).all()
    assert history.mean_largest_target.iloc[-1] > history.mean_largest_target[0]
    Path("run").rename("moved")
    Path("data.csv").rename("new.csv")
    cli("predict", "moved", "new.csv", "--out", "p.csv")
    scores = json.loads(cli("evaluate", "moved", "new.csv", "--json").out)
    assert (
        scores["accuracy"] == (truth == [row["label"] for row in read_rows("p.csv")]).mean() > 0.9
    )
    assert scores["balanced_accuracy"] == pytest.approx(
        np.mean([scores["recall"][n] for n in NAMES])
    )


def test_columns_and_classes_are_matched_by_name(run):
    frame = pd.read_csv("data.csv")
    cli("predict", run, "data.csv", "--out", "p.csv")
    frame[frame.columns[::-1]].rename(columns=str.upper).assign(extra="x").to_csv(
        "new.csv", index=False
    )
    cli("predict", run, "new.csv", "--out", "q.csv")
    assert read_rows("p.csv") == read_rows("q.csv")
    frame[frame.truth == "oak"].assign(truth="OAK").to_csv("oak.csv", index=False)
    whole, part = (
        json.loads(cli("evaluate", run, name, "--json").out) for name in ("data.csv", "oak.csv")
    )
    assert part["accuracy"] == whole["recall"]["oak"] > 0.5
    frame.drop(columns="truth").to_csv("sets.csv", index=False)
    assert json.loads(cli("evaluate", run, "sets.csv", "--json").out)["accuracy"] is None
    frame.drop(columns="c").to_csv("less.csv", index=False)
    refused("predict", run, "less.csv", "--out", "p.csv", says=["less.csv", "'c'"])


def test_predict_and_evaluate_read_as_the_run_did():
    features, truth, _ = blobs(30)
    votes = [[f"r{i}", who, features[i, 0], NAMES[t]] for i, t in enumerate(truth) for who in "uv"]
    write_rows("votes.csv", [["plot", "worker", "x", "tree"], *votes])
    cli("fit", "votes.csv", "--id-column", "plot", "--label-column", "tree", "--out", "run", *QUICK)
    cli("predict", "run", "votes.csv", "--out", "p.csv")
    rows = read_rows("p.csv")
    assert [row["id"] for row in rows] == [f"r{i}" for i in range(30)]
    write_rows(
        "test.csv", [["x", "tree"], *([features[i, 0], r["label"]] for i, r in enumerate(rows))]
    )
    assert json.loads(cli("evaluate", "run", "test.csv", "--json").out)["accuracy"] == 1


def test_no_output_replaces_an_input(run):
    before = snapshot(".")
    for out in ("data.csv", "run/labels.csv", "run/model.safetensors"):
        says = ["belongs to the run" if "run/" in out else "replace an input"]
        refused("predict", run, "data.csv", "--out", out, says=says)
        refused("export", run, "--to", "label-studio", "--out", out, says=says)
    refused("export", run, "--to", "onnx", "--out", "run/run.onnx", says=["belongs to the run"])
    assert snapshot(".") == before


def test_predict_says_when_it_replaces_a_file(run):
    predict = ["predict", run, "data.csv", "--out", "p.csv"]
    assert [cli(*predict).out.split()[0] for _ in range(2)] == ["Wrote", "Replaced"]


def test_true_labels_change_nothing_in_a_fit():
    features, truth, sets = blobs()
    for name, target in (("a", truth), ("b", np.random.default_rng(0).permutation(truth))):
        arrays = {
            "data": features,
            "partial_target": csc_array(sets.T * 1.0),
            "target": np.eye(3)[target].T,
        }
        savemat(f"{name}.mat", arrays)
        cli("fit", f"{name}.mat", "--out", name, "--epochs", 8, "--set", "folds=2")
    for file in ("labels.csv", "model.safetensors", "run.json"):
        assert (
            Path("a", file).read_bytes().replace(b"a.mat", b"b.mat") == Path("b", file).read_bytes()
        )
    right, shuffled = (
        json.loads(cli("evaluate", "a", f"{n}.mat", "--json").out)["accuracy"] for n in "ab"
    )
    assert right > 0.9 > 0.6 > shuffled


@pytest.mark.parametrize(
    ("arguments", "says"),
    [
        (["absent.csv"], ["absent.csv", "does not exist"]),
        (["one.csv"], ["only one class"]),
        (["labels.csv"], ["no feature columns"]),
        (["data.csv", "--method", "pic"], ["'pic'", "pico"]),
        (["data.csv", "--method", "absent:Method"], ["Cannot import"]),
        (["data.csv", "--method", "pico", "--set", "temprature=1"], ["temprature", "temperature"]),
        (["data.csv", "--method", "pico", "--set", "key_momentum=2"], ["from 0 to 1"]),
        (["data.csv", "--set", "batch_size=big"], ["whole number"]),
        (["data.csv", "--epochs", "0"], ["epochs"]),
        (["data.csv", "--device", "cuda:99"], ["--device cpu"]),
        (["data.csv", "--encoder", "small-cnn"], ["does not suit"]),
        (["data.csv", "--labels", "data.csv", "--id-column", "key"], ["no such column"]),
        (["data.csv", "--group-column", "site"], ["no such column"]),
        (["data.csv", "--corrections", "labels.csv"], ["labels.csv, row 2", "not in the data"]),
    ],
)
def test_bad_input_is_refused_before_training(arguments, says):
    table()
    put("one.csv", "x,label\n1,a\n2,a\n")
    put("labels.csv", "id,label\np,a\nq,b\n")
    refused("fit", *arguments, "--out", "run", says=says)
    assert not Path("run/run.json").exists()


def test_every_unreadable_image_is_named_and_can_be_skipped():
    folder = image_folder("photos")
    put("photos/ash/empty.png", b"")
    put("photos/oak/cut.png", (folder / "oak/oak0.png").read_bytes()[:200])
    fit = ["fit", folder, "--out", "run", "--encoder", "small-cnn", "--epochs", 1]
    refused(*fit, says=["empty.png", "cut.png", "--skip-unreadable"])
    cli(*fit, "--skip-unreadable")
    cli("predict", "run", folder, "--out", "p.csv", "--skip-unreadable")
    cli("predict", "run", folder / "ash/ash0.png", "--out", "one.csv")
    assert read_rows("one.csv")[0]["label"] == read_rows("p.csv")[0]["label"]
    for name in ("run/labels.csv", "p.csv"):
        rows = read_rows(name)
        assert len(rows) == 26
        assert [row["id"] for row in rows if not row["label"]] == ["ash/empty.png", "oak/cut.png"]


def test_corrections_are_kept_as_given():
    table()
    put("fixes.csv", "id,label\nr0,oak\nr1,\n")
    cli("fit", "data.csv", "--out", "run", "--corrections", "fixes.csv", *QUICK)
    first, second = read_rows("run/labels.csv")[:2]
    assert (first["label"], first["confidence"], first["status"]) == ("oak", "1.0", "corrected")
    assert second["status"] != "corrected"


def test_an_unsure_prediction_falls_back_to_its_group():
    random = np.random.default_rng(0)
    rows = [[random.normal(5 * (i % 3 == 2), 0.1), NAMES[i % 3]] for i in range(120)]
    write_rows("data.csv", [["x", "label"], *rows])
    put("tree.csv", "parent,child\ntree,pale\npale,ash\npale,elm\ntree,oak\n")
    cli(
        "fit",
        "data.csv",
        "--taxonomy",
        "tree.csv",
        "--out",
        "run",
        *QUICK[:2],
        *QUICK[4:],
        "--epochs",
        15,
    )
    cli("predict", "run", put("new.csv", "x\n0\n5\n"), "--out", "p.csv", "--min-confidence", 0.8)
    assert [row["label"] for row in read_rows("p.csv")] == ["pale", "oak"]


def test_a_run_imports_its_encoder_only_when_named_again():
    table()
    put(
        "own_encoder.py",
        "from torch import nn\ndef make(shape):\n    return nn.Linear(shape[0], 8)\n",
    )
    cli("fit", "data.csv", "--out", "run", "--encoder", "own_encoder:make", *QUICK)
    del sys.modules["own_encoder"]
    refused("evaluate", "run", "data.csv", says=["own_encoder:make", "--encoder"])
    assert "own_encoder" not in sys.modules
    assert "Accuracy" in cli("evaluate", "run", "data.csv", "--encoder", "own_encoder:make").out
    assert record("run")["model"]["members"][0]["kind"] == "custom"


@pytest.mark.parametrize("arguments", [["--help"], ["inspect", "data.csv"]])
def test_light_commands_import_nothing_heavy(arguments):
    table()
    command = [sys.executable, "-X", "importtime", "-m", "partiallabel", *arguments]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    modules = {line.rpartition("|")[2].strip() for line in lines}
    assert "typer" in modules
    assert not modules & {"torch", "sklearn", "pandas"}

"""Each script in benchmarks/ runs on small generated data, laid out as docs/benchmarks.md says.

The scripts and the commands that they start run in this process, which saves importing torch.
"""

import json
import re
import sys
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import COMMAND, ROOT, blobs, cli, simulated_votes
from PIL import Image
from scipy.io import savemat

SCRIPTS = {path.stem: path for path in (ROOT / "benchmarks").glob("*.py")}
CIFAR = np.array("airplane automobile bird cat deer dog frog horse ship truck".split())


def write(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pd.DataFrame(columns).to_csv(path, index=False)


def cells(marks):
    return ["|".join(CIFAR[: len(row)][row]) for row in marks]


def write_votes(folder, rows):
    votes, truth = simulated_votes(rows, [1, 1, 1], [0.8] * 4)
    write(folder / "votes.csv", **votes)
    write(folder / "truth.csv", id=range(rows), label=truth)
    features = np.eye(3)[truth] + np.random.default_rng(0).normal(0, 0.3, (rows, 3))
    write(folder / "features.csv", id=range(rows), **dict(zip("abc", features.T, strict=True)))


def write_tags(data):
    random = np.random.default_rng(0)
    truth = (features := random.normal(size=(80, 3))) > 0
    ticks = truth.repeat(3, axis=0) ^ (random.random((240, 3)) < 0.1)
    votes = {"task": np.arange(240) // 3, "worker": np.arange(240) % 3, "label": cells(ticks)}
    write(data / "tags/ecg/votes.csv", **votes)
    for folder in ("tags/ecg", "tag-tables/birds"):
        write(data / folder / "truth.csv", id=range(80), label=cells(truth))
    np.savez(data / "tag-tables/birds/features.npz", x=features, id=np.arange(80))


def write_images(data):
    """Write ten classes of images, each of one colour, both as CIFAR-10 and as grocery photos."""
    random = np.random.default_rng(0)
    colours = random.integers(200, size=(10, 1, 1, 3))
    for split, rows in (("train", 40), ("test", 10)):
        labels = CIFAR[truth := np.arange(rows) % 10]
        pixels = (colours[truth] + random.integers(50, size=(rows, 32, 32, 3))).astype(np.uint8)
        ids = [f"{label}/{row}.png" for row, label in enumerate(labels)]
        for folder in ("cifar10-small", "grocery"):
            write(data / folder / f"{split}-truth.csv", id=ids, label=labels)
        np.savez(data / f"cifar10-small/{split}.npz", x=pixels, id=ids)
        for name, image in zip(ids, pixels, strict=True):
            (path := data / "grocery/photos" / split / name).parent.mkdir(
                parents=True, exist_ok=True
            )
            Image.fromarray(image).save(path)
        if split == "train":
            votes = {"vote_1": labels, "vote_2": labels, "vote_3": random.choice(CIFAR, rows)}
            write(data / "cifar10-small/train-votes.csv", id=ids, **votes)
            sets = (truth[:, None] == np.arange(10)) | (random.random((rows, 10)) < 0.1)
            write(data / "grocery/within-group.csv", id=ids, candidates=cells(sets))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("data")
    write_votes(folder / "music", 60)
    write_votes(folder / "crowd/dog", 200)
    write_votes(folder / "crowd/bird", 60)
    write_tags(folder)
    write_images(folder)
    features, truth, sets = blobs(60)
    arrays = {"data": features, "partial_target": 1.0 * sets.T, "target": np.eye(3)[truth].T}
    savemat(folder / "lost.mat", arrays)
    return folder


@pytest.fixture
def script(data, monkeypatch):
    """Return a function that imports a script, with `--data` and these arguments on its line."""

    def timed(*arguments, environment=None):
        assert list(arguments[: len(COMMAND)]) == COMMAND
        cli(*arguments[len(COMMAND) :])
        return 1.0, 1.0

    def load(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, "--data", str(data), *map(str, arguments)])
        common = import_module("common")
        common.command, common.timed = lambda *arguments: (cli(*arguments).out, 1.0), timed
        return import_module(name)

    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    yield load
    for name in SCRIPTS:
        sys.modules.pop(name, None)


@pytest.fixture
def backbone(tiny_backbone, monkeypatch):
    """Put a tiny model in the place of the pretrained ones."""
    monkeypatch.setattr("partiallabel.encoders.hub.hub_name", lambda _: str(tiny_backbone))


def results(path):
    return json.loads(Path(path).read_text())


@pytest.mark.parametrize("name", sorted(SCRIPTS))
def test_the_manual_lists_the_script_and_this_file_runs_it(name):
    assert f"`{name}.py`" in (ROOT / "docs" / "benchmarks.md").read_text("utf-8")
    # tests/report/test_review_at_pace.py runs review_page.py.
    if "__main__" in SCRIPTS[name].read_text("utf-8") and name != "review_page":
        assert re.search(rf'script\(\s*"{name}"', Path(__file__).read_text("utf-8"))


def test_sets(script):
    script("sets", "lost", "--methods", "mixture", "--out", ".").main()
    assert results("sets-lost-mixture-0.json")["test"] > 80


def test_votes(script):
    votes = script("votes", "music", "--methods", "mixture", "--out", ".")
    votes.peers = lambda *_: {}  # crowd-kit and cleanlab are not among the tests' dependencies.
    votes.main()
    assert all(row["resolved %"] > 80 for row in results("music.json"))


def test_vote_kinds(script):
    kinds = script("vote_kinds", "annotators", "shares", "--out", ".")
    kinds.main()
    job = replace(kinds.varied_jobs(1)[0], rows=200, overlap=5, signal=3)
    assert kinds.alone({"random": kinds.simulated(*job.run(seed=0))})[0]["resolve"] > 80
    assert results("kinds-shares.json")[0]["resolve"] > 80


def test_resolve_speed(script):
    script("resolve_speed", "shapes", "--votes", 3000, "--out", ".").main()
    assert [row["annotators"] for row in results("resolve-shapes.json")] == [3, 3, 100, 20]


def test_quick(script):
    quick = script("quick", "lost", "--release", ROOT / "src", "--out", ".")
    quick.FITS["lost"] = ([*quick.FITS["music"][0], "--method", "mixture"], 1)
    quick.main()
    assert [row["command"] for row in results("quick-lost.json")] == ["now", "release"]


def test_speed(script):
    speed = script("speed", "small-float32", "--out", ".")
    training = speed.training
    speed.training = lambda world, request, rows: training(world, request, 8)
    speed.best_loader = lambda *_: speed.DataLoader(speed.TwoViews(speed.pixels(8)), 8)
    speed.main()
    assert results("speed.json")[0]["time / floor"] > 0


def test_tags(script):
    script("tags", "gold", "--draws", 1, "--out", ".").main()
    assert results("gold.json")[0]["micro"] > 90


def test_tag_tables(script):
    flags = ["--only", "birds", "--folds", 1, "--method", "kernel", "--true-tags"]
    script("tag_tables", "tables", *flags, "--out", "tags.json").main()
    assert results("tags.json")[0]["test"] > 70


def test_photos(script, backbone):
    script("photos", "within-group", "--backbones", "--out", ".").main()
    assert [row["tested"] for row in results("photos.json")] == [10, 10]


def test_precision(script, backbone, capsys):
    script("precision").main()
    assert "8 bits cost" in capsys.readouterr().out


def test_fine_tuning(script, backbone):
    script("fine_tuning", "cifar10-small", "--method", "mixture", "--out", ".").main()
    assert [row["way"] for row in results("fine-tuning.json")] == ["frozen", "tuned"]


def test_int8_export(script, data, backbone):
    export = script("int8_export", "--work", ".")
    figures = export.measure("photos", *export.photos(data / "grocery/photos", 10), Path())
    assert figures["int8 MB"] > 0 and 0 <= figures["int8 accuracy"] <= 100


def test_serving(script):
    fixtures = ROOT / "tests" / "fixtures" / "v4"
    flags = ["--run", fixtures / "auto", "--rows", fixtures / "data.csv", "--memory", 100]
    script("serving", *flags, "--work", ".").main()
    assert results("serving-memory.json")


def test_report_claims(script):
    script("report_claims", "--sets", "crowd/bird", "--runs", "runs", "--out", ".").main()
    assert results("report-claims.json")


def test_tuning(script, data):
    flags = ["--methods", "cc", "--images", 30, "--epochs", 1, "--seeds", 1, "--device", "cpu"]
    tuning = script("tuning", data / "cifar10-small", *flags, "--out", ".")
    tuning.changes_for = lambda *_: [{"width": 8}]
    tuning.main()
    assert [row["run"] for row in results("cc.json")] == ["defaults", '{"width": 8}']


def test_long_runs(script, data):
    long_runs = script("long_runs", "--cifar", data / "cifar10-small", "--epochs", 1, "--out", ".")
    del long_runs.METHODS[3:]
    long_runs.main()
    assert pd.read_csv("long-runs.csv").pico.between(0, 100).tolist() == [True]


def test_pack(script, data, capsys):
    script("pack", data / "cifar10-small", "--out", "parts").main()
    assert "reads back as it was" in capsys.readouterr().out


def test_kills(script, backbone, capsys):
    """It makes only the unbroken run. tests/training/test_interruptions.py kills real ones."""
    script("kills", "--kills", 0).main()
    assert "0 kills" in capsys.readouterr().out


def test_hosts(script):
    """It lays out one host's files and fits there. Two hosts need root's network namespaces."""
    hosts = script("hosts", "--out", ".")
    hosts.furnish(Path("host"))
    cli("fit", "host/lost.mat", *hosts.CASES["pico"][1:], "--out", "run")
    assert len(pd.read_csv("run/labels.csv")) == 60 and len(pd.read_csv("host/votes.csv")) == 40


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_scale(script):
    scale = script("scale", "--out", ".")
    figures = scale.measure([*scale.vectors(Path(), 100, 3, "npy"), *scale.PICO, 1], Path())
    assert 0 < figures["own GB"] <= figures["peak GB"]

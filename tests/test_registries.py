"""A new method, column type or learner is one file and one line."""

import subprocess
import sys
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import torch
from helpers import QUICK, blobs, cli, put, read_rows, record, table

from partiallabel import PartialLabelClassifier, PartialLabelWarning, load, losses
from partiallabel.methods import CC, EM, REGISTRY, BaseMethod, PiCO, PiCOPlus


def test_a_new_method(monkeypatch):
    @dataclass
    class Cautious(BaseMethod):
        scale: float = 1.0

        contrastive: ClassVar = True

        def step(self, network, batch):
            return self.scale * losses.cc_loss(network(batch.view(0))[0], batch.candidates)

    monkeypatch.setitem(REGISTRY, "cautious", Cautious)
    table()
    cli("fit", "data.csv", *QUICK[2:], "--method", "cautious", "--set", "scale=2", "--out", "run")
    run = record("run")
    assert (run["method"], run["settings"]["scale"]) == ("cautious", 2)
    assert load("run").transform(pd.read_csv("data.csv")).shape[1] == 64


COLOURS = """
from dataclasses import dataclass

import numpy as np

from partiallabel.features.base import Featuriser


@dataclass
class Colours(Featuriser):
    @staticmethod
    def recognises(cells):
        return all(cell.startswith("#") for cell in cells)

    def encode(self, columns, extractor):
        return np.array([[*bytes.fromhex("".join(row).replace("#", ""))] for row in columns.values])

    def inputs(self):
        return [{"column": name, "holds": part} for name in self.names for part in "rgb"]
"""
CENTROIDS = """
from dataclasses import dataclass

import numpy as np

from partiallabel.learners.base import Learner, Predictor


@dataclass
class Centres(Predictor):
    centres: np.ndarray

    def logits(self, X):
        return X @ self.centres.T - (self.centres**2).sum(axis=1) / 2


class Centroids(Learner):
    predictor = Centres

    def fit(self, X, targets, weights):
        targets = targets * weights[:, None]
        return Centres(targets.T @ X / targets.sum(axis=0)[:, None])
"""


def test_a_new_column_type_and_a_new_learner(monkeypatch, tmp_path):
    from partiallabel.features import FEATURISERS
    from partiallabel.learners.registry import LEARNERS

    put("colours.py", COLOURS), put("centroids.py", CENTROIDS)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setitem(FEATURISERS, "colour", __import__("colours").Colours)
    monkeypatch.setitem(LEARNERS, "centroids", __import__("centroids").Centroids)
    _, truth, sets = blobs()
    shades = np.random.default_rng(0).integers(90, size=(90, 3)) + 150 * np.eye(3, dtype=int)[truth]
    paints = ["#" + bytes(shade.tolist()).hex() for shade in shades]
    cells = ["|".join(map(str, np.flatnonzero(own))) for own in sets]
    pd.DataFrame({"paint": paints, "candidates": cells}).to_csv("data.csv", index=False)
    cli("fit", "data.csv", "--method", "centroids", "--out", "run")
    assert record("run")["columns"]["paint"][0] == "colour"
    cli("predict", "run", put("new.csv", "paint\n#f00000\n#00f000\n#0000f0\n"), "--out", "p.csv")
    assert [row["label"] for row in read_rows("p.csv")] == ["0", "1", "2"]
    cli("export", "run", "--to", "onnx", "--out", "model.onnx")
    exported = onnxruntime.InferenceSession("model.onnx").run(None, {"input": shades.astype("f")})
    expected = load("run").predict_proba(pd.DataFrame({"paint": paints}))
    np.testing.assert_allclose(exported[0], expected, atol=1e-5)
    script = "import colours, centroids, sys; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


@pytest.mark.parametrize("command", ["inspect data.csv", "predict run data.csv --out p.csv"])
def test_a_table_is_read_and_predicted_without_torch(run, command):
    line = [sys.executable, "-X", "importtime", "-m", "partiallabel", *command.split()]
    imported = subprocess.run(line, capture_output=True, text=True, check=True).stderr
    assert " numpy\n" in imported and " torch\n" not in imported


def test_a_method_with_only_setup_and_step_keeps_its_optional_members():
    class Released:
        contrastive = True
        begun: ClassVar = []

        def setup(self, network, task):
            return None

        def step(self, network, batch):
            return losses.cc_loss(network(batch.view(0))[0], batch.candidates)

        def begin_epoch(self, epoch):
            self.begun.append(epoch)

        def end_epoch(self):
            return {"mine": 1.0}

    features, _, sets = blobs()
    model = PartialLabelClassifier(Released(), epochs=2, settings={"folds": 1}).fit(features, sets)
    assert (Released.begun, model.history_.mine.tolist()) == ([0, 1], [1, 1])
    assert model.transform(features).shape[1] == 64


def test_replay_is_asked_for_and_never_inherited():
    class Mine(CC):
        pass

    methods = [CC(), PiCO(), EM(mixup=0), EM(), PiCOPlus(), Mine()]
    assert [method.replayable for method in methods] == [True] * 3 + [False] * 3


def test_an_epoch_is_recorded_after_its_begin_epoch(monkeypatch):
    from partiallabel.training import loop

    events = []

    class Recorder:
        def __call__(self, work, rows, view, used):
            return work(rows, view)

        def renew(self, work):
            events.append(("record", work.args[0]))

    class Hooked(CC):
        def begin_epoch(self, epoch):
            events.append(("begin", epoch))

    real = loop.Trainer.__init__
    monkeypatch.setattr(loop, "Replay", lambda weights: Recorder())
    monkeypatch.setattr(loop.Trainer, "__init__", lambda *a, **k: real(*a, **k | {"replay": True}))
    features, _, sets = blobs()
    PartialLabelClassifier(Hooked(), epochs=2, settings={"folds": 1}).fit(features, sets)
    assert events == [("begin", 0), ("record", 0), ("begin", 1), ("record", 1)]


def test_warnings_reach_python():
    features, truth, _ = blobs()
    y = [[{"a"}, {"b", "c"}, {"d"}][t] for t in truth]
    with pytest.warns(PartialLabelWarning) as caught:
        PartialLabelClassifier("cc", epochs=2).fit(np.column_stack([features, truth]), y)
    said = " ".join(str(warning.message) for warning in caught)
    assert (said.count("alone predicts"), said.count("always appear together")) == (1, 1)


def test_only_an_error_of_memory_is_called_one(monkeypatch):
    assert "does not exist" in cli("inspect", "allocated.csv", status=2).err
    for error in (MemoryError(), torch.OutOfMemoryError("any words")):

        def fail(*arguments, error=error, **options):
            raise error

        monkeypatch.setattr("partiallabel.reading.reader.read_dataset", fail)
        assert "Memory ran out" in cli("inspect", "data.csv", status=1).err

"""An export can be given away: it holds no training row and no rare value."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from helpers import ROOT, blobs, cli, refused
from scipy.spatial.distance import cdist

from partiallabel import load

EXPORT = ["export", "run", "--to", "onnx", "--out", "model.onnx"]


def tensors():
    return [onnx.numpy_helper.to_array(t) for t in onnx.load("model.onnx").graph.initializer]


def nearest_stored(features):
    """The least distance from a standardised row to any vector in the graph."""
    rows = (features - features.mean(axis=0)) / features.std(axis=0)
    stored = [t for own in tensors() for t in (own, own.T) if t.shape[1:] == rows.shape[1:]]
    return cdist(rows, np.concatenate(stored)).min()


@pytest.mark.parametrize("method", ["auto", "kernel", "knn"])
def test_only_a_model_that_is_its_rows_holds_them_and_only_when_allowed(method):
    features, truth, _ = blobs(120)
    features = np.column_stack([features, np.random.default_rng(0).normal(size=(120, 6))])
    pd.DataFrame(features).add_prefix("f").assign(label=truth).to_csv("data.csv", index=False)
    cli("fit", "data.csv", "--method", method, "--epochs", 3, "--set", "folds=2", "--out", "run")
    if method == "knn":
        refused(*EXPORT, says=["--with-rows"])
        assert not Path("model.onnx").exists()
    cli(*EXPORT, *["--with-rows"] * (method == "knn"))
    assert (nearest_stored(features) < 0.5) == (method == "knn")
    session = onnxruntime.InferenceSession("model.onnx")
    expected = load("run").predict_proba(pd.DataFrame(features).add_prefix("f"))
    found = session.run(None, {"input": features.astype(np.float32)})[0]
    np.testing.assert_allclose(found, expected, atol=2e-4)


def test_what_one_row_has_is_in_no_file():
    features, truth, _ = blobs(60)
    table = pd.DataFrame({"a": features[:, 0], "ward": ["north", "south"] * 30, "label": truth})
    table.loc[7, ["ward", "dose"]] = "isolation", 8317.25
    table.assign(bonus=(table.index == 9) * 4711.0).to_csv("data.csv", index=False)
    cli("fit", "data.csv", "--method", "em", "--epochs", 1, "--out", "run")
    cli(*EXPORT, "--with-values")
    columns = json.loads(Path("model.json").read_text())["preprocessing"]["columns"]
    assert [column["level"] for column in columns if "level" in column] == ["north", "south"]
    values = np.concatenate([own.ravel() for own in tensors()])
    assert not np.isclose(values[:, None], [8317.25, 4711 / 60], rtol=0.01).any()


@pytest.mark.parametrize("kind", ["kernel", "categories/run"])
def test_an_old_run_with_rows_or_rare_values_is_exported_only_when_allowed(kind):
    shutil.copytree(ROOT / "tests/fixtures/v2" / kind, "old")
    load("old").save("run")
    refused(*EXPORT, says=["--with-rows"])
    assert "model.onnx" in cli(*EXPORT, "--with-rows").out

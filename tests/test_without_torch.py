"""Only training a network, or running a backbone, needs torch."""

import subprocess
import sys

import pytest
from helpers import cli, read_rows, record, table

# SciPy looks torch up in sys.modules, so an entry of None there would not do.
BLOCK_TORCH = """
import sys

class NoTorch:
    def find_spec(self, name, path=None, target=None):
        if name == "torch":
            raise ModuleNotFoundError("No module named 'torch'", name=name)

sys.meta_path.insert(0, NoTorch())
"""
COMMAND = "from partiallabel.cli import main; main()"
FROM_PYTHON = """
import numpy as np
from partiallabel import PartialLabelClassifier, load

truth = np.arange(90) % 3
X = 6 * np.eye(3)[truth] + np.random.default_rng(0).normal(size=(90, 3))
sets = [{k, (k + 1 + row % 2) % 3} for row, k in enumerate(truth.tolist())]
for method in ("trees", "kernel"):
    PartialLabelClassifier(method, random_state=0).fit(X, sets).save(method)
    assert (load(method).predict(X) == truth).mean() > 0.9
"""


def without_torch(script, *arguments):
    line = [sys.executable, "-c", BLOCK_TORCH + script, *arguments]
    return subprocess.run(line, capture_output=True, text=True, check=False)


def succeeds_without_torch(script, *arguments):
    ended = without_torch(script, *arguments)
    assert ended.returncode == 0, ended.stderr


def test_torch_is_really_blocked():
    assert "No module named 'torch'" in without_torch("import torch").stderr


def test_the_classifier_fits_saves_and_loads():
    succeeds_without_torch(FROM_PYTHON)


@pytest.mark.parametrize("method", ["trees", "kernel"])
def test_the_command_fits_and_reports(method, tmp_path):
    table()
    succeeds_without_torch(COMMAND, "fit", "data.csv", "--method", method, "--out", "run")
    assert record("run")["method"] == method
    assert (tmp_path / "run/report.html").stat().st_size > 1000


def test_a_default_fit_of_single_labels_does_not_import_torch():
    script = (
        "import sys, numpy as np, partiallabel\n"
        "X = np.random.default_rng(0).normal(size=(120, 3))\n"
        "model = partiallabel.PartialLabelClassifier(epochs=5).fit(X, X.argmax(axis=1))\n"
        "assert len(model.history_) and 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_fit_with_torch_tries_what_the_run_that_it_continues_left_out():
    table(rows=120)
    fit = ["fit", "data.csv", "--epochs", "20", "--set", "folds=2"]
    succeeds_without_torch(COMMAND, *fit, "--out", "light")
    cli(*fit, "--from", "light", "--out", "full")
    cli(*fit, "--out", "fresh")
    assert (record("light")["untried"], record("full")["untried"]) == (["pico"], [])
    assert record("full")["trials"] == record("fresh")["trials"]


def test_a_default_run_predicts_as_it_does_with_torch():
    table(rows=120)
    cli("fit", "data.csv", "--epochs", 20, "--set", "folds=2", "--out", "run")
    assert any(
        trial["chosen"] and trial["name"] in ("em", "pico") for trial in record("run")["trials"]
    )
    cli("predict", "run", "data.csv", "--out", "with.csv")
    succeeds_without_torch(
        COMMAND, "predict", "run", "data.csv", "--device", "cpu", "--out", "without.csv"
    )
    assert read_rows("with.csv") == read_rows("without.csv")
    succeeds_without_torch(
        "import pandas, partiallabel\n"
        "assert len(partiallabel.load('run').predict(pandas.read_csv('data.csv'))) == 120"
    )

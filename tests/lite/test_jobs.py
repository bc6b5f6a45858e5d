"""What partiallabel-lite does and refuses. `.ci/lite` runs this where only that is installed."""

import json
import pydoc
import re
import shutil
import subprocess
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from urllib.request import Request, urlopen

import numpy as np
import pandas as pd
import pytest
from helpers import (
    COMMAND,
    NAMES,
    ROOT,
    blobs,
    cli,
    image_folder,
    record,
    simulated_votes,
    snapshot,
    stop_after,
    table,
)
from typer.main import get_command

import partiallabel
from partiallabel import PartialLabelClassifier, PartialMultiLabelClassifier
from partiallabel.cli import app
from partiallabel.pipeline.plan import Shape, auto_plan, installed_plan
from partiallabel.support.install import has_torch

pytestmark = pytest.mark.skipif(has_torch(), reason="torch is installed; .ci/lite runs these")

FIXTURES = ROOT / "tests" / "fixtures"
REMEDY = 'pip install "partiallabel-lite[full]"'
FIT = ["fit", "data.csv", "--ignore", "truth"]


def accuracy(run, truth):
    return (pd.read_csv(f"{run}/labels.csv").label == truth).mean()


@contextmanager
def serving(*arguments):
    """Start a command that serves, and yield the address that it prints."""
    line = [*COMMAND, *arguments, "--port", "0"]
    with subprocess.Popen(line, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.search(r"http://[\d.:]+/", process.stdout.readline())[0]
        finally:
            process.terminate()


@pytest.mark.parametrize("command", get_command(app).commands)
def test_every_command_has_its_help(command):
    assert f"Usage: partiallabel {command}" in cli(command, "--help").out


def test_every_public_name_imports_and_is_documented():
    assert all(getattr(partiallabel, name) for name in dir(partiallabel))
    assert "PartialLabelClassifier" in pydoc.render_doc(partiallabel)


def test_the_demo_resolves_the_digits():
    assert float(re.search(r"Resolve them with a kernel +([\d.]+)%", cli("demo").out)[1]) > 90


@pytest.mark.parametrize("suffix", ["csv", "xlsx", "parquet"])
def test_votes_are_read_and_resolved(suffix):
    votes, truth = simulated_votes(100, [1, 1, 1], [0.9] * 5)
    write = {"csv": votes.to_csv, "xlsx": votes.to_excel, "parquet": votes.to_parquet}[suffix]
    write(f"votes.{suffix}", index=False)
    cli("inspect", f"votes.{suffix}")
    cli("resolve", f"votes.{suffix}", "--out", "run")
    assert accuracy("run", truth) > 0.95
    assert (partiallabel.resolve(votes).labels.label.astype(int) == truth).mean() > 0.95


def test_a_fit_names_the_networks_that_it_did_not_try_and_its_run_can_be_used():
    truth = table(rows=120)
    summary = cli(*FIT, "--out", "run").out
    stored = record("run")
    assert {"kernel", "trees"} <= {trial["name"] for trial in stored["trials"]}
    assert stored["untried"] == ["pico"]
    assert "did not try 'pico'" in summary and REMEDY in summary
    assert "without PyTorch" in Path("run/report.html").read_text("utf-8")
    assert accuracy("run", truth) > 0.9

    cli("predict", "run", "data.csv", "--out", "p.csv")
    assert (pd.read_csv("p.csv").label == truth).mean() > 0.9
    cli("evaluate", "run", "data.csv", "--label-column", "truth")
    cli("next", "run", "--budget", 5, "--out", "more.csv")
    for kind in ("onnx", "label-studio", "probabilities"):
        cli("export", "run", "--to", kind, "--out", f"export-{kind}.out")
    assert "already finished" in cli(*FIT, "--out", "run", "--resume").err
    cli("fit", "data.csv", "--from", "run", "--time-budget", 1, "--out", "next")
    assert record("next")["untried"] == stored["untried"]
    with serving("review", "run") as url, urlopen(url) as page:
        assert b"<html" in page.read()


@pytest.mark.parametrize("method", ["kernel", "knn", "sklearn.linear_model:LogisticRegression"])
def test_a_named_method_leaves_nothing_untried(method):
    truth = table()
    assert "PyTorch" not in cli(*FIT, "--method", method, "--out", "run").out
    assert record("run")["untried"] == [] and accuracy("run", truth) > 0.9


@pytest.mark.parametrize("rows", [15, 60, 150])
def test_the_classifier_fits_any_number_of_rows_and_warns_of_what_it_leaves_out(rows, recwarn):
    X, truth, sets = blobs(rows, q=0.2)
    PartialLabelClassifier(epochs=20, random_state=0).fit(X, sets).save("run")
    # With fewer than 100 rows, the full install does not try PiCO either.
    assert any("did not try 'pico'" in str(warning.message) for warning in recwarn) == (rows > 100)
    assert (partiallabel.load("run").predict(X) == truth).mean() > 0.85


@pytest.mark.parametrize("labels", ["plain", "sets", "votes", "tags"])
@pytest.mark.parametrize("classes", [2, 500])
@pytest.mark.parametrize(("rows", "features", "folds"), [(9, 2, 1), (10**5, 999, 3), (10**6, 9, 1)])
def test_data_of_any_shape_has_a_learner(rows, features, folds, classes, labels):
    shape = Shape(rows, features, classes, labels, folds=folds)
    plan, _ = installed_plan(auto_plan(shape))
    assert plan and all(trial.learner.name != "pico" for trial in plan)


def test_tags_are_fitted():
    X = np.random.default_rng(0).normal(size=(200, 3))
    classifier = PartialMultiLabelClassifier(random_state=0).fit(X, (X > 0).astype(int))
    assert (classifier.predict(X) == (X > 0)).mean() > 0.9


def test_sets_are_simulated():
    truth = table()
    cli("simulate", "data.csv", "--label-column", "truth", "--q", 0.3, "--out", "sets.csv")
    assert all(map(str.__contains__, pd.read_csv("sets.csv").candidates, truth))
    assert all(map(set.__contains__, partiallabel.simulate(truth, 0.3).sets, truth))


@pytest.mark.parametrize(
    ("folder", "run", "expected"),
    [
        ("v1/ensemble", "run", "predictions.csv"),
        ("v2/categories", "run", "predictions.csv"),
        *(("v2", name, f"{name}.csv") for name in ("auto", "kernel", "knn", "mixture")),
        *(("v3", name, f"{name}-predictions.csv") for name in ("auto", "trees")),
        *(("v4", name, f"{name}-predictions.csv") for name in ("auto", "tags", "questions")),
    ],
)
def test_a_run_of_the_full_install_predicts_as_it_did(folder, run, expected):
    shutil.copytree(FIXTURES / folder, ".", dirs_exist_ok=True)
    expected = pd.read_csv(expected)
    expected = expected.drop(columns=["set"], errors="ignore")
    cli("predict", run, "data.csv", "--out", "p.csv")
    pd.testing.assert_frame_equal(pd.read_csv("p.csv")[expected.columns], expected, atol=1e-4)


def test_a_run_with_networks_is_exported_and_continued():
    shutil.copytree(FIXTURES / "v4", ".", dirs_exist_ok=True)
    assert any(member["learner"] == "neural" for member in record("auto")["model"]["members"])
    cli("export", "auto", "--to", "onnx", "--out", "model.onnx")
    cli("fit", "data.csv", "--labels", "votes.csv", "--from", "auto", "--out", "next")
    assert record("next")["untried"] == []  # On votes, auto does not try PiCO.


def test_a_run_with_networks_is_served():
    shutil.copytree(FIXTURES / "v4", ".", dirs_exist_ok=True)
    body = json.dumps({"rows": json.loads(pd.read_csv("data.csv").to_json(orient="records"))})
    with serving("serve", "auto") as url:
        request = Request(f"{url}predict", body.encode(), {"Content-Type": "application/json"})
        with urlopen(request) as reply:
            labels = [row["label"] for row in json.load(reply)["predictions"]]
    assert labels == pd.read_csv("auto-predictions.csv").label.tolist()


def stops_with_one_line(*arguments):
    before = snapshot(".")
    [line] = [line for line in cli(*arguments, status=2).err.splitlines() if REMEDY in line]
    assert snapshot(".") == before
    return line


@pytest.mark.parametrize(
    "flags",
    [
        ["--method", "pico"],
        ["--method", "PRODEN", "--epochs", 3],
        ["--recipe", "paper"],
        ["--encoder", "collections:Counter"],
        ["--device", "cuda"],
        ["--text-column", "truth"],
        ["--text-column", "truth", "--method", "kernel"],
        ["--text-column", "truth", "--fine-tune"],
    ],
    ids=str,
)
def test_a_fit_that_needs_torch_stops(flags):
    table()
    stops_with_one_line("fit", "data.csv", *flags, "--out", "run")


def test_a_misspelt_method_is_shown_the_methods_at_hand():
    table()
    assert "'kernel'" in stops_with_one_line(*FIT, "--method", "kernl", "--out", "run")


def test_a_text_column_is_never_dropped_unless_the_user_says_so():
    truth = table()
    notes = [f"The tree number {row} stands by the old road to the mill." for row in range(90)]
    pd.read_csv("data.csv").assign(story=notes).to_csv("data.csv", index=False)
    assert json.loads(cli("inspect", "data.csv", "--json").out)["features"]["story"] == "text"
    line = stops_with_one_line(*FIT, "--out", "run")
    assert "'story'" in line and "--ignore" in line
    cli(*FIT, "--ignore", "story", "--out", "run")
    assert accuracy("run", truth) > 0.9


def test_the_other_commands_that_need_torch_stop():
    table()
    image_folder("photos", each=2)
    assert "1 image" in cli("inspect", "photos").out
    stops_with_one_line("fit", "photos", "--out", "run")
    stops_with_one_line("fit", "photos", "--encoder", "small-cnn", "--out", "run")
    stops_with_one_line("simulate", "data.csv", "--instance-dependent", "--out", "sets.csv")
    stops_with_one_line("reproduce", "table1", "--data", "photos", "--out", "results")


@pytest.mark.parametrize("folder", ["v1/text", "v2/frozen-images", "v2/pixels"])
def test_a_run_on_texts_or_images_gives_its_labels_but_does_not_predict(folder):
    shutil.copytree(FIXTURES / folder, ".", dirs_exist_ok=True)
    data = "data.csv" if Path("data.csv").exists() else "photos"
    stops_with_one_line("predict", "run", data, "--out", "p.csv")
    stops_with_one_line("evaluate", "run", data)
    stops_with_one_line("export", "run", "--to", "onnx", "--out", "model.onnx")
    stops_with_one_line("serve", "run", "--port", 0)
    cli("export", "run", "--to", "label-studio", "--out", "tasks.json")
    with pytest.raises(ImportError, match=re.escape(REMEDY)):
        partiallabel.load("run").predict(
            pd.read_csv(data) if data != "photos" else [*map(str, Path(data).rglob("*.png"))]
        )


def test_a_stopped_fit_resumes_to_the_same_labels(monkeypatch):
    table()
    stop_after(monkeypatch, 20, *FIT, "--epochs", 10, "--out", "run")
    for out in ("run", "whole"):
        cli(*FIT, "--epochs", 10, "--out", out, "--resume")
    assert record("run")["resumed_from_epoch"] > 0
    assert Path("run/labels.csv").read_bytes() == Path("whole/labels.csv").read_bytes()


@pytest.mark.parametrize(
    "job",
    [
        lambda: partiallabel.nn,
        lambda: import_module("partiallabel.losses"),
        lambda: import_module("partiallabel.methods.pico"),
        lambda: PartialLabelClassifier("pico").fit(*blobs()[::2]),
        lambda: PartialLabelClassifier().fit([f"This is {name}." for name in NAMES], NAMES),
        lambda: PartialLabelClassifier().fit(np.zeros((3, 8, 8, 3), np.uint8), NAMES),
        lambda: partiallabel.simulate(NAMES, 0.3, X=np.eye(3), instance_dependent=True),
    ],
)
def test_python_says_what_to_install(job):
    with pytest.raises(partiallabel.InputError, match=re.escape(REMEDY)):
        job()

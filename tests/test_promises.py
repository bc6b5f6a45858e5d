"""Programs keep working, and runs keep opening, from one release to the next."""

import inspect
import json
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, cli, read_rows
from typer.main import get_command

import partiallabel
from partiallabel import cli as command_line
from partiallabel.learners.registry import method_names
from partiallabel.reading.layouts import LAYOUTS
from partiallabel.support.settings import Settings

FIXTURES = ROOT / "tests" / "fixtures"
METHODS = {
    "PartialLabelClassifier": "fit predict predict_proba transform score save "
    "review_queue suspect_rows annotator_quality confusions class_counts predict_set "
    "unfamiliarity",
    "Labels": "sets counts",
    "PiCO": "loss forward",
    "Batch": "mixup",
    "Task": "uniform_targets",
}

# Made by the library alone, so their attributes are public and their constructors are not.
RECEIVED = {
    "Labels": "ids classes candidates",
    "Batch": "rows candidates epoch view rng gather metrics",
    "Task": "candidates rows classes epochs steps batch_size seed",
}


def arguments(function):
    parameters = inspect.signature(function).parameters.values()
    return " ".join(
        p.name
        + ("" if p.default is p.empty else f"={p.default!r}" if not callable(p.default) else "=")
        for p in parameters
    )


def public_surface():
    """Needs a copy of the fixture's run in ./run."""
    found = {}
    for module in (partiallabel, partiallabel.losses, partiallabel.methods, partiallabel.nn):
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            plain = isinstance(value, type) and (issubclass(value, Exception) or name == "Method")
            found[path] = "" if plain else arguments(value)
            if name in RECEIVED:
                has = {*found[path].replace("=", " ").split(), *dir(value)}
                found[path] = " ".join(each for each in RECEIVED[name].split() if each in has)
            for method in METHODS.get(name, "").split():
                if hasattr(value, method):
                    found[f"{path}.{method}"] = arguments(getattr(value, method))
    for name, command in get_command(command_line.app).commands.items():
        found[f"partiallabel {name}"] = " ".join(flag for p in command.params for flag in p.opts)
    found |= {
        "--method": " ".join(method_names()[1:]),
        "--layout": " ".join(LAYOUTS),
        "--set": " ".join(vars(Settings())),
    }
    partiallabel.load("run").save("again")
    cli("predict", "run", FIXTURES / "new.csv", "--out", "predictions.csv")
    written = [f"again/{name}.csv" for name in ("labels", "annotators", "confusions", "classes")]
    for path in (*written, "predictions.csv"):
        found[path.removeprefix("again/")] = " ".join(read_rows(path)[0])
    found["evaluate --json"] = " ".join(
        json.loads(cli("evaluate", "run", FIXTURES / "new.csv", "--json").out)
    )
    found["inspect --json"] = " ".join(
        json.loads(cli("inspect", FIXTURES / "new.csv", "--json").out)
    )
    return found


def with_sorted_flags(surface):
    """Arguments keep their order. That of a command's flags is only the layout of its help."""
    return {
        name: sorted(words.split(), key=lambda word: word if word.startswith("--") else "")
        for name, words in surface.items()
    }


def test_the_public_surface_is_the_listed_one():
    shutil.copytree(FIXTURES / "run-v1", "run")
    listed = json.loads((FIXTURES / "public.json").read_text())
    assert with_sorted_flags(public_surface()) == with_sorted_flags(listed)


def test_a_run_of_format_1_opens_and_predicts_as_it_did():
    shutil.copytree(FIXTURES / "run-v1", "run")
    cli("predict", "run", FIXTURES / "new.csv", "--min-confidence", 0.8, "--out", "p.csv")
    expected = pd.read_csv(FIXTURES / "predictions-v1.csv")
    pd.testing.assert_frame_equal(pd.read_csv("p.csv")[expected.columns], expected, atol=1e-5)
    model, rows = partiallabel.load("run"), pd.read_csv("run/labels.csv")
    assert model.labels_.tolist() == rows.label.tolist()
    queue = model.review_queue()
    np.testing.assert_allclose(queue.confidence, rows.confidence[queue.index], atol=1e-5)
    then = pd.read_csv("run/annotators.csv", index_col="annotator").accuracy
    now = model.annotator_quality().set_index("annotator").accuracy
    assert now.to_dict() == pytest.approx(then.to_dict(), abs=1e-5)

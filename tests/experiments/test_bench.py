"""`reproduce` as the bench of a researcher with their own data and method."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from helpers import NAMES, blobs, cli, image_folder, put, read_rows, refused, table, write_rows
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from partiallabel import PartialLabelClassifier
from partiallabel.errors import DivergenceError
from partiallabel.experiments.datasets import read_benchmarks
from partiallabel.experiments.recipes import PROPER_NAMES
from partiallabel.experiments.tuning import held_out_scores
from partiallabel.learners.neural import Neural
from partiallabel.learners.registry import method_names
from partiallabel.reading.options import Reading

QUICK = ["--epochs", 3, "--seeds", 1, "--out", "out"]
CC = ["--methods", "cc", *QUICK]


@pytest.fixture(autouse=True)
def _no_estimate(monkeypatch):
    monkeypatch.setattr("partiallabel.experiments.reproduce.estimate_seconds", lambda *_: 0.0)


def bench(*flags):
    return cli("reproduce", "claim", *flags)


def accuracies(stem="claim-pretrained"):
    return [float(row["accuracy"]) for row in read_rows(f"out/{stem}.csv")]


def test_a_table_and_arrays_of_the_same_rows_give_the_same_result():
    truth, features = table(), blobs()[0].round(4)
    np.savez("inside.npz", x=features, y=truth)
    np.save("bare.npy", features)
    write_rows("truth.csv", [["id", "label"], *enumerate(truth)])
    header = ["species", *"abcdef"]
    write_rows("named.csv", [header, *([t, *row] for t, row in zip(truth, features, strict=True))])
    results = []
    for data in (
        ["data.csv"],
        ["inside.npz"],
        ["bare.npy", "--truth", "truth.csv"],
        ["named.csv", "--label-column", "species"],
    ):
        assert "72 training and 18 test rows" in bench("--data", *data, *CC).out
        results += accuracies()
    assert len(set(results)) == 1
    assert results[0] > 0.8


def test_no_labels_of_the_file_become_features():
    truth = table()
    write_rows("truth.csv", [["id", "label"], *([f"r{i}", t] for i, t in enumerate(truth))])
    for reading in (Reading(), Reading(labels=Path("truth.csv"))):
        (data,) = read_benchmarks([Path("data.csv")], reading)
        assert list(data.train.examples.schema) == [*"abcdef"]


def test_a_folder_with_train_and_test_tables():
    Path("toy").mkdir()
    table("toy/train.csv")
    features, truth, _ = blobs(30, seed=1)
    rows = [[NAMES[t] if i else "", *features[i, ::-1]] for i, t in enumerate(truth)]
    write_rows("toy/test.csv", [["label", *"fedcba"], *rows])
    result = bench("--data", "toy", *CC)
    assert "toy: 90 training and 29 test rows" in result.out
    assert "1 rows have no true label" in result.err
    assert accuracies()[0] > 0.8


def test_a_group_stays_on_one_side():
    features, truth, _ = blobs()
    rows = [[f"p{i // 6}", *features[i], NAMES[t]] for i, t in enumerate(truth)]
    write_rows("data.csv", [["patient", *"abcdef", "label"], *rows])
    (data,) = read_benchmarks([Path("data.csv")], Reading(group_column="patient"))
    assert len(data.test.ids) == 18
    assert not set(data.train.groups) & set(data.test.groups)
    flags = ["--data", "data.csv", "--group-column", "patient", "--tune", 2]
    assert "72 training" in bench(*flags, *CC).out


def test_the_columns_beside_an_image_are_kept(tiny_backbone):
    files = sorted(image_folder("photos", each=10).rglob("*.png"))
    rows = [[file, 10 * (index % 3) + 0.5, NAMES[index % 3]] for index, file in enumerate(files)]
    write_rows("data.csv", [["image", "size", "label"], *rows])
    flags = ["--data", "data.csv", "--encoder", tiny_backbone]
    assert "24 training and 6 test rows" in bench(*flags, *CC).out
    refused("reproduce", "claim", *flags, *CC, "--budget", "cpu", says=["not images"])


def test_real_sets_in_a_table():
    truth = table()
    cli("reproduce", "real-world", "--data", "data.csv", *CC)
    (inside,) = accuracies("real-world")
    assert inside > 0.8
    rows = [list(row.values())[:-1] for row in read_rows("data.csv")]
    write_rows("sets.csv", [["id", *"abcdef", "candidates"], *rows])
    write_rows("truth.csv", [["id", "label"], *([f"r{i}", t] for i, t in enumerate(truth))])
    command = ["reproduce", "real-world", "--data", "sets.csv", *CC]
    refused(*command, says=["--truth"])
    cli(*command, "--truth", "truth.csv")
    assert accuracies("real-world") == [inside]
    # A true class that no set lists sorts first, and must not shift the other classes.
    put("truth.csv", Path("truth.csv").read_text().replace(f"r0,{truth[0]}", "r0,aardvark"))
    cli(*command, "--truth", "truth.csv")
    assert accuracies("real-world") == [pytest.approx(inside - 1 / 90)]
    refused(*command, "--q", 0.3, says=["table1"])


def test_any_rate_and_kind_of_sets():
    table()
    put("groups.csv", "parent,child\nlight,{}\nlight,{}\ndark,{}\n".format(*NAMES))

    def columns(*flags):
        bench("--data", "data.csv", *CC, *flags)
        return {
            row["data"]: float(row["resolved"]) for row in read_rows("out/claim-pretrained.csv")
        }

    resolved = columns("--q", 0, "--q", 1)
    assert resolved["data q=0"] == 1 > 0.8 > resolved["data q=1"]
    kinds = [f"--sets={kind}" for kind in ("instance-dependent", "within-group", "mostly-coarse")]
    assert list(columns(*kinds, "--q", 0.2, "--noise", 0.1, "--taxonomy", "groups.csv")) == [
        "data q=0.2 noise=0.1 instance-dependent",
        "data within-group q=0.2 noise=0.1",
        "data mostly-coarse noise=0.1",
    ]
    assert list(columns("--imbalance", 2)) == ["data q=0.5 imbalance=2"]
    command = ["reproduce", "claim", "--data", "data.csv", *CC]
    refused(*command, "--sets", "odd", says=["within-group"])
    refused(*command, "--sets", "within-group", says=["--taxonomy"])
    refused(*command, "--q", 1.5, says=["--q"])


def test_every_method_gets_the_same_tries_and_held_out_sets_choose():
    table(rows=150)
    flags = ["--data", "data.csv", "--methods", "cc,proden,knn", "--set", "batch_size=32", *QUICK]
    caption = bench(*flags, "--tune", 3).out
    assert "the same 3 tries" in caption
    assert "Not tuned: kNN." in caption
    tries = read_rows("out/claim-pretrained-tries.csv")
    assert [row["method"] for row in tries] == ["cc"] * 3 + ["proden"] * 3
    rates = [row["learning_rate"] for row in tries]
    assert rates[:3] == rates[3:]
    assert (len(set(rates)), rates[0]) == (3, "0.01")
    assert {row["batch_size"] for row in tries} == {"32"}
    best = max(tries[:3], key=lambda row: (float(row["covering_rate"]), float(row["likelihood"])))
    assert [row for row in tries[:3] if row["chosen"] == "True"] == [best]
    result = json.loads(next(Path("out/cells").glob("*-cc-*.json")).read_text())
    assert result["settings"]["learning_rate"] == pytest.approx(float(best["learning_rate"]))
    assert "0 cells to run" in bench(*flags, "--tune", 3).err
    refused("reproduce", "claim", *flags, "--tune", 2, "--set", "holdout=0", says=["holdout"])


def test_a_try_that_diverges_is_spent(monkeypatch):
    table()
    train = Neural.train

    def diverging(self, problem, *rest):
        if problem.settings.learning_rate == 0.01:
            raise DivergenceError("The loss stopped being finite.")
        return train(self, problem, *rest)

    monkeypatch.setattr(Neural, "train", diverging)
    bench("--data", "data.csv", *CC, "--tune", 2)
    tries = read_rows("out/claim-pretrained-tries.csv")
    assert [(row["covering_rate"] == "", row["chosen"]) for row in tries] == [
        (True, "False"),
        (False, "True"),
    ]


def test_held_out_scores_are_their_equations():
    chances = np.array([[0.5, 0.3, 0.2], [0.1, 0.2, 0.7]])
    scores = held_out_scores(np.log(chances) + 3, np.array([[1, 0, 1], [1, 1, 0]], bool))
    assert scores == pytest.approx({"covering_rate": 0.5, "likelihood": np.log([0.7, 0.3]).mean()})


def curves():
    (folder,) = {path.parent for path in Path("out/tensorboard").rglob("events*")}
    events = EventAccumulator(str(folder)).Reload().Scalars("loss")
    return [event.step for event in events], [event.value for event in events]


def test_epochs_reach_tensorboard_and_a_callback():
    table()
    put("listener.py", "EPOCHS = []\nhear = EPOCHS.append\n")
    bench("--data", "data.csv", *CC, "--tensorboard", "--callback", "listener:hear")
    epochs = sys.modules.pop("listener").EPOCHS
    assert [(e["method"], e["data"], e["seed"], e["epoch"]) for e in epochs] == [
        ("cc", "data q=0.5", 0, epoch) for epoch in (1, 2, 3)
    ]
    assert curves() == ([1, 2, 3], pytest.approx([epoch["loss"] for epoch in epochs]))
    refused("reproduce", "claim", "--data", "data.csv", *CC, "--callback", "x", says=["MODULE:"])


def test_tensorboard_can_be_asked_for_afterwards(monkeypatch):
    table()
    bench("--data", "data.csv", *CC)
    assert "0 cells to run" in bench("--data", "data.csv", *CC, "--tensorboard").err
    assert curves()[0] == [1, 2, 3]
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    command = ["reproduce", "claim", "--data", "data.csv", *CC, "--tensorboard"]
    refused(*command, says=['pip install "partiallabel[tensorboard]"'])


def test_latex_has_proper_names_throughout():
    table()
    put("new_method.py", "from partiallabel.methods import CC\nclass NewPLL(CC):\n    pass\n")
    bench("--data", "data.csv", "--methods", "pico(queue_size=0),proden,new_method:NewPLL", *QUICK)
    latex = Path("out/claim-pretrained.tex").read_text()
    for name in (r"PiCO (queue\_size=0) &", "PRODEN &", "NewPLL &"):
        assert f"\n{name}" in latex
    assert not any(name in latex for name in ("pico", "proden", "new\\_method"))
    assert set(method_names()) <= set(PROPER_NAMES)


def test_the_classifier_calls_back_after_each_epoch():
    features, _, sets = blobs()
    epochs = []
    classifier = PartialLabelClassifier("cc", epochs=3, settings={"folds": 2}, random_state=0)
    classifier.fit(features, sets, callback=epochs.append)
    assert [figures["epoch"] for figures in epochs] == [1, 2, 3]
    assert epochs[0]["loss"] > epochs[-1]["loss"]


def test_tags_are_refused():
    table()
    refused("reproduce", "claim", "--data", "data.csv", *CC, "--tags", says=["one class a row"])

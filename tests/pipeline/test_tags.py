"""Fits with any number of tags a row, through the command and through Python."""

import json
import os
import pickle
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import COMMAND, cli, picture, read_rows, record, refused, stop_after, tiny_bert
from sklearn.base import clone
from sklearn.datasets import make_multilabel_classification
from sklearn.metrics import f1_score
from sklearn.model_selection import GridSearchCV

from partiallabel import InputError, PartialMultiLabelClassifier, load

TAGS = np.array(["bird", "car", "dog"])
KERNEL = ["--method", "kernel", "--set", "landmarks=50", "--set", "folds=3"]
FIT = ["fit", "data.csv", "--tags", "--label-column", "candidates"]


def tagged(rows=300, false_rate=0.35, seed=0):
    """Features, candidates and true tags. A tag shifts its own two features."""
    random = np.random.default_rng(seed)
    truth = random.random((rows, 3)) < [0.4, 0.3, 0.2]
    X = truth.repeat(2, axis=1) + 0.35 * random.normal(size=(rows, 6))
    return X, truth | (random.random(truth.shape) < false_rate), truth


def cells(matrix):
    return ["|".join(TAGS[row]) for row in matrix]


def write(path="data.csv", **options):
    X, candidates, truth = tagged(**options)
    frame = pd.DataFrame(X.round(4), columns=[*"abcdef"]).assign(candidates=cells(candidates))
    frame.rename("r{}".format).to_csv(path, index_label="id")
    return truth


def write_tags(path, truth, rows):
    labels = pd.Series(cells(truth), name="label").rename("r{}".format)
    labels.iloc[rows].to_csv(path, index_label="id")


def micro_f1(path, truth):
    given = [[tag in row["label"].split("|") for tag in TAGS] for row in read_rows(path)]
    return f1_score(truth, given, average="micro")


def quick(**parameters):
    settings = {"landmarks": 50, "folds": 3}
    return PartialMultiLabelClassifier("kernel", settings=settings, random_state=0, **parameters)


@pytest.mark.parametrize("method", ["auto", "kernel", "trees", "em"])
def test_candidate_tags_are_resolved_predicted_and_exported(method):
    import onnxruntime

    truth, new_truth = write(), write("new.csv", seed=1)
    cli(*FIT, "--method", method, "--epochs", 30, "--set", "folds=3", "--out", "run")
    assert micro_f1("run/labels.csv", truth) > 0.92  # The candidates have 0.71.
    cli("predict", "run", "new.csv", "--out", "out.csv")
    assert micro_f1("out.csv", new_truth) > 0.88
    predicted = pd.read_csv("out.csv", keep_default_na=False)
    probabilities = predicted[[f"probability_{tag}" for tag in TAGS]].to_numpy()
    assert probabilities.mean(axis=0) == pytest.approx(new_truth.mean(axis=0), abs=0.06)

    cli("export", "run", "--to", "onnx", "--out", "model.onnx")
    X = pd.read_csv("new.csv")[[*"abcdef"]].to_numpy()
    description = json.loads(Path("model.json").read_text())
    inputs = {"input": X.astype(description["input"]["type"])}
    exported = onnxruntime.InferenceSession("model.onnx").run(None, inputs)[0]
    assert exported == pytest.approx(probabilities, abs=1e-3)
    assert cells(exported >= description["thresholds"]) == predicted["label"].tolist()
    assert {"", "bird|car"} <= set(predicted["label"])


def test_clean_tags_are_kept():
    X, candidates, truth = tagged(false_rate=0)
    assert f1_score(truth, quick().fit(X, candidates).labels_, average="micro") > 0.99


@pytest.mark.parametrize("order", [1, -1], ids=["weak features", "useless features"])
def test_features_that_cannot_show_wrong_tags_drop_none(order):
    X, truth = make_multilabel_classification(600, length=3, random_state=0)
    classifier = PartialMultiLabelClassifier("kernel", random_state=0).fit(X[::order], truth)
    assert (classifier.labels_ == truth).all()


def test_the_false_rates_are_found_with_one_small_fold_of_many_rows(monkeypatch):
    monkeypatch.setattr("partiallabel.pipeline.search._PILOT_ROWS", 300)
    X, candidates, truth = tagged(6000, false_rate=0.6)
    settings = {"landmarks": 50, "folds": 1, "holdout": 0.05}
    classifier = quick().set_params(settings=settings).fit(X, candidates)
    assert classifier.score(X, truth) > 0.9


def test_the_threshold_is_stored_and_evaluate_scores_the_model():
    write_tags("truth.csv", write(), slice(None))
    cli(*FIT, *KERNEL, "--threshold", 0.9, "--out", "run")
    cli("predict", "run", "data.csv", "--out", "out.csv")
    predicted = pd.read_csv("out.csv", keep_default_na=False)
    assert cells(predicted.filter(like="probability_").to_numpy() >= 0.9) == [*predicted["label"]]
    assert load("run").get_params()["threshold"] == 0.9
    scores = json.loads(cli("evaluate", "run", "data.csv", "--labels", "truth.csv", "--json").out)
    assert scores["micro_f1"] == pytest.approx(micro_f1("out.csv", tagged()[2]))
    cli("predict", "run", "data.csv", "--threshold", 0.2, "--out", "more.csv")
    more = [row["label"] for row in read_rows("more.csv")]
    assert more == cells(predicted.filter(like="probability_").to_numpy() >= 0.2)
    for flag in ("--coverage", "--min-confidence"):
        refused("predict", "run", "data.csv", flag, 0.9, "--out", "no.csv", says=[flag, "has tags"])


@pytest.mark.parametrize(
    "flags",
    [
        ["--method", "pico"],
        ["--method", "knn"],
        ["--balance"],
        ["--recipe", "paper"],
        ["--fine-tune"],
    ],
)
def test_what_needs_one_class_is_refused_and_leaves_no_run(flags):
    write(rows=30)
    refused(
        *FIT, *flags, "--out", "run", says=[flags[-1] if "--method" in flags else flags[0], "tags"]
    )
    assert not Path("run/run.json").exists()


def test_gold_measures_the_classifier_and_from_keeps_the_corrections():
    truth = write()
    write_tags("gold.csv", truth, slice(50))
    network = ["--method", "em", "--epochs", 20, "--set", "folds=2"]
    cli(*FIT, *network, "--gold", "gold.csv", "--out", "first")
    measured = record("first")["measured"]["classifier"]
    assert (measured["rows"], measured["low"] < 0.93 < measured["high"]) == (50, True)
    Path("corrections.csv").write_text("id,label\nr100,bird|car|dog\nr101,\n")
    cli("fit", "data.csv", "--from", "first", "--corrections", "corrections.csv", "--out", "second")
    labels = [row["label"] for row in read_rows("second/labels.csv")]
    assert labels[100:102] == ["bird|car|dog", ""]
    assert labels[:50] == cells(truth[:50])
    assert micro_f1("second/labels.csv", truth) > 0.9


def test_features_improve_on_votes_and_label_the_rows_without_any():
    X, _, truth = tagged(400)
    random = np.random.default_rng(1)
    ticks = [random.random(truth.shape) < np.where(truth, 0.65, 0.08) for _ in range(3)]
    votes = pd.DataFrame(
        [
            (task, f"w{w}", cell)
            for w, t in enumerate(ticks)
            for task, cell in enumerate(cells(t)[:300])
        ],
        columns=["task", "worker", "label"],
    )
    classifier = quick().fit(pd.DataFrame(X), votes)
    assert f1_score(truth[:300], (sum(ticks) > 1)[:300], average="micro") < 0.85
    for rows, least in ((slice(300), 0.92), (slice(300, None), 0.88)):
        assert f1_score(truth[rows], classifier.labels_[rows], average="micro") > least
    assert len(classifier.annotator_quality()) == 3


@pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")
def test_a_killed_fit_resumes_to_the_same_labels(monkeypatch):
    write(rows=150)
    fit = [*FIT, "--epochs", "100", "--set", "folds=2"]
    cli(*fit, "--out", "whole")
    with subprocess.Popen([*COMMAND, *fit, "--out", "run"], stderr=subprocess.DEVNULL) as process:
        while not any(Path().glob("run/checkpoint/*.safetensors")):
            assert process.poll() is None
            time.sleep(0.002)
        process.kill()
    assert not record("run")["finished"]
    stop_after(monkeypatch, 20, *fit, "--out", "stopped")
    for run in ("run", "stopped"):
        cli(*fit, "--out", run, "--resume")
        assert record(run)["resumed_from_epoch"] > 0
        assert read_rows(f"{run}/labels.csv") == read_rows("whole/labels.csv")


def test_texts_and_images(tiny_backbone):
    random, truth = np.random.default_rng(0), tagged(60)[2]
    texts = [" ".join([*TAGS[row], "cat"]) for row in truth]
    encoder = str(tiny_bert(Path("bert"), ["bird", "car"]))
    images = [
        np.maximum.reduce([np.asarray(picture(k, random)) * row[k] for k in range(3)])
        for row in truth
    ]
    for X, name in ((texts, encoder), (images, str(tiny_backbone))):
        classifier = quick(encoder=name).fit(X, truth)
        assert classifier.score(X, truth) > 0.9


def test_sets_and_matrices_give_the_same_classifier():
    X, candidates, truth = tagged()
    from_sets = quick().fit(X, [set(TAGS[row].tolist()) for row in candidates])
    from_matrix = clone(from_sets).fit(X, candidates.astype(int))
    assert (from_sets.classes_.tolist(), from_matrix.classes_.tolist()) == ([*TAGS], [0, 1, 2])
    predicted, probabilities = from_sets.predict(X), from_sets.predict_proba(X)
    assert predicted.dtype.kind == "i"
    assert (predicted == (probabilities >= from_sets.thresholds_)).all()
    assert (from_sets.predict(X, threshold=0.9) == (probabilities >= 0.9)).all()
    assert (from_sets.predict(X[:1]) == predicted[:1]).all()
    from_sets.save("run")
    for other in (from_matrix, pickle.loads(pickle.dumps(from_sets)), load("run")):
        assert other.predict_proba(X) == pytest.approx(probabilities, abs=1e-6)
        assert (other.labels_ == from_sets.labels_).all()

    weights = np.random.default_rng(0).random(len(X))
    expected = f1_score(truth, predicted, average="micro", sample_weight=weights)
    assert from_matrix.score(X, truth, weights) == pytest.approx(expected)
    with_unknown = [{*TAGS[row].tolist(), "siren"} for row in truth]
    padded = np.c_[truth, np.ones(len(X))], np.c_[predicted, np.zeros(len(X))]
    assert from_sets.score(X, with_unknown) == pytest.approx(f1_score(*padded, average="micro"))


def test_scikit_learn_searches_over_it():
    X, _, truth = tagged(120)
    search = GridSearchCV(quick(), {"threshold": [0.5, 0.9999]}, scoring="f1_micro", cv=2)
    assert search.fit(X, truth.astype(int)).best_params_ == {"threshold": 0.5}


def test_weights_decide_between_rows_that_contradict_each_other():
    X, _, truth = tagged(200)
    weights = np.repeat([1, 0.02, 0], [200, 100, 100])
    classifier = quick().fit(np.r_[X, X + 0.01], np.r_[truth, ~truth], sample_weight=weights)
    assert classifier.score(X, truth) > 0.9


@pytest.mark.parametrize(("rows", "tags"), [(4, 3), (40, 1), (30, 12)])
def test_few_rows_one_tag_and_tags_that_no_row_has(rows, tags):
    X, _, truth = tagged(rows, seed=3)
    Y = np.pad(truth, ((0, 0), (0, 9)))[:, :tags].astype(int)
    classifier = PartialMultiLabelClassifier(epochs=10, random_state=0).fit(X, Y)
    assert classifier.classes_.tolist() == [*range(tags)]
    assert classifier.predict(X).shape == Y.shape
    assert not classifier.predict(X)[:, 3:].any()
    assert f1_score(Y, classifier.labels_, average="micro") > 0.9
    with pytest.raises(InputError, match="tag"):
        classifier.fit(X, Y * 0)


def test_a_column_that_repeats_a_tag_is_named():
    write(rows=120)
    frame = pd.read_csv("data.csv", keep_default_na=False)
    frame.assign(seen=frame["candidates"].str.contains("car") * 1).to_csv("data.csv", index=False)
    assert "'seen' alone predicts the tag 'car'" in cli(*FIT, *KERNEL, "--out", "run").err

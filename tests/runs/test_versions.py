"""Runs of earlier formats open whole, and damaged ones are refused."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, ROOT, cli, put, record, refused, snapshot

from partiallabel import load
from partiallabel.encoders.backbones import ENGLISH_BACKBONE, THUMBNAIL_BACKBONE
from partiallabel.experiments.datasets import read_parts
from partiallabel.runs.outcomes import read_outcome
from partiallabel.runs.record import FORMAT_VERSION
from partiallabel.runs.run import RunFolder

V1, V2, V3, V4 = (ROOT / "tests" / "fixtures" / name for name in ("v1", "v2", "v3", "v4"))


def files(folder):
    return {path.relative_to(folder).as_posix(): data for path, data in snapshot(folder).items()}


@pytest.mark.parametrize("kind", ["ensemble", "text", "frozen-images", "small-cnn"])
def test_version_1_opens_whole_predicts_as_it_did_and_saves_without_loss(kind, hub):
    shutil.copytree(V1 / kind, ".", dirs_exist_ok=True)
    if backbone := record("run")["model"]["preprocessing"]["backbone"]:
        hub(backbone["name"])
    before, data = files("run"), "data.csv" if Path("data.csv").exists() else "photos"
    load("run").save("elsewhere/copy")
    assert record("elsewhere/copy")["format_version"] == FORMAT_VERSION
    expected, labels = pd.read_csv("predictions.csv"), pd.read_csv("run/labels.csv")
    for run in ("run", "elsewhere/copy"):
        cli("predict", run, data, "--skip-unreadable", "--out", "p.csv")
        pd.testing.assert_frame_equal(pd.read_csv("p.csv")[expected.columns], expected, atol=1e-4)
        cli("export", run, "--to", "label-studio", "--out", "tasks.json")  # It finds its data.
        assert load(run).labels_.tolist() == labels.label.dropna().tolist()
        assert len(load(run).history_) == record("run")["settings"]["epochs"]
    again = pd.read_csv("elsewhere/copy/labels.csv")[labels.columns]
    pd.testing.assert_frame_equal(again.drop(columns="majority"), labels.drop(columns="majority"))
    copied = files("elsewhere/copy")
    assert before.keys() <= copied.keys()
    assert all(copied[name] == before[name] for name in ("report.html", "history.csv"))
    assert files("run") == before


def test_a_finished_version_1_run_is_known_to_resume():
    shutil.copytree(V1 / "ensemble", ".", dirs_exist_ok=True)
    flags = ["--labels", "votes.csv", "--corrections", "fixes.csv", "--epochs", 8, "--balance"]
    flags += ["--set", "folds=2", "--set", "hidden=8", "--out", "run", "--resume"]
    assert "already finished" in cli("fit", "data.csv", *flags).err
    assert load("run").annotator_quality().annotator.tolist() == ["w3", "w2", "w1"]


def test_an_unfinished_version_1_run_starts_again():
    shutil.copytree(V1 / "unfinished", ".", dirs_exist_ok=True)
    refused("predict", "run", "data.csv", "--out", "p.csv", says=["--resume"])
    fit = ["fit", "data.csv", "--method", "proden", "--set", "hidden=4", "--resume"]
    fit += ["--epochs", record("run")["request"]["epochs"], "--set", "folds=2"]
    assert "starts again" in cli(*fit, "--out", "run").err
    cli(*fit, "--out", "whole")
    assert files("run")["labels.csv"] == files("whole")["labels.csv"]


def test_a_run_keeps_its_label_model_and_beliefs_and_a_copy_loses_nothing(run):
    put("run/corrections.csv", "id,label\nr0,oak\n")
    load(run).save("copy")
    assert files("copy") == files(run)
    outcome = RunFolder(run).whole().outcome
    assert outcome.beliefs.logits.shape == (90, 3)
    assert outcome.label_model.prior.sum() == pytest.approx(1)
    from partiallabel.inference.infer import infer

    again = infer(outcome.resolution.labels, outcome.beliefs).distributions()
    np.testing.assert_allclose(again, outcome.resolution.distributions, atol=1e-5)


def columns_of(model):
    return (
        model["features"]["number"]["names"]
        if "features" in model
        else model["preprocessing"]["schema"]
    )


DAMAGE = {
    "no model": lambda r: r.pop("model"),
    "no request": lambda r: r.pop("request"),
    "a class removed": lambda r: r["classes"].pop(),
    "a class repeated": lambda r: r["classes"].__setitem__(0, r["classes"][1]),
    "no networks": lambda r: r["model"].get("members", r["model"].get("networks")).clear(),
    "a calibrator of text": lambda r: r["model"]["calibrator"].update(scale="big"),
    "no columns": lambda r: columns_of(r["model"]).clear(),
    "a column removed": lambda r: columns_of(r["model"]).pop("a" if r["format_version"] < 3 else 0),
    "a version of text": lambda r: r.update(format_version="two"),
    "data without a path": lambda r: r["data"].pop("path"),
}


@pytest.mark.parametrize("version", [1, 3])
@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_record_gets_a_message(run, damage, version):
    if version == 1:
        shutil.rmtree(run)
        shutil.copytree(V1 / "ensemble" / "run", run)
    stored = record(run)
    DAMAGE[damage](stored)
    put("run/run.json", json.dumps(stored))
    refused("predict", run, "data.csv", "--out", "p.csv", says=["run.json", "damaged"])


@pytest.mark.parametrize("name", ["model", "rows", "inference"])
def test_the_files_of_another_run_are_refused(run, name):
    cli("fit", "data.csv", *QUICK, "--seed", 1, "--out", "other")
    shutil.copy(f"other/{name}.safetensors", run)
    with pytest.raises(ValueError, match=f"{name}.safetensors .* another run"):
        load(run)


@pytest.mark.parametrize("name", ["auto", "kernel", "knn", "mixture"])
def test_version_2_predicts_as_it_did(name):
    shutil.copytree(V2, ".", dirs_exist_ok=True)
    load(name).save("copy")
    expected = pd.read_csv(f"{name}.csv")
    for run in (name, "copy"):
        cli("predict", run, "data.csv", "--coverage", 0.9, "--out", "p.csv")
        pd.testing.assert_frame_equal(pd.read_csv("p.csv")[expected.columns], expected, atol=1e-4)
        assert load(run).labels_.tolist() == pd.read_csv(f"{name}/labels.csv").label.tolist()


@pytest.mark.parametrize("kind", ["categories", "text", "frozen-images", "pixels"])
def test_version_2_opens_whole_and_predicts_as_it_did_on_every_kind_of_example(kind, hub):
    shutil.copytree(V2 / kind, ".", dirs_exist_ok=True)
    if backbone := record("run")["model"]["preprocessing"].get("backbone"):
        hub(backbone["name"])
    before, data = files("run"), "data.csv" if Path("data.csv").exists() else "photos"
    load("run").save("copy")
    expected, labels = pd.read_csv("predictions.csv"), pd.read_csv("run/labels.csv")
    for run in ("run", "copy"):
        cli("predict", run, data, "--coverage", 0.8, "--out", "p.csv")
        pd.testing.assert_frame_equal(pd.read_csv("p.csv")[expected.columns], expected, atol=1e-4)
        cli("export", run, "--to", "label-studio", "--out", "tasks.json")  # It finds its data.
    pd.testing.assert_frame_equal(pd.read_csv("copy/labels.csv")[labels.columns], labels)
    assert before.keys() <= files("copy").keys() and files("run") == before


@pytest.mark.parametrize("name", ["auto", "resolved"])
def test_version_2_keeps_its_label_model_and_what_gold_measured(name):
    shutil.copytree(V2, ".", dirs_exist_ok=True)
    run, rows = RunFolder(Path(name)), pd.read_csv(f"{name}/labels.csv")
    outcome = read_outcome(run.folder, run.record, run.resolution())
    np.testing.assert_allclose(outcome.resolution.confidence, rows.confidence, atol=1e-5)
    assert outcome.label_model.skill.argmin() == 2
    assert outcome.measured.labels.rows == 25
    cli("next", name, "--budget", 7, "--out", "more.csv")
    assert pd.read_csv("more.csv").votes.sum() == 7


def test_an_unfinished_version_2_run_resumes():
    shutil.copytree(V2, ".", dirs_exist_ok=True)
    fit = ["fit", "data.csv", "--labels", "sets.csv", "--ignore", "site", *QUICK]
    for out in ("unfinished", "whole"):
        cli(*fit, "--set", "hidden=4", "--resume", "--out", out)
    resumed, whole = (pd.read_csv(f"{out}/labels.csv") for out in ("unfinished", "whole"))
    np.testing.assert_allclose(resumed.confidence, whole.confidence, atol=1e-3)


@pytest.mark.parametrize("name", ["auto", "trees", "mixed"])
def test_version_3_opens_whole_and_predicts_as_it_did(name, hub):
    shutil.copytree(V3, ".", dirs_exist_ok=True)
    if name == "mixed":
        hub(ENGLISH_BACKBONE)
        hub(THUMBNAIL_BACKBONE)
    data, expected = record(name)["data"]["path"], pd.read_csv(f"{name}-predictions.csv")
    load(name).save("copy")
    for run in (name, "copy"):
        cli("predict", run, Path(data).name, "--coverage", 0.8, "--out", "p.csv")
        pd.testing.assert_frame_equal(pd.read_csv("p.csv")[expected.columns], expected, atol=1e-4)
    labels = pd.read_csv(f"{name}/labels.csv")
    pd.testing.assert_frame_equal(pd.read_csv("copy/labels.csv")[labels.columns], labels)
    assert files(name).keys() <= files("copy").keys()


@pytest.mark.parametrize("name", ["auto", "resolved"])
def test_version_3_keeps_its_label_model_and_what_gold_measured(name):
    run, rows = RunFolder(V3 / name), pd.read_csv(V3 / name / "labels.csv")
    outcome = read_outcome(run.folder, run.record, run.resolution())
    kept = rows.status != "excluded"  # Such a row has no confidence in the file.
    np.testing.assert_allclose(
        outcome.resolution.confidence[kept], rows.confidence[kept], atol=1e-5
    )
    assert outcome.label_model.skill.argmin() == 2
    assert outcome.measured.labels.rows == 32
    assert len(outcome.resolution.labels.order) == 3 * (name == "resolved")


@pytest.mark.parametrize("name", ["auto", "tags", "questions"])
def test_version_4_predicts_as_it_did(name):
    shutil.copytree(V4, ".", dirs_exist_ok=True)
    cli("predict", name, "data.csv", "--out", "p.csv")
    expected = pd.read_csv(f"{name}-predictions.csv")
    pd.testing.assert_frame_equal(pd.read_csv("p.csv")[expected.columns], expected, atol=1e-4)


@pytest.mark.parametrize("name", ["auto", "tags", "resolved", "resolved-tags"])
def test_version_4_opens_whole(name):
    shutil.copytree(V4, ".", dirs_exist_ok=True)
    run, rows = RunFolder(Path(name)), pd.read_csv(f"{name}/labels.csv")
    outcome = read_outcome(run.folder, run.record, run.resolution())
    np.testing.assert_allclose(outcome.resolution.confidence, rows.confidence, atol=1e-5)
    assert outcome.resolution.labels.are_tags == name.endswith("tags")
    assert outcome.measured.labels.rows == 32
    cli("next", name, "--budget", 7, "--out", "more.csv")
    assert pd.read_csv("more.csv").votes.sum() == 7
    if name in ("auto", "tags"):
        load(name).save("copy")
        pd.testing.assert_frame_equal(pd.read_csv("copy/labels.csv")[rows.columns], rows)
        assert files(name).keys() <= files("copy").keys()


def test_packed_images_of_version_1_open():
    found = read_parts(V2 / "parts")
    assert found.test.labels.sets() == [["ash"], ["elm"]] * 2
    np.testing.assert_array_equal(found.test.examples.images[0].items.ravel(), np.arange(48, 96))

import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, put, read_rows, record, refused, simulated_votes

from partiallabel import PartialLabelWarning, load, read_labels, resolve


@pytest.fixture
def votes():
    frame, truth = simulated_votes(300, [1, 1, 1], [0.8, 0.7, 0.6, 0.4], 2)
    frame.to_csv("votes.csv", index=False)
    chances = np.exp(3 * np.eye(3)[truth] + np.random.default_rng(0).normal(size=(300, 3)))
    chances = pd.DataFrame(chances / chances.sum(axis=1, keepdims=True)).rename_axis("id")
    chances.round(4).to_csv("chances.csv")
    return frame, truth, chances


def accuracy(run, truth):
    return (pd.read_csv(f"{run}/labels.csv").label[: len(truth)] == truth).mean()


def test_the_command_and_every_form_in_python_agree(votes):
    frame, _, _ = votes
    result = cli("resolve", "votes.csv", "--out", "run")
    assert "do not show the mistakes that all annotators share" in result.out
    assert "mistakes that all annotators share" in Path("run/report.html").read_text()
    assert {row["annotator"] for row in read_rows("run/annotators.csv")} == set(frame.worker)
    written = pd.read_csv("run/labels.csv", dtype={"id": str, "label": str}, index_col="id")
    wide = frame.pivot(index="task", columns="worker", values="label")
    for given in ("votes.csv", Path("votes.csv"), frame, wide, read_labels(frame)):
        found = resolve(given)
        assert list(found.labels) == list(written)
        kind = str if isinstance(given, str | Path) else int
        values = written.label.astype(int if isinstance(given, pd.DataFrame) else str)
        assert found.labels.label.to_dict() == values.rename(kind).to_dict()
        np.testing.assert_allclose(found.probabilities.max(axis=1), written.confidence, atol=1e-4)
        assert (
            found.annotators.annotator.tolist()
            == pd.read_csv("run/annotators.csv").annotator.tolist()
        )
    found.save("saved")
    assert record("saved")["label_model"] == "votes"


def test_resolve_imports_no_torch(votes):
    command = [sys.executable, "-X", "importtime", "-m", "partiallabel", "resolve", "votes.csv"]
    command += ["--probabilities", "chances.csv", "--out", "run"]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    modules = {line.rpartition("|")[2].strip() for line in lines}
    assert "pandas" in modules
    assert not modules & {"torch", "sklearn"}


def test_good_probabilities_help_and_useless_ones_change_nothing(votes):
    frame, truth, chances = votes
    cli("resolve", "votes.csv", "--out", "alone")
    cli("resolve", "votes.csv", "--probabilities", "chances.csv", "--out", "helped")
    assert accuracy("helped", truth) > accuracy("alone", truth) + 0.15
    for given in (chances.sample(frac=1, random_state=0)[[2, 0, 1]], chances.to_numpy()):
        found = resolve(frame, probabilities=given).labels.label.astype(int)
        assert found.tolist() == pd.read_csv("helped/labels.csv").label.tolist()
    chances.set_axis(pd.Index(np.roll(chances.index, 1), name="id")).to_csv("useless.csv")
    result = cli("resolve", "votes.csv", "--probabilities", "useless.csv", "--out", "same")
    assert "probabilities say little or nothing" in result.out
    assert accuracy("same", truth) == pytest.approx(accuracy("alone", truth), abs=0.01)


def test_probabilities_may_cover_other_rows(votes):
    frame, _, chances = votes
    some = chances.rename(index={299: 999})[100:].assign(model="mine")
    with pytest.warns(PartialLabelWarning) as caught:
        rows = resolve(frame, probabilities=some).labels
    assert all(
        words in " ".join(str(w.message) for w in caught)
        for words in ("'999'", "101 of", "'model'")
    )
    assert (rows.status[999], rows.label[999]) == ("unlabelled", int(chances.loc[299].idxmax()))


@pytest.mark.parametrize(
    ("content", "says"),
    [
        ("id,0,1\n0,0.5,0.5\n", ["no column for '2'"]),
        ("id,0,1,2\n0,0.2,0.3,0.5\n1,20,30,50\n", ["row 3", "percentages"]),
        ("id,0,1,2\n0,0.2,,0.8\n", ["row 2", "not probabilities"]),
        ("id,0,1,2\nx,0.2,0.3,0.5\n", ["none of its ids"]),
        ("id,0,1,2\n0,0.2,0.3,0.5\n0,0.2,0.3,0.5\n", ["also in row 2"]),
    ],
)
def test_bad_probabilities_are_refused(votes, content, says):
    arguments = ["resolve", "votes.csv", "--probabilities", put("p.csv", content), "--out", "run"]
    refused(*arguments, says=["p.csv", *says])
    assert not Path("run").exists()


def test_several_files_and_corrections(votes):
    frame, _, _ = votes
    frame[:301].to_csv("a.csv", index=False)
    frame[301:].to_csv("b.csv", index=False)
    fixes = [put("1.csv", "id,label\n0,2\n"), "--corrections", put("2.csv", "id,label\n1,0\n")]
    cli("resolve", "a.csv", "b.csv", "--corrections", *fixes, "--out", "run")
    rows = read_rows("run/labels.csv")
    assert len(rows) == 300
    assert [(r["label"], r["confidence"]) for r in rows[:2]] == [("2", "1.0"), ("0", "1.0")]


def test_a_run_without_a_classifier_says_so(votes):
    cli("resolve", "votes.csv", "--out", "run")
    refused("resolve", "votes.csv", "--out", "run", says=["already holds"])
    refused("predict", "run", "votes.csv", "--out", "p.csv", says=["no classifier", "fit"])
    refused("export", "run", "--to", "onnx", "--out", "m.onnx", says=["no classifier"])
    assert load("run").labels["label"].tolist() == [r["label"] for r in read_rows("run/labels.csv")]


def test_fit_on_votes_alone_names_resolve(votes):
    votes[0].pivot(index="task", columns="worker", values="label").to_csv("wide.csv")
    for name in ("votes.csv", "wide.csv"):
        refused("fit", name, "--out", "run", says=["partiallabel resolve"])


def test_an_export_cannot_replace_the_probabilities(votes):
    cli("resolve", "votes.csv", "--probabilities", "chances.csv", "--out", "run")
    before = Path("chances.csv").read_bytes()
    refused(
        "export", "run", "--to", "label-studio", "--out", "chances.csv", says=["replace an input"]
    )
    assert Path("chances.csv").read_bytes() == before

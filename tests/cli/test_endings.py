"""A command ends with what it made, how good that is, and a next command that works."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, read_rows, record, simulated_votes

QUICK = ["--method", "kernel", "--set", "folds=2"]


@pytest.fixture
def truth():
    votes, truth = simulated_votes(160, [1, 1, 1], [0.7] * 3)
    noise = np.random.default_rng(0).normal(0, 0.5, (160, 3))
    pd.DataFrame(np.eye(3)[truth] + noise, columns=[*"abc"]).to_csv("data.csv", index_label="id")
    votes.to_csv("votes.csv", index=False)
    votes[::3].assign(worker="late").to_csv("late.csv", index=False)
    pd.Series(truth, name="label").to_csv("truth.csv", index_label="id")
    pd.Series(truth[:40], name="label").to_csv("gold.csv", index_label="id")
    return truth


def follow(line, *more):
    """Run the command that a line suggests, with real files in place of its words in capitals."""
    files = {"NEW_DATA": "data.csv", "DATA": "data.csv", "TRUE_LABELS.csv": "truth.csv"}
    files |= {"OLD_LABELS.csv": "votes.csv", "NEW_VOTES.csv": "late.csv"}
    words = shlex.split(re.search("`partiallabel (.*)`$", line)[1])
    return cli(*(files.get(word, word) for word in words), *more).out.splitlines()


@pytest.mark.parametrize("gold", [[], ["--gold", "gold.csv"]])
def test_the_commands_after_a_fit_repeat_its_figures_and_lead_on(truth, gold):
    fitted = cli("fit", "data.csv", "--labels", "votes.csv", *gold, *QUICK, "--out", "my run")
    made, quality, step = follow(fitted.out.splitlines()[-2])
    assert made.startswith("Wrote predictions.csv with 160 predictions")
    stored = record("my run")
    if gold:
        assert f"is {stored['measured']['classifier']['accuracy']:.0%}" in quality
    else:
        assert f"estimated at {stored['held_out']['estimated_accuracy']:.0%}" in quality
    assert ("not measured" in quality) == (not gold)
    right = [int(row["label"]) for row in read_rows("predictions.csv")] == truth
    scored, accuracy, *_, step = follow(step)
    assert scored.startswith("Measured the model's") and f"{right.mean():.2%}" in accuracy
    assert follow(step)[0].startswith("Replaced")
    for kind, out in [("onnx", "m.onnx"), ("label-studio", "t.json"), ("probabilities", "p.csv")]:
        made, quality, step = cli("export", "my run", "--to", kind, "--out", out).out.splitlines()
        assert made.startswith(f"Wrote {out}") and step.startswith("Next")
        assert ("measured on 40 gold rows" if gold else "not measured") in quality
    *_, step = cli("next", "my run", "--budget", 9, "--out", "more.csv").out.splitlines()
    assert follow(step, *QUICK)[0].startswith("The labels are in NEW_RUN")


def test_the_commands_on_labels_alone_lead_on(truth):
    assert "`resolve` in place" in cli("inspect", "votes.csv").out.splitlines()[-1]
    cli("resolve", "votes.csv", "--out", "votes")
    _, quality, step = cli("next", "votes", "--budget", 9, "--out", "more.csv").out.splitlines()
    assert f"{pd.read_csv('more.csv').confidence.mean():.0%}" in quality
    assert follow(step)[-1].endswith("review NEW_RUN --audit 50`")
    export = "export", "votes", "--to", "label-studio", "--data", "data.csv", "--out", "tasks.json"
    *_, step = cli(*export).out.splitlines()
    tasks = json.loads(Path("tasks.json").read_text())[:20]
    done = [task | {"id": n, "annotations": task["predictions"]} for n, task in enumerate(tasks)]
    Path("EXPORT.json").write_text(json.dumps(done))
    follow(step.replace("NEW_RUN", "second"))
    assert pd.read_csv("second/annotators.csv").answers.sum() == 3 * 160 + 20


def test_simulated_sets_lead_to_a_fit_that_cannot_see_the_truth(truth):
    pd.read_csv("data.csv").assign(label=truth).to_csv("full.csv", index=False)
    command = "simulate", "full.csv", "--q", 0.3, "--noise", 0.2, "--out", "sets.csv"
    _, quality, step = cli(*command).out.splitlines()
    sets = [row["candidates"].split("|") for row in read_rows("sets.csv")]
    kept = np.mean([str(true) in names for true, names in zip(truth, sets, strict=True)])
    assert f"{kept:.0%} of them hold the true class" in quality
    follow(step, *QUICK)
    assert Path("run/labels.csv").exists() and list(record("run")["columns"]) == [*"abc"]

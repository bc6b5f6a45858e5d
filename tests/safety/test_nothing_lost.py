"""No command loses a file, a label or a person's decision."""

import errno
import json
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, blobs, cli, put, read_rows, record, refused, simulated_votes, snapshot
from reviewing import not_serving

from partiallabel import PartialLabelClassifier
from partiallabel.review.session import Decision

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")
COMMANDS = {
    "p.csv": ["predict", "run", "data.csv"],
    "n.csv": ["next", "run", "--budget", 5],
    "n.json": ["next", "run", "--budget", 5],
    "t.json": ["export", "run", "--to", "label-studio"],
    "s.csv": ["simulate", "data.csv", "--q", 0.5],
}


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_replaces_only_what_it_wrote(run, name, monkeypatch):
    command = [*COMMANDS[name], "--out", name]
    for other in [other for other in COMMANDS.values() if other[0] != command[0]]:
        cli(*other, "--out", name, "--force")
        refused(*command, says=["--force"])
    put(name, "id,candidates\r\nr0,oak\r\n")
    refused(*command, says=["--force"])
    cli(*command, "--force")
    cli(*command)
    own = Path(name).read_bytes()
    put(name, own + b"a note")
    refused(*command, says=["--force"])
    assert Path(name).read_bytes() == own + b"a note"
    put(name, own)
    cli(*command)
    monkeypatch.setenv("PARTIALLABEL_CACHE", "another-machine")
    refused(*command, says=["--force"])


@pytest.mark.parametrize("out", ["run/corrections.csv", "other/Gold.csv", "other/labels.csv"])
def test_no_output_passes_for_a_file_of_any_run(run, out):
    shutil.copytree(run, "other")
    before = snapshot(".")
    refused("next", "run", "--budget", 5, "--out", out, "--force", says=["belongs to the run"])
    assert snapshot(".") == before


def killed_at_each_move(monkeypatch, *command):
    """Yields after each time that the command was killed, one file later than the time before."""
    real = Path.replace
    for allowed in range(100):
        moves = []

        def replace(self, target, allowed=allowed, moves=moves):
            moves.append(target)
            if len(moves) > allowed:
                raise KeyboardInterrupt
            return real(self, target)

        with monkeypatch.context() as patch:
            patch.setattr(Path, "replace", replace)
            cli(*command, status=None)
        if len(moves) <= allowed:
            assert allowed > 2
            return
        yield


def test_a_killed_export_never_leaves_a_graph_beside_other_class_names(run, monkeypatch):
    put("other.csv", Path("data.csv").read_text().replace("oak", "yew"))
    cli("fit", "other.csv", *QUICK, "--seed", 1, "--out", "other")
    export = ["--to", "onnx", "--out", "m.onnx"]
    cli("export", "run", *export)
    old = {name: Path(name).read_bytes() for name in ("m.onnx", "m.json")}
    for _ in killed_at_each_move(monkeypatch, "export", "other", *export):
        if Path("m.json").exists():
            is_old = Path("m.onnx").read_bytes() == old["m.onnx"]
            assert ("oak" in json.loads(Path("m.json").read_bytes())["classes"]) == is_old
    assert "yew" in Path("m.json").read_text()


def test_a_killed_resolve_can_be_run_again(monkeypatch):
    simulated_votes(30, [1, 1], [0.8] * 3)[0].to_csv("votes.csv", index=False)
    for _ in killed_at_each_move(monkeypatch, "resolve", "votes.csv", "--out", "run"):
        cli("resolve", "votes.csv", "--out", "run")
        assert len(read_rows("run/labels.csv")) == 30
        shutil.rmtree("run")


def test_a_file_that_is_open_elsewhere_is_not_blamed_on_the_disk(run, monkeypatch):
    def replace(self, target):
        raise PermissionError(errno.EACCES, "Access is denied")

    monkeypatch.setattr(Path, "replace", replace)
    said = cli(*COMMANDS["p.csv"], "--out", "p.csv", status=1).err
    assert "Excel" in said and "disk" not in said


def test_a_given_label_stays_and_leads_the_queue_where_it_is_doubted():
    cluster = np.arange(600) % 3
    features = np.eye(3, 6)[cluster] + np.random.default_rng(0).normal(0, 0.1, (600, 6))
    given = np.where(np.arange(600) % 25 == 0, (cluster + 1) % 3, cluster)
    sets = [{label} if row % 7 else {0, 1, 2} for row, label in enumerate(given.tolist())]
    model = PartialLabelClassifier("em", epochs=10, random_state=0).fit(features, sets)
    plain = np.arange(600) % 7 > 0
    odd = np.flatnonzero((given != cluster) & plain)
    assert (model.labels_ == given)[plain].all()
    first = model.review_queue()[: len(odd)].sort_index()
    assert first.index.tolist() == odd.tolist() and set(first.status) == {"suspect"}
    assert first.confidence.max() < 0.5 and (first.runner_up.astype(int) == cluster[odd]).all()


def crowd():
    votes, truth = simulated_votes(90, [1, 1, 1], [0.8] * 3)
    votes.assign(label=votes.label.mask(votes.index % 5 == 0, 9)).to_csv(
        "my votes.csv", index=False
    )
    features = pd.DataFrame(np.eye(3)[truth] + blobs(90)[0][:, :3], columns=list("abc"))
    features.assign(site=np.arange(90) // 2, spare=1).rename_axis("id").to_csv("data.csv")
    put("fixed.csv", "id,label\n0,2\n"), put("checked.csv", "id,label\n1,2\n")
    return ["--missing", 9, "--corrections", "fixed.csv", "--gold", "checked.csv"]


def test_going_on_from_a_run_keeps_its_flags_and_its_gold():
    fit = ["fit", "data.csv", "--labels", "my votes.csv", *QUICK]
    cli(*fit, *crowd(), "--ignore", "spare", "--group-column", "site", "--out", "one")
    assert "--missing" in cli(*fit, "--from", "one", "--out", "two").err
    assert record("two")["classes"] == ["0", "1", "2"]
    assert record("two")["data"]["reading"] == record("one")["data"]["reading"]
    assert [row["status"] for row in read_rows("two/labels.csv")[:2]] == ["corrected"] * 2


@pytest.mark.parametrize("audit", [[], ["--audit", 90]])
@pytest.mark.parametrize("command", ["fit", "resolve"])
def test_the_printed_command_runs_and_keeps_every_decision(command, audit):
    inputs = ["data.csv", *QUICK, "--labels"] if command == "fit" else []
    cli(command, *inputs, "my votes.csv", *crowd(), "--out", "it's a run")
    with not_serving(lambda review: review.decide("Ann", [Decision("2", "1")])):
        printed = re.search("run: partiallabel (.*)", cli("review", "it's a run", *audit).err)[1]
    cli(*shlex.split(printed))
    before, after = record("it's a run"), record("it's a run-2")
    assert (after["request"], after["classes"]) == (before["request"], before["classes"])
    statuses = [row["status"] for row in read_rows("it's a run-2/labels.csv")[:3]]
    assert statuses == ["corrected", "gold", "gold" if audit else "corrected"]

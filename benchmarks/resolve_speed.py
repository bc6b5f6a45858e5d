"""The time and memory of the whole `resolve` command, on an idle machine. Linux only.

    git archive 2f14f66 src | tar -x -C RELEASE
    python benchmarks/resolve_speed.py --release RELEASE/src --out results peers
    python benchmarks/resolve_speed.py --out results growth shapes

`peers` times real votes beside a script with crowd-kit's Dawid-Skene, and beside any --release.
`growth` times a million simulated votes, and ten times as many by the same 10,000 annotators.
`shapes` times a tenth of a million votes from crowds of other shapes.
"""

import argparse
import compileall
import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import COMMAND, DATA, parser_for, report, timed

import partiallabel

CROWD_KIT = """
import sys
import pandas
from crowdkit.aggregation import DawidSkene

DawidSkene().fit_predict(pandas.read_csv(sys.argv[1])).to_csv(sys.argv[2])
"""
TURNS = 3


def measured(*arguments: object, environment: dict | None = None) -> dict[str, float]:
    before = os.times()
    seconds, peak = timed(*arguments, environment=environment)
    after = os.times()
    cpu = after.children_user + after.children_system
    return {"s": seconds, "CPU s": cpu - before.children_user - before.children_system, "GB": peak}


def resolving(votes: Path, environment: dict | None = None) -> dict[str, float]:
    with tempfile.TemporaryDirectory() as run:
        return measured(*COMMAND, "resolve", votes, "--out", run, environment=environment)


def peers(folder: Path, options: argparse.Namespace) -> list[dict]:
    """The commands take turns, and each figure is a median."""
    rows = []
    for name in ("music", "crowd/product"):
        votes = DATA / name / "votes.csv"
        for _ in range(TURNS):
            turn = {
                "resolve": resolving(votes),
                "crowd-kit": measured(sys.executable, "-c", CROWD_KIT, votes, folder / "out.csv"),
            }
            if options.release:
                variables = os.environ | {"PYTHONPATH": str(options.release)}
                turn["release"] = resolving(votes, variables)
            rows += [{"set": name, "command": what} | figures for what, figures in turn.items()]
    medians = pd.DataFrame(rows).groupby(["set", "command"], sort=False).median()
    return medians.reset_index().to_dict("records")


def simulated(folder: Path, votes: int, annotators: int, classes: int, each: int) -> dict:
    """Time a crowd in which each annotator knows 20% to 90% of the rows, and guesses the rest."""
    random = np.random.default_rng(0)
    task, worker = np.arange(votes) // each, random.integers(annotators, size=votes)
    truth = random.integers(classes, size=task[-1] + 1)[task]
    knows = random.random(votes) < random.uniform(0.2, 0.9, annotators)[worker]
    label = np.where(knows, truth, random.integers(classes, size=votes))
    table = pd.DataFrame({"task": task, "worker": worker, "label": label})
    table.to_csv(folder / "votes.csv", index=False)
    design = {"votes": votes, "annotators": annotators, "classes": classes, "votes a row": each}
    return design | resolving(folder / "votes.csv")


def growth(folder: Path, options: argparse.Namespace) -> list[dict]:
    """The last row is the ratio of the two before it."""
    annotators = options.votes // 100
    small = simulated(folder, options.votes, annotators, 10, 5)
    large = simulated(folder, 10 * options.votes, options.more_annotators * annotators, 10, 5)
    return [small, large, {name: large[name] / small[name] for name in small}]


def shapes(folder: Path, options: argparse.Namespace) -> list[dict]:
    votes = options.votes // 10
    designs = [(votes // 100, 10, 5), (votes // 100, 100, 5), (votes // 3, 10, 5), (20, 2, 3)]
    return [simulated(folder, votes, *design) for design in designs]


def main() -> None:
    cases = {case.__name__: case for case in (peers, growth, shapes)}
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="+", choices=list(cases))
    parser.add_argument("--release", type=Path, help="the folder src of an earlier release")
    parser.add_argument("--votes", type=int, default=1_000_000, help="in place of a million")
    parser.add_argument("--more-annotators", type=int, default=1, help="a factor, for `growth`")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    for source in filter(None, (Path(partiallabel.__file__).parent, options.release)):
        compileall.compile_dir(source, quiet=1)  # As pip does when it installs a package.
    for name in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            report(cases[name](Path(folder), options), options.out / f"resolve-{name}.json")


if __name__ == "__main__":
    main()

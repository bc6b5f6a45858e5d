"""The annotation loop, replayed on real votes.

    python benchmarks/loop.py --out results [next flags from] [--seeds 3]

`next` starts every row with two of its real votes, in a random order, and buys the others in rounds
of half a vote a row. A row whose real votes have run out gets none.
"""

import tempfile
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import vote_sets
from common import COMMAND, parser_for, report, timed

from partiallabel import read_labels, resolve
from partiallabel.analysis.next_rows import allocation
from partiallabel.inference.infer import infer

warnings.simplefilter("ignore")
LEVELS = np.arange(2, 6.1, 0.5)


def ours(votes, distributions, have, budget):
    return allocation(1 - distributions.max(axis=1), have, budget)


def evenly(votes, distributions, have, budget):
    order = np.lexsort((np.random.default_rng(0).random(len(have)), have))
    return np.bincount(order[:budget], minlength=len(have))


def active_lab(votes, distributions, have, budget):
    """These sets have no features, so our distributions stand in for its classifier's."""
    from cleanlab.multiannotator import get_active_learning_scores

    wide = votes.pivot(index="task", columns="worker", values="label")
    scores = get_active_learning_scores(wide, distributions.astype(float))[0]
    return np.bincount(
        np.argsort(np.where(have < np.inf, scores, np.inf))[:budget], minlength=len(have)
    )


def replay(problem, rule, seed: int) -> list[float]:
    given = problem.labels.votes
    votes = pd.DataFrame({"task": given.row, "worker": given.annotator, "label": given.label})
    votes = votes.drop_duplicates(["task", "worker"]).sample(frac=1, random_state=seed)
    votes = votes.sort_values("task", kind="stable")
    turn, most = votes.groupby("task").cumcount(), np.bincount(votes.task)
    have, accuracies = np.minimum(most, 2), []
    for level in LEVELS:
        bought = votes[turn < have[votes.task]]
        labels = read_labels(bought, ids=range(len(most)))
        distributions = infer(labels).distributions()
        chosen = np.array(labels.classes, int)[distributions.argmax(axis=1)]
        accuracies.append(problem.scores(chosen, distributions.max(axis=1))[0])
        if level < LEVELS[-1]:
            budget = int((level + 0.5) * len(most)) - have.sum()
            more = rule(bought, distributions, np.where(have < most, have, np.inf), budget)
            have = np.minimum(have + more, most)
    return accuracies


def next_votes(seeds: int, out: Path) -> list[dict]:
    from matplotlib.figure import Figure

    rows, rules = [], {"next": ours, "ActiveLab": active_lab, "evenly": evenly}
    for name in ("rte", "senti_1k", "dog", "sp_amt"):
        problem = vote_sets.votes_alone(name)
        for title, rule in rules.items():
            curve = np.mean([replay(problem, rule, seed) for seed in range(seeds)], axis=0)
            rows.append(
                {"set": name, "rule": title} | dict(zip(map(str, LEVELS), curve, strict=True))
            )
    means = pd.DataFrame(rows).groupby("rule", sort=False).mean(numeric_only=True)
    figure = Figure((5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for title, curve in means.iterrows():
        axes.plot(LEVELS, curve, marker="o", label=title)
    axes.set(xlabel="Votes a row", ylabel="Labels right, %")
    axes.legend(frameon=False)
    out.mkdir(parents=True, exist_ok=True)
    figure.savefig(out / "next.png", dpi=110)
    return rows + means.reset_index().assign(set="mean").to_dict("records")


def flags(seeds: int, out: Path) -> list[dict]:
    rows = []
    for name in vote_sets.HARD:
        table = resolve(vote_sets.folder_of(name) / "votes.csv").annotators
        flagged = table[table["flags"] != ""]
        names = "; ".join(flagged.annotator + ": " + flagged["flags"])
        rows.append({"set": name, "annotators": len(table), "flagged": names})
    return rows


def continuing(seeds: int, out: Path) -> list[dict]:
    """The earlier run lacks a random eleventh of the votes."""
    rows = []
    for name in ("music", "labelme"):
        problem, folder = vote_sets.votes_alone(name), vote_sets.folder_of(name)
        for seed in range(seeds):
            with tempfile.TemporaryDirectory() as place:
                work, row = Path(place), {"set": name, "seed": seed}
                fewer = pd.read_csv(folder / "votes.csv").sample(frac=10 / 11, random_state=seed)
                fewer.to_csv(work / "fewer.csv", index=False)
                fit = [*COMMAND, "fit", folder / "features.csv", "--seed", seed, "--labels"]
                timed(*fit, work / "fewer.csv", "--out", work / "earlier")
                for way, more in {"fresh": [], "from": ["--from", work / "earlier"]}.items():
                    row[f"{way} s"], _ = timed(
                        *fit, folder / "votes.csv", *more, "--out", work / way
                    )
                    resolved = pd.read_csv(
                        work / way / "labels.csv", dtype=str, index_col="id"
                    ).label
                    chosen = pd.Index(problem.labels.classes).get_indexer(
                        resolved[list(problem.labels.ids)]
                    )
                    row[f"{way} %"] = 100 * (chosen == problem.truth).mean()
                rows.append(row)
    return rows


def main() -> None:
    cases = {"next": next_votes, "flags": flags, "from": continuing}
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    for name in options.cases:
        report(cases[name](options.seeds, options.out), options.out / f"loop-{name}.json")


if __name__ == "__main__":
    main()

"""`resolve` on every kind of votes, beside the majority and crowd-kit's Dawid-Skene.

    python benchmarks/vote_kinds.py --out results [real gold random steady ranges annotators]
    python benchmarks/vote_kinds.py --out results [advice panels opinions shares]
    python benchmarks/vote_kinds.py --out results without     each part switched off in turn

`real` has the 60 real sets and data/hard. `gold` gives 50 gold rows to those with 200 true labels.
`random` has 500 crowds of random_crowds.py and its extremes, and `steady` adds a vote to each.
`advice` and `panels` follow a run's advice on annotators, and score the labels that result.
`opinions` scores `expected_votes` against many further votes. `shares` gives the true class shares.
"""

import re
from contextlib import ExitStack
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd
import vote_sets
from common import DATA, parser_for, report
from random_crowds import EXTREMES, varied_jobs
from scipy import optimize, stats
from vote_sets import UNKNOWN, Problem

from partiallabel import read_labels, resolve
from partiallabel.analysis.annotators import annotator_quality
from partiallabel.analysis.ranges import FREEDOM, WEIGHTS, shape_of
from partiallabel.analysis.worth import smallest_panel, without_annotators
from partiallabel.data.scales import with_order
from partiallabel.inference import constants
from partiallabel.inference.infer import infer
from partiallabel.inference.outcome import outcome_of
from partiallabel.inference.votes import BASELINES, VOTE_MODELS

KINDS = ["crowd", "crowd-more", "models", "rules", "quizzes", "ratings"]
# Sets that share their authors or their annotators. Otherwise a name's first word is its family.
FAMILIES = ["cebab|mtbench|wax|summeval", "ms$|sp$|labelme|movie", "rte|temp$|wsd|affect"]
WITHOUT = {
    "ROUNDS": 40,
    "ANCHOR": 0,
    "PRIOR_VOTES": 1.01,
    "CONFUSION_VOTES": 1e6,
    "HARD_ROW": 1,
    "COPYING": (1, 2),
    "SHARPNESS": 0,
    "SIMPLICITY": 1,
    "CORRELATION": 0,
}


@cache
def real_sets(kinds=tuple(KINDS)) -> dict[str, Problem]:
    names = [f"{k}/{p.name}" for k in kinds for p in sorted(DATA.glob(f"{k}/*")) if p.is_dir()]
    problems = {name: vote_sets.votes_alone(name) for name in names}
    return {
        n: replace(p, labels=with_order(p.labels)) for n, p in problems.items() if p.labels.votes
    }


def simulated(votes: pd.DataFrame, truth: pd.Series) -> Problem:
    labels = read_labels(votes)
    return Problem(labels, pd.Index(labels.classes).get_indexer(truth[list(labels.ids)]))


@cache
def random_crowds() -> dict[str, Problem]:
    found = {}
    for seed, job in enumerate(varied_jobs(500)):
        kind = "200 rows or more" if job.rows >= 200 else "fewer rows"
        found[f"{kind}/{seed}"] = simulated(*job.run(seed))
    for name, job in EXTREMES.items():
        found |= {f"{name}/{seed}": simulated(*job.run(seed)) for seed in range(10)}
    return found


def scored(name: str, problem: Problem, resolution, rows=True) -> dict:
    rows = rows & (problem.labels.sizes > 0)
    accuracy, error = problem.scores(resolution.chosen, resolution.confidence, rows)
    majority = problem.majority_scores(rows)[0]
    found = {"majority": majority, "resolve": accuracy, "lead": accuracy - majority, "error": error}
    return {"set": name} | found


def alone(problems: dict[str, Problem]) -> list[dict]:
    return [scored(n, p, outcome_of(infer(p.labels)).resolution) for n, p in problems.items()]


def by_kind(rows: list[dict], below: float = 3) -> list[dict]:
    """The means of each kind, of the crowd workers and of the other real sets."""
    table = pd.DataFrame(rows).set_index("set")
    kind, found = table.index.str.partition("/").get_level_values(0), []
    groups = {name: kind == name for name in kind.unique()}
    groups |= {"all crowds": kind.isin(KINDS[:2]), "all others": kind.isin(KINDS[2:])}
    for name, part in ((name, table[mask]) for name, mask in groups.items() if mask.any()):
        counts = {"sets": len(part), f"over {below} below": int((part.lead < -below).sum())}
        found.append({"set": name} | part.mean().to_dict() | counts | {"worst": part.lead.min()})
    return found


def real() -> list[dict]:
    from crowdkit.aggregation import DawidSkene

    problems = real_sets() | real_sets(("hard",))
    for row in (rows := alone(problems)):
        votes, truth = problems[row["set"]].labels.votes, problems[row["set"]].truth
        long = pd.DataFrame({"task": votes.row, "worker": votes.annotator, "label": votes.label})
        theirs = DawidSkene(n_iter=100).fit_predict(long)
        right = (theirs == truth[theirs.index])[truth[theirs.index] != UNKNOWN]
        row["Dawid-Skene"] = 100 * right.mean()
    return [*rows, *by_kind(rows)]


def gold_rows(problem: Problem, draw: int) -> np.ndarray | None:
    """The true classes of 50 random rows and -1 for the rest, or None under 200 true labels."""
    if len(known := np.flatnonzero((problem.truth >= 0) & (problem.labels.sizes > 0))) < 200:
        return None
    given = np.full(len(problem.truth), -1)
    picked = np.random.default_rng([draw, 1]).choice(known, 50, replace=False)
    given[picked] = problem.truth[picked]
    return given


def gold(draws: int = 10) -> list[dict]:
    """`held`: the measured interval holds the accuracy of the other rows."""
    rows = []
    for name, problem in real_sets().items():
        if gold_rows(problem, 0) is None:
            continue
        inference, found = infer(problem.labels), []
        before = outcome_of(inference).resolution
        for draw in range(draws):
            given = gold_rows(problem, draw)
            outcome = outcome_of(inference, gold=given)
            row, share = scored(name, problem, outcome.resolution, given < 0), outcome.measured
            old = scored(name, problem, before, given < 0)
            row |= {"lead without": old["lead"], "error without": old["error"]}
            row["held"] = bool(share.labels.low <= row["resolve"] / 100 <= share.labels.high)
            found.append(row | {"looks random": share.looks_random})
        rows.append({"set": name} | pd.DataFrame(found).mean(numeric_only=True).to_dict())
    calibrated = [r | {"set": "error under 0.05/"} for r in rows if r["error without"] < 0.05]
    return [*rows, *by_kind(rows), *by_kind(calibrated)]


def random() -> list[dict]:
    return by_kind(alone(random_crowds()), 2)


def steady() -> list[dict]:
    """The share of the labels that change when an annotator answers one more row, at random."""
    changes = {}
    for seed, job in enumerate(varied_jobs(500)):
        if job.rows < 200:
            continue
        votes, draw = job.run(seed)[0], np.random.default_rng(seed)
        added = pd.DataFrame({name: [draw.choice(votes[name])] for name in votes})
        before, after = (
            infer(read_labels(part)).distributions().argmax(axis=1)
            for part in (votes, pd.concat([votes, added], ignore_index=True))
        )
        changes[seed] = 100 * (before != after).mean()
    shares = pd.Series(changes)
    found = {"crowds": len(shares), "mean %": shares.mean(), "most %": shares.max()}
    return [found | {"over 5%": int((shares > 5).sum()), "worst seed": int(shares.idxmax())}]


def ranges() -> list[dict]:
    """Fit the range's weights to all sets, and test them with each family left out."""
    shapes, accuracies, families = [], [], []
    for name, problem in real_sets().items():
        resolution, short = outcome_of(infer(problem.labels)).resolution, name.partition("/")[2]
        shapes.append(shape_of(resolution))
        accuracies.append(scored(name, problem, resolution)["resolve"] / 100)
        families.append(
            next((f for f in FAMILIES if re.match(f, short)), re.split("[-_]", short)[0])
        )
    true, families = np.array(accuracies), np.array(families)

    def weights(used: np.ndarray) -> np.ndarray:
        def loss(tried: np.ndarray) -> float:
            centres, scales = np.array([shape.centre_and_scale(tried) for shape in shapes]).T
            return -stats.t.logpdf(true, FREEDOM, centres, scales)[used].sum()

        return optimize.minimize(loss, WEIGHTS).x

    tried = {
        "as shipped": [shape.bounds() for shape in shapes],
        "family left out": [
            shape.bounds(weights(families != family))
            for shape, family in zip(shapes, families, strict=True)
        ],
    }
    rows, fitted = [], str(weights(families != "").round(2))
    for name, (low, high) in ((name, np.array(bounds).T) for name, bounds in tried.items()):
        held = {"held": ((low <= true) & (true <= high)).mean(), "width": (high - low).mean()}
        rows.append({"weights": name, "families": len(set(families)), "fitted": fitted} | held)
    return rows


def annotators() -> list[dict]:
    """How often the 90% interval holds, for those with ten answers, nearly all on known rows."""
    rows = []
    for name, problem in real_sets().items():
        votes, table = problem.labels.votes, annotator_quality(outcome_of(infer(problem.labels)))
        truth, who = (
            problem.truth[votes.row],
            pd.Index(votes.annotators).get_indexer(table.annotator),
        )
        known, right = (
            np.bincount(votes.annotator, votes.weight * part)[who]
            for part in (truth != UNKNOWN, truth == votes.label)
        )
        table = table.assign(true=right / known.clip(1))[
            known >= np.maximum(10, 0.9 * table.answers)
        ]
        if len(table := table.dropna(subset="accuracy")):
            held = ((table.low <= table.true) & (table.true <= table.high)).mean()
            found = {
                "annotators": len(table),
                "held": held,
                "width": (table.high - table.low).mean(),
            }
            rows.append({"set": name} | found)
    table = pd.DataFrame(rows).set_index("set")
    pooled = (table.mul(table.annotators, axis=0).sum() / table.annotators.sum()).to_dict()
    pooled["annotators"] = int(table.annotators.sum())
    return [*rows, {"set": "mean"} | table.mean().to_dict(), {"set": "pooled"} | pooled]


def followed(problem: Problem, outcome, dropped: list[str]) -> float:
    """The change in accuracy, in points, from resolving again without these annotators."""
    if not dropped:
        return 0.0
    labels, given = problem.labels, outcome.resolution.gold
    fewer = without_annotators(labels, np.isin(labels.votes.annotators, dropped))
    chosen = np.where(fewer.sizes > 0, outcome_of(infer(fewer), gold=given).resolution.chosen, -3)
    rows = (problem.truth != UNKNOWN) & (labels.sizes > 0) & (True if given is None else given < 0)
    after, before = ((each == problem.truth)[rows] for each in (chosen, outcome.resolution.chosen))
    return 100 * (after.mean() - before.mean())


def advice() -> list[dict]:
    """A row that loses all its votes counts as wrong."""
    rows = []
    for name, problem in (real_sets() | real_sets(("hard",))).items():
        inference, given = infer(problem.labels), gold_rows(problem, 0)
        for each in [None] if given is None else [None, given]:
            table = annotator_quality(outcome := outcome_of(inference, gold=each))
            dropped = table[table.advice == "drop"]
            row = {"set": name, "gold": each is not None, "dropped": len(dropped)}
            row["votes saved %"] = 100 * dropped.answers.sum() / table.answers.sum()
            rows.append(row | {"change": followed(problem, outcome, list(dropped.annotator))})
    table = pd.DataFrame([row for row in rows if not row["set"].startswith("hard")])
    for has_gold, part in table.drop(columns="set").groupby("gold"):
        rows.append({"set": "mean"} | part.mean().to_dict() | {"gold": has_gold})
        rows[-1]["worst"] = part.change.min()
    return rows


def panels() -> list[dict]:
    rows = []
    for name, problem in real_sets().items():
        if (given := gold_rows(problem, 0)) is not None:
            outcome, names = (
                outcome_of(infer(problem.labels), gold=given),
                problem.labels.votes.annotators,
            )
            if panel := smallest_panel(outcome):
                dropped = [each for each in names if each not in panel.annotators]
                row = {"set": name, "annotators": len(names), "panel": len(panel.annotators)}
                rows.append(
                    row | {"cost": panel.cost, "change": followed(problem, outcome, dropped)}
                )
    return [*rows, {"set": "mean"} | pd.DataFrame(rows).mean(numeric_only=True).to_dict()]


def opinions() -> list[dict]:
    """Cross-entropies against the shares of many more votes, beside Dirichlet smoothing."""
    rows = []
    for folder in sorted((DATA / "opinions").iterdir()):
        labels = read_labels(folder / "votes.csv", keep_class=["undecided"])
        shares = pd.read_csv(folder / "distribution.csv", dtype={"id": str}, index_col="id")
        shares = shares.loc[list(labels.ids), list(labels.classes)].to_numpy()
        counts, result = labels.counts().toarray().round(), resolve(labels)

        def loss(log_alpha: np.ndarray, counts=counts) -> float:
            sizes = counts.sum(axis=1)
            return -stats.dirichlet_multinomial.logpmf(counts, np.exp(log_alpha), sizes).sum()

        smoothed = counts + np.exp(optimize.minimize(loss, np.zeros(counts.shape[1])).x)
        tried = {
            "smoothed counts": smoothed / smoothed.sum(axis=1, keepdims=True),
            "probabilities": result.probabilities.to_numpy(),
            "expected votes": result.expected_votes.to_numpy(),
        }
        entropies = {name: -(shares * np.log(p)).sum(axis=1).mean() for name, p in tried.items()}
        rows.append({"set": folder.name} | entropies)
    return rows


def shares() -> list[dict]:
    """The true labels give the class shares, as a user who knew them would, and nothing else."""
    problems = {}
    for name, problem in real_sets().items():
        truth, classes = problem.truth, len(problem.labels.classes)
        sizes = np.bincount(truth[truth >= 0], minlength=classes) + 0.5
        labels = replace(problem.labels, class_shares=tuple(sizes / sizes.sum()))
        problems[name] = replace(problem, labels=labels)
    return by_kind(alone(problems))


def without() -> list[dict]:
    rows, large = [], {n: p for n, p in random_crowds().items() if not n.startswith("fewer")}
    for name in ["nothing", *(name for name in VOTE_MODELS if name not in BASELINES), *WITHOUT]:
        with ExitStack() as stack:
            if name in WITHOUT:
                stack.enter_context(patch.object(constants, name, WITHOUT[name]))
            kept = {other: fit for other, fit in VOTE_MODELS.items() if other != name}
            stack.enter_context(patch.dict(VOTE_MODELS, kept, clear=True))
            found = by_kind(alone(real_sets() | real_sets(("hard",)))) + by_kind(alone(large), 2)
        table = pd.DataFrame(found).set_index("set")
        row = {"without": name} | table.lead[["all crowds", "all others", "hard"]].to_dict()
        row |= {
            "error": table.error["all others"],
            "worst extreme": table.lead[list(EXTREMES)].min(),
        }
        rows.append(row | {"random below": int(table["over 2 below"]["200 rows or more"])})
    return rows


def main() -> None:
    every = real, gold, random, steady, ranges, annotators, advice, panels, opinions, shares
    cases = {case.__name__: case for case in every}
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--out", type=type(DATA), required=True)
    options = parser.parse_args()
    for name in options.cases:
        report((cases | {"without": without})[name](), options.out / f"kinds-{name}.json")


if __name__ == "__main__":
    main()

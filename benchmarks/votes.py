"""The label model against majority vote, Dawid-Skene, MACE and CROWDLAB, with default settings.

    python benchmarks/votes.py alone --out results      the 17 sets, from votes alone
    python benchmarks/votes.py hard --out results       data/hard, by fit and by resolve
    python benchmarks/votes.py music labelme leaves sp fg-net --out results
    python benchmarks/votes.py cifar10n cifar10n-one --out results

The peers' results and our runs are kept in --out, and are not made again.
"""

import itertools
from pathlib import Path

import numpy as np
import pandas as pd
import vote_sets
from common import parser_for, report
from review_gain import draw_review
from vote_peers import peers
from vote_sets import HARD, SEVENTEEN, UNKNOWN, Problem

import partiallabel


def best(distributions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return distributions.argmax(axis=1), distributions.max(axis=1)


def resolved(problem: Problem) -> tuple[np.ndarray, np.ndarray]:
    return best(partiallabel.resolve(problem.labels).probabilities.to_numpy())


def fitted(problem: Problem, method: str, seed: int, run: Path) -> list[np.ndarray]:
    if not (run / "run.json").exists():
        model = partiallabel.PartialLabelClassifier(method, random_state=seed)
        examples = problem.features if problem.table is None else problem.table
        model.fit(examples, problem.labels).save(run)
    rows = pd.read_csv(run / "labels.csv", dtype={"label": str})
    found = [pd.Index(problem.labels.classes).get_indexer(rows.label), rows.confidence.to_numpy()]
    if problem.test_features is not None:
        found.append(partiallabel.load(run).predict_proba(problem.test_features).argmax(axis=1))
    return found


def compared(problem: Problem, results: dict, rows=True) -> dict[str, float]:
    scores = {name: problem.scores(*parts[:2], rows) for name, parts in results.items()}
    scores["Majority"] = problem.majority_scores(rows)
    errors = {f"{name} error": error for name, (_, error) in scores.items()}
    return {name: accuracy for name, (accuracy, _) in scores.items()} | errors


def alone(out: Path) -> None:
    rows = []
    for name in SEVENTEEN:
        problem = vote_sets.votes_alone(name)
        results = peers(problem, out / "peers" / f"{name}-alone.npz")
        rows.append({"set": name} | compared(problem, results | {"resolve": resolved(problem)}))
    means = pd.DataFrame(rows).mean(numeric_only=True).to_dict()
    report([*rows, {"set": "mean"} | means], out / "alone.json")


def hard(out: Path) -> None:
    rows = []
    for name in HARD:
        problem = vote_sets.with_features(name)
        results = peers(problem, out / "peers" / f"{name}.npz")
        results |= {"resolve": resolved(problem), "fit": fitted(problem, "auto", 0, out / name)}
        rows.append({"set": name} | compared(problem, results, problem.labels.sizes > 0))
    report(rows, out / "hard.json")


def one_set(name: str, options) -> None:
    from sklearn.metrics import roc_auc_score

    if name.startswith("cifar10n"):
        problem = vote_sets.cifar10n(options.cifar, one_vote=name.endswith("one"))
    elif (vote_sets.DATA / f"{name}.mat").exists():
        problem = vote_sets.candidate_sets(name)
    else:
        problem = vote_sets.with_features(name)
    out, rows = options.out, []
    results = peers(problem, out / "peers" / f"{name}.npz") | {"resolve": resolved(problem)}
    for method, seed in itertools.product(options.methods.split(","), range(options.seeds)):
        run = out / f"{name}-{method}-{seed}"
        results[f"{method}, seed {seed}"] = fitted(problem, method, seed, run)
    known = problem.truth != UNKNOWN
    for method, (labels, confidence, *tested) in results.items():
        right, (accuracy, error) = labels == problem.truth, problem.scores(labels, confidence)
        rows.append(
            {
                "set": name,
                "method": method,
                "resolved %": accuracy,
                "wrong": int((~right & known).sum()),
                "test %": 100 * (tested[0] == problem.test_truth).mean() if tested else None,
                "mean confidence": float(confidence.mean()),
                "calibration error": error,
                "AUROC": roc_auc_score(right[known], confidence[known]),
            }
        )
    report(rows, out / f"{name}.json")
    if "CROWDLAB" in results and "auto, seed 0" in results:
        report(
            draw_review(problem.truth, results, out / f"{name}.png"), out / f"{name}-review.json"
        )


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--cifar", type=Path, default=vote_sets.DATA / "cifar10")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--methods", default="auto", help="with commas between")
    parser.add_argument("--seeds", type=int, default=1)
    options = parser.parse_args()
    for name in options.cases:
        if whole := {"alone": alone, "hard": hard}.get(name):
            whole(options.out)
        else:
            one_set(name, options)


if __name__ == "__main__":
    main()

"""What gold rows give, over random draws of them.

    python benchmarks/gold.py --out results [accuracy sets unseen counts] [--draws 20]

Each draw of `sets` needs a fit, since a model does not train on its gold rows.
"""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import vote_sets
from common import DATA, parser_for, report
from scipy.sparse import csr_array
from scipy.stats import binomtest
from sklearn.metrics import roc_auc_score

from partiallabel import PartialLabelClassifier, read_labels
from partiallabel.analysis.classes import class_counts
from partiallabel.analysis.scores import calibration_error
from partiallabel.data.labels import Labels
from partiallabel.inference.infer import infer
from partiallabel.inference.outcome import outcome_of

warnings.simplefilter("ignore")


def drawn(truth: np.ndarray, size: int, seed: int) -> np.ndarray:
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(truth >= 0))[:size]
    return np.where(np.isin(np.arange(len(truth)), rows), truth, -1)


def held_counts(resolution, truth: np.ndarray) -> np.ndarray:
    """Return whether each class's interval holds its count, among the rows whose truth is known."""
    groups = np.where(truth >= 0, "known", "").tolist()
    table = class_counts(replace(resolution, groups=groups)).query("group == 'known'")
    true = np.bincount(truth[truth >= 0], minlength=len(table))
    return ((table.low <= true) & (true <= table.high)).to_numpy()


def accuracy(draws: int) -> list[dict]:
    """Score 50 gold rows. `held` is how often their interval holds the other rows' accuracy."""
    rows = []
    for name in sorted(path.name for path in (DATA / "crowd").iterdir() if path.is_dir()):
        problem = vote_sets.votes_alone(name)
        truth, without_gold, trials = problem.truth, infer(problem.labels), []
        for seed in range(draws):
            gold = drawn(truth, 50, seed)
            outcome = outcome_of(without_gold, gold=gold)
            resolved, share = outcome.resolution, outcome.measured.labels
            others = (truth >= 0) & (gold < 0)
            plain = binomtest(round(50 * share.accuracy), 50).proportion_ci()
            right = (resolved.chosen == truth)[others]
            trials.append(
                {
                    "accuracy %": 100 * right.mean(),
                    "error": calibration_error(resolved.confidence[others], right),
                    "held": share.low <= right.mean() <= share.high,
                    "width": share.high - share.low,
                    "binomial width": plain.high - plain.low,
                    "counts held": held_counts(resolved, truth).mean(),
                }
            )
        before = without_gold.distributions()
        without = problem.scores(before.argmax(axis=1), before.max(axis=1))
        row = {"set": name, "without gold %": without[0], "its error": without[1]}
        rows.append(row | pd.DataFrame(trials).mean().to_dict())
    return [*rows, {"set": "mean"} | pd.DataFrame(rows).mean(numeric_only=True).to_dict()]


def small_cifar() -> vote_sets.Problem:
    """Return small CIFAR-10 as images, whose features are cached after the first fit."""
    folder = DATA / "cifar10-small"
    train, test = (np.load(folder / f"{split}.npz") for split in ("train", "test"))
    labels = read_labels(folder / "train-votes.csv", ids=train["id"].tolist())
    truths = [
        pd.read_csv(folder / f"{name}-truth.csv", dtype=str, index_col=0).iloc[:, 0][part["id"]]
        for name, part in (("train", train), ("test", test))
    ]
    truth, test_truth = map(pd.Index(labels.classes).get_indexer, truths)
    return vote_sets.Problem(labels, truth, train["x"], test["x"], test_truth)


def sets(draws: int) -> list[dict]:
    """Score prediction sets from 200 gold rows, beside `plain` split conformal prediction."""
    rows = []
    for name in ("labelme", "cifar10-small"):
        problem = vote_sets.with_features(name) if name == "labelme" else small_cifar()
        classes, trials = np.array(problem.labels.classes), []
        for seed in [None, *range(draws)]:
            known = np.empty(0, int)
            if seed is not None:
                known = np.flatnonzero(drawn(problem.truth, 200, seed) >= 0)
            gold = {problem.labels.ids[row]: classes[problem.truth[row]] for row in known}
            model = PartialLabelClassifier("em", epochs=10, random_state=0)
            model.fit(problem.features, problem.labels, gold=gold or None)
            sets = model.predict_set(problem.test_features, 0.95)
            truths = classes[problem.test_truth]
            scores = {
                "coverage %": 100 * np.mean([t in s for t, s in zip(truths, sets, strict=True)]),
                "size": np.mean([*map(len, sets)]),
            }
            if seed is None:
                rows.append({"set": name, "gold": 0} | scores)
                continue
            chances = model.predict_proba(problem.features[known])
            least = np.sort(chances[np.arange(200), problem.truth[known]])[int(0.05 * 201) - 1]
            plain = model.predict_proba(problem.test_features) >= least
            covered = plain[np.arange(len(plain)), problem.test_truth].mean()
            trials.append(scores | {"plain %": 100 * covered, "plain size": plain.sum(1).mean()})
        table = pd.DataFrame(trials)
        spread = {"sd": table["coverage %"].std()}
        rows.append({"set": name, "gold": 200} | table.mean().to_dict() | spread)
    return rows


def unseen(draws: int) -> list[dict]:
    """Each draw leaves out two random classes. The training rows keep their majority vote."""
    problem, rows = small_cifar(), []
    voted = problem.labels.counts().argmax(axis=1)
    for seed in range(draws):
        out = np.sort(np.random.default_rng(seed).permutation(10)[:2])
        kept = ~np.isin(problem.truth, out) & ~np.isin(voted, out)
        model = PartialLabelClassifier("em", epochs=1, settings={"folds": 1}, random_state=0)
        unfamiliarity = model.fit(problem.features[kept], voted[kept]).unfamiliarity(
            problem.test_features
        )
        names = ", ".join(problem.labels.classes[index] for index in out)
        rows.append(
            {
                "unseen": names,
                "AUROC": roc_auc_score(np.isin(problem.test_truth, out), unfamiliarity),
            }
        )
    return [*rows, {"unseen": "mean", "AUROC": np.mean([row["AUROC"] for row in rows])}]


def counts(draws: int) -> list[dict]:
    """Use noisy digits of unequal classes, where most labels name a group of three or four."""
    from sklearn.datasets import load_digits

    pixels, digits = load_digits(return_X_y=True)
    rows = []
    for exact in (0.1, 0.3):
        held, widths = [], []
        for seed in range(draws):
            random = np.random.default_rng(seed)
            kept = random.random(len(digits)) < random.uniform(0.15, 1, 10)[digits]
            truth, features = digits[kept], random.normal(pixels[kept], 6)
            coarse = np.arange(10) % 3 == truth[:, None] % 3
            given = np.where(random.random((len(truth), 1)) < exact, np.eye(10)[truth] > 0, coarse)
            names = [tuple(map(str, range(size))) for size in given.shape]
            model = PartialLabelClassifier("em", epochs=30, random_state=0)
            table = model.fit(features, Labels(*names, csr_array(given))).class_counts()
            held += [*((table.low <= np.bincount(truth)) & (np.bincount(truth) <= table.high))]
            widths += [*((table.high - table.low) / np.bincount(truth))]
        rows.append(
            {"exact labels": exact, "held": np.mean(held), "width / count": np.median(widths)}
        )
    return rows


def main() -> None:
    cases = {"accuracy": accuracy, "sets": sets, "unseen": unseen, "counts": counts}
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--draws", type=int, default=20)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    for name in options.cases:
        report(cases[name](options.draws), options.out / f"gold-{name}.json")


if __name__ == "__main__":
    main()

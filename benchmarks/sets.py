"""Candidate sets of every kind: each method's accuracy and calibration, and `auto`'s regret.

    python benchmarks/sets.py --out results [CASE ...] [--methods auto,pico] [--seeds 1]

A result is saved as it ends, and is not computed again. Only the public interface is used, so
PYTHONPATH can point at another commit. True labels only score.
"""

import json
import time
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from common import DATA, parser_for
from scipy.io import loadmat
from scipy.sparse import csr_array
from sklearn.model_selection import KFold

from partiallabel import PartialLabelClassifier, resolve

warnings.simplefilter("ignore")


class Split(NamedTuple):
    """`truth` is that of the training rows, where it is known."""

    examples: Any
    labels: Any
    truth: np.ndarray | None
    test: Any
    test_truth: np.ndarray
    options: dict[str, Any] | None = None


def _sets(cells: pd.Series) -> list[set[str]]:
    return [set(cell.split("|")) for cell in cells]


def _column(path: Path, ids: Any) -> pd.Series:
    return pd.read_csv(path, dtype=str, index_col=0).iloc[:, 0][[*map(str, ids)]]


def five_folds(name: str, seed: int) -> Iterator[Split]:
    stored = loadmat(DATA / f"{name}.mat")
    sets, truth = (csr_array(stored[key]).toarray().T for key in ("partial_target", "target"))
    features, truth = stored["data"], truth.argmax(axis=1)
    for train, test in KFold(5, shuffle=True, random_state=seed).split(features):
        labels = [set(np.flatnonzero(row).tolist()) for row in sets[train]]
        yield Split(features[train], labels, truth[train], features[test], truth[test])


def table(folder: Path, seed: int) -> Iterator[Split]:
    kinds = {"candidates": str, "label": str}
    train, test = (pd.read_csv(folder / f"{part}.csv", dtype=kinds) for part in ("train", "test"))
    labels, answers, known = _sets(train.pop("candidates")), test.pop("label"), None
    if (path := folder / "train-truth.csv").exists():
        known = _column(path, train["id"]).to_numpy()
    yield Split(train.drop(columns="id"), labels, known, test.drop(columns="id"), answers.values)


def grocery(kind: str, seed: int) -> Iterator[Split]:
    folder = DATA / "grocery"
    train, test = (np.load(folder / f"{part}.npz") for part in ("train", "test"))
    labels = _sets(_column(folder / f"{kind}.csv", train["id"]))
    truth = _column(folder / "train-truth.csv", train["id"]).to_numpy()
    answers = _column(folder / "test-truth.csv", test["id"]).to_numpy()
    yield Split(train["x"], labels, truth, test["x"], answers)


def cifar10s(kind: str, seed: int) -> Iterator[Split]:
    """Yield people's sets for 1,000 CIFAR-10 images, and other images for the test."""
    folder, others = DATA / "human-sets/cifar10s", DATA / "cifar10-small"
    train, test = np.load(folder / "features.npz"), np.load(others / "train.npz")
    labels = _sets(_column(folder / f"{kind}.csv", train["id"]))
    truth = _column(folder / "truth.csv", train["id"]).to_numpy()
    # People labelled images of CIFAR's test split, so these come from its training split.
    answers = _column(others / "train-truth.csv", test["id"][:1000]).to_numpy()
    yield Split(train["x"], labels, truth, test["x"][:1000], answers)


def without_features(folder: Path) -> dict[str, float]:
    """Resolve everyone's sets as votes, which needs no classifier, and score the labels."""
    resolved = resolve(folder / "votes.csv").labels
    truth = _column(folder / "truth.csv", resolved.index).to_numpy()
    return {
        "resolved": np.mean(resolved["label"] == truth),
        "confidence": resolved["confidence"].mean(),
    }


def music(seed: int) -> Iterator[Split]:
    """Yield a data set of votes, which a change to the learners must not harm either."""
    folder = DATA / "music"
    train, test = (pd.read_csv(folder / f"{n}.csv", index_col=0) for n in ("features", "test"))
    truth, answers = _column(folder / "truth.csv", train.index).to_numpy(), test.pop("label")
    yield Split(train, pd.read_csv(folder / "votes.csv"), truth, test, answers.to_numpy())


def sentences(seed: int) -> Iterator[Split]:
    """Yield votes on English sentences, of which every fifth is kept for the test."""
    folder = DATA / "crowd/sp"
    texts, votes = pd.read_csv(folder / "texts.csv", index_col=0), pd.read_csv(folder / "votes.csv")
    truth = pd.read_csv(folder / "truth.csv", index_col=0).iloc[:, 0]
    test, train = texts[::5], texts.drop(texts.index[::5])
    votes = votes[votes.iloc[:, 0].isin(train.index)]
    yield Split(train, votes, truth[train.index].to_numpy(), test, truth[test.index].to_numpy())


def cifar(ratio: float, q: float, noise: float, seed: int) -> Iterator[Split]:
    """Yield CIFAR-10 for DINOv2-small. Only the training classes' sizes fall by `ratio`."""
    folder, random = DATA / "cifar10-small", np.random.default_rng(seed)
    train, test = (np.load(folder / f"{part}.npz") for part in ("train", "test"))
    truth = _column(folder / "train-truth.csv", train["id"]).to_numpy()
    answers = _column(folder / "test-truth.csv", test["id"]).to_numpy()
    names, true = np.unique(truth, return_inverse=True)
    kept = np.flatnonzero(random.random(len(true)) < ratio ** (-true / 9))
    draws, is_true = random.random((len(kept), 10)), true[kept, None] == np.arange(10)
    sets = np.where(is_true, draws >= noise, draws < q)
    sets |= ~sets.any(axis=1, keepdims=True) & (
        draws + is_true == (draws + is_true).min(1, keepdims=True)
    )
    labels, options = [set(names[row]) for row in sets], {"encoder": "facebook/dinov2-small"}
    yield Split(train["x"][kept], labels, truth[kept], test["x"], answers, options)


CASES = {"music": music}
CASES |= {name: partial(five_folds, name) for name in ("lost", "msrc-v2", "bird-song", "fg-net")}
CASES |= {path.name: partial(table, path) for path in sorted(DATA.glob("tables/*"))}
CASES |= {"german-news": partial(table, DATA / "german-news"), "sp": sentences}
CASES |= {
    f"grocery-{kind}": partial(grocery, kind)
    for kind in ("look-alike", "within-group", "mostly-coarse")
}
CASES |= {"cifar-tail": partial(cifar, 50, 0.3, 0), "cifar-noise": partial(cifar, 1, 0.3, 0.2)}
CASES |= {"cifar10s": partial(cifar10s, "labels"), "cifar10s-top-two": partial(cifar10s, "top_two")}
VOTES_ONLY = {f"{path.name}-votes": path for path in sorted(DATA.glob("human-sets/*"))}


def measure(case: str, method: str, seed: int) -> dict[str, float]:
    rows, began = [], time.perf_counter()
    if case in VOTES_ONLY:
        rows.append(without_features(VOTES_ONLY[case]) | {"test": np.nan})
    for split in CASES[case](seed) if case in CASES else ():
        model = PartialLabelClassifier(method, random_state=seed, **split.options or {})
        model.fit(split.examples, split.labels)
        rows.append({"test": np.mean(model.predict(split.test) == split.test_truth)})
        if split.truth is not None:
            chosen = model.classes_ == model.labels_[:, None]
            rows[-1]["resolved"] = np.mean(model.labels_ == split.truth)
            rows[-1]["confidence"] = model.label_distributions_[chosen].mean()
    means = (100 * pd.DataFrame(rows).astype(float).mean()).to_dict()
    return means | {"seconds": time.perf_counter() - began}


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="*", default=[*CASES, *VOTES_ONLY])
    parser.add_argument("--methods", default="auto")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--out", type=Path, required=True)
    options, rows = parser.parse_args(), []
    options.out.mkdir(parents=True, exist_ok=True)
    for seed in range(options.seeds):
        for case in options.cases:
            for method in options.methods.split(","):
                if not (path := options.out / f"sets-{case}-{method}-{seed}.json").exists():
                    path.write_text(json.dumps(measure(case, method, seed)))
                rows.append({"case": case, "method": method} | json.loads(path.read_text()))
    means = pd.DataFrame(rows).groupby(["case", "method"], sort=False).mean()
    means["regret"] = means.groupby("case")["test"].transform("max") - means["test"]
    print(means.round(1).to_string(), means.groupby("method").mean().round(2), sep="\n\n")


if __name__ == "__main__":
    main()

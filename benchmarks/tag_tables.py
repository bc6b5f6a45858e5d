"""Fits with tags: candidate tags on four tables, and votes with texts.

    python benchmarks/tag_tables.py tables --out F.json [--method M] [--only birds] [--true-tags]
    python benchmarks/tag_tables.py texts --out F.json

`tables` gives the test micro-F1 by five folds, beside one-vs-rest logistic regression. `mirflickr`
has real candidates. In the others, each absent tag joins with the chance min(0.4, 2 / tags).
`--method prototypes` is PiCO's idea for tags, which is defined here. `--true-tags` trains on clean
tags, to show what the model of wrong candidates costs where there are none.

`texts` resolves `brighter-german` from its votes alone, and from its votes and texts.
"""

import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar

import numpy as np
import pandas as pd
import torch
from common import DATA, parser_for, report
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from torch.nn.functional import normalize

from partiallabel import PartialMultiLabelClassifier, resolve
from partiallabel.encoders.networks import EMBEDDING_SIZE
from partiallabel.methods import EM

TABLES = "emotions", "birds", "medical", "mirflickr"


@dataclass
class TagPrototypes(EM):
    """EM for tags with PiCO's two parts: a contrastive loss, and prototypes that move the targets.

    Each tag has a prototype of its presence and one of its absence, which are moving means of the
    embeddings under the targets. A row's belief is the mean of the classifier's log-odds and of its
    similarity to the first less that to the second, over a temperature. Two rows are positives of
    the contrastive loss as far as their targets overlap.
    """

    contrastive_weight: float = 0.5
    temperature: float = 0.2
    prototype_momentum: float = 0.9

    contrastive: ClassVar[bool] = True
    learns_tags: ClassVar[bool] = True

    def setup(self, network, task):
        super().setup(network, task)
        self.state.add(prototypes=torch.zeros(2, task.classes, EMBEDDING_SIZE))
        return self.state

    def step(self, network, batch):
        targets, state = self.state.targets[batch.rows], self.state
        (logits, queries), (_, keys) = network(batch.view(0)), network(batch.view(1))
        inputs, mixed = batch.mixup(batch.view(0), targets, self.mixup)
        overlap = targets @ targets.T + 1e-3 * torch.eye(len(targets))
        contrast = (queries @ keys.detach().T / self.temperature).log_softmax(dim=1)
        loss = self._loss(network(inputs)[0], mixed)
        loss -= self.contrastive_weight * (normalize(overlap, p=1) * contrast).sum(dim=1).mean()
        with torch.no_grad():
            sums = torch.stack([targets, 1 - targets]).transpose(1, 2) @ queries
            state.prototypes.lerp_(sums, 1 - self.prototype_momentum)
            present, absent = normalize(state.prototypes, dim=2)
            nearness = queries @ (present - absent).T / self.temperature
            belief = (logits - state.log_prior + nearness) / 2
            posterior = (belief + self._evidence(batch)).sigmoid()
            state.targets[batch.rows] = targets.lerp(posterior, 1 - self.target_momentum)
        return loss


_SHORT = {"epochs": 40, "settings": {"folds": 3}}  # The two networks get the same short run.
METHODS = {name: {"method": name} for name in ("auto", "kernel", "trees")} | {
    "em": {"method": "em", **_SHORT},
    "prototypes": {"method": TagPrototypes(), **_SHORT},
}


def tag_matrix(cells: pd.Series, tags: list[str] | None = None) -> pd.DataFrame:
    matrix = cells.fillna("").str.get_dummies("|").drop(columns="", errors="ignore")
    return matrix if tags is None else matrix.reindex(columns=tags, fill_value=0)


def table(name: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the features, the candidate tags and the true tags."""
    folder = DATA / "tag-tables" / name
    X = np.load(folder / "features.npz")["x"].astype(np.float32)
    truth = tag_matrix(pd.read_csv(folder / "truth.csv")["label"])
    if (folder / "labels.csv").exists():
        candidates = tag_matrix(pd.read_csv(folder / "labels.csv")["candidates"], list(truth))
    else:
        chance = min(0.4, 2 / truth.shape[1])
        candidates = truth | (np.random.default_rng(0).random(truth.shape) < chance)
    return X, candidates.to_numpy(int), truth.to_numpy(int)


def micro_f1(truth: np.ndarray, predicted: np.ndarray) -> float:
    return 100 * f1_score(truth, predicted, average="micro")


def calibration_error(truth: np.ndarray, probabilities: np.ndarray) -> float:
    """Return the expected calibration error over all rows and tags, in ten bins, in points."""
    bins = (probabilities * 10).astype(int).ravel()
    return 100 * abs(np.bincount(bins, (truth - probabilities).ravel())).sum() / truth.size


def table_scores(name: str, method: str, true_tags: bool, folds: int) -> dict:
    X, candidates, truth = table(name)
    logistic = make_pipeline(
        StandardScaler(), OneVsRestClassifier(LogisticRegression(C=0.1, max_iter=1000))
    )
    scores = []
    for train, test in [*KFold(5, shuffle=True, random_state=0).split(X)][:folds]:
        ours = PartialMultiLabelClassifier(**METHODS[method], random_state=0)
        ours.fit(X[train], (truth if true_tags else candidates)[train])
        fold = {
            "test": micro_f1(truth[test], ours.predict(X[test])),
            "resolved": micro_f1(truth[train], ours.labels_),
            "calibration": calibration_error(truth[test], ours.predict_proba(X[test])),
            "lists": micro_f1(truth[train], candidates[train]),
        }
        for kind, tags in (
            (("candidates", candidates), ("truth", truth)) if method == "auto" else ()
        ):
            predicted = logistic.fit(X[train], tags[train]).predict(X[test])
            fold[f"logistic on {kind}"] = micro_f1(truth[test], predicted)
        scores.append(fold)
    return {"data": name} | pd.DataFrame(scores).mean().to_dict()


def text_scores() -> list[dict]:
    folder = DATA / "tags" / "brighter-german"
    votes = pd.read_csv(folder / "votes.csv", keep_default_na=False)
    texts = pd.read_csv(folder / "texts.csv", index_col="id")
    truth = tag_matrix(pd.read_csv(folder / "truth.csv", index_col="id")["label"])
    fitted = PartialMultiLabelClassifier(random_state=0).fit(texts, votes)
    results = {
        "votes alone": tag_matrix(resolve(votes, tags=True).labels["label"], list(truth)),
        "votes and texts": pd.DataFrame(fitted.labels_, texts.index, fitted.classes_),
    }
    return [
        {"from": name}
        | {
            kind: 100 * f1_score(truth, tags.loc[truth.index, list(truth)], average=kind)
            for kind in ("micro", "macro")
        }
        for name, tags in results.items()
    ]


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("part", choices=["tables", "texts"])
    parser.add_argument("--method", default="auto", choices=METHODS)
    parser.add_argument("--only", nargs="+", default=TABLES, choices=TABLES)
    parser.add_argument("--folds", type=int, default=5, help="Run only so many of the five.")
    parser.add_argument("--true-tags", action="store_true")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.part == "texts":
        report(text_scores(), options.out)
    else:
        rows = [
            table_scores(n, options.method, options.true_tags, options.folds) for n in options.only
        ]
        means = pd.DataFrame(rows).mean(numeric_only=True).to_dict()
        report([*rows, {"data": "mean"} | means], options.out)


if __name__ == "__main__":
    main()

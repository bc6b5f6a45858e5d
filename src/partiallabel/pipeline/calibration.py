"""Honest probabilities without true labels.

A network's logits on rows that it did not train on, and a model of the labels, are fitted together
to make those rows' labels as likely as possible. The same likelihood compares methods.
"""

import hashlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from partiallabel.data.labels import Labels
from partiallabel.pipeline.label_models import (
    UNSEEN_SHARE,
    Observed,
    SetModel,
    VoteModel,
    label_model,
)

_MOST_CELLS = 1_000_000
_ANNOTATOR_PARTS = 10


@dataclass(frozen=True)
class Calibrator:
    """probabilities = (1 - floor) · softmax(scale · logits) + floor / classes.

    Each of `ties` is a group of classes that the labels never tell apart. Whatever the network
    prefers among them is chance, so they share their probability equally.
    """

    scale: float = 1.0
    floor: float = 0.0
    ties: Sequence[Sequence[int]] = ()

    def __call__(self, logits: Tensor) -> Tensor:
        classes = logits.shape[1]
        chances = (logits * self.scale).softmax(dim=1) * (1 - self.floor) + self.floor / classes
        for group in self.ties:
            tied = torch.from_numpy(np.isin(np.arange(classes), group))
            shared = (chances * tied).sum(dim=1, keepdim=True) / len(group)
            chances = torch.where(tied, shared, chances)
        return chances


def chunks(rows: int, width: float) -> Iterator[np.ndarray]:
    size = max(int(_MOST_CELLS / width), 1)
    return (np.arange(start, min(start + size, rows)) for start in range(0, rows, size))


def _width(labels: Labels) -> float:
    """Cells of working memory per row."""
    votes = len(labels.votes.row) / len(labels) if labels.votes else 1
    return len(labels.classes) * max(votes, 1)


def _parts(labels: Labels, count: int) -> np.ndarray:
    """Which of `count` label models judges each row. It goes by id, so it holds for any subset."""
    if count == 1:
        return np.zeros(len(labels), int)
    digests = (hashlib.sha256(id_.encode(errors="replace")).digest() for id_ in labels.ids)
    return np.array([digest[0] for digest in digests]) % count


@dataclass(frozen=True)
class Calibration:
    """`likelihood` is the mean log-likelihood of the held-out labels: higher is better."""

    calibrator: Calibrator
    label_models: list[SetModel | VoteModel]
    likelihood: float = 0.0

    @torch.no_grad()
    def evidence(self, labels: Labels) -> np.ndarray:
        """(rows, classes): the log-likelihood of each row's labels under each class."""
        result = np.empty(labels.candidates.shape, np.float32)
        parts = _parts(labels, len(self.label_models))
        for part, model in enumerate(self.label_models):
            own = np.flatnonzero(parts == part)
            for rows in chunks(len(own), _width(labels)):
                result[own[rows]] = model(Observed(labels.take(own[rows]))).numpy()
        return result

    def joint(self, logits: np.ndarray, labels: Labels, sharpen: float = 1.0) -> Tensor:
        """log P(class, labels | features)."""
        belief = self.calibrator(torch.from_numpy(logits) * sharpen).clamp(min=1e-30).log()
        return belief + torch.from_numpy(self.evidence(labels))

    def posterior(self, logits: np.ndarray, labels: Labels, sharpen: float = 1.0) -> np.ndarray:
        """Each row's class, given its features and its labels."""
        return self.joint(logits, labels, sharpen).softmax(dim=1).numpy()


def calibrate(logits: np.ndarray | None, labels: Labels, *, held_out: bool = True) -> Calibration:
    """Fit to `logits`, or with None to the labels alone.

    Logits that were not `held_out` cannot show their own overconfidence, and are left as they are.
    """
    most = max(int(_MOST_CELLS / _width(labels)), 500)
    labelled = np.flatnonzero(labels.sizes > 0) if labels.candidates.nnz else np.arange(len(labels))
    rows = np.sort(np.random.default_rng(0).permutation(labelled)[:most])
    labels = labels.take(rows)
    values = np.zeros(labels.candidates.shape, np.float32) if logits is None else logits[rows]
    calibrator, model = _maximise(values, labels, fit_scale=held_out)
    models = [model]
    named = bool(labels.votes and labels.votes.annotators)
    parts = _parts(labels, _ANNOTATOR_PARTS if named else 1)
    if len(np.unique(parts)) > 1:
        # An annotator's confusions, fitted to few votes, explain those very votes too well.
        rests = (np.flatnonzero(parts != part) for part in range(_ANNOTATOR_PARTS))
        scaled = values * calibrator.scale
        models = [_maximise(scaled[rest], labels.take(rest), fit_scale=False)[1] for rest in rests]
    joint = Calibration(calibrator, models).joint(values, labels)
    return Calibration(calibrator, models, float(joint.logsumexp(dim=1).mean()))


@torch.enable_grad()
def _maximise(
    logits: np.ndarray, labels: Labels, *, fit_scale: bool
) -> tuple[Calibrator, SetModel | VoteModel]:
    observed, model, values = Observed(labels), label_model(labels), torch.from_numpy(logits)
    log_scale = torch.zeros((), requires_grad=fit_scale)

    def calibrated() -> tuple[Tensor, Tensor, Tensor]:
        scale = log_scale.clamp(-5, 4).exp()
        belief = (values * scale).softmax(dim=1)
        floor = UNSEEN_SHARE * (1 - belief.amax(dim=1).mean()) + 1e-6
        return belief * (1 - floor) + floor / values.shape[1], scale, floor

    optimizer = torch.optim.LBFGS(
        [*model.parameters(), log_scale],
        max_iter=60,
        history_size=10,
        tolerance_change=1e-4,
        line_search_fn="strong_wolfe",
    )

    def closure() -> Tensor:
        optimizer.zero_grad()
        likelihood = (calibrated()[0].log() + model(observed)).logsumexp(dim=1).sum()
        loss = model.penalty() + log_scale.square() / 2 - likelihood
        loss.backward()
        return loss

    optimizer.step(closure)
    with torch.no_grad():
        _, scale, floor = calibrated()
    return Calibrator(float(scale), float(floor)), model


def covering_rate(logits: np.ndarray, labels: Labels) -> float:
    """The share of labelled rows whose predicted class is a candidate."""
    rows = np.flatnonzero(labels.sizes > 0)
    return float(labels.candidates[rows, logits.argmax(axis=1)[rows]].mean()) if len(rows) else 0.0


def held_out_estimates(
    calibration: Calibration, logits: np.ndarray, labels: Labels
) -> dict[str, float]:
    """How the classifier does on rows that it did not train on.

    Its accuracy is estimated as the mean posterior probability of the class that it predicts.
    """
    right = 0.0
    for rows in chunks(*logits.shape):
        posterior = calibration.posterior(logits[rows], labels.take(rows))
        right += float(posterior[np.arange(len(rows)), logits[rows].argmax(axis=1)].sum())
    return {
        "rows": len(labels),
        "likelihood": calibration.likelihood,
        "covering_rate": covering_rate(logits, labels),
        "estimated_accuracy": right / len(labels),
    }

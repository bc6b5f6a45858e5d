"""Honest probabilities without true labels.

A network's logits on rows that it did not train on, and a model of the labels, are fitted together
to make those rows' labels as likely as possible. The same likelihood compares methods.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from partiallabel.data.labels import Labels
from partiallabel.pipeline.label_models import Observed, SetModel, VoteModel, label_model

# A confident mistake of the classifier looks just like a set that misses the truth. The data cannot
# tell them apart, so this share of the classifier's expected mistakes is taken to be confident.
CONFIDENT_SHARE = 0.2
_MOST_CELLS = 1_000_000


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


@dataclass(frozen=True)
class Calibration:
    """`likelihood` is the mean log-likelihood of the held-out labels: higher is better."""

    calibrator: Calibrator
    label_model: SetModel | VoteModel
    likelihood: float

    @torch.no_grad()
    def evidence(self, labels: Labels) -> np.ndarray:
        """(rows, classes): the log-likelihood of each row's labels under each class."""
        parts = (labels.take(rows) for rows in chunks(len(labels), _width(labels)))
        return np.concatenate([self.label_model(Observed(part)).numpy() for part in parts])

    def posterior(self, logits: np.ndarray, labels: Labels, sharpen: float = 1.0) -> np.ndarray:
        """Each row's class, given its features and its labels."""
        belief = self.calibrator(torch.from_numpy(logits) * sharpen).clamp(min=1e-30).log()
        return (belief + torch.from_numpy(self.evidence(labels))).softmax(dim=1).numpy()


@torch.enable_grad()  # type: ignore[no-untyped-call]
def calibrate(logits: np.ndarray | None, labels: Labels, *, held_out: bool = True) -> Calibration:
    """Fit to `logits`, or with None to the labels alone.

    Logits that were not `held_out` cannot show their own overconfidence, and are left as they are.
    """
    most = max(int(_MOST_CELLS / _width(labels)), 500)
    rows = np.sort(np.random.default_rng(0).permutation(len(labels))[:most])
    observed, model = Observed(labels.take(rows)), label_model(labels)
    classes = len(labels.classes)
    values = torch.zeros(len(rows), classes) if logits is None else torch.from_numpy(logits[rows])
    log_scale = torch.zeros((), requires_grad=held_out)

    def measure() -> tuple[Tensor, Tensor, Tensor]:
        scale = log_scale.clamp(-5, 4).exp()
        belief = (values * scale).softmax(dim=1)
        floor = CONFIDENT_SHARE * (1 - belief.amax(dim=1).mean()) + 1e-6
        belief = belief * (1 - floor) + floor / classes
        return (belief.log() + model(observed)).logsumexp(dim=1).mean(), scale, floor

    parameters = [*model.parameters(), log_scale]
    optimizer = torch.optim.LBFGS(
        parameters,
        max_iter=60,
        history_size=20,
        tolerance_change=1e-4,
        line_search_fn="strong_wolfe",
    )

    def closure() -> Tensor:
        optimizer.zero_grad()
        loss = -measure()[0] * len(rows) + model.penalty() + log_scale.square() / 2
        loss.backward()  # type: ignore[no-untyped-call]
        return loss

    optimizer.step(closure)  # type: ignore[no-untyped-call]
    with torch.no_grad():
        likelihood, scale, floor = map(float, measure())
    return Calibration(Calibrator(scale, floor), model, likelihood)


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

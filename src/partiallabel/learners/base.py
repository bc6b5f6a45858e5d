"""What a learner is: it takes NumPy arrays, and returns a predictor with `logits(X)`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.errors import InputError
from partiallabel.learners.em import (
    expectation_maximisation,
    label_evidence,
    labelled_rows,
    tempered,
)
from partiallabel.support.chunks import row_chunks
from partiallabel.support.fields import validate
from partiallabel.support.progress import SILENT, Progress
from partiallabel.support.settings import Request, Settings
from partiallabel.support.state import Arrays, restored, state_of

if TYPE_CHECKING:
    from partiallabel.features.pixels import Pixels
    from partiallabel.training.world import World

History = list[dict[str, float]]

_INNER_FOLDS = 3  # Each round of EM fits once for each, so more would slow every learner.


class Predictor(ABC):
    """A trained classifier. A subclass needs only `logits`.

    A dataclass of arrays and JSON values can be saved as it is. It can be exported too, if `logits`
    keeps to the NumPy operations that `support.tracing` knows.
    """

    holds_rows = False  # Whether training rows can be read from its state.
    can_be_stored = True

    @abstractmethod
    def logits(self, X: Any) -> Any:
        """Return (rows, classes) scores from standardised float32 features, or from pixels."""

    @property
    def cells_per_row(self) -> int:
        """How many numbers `logits` holds for a row, which bounds the rows it gets at once."""
        return 0

    def embed(self, X: np.ndarray) -> np.ndarray | None:
        """Return a vector for each row, or None if the predictor has learnt no embedding."""
        return None

    def move_to(self, device_name: str) -> None:
        """Move to the named device. A predictor that runs in NumPy ignores this."""
        return

    def state(self) -> tuple[dict[str, Any], Arrays]:
        """Return what a run stores: JSON values and named arrays."""
        return state_of(self)

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: Arrays, encoder: Any) -> "Predictor":
        """Rebuild a predictor from its `state`. `encoder` is the user's, if they named one."""
        return restored(cls, settings, arrays)

    def trace(self, X: Any) -> Any:
        """Return the logits of traced inputs, for an ONNX export."""
        return self.logits(X)


def in_chunks(function: Any, X: Any, rows: np.ndarray, cells_per_row: int = 0) -> np.ndarray:
    """Return `function(X[rows])`, computed a few rows at a time to bound the memory."""
    result = np.empty((0, 0), np.float32)
    for part in row_chunks(len(rows), max(np.prod(X.shape[1:]), cells_per_row, 256)):
        values = function(X[rows[part]])
        if not part[0]:
            result = np.empty((len(rows), values.shape[1]), np.float32)
        result[part] = values
    return result


def logits_of(predictor: Predictor, X: Any, rows: np.ndarray) -> np.ndarray:
    """Return the predictor's logits for `X[rows]`, in bounded memory."""
    return in_chunks(predictor.logits, X, rows, predictor.cells_per_row)


@dataclass(frozen=True)
class Problem:
    """What every learner of a fit learns from.

    Attributes
    ----------
    X
        An array with a row for each of `labels`, or something that gives `X[rows]` as one.
    settings
        The settings of `request`, with every default filled.
    evidence
        (rows, classes): log P(class | the row's votes, or its set and the class names). It is None
        where the candidate sets say everything. For tags, it is their log-odds given the labels.
    weights
        Each row's weight in the loss, positive and with mean 1, or None if all rows count alike.
    pixels
        The network to train, if `X` is pixels.
    starts
        An earlier run's predictors to start from, by their trial's name and their fold.
    """

    X: Any
    labels: Labels
    request: Request
    settings: Settings
    evidence: np.ndarray | None = None
    weights: np.ndarray | None = None
    pixels: "Pixels | None" = None
    starts: Mapping[tuple[str, int], Predictor] = field(default_factory=dict)

    @property
    def on_pixels(self) -> bool:
        """Whether `X` is images, on which a network trains."""
        return len(self.X.shape) > 2

    @property
    def has_fixed_features(self) -> bool:
        """Whether `X` is the features themselves, and not the input of an encoder to train."""
        return not (self.on_pixels or self.request.own_encoder)


@dataclass(frozen=True)
class Trained:
    """A predictor, and how it came about.

    Attributes
    ----------
    history
        A row of measurements for each epoch, if the learner has epochs.
    resumed_from_epoch
        The number of epochs that were loaded from a checkpoint.
    """

    predictor: Predictor
    settings: dict[str, Any] = field(default_factory=dict)
    history: History = field(default_factory=list)
    resumed_from_epoch: int = 0


@dataclass(frozen=True)
class Runtime:
    """Where a fit runs, and who hears of it. None of this changes what is learnt.

    Attributes
    ----------
    world
        The device, and the other processes under `torchrun`.
    progress
        The listener for messages and progress bars.
    checkpoints
        The folder in which networks are saved as they train, if any.
    observer
        A function that is called after each epoch of the main network.
    begin
        A function that is called once, when the input has passed every check.
    """

    world: "World"
    progress: Progress = SILENT
    checkpoints: Path | None = None
    observer: Callable[[Trained], object] = lambda trained: None
    begin: Callable[[], None] = lambda: None


@dataclass
class Learner:
    """A way to train a predictor. A subclass needs only `predictor` and `fit`.

    Training has three levels, and a subclass overrides the lowest that it can. `train` loops over
    the folds. `fit_labels` learns from ambiguous labels by EM, which calls `fit` and `believe`.
    `fit` learns from a distribution over the classes for each row. For tags, `fit_tags` takes the
    place of `fit_labels`, and a learner without it refuses them.

    Attributes
    ----------
    name
        What tells this learner from the others of a fit. A subclass's fields are its settings.
    predictor
        The class that `fit` returns.
    rounds
        The number of rounds of EM before the last `fit`.
    """

    name: str

    predictor: ClassVar[type[Predictor]]
    rounds: ClassVar[int] = 4

    def fit(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Predictor:
        """Learn each row's distribution over the classes, `targets`. A weight may be zero."""
        raise NotImplementedError

    def believe(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Return the logits of the training rows, each from a fit that did not see its target."""
        logits, part = np.zeros_like(targets), np.arange(len(X)) % _INNER_FOLDS
        for index in np.unique(part) if len(X) > 1 else ():
            rest, held = part != index, np.flatnonzero(part == index)
            logits[held] = logits_of(self.fit(X[rest], targets[rest], weights[rest]), X, held)
        return logits

    def fit_labels(
        self, X: np.ndarray, evidence: np.ndarray, labelled: np.ndarray, weights: np.ndarray
    ) -> Predictor:
        """Learn from `evidence`, which is log P(class | labels) for rows in random order.

        `labelled` marks the rows whose labels say anything.
        """
        X, evidence, weights = X[labelled], evidence[labelled], weights[labelled]
        targets = expectation_maximisation(
            lambda targets: tempered(self.believe(X, targets, weights), targets, evidence, weights),
            evidence,
            self.rounds,
        )
        return self.fit(X, targets, weights)

    def fit_tags(self, X: np.ndarray, evidence: np.ndarray, weights: np.ndarray) -> Predictor:
        """Learn each tag's log-odds, from those that the labels give, for rows in random order."""
        raise NotImplementedError

    def train(
        self, problem: Problem, folds: Mapping[int, np.ndarray], runtime: Runtime
    ) -> list[Trained]:
        """Return a predictor for each fold's training rows.

        Folds count from 1. Fold 0 is the main predictor, which trains on all the rows it may.
        """
        trained = []
        weights = np.ones(len(problem.labels), "f") if problem.weights is None else problem.weights
        for fold, rows in folds.items():
            rows = np.random.default_rng([problem.request.seed, fold]).permutation(rows)
            if problem.labels.are_tags and problem.evidence is not None:
                labelled = labelled_rows(problem.labels)[rows]
                rows = rows[labelled] if labelled.any() else rows
                predictor = self.fit_tags(problem.X[rows], problem.evidence[rows], weights[rows])
            else:
                evidence, labelled = label_evidence(
                    problem.labels, rows, problem.evidence if self.takes_evidence else None
                )
                predictor = self.fit_labels(problem.X[rows], evidence, labelled, weights[rows])
            trained.append(Trained(predictor, self.settings()))
        return trained

    def check(self, problem: Problem) -> None:
        """Refuse a problem that this learner cannot learn from, before anything is written."""
        if not problem.has_fixed_features:
            raise InputError(
                f"The method {self.name!r} learns from fixed features, and cannot train an "
                "encoder. Leave out --fine-tune and --recipe, and either name a pretrained "
                "--encoder or leave that out too."
            )

    @classmethod
    def names(cls) -> Sequence[str]:
        """Return the values of `--method` that ask for this class."""
        return [cls.__name__.lower()]

    @classmethod
    def named(cls, method: Any) -> Self | None:
        """Return the learner that `--method` asks for, if it is of this class."""
        return cls(method) if isinstance(method, str) and method in cls.names() else None

    @property
    def method_name(self) -> str:
        """The `--method` that a run records. Several trials may share one."""
        return self.name

    @property
    def takes_evidence(self) -> bool:
        """Whether the learner trains on `Problem.evidence`, and not just on the candidate sets."""
        return True

    @property
    def learns_tags(self) -> bool:
        """Whether the learner can give a row several tags."""
        return type(self).fit_tags is not Learner.fit_tags

    def settings(self) -> dict[str, Any]:
        """Return the learner's settings, which `--set` can change."""
        return {item.name: getattr(self, item.name) for item in fields(self)[1:]}

    def configure(self, settings: Mapping[str, Any]) -> None:
        """Change some of the learner's settings, and refuse invalid values."""
        vars(self).update(settings)
        validate(self)

    def seconds_per_epoch(self, problem: Problem, runtime: Runtime) -> float:
        """Return the time that an epoch takes, or zero for a learner without epochs."""
        return 0.0

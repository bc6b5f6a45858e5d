"""What a learner is: NumPy arrays in, and out a predictor with `logits(X)`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.errors import InputError
from partiallabel.learners.em import expectation_maximisation, label_evidence, tempered
from partiallabel.support.chunks import row_chunks
from partiallabel.support.fields import validate
from partiallabel.support.progress import SILENT, Progress
from partiallabel.support.settings import Request, Settings
from partiallabel.support.state import Arrays, restored, state_of

if TYPE_CHECKING:
    from partiallabel.features.pixels import Pixels
    from partiallabel.training.world import World

History = list[dict[str, float]]


class Predictor(ABC):
    """Only `logits` is needed.

    A dataclass of arrays and JSON values can be saved as it is. It can be exported too, if `logits`
    keeps to the NumPy operations that `support.tracing` knows.
    """

    holds_rows = False  # Whether training rows can be read from its state.
    can_be_stored = True

    @abstractmethod
    def logits(self, X: Any) -> Any:
        """(rows, classes), from standardised features in single precision, or from pixels."""

    @property
    def cells_per_row(self) -> int:
        """How many numbers `logits` holds for a row, where that is more than its features."""
        return 0

    def embed(self, X: np.ndarray) -> np.ndarray | None:
        """A vector for each row, if it has learnt any."""
        return None

    def move_to(self, device_name: str) -> None:
        """For a predictor that can use a GPU."""
        return

    def state(self) -> tuple[dict[str, Any], Arrays]:
        return state_of(self)

    @classmethod
    def restore(cls, settings: dict[str, Any], arrays: Arrays, encoder: Any) -> "Predictor":
        """`encoder` is the user's own, if they named one."""
        return restored(cls, settings, arrays)

    def trace(self, X: Any) -> Any:
        """`logits` in an export."""
        return self.logits(X)


def in_chunks(function: Any, X: Any, rows: np.ndarray, cells_per_row: int = 0) -> np.ndarray:
    """`function(X[rows])`, in bounded memory."""
    result = np.empty((0, 0), np.float32)
    for part in row_chunks(len(rows), max(np.prod(X.shape[1:]), cells_per_row, 256)):
        values = function(X[rows[part]])
        if not part[0]:
            result = np.empty((len(rows), values.shape[1]), np.float32)
        result[part] = values
    return result


def logits_of(predictor: Predictor, X: Any, rows: np.ndarray) -> np.ndarray:
    return in_chunks(predictor.logits, X, rows, predictor.cells_per_row)


@dataclass(frozen=True)
class Problem:
    """What there is to learn from.

    Attributes:
        X: An array with a row for each of `labels`, or something that gives `X[rows]` as one.
        settings: Those of `request`, with every default filled.
        evidence: (rows, classes): log P(class | the row's votes, or its set and the class names).
        weights: Each row's weight in the loss, with mean 1, or None if all rows count alike.
        pixels: The network to train, if `X` is pixels.
        starts: An earlier run's predictors to start from, by their trial's name and their fold.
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
        return len(self.X.shape) > 2

    @property
    def has_fixed_features(self) -> bool:
        return not (self.on_pixels or self.request.own_encoder)


@dataclass(frozen=True)
class Trained:
    """A predictor, and how it came about.

    Attributes:
        history: A row per epoch, if it had any.
        resumed_from_epoch: The epochs that a checkpoint had behind it.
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
    observer: Callable[[Trained], None] = lambda trained: None
    begin: Callable[[], None] = lambda: None
    pixels: "Pixels | None" = None
    starts: Mapping[tuple[str, int], Predictor] = field(default_factory=dict)


@dataclass
class Learner:
    """Only `fit` is needed: EM makes a partial-label learner of it.

    Attributes:
        name: Tells it from the other learners of a fit. A subclass's fields are its settings.
        predictor: The class that `fit` returns.
        rounds: Of EM, before the last `fit`.
        ends_search: If it clearly wins `auto`'s first round, networks have nothing to add.
        in_background: Whether it may train on a thread of its own, beside other learners.
    """

    name: str

    predictor: ClassVar[type[Predictor]]
    rounds: ClassVar[int] = 4
    ends_search: ClassVar[bool] = False
    in_background: ClassVar[bool] = False

    def fit(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> Predictor:
        """Learn each row's distribution over the classes, `targets`. A weight may be zero."""
        raise NotImplementedError

    def believe(self, X: np.ndarray, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """The logits of these very rows, each from a fit that did not see its target."""
        logits, part = np.zeros_like(targets), np.arange(len(X)) % 3
        for index in np.unique(part) if len(X) > 1 else ():
            rest, held = part != index, np.flatnonzero(part == index)
            logits[held] = logits_of(self.fit(X[rest], targets[rest], weights[rest]), X, held)
        return logits

    def most_rows(self, classes: int) -> int | None:
        """How many labelled rows it trains on, if not on all."""
        return None

    def fit_labels(self, X: np.ndarray, evidence: np.ndarray, labelled: np.ndarray) -> Predictor:
        """From log P(class | labels) of rows in random order. Only `labelled` ones say anything."""
        rows = np.flatnonzero(labelled)[: self.most_rows(evidence.shape[1])]
        X, evidence, weights = X[rows], evidence[rows], np.ones(len(rows), np.float32)
        targets = expectation_maximisation(
            lambda targets: tempered(self.believe(X, targets, weights), targets, evidence),
            evidence,
            self.rounds,
        )
        return self.fit(X, targets, weights)

    def train(
        self, problem: Problem, folds: Mapping[int, np.ndarray], runtime: Any
    ) -> list[Trained]:
        """A predictor for each fold's training rows. Folds count from 1, and 0 is the main one.

        `runtime` has the processes and checkpoints, which only networks use.
        """
        trained = []
        for fold, rows in folds.items():
            rows = np.random.default_rng([problem.request.seed, fold]).permutation(rows)
            votes = problem.evidence if self.takes_evidence else None
            predictor = self.fit_labels(
                problem.X[rows], *label_evidence(problem.labels, rows, votes)
            )
            trained.append(Trained(predictor, self.own_settings()))
        return trained

    def check(self, problem: Problem) -> None:
        """Refuse what it cannot learn from, before anything is written."""
        if not problem.has_fixed_features:
            raise InputError(
                f"{self.name!r} takes fixed features, and trains no encoder. Leave out --fine-tune "
                "and --recipe, and name a pretrained --encoder or none."
            )

    @classmethod
    def names(cls) -> Sequence[str]:
        """What `--method` calls it."""
        return [cls.__name__.lower()]

    @classmethod
    def named(cls, method: Any) -> Self | None:
        """The learner that `--method` asks for, if it is of this class."""
        return cls(method) if isinstance(method, str) and method in cls.names() else None

    @classmethod
    def shortlist(cls, problem: Problem) -> Sequence[Self]:
        """What `auto` should try, most promising first."""
        return []

    @property
    def method_name(self) -> str:
        return self.name

    @property
    def takes_evidence(self) -> bool:
        """Whether it trains on `Problem.evidence`, and not just on the candidate sets."""
        return True

    @property
    def quick(self) -> bool:
        """Whether `auto` tries it in the first round."""
        return True

    @property
    def stands_in(self) -> bool:
        """Whether `auto` drops it once the second round has run.

        A short run fits the sets as well as a long one, but errs more within them, where held-out
        labels cannot see it.
        """
        return False

    @property
    def for_noisy_sets(self) -> bool:
        """Whether `auto` tries it only once sets have been shown to miss the truth."""
        return False

    def own_settings(self) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)[1:]}

    def configure(self, settings: Mapping[str, Any]) -> None:
        vars(self).update(settings)
        validate(self)

    def seconds_per_epoch(self, problem: Problem, runtime: Any) -> float:
        """For `--time-budget` and estimates. Zero for a learner without epochs."""
        return 0.0

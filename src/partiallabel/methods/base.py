"""What a method is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Protocol, Self, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn

from partiallabel.errors import InputError, listing
from partiallabel.support.devices import to_device_of

# Inputs → (logits, unit-length embeddings), for the whole batch.
Forward = Callable[[Tensor], tuple[Tensor, Tensor]]


@dataclass(frozen=True)
class Task:
    """The rows that one network trains on, and the length of its run.

    Attributes:
        candidates: (rows, classes) booleans. An unlabelled row has every class.
        steps: The number of steps in the whole run.
        paper: Whether settings left at None take the paper's constants.
        majority: Each row's most voted class, or -1 where it is unlabelled.
        evidence: With votes, (rows, classes): log P(class | the row's votes).
        certain: Which rows a person has corrected.
        balance: Whether rare classes should count as much as frequent ones.
        networks: Above 1 only for a `stackable` method. Their rows then follow each other.
        fine_tune: Whether the network starts from a pretrained backbone.
    """

    candidates: Tensor
    epochs: int
    steps: int
    batch_size: int
    seed: int = 0
    paper: bool = False
    majority: Tensor | None = None
    evidence: Tensor | None = None
    certain: Tensor | None = None
    balance: bool = False
    networks: int = 1
    fine_tune: bool = False

    @property
    def rows(self) -> int:
        return self.candidates.shape[0]

    @property
    def classes(self) -> int:
        return self.candidates.shape[1]

    def uniform_targets(self) -> Tensor:
        targets = self.candidates.to(torch.get_default_dtype())
        return targets.div_(targets.sum(dim=1, keepdim=True))


def _whole(values: Tensor) -> Tensor:
    return values


@dataclass
class Batch:
    """One step's rows.

    With several processes, `view` returns this process's share, while the network returns
    outputs for the whole batch. Every process so computes the same loss and the same state.

    Attributes:
        rows: Indices into the task's rows.
        view: `view(0)` is the query view and `view(1)` the stronger key view. Each higher number
            is another draw of the key view.
        rng: Random draws for this step, the same on every process and after a resume.
        gather: Joins the outputs of a method's own modules, such as a key network.
        share: Takes this process's share of a tensor that has a row per row of the batch.
        metrics: Scalars that the step puts here are averaged into `history.csv`.
        networks: Above 1 only for a `stackable` method: the batch then has that many equal parts,
            each for another network.
    """

    rows: Tensor
    candidates: Tensor
    epoch: int
    view: Callable[[int], Tensor]
    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    gather: Callable[[Tensor], Tensor] = _whole
    share: Callable[[Tensor], Tensor] = _whole
    metrics: dict[str, Tensor] = field(default_factory=dict)
    networks: int = 1

    def mixup(self, inputs: Tensor, targets: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
        """Blend each row with another by Beta(α, α), with the larger weight on the row itself."""
        draw = float(self.rng.beta(alpha, alpha))
        other = min(draw, 1 - draw)
        places = np.arange(len(targets)).reshape(self.networks, -1)
        partner = to_device_of(places[:, self.rng.permutation(places.shape[1])].ravel(), targets)
        mixed = inputs.lerp(self.gather(inputs)[self.share(partner)], other)
        return mixed, targets.lerp(targets[partner], other)


@runtime_checkable
class Method(Protocol):
    """The least that a way to train on candidate sets must have. `BaseMethod` has the rest."""

    def setup(self, network: nn.Module, task: Task) -> nn.Module | None:
        """Prepare a run. Returns a module that holds all state, which the checkpoint saves."""

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """The loss of one batch."""


class State(nn.Module):
    """A method's state: each tensor becomes a buffer."""

    def __init__(self, **parts: Tensor | nn.Module) -> None:
        super().__init__()
        self.add(**parts)

    def add(self, **parts: Tensor | nn.Module) -> None:
        for name, part in parts.items():
            if isinstance(part, Tensor):
                self.register_buffer(name, part)
            else:
                self.add_module(name, part)

    def __getattr__(self, name: str) -> Any:
        return super().__getattr__(name)


@dataclass
class BaseMethod:
    """A method's optional members, at their defaults. Its dataclass fields are its settings.

    Attributes:
        contrastive: The network gets a projection head.
        replayable: On a GPU, a step may be recorded once an epoch and replayed as a CUDA graph.
            It must then draw nothing on the host and read no tensor's value, and its Python
            values may change only with `batch.epoch` or in `begin_epoch`. A subclass does not
            inherit this promise.
        stackable: The folds of a small network may train as one batch. That needs a row's loss and
            state to depend only on the rows of its own network, as with `batch.mixup`. A subclass
            does not inherit this either.
    """

    contrastive: ClassVar[bool] = False
    replayable: ClassVar[bool] = False
    stackable: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.replayable = vars(cls).get("replayable", False)
        cls.stackable = vars(cls).get("stackable", False)

    def setup(self, network: Any, task: Task) -> nn.Module | None:
        """Prepare a run. Returns a module that holds all state, which the checkpoint saves."""
        return None

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """The loss of one batch."""
        raise InputError(f"The method {type(self).__name__} needs step(network, batch).")

    def begin_epoch(self, epoch: int) -> None:
        """Called before an epoch's first step. `epoch` counts from 0."""

    def end_epoch(self) -> dict[str, float]:
        """Called after an epoch's last step. Returns more columns for the history."""
        return {}

    def end_training(self) -> None:
        """Called once the last checkpoint is saved. It may still change the network."""

    # These two let scikit-learn clone a method and search over its settings.

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def set_params(self, **params: Any) -> Self:
        if unknown := params.keys() - self.get_params().keys():
            raise InputError(
                f"{type(self).__name__} has no setting {listing(sorted(unknown))}. "
                f"It has {listing(self.get_params(), 20) or 'none'}."
            )
        vars(self).update(params)
        return self

    def _default(self, **defaults: Any) -> None:
        """Give a value to each setting that is still None."""
        self.set_params(**{k: v for k, v in defaults.items() if getattr(self, k) is None})

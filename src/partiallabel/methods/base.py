"""What a method is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields, replace
from functools import wraps
from typing import Any, ClassVar, Protocol, Self, TypeVar, runtime_checkable

import numpy as np
import torch
from torch import Tensor, nn

from partiallabel.augment.draws import mixup_draws
from partiallabel.errors import InputError, listing
from partiallabel.support.devices import to_device_of

# A network maps inputs to the logits and the unit-length embeddings of the whole batch.
Forward = Callable[[Tensor], tuple[Tensor, Tensor]]
_M = TypeVar("_M")


@dataclass(frozen=True)
class Task:
    """The rows that a method trains on, and the length of the run.

    Parameters
    ----------
    candidates : Tensor of shape (rows, classes)
        A boolean mask of each row's candidates. An unlabelled row has every class.
    epochs : int
        The number of epochs in the run.
    steps : int
        The number of steps in the whole run.
    batch_size : int
        The usual number of rows in a step.
    seed : int, default=0
        The seed for any draws that `setup` makes.
    paper : bool, default=False
        Whether settings that are left at None take the paper's constants.
    majority : Tensor of shape (rows,), optional
        Each row's most voted class, or -1 where it is unlabelled.
    evidence : Tensor of shape (rows, classes), optional
        The log probability of each class given the row's votes, if there are votes.
    certain : Tensor of shape (rows,), optional
        A boolean mask of the rows that a person has corrected.
    balance : bool, default=False
        Whether rare classes should count as much as frequent ones.
    networks : int, default=1
        The number of networks that train at once, which is above 1 only for a `stackable` method.
        The rows are then listed for the first network, then for the second, and so on.
    fine_tune : bool, default=False
        Whether the network starts from a pretrained backbone.
    tags : bool, default=False
        Whether a row has any number of tags. `evidence` then holds the log-odds of each.

    Examples
    --------
    >>> task = Task(torch.tensor([[True, True], [False, True]]), epochs=1, steps=1, batch_size=2)
    >>> task.uniform_targets()
    tensor([[0.5000, 0.5000],
            [0.0000, 1.0000]])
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
    tags: bool = False

    @property
    def rows(self) -> int:
        """The number of rows."""
        return self.candidates.shape[0]

    @property
    def rows_per_epoch(self) -> int:
        """The number of rows that a network sees in an epoch."""
        return self.rows // self.networks

    @property
    def classes(self) -> int:
        """The number of classes."""
        return self.candidates.shape[1]

    def uniform_targets(self) -> Tensor:
        """Return targets that share each row's probability equally among its candidates.

        Returns
        -------
        Tensor of shape (rows, classes)
            A new tensor, which the method may keep and change.
        """
        targets = self.candidates.to(torch.get_default_dtype())
        return targets.div_(targets.sum(dim=1, keepdim=True))


def _unchanged(values: Tensor) -> Tensor:
    return values


@dataclass
class Batch:
    """The rows of one step.

    With several processes, `view` returns this process's share, while the network returns
    outputs for the whole batch. So every process computes the same loss and the same state.

    Parameters
    ----------
    rows : Tensor of shape (batch,)
        Indices into the task's rows. A row with a large `sample_weight` may occur more than once.
    candidates : Tensor of shape (batch, classes)
        A boolean mask of these rows' candidates.
    epoch : int
        The epoch, which counts from 0.
    view : callable
        `view(0)` returns the query view of the inputs, and `view(1)` the stronger key view. Each
        higher number returns another draw of the key view.
    rng : numpy.random.Generator, optional
        The source of this step's draws, which are the same on every process and after a resume.
    gather : callable, optional
        Joins all processes' outputs of one of the method's own modules, such as a key network.
    share : callable, optional
        Takes this process's share of a tensor that has a row for each row of the batch.
    metrics : dict of str to Tensor, optional
        Scalars that the step puts here are averaged into `history.csv`.
    networks : int, default=1
        The number of networks that train at once, which is above 1 only for a `stackable` method.
        The batch then has an equal part for each network.
    """

    rows: Tensor
    candidates: Tensor
    epoch: int
    view: Callable[[int], Tensor]
    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    gather: Callable[[Tensor], Tensor] = _unchanged
    share: Callable[[Tensor], Tensor] = _unchanged
    metrics: dict[str, Tensor] = field(default_factory=dict)
    networks: int = 1

    def mixup(self, inputs: Tensor, targets: Tensor, alpha: float) -> tuple[Tensor, Tensor]:
        """Blend each row with another row of the batch (Zhang et al., ICLR 2018).

        Parameters
        ----------
        inputs : Tensor
            A view of the batch.
        targets : Tensor of shape (batch, classes)
            The rows' targets.
        alpha : float
            One weight w is drawn from Beta(α, α) for the whole batch. A row gets the weight
            max(w, 1 − w), and its partner gets the rest.

        Returns
        -------
        inputs, targets : Tensor
            The blended inputs and targets.
        """
        places = np.arange(len(targets)).reshape(self.networks, -1)
        partner_weight, order = mixup_draws(self.rng, alpha, places.shape[1])
        partner = to_device_of(places[:, order].ravel(), targets)
        mixed = inputs.lerp(self.gather(inputs)[self.share(partner)], partner_weight)
        return mixed, targets.lerp(targets[partner], partner_weight)


def vectorised(
    step: Callable[[_M, Forward, Batch], Tensor],
) -> Callable[[_M, Forward, Batch], Tensor]:
    """Let a step that relates the rows of a batch to each other train several networks at once.

    The step is written for one network. It counts axes from the end, and creates its state with
    `network.new_state`. For a stack of networks, every tensor that it sees then has one more
    leading axis, over which the functions of `partiallabel.losses` broadcast.
    """

    @wraps(step)
    def step_of_all_networks(method: _M, network: Forward, batch: Batch) -> Tensor:
        if batch.networks == 1:
            return step(method, network, batch)
        shape = (batch.networks, -1)
        by_network = replace(
            batch,
            rows=batch.rows.view(shape),
            candidates=batch.candidates.unflatten(0, shape),
            view=lambda which: batch.view(which).unflatten(0, shape),
        )
        return step(method, network, by_network)

    return step_of_all_networks


@runtime_checkable
class Method(Protocol):
    """The two functions that every method must have. `BaseMethod` adds optional hooks."""

    def setup(self, network: nn.Module, task: Task) -> nn.Module | None:
        """Prepare a run.

        Parameters
        ----------
        network : torch.nn.Module
            The network that will be trained.
        task : Task
            The training rows and the length of the run.

        Returns
        -------
        torch.nn.Module or None
            A module that holds all of the method's state, which checkpoints save.
        """

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """Return the loss of one batch, and update the method's state.

        Parameters
        ----------
        network : callable
            Maps a view of the batch to its logits and its unit-length embeddings.
        batch : Batch
            The rows of this step.

        Returns
        -------
        Tensor
            The mean loss of the rows, which the training loop minimises.
        """


class State(nn.Module):
    """A module that holds a method's state, so that it is saved and moves with the network.

    Parameters
    ----------
    **parts : Tensor or torch.nn.Module
        Each part becomes an attribute. A tensor is registered as a buffer.

    Examples
    --------
    >>> list(State(targets=torch.zeros(3, 2)).state_dict())
    ['targets']
    """

    def __init__(self, **parts: Tensor | nn.Module) -> None:
        super().__init__()
        self.add(**parts)

    def add(self, **parts: Tensor | nn.Module) -> None:
        """Add more parts, as a subclass of a method may need to.

        Parameters
        ----------
        **parts : Tensor or torch.nn.Module
            Each part becomes an attribute.
        """
        for name, part in parts.items():
            if isinstance(part, Tensor):
                self.register_buffer(name, part)
            else:
                self.add_module(name, part)

    def __getattr__(self, name: str) -> Any:
        """Return a part. The override tells type checkers that it may have any type."""
        return super().__getattr__(name)


@dataclass
class BaseMethod:
    """The base class of methods, with every optional member at its default.

    A subclass is a dataclass whose fields are its settings. It implements `step`, and `setup` if it
    has state. `Method` describes the parameters of both.

    Attributes
    ----------
    contrastive : bool
        Whether the network gets a projection head.
    replayable : bool
        Whether a GPU may record a step once an epoch and replay it as a CUDA graph. The step must
        then draw no random numbers on the CPU and read no tensor's value, and its Python values may
        change only with `batch.epoch` or in `begin_epoch`. A subclass does not inherit this.
    stackable : bool
        Whether the folds of a small network may train as one batch. A row's loss and state must
        then depend only on the rows of the same network, as they do with `batch.mixup`. A subclass
        does not inherit this promise either.
    learns_tags : bool
        Whether the method can train on a `Task` with `tags`. A subclass does not inherit this.

    Examples
    --------
    >>> from partiallabel import losses
    >>> @dataclass
    ... class Tempered(BaseMethod):
    ...     temperature: float = 2.0
    ...
    ...     def step(self, network, batch):
    ...         logits, _ = network(batch.view(0))
    ...         return losses.cc_loss(logits / self.temperature, batch.candidates)
    >>> Tempered().set_params(temperature=3.0)
    Tempered(temperature=3.0)
    """

    contrastive: ClassVar[bool] = False
    replayable: ClassVar[bool] = False
    stackable: ClassVar[bool] = False
    learns_tags: ClassVar[bool] = False

    def __init_subclass__(cls, **options: Any) -> None:
        """Withdraw the promises that the subclass does not make itself."""
        super().__init_subclass__(**options)
        cls.replayable = vars(cls).get("replayable", False)
        cls.stackable = vars(cls).get("stackable", False)
        cls.learns_tags = vars(cls).get("learns_tags", False)

    def setup(self, network: Any, task: Task) -> nn.Module | None:
        """Prepare a run, and return a module that holds all state, which checkpoints save."""
        return None

    def step(self, network: Forward, batch: Batch) -> Tensor:
        """Return the loss of one batch, and update the method's state."""
        raise InputError(f"The method {type(self).__name__} needs step(network, batch).")

    def begin_epoch(self, epoch: int) -> None:
        """Prepare an epoch, before its first step.

        Parameters
        ----------
        epoch : int
            The epoch, which counts from 0.
        """

    def end_epoch(self) -> dict[str, float]:
        """Finish an epoch, after its last step.

        Returns
        -------
        dict of str to float
            More columns for this epoch's row of `history.csv`.
        """
        return {}

    def end_training(self) -> None:
        """Make any last change to the network, once the last checkpoint is saved."""

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Return the settings, so that scikit-learn can clone the method and search over them.

        Parameters
        ----------
        deep : bool, default=True
            This has no effect, because settings are not nested.

        Returns
        -------
        dict
            The value of each setting, by its name.
        """
        return {item.name: getattr(self, item.name) for item in fields(self)}

    def set_params(self, **params: Any) -> Self:
        """Change settings.

        Parameters
        ----------
        **params
            The new value of each setting, by its name.

        Returns
        -------
        self
            The method itself.
        """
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

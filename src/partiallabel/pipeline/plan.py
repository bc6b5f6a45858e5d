"""What `auto` tries: a list of trials that follows from the shape of the data alone.

>>> print(*auto_plan(Shape(rows=50, features=4, classes=10, labels="plain")), sep="\\n")
mixture         first round
em              second round
"""

from collections.abc import Collection
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, Literal

from partiallabel.learners.base import Learner, Problem
from partiallabel.learners.defaults import default_settings
from partiallabel.learners.kernel import Kernel
from partiallabel.learners.mixture import Mixture
from partiallabel.learners.neural import PlannedNetwork
from partiallabel.learners.trees import Trees
from partiallabel.support.install import has_torch
from partiallabel.support.settings import Request

_SEARCH_FROM_ROWS = 100  # With fewer, held-out labels are too few to tell the trials apart.
_FEW_EXAMPLES = 10  # Rows a class. With fewer, class means often beat every other learner.
_KERNEL_ROWS, _KERNEL_CLASSES = 20_000, 200  # Beyond these, the kernel is no longer quick.
_TREE_FEATURES = 300  # A wider table is an embedding, in which no one feature tells much.
_TREE_CLASSES = 50  # A leaf holds a value for each class, so more make a forest slow and large.
_MIXTURE_UNLABELLED = 0.2  # The mixture gains from unlabelled rows, so it needs this share of them.
_SHORT_RUN = 0.3  # This is a share of the epochs. Without mixup, a longer run only memorises.
_LIGHT_NOISE = 0.1  # A short run gets half the default noise, as it gets half the dropout.
_LINEAR_RATE = 0.02  # The linear model's learning rate is high, so that a short run converges.
_ASSUMED_MISS_RATE = 0.2  # The trial for noisy sets expects this share of them to miss the truth.


@dataclass(frozen=True)
class Shape:
    """All that the plan depends on.

    Attributes
    ----------
    labels
        "tags", or else "plain" if no row has several candidates, and otherwise "sets" or "votes".
    unlabelled
        The share of the rows that have no label.
    inputs
        "features" if they are fixed, "encoder" if the user's encoder trains on them, "pixels" for
        a network that starts from scratch, and "fine-tuning" for a pretrained one.
    folds
        The number of folds that hold rows out.
    """

    rows: int
    features: int
    classes: int
    labels: Literal["plain", "sets", "votes", "tags"]
    unlabelled: float = 0.0
    inputs: Literal["features", "encoder", "pixels", "fine-tuning"] = "features"
    folds: int = 5

    @staticmethod
    def of(problem: Problem, folds: int) -> "Shape":
        labels = problem.labels
        kind: Any = "votes" if labels.votes else "sets" if (labels.sizes > 1).any() else "plain"
        inputs: Literal["features", "encoder", "pixels", "fine-tuning"]
        if problem.on_pixels:
            inputs = "fine-tuning" if problem.request.fine_tune else "pixels"
        else:
            inputs = "encoder" if problem.request.own_encoder else "features"
        return Shape(
            rows=len(labels),
            features=problem.X.shape[1],
            classes=len(labels.classes),
            labels="tags" if labels.are_tags else kind,
            unlabelled=float((~labels.answered).mean()),
            inputs=inputs,
            folds=folds,
        )

    @property
    def has_few_examples(self) -> bool:
        is_few = self.rows < _FEW_EXAMPLES * self.classes
        return is_few and self.inputs == "features" and self.labels != "tags"


class Round(StrEnum):
    """When a trial runs. The first round is quick, and its results decide on the others."""

    FIRST = "first round"
    SECOND = "second round"
    NOISY_SETS = "second round, if sets miss the truth"


@dataclass(frozen=True)
class PlannedTrial:
    """A learner, and its place in the search.

    Attributes
    ----------
    in_background
        Whether it may train on a separate thread, beside the networks of its round.
    ends_search
        Whether a clear win for it in the first round cancels the second.
    provisional
        Whether it is dropped once the second round has run. A short run fits candidate sets as well
        as a long one, but errs more within them, where held-out labels cannot see it.
    """

    learner: Learner
    round: Round = Round.FIRST
    in_background: bool = False
    ends_search: bool = False
    provisional: bool = False

    def __str__(self) -> str:
        remarks = {
            ", in the background": self.in_background,
            ", and a clear win ends the search": self.ends_search,
            ", dropped once the second has run": self.provisional,
        }
        return f"{self.learner.name:<16}{self.round}" + "".join(filter(remarks.get, remarks))


def auto_plan(shape: Shape, earlier_trials: Collection[str] = ()) -> list[PlannedTrial]:
    """Return the trials that `auto` may run, the most promising first.

    `earlier_trials` names those in the model of a run that this fit continues. If they are several,
    that run has searched already, and only they are tried again.
    """
    if shape.inputs in ("pixels", "fine-tuning"):
        return [PlannedTrial(_pixel_learner(shape))]
    if shape.has_few_examples:
        # A class's mean needs fewer rows than anything else. A network must earn its place.
        network = _network_trials(shape)[:1] if shape.folds > 1 else []
        return [PlannedTrial(Mixture("mixture")), *network]
    plan = _network_trials(shape)
    if shape.inputs == "features":
        plan += _table_trials(shape)
    if len(earlier_trials) > 1:
        plan = [trial for trial in plan if trial.learner.name in earlier_trials] or plan
    return plan if shape.folds > 1 and shape.rows >= _SEARCH_FROM_ROWS else plan[:1]


def installed_plan(plan: list[PlannedTrial]) -> tuple[list[PlannedTrial], list[str]]:
    """Return the plan that this install can run, and the names of the trials that it leaves out."""
    networks = [trial.learner for trial in plan if isinstance(trial.learner, PlannedNetwork)]
    untried = [] if has_torch() else [net.name for net in networks if not net.trains_in_numpy]
    return [trial for trial in plan if trial.learner.name not in untried], untried


def _table_trials(shape: Shape) -> list[PlannedTrial]:
    """Return the trials that need fixed features."""
    plan = []
    if shape.rows <= _KERNEL_ROWS and shape.classes <= _KERNEL_CLASSES:
        plan.append(PlannedTrial(Kernel("kernel"), in_background=True))
    if shape.features <= _TREE_FEATURES and shape.classes <= _TREE_CLASSES:
        plan.append(PlannedTrial(Trees("trees"), in_background=True, ends_search=True))
    if shape.unlabelled >= _MIXTURE_UNLABELLED and shape.labels != "tags":
        plan.append(PlannedTrial(Mixture("mixture")))
    return plan


def _network_trials(shape: Shape) -> list[PlannedTrial]:
    dropout = default_settings(Request(), (shape.rows, shape.features)).dropout
    changes = {"dropout": dropout / 2, "noise": _LIGHT_NOISE}
    light = PlannedNetwork("em, light", "em", {"mixup": 0.0}, changes, _SHORT_RUN)
    if shape.labels == "tags":  # The longer run and the linear model did not add to this one.
        return [PlannedTrial(light)]
    plan = [
        PlannedTrial(PlannedNetwork("em", "em"), Round.SECOND),
        PlannedTrial(light, provisional=shape.labels == "sets"),
    ]
    if shape.labels == "sets":
        plan.append(PlannedTrial(PlannedNetwork("pico", "pico"), Round.SECOND))
    else:
        changes = {"hidden": 0, "learning_rate": _LINEAR_RATE}
        linear = PlannedNetwork("em, linear", "em", {"mixup": 0.0}, changes, _SHORT_RUN)
        plan.append(PlannedTrial(linear))
    if shape.labels != "votes":
        noisy = PlannedNetwork("em, noisy sets", "em", {"miss_rate": _ASSUMED_MISS_RATE})
        plan.append(PlannedTrial(noisy, Round.NOISY_SETS))
    return plan


def _pixel_learner(shape: Shape) -> Learner:
    """Return the one learner for pixels, on which a search would take too long."""
    if shape.labels in ("votes", "tags") or (shape.labels == "plain" and not shape.unlabelled):
        return PlannedNetwork("em", "em")
    # CRDPLL leads from scratch. Fine-tuned, PiCO is level with it (docs/results.md), and CRDPLL's
    # three views of a backbone would need thrice the memory.
    method = "pico" if shape.inputs == "fine-tuning" else "crdpll"
    return PlannedNetwork(method, method)

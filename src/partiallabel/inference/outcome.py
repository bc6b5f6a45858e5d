"""What a run keeps of its inference, so that later questions need no training."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.gold.learning import Decide, Logits, with_gold
from partiallabel.inference.gold.measuring import Measured
from partiallabel.inference.infer import HeldOut, Inference
from partiallabel.inference.label_model import LabelSummary
from partiallabel.inference.resolution import Resolution, choose_labels
from partiallabel.inference.tags.gold import with_gold as with_gold_tags


@dataclass(frozen=True)
class TrialScore:
    """How one learner did on held-out labels, and its `share` of the ensemble's weight."""

    name: str
    likelihood: float
    covering_rate: float
    chosen: bool
    share: float = 0.0


@dataclass(frozen=True, eq=False)
class Outcome:
    """Everything that a run knows about its rows.

    Only `resolution` is always there: a run of format 1 kept no label model and no beliefs.
    """

    resolution: Resolution
    label_model: LabelSummary | None = None
    beliefs: Beliefs | None = None
    held_out: HeldOut | None = None
    measured: Measured | None = None
    folds: np.ndarray | None = None  # For each row, the fold that held it out.
    used_names: bool = False  # Whether class names were evidence.

    @property
    def has_informative_beliefs(self) -> bool:
        """Whether a classifier's held-out predictions can check the labels."""
        return bool(self.held_out and self.held_out.informative)


def outcome_of(
    inference: Inference,
    decide: Decide = choose_labels,
    logits_of: Logits | None = None,
    gold: np.ndarray | None = None,
    groups: Sequence[object] | None = None,
) -> Outcome:
    """Resolve every row, learning from any `gold` and measuring by it.

    `decide` turns distributions into labels. `logits_of` gives the logits of rows that were not
    held out.
    """
    measured, held_out = None, inference.held_out()
    if gold is None or not (gold >= 0).any():
        resolution = decide(inference.labels, inference.distributions(logits_of))
    else:
        learn = with_gold_tags if inference.labels.are_tags else with_gold
        resolution, measured = learn(inference, gold, decide, logits_of, groups)
    resolution = replace(resolution, groups=None if groups is None else list(map(str, groups)))
    summary = inference.label_model.summary()
    return Outcome(resolution, summary, inference.beliefs, held_out, measured)

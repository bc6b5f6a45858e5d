"""Starting a fit from an earlier run's networks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from partiallabel.data.labels import Labels
from partiallabel.learners.base import Predictor
from partiallabel.pipeline.folds import Folds
from partiallabel.pipeline.model import Model
from partiallabel.support.progress import Progress

_MOST_MOVED = 0.01  # This share of rows may change folds, since a new copy can take a row along.


@dataclass(frozen=True)
class Earlier:
    """An earlier run's model, the ids of its rows, and their `Folds.numbers` if it stored them."""

    model: Model
    ids: Sequence[str]
    folds: np.ndarray | None

    def starts(
        self, features: Any, labels: Labels, folds: Folds, progress: Progress
    ) -> dict[tuple[str, int], Predictor]:
        """Return the model's predictors by their trial and fold, or none if they cannot serve."""
        if obstacle := self._obstacle(features, labels, folds):
            progress.say(f"Training starts afresh, because {obstacle}.")
            return {}
        return {(member.trial, member.fold): member.predictor for member in self.model.members}

    def _obstacle(self, features: Any, labels: Labels, folds: Folds) -> str:
        """Return why this fit cannot start from the earlier one, or "" if it can."""
        if self.folds is None:
            return "the earlier run does not record which rows it held out"
        if self.model.classes != labels.classes:
            return "the classes differ from those of the earlier run"
        if not self.model.features.means_the_same(features):
            return "the columns or the encoder differ from those of the earlier run"
        old, now = pd.Index(self.ids).get_indexer(list(labels.ids)), folds.numbers()
        # A network must not have trained on the rows that it now holds out, least of all on gold.
        if ((old < 0) | (self.folds[old] != -1))[folds.reserved].any():
            return (
                "the earlier run may have trained on rows that must now be held out: gold rows, "
                "their groups and copies, or excluded rows"
            )
        held = (old >= 0) & (now != 0)
        if (self.folds[old[held]] != now[held]).sum() > _MOST_MOVED * held.sum():
            return "the earlier run held other rows out: its seed, folds or ids were different"
        return ""

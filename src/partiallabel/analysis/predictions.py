"""Predictions as a table, and their scores against labels."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from partiallabel.analysis.ranks import rank_accuracies, rank_columns
from partiallabel.analysis.scores import absolute_error, evaluation, set_scores
from partiallabel.analysis.tags.scores import tag_evaluation
from partiallabel.data.cells import set_cell
from partiallabel.data.labels import Labels
from partiallabel.data.scales import scale_values
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.errors import InputError
from partiallabel.inference.tags.decision import set_confidence, tag_cells
from partiallabel.pipeline.familiarity import UNFAMILIAR
from partiallabel.pipeline.model import Model


def prediction_rows(
    model: Model, ids: Sequence[str], probabilities: np.ndarray, min_confidence: float = 0.0
) -> dict[str, Any]:
    """Return predictions by column. Below `min_confidence`, a row gets a group or no label."""
    if model.thresholds is not None:
        return _tag_rows(model, ids, probabilities, min_confidence)
    best = model.chosen(probabilities)
    names = np.array(model.classes, dtype=object)[best]
    highest = probabilities[np.arange(len(best)), best].astype(float)
    unsure = np.flatnonzero(highest < min_confidence)
    label, confidence = names.copy(), highest.copy()
    label[unsure], confidence[unsure] = "", np.nan
    if (taxonomy := model.taxonomy) and len(unsure):
        column = {name: index for index, name in enumerate(model.classes)}
        doubtful, depth = probabilities[unsure], np.full(len(unsure), -1)
        for group in sorted(taxonomy.children, key=taxonomy.depth.__getitem__):
            members = sorted(column[name] for name in taxonomy.below(group) if name in column)
            mass = doubtful[:, members].sum(axis=1).clip(max=1)
            deeper = (depth < taxonomy.depth[group]) | (mass > confidence[unsure])
            better = (mass >= min_confidence) & deeper
            label[unsure[better]], confidence[unsure[better]] = group, mass[better]
            depth[better] = taxonomy.depth[group]
    columns = {"id": ids, "label": label, "confidence": confidence}
    return columns | {"best_class": names, "best_class_confidence": highest}


def _tag_rows(
    model: Model, ids: Sequence[str], probabilities: np.ndarray, min_confidence: float
) -> dict[str, Any]:
    """Tabulate each row's tags, the chance that they are just right, and each tag's probability."""
    _refuse_for_tags("--min-confidence", min_confidence)
    chosen = model.chosen(probabilities)
    label, confidence = tag_cells(model.classes, chosen), set_confidence(probabilities, chosen)
    by_tag = {f"probability_{tag}": probabilities[:, k] for k, tag in enumerate(model.classes)}
    return {"id": ids, "label": label, "confidence": confidence} | by_tag


def _refuse_for_tags(flag: str, value: float | None) -> None:
    if value:
        raise InputError(
            f"{flag} works only with one class a row, and this run has tags. For surer tags, raise "
            "--threshold, and to miss fewer, lower it."
        )


@dataclass(frozen=True)
class Predictions:
    """A model's answers for `inputs`. With a `coverage`, each row also has a set of classes."""

    model: Model
    inputs: Any
    coverage: float | None = None

    def __post_init__(self) -> None:
        if self.coverage is not None and not 0 < self.coverage < 1:
            raise InputError(f"The coverage is {self.coverage}. Give a share, such as 0.95.")
        if self.model.thresholds is not None:
            _refuse_for_tags("--coverage", self.coverage)
        if self.coverage is not None and self.model.conformal is None:
            raise InputError(
                "This run cannot give sets of classes, because it kept no held-out rows to size "
                "them by. Fit again, if possible with --gold."
            )

    @cached_property
    def _logits(self) -> np.ndarray:
        return self.model.logits(self.inputs)

    @cached_property
    def probabilities(self) -> np.ndarray:
        return self.model.calibrator(self._logits)

    @cached_property
    def sets(self) -> np.ndarray:
        """Each row's set of classes, as (rows, classes) booleans.

        It always holds the best class.
        """
        assert self.model.conformal is not None
        assert self.coverage is not None
        sets = self.model.conformal.sets(self._logits, self.coverage)
        sets[np.arange(len(sets)), self.model.chosen(self.probabilities)] = True
        return sets

    @cached_property
    def unfamiliarity(self) -> np.ndarray:
        return self.model.unfamiliarity(self.inputs)

    def rows(self, ids: Sequence[str], min_confidence: float = 0.0) -> pd.DataFrame:
        """Return the table that `predict` writes."""
        return pd.DataFrame(self.columns(ids, min_confidence))

    def columns(self, ids: Sequence[str], min_confidence: float = 0.0) -> dict[str, Any]:
        """Return the columns of `rows` by name, each as a list or an array."""
        table = prediction_rows(self.model, ids, self.probabilities, min_confidence)
        table["unfamiliarity"] = self.unfamiliarity
        if self.coverage is not None:
            names, taxonomy = np.array(self.model.classes, object), self.model.taxonomy
            members = [tuple(names[classes]) for classes in self.sets]
            table["set"] = list(map(set_cell, members))
            if taxonomy:
                groups = {classes: _deepest_group(taxonomy, classes) for classes in set(members)}
                table["set_group"] = [groups[classes] for classes in members]
        if order := self.model.order:
            table["score"] = self.probabilities @ scale_values(order, self.model.classes)
        scores = self.model.weighted(self.probabilities)
        ranks = rank_columns(self.model.taxonomy, self.model.classes, self.probabilities, scores)
        return table | ranks

    def remarks(self) -> Iterator[str]:
        """Return sentences on the sets and on the unfamiliar rows, for the user."""
        if self.coverage is not None and (conformal := self.model.conformal):
            rows, share = len(conformal.scores), f"{100 * self.coverage:g}%"
            if not conformal.threshold(self.coverage):
                needed = math.ceil(self.coverage / (1 - self.coverage) - 1e-9)
                kind = "gold" if conformal.from_gold else "held-out"
                yield (
                    f"A coverage of {share} needs {needed:,} {kind} rows, and the run has "
                    f"{rows:,}. So every set holds every class."
                )
            elif conformal.from_gold:
                yield (
                    f"The sets hold the true class for at least {share} of rows on average. That "
                    f"is guaranteed for rows that are like the {rows:,} gold rows."
                )
            else:
                yield (
                    f"The sets should hold the true class for {share} of rows. That is an "
                    "estimate, from labels that nobody checked. For a guarantee, fit with --gold."
                )

    def warnings(self) -> Iterator[str]:
        if self.model.reference is None:
            yield (
                "This run kept no training rows to compare new rows with, so the column "
                "`unfamiliarity` is empty. Fit again to fill it."
            )
            return
        rows, odd = len(self.inputs), int((self.unfamiliarity > UNFAMILIAR).sum())
        usual = (1 - UNFAMILIAR) * rows
        if odd > max(2 * usual, usual + 3 * math.sqrt(usual)):
            yield (
                f"{odd / rows:.0%} of the rows are unfamiliar, where {1 - UNFAMILIAR:.0%} would be "
                f"usual: their `unfamiliarity` is above {UNFAMILIAR}, so they are unlike the "
                "training data. They may be of other classes or from another source. Do not rely "
                "on their confidences or sets."
            )

    def scores(self, labels: Labels, min_confidence: float = 0.0) -> dict[str, Any]:
        classes, taxonomy = self.model.classes, self.model.taxonomy
        best = self.model.chosen(self.probabilities)
        if self.model.thresholds is not None:
            _refuse_for_tags("--min-confidence", min_confidence)
            return tag_evaluation(classes, best, self.probabilities, labels)
        result = evaluation(classes, best, self.probabilities[np.arange(len(best)), best], labels)
        result |= absolute_error(self.model.order, classes, best, labels)
        result |= rank_accuracies(
            taxonomy, classes, self.model.weighted(self.probabilities), labels
        )
        if min_confidence:
            answers = prediction_rows(self.model, labels.ids, self.probabilities, min_confidence)
            rows = np.flatnonzero((answers["label"] != "") & (labels.sizes > 0))
            names, which = np.unique(answers["label"][rows], return_inverse=True)
            below = [np.isin(classes, list(taxonomy.below(n) if taxonomy else [n])) for n in names]
            right = (
                set_scores(classes, np.array(below)[which], labels.take(rows))[0] if below else None
            )
            result |= {"answered": len(rows) / result["rows"], "answered_accuracy": right}
        if self.coverage is not None:
            result["coverage"], result["mean_set_size"] = set_scores(classes, self.sets, labels)
        return result


def _deepest_group(taxonomy: Taxonomy, members: Sequence[str]) -> str:
    """Return the class of a set of one, or else the deepest group that holds the set, if any."""
    if len(members) == 1:
        return members[0]
    holding = (group for group in taxonomy.children if taxonomy.below(group) >= set(members))
    return max(holding, key=taxonomy.depth.__getitem__, default="")

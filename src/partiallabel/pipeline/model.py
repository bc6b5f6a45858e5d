"""A model: its features, one or more predictors, and a calibrator."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from partiallabel.data.table import Table
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.encoders.extraction import Extractor
from partiallabel.features.pixels import Pixels
from partiallabel.features.table import Features
from partiallabel.inference.beliefs import Calibrator
from partiallabel.inference.gold.conformal import Conformal
from partiallabel.learners.base import Predictor, in_chunks, logits_of
from partiallabel.pipeline.familiarity import Reference
from partiallabel.support.chunks import row_chunks
from partiallabel.support.maths import unit_length
from partiallabel.support.progress import SILENT, Progress


@dataclass(frozen=True)
class Member:
    """A predictor, the weight of its logits, and the name and the fold that it was trained as."""

    predictor: Predictor
    weight: float = 1.0
    trial: str = ""
    fold: int = 0


@dataclass(frozen=True)
class Model:
    """What `predict` uses. Its methods take the `X` that `inputs` makes of a table.

    Attributes:
        class_weights: With `--balance`, what each class's probability is multiplied by when the
            label is chosen.
        conformal: None if no rows were held out.
        order: Where the classes are a scale, their names from lowest to highest.
    """

    classes: tuple[str, ...]
    features: Features | Pixels
    members: list[Member]
    calibrator: Calibrator
    class_weights: np.ndarray | None = None
    taxonomy: Taxonomy | None = None
    conformal: Conformal | None = None
    reference: Reference | None = None
    order: tuple[str, ...] = ()

    def inputs(
        self,
        table: Table,
        device_name: str = "auto",
        progress: Progress = SILENT,
        *,
        checked: bool = True,
    ) -> Any:
        """If `checked`, a column that is written otherwise than at the fit is refused."""
        if checked and isinstance(self.features, Features):
            self.features.check(table)
        for member in self.members:
            member.predictor.move_to(device_name)
        return self.features.transform(table, Extractor(device_name, progress))

    def logits(self, X: Any, rows: np.ndarray | None = None) -> np.ndarray:
        rows = np.arange(len(X)) if rows is None else rows
        result = np.empty((len(rows), len(self.classes)), np.float32)
        for part in row_chunks(len(rows), max(len(self.classes), np.prod(X.shape[1:]) / 8)):
            own, places = X[rows[part]], np.arange(len(part))
            result[part] = sum(logits_of(m.predictor, own, places) * m.weight for m in self.members)
        return result

    def probabilities(self, X: Any) -> np.ndarray:
        result = self.logits(X)
        for rows in row_chunks(*result.shape):
            result[rows] = self.calibrator(result[rows])
        return result

    def embeddings(self, X: Any, rows: np.ndarray | None = None) -> np.ndarray:
        """Of unit length: those of the first member that has any, or else the centred logits."""
        rows = np.arange(len(X)) if rows is None else rows
        for member in self.members:
            if member.predictor.embed(X[rows[:1]]) is not None:
                return unit_length(in_chunks(member.predictor.embed, X, rows))
        logits = self.logits(X, rows)
        return unit_length(logits - logits.mean(axis=1, keepdims=True))

    def vectors(self, X: Any, rows: np.ndarray) -> np.ndarray:
        """Where distances are taken.

        Training folds unseen classes into the known ones, so embeddings serve only for pixels.
        """
        if isinstance(self.features, Pixels):
            return self.embeddings(X, rows)
        by_angle = any(featuriser.embeds for featuriser in self.features.featurisers.values())
        return unit_length(X[rows]) if by_angle else X[rows]

    def unfamiliarity(self, X: Any) -> np.ndarray:
        result = np.full(len(X), np.nan)
        if reference := self.reference:
            for rows in row_chunks(len(X), reference.vectors.shape[1]):
                result[rows] = reference.unfamiliarity(self.vectors(X, rows))
        return result

    def weighted(self, probabilities: np.ndarray) -> np.ndarray:
        """The scores whose largest is the label."""
        return probabilities if self.class_weights is None else probabilities * self.class_weights

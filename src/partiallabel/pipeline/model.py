"""A model: its features, one or more predictors, and a calibrator."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from partiallabel.data.table import Table
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.encoders.extraction import Extractor
from partiallabel.errors import InputError
from partiallabel.features.pixels import Pixels
from partiallabel.features.table import Features
from partiallabel.inference.beliefs import Calibrator
from partiallabel.inference.gold.conformal import Conformal, estimated, from_gold, recalibrated
from partiallabel.inference.infer import Inference
from partiallabel.learners.base import Predictor, in_chunks, logits_of
from partiallabel.pipeline.familiarity import Reference, reference_rows
from partiallabel.support.chunks import row_chunks
from partiallabel.support.maths import unit_length
from partiallabel.support.progress import SILENT, Progress


@dataclass(frozen=True)
class Member:
    """A predictor, the weight of its logits, and the trial and the fold that trained it."""

    predictor: Predictor
    weight: float = 1.0
    trial: str = ""
    fold: int = 0


@dataclass(frozen=True)
class Model:
    """What `predict` uses. Its methods take the `X` that `inputs` makes of a table.

    Attributes
    ----------
    class_weights
        With `--balance`, what each class's probability is multiplied by when the label is chosen.
    conformal
        The scores behind prediction sets, or None if no rows were held out.
    reference
        The sample of training rows from which unfamiliarity is measured.
    order
        Where the classes are a scale, their names from lowest to highest.
    thresholds
        The probability from which each tag is given, or None for a model of one class a row.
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
    thresholds: np.ndarray | None = None

    def inputs(
        self,
        table: Table,
        device_name: str = "auto",
        progress: Progress = SILENT,
        *,
        checked: bool = True,
    ) -> Any:
        """Return the features of a table, and move the predictors to the device.

        If `checked`, a column that is written otherwise than at the fit is refused.
        """
        if checked and isinstance(self.features, Features):
            self.features.check(table)
        for member in self.members:
            member.predictor.move_to(device_name)
        return self.features.transform(table, Extractor(device_name, progress))

    def logits(self, X: Any, rows: np.ndarray | None = None) -> np.ndarray:
        rows = np.arange(len(X)) if rows is None else rows
        result = np.empty((len(rows), len(self.classes)), np.float32)
        for part in row_chunks(len(rows), max(len(self.classes), np.prod(X.shape[1:]) / 8)):
            inputs, places = X[rows[part]], np.arange(len(part))
            result[part] = sum(
                logits_of(m.predictor, inputs, places) * m.weight for m in self.members
            )
        return result

    def probabilities(self, X: Any) -> np.ndarray:
        result = self.logits(X)
        for rows in row_chunks(*result.shape):
            result[rows] = self.calibrator(result[rows])
        return result

    def embeddings(self, X: Any, rows: np.ndarray | None = None) -> np.ndarray:
        """Return unit vectors: the first member's that has any, or else the centred logits."""
        rows = np.arange(len(X)) if rows is None else rows
        for member in self.members:
            if member.predictor.embed(X[rows[:1]]) is not None:
                return unit_length(in_chunks(member.predictor.embed, X, rows))
        logits = self.logits(X, rows)
        return unit_length(logits - logits.mean(axis=1, keepdims=True))

    def vectors(self, X: Any, rows: np.ndarray) -> np.ndarray:
        """Return the vectors between which unfamiliarity is measured.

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
        """Return the scores whose largest gives the label."""
        return probabilities if self.class_weights is None else probabilities * self.class_weights

    def chosen(self, probabilities: np.ndarray) -> np.ndarray:
        """Return the index of each row's class, or (rows, tags) booleans that mark its tags."""
        if self.thresholds is None:
            return np.asarray(self.weighted(probabilities).argmax(axis=1))
        return np.asarray(probabilities >= self.thresholds)

    def with_threshold(self, threshold: float | None) -> "Model":
        """Return the model with the user's threshold for every tag, if they gave one."""
        if threshold is None:
            return self
        if self.thresholds is None:
            raise InputError("--threshold is for tags, and this run has classes. Leave it out.")
        if not 0 < threshold < 1:
            raise InputError(f"The threshold is {threshold}. Give a probability, such as 0.5.")
        return replace(self, thresholds=np.full(len(self.classes), threshold))

    def with_reference(self, X: Any, unseen: np.ndarray | None = None) -> "Model":
        """Return the model with a sample of its training rows `X`, for `unfamiliarity`.

        Fine-tuning draws the rows that it trains on closer together than new rows will lie. So
        after a tuning, only the rows that it left `unseen` show what distance is usual.
        """
        rows = reference_rows(len(X), width=self.vectors(X, np.arange(1)).shape[1])
        like_new = None if unseen is None else np.isin(rows, unseen)
        return replace(self, reference=Reference.of(self.vectors(X, rows), like_new))

    def with_gold(self, logits: np.ndarray, truth: np.ndarray) -> "Model":
        """Return the model with its prediction sets and calibrator fitted to untrained gold."""
        return replace(
            self,
            conformal=from_gold(self.calibrator, logits, truth),
            calibrator=recalibrated(self.calibrator, logits, truth),
        )

    def with_estimated_sets(self, inference: Inference) -> "Model":
        """Return the model with prediction sets from a sample of held-out rows' posteriors."""
        if not (beliefs := inference.beliefs):
            return self
        size = len(next(row_chunks(*beliefs.logits.shape)))
        sample = np.sort(np.random.default_rng(0).permutation(len(beliefs.rows))[:size])
        posteriors = inference.posterior(beliefs.rows[sample], beliefs.logits[sample])
        return replace(
            self, conformal=estimated(self.calibrator, beliefs.logits[sample], posteriors)
        )

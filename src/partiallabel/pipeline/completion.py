"""What a model learns from gold rows, and what it keeps to answer about new rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from partiallabel.inference.gold import conformal
from partiallabel.inference.gold.measuring import Share
from partiallabel.inference.infer import Inference
from partiallabel.pipeline.familiarity import Reference, reference_rows
from partiallabel.pipeline.model import Model
from partiallabel.support.chunks import row_chunks


def completed(
    model: Model,
    X: Any,
    inference: Inference,
    gold: np.ndarray,
    units: np.ndarray,
    classless: int = 0,
) -> tuple[Model, Share | None]:
    """The model with its reference rows and conformal scores, and its accuracy on gold.

    `gold` is -1 except on the gold rows that nothing trained on. `classless` more such rows are of
    no class, and count as wrong.
    """
    width = model.vectors(X, np.arange(1)).shape[1]
    vectors = model.vectors(X, reference_rows(len(X), width))
    model = replace(model, reference=Reference.of(vectors))
    if len(rows := np.flatnonzero(gold >= 0)):
        logits, truth = model.logits(X, rows), gold[rows]
        right = model.weighted(model.calibrator(logits)).argmax(axis=1) == truth
        return replace(
            model,
            conformal=conformal.from_gold(model.calibrator, logits, truth),
            calibrator=conformal.recalibrated(model.calibrator, logits, truth),
        ), Share.of(right, groups=units[rows].tolist(), classless=classless)
    if beliefs := inference.beliefs:
        part = next(row_chunks(*beliefs.logits.shape))
        part = np.sort(np.random.default_rng(0).permutation(len(beliefs.rows))[: len(part)])
        posteriors = inference.posterior(beliefs.rows[part], beliefs.logits[part])
        found = conformal.estimated(model.calibrator, beliefs.logits[part], posteriors)
        model = replace(model, conformal=found)
    return model, None

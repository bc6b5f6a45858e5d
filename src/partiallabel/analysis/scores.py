"""Scores against true labels."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from partiallabel.analysis.ranks import rank_accuracies
from partiallabel.data.labels import Labels
from partiallabel.data.names import class_finder
from partiallabel.data.scales import scale_values
from partiallabel.data.tallies import majority
from partiallabel.errors import InputError, listing
from partiallabel.inference.gold.answers import GoldAnswers
from partiallabel.inference.gold.measuring import Measured
from partiallabel.inference.resolution import Resolution


def calibration_error(confidence: np.ndarray, right: np.ndarray, bins: int = 10) -> float:
    """Return the mean gap between confidence and accuracy, over bins of equal size."""
    parts = np.array_split(np.argsort(confidence, kind="stable"), bins)
    return float(
        sum(abs(confidence[part].sum() - right[part].sum()) for part in parts) / len(right)
    )


def measured_accuracy(measured: Measured | None) -> pd.DataFrame:
    """Tabulate what gold measured of the labels, majority, classifier and best annotator."""
    names = ("labels", "majority", "classifier", "annotator", "macro") if measured else ()
    shares = {name: vars(share) for name in names if (share := getattr(measured, name))}
    table = pd.DataFrame(list(shares.values()), list(shares), ["rows", "accuracy", "low", "high"])
    return table.rename(columns={"accuracy": "f1"}) if "macro" in shares else table


def _places_in(classes: Sequence[str], labels: Labels) -> np.ndarray:
    """Return the index in `classes` of each of the labels' classes, negative where it is absent."""
    return np.array([*map(class_finder(classes), labels.classes)], dtype=int)


def covered(classes: Sequence[str], predicted: np.ndarray, labels: Labels) -> np.ndarray:
    """Mark the rows whose predicted class is a candidate, matching classes by name."""
    in_model = _places_in(classes, labels)
    entries = labels.candidates.tocoo()
    matches = (in_model[entries.col] == predicted[entries.row]) & (in_model[entries.col] >= 0)
    return np.bincount(entries.row, matches, len(labels)) > 0


def evaluation(
    classes: Sequence[str], best: np.ndarray, confidence: np.ndarray, labels: Labels
) -> dict[str, Any]:
    """Score predictions, matching classes by name. Accuracy needs one true label a row."""
    rows = np.flatnonzero(labels.sizes > 0)
    in_model = _places_in(classes, labels)
    if not len(rows) or (in_model < 0).all():
        raise InputError(
            f"The labels ({listing(labels.classes)}) name none of the model's classes "
            f"({listing(classes)}). Check --labels and --label-column."
        )
    right = covered(classes, best[rows], labels.take(rows))
    unknown = [labels.classes[i] for i in np.unique(labels.candidates.indices) if in_model[i] < 0]
    result: dict[str, Any] = {
        "rows": len(rows),
        "unlabelled_rows": len(labels) - len(rows),
        "unknown_classes": unknown,
        "covering_rate": float(right.mean()),
    }
    if (labels.sizes[rows] > 1).any():
        return result | dict.fromkeys(
            ["accuracy", "balanced_accuracy", "calibration_error", "recall"]
        )
    recall = pd.Series(right).groupby(labels.candidates.indices).mean()
    return result | {
        "accuracy": float(right.mean()),
        "balanced_accuracy": float(recall.mean()),
        "calibration_error": calibration_error(confidence[rows].astype(float), right),
        "recall": {labels.classes[index]: float(value) for index, value in recall.items()},
    }


def absolute_error(
    order: Sequence[str], classes: Sequence[str], best: np.ndarray, labels: Labels
) -> dict[str, float]:
    """Return how far the classes `best` lie from the true ones on a scale."""
    if not order or (labels.sizes > 1).any():
        return {}
    true = scale_values(order, labels.classes)[labels.candidates.indices]
    gaps = np.abs(scale_values(order, classes)[best[labels.sizes > 0]] - true)
    return {"mean_absolute_error": float(np.nanmean(gaps))}


def resolved_evaluation(resolution: Resolution, rows: np.ndarray, truth: Labels) -> dict[str, Any]:
    """Score these resolved rows as `evaluation` does, beside the majority vote.

    A gold row's label was given, so the answer that the run had for it without gold is scored.
    """
    classes, chosen = resolution.labels.classes, resolution.chosen[rows]
    confidence, gold = resolution.confidence[rows], np.zeros(len(rows), bool)
    if resolution.unaided is not None:
        gold = resolution.unaided[rows] >= 0
        chosen = np.where(gold, resolution.unaided[rows], chosen)
    result, known = evaluation(classes, chosen, confidence, truth), truth.sizes > 0
    if gold.any() and result["accuracy"] is not None:
        others, right = known & ~gold, covered(classes, chosen, truth)
        error = calibration_error(confidence[others], right[others]) if others.any() else None
        result["calibration_error"] = error
    labels = resolution.labels
    if resolution.gold is not None:
        labels = GoldAnswers(labels, resolution.gold).left_out(rows)
    voted = covered(classes, majority(labels)[rows], truth)[known]
    result |= absolute_error(labels.order, classes, chosen, truth)
    unaided = np.flatnonzero(~gold)  # A gold row's distribution holds its answer.
    distributions = resolution.distributions[rows[unaided]]
    result |= rank_accuracies(
        resolution.labels.taxonomy, classes, distributions, truth.take(unaided)
    )
    return result | {
        "majority_accuracy": float(voted.mean()) if resolution.labels.votes else None,
        "gold_rows": int((gold & known).sum()),
    }


def set_scores(classes: Sequence[str], sets: np.ndarray, labels: Labels) -> tuple[float, float]:
    """Return the share of labelled rows whose set holds a candidate, and the mean set size."""
    in_model = _places_in(classes, labels)
    entries, known = labels.candidates.tocoo(), labels.sizes > 0
    held = sets[entries.row, in_model[entries.col]] & (in_model[entries.col] >= 0)
    covers = np.bincount(entries.row, held, len(labels)) > 0
    return float(covers[known].mean()), float(sets[known].sum(axis=1).mean())

"""The annotators of a report: what each does wrong, with counts, and a bounded matrix."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from partiallabel.errors import listing
from partiallabel.inference.resolution import Resolution

_MOST_MATRICES, _MOST_FLAGGED = 60, 40  # The flagged ones are beyond the others.
_FEWEST_MISTAKES = 3  # Of one kind, to call it a habit.
_MOST_CLASSES, _PART_CLASSES = 11, 8  # A scale from 0 to 10 is shown whole.
_SHORT_NAME = 5  # Longer names head their columns as numbers.


def with_reasons(annotators: pd.DataFrame, resolution: Resolution) -> list[dict[str, Any]]:
    """Give each annotator a `reason`: why they have a flag, or else their commonest mistake."""
    records: list[Any] = annotators.to_dict("records")
    if not records:
        return []
    votes, classes = resolution.labels.votes, resolution.labels.classes
    assert votes is not None
    order = np.argsort(votes.annotator, kind="stable")
    ends = np.cumsum(np.bincount(votes.annotator, minlength=len(votes.annotators)))
    entries = dict(zip(votes.annotators, np.split(order, ends), strict=False))
    for record in records:
        part, flags = entries[record["annotator"]], record["flags"]
        rows, given, weight = votes.row[part], votes.label[part], votes.weight[part]
        truth, total, reasons = resolution.chosen[rows], record["answers"], []
        if flags.startswith("one class"):
            times = np.bincount(given, weight)
            often = "always" if np.count_nonzero(times) == 1 else "nearly always"
            name = listing([classes[times.argmax()]])
            reasons.append(f"{often} says {name}: {times.max():,.0f} of {total:,} answers")
        elif flags and not flags.startswith("copies"):
            how = "seems to guess" if flags.startswith("random") else "is often wrong"
            wrong = weight @ (given != truth)
            reasons.append(f"{how}: {wrong:,.0f} of {total:,} answers differ from the final label")
        if (partner := flags.partition("copies ")[2]) and partner in entries:
            theirs = votes.row[entries[partner]], votes.label[entries[partner]]
            cells = [r.astype(np.int64) * len(classes) + k for r, k in ((rows, given), theirs)]
            same, shared = weight @ np.isin(*cells), weight @ np.isin(rows, theirs[0])
            reasons.append(
                f"answers as {listing([partner])} does on {same:,.0f} of their {shared:,.0f} "
                "shared rows"
            )
        record["reason"] = ", and ".join(reasons) or _habit(given, truth, weight, classes)
    return records


def _habit(given: np.ndarray, truth: np.ndarray, weight: np.ndarray, classes: Sequence[str]) -> str:
    if (wrong := given != truth).sum() < _FEWEST_MISTAKES:
        return ""
    pairs, pair = np.unique(truth[wrong] * len(classes) + given[wrong], return_inverse=True)
    if (times := np.bincount(pair, weight[wrong])).max() < _FEWEST_MISTAKES:
        return ""
    label, answer = divmod(int(pairs[times.argmax()]), len(classes))
    return (
        f"says {listing([classes[answer]])} for {times.max():,.0f} of their "
        f"{weight @ (truth == label):,.0f} rows of {listing([classes[label]])}"
    )


def with_matrices(
    annotators: list[dict[str, Any]], confusions: pd.DataFrame, sizes: Mapping[str, float]
) -> list[dict[str, Any]]:
    """Give the first and the flagged annotators a `matrix`. `sizes` counts each class's rows."""
    flagged = [one for one in annotators[_MOST_MATRICES:] if one["flags"]][:_MOST_FLAGGED]
    chances: dict[str, dict[tuple[str, str], float]] = {
        one["annotator"]: {} for one in annotators[:_MOST_MATRICES] + flagged
    }
    cells = confusions[confusions["annotator"].isin(list(chances))]
    for who, truth, answer, chance in cells[["annotator", "truth", "answer", "probability"]].values:
        chances[who][truth, answer] = chance
    matrices = {who: _matrix(cells, sizes) for who, cells in chances.items() if cells}
    return [one | {"matrix": matrices.get(one["annotator"], {"rows": []})} for one in annotators]


def _classes(chances: Mapping[tuple[str, str], float], sizes: Mapping[str, float]) -> Sequence[str]:
    """Return all classes if they fit a matrix, and otherwise those of the largest mistakes."""
    if len(sizes) <= _MOST_CLASSES:
        return list(sizes)
    kept: set[str] = set()
    for pair in sorted(chances, key=lambda p: (p[0] == p[1], -chances[p] * sizes[p[0]])):
        if len(kept | set(pair)) <= _PART_CLASSES:
            kept |= set(pair)
    return [name for name in sizes if name in kept]


def _matrix(chances: Mapping[tuple[str, str], float], sizes: Mapping[str, float]) -> dict[str, Any]:
    """Lay out a confusion matrix. A row has no cells if the annotator never saw its class."""
    names, met = _classes(chances, sizes), {truth for truth, _ in chances}
    partial, rows = len(names) < len(sizes), []
    for truth in names:
        cells = [chances.get((truth, answer), 0.0) for answer in names]
        cells += [max(1 - sum(cells), 0.0)] if partial else []
        rows.append({"name": truth, "cells": cells if truth in met else None})
    numbered = max(map(len, names), default=0) > max(_SHORT_NAME, 24 // max(len(names), 1))
    return {"rows": rows, "partial": partial, "numbered": numbered}

"""The annotators of a report: what each does wrong, with counts, and a bounded table."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from partiallabel.errors import listing
from partiallabel.inference.outcome import Outcome
from partiallabel.inference.resolution import Resolution
from partiallabel.reading.crowd_facts import NO_RULE_FIRED

# These keep the page small: so many annotators get a matrix, and then so many more with a flag.
_MOST_MATRICES, _MOST_FLAGGED = 60, 40
_FEWEST_MISTAKES = 3  # A mistake that was made less often may be a slip, and is not called a habit.
# A matrix fits a phone with this many classes, such as a scale from 0 to 10. A part of a larger one
# has fewer, since it needs a column for the rest.
_MOST_CLASSES, _PART_CLASSES = 11, 8
# Columns are numbered if the names are too long for a phone, singly and all together.
_SHORT_NAME, _HEADER_LENGTH = 5, 24
_MOST_TAGS = 12  # An annotator's table has the tags of their most mistakes.

_Chances = Mapping[tuple[str, str], float]  # P(answer | truth), by (truth, answer).


def annotator_cards(
    outcome: Outcome, annotators: pd.DataFrame, confusions: pd.DataFrame, sizes: Mapping[str, float]
) -> list[dict[str, Any]]:
    """Return the rows of `annotators.csv`, each with a `role`, a `reason` and `details`.

    The reason says why they have a flag, or else names their commonest mistake. The details are
    a confusion matrix, or a table by tag. `sizes` counts the rows of each class.
    """
    cards: list[Any] = annotators.to_dict("records")
    labels = outcome.resolution.labels
    if not cards or (votes := labels.votes) is None:
        return []
    order = np.argsort(votes.annotator, kind="stable")
    entries = np.split(order, np.cumsum(np.bincount(votes.annotator)))
    numbers = {name: number for number, name in enumerate(votes.annotators)}
    roles = {labels.decisions.adjudicator: "adjudicator", NO_RULE_FIRED: "not an annotator"}
    flagged = [card for card in cards[_MOST_MATRICES:] if card["flags"]][:_MOST_FLAGGED]
    detailed = [card["annotator"] for card in cards[:_MOST_MATRICES] + flagged]
    tables = dict(list(confusions[confusions["annotator"].isin(detailed)].groupby("annotator")))
    for card in cards:
        name = card["annotator"]
        card["role"] = roles.get(name, "")
        if labels.are_tags:
            card["reason"] = card["commonest_mistake"]
            card["details"] = _by_tag(tables[name]) if name in tables else None
        else:
            reasons = ", and ".join(_reasons(card, outcome, entries, numbers[name]))
            card["reason"] = reasons or _habit(outcome.resolution, entries[numbers[name]])
            card["details"] = _matrix(tables[name], sizes) if name in tables else None
    return cards


def _reasons(
    card: Mapping[str, Any], outcome: Outcome, entries: Sequence[np.ndarray], annotator: int
) -> Iterator[str]:
    """Yield the counts behind each of an annotator's flags. `entries` index each one's votes."""
    resolution, flags, total = outcome.resolution, card["flags"], card["answers"]
    votes, classes = resolution.labels.votes, resolution.labels.classes
    assert votes is not None
    rows, answers, weight = (a[entries[annotator]] for a in (votes.row, votes.label, votes.weight))
    if flags.startswith("one class"):
        times = np.bincount(answers, weight)
        often = "always" if np.count_nonzero(times) == 1 else "nearly always"
        name = listing([classes[times.argmax()]])
        yield f"{often} says {name}: {times.max():,.0f} of {total:,} answers"
    elif flags.startswith(("random", "often wrong")):
        how = "seems to guess" if flags.startswith("random") else "is often wrong"
        wrong = weight @ (answers != resolution.chosen[rows])
        yield f"{how}: {wrong:,.0f} of {total:,} answers differ from the final label"
    if "copies " in flags and outcome.label_model:
        theirs = entries[partner := outcome.label_model.partner[annotator]]
        pairs = (rows, answers), (votes.row[theirs], votes.label[theirs])
        cells = [row.astype(np.int64) * len(classes) + answer for row, answer in pairs]
        same, shared = weight @ np.isin(*cells), weight @ np.isin(rows, votes.row[theirs])
        yield (
            f"answers as {listing([votes.annotators[partner]])} does on {same:,.0f} of their "
            f"{shared:,.0f} shared rows"
        )
    if flags.rpartition("; ")[2] in ("harsh", "lenient") and "severity" in card:
        side = "below" if card["severity"] > 0 else "above"
        yield f"rates {abs(card['severity']):.2g} {side} the final scores on average"


def _habit(resolution: Resolution, entries: np.ndarray) -> str:
    """Describe the commonest mistake among these votes, unless it is rare."""
    votes, classes = resolution.labels.votes, resolution.labels.classes
    assert votes is not None
    answers, weight = votes.label[entries], votes.weight[entries]
    truth = resolution.chosen[votes.row[entries]]
    if (wrong := answers != truth).sum() < _FEWEST_MISTAKES:
        return ""
    pairs, pair = np.unique(truth[wrong] * len(classes) + answers[wrong], return_inverse=True)
    if (times := np.bincount(pair, weight[wrong])).max() < _FEWEST_MISTAKES:
        return ""
    label, answer = divmod(int(pairs[times.argmax()]), len(classes))
    return (
        f"says {listing([classes[answer]])} for {times.max():,.0f} of their "
        f"{weight @ (truth == label):,.0f} rows of {listing([classes[label]])}"
    )


def _by_tag(table: pd.DataFrame) -> dict[str, Any]:
    """Count an annotator's expected misses and false ticks of each tag, from the most mistakes."""
    absent = table["answers"] - table["present"]
    missed, invented = table["present"] * (1 - table["recall"]), absent * table["false_tick_rate"]
    table = table.assign(absent=absent, missed=missed.fillna(0), invented=invented.fillna(0))
    worst = np.argsort(-(table["missed"] + table["invented"]).to_numpy(), kind="stable")
    rows = table.iloc[worst[:_MOST_TAGS]].to_dict("records")
    return {"rows": rows, "partial": len(rows) < len(table)}


def _classes(chances: _Chances, sizes: Mapping[str, float]) -> Sequence[str]:
    """Return all classes if they fit a matrix, and otherwise those of the largest mistakes."""
    if len(sizes) <= _MOST_CLASSES:
        return list(sizes)
    kept: set[str] = set()
    for pair in sorted(chances, key=lambda p: (p[0] == p[1], -chances[p] * sizes[p[0]])):
        if len(kept | set(pair)) <= _PART_CLASSES:
            kept |= set(pair)
    return [name for name in sizes if name in kept]


def _matrix(table: pd.DataFrame, sizes: Mapping[str, float]) -> dict[str, Any]:
    """Lay out a confusion matrix. A row has no cells if the annotator never saw its class."""
    chances = {(t, a): p for t, a, p in table[["truth", "answer", "probability"]].to_numpy()}
    names, seen_classes = _classes(chances, sizes), set(table["truth"])
    partial, rows = len(names) < len(sizes), []
    for truth in names:
        cells = [chances.get((truth, answer), 0.0) for answer in names]
        cells += [max(1 - sum(cells), 0.0)] if partial else []
        rows.append({"name": truth, "cells": cells if truth in seen_classes else None})
    numbered = max(map(len, names)) > max(_SHORT_NAME, _HEADER_LENGTH // len(names))
    return {"rows": rows, "partial": partial, "numbered": numbered}

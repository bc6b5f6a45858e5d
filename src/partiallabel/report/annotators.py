"""The annotators of a report: the evidence on each, and bounded tables of their mistakes."""

import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from partiallabel.analysis.annotators import roles
from partiallabel.analysis.flags import FEWEST_ANSWERS, overlap
from partiallabel.errors import listing
from partiallabel.inference.outcome import Outcome

# These keep the page small. It lists so many annotators, and as many more with a flag or advice.
# Likewise, so many get a matrix.
_MOST_LISTED, _MOST_MATRICES = 500, 50
_MOST_RATERS = 8  # The chart of severity has so many raters from each end.
# A matrix fits a phone with this many classes, such as a scale from 0 to 10. A part of a larger one
# has fewer, since it needs a column for the rest.
_MOST_CLASSES, _PART_CLASSES = 11, 8
# Columns are numbered if the names are too long for a phone, singly and all together.
_SHORT_NAME, _HEADER_LENGTH = 5, 24
_MOST_TAGS = 12  # An annotator's table has the tags of their most mistakes.

_Chances = Mapping[tuple[str, str], float]  # P(answer | truth), by (truth, answer).


def _first(annotators: pd.DataFrame, most: int) -> pd.DataFrame:
    """Return the `most` first annotators, and up to as many more who have a flag or advice."""
    rest = annotators[most:]
    stands_out = (rest.filter(["flags", "advice"]) != "").any(axis=1)
    return pd.concat([annotators[:most], rest[stands_out][:most]])


def annotator_cards(
    outcome: Outcome, annotators: pd.DataFrame, confusions: pd.DataFrame, sizes: Mapping[str, float]
) -> list[dict[str, Any]]:
    """Return rows of `annotators.csv`, each with a `role`, `reasons` and `details`.

    The reasons say why the annotator has each flag. The details are a confusion matrix, or a table
    by tag. `sizes` counts the rows of each class.
    """
    labels = outcome.resolution.labels
    if annotators.empty or labels.votes is None:
        return []
    cards: list[Any] = _first(annotators, _MOST_LISTED).to_dict("records")
    detailed = confusions["annotator"].isin(_first(annotators, _MOST_MATRICES)["annotator"])
    tables: dict[str, list[Any]] = {}
    for row in confusions[detailed].to_dict("records"):
        tables.setdefault(row["annotator"], []).append(row)
    for card in cards:
        card["role"], table = (
            roles(labels).get(card["annotator"], ""),
            tables.get(card["annotator"]),
        )
        card["reasons"] = [] if labels.are_tags else list(_reasons(card, outcome))
        card["details"] = table and (_by_tag(table) if labels.are_tags else _matrix(table, sizes))
    return cards


def _reasons(card: Mapping[str, Any], outcome: Outcome) -> Iterator[str]:
    """Yield what lies behind each of an annotator's flags."""
    resolution, flags, votes = outcome.resolution, card["flags"], outcome.resolution.labels.votes
    if not (flags and votes):
        return
    who = votes.annotators.index(card["annotator"])
    if flags.startswith("one class"):
        theirs = votes.annotator == who
        times = np.bincount(votes.label[theirs], votes.weight[theirs])
        often = "always" if np.count_nonzero(times) == 1 else "nearly always"
        name = listing([resolution.labels.classes[times.argmax()]])
        yield f"{often} says {name}: {times.max():,.0f} of {card['answers']:,} answers"
    elif flags.startswith("random"):
        yield "agrees with the other votes no more than guesses would"
    elif flags.startswith("often wrong"):
        yield "is far less accurate than the others on the same rows"
    if re.search("(^|; )(copies|matches) ", flags) and outcome.label_model:
        shared = overlap(resolution, who, partner := outcome.label_model.partner[who])
        yield (
            f"answers as {listing([votes.annotators[partner]])} does on {shared.same:,.0f} of "
            f"their {shared.rows:,.0f} shared rows, {shared.mistakes:,.0f} of them against the "
            "final label"
        )
    if flags.rpartition("; ")[2] in ("harsh", "lenient") and "severity" in card:
        side = "below" if card["severity"] > 0 else "above"
        yield f"rates {abs(card['severity']):.2g} {side} the final scores on average"


def raters(annotators: pd.DataFrame) -> list[dict[str, Any]]:
    """Return the harshest and the most lenient raters of a scale, from the harshest."""
    if "severity" not in annotators:
        return []
    table = annotators[annotators["answers"] >= FEWEST_ANSWERS].dropna(subset="severity")
    rows: list[Any] = table.sort_values("severity", ascending=False).to_dict("records")
    del rows[_MOST_RATERS:-_MOST_RATERS]
    return rows


def _by_tag(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Count an annotator's expected misses and false ticks of each tag, from the most mistakes."""
    table = pd.DataFrame(rows)
    absent = table["answers"] - table["present"]
    missed, invented = table["present"] * (1 - table["recall"]), absent * table["false_tick_rate"]
    table = table.assign(absent=absent, missed=missed.fillna(0), invented=invented.fillna(0))
    worst = np.argsort(-(table["missed"] + table["invented"]).to_numpy(), kind="stable")
    shown = table.iloc[worst[:_MOST_TAGS]].to_dict("records")
    return {"rows": shown, "partial": len(shown) < len(table)}


def _classes(chances: _Chances, sizes: Mapping[str, float]) -> Sequence[str]:
    """Return all classes if they fit a matrix, and otherwise those of the largest mistakes."""
    if len(sizes) <= _MOST_CLASSES:
        return list(sizes)
    kept: set[str] = set()
    for pair in sorted(chances, key=lambda p: (p[0] == p[1], -chances[p] * sizes[p[0]])):
        if len(kept | set(pair)) <= _PART_CLASSES:
            kept |= set(pair)
    return [name for name in sizes if name in kept]


def _matrix(table: Sequence[Mapping[str, Any]], sizes: Mapping[str, float]) -> dict[str, Any]:
    """Lay out a confusion matrix. A row has no cells if the annotator never saw its class."""
    chances = {(row["truth"], row["answer"]): row["probability"] for row in table}
    names, seen_classes = _classes(chances, sizes), {truth for truth, _ in chances}
    partial, rows = len(names) < len(sizes), []
    for truth in names:
        cells = [chances.get((truth, answer), 0.0) for answer in names]
        cells += [max(1 - sum(cells), 0.0)] if partial else []
        rows.append({"name": truth, "cells": cells if truth in seen_classes else None})
    numbered = max(map(len, names)) > max(_SHORT_NAME, _HEADER_LENGTH // len(names))
    return {"rows": rows, "partial": partial, "numbered": numbered}

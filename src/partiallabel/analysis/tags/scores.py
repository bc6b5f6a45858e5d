"""Scores of tags against the true ones."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.data.names import class_finder
from partiallabel.errors import InputError, listing
from partiallabel.inference.resolution import TagResolution
from partiallabel.inference.tags.gold import TagGoldAnswers
from partiallabel.inference.tags.metrics import f1, f1_scores
from partiallabel.inference.tags.ticks import Ticks


def average_precision(probabilities: np.ndarray, truth: np.ndarray) -> float:
    """Return the mean, over the rows with a tag, of the precision among rows at least as likely."""
    ranked, present = np.sort(-probabilities), np.sort(-probabilities[truth])
    hits, given = (np.searchsorted(part, present, "right") for part in (present, ranked))
    return float((hits / given).mean())


def tag_evaluation(
    tags: Sequence[str], chosen: np.ndarray, probabilities: np.ndarray, labels: Labels
) -> dict[str, Any]:
    """Score the `chosen` tags against the true `labels`, matching tags by name.

    A true tag that is not among `tags` counts as missed. A tag that the truth says nothing about on
    a row is not scored there. Macro-F1 and average precision are means over the tags that occur.
    """
    rows, columns = labels.answered, np.array([*map(class_finder(tags), labels.classes)], int)
    ticks = Ticks(labels.take(np.flatnonzero(rows)))
    occurring = ticks.ticked.any(axis=0)
    if not rows.any() or (occurring.any() and (columns[occurring] < 0).all()):
        raise InputError(
            f"The labels ({listing(np.array(labels.classes, object)[occurring])}) name none of the "
            f"model's tags ({listing(tags)}). Check --labels and --label-column."
        )
    unknown = [tag for tag, column in zip(labels.classes, columns, strict=True) if column < 0]
    names = [*tags, *unknown]
    columns[columns < 0] = np.arange(len(tags), len(names))
    truth, scored = (np.full((ticks.rows, len(names)), value) for value in (False, True))
    truth[:, columns], scored[:, columns] = ticks.ticked > 0, ticks.asked > 0
    padding = (0, 0), (0, len(unknown))
    chosen, probabilities = np.pad(chosen[rows], padding), np.pad(probabilities[rows], padding)
    chosen &= scored
    hits, given, present = (part.sum(axis=0) for part in (chosen & truth, chosen, truth))
    by_tag = {
        names[tag]: {
            "rows": int(present[tag]),
            "precision": float(hits[tag] / given[tag]) if given[tag] else None,
            "recall": float(hits[tag] / present[tag]),
            "f1": float(f1(hits[tag], given[tag], present[tag])),
            "average_precision": average_precision(
                probabilities[scored[:, tag], tag], truth[scored[:, tag], tag]
            ),
        }
        for tag in np.flatnonzero(present)
    }
    micro, macro = f1_scores(chosen, truth)
    precisions = [scores["average_precision"] for scores in by_tag.values()]
    return {
        "rows": ticks.rows,
        "unlabelled_rows": len(labels) - ticks.rows,
        "unknown_classes": [tag for tag in unknown if tag in by_tag],
        "micro_f1": micro,
        "macro_f1": macro,
        "average_precision": float(np.mean(precisions)) if by_tag else None,  # type: ignore[arg-type]
        "exact_match": float((chosen == truth).all(axis=1).mean()),
        "by_tag": by_tag,
    }


def resolved_evaluation(
    resolution: TagResolution, rows: np.ndarray, truth: Labels
) -> dict[str, Any]:
    """Score these resolved rows as `tag_evaluation` does, beside the majority vote.

    A gold row's tags were given, so those that the run had for it without gold are scored. Its
    probabilities hold the answer too, so average precision is of the other rows.
    """
    labels, gold = resolution.labels, resolution.is_gold[rows]
    chosen, probabilities = resolution.chosen[rows], resolution.distributions[rows]
    if resolution.unaided is not None:
        chosen[gold] = resolution.unaided[rows[gold]]
    result = tag_evaluation(labels.classes, chosen, probabilities, truth)
    if gold.any():
        others, by_tag = np.flatnonzero(~gold & truth.answered), {}
        result["average_precision"] = None
        if truth.sizes[others].any():
            ranked = tag_evaluation(
                labels.classes, chosen[others], probabilities[others], truth.take(others)
            )
            result["average_precision"], by_tag = ranked["average_precision"], ranked["by_tag"]
        for tag, scores in result["by_tag"].items():
            scores["average_precision"] = by_tag.get(tag, {}).get("average_precision")
    if resolution.gold is not None:
        labels = TagGoldAnswers(labels, resolution.gold).left_out(rows)
    voted = Ticks(labels.take(rows)).majority()
    majority = tag_evaluation(labels.classes, voted, voted * 1.0, truth) if labels.votes else {}
    return result | {
        "majority_micro_f1": majority.get("micro_f1"),
        "majority_macro_f1": majority.get("macro_f1"),
        "gold_rows": int((gold & truth.answered).sum()),
    }


def score_lines(result: dict[str, Any]) -> list[str]:
    """Return the lines in which `evaluate` shows the result of `tag_evaluation`."""

    def cell(share: float | None, width: int) -> str:
        return f"{'-' if share is None else format(share, '.1%'):>{width}}"

    ranking = result["average_precision"]
    lines = [
        f"Micro-F1 {result['micro_f1']:.2%} and macro-F1 {result['macro_f1']:.2%} on "
        f"{result['rows']:,} rows. Exact match {result['exact_match']:.2%}: the share of rows with "
        "no wrong and no missing tag."
        + ("" if ranking is None else f" Average precision {ranking:.2%}.")
    ]
    if result.get("majority_micro_f1") is not None:
        lines.append(
            f"The majority vote has a micro-F1 of {result['majority_micro_f1']:.2%} and a macro-F1 "
            f"of {result['majority_macro_f1']:.2%} on the same rows."
        )
    lines.append("\n     F1 precision  recall     rows  tag")
    return lines + [
        f"{cell(s['f1'], 7)}{cell(s['precision'], 10)}{cell(s['recall'], 8)}{s['rows']:>9,}  {tag}"
        for tag, s in result["by_tag"].items()
    ]

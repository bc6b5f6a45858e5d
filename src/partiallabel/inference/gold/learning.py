"""Learning a mapping to the true classes from gold rows, and measuring it by cross-validation."""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from partiallabel.data.decisions import classless_rows
from partiallabel.data.labels import Labels
from partiallabel.data.tallies import majority
from partiallabel.inference import constants
from partiallabel.inference.gold.answers import GoldAnswers
from partiallabel.inference.gold.mapping import Lessons, chance_of_random
from partiallabel.inference.gold.measuring import Measured, Share, best_annotator, reliability
from partiallabel.inference.infer import Inference, infer
from partiallabel.inference.label_model import with_corrections
from partiallabel.inference.resolution import Resolution
from partiallabel.support.chunks import row_chunks

Logits = Callable[[np.ndarray], np.ndarray]
Decide = Callable[[Labels, np.ndarray], Resolution]


def gold_folds(rows: np.ndarray, groups: Sequence[object] | None) -> np.ndarray:
    """Return a fold for each gold row. The rows of one of `groups` share theirs."""
    _, unit = np.unique(np.array(groups) if groups else rows, return_inverse=True)
    return np.random.default_rng(0).permutation(unit.max() + 1)[unit] % constants.GOLD_FOLDS


def with_gold(
    base: Inference,
    gold: np.ndarray,
    decide: Decide,
    logits_of: Logits | None = None,
    groups: Sequence[object] | None = None,
) -> tuple[Resolution, Measured]:
    """Resolve the rows with what `gold` teaches, and measure the result on it.

    `gold` is each row's true class, or -1. `base` was fitted without it.
    """
    labels, rows = base.labels, np.flatnonzero(gold >= 0)
    scored, truth = GoldAnswers(labels, gold).left_out(rows), gold[rows]
    if scored is not labels:
        base = infer(scored, base.beliefs, base.vote_model if scored.votes else "auto")
    q, groups = base.distributions(logits_of), groups and [groups[row] for row in rows.tolist()]
    random = chance_of_random(q, rows)
    lessons = Lessons(scored, q, rows, truth, gold_folds(rows, groups))
    unaided, mapping = lessons.held_out(random), lessons.mapping(trust=random)
    for part in row_chunks(*q.shape):
        q[part] = with_corrections(mapping(part), labels, part)
    resolution = decide(labels, q)
    q[rows], resolution.chosen[rows] = 0, truth
    q[rows, truth] = 1
    answers = np.full(len(labels), -1)
    held = decide(scored.take(rows), with_corrections(unaided, scored, rows))
    answers[rows], right = held.chosen, held.chosen == truth
    classless = len(classless_rows(labels))
    others = len(labels) - len(rows) - classless
    voted = majority(scored)[rows]  # An unlabelled row has none, so our answer stands for it.
    voted = np.where(voted >= 0, voted, held.chosen)
    name, best = best_annotator(scored.take(rows), truth, classless)
    measured = Measured(
        Share.of(right | (not others), others, groups, classless),
        Share.of(voted == truth, others, groups, classless) if labels.votes else None,
        reliability(held.confidence, right, classless),
        annotator=best,
        annotator_name=name,
        looks_random=random > 0.5,
    )
    return replace(resolution, gold=gold, unaided=answers), measured

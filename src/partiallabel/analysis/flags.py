"""Annotators who answer at random, always give one class, are often wrong, or copy another."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betaincinv, chdtrc

from partiallabel.data.labels import Labels, Votes
from partiallabel.data.scales import scale_values
from partiallabel.inference.outcome import Outcome
from partiallabel.inference.resolution import Resolution

COPIED = 0.5  # The share of two annotators' agreement, beyond skill, at which they are flagged.
CARELESS = "one class", "random"  # The flags of annotators whose answers say nothing about the row.
POOR = *CARELESS, "often wrong"
MATCHING = 0.9  # The lower bound on Cohen's kappa from which two annotators answer nearly alike.
# Two good annotators also agree closely, and share the odd mistake on a hard row. On the real sets,
# most pairs with fewer shared mistakes than this had next to none by the truth.
_SHARED_MISTAKES = 10
FEWEST_ANSWERS = 10  # With fewer, a run of bad luck would earn a flag.
_BY_CHANCE = 0.001  # Small, since a large crowd has a thousand annotators to test.
_CLEAR_SEVERITY = 0.3  # In steps of the scale. A smaller bias changes under a third of the ratings.


def flags(outcome: Outcome, votes: Votes, severity: np.ndarray | None) -> list[str]:
    """Return each annotator's flags, joined by "; ".

    The first is "one class", "random" or "often wrong". Then come "copies NAME" or "matches NAME",
    and on a scale "harsh" or "lenient".
    """
    resolution, model = outcome.resolution, outcome.label_model
    constant = _one_class(votes, resolution.distributions)
    worth = ~constant * (model.skill / (1 + model.dependence) if model else 1.0)
    random = _at_random(votes, worth[votes.annotator], resolution.distributions.shape)
    for who in np.flatnonzero(random).tolist():
        random[who] = not _follows_the_labels(votes, who, resolution.chosen)
    rules = _labelling_rules(resolution.labels)
    constant, random = constant & ~rules, random & ~rules
    kinds = [constant, random, _often_wrong(votes, resolution, severity)]
    columns = [np.select(kinds, POOR, "").tolist()]
    if model:
        columns.append([""] * len(constant))
        close = (model.dependence > COPIED) | (model.agreement > MATCHING)
        for who in np.flatnonzero(close).tolist():
            mistakes = overlap(resolution, who, partner := model.partner[who]).mistakes
            verb = "copies" if mistakes >= _SHARED_MISTAKES else "matches"
            columns[-1][who] = f"{verb} {votes.annotators[partner]}"
    if severity is not None:
        columns.append(_harsh_or_lenient(votes, resolution, severity * ~(constant | random)))
    return ["; ".join(filter(None, row)) for row in zip(*columns, strict=True)]


class Overlap(NamedTuple):
    """Two annotators' shared rows, those with the same answer, and those where it is wrong."""

    rows: float
    same: float
    mistakes: float


def overlap(resolution: Resolution, first: int, second: int) -> Overlap:
    votes, classes = resolution.labels.votes, len(resolution.labels.classes)
    assert votes is not None
    pair = [np.flatnonzero(votes.annotator == who) for who in (first, second)]
    rows, answers = ([column[part] for part in pair] for column in (votes.row, votes.label))
    cells = [r.astype(np.int64) * classes + a for r, a in zip(rows, answers, strict=True)]
    same = np.isin(cells[0], cells[1])
    marks = np.isin(rows[0], rows[1]), same, same & (answers[0] != resolution.chosen[rows[0]])
    return Overlap(*(float(votes.weight[pair[0]] @ mark) for mark in marks))


def rating_gaps(resolution: Resolution, votes: Votes) -> np.ndarray:
    """Return how far each vote lies below its row's resolved score, in the scale's units."""
    values = scale_values(resolution.labels.order, resolution.labels.classes)
    return np.asarray((resolution.distributions @ values)[votes.row] - values[votes.label])


def _harsh_or_lenient(votes: Votes, resolution: Resolution, severity: np.ndarray) -> list[str]:
    """Name the raters whose severity is large, and three standard errors from zero."""
    values, count = scale_values(resolution.labels.order, resolution.labels.classes), len(severity)
    gaps = rating_gaps(resolution, votes)
    answers = np.bincount(votes.annotator, votes.weight, count)
    squares = np.bincount(
        votes.annotator, votes.weight * (gaps - severity[votes.annotator]) ** 2, count
    )
    least = np.maximum(
        3 * np.sqrt(squares) / answers.clip(1), _CLEAR_SEVERITY * np.diff(np.sort(values)).min()
    )
    clear = (answers >= FEWEST_ANSWERS) & (np.abs(severity) > least)
    return list(np.where(clear, np.where(severity > 0, "harsh", "lenient"), "").tolist())


def _labelling_rules(labels: Labels) -> np.ndarray:
    """Mark the annotators who name one class or abstain, if most of the annotators do so.

    Such a rule informs by the rows that it picks, so its one answer is no sign of carelessness. An
    annotator counts only if so many equal answers are unlikely, given the class's share of votes.
    """
    assert labels.votes is not None
    given = labels.votes.by_annotator(len(labels.classes))
    answers, most = given.sum(axis=1), given.max(axis=1).toarray().ravel()
    by_chance = (given.sum(axis=0) / answers.sum())[given.argmax(axis=1)] ** answers
    rules = (most > answers - 1e-6) & (answers < len(labels))
    judged = answers >= FEWEST_ANSWERS
    clear = rules & judged & (by_chance < _BY_CHANCE)
    return np.asarray(rules & (2 * clear.sum() > judged.sum()))


def _one_class(votes: Votes, distributions: np.ndarray) -> np.ndarray:
    """Mark the annotators who give one class whatever the row.

    They gave other classes at most a tenth as often as their rows had them. A labelling rule also
    names one class, but is not marked: its rows have other classes under half as often as most do.
    """
    count, classes = len(votes.annotators), distributions.shape[1]
    given = votes.by_annotator(classes)
    favourite, answers = given.argmax(axis=1), given.sum(axis=1)
    elsewhere = votes.weight * (1 - distributions[votes.row, favourite[votes.annotator]])
    # Only rows that are clearly of another class count: the rest add up over thousands of rows.
    expected = np.bincount(votes.annotator, elsewhere * (elsewhere > 0.5 * votes.weight), count)
    usual = 1 - np.bincount(distributions.argmax(axis=1), minlength=classes) / len(distributions)
    others = answers - given.max(axis=1).toarray().ravel()
    enough = (answers >= FEWEST_ANSWERS) & (
        expected >= np.maximum(5, answers * usual[favourite] / 2)
    )
    return np.asarray(enough & (others <= np.minimum(expected, answers / 2) / 10))


def _follows_the_labels(votes: Votes, who: int, chosen: np.ndarray) -> bool:
    """Test by Pearson's χ² whether an annotator's answers depend on the resolved labels.

    A strict rater, or one who swaps two classes, is wrong but not random.
    """
    theirs = np.flatnonzero(votes.annotator == who)
    answers, resolved = votes.label[theirs], chosen[votes.row[theirs]]
    cells = [np.unique(part, return_inverse=True)[1] for part in (answers, resolved)]
    table = csr_array((votes.weight[theirs], tuple(cells))).toarray()
    expected = np.outer(table.sum(axis=1), table.sum(axis=0)) / table.sum()
    freedom = (len(table) - 1) * (table.shape[1] - 1)
    return bool(
        freedom and chdtrc(freedom, ((table - expected) ** 2 / (expected + 0.5)).sum()) < _BY_CHANCE
    )


def _often_wrong(votes: Votes, resolution: Resolution, severity: np.ndarray | None) -> np.ndarray:
    """Mark those who are surely under half as far above guessing as the others on their rows.

    On a scale, an answer is also right if it is off by the rater's `severity`.
    """
    labels, truth, count = resolution.labels, resolution.chosen[votes.row], len(votes.annotators)
    right = votes.label == truth
    if severity is not None:
        values = scale_values(labels.order, labels.classes)
        off = values[truth] - values[votes.label] - severity[votes.annotator]
        right |= np.abs(off) <= np.diff(np.sort(values)).min() / 2
    hit, weight = votes.weight * right, votes.weight
    others = [np.bincount(votes.row, part)[votes.row] - part for part in (hit, weight)]
    answers, hits = (np.bincount(votes.annotator, part, count) for part in (weight, hit))
    expected = np.bincount(votes.annotator, weight * others[0] / others[1].clip(1e-9), count)
    most = betaincinv(hits + 0.5, np.maximum(answers - hits, 0) + 0.5, 0.99)
    half = (expected / answers.clip(1e-9) + 1 / len(labels.classes)) / 2
    return np.asarray((answers >= FEWEST_ANSWERS) & (most < half))


def _at_random(votes: Votes, worth: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Mark the annotators whose answers do not follow the other votes on their rows.

    With o the shares of a row's other votes, each weighted by its `worth`, an annotator's score is
    the mean of o(answer) less its mean over their rows. They are flagged if it is not two standard
    errors above zero, and is three below what a good annotator would get on their rows. That is the
    upper quartile of all scores less their errors, in units of the variance of o: rows that are
    nearly all of one class give little chance to score.
    """
    count, who = len(votes.annotators), votes.annotator
    weight = votes.weight * (worth + 1e-3)
    tallies = csr_array((weight, (votes.row, votes.label)), shape)
    rest = tallies.sum(axis=1)[votes.row] - weight
    used = (rest > 1e-6) & (votes.weight > 0)
    each = used / np.maximum(rest, 1e-6)
    answers = np.maximum(np.bincount(who, used, count), 1)
    usual = csr_array((each, (who, votes.row)), (count, shape[0])) @ tallies
    usual = usual - csr_array((each * weight, (who, votes.label)), usual.shape)
    alike = tallies[votes.row, votes.label]
    gaps = (alike - weight) * each - used * usual[who, votes.label] / answers[who]
    score = np.bincount(who, gaps, count) / answers
    if not (judged := answers >= FEWEST_ANSWERS).any():
        return judged
    spread = np.bincount(who, gaps**2, count) / answers - score**2
    error = np.sqrt(np.maximum(spread, spread[judged].mean()).clip(0) / answers)
    squares = tallies.power(2).sum(axis=1)[votes.row] - weight * (2 * alike - weight)
    variance = np.bincount(who, squares * each**2, count) / answers
    variance = np.maximum(variance - usual.power(2).sum(axis=1) / answers**2, 1e-6)
    good = variance * np.quantile(((score - error) / variance)[judged], 0.75)
    return judged & (score < 2 * error) & (score + 3 * error < good)

"""What each annotator gets right and confuses, judged against the resolved distributions."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import betaincinv

from partiallabel.analysis.assessment import assess
from partiallabel.analysis.caching import once
from partiallabel.analysis.flags import CARELESS, POOR, flags, rating_gaps
from partiallabel.analysis.reliability import has_second_vote
from partiallabel.analysis.rows import is_decided, is_excluded
from partiallabel.analysis.worth import worth_and_advice
from partiallabel.data.labels import Labels, Votes
from partiallabel.inference.outcome import Outcome
from partiallabel.inference.resolution import Resolution
from partiallabel.reading.crowd_facts import NO_RULE_FIRED

_COLUMNS = ["annotator", "answers", "accuracy", "low", "high"]
_COLUMNS += ["harm", "gold_answers", "gold_accuracy", "commonest_mistake", "flags"]
_RAREST_CONFUSION = 0.0005  # Smaller chances would only lengthen confusions.csv.
_FEWEST_MISTAKES = 3  # A mistake that was made less often may be a slip, and is not called a habit.


def roles(labels: Labels) -> dict[str | None, str]:
    """Return what each name among the annotators is, if it is no ordinary annotator."""
    return {labels.decisions.adjudicator: "adjudicator", NO_RULE_FIRED: "not an annotator"}


def _judged(outcome: Outcome) -> Votes:
    """Return the votes, with zero weight where nothing else on the row can check them."""
    resolution = outcome.resolution
    votes = resolution.labels.votes
    rows = has_second_vote(resolution.labels) | is_decided(resolution)
    assert votes is not None
    if outcome.beliefs and outcome.has_informative_beliefs:
        rows[:] = True
    return replace(votes, weight=votes.weight * rows[votes.row])


def _expected_counts(votes: Votes, q: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each (annotator, answer) that occurs, and its expected rows of each class."""
    pairs, pair = votes.pairs(q.shape[1])
    tally = csr_array((votes.weight.astype(np.float32), (pair, votes.row)), (len(pairs), len(q)))
    return *np.divmod(pairs, q.shape[1]), tally @ q


def _doubt(outcome: Outcome) -> np.ndarray:
    """Return how far the labels' accuracy may lie below and above their mean confidence."""
    if not (assessment := assess(outcome)).bounds:
        return np.zeros(2)
    return np.abs(np.array(assessment.bounds) - assessment.accuracy)


def severities(resolution: Resolution, votes: Votes) -> np.ndarray:
    """Return how far each annotator rates below the resolved scores, in the scale's units."""
    gaps, count = rating_gaps(resolution, votes), len(votes.annotators)
    answers = np.bincount(votes.annotator, votes.weight, count)
    sums = np.bincount(votes.annotator, votes.weight * gaps, count)
    return np.asarray(sums / np.where(answers > 0, answers, np.nan))


def _rows_by_class(who: np.ndarray, counts: np.ndarray) -> np.ndarray:
    """Return, for each (annotator, answer), the annotator's expected rows of each class."""
    _, starts, annotator = np.unique(who, return_index=True, return_inverse=True)
    return np.add.reduceat(counts, starts)[annotator]


@once
def annotator_quality(outcome: Outcome) -> pd.DataFrame:
    """Return the content of `annotators.csv`, which is empty where annotators are not named.

    `accuracy` is the expected share of right answers, and `low` to `high` its 90% interval, which
    combines Jeffreys' interval with the doubt about the labels themselves. The table is sorted by
    `harm`, the expected number of wrong answers, where a row of class k counts 1 / (K π_k). So
    whoever always gives the common class does not pass for good. All four are NaN for an annotator
    none of whose answers can be judged.
    `analysis.worth` explains `worth` and `advice`.
    """
    resolution = outcome.resolution
    votes, classes = resolution.labels.votes, resolution.labels.classes
    if votes is None or not votes.annotators:
        return pd.DataFrame(columns=[*_COLUMNS, "worth", "advice"])
    count, judged = len(votes.annotators), _judged(outcome)
    who, answer, wrong = _expected_counts(judged, resolution.distributions)
    answers, each = np.bincount(votes.annotator, judged.weight, count), np.arange(len(who))
    right = np.minimum(np.bincount(who, wrong[each, answer], count), answers)
    accuracy, rows_seen = right / np.where(answers > 0, answers, np.nan), _rows_by_class(who, wrong)
    ends = betaincinv(right + 0.5, answers - right + 0.5, [[0.05], [0.95]])
    below, above = np.hypot(ends - accuracy, _doubt(outcome)[:, None])
    wrong[each, answer] = 0
    sizes = resolution.distributions.sum(axis=0, dtype=float) + 1
    mistakes, truth = np.full(count, "", object), wrong.argmax(axis=1)
    times = wrong[each, truth]
    habits = np.flatnonzero(times >= _FEWEST_MISTAKES)
    for pair in habits[np.argsort(times[habits], kind="stable")]:
        share = times[pair] / rows_seen[pair, truth[pair]]
        mistakes[who[pair]] = (
            f"gives {classes[answer[pair]]!r} for {share:.0%} of {classes[truth[pair]]!r}"
        )
    gold = np.full(len(votes.row), -1) if resolution.gold is None else resolution.gold[votes.row]
    checked, passed = (
        np.bincount(votes.annotator, votes.weight * counted, count)
        for counted in (gold >= 0, gold == votes.label)
    )
    severity = severities(resolution, judged) if resolution.labels.order else None
    values = [
        votes.annotators,
        np.bincount(votes.annotator, votes.weight, count).round().astype(int),
        accuracy,
        np.maximum(accuracy - below, 0),
        np.minimum(accuracy + above, 1),
        np.where(answers > 0, np.bincount(who, wrong @ (sizes.mean() / sizes), count), np.nan),
        checked.round().astype(int),
        passed / np.where(checked > 0, checked, np.nan),
        mistakes,
        flags(outcome, judged, severity),
    ]
    table = pd.DataFrame(dict(zip(_COLUMNS, values, strict=True)))
    if severity is not None:
        table["severity"] = severity
    has_role = table["annotator"].isin(roles(resolution.labels)).to_numpy()
    table.loc[has_role, "flags"] = ""
    careless = table["flags"].str.startswith(CARELESS).to_numpy()
    worth, advice = worth_and_advice(outcome, careless, accuracy)
    # Nothing can be said of an annotator whose answers nobody can contradict.
    table["worth"] = np.where(answers > 0, worth, np.nan)
    # A poor annotator's worth can pass for positive, as their confusions are fitted to these rows.
    is_poor = table["flags"].str.startswith(POOR).to_numpy()
    is_advised = (answers > 0) & ~has_role & ~(is_poor & (advice == "keep"))
    table["advice"] = np.where(is_advised, advice, "")
    table = table[table["answers"] > 0]
    return table.sort_values("harm", ascending=False, kind="stable", ignore_index=True)


def confusions(outcome: Outcome) -> pd.DataFrame:
    """Return the content of `confusions.csv`: P(answer | truth) for each annotator.

    It leaves out the classes of which an annotator met under half a row, and chances under 0.0005.
    """
    resolution = outcome.resolution
    votes, names = resolution.labels.votes, np.array(resolution.labels.classes, object)
    if votes is None or not votes.annotators:
        return pd.DataFrame(columns=["annotator", "truth", "answer", "probability"])
    who, answer, counts = _expected_counts(_judged(outcome), resolution.distributions)
    rows_seen = _rows_by_class(who, counts)
    pair, truth = np.nonzero((rows_seen >= 0.5) & (counts >= _RAREST_CONFUSION * rows_seen))
    order = np.lexsort((answer[pair], truth, who[pair]))
    pair, truth = pair[order], truth[order]
    return pd.DataFrame(
        {
            "annotator": np.array(votes.annotators, object)[who[pair]],
            "truth": names[truth],
            "answer": names[answer[pair]],
            "probability": (counts[pair, truth] / rows_seen[pair, truth]).astype(float),
        }
    )


def crowd_confusions(outcome: Outcome, most: int = 12) -> list[tuple[str, str, float, float]]:
    """Return the commonest confusions of all annotators together, as (truth, answer, count, share).

    The count is the expected number of such answers, and the share is among the answers on rows of
    that true class. For candidate sets, they count the class's rows that have the wrong candidate.
    """
    resolution, labels = outcome.resolution, outcome.resolution.labels
    if labels.votes:
        given = replace(labels, votes=_judged(outcome)).counts().astype(np.float32)
        sizes = given.sum(axis=1)
    else:
        given, sizes = labels.candidates.astype(np.float32), labels.sizes > 0
    kept = ~is_excluded(resolution)
    counts = given.multiply(kept[:, None]).T @ resolution.distributions  # (answer, truth)
    totals = (sizes * kept).astype(np.float32) @ resolution.distributions
    np.fill_diagonal(counts, 0)
    answers, truths = np.nonzero(counts >= _FEWEST_MISTAKES)
    order = np.argsort(-counts[answers, truths], kind="stable")[:most]
    return [
        (labels.classes[k], labels.classes[a], float(counts[a, k]), float(counts[a, k] / totals[k]))
        for a, k in zip(answers[order], truths[order], strict=True)
    ]

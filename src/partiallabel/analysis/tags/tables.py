"""The tables of a result with tags: its annotators, their pairs, and the rows of each tag."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, triu

from partiallabel.analysis.assessment import assess
from partiallabel.analysis.caching import once
from partiallabel.analysis.reliability import PAIR_COLUMNS, most_active
from partiallabel.analysis.rows import is_decided
from partiallabel.data.labels import Labels
from partiallabel.inference.outcome import Outcome
from partiallabel.inference.resolution import TagResolution
from partiallabel.inference.tags.metrics import f1
from partiallabel.inference.tags.ticks import Ticks

_COLUMNS = ["annotator", "answers", "f1", "recall", "precision", "missed", "invented"]
_COLUMNS += ["gold_answers", "gold_f1", "commonest_mistake", "flags"]
_BY_TAG = ["annotator", "tag", "answers", "ticks", "present", "recall", "false_tick_rate"]
_FEWEST_TAGS = 10  # With fewer present tags on an annotator's rows, bad luck would earn a flag.
_MATCHING_ROWS, _MATCHING_KAPPA = 30, 0.97  # From these, two annotators give the same answers.
_MODEL_ROWS = 30.0  # What a count's probabilities are taken to rest on, besides any gold rows.
_Z = 2.1  # For 95%, with a little room for the skew of small counts.


class _Tally(NamedTuple):
    """Expected counts by annotator and tag: of answers, ticks, present tags, and right ticks."""

    asked: np.ndarray
    ticked: np.ndarray
    present: np.ndarray
    hits: np.ndarray

    @staticmethod
    def of(ticks: Ticks, probabilities: np.ndarray, cells: np.ndarray) -> "_Tally":
        """Count within the (rows, tags) mask `cells`."""
        return _Tally(*ticks.by_annotator(cells * 1.0), *ticks.by_annotator(probabilities * cells))


def _share(part: np.ndarray, whole: np.ndarray, least: float = 0.5) -> np.ndarray:
    """Return part / whole, or NaN where the whole is less than `least`."""
    return np.asarray(np.clip(part / np.where(whole >= least, whole, np.nan), 0, 1))


def _judged(outcome: Outcome, ticks: Ticks) -> _Tally:
    """Count the answers that something else on their row can check."""
    cells = (ticks.asked > 1) | is_decided(outcome.resolution)[:, None]
    cells |= outcome.has_informative_beliefs
    return _Tally.of(ticks, outcome.resolution.distributions, cells)


@once
def annotator_quality(outcome: Outcome) -> pd.DataFrame:
    """Return the content of `annotators.csv`, which is empty where annotators are not named.

    `missed` and `invented` are the expected numbers of present tags that an annotator left out, and
    of absent ones that they ticked. The table is sorted by their sum. The figures are NaN for an
    annotator none of whose answers can be judged.
    """
    resolution = outcome.resolution
    labels = resolution.labels
    if not (labels.votes and labels.votes.annotators and labels.answers):
        return pd.DataFrame(columns=_COLUMNS)
    ticks, who, gold = Ticks(labels), labels.answers.annotator, resolution.is_gold
    tally = _judged(outcome, ticks)
    asked, ticked, present, hits = np.sum(tally, axis=2)
    on_gold = _Tally.of(ticks, resolution.distributions, gold[:, None] & (ticks.asked > 0))
    gold_asked, gold_ticked, gold_present, gold_hits = np.sum(on_gold, axis=2)
    judged = np.where(asked > 0, 1, np.nan)
    values = [
        labels.votes.annotators,
        np.bincount(who, minlength=ticks.annotators),
        f1(hits, ticked, present) * judged,
        _share(hits, present),
        _share(hits, ticked),
        (present - hits).round(1) * judged,
        (ticked - hits).round(1) * judged,
        np.bincount(who[gold[labels.answers.row]], minlength=ticks.annotators),
        np.where(gold_asked > 0, f1(gold_hits, gold_ticked, gold_present), np.nan),
        _commonest_mistakes(tally, labels.classes),
        [
            "; ".join(filter(None, both))
            for both in zip(_flags(tally), _matches(labels), strict=True)
        ],
    ]
    table = pd.DataFrame(dict(zip(_COLUMNS, values, strict=True)))
    table = table.iloc[np.argsort((2 * hits - ticked - present) * judged, kind="stable")]
    return table[table["answers"] > 0].reset_index(drop=True)


def _commonest_mistakes(tally: _Tally, tags: tuple[str, ...]) -> list[str]:
    errors = np.hstack([tally.present - tally.hits, tally.ticked - tally.hits])
    chances = np.hstack([tally.present, tally.asked - tally.present])
    mistakes = [""] * len(errors)
    for who in np.flatnonzero(errors.max(axis=1) >= 1).tolist():
        worst = errors[who].argmax()
        verb, rows = ("misses", "with") if worst < len(tags) else ("ticks", "without")
        tag, share = tags[worst % len(tags)], errors[who, worst] / chances[who, worst]
        mistakes[who] = f"{verb} {tag!r} on {share:.0%} of the rows {rows} it"
    return mistakes


def _matches(labels: Labels) -> list[str]:
    """Return the flag "matches NAME" for each annotator whose ticks are nearly another's."""
    assert labels.votes is not None
    pairs, partners = annotator_pairs(labels).sort_values("kappa"), dict[str, str]()
    close = pairs[(pairs["rows"] >= _MATCHING_ROWS) & (pairs["kappa"] >= _MATCHING_KAPPA)]
    for first, second in zip(close["annotator"], close["other"], strict=True):
        partners |= {first: f"matches {second}", second: f"matches {first}"}
    return [partners.get(name, "") for name in labels.votes.annotators]


def _flags(tally: _Tally) -> list[str]:
    """Flag whoever gives no tag, ticks at random, or misses or invents far more than the others.

    An annotator ticks at random if they gain under a quarter of what the crowd does over ticking
    each tag blindly at their own rate. Each comparison allows for three standard errors.
    """
    _, ticked, present, hits = np.sum(tally, axis=2)
    blind = (tally.ticked * tally.present / tally.asked.clip(1)).sum(axis=1)
    room = np.minimum(tally.ticked, tally.present).sum(axis=1) - blind
    crowd_gain = (hits - blind).sum() / max(room.sum(), 1e-9)
    crowd_recall = tally.hits.sum(axis=0) / tally.present.sum(axis=0).clip(1e-9)
    absent, false = tally.asked - tally.present, tally.ticked - tally.hits
    usual_false = absent @ (false.sum(axis=0) / absent.sum(axis=0).clip(1e-9))
    usual_hits, enough = tally.present @ crowd_recall, present >= _FEWEST_TAGS

    def far_below(count: np.ndarray, usual: np.ndarray) -> np.ndarray:
        return np.asarray(
            enough & (2 * count < usual) & (count < usual - 3 * np.sqrt(usual.clip(0)))
        )

    kinds = {
        "no tags": far_below(hits, usual_hits) & (ticked == 0),
        "random": far_below(hits - blind, crowd_gain * room)
        & (4 * (hits - blind) < crowd_gain * room),
        "misses many": far_below(hits, usual_hits),
        "ticks too many": far_below(usual_false, ticked - hits) & (2 * hits < ticked),
    }
    return list(np.select(list(kinds.values()), list(kinds), "").tolist())


def annotators_by_tag(outcome: Outcome) -> pd.DataFrame:
    """Return the content of `confusions.csv`: how each annotator does on each tag.

    It counts the answers that can be judged, and leaves out a tag that an annotator neither ticked
    nor met on half a row.
    """
    labels = outcome.resolution.labels
    if not (labels.votes and labels.votes.annotators):
        return pd.DataFrame(columns=_BY_TAG)
    tally = _judged(outcome, Ticks(labels))
    who, tag = np.nonzero((tally.ticked > 0) | (tally.present >= 0.5))
    asked, ticked, present, hits = (part[who, tag] for part in tally)
    values = [
        np.array(labels.votes.annotators, object)[who],
        np.array(labels.classes, object)[tag],
        asked.round().astype(int),
        ticked.round().astype(int),
        present.round(1),
        _share(hits, present),
        _share(ticked - hits, asked - present),
    ]
    return pd.DataFrame(dict(zip(_BY_TAG, values, strict=True)))


def tag_counts(outcome: Outcome) -> pd.DataFrame:
    """Return the content of `classes.csv`: all rows under an empty `group`, then each group.

    A tag's count is the sum of its probabilities q. The errors of the n rows that were given the
    tag go together, as do those of the n others. So each part has the variance of a beta-binomial,
    Σ q (1 − q) (A + n) / (A + 1), where A is its share of the gold rows and of 30 rows more.

    Without random gold rows, the interval takes in every count that is possible, since ticks do not
    show how often all annotators miss a tag.
    """
    resolution = outcome.resolution
    assert isinstance(resolution, TagResolution)
    labels, parts = resolution.labels, {"": np.arange(len(resolution.chosen))}
    if resolution.groups is not None:
        indices = pd.Series(parts[""]).groupby(np.array(resolution.groups, object)).indices
        parts |= {name: rows for name, rows in indices.items() if name}
    gold, columns = resolution.is_gold, []
    for rows in parts.values():
        q, chosen, variance = resolution.distributions[rows], resolution.chosen[rows], 0.0
        for side in (True, False):
            support = _MODEL_ROWS + (resolution.chosen[gold] == side).sum(axis=0)
            spread = (q * (1 - q)).sum(axis=0, dtype=float, where=chosen == side)
            variance += spread * (support + (chosen == side).sum(axis=0)) / (support + 1)
        count, margin = q.sum(axis=0, dtype=float), _Z * np.sqrt(variance)
        margin += 0 if assess(outcome).measured else len(rows)
        low, high = np.maximum(count - margin, (q == 1).sum(axis=0)), count + margin
        columns.append([count, low, np.minimum(high, (q > 0).sum(axis=0)), chosen.sum(axis=0)])
    counts, lows, highs, given = np.hstack(columns).round(1)
    tags = list(labels.classes)
    table = pd.DataFrame({"class": tags * len(parts), "group": np.repeat(list(parts), len(tags))})
    table = table.assign(count=counts, low=lows, high=highs)
    if labels.votes:
        table["kappa"] = pd.Series(Ticks(labels).kappa())  # Only of all rows.
    return table.assign(
        given=given.astype(int), threshold=np.tile(resolution.thresholds, len(parts))
    )


@once
def annotator_pairs(labels: Labels) -> pd.DataFrame:
    """Return the content of `pairs.csv`: each pair of annotators who answered a row in common.

    `agreement` is the share of the tags that both were asked about on which they agree. `kappa` is
    Cohen's (1960), with chance taken from the two annotators' ticks of each tag on those rows.
    """
    if not (labels.votes and labels.votes.annotators and (answers := labels.answers)):
        return pd.DataFrame(columns=PAIR_COLUMNS)
    answers = answers.select(most_active(answers.row, answers.annotator))
    shape = len(labels.votes.annotators), len(labels)

    def marked(kept: np.ndarray) -> csr_array:
        return csr_array((np.ones(len(kept)), (answers.annotator[kept], answers.row[kept])), shape)

    present = marked(np.arange(len(answers.row)))
    shared = triu(present @ present.T, 1).tocsr().tocoo()
    if not shared.nnz:
        return pd.DataFrame(columns=PAIR_COLUMNS)
    first, second = shared.row, shared.col
    ticked, unasked = answers.ticked.tocsc(), answers.unasked.tocsc()
    cells, differing, by_chance = np.zeros((3, shared.nnz))
    for tag in range(len(labels.classes)):
        gave, skipped = (marked(part[:, [tag]].indices) for part in (ticked, unasked))
        asked = present - skipped
        both = (asked @ asked.T)[first, second] if skipped.nnz else shared.data
        beside = gave @ asked.T  # How often one annotator gave the tag on the other's rows.
        ticks = beside[first, second] + beside[second, first]
        cells += both
        differing += ticks - 2 * (gave @ gave.T)[first, second]
        by_chance += ticks - 2 * beside[first, second] * beside[second, first] / both.clip(1)
    names = np.array(labels.votes.annotators, object)
    kappa = 1 - differing / np.where(by_chance > 1e-9, by_chance, np.nan)
    values = names[first], names[second], shared.data.astype(int), 1 - _share(differing, cells)
    return pd.DataFrame(dict(zip(PAIR_COLUMNS, (*values, kappa), strict=True)))

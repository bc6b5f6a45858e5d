"""How far annotators agree, as papers report it: Krippendorff's alpha and Cohen's kappa."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, triu

from partiallabel.analysis.caching import once
from partiallabel.data.labels import Labels
from partiallabel.data.scales import scale_values

_MOST_PAIRS = (
    20_000_000  # Of votes on one row. Beyond it, the least active annotators are left out.
)
_MOST_ANNOTATORS = 300  # In pairs.csv, which so has under 45,000 lines.
PAIR_COLUMNS = ["annotator", "other", "rows", "agreement", "kappa"]


def has_second_vote(labels: Labels) -> np.ndarray:
    assert labels.votes is not None
    return np.bincount(labels.votes.row, labels.votes.weight, len(labels)) > 1.5


class Alpha(NamedTuple):
    """Krippendorff's alpha and its 95% interval. All are NaN where no row has two answers."""

    value: float
    low: float
    high: float


def _answers(labels: Labels) -> tuple[csr_array, csr_array]:
    """Return the answers of rows that have several, and the matrix that sums them by row.

    An answer is a distribution over the classes. An annotator's choices on a row are one answer,
    and counts and repeats are one answer each.
    """
    votes, (rows, classes) = labels.votes, labels.candidates.shape
    assert votes is not None
    weight = votes.weight * has_second_vote(labels)[votes.row]
    key = votes.row.astype(np.int64) * max(len(votes.annotators), 1) + votes.annotator
    first = answer = np.arange(len(key))
    if not (is_whole := np.abs(weight - weight.round()) < 1e-6).all():
        key = np.where(is_whole, -1 - answer, key)
        _, first, answer = np.unique(key, return_index=True, return_inverse=True)
    times = np.bincount(answer, weight)
    x = csr_array((weight / times[answer].clip(1e-9), (answer, votes.label)), (len(times), classes))
    return x, csr_array((times, (votes.row[first], np.arange(len(times)))), (rows, len(times)))


@once
def krippendorff_alpha(labels: Labels) -> Alpha:
    """Return alpha, which is ordinal for a scale and otherwise nominal (Krippendorff 2011).

    Two answers x and y lie δ² = |x − y|² apart. On a scale, δ is the gap between their mean ranks
    among all votes. With m_u answers on row u, and n in all,

        α = 1 − (n − 1) Σ_u Σ_pairs on u δ² / (m_u − 1) / Σ_all pairs δ²

    The interval is 1.96 standard errors each way, by the jackknife over rows.
    """
    x, by_row = _answers(labels)
    if labels.order:
        totals, values = x.T @ by_row.sum(axis=0), scale_values(labels.order, labels.classes)
        x = x @ csr_array(((values[:, None] > values) @ totals + totals / 2)[:, None])
    by_row = by_row[by_row.sum(axis=1) > 0]
    sizes, sums, squares = by_row.sum(axis=1), by_row @ x, by_row @ x.power(2).sum(axis=1)
    lengths, total = sums.power(2).sum(axis=1), sums.sum(axis=0)
    observed = (sizes * squares - lengths) / (sizes - 1).clip(0.5)
    if (expected := sizes.sum() * squares.sum() - total @ total) < 1e-6:
        return Alpha(np.nan, np.nan, np.nan)
    value = float(1 - (sizes.sum() - 1) * observed.sum() / expected)
    rest = sizes.sum() - sizes
    expected = rest * (squares.sum() - squares) - (total @ total - 2 * (sums @ total) + lengths)
    without_each = 1 - (rest - 1) * (observed.sum() - observed) / expected.clip(1e-6)
    margin = 1.96 * float(np.sqrt((len(sizes) - 1) * without_each.var()))
    return Alpha(value, max(value - margin, -1), min(value + margin, 1))


def kappa_by_class(labels: Labels) -> np.ndarray:
    """Return Fleiss' kappa of each class against the rest (Fleiss 1971), or NaN for an unused one.

    With p the class's share of all answers, and c_u of row u's m_u answers for the class,

        κ = 1 − Σ_u c_u (m_u − c_u) / (m_u − 1) / (p (1 − p) Σ_u m_u)

    For partial answers, c_u (m_u − c_u) becomes the sum of the squared differences over pairs.
    """
    x, by_row = _answers(labels)
    sizes, sums, squares = by_row.sum(axis=1), by_row @ x, by_row @ x.power(2)
    per_pair = 1 / (sizes - 1).clip(0.5)
    observed = squares.T @ (sizes * per_pair) - sums.power(2).T @ per_pair
    expected = squares.sum(axis=0) - sums.sum(axis=0) ** 2 / max(sizes.sum(), 1)
    return np.asarray(1 - observed / np.where(expected > 1e-9, expected, np.nan))


def most_active(row: np.ndarray, who: np.ndarray) -> np.ndarray:
    """Mark the answers of as many of the busiest annotators as can be compared in pairs."""
    active = pd.Series(who).value_counts().index[:_MOST_ANNOTATORS]
    while (np.bincount(row[np.isin(who, active)]) ** 2).sum() > _MOST_PAIRS:
        active = active[: len(active) * 2 // 3]
    return np.isin(who, active)


def annotator_pairs(labels: Labels) -> pd.DataFrame:
    """Return the content of `pairs.csv`: each pair of annotators who answered a row in common.

    `agreement` is the share of those rows with the same answer, and `kappa` is Cohen's (1960), with
    chance taken from the two annotators' answers on those rows. It is NaN if both always gave the
    same class. Only exact answers count, and only an annotator's first on a row.
    """
    if (votes := labels.votes) is None or not votes.annotators:
        return pd.DataFrame(columns=PAIR_COLUMNS)
    table = pd.DataFrame({"row": votes.row, "who": votes.annotator, "label": votes.label})
    table = table[votes.weight > 1 - 1e-6].drop_duplicates(["row", "who"])
    table = table[most_active(table["row"].to_numpy(), table["who"].to_numpy())]
    shape = len(votes.annotators), len(labels)

    def answered(part: pd.DataFrame) -> csr_array:
        return csr_array((np.ones(len(part)), (part["who"], part["row"])), shape)

    present = answered(table)
    shared = triu(present @ present.T, 1).tocsr().tocoo()
    if not shared.nnz:
        return pd.DataFrame(columns=PAIR_COLUMNS)
    first, second, rows = shared.row, shared.col, shared.data
    same, chance, by_row = np.zeros(len(rows)), np.zeros(len(rows)), present.T.tocsr()
    for _, part in table.groupby("label"):
        gave = answered(part)
        same += (gave @ gave.T)[first, second] / rows
        beside = gave @ by_row  # How often one annotator gave the class on the other's rows.
        chance += beside[first, second] * beside[second, first] / rows**2
    kappa = (same - chance) / np.where(chance < 1 - 1e-9, 1 - chance, np.nan)
    names = np.array(votes.annotators, object)
    values = names[first], names[second], rows.astype(int), same, kappa
    return pd.DataFrame(dict(zip(PAIR_COLUMNS, values, strict=True)))

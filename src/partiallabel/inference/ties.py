"""Classes that the labels never, or barely, tell apart."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array, triu, vstack

from partiallabel.data.labels import Labels
from partiallabel.data.tallies import inseparable, training_sets

_FEWEST_TOGETHER = 10
_MOST_PAIRS = 100_000_000  # Of candidates in one set. Beyond it, only exact ties are found.
_TELLING_ROWS = 4  # Each such number of rows in which a class stands apart divides its doubt by e.
_MOST_DOUBT = 0.9  # Under 1, so that the classifier still breaks the tie.
_LEAST_DOUBT = 0.02  # That of 15 telling rows. Less would hardly change a confidence.


def find_ties(labels: Labels) -> tuple[list[list[int]], list[float]]:
    """Return the groups of tied classes, and the share of its probability that each spreads.

    That share is 1 for classes that always appear together. Two classes that share most of their
    sets are in doubt too, if one of them appears without the other in only m rows. Held-out sets
    then say next to nothing of the classifier's choice between them. A class's doubt is
    0.9 exp(−m / 4), where m is at least its own number of exact labels.
    """
    exact = inseparable(labels)
    shares = [1.0] * len(exact)
    if labels.votes is not None or (labels.sizes.astype(float) ** 2).sum() > _MOST_PAIRS:
        return exact, shares
    sets = labels.candidates.astype(np.int32)
    if labels.corrections is not None and len(rows := np.flatnonzero(labels.corrections >= 0)):
        decided = csr_array(training_sets(labels.take(rows)).astype(np.int32))
        sets = csr_array(vstack([sets[labels.corrections < 0], decided]))
    together = sets.T @ sets
    totals, pairs = together.diagonal(), triu(together, 1).tocoo()
    first, second = totals[pairs.row], totals[pairs.col]
    apart = np.minimum(first, second) - pairs.data
    close = (pairs.data >= np.maximum(np.maximum(first, second) / 2, _FEWEST_TOGETHER)) & (
        apart < 4 * _TELLING_ROWS
    )
    if not close.any():
        return exact, shares
    from scipy.sparse.csgraph import connected_components

    links = csr_array((np.ones(close.sum()), (pairs.row[close], pairs.col[close])), together.shape)
    _, group = connected_components(links, directed=False)
    telling = np.full(len(totals), np.inf)
    for side in (pairs.row[close], pairs.col[close]):
        np.minimum.at(telling, side, apart[close])
    telling = np.maximum(telling, sets[np.diff(sets.indptr) == 1].sum(axis=0))
    doubt, groups = _MOST_DOUBT * np.exp(-telling / _TELLING_ROWS), list(exact)
    for index in np.flatnonzero(np.bincount(group) > 1):
        for members, share in _shared_by_doubt(np.flatnonzero(group == index), doubt):
            if members not in exact:
                groups.append(members)
                shares.append(share)
    return groups, shares


def _shared_by_doubt(members: np.ndarray, doubt: np.ndarray) -> Iterator[tuple[list[int], float]]:
    """Yield groups in which each two of n classes exchange about their mean doubt / n.

    The most doubtful classes form one group. Their rows may also hide among those of any better
    known class, so each of those joins them in a group of its own. Two classes that are both well
    known are in no group together.
    """
    count = len(members)
    while len(members) > 1 and (most := doubt[members].max()) > _LEAST_DOUBT:
        doubtful = doubt[members] >= most / 2
        tied, members = members[doubtful].tolist(), members[~doubtful]
        if len(tied) > 1:
            yield tied, float(doubt[tied].mean())
        for known in members.tolist():
            share = (doubt[tied].mean() + doubt[known]) / 2 * (len(tied) + 1) / count
            yield sorted([*tied, known]), float(share)

"""Where more votes help most, and which unlabelled rows are most worth a first label."""

import heapq

import numpy as np
import pandas as pd

from partiallabel.analysis.rows import DECIDED, resolved_rows
from partiallabel.inference.resolution import Resolution

_MOST_MORE = 3  # Votes for one row. What they show is worth knowing before more are bought.
_SAMPLE = 3000  # Rows, beyond the budget, that diversity is judged on.


def allocation(doubt: np.ndarray, votes: np.ndarray, budget: int) -> np.ndarray:
    """Give each vote in turn to the row with the highest doubt / (its old and new votes).

    A row's doubt is also halved for each that it was given, since a vote may well settle it.
    """
    more = np.zeros(len(doubt), int)
    rows = np.argsort(-doubt / votes, kind="stable")[:budget]
    heap = [(-doubt[row] / votes[row], row) for row in rows.tolist()]
    most = max(_MOST_MORE, -(-budget // max(len(rows), 1)))
    for _ in range(budget if heap else 0):
        _, row = heapq.heappop(heap)
        more[row] += 1
        if more[row] < most:
            heapq.heappush(heap, (-doubt[row] / 2.0 ** more[row] / (votes[row] + more[row]), row))
    return more


def _open_rows(resolution: Resolution) -> pd.DataFrame:
    rows, labels = resolved_rows(resolution), resolution.labels
    so_far = labels.answered
    if labels.answers:
        so_far = np.bincount(labels.answers.row, minlength=len(rows))
    elif labels.votes:
        so_far = np.bincount(labels.votes.row, labels.votes.weight, len(rows))
    rows = rows.assign(votes_so_far=np.round(so_far).astype(int))
    return rows[~rows["status"].isin(DECIDED)]


def _table(rows: pd.DataFrame, votes: np.ndarray | int) -> pd.DataFrame:
    columns = ["id", "votes", "votes_so_far", "label", "confidence", "candidates"]
    return rows.assign(votes=votes)[columns]


def more_votes(resolution: Resolution, budget: int) -> pd.DataFrame:
    """List the labelled rows, most worthwhile first, with how many more votes each should get."""
    rows = _open_rows(resolution).query("status != 'unlabelled'")
    doubt, so_far = 1 - rows["confidence"].to_numpy(), rows["votes_so_far"].to_numpy().clip(1)
    table = _table(rows, allocation(doubt, so_far, budget))
    return table.iloc[np.argsort(-doubt / so_far, kind="stable")].query("votes > 0")


def unlabelled_pool(resolution: Resolution, budget: int) -> pd.DataFrame:
    """Return the unlabelled rows, or a random sample of them."""
    rows = _open_rows(resolution).query("status == 'unlabelled'")
    return rows.sample(min(len(rows), _SAMPLE + budget), random_state=0)


def first_labels(pool: pd.DataFrame, vectors: np.ndarray, budget: int) -> pd.DataFrame:
    """Pick rows that are doubtful and unlike each other (Zhdanov 2019).

    The pool is put into `budget` clusters by k-means, weighted by doubt. Each gives the row that is
    nearest to its centre, and the clusters with the most doubt come first.
    """
    doubt = 1.001 - pool["confidence"].to_numpy()
    if budget >= len(pool):
        return _table(pool.iloc[np.argsort(-doubt, kind="stable")], 1)
    from sklearn.cluster import KMeans

    # The jitter keeps equal rows from leaving a cluster empty.
    vectors = vectors + np.random.default_rng(0).normal(0, 1e-4, vectors.shape)
    means = KMeans(budget, max_iter=20, random_state=0).fit(vectors, sample_weight=doubt)
    distances = np.linalg.norm(vectors - means.cluster_centers_[means.labels_], axis=1)
    worth = np.bincount(means.labels_, doubt)[means.labels_]
    order = np.lexsort((distances, means.labels_, -worth))
    return _table(pool.iloc[order[np.diff(means.labels_[order], prepend=-1) != 0]], 1)

"""Labels and their accuracy at each rank of a taxonomy, such as family, genus and species."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.labels import Labels
from partiallabel.data.names import class_finder
from partiallabel.data.taxonomy import Taxonomy

Rank = dict[str, set[str]]  # A rank holds the classes below each of its names.


def _ranks(taxonomy: Taxonomy, classes: Sequence[str]) -> list[Rank]:
    """Return the ranks from the coarsest to the classes themselves, without a lone root.

    A class that has no group at some depth stands for itself there.
    """
    ranks = []
    for depth in range(max(taxonomy.depth.values(), default=0) + 1):
        groups = (name for name in taxonomy.children if taxonomy.depth[name] == depth)
        rank = {name: taxonomy.below(name) for name in groups}
        grouped = set().union(*rank.values())
        ranks.append(rank | {name: {name} for name in classes if name not in grouped})
    return [rank for rank in ranks if len(rank) > 1]


def _membership(rank: Rank, classes: Sequence[str]) -> csr_array:
    """Return a (classes, names of the rank) matrix, with a 1 where the class is below the name."""
    find = class_finder(classes)
    pairs = [(find(name), group) for group, names in enumerate(rank.values()) for name in names]
    rows, columns = np.array([p for p in set(pairs) if p[0] >= 0], int).reshape(-1, 2).T
    return csr_array((np.ones(len(rows), np.float32), (rows, columns)), (len(classes), len(rank)))


def rank_columns(
    taxonomy: Taxonomy | None, classes: Sequence[str], probabilities: np.ndarray, scores: np.ndarray
) -> dict[str, np.ndarray]:
    """Return each row's group and its probability, for every rank above the classes.

    The group is the one with the highest sum of `scores`, which are the probabilities with any
    class weights applied. So it need not hold the likeliest class.
    """
    columns = {}
    for number, rank in enumerate(_ranks(taxonomy, classes)[:-1] if taxonomy else [], 1):
        members = _membership(rank, classes)
        best = (scores @ members).argmax(axis=1)
        confidence = (probabilities @ members)[np.arange(len(best)), best]
        columns[f"rank_{number}"] = np.array(list(rank), object)[best]
        columns[f"rank_{number}_confidence"] = confidence.astype(float).clip(max=1)
    return columns


def rank_accuracies(
    taxonomy: Taxonomy | None, classes: Sequence[str], scores: np.ndarray, truth: Labels
) -> dict[str, Any]:
    """Return the accuracy at each rank, under the key "ranks", or nothing without a taxonomy.

    A true label may be coarse itself. A row counts at the ranks where its label settles the answer.
    """
    results = []
    for number, rank in enumerate(_ranks(taxonomy, classes) if taxonomy else [], 1):
        best = (scores @ _membership(rank, classes)).argmax(axis=1)
        inside = (truth.candidates @ _membership(rank, truth.classes)).tocoo()
        holds_all = inside.data == truth.sizes[inside.row]
        settled = np.union1d(inside.row[holds_all], np.flatnonzero(truth.sizes == 1))
        right = int((holds_all & (inside.col == best[inside.row])).sum())
        accuracy = right / len(settled) if len(settled) else None
        results.append(
            {"rank": number, "labels": len(rank), "rows": len(settled), "accuracy": accuracy}
        )
    return {"ranks": results} if len(results) > 1 else {}


def rank_sentences(result: dict[str, Any]) -> list[str]:
    """Return a sentence for each rank that `rank_accuracies` could score."""
    return [
        f"At rank {rank['rank']} of the taxonomy, with {rank['labels']:,} labels: accuracy "
        f"{rank['accuracy']:.2%} on {rank['rows']:,} rows."
        for rank in result.get("ranks", ())
        if rank["rows"]
    ]

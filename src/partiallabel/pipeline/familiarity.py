"""How far a row is from the training data (Sun et al. 2022: deep nearest neighbours)."""

from dataclasses import dataclass

import numpy as np

from partiallabel.support.chunks import row_chunks

# The sample is stored in every run and searched for every prediction, so its size is bounded.
_FEWEST_ROWS, _MOST_ROWS, _MOST_CELLS = 200, 4000, 2_000_000
# A distance is the mean over several neighbours, so that one stray row makes nothing familiar.
_FEWEST_NEIGHBOURS, _ROWS_PER_NEIGHBOUR = 5, 200
UNFAMILIAR = 0.95  # One in twenty rows like the training data is above it.


def reference_rows(rows: int, width: int) -> np.ndarray:
    """Return a random sample of the rows, as large as a `Reference` may be at this `width`."""
    most = min(_MOST_ROWS, max(_MOST_CELLS // width, _FEWEST_ROWS))
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])


@dataclass(frozen=True, eq=False)
class Reference:
    """A sample of the training rows. A row's distance is the mean to its k nearest among them.

    Attributes
    ----------
    distances
        The distances that new rows are ranked among, in ascending order.
    """

    vectors: np.ndarray
    distances: np.ndarray

    @staticmethod
    def of(vectors: np.ndarray, like_new: np.ndarray | None = None) -> "Reference":
        """Measure the distance of each row from the others, or of the rows marked `like_new`."""
        measured = vectors if like_new is None or not like_new.any() else vectors[like_new]
        return Reference(vectors, np.sort(_distances(measured, vectors, skip=1)))

    def unfamiliarity(self, vectors: np.ndarray) -> np.ndarray:
        """Return the share of training rows with a smaller distance. It nears 1 beyond them all."""
        distances, usual = _distances(vectors, self.vectors, skip=0), self.distances
        rank = (usual.searchsorted(distances, "left") + usual.searchsorted(distances, "right")) / 2
        beyond = np.maximum(1 - (usual[-1] + 1e-9) / (distances + 1e-9), 0)
        return (rank + beyond) / (len(usual) + 1)


def _distances(vectors: np.ndarray, others: np.ndarray, skip: int) -> np.ndarray:
    """Return each vector's mean distance to its neighbours in `others`, less the `skip` nearest.

    The result is rounded, so that equal rows get equal distances.
    """
    result, lengths = np.empty(len(vectors)), np.einsum("ij,ij->i", others, others)
    count = min(max(len(others) // _ROWS_PER_NEIGHBOUR, _FEWEST_NEIGHBOURS) + skip, len(others))
    for rows in row_chunks(len(vectors), max(len(others), count * others.shape[1]) / 4):
        nearest = np.argpartition(lengths - 2 * vectors[rows] @ others.T, count - 1)[:, :count]
        gaps = np.sort(np.linalg.norm(vectors[rows, None] - others[nearest], axis=2))
        result[rows] = gaps[:, min(skip, count - 1) :].mean(axis=1)
    return result.round(5)

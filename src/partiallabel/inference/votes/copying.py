"""Annotators who copy each other, or who err together as two runs of one language model do.

If votes are independent given the truth, Cohen's kappa of two annotators factors into a number for
each (Spearman's tetrad, 1904). So with `across` an annotator's mean kappa with the others, and
`outside` the mean among those others, the share of a pair's agreement that skill leaves open is

    ρ_ab = (κ_ab − e) / (1 − e),  where e = across_a · across_b / outside

No estimate of the truth enters, so copiers cannot hide by outvoting everyone else. Only pairs that
agree closely are suspected, and the suspicion rises smoothly with their kappa.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.labels import Votes
from partiallabel.inference import constants

# Limits of time and memory. Beyond them, the least active annotators are left out.
_MOST_PAIRS, _MOST_ANNOTATORS = 20_000_000, 500


@dataclass(frozen=True, eq=False)
class Copying:
    """Who copies whom.

    Attributes
    ----------
    dependence
        ρ for each pair of annotators.
    agreement
        Each annotator's highest kappa with another.
    partner
        For each annotator, the one with the highest ρ, or if there is none the highest kappa.
    """

    dependence: csr_array
    agreement: np.ndarray
    partner: np.ndarray

    def independent_share(self, votes: Votes) -> np.ndarray:
        """Return what each vote counts for: 1 / (1 + Σ ρ), over its row's other annotators."""
        if not self.dependence.nnz:
            return np.ones(len(votes.row), np.float32)
        shape = int(votes.row.max()) + 1, len(self.agreement)
        copies = csr_array((votes.weight, (votes.row, votes.annotator)), shape) @ self.dependence
        return 1 / (1 + copies[votes.row, votes.annotator].astype(np.float32))


def find_copying(votes: Votes, classes: int) -> Copying:
    count = max(len(votes.annotators), 1)
    active, shared, kappa, least = _agreement(votes, count, classes)
    suspicion = np.interp(least, constants.COPYING, (0, 1))
    others = shared * (1 - suspicion)  # The rows that a pair shares, if it is not suspected.
    across = (others * kappa).sum(axis=1) / (others.sum(axis=1) + 1e-9)
    outside, seen = (((others @ pairs) * others).sum(axis=1) for pairs in (others * kappa, others))
    # Unless the others agree by two standard errors, skill may explain any agreement.
    outside = outside / (seen + 1e-9)
    agree = (outside * np.sqrt(others.sum(axis=1) * (classes - 1)) - 1).clip(0, 1)
    loading = 1 - agree * (1 - np.abs(across) / np.sqrt(outside.clip(1e-9))).clip(0)
    explained = np.outer(loading, loading)
    rho = suspicion * ((least - explained) / (1 - explained + 1e-9)).clip(0, 1)
    first, second = np.nonzero(rho)
    agreement, partner = np.zeros(count), np.arange(count)
    partner[active] = active[np.where(rho.any(axis=1), rho.argmax(axis=1), least.argmax(axis=1))]
    agreement[active] = least.max(axis=1)
    cells = active[first], active[second]
    return Copying(csr_array((rho[first, second], cells), (count, count)), agreement, partner)


def _agreement(votes: Votes, count: int, classes: int) -> tuple[np.ndarray, ...]:
    """Return the most active annotators, and each pair's shared rows, kappa and lowest kappa.

    The least is two standard errors lower, with the error of a share after one more miss.
    """
    answers, rows = np.bincount(votes.annotator, votes.weight, count), int(votes.row.max()) + 1
    active = np.argsort(-answers, kind="stable")[:_MOST_ANNOTATORS]
    present = csr_array((votes.weight, (votes.annotator, votes.row)), (count, rows))
    while (np.bincount(present[active].indices) ** 2).sum() > _MOST_PAIRS and len(active) > 4:
        active = active[: len(active) * 2 // 3]
    cells, cell = np.unique(votes.row.astype(np.int64) * classes + votes.label, return_inverse=True)
    answered = csr_array((votes.weight, (votes.annotator, cell)), (count, len(cells)))[active]
    habits = votes.by_annotator(classes)
    habits = habits[active].multiply(1 / answers[active, None].clip(1e-9)).tocsr()
    shared, same, chance = ((m @ m.T).toarray() for m in (present[active], answered, habits))
    np.fill_diagonal(shared, 0)
    rate, room = same / (shared + 1e-9), np.maximum(1 - chance, 1e-9)
    kappa = np.where(shared > 0, (rate - chance) / room, 0).clip(-1, 1)
    error = np.sqrt(np.maximum(shared - same, 0) + 1) / (shared + 1e-9) / room
    return active, shared, kappa, (kappa - 2 * error).clip(0)

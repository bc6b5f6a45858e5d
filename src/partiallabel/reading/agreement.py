"""The test of agreement above chance, which settles what an answer's name cannot.

For a chosen set of votes, let o be the mean share of the other votes on the same row that say the
same, and e the share that chance would give. Then kappa = (o - e) / (1 - e), as in the kappa of one
category of Fleiss (1971, "Measuring nominal scale agreement among many raters"). Its interval is
Wilson's for o. The rows are the trials, because votes on one row are not independent.
"""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from partiallabel.data.labels import Labels

_STANDARD_ERRORS = 2.0  # An interval of about 95%.
# Where a file says little of how well its annotators agree, they are taken to be moderately good.
_PRIOR_KAPPA, _PRIOR_ROWS = 0.5, 2
# As shares of the kappa of the other classes. Hard rows draw some abstentions together, so chance
# is not exactly zero. Between the two, the votes do not settle the question.
_CLASS_SHARE, _CHANCE_SHARE = 1 / 2, 1 / 8


@dataclass(frozen=True)
class Kappa:
    """Agreement above chance, with its interval. Without `rows` it is NaN, and no test holds."""

    rows: int = 0
    low: float = np.nan
    value: float = np.nan
    high: float = np.nan

    def like_a_class(self, usual: float) -> bool:
        """Return whether the kappa is above chance and near the `usual` one of the classes."""
        return self.low > 0 and self.value >= _CLASS_SHARE * usual

    def like_chance(self, usual: float) -> bool:
        """Return whether the kappa is far below the `usual` one of the classes."""
        return self.value < (_CHANCE_SHARE if self.low > 0 else _CLASS_SHARE / 2) * usual


def _totals(keys: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Return, for each entry, the sum of `values` over all the entries with its key."""
    groups = np.unique(keys, return_inverse=True)[1]
    return np.bincount(groups, values)[groups]


def _kappa(row: np.ndarray, weight: np.ndarray, shares: np.ndarray, chance: np.ndarray) -> Kappa:
    """Return the kappa of votes, from the `shares` that agree with each and those by `chance`."""
    if not len(row) or (expected := np.average(chance, weights=weight)) >= 1:
        return Kappa()
    rows, observed = len(np.unique(row)), np.average(shares, weights=weight).clip(0, 1)
    pull = _STANDARD_ERRORS**2 / rows
    margin = np.sqrt(pull * observed * (1 - observed) + pull**2 / 4)
    low, high = ((observed + pull / 2 + side) / (1 + pull) for side in (-margin, margin))
    return Kappa(rows, *(float((o - expected) / (1 - expected)) for o in (low, observed, high)))


@dataclass(frozen=True, eq=False)
class Ballots:
    """The answers as they were written, for tests on their names.

    Attributes
    ----------
    names : sequence of str
        The distinct names.
    row, who, name, count : ndarray
        For each vote, its row, its annotator, its position in `names` and how many votes it stands
        for. A vote is an answer that holds a single name. Unnamed annotators are all 0.
    sets : mapping
        How many answers hold each set of several names.
    """

    names: Sequence[str]
    row: np.ndarray
    who: np.ndarray
    name: np.ndarray
    count: np.ndarray
    sets: Mapping[tuple[str, ...], int]

    @staticmethod
    def of(labels: Labels) -> "Ballots":
        """Return the answers in labels that have already been built."""
        if votes := labels.votes:
            whole = votes.weight % 1 == 0
            parts = (votes.row, votes.annotator, votes.label, votes.weight)
            row, who, name, count = (part[whole] for part in parts)
            return Ballots(labels.classes, row, who, name, count, {})
        sets = Counter(map(tuple, labels.take(np.flatnonzero(labels.sizes > 1)).sets()))
        row = np.flatnonzero(labels.sizes == 1)
        name = labels.candidates.indices[labels.candidates.indptr[row]]
        return Ballots(labels.classes, row, row * 0, name, np.ones(len(row)), sets)

    def renamed(self, meaning: Mapping[str, str]) -> "Ballots":
        """Return the same answers, with the names in `meaning` replaced."""
        place: dict[str, int] = {}
        new = np.array([place.setdefault(meaning.get(n, n), len(place)) for n in self.names], int)
        sets = Counter[tuple[str, ...]]()
        for names, count in self.sets.items():
            sets[tuple(meaning.get(name, name) for name in names)] += count
        return Ballots(list(place), self.row, self.who, new[self.name], self.count, sets)

    @cached_property
    def _votes(self) -> dict[str, np.ndarray]:
        ends = np.cumsum(np.bincount(self.name, minlength=len(self.names)))
        return dict(zip(self.names, np.split(np.argsort(self.name), ends), strict=False))

    def votes_for(self, names: Iterable[str]) -> np.ndarray:
        """Return the positions of the votes for any of `names`."""
        return np.concatenate(
            [np.empty(0, int), *(self._votes[n] for n in names if n in self._votes)]
        )

    def agreement_on(self, names: Iterable[str], rivals: Iterable[str]) -> Kappa:
        """Return how far annotators agree on where `names` belong rather than `rivals`.

        Chance is each other annotator's own rate of `names` in their other votes, so an annotator
        who always skips, or always writes capitals, agrees with nobody above chance.
        """
        chosen = self.votes_for(names)
        votes = np.append(chosen, self.votes_for(rivals))
        if not len(chosen):
            return Kappa()
        row, who, count = self.row[votes], self.who[votes], self.count[votes]
        is_chosen = np.arange(len(votes)) < len(chosen)
        # In an annotator's rate, the overall one takes the place of the vote that is left out.
        overall = np.average(is_chosen, weights=count)
        rate = (_totals(who, count * is_chosen) - is_chosen + overall) / _totals(who, count)
        others = _totals(row, count) - 1
        tested = is_chosen & (others > 0)
        shares = (_totals(row, count * is_chosen) - 1)[tested] / others[tested]
        chance = (_totals(row, count * rate) - rate)[tested] / others[tested]
        return _kappa(row[tested], count[tested], shares, chance)

    @cached_property
    def _support(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each vote's number of other votes, of those that agree, and its name's share."""
        alike = _totals(self.row.astype(np.int64) * len(self.names) + self.name, self.count)
        share = _totals(self.name, self.count) / self.count.sum()
        return _totals(self.row, self.count) - 1, alike - 1, share

    def agreement_with(self, votes: np.ndarray) -> Kappa:
        """Return how far the other votes on their rows say the same as these votes."""
        others, alike, share = self._support
        votes = votes[others[votes] > 0]
        return _kappa(
            self.row[votes], self.count[votes], alike[votes] / others[votes], share[votes]
        )

    def usual_agreement(self, classes: Iterable[str]) -> float:
        """Return the kappa among the votes for `classes`, which a real class should approach."""
        votes = self.votes_for(classes)
        parts = (self.row[votes], self.who[votes], self.name[votes], self.count[votes])
        kappa = Ballots(self.names, *parts, {}).agreement_with(np.arange(len(votes)))
        evidence = kappa.rows * kappa.value if kappa.rows else 0.0
        return (evidence + _PRIOR_ROWS * _PRIOR_KAPPA) / (kappa.rows + _PRIOR_ROWS)

    def meet(self, first: str, second: str) -> bool:
        """Return whether some row has votes for both names."""
        return bool(np.isin(*(self.row[self.votes_for([name])] for name in (first, second))).any())

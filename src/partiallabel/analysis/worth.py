"""What each annotator's votes add to the labels, and which few annotators would do as well as all.

Resolving again without each annotator would take too long, so a simple stand-in resolves instead.
It counts each annotator's confusions θ_a(l | k) against the run's distributions q, and gives a row
the class k with the largest

    log π_k + Σ_votes log θ_a(l | k)

Labels from any subset of the annotators then have an expected accuracy: the mean of q at those
labels. Gold rows have shaped q, so the figures follow the gold where there is some. Without gold
they are estimates, and cannot show a mistake that most annotators share.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from partiallabel.analysis.flags import COPIED
from partiallabel.analysis.rows import is_decided
from partiallabel.data.decisions import narrowed
from partiallabel.data.labels import Labels
from partiallabel.data.tallies import with_votes
from partiallabel.inference import constants
from partiallabel.inference.infer import infer
from partiallabel.inference.outcome import Outcome, outcome_of
from partiallabel.inference.votes.crowd import summing
from partiallabel.inference.votes.model import VoteModel
from partiallabel.support.chunks import row_chunks

_DUPLICATE = 0.9  # The kappa, and the share of their rows, at which one annotator repeats another.
# Annotators are dropped only if that changes at most this share of the labels. On the real sets,
# about half of the changes were for the better.
_MOST_CHANGED = 0.035
_CHECKED_VOTES = 100_000  # The check resolves a sample of the rows with about this many votes.
_AS_WELL = 0.01  # The accuracy that a panel may lose, and still do as well as all annotators.
# The accuracy that a panel may lose when it is tested. The test has the run's labels for the truth,
# which favours all annotators, so it allows more than the search does.
_AS_WELL_TESTED = 0.03
_MOST_CANDIDATES, _LARGEST_PANEL = 50, 10  # Beyond these, a panel is no longer a few annotators.
# A panel that costs more than this share saves too little to be worth the risk of a wrong estimate.
_DEAREST_PANEL = 0.75
_PANEL_CELLS = 50_000  # The search for a panel takes a sample of so many rows × classes.


class StandIn:
    """A quick way to resolve a run's rows from any subset of its annotators."""

    def __init__(self, outcome: Outcome) -> None:
        votes, self.q = outcome.resolution.labels.votes, outcome.resolution.distributions
        assert votes is not None
        self.votes, (rows, classes) = votes, self.q.shape
        pairs, self.pair = votes.pairs(classes)
        who, answer = np.divmod(pairs, classes)
        # `counts`, (pairs, classes), are the expected rows of each class for each pair of an
        # annotator and an answer. `met`, (annotators, classes), sums them by annotator, and
        # `crowd`, (answers, classes), by answer. `pooled` is the crowd as a prior on `counts`.
        counts = csr_array((votes.weight, (self.pair, votes.row)), (len(pairs), rows)) @ self.q
        met = summing(who, np.ones(len(pairs)), who[-1] + 1) @ counts
        crowd = summing(answer, np.ones(len(pairs)), classes) @ counts + 1e-6
        pooled = constants.PRIOR_VOTES * crowd[answer] / crowd.sum(axis=0)
        self.log_theta = np.log((counts + pooled) / (met[who] + constants.PRIOR_VOTES), dtype="f")
        self.log_prior = np.log(self.q.mean(axis=0) + 1e-9)

    def scores(self, weight: np.ndarray) -> np.ndarray:
        """Return Σ log θ for each row and class, where the votes have these weights."""
        shape = len(self.q), len(self.log_theta)
        return np.asarray(csr_array((weight, (self.votes.row, self.pair)), shape) @ self.log_theta)

    def accuracies(self, scores: np.ndarray, rows: np.ndarray | None = None) -> np.ndarray:
        """Return the chance that the label which `scores` give each of these rows is right."""
        rows = np.arange(len(self.q)) if rows is None else rows
        return np.asarray(self.q[rows, (scores + self.log_prior).argmax(axis=1)])


def worth_and_advice(
    outcome: Outcome, careless: np.ndarray, accuracy: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each annotator's worth, and the advice on them: "keep", "drop" or "".

    The worth is the expected accuracy of all labels, less that without this annotator. The advice
    is "keep" if that is two standard errors above zero, and for the most accurate of a group of
    copies. Of the rest, it is "drop" for the `careless` and for copies of a better annotator, if
    resolving again without all of them changes at most 3.5% of the labels. Failing that, only the
    careless are tried.
    """
    stand_in, model, count = StandIn(outcome), outcome.label_model, len(careless)
    votes, copied = stand_in.votes, model.dependence if model else np.zeros(count)
    weight = votes.weight / (1 + copied[votes.annotator])
    scores, gains = stand_in.scores(weight), np.empty(len(votes.row))
    with_all = stand_in.accuracies(scores)
    for part in row_chunks(len(votes.row), scores.shape[1]):
        # What an annotator shares with a copy stays when they leave.
        rows, lost = votes.row[part], weight[part] * (1 - copied[votes.annotator[part]])
        without = scores[rows] - lost[:, None] * stand_in.log_theta[stand_in.pair[part]]
        gains[part] = with_all[rows] - stand_in.accuracies(without, rows)
    total, squares = (np.bincount(votes.annotator, each, count) for each in (gains, gains**2))
    leads_copies, repeats = _copies(outcome, accuracy)
    helps = total > 2 * np.sqrt(squares)
    keep = (helps & ~repeats) | (leads_copies & ~careless)
    useless = careless & ~keep
    drop = _checked(outcome, [useless | repeats, useless])
    return total / len(scores), np.select([keep, drop], ["keep", "drop"], "")


def _copies(outcome: Outcome, accuracy: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Mark the most accurate of each group of copies, and the members who only repeat another."""
    best, repeats = np.zeros((2, len(accuracy)), bool)
    model, votes = outcome.label_model, outcome.resolution.labels.votes
    if model is None or votes is None:
        return best, repeats
    identical = model.agreement > _DUPLICATE
    if not len(copiers := np.flatnonzero((model.dependence > COPIED) | identical)):
        return best, repeats
    from scipy.sparse.csgraph import connected_components

    links = np.ones(len(copiers)), (copiers, model.partner[copiers])
    _, group = connected_components(csr_array(links, (len(best), len(best))), directed=False)
    for index in np.unique(group[copiers]):
        members = np.flatnonzero(group == index)
        best[leader := members[np.nan_to_num(accuracy[members]).argmax()]] = True
        covered = np.isin(votes.row, votes.row[votes.annotator == leader])
        for member in members[identical[members] & (members != leader)]:
            repeats[member] = covered[votes.annotator == member].mean() > _DUPLICATE
    return best, repeats


def _checked(outcome: Outcome, proposals: list[np.ndarray]) -> np.ndarray:
    """Return the first of these masks of annotators without whom the labels stay much the same."""
    if not proposals[0].any():
        return proposals[0]
    labels, model = narrowed(outcome.resolution.labels), outcome.label_model
    assert labels.votes is not None
    # A sample resolves otherwise than the whole, so it is resolved twice, and pays only below half.
    if is_sampled := (share := _CHECKED_VOTES / len(labels.votes.row)) < 0.5:
        labels = labels.take(np.flatnonzero(np.random.default_rng(0).random(len(labels)) < share))
    is_stored = model is not None and len(model.voted) > 0 and not is_sampled
    before = model.voted if model and is_stored else VoteModel.of(labels).voted
    for index, dropped in enumerate(proposals):
        fewer = without_annotators(labels, dropped)
        if dropped.any() and fewer.sizes.any() and not (index and (dropped == proposals[0]).all()):
            changed = VoteModel.of(fewer).voted != before
            if (changed | (fewer.sizes == 0))[labels.sizes > 0].mean() <= _MOST_CHANGED:
                return dropped
    return np.zeros_like(proposals[0])


def without_annotators(labels: Labels, dropped: np.ndarray) -> Labels:
    """Return the labels without the votes of the annotators that the mask `dropped` marks."""
    assert labels.votes is not None
    return with_votes(labels, ~dropped[labels.votes.annotator])


@dataclass(frozen=True)
class Panel:
    """Annotators who do as well as all. `cost` is their share of the votes, or of their price."""

    annotators: list[str]
    cost: float


def smallest_panel(outcome: Outcome) -> Panel | None:
    """Return a cheap panel that does as well as all annotators, or None if none was found.

    One panel grows by the annotator with the largest gain for their price, until it is good enough.
    Another starts with everyone, since two cheap annotators may help only together. Each then loses
    the members whom it does not need, the dearest first, and the cheaper panel wins. Without
    `Labels.prices`, all votes cost the same. The winner must then pass `_tested_loss`.
    """
    stand_in = StandIn(outcome)
    votes, prices = stand_in.votes, outcome.resolution.labels.prices
    counts = np.bincount(votes.annotator, votes.weight, len(votes.annotators))
    candidates = [a for a in np.argsort(-counts, kind="stable")[:_MOST_CANDIDATES] if counts[a]]
    costs = counts * np.array([prices.get(name, 1.0) for name in votes.annotators])

    rows = np.random.default_rng(0).permutation(np.flatnonzero(outcome.resolution.labels.sizes))
    rows = rows[: max(_PANEL_CELLS // stand_in.q.shape[1], 1)]
    scores = {a: stand_in.scores(votes.weight * (votes.annotator == a))[rows] for a in candidates}
    goal = stand_in.accuracies(stand_in.scores(votes.weight)[rows], rows).mean() - _AS_WELL

    def accuracy(members: list[int]) -> float:
        total = sum((scores[a] for a in members), np.zeros((len(rows), stand_in.q.shape[1])))
        answered = total.any(axis=1)  # A row that the panel skips loses its label.
        return float((stand_in.accuracies(total, rows) * answered).mean())

    def pruned(panel: list[int]) -> list[int]:
        for member in sorted(panel, key=lambda a: (-costs[a], accuracy([a]))):
            if (others := [a for a in panel if a != member]) and accuracy(others) >= goal:
                panel = others
        return panel

    grown: list[int] = []
    while len(grown) < min(_LARGEST_PANEL, len(candidates)) and (reached := accuracy(grown)) < goal:
        rest = [a for a in candidates if a not in grown]
        grown.append(max(rest, key=lambda a: (accuracy([*grown, a]) - reached) / (costs[a] + 1e-9)))
    panels = [pruned(panel) for panel in (grown, candidates) if panel and accuracy(panel) >= goal]
    if not (panels := [panel for panel in panels if len(panel) <= _LARGEST_PANEL]):
        return None
    best = min(panels, key=lambda panel: costs[panel].sum())
    cost = float(costs[best].sum() / max(costs.sum(), 1e-9))
    if cost > _DEAREST_PANEL or _tested_loss(outcome, best) > _AS_WELL_TESTED:
        return None
    return Panel([votes.annotators[a] for a in best], cost)


def _tested_loss(outcome: Outcome, panel: list[int]) -> float:
    """Resolve again from the panel's votes and the gold, and return the expected loss of accuracy.

    The stand-in flatters a panel, because its confusions are counted against labels that all the
    annotators made. A real panel has to learn its confusions from its own votes.
    """
    resolution, labels = outcome.resolution, outcome.resolution.labels
    assert labels.votes is not None
    drawn = np.random.default_rng(0).random(len(labels)) < _CHECKED_VOTES / len(labels.votes.row)
    rows = np.flatnonzero(drawn | resolution.is_gold)
    others = ~np.isin(np.arange(len(labels.votes.annotators)), panel)
    gold = None if resolution.gold is None else resolution.gold[rows]
    labels, scored = labels.take(rows), ~is_decided(resolution)[rows] & (labels.sizes[rows] > 0)
    if not scored.any():
        return 0.0

    def accuracy(given: Labels) -> float:
        chosen = outcome_of(infer(given), gold=gold).resolution.chosen
        return float((resolution.distributions[rows, chosen] * (given.sizes > 0))[scored].mean())

    # Where features helped the run's labels, the panel is compared with all votes alone.
    of_all = accuracy(labels) if outcome.beliefs else resolution.confidence[rows][scored].mean()
    return float(of_all - accuracy(without_annotators(labels, others)))

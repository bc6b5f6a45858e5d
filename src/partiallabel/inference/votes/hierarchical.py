"""Annotators with their own confusions, as far as their number of votes bears those out.

A row has a class k, and annotator a answers l with a chance θ that is pooled level by level:

    annotator   B_a(l | k)    = s_a [l = k] + (1 − s_a) b_a(l)           (MACE: Hovy et al. 2013)
    class       θ_a(l | k)    = (n_akl + κ B_a(l | k)) / (n_ak + κ)      (Dawid and Skene 1979)
    subtype     θ_a(l | k, m) = (n_akml + K² θ_a(l | k)) / (n_akm + K²)  (EBCC: Li et al. 2019)

The n are expected counts, without the row that is being judged, and κ is `CONFUSION_VOTES` · K. The
skill s_a ≥ 0 is drawn towards the crowd's, and the guesses b_a towards even ones. Only
`fit_subtypes` has the last level, where a class's clear and disputed rows have their own
confusions.

Where beliefs show the classes, B_a(l | k) is multiplied by 1 + t_a (R_kl − 1) and normalised. R_kl
is how much more often the crowd answers l for k than B expects, and t_a = 1 − (1 − s_a)². From
votes alone, such a shared pattern could explain away a whole class.

EM starts from the shares of the votes. With s_a ≥ 0, that keeps it from the mirrored solution,
where honest annotators are adversaries.
"""

import numpy as np

from partiallabel.inference import constants
from partiallabel.inference.votes.base import Guidance, VoteFit
from partiallabel.inference.votes.crowd import Crowd, class_prior
from partiallabel.inference.votes.mace import Annotators
from partiallabel.inference.votes.shrinkage import shrunk_prior


def fit(crowd: Crowd, guidance: Guidance | None = None) -> VoteFit:
    return ExpectationMaximisation(crowd, 1, guidance).run()


def fit_subtypes(crowd: Crowd, guidance: Guidance | None = None) -> VoteFit:
    return ExpectationMaximisation(crowd, 2, guidance).run()


class ExpectationMaximisation:
    """One run of EM.

    Attributes
    ----------
    joint
        Each row's posterior, (subtypes, rows, classes).
    mixture
        The prior of `joint`, (subtypes, classes).
    answer_counts
        n_akml, (subtypes, `crowd.pairs`, classes).
    row_counts
        n_akm, (subtypes, annotators, classes).
    """

    def __init__(self, crowd: Crowd, subtypes: int, guidance: Guidance | None = None) -> None:
        self.crowd, self.subtypes, self.guidance = crowd, subtypes, guidance
        self.annotators = Annotators(crowd)
        self.joint = self._anchor()
        self.pattern: np.ndarray | None = None
        self.assignment = assignment_odds(crowd) if not guidance else None
        self.posterior = np.empty((crowd.rows, crowd.classes), np.float32)
        self.held_out = np.empty(len(crowd.pair), np.float32)

    def run(self) -> VoteFit:
        for left in reversed(range(constants.ROUNDS)):
            self.maximise()
            self.expect(last=not left)
        return VoteFit(
            self.posterior, self.mixture.sum(axis=0), self.held_out, self.annotators.skill
        )

    def _anchor(self) -> np.ndarray:
        shares = self.guidance.start if self.guidance else self.crowd.shares(self.annotators.skill)
        if self.subtypes == 1:
            return shares[None]
        clear = (shares + 1 - 2 * constants.CLEAR_SHARE).clip(0) / (2 - 2 * constants.CLEAR_SHARE)
        return np.stack([shares * clear, shares * (1 - clear)])

    def maximise(self) -> None:
        crowd, anchor = self.crowd, self._anchor()
        if self.guidance:  # Beliefs that are trusted keep EM from drifting.
            anchor = anchor + np.float32(self.guidance.trust) * (self.joint - anchor)
        self.joint = np.stack([*map(crowd.anchored, self.joint, anchor)])
        # A corrected row now has its class in every subtype, and must still count as one row.
        self.joint /= np.maximum(self.joint.sum(axis=0).sum(axis=1, keepdims=True), 1)
        self.answer_counts = np.stack([crowd.tally @ part for part in self.joint])
        self.row_counts = np.stack([crowd.met @ part for part in self.joint])
        self.mixture = class_prior(np.hstack(list(self.joint))).reshape(self.subtypes, -1)
        fitted = self.mixture.sum(axis=0)
        prior = (
            self.guidance.prior
            if self.guidance
            else shrunk_prior(crowd, fitted, self.annotators.skill)
        )
        self.mixture *= prior / fitted
        counts, each = self.answer_counts.sum(axis=0), np.arange(len(crowd.pairs))
        right = counts[each, crowd.pairs % crowd.classes]
        self.annotators.maximise(counts.sum(axis=1, dtype=float), right)
        if self.guidance and crowd.annotators > 1:
            self._fit_pattern(self.guidance.trust)

    def _fit_pattern(self, trust: float) -> None:
        """Fit `pattern`, which is R − 1, and `excess`, which is Σ_l B_a(l | k) (R_kl − 1)."""
        skill = self.annotators.skill[:, None].astype(np.float32)
        met, guesses = (
            self.row_counts.sum(axis=0) * skill,
            (1 - skill) * self.annotators.guesses.astype(np.float32),
        )
        due = guesses.T @ met + np.diag((skill * met).sum(axis=0))
        seen = self.crowd.by_answer(self.answer_counts.sum(axis=0), self.annotators.skill)
        self.pattern = trust * (seen - due) / (due + 1)
        self.excess = skill * self.pattern.diagonal() + guesses @ self.pattern

    def expect(self, *, last: bool = True) -> None:
        """Renew `joint`, and in the last round `posterior` and `held_out`."""
        log_mixture = np.log(self.mixture, dtype=np.float32)[:, None]
        for rows, votes, add in self.crowd.chunks:
            theta = self._chances(votes)
            scores = np.stack([add @ part for part in np.log(theta)]) + log_mixture
            if self.assignment is not None:
                scores += self.assignment[rows]
            joint = _normalised(np.exp(scores - scores.max(axis=0).max(axis=1, keepdims=True)))
            if last:
                self.posterior[rows] = joint.sum(axis=0)
                mine = joint[:, self.crowd.votes.row[votes] - rows.start]
                self.held_out[votes] = 1 / (mine / theta).sum(axis=(0, 2))
            if self.guidance:
                joint = _normalised(joint * self.guidance.odds[rows] + 1e-30)
            self.joint[:, rows] = joint

    def _chances(self, votes: slice) -> np.ndarray:
        """Return θ for each of these votes, (subtypes, votes, classes), with its row left out."""
        crowd = self.crowd
        who, label = crowd.votes.annotator[votes], crowd.votes.label[votes]
        weight, each = crowd.counted[votes], np.arange(len(who))
        joint = self.joint.take(crowd.votes.row[votes], axis=1)
        skill, guess = self.annotators.without(votes, joint[:, each, label].sum(axis=0))
        answer_counts = np.maximum(
            self.answer_counts.take(crowd.pair[votes], axis=1) - joint * weight[:, None], 0
        )
        row_counts = self.row_counts.take(who, axis=1) - joint * crowd.answer_size[votes, None]
        np.maximum(row_counts, 0, out=row_counts)
        kappa = constants.CONFUSION_VOTES * crowd.classes
        base = np.repeat(((1 - skill) * guess).astype(np.float32)[:, None], crowd.classes, axis=1)
        base[each, label] += skill
        if self.pattern is not None:
            follows = (1 - (1 - skill) ** 2).astype(np.float32)[:, None]
            base *= (1 + follows * self.pattern[label]) / (1 + follows * self.excess[who])
        theta = (sum(answer_counts) + kappa * base) / (sum(row_counts) + kappa)
        if self.subtypes == 1:
            return np.asarray(theta[None])
        return np.asarray(
            (answer_counts + crowd.classes**2 * theta) / (row_counts + crowd.classes**2)
        )


def assignment_odds(crowd: Crowd) -> np.ndarray:
    """Return the log-odds of each row's class, from who was given the row.

    Whoever is given mostly oaks answers "oak" often, and that is no habit. So an annotator's other
    rows, by the shares of the others' votes on them, give a prior. A row has its annotators' mean.
    """
    who, met = crowd.votes.annotator, crowd.classes_met
    usual, odds = class_prior(met), np.empty((crowd.rows, crowd.classes), np.float32)
    others = crowd.others(sample := crowd.chunks[0][1])
    rest = np.maximum(met[who[sample]] - others, 0)

    def merit(rows: float) -> float:
        chances = (rest + rows * usual) / (rest.sum(axis=1, keepdims=True) + rows)
        return float(np.vdot(others, np.log(chances)))

    strength = max(4.0 ** np.arange(7), key=merit)  # What the whole data weighs, in rows.
    for rows, part, add in crowd.chunks:
        priors = np.maximum(met[who[part]] - crowd.others(part), 0) + strength * usual
        sums = add @ (priors / priors.sum(axis=1, keepdims=True)) + 1e-9 * usual
        odds[rows] = np.log(sums / sums.sum(axis=1, keepdims=True) / usual)
    return odds


def _normalised(joint: np.ndarray) -> np.ndarray:
    return np.asarray(joint / (sum(joint) @ np.ones(joint.shape[2], np.float32))[:, None])

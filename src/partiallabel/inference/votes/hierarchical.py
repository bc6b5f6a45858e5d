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

from functools import reduce

import numpy as np

from partiallabel.inference import constants
from partiallabel.inference.votes.base import Guidance, VoteFit
from partiallabel.inference.votes.crowd import Crowd, class_major, class_prior, row_sums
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
        self.joint = np.array(self._anchor(), np.float32, order="C")
        self.pattern: np.ndarray | None = None
        self.assignment = assignment_odds(crowd) if not guidance else None
        self.posterior = np.empty((crowd.rows, crowd.classes), np.float32)
        self.held_out = np.empty(len(crowd.pair), np.float32)

    def run(self) -> VoteFit:
        for left in reversed(range(constants.ROUNDS)):
            self.maximise()
            self.expect(last=not left or self.annotators.settled)
            if self.annotators.settled:
                break
        return VoteFit(
            self.posterior, self.mixture.sum(axis=0), self.held_out, self.annotators.skill
        )

    def _anchor(self) -> list[np.ndarray]:
        """Return each subtype's part of the shares of the votes, or of the guided start."""
        shares = self.guidance.start if self.guidance else self.crowd.shares(self.annotators.skill)
        if self.subtypes == 1:
            return [shares]
        clear = shares + (1 - 2 * constants.CLEAR_SHARE)
        clear *= clear > 0
        clear *= shares / (2 - 2 * constants.CLEAR_SHARE)
        return [clear, shares - clear]

    def maximise(self) -> None:
        crowd = self.crowd
        # Beliefs that are trusted keep EM from drifting, and so take the anchor's place.
        pull = constants.ANCHOR * (1 - float(self.guidance.trust) if self.guidance else 1)
        for part, anchor in zip(self.joint, self._anchor(), strict=True):
            part *= 1 - pull
            part += pull * anchor
            crowd.as_truth(part)
        # A corrected row now has its class in every subtype, and must still count as one row.
        self.joint[:, crowd.corrected[0]] /= self.subtypes
        self.answer_counts = np.stack([crowd.tally @ part for part in self.joint], dtype=np.float32)
        self.row_counts = np.stack([crowd.by_annotator @ part for part in self.answer_counts])
        self.mixture = class_prior(self.joint)
        fitted = self.mixture.sum(axis=0)
        prior = (
            self.guidance.prior
            if self.guidance
            else shrunk_prior(crowd, fitted, self.annotators.skill)
        )
        self.mixture *= prior / fitted
        right = self.answer_counts[:, np.arange(len(crowd.pairs)), crowd.pair_class].sum(axis=0)
        self.annotators.maximise(right)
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
            joint = class_major(self.subtypes, add.shape[0], self.crowd.classes)
            for scores, part in zip(joint, theta, strict=True):
                scores[:] = add @ np.log(part)
            joint += log_mixture
            if self.assignment is not None:
                joint += self.assignment[rows]
            joint -= joint.max(axis=(0, 2), keepdims=True)
            np.exp(joint, out=joint)
            joint /= joint.sum(axis=(0, 2), keepdims=True)
            if last:
                self.posterior[rows] = joint.sum(axis=0)
                at_votes = joint.take(self.crowd.votes.row[votes] - rows.start, axis=1)
                self.held_out[votes] = 1 / row_sums(at_votes / theta).sum(axis=0)
            if self.guidance:
                joint *= self.guidance.odds[rows]
                joint += 1e-30
                joint /= joint.sum(axis=(0, 2), keepdims=True)
            self.joint[:, rows] = joint

    def _chances(self, votes: slice) -> np.ndarray:
        """Return θ for each of these votes, (subtypes, votes, classes), with its row left out.

        Most of the time of `resolve` is spent here, so the arrays are changed in place.
        """
        crowd, classes = self.crowd, self.crowd.classes
        who, label = crowd.votes.annotator[votes], crowd.votes.label[votes]
        answered = np.arange(len(who)) * classes + label  # Each vote's place in (votes, classes).
        joint = self.joint.take(crowd.votes.row[votes], axis=1)
        answer_counts = self.answer_counts.take(crowd.pair[votes], axis=1)
        answer_counts -= joint if crowd.all_whole else joint * crowd.counted[votes, None]
        row_counts = self.row_counts.take(who, axis=1)
        row_counts -= joint if crowd.all_whole else joint * crowd.answer_size[votes, None]
        right = np.asarray(sum(part.take(answered) for part in joint))
        skill, guess = self.annotators.without(votes, right)
        kappa = constants.CONFUSION_VOTES * classes
        theta = (kappa * (1 - skill) * guess).astype(np.float32).repeat(classes)
        theta[answered] += kappa * skill
        theta = theta.reshape(-1, classes)  # This is κ B.
        if self.pattern is not None:
            follows = (1 - (1 - skill) ** 2).astype(np.float32)[:, None]
            theta *= 1 + follows * self.pattern.take(label, axis=0)
            theta /= 1 + follows * self.excess.take(who, axis=0)
        theta += reduce(np.add, answer_counts)
        theta /= reduce(np.add, row_counts) + kappa
        if self.subtypes == 1:
            return theta[None]
        theta *= classes**2
        answer_counts += theta
        row_counts += classes**2
        answer_counts /= row_counts
        return answer_counts


def assignment_odds(crowd: Crowd) -> np.ndarray:
    """Return the log-odds of each row's class, from who was given the row.

    Whoever is given mostly oaks answers "oak" often, and that is no habit. So an annotator's other
    rows, by the shares of the others' votes on them, give a prior. A row has its annotators' mean.
    """
    who, met = crowd.votes.annotator, crowd.classes_met
    usual, odds = class_prior(met), np.empty((crowd.rows, crowd.classes), np.float32, "F")
    others = crowd.others(sample := crowd.chunks[0][1])
    rest = np.maximum(met[who[sample]] - others, 0)

    def merit(rows: float) -> float:
        chances = (rest + rows * usual) / (row_sums(rest)[:, None] + rows)
        return float(np.vdot(others, np.log(chances)))

    strength = max(4.0 ** np.arange(7), key=merit)  # What the whole data weighs, in rows.
    for rows, part, add in crowd.chunks:
        priors = np.maximum(met.take(who[part], axis=0) - crowd.others(part), 0) + strength * usual
        sums = add @ (priors / row_sums(priors)[:, None]) + 1e-9 * usual
        odds[rows] = np.log(sums / row_sums(sums)[:, None] / usual)
    return odds

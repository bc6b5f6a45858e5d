"""MACE: an annotator either knows a row's class or guesses by habit (Hovy et al. 2013).

Annotator a knows a share s_a of the rows, their *skill*, and otherwise answers l with the chance
b_a(l). Votes are independent given the class k:

    P(l | k) = s_a [l = k] + (1 − s_a) b_a(l)

The other models are cautious: they draw the class prior towards equal shares, and each row towards
the shares of its votes. This one does neither, so it finds a very common class even when the
annotators' guesses hide it. That is safe only if votes really are independent, so the average uses
it only as far as it predicts held-out votes better than every other model does.
"""

import numpy as np

from partiallabel.inference import constants
from partiallabel.inference.votes.base import Guidance, VoteFit
from partiallabel.inference.votes.crowd import Crowd, class_prior
from partiallabel.support.maths import softmax

_ROUNDS = 60  # EM moves the class prior slowly when annotators are weak, and a round is cheap.
_LEAST_GUESSES = 0.5  # Jeffreys' prior: each annotator has guessed each class half a time.


def fit(crowd: Crowd, guidance: Guidance | None = None) -> VoteFit:
    """Fit by EM, and then leave each vote out of its annotator's skill and guesses to score it."""
    annotators = Annotators(crowd)
    odds = np.asfortranarray(guidance.odds) if guidance else None
    posterior = guidance.start.copy("F") if guidance else crowd.shares()

    def given_votes(support: np.ndarray, prior: np.ndarray) -> np.ndarray:
        # A vote for l adds its support, log P(l | l) − log P(l | any other class), to the class l.
        return softmax(crowd.per_class(support) + np.log(prior, dtype="f"))

    for _ in range(_ROUNDS):
        right = crowd.at_votes(truth := crowd.as_truth(posterior))
        annotators.maximise(np.bincount(crowd.pair, crowd.counted * right))
        prior = guidance.prior if guidance else class_prior(truth)
        if annotators.settled:
            break
        skill = annotators.skill[crowd.pair_annotator]
        support = np.log1p(skill / ((1 - skill) * annotators.guess), dtype=np.float32)
        posterior = given_votes(support.take(crowd.pair), prior)
        if odds is not None:
            posterior *= odds
            posterior /= posterior.sum(axis=1, keepdims=True)
    skill, guess = annotators.without(slice(None), right)
    guessed = (1 - skill) * guess
    posterior = given_votes(np.log1p(skill / guessed), prior)
    right = crowd.at_votes(posterior)
    # P(vote | the other votes) = 1 / Σ_k P(k | all votes) / P(vote | k).
    held_out = 1 / (right / (skill + guessed) + (1 - right) / guessed)
    return VoteFit(posterior, prior, held_out, annotators.skill, must_win=True)


class Annotators:
    """Each annotator's `skill` s, and their `guess` b(l) for each of `crowd.pairs`.

    Skills are drawn towards the crowd's, and guesses towards even ones, by `PRIOR_VOTES` votes.
    `skill_votes` and `guess_votes` are the numbers of votes that they rest on, with those included.
    EM has `settled` once a round hardly moves the expected right votes for any class, however rare.
    """

    def __init__(self, crowd: Crowd) -> None:
        self.crowd = crowd
        self.skill = np.full(crowd.annotators, 0.5)
        self.guess = np.full(len(crowd.pairs), 1 / crowd.classes)
        self._given, self._answers = np.bincount(crowd.pair, crowd.counted), crowd.per_annotator()
        self.skill_votes = self._answers + constants.PRIOR_VOTES
        self._right, self.settled = np.full(len(crowd.pairs), -1.0), False
        self._prior_guesses = max(constants.PRIOR_VOTES / crowd.classes, _LEAST_GUESSES)

    @property
    def guesses(self) -> np.ndarray:
        """b for every annotator and class, including the classes that they never answered."""
        guesses = np.outer(self._prior_guesses / self.guess_votes, np.ones(self.crowd.classes))
        guesses.put(self.crowd.pairs, self.guess)
        return guesses

    def maximise(self, right: np.ndarray) -> None:
        """Take three steps of EM, from the expected right votes of `crowd.pairs`.

        A right answer was known, and not guessed, with the chance s / (s + (1 − s) b).
        """
        crowd, who = self.crowd, self.crowd.pair_annotator
        right, most_guesses = np.minimum(right, self._given), self._given + self._prior_guesses
        excess = np.abs(right - self._right) - constants.SETTLED * self._given
        self._right, self.settled = right, bool(np.bincount(crowd.pair_class, excess).max() <= 0)
        for _ in range(3):
            known = right / (1 + (1 / self.skill - 1).take(who) * self.guess)
            all_known = np.bincount(who, known, crowd.annotators)
            self.skill = pooled_skill(all_known, self.skill_votes)
            self.guess_votes = self._answers - all_known + crowd.classes * self._prior_guesses
            self.guess = (most_guesses - known) / self.guess_votes.take(who)

    def without(self, votes: slice, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return s and b(l) for each of these votes, as they would be without that vote.

        `right` is the chance that each vote is right.
        """
        crowd = self.crowd
        who, weight = crowd.votes.annotator[votes], crowd.counted[votes]
        skill, guess = self.skill.take(who), self.guess.take(crowd.pair[votes])
        skill_votes, guess_votes = self.skill_votes.take(who), self.guess_votes.take(who)
        known = weight * right * skill / (skill + (1 - skill) * guess)
        guessed = weight - known
        skill = (skill * skill_votes - known) / (skill_votes - weight)
        guess = (guess * guess_votes - guessed) / (guess_votes - guessed)
        return skill.clip(1e-6, 1 - 1e-6), guess.clip(1e-6, 1 - 1e-6)


def pooled_skill(known: np.ndarray, votes: np.ndarray) -> np.ndarray:
    """Return the share of their `votes` that annotators knew, drawn towards the crowd's share.

    `votes` include the `PRIOR_VOTES` that the crowd's share weighs.
    """
    prior = constants.PRIOR_VOTES
    usual = (known.sum() + prior * constants.ASSUMED_SKILL) / ((votes - prior).sum() + prior)
    return np.asarray((known + prior * usual) / votes)

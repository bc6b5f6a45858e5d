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
    votes, annotators = crowd.votes, Annotators(crowd)
    odds = guidance.odds if guidance else 1
    posterior = guidance.start if guidance else crowd.shares()
    who, answer = np.divmod(crowd.pairs, crowd.classes)
    given = np.bincount(crowd.pair, crowd.counted)

    def given_votes(known: np.ndarray, guessed: np.ndarray, prior: np.ndarray) -> np.ndarray:
        # A vote for l adds log P(l | l) − log P(l | any other class) to the class l.
        return softmax(crowd.per_class(np.log1p(known / guessed)) + np.log(prior, dtype="f"))

    for _ in range(_ROUNDS):
        # With itself as the anchor, the posterior only gets the corrections and loses empty rows.
        truth = crowd.anchored(posterior, posterior)
        right = truth[votes.row, votes.label]
        annotators.maximise(given, np.bincount(crowd.pair, crowd.counted * right))
        prior = guidance.prior if guidance else class_prior(truth)
        skill = annotators.skill[who]
        guessed = (1 - skill) * annotators.guesses[who, answer]
        posterior = given_votes(skill[crowd.pair], guessed[crowd.pair], prior) * odds
        posterior /= posterior.sum(axis=1, keepdims=True)
    skill, guess = annotators.without(slice(None), right)
    guessed = (1 - skill) * guess
    posterior = given_votes(skill, guessed, prior)
    right = posterior[votes.row, votes.label]
    # P(vote | the other votes) = 1 / Σ_k P(k | all votes) / P(vote | k).
    held_out = 1 / (right / (skill + guessed) + (1 - right) / guessed)
    return VoteFit(posterior, prior, held_out, annotators.skill, must_win=True)


class Annotators:
    """Each annotator's `skill` s and `guesses` b.

    Skills are drawn towards the crowd's, and guesses towards even ones, by `PRIOR_VOTES` votes.
    `skill_votes` and `guess_votes` are the numbers of votes that they rest on, with those included.
    """

    def __init__(self, crowd: Crowd) -> None:
        self.crowd = crowd
        self.skill = np.full(crowd.annotators, 0.5)
        self.guesses = np.full((crowd.annotators, crowd.classes), 1 / crowd.classes)

    def maximise(self, given: np.ndarray, right: np.ndarray) -> None:
        """Take three steps of EM, from the votes and the expected right votes of `crowd.pairs`.

        A right answer was known, and not guessed, with the chance s / (s + (1 − s) b).
        """
        crowd, prior = self.crowd, constants.PRIOR_VOTES
        who, answer = np.divmod(crowd.pairs, crowd.classes)
        self.skill_votes = np.bincount(who, given, crowd.annotators) + prior
        for _ in range(3):
            skill = self.skill[who]
            known = right * skill / (skill + (1 - skill) * self.guesses[who, answer])
            self.skill = pooled_skill(np.bincount(who, known, crowd.annotators), self.skill_votes)
            guesses = np.full(self.guesses.shape, max(prior / crowd.classes, _LEAST_GUESSES))
            guesses[who, answer] += np.maximum(given - known, 0)
            self.guess_votes = guesses.sum(axis=1)
            self.guesses = guesses / self.guess_votes[:, None]

    def without(self, votes: slice, right: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return s and b(l) for each of these votes, as they would be without that vote.

        `right` is the chance that each vote is right.
        """
        crowd = self.crowd
        who, weight = crowd.votes.annotator[votes], crowd.counted[votes]
        skill, guess = self.skill[who], self.guesses[who, crowd.votes.label[votes]]
        known = weight * right * skill / (skill + (1 - skill) * guess)
        guessed, skill_votes, guess_votes = (
            weight - known,
            self.skill_votes[who],
            self.guess_votes[who],
        )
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

"""The label model for votes: the average of `VOTE_MODELS`, and how beliefs join it.

In `fuse`, L is q / π for the average q, and w is the weight that the classifier has earned. It has
learnt the crowd's mistakes, and is no second opinion on them. So d = w δ (1 − 1/n), where δ is the
chance that one of two votes is wrong, and n is a row's effective number of votes.
"""

from dataclasses import dataclass, replace

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.data.scales import possible_positions
from partiallabel.data.tallies import with_votes
from partiallabel.errors import InputError
from partiallabel.inference import constants
from partiallabel.inference.agreement import Agreement, agreement_of
from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.inference.calibration import CLEAR_GAIN, calibrate, shares_among, with_mean
from partiallabel.inference.gold.mapping import Lessons, chance_of_random
from partiallabel.inference.label_model import Evidence, LabelSummary, with_corrections
from partiallabel.inference.votes import BASELINES, VOTE_MODELS
from partiallabel.inference.votes.averaging import Average, average
from partiallabel.inference.votes.base import Guidance, VoteFit
from partiallabel.inference.votes.crowd import Crowd
from partiallabel.inference.votes.shrinkage import shrunk_prior

_CLEAR_NOISE = 0.03  # From this noise floor, a trusted classifier may overrule a row's one vote.
_MOST_LESSONS = 1000  # More adjudicated rows than this would only take longer to learn from.
_LEAST_NOISE = 0.01  # However well the classifier agrees, this share of single votes may be wrong.


def check_vote_model(name: str, labels: Labels) -> None:
    if name not in (names := ["auto", *VOTE_MODELS]):
        raise InputError(f"There is no model {name!r}. Give --model one of {', '.join(names)}.")
    if name != "auto" and not labels.votes:
        raise InputError("These labels are candidate sets, and --model is for votes. Leave it out.")
    if name == "ordinal" and possible_positions(labels) is None:
        raise InputError(
            "The model 'ordinal' needs a scale of three classes or more. List the classes with "
            "--order, from lowest to highest."
        )


@dataclass(frozen=True, eq=False)
class VoteModel:
    """The fitted models of votes, and their average in `votes`.

    `agreement` says how far a classifier's beliefs are trusted, and is None if they do not count.
    `voted` is as in `LabelSummary`.
    """

    crowd: Crowd
    fits: dict[str, VoteFit]
    votes: Average
    voted: np.ndarray
    agreement: Agreement | None = None
    miss_rate = 0.0

    @staticmethod
    def of(labels: Labels, name: str = "auto") -> "VoteModel":
        cautious = name not in BASELINES
        crowd = Crowd(_without_final_answers(labels), discounts_copies=cautious)
        names = (
            [each for each in VOTE_MODELS if each not in BASELINES] if name == "auto" else [name]
        )
        if not (fits := {each: fit for each in names if (fit := VOTE_MODELS[each](crowd))}):
            raise InputError(
                f"The model {name!r} does not apply to these votes. Leave out --model."
            )
        votes = _taught(crowd, average(crowd, fits, cautious=cautious))
        voted = crowd.as_truth(votes.posterior.copy()).argmax(axis=1).astype(np.int32)
        return VoteModel(crowd, fits, votes, voted if name == "auto" else voted[:0])

    def _prior_beside_beliefs(self) -> np.ndarray:
        """Return the class prior without the crowd's bias, which a classifier would add to.

        Shares that the user gave, or that the votes have settled, stay as they are.
        """
        if self.crowd.labels.class_shares:
            return self.prior
        shrunk = shrunk_prior(self.crowd, self.prior, self.votes.skill, in_full=True)
        return np.asarray(shrunk + self.votes.settled * (self.prior - shrunk))

    @property
    def prior(self) -> np.ndarray:
        return self.votes.prior

    def summary(self) -> LabelSummary:
        crowd, copying = self.crowd, self.crowd.copying
        counts = crowd.by_answer(crowd.tally @ self.votes.posterior, np.ones(crowd.annotators))
        confusion = (counts + 1e-9).T / (counts + 1e-9).sum(axis=0)[:, None]
        copied = copying.partner, copying.dependence.max(axis=1).toarray(), copying.agreement
        skill = self.votes.skill
        return LabelSummary("votes", self.prior, 0.0, confusion, skill, *copied, self.voted)

    def likelihood(self, rows: np.ndarray) -> np.ndarray:
        prior, labels = self.prior.astype(np.float32), self.crowd.labels
        return with_corrections(self.votes.posterior[rows] / prior, labels, rows, 1 / prior)

    def training_evidence(self, *, balance: bool) -> np.ndarray:
        """Return the mean of q and the shares of the votes of those who do not guess.

        A classifier that learnt q alone would repeat its errors, and then confirm them.
        """
        crowd, prior = self.crowd, self.prior
        mixed = crowd.shares(self.votes.skill**2)
        mixed[crowd.sizes == 0] = self.votes.posterior[crowd.sizes == 0]
        mixed = with_corrections(mixed + self.votes.posterior, crowd.labels, np.arange(crowd.rows))
        wanted = 1 if balance else self._prior_beside_beliefs()
        mixed *= (wanted / prior).astype(np.float32)
        return np.log(np.maximum(mixed, 1e-37, out=mixed), out=mixed)

    def evidence(
        self, rows: np.ndarray, belief: np.ndarray, logits: np.ndarray | None, by: Calibrator
    ) -> Evidence:
        votes = np.log(self.votes.posterior[rows] / self.prior.astype(np.float32))
        voted, counts = self.crowd.sizes[rows, None] > 0, self.votes.counts
        if logits is None or (agreement := self.agreement) is None:
            return Evidence(votes, np.where(voted, 1e-4, 1).astype("f"))  # It only breaks ties.
        votes /= np.where(self.crowd.alone[rows, None], agreement.temperature, 1)
        w = agreement.weight
        erring = 1 - (np.trace(counts) / counts.sum()) ** 2
        overlap = w * erring * (1 - 1 / self.votes.effective[rows])
        weight = np.where(voted, w, 1).astype(np.float32)
        return Evidence(votes, weight, overlap, self.votes.mistakes)

    def fit(self, beliefs: Beliefs, sample: Beliefs) -> "tuple[VoteModel, Calibrator, float]":
        rows, logits, crowd = sample.rows, sample.logits, self.crowd
        # Votes that agree little hardly fix the classes' shares, and a negative w could turn them.
        calibrator, gain = calibrate(logits, self.prior, self.likelihood(rows), least=0)
        if gain <= CLEAR_GAIN:
            return self, calibrator, gain
        prior = self._prior_beside_beliefs()
        goal = shares_among(prior, self.votes.posterior, rows, crowd.labels.answered)
        calibrator = with_mean(calibrator, logits, goal)
        posterior = self.likelihood(rows) * self.prior
        agreeing = posterior >= posterior.max(axis=1, keepdims=True) * (1 - 1e-4)
        agreement = agreement_of(logits, calibrator, agreeing)
        guidance = self._guidance(beliefs, calibrator, agreement, prior)
        # Beliefs add little to a model that has no biases to find.
        fits = {
            name: (fit.biases and VOTE_MODELS[name](crowd, guidance)) or fit
            for name, fit in self.fits.items()
        }
        votes = average(crowd, fits, guidance, cautious=not fits.keys() & BASELINES)
        guided = VoteModel(crowd, fits, _taught(crowd, votes), self.voted, agreement)
        calibrator, _ = calibrate(logits, guided.prior, guided.likelihood(rows), least=0)
        return guided, with_mean(calibrator, logits, goal), gain

    def _guidance(
        self, beliefs: Beliefs, calibrator: Calibrator, agreement: Agreement, prior: np.ndarray
    ) -> Guidance:
        """Pass beliefs to the models, since they show who is reliable better than votes do."""
        odds, checks = np.ones_like(self.votes.posterior), np.zeros(self.crowd.rows)
        odds[beliefs.rows] = (calibrator(beliefs.logits) / prior) ** agreement.weight
        checks[beliefs.rows] = agreement.trust * min(agreement.noise_floor / _CLEAR_NOISE, 1)
        # A good classifier that is not contradicted where it is surest vouches for the votes.
        vouched = 1 - max(agreement.noise_floor, _LEAST_NOISE)
        skill = constants.ASSUMED_SKILL + agreement.trust * (vouched - constants.ASSUMED_SKILL)
        start = self.votes.posterior * odds
        start /= start.sum(axis=1, keepdims=True)
        return Guidance(start, odds, agreement.trust, checks, prior, skill)


def _adjudicated(labels: Labels) -> np.ndarray:
    ids = set(labels.decisions.adjudicated)
    if not ids or labels.corrections is None:
        return np.zeros(len(labels), bool)
    return np.array([id_ in ids for id_ in labels.ids]) & (labels.corrections >= 0)


def _without_final_answers(labels: Labels) -> Labels:
    """Remove the adjudicator's votes, so that the other annotators are modelled without them."""
    votes, final = labels.votes, _adjudicated(labels)
    if votes is None or not final.any():
        return labels
    is_theirs = votes.annotator == votes.annotators.index(labels.decisions.adjudicator)
    kept = ~(final[votes.row] & is_theirs)
    return with_votes(labels, kept) if kept.any() else labels


def _taught(crowd: Crowd, votes: Average) -> Average:
    """Let the adjudicated rows teach how votes map to the truth, as gold rows do.

    They are often no random sample, but the disputed rows, or those with some class. They then
    teach only about rows like them: rows whose votes agree no more than theirs, and whose likeliest
    class is that of several of them. Unlike gold rows, they measure nothing.
    """
    labels, random = crowd.labels, np.random.default_rng(0)
    rows = random.permutation(np.flatnonzero(_adjudicated(labels) & (crowd.sizes > 0)))
    if len(rows := rows[:_MOST_LESSONS]) < constants.GOLD_FOLDS or labels.corrections is None:
        return votes
    folds = np.arange(len(rows)) % constants.GOLD_FOLDS
    lessons = Lessons(labels, votes.posterior, rows, labels.corrections[rows], folds)
    taught = lessons.mapping()(np.arange(crowd.rows)).astype(np.float32)
    taught += constants.NEVER_SURE * (1 / crowd.classes - taught)
    agreement, best = crowd.shares().max(axis=1), votes.posterior.argmax(axis=1)
    alike = agreement <= np.quantile(agreement[rows], 0.9)
    alike &= np.bincount(best[rows], minlength=crowd.classes)[best] >= constants.PRIOR_VOTES
    trust = np.maximum(alike, chance_of_random(votes.posterior, rows)) * (crowd.sizes > 0)
    taught = votes.posterior + trust.astype(np.float32)[:, None] * (taught - votes.posterior)
    return replace(votes, posterior=taught)

"""The label model for votes: the average of `VOTE_MODELS`, and how beliefs join it.

In `fuse`, L is q / π for the average q, and w is the weight that the classifier has earned. It has
learnt the crowd's mistakes, and is no second opinion on them. So d = w δ (1 − 1/n), where δ is the
chance that one of two votes is wrong, and n is a row's effective number of votes.
"""

from dataclasses import dataclass

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.data.scales import possible_positions
from partiallabel.errors import InputError, listing
from partiallabel.inference import constants
from partiallabel.inference.agreement import Agreement, agreement_of
from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.inference.calibration import CLEAR_GAIN, calibrate, with_mean
from partiallabel.inference.fusion import Evidence
from partiallabel.inference.label_model import LabelSummary, with_corrections
from partiallabel.inference.votes import VOTE_MODELS
from partiallabel.inference.votes.averaging import Average, average
from partiallabel.inference.votes.base import Guidance, VoteFit
from partiallabel.inference.votes.crowd import Crowd
from partiallabel.inference.votes.shrinkage import shrunk_prior


def check_vote_model(name: str, labels: Labels) -> None:
    if name not in (names := ["auto", *VOTE_MODELS]):
        raise InputError(f"There is no model {name!r}. Give --model one of {listing(names, 9)}.")
    if name != "auto" and not labels.votes:
        raise InputError("These labels are candidate sets, and --model is for votes. Leave it out.")
    if name == "ordinal" and possible_positions(labels) is None:
        raise InputError(
            "The model 'ordinal' needs a scale of three classes or more. Give them with --order, "
            "from lowest to highest."
        )


@dataclass(frozen=True, eq=False)
class VoteModel:
    """`votes` is the average of the `fits`. `agreement` is that of the beliefs, if they count."""

    crowd: Crowd
    fits: dict[str, VoteFit]
    votes: Average
    agreement: Agreement | None = None
    miss_rate = 0.0

    @staticmethod
    def of(labels: Labels, name: str = "auto") -> "VoteModel":
        crowd = Crowd(labels, discounts_copies=name != "majority")
        names = VOTE_MODELS if name == "auto" else [name]
        fits = {name: fit for name in names if (fit := VOTE_MODELS[name](crowd))}
        return VoteModel(crowd, fits, average(crowd, fits))

    @property
    def prior(self) -> np.ndarray:
        return self.votes.prior

    def summary(self) -> LabelSummary:
        crowd, copying = self.crowd, self.crowd.copying
        counts = crowd.by_answer(crowd.tally @ self.votes.posterior, np.ones(crowd.annotators))
        confusion = (counts + 1e-9).T / (counts + 1e-9).sum(axis=0)[:, None]
        copied = copying.dependence.argmax(axis=1), copying.dependence.max(axis=1).toarray()
        skill = self.votes.skill
        return LabelSummary("votes", self.prior, 0.0, confusion, skill, *copied, copying.agreement)

    def likelihood(self, rows: np.ndarray) -> np.ndarray:
        prior, labels = self.prior.astype(np.float32), self.crowd.labels
        return with_corrections(self.votes.posterior[rows] / prior, labels, rows, 1 / prior)

    def training_evidence(self, *, balance: bool) -> np.ndarray:
        """The mean of q and the shares of the votes of those who do not guess.

        A classifier that learnt q alone would repeat its errors, and then confirm them.
        """
        crowd, prior = self.crowd, self.prior
        mixed = crowd.shares(self.votes.skill**2)
        mixed[crowd.sizes == 0] = prior
        mixed = with_corrections(mixed + self.votes.posterior, crowd.labels, np.arange(crowd.rows))
        wanted = 1 if balance else shrunk_prior(crowd, prior, self.votes.skill, in_full=True)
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
        prior = shrunk_prior(crowd, self.prior, self.votes.skill, in_full=True)
        calibrator = with_mean(calibrator, logits, prior, np.inf)
        posterior = self.likelihood(rows) * self.prior
        agreeing = posterior >= posterior.max(axis=1, keepdims=True) * (1 - 1e-4)
        agreement = agreement_of(logits, calibrator, agreeing)
        guidance = self._guidance(beliefs, calibrator, agreement, prior)
        # Beliefs add little to a model that has no biases to find.
        fits = {
            name: (fit.biases and VOTE_MODELS[name](crowd, guidance)) or fit
            for name, fit in self.fits.items()
        }
        guided = VoteModel(crowd, fits, average(crowd, fits, guidance), agreement)
        calibrator, _ = calibrate(logits, guided.prior, guided.likelihood(rows), least=0)
        return guided, with_mean(calibrator, logits, prior, np.inf), gain

    def _guidance(
        self, beliefs: Beliefs, calibrator: Calibrator, agreement: Agreement, prior: np.ndarray
    ) -> Guidance:
        """Beliefs show who is reliable better than agreement alone does."""
        odds, checks = np.ones_like(self.votes.posterior), np.zeros(self.crowd.rows)
        odds[beliefs.rows] = (calibrator(beliefs.logits) / prior) ** agreement.weight
        checks[beliefs.rows] = agreement.trust * min(agreement.noise_floor / 0.03, 1)
        # A good classifier that is not contradicted where it is surest vouches for the votes.
        vouched = 1 - max(agreement.noise_floor, 0.01)
        skill = constants.ASSUMED_SKILL + agreement.trust * (vouched - constants.ASSUMED_SKILL)
        start = self.votes.posterior * odds
        start /= start.sum(axis=1, keepdims=True)
        return Guidance(start, odds, agreement.trust, checks, prior, skill)

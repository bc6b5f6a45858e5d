"""The entry point of inference: fitting a label model to labels, and to any held-out beliefs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit

from partiallabel.data.labels import Labels
from partiallabel.data.tallies import corrected_rows
from partiallabel.errors import InputError
from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.inference.calibration import CLEAR_GAIN, calibrate, ensemble_weights
from partiallabel.inference.label_model import LabelModel, fuse, with_corrections
from partiallabel.inference.sets import SetModel
from partiallabel.inference.tags import calibration as tag_calibration
from partiallabel.inference.tags.base import CERTAIN, TagModel
from partiallabel.inference.tags.candidates import CandidateTagModel
from partiallabel.inference.tags.decision import tag_thresholds
from partiallabel.inference.tags.metrics import f1_scores
from partiallabel.inference.tags.votes import TickModel
from partiallabel.inference.ties import find_ties
from partiallabel.inference.votes.model import VoteModel, check_vote_model
from partiallabel.support.chunks import row_chunks

_SAMPLE_CELLS = 500_000  # Rows × classes. A calibrator's few parameters need no more.


@dataclass(frozen=True)
class HeldOut:
    """How a classifier does on rows that it did not train on.

    Attributes
    ----------
    likelihood
        The mean log-likelihood of their labels, less that under the class prior.
    estimated_accuracy
        The mean posterior probability of the class that it predicts.
    informative
        Whether it predicts their labels clearly better than the class prior does.
    """

    rows: int
    likelihood: float
    covering_rate: float
    estimated_accuracy: float
    informative: bool = True


@dataclass(frozen=True, eq=False)
class Inference:
    """A label model with the beliefs that it was fitted to.

    `likelihood` and `informative` describe those beliefs, as the fields of `HeldOut` do.
    """

    labels: Labels
    label_model: LabelModel
    calibrator: Calibrator
    beliefs: Beliefs | None = None
    likelihood: float = 0.0
    informative: bool = False
    vote_model: str = "auto"

    _calibrate = staticmethod(calibrate)
    _ensemble_weights = staticmethod(ensemble_weights)

    def training_evidence(self, *, balance: bool) -> np.ndarray | None:
        """Return log P(class | votes) of each row for learners, or None for candidate sets.

        With `balance`, it is as if all classes were equally frequent.
        """
        return self.label_model.training_evidence(balance=balance)

    def with_beliefs(self, beliefs: Beliefs) -> "Inference":
        """Refit the label model with `beliefs`. It must have been fitted to the labels alone."""
        if not len(usable := self._usable(beliefs)):
            return self
        sample = Beliefs(beliefs.rows[usable], beliefs.logits[usable])
        model, calibrator, gain = self.label_model.fit(beliefs, sample)
        ties, shares = self.calibrator.ties, self.calibrator.tie_shares
        calibrator = replace(calibrator, ties=ties, tie_shares=shares)
        likelihood, informative = gain / len(usable), gain > CLEAR_GAIN
        fitted = model, calibrator, beliefs, likelihood, informative
        return type(self)(self.labels, *fitted, self.vote_model)

    def _usable(self, beliefs: Beliefs) -> np.ndarray:
        usable = np.flatnonzero(self.labels.answered[beliefs.rows])
        return _sample(usable, max(_SAMPLE_CELLS // len(self.labels.classes), 500))

    def judge(self, beliefs: Beliefs) -> tuple[float, float]:
        """Return the best scale for the logits and their likelihood, without refitting anything."""
        if not len(usable := self._usable(beliefs)):
            return 1.0, 0.0
        likelihood = self.label_model.likelihood(beliefs.rows[usable])
        calibrator, gain = self._calibrate(
            beliefs.logits[usable], self.label_model.prior, likelihood
        )
        return calibrator.scale, gain / len(usable)

    def weigh(self, members: Sequence[Beliefs], scales: Sequence[float]) -> np.ndarray:
        """Return the weight of each member in the best sum of their scaled logits."""
        usable = self._usable(members[0])
        logits = [m.logits[usable] * np.float32(s) for m, s in zip(members, scales, strict=True)]
        likelihood = self.label_model.likelihood(members[0].rows[usable])
        return self._ensemble_weights(np.stack(logits), self.label_model.prior, likelihood)

    def posterior(self, rows: np.ndarray, logits: np.ndarray | None = None) -> np.ndarray:
        model = self.label_model
        belief = model.prior.astype(np.float32) if logits is None else self.calibrator(logits)
        evidence = model.evidence(rows, belief, logits, self.calibrator)
        return with_corrections(fuse(model.prior, belief, evidence), self.labels, rows)

    def distributions(
        self, logits_of: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> np.ndarray:
        """Return the posterior of every row.

        `logits_of` serves the rows without a belief, from a classifier that trained on them. Such
        logits are overconfident, so they are softened until those rows are on average as sure as
        the held-out ones.
        """
        labels, beliefs = self.labels, self.beliefs
        result, rest = np.empty(labels.candidates.shape, np.float32), np.arange(len(labels))
        softening = 1.0
        if beliefs:
            for part in row_chunks(*beliefs.logits.shape):
                result[beliefs.rows[part]] = self.posterior(
                    beliefs.rows[part], beliefs.logits[part]
                )
            rest = np.setdiff1d(rest, beliefs.rows, assume_unique=True)
            if logits_of and len(labelled := rest[labels.answered[rest]]):
                sample = _sample(labelled, len(beliefs.rows))
                logits, goal = logits_of(sample), self._sureness(result[beliefs.rows])
                for softening in (0.9**power for power in range(16)):
                    if self._sureness(self.posterior(sample, logits * softening)) <= goal:
                        break
        for part in row_chunks(len(rest), len(labels.classes)):
            rows = rest[part]
            result[rows] = self.posterior(rows, logits_of(rows) * softening if logits_of else None)
        return result

    def _sureness(self, posterior: np.ndarray) -> float:
        return float(posterior.max(axis=1).mean())

    def held_out(self) -> HeldOut | None:
        if not (beliefs := self.beliefs):
            return None
        right = 0.0
        for part in row_chunks(*beliefs.logits.shape):
            logits = beliefs.logits[part]
            posterior = self.posterior(beliefs.rows[part], logits)
            right += float(posterior[np.arange(len(part)), self.calibrator(logits).argmax(1)].sum())
        rows, covering = len(beliefs.rows), beliefs.covering_rate(self.labels)
        return HeldOut(rows, self.likelihood, covering, right / rows, self.informative)


@dataclass(frozen=True, eq=False)
class TagInference(Inference):
    """An `Inference` for tags, each of which has its own logit and its own probability.

    The `estimated_accuracy` of its `HeldOut` is the expected micro-F1.
    """

    label_model: TagModel  # type: ignore[assignment]

    _calibrate = staticmethod(tag_calibration.calibrate)  # type: ignore[assignment]
    _ensemble_weights = staticmethod(tag_calibration.ensemble_weights)  # type: ignore[assignment]

    def training_evidence(self, *, balance: bool) -> np.ndarray:
        """Return the log-odds of each row's tags given its labels, for learners."""
        log_odds = self.label_model.training_evidence(balance=balance)
        rows, tags = corrected_rows(self.labels)
        log_odds[rows] = np.where(tags, CERTAIN, -CERTAIN)
        return log_odds

    def posterior(self, rows: np.ndarray, logits: np.ndarray | None = None) -> np.ndarray:
        belief = None if logits is None else self.calibrator(logits)
        chances = expit(self.label_model.log_odds(rows, belief)).astype(np.float32)
        return with_corrections(chances, self.labels, rows)

    def _sureness(self, posterior: np.ndarray) -> float:
        return float(np.abs(posterior - 0.5).mean())

    def held_out(self) -> HeldOut | None:
        if not (beliefs := self.beliefs):
            return None
        chances = self.calibrator(beliefs.logits)
        predicted = chances >= tag_thresholds(chances, self.labels.threshold)
        micro, _ = f1_scores(predicted, self.posterior(beliefs.rows, beliefs.logits))
        covering = beliefs.covering_rate(self.labels)
        return HeldOut(len(chances), self.likelihood, covering, micro, self.informative)


def infer(labels: Labels, beliefs: Beliefs | None = None, vote_model: str = "auto") -> Inference:
    """Fit a label model to the labels, and to a classifier's held-out beliefs if there are any.

    `vote_model` is one of `VOTE_MODELS`, or "auto" for their average.
    """
    if labels.are_tags:
        if vote_model != "auto":
            raise InputError(
                "--model is for classes. It cannot be used with --tags, so leave it out."
            )
        tag_model: TagModel = TickModel.of(labels) if labels.votes else CandidateTagModel.of(labels)
        inference = TagInference(labels, tag_model, Calibrator(link="sigmoid"))
        return inference if beliefs is None else inference.with_beliefs(beliefs)
    check_vote_model(vote_model, labels)
    model = VoteModel.of(labels, vote_model) if labels.votes else SetModel.of(labels)
    ties, shares = find_ties(labels)
    alone = Inference(
        labels, model, Calibrator(ties=ties, tie_shares=shares), vote_model=vote_model
    )
    return alone if beliefs is None else alone.with_beliefs(beliefs)


def _sample(rows: np.ndarray, most: int) -> np.ndarray:
    return np.sort(np.random.default_rng(0).permutation(rows)[:most])

"""Trials: learners scored on held-out labels, and `auto`'s choice among them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.calibration import CLEAR_GAIN
from partiallabel.inference.infer import Inference
from partiallabel.inference.sets import LEAST_MISS_RATE
from partiallabel.learners.base import Learner, Predictor, Problem, Trained, logits_of
from partiallabel.learners.mixture import Mixture
from partiallabel.learners.network_training import Runtime
from partiallabel.learners.registry import LEARNERS
from partiallabel.pipeline.class_names import ClassNames
from partiallabel.pipeline.folds import Folds
from partiallabel.pipeline.side_by_side import side_by_side

_SEARCH_FROM_ROWS = 100
_FEW_EXAMPLES = 10  # Rows a class. With fewer, class means often beat every other learner.
_DECISIVE = 30.0  # A lead in log-likelihood that a longer run does not make up.
_LEAST_SHARE = 0.05  # Of the weights, for a trial to join the model.


@dataclass(frozen=True, eq=False)
class Trial:
    """A learner's predictors, one per fold, and what they believe of the rows they held out.

    Attributes:
        scale: With `likelihood`, from `Inference.judge`.
    """

    learner: Learner
    folds: list[Trained]
    beliefs: Beliefs
    scale: float
    likelihood: float

    @property
    def seconds(self) -> float:
        return sum(row["seconds"] for trained in self.folds for row in trained.history)


@dataclass(frozen=True)
class Choice:
    """Trials, best first, and the inference from their logits' sum with `weights`."""

    trials: list[Trial]
    weights: list[float]
    inference: Inference


def has_few_examples(problem: Problem) -> bool:
    labels = problem.labels
    return problem.has_fixed_features and len(labels) < _FEW_EXAMPLES * len(labels.classes)


def shortlist(problem: Problem, runtime: Runtime, folds: int) -> list[Learner]:
    """What `auto` tries, most promising first. After an earlier run, only what that chose."""
    learners = [learner for kind in LEARNERS.values() for learner in kind.shortlist(problem)]
    if has_few_examples(problem):
        # A class's mean needs fewer rows than anything else. A network must earn its place.
        return [Mixture("mixture"), *learners[: folds > 1]]
    if len(chosen := {name for name, _ in runtime.starts}) > 1:
        learners = [learner for learner in learners if learner.name in chosen] or learners
    return learners if folds > 1 and len(problem.labels) >= _SEARCH_FROM_ROWS else learners[:1]


@dataclass(frozen=True)
class Search:
    """`alone` is the inference from the labels alone. `names` adds to what learners train on."""

    problem: Problem
    runtime: Runtime
    folds: Folds
    alone: Inference
    names: ClassNames | None = None

    def run(self, learners: Sequence[Learner]) -> list[Trial]:
        """A round of the quick learners, then the others that it leaves any hope for. Best first.

        A time budget takes the learners in their own order instead.
        """
        budget, agree = self.problem.request.time_budget, self.runtime.world.agree
        quick = [each for each in learners if each.quick and len(learners) > 1 and not budget]
        trials = self._trials(quick, self.alone)
        # Held-out beliefs show who is reliable better than agreement alone does.
        known = self.choose(self._ranked(trials)).inference if trials else self.alone
        settled = self._is_settled(self._ranked(trials))
        for learner in learners:
            if any(learner is own for own in quick) or (
                quick and not agree(_has_hope(learner, known, settled))
            ):
                continue
            spent = sum(trial.seconds for trial in trials)
            # Room for one more trial, which may be twice as slow, and for the main predictor.
            if trials and budget and agree(spent * (1 + 2.5 / len(trials))) > budget * 60:
                message = f"The time budget ended the search after {len(trials)} trials."
                self.runtime.progress.say(message)
                break
            trials += self._trials([learner], known)
        return self._ranked(trials)

    def _is_settled(self, ranked: list[Trial]) -> bool:
        if len(ranked) < 2 or not ranked[0].learner.ends_search:
            return False
        lead = ranked[0].likelihood - ranked[1].likelihood
        return bool(lead * np.count_nonzero(self.problem.labels.sizes) > _DECISIVE)

    def _ranked(self, trials: list[Trial]) -> list[Trial]:
        return sorted(trials, key=lambda trial: -self.runtime.world.agree(trial.likelihood))

    def train(
        self, learner: Learner, known: Inference, rows: Mapping[int, np.ndarray]
    ) -> list[Trained]:
        return self._train(self._problem_given(known), learner, rows)

    def _problem_given(self, known: Inference) -> Problem:
        evidence = known.training_evidence(balance=self.problem.request.balance)
        if self.names and evidence is None:
            evidence = self.names.evidence(self.problem)
        return replace(self.problem, evidence=evidence)

    def _train(
        self, problem: Problem, learner: Learner, rows: Mapping[int, np.ndarray]
    ) -> list[Trained]:
        return learner.train(problem, rows, self.runtime)

    def logits(self, predictor: Predictor, rows: np.ndarray) -> np.ndarray:
        return self.runtime.world.agree_on_array(logits_of(predictor, self.problem.X, rows))

    def _trials(self, learners: Sequence[Learner], known: Inference) -> list[Trial]:
        held_out = self.folds.held_out
        if not (held_out and learners):
            return [self._judged(learner, []) for learner in learners]
        # A lone fold's predictor is the main one.
        parts = dict(enumerate(map(self.folds.training_rows, held_out), int(len(held_out) > 1)))
        trained = side_by_side(partial(self._train, self._problem_given(known)), learners, parts)
        return list(map(self._judged, learners, trained))

    def _judged(self, learner: Learner, trained: list[Trained]) -> Trial:
        held_out = self.folds.held_out
        rows = np.sort(np.concatenate([np.empty(0, int), *held_out]))
        beliefs = Beliefs(rows, np.empty((len(rows), len(self.problem.labels.classes)), np.float32))
        for own, held in zip(trained, held_out, strict=True):
            beliefs.logits[np.searchsorted(rows, held)] = self.logits(own.predictor, held)
        return Trial(learner, trained, beliefs, *self.alone.judge(beliefs))

    def choose(self, trials: list[Trial]) -> Choice:
        """The sum of the trials' logits under which the held-out labels are likeliest.

        `trials` come best first.
        """
        alone, agree, rows = self.alone, self.runtime.world.agree, trials[0].beliefs.rows
        labelled = (self.problem.labels.sizes[rows] > 0).sum()
        if not all(trial.learner.quick for trial in trials):
            trials = [trial for trial in trials if not trial.learner.stands_in]
        trials = [
            t for t in trials if t is trials[0] or agree(t.likelihood) * labelled > CLEAR_GAIN
        ]
        if len(trials) == 1:
            return Choice(trials, [1.0], alone.with_beliefs(trials[0].beliefs))
        shares = alone.weigh([trial.beliefs for trial in trials], [trial.scale for trial in trials])
        shares = self.runtime.world.agree_on_array(shares)
        kept = np.flatnonzero(shares >= _LEAST_SHARE * shares.sum())
        trials = [trials[index] for index in kept]
        weights = [float(share) * t.scale for share, t in zip(shares[kept], trials, strict=True)]
        logits = sum(t.beliefs.logits * weight for t, weight in zip(trials, weights, strict=True))
        return Choice(trials, weights, alone.with_beliefs(Beliefs(rows, np.asarray(logits))))


def _has_hope(learner: Learner, known: Inference, settled: bool) -> bool:
    if learner.for_noisy_sets:
        return bool(known.label_model.miss_rate > LEAST_MISS_RATE)
    return known.informative and not settled

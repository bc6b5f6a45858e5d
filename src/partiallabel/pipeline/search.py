"""Running a plan: each trial is trained on the folds and scored, and the best are joined."""

import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, replace

import numpy as np
from threadpoolctl import threadpool_limits

from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.calibration import CLEAR_GAIN
from partiallabel.inference.infer import Inference
from partiallabel.learners.base import Learner, Problem, Runtime, Trained, logits_of
from partiallabel.learners.kernel import Kernel
from partiallabel.pipeline.budget import has_time_for_another
from partiallabel.pipeline.class_names import ClassNames
from partiallabel.pipeline.folds import Folds
from partiallabel.pipeline.judging import Judge
from partiallabel.pipeline.model import Member
from partiallabel.pipeline.plan import PlannedTrial, Round
from partiallabel.support.machine import threads

_DECISIVE = 30.0  # A longer run does not make up such a lead in log-likelihood.
_LEAST_SHARE = 0.05  # A trial with less of the weight would slow prediction for next to no gain.
_ENOUGH_FOLDS = 3  # So many folds' predictors together gain nothing from one more on all rows.
# One small kernel on a sample is enough to show the false rates of candidate tags.
_PILOT_ROWS, _PILOT_WIDTH, _PILOT_LANDMARKS = 5000, 2.0, 500

# The training rows of each fold, by its number. Fold 0 is the main predictor's.
TrainingRows = Mapping[int, np.ndarray]


@dataclass(frozen=True, eq=False)
class Trial:
    """A trial that has run: a predictor for each fold, and their beliefs about held-out rows.

    Attributes
    ----------
    scale
        The factor that calibrates the logits.
    likelihood
        The mean log-likelihood of the held-out labels, less that under the class prior.
    """

    planned: PlannedTrial
    folds: list[Trained]
    beliefs: Beliefs
    scale: float
    likelihood: float

    @property
    def learner(self) -> Learner:
        return self.planned.learner

    @property
    def seconds(self) -> float:
        return sum(row["seconds"] for trained in self.folds for row in trained.history)


@dataclass(frozen=True)
class Choice:
    """The chosen trials, best first, their logits' weights, and the inference from that sum."""

    trials: list[Trial]
    weights: list[float]
    inference: Inference


@dataclass(frozen=True)
class Search:
    """What the trials of a fit share. Any class `names` add to the evidence that they train on."""

    problem: Problem
    runtime: Runtime
    folds: Folds
    judge: Judge
    names: ClassNames | None = None

    def with_false_rates(self) -> "Search":
        """Return the search with the false rates of candidate tags that a pilot trial shows.

        Unlike votes, lists alone say nothing of their noise, and every learner needs to know it.
        """
        rows = np.random.default_rng(0).permutation(len(self.problem.labels))
        rows = rows[np.argsort(~self.problem.labels.answered[rows], kind="stable")]
        # A lone fold holds out a small share of the rows, so those are sampled apart from the rest.
        is_held = np.isin(rows, np.concatenate([np.empty(0, int), *self.folds.held_out]))
        unused = np.append(rows[is_held][_PILOT_ROWS:], rows[~is_held][_PILOT_ROWS:])
        held_out = [np.setdiff1d(held, unused) for held in self.folds.held_out]
        folds = Folds(self.folds.units, held_out, np.union1d(self.folds.reserved, unused))
        pilot = PlannedTrial(Kernel("pilot", _PILOT_WIDTH, _PILOT_LANDMARKS))
        [trial] = replace(self, folds=folds).run([pilot])
        model = self.judge.infer(trial.beliefs).label_model
        inference = replace(self.judge.label_inference, label_model=model)
        return replace(self, judge=replace(self.judge, label_inference=inference))

    def run(self, plan: Sequence[PlannedTrial]) -> list[Trial]:
        """Run the first round, and then the trials that it leaves hope for. The best comes first.

        With a time budget there are no rounds: the trials run in the plan's order while time lasts.
        """
        first_round = [planned for planned in plan if planned.round is Round.FIRST]
        inference, trials = self.judge.label_inference, []
        if first_round and len(plan) > 1 and not self.problem.request.time_budget:
            trials = _ranked(self._run_together(first_round, inference))
            # Held-out beliefs show who is reliable better than agreement alone does.
            inference = self.choose(trials).inference
            has_hope = {
                Round.SECOND: inference.informative and not self._is_settled(trials),
                Round.NOISY_SETS: self.judge.sets_miss_truth(inference),
            }
            plan = [planned for planned in plan if has_hope.get(planned.round)]
        for planned in plan:
            if not has_time_for_another([t.seconds for t in trials], self.problem, self.runtime):
                message = f"The time budget ended the search after {len(trials)} trials."
                self.runtime.progress.say(message)
                break
            trials += self._run_together([planned], inference)
        return _ranked(trials)

    def choose(self, trials: list[Trial]) -> Choice:
        """Find the sum of the trials' logits under which the held-out labels are likeliest.

        The best of `trials` must come first.
        """
        rows = trials[0].beliefs.rows
        labelled = np.count_nonzero(self.problem.labels.answered[rows])
        if any(trial.planned.round is not Round.FIRST for trial in trials):
            trials = [trial for trial in trials if not trial.planned.provisional]
        trials = [trials[0], *(t for t in trials[1:] if t.likelihood * labelled > CLEAR_GAIN)]
        if len(trials) == 1:
            return Choice(trials, [1.0], self.judge.infer(trials[0].beliefs))
        shares = self.judge.shares([t.beliefs for t in trials], [t.scale for t in trials])
        kept = np.flatnonzero(shares >= _LEAST_SHARE * shares.sum())
        trials = [trials[index] for index in kept]
        weights = [float(share) * t.scale for share, t in zip(shares[kept], trials, strict=True)]
        logits = sum(t.beliefs.logits * weight for t, weight in zip(trials, weights, strict=True))
        return Choice(trials, weights, self.judge.infer(Beliefs(rows, np.asarray(logits))))

    def members(self, choice: Choice, *, single: bool) -> tuple[Trained, list[Member]]:
        """Return the main predictor and the model's members, which share their trial's weight.

        The main predictor is the best learner, trained on all rows. If the model is to be a
        `single` predictor it is that one, and the folds only measure it. An ensemble of enough
        folds needs none, and then the first fold's predictor counts as the main one.
        """
        best = choice.trials[0]
        best_folds = {} if single else dict(enumerate(best.folds, 1))
        if len(best.folds) == 1:
            best_folds = {0: best.folds[0]}
        elif len(best_folds) < _ENOUGH_FOLDS:
            problem, rows = self._problem_with(choice.inference), self.folds.training_rows()
            best_folds = {0: best.learner.train(problem, {0: rows}, self.runtime)[0]} | best_folds
        members = []
        for trial, weight in zip(choice.trials, choice.weights, strict=True):
            folds = best_folds if trial is best else dict(enumerate(trial.folds, 1))
            members += [
                Member(trained.predictor, weight / len(folds), trial.learner.name, fold)
                for fold, trained in folds.items()
            ]
        return best_folds[min(best_folds)], members

    def _is_settled(self, ranked: list[Trial]) -> bool:
        if len(ranked) < 2 or not ranked[0].planned.ends_search:
            return False
        lead = ranked[0].likelihood - ranked[1].likelihood
        return bool(lead * np.count_nonzero(self.problem.labels.answered) > _DECISIVE)

    def _problem_with(self, inference: Inference) -> Problem:
        """Return the problem with the evidence of the votes, or else of the class names."""
        evidence = inference.training_evidence(balance=self.problem.request.balance)
        if self.names and evidence is None:
            evidence = self.names.evidence(self.problem)
        return replace(self.problem, evidence=evidence)

    def _run_together(self, plan: Sequence[PlannedTrial], inference: Inference) -> list[Trial]:
        if not (held_out := self.folds.held_out):
            return [self._scored(planned, []) for planned in plan]
        first_fold = 1 if len(held_out) > 1 else 0  # A lone fold's predictor is the main one.
        folds = dict(enumerate(map(self.folds.training_rows, held_out), first_fold))
        problem = self._problem_with(inference)
        trained = side_by_side(
            lambda learner, rows: learner.train(problem, rows, self.runtime), plan, folds
        )
        return list(map(self._scored, plan, trained))

    def _scored(self, planned: PlannedTrial, folds: list[Trained]) -> Trial:
        rows = np.sort(np.concatenate([np.empty(0, int), *self.folds.held_out]))
        logits = np.empty((len(rows), len(self.problem.labels.classes)), np.float32)
        for trained, held in zip(folds, self.folds.held_out, strict=True):
            logits[np.searchsorted(rows, held)] = logits_of(trained.predictor, self.problem.X, held)
        beliefs = self.judge.beliefs(rows, logits)
        return Trial(planned, folds, beliefs, *self.judge.score(beliefs))


def _ranked(trials: list[Trial]) -> list[Trial]:
    return sorted(trials, key=lambda trial: -trial.likelihood)


def side_by_side(
    train: Callable[[Learner, TrainingRows], list[Trained]],
    plan: Sequence[PlannedTrial],
    folds: TrainingRows,
) -> list[list[Trained]]:
    """Return `train(learner, folds)` for each trial, with several training at once.

    A small fit keeps one core busy, however many it is given. So each trial that may be
    `in_background` gets a thread, with a task for each fold, so that Ctrl-C waits for one fold at
    most. The others take turns in this thread.
    """
    learners = [planned.learner for planned in plan]
    background = [index for index, planned in enumerate(plan) if planned.in_background]
    if not background or len(plan) == 1 or threads() == 1:
        return [train(learner, folds) for learner in learners]
    # Two threads that import SciPy at once can each get half a module.
    import sklearn.tree  # noqa: F401

    with ExitStack() as stack:
        # The threads of BLAS and torch spin while they wait, so more than one a core is very slow.
        cores = max(threads() // (len(background) + 1), 1)
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(min(cores, torch.get_num_threads()))
        stack.enter_context(threadpool_limits(cores, "blas"))
        tasks = {}
        for index in background:
            stack.callback((lane := ThreadPoolExecutor(1)).shutdown, cancel_futures=True)
            tasks[index] = [lane.submit(train, learners[index], {f: folds[f]}) for f in folds]
        trained = {i: train(learner, folds) for i, learner in enumerate(learners) if i not in tasks}
        trained |= {index: [task.result()[0] for task in tasks[index]] for index in tasks}
    return [trained[index] for index in range(len(plan))]

"""The whole of a fit: from examples and labels to a model and resolved labels."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from partiallabel.data.dataset import Dataset
from partiallabel.data.decisions import classless_rows, narrowed
from partiallabel.data.labels import Labels
from partiallabel.data.scales import with_order
from partiallabel.encoders.extraction import Extractor
from partiallabel.errors import warn
from partiallabel.features.pixels import Pixels
from partiallabel.features.table import Features
from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.gold.measuring import Share
from partiallabel.inference.infer import Inference, infer
from partiallabel.inference.outcome import Outcome, TrialScore, outcome_of
from partiallabel.inference.resolution import balancing_weights, choose_labels
from partiallabel.inference.tags.calibration import with_frequencies
from partiallabel.inference.tags.decision import tag_thresholds
from partiallabel.inference.tags.metrics import measured_f1
from partiallabel.learners.base import History, Learner, Problem, Runtime
from partiallabel.learners.registry import requested_learner
from partiallabel.pipeline.budget import within_budget
from partiallabel.pipeline.class_names import UNUSED_DESCRIPTIONS, class_names, with_ties_loosened
from partiallabel.pipeline.decided import within_decided_sets
from partiallabel.pipeline.earlier import Earlier
from partiallabel.pipeline.folds import Folds, make_folds
from partiallabel.pipeline.judging import Judge
from partiallabel.pipeline.model import Model
from partiallabel.pipeline.plan import PlannedTrial, Shape, auto_plan, installed_plan
from partiallabel.pipeline.preparation import prepare
from partiallabel.pipeline.search import Choice, Search, Trial
from partiallabel.pipeline.tuning import Searched, with_tuning
from partiallabel.pipeline.validation import (
    check_install,
    check_labels,
    check_memory,
    check_tag_request,
    leaking_columns,
    weighted_rows,
)
from partiallabel.support.settings import Request


@dataclass(frozen=True)
class FitInput:
    """Everything that a fit learns from.

    Attributes
    ----------
    data
        The examples and their labels, with any groups, gold labels and sample weights.
    request
        The method and the settings that the user asked for.
    earlier
        An earlier run whose networks the fit may start from.
    """

    data: Dataset
    request: Request
    earlier: Earlier | None = None


@dataclass(frozen=True)
class Fitted:
    """A model, the resolved labels, and a record of how they came about.

    Attributes
    ----------
    X
        The examples, as the model takes them.
    method, settings
        The method and the settings of the best trial in the model.
    history
        The measurements of the best network, with a row for each epoch.
    untried
        The names of the trials that `auto` left out, because torch is not installed.
    warnings
        The warnings about the data that were shown before training.
    resumed_from_epoch
        The number of epochs that the last resumed network took from its checkpoint.
    tuning
        A line for the summary on tuning the backbone, or "" if there is none to tune.
    """

    model: Model
    outcome: Outcome
    X: Any
    method: str
    settings: dict[str, Any]
    history: History
    trials: list[TrialScore]
    untried: list[str]
    warnings: list[str]
    resumed_from_epoch: int
    tuning: str = ""


def fit(fit_input: FitInput, runtime: Runtime) -> Fitted:
    """Train a model on ambiguous labels, and resolve those labels.

    A classifier agrees with the labels that it trained on, right or wrong. So every row is judged
    by predictors that held it out. Their logits are called beliefs, and a row's resolved label
    comes from the posterior of its belief and its labels.
    """
    data, request = fit_input.data, fit_input.request
    assert data.labels is not None

    # 1. Check the input. Rows of weight zero are set aside until the last step.
    named_learner = requested_learner(request)
    check_install(data.examples, request)
    if data.labels.are_tags:
        check_tag_request(request, named_learner)
    if named_learner and named_learner.name == "records":  # Its paper's aim is balanced accuracy.
        request = replace(request, balance=True)
    original_labels = with_order(data.labels)
    all_labels = narrowed(original_labels)  # A correction to a set replaces the row's candidates.
    check_labels(all_labels)
    check_memory(all_labels, data.examples)
    rows, weights = weighted_rows(all_labels, data.sample_weight)
    has_weightless_rows = len(rows) < len(all_labels)
    training = data.take(rows) if has_weightless_rows else data
    labels = all_labels.take(rows) if has_weightless_rows else all_labels
    warnings = leaking_columns(training.examples, labels)
    for warning in warnings if runtime.world.leads else ():
        warn(warning)

    # 2. Turn the columns into features, and split the rows into folds.
    features, problem, _ = prepare(
        training.examples, labels, request, runtime.world, runtime.progress
    )
    if named_learner:
        named_learner.check(problem)
    runtime.begin()
    folds = make_folds(problem, training.groups, training.gold, runtime)
    earlier = fit_input.earlier
    starts = earlier.starts(features, labels, folds, runtime.progress) if earlier else {}
    problem = replace(problem, weights=weights, starts=starts)

    # 3. Run the trials, each of which predicts the rows that it did not train on.
    # A tuning of the backbone runs them once more, on the features that it makes.
    searched = partial(_searched, named_learner)
    frozen = searched(features, problem, folds, runtime)
    (features, search, trials, choice), tuning = with_tuning(frozen, training, request, searched)
    problem, folds = search.problem, search.folds
    if request.descriptions and not search.names:
        warnings.append(UNUSED_DESCRIPTIONS)
        if runtime.world.leads:
            warn(UNUSED_DESCRIPTIONS)

    # 4. Join the best trials into a calibrated model.
    main, members = search.members(choice, single=bool(named_learner) or len(folds.held_out) < 2)
    model = Model(labels.classes, features, members, choice.inference.calibrator)
    model = replace(model, taxonomy=labels.taxonomy, order=labels.order)
    X, inference = problem.X, _with_whole_model(choice.inference, model, problem.X)
    if request.balance:
        distributions = inference.distributions(partial(model.logits, X))
        model = replace(model, class_weights=balancing_weights(distributions))
    unseen = None if search is frozen.search else np.concatenate(folds.held_out)
    model, accuracy = model.with_reference(X, unseen), None
    if not labels.are_tags:
        model, accuracy = _with_sets(model, X, inference, folds, training.gold)

    # 5. Resolve every row's label.
    fold_numbers = np.full(len(all_labels), -1, np.int8)
    fold_numbers[rows] = folds.numbers()
    if has_weightless_rows:
        extractor = Extractor(progress=runtime.progress, world=runtime.world)
        X = features.transform(data.examples, extractor)
        inference = _with_weightless_rows(inference, all_labels, rows)
    decide = partial(choose_labels, weights=model.class_weights)
    outcome = outcome_of(inference, decide, partial(model.logits, X), data.gold, data.groups)
    if labels.are_tags:
        model, accuracy = _with_thresholds(model, X, outcome, rows, folds)
    outcome = replace(
        within_decided_sets(outcome, original_labels),
        folds=fold_numbers,
        used_names=bool(search.names),
        measured=outcome.measured and replace(outcome.measured, classifier=accuracy),
    )

    all_trained = [main, *(fold for trial in (*choice.trials, *trials) for fold in trial.folds)]
    resumed_epochs = (trained.resumed_from_epoch for trained in (main, *reversed(all_trained)))
    settings, shape = problem.settings, Shape.of(problem, len(folds.held_out))
    return Fitted(
        model,
        outcome,
        X,
        method=choice.trials[0].learner.method_name,
        settings={"folds": settings.folds, "holdout": settings.holdout} | main.settings,
        history=next((trained.history for trained in all_trained if trained.history), []),
        trials=[_score_of(trial, choice, labels) for trial in trials if trial.folds],
        untried=[] if named_learner else installed_plan(auto_plan(shape))[1],
        warnings=warnings,
        resumed_from_epoch=next(filter(None, resumed_epochs), 0),
        tuning=tuning,
    )


def _searched(
    named_learner: Learner | None,
    features: Features | Pixels,
    problem: Problem,
    folds: Folds,
    runtime: Runtime,
) -> Searched:
    """Plan the trials, run them with any help from class names, and choose among them."""
    shape, earlier_trials = Shape.of(problem, len(folds.held_out)), {n for n, _ in problem.starts}
    plan = [PlannedTrial(named_learner)] if named_learner else auto_plan(shape, earlier_trials)
    plan = installed_plan(plan)[0]
    problem = within_budget(problem, runtime, plan[0].learner, max(shape.folds, 1))
    judge = Judge(infer(problem.labels), runtime.world, problem.weights)
    guided = [planned for planned in plan if planned.learner.takes_evidence]
    extractor = Extractor(progress=runtime.progress, world=runtime.world)
    names = class_names(features, problem, judge, extractor) if guided else None
    if names:
        # Only learners that use the names can separate classes that always occur together.
        plan = [*guided, PlannedTrial(names)] if len(plan) > 1 else guided
        loosened = with_ties_loosened(judge.label_inference, names.evidence(problem))
        judge = replace(judge, label_inference=loosened)
    search = Search(problem, runtime, folds, judge, names)
    has_candidate_tags = problem.labels.are_tags and not problem.labels.votes
    if has_candidate_tags and problem.has_fixed_features:
        search = search.with_false_rates()
    trials = search.run(plan)
    return Searched(features, search, trials, search.choose(trials))


def _score_of(trial: Trial, choice: Choice, labels: Labels) -> TrialScore:
    is_chosen = trial in choice.trials
    share = choice.weights[choice.trials.index(trial)] / trial.scale if is_chosen else 0.0
    covering_rate = trial.beliefs.covering_rate(labels)
    return TrialScore(trial.learner.name, trial.likelihood, covering_rate, is_chosen, share)


def _with_whole_model(inference: Inference, model: Model, X: Any) -> Inference:
    """Take the beliefs about unlabelled rows from all members, since they have no label to leak."""
    answered, beliefs = inference.labels.answered, inference.beliefs
    if not beliefs or answered.all() or len(model.members) == 1:
        return inference
    logits, unlabelled = beliefs.logits.copy(), ~answered[beliefs.rows]
    logits[unlabelled] = model.logits(X, beliefs.rows[unlabelled])
    return replace(inference, beliefs=Beliefs(beliefs.rows, logits))


def _with_sets(
    model: Model, X: Any, inference: Inference, folds: Folds, gold: np.ndarray | None
) -> tuple[Model, Share | None]:
    """Give the model its prediction sets, and return its accuracy on gold too.

    Only gold rows that nothing trained on can test and recalibrate the model. Without any, its
    prediction sets rest on the held-out beliefs.
    """
    if gold is None or not len(rows := folds.reserved[gold[folds.reserved] >= 0]):
        return model.with_estimated_sets(inference), None
    logits, truth = model.logits(X, rows), gold[rows]
    right = model.chosen(model.calibrator(logits)) == truth
    # The gold rows that say "none of these" count as misses, scaled to the share that is tested.
    classless = round(len(rows) / (gold >= 0).sum() * len(classless_rows(inference.labels)))
    accuracy = Share.of(right, groups=folds.units[rows].tolist(), classless=classless)
    return model.with_gold(logits, truth), accuracy


def _with_thresholds(
    model: Model, X: Any, outcome: Outcome, rows: np.ndarray, folds: Folds
) -> tuple[Model, Share | None]:
    """Give a model of tags its thresholds, and return its micro-F1 on untrained gold rows too.

    The thresholds are fixed here, so that a prediction does not depend on the rows beside it. Gold
    can show that the labels miss or invent a tag, so it moves the model's frequency of each tag to
    that of the resolved rows. `rows` are those that `folds` splits.
    """
    resolution, beliefs = outcome.resolution, outcome.beliefs
    beliefs = beliefs or Beliefs(rows, model.logits(X, rows))
    if resolution.gold is not None:
        goal = resolution.distributions[beliefs.rows].mean(axis=0, dtype=float)
        model = replace(model, calibrator=with_frequencies(model.calibrator, beliefs.logits, goal))
    thresholds = tag_thresholds(model.calibrator(beliefs.logits), resolution.labels.threshold)
    model = replace(model, thresholds=thresholds)
    tested = folds.reserved[resolution.is_gold[rows[folds.reserved]]]
    if resolution.gold is None or not len(tested):
        return model, None
    chosen = model.chosen(model.calibrator(model.logits(X, rows[tested])))
    truth = resolution.gold[rows[tested]] > 0
    return model, measured_f1(chosen, truth, groups=folds.units[tested].tolist())[0]


def _with_weightless_rows(inference: Inference, all_labels: Labels, rows: np.ndarray) -> Inference:
    """Extend an inference about `rows` to all the labels, and keep its calibrator."""
    extended = infer(all_labels)
    if beliefs := inference.beliefs:
        extended = extended.with_beliefs(Beliefs(rows[beliefs.rows], beliefs.logits))
    return replace(
        extended,
        calibrator=inference.calibrator,
        likelihood=inference.likelihood,
        informative=inference.informative,
    )

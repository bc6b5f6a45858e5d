"""From a table and `Labels` to a model and resolved labels: folds, beliefs, weights, posterior."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from partiallabel.data.dataset import Dataset
from partiallabel.data.decisions import classless_rows, narrowed
from partiallabel.data.scales import with_order
from partiallabel.encoders.extraction import Extractor
from partiallabel.errors import warn
from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.infer import Inference, infer
from partiallabel.inference.outcome import Outcome, TrialScore, outcome_of
from partiallabel.inference.resolution import balancing_weights, choose_labels
from partiallabel.learners.base import History, Runtime, Trained
from partiallabel.learners.registry import requested_learner
from partiallabel.pipeline.budget import within_budget
from partiallabel.pipeline.class_names import UNUSED_DESCRIPTIONS, class_names, with_ties_loosened
from partiallabel.pipeline.completion import completed
from partiallabel.pipeline.decided import within_decided_sets
from partiallabel.pipeline.earlier import Earlier
from partiallabel.pipeline.folds import (
    Folds,
    reserved_rows,
    split,
    unit_draws,
    without_last_examples,
)
from partiallabel.pipeline.leakage import leaking_columns
from partiallabel.pipeline.model import Member, Model
from partiallabel.pipeline.preparation import prepare
from partiallabel.pipeline.search import Choice, Search, has_few_examples, shortlist
from partiallabel.pipeline.validation import check_labels, check_memory
from partiallabel.support.settings import Request

_ENOUGH_FOLDS = 5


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
    """A model, and what its fit found.

    Attributes:
        X: The training examples, as the model takes them.
        method: With `settings`, that of the best trial in the model.
        history: That of the best network.
        warnings: Those about the data, which were given before training.
        resumed_from_epoch: The epochs behind the last network that came from a checkpoint.
    """

    model: Model
    outcome: Outcome
    X: Any
    method: str
    settings: dict[str, Any]
    history: History
    trials: list[TrialScore]
    warnings: list[str]
    resumed_from_epoch: int


def fit(fit_input: FitInput, runtime: Runtime) -> Fitted:
    """Train a model, and resolve the labels."""
    data, request, earlier = fit_input.data, fit_input.request, fit_input.earlier
    table, groups, gold = data.examples, data.groups, data.gold
    world, progress = runtime.world, runtime.progress
    assert data.labels is not None
    labels = with_order(data.labels)
    named, given, labels = requested_learner(request), labels, narrowed(labels)
    if named and named.name == "records":  # Its paper's aim is balanced accuracy.
        request = replace(request, balance=True)
    check_labels(labels)
    check_memory(labels, table)
    warnings = leaking_columns(table, labels)
    for warning in warnings if world.leads else ():
        warn(warning)
    features, problem, _ = prepare(table, labels, request, world, progress)
    if named:
        named.check(problem)
    runtime.begin()

    # Folds.
    units = unit_draws(labels.ids if groups is None else groups, request.seed, problem.X)
    units = world.agree_on_array(units)
    reserved = reserved_rows(labels, units, gold)
    held_out = split(labels, units, problem.settings.folds, problem.settings.holdout)
    if groups is None and has_few_examples(problem):
        held_out = without_last_examples(labels, held_out)
    if len(held_out) == 1:
        held_out = [held := np.union1d(held_out[0], reserved)]
        progress.say(
            f"{len(held):,} rows are held out to calibrate (--set holdout=0 trains on all)."
        )
    folds = Folds(len(labels), held_out, reserved)

    # Beliefs: each learner predicts the rows that it did not train on.
    starts = earlier.starts(features, labels, folds, progress) if earlier else {}
    problem = replace(problem, starts=starts)
    runtime = replace(runtime, starts=starts, pixels=problem.pixels)
    learners = [named] if named else shortlist(problem, runtime, len(held_out))
    problem = within_budget(problem, runtime, learners[0], max(len(held_out), 1))
    alone, names = infer(labels), None
    if guided := [learner for learner in learners if learner.takes_evidence]:
        names = class_names(features, problem, alone, Extractor(progress=progress, world=world))
    if names:
        # Held-out labels could not see the others' arbitrary choice among tied classes.
        learners = [*guided, *[names] * (len(learners) > 1)]
        alone = with_ties_loosened(alone, names.evidence(problem))
    elif request.descriptions:
        warnings.append(UNUSED_DESCRIPTIONS)
        warn(UNUSED_DESCRIPTIONS)
    search = Search(problem, runtime, folds, alone, names)
    trials = search.run(learners)

    # Weights.
    choice = search.choose(trials)
    main, members = _members(search, choice, alone=bool(named) or len(held_out) < 2)
    model = Model(labels.classes, features, members, choice.inference.calibrator)

    # Posterior.
    inference = _with_whole_model(choice.inference, model, problem.X)
    logits_of = partial(model.logits, problem.X)
    weights = balancing_weights(inference.distributions(logits_of)) if request.balance else None
    outcome = outcome_of(
        inference, partial(choose_labels, weights=weights), logits_of, gold, groups
    )
    outcome = replace(
        within_decided_sets(outcome, given), folds=folds.numbers(), used_names=bool(names)
    )
    untrained = np.where(outcome.folds == -1, -1 if gold is None else gold, -1)
    model = replace(model, class_weights=weights, taxonomy=labels.taxonomy, order=labels.order)
    tested_share = 0 if gold is None else (untrained >= 0).sum() / max((gold >= 0).sum(), 1)
    classless = round(tested_share * len(classless_rows(labels)))
    model, tested = completed(model, problem.X, inference, untrained, units, classless)
    if outcome.measured:
        outcome = replace(outcome, measured=replace(outcome.measured, classifier=tested))

    trained = [main, *(own for trial in (*choice.trials, *trials) for own in trial.folds)]
    scores = [
        TrialScore(
            t.learner.name, t.likelihood, t.beliefs.covering_rate(labels), t in choice.trials
        )
        for t in trials
        if t.folds
    ]
    resumed = (own.resumed_from_epoch for own in (main, *reversed(trained)))
    return Fitted(
        model,
        outcome,
        problem.X,
        choice.trials[0].learner.method_name,
        {"folds": problem.settings.folds, "holdout": problem.settings.holdout} | main.settings,
        next((own.history for own in trained if own.history), []),
        scores,
        warnings,
        next(filter(None, resumed), 0),
    )


def _members(search: Search, choice: Choice, *, alone: bool) -> tuple[Trained, list[Member]]:
    """The main predictor, and the model's members. A trial's predictors share its weight.

    The main one is the best learner trained on all rows, and is the model if it is `alone`: then
    its folds only measure it. With five folds, or with one, the first fold's stands in for it.
    """
    best = choice.trials[0]
    first = {} if alone else dict(enumerate(best.folds, 1))
    if len(best.folds) == 1:
        first = {0: best.folds[0]}
    elif len(first) < _ENOUGH_FOLDS:
        rows = {0: search.folds.training_rows()}
        first = {0: search.train(best.learner, choice.inference, rows)[0]} | first
    members = []
    for trial, weight in zip(choice.trials, choice.weights, strict=True):
        folds = first if trial is best else dict(enumerate(trial.folds, 1))
        share, name = weight / len(folds), trial.learner.name
        members += [Member(own.predictor, share, name, fold) for fold, own in folds.items()]
    return first[min(first)], members


def _with_whole_model(inference: Inference, model: Model, X: Any) -> Inference:
    """An unlabelled row has no label to give away, so every member may judge it."""
    sizes, beliefs = inference.labels.sizes, inference.beliefs
    if not beliefs or sizes.all() or len(model.members) == 1:
        return inference
    logits, unlabelled = beliefs.logits.copy(), sizes[beliefs.rows] == 0
    logits[unlabelled] = model.logits(X, beliefs.rows[unlabelled])
    return replace(inference, beliefs=Beliefs(beliefs.rows, logits))

"""From examples and `Labels` to a model and resolved labels."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from partiallabel.data.examples import Examples
from partiallabel.data.labels import Labels
from partiallabel.data.tallies import inseparable
from partiallabel.encoders.inputs import Inputs
from partiallabel.pipeline import checks, folds, resolution
from partiallabel.pipeline.budget import affordable_epochs
from partiallabel.pipeline.calibration import Calibration, calibrate, held_out_estimates
from partiallabel.pipeline.job import MAIN, Job, Trained, Trial
from partiallabel.pipeline.model import Member, Model
from partiallabel.pipeline.preparation import prepare
from partiallabel.pipeline.search import Scored, ensemble, score, search, shortlist
from partiallabel.pipeline.settings import Request, method_name, scaled, training_settings
from partiallabel.progress import SILENT, Progress
from partiallabel.training.loop import Trainer
from partiallabel.training.world import World


@dataclass(frozen=True)
class Fitted:
    """`record` holds the settings as they were resolved, the trials and the estimates."""

    model: Model
    resolution: resolution.Resolution
    history: list[dict[str, float]]
    record: dict[str, Any]


@dataclass
class _Outcome:
    trial: Trial
    main: Trained
    members: list[Member]
    results: list[Scored]
    chosen: list[Scored]
    held_logits: np.ndarray
    calibration: Calibration


def fit(
    examples: Examples,
    labels: Labels,
    request: Request,
    world: World,
    *,
    groups: Sequence[object] | None = None,
    progress: Progress = SILENT,
    checkpoints: Path | None = None,
    begin: Callable[[], None] = lambda: None,
    observer: Callable[[Trainer], None] = lambda trainer: None,
) -> tuple[Fitted, Inputs]:
    """The result, and the examples as the model's inputs.

    `begin` is called once the input has passed every check, and `observer` after each epoch of the
    main network.
    """
    method, given = request.split()
    checks.check_labels(labels, method)
    checks.check_memory(examples, labels)
    warnings = checks.giveaways(examples, labels)
    for warning in warnings:
        progress.say(f"Warning: {warning}")
    prepared = prepare(examples, len(labels.classes), request, given, world, progress)
    begin()
    kind, shape = prepared.architecture.kind, prepared.inputs.shape
    training = scaled(given, kind, shape, len(labels), paper=request.paper)
    job = Job(prepared, labels, request, world, progress, checkpoints, observer)
    parts = folds.split(labels, groups, training.folds, training.holdout, request.seed)
    held = np.sort(np.concatenate(parts)) if parts else np.empty(0, int)
    if len(parts) == 1:
        progress.say(
            f"{len(held):,} rows are held out to calibrate (--set holdout=0 trains on all)."
        )

    def trials() -> list[Trial]:
        if method is None:
            return shortlist(job, training, given, searchable=len(parts) > 1)
        return [Trial(method_name(method), method, training)]

    if request.time_budget:
        epochs = affordable_epochs(job, trials()[0], max(len(parts), 1), request.time_budget)
        training = replace(training, epochs=epochs)
    outcome = _train(job, trials(), parts, held, auto=method is None)
    calibrator = replace(outcome.calibration.calibrator, ties=inseparable(labels))
    outcome.calibration = replace(outcome.calibration, calibrator=calibrator)
    distributions = resolution.distributions_of(
        labels,
        outcome.calibration,
        held,
        outcome.held_logits,
        lambda rows: job.logits(outcome.main.network, rows),
    )
    weights = resolution.balancing_weights(distributions) if request.balance else None
    model = Model(
        labels.classes,
        prepared.preprocessing,
        outcome.members,
        calibrator,
        weights,
        labels.taxonomy,
    )
    record = _record(job, outcome, held) | {"warnings": warnings}
    resolved = resolution.resolve(labels, distributions, weights, method)
    return Fitted(model, resolved, outcome.main.history, record), prepared.inputs


def _train(
    job: Job, trials: list[Trial], parts: list[np.ndarray], held: np.ndarray, *, auto: bool
) -> _Outcome:
    labels, trial = job.labels, trials[0]
    everything, evidence = np.arange(len(labels)), None
    if labels.votes is not None and getattr(trial.method, "weighs_votes", False):
        evidence = calibrate(None, labels).evidence(labels)

    def alone(main: Trained, results: list[Scored], calibration: Calibration) -> _Outcome:
        logits = results[0].logits if results else np.empty((0, len(labels.classes)), np.float32)
        members = [Member(main.network, main.architecture)]
        return _Outcome(trial, main, members, results, results, logits, calibration)

    if not parts:
        main = job.train(trial, everything, MAIN, evidence=evidence)
        return alone(
            main, [], calibrate(job.logits(main.network, everything), labels, held_out=False)
        )
    if len(parts) == 1:
        result = score(job, trial, parts, evidence, main=True)
        return alone(result.networks[0], [result], result.calibration)
    if not auto:
        # The named method's one network is the model. The folds only measure it.
        main = job.train(trial, everything, MAIN, evidence=evidence)
        result = score(job, trial, parts, evidence)
        return alone(main, [result], result.calibration)
    results, evidence = search(job, trials, parts, evidence)
    chosen, logits, calibration = ensemble(job, results, held)
    main = job.train(chosen[0].trial, everything, MAIN, evidence=evidence)
    members = []
    for result in chosen:
        networks = [main] * (result is chosen[0]) + result.networks
        weight = result.calibration.calibrator.scale / len(chosen) / len(networks)
        members += [Member(each.network, each.architecture, weight) for each in networks]
    return _Outcome(chosen[0].trial, main, members, results, chosen, logits, calibration)


def _record(job: Job, outcome: _Outcome, held: np.ndarray) -> dict[str, Any]:
    pixels = job.prepared.inputs.scaler is None
    return {
        "method": method_name(outcome.trial.method),
        "settings": training_settings(outcome.trial.training, pixels=pixels)
        | outcome.main.method_settings,
        "resumed_from_epoch": job.resumed_from_epoch,
        "trials": [
            {
                "name": result.trial.name,
                "likelihood": result.calibration.likelihood,
                "covering_rate": result.covering_rate,
                "chosen": any(result is chosen for chosen in outcome.chosen),
            }
            for result in outcome.results
        ],
        "held_out": held_out_estimates(
            outcome.calibration, outcome.held_logits, job.labels.take(held)
        )
        if len(held)
        else None,
    }

"""How long training will take, and shortening it to fit `--time-budget`."""

import json
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.data.table import Table
from partiallabel.learners.base import Learner, Problem, Runtime
from partiallabel.learners.defaults import default_settings
from partiallabel.learners.registry import requested_learner
from partiallabel.pipeline.plan import Shape, auto_plan
from partiallabel.pipeline.preparation import prepare
from partiallabel.support.files import write_json
from partiallabel.support.settings import Request
from partiallabel.training.world import World

_TRAINING_SHARE = 0.9  # The epochs may take this share of the budget. The rest is a margin.
_RESERVED_TRIALS = 2.5  # One more trial may be twice as slow, and the main predictor follows it.
_TIMED_ROWS = {"cpu": 1024, "gpu": 8192}  # A GPU needs enough steps an epoch to replay them.


def within_budget(problem: Problem, runtime: Runtime, learner: Learner, predictors: int) -> Problem:
    """Return the problem with its epochs cut so that `predictors` of them train in time.

    The result is kept with the checkpoints, since a resumed run must not time itself anew.
    """
    if not (minutes := problem.request.time_budget):
        return problem
    path = runtime.checkpoints and runtime.checkpoints / "budget.json"
    world, epochs, most = runtime.world, 0, problem.settings.epochs
    if path and world.leads:
        with suppress(OSError, ValueError, KeyError, TypeError):
            epochs = int(json.loads(path.read_bytes())["epochs"])
    if not (epochs := int(world.agree(epochs))):
        seconds = learner.seconds_per_epoch(problem, runtime) * predictors
        epochs = (
            int(np.clip(_TRAINING_SHARE * minutes * 60 / seconds, 1, most)) if seconds else most
        )
        if path and world.leads:
            write_json(path, {"epochs": epochs})
    if epochs < most:
        runtime.progress.say(f"The time budget allows {epochs} of {most} epochs.")
    return replace(problem, settings=replace(problem.settings, epochs=epochs))


def has_time_for_another(seconds: Sequence[float], problem: Problem, runtime: Runtime) -> bool:
    """Return whether the budget allows one more trial, after trials that took `seconds` each."""
    if not (seconds and (minutes := problem.request.time_budget)):
        return True
    return runtime.world.agree(sum(seconds) * (1 + _RESERVED_TRIALS / len(seconds))) <= minutes * 60


def estimate_seconds(table: Table, labels: Labels, request: Request, world: World) -> float:
    """Estimate how long a fit trains, from a few steps on a sample. Extraction is not counted."""
    most = _TIMED_ROWS["cpu" if world.device.type == "cpu" else "gpu"]
    rows = np.sort(np.random.default_rng(0).permutation(len(labels))[:most])
    _, problem, runtime = prepare(table.take(rows), labels.take(rows), request, world)
    settings = default_settings(request, (len(labels), *problem.X.shape[1:]))
    problem, named = replace(problem, settings=settings), requested_learner(request)
    shape = Shape.of(problem, settings.folds)
    learners = [named] if named else [planned.learner for planned in auto_plan(shape)]
    epoch = learners[0].seconds_per_epoch(problem, runtime) * len(labels) / len(rows)
    return epoch * settings.epochs * settings.folds * len(learners)

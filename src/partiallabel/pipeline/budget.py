"""How long training will take, and shortening it to fit `--time-budget`."""

import json
import time
from contextlib import suppress

import numpy as np

from partiallabel.data.examples import Examples
from partiallabel.data.labels import Labels
from partiallabel.files import write_json
from partiallabel.pipeline.job import Job, Trial
from partiallabel.pipeline.preparation import prepare
from partiallabel.pipeline.search import shortlist
from partiallabel.pipeline.settings import Request, scaled
from partiallabel.progress import SILENT
from partiallabel.training.world import World


def seconds_per_epoch(job: Job, trial: Trial) -> float:
    """Time a few steps of a network that is then thrown away."""
    trainer, _ = job.trainer(trial, np.arange(len(job.labels)), None, 0, None)
    trainer.position.epoch = trainer.schedule.epochs - 1  # Past any warm-up.
    times: list[float] = []
    while len(times) < 2 or (len(times) < 32 and sum(times) < 3):
        began = time.perf_counter()
        trainer.position.step %= trainer.schedule.steps_per_epoch
        trainer.step()
        next(trainer.network.parameters()).sum().item()  # Waits for a GPU.
        times.append(job.world.agree(time.perf_counter() - began))
    return float(np.mean(times[len(times) // 2 :])) * trainer.schedule.steps_per_epoch


def affordable_epochs(job: Job, trial: Trial, networks: int, minutes: float) -> int:
    """The most epochs, up to the trial's own, at which `networks` networks train in time.

    The answer is kept with the checkpoints, since a resumed run must not time itself anew.
    """
    path, epochs = job.folder and job.folder / "budget.json", 0
    if path and job.world.leads:
        with suppress(OSError, ValueError, KeyError, TypeError):
            epochs = int(json.loads(path.read_text())["epochs"])
    if not (epochs := int(job.world.agree(epochs))):
        affordable = 0.9 * minutes * 60 / (seconds_per_epoch(job, trial) * networks)
        epochs = int(np.clip(affordable, 1, trial.training.epochs))
        if path and job.world.leads:
            write_json(path, {"epochs": epochs})
    if epochs < trial.training.epochs:
        job.progress.say(f"The time budget allows {epochs} of {trial.training.epochs} epochs.")
    return epochs


def estimate_seconds(examples: Examples, labels: Labels, request: Request, world: World) -> float:
    """Roughly how long a fit trains, from a few steps on a sample. Extraction is not counted."""
    method, given = request.split()
    most = 1024 if world.device.type == "cpu" else 8192  # Enough steps to be replayed.
    rows = np.sort(np.random.default_rng(0).permutation(len(labels))[:most])
    prepared = prepare(examples.take(rows), len(labels.classes), request, given, world, SILENT)
    kind, shape = prepared.architecture.kind, prepared.inputs.shape
    training = scaled(given, kind, shape, len(labels), paper=request.paper)
    job = Job(prepared, labels.take(rows), request, world)
    trials = (
        shortlist(job, training, given, searchable=True)
        if method is None
        else [Trial("", method, training)]
    )
    epoch = seconds_per_epoch(job, trials[0]) * len(labels) / len(rows)
    return epoch * training.epochs * training.folds * len(trials)

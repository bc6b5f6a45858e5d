"""Shortening a run to fit `--time-budget`."""

import json
import time
from contextlib import suppress

import numpy as np

from partiallabel.files import write_json
from partiallabel.pipeline.job import Job, Trial


def seconds_per_epoch(job: Job, trial: Trial, evidence: np.ndarray | None = None) -> float:
    """Time a few steps of a network that is then thrown away."""
    trainer, _ = job.trainer(trial, np.arange(len(job.labels)), None, 0, evidence)
    trainer.position.epoch = trainer.schedule.epochs - 1  # Past any warm-up.
    rows, times = trainer.schedule.batches(0)[0], []
    while len(times) < 2 or (len(times) < 12 and sum(times) < 3):
        began = time.perf_counter()
        trainer.step(rows)
        next(trainer.network.parameters()).sum().item()  # Waits for a GPU.
        times.append(job.world.agree(time.perf_counter() - began))
    return float(np.median(times[1:])) * trainer.schedule.steps_per_epoch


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

"""Scoring a method on held-out labels, and `auto`'s choice among methods."""

import hashlib
from dataclasses import dataclass, replace

import numpy as np

from partiallabel.methods import EM, PRODEN, PiCO
from partiallabel.pipeline.calibration import Calibration, calibrate, covering_rate
from partiallabel.pipeline.folds import rest
from partiallabel.pipeline.job import MAIN, Job, Trained, Trial
from partiallabel.pipeline.settings import Training

_SEARCH_FROM_ROWS = 100
_MOST_MEMBERS = 3


@dataclass
class Scored:
    """A trial's networks, one per fold, and how they did on the rows that each held out."""

    trial: Trial
    networks: list[Trained]
    logits: np.ndarray
    calibration: Calibration
    covering_rate: float


def score(
    job: Job,
    trial: Trial,
    folds: list[np.ndarray],
    evidence: np.ndarray | None,
    *,
    main: bool = False,
) -> Scored:
    """With `main`, the one fold's network is the fit's main network."""
    key = hashlib.sha256(trial.name.encode()).hexdigest()[:8]
    held = np.sort(np.concatenate(folds))
    logits = np.empty((len(held), len(job.labels.classes)), np.float32)
    networks = []
    for number, rows in enumerate(folds, 1):
        name, fold = (MAIN, 0) if main else (f"fold-{key}-{number}", number)
        networks.append(job.train(trial, rest(len(job.labels), rows), name, fold, evidence))
        logits[np.searchsorted(held, rows)] = job.logits(networks[-1].network, rows)
    labels = job.labels.take(held)
    return Scored(trial, networks, logits, calibrate(logits, labels), covering_rate(logits, labels))


def shortlist(job: Job, training: Training, given: Training, *, searchable: bool) -> list[Trial]:
    """What `auto` tries, most promising first. Settings in `given` are the user's, and stay."""
    labels = job.labels

    def varied(**changes: object) -> Training:
        free = {key: value for key, value in changes.items() if getattr(given, key) is None}
        return replace(training, **free)  # type: ignore[arg-type]

    ambiguous = labels.votes is None and bool((labels.sizes != 1).any())
    if job.prepared.inputs.scaler is None:  # On pixels, one run is all that there is time for.
        return [Trial("pico", PiCO(), training) if ambiguous else Trial("em", EM(), training)]
    trials = [
        Trial("em", EM(), training),
        Trial("em, light", EM(mixup=0.0), varied(dropout=training.dropout / 2, noise=0.1)),
        Trial("em, linear", EM(mixup=0.0), varied(hidden=0, learning_rate=0.02)),
    ]
    if labels.votes is None:
        trials += [Trial("pico", PiCO(), training), Trial("proden", PRODEN(), training)]
        trials += [Trial("em, noisy sets", EM(miss_rate=0.2), training)]
    if not searchable or len(labels) < _SEARCH_FROM_ROWS:
        return trials[:1]
    return trials


def search(
    job: Job, trials: list[Trial], folds: list[np.ndarray], evidence: np.ndarray | None
) -> tuple[list[Scored], np.ndarray | None]:
    """Score the trials that the time budget allows, best first, and refine the votes' evidence."""
    results: list[Scored] = []
    budget = job.request.time_budget
    for trial in trials:
        spent = sum(network.seconds for result in results for network in result.networks)
        # Room for one more trial, which may be twice as slow, and for the main network.
        if results and budget and job.world.agree(spent * (1 + 2.5 / len(results))) > budget * 60:
            job.progress.say(f"The time budget ended the search after {len(results)} trials.")
            break
        results.append(score(job, trial, folds, evidence))
        results.sort(key=lambda result: -job.world.agree(result.calibration.likelihood))
        if evidence is not None:
            # Held-out predictions show who is reliable better than agreement alone does.
            evidence = results[0].calibration.evidence(job.labels)
    return results, evidence


def ensemble(
    job: Job, results: list[Scored], held: np.ndarray
) -> tuple[list[Scored], np.ndarray, Calibration]:
    """The best trial, joined by each next one that makes the held-out labels more likely."""
    labels = job.labels.take(held)

    def mean_logits(members: list[Scored]) -> np.ndarray:
        total = sum(member.logits * member.calibration.calibrator.scale for member in members)
        return np.asarray(total) / np.float32(len(members))

    members, best = results[:1], results[0].calibration
    best = replace(best, calibrator=replace(best.calibrator, scale=1.0))  # Now in the logits.
    for result in results[1 : _MOST_MEMBERS + 1]:
        joint = calibrate(mean_logits([*members, result]), labels)
        if len(members) < _MOST_MEMBERS and job.world.agree(joint.likelihood - best.likelihood) > 0:
            members, best = [*members, result], joint
    return members, mean_logits(members), best

"""The same random search for every method, judged on held-out candidate sets.

The protocol is that of PLENCH (Wang et al., ICLR 2025): each try draws a learning rate, a weight
decay and a batch size, and the try with the highest covering rate on held-out sets wins. The ranges
here are centred on our own defaults, and a try is judged only after its last epoch.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import log_softmax, logsumexp

from partiallabel.errors import DivergenceError, InputError
from partiallabel.learners.base import Learner, Problem, Runtime, Trained, logits_of
from partiallabel.support.settings import Settings

# A draw is the default times a log-uniform factor of up to this much, either way. PLENCH's learning
# rates and batch sizes span about as much.
SEARCHED = {"learning_rate": 10.0, "weight_decay": 10.0, "batch_size": 2.0}


def drawn_settings(defaults: Settings, fixed: Mapping[str, Any], seed: int, index: int) -> Settings:
    """Return the settings of a try. Try 0 has the defaults, and no try changes what is `fixed`."""
    powers = np.random.default_rng([seed, 4, index]).uniform(-1, 1, len(SEARCHED)) * bool(index)
    values: dict[str, Any] = {
        name: getattr(defaults, name) * reach ** float(power)
        for (name, reach), power in zip(SEARCHED.items(), powers, strict=True)
    }
    values["batch_size"] = max(round(values["batch_size"]), 1)
    return replace(defaults, **{name: values[name] for name in values if name not in fixed})


def held_out_scores(logits: np.ndarray, sets: np.ndarray) -> dict[str, float]:
    """Return the mean of 1[argmax p ∈ S] and of log Σ_{k ∈ S} p_k, over the sets S."""
    within = np.where(sets, log_softmax(logits, axis=1), -np.inf)
    return {
        "covering_rate": float(sets[np.arange(len(sets)), logits.argmax(axis=1)].mean()),
        "likelihood": float(logsumexp(within, axis=1).mean()),
    }


def best_try(
    learner: Learner,
    problem: Problem,
    held_out: np.ndarray,
    tries: int,
    runtime_of: Callable[[int], Runtime],
) -> tuple[Trained, list[dict[str, Any]]]:
    """Train on all rows but `held_out`, and return the best predictor and a record of each try.

    The likelihood breaks ties in the covering rate. A try that diverges is spent, and has no score.
    """
    request, labels = problem.request, problem.labels
    judged = held_out[labels.sizes[held_out] > 0]
    if tries > 1 and not len(judged):
        raise InputError("--tune has no held-out sets to judge by. Give --set holdout=0.3.")
    rows = np.setdiff1d(np.arange(len(labels)), held_out)
    records: list[dict[str, Any]] = []
    best, best_record, best_scores = None, {}, (-np.inf, -np.inf)
    for index in range(tries):
        settings = drawn_settings(problem.settings, request.overrides, request.seed, index)
        record = {"try": index + 1} | {name: getattr(settings, name) for name in SEARCHED}
        records.append(record)
        try:
            attempt = replace(problem, settings=settings)
            (trained,) = learner.train(attempt, {0: rows}, runtime_of(index))
        except DivergenceError:
            if best is None and index == tries - 1:
                raise
            continue
        if len(judged):
            logits = logits_of(trained.predictor, problem.X, judged)
            record |= held_out_scores(logits, labels.candidates[judged].toarray())
        scores = record.get("covering_rate", 0), record.get("likelihood", 0)
        if scores > best_scores:
            best, best_record, best_scores = trained, record, scores
    assert best is not None
    return best, [record | {"chosen": record is best_record} for record in records]

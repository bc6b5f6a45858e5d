"""Simulated candidate sets for Python, and the classifier behind instance-dependent ones."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import issparse

from partiallabel.data import simulate as simulation
from partiallabel.data.labels import Labels
from partiallabel.data.table import Table, table_from_array
from partiallabel.errors import InputError
from partiallabel.learners.base import logits_of
from partiallabel.learners.neural import Neural
from partiallabel.pipeline.preparation import prepare
from partiallabel.pipeline.validation import check_install
from partiallabel.reading.frames import as_pandas, from_frame, from_sequence
from partiallabel.reading.matrices import as_labels
from partiallabel.support.devices import choose_device
from partiallabel.support.install import require_torch
from partiallabel.support.progress import SILENT, Progress
from partiallabel.support.settings import Request
from partiallabel.training.world import World


def supervised_logits(
    examples: Table,
    truth: Labels,
    request: Request,
    world: World,
    progress: Progress = SILENT,
) -> np.ndarray:
    """Train a network on the true labels, and return its logits for the same rows."""
    from partiallabel.methods import CC

    check_install(examples, request)
    _, problem, runtime = prepare(examples, truth, request, world, progress)
    rows = np.arange(len(truth))
    # On single labels, CC's loss is the cross-entropy.
    trained = Neural("on true labels", CC()).train(problem, {0: rows}, runtime)[0]
    return logits_of(trained.predictor, problem.X, rows)


class Simulated(NamedTuple):
    """The result of `simulate`.

    Attributes
    ----------
    sets : list of set
        The candidates of each row that was kept.
    rows : ndarray
        The indices of those rows in `y`. Only `imbalance` leaves rows out.
    """

    sets: list[set[Any]]
    rows: np.ndarray


def simulate(
    y: Any,
    q: float,
    *,
    X: Any = None,
    instance_dependent: bool = False,
    imbalance: float = 1.0,
    noise: float = 0.0,
    encoder: Any = "auto",
    seed: int = 0,
) -> Simulated:
    """Make candidate sets from true labels by adding wrong labels at random.

    Parameters
    ----------
    y : array-like of shape (rows,)
        The true label of each row.
    q : float
        The chance that each wrong label joins a set.
    X : array-like or DataFrame, optional
        The examples, in any form that `PartialLabelClassifier` takes. Only instance-dependent sets
        need them.
    instance_dependent : bool, default=False
        Whether plausible wrong labels join more often. A network is trained on `X` and `y`, and
        gives the wrong label j a probability p_j. That label then joins with the chance
        min(1, q · p_j / m), where m is the mean of p over the row's wrong labels.
    imbalance : float, default=1.0
        The size of the largest class divided by that of the smallest. Above 1, rows are left out
        so that the c-th largest of K classes keeps n · imbalance^(−c / (K − 1)) rows, where c
        counts from 0 and n is as large as the data allows.
    noise : float, default=0.0
        The chance that the true label is left out of a set.
    encoder : str or torch.nn.Module, default="auto"
        The encoder of the network that `instance_dependent` trains.
    seed : int, default=0
        The seed of all random draws.

    Returns
    -------
    sets : list of set
        The candidates of each row that was kept.
    rows : ndarray
        The positions in `y` of the rows that were kept. Only `imbalance` leaves rows out.

    Examples
    --------
    >>> y = ["cat", "dog", "fox"] * 10
    >>> sets, rows = simulate(y, q=0.5)
    >>> all(y[row] in candidates for row, candidates in zip(rows, sets))
    True
    """
    (truth, classes), request = as_labels(y), Request(encoder=encoder, seed=seed)
    request.given_settings()
    simulation.check_simulation(truth, q, noise)
    rows, logits = simulation.long_tail(truth, imbalance, seed), None
    if instance_dependent:
        require_torch("instance_dependent=True")
        if X is None or len(examples := _examples(as_pandas(X))) != len(truth):
            raise InputError("Instance-dependent sets need the examples as X, one for each of y.")
        logits = supervised_logits(examples, truth, request, World(choose_device("auto")))
    labels = simulation.simulate(truth, q, noise=noise, seed=seed, logits=logits).take(rows)
    value = dict(zip(truth.classes, classes.tolist(), strict=True))
    return Simulated([{value[name] for name in names} for names in labels.sets()], rows)


def _examples(X: Any) -> Table:
    if isinstance(X, pd.DataFrame):
        return from_frame(X.rename(columns=str), None)
    if (examples := from_sequence(X, None)) is not None:
        return examples
    array = X.toarray() if issparse(X) else np.asarray(X)
    if array.ndim != 2:
        raise InputError(f"X has the shape {array.shape}. Give a row of features per example.")
    return table_from_array(array, "X")

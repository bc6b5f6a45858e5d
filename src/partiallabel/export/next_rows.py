"""What to label next in a run, as a file."""

from pathlib import Path

import numpy as np
import pandas as pd

from partiallabel.analysis.next_rows import first_labels, more_votes, unlabelled_pool
from partiallabel.errors import InputError, warn
from partiallabel.runs.examples import training_data
from partiallabel.runs.run import RunFolder
from partiallabel.support.progress import Progress


def rows_for_more_votes(run: RunFolder, budget: int) -> pd.DataFrame:
    """Spread `budget` further votes over the labelled rows."""
    if (rows := more_votes(run.resolution(), budget)).empty:
        raise InputError(
            f"Every labelled row of {run.folder} is already decided, and needs no more votes. To "
            "pick rows that have no label yet, add --unlabelled."
        )
    return rows


def rows_for_first_labels(
    run: RunFolder, budget: int, data: Path | None, encoder: str | None, progress: Progress
) -> pd.DataFrame:
    """Pick `budget` unlabelled rows that differ in their features, or else their probabilities."""
    resolution = run.resolution()
    if (pool := unlabelled_pool(resolution, budget)).empty:
        raise InputError(f"{run.folder} has no unlabelled row. Leave out --unlabelled.")
    if not (dataset := run.record.model and training_data(run, data)):
        warn(
            "The rows' features are not available, so the rows were picked by their probabilities "
            "alone. If the run was fitted on data that has moved, give its path with --data."
        )
        return first_labels(pool, np.sqrt(resolution.distributions[pool.index]), budget)
    if ((rows := pd.Index(dataset.ids).get_indexer(pool["id"])) < 0).any():
        raise InputError(
            "The data lacks some of the run's ids. Give the training data with --data."
        )
    model = run.model(encoder)
    inputs = model.inputs(dataset.examples.take(rows), "cpu", progress)
    return first_labels(pool, model.vectors(inputs, np.arange(len(rows))), budget)

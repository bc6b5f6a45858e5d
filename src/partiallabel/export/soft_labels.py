"""A run's soft labels as a CSV file: an id, and a column for each class."""

import numpy as np

from partiallabel.analysis.rows import is_excluded
from partiallabel.data.cells import write_csv
from partiallabel.export.outputs import Output
from partiallabel.inference.expected_votes import expected_votes
from partiallabel.runs.outcomes import read_outcome
from partiallabel.runs.run import RunFolder


def write_soft_labels(run: RunFolder, output: Output, *, of_votes: bool) -> str:
    """Write how further annotators would answer, or else each class's chance of being the truth.

    A row that a person excluded has empty cells. Returns a sentence for the user.
    """
    resolution = run.resolution()
    labels, shares = resolution.labels, resolution.distributions
    unit, meaning = ("tag", "is present") if labels.are_tags else ("class", "is the truth")
    if of_votes:
        shares = expected_votes(labels, read_outcome(run.folder, run.record, resolution).beliefs)
        meaning = f"would be {'in ' * labels.are_tags}a further annotator's answer"
    rows = (
        [id_, *([None] * len(row) if excluded else np.round(row.astype(float), 6).tolist())]
        for id_, row, excluded in zip(labels.ids, shares, is_excluded(resolution), strict=True)
    )
    with output.writing() as path:
        write_csv(path, ["id", *labels.classes], rows)
    return f"Wrote {output.path}. Each number is the probability that a {unit} {meaning}."

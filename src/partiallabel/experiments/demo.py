"""The demo: scikit-learn's digits, with every true label hidden among wrong ones."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits

from partiallabel.data.dataset import Dataset
from partiallabel.data.simulate import simulate
from partiallabel.data.table import table_from_array
from partiallabel.experiments.samples import Files, pixel_table, write_files
from partiallabel.learners.base import Runtime
from partiallabel.pipeline.fit import FitInput, fit
from partiallabel.pipeline.model import Model
from partiallabel.reading.matrices import as_labels
from partiallabel.reading.options import Reading
from partiallabel.runs.fitting import fit_run
from partiallabel.runs.reading import source_of
from partiallabel.runs.run import RunFolder
from partiallabel.support.commands import command_line
from partiallabel.support.install import has_torch
from partiallabel.support.progress import Progress
from partiallabel.support.settings import Request
from partiallabel.training.world import World

_TRAINING_ROWS = 1300  # The other 497 digits are the test.
_Q = 0.6  # Each wrong label joins a set with this chance, which makes guessing clearly fail.


def demo(out: Path, world: World, progress: Progress) -> str:
    """Fit into `out`, leave the input files there, and return what resolving the labels gained."""
    features, digits = load_digits(return_X_y=True)
    train, test = np.split(np.random.default_rng(0).permutation(len(digits)), [_TRAINING_ROWS])
    examples = table_from_array(features, "digits")
    sets = simulate(as_labels(digits[train])[0], _Q)

    def accuracy(model: Model) -> float:
        probabilities = model.probabilities(model.inputs(examples.take(test)))
        return float((probabilities.argmax(axis=1) == digits[test]).mean())

    request = Request(method="pico", epochs=60, overrides={"folds": 2})
    if not has_torch():
        request = Request(method="kernel", overrides={"folds": 2})
    data = Dataset(sets.ids, examples.take(train), sets)
    inputs, test_file = out / "inputs", out / "inputs" / "test.csv"
    source = source_of(inputs / "digits.csv", Reading(labels=inputs / "candidates.csv"), out)
    fit_run(data, request, out, world, source=source, resume=True, progress=progress)
    candidates = ["|".join(names) for names in sets.sets()]
    files: Files = {
        "digits.csv": pixel_table(features[train]),
        "candidates.csv": pd.DataFrame({"id": sets.ids, "candidates": candidates}),
        "truth.csv": pd.DataFrame({"id": sets.ids, "label": digits[train]}),
        test_file.name: pixel_table(features[test]).assign(label=digits[test]),
    }
    names = write_files(files, inputs)  # Only now, because a run must start in an empty folder.
    run = RunFolder(out)
    resolved = (run.resolution().chosen == digits[train]).mean()
    once = replace(request, overrides={"folds": 1, "holdout": 0.0})

    def baseline(method: str) -> str:
        if not has_torch():
            return "needs PyTorch"
        fitted = fit(FitInput(data, replace(once, method=method)), Runtime(world, progress))
        return f"{accuracy(fitted.model):.1%}"

    rows = [
        ("", "labels right", "test accuracy"),
        ("Guess one candidate per row", f"{(1 / sets.sizes).mean():.1%}", baseline("random")),
        ("Train on all candidates alike", "-", baseline("uniform")),
        (
            "Resolve them with " + ("PiCO" if has_torch() else "a kernel"),
            f"{resolved:.1%}",
            f"{accuracy(run.model()):.1%}",
        ),
    ]
    return (
        f"{len(train):,} handwritten digits, each with {sets.sizes.mean():.1f} candidate labels on "
        "average: the right one, and wrong ones that were added at random.\n\n"
        + "".join(f"{name:<30}{labels:>14}{test:>15}\n" for name, labels, test in rows)
        + f"\nThe labels are in {out / 'labels.csv'}, and the report is {out / 'report.html'}."
        + f"\nThe input files are in {inputs}: {names}."
        + f"\nNext, score the model on each digit: `{command_line('evaluate', out, test_file)}`"
    )

"""The demo: scikit-learn's digits, with every true label hidden among wrong ones."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from partiallabel.data.dataset import Dataset
from partiallabel.data.simulate import simulate
from partiallabel.data.table import table_from_array
from partiallabel.learners.base import Runtime
from partiallabel.pipeline.fit import FitInput, fit
from partiallabel.pipeline.model import Model
from partiallabel.reading.matrices import as_labels
from partiallabel.runs.fitting import fit_run
from partiallabel.runs.run import RunFolder
from partiallabel.support.install import has_torch
from partiallabel.support.progress import Progress
from partiallabel.support.settings import Request
from partiallabel.training.world import World

_TRAINING_ROWS = 1300  # The other 497 digits are the test.
_Q = 0.6  # Each wrong label joins a set with this chance, which makes guessing clearly fail.


def demo(out: Path, world: World, progress: Progress) -> str:
    """Fit into `out`, and return what resolving the labels gained."""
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
    fit_run(data, request, out, world, resume=True, progress=progress)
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
        "average, of which one is right.\n\n"
        + "".join(f"{name:<30}{labels:>14}{test:>15}\n" for name, labels, test in rows)
        + f"\nThe labels are in {out / 'labels.csv'}, and the report is {out / 'report.html'}."
    )

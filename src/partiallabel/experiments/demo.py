"""The demo: scikit-learn's digits, with every true label hidden among wrong ones."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from partiallabel.data.dataset import Dataset
from partiallabel.data.examples import table_from_array
from partiallabel.data.matrices import as_labels
from partiallabel.data.simulate import simulate
from partiallabel.pipeline.fit import fit
from partiallabel.pipeline.model import Model
from partiallabel.pipeline.settings import Request
from partiallabel.progress import Progress
from partiallabel.runs import storage
from partiallabel.runs.writing import fit_run
from partiallabel.training.world import World

_TRAINING_ROWS = 1300
_Q = 0.6


def demo(out: Path, world: World, progress: Progress) -> str:
    """Fit into `out`, and return what resolving the labels gained."""
    features, digits = load_digits(return_X_y=True)
    train, test = np.split(np.random.default_rng(0).permutation(len(digits)), [_TRAINING_ROWS])
    examples = table_from_array(features, "digits")
    sets = simulate(as_labels(digits[train])[0], _Q)

    def accuracy(model: Model) -> float:
        probabilities = model.probabilities(model.inputs(examples.take(test), world.device))
        return float((probabilities.argmax(axis=1) == digits[test]).mean())

    request = Request("pico", overrides={"folds": 3})
    data = Dataset(sets.ids, examples.take(train), sets)
    record = fit_run(data, request, out, world, resume=True, progress=progress)
    resolved = (storage.read_rows(out, record).chosen == digits[train]).mean()
    guessing = replace(request, method="random", overrides={"folds": 1, "holdout": 0.0})
    baseline, _ = fit(data.examples, sets, guessing, world, progress=progress)
    return (
        f"{len(train):,} handwritten digits, each with {sets.sizes.mean():.1f} candidate labels on "
        "average, of which one is right.\n\n"
        f"{'':<28}{'labels right':>14}{'test accuracy':>15}\n"
        f"{'Guess one candidate per row':<28}{(1 / sets.sizes).mean():>14.1%}"
        f"{accuracy(baseline.model):>15.1%}\n"
        f"{'Resolve them with PiCO':<28}{resolved:>14.1%}"
        f"{accuracy(storage.read_model(out, record)):>15.1%}\n\n"
        f"The labels are in {out / 'labels.csv'}, and the report is {out / 'report.html'}."
    )

"""One cell of a table, which is one method on one kind of candidate sets with one seed.

This module simulates a cell's sets, trains on them, scores the result and keeps it until the code
changes. True labels are only used to simulate and to score.
"""

import ast
import hashlib
import json
import re
import shutil
import sys
import sysconfig
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property, partial
from importlib.util import resolve_name
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from scipy.sparse import csr_array

from partiallabel import methods
from partiallabel.data.dataset import Dataset
from partiallabel.data.labels import Labels
from partiallabel.data.names import class_finder
from partiallabel.data.simulate import simulate, single_labels
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.encoders.extraction import Extractor
from partiallabel.experiments.recipes import Column
from partiallabel.experiments.tuning import best_try
from partiallabel.features.pixels import Pixels, trains_on_pixels
from partiallabel.learners.base import History, Predictor, Runtime, Trained, in_chunks, logits_of
from partiallabel.learners.defaults import default_settings
from partiallabel.learners.network_predictor import NetworkPredictor
from partiallabel.learners.neural import Neural
from partiallabel.learners.perceptron import Perceptron
from partiallabel.learners.registry import describe_request, requested_learner
from partiallabel.pipeline.fit import FitInput, fit
from partiallabel.pipeline.folds import split as split_units
from partiallabel.pipeline.folds import unit_draws
from partiallabel.pipeline.preparation import prepare
from partiallabel.support.files import replacing, write_json
from partiallabel.support.maths import unit_length
from partiallabel.support.plugins import import_object, is_reference
from partiallabel.support.progress import Progress
from partiallabel.support.settings import Request
from partiallabel.training.world import World

FORMAT_VERSION = 2
_EMBEDDED = 2000  # At most this many test rows are embedded, which keeps t-SNE quick.


@dataclass(frozen=True)
class Split:
    """Training and test rows. Training sees only `candidates`, and the true labels only score."""

    train: Dataset
    candidates: Labels
    test: Dataset
    long_tailed: bool = False
    noisy: bool = False

    def held_out(self, share: float, seed: int) -> np.ndarray:
        """Return this share of the training rows, in whole groups if the data has groups."""
        if (groups := self.train.groups) is not None:
            folds = split_units(self.candidates, unit_draws(groups, seed), 1, share)
            return folds[0] if folds else np.arange(0)
        rows = np.random.default_rng([seed, 3]).permutation(len(self.candidates))
        return rows[: round(share * len(rows))]


def candidate_sets(
    column: Column, truth: Labels, taxonomy: Taxonomy | None, logits: np.ndarray | None, seed: int
) -> Labels:
    """Simulate the sets of a column. Instance-dependent ones need a classifier's `logits`.

    Noise is that of the published figures (Xu et al., NeurIPS 2023): the truth changes places with
    a random label outside the set, if there is one.
    """
    labels = simulate(
        truth, column.q, within=taxonomy if column.within else None, seed=seed, logits=logits
    )
    sets, true = labels.candidates.toarray(), single_labels(truth)
    random = np.random.default_rng([seed, 2])
    exact = np.flatnonzero(random.random(len(true)) < column.exact)
    sets[exact] = truth.candidates[exact].toarray()
    noisy = np.flatnonzero((random.random(len(true)) < column.noise) & ~sets.all(axis=1))
    sets[noisy, (random.random(sets[noisy].shape) - sets[noisy]).argmax(axis=1)] = True
    sets[noisy, true[noisy]] = False
    return replace(labels, candidates=csr_array(sets))


SHOTS = ("many", "medium", "few")


def _true_indices(classes: Sequence[str], truth: Labels) -> np.ndarray:
    """Return each row's true class as an index into `classes`, or -1."""
    return np.array([*map(class_finder(classes), truth.classes)])[single_labels(truth)]


def is_right(scores: np.ndarray, classes: Sequence[str], truth: Labels) -> np.ndarray:
    """Return which rows score highest for their true class. `classes` names the columns."""
    return np.asarray(scores.argmax(axis=1) == _true_indices(classes, truth))


def accuracy_by_shots(right: np.ndarray, train: Labels, test: Labels) -> dict[str, float]:
    """Return the accuracy on each third of the classes, from the commonest to the rarest."""
    sizes = np.bincount(single_labels(train))
    order = np.argsort(-sizes, kind="stable")[: np.count_nonzero(sizes)]
    third, true = max(len(order) // 3, 1), _true_indices(train.classes, test)
    groups = (np.isin(true, part) for part in np.split(order, [third, len(order) - third]))
    return {
        name: float(right[rows].mean())
        for name, rows in zip(SHOTS, groups, strict=True)
        if rows.any()
    }


_CURVE_VERSION = 1
CURVE_EPOCHS = 20  # A curve gets a point this often, so that testing costs little beside training.


@dataclass(frozen=True)
class Curve:
    """The test accuracy while a network trains on pixels, so that a cut-off run has a result.

    Training never reads this JSON file, so no epoch or setting is chosen by it.
    """

    path: Path

    def points(self) -> dict[int, float]:
        """Return the accuracy by epoch."""
        with suppress(OSError, ValueError, KeyError):
            return dict(sorted(json.loads(self.path.read_bytes())["points"]))
        return {}

    def observer(
        self, split: Split, request: Request, world: World, on_point: Callable[[], object]
    ) -> Callable[[Trained], None]:
        """Return the function that adds points, which training calls after each epoch."""
        train, test = split.train, split.test

        @cache
        def inputs() -> np.ndarray:
            extractor = Extractor(world=world)
            return Pixels.fit(train.examples, request, extractor).transform(
                test.examples, extractor
            )

        def observe(trained: Trained) -> None:
            epoch = len(trained.history)
            if epoch % CURVE_EPOCHS or not trains_on_pixels(train.examples, request):
                return
            assert test.labels is not None
            logits = logits_of(trained.predictor, inputs(), np.arange(len(test.ids)))
            accuracy = float(is_right(logits, split.candidates.classes, test.labels).mean())
            points = sorted((self.points() | {epoch: accuracy}).items())
            write_json(self.path, {"format_version": _CURVE_VERSION, "points": points})
            on_point()

        return observe


_PACKAGE = Path(methods.__file__).parents[1]
# Every cell depends on these. Of `methods/` it depends only on what its own method imports.
_SHARED = (
    *("augment", "encoders", "features", "learners", "losses", "training"),
    *("data/simulate.py", "experiments/cells.py", "experiments/tuning.py"),
)
_FOR_AUTO = ("inference", "methods", "pipeline")
_LIBRARIES = [sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")]


def _imports(module: ModuleType, source: bytes) -> Iterator[str]:
    """Yield the modules that `module` imports, and those that define the names it imports."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with suppress(ImportError):
                name = resolve_name("." * node.level + (node.module or ""), module.__package__)
                yield name
                for alias in node.names:
                    value = getattr(sys.modules.get(name), alias.name, None)
                    yield getattr(value, "__module__", None) or f"{name}.{alias.name}"


def _sources(start: str) -> dict[str, bytes]:
    """Return the source of a module and of all that it imports, except other libraries."""
    sources, waiting = {}, [start]
    while waiting:
        module = sys.modules.get(name := waiting.pop())
        file, package = getattr(module, "__file__", None) or "", name.partition(".")[0]
        if package == "partiallabel":
            wanted = name.startswith(f"{methods.__name__}.")
        else:
            wanted = package == start.partition(".")[0] or not file.startswith(tuple(_LIBRARIES))
        if module and wanted and file.endswith(".py") and name not in sources:
            sources[name] = Path(file).read_bytes()
            waiting += _imports(module, sources[name])
    return sources


def code_digest(request: Request) -> str:
    """Return a hash of the code behind a cell, so that a cell of other code is not reused."""
    learner, sources = requested_learner(request), {}
    for part in _SHARED if learner else _SHARED + _FOR_AUTO:
        for path in _PACKAGE.glob(part if part.endswith(".py") else f"{part}/**/*.py"):
            sources[path.relative_to(_PACKAGE).as_posix()] = path.read_bytes()
    sources |= _sources(type(getattr(learner, "method", learner)).__module__) if learner else {}
    for reference in filter(is_reference, (request.method, request.encoder)):
        import_object(reference)
        sources |= _sources(reference.partition(":")[0])
    return hashlib.sha256(b"".join(sources[name] for name in sorted(sources))).hexdigest()[:8]


# This is called after each epoch with the cell, its fold and try (both from 1), and the history.
AfterEpoch = Callable[["Cell", int, int, History], None]


@dataclass(frozen=True)
class Cell:
    """One run of an experiment, whose result is kept as a JSON file.

    A named method trains one predictor on the plain sets. Only `auto` is a whole fit.

    Attributes
    ----------
    identity : str
        A text that stands for the data and the sets, so that a changed protocol is another cell.
    splits : callable
        Returns the splits to train on, which are several under cross-validation.
    embed : bool
        Whether to save embeddings of the test rows, for the figures.
    budget_epochs : int or None
        The number of epochs that the budget prescribes, if it prescribes any.
    tune : int
        The number of settings to try, if the method trains a network.
    """

    row: str
    column: str
    identity: str
    request: Request
    splits: Callable[[], list[Split]]
    embed: bool = False
    budget_epochs: int | None = None
    tune: int = 1

    @cached_property
    def tries(self) -> int:
        return self.tune if isinstance(requested_learner(self.request), Neural) else 1

    @cached_property
    def _name(self) -> str:
        protocol = json.dumps(
            [self.identity, describe_request(self.request), self.tries], sort_keys=True
        )
        name = re.sub(r"[^\w.+]+", "-", f"{self.identity.partition('#')[0]} {self.row}")[:100]
        digest = hashlib.sha256(protocol.encode()).hexdigest()[:8]
        return f"{name}-seed{self.request.seed}-{digest}-{code_digest(self.request)}.json"

    def path(self, out: Path) -> Path:
        return out / "cells" / self._name

    def outdated(self, out: Path) -> bool:
        """Return whether other code has left a result for this cell."""
        return any((out / "cells").glob(f"{self._name.rpartition('-')[0]}*.json"))

    def result(self, out: Path) -> dict[str, Any] | None:
        with suppress(OSError, ValueError):
            result: dict[str, Any] = json.loads(self.path(out).read_bytes())
            return result
        return None

    def curve(self, out: Path) -> Curve:
        return Curve(self.path(out).with_suffix(".curve"))

    def run(
        self,
        out: Path,
        world: World,
        progress: Progress,
        on_point: Callable[[], object],
        after_epoch: AfterEpoch,
    ) -> bool:
        """Train and save, unless another process is doing so. Return whether this one did.

        `on_point` is called whenever the curve has grown.
        """
        path = self.path(out)
        work = path.with_suffix(".work")
        work.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(work / ".lock", blocking=False):
                unfinished = self.result(out) is None
                if unfinished:
                    runtime = Runtime(world, progress, work)
                    write_json(path, self._train(out, runtime, on_point, after_epoch))
        except Timeout:
            return False
        shutil.rmtree(work, ignore_errors=True)
        return unfinished

    def _train(
        self, out: Path, runtime: Runtime, on_point: Callable[[], object], after_epoch: AfterEpoch
    ) -> dict[str, Any]:
        """Return the first split's result, with the accuracies averaged over all splits."""

        def runtime_of(split: Split, fold: int, attempt: int) -> Runtime:
            add_point = self.curve(out).observer(split, self.request, runtime.world, on_point)

            def observer(trained: Trained) -> None:
                if self.tries == 1:  # Of several tries, only the winner sees the test rows.
                    add_point(trained)
                after_epoch(self, fold, attempt + 1, trained.history)

            assert runtime.checkpoints is not None
            checkpoints = runtime.checkpoints / f"{fold}-{attempt}"
            return replace(runtime, checkpoints=checkpoints, observer=observer)

        began = time.monotonic()
        results = [
            self._measure(split, partial(runtime_of, split, fold), self.path(out))
            for fold, split in enumerate(self.splits(), 1)
        ]
        means = {k: float(np.mean([r[k] for r in results])) for k in ("accuracy", "resolved")}
        tries = [{"fold": fold} | row for fold, r in enumerate(results, 1) for row in r["tries"]]
        stamp = {"format_version": FORMAT_VERSION, "seconds": time.monotonic() - began}
        return stamp | results[0] | means | {"tries": tries}

    def _measure(
        self, split: Split, runtime_of: Callable[[int], Runtime], path: Path
    ) -> dict[str, Any]:
        """Train on one split, and score the test rows and the resolved training labels."""
        request, runtime, sets = self.request, runtime_of(0), split.candidates
        train, test, world = split.train.labels, split.test.labels, runtime.world
        assert train is not None
        assert test is not None
        tries: list[dict[str, Any]] = []
        if learner := requested_learner(request):
            features, problem, _ = prepare(
                split.train.examples, sets, request, world, runtime.progress
            )
            learner.check(problem)
            X, held_out = problem.X, split.held_out(problem.settings.holdout, request.seed)
            trained, tries = best_try(learner, problem, held_out, self.tries, runtime_of)
            inputs = features.transform(split.test.examples, Extractor(world=world))
            scores = logits_of(trained.predictor, inputs, np.arange(len(test)))
            logits = logits_of(trained.predictor, X, np.arange(len(sets)))
            allowed = sets.candidates.toarray() | (sets.sizes == 0)[:, None] | split.noisy
            chosen = np.where(allowed, logits, -np.inf).argmax(axis=1)
        else:
            data = Dataset(sets.ids, split.train.examples, sets, split.train.groups)
            fitted = fit(FitInput(data, request), runtime)
            X, model, chosen = fitted.X, fitted.model, fitted.outcome.resolution.chosen
            trained = Trained(model.members[0].predictor, fitted.settings, fitted.history)
            inputs = model.inputs(split.test.examples, str(world.device))
            scores = model.probabilities(inputs)
        right = is_right(scores, sets.classes, test)
        overrides = {key: value for key, value in request.overrides.items() if key != "epochs"}
        unshortened = replace(request, epochs=self.budget_epochs, overrides=overrides)
        result = {
            "accuracy": float(right.mean()),
            "resolved": float((chosen == _true_indices(sets.classes, train)).mean()),
            "held_out_likelihood": next((t.get("likelihood") for t in tries if t["chosen"]), None),
            "tries": tries,
            "budget_epochs": default_settings(unshortened, X.shape).epochs,
            "settings": trained.settings,
            "history": trained.history,
        }
        if split.long_tailed:
            result["shots"] = accuracy_by_shots(right, train, test)
        if self.embed:
            _save_embeddings(trained.predictor, inputs, test, path.with_suffix(".npz"))
        return result


def _save_embeddings(predictor: Predictor, inputs: Any, truth: Labels, path: Path) -> None:
    """Save the encoder's output, which every network has, and not PiCO's projection of it."""
    rows = np.sort(np.random.default_rng(0).permutation(len(inputs))[:_EMBEDDED])
    if isinstance(predictor, NetworkPredictor):
        predictor.network.projector = torch.nn.Identity()
    elif isinstance(predictor, Perceptron):
        predictor.weights.pop("projector.0.bias", None)
    embed = predictor.logits if predictor.embed(inputs[rows[:1]]) is None else predictor.embed
    vectors = unit_length(in_chunks(embed, inputs, rows))
    names = np.array(truth.classes)[single_labels(truth)[rows]]
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.savez(file, vectors=vectors.astype(np.float16), classes=names)

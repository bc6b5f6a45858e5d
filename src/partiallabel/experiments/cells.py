"""One cell of a table: one method on one kind of candidate sets with one seed."""

import hashlib
import json
import re
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from filelock import FileLock, Timeout
from scipy.special import log_softmax, logsumexp

from partiallabel.data.dataset import Dataset
from partiallabel.data.labels import Labels
from partiallabel.data.simulate import single_labels
from partiallabel.encoders.extraction import Extractor
from partiallabel.experiments.curves import Curve
from partiallabel.experiments.scores import accuracy_by_shots, is_right
from partiallabel.experiments.sources import code_digest
from partiallabel.learners.base import Predictor, Runtime, Trained, in_chunks, logits_of
from partiallabel.learners.defaults import default_settings
from partiallabel.learners.network_predictor import NetworkPredictor
from partiallabel.learners.perceptron import Perceptron
from partiallabel.learners.registry import describe_request, requested_learner
from partiallabel.pipeline.fit import FitInput, fit
from partiallabel.pipeline.preparation import prepare
from partiallabel.support.files import replacing, write_json
from partiallabel.support.maths import unit_length
from partiallabel.support.progress import Progress
from partiallabel.support.settings import Request
from partiallabel.training.world import World

FORMAT_VERSION = 2
_EMBEDDED = 2000


@dataclass(frozen=True)
class Split:
    """`train` holds true labels, for scoring only. Training sees `candidates`."""

    train: Dataset
    candidates: Labels
    test: Dataset
    long_tailed: bool = False
    noisy: bool = False


@dataclass(frozen=True)
class Cell:
    """A named method trains one predictor on the plain sets. Only `auto` is a whole fit.

    Attributes:
        identity: Stands for the data and the sets, so that a changed protocol is another cell.
        budget_epochs: Those of the budget, if it has its own.
    """

    row: str
    column: str
    identity: str
    request: Request
    splits: Callable[[], list[Split]]
    embed: bool = False
    budget_epochs: int | None = None

    @cached_property
    def _name(self) -> str:
        protocol = json.dumps([self.identity, describe_request(self.request)], sort_keys=True)
        name = re.sub(r"[^\w.+]+", "-", f"{self.identity.partition('#')[0]} {self.row}")[:100]
        digest = hashlib.sha256(protocol.encode()).hexdigest()[:8]
        return f"{name}-seed{self.request.seed}-{digest}-{code_digest(self.request)}.json"

    def path(self, out: Path) -> Path:
        return out / "cells" / self._name

    def outdated(self, out: Path) -> bool:
        """Whether other code has left a result for this cell."""
        return any((out / "cells").glob(f"{self._name.rpartition('-')[0]}*.json"))

    def result(self, out: Path) -> dict[str, Any] | None:
        with suppress(OSError, ValueError):
            result: dict[str, Any] = json.loads(self.path(out).read_bytes())
            return result
        return None

    def curve(self, out: Path) -> Curve:
        return Curve(self.path(out).with_suffix(".curve"))

    def run(
        self, out: Path, world: World, progress: Progress, on_point: Callable[[], object]
    ) -> bool:
        """Train and save, unless another process is doing so. Returns whether this one did.

        `on_point` is called whenever the curve has grown.
        """
        path = self.path(out)
        work = path.with_suffix(".work")
        work.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(work / ".lock", blocking=False):
                ours = self.result(out) is None
                if ours:
                    began, parts = time.monotonic(), []
                    for index, split in enumerate(self.splits()):
                        observer = self.curve(out).observer(
                            split.train, split.test, self.request, world, on_point
                        )
                        own = Runtime(world, progress, checkpoints=work / str(index))
                        parts.append(self._measure(split, replace(own, observer=observer), path))
                    means = {
                        k: float(np.mean([p[k] for p in parts])) for k in ("accuracy", "resolved")
                    }
                    stamp = {"format_version": FORMAT_VERSION, "seconds": time.monotonic() - began}
                    write_json(path, stamp | parts[0] | means)
        except Timeout:
            return False
        shutil.rmtree(work, ignore_errors=True)
        return ours

    def _measure(self, split: Split, runtime: Runtime, path: Path) -> dict[str, Any]:
        request, world, sets = self.request, runtime.world, split.candidates
        train, test, likelihood = split.train.labels, split.test.labels, None
        assert train is not None
        assert test is not None
        arguments = split.train.examples, sets, request, world
        if learner := requested_learner(request):
            features, problem, _ = prepare(*arguments, runtime.progress)
            learner.check(problem)
            X, rows = problem.X, np.arange(len(sets))
            held = np.random.default_rng([request.seed, 3]).permutation(rows)
            held = held[: round(problem.settings.holdout * len(rows))]
            (trained,) = learner.train(problem, {0: np.setdiff1d(rows, held)}, runtime)
            inputs = features.transform(split.test.examples, Extractor(world=world))
            scores = logits_of(trained.predictor, inputs, np.arange(len(test)))
            beliefs = log_softmax(logits_of(trained.predictor, X, rows), axis=1)
            within = np.where(sets.candidates.toarray(), beliefs, -np.inf)
            chosen = (beliefs if split.noisy else within).argmax(axis=1)
            likelihood = float(logsumexp(within[held], axis=1).mean()) if len(held) else None
        else:
            data = Dataset(sets.ids, split.train.examples, sets)
            fitted = fit(FitInput(data, request), runtime)
            X, model, chosen = fitted.X, fitted.model, fitted.outcome.resolution.chosen
            trained = Trained(model.members[0].predictor, fitted.settings, fitted.history)
            inputs = model.inputs(split.test.examples, str(world.device))
            scores = model.probabilities(inputs)
        right = is_right(scores, train.classes, test)
        unshortened = replace(request, epochs=self.budget_epochs, overrides=self._but_epochs())
        result = {
            "accuracy": float(right.mean()),
            "resolved": float((chosen == single_labels(train)).mean()),
            "held_out_likelihood": likelihood,
            "budget_epochs": default_settings(unshortened, X.shape).epochs,
            "settings": trained.settings,
            "history": trained.history,
        }
        if split.long_tailed:
            result["shots"] = accuracy_by_shots(right, train, test)
        if self.embed:
            _save_embeddings(trained.predictor, inputs, test, path.with_suffix(".npz"))
        return result

    def _but_epochs(self) -> dict[str, Any]:
        return {key: value for key, value in self.request.overrides.items() if key != "epochs"}


def _save_embeddings(predictor: Predictor, inputs: Any, truth: Labels, path: Path) -> None:
    """The encoder's output, which every network has, rather than PiCO's projection of it."""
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

"""`methods.EM` for small networks on a CPU, in NumPy.

PyTorch takes longer to import than such networks take to train, and its step is mostly overhead.
The equations, batches and views are those of `methods.EM` on a `Stack`, and a test holds the two
equal. All folds train at once, along the first axis of every array.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit, logit

from partiallabel.augment.draws import derive_seed, mixup_draws, window_sequences, window_starts
from partiallabel.data.tallies import corrected_rows, training_sets
from partiallabel.learners.base import Problem, Trained
from partiallabel.learners.perceptron import Perceptron
from partiallabel.learners.training import Training, TrainingRows
from partiallabel.support.chunks import row_chunks
from partiallabel.support.maths import softmax
from partiallabel.support.state import Arrays
from partiallabel.training.checkpoint import Checkpoint
from partiallabel.training.epochs import Loop
from partiallabel.training.schedule import BETAS, EPSILON, SGD_MOMENTUM, Schedule

# As in `methods.EM`, a target remembers a tenth of the run, and at most ten epochs.
_MEMORIES_PER_RUN, _MOST_TARGET_MOMENTUM = 10, 0.9
_TINY = 1e-30  # A smaller number is near the subnormal ones, on which a CPU is very slow.


@dataclass(frozen=True)
class PerceptronTraining(Training):
    """Trains a `Perceptron` for each fold. `miss_rate` and `mixup` are those of `methods.EM`."""

    miss_rate: float = 0.0
    mixup: float = 1.0

    def run(self, folds: TrainingRows) -> list[Trained]:
        loop = self._loop(folds, self._checkpoint(folds))
        first, *rest = (
            Perceptron({name: stacked[index] for name, stacked in loop.weights.items()})
            for index in range(len(folds))
        )
        settings = {"miss_rate": self.miss_rate, "mixup": self.mixup}
        with np.errstate(all="ignore"):  # The loop itself reports weights that are not finite.
            trained = self._run_loop(
                loop, folds, first, settings | {"target_momentum": loop.target_momentum}
            )
        return [trained, *map(Trained, rest)]

    def _loop(self, folds: TrainingRows, checkpoint: Checkpoint | None = None) -> "PerceptronLoop":
        random = np.random.RandomState(self._seed(folds) % 2**32)
        networks = [self._new_weights(random) for _ in folds]
        earlier = self._earlier_weights(folds, networks[0])
        schedule = self._schedule(folds, is_warm_start=bool(earlier))
        rows = np.concatenate(list(folds.values()))
        return PerceptronLoop(self, earlier or networks, rows, schedule, checkpoint)

    def _new_weights(self, random: np.random.RandomState) -> Arrays:
        """Draw weights within ± 1 / √inputs: those of `torch.nn.Linear` at the same seed."""

        def drawn(inputs: int, *shape: int) -> np.ndarray:
            fractions = random.randint(2**24, size=shape) / 2**24  # Both use MT19937's low bits.
            return np.asarray((2 * fractions - 1) / inputs**0.5, np.float32)

        features, hidden = self.problem.X.shape[1], self.problem.settings.hidden
        layers = {"encoder.0": (features, hidden)} if hidden else {}
        layers["classifier"] = (hidden or features, len(self.problem.labels.classes))
        weights = {}
        for layer, (inputs, outputs) in layers.items():
            weights[f"{layer}.weight"] = drawn(inputs, outputs, inputs)
            weights[f"{layer}.bias"] = drawn(inputs, outputs)
        return weights


class _LabelEvidence:
    """Gives log e, the evidence of a row's labels for each class, as `methods.EM` defines it."""

    def __init__(self, problem: Problem, miss_rate: float) -> None:
        self._given, self._miss_rate = problem.evidence, miss_rate
        if self._given is None:
            self._sets, self._may_miss = training_sets(problem.labels), np.ones(len(problem.X), "f")
            self._may_miss[corrected_rows(problem.labels)[0]] = 0

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        if self._given is not None:
            return self._given[rows].astype(np.float32, copy=False)
        sets = self._sets[rows]
        sizes = sets.sum(axis=1, keepdims=True, dtype=np.float32)
        outside = self._miss_rate * self._may_miss[rows, None] / (sets.shape[1] - sizes).clip(1)
        with np.errstate(divide="ignore"):
            return np.where(sets, np.log((1 - self._miss_rate) / sizes), np.log(outside))

    def first_targets(self, rows: np.ndarray, *, tags: bool) -> np.ndarray:
        """Return the distributions that the labels give alone. A set's is uniform within it."""
        if self._given is not None:
            return np.asarray((expit if tags else softmax)(self(rows)))
        targets = self._sets[rows].astype(np.float32)
        targets /= targets.sum(axis=1, keepdims=True)
        return targets


class PerceptronLoop(Loop):
    """Trains `networks` on `rows` of the problem, in which one network's rows follow another's.

    Attributes
    ----------
    weights
        The networks' weights under the names of `Perceptron`, with a leading axis of networks.
    targets
        The distribution that each of `rows` is trained towards.
    """

    def __init__(
        self,
        training: PerceptronTraining,
        networks: list[Arrays],
        rows: np.ndarray,
        schedule: Schedule,
        checkpoint: Checkpoint | None,
    ) -> None:
        self._problem = problem = training.problem
        self._rows, self._mixup, self._has_tags = rows, training.mixup, problem.labels.are_tags
        self._link = expit if self._has_tags else softmax
        self._evidence = _LabelEvidence(problem, training.miss_rate)
        self.targets = self._evidence.first_targets(rows, tags=self._has_tags)
        momentum = max(1 - _MEMORIES_PER_RUN / schedule.epochs, 0.0)
        self.target_momentum = min(momentum, _MOST_TARGET_MOMENTUM)
        self._log_prior = np.zeros(self.targets.shape[1], np.float32)
        if self._has_tags:  # The evidence holds these prior log-odds, and so does the network.
            self._log_prior[:] = logit((self.targets.sum(axis=0) + 0.5) / (len(rows) + 1))

        # The optimiser sees a network as one vector, of which its layers are views.
        shapes = {name: array.shape for name, array in networks[0].items()}
        self._vectors = np.array([np.concatenate([n[k] for k in shapes], None) for n in networks])
        self._slopes, self._means, self._squares = np.zeros((3, *self._vectors.shape), np.float32)
        self.weights, self._gradients = (_layers(v, shapes) for v in (self._vectors, self._slopes))

        width, settings = problem.X.shape[1], problem.settings
        sequences = window_sequences(width, settings.dropout, settings.noise, schedule.seed)
        self._kept, self._noise = (sliding_window_view(values, width) for values in sequences)
        self._batches: Iterator[tuple[np.ndarray, ...]] | None = None
        super().__init__(schedule, checkpoint)

    def _begin_epoch(self, epoch: int) -> None:
        self._means[np.abs(self._means) < _TINY] = 0  # Those of dead units decay without end.
        has_prior = self._problem.request.balance or self._problem.evidence is not None
        if epoch and has_prior and not self._has_tags:
            self._log_prior[:] = np.log(self.targets.sum(axis=0, dtype=float) + 1)

    def _epoch_batches(self, epoch: int) -> Iterator[tuple[np.ndarray, ...]]:
        """Yield each step's places in `targets`, views and evidence, as (networks, batch, ...)."""
        X, batches = self._problem.X, self.schedule.batches(epoch)
        for steps in row_chunks(len(batches), len(batches[0]) * max(X.shape[1], 256)):
            places = np.concatenate([batches[step] for step in steps])
            rows = self._rows[places]
            kept, noise = window_starts(self.schedule.seed, epoch, 0, rows)
            arrays = places, X[rows] * self._kept[kept] + self._noise[noise], self._evidence(rows)
            bounds = np.cumsum([len(batches[step]) for step in steps[:-1]], dtype=int)
            for parts in zip(*(np.split(array, bounds) for array in arrays), strict=True):
                yield tuple(p.reshape(self.schedule.networks, -1, *p.shape[1:]) for p in parts)

    def _update(self, epoch: int, step: int) -> dict[str, float]:
        """Take `methods.EM.step`. Here the classes lie along axis 1, and the rows along axis 2."""
        if self._batches is None or not step:
            self._batches = islice(self._epoch_batches(epoch), step, None)
        places, inputs, evidence = next(self._batches)
        targets, sums = self.targets[places], inputs
        if "encoder.0.bias" in self.weights:
            sums = inputs @ self.weights["encoder.0.weight"].mT
            sums += self.weights["encoder.0.bias"][:, None]
        features, logits = self._classify(sums)

        posterior = self._link(logits + (evidence - self._log_prior).mT).mT
        self.targets[places] = targets + (1 - self.target_momentum) * (posterior - targets)

        if self._mixup:  # The first layer is linear, so its sums are mixed and not computed again.
            random = np.random.default_rng(derive_seed(self.schedule.seed, epoch, step))
            share, partners = mixup_draws(random, self._mixup, places.shape[1])
            inputs, sums, targets = (_mixed(a, partners, share) for a in (inputs, sums, targets))
            features, logits = self._classify(sums)
        chances = self._link(logits)
        self._backpropagate(inputs, features, (chances - targets.mT) / places.shape[1])
        self._optimise(
            self.schedule.rate(epoch, step), epoch * self.schedule.steps_per_epoch + step
        )
        terms = targets.mT * np.log(chances + _TINY)
        if self._has_tags:
            terms += (1 - targets.mT) * np.log(1 - chances + _TINY)
        return {"loss": -float(terms.sum()) / places.size}

    def _classify(self, sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the features and the logits, from the hidden units' sums or else the inputs."""
        features = np.maximum(sums, 0) if "encoder.0.bias" in self.weights else sums
        logits = self.weights["classifier.weight"] @ features.mT
        return features, logits + self.weights["classifier.bias"][..., None]

    def _backpropagate(self, inputs: np.ndarray, features: np.ndarray, slopes: np.ndarray) -> None:
        """Fill in the gradients, from the `slopes` of the loss with respect to the logits."""
        gradients = self._gradients
        np.matmul(slopes, features, out=gradients["classifier.weight"])
        slopes.sum(axis=2, out=gradients["classifier.bias"])
        if "encoder.0.bias" in gradients:
            slopes = slopes.mT @ self.weights["classifier.weight"]
            slopes *= features > 0
            np.matmul(slopes.mT, inputs, out=gradients["encoder.0.weight"])
            slopes.sum(axis=1, out=gradients["encoder.0.bias"])

    def _optimise(self, rate: float, steps_taken: int) -> None:
        """Take a step of SGD or AdamW, in place and for one network at a time, which fits in cache.

        For AdamW, m ← β₁ m + g and v ← β₂ v + g² are decaying sums. The factors that turn them into
        Adam's unbiased means are in the step size.
        """
        decay = self.schedule.weight_decay
        to_mean, to_square = ((1 - beta) / (1 - beta ** (steps_taken + 1)) for beta in BETAS)
        arrays = self._vectors, self._slopes, self._means, self._squares
        for vector, slope, mean, square in zip(*arrays, strict=True):
            if self.schedule.optimizer == "sgd":
                mean[:] = SGD_MOMENTUM * mean + slope + decay * vector
                vector -= rate * mean
                continue
            mean *= BETAS[0]
            mean += slope
            square *= BETAS[1]
            square += np.square(slope, out=slope)
            change = np.sqrt(square, out=slope)
            change += EPSILON / to_square**0.5
            np.divide(mean, change, out=change)
            change *= rate * to_mean / to_square**0.5
            vector *= 1 - rate * decay
            vector -= change

    def _measure_epoch(self) -> dict[str, float]:
        return {"mean_largest_target": float(self.targets.max(axis=1).mean())}

    def _has_finite_weights(self) -> bool:
        return bool(np.isfinite(self._vectors).all())

    def _state(self) -> Arrays:
        return {
            "weights": self._vectors,
            "means": self._means,
            "squares": self._squares,
            "targets": self.targets,
            "log_prior": self._log_prior,
        }

    def _restore(self, arrays: Arrays) -> None:
        for name, array in self._state().items():
            array[:] = arrays[name]


def _layers(vectors: np.ndarray, shapes: dict[str, tuple[int, ...]]) -> Arrays:
    """Return views of (networks, weights) `vectors`, one of (networks, *shape) for each shape."""
    parts = np.split(vectors, np.cumsum([math.prod(shape) for shape in shapes.values()]), axis=1)
    return {
        name: part.reshape(-1, *shapes[name]) for name, part in zip(shapes, parts, strict=False)
    }


def _mixed(values: np.ndarray, partners: np.ndarray, share: float) -> np.ndarray:
    """Move each row of (networks, batch, width) `values` towards its partner, by `share`."""
    mixed = values.take(partners, axis=1)
    mixed -= values
    mixed *= share
    mixed += values
    return mixed

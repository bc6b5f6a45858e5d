"""What PiCO needs in order to pay on a short run from scratch, with equal effort for its rivals.

    python benchmarks/tuning.py [IMAGES] --out tuning

Each method starts from its defaults and tries the same number of changes, one at a time. A change
is kept if it makes the candidate sets of held-out training images likelier. The defaults and the
final settings are then trained with more seeds, since a gain on one seed may be chance.

True labels only make the sets, and no test image is used. Each run is saved as it ends, and one
that is stopped goes on from its checkpoint. Methods may run in separate processes.
"""

import hashlib
import json
import shutil
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
from common import DATA, parser_for, report
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, logsumexp
from torch import nn

from partiallabel.cli.console import Console
from partiallabel.data.dataset import Dataset
from partiallabel.data.fingerprint import fingerprint
from partiallabel.data.simulate import simulate
from partiallabel.encoders.networks import small_cnn
from partiallabel.experiments.datasets import read_benchmarks
from partiallabel.inference.beliefs import Beliefs
from partiallabel.learners.base import logits_of
from partiallabel.learners.registry import requested_learner
from partiallabel.methods import PiCO
from partiallabel.pipeline.preparation import prepare
from partiallabel.support.devices import choose_device
from partiallabel.support.files import write_json
from partiallabel.support.settings import Request
from partiallabel.training.world import World


def each(name: str, *values: object) -> list[dict]:
    return [{name: value} for value in values]


def changes_for(method: str, epochs: int) -> list[dict]:
    """Return five changes that all methods try, and eight specific or else general ones.

    Width comes last, since it makes each later run slower.
    """
    shared = [
        *each("augmentation", 0.15, 1.0),
        *each("optimizer", "sgd"),
        *each("rate_factor", 2.0),
    ]
    specific = {
        "pico": [
            *each("contrastive_weight", 0.15),
            *each("target_momentum", 0.4),
            *each("warmup_epochs", 0, max(epochs // 3, 1)),
            *each("temperature", 0.2),
            *each("queue_size", 8192),
            *each("key_momentum", 0.9),
            *each("head", "linear"),
        ],
        "crdpll": [*each("consistency_weight", 0.3, 3.0), *each("ramp_epochs", 1, epochs)],
        "papi": [*each("alignment_weight", 0.3, 3.0), *each("temperature", 0.1, 1.0)],
    }.get(method, [])
    general = [
        *each("rate_factor", 0.5, 4.0),
        *each("decay_factor", 0.3, 3.0),
        *each("batch_size", 64, 256),
        *each("decay_factor", 10.0),
        *each("views", "crop-flip"),
    ]
    return shared + (specific + general)[: len(general)] + each("width", 48)


@dataclass
class PiCOWithHead(PiCO):
    """`head` is the paper's `mlp`, or a `linear` layer."""

    head: str = "mlp"

    def setup(self, network, task):
        weight = network.classifier.weight
        if self.head == "linear":
            network.projector = nn.Linear(weight.shape[1], network.embedding_size).to(weight.device)
        return super().setup(network, task)


def likelihood(logits: np.ndarray, sets: np.ndarray) -> float:
    """Return mean log Σ_S p at the best temperature, so that overconfidence does not decide."""

    def loss(log_scale: float) -> float:
        chances = log_softmax(logits * np.exp(log_scale), axis=1)
        return -logsumexp(np.where(sets, chances, -np.inf), axis=1).mean()

    return -float(minimize_scalar(loss, bounds=(-4, 3), method="bounded").fun)


@dataclass
class Study:
    """`data` holds candidate sets, of which the first `images` train and the rest are held out."""

    data: Dataset
    images: int
    epochs: int
    precision: str
    world: World
    out: Path

    def __post_init__(self) -> None:
        self.identity = [fingerprint(self.data), self.images, self.epochs, self.precision]

    def result(self, method: str, settings: dict, seed: int) -> dict:
        key = json.dumps([*self.identity, settings], sort_keys=True).encode()
        path = self.out / "runs" / f"{method}-seed{seed}-{hashlib.sha256(key).hexdigest()[:8]}.json"
        if not path.exists():
            work = path.with_suffix(".work")
            scores = self._train(method, dict(settings), seed, work)
            write_json(path, {"format_version": 1, "settings": settings, "scores": scores})
            shutil.rmtree(work)
        return json.loads(path.read_text())["scores"]

    def _train(self, method: str, settings: dict, seed: int, work: Path) -> dict:
        width = settings.pop("width", None)
        rate, decay = settings.pop("rate_factor", 1), settings.pop("decay_factor", 1)
        request = Request(
            method=PiCOWithHead() if "head" in settings else method,
            encoder=partial(small_cnn, width) if width else "small-cnn",
            epochs=self.epochs,
            seed=seed,
            overrides=settings | {"precision": self.precision},
        )
        examples, labels = self.data.examples, self.data.labels
        _, problem, runtime = prepare(examples, labels, request, self.world, Console())
        # Factors, since each optimiser has its own defaults.
        scaled = replace(
            problem.settings,
            learning_rate=problem.settings.learning_rate * rate,
            weight_decay=problem.settings.weight_decay * decay,
        )
        rows, held = np.split(np.arange(len(labels)), [self.images])
        [trained] = requested_learner(request).train(
            replace(problem, settings=scaled), {0: rows}, replace(runtime, checkpoints=work)
        )
        logits = logits_of(trained.predictor, problem.X, held)
        return {
            "likelihood": likelihood(logits, labels.take(held).candidates.toarray()),
            "covering rate": Beliefs(held, logits).covering_rate(labels),
            "minutes": sum(row["seconds"] for row in trained.history) / 60,
        }

    def tune(self, method: str, seeds: int) -> None:
        kept, best, rows = {}, -np.inf, []

        def record(name: str, seed: int, scores: dict, verdict: str = "") -> None:
            rows.append({"method": method, "run": name, "seed": seed, **scores, "verdict": verdict})
            report(rows, self.out / f"{method}.json")

        for change in [{}, *changes_for(method, self.epochs)]:
            scores = self.result(method, kept | change, 0)
            if better := scores["likelihood"] > best:
                kept, best = kept | change, scores["likelihood"]
            record(
                json.dumps(change) if change else "defaults", 0, scores, "kept" if better else ""
            )
        for seed in range(1, seeds):
            record("defaults", seed, self.result(method, {}, seed))
            record("tuned", seed, self.result(method, kept, seed))
        print(f"{method} keeps {kept or 'its defaults'}.")


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument(
        "cifar",
        type=Path,
        nargs="?",
        default=DATA / "cifar10",
        help="Images, as reproduce takes them.",
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--methods", default="pico,proden,cc,crdpll,papi")
    parser.add_argument("--images", type=int, default=15_000, help="The rest are held out.")
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--q", type=float, default=0.5)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--precision", default="float32")
    parser.add_argument("--device", default="auto")
    options = parser.parse_args()
    train = read_benchmarks([options.cifar])[0].train
    if options.images >= len(train.ids):
        parser.error(f"--images leaves none of the {len(train.ids):,} to hold out.")
    train = train.take(np.random.default_rng(0).permutation(len(train.ids)))
    data = replace(train, labels=simulate(train.labels, options.q))
    world = World(choose_device(options.device))
    study = Study(data, options.images, options.epochs, options.precision, world, options.out)
    for method in options.methods.split(","):
        study.tune(method, options.seeds)


if __name__ == "__main__":
    main()

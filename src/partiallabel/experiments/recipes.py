"""What each experiment runs, and the figures that were published for it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from partiallabel.data.simulate import INSTANCE_DEPENDENT_Q
from partiallabel.experiments.datasets import CIFAR_10, CIFAR_100, CUB

SUPERVISED = "fully supervised"
# A look-alike set expects this many wrong labels at most, so that many classes keep it small.
_LOOK_ALIKES = 4
_AT_ONCE = {"target_momentum": 0.0, "final_target_momentum": 0.0}

# Rows that are a method with settings. Any other row is a method's name.
VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    SUPERVISED: ("pico", {}),
    "lws-sigmoid": ("lws", {"form": "sigmoid"}),
    "proden-crop-flip": ("proden", {"views": "crop-flip"}),
    "no-disambiguation": ("pico", {"target": "uniform"}),
    "no-contrastive": ("pico", {"target": "uniform", "contrastive_weight": 0.0}),
    "soft": ("pico", {"target": "soft", **_AT_ONCE}),
    "one-hot": ("pico", _AT_ONCE),
    "average-soft": ("pico", {"target": "soft"}),
}

# These are the rows' names as papers spell them. Any other row keeps its name.
PROPER_NAMES = (
    {
        name.lower(): name
        for name in "PiCO PiCO+ PRODEN LWS CC MSE EXP EM CRDPLL PaPi ALIM RECORDS kNN".split()
    }
    | {name: name.capitalize() for name in "auto trees mixture uniform random majority".split()}
    | {
        "kernel": "Kernel ridge regression",
        "supervised": "Exact labels only",
        SUPERVISED: "Fully supervised",
        "lws-sigmoid": "LWS, sigmoid",
        "proden-crop-flip": "PRODEN, crop and flip",
        "no-disambiguation": "PiCO without disambiguation",
        "no-contrastive": "PiCO without disambiguation or contrastive loss",
        "soft": "PiCO, soft targets, no moving average",
        "one-hot": "PiCO, no moving average",
        "average-soft": "PiCO, soft targets",
    }
)


@dataclass(frozen=True)
class Column:
    """A way to make candidate sets for a data set, and the published accuracy of each row.

    Attributes
    ----------
    q : float
        The chance that each wrong label joins a set.
    within : bool
        Whether wrong labels come only from the truth's group.
    exact : float
        The share of rows whose set is their true label and no other.
    kind : str
        A name for the title, in place of those that `within` and `instance_dependent` give.
    """

    dataset: str
    q: float
    published: Mapping[str, float] = field(default_factory=dict)
    noise: float = 0.0
    within: bool = False
    instance_dependent: bool = False
    imbalance: float = 1.0
    exact: float = 0.0
    kind: str = ""

    @property
    def title(self) -> str:
        words = [f"{self.dataset}-H" if self.within else self.dataset, f"q={self.q:g}"]
        if self.kind:
            words = [self.dataset, self.kind, *([] if self.exact else words[1:])]
        if self.noise:
            words.append(f"noise={self.noise:g}")
        if self.instance_dependent and not self.kind:
            words.append("instance-dependent")
        if self.imbalance != 1:
            words.append(f"imbalance={self.imbalance:g}")
        return " ".join(words)

    @property
    def paper_settings(self) -> dict[str, Any]:
        """The settings in which the paper's recipe for this column departs from its usual one."""
        if self.dataset == CUB:
            return {"queue_size": 4096, "warmup_epochs": 100}
        return {"warmup_epochs": 100} if (self.dataset, self.q) == (CIFAR_100, 0.1) else {}


@dataclass(frozen=True)
class Experiment:
    """A table of methods by kinds of sets. With `chooses`, held-out sets also pick a method."""

    rows: tuple[str, ...]
    columns: tuple[Column, ...]
    source: str = "Wang et al., ICLR 2022"
    chooses: bool = True


# These are the values of `--sets`, as the fields of a `Column`.
SET_KINDS: dict[str, dict[str, Any]] = {
    "uniform": {},
    "instance-dependent": {"instance_dependent": True},
    "within-group": {"within": True, "kind": "within-group"},
    "mostly-coarse": {"q": 1.0, "within": True, "exact": 0.1, "kind": "mostly-coarse"},
}


def fine_grained_columns(dataset: str, classes: int) -> list[Column]:
    """Return the columns of `fine-grained` for a data set that is not the paper's."""
    rate = float(f"{min(_LOOK_ALIKES / max(classes - 1, 1), INSTANCE_DEPENDENT_Q):.2g}")
    return [
        Column(dataset, 0.5, **SET_KINDS["within-group"]),
        Column(dataset, rate, instance_dependent=True, kind="look-alike"),
        Column(dataset, **SET_KINDS["mostly-coarse"]),
    ]


def _columns(rows: tuple[str, ...], *entries: tuple[Any, ...]) -> tuple[Column, ...]:
    return tuple(Column(name, q, dict(zip(rows, rest, strict=True))) for name, q, *rest in entries)


_TABLE_1 = (SUPERVISED, "pico", "lws", "proden", "cc", "mse", "exp")
_TABLE_2 = ("pico", "no-disambiguation", "no-contrastive", "soft", "one-hot", "average-soft")
_METHODS = ("pico", "lws", "lws-sigmoid", "proden", "cc", "mse", "exp")
_OLD_AND_NEW = ("pico", "proden", "lws", "cc", "em", "crdpll", "papi", "alim", "records", "knn")
_CLAIM = {SUPERVISED: 94.91, "pico": 93.58, "proden": 87.78, "cc": 74.05, "no-disambiguation": 84.5}

EXPERIMENTS = {
    "table1": Experiment(
        (SUPERVISED, *_METHODS),
        _columns(
            _TABLE_1,
            (CIFAR_10, 0.1, 94.91, 94.39, 90.30, 90.24, 82.30, 79.97, 79.23),
            (CIFAR_10, 0.3, 94.91, 94.18, 88.99, 89.38, 79.08, 75.64, 75.79),
            (CIFAR_10, 0.5, 94.91, 93.58, 86.16, 87.78, 74.05, 67.09, 70.34),
            (CIFAR_100, 0.01, 73.56, 73.09, 65.78, 62.60, 49.76, 49.17, 44.45),
            (CIFAR_100, 0.05, 73.56, 72.74, 59.56, 60.73, 47.62, 46.02, 41.05),
            (CIFAR_100, 0.1, 73.56, 69.91, 53.53, 56.80, 35.72, 43.81, 29.27),
        ),
    ),
    "table2": Experiment(
        _TABLE_2,
        _columns(
            _TABLE_2,
            (CIFAR_10, 0.5, 93.58, 84.50, 76.46, 91.60, 91.41, 81.67),
            (CIFAR_100, 0.05, 72.74, 64.11, 56.87, 71.07, 70.10, 63.75),
        ),
        chooses=False,
    ),
    "fine-grained": Experiment(
        (SUPERVISED, "pico", "proden", "cc", "lws", "crdpll", "em", *_TABLE_2[1:3]),
        (Column(CIFAR_100, 0.5, within=True), Column(CUB, 0.05)),
        chooses=False,  # Held-out sets do not see a mistake within a set.
    ),
    "noisy": Experiment(
        ("pico", "pico+", "alim"),
        (
            Column(CIFAR_10, 0.5, {"pico": 88.11, "pico+": 93.56, "alim": 95.19}, noise=0.1),
            Column(CIFAR_10, 0.5, {"pico": 82.41, "pico+": 92.65, "alim": 93.89}, noise=0.2),
        ),
        source="Xu et al., NeurIPS 2023, where a wrong label takes the truth's place, as here",
        chooses=False,
    ),
    "claim": Experiment(
        (*_CLAIM, "crdpll", "papi", "proden-crop-flip"), (Column(CIFAR_10, 0.5, _CLAIM),)
    ),
    "instance-dependent": Experiment(
        (SUPERVISED, *_OLD_AND_NEW),
        (Column(CIFAR_10, INSTANCE_DEPENDENT_Q, instance_dependent=True),),
    ),
    "long-tailed": Experiment(
        (SUPERVISED, *_OLD_AND_NEW),
        tuple(
            Column(name, q, imbalance=ratio)
            for name, q in ((CIFAR_10, 0.5), (CIFAR_100, 0.05))
            for ratio in (10, 100)
        ),
        chooses=False,  # The held-out sets have the long tail, and the test split has none.
    ),
    "embeddings": Experiment(
        ("uniform", "proden", "pico"), (Column(CIFAR_10, 0.5),), chooses=False
    ),
    "real-world": Experiment(
        ("auto", "pico", "proden", "lws", "cc", "em", "uniform"), (), chooses=False
    ),
}

# The smaller budgets cap the images and epochs, so that their tables finish without a GPU.
CPU_IMAGES, CPU_FULL_EPOCHS = 5000, 50
FINE_TUNED, FINE_TUNE_EPOCHS = "timm/resnet18.a1_in1k", 20
# Half of a ResNet-18's weight tensors are its stem and its first two stages.
FINE_TUNE_SETTINGS = {"image_size": 112, "frozen": 0.5, "batch_size": 64, "learning_rate": 1e-3}
BUDGETS = {
    "paper": "the paper's recipe: ResNet-18, from scratch (from ImageNet for CUB-200)",
    "cpu": f"a small network from scratch, on at most {CPU_IMAGES:,} training images",
    "cpu-full": "a small network from scratch, on all training images",
    "pretrained": "a small network on frozen pretrained features",
    "fine-tune": "the later half of a pretrained network is trained, on small photos",
}

"""From an experiment's name and the user's choices to its cells."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import cache, partial
from itertools import product
from typing import Any

import numpy as np

from partiallabel.data.dataset import Dataset
from partiallabel.data.fingerprint import fingerprint
from partiallabel.data.simulate import long_tail
from partiallabel.data.table import Table, table_from_array
from partiallabel.encoders import backbones
from partiallabel.encoders.extraction import Extractor
from partiallabel.errors import InputError
from partiallabel.experiments import recipes
from partiallabel.experiments.cells import Cell, Split, candidate_sets
from partiallabel.experiments.datasets import CIFAR_100, CIFAR_IMAGES, CUB, Benchmark
from partiallabel.experiments.recipes import SUPERVISED, VARIANTS, Column
from partiallabel.experiments.simulating import supervised_logits
from partiallabel.features.pixels import Pixels
from partiallabel.learners.registry import requested_learner
from partiallabel.pipeline.folds import split, unit_draws
from partiallabel.support.progress import Progress
from partiallabel.support.settings import Request
from partiallabel.training.world import World

FOLDS = 5  # A real-world set has no test split, so it is cross-validated over this many folds.
_TIMED_IMAGES = 256  # Extraction is timed on this many images, which keeps its estimate quick.
_HOLDOUT = 0.1  # This share of the training rows is held out to choose methods and settings.


@dataclass(frozen=True)
class Choices:
    """The flags of `reproduce` that shape its cells.

    Attributes
    ----------
    spelt : mapping
        The method and the settings of each row that is spelt like `pico(queue_size=0)`.
    q, sets, noise, imbalance
        Any of these takes the place of that part of the experiment's own columns.
    tune : int
        The number of settings that each method tries.
    """

    budget: str
    rows: Sequence[str]
    seeds: int
    only: Sequence[str] = ()
    encoder: str = "auto"
    epochs: int | None = None
    overrides: Mapping[str, Any] = field(default_factory=dict)
    spelt: Mapping[str, tuple[str, Mapping[str, Any]]] = field(default_factory=dict)
    q: Sequence[float] = ()
    sets: Sequence[str] = ()
    noise: float | None = None
    imbalance: float | None = None
    tune: int = 1

    @property
    def changes_sets(self) -> bool:
        return bool(self.q or self.sets) or (self.noise, self.imbalance) != (None, None)

    def varied(self, column: Column) -> list[Column]:
        """Return the columns that the flags on simulated sets make of one of an experiment's."""
        noise = column.noise if self.noise is None else self.noise
        imbalance = column.imbalance if self.imbalance is None else self.imbalance
        plain = Column(column.dataset, column.q) if self.sets else replace(column, published={})
        kinds = [recipes.SET_KINDS[kind] for kind in self.sets] or [{}]
        # A mostly coarse set is its whole group, so it neither has a q to change nor one to lend.
        rates = ([] if self.sets else [column.q]) if column.exact else self.q or [column.q]
        return [
            replace(plain, **{"q": q, "noise": noise, "imbalance": imbalance} | kind)
            for kind, q in product(kinds, rates)
        ]

    def wants(self, title: str) -> bool:
        """Return whether `--only` lets the column of this title run."""
        words = set(title.lower().split())
        return not self.only or any(set(text.lower().split()) <= words for text in self.only)

    def request(self, row: str, seed: int, settings: Mapping[str, Any], **more: Any) -> Request:
        """Return the request that trains one row of the table, or refuse an unknown method."""
        name, row_settings = self.spelt.get(row, (row, {}))
        method, variant_settings = VARIANTS.get(name, (name, {}))
        overrides = {**settings, **self.overrides, **variant_settings, **row_settings}
        if method != "auto":
            overrides = {"folds": 1, "holdout": _HOLDOUT if self.tune > 1 else 0.0} | overrides
        if self.epochs is not None:
            more["epochs"] = self.epochs
        request = Request(method=method, seed=seed, overrides=overrides, **more)
        requested_learner(request)
        return request


def _with_features(
    title: str, splits: list[Dataset], choices: Choices, world: World, progress: Progress
) -> tuple[list[Dataset], str]:
    """Replace the images by a backbone's features, once for all cells, and name the backbone."""
    images, settings = splits[0].examples.images[0], choices.overrides
    name = backbones.THUMBNAIL_BACKBONE if choices.encoder == "auto" else choices.encoder
    backbone = backbones.image_backbone(
        name, images, world.device, settings.get("image_size"), settings.get("precision")
    )
    sample = np.random.default_rng(0).permutation(len(images))[:_TIMED_IMAGES]
    Extractor(world=world).images(backbone, images.items[sample[:1]])
    began = time.monotonic()
    Extractor(world=world).images(backbone, images.items[sample])
    seconds = (time.monotonic() - began) / len(sample) * sum(len(data.ids) for data in splits)
    progress.say(f"Features of {title} will take about {timedelta(seconds=round(seconds))}.")
    extract = partial(Extractor(progress=progress, world=world).images, backbone)
    encoded = [
        replace(data, examples=table_from_array(extract(data.examples.images[0].items), name))
        for data in splits
    ]
    return encoded, f"{backbone.name} at {backbone.side} pixels, {backbone.precision}"


def _decoded(benchmark: Benchmark, request: Request, extractor: Extractor) -> Benchmark:
    """Replace the images by the pixels that a network gets, decoded once for all cells."""
    pixels = Pixels.fit(benchmark.train.examples, request, extractor)

    def decoded(data: Dataset) -> Dataset:
        squares = pixels.transform(data.examples, extractor).transpose(0, 2, 3, 1)
        return replace(data, examples=Table.of("image", squares))

    return replace(benchmark, train=decoded(benchmark.train), test=decoded(benchmark.test))


def _splits(
    benchmark: Benchmark, column: Column, seed: int, logits: Callable[[int], np.ndarray]
) -> list[Split]:
    train, test, truth = benchmark.train, benchmark.test, benchmark.train.labels
    assert truth is not None
    beliefs = logits(seed) if column.instance_dependent else None
    sets = candidate_sets(column, truth, benchmark.taxonomy, beliefs, seed)
    if column.imbalance == 1:
        return [Split(train, sets, test, noisy=column.noise > 0)]
    rows = long_tail(truth, column.imbalance, seed)
    return [
        Split(train.take(rows), sets.take(rows), test, long_tailed=True, noisy=column.noise > 0)
    ]


def _columns_of(name: str, benchmark: Benchmark, choices: Choices) -> list[Column]:
    columns = recipes.EXPERIMENTS[name].columns
    chosen = [column for column in columns if column.dataset == benchmark.name]
    if name == "fine-grained" and not benchmark.in_paper:
        chosen = recipes.fine_grained_columns(benchmark.name, len(benchmark.classes))
    elif not benchmark.in_paper or (choices.changes_sets and not chosen):
        # It borrows the rates of the paper's set with as many classes, or else the first one's.
        datasets = [column.dataset for column in columns]
        like = CIFAR_100 if len(benchmark.classes) == 100 and CIFAR_100 in datasets else datasets[0]
        chosen = [
            replace(c, dataset=benchmark.name, published={}) for c in columns if c.dataset == like
        ]
    usual = {column.title: column for column in chosen}  # Only these have published figures.
    varied = {new.title: new for column in chosen for new in choices.varied(column)}
    chosen = [usual.get(title, varied[title]) for title in varied if choices.wants(title)]
    if benchmark.taxonomy is None and any(column.within for column in chosen):
        raise InputError(
            f"Sets within a group need the groups of {benchmark.name}'s classes. Give them with "
            "--taxonomy FILE, which has the columns parent,child."
        )
    return chosen


def _under_budget(
    benchmark: Benchmark, choices: Choices, world: World, progress: Progress
) -> tuple[Benchmark, dict[str, Any], str]:
    """Return the budget's form of the data, the fields of its requests, and its network's name."""
    if not benchmark.is_images:
        if choices.budget != "pretrained":
            raise InputError(f"{benchmark.name} is a table, not images. Leave out --budget.")
        return benchmark, {"encoder": choices.encoder}, "the features that `fit` makes"
    if choices.budget == "pretrained":
        splits = [benchmark.train, benchmark.test]
        (train, test), network = _with_features(benchmark.name, splits, choices, world, progress)
        return replace(benchmark, train=train, test=test), {}, network
    if choices.budget == "paper":
        fine_tune = benchmark.in_paper and benchmark.name == CUB
        fields = {"encoder": choices.encoder, "recipe": "paper", "fine_tune": fine_tune}
        return benchmark, fields, "ResNet-18" if choices.encoder == "auto" else choices.encoder
    if choices.budget == "fine-tune":
        network = recipes.FINE_TUNED if choices.encoder == "auto" else choices.encoder
        fields = {"encoder": network, "fine_tune": True, "epochs": recipes.FINE_TUNE_EPOCHS}
        request = choices.request("auto", 0, recipes.FINE_TUNE_SETTINGS, **fields)
        benchmark = _decoded(benchmark, request, Extractor(progress=progress, world=world))
        return benchmark, fields, f"{network} at {request.overrides['image_size']} pixels"
    network = "small-cnn" if choices.encoder == "auto" else choices.encoder
    if choices.budget == "cpu-full":
        return benchmark, {"encoder": network, "epochs": recipes.CPU_FULL_EPOCHS}, network
    rows = np.random.default_rng(0).permutation(len(benchmark.train.ids))[: recipes.CPU_IMAGES]
    benchmark = replace(benchmark, train=benchmark.train.take(np.sort(rows)))
    return benchmark, {"encoder": network}, network


def _runs_on(row: str, *, pixels: bool) -> bool:
    """Return whether a row can run: features have no crops, and `knn` cannot learn from pixels."""
    return row != ("knn" if pixels else "proden-crop-flip")


def simulated_cells(
    name: str, benchmark: Benchmark, choices: Choices, world: World, progress: Progress
) -> tuple[list[Cell], list[Column], str]:
    """Return the cells of an experiment on simulated sets, their columns, and a caption."""
    if not (columns := _columns_of(name, benchmark, choices)):
        return [], [], ""
    noun = "images" if benchmark.is_images else "rows"
    original, tuning = benchmark, choices.budget == "fine-tune"
    benchmark, fields, network = _under_budget(benchmark, choices, world, progress)
    pixels = benchmark.is_images
    holds_out = recipes.EXPERIMENTS[name].chooses and not pixels
    settings = recipes.FINE_TUNE_SETTINGS if tuning else {"holdout": _HOLDOUT} if holds_out else {}
    data, source = fingerprint(benchmark.train) + fingerprint(benchmark.test), benchmark.train
    if tuning and any(column.instance_dependent for column in columns):
        # These are the sets of the `pretrained` budget, so that the two can be compared.
        plain = replace(choices, overrides={})
        [source], _ = _with_features(original.name, [original.train], plain, world, progress)

    @cache
    def logits(seed: int) -> np.ndarray:
        assert source.labels is not None
        request = Request(encoder="small-cnn" if pixels and not tuning else "auto", seed=seed)
        return supervised_logits(source.examples, source.labels, request, world, progress)

    rows, cells = [row for row in choices.rows if _runs_on(row, pixels=pixels)], []
    for seed, row, column in product(range(choices.seeds), rows, columns):
        sets = column
        if row == SUPERVISED:
            sets = Column(column.dataset, 0.0, imbalance=column.imbalance)
        is_pico = choices.budget == "paper" and choices.request(row, 0, {}).method == "pico"
        cell_settings = settings | (sets.paper_settings if is_pico else {})
        groups = benchmark.taxonomy.edges if sets.within and benchmark.taxonomy else ""
        cells.append(
            Cell(
                row,
                column.title,
                f"{sets.title}#{data}{groups}",
                choices.request(row, seed, cell_settings, **fields),
                partial(_splits, benchmark, sets, seed, logits),
                embed=seed == 0 and sets.title == Column(sets.dataset, 0.5).title,
                budget_epochs=fields.get("epochs"),
                tune=choices.tune,
            )
        )
    counts = f"{len(benchmark.train.ids):,} training and {len(benchmark.test.ids):,} test"
    sentence = f"{benchmark.name}: {counts} {noun}; {network}."
    if (holds_out or choices.tune > 1) and "holdout" not in choices.overrides:
        sentence += " A tenth of the training rows is held out."
    if len(benchmark.train.ids) < CIFAR_IMAGES and any(column.published for column in columns):
        sentence += " That is only part of the data behind the published figures."
    return cells, columns, sentence


def _cross_validation(data: Dataset, truth: Dataset, seed: int) -> list[Split]:
    assert data.labels is not None
    rows = np.arange(len(data.ids))
    if data.groups is None:
        order = np.random.default_rng(seed).permutation(rows)
        folds = [np.sort(order[fold::FOLDS]) for fold in range(FOLDS)]
    else:
        folds = split(data.labels, unit_draws(data.groups, seed), FOLDS, 0)
    if not (folds and all(map(len, folds))):
        raise InputError("There are too few rows or groups to cross-validate. Give more data.")
    parts = [(np.setdiff1d(rows, test), test) for test in folds]
    return [Split(truth.take(a), data.labels.take(a), truth.take(b)) for a, b in parts]


def real_world_cells(
    name: str, data: Dataset, truth: Dataset, choices: Choices
) -> tuple[list[Cell], list[Column], str]:
    """Return what `simulated_cells` does, for data that has real candidate sets."""
    if not choices.wants(name):
        return [], [], ""
    identity = f"{name}#{fingerprint(data)}{fingerprint(truth)}"
    cells = [
        Cell(
            row,
            name,
            identity,
            choices.request(row, seed, {}, encoder=choices.encoder),
            partial(_cross_validation, data, truth, seed),
            tune=choices.tune,
        )
        for seed in range(choices.seeds)
        for row in choices.rows
    ]
    return cells, [], f"{name}: {len(data.ids):,} rows, {FOLDS}-fold cross-validation."

"""Every speed ratio, from one run. Use an idle machine.

    python benchmarks/speed.py --out results [--device cuda] [CASE ...]

Rivals take turns, and each figure is the median of its turns.
"""

import os
import tempfile
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import torch
from common import DATA, command, parser_for, report
from PIL import Image
from research_pico import ResearchPiCO, TwoViews
from scipy.stats import ks_2samp
from torch.utils.data import DataLoader

from partiallabel.data.images import Images
from partiallabel.data.simulate import simulate
from partiallabel.data.table import Table
from partiallabel.encoders.backbones import THUMBNAIL_BACKBONE, image_backbone
from partiallabel.encoders.extraction import Extractor
from partiallabel.learners.defaults import default_settings
from partiallabel.learners.registry import requested_learner
from partiallabel.pipeline.preparation import prepare
from partiallabel.reading.matrices import as_labels
from partiallabel.support.devices import choose_device
from partiallabel.support.settings import Request
from partiallabel.training.world import World

PIXELS = np.load(DATA / "cifar10-small" / "train.npz")["x"]


def pixels(count: int) -> np.ndarray:
    return PIXELS[np.arange(count) % len(PIXELS)]


def race(turns: int, **rivals) -> dict[str, float]:
    """Return the median seconds of each rival, after one turn that is not timed."""
    times = {name: [] for name in rivals}
    for _ in range(turns + 1):
        for name, work in rivals.items():
            began = time.perf_counter()
            work()
            if torch.cuda.is_initialized():
                torch.cuda.synchronize()
            times[name].append(time.perf_counter() - began)
    return {name: median(values[1:]) for name, values in times.items()}


def trainer_for(request: Request, rows: int, world: World):
    labels = simulate(as_labels(np.arange(rows) % 10)[0], 0.5)
    _, problem, runtime = prepare(Table.of("image", pixels(rows)), labels, request, world)
    problem = replace(problem, settings=default_settings(request, (5000, 3, 32, 32)))
    return requested_learner(request).training(problem, runtime).trainer({0: np.arange(rows)})[0]


def best_loader(consume, rows: int, trial_rows: int, size: int, world: World) -> DataLoader:
    """Return a loader with the number of workers that gets `consume` through a trial fastest."""

    def loader(count: int, workers: int) -> DataLoader:
        options = {"persistent_workers": workers > 0, "pin_memory": world.device.type == "cuda"}
        return DataLoader(TwoViews(pixels(count)), size, True, num_workers=workers, **options)

    def seconds(workers: int) -> float:
        batches = loader(trial_rows, workers)
        return race(1, trial=lambda: consume(batches))["trial"]

    cores = os.cpu_count()
    workers = min((0, 1, 2) if cores <= 2 else (cores // 2, cores - 2, cores), key=seconds)
    print(f"The baseline is fastest with {workers} workers.", flush=True)
    return loader(rows, workers)


def as_graph(work):
    """On a GPU, the floor must not pay for launching kernels either."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        for _ in range(3):
            work()
    with torch.cuda.graph(graph, stream=stream):
        work()
    return graph.replay


def training(world: World, request: Request, cpu_rows: int) -> tuple[int, dict[str, float]]:
    """Time an epoch past the warm-up: ours, the floor, and the baseline."""
    gpu = world.device.type == "cuda"
    rows = 50_000 if gpu else cpu_rows
    request = replace(request, overrides={"warmup_epochs": 0, **request.overrides})
    trainer = trainer_for(request, rows, world)
    network, schedule = trainer.network, trainer.schedule
    images = trainer.feed.view(0, 0, 0).contiguous(memory_format=torch.channels_last)
    baseline = ResearchPiCO(network, trainer.task.candidates, trainer.method.queue_size)

    def ours():
        trainer.schedule = replace(schedule, epochs=trainer.position.epoch + 1)
        trainer.run()

    def bare():
        network.zero_grad()
        sum(output.sum() for output in network(images)).backward()
        trainer.state.key(images)

    def theirs(batches):
        with torch.backends.cudnn.flags(enabled=True, benchmark=True):
            for batch in batches:
                baseline.step(*batch)

    bare_step = as_graph(bare) if gpu else bare
    rivals = {"ours": ours, "floor": lambda: [bare_step() for _ in range(schedule.steps_per_epoch)]}
    if "compile" in request.overrides:  # Its baseline is that of the network without.
        return rows, race(3, **rivals)
    loader = best_loader(theirs, rows, rows // 8 if gpu else rows, schedule.batch_size, world)
    return rows, race(1 if gpu else 5, **rivals, baseline=lambda: theirs(loader))


def views(world: World) -> tuple[int, dict[str, float]]:
    """Time both views, and print the largest gap between their distributions."""
    rows = 20_000 if world.device.type == "cuda" else 5000
    trainer = trainer_for(Request(method="pico", recipe="paper"), rows, world)
    epochs, steps = iter(range(100)), range(trainer.schedule.steps_per_epoch)
    loader = best_loader(list, rows, rows // 2, trainer.schedule.batch_size, world)

    def ours():
        epoch = next(epochs)
        return ([trainer.feed.view(epoch, step, view) for view in (0, 1)] for step in steps)

    def statistics(batches, view):
        x = torch.cat([batch[view] for batch in batches])
        parts = [x, x.amax(1) - x.amin(1), x.diff(dim=3).abs(), (x - x.mean((1, 2, 3), True)).abs()]
        return np.stack([part.flatten(1).mean(1).cpu() for part in parts], axis=1)

    times = race(3, ours=lambda: sum(1 for _ in ours()), baseline=lambda: sum(1 for _ in loader))
    first, second = list(ours()), list(loader)
    gap = max(ks_2samp(statistics(first, v), statistics(second, v)).statistic.max() for v in (0, 1))
    print(f"Views: the largest Kolmogorov-Smirnov distance among eight statistics is {gap:.3f}.")
    return rows, times


def extraction(world: World, name: str, side: int, count: int) -> tuple[int, dict[str, float]]:
    """Time 32-pixel PNG files at 140 pixels, or 1600 × 1200 JPEG files at 224."""
    from transformers import AutoImageProcessor, AutoModel

    gpu = world.device.type == "cuda"
    count, size = (8 * count, 128) if gpu else (count, 16)
    shape = {"size": {"shortest_edge": side}, "crop_size": {"height": side, "width": side}}
    processor = AutoImageProcessor.from_pretrained(name, **shape)
    model = AutoModel.from_pretrained(name).eval().to(world.device)

    @torch.inference_mode()
    def plain():
        for start in range(0, count, size):
            batch = [Image.open(path).convert("RGB") for path in paths[start : start + size]]
            inputs = processor(images=batch, return_tensors="pt").to(world.device)
            model(**inputs).pooler_output.cpu()

    def ours():
        with (
            tempfile.TemporaryDirectory() as cache,
            patch.dict(os.environ, PARTIALLABEL_CACHE=cache),
        ):
            extractor.images(backbone, images.items)

    with tempfile.TemporaryDirectory() as folder:
        paths = [f"{folder}/{n}.{'png' if side == 140 else 'jpg'}" for n in range(count)]
        for path, values in zip(paths, PIXELS, strict=False):
            image = Image.fromarray(values)
            (image if side == 140 else image.resize((1600, 1200))).save(path, quality=90)
        images = Images(np.array(paths, object))
        backbone = image_backbone(name, images, world.device, side, None if gpu else "int8")
        extractor = Extractor(world=world)
        network = extractor._network(backbone)  # Neither rival is timed while it loads.
        with patch.object(Extractor, "_network", return_value=network):
            return count, race(3, ours=ours, baseline=plain)


def main() -> None:
    resnet = Request(method="pico", recipe="paper")
    small = Request(method="pico", encoder="small-cnn", overrides={"augmentation": 1.0})
    single = replace(small, overrides={**small.overrides, "precision": "float32"})
    cases = {
        "resnet": lambda: training(world, resnet, 256),
        "small": lambda: training(world, small, 2048),
        "small-float32": lambda: training(world, single, 2048),
        "views": lambda: views(world),
        "thumbnails": lambda: extraction(world, options.backbone, 140, 128),
        "photographs": lambda: extraction(world, options.backbone, 224, 32),
    }
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="*", default=[*cases, "start"], help="also: compiled")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--backbone", default=THUMBNAIL_BACKBONE)
    options = parser.parse_args()
    cases["compiled"] = lambda: training(world, replace(resnet, overrides={"compile": True}), 256)
    world, rows = World(choose_device(options.device)), []
    for name in (name for name in options.cases if name != "start"):
        images, times = cases[name]()
        row = {"what": name} | {f"{key} images/s": images / value for key, value in times.items()}
        if "baseline" in times:
            row["speed / baseline"] = times["baseline"] / times["ours"]
        if "floor" in times:
            row["time / floor"] = times["ours"] / times["floor"]
        rows.append(row)
        report(rows, options.out / "speed.json")
    if "start" in options.cases:
        for arguments in (["--help"], ["inspect", DATA / "music" / "votes.csv"]):
            print(f"{arguments[0]}: {median(command(*arguments)[1] for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main()

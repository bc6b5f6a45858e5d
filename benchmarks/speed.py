"""Every speed ratio, from one run. Use an idle machine.

    python benchmarks/speed.py --out results [--device cuda]

Rivals take turns, and each figure is the median of its turns.
"""

import argparse
import os
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np
import torch
from common import DATA, command, report
from PIL import Image
from research_pico import ResearchPiCO, TwoViews
from scipy.stats import ks_2samp
from torch.utils.data import DataLoader

from partiallabel.data.images import Images
from partiallabel.data.matrices import as_labels
from partiallabel.data.simulate import simulate
from partiallabel.encoders.backbones import DEFAULT_IMAGE_BACKBONE, image_backbone
from partiallabel.pipeline.job import Job, Trial
from partiallabel.pipeline.preparation import prepare
from partiallabel.pipeline.settings import Request, scaled
from partiallabel.progress import SILENT
from partiallabel.training.world import World, choose_device

PIXELS = np.load(DATA / "cifar10-small" / "train.npz")["x"]


def race(turns: int, **rivals) -> dict[str, float]:
    """Median seconds of each rival, after one turn that is not timed."""
    times = {name: [] for name in rivals}
    for _ in range(turns + 1):
        for name, work in rivals.items():
            began = time.perf_counter()
            work()
            if torch.cuda.is_available():
                torch.cuda.synchronize()
            times[name].append(time.perf_counter() - began)
    return {name: median(values[1:]) for name, values in times.items()}


def trainer_for(request: Request, rows: int, world: World):
    labels = simulate(as_labels(np.arange(rows) % 10)[0], 0.5)
    method, given = request.split()
    prepared = prepare(Images(PIXELS[:rows]), 10, request, given, world, SILENT)
    training = scaled(given, prepared.architecture.kind, (3, 32, 32), 5000, paper=request.paper)
    job = Job(prepared, labels, request, world)
    return job.trainer(Trial("pico", method, training), np.arange(rows), None, 0, None)[0]


def loaders(trainer) -> dict[int, DataLoader]:
    views, size = TwoViews(PIXELS[: trainer.task.rows]), trainer.schedule.batch_size
    counts = sorted({0, 1, 2, min(os.cpu_count(), 16)})
    return {
        n: DataLoader(views, size, shuffle=True, num_workers=n, persistent_workers=n > 0)
        for n in counts
    }


def training(
    request: Request, rows: int, turns: int, world: World, workers=None
) -> dict[str, float]:
    """Seconds for `rows` images: ours, the floor, and the baseline at its best worker count."""
    trainer = trainer_for(request, rows, world)
    batches, network = trainer.schedule.batches(0), trainer.network
    images = trainer.views(batches[0], 0, 0).contiguous(memory_format=torch.channels_last)
    baseline = ResearchPiCO(network, trainer.task.candidates, trainer.method.queue_size)

    def ours():
        trainer.position.step = 0
        for batch in batches:
            trainer.step(batch)

    def floor():
        for _ in batches:
            network.zero_grad()
            sum(output.sum() for output in network(images)).backward()
            trainer.state.key(images)

    rivals = {
        f"baseline {count}": lambda loader=loader: [baseline.step(*batch) for batch in loader]
        for count, loader in loaders(trainer).items()
        if workers is None or count in workers
    }
    times = race(turns, ours=ours, floor=floor, **rivals)
    return {
        "ours": times["ours"],
        "floor": times["floor"],
        "baseline": min(times[n] for n in rivals),
    }


def views(world: World) -> tuple[dict[str, float], float]:
    """Seconds for both views of 2,560 images, and the largest gap between their distributions."""
    trainer = trainer_for(Request("pico", recipe="paper"), 2560, world)
    batches, theirs = trainer.schedule.batches(0), loaders(trainer)

    def ours():
        return [[trainer.views(batch, 0, view) for view in (0, 1)] for batch in batches]

    rivals = {f"baseline {n}": lambda loader=loader: list(loader) for n, loader in theirs.items()}
    times = race(3, ours=ours, **rivals)

    def statistics(batches, view):
        x = torch.cat([batch[view] for batch in batches]).cpu()
        parts = [x, x.amax(1) - x.amin(1), x.diff(dim=3).abs(), (x - x.mean((1, 2, 3), True)).abs()]
        return np.stack([part.flatten(1).mean(1) for part in parts], axis=1)

    first, second = ours(), list(theirs[0])
    gap = max(ks_2samp(statistics(first, v), statistics(second, v)).statistic.max() for v in (0, 1))
    return {"ours": times["ours"], "baseline": min(times[name] for name in rivals)}, float(gap)


def extraction(world: World, folder: Path, side: int, count: int) -> dict[str, float]:
    """From 32-pixel PNG files at 140 pixels, or from 1600 × 1200 JPEG files at 224."""
    from transformers import AutoImageProcessor, AutoModel

    paths = [str(folder / f"{side}-{n}.{'png' if side == 140 else 'jpg'}") for n in range(count)]
    for path, pixels in zip(paths, PIXELS, strict=False):
        image = Image.fromarray(pixels)
        (image if side == 140 else image.resize((1600, 1200))).save(path, quality=90)
    images = Images(np.array(paths, object))
    precision = "int8" if world.device.type == "cpu" else "float32"
    embed = image_backbone(DEFAULT_IMAGE_BACKBONE, images, world.device, side, precision).embedder(
        world.device
    )
    size = {"size": {"shortest_edge": side}, "crop_size": {"height": side, "width": side}}
    processor = AutoImageProcessor.from_pretrained(DEFAULT_IMAGE_BACKBONE, **size)
    model = AutoModel.from_pretrained(DEFAULT_IMAGE_BACKBONE).eval().to(world.device)

    @torch.inference_mode()
    def plain():
        for start in range(0, count, 16):
            batch = [Image.open(path).convert("RGB") for path in paths[start : start + 16]]
            model(
                **processor(images=batch, return_tensors="pt").to(world.device)
            ).pooler_output.cpu()

    return race(
        3, ours=lambda: ([*map(images.digest, range(count))], embed(images)), baseline=plain
    )


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    world, rows = World(choose_device(options.device)), []

    def add(name: str, images: int, times: dict[str, float]) -> None:
        row = {"what": name} | {f"{key} images/s": images / value for key, value in times.items()}
        row["speed / baseline"] = times["baseline"] / times["ours"]
        rows.append(
            row | ({"time / floor": times["ours"] / times["floor"]} if "floor" in times else {})
        )

    past_warm_up, gpu = {"warmup_epochs": 0}, world.device.type == "cuda"
    count = 4096 if gpu else 256
    request = Request("pico", recipe="paper", overrides=past_warm_up)
    add("ResNet-18 step", count, training(request, count, 2, world, None if gpu else [0]))
    request = Request("pico", "small-cnn", overrides=past_warm_up | {"augmentation": 1.0})
    add("small network", 2048, training(request, 2048, 3, world))
    times, gap = views(world)
    add("two views", 2560, times)
    with tempfile.TemporaryDirectory() as folder:
        add("features of thumbnails", 96, extraction(world, Path(folder), 140, 96))
        add("features of photographs", 32, extraction(world, Path(folder), 224, 32))
    report(rows, options.out / "speed.json")
    print(f"Views: the largest Kolmogorov-Smirnov distance among eight statistics is {gap:.3f}.")
    for arguments in (["--help"], ["inspect", DATA / "music" / "votes.csv"]):
        print(f"{arguments[0]}: {median(command(*arguments)[1] for _ in range(5)):.2f} s")


if __name__ == "__main__":
    main()

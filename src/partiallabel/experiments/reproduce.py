"""Running an experiment's cells, and writing its table and figures."""

import re
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from datetime import timedelta
from functools import partial
from pathlib import Path

import numpy as np

from partiallabel.errors import InputError, listing
from partiallabel.experiments import datasets, plan
from partiallabel.experiments.cells import Cell
from partiallabel.experiments.recipes import BUDGETS, EXPERIMENTS, SET_KINDS, Column
from partiallabel.experiments.tables import write_table
from partiallabel.experiments.watching import Watcher
from partiallabel.pipeline.budget import estimate_seconds
from partiallabel.reading.options import Reading
from partiallabel.reading.taxonomies import with_taxonomy
from partiallabel.support.files import replacing
from partiallabel.support.progress import Progress
from partiallabel.training.world import World


def _estimate(cells: list[Cell], world: World) -> timedelta:
    """Return the time that the cells will take. Each method is timed once on each data set."""
    kinds: dict[tuple[str, str], float] = {}
    total = 0.0
    for cell in cells:
        kind = (cell.request.method, re.sub(r" (q|noise)=\S+", "", cell.column))
        if kind not in kinds:
            splits = cell.splits()
            examples, labels = splits[0].train.examples, splits[0].candidates
            kinds[kind] = estimate_seconds(examples, labels, cell.request, world) * len(splits)
        total += kinds[kind] * cell.tries
    return timedelta(seconds=round(total))


def _planned(
    name: str,
    paths: Sequence[Path],
    reading: Reading,
    truth: Path | None,
    choices: plan.Choices,
    world: World,
    progress: Progress,
) -> list[tuple[list[Cell], list[Column], str]]:
    """Read the data sets, and return the cells, the columns and the caption of each."""
    if reading.tags:
        raise InputError("reproduce compares methods for one class a row. Leave out --tags.")
    notes: list[str] = []
    reading = with_taxonomy(reading, notes)
    if name == "real-world":
        if choices.changes_sets:
            raise InputError(
                "real-world uses the data's own candidate sets. Leave out --q, --sets, --noise and "
                "--imbalance, or simulate sets with the experiment table1."
            )
        pairs = datasets.read_real_sets(paths, reading, truth)
        for note in (*notes, *(note for data, _ in pairs.values() for note in data.notes)):
            progress.say(note)
        return [plan.real_world_cells(title, *pair, choices) for title, pair in pairs.items()]
    if truth and reading.labels:
        raise InputError(f"{name} simulates its sets, so it takes --truth or --labels, not both.")
    benchmarks = datasets.read_benchmarks(paths, replace(reading, labels=truth or reading.labels))
    notes += [note for b in benchmarks for note in (*b.train.notes, *b.test.notes)]
    for note in dict.fromkeys(notes):
        progress.say(note)
    return [plan.simulated_cells(name, b, choices, world, progress) for b in benchmarks]


def reproduce(
    name: str,
    paths: Sequence[Path],
    out: Path,
    choices: plan.Choices,
    world: World,
    progress: Progress,
    *,
    reading: Reading,
    watcher: Watcher,
    truth: Path | None = None,
    estimate_only: bool = False,
) -> str:
    """Run the cells of the experiment `name` that `out` lacks, and return its table as Markdown."""
    for value, names, what in (
        (name, list(EXPERIMENTS), "experiment"),
        (choices.budget, list(BUDGETS), "budget"),
        *((kind, list(SET_KINDS), "kind of sets") for kind in choices.sets),
    ):
        if value not in names:
            raise InputError(f"There is no {what} {value!r}. Use one of {listing(names, 12)}.")
    if out.is_file() or (out.is_dir() and any(out.iterdir()) and not (out / "cells").is_dir()):
        raise InputError(
            f"{out} holds other files. Give --out a new folder, or one that `reproduce` wrote."
        )
    choices = replace(choices, rows=choices.rows or EXPERIMENTS[name].rows)
    for row in choices.rows:
        choices.request(row, 0, {})  # A wrong name fails now, not after the features.
    parts = _planned(name, paths, reading, truth, choices, world, progress)
    cells = sorted((cell for part in parts for cell in part[0]), key=lambda cell: cell.request.seed)
    if not cells:
        if any(part[1] for part in parts):
            raise InputError(f"{listing(choices.rows)} cannot run under --budget {choices.budget}.")
        titles = listing((column.title for column in EXPERIMENTS[name].columns), 9)
        raise InputError(f"--data and --only match none of the columns of {name}: {titles}.")
    waiting = list({cell.path(out): cell for cell in cells if cell.result(out) is None}.values())
    if outdated := sum(cell.outdated(out) for cell in waiting):
        progress.say(f"{outdated} finished cells run again, since their code has changed.")
    progress.say(f"{len(waiting)} cells to run, in about {_estimate(waiting, world)}.")
    if estimate_only:
        return ""
    columns = [column for part in parts for column in part[1]]
    protocol = [part[2] for part in parts if part[2]]
    write = partial(write_table, name, cells, columns, protocol, choices, out)
    for cell in waiting:
        with closing(watcher):
            has_run = cell.run(out, world, progress, write, watcher.after_epoch)
        if has_run and (result := cell.result(out)):
            progress.say(
                f"{cell.column}, {cell.row}, seed {cell.request.seed}: {result['accuracy']:.2%}"
            )
            write()
    for cell in cells:
        watcher.catch_up(cell)
    if name == "embeddings":
        _draw_figures([cell for cell in cells if cell.embed and cell.result(out)], out)
    return write()


def _draw_figures(cells: list[Cell], out: Path) -> None:
    """Draw the paper's figures: a t-SNE of the learnt features, and the curves of the theory."""
    from matplotlib.figure import Figure
    from sklearn.manifold import TSNE

    def save(figure: Figure, name: str) -> None:
        with replacing(out / name) as temporary:
            figure.savefig(temporary, format="png", dpi=100)

    if not cells:
        return
    figure = Figure((4 * len(cells) + 1.2, 4.2), layout="constrained")
    for axes, cell in zip(figure.subplots(1, len(cells), squeeze=False)[0], cells, strict=True):
        with np.load(cell.path(out).with_suffix(".npz")) as stored:
            vectors, classes = stored["vectors"].astype(np.float32), stored["classes"]
        places = TSNE(perplexity=min(30, len(vectors) / 4), random_state=0).fit_transform(vectors)
        for name in np.unique(classes):
            axes.scatter(*places[classes == name].T, s=5, label=name, linewidths=0)
        accuracy = (cell.result(out) or {})["accuracy"]
        axes.set(title=f"{cell.row}: {accuracy:.1%} test accuracy", xticks=[], yticks=[])
    figure.legend(*axes.get_legend_handles_labels(), loc="outside right center", markerscale=3)
    save(figure, "embeddings.png")

    pico_first = sorted(cells, key=lambda cell: cell.row != "pico")
    histories = [(cell.result(out) or {})["history"] for cell in pico_first]
    if history := next((rows for rows in histories if rows and "r1" in rows[0]), None):
        panels = (("r1", "r2"), ("alignment", "uniformity"), ("mean_largest_target",))
        figure = Figure((12, 3.2), layout="constrained")
        for axes, names in zip(figure.subplots(1, 3), panels, strict=True):
            for name in names:
                label = name.replace("_", " ").capitalize()
                axes.plot(
                    [row["epoch"] for row in history], [row[name] for row in history], label=label
                )
            axes.set_xlabel("epoch")
            axes.legend(frameon=False)
        save(figure, "theory.png")

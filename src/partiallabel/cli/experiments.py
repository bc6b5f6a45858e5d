"""The `demo` and `reproduce` commands."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from partiallabel.cli import flags
from partiallabel.cli.console import Console, show
from partiallabel.errors import InputError
from partiallabel.reading.options import Reading
from partiallabel.support.install import require_backbones

_EXPERIMENTS = (
    "table1, table2, claim, fine-grained, noisy, instance-dependent, long-tailed, embeddings or "
    "real-world."
)
_SETS = "uniform, instance-dependent, within-group or mostly-coarse. Repeatable."
_Q = "The chance that each wrong label joins a set. Repeatable."


def demo(
    out: Annotated[Path, Option(metavar="RUN", help="A new folder for the run.")] = Path(
        "demo-run"
    ),
) -> None:
    """Resolve ambiguous labels of handwritten digits. Needs no download."""
    from partiallabel.experiments.demo import demo as run_demo
    from partiallabel.training.world import World

    show(run_demo(out, World("cpu"), Console()))


def _rows(methods: list[str]) -> dict[str, tuple[str, dict[str, Any]]]:
    """Return each row of `--methods`, with its method's name and its own settings."""
    rows = {}
    for text in methods:
        for row in filter(None, map(str.strip, re.split(r",(?![^(]*\))", text))):
            if not (parts := re.fullmatch(r"([^()]+)(?:\(([^()]*)\))?", row)):
                raise InputError(f'Cannot read {row!r}. Write --methods "cc,pico(queue_size=0)".')
            pairs = [pair for pair in (parts[2] or "").split(",") if pair.strip()]
            if not all("=" in pair for pair in pairs):
                raise InputError(f"{row!r} has a setting without a value. Write KEY=VALUE.")
            rows[row] = parts[1].strip(), flags.parse_overrides(pairs)
    return rows


@flags.with_reading
def reproduce(
    experiment: Annotated[str, Argument(metavar="EXPERIMENT", help=_EXPERIMENTS)],
    data: Annotated[list[Path], flags.text("A data set, or a folder of them. Repeatable.", "PATH")],
    out: Annotated[Path, flags.text("Where results go. Finished cells there are kept.", "DIR")],
    reading: Reading,
    budget: Annotated[
        str, Option(help="pretrained, fine-tune, cpu, cpu-full or paper.")
    ] = "pretrained",
    methods: Annotated[
        list[str] | None, flags.text("The rows, such as 'cc,pico(queue_size=0)'.", "A,B")
    ] = None,
    seeds: Annotated[int, Option(min=1, help="How many seeds.")] = 3,
    only: Annotated[
        list[str] | None, flags.text("Only columns with these words, such as 'q=0.5'.", "WORDS")
    ] = None,
    encoder: Annotated[str, Option(help="Takes the place of the budget's encoder.")] = "auto",
    epochs: Annotated[int | None, Option(help="Takes the place of the budget's epochs.")] = None,
    overrides: flags.Overrides = None,
    device: flags.Device = "auto",
    estimate: Annotated[bool, flags.switch("--estimate", "Stop after the time estimate.")] = False,
    truth: Annotated[Path | None, flags.text("True labels, joined by id.", "FILE")] = None,
    q: Annotated[list[float] | None, Option(min=0, max=1, help=_Q)] = None,
    sets: Annotated[list[str] | None, flags.text(_SETS, "KIND")] = None,
    noise: Annotated[
        float | None, Option(min=0, max=1, help="The chance that a set lacks the truth.")
    ] = None,
    imbalance: Annotated[
        float | None, Option(min=1, help="The largest class's size over the smallest's.")
    ] = None,
    tune: Annotated[int, Option(min=1, metavar="N", help="Tries of settings for each method.")] = 1,
    tensorboard: Annotated[
        bool, flags.switch("--tensorboard", "Write training curves to DIR/tensorboard.")
    ] = False,
    callback: Annotated[
        str | None, flags.text("A function that gets each epoch's figures.", "MODULE:FUNCTION")
    ] = None,
) -> None:
    """Compare methods on any data with true labels, or run one of the papers' experiments."""
    require_backbones("The command `reproduce`")
    from partiallabel.experiments.plan import Choices
    from partiallabel.experiments.reproduce import reproduce as run_experiment
    from partiallabel.experiments.watching import Watcher
    from partiallabel.training.world import World

    rows = _rows(methods or [])
    choices = Choices(
        budget=budget,
        rows=list(rows),
        seeds=seeds,
        only=only or (),
        encoder=encoder,
        epochs=epochs,
        overrides=flags.parse_overrides(overrides),
        spelt=rows,
        q=q or (),
        sets=sets or (),
        noise=noise,
        imbalance=imbalance,
        tune=tune,
    )
    show(
        run_experiment(
            experiment,
            data,
            out,
            choices,
            World(device),
            Console(),
            reading=reading,
            watcher=Watcher(out, tensorboard=tensorboard, callback=callback),
            truth=truth,
            estimate_only=estimate,
        )
    )

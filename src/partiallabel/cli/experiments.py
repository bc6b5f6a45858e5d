"""The `demo` and `reproduce` commands."""

import re
from pathlib import Path
from typing import Annotated, Any

from typer import Argument

from partiallabel.cli import flags, help
from partiallabel.cli.console import Console, show
from partiallabel.errors import InputError
from partiallabel.reading.options import Reading
from partiallabel.support.install import require_backbones

_TUTORIALS = (
    "Train nothing, and write the input files of this tutorial: crowd-votes, language-models, "
    "coarse-photos or new-method."
)
_DEMO_OUT = "A new folder for the files. The default is demo-run, or the name of the tutorial."


def demo(
    name: Annotated[str | None, Argument(metavar="TUTORIAL", help=_TUTORIALS)] = None,
    out: Annotated[Path | None, flags.option(_DEMO_OUT, "DIR")] = None,
) -> None:
    """Try the tool on handwritten digits, without any download."""
    if name is not None:
        from partiallabel.experiments.samples import write_sample

        show(write_sample(name, out or Path(name)))
        return
    from partiallabel.experiments.demo import demo as run_demo
    from partiallabel.training.world import World

    show(run_demo(out or Path("demo-run"), World("cpu"), Console()))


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
    experiment: Annotated[
        str,
        Argument(
            metavar="EXPERIMENT",
            help="`claim` compares PiCO with other methods and with training on true labels. "
            "`table1` and `table2` are the PiCO paper's baselines and ablations. "
            "`fine-grained`, `noisy`, `instance-dependent` and `long-tailed` simulate harder "
            "candidate sets. `embeddings` plots the learnt features, and `real-world` uses "
            "the data's own sets.",
        ),
    ],
    data: Annotated[
        list[Path],
        flags.option("A data set with true labels, or a folder of data sets. Repeatable.", "PATH"),
    ],
    out: Annotated[
        Path,
        flags.option(
            "The folder for the results. Results that it already holds are not computed again.",
            "DIR",
        ),
    ],
    reading: Reading,
    budget: Annotated[
        str,
        flags.option(
            "The encoder and epochs that every method gets. `pretrained` trains a small network "
            "on frozen features, and `fine-tune` trains half of a pretrained ResNet-18. `cpu` and "
            "`cpu-full` train a small CNN on 5,000 images or on all. `paper` trains a ResNet-18 "
            "for 800 epochs.",
            "NAME",
            help.TRAINING,
        ),
    ] = "pretrained",
    methods: Annotated[
        list[str] | None,
        flags.option(
            "The methods to compare, each with any settings in brackets, such as "
            "'cc,pico(queue_size=0)'. By default, those of the experiment.",
            "A,B",
        ),
    ] = None,
    seeds: Annotated[
        int,
        flags.option(
            "How many times to repeat each method, with different random seeds.", "N", min=1
        ),
    ] = 3,
    only: Annotated[
        list[str] | None,
        flags.option(
            "Compute only the table's columns whose heading has these words, such as 'q=0.5'. "
            "Repeatable.",
            "WORDS",
        ),
    ] = None,
    encoder: Annotated[
        str,
        flags.option(
            "Use this encoder instead of the one that --budget sets.", "NAME", help.TRAINING
        ),
    ] = "auto",
    epochs: Annotated[
        int | None,
        flags.option(
            "Train for this many epochs instead of the number that --budget sets.",
            "N",
            help.TRAINING,
        ),
    ] = None,
    overrides: flags.Overrides = None,
    device: flags.TrainingDevice = "auto",
    estimate: Annotated[
        bool, flags.switch("--estimate", "Print how long the experiment would take, and stop.")
    ] = False,
    truth: Annotated[
        Path | None,
        flags.option("A file of true labels, as id,label, if the data does not hold them.", "FILE"),
    ] = None,
    q: Annotated[
        list[float] | None,
        flags.option(
            "The probability that each wrong class joins a row's set. Repeat the flag for a "
            "column of results each.",
            "P",
            help.SETS,
            min=0,
            max=1,
        ),
    ] = None,
    sets: Annotated[
        list[str] | None,
        flags.option(
            "Which wrong classes join a set: uniform (any), instance-dependent (those that a "
            "classifier finds likely), within-group (those of the same --taxonomy group) or "
            "mostly-coarse (the whole group, for nine rows in ten). Repeatable.",
            "KIND",
            help.SETS,
        ),
    ] = None,
    noise: Annotated[
        float | None,
        flags.option(
            "The share of sets in which a wrong class replaces the true one.",
            "P",
            help.SETS,
            min=0,
            max=1,
        ),
    ] = None,
    imbalance: Annotated[
        float | None,
        flags.option(
            "Leave out training rows until the largest class is RATIO times as large as the "
            "smallest.",
            "RATIO",
            help.SETS,
            min=1,
        ),
    ] = None,
    tune: Annotated[
        int,
        flags.option(
            "Give each method a random search with N tries, over its learning rate, weight decay "
            "and batch size. The first try has the defaults.",
            "N",
            help.TRAINING,
            min=1,
        ),
    ] = 1,
    tensorboard: Annotated[
        bool,
        flags.switch("--tensorboard", "Write training curves to DIR/tensorboard.", help.CURVES),
    ] = False,
    callback: Annotated[
        str | None,
        flags.option(
            "A function to call after each epoch, with a dict of that epoch's loss and other "
            "figures.",
            "MODULE:FUNCTION",
            help.CURVES,
        ),
    ] = None,
) -> None:
    """Compare training methods, or repeat a published experiment.

    The command makes candidate sets from the true labels, trains each method on those sets, and
    writes a table of test accuracies as Markdown, LaTeX and CSV.
    """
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

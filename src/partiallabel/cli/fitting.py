"""The `fit` command."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from partiallabel.cli import flags
from partiallabel.cli.console import Console, say, show
from partiallabel.errors import InputError
from partiallabel.reading.options import Reading
from partiallabel.support.commands import naming

if TYPE_CHECKING:
    from partiallabel.runs.record import Record

_METHODS = (
    "auto, pico, pico+, em, proden, lws, cc, mse, exp, uniform, random, majority, supervised, "
    "crdpll, papi, alim, records, knn, kernel, trees, mixture, or module:object."
)
_ENCODERS = "auto, mlp, small-cnn, resnet18-cifar, a transformers or timm name, or module:object."

NewRun = Annotated[Path, flags.text("A new folder for the run.", "RUN")]
Gold = Annotated[
    Path | None, flags.text("id,label of random rows that a person checked, to measure by.", "FILE")
]
Order = Annotated[
    str | None, flags.text("The classes are a scale: all of them, from lowest to highest.", "A,B,C")
]
Corrections = Annotated[
    list[Path] | None, flags.text("id,label decisions to keep. Repeatable.", "FILE")
]


@flags.with_reading
def fit(
    data: flags.Data,
    reading: Reading,
    out: NewRun,
    method: Annotated[str, Option(help=_METHODS)] = "auto",
    encoder: Annotated[str, Option(help=_ENCODERS)] = "auto",
    epochs: Annotated[int | None, Option(help="By default, scaled to the data.")] = None,
    seed: flags.Seed = 0,
    device: flags.Device = "auto",
    recipe: Annotated[str | None, flags.text("'paper' takes the paper's constants.")] = None,
    overrides: flags.Overrides = None,
    fine_tune: Annotated[
        bool, flags.switch("--fine-tune", "Train the image backbone too.")
    ] = False,
    balance: Annotated[bool, flags.switch("--balance", "Give rare classes equal weight.")] = False,
    time_budget: Annotated[float | None, flags.text("Training time to aim for.", "MINUTES")] = None,
    corrections: Corrections = None,
    skip_unreadable: flags.Skip = False,
    resume: Annotated[bool, flags.switch("--resume", "Go on with RUN, or start it.")] = False,
    gold: Gold = None,
    order: Order = None,
    start_from: Annotated[
        Path | None,
        Option(
            "--from",
            metavar="RUN",
            help="Continue from a run: reuse its corrections, reading flags and networks.",
        ),
    ] = None,
    describe: Annotated[
        Path | None, flags.text("class,description: words for classes with poor names.", "FILE")
    ] = None,
) -> None:
    """Train a classifier and resolve the labels."""
    from partiallabel.data.dataset import readable
    from partiallabel.data.scales import with_order
    from partiallabel.data.tallies import describe_labels
    from partiallabel.reading.corrections import with_corrections
    from partiallabel.reading.descriptions import read_descriptions
    from partiallabel.reading.gold import gold_in, gold_sheet
    from partiallabel.reading.reader import read_dataset
    from partiallabel.runs.folder import check_out
    from partiallabel.runs.following import check_in_place
    from partiallabel.runs.reading import continued, source_of

    # Before torch is imported, so that a fault in the input is named at once.
    old = None
    if os.environ.get("RANK", "0") == "0":
        old = check_out(out, resume=resume)
    added: list[str] = []
    if start_from:
        reading, added = continued(reading, start_from)
    taken = [f"The flags {', '.join(added)} are those of {start_from}."] if added else []
    try:
        # A run is compared with its data as that was read when it was fitted.
        schema = old.model.schema if old and old.outdated and old.model else None
        dataset = read_dataset(data, reading, schema=schema)
    except InputError as error:
        remedy = ["If they no longer hold, give its corrections.csv in place of --from."] * len(
            taken
        )
        raise InputError(" ".join([str(error), *taken, *remedy])) from error
    dataset.notes += taken
    assert dataset.labels is not None
    check_in_place(dataset, [*(corrections or ()), gold])
    dataset.labels = with_corrections(
        dataset.labels, corrections or (), dataset.notes, reading.missing
    )
    if gold:
        found = gold_in(gold_sheet(gold), dataset.labels, dataset.notes, reading)
        dataset.labels, dataset.gold = found
    described = read_descriptions(describe, dataset.labels.classes, reading) if describe else {}

    from partiallabel.runs.continuing import EarlierRun
    from partiallabel.runs.fitting import fit_run
    from partiallabel.support.devices import choose_device
    from partiallabel.support.progress import SILENT
    from partiallabel.support.settings import Request
    from partiallabel.training.world import joined

    request = Request(
        method=method,
        encoder=encoder,
        epochs=epochs,
        seed=seed,
        recipe=recipe,
        fine_tune=fine_tune,
        balance=balance,
        time_budget=time_budget,
        overrides=flags.parse_overrides(overrides),
        descriptions=described,
    )
    earlier = None
    if start_from:
        earlier = EarlierRun(start_from, encoder if request.own_encoder else None, dataset)
        dataset.labels = earlier.corrected(dataset.labels, dataset.gold, dataset.notes)
        if earlier.record.request and not describe:
            request = replace(request, descriptions=earlier.record.request.descriptions)
    if order:
        dataset.labels = with_order(dataset.labels, order)
    elif earlier:
        dataset.labels = earlier.ordered(dataset.labels)
    with joined(choose_device(device)) as world:
        progress = Console() if world.leads else SILENT
        usable = readable(dataset, skip=skip_unreadable, progress=progress)
        for note in [*dataset.notes, describe_labels(dataset.labels)]:
            progress.say(note)
        try:
            record = fit_run(
                dataset,
                request,
                out,
                world,
                source=source_of(data, reading, out, gold, *corrections or ()),
                usable=usable,
                earlier=earlier,
                resume=resume,
                progress=progress,
            )
        except (KeyboardInterrupt, SystemExit):
            progress.say(
                "Stopped, and progress is saved. To go on, repeat the command with --resume."
            )
            raise
    if record:
        show_outcome(record, out)


def show_outcome(record: "Record", out: Path) -> None:
    from partiallabel.review.repeating import repeat_command
    from partiallabel.runs.folder import OFFERED_GOLD
    from partiallabel.runs.run import RunFolder

    for caution in record.later_cautions():
        say(f"Warning: {naming(out, caution)}")
    for sentence in record.summary:
        show(naming(out, sentence))
    if not record.measured and (offered := out / OFFERED_GOLD).exists():
        run = RunFolder(out)
        show(
            "The export has golden answers. If their tasks were not picked for being easy, measure "
            f"the accuracy with `{repeat_command(run, run.resolution(), '--gold', offered)}`."
        )
    show(f"The labels are in {out / 'labels.csv'}, and the report is {out / 'report.html'}.")

"""The commands that make a run: `fit` and `resolve`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from partiallabel.cli import flags
from partiallabel.cli.console import Console, say, show
from partiallabel.data.knowledge import Knowledge
from partiallabel.reading.options import Reading
from partiallabel.support.commands import naming

if TYPE_CHECKING:
    from partiallabel.runs.record import Record

_METHODS = (
    "auto, pico, pico+, em, proden, lws, cc, mse, exp, uniform, random, majority, supervised, "
    "crdpll, papi, alim, records, knn, kernel, trees, mixture, or module:object."
)
_ENCODERS = "auto, mlp, small-cnn, resnet18-cifar, a transformers or timm name, or module:object."
_MODELS = (
    "auto, which averages several models, or one of majority, dawid-skene, mace, difficulty, "
    "hierarchical, subtypes, ordinal, partial and rules."
)

NewRun = Annotated[Path, flags.text("A new folder for the run.", "RUN")]


@flags.with_reading
@flags.with_knowledge
def fit(
    data: flags.Data,
    reading: Reading,
    knowledge: Knowledge,
    out: NewRun,
    method: Annotated[str, Option(help=_METHODS)] = "auto",
    encoder: Annotated[str, Option(help=_ENCODERS)] = "auto",
    epochs: Annotated[int | None, Option(help="By default, scaled to the data.")] = None,
    seed: flags.Seed = 0,
    device: flags.Device = "auto",
    recipe: Annotated[str | None, flags.text("'paper' takes the paper's constants.")] = None,
    overrides: flags.Overrides = None,
    fine_tune: Annotated[
        bool,
        flags.switch(
            "--fine-tune", "Tune the image or text backbone too, and keep that if it helps."
        ),
    ] = False,
    balance: Annotated[bool, flags.switch("--balance", "Give rare classes equal weight.")] = False,
    time_budget: Annotated[float | None, flags.text("Training time to aim for.", "MINUTES")] = None,
    skip_unreadable: flags.Skip = False,
    resume: Annotated[bool, flags.switch("--resume", "Go on with RUN, or start it.")] = False,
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
    from partiallabel.data.tallies import describe_labels
    from partiallabel.runs.assembling import assemble
    from partiallabel.runs.continuing import EarlierRun, check_in_place
    from partiallabel.runs.folder import check_out
    from partiallabel.runs.reading import read_for_fit, source_of
    from partiallabel.support.progress import SILENT
    from partiallabel.support.settings import Request

    resumed = check_out(out, resume=resume) if os.environ.get("RANK", "0") == "0" else None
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
    )
    dataset, reading = read_for_fit(data, reading, resumed, start_from)
    decision_files = [knowledge.gold, *knowledge.corrections]
    check_in_place(dataset, decision_files)
    earlier = None
    if start_from:
        earlier = EarlierRun(start_from, encoder if request.own_encoder else None, dataset)
    dataset = assemble(dataset, replace(knowledge, descriptions=describe), reading, earlier)
    request = replace(request, descriptions=dataset.knowledge.descriptions)

    # These imports are slow, so they wait until any fault in the input has been named.
    from partiallabel.runs.fitting import fit_run
    from partiallabel.training.world import joined

    with joined(device) as world:
        progress = Console() if world.leads else SILENT
        usable = readable(dataset, skip=skip_unreadable, progress=progress)
        assert dataset.labels is not None
        for note in [*dataset.notes, describe_labels(dataset.labels)]:
            progress.say(note)
        try:
            record = fit_run(
                dataset,
                request,
                out,
                world,
                source=source_of(data, reading, out, *decision_files, knowledge.prices),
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
        _show_outcome(record, out)


@flags.with_reading
@flags.with_knowledge
def resolve(
    files: Annotated[list[Path], Argument(metavar="LABELS...", help="Label files, pooled by id.")],
    reading: Reading,
    knowledge: Knowledge,
    out: NewRun,
    probabilities: Annotated[
        Path | None,
        flags.text("id and a column per class, from a model not trained on those rows.", "FILE"),
    ] = None,
    model: Annotated[str, Option(help=_MODELS, metavar="NAME")] = "auto",
) -> None:
    """Resolve labels from votes alone, without training a classifier."""
    from partiallabel.data.tallies import describe_labels
    from partiallabel.reading.reader import read_label_files
    from partiallabel.runs.assembling import assemble
    from partiallabel.runs.folder import check_out
    from partiallabel.runs.reading import source_of
    from partiallabel.runs.resolving import resolved_run

    check_out(out, resume=False)
    votes = read_label_files(files, reading)
    dataset = assemble(votes, replace(knowledge, probabilities=probabilities), reading)
    pooled = replace(reading, labels=(*files, *reading.label_files))
    others = probabilities, knowledge.gold, *knowledge.corrections, knowledge.prices
    source = source_of(files[0], pooled, out, *others)
    run = resolved_run(dataset, model, source)
    assert dataset.labels is not None
    for note in [*dataset.notes, describe_labels(dataset.labels)]:
        say(note)
    run.save(out)
    _show_outcome(run.record, out)


def _show_outcome(record: "Record", out: Path) -> None:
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

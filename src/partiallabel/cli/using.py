"""Commands that use a finished run: `predict`, `next` and `export`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from partiallabel.cli import flags
from partiallabel.cli.console import Console, say, show
from partiallabel.errors import InputError, counted, listing

if TYPE_CHECKING:
    from partiallabel.analysis.predictions import Predictions
    from partiallabel.export.outputs import Output
    from partiallabel.pipeline.model import Model
    from partiallabel.runs.run import RunFolder

Force = Annotated[bool, flags.switch("--force", "Replace a file that this command did not write.")]
Moved = Annotated[Path | None, flags.text("The run's data, if it has moved.", "PATH")]
MinConfidence = Annotated[
    float, Option(min=0, max=1, help="Below this, answer with a group, or not at all.")
]
Coverage = Annotated[
    float | None, flags.text("Also give a set of classes that holds the truth this often.", "P")
]


def _output(command: str, out: Path, run: "RunFolder", data: Path | None, force: bool) -> "Output":
    from partiallabel.export.outputs import Output
    from partiallabel.runs.reading import source_files

    read = source_files(run.record.data, run.folder) if run.record.data else []
    return Output(command, out, [data, *read], force=force)


def predictions_for(
    model: "Model", dataset: Any, device: str, skip: bool, coverage: float | None
) -> tuple[Any, "Predictions"]:
    """The rows of `dataset` that can be read, and their predictions."""
    from partiallabel.analysis.predictions import Predictions
    from partiallabel.data.dataset import readable
    from partiallabel.support.devices import check_device

    progress = Console()
    usable = readable(dataset, skip=skip, progress=progress)
    for note in dataset.notes:
        say(note)
    dataset = dataset if usable.all() else dataset.take(usable.nonzero()[0])
    check_device(device)
    inputs = model.inputs(dataset.examples, device, progress)
    found = Predictions(model, inputs, coverage)
    for remark in found.remarks():
        say(remark)
    return dataset, found


def predict(
    run: flags.Run,
    data: flags.Data,
    out: Annotated[Path, flags.text("The CSV file to write.", "FILE")],
    min_confidence: MinConfidence = 0.0,
    skip_unreadable: flags.Skip = False,
    encoder: flags.OwnEncoder = None,
    device: flags.Device = "auto",
    coverage: Coverage = None,
    force: Force = False,
) -> None:
    """Label new examples."""
    from partiallabel.runs.frames import with_unreadable, write_frame
    from partiallabel.runs.reading import read_like
    from partiallabel.runs.run import RunFolder

    opened = RunFolder(run)
    output = _output("predict", out, opened, data, force)
    model = opened.model(encoder)
    whole = read_like(opened.record, data)
    dataset, found = predictions_for(model, whole, device, skip_unreadable, coverage)
    rows = found.rows(dataset.ids, min_confidence)
    for warning in found.warnings():
        say(f"Warning: {warning}")
    rows = rows if dataset is whole else with_unreadable(rows, whole.ids)
    verb = "Replaced" if out.exists() else "Wrote"
    with output.writing() as path:
        write_frame(path, rows)
    empty = int((rows["label"] == "").sum())
    unsure = f" {empty:,} have no label." if empty else ""
    show(f"{verb} {out} with {len(rows):,} predictions.{unsure}")


def next_rows(
    run: flags.Run,
    budget: Annotated[int, Option(min=1, max=10**7, metavar="N", help="How many votes to buy.")],
    out: Annotated[Path, flags.text("A CSV file, or Label Studio tasks if it ends .json.", "FILE")],
    unlabelled: Annotated[
        bool, Option("--unlabelled", help="Pick unlabelled rows for a first label.")
    ] = False,
    data: Moved = None,
    encoder: flags.OwnEncoder = None,
    force: Force = False,
) -> None:
    """List the rows where more votes help most."""
    from partiallabel.export.next_rows import rows_for_first_labels, rows_for_more_votes
    from partiallabel.runs.frames import write_frame
    from partiallabel.runs.run import RunFolder

    opened = RunFolder(run)
    output = _output("next", out, opened, data, force)
    if unlabelled:
        rows = rows_for_first_labels(opened, budget, data, encoder, Console())
    else:
        rows = rows_for_more_votes(opened, budget)
    asked = (
        f"{counted(rows['votes'].sum(), 'vote', 'votes')} on {counted(len(rows), 'row', 'rows')}"
    )
    if out.suffix.lower() == ".json":
        from partiallabel.export.label_studio import write_tasks

        show(f"{write_tasks(opened, rows, output, data)} It asks for {asked}.")
    else:
        with output.writing() as path:
            write_frame(path, rows)
        show(f"Wrote {out}. It asks for {asked}.")


def export(
    run: flags.Run,
    to: Annotated[str, flags.text("onnx or label-studio.", "FORMAT")],
    out: Annotated[Path, flags.text("The file to write.", "FILE")],
    data: Moved = None,
    encoder: flags.OwnEncoder = None,
    force: Force = False,
    with_rows: Annotated[
        bool, flags.switch("--with-rows", "Export a model that holds training rows.")
    ] = False,
    with_values: Annotated[
        bool, flags.switch("--with-values", "List the values of categories, not their hashes.")
    ] = False,
) -> None:
    """Write the model as ONNX, or the rows as Label Studio tasks."""
    from partiallabel.export.onnx import FORMATS, Shown
    from partiallabel.runs.run import RunFolder

    if to not in FORMATS:
        raise InputError(f"--to {to!r} is not known. Use {listing(FORMATS)}.")
    opened = RunFolder(run)
    output = _output("export", out, opened, data, force)
    show(FORMATS[to](opened, output, encoder, data, Shown(with_rows, with_values)))

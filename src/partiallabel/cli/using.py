"""The commands that use a finished run: `predict`, `next`, `export`, `serve` and `evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from partiallabel.cli import flags
from partiallabel.cli.console import Console, say, show
from partiallabel.errors import InputError, counted, listing

if TYPE_CHECKING:
    from partiallabel.analysis.predictions import Predictions
    from partiallabel.export.outputs import Output
    from partiallabel.pipeline.model import Model
    from partiallabel.runs.run import RunFolder

_FORMATS = ("onnx", "label-studio", "probabilities", "expected-votes")
_SCORED = "Examples to predict. Without them, the run's resolved labels are scored."
_EXPORT_DATA = "The run's data, if it has moved. With --int8, examples to measure the agreement on."

Force = Annotated[bool, flags.switch("--force", "Replace a file that this command did not write.")]
Moved = Annotated[Path | None, flags.text("The run's data, if it has moved.", "PATH")]
MinConfidence = Annotated[
    float, Option(min=0, max=1, help="Below this, answer with a group, or not at all.")
]
Coverage = Annotated[
    float | None, flags.text("Also give a set of classes that holds the truth this often.", "P")
]
Threshold = Annotated[
    float | None, flags.text("For tags, the probability from which a tag is given.", "P")
]


def _open(
    command: str, folder: Path, out: Path, data: Path | None, force: bool
) -> tuple["RunFolder", "Output"]:
    """Open a run, and an output that replaces neither `data` nor any file that the run read."""
    from partiallabel.export.outputs import Output
    from partiallabel.runs.reading import source_files
    from partiallabel.runs.run import RunFolder

    run = RunFolder(folder)
    inputs = source_files(run.record.data, folder) if run.record.data else []
    return run, Output(command, out, [data, *inputs], force=force)


def _predictions(
    model: "Model", dataset: Any, device: str, skip: bool, coverage: float | None
) -> tuple[Any, "Predictions"]:
    """Return the rows of `dataset` that can be read, and their predictions."""
    from partiallabel.analysis.predictions import Predictions
    from partiallabel.data.dataset import readable
    from partiallabel.support.devices import check_device

    progress = Console()
    usable = readable(dataset, skip=skip, progress=progress)
    say(*dataset.notes)
    dataset = dataset if usable.all() else dataset.take(usable.nonzero()[0])
    check_device(device)
    inputs = model.inputs(dataset.examples, device, progress)
    predictions = Predictions(model, inputs, coverage)
    say(*predictions.remarks())
    return dataset, predictions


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
    threshold: Threshold = None,
) -> None:
    """Label new examples."""
    from partiallabel.runs.questions import question_folders, side_by_side
    from partiallabel.runs.reading import read_like
    from partiallabel.runs.run import with_unreadable, write_frame

    tables, questions = {}, question_folders(run)
    for name, folder in (questions or {"": run}).items():
        opened, output = _open("predict", folder, out, data, force)
        model = opened.model(encoder).with_threshold(threshold)
        whole = read_like(opened.record, data)
        dataset, predictions = _predictions(model, whole, device, skip_unreadable, coverage)
        rows = predictions.rows(dataset.ids, min_confidence)
        say(*(f"Warning: {warning}" for warning in predictions.warnings()))
        tables[name] = rows if dataset is whole else with_unreadable(rows, whole.ids)
    rows = side_by_side(tables) if questions else tables[""]
    verb = "Replaced" if out.exists() else "Wrote"
    with output.writing() as path:
        write_frame(path, rows)
    empty = 0 if questions else int((rows["label"] == "").sum())
    unsure = f" {empty:,} have no {'tag' if opened.record.tags else 'label'}." if empty else ""
    show(f"{verb} {out} with {len(rows):,} predictions.{unsure}")


def serve(
    run: flags.Run,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    host: Annotated[
        str, Option(help="The address to listen on. With 0.0.0.0, other machines can connect.")
    ] = "127.0.0.1",
    min_confidence: MinConfidence = 0.0,
    coverage: Coverage = None,
    threshold: Threshold = None,
    encoder: flags.OwnEncoder = None,
    device: flags.Device = "auto",
) -> None:
    """Label new examples over HTTP."""
    from partiallabel.serving.app import MOST_BYTES_READ, application
    from partiallabel.serving.service import Service
    from partiallabel.support.http import Listener

    service = Service(
        run,
        encoder=encoder,
        device=device,
        min_confidence=min_confidence,
        coverage=coverage,
        threshold=threshold,
    )
    app, listener = application(service), Listener(host, port)
    say(*dict.fromkeys(service.remarks))
    if not listener.is_local:
        say("Warning: Whoever can reach this port can use the model. The service has no password.")
    show(f"Serving {run} at {listener.url} (Ctrl-C ends it). Open that address for an example.")
    listener.serve(app, most_bytes=MOST_BYTES_READ)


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
    from partiallabel.runs.run import write_frame

    opened, output = _open("next", run, out, data, force)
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
    to: Annotated[str, flags.text(f"One of {', '.join(_FORMATS)}.", "FORMAT")],
    out: Annotated[Path, flags.text("The file to write.", "FILE")],
    data: Annotated[Path | None, flags.text(_EXPORT_DATA, "PATH")] = None,
    encoder: flags.OwnEncoder = None,
    force: Force = False,
    with_rows: Annotated[
        bool, flags.switch("--with-rows", "Export a model that holds training rows.")
    ] = False,
    with_values: Annotated[
        bool, flags.switch("--with-values", "List the values of categories, not their hashes.")
    ] = False,
    int8: Annotated[
        bool, flags.switch("--int8", "Give an ONNX model of images or texts 8-bit weights.")
    ] = False,
) -> None:
    """Write the model as ONNX, the rows as Label Studio tasks, or soft labels as a CSV file."""
    from partiallabel.analysis.rows import resolved_rows, review_queue
    from partiallabel.export.label_studio import write_tasks
    from partiallabel.export.onnx import write_onnx
    from partiallabel.export.soft_labels import write_soft_labels

    if to not in _FORMATS:
        raise InputError(f"--to {to!r} is not known. Use {listing(_FORMATS)}.")
    if int8 and to != "onnx":
        raise InputError("--int8 is for --to onnx. Leave it out.")
    opened, output = _open("export", run, out, data, force)
    if to == "onnx":
        message = write_onnx(
            opened,
            output,
            encoder,
            with_rows=with_rows,
            with_values=with_values,
            int8=int8,
            data=data,
            progress=Console(),
        )
        show(message)
    elif to == "label-studio":
        show(write_tasks(opened, review_queue(resolved_rows(opened.resolution())), output, data))
    else:
        show(write_soft_labels(opened, output, of_votes=to == "expected-votes"))


def evaluate(
    run: flags.Run,
    data: Annotated[Path | None, Argument(metavar="[DATA]", help=_SCORED)] = None,
    labels: flags.LabelFiles = None,
    label_column: flags.LabelColumn = None,
    as_json: flags.Json = False,
    skip_unreadable: flags.Skip = False,
    encoder: flags.OwnEncoder = None,
    device: flags.Device = "auto",
    min_confidence: MinConfidence = 0.0,
    coverage: Coverage = None,
    threshold: Threshold = None,
) -> None:
    """Score the resolved labels, or the model on DATA, against true labels."""
    from partiallabel.analysis.tags.scores import score_lines
    from partiallabel.runs.reading import read_like
    from partiallabel.runs.run import RunFolder

    opened, files = RunFolder(run), tuple(labels or ())
    if data is None:
        if not files or min_confidence or coverage or threshold is not None:
            raise InputError(
                "Give DATA to score the model, with any --min-confidence, --coverage or "
                "--threshold. To score the resolved labels, give only their true labels with "
                "--labels."
            )
        result = _resolved_scores(opened, files, label_column)
    else:
        model = opened.model(encoder).with_threshold(threshold)
        whole = read_like(opened.record, data, "truth", files, label_column)
        dataset, predictions = _predictions(model, whole, device, skip_unreadable, coverage)
        result = predictions.scores(dataset.labels, min_confidence)
    if result["unknown_classes"]:
        say(f"The model never saw {listing(result['unknown_classes'])}: those rows count as wrong.")
    if result["unlabelled_rows"]:
        say(f"{result['unlabelled_rows']:,} rows have no label and are not scored.")
    if as_json:
        print(json.dumps(result))
    elif opened.record.tags:
        for line in score_lines(result):
            show(line)
    else:
        _show_scores(result)


def _resolved_scores(
    run: "RunFolder", files: tuple[Path, ...], column: str | None
) -> dict[str, Any]:
    from partiallabel.analysis.kinds import kind_of
    from partiallabel.runs.reading import truth_for

    resolution = run.resolution()
    rows, truth, notes = truth_for(run.record, resolution.labels.ids, files, column)
    say(*notes)
    result = kind_of(resolution.labels).evaluation(resolution, rows, truth)
    if result["gold_rows"]:
        say(f"{result['gold_rows']:,} rows were gold. Their answers without it are scored.")
    return result


def _show_scores(result: dict[str, Any]) -> None:
    from partiallabel.analysis.ranks import rank_sentences

    if result["accuracy"] is None:
        show(f"Covering rate {result['covering_rate']:.2%} on {result['rows']:,} rows.")
        say("Some rows have several candidates, so accuracy cannot be measured.")
    else:
        error = result["calibration_error"]
        show(
            f"Accuracy {result['accuracy']:.2%} on {result['rows']:,} rows. Balanced accuracy "
            f"{result['balanced_accuracy']:.2%}."
            + ("" if error is None else f" Calibration error {error:.3f}.")
        )
    for sentence in rank_sentences(result):
        show(sentence)
    if "mean_absolute_error" in result:
        show(f"Mean absolute error {result['mean_absolute_error']:.3f} on the scale.")
    if result.get("majority_accuracy") is not None:
        show(f"The majority vote has {result['majority_accuracy']:.2%} on the same rows.")
    if "answered" in result:
        right = result["answered_accuracy"]
        show(
            f"At that confidence, {result['answered']:.2%} of the rows get an answer."
            + ("" if right is None else f" {right:.2%} of those are right.")
        )
    if "coverage" in result:
        show(
            f"The sets cover {result['coverage']:.2%} of the rows, with "
            f"{result['mean_set_size']:.2f} classes on average."
        )
    if result["recall"]:
        show(f"\n{'recall':>7}  class")
        for name, recall in result["recall"].items():
            show(f"{recall:>7.1%}  {name}")

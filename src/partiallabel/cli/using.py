"""Commands that use a finished run: `predict`, `evaluate`, `review` and `export`."""

import json
import sys
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from partiallabel.cli import flags
from partiallabel.cli.console import Console, say, show
from partiallabel.errors import InputError, listing

Moved = Annotated[Path | None, flags.text("The run's data, if it has moved.", "PATH")]


def _inputs_of(run: Path, record: dict[str, Any]) -> list[Path | None]:
    """What an output must not replace: the run's own files, and the data that it came from."""
    own = ["run.json", "history.csv", "labels.csv", "annotators.csv", "corrections.csv"]
    own += ["report.html", "model.safetensors", "rows.safetensors", "checkpoint"]
    if source := record.get("data"):
        own += [source["path"], source["reading"]["labels"], source["reading"]["taxonomy"]]
    return [run.resolve() / name for name in own if name]


def _apply(
    run: Path, record: dict[str, Any], dataset: Any, encoder: str | None, device: str, skip: bool
) -> tuple[Any, Any, Any]:
    """The model, the rows of `dataset` that can be read, and their probabilities."""
    from partiallabel.data.dataset import readable
    from partiallabel.runs.storage import read_model
    from partiallabel.training.world import choose_device

    model, progress = read_model(run, record, encoder), Console()
    usable = readable(dataset, skip=skip, progress=progress)
    for note in dataset.notes:
        say(note)
    dataset = dataset if usable.all() else dataset.take(usable.nonzero()[0])
    inputs = model.inputs(dataset.examples, choose_device(device), progress)
    return model, dataset, model.probabilities(inputs)


def predict(
    run: flags.Run,
    data: flags.Data,
    out: Annotated[Path, flags.text("The CSV file to write.", "FILE")],
    min_confidence: Annotated[
        float, Option(min=0, max=1, help="Below this, answer with a group, or not at all.")
    ] = 0.0,
    skip_unreadable: flags.Skip = False,
    encoder: flags.OwnEncoder = None,
    device: flags.Device = "auto",
) -> None:
    """Label new examples."""
    from partiallabel.analysis.predictions import prediction_rows
    from partiallabel.files import check_output
    from partiallabel.runs.reading import read_like
    from partiallabel.runs.storage import finished_record
    from partiallabel.runs.writing import with_unreadable, write_frame

    record = finished_record(run)
    check_output(out, [data, *_inputs_of(run, record)])
    whole = read_like(record, data)
    model, dataset, probabilities = _apply(run, record, whole, encoder, device, skip_unreadable)
    rows = prediction_rows(model, dataset.ids, probabilities, min_confidence)
    rows = rows if dataset is whole else with_unreadable(rows, whole.ids)
    verb = "Replaced" if out.exists() else "Wrote"
    write_frame(out, rows)
    empty = int((rows["label"] == "").sum())
    unsure = f" {empty:,} have no label." if empty else ""
    show(f"{verb} {out} with {len(rows):,} predictions.{unsure}")


def evaluate(
    run: flags.Run,
    data: flags.Data,
    labels: flags.LabelFile = None,
    label_column: flags.LabelColumn = None,
    as_json: flags.Json = False,
    skip_unreadable: flags.Skip = False,
    encoder: flags.OwnEncoder = None,
    device: flags.Device = "auto",
) -> None:
    """Score the model against true labels."""
    from partiallabel.analysis.predictions import evaluation
    from partiallabel.runs.reading import read_like
    from partiallabel.runs.storage import finished_record

    record = finished_record(run)
    whole = read_like(record, data, "truth", labels, label_column)
    model, dataset, probabilities = _apply(run, record, whole, encoder, device, skip_unreadable)
    result = evaluation(model, probabilities, dataset.labels)
    if result["unknown_classes"]:
        say(f"The model never saw {listing(result['unknown_classes'])}: those rows count as wrong.")
    if result["unlabelled_rows"]:
        say(f"{result['unlabelled_rows']:,} rows have no label and are not scored.")
    if as_json:
        print(json.dumps(result))
    elif result["accuracy"] is None:
        show(f"Covering rate {result['covering_rate']:.2%} on {result['rows']:,} rows.")
        say("Some rows have several candidates, so accuracy cannot be measured.")
    else:
        show(
            f"Accuracy {result['accuracy']:.2%} on {result['rows']:,} rows. Balanced accuracy "
            f"{result['balanced_accuracy']:.2%}. "
            f"Calibration error {result['calibration_error']:.3f}.\n\n{'recall':>7}  class"
        )
        for name, recall in result["recall"].items():
            show(f"{recall:>7.1%}  {name}")


def review(
    run: flags.Run,
    data: Moved = None,
    port: Annotated[int, Option(min=0, max=65535, help="0 takes any free port.")] = 0,
    browser: Annotated[bool, Option(help="Open the page, when run from a terminal.")] = True,
) -> None:
    """Decide the most doubtful rows in a local page."""
    import webbrowser
    from contextlib import suppress

    from partiallabel.runs.folder import locked
    from partiallabel.runs.reading import training_data
    from partiallabel.runs.review import Review
    from partiallabel.runs.server import ReviewServer
    from partiallabel.runs.storage import finished_record, read_rows

    record = finished_record(run)
    dataset = training_data(run, record, data)
    if dataset is None:
        say("The run's data was not found, so the page cannot show it. Give its path with --data.")
    with locked(run):
        session = Review(run, read_rows(run, record), dataset)
        with ReviewServer(session, port) as server, suppress(KeyboardInterrupt):
            show(f"Review at {server.url} (Ctrl-C ends it). Decisions go to {session.path}.")
            say(f"To use them, fit again with --corrections {session.path} and a new --out.")
            if browser and sys.stdout.isatty():
                webbrowser.open(server.url)
            server.serve_forever()


def export(
    run: flags.Run,
    to: Annotated[str, flags.text("onnx or label-studio.", "FORMAT")],
    out: Annotated[Path, flags.text("The file to write.", "FILE")],
    data: Moved = None,
    encoder: flags.OwnEncoder = None,
) -> None:
    """Write the model as ONNX, or the rows as Label Studio tasks."""
    from partiallabel.files import check_output
    from partiallabel.runs.export import FORMATS
    from partiallabel.runs.storage import finished_record

    if to not in FORMATS:
        raise InputError(f"--to {to!r} is not known. Use {listing(FORMATS)}.")
    record = finished_record(run)
    check_output(out, [data, *_inputs_of(run, record)])
    FORMATS[to](run, record, out, encoder, data)
    show(f"Wrote {out}" + f" and {out.with_suffix('.json')}" * (to == "onnx") + ".")

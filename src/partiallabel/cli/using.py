"""The commands that use a finished run: `predict`, `next`, `export`, `serve` and `evaluate`."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument

from partiallabel.cli import flags, help
from partiallabel.cli.console import Console, say, show
from partiallabel.errors import InputError, counted, listing

if TYPE_CHECKING:
    from partiallabel.analysis.predictions import Predictions
    from partiallabel.export.outputs import Output
    from partiallabel.pipeline.model import Model
    from partiallabel.runs.run import RunFolder

_FORMATS = ("onnx", "label-studio", "probabilities", "expected-votes")

Force = Annotated[
    bool,
    flags.switch(
        "--force",
        "Overwrite the file at --out, even if it was edited or came from another program.",
    ),
]
Moved = Annotated[
    Path | None,
    flags.option(
        "Where the run's examples are. This is needed if they have moved, or if the run came from "
        "`resolve`.",
        "PATH",
    ),
]
MinConfidence = Annotated[
    float,
    flags.option(
        "Name a class only if its probability is at least P. Otherwise, answer with the narrowest "
        "group of the taxonomy that is so likely, or give no label.",
        "P",
        help.UNCERTAINTY,
        min=0,
        max=1,
    ),
]
Coverage = Annotated[
    float | None,
    flags.option(
        "Also predict a set of classes for each row, such that a share P of the sets, say 0.95, "
        "hold the true class. The share is only an estimate unless the run was fitted with "
        "--gold.",
        "P",
        help.UNCERTAINTY,
    ),
]
Threshold = Annotated[
    float | None,
    flags.option(
        "For a run with --tags, give a row each tag whose probability is at least P. By default, "
        "the run's own thresholds apply.",
        "P",
        help.UNCERTAINTY,
    ),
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
    run: flags.FittedRun,
    data: flags.Data,
    out: Annotated[Path, flags.option("The CSV file to write.", "FILE")],
    min_confidence: MinConfidence = 0.0,
    skip_unreadable: flags.Skip = False,
    encoder: flags.OwnEncoder = None,
    device: flags.Device = "auto",
    coverage: Coverage = None,
    force: Force = False,
    threshold: Threshold = None,
) -> None:
    """Predict labels for new examples.

    DATA needs the feature columns that the run was fitted on, and no labels. The output has each
    row's id, its predicted label and the confidence, which is the probability that the label is
    right.
    """
    from partiallabel.cli.endings import after_predict
    from partiallabel.runs.questions import question_folders, side_by_side
    from partiallabel.runs.reading import read_like
    from partiallabel.runs.run import with_unreadable, write_frame

    tables, endings, questions = {}, [], question_folders(run)
    for name, folder in (questions or {"": run}).items():
        opened, output = _open("predict", folder, out, data, force)
        model = opened.model(encoder).with_threshold(threshold)
        whole = read_like(opened.record, data)
        dataset, predictions = _predictions(model, whole, device, skip_unreadable, coverage)
        rows = predictions.rows(dataset.ids, min_confidence)
        say(*(f"Warning: {warning}" for warning in predictions.warnings()))
        tables[name] = rows if dataset is whole else with_unreadable(rows, whole.ids)
        lines = after_predict(opened.record, folder, data, own_threshold=threshold is not None)
        endings += [f"Question {name!r}: {line}" if name else line for line in lines]
    rows = side_by_side(tables) if questions else tables[""]
    verb = "Replaced" if out.exists() else "Wrote"
    with output.writing() as path:
        write_frame(path, rows)
    empty = 0 if questions else int((rows["label"] == "").sum())
    unsure = f" {empty:,} have no {'tag' if opened.record.tags else 'label'}." if empty else ""
    show(f"{verb} {out} with {len(rows):,} predictions.{unsure}", *endings)


def serve(
    run: flags.FittedRun,
    port: Annotated[
        int,
        flags.option(
            "The port to listen on, or 0 for any free port.", "PORT", help.SERVER, min=0, max=65535
        ),
    ] = 8000,
    host: Annotated[
        str,
        flags.option(
            "The address to listen on. With 0.0.0.0, other machines can connect. The service has "
            "no password.",
            "ADDRESS",
            help.SERVER,
        ),
    ] = "127.0.0.1",
    min_confidence: MinConfidence = 0.0,
    coverage: Coverage = None,
    threshold: Threshold = None,
    encoder: flags.OwnEncoder = None,
    device: flags.Device = "auto",
) -> None:
    """Serve the classifier's predictions over HTTP.

    POST rows as JSON to /predict, and get a label and a confidence for each. Open the server's
    address in a browser to see an example request.
    """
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
    show(f"Serving {run} at {listener.url} until Ctrl-C. Open that address to try a request.")
    listener.serve(app, most_bytes=MOST_BYTES_READ)


def next_rows(
    run: flags.Run,
    budget: Annotated[
        int, flags.option("How many more votes you can collect, in total.", "N", min=1, max=10**7)
    ],
    out: Annotated[
        Path,
        flags.option(
            "The CSV file to write. A name that ends in .json gives Label Studio tasks instead.",
            "FILE",
        ),
    ],
    unlabelled: Annotated[
        bool,
        flags.switch(
            "--unlabelled",
            "Choose a varied sample of the rows that have no label yet, instead of doubtful rows.",
        ),
    ] = False,
    data: Moved = None,
    encoder: flags.OwnEncoder = None,
    force: Force = False,
) -> None:
    """List the rows to send to annotators next.

    The votes are spread over the rows whose labels are least certain. The output says how many more
    votes to collect for each row.
    """
    from partiallabel.cli.endings import after_next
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

        show(f"{write_tasks(opened, rows, output, data)} The file asks for {asked}.")
    else:
        with output.writing() as path:
            write_frame(path, rows)
        show(f"Wrote {out}. The file asks for {asked}.")
    show(*after_next(opened.record, run, rows))


def export(
    run: flags.Run,
    to: Annotated[
        str,
        flags.option(
            "`onnx` writes the classifier. `label-studio` writes the rows as tasks, the most "
            "doubtful first. `probabilities` writes each row's probability for each class, as "
            "CSV. `expected-votes` writes the share of further annotators who would choose each "
            "class.",
            "FORMAT",
        ),
    ],
    out: Annotated[Path, flags.option("The file to write.", "FILE")],
    data: Annotated[
        Path | None,
        flags.option(
            "Where the run's examples are, if they have moved. With --int8, the examples on which "
            "the 8-bit model is compared with the original.",
            "PATH",
        ),
    ] = None,
    encoder: flags.OwnEncoder = None,
    force: Force = False,
    with_rows: Annotated[
        bool,
        flags.switch(
            "--with-rows",
            "Allow the export of a model that stores the features of its training rows, as knn "
            "does. Anyone who has the file can read them.",
            help.ONNX,
        ),
    ] = False,
    with_values: Annotated[
        bool,
        flags.switch(
            "--with-values",
            "Write the values of categorical columns as plain text in the model's JSON file. By "
            "default, only their hashes are written.",
            help.ONNX,
        ),
    ] = False,
    int8: Annotated[
        bool,
        flags.switch(
            "--int8",
            "Quantise an image or text model to 8-bit weights, which makes the file smaller.",
            help.ONNX,
        ),
    ] = False,
) -> None:
    """Export an ONNX model, soft labels or Label Studio tasks."""
    from partiallabel.analysis.rows import resolved_rows, review_queue
    from partiallabel.cli.endings import after_export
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
    show(*after_export(opened.record, run, to))


def evaluate(
    run: flags.Run,
    data: Annotated[
        Path | None,
        Argument(
            metavar="DATA", help="Test examples for the classifier, in any form that `fit` reads."
        ),
    ] = None,
    labels: Annotated[
        list[Path] | None,
        flags.option(
            "A file of true labels, as id,label. It is needed unless DATA holds them. Repeatable.",
            "FILE",
        ),
    ] = None,
    label_column: Annotated[
        str | None, flags.option("The column that holds the true labels.")
    ] = None,
    as_json: flags.Json = False,
    skip_unreadable: flags.Skip = False,
    encoder: flags.OwnEncoder = None,
    device: flags.Device = "auto",
    min_confidence: MinConfidence = 0.0,
    coverage: Coverage = None,
    threshold: Threshold = None,
) -> None:
    """Score a run against true labels.

    With DATA, the command scores the classifier's predictions for those examples. Without DATA, it
    scores the run's resolved labels, on the rows that --labels covers.
    """
    from partiallabel.analysis.tags.scores import score_lines
    from partiallabel.cli.endings import after_evaluate
    from partiallabel.runs.reading import read_like
    from partiallabel.runs.run import RunFolder

    opened, files = RunFolder(run), tuple(labels or ())
    if data is None:
        if not files or min_confidence or coverage or threshold is not None:
            raise InputError(
                "Give DATA to score the classifier, or --labels with the true labels to score the "
                "run's resolved labels. --min-confidence, --coverage and --threshold need DATA."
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
        say(f"{counted(result['unlabelled_rows'], 'row has', 'rows have')} no label to score by.")
    if as_json:
        print(json.dumps(result))
        return
    scored = "the model's predictions" if data else "the run's labels"
    rows = counted(result["rows"], "row", "rows")
    show(f"Measured {scored} against the labels that you gave for {rows}.")
    if opened.record.tags:
        show(*score_lines(result))
    else:
        _show_scores(result)
    show("\n" + after_evaluate(run, of_model=data is not None))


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
        say(
            f"{counted(result['gold_rows'], 'row was', 'rows were')} given to the run as gold. "
            "Each is scored by the label that it would have got without its gold answer."
        )
    return result


def _show_scores(result: dict[str, Any]) -> None:
    from partiallabel.analysis.ranks import rank_sentences

    if result["accuracy"] is None:
        rate = result["covering_rate"]
        show(f"Covering rate {rate:.2%}: the share of rows whose answer is among their candidates.")
        say("Some rows have several candidates, so accuracy cannot be measured.")
    else:
        error = result["calibration_error"]
        show(
            f"Accuracy {result['accuracy']:.2%} on {result['rows']:,} rows. Balanced accuracy "
            f"{result['balanced_accuracy']:.2%}, which counts every class equally."
        )
        if error is not None:
            show(f"Calibration error {error:.3f}: the mean gap between confidence and accuracy.")
    for sentence in rank_sentences(result):
        show(sentence)
    if "mean_absolute_error" in result:
        show(f"Mean absolute error {result['mean_absolute_error']:.3f} on the scale.")
    if result.get("majority_accuracy") is not None:
        show(f"The majority vote is right on {result['majority_accuracy']:.2%} of the same rows.")
    if "answered" in result:
        right = result["answered_accuracy"]
        show(
            f"At that confidence, {result['answered']:.2%} of the rows get an answer."
            + ("" if right is None else f" Of those answers, {right:.2%} are right.")
        )
    if "coverage" in result:
        show(
            f"The sets hold the true class for {result['coverage']:.2%} of the rows, with "
            f"{result['mean_set_size']:.2f} classes on average."
        )
    if result["recall"]:
        show(f"\n{'recall':>7}  class")
        for name, recall in result["recall"].items():
            show(f"{recall:>7.1%}  {name}")

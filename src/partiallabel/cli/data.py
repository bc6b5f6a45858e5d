"""The commands that only read data, and make no run: `inspect` and `simulate`."""

import json
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from partiallabel.cli import flags, help
from partiallabel.cli.console import Console, say, show
from partiallabel.cli.using import Force
from partiallabel.errors import InputError
from partiallabel.reading.options import Reading
from partiallabel.support.install import require_torch

if TYPE_CHECKING:
    from partiallabel.data.labels import Labels

_MOST_LISTED = 30  # More columns or classes than this would scroll the summary off the screen.


@flags.with_questions
def inspect(
    data: flags.Data,
    reading: Reading,
    as_json: flags.Json = False,
    skip_unreadable: flags.Skip = False,
) -> None:
    """Show how your files are read, without training anything.

    The command prints the kind of labels, the classes and the type of each feature column. DATA may
    also be a file of labels alone.
    """
    from partiallabel.data.dataset import readable
    from partiallabel.reading.reader import read_dataset

    results = {}
    for name, question in reading.by_question().items():
        dataset = read_dataset(data, question, may_be_labels=True)
        readable(dataset, skip=skip_unreadable, progress=Console())
        assert dataset.labels is not None
        say(*dataset.notes)
        if as_json:
            results[name] = _as_json(dataset.labels, dataset.examples.schema)
        else:
            if name:
                show(f"\nQuestion {name!r}:")
            _describe(dataset.labels, dataset.examples.schema)
    if as_json:
        print(json.dumps(results.get("", {"questions": results})))
    else:
        command = "fit" if dataset.examples.schema else "resolve"
        show(
            f"\nNext, if the data was read as you meant, repeat this command with `{command}` in "
            "place of `inspect`, and add `--out run`."
        )


def _as_json(labels: "Labels", features: Mapping[str, str]) -> dict[str, Any]:
    result: dict[str, Any] = {
        "rows": len(labels),
        "classes": labels.classes,
        "candidates": dict(zip(labels.ids, labels.sets(), strict=True)),
        "features": features,
    }
    if labels.votes:
        result["annotators"] = labels.votes.annotators
        result["votes"] = {id_: {} for id_ in labels.ids}
        counts = labels.counts().tocoo()
        for row, column, count in zip(counts.row, counts.col, counts.data.round(6), strict=True):
            value = int(count) if count.is_integer() else float(count)
            result["votes"][labels.ids[row]][labels.classes[column]] = value
    if answers := labels.answers:
        by_row = Counter(answers.row.tolist())
        result["answers"] = {id_: by_row[row] for row, id_ in enumerate(labels.ids)}
    return result


def _describe(labels: "Labels", features: Mapping[str, str]) -> None:
    from partiallabel.data.tallies import describe_labels
    from partiallabel.features import FEATURISERS
    from partiallabel.features.numbers import whole_name

    show(describe_labels(labels))
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in Counter(features.values()).items())
    show(f"Features: {kinds or 'none'}.")
    columns = {whole_name(name): kind for name, kind in features.items()}
    for name, kind in list(columns.items())[:_MOST_LISTED]:
        show(f"{kind:>9}  {name}: {FEATURISERS[kind].makes}")
    if len(columns) > _MOST_LISTED:
        show(f"{'':>9}  and {len(columns) - _MOST_LISTED:,} more columns")
    one, several = ("tag", "tags") if labels.are_tags else ("class", "classes")
    show(f"\n{'rows':>9}  {one}")
    totals = labels.candidates.sum(axis=0)
    for index in sorted(range(len(totals)), key=lambda index: -totals[index])[:_MOST_LISTED]:
        show(f"{totals[index]:>9,}  {labels.classes[index]}")
    if len(totals) > _MOST_LISTED:
        show(f"{'':>9}  and {len(totals) - _MOST_LISTED:,} more {several}")


@flags.with_reading
def simulate(
    data: flags.Data,
    reading: Reading,
    out: Annotated[
        Path, flags.option("The CSV file to write, with the columns id,candidates.", "FILE")
    ],
    q: Annotated[
        float | None,
        flags.option(
            "The probability that each wrong class joins a row's set. It is required, except with "
            "--instance-dependent.",
            "P",
            help.SETS,
        ),
    ] = None,
    noise: Annotated[
        float, flags.option("The probability that a set lacks the true class.", "P", help.SETS)
    ] = 0.0,
    within: Annotated[
        Path | None,
        flags.option(
            "A taxonomy, as parent,child. Only classes with the same parent as the true class can "
            "join a set.",
            "TAXONOMY",
            help.SETS,
        ),
    ] = None,
    seed: Annotated[int, flags.option("The random seed.", "N", help.SETS, min=0)] = 0,
    instance_dependent: Annotated[
        bool,
        flags.switch(
            "--instance-dependent",
            "Train a classifier on the true labels, and favour the wrong classes that it finds "
            "likely for each row. --q is then their mean probability of joining, 0.4 by default.",
            help.SETS,
        ),
    ] = False,
    imbalance: Annotated[
        float,
        flags.option(
            "Leave out rows until the largest class is RATIO times as large as the smallest.",
            "RATIO",
            help.SETS,
        ),
    ] = 1.0,
    encoder: Annotated[
        str,
        flags.option(
            "The encoder of the classifier that --instance-dependent trains, as for `fit`.",
            "NAME",
            help.SETS,
        ),
    ] = "auto",
    force: Force = False,
) -> None:
    """Make candidate sets from true labels, for experiments.

    Each row's true class is hidden among randomly chosen wrong classes. Give the resulting file to
    `fit` with --labels.
    """
    from partiallabel.cli.endings import after_simulate
    from partiallabel.data import simulate as simulation
    from partiallabel.data.cells import set_cell, write_csv
    from partiallabel.export.outputs import Output
    from partiallabel.reading.reader import read_dataset
    from partiallabel.reading.taxonomies import read_taxonomy

    if q is None and not instance_dependent:
        raise InputError("Give --q, the chance that each wrong label joins a set, such as 0.3.")
    for flag, is_given in {
        "--within": within,
        "--instance-dependent": instance_dependent,
        "--imbalance": imbalance != 1,
    }.items():
        if reading.tags and is_given:
            raise InputError(
                f"{flag} needs rows with one true class each. Leave it out with --tags."
            )
    if instance_dependent:
        require_torch("--instance-dependent")
    q = simulation.INSTANCE_DEPENDENT_Q if q is None else q
    inputs = [data, *reading.label_files, reading.taxonomy, within]
    output = Output("simulate", out, inputs, force=force)
    schema: dict[str, str] | None = None if instance_dependent else {}
    dataset = read_dataset(data, reading, "truth", schema=schema, may_be_labels=True)
    truth = dataset.labels
    assert truth is not None
    say(*dataset.notes)
    taxonomy = read_taxonomy(within) if within else None
    simulation.check_simulation(truth, q, noise)
    rows, logits = simulation.long_tail(truth, imbalance, seed), None
    if instance_dependent:
        from partiallabel.experiments.simulating import supervised_logits
        from partiallabel.support.settings import Request
        from partiallabel.training.world import World

        request, world = Request(encoder=encoder, seed=seed), World("auto")
        logits = supervised_logits(dataset.examples, truth, request, world, Console())
    labels = simulation.simulate(truth, q, noise=noise, within=taxonomy, seed=seed, logits=logits)
    labels = labels.take(rows)
    with output.writing() as path:
        cells = map(set_cell, labels.sets())
        write_csv(path, ["id", "candidates"], zip(labels.ids, cells, strict=True))
    show(f"Wrote {len(labels):,} sets of {labels.sizes.mean():.2f} candidates on average to {out}.")
    if left_out := len(truth) - len(labels):
        show(
            f"--imbalance leaves out {left_out:,} rows. Remove them from DATA too, or `fit` will "
            "train on them as unlabelled rows."
        )
    show(*after_simulate(labels, truth.take(rows), data, out))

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
    from partiallabel.data.dataset import Dataset
    from partiallabel.runs.questions import Question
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


@flags.with_questions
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
    from partiallabel.pipeline.validation import check_install
    from partiallabel.runs.assembling import assemble
    from partiallabel.runs.continuing import (
        EarlierRun,
        check_in_place,
        earlier_rounds,
        follow_rounds,
    )
    from partiallabel.runs.folder import check_out
    from partiallabel.runs.questions import begin_questions, questions_of
    from partiallabel.runs.reading import read_for_fit, source_of
    from partiallabel.support.progress import SILENT
    from partiallabel.support.settings import Request

    leads, knowledge = os.environ.get("RANK", "0") == "0", replace(knowledge, descriptions=describe)
    questions = questions_of(reading, knowledge, out, start_from, resume=resume or not leads)
    resumed = [check_out(question.out, resume=resume) if leads else None for question in questions]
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
    decision_files, inputs = [knowledge.gold, *knowledge.corrections], []
    rounds = {}
    for question, record in zip(questions, resumed, strict=True):
        dataset, reading = read_for_fit(data, question.reading, record, question.earlier)
        check_install(dataset.examples, request)
        check_in_place(dataset, decision_files)
        rounds[question.out] = earlier_rounds(dataset, knowledge, question.earlier, question.out)
        earlier = None
        if question.earlier:
            earlier = EarlierRun(
                question.earlier, encoder if request.own_encoder else None, dataset
            )
        source = source_of(data, reading, question.out, *decision_files, knowledge.prices)
        inputs.append((question, assemble(dataset, knowledge, reading, earlier), source, earlier))

    # These imports are slow, so they wait until any fault in the input has been named.
    from partiallabel.runs.fitting import fit_run
    from partiallabel.training.world import joined

    with joined(device) as world:
        progress = Console() if world.leads else SILENT
        if world.leads:
            begin_questions(out, questions)
        for question, dataset, source, earlier in inputs:
            usable = readable(dataset, skip=skip_unreadable, progress=progress)
            for note in _opening(question, dataset):
                progress.say(note)
            try:
                record = fit_run(
                    dataset,
                    replace(request, descriptions=dataset.knowledge.descriptions),
                    question.out,
                    world,
                    source=source,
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
                follow_rounds(question.out, rounds[question.out])
                _show_outcome(record, question.out)
        if world.leads:
            _join_labels(out, questions)


@flags.with_questions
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
    from partiallabel.reading.reader import read_label_files
    from partiallabel.runs.assembling import assemble
    from partiallabel.runs.continuing import earlier_rounds, follow_rounds
    from partiallabel.runs.folder import check_out
    from partiallabel.runs.questions import begin_questions, questions_of
    from partiallabel.runs.reading import source_of
    from partiallabel.runs.resolving import resolved_run

    knowledge = replace(knowledge, probabilities=probabilities)
    others = probabilities, knowledge.gold, *knowledge.corrections, knowledge.prices
    questions, runs = questions_of(reading, knowledge, out), []
    for question in questions:  # Nothing is written until every question has been resolved.
        check_out(question.out, resume=False)
        dataset = read_label_files(files, question.reading)
        rounds = earlier_rounds(dataset, knowledge, None, question.out)
        dataset = assemble(dataset, knowledge, question.reading)
        pooled = replace(question.reading, labels=(*files, *reading.label_files))
        source = source_of(files[0], pooled, question.out, *others)
        runs.append((question, dataset, resolved_run(dataset, model, source), rounds))
    begin_questions(out, questions)
    for question, dataset, run, rounds in runs:
        say(*_opening(question, dataset))
        run.save(question.out)
        follow_rounds(question.out, rounds)
        _show_outcome(run.record, question.out)
    _join_labels(out, questions)


def _opening(question: "Question", dataset: "Dataset") -> list[str]:
    """Return the sentences on how a question's labels were read."""
    from partiallabel.data.tallies import describe_labels

    assert dataset.labels is not None
    title = [f"Question {question.name!r}:"] if question.name else []
    return [*title, *dataset.notes, describe_labels(dataset.labels)]


def _join_labels(out: Path, questions: list["Question"]) -> None:
    from partiallabel.runs.questions import write_joined_labels

    if len(questions) > 1:
        show(f"The labels of all {len(questions)} questions are in {write_joined_labels(out)}.")


def _show_outcome(record: "Record", out: Path) -> None:
    """Say what was made, how good it is, and what to run next."""
    from partiallabel.analysis.summary import next_step
    from partiallabel.review.repeating import repeat_command
    from partiallabel.runs.folder import OFFERED_GOLD
    from partiallabel.runs.run import RunFolder

    show(f"The labels are in {out / 'labels.csv'}, and the report is {out / 'report.html'}.")
    for sentence in record.summary:
        show(naming(out, sentence))
    for caution in record.later_cautions():
        say(f"Warning: {naming(out, caution)}")
    if not record.measured and (offered := out / OFFERED_GOLD).exists():
        run = RunFolder(out)
        show(
            "The export has golden answers. If their tasks were not picked for being easy, measure "
            f"the accuracy with `{repeat_command(run, run.resolution(), '--gold', offered)}`."
        )
    for sentence in next_step(record.measured):
        show(naming(out, sentence))

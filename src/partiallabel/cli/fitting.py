"""The commands that make a run: `fit` and `resolve`."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from partiallabel.cli import flags, help
from partiallabel.cli.console import Console, say, show
from partiallabel.data.knowledge import Knowledge
from partiallabel.reading.options import Reading
from partiallabel.support.commands import naming

if TYPE_CHECKING:
    from partiallabel.data.dataset import Dataset
    from partiallabel.runs.questions import Question
    from partiallabel.runs.record import Record

NewRun = Annotated[Path, flags.option("A new folder for the results.", "RUN")]


@flags.with_knowledge
@flags.with_questions
def fit(
    data: flags.Data,
    reading: Reading,
    knowledge: Knowledge,
    out: NewRun,
    method: Annotated[
        str,
        flags.option(
            "How the classifier is trained. `auto` compares several methods by cross-validation "
            "and combines the best. The methods are pico, pico+, em, proden, lws, cc, mse, exp, "
            "uniform, random, majority, supervised, crdpll, papi, alim, records, knn, kernel, "
            "trees and mixture. Name one of your own as module:object.",
            "NAME",
            help.TRAINING,
        ),
    ] = "auto",
    encoder: Annotated[
        str,
        flags.option(
            "The network that turns an example into features: mlp, small-cnn, resnet18-cifar, the "
            "name of a pretrained transformers or timm model, or your own as module:object. "
            "`auto` uses a pretrained model for images and texts.",
            "NAME",
            help.TRAINING,
        ),
    ] = "auto",
    epochs: Annotated[
        int | None,
        flags.option(
            "How many passes over the data each network trains for. The default depends on the "
            "number of rows.",
            "N",
            help.TRAINING,
        ),
    ] = None,
    seed: Annotated[int, flags.option("The random seed.", "N", help.TRAINING, min=0)] = 0,
    device: flags.TrainingDevice = "auto",
    recipe: Annotated[
        str | None,
        flags.option(
            "`paper` uses the hyperparameters of the PiCO paper, such as 800 epochs, instead of "
            "defaults that are scaled to the data.",
            "NAME",
            help.TRAINING,
        ),
    ] = None,
    overrides: flags.Overrides = None,
    fine_tune: Annotated[
        bool,
        flags.switch(
            "--fine-tune",
            "Also train the pretrained image or text model on your data. This is slower, and can "
            "be more accurate.",
            help.TRAINING,
        ),
    ] = False,
    balance: Annotated[
        bool,
        flags.switch(
            "--balance",
            "Treat all classes as equally important. This raises the recall of rare classes, at "
            "some cost in accuracy.",
            help.TRAINING,
        ),
    ] = False,
    time_budget: Annotated[
        float | None,
        flags.option(
            "Aim to train for at most this long, with fewer methods and epochs. Reading the data, "
            "extracting features and fine-tuning are not counted.",
            "MINUTES",
            help.TRAINING,
        ),
    ] = None,
    skip_unreadable: flags.Skip = False,
    resume: Annotated[
        bool,
        flags.switch(
            "--resume",
            "Continue the interrupted fit in --out from its last checkpoint. If that folder is "
            "new, the fit starts, and if the fit has finished, nothing is trained.",
            help.CONTINUING,
        ),
    ] = False,
    start_from: Annotated[
        Path | None,
        Option(
            "--from",
            metavar="RUN",
            help="Continue from an earlier run: reuse its corrections, its reading options and "
            "its trained networks. Give all the data and labels again, old and new.",
            rich_help_panel=help.CONTINUING,
        ),
    ] = None,
    describe: Annotated[
        Path | None,
        flags.option(
            "Descriptions of the classes, as class,description. Images or texts are compared with "
            "them, which helps where the labels cannot tell two classes apart.",
            "FILE",
            help.KNOWLEDGE,
        ),
    ] = None,
) -> None:
    """Train a classifier, and resolve the labels with its help.

    The labels may be candidate sets such as cat|dog, votes, coarse labels or ordinary labels. They
    are read from DATA, or from the files given with --labels. The output folder gets labels.csv,
    with each row's likeliest class and its confidence, report.html, and the classifier for
    `predict`.
    """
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
    inputs, rounds = [], {}
    for question, record in zip(questions, resumed, strict=True):
        knowledge = question.knowledge
        decision_files = [knowledge.gold, *knowledge.corrections]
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
        dataset = assemble(dataset, knowledge, question.for_knowledge(reading), earlier)
        inputs.append((question, dataset, source, earlier))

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
                    "Stopped, and progress is saved. To continue, repeat the command with --resume."
                )
                raise
            if record:
                follow_rounds(question.out, rounds[question.out])
                _show_outcome(record, question.out)
        if world.leads:
            _join_labels(out, questions)


@flags.with_knowledge
@flags.with_questions
def resolve(
    files: Annotated[
        list[Path],
        Argument(
            metavar="LABELS...",
            help="One or more files of votes, such as task,worker,label or an annotation tool's "
            "export. Several files are combined by id.",
        ),
    ],
    reading: Reading,
    knowledge: Knowledge,
    out: NewRun,
    probabilities: Annotated[
        Path | None,
        flags.option(
            "Your own classifier's probabilities, to combine with the votes: an id, and a column "
            "for each class. The classifier must not have trained on these rows, so use "
            "cross_val_predict or the like.",
            "FILE",
            help.KNOWLEDGE,
        ),
    ] = None,
    model: Annotated[
        str,
        flags.option(
            "The statistical model of the annotators: majority, dawid-skene, mace, difficulty, "
            "hierarchical, subtypes, ordinal, partial or rules. `auto` averages several, weighted "
            "by how well each predicts the votes."
        ),
    ] = "auto",
) -> None:
    """Resolve labels from votes alone, without training a classifier.

    The command estimates how reliable each annotator is, and weighs the votes accordingly. The
    output folder gets labels.csv, with each row's likeliest class and its confidence,
    annotators.csv and report.html. If you also have the examples themselves, `fit` usually gives
    better labels.
    """
    from partiallabel.reading.reader import read_label_files
    from partiallabel.runs.assembling import assemble
    from partiallabel.runs.continuing import earlier_rounds, follow_rounds
    from partiallabel.runs.folder import check_out
    from partiallabel.runs.questions import begin_questions, questions_of
    from partiallabel.runs.reading import source_of
    from partiallabel.runs.resolving import resolved_run

    knowledge = replace(knowledge, probabilities=probabilities)
    questions, runs = questions_of(reading, knowledge, out), []
    for question in questions:  # Nothing is written until every question has been resolved.
        check_out(question.out, resume=False)
        knowledge = question.knowledge
        others = probabilities, knowledge.gold, *knowledge.corrections, knowledge.prices
        dataset = read_label_files(files, question.reading)
        rounds = earlier_rounds(dataset, knowledge, None, question.out)
        dataset = assemble(dataset, knowledge, question.for_knowledge(question.reading))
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
    from partiallabel.cli.endings import after_run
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
    show(*after_run(record, out))

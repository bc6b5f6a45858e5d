"""The last lines of a command: how good its result is, and the command to run next.

A command says what it made before it prints these lines. In a command that is suggested here, a
word in capitals stands for a file that the user has yet to name.
"""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from partiallabel.analysis.assessment import usable
from partiallabel.analysis.summary import interval
from partiallabel.data.labels import Labels
from partiallabel.runs.record import Record
from partiallabel.support.commands import command_line


def _step(purpose: str, *words: object) -> str:
    return f"{purpose}: `{command_line(*words)}`"


def _predict(purpose: str, run: Path) -> str:
    return _step(purpose, "predict", run, "NEW_DATA", "--out", "predictions.csv")


def _score_name(record: Record) -> str:
    return "micro-F1" if record.tags else "accuracy"


def _model_quality(record: Record) -> str:
    score, measured = _score_name(record), usable(record.measured)
    if (tested := measured and measured.classifier) and tested.enough:
        return (
            f"On rows like its training data, the model's {score} is {tested.accuracy:.0%} "
            f"({interval(tested)}), measured on {tested.rows:,} gold rows."
        )
    if held_out := record.held_out:
        return (
            f"On rows like its training data, the model's {score} is estimated at "
            f"{held_out.estimated_accuracy:.0%}. That was not measured against true labels."
        )
    return f"The model's {score} was not measured."


def _label_quality(record: Record) -> str:
    if not (measured := usable(record.measured)):
        return f"The {_score_name(record)} of the run's labels was not measured."
    share = measured.labels
    return (
        f"The {_score_name(record)} of the run's labels is {share.accuracy:.0%} "
        f"({interval(share)}), measured on {share.rows:,} gold rows."
    )


def _review(record: Record, run: Path) -> str:
    if not usable(record.measured):
        purpose = "Next, measure the labels by checking 50 random rows"
        return _step(purpose, "review", run, "--audit", 50)
    return _step("Next, improve the labels by deciding the least sure rows", "review", run)


def _new_round(purpose: str, record: Record, run: Path, new_labels: str) -> str:
    words: list[object] = ["resolve", "OLD_LABELS.csv", new_labels, *["--tags"] * record.tags]
    if record.model:
        words = ["fit", "DATA", "--labels", "OLD_LABELS.csv", "--labels", new_labels, "--from", run]
    return _step(purpose, *words, "--out", "NEW_RUN")


def after_run(record: Record, run: Path) -> Iterator[str]:
    """Yield the commands that follow `fit` or `resolve`, whose summary gives the quality."""
    if record.model:
        yield _predict("To label new data", run)
    measured = usable(record.measured)
    if not measured or measured.labels.low < 1:  # Otherwise every row is gold.
        yield _review(record, run)


def after_predict(record: Record, run: Path, data: Path, *, own_threshold: bool) -> Iterator[str]:
    """Yield the ending of `predict`. The run's figures do not hold at the user's own threshold."""
    unmeasured = "The model's micro-F1 at this --threshold was not measured."
    yield unmeasured if own_threshold else _model_quality(record)
    purpose = "Next, if you know the true labels of some of these rows, score the model on them"
    yield _step(purpose, "evaluate", run, data, "--labels", "TRUE_LABELS.csv")


def after_evaluate(run: Path, *, of_model: bool) -> str:
    if of_model:
        return _predict("Next, label new data", run)
    return _step("Next, improve the labels by deciding the least sure rows", "review", run)


def after_next(record: Record, run: Path, rows: pd.DataFrame) -> Iterator[str]:
    """Yield the ending of `next`, which asks for votes on these `rows`."""
    yield (
        f"The labels of those rows have a mean confidence of {rows['confidence'].mean():.0%}. "
        "What the new votes will gain was not measured."
    )
    purpose = "Next, collect the votes, and add them to the old labels in a new run"
    yield _new_round(purpose, record, run, "NEW_VOTES.csv")


def after_export(record: Record, run: Path, kind: str) -> Iterator[str]:
    """Yield the ending of `export`, where `kind` is the value of `--to`."""
    if kind == "onnx":
        yield _model_quality(record)
        yield _predict(
            "Next, load the model in ONNX Runtime. Its JSON file says how to prepare the inputs. "
            "To get predictions to compare with",
            run,
        )
    elif kind == "label-studio":
        yield _label_quality(record)
        purpose = (
            "Next, have the tasks answered in Label Studio, export the answers, and add them to "
            "the old labels in a new run"
        )
        yield _new_round(purpose, record, run, "EXPORT.json")
    else:
        unmeasured = "These shares are estimates, and were not measured against further votes."
        yield unmeasured if kind == "expected-votes" else _label_quality(record)
        yield _review(record, run)


def after_simulate(sets: Labels, truth: Labels, data: Path, out: Path) -> Iterator[str]:
    """Yield the ending of `simulate`. `truth` has the true labels of the rows of `sets`."""
    pairs, are_tags = zip(truth.sets(), sets.sets(), strict=True), truth.are_tags
    kept = sum(set(true) <= set(given) for true, given in pairs)
    yield (
        f"The sets are simulated, and {kept / len(sets):.0%} of them hold "
        f"{'all the true tags' if are_tags else 'the true class'} of their row."
    )
    flags = ["--labels", out, *["--tags"] * are_tags, "--out", "run"]
    yield _step("Next, train on the examples with these sets as their labels", "fit", data, *flags)

"""Joining examples and labels with what else the user knows, for the command and for Python."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from pathlib import Path

import numpy as np

from partiallabel.data.cells import cell_text
from partiallabel.data.dataset import Dataset
from partiallabel.data.knowledge import Knowledge
from partiallabel.data.labels import Labels
from partiallabel.data.scales import with_order
from partiallabel.errors import InputError
from partiallabel.pipeline.validation import check_labels
from partiallabel.reading.corrections import with_corrections
from partiallabel.reading.crowd_facts import (
    read_class_shares,
    read_prices,
    with_adjudicator,
    with_silence_as_votes,
)
from partiallabel.reading.descriptions import read_descriptions
from partiallabel.reading.gold import gold_in, gold_sheet
from partiallabel.reading.options import Reading
from partiallabel.reading.probabilities import probabilities_in
from partiallabel.reading.tables import read_sheet
from partiallabel.runs.continuing import EarlierRun

# Why each of these fields of `Knowledge` has no meaning for tags.
_NOT_FOR_TAGS = {
    "order": "tags are not a scale",
    "class_shares": "a row can have several tags, so their shares need not add up to 1",
    "prices": "the search for cheaper annotators works only when each row has one class",
    "probabilities": "a model's probabilities can be used only when each row has one class",
}


def _check_kind(knowledge: Knowledge, labels: Labels) -> None:
    """Stop at an option that is for the other kind of label."""
    for name, reason in _NOT_FOR_TAGS.items():
        if labels.are_tags and getattr(knowledge, name) is not None:
            flag = name.replace("_", "-")
            raise InputError(f"--{flag} cannot be used with --tags, since {reason}. Leave it out.")
    if (threshold := knowledge.threshold) is not None:
        if not labels.are_tags:
            raise InputError("--threshold is for tags. Add --tags, or leave it out.")
        if not (isinstance(threshold, Real) and 0 < threshold < 1):
            raise InputError(f"--threshold is {threshold!r}. Give a number above 0 and below 1.")


def assemble(
    data: Dataset,
    knowledge: Knowledge,
    reading: Reading,
    earlier: EarlierRun | None = None,
    *,
    gold_row_names: Sequence[str] | None = None,
    gold_adds_classes: bool = True,
) -> Dataset:
    """Return the whole input of `fit` or `resolve`, for the command and for Python alike.

    Parameters
    ----------
    data
        The examples and labels as they were read. Its notes gain whatever is left out or added.
    knowledge
        What the user knows besides. The result holds it in its checked form.
    reading
        The options that `data` was read with. They also apply to the files in `knowledge`.
    earlier
        The run of `--from`. It adds its decisions, and the options that `knowledge` leaves open.
    gold_row_names
        What the gold calls each row, if that is not the row's id in the labels.
    gold_adds_classes
        Whether a class that only the gold names is added to the classes. Otherwise it is refused.
    """
    labels, notes = data.labels, data.notes
    assert labels is not None
    if earlier:
        knowledge = replace(knowledge, **earlier.record.knowledge | knowledge.stored())

    _check_kind(knowledge, labels)
    labels = replace(labels, threshold=knowledge.threshold)

    # What is known of single rows. Each step may add classes, and probabilities may add rows.
    labels = with_silence_as_votes(labels, notes)
    labels = with_corrections(labels, knowledge.corrections, notes, reading.missing)
    gold, probabilities = None, None
    if (sheet := knowledge.probabilities) is not None:
        check_labels(labels)
        sheet = read_sheet(sheet) if isinstance(sheet, Path) else sheet
        labels, covered_rows, chances = probabilities_in(sheet, labels, notes)
    if knowledge.gold is not None:
        labels, gold = gold_in(
            gold_sheet(knowledge.gold),
            labels,
            notes,
            reading,
            admits_classes=gold_adds_classes,
            ids=gold_row_names,
        )
    if earlier:
        labels = earlier.corrected(labels, gold, notes)
    if knowledge.adjudicator is not None:
        knowledge = replace(knowledge, adjudicator=cell_text(knowledge.adjudicator))
        labels = with_adjudicator(labels, knowledge.adjudicator)
    if knowledge.prices is not None:
        knowledge = replace(knowledge, prices=read_prices(knowledge.prices, labels, reading))
        labels = replace(labels, prices=knowledge.prices)
        if gold is None:
            notes.append(
                "The prices are not used. To find the cheapest annotators who are accurate "
                "enough, the run needs checked rows: add --gold."
            )

    # What is known of the classes, which are now complete.
    if sheet is not None:
        added_classes = len(labels.classes) - chances.shape[1]
        probabilities = covered_rows, np.pad(chances, ((0, 0), (0, added_classes)))
    descriptions = earlier.descriptions if earlier else {}
    if knowledge.descriptions is not None:
        descriptions = read_descriptions(knowledge.descriptions, labels.classes, reading)
    if knowledge.order is not None:
        labels = with_order(labels, knowledge.order)
    elif earlier:
        labels = earlier.ordered(labels)
    if knowledge.class_shares is not None:
        shares = read_class_shares(knowledge.class_shares, labels)
        labels = replace(labels, class_shares=tuple(shares.values()))
        knowledge = replace(knowledge, class_shares=shares)

    return replace(
        data,
        ids=labels.ids,
        labels=labels,
        groups=data.groups and [*data.groups, *[""] * (len(labels) - len(data.groups))],
        gold=gold,
        probabilities=probabilities,
        knowledge=replace(knowledge, descriptions=descriptions),
    )

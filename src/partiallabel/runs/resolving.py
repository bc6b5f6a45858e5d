"""A run without a classifier: labels resolved from themselves, and any given probabilities."""

from collections.abc import Iterable

import numpy as np

from partiallabel.data.dataset import Dataset
from partiallabel.data.decisions import narrowed
from partiallabel.data.scales import with_order
from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.echo import repeats_the_votes
from partiallabel.inference.infer import infer
from partiallabel.inference.outcome import outcome_of
from partiallabel.pipeline.decided import within_decided_sets
from partiallabel.pipeline.validation import check_labels, check_memory
from partiallabel.reading.gold import gold_in
from partiallabel.reading.options import Reading
from partiallabel.reading.probabilities import probabilities_in
from partiallabel.reading.sheet import Sheet
from partiallabel.report.gallery import collect_gallery
from partiallabel.runs.record import Record, Source
from partiallabel.runs.run import Run, finished

_LEAST_PROBABILITY = 1e-6
_REPEATED = (
    "The probabilities were not used. They follow the majority even where it is narrow or "
    "unreliable, as those of a model that trained on these rows do. Give cross-validated ones, "
    "such as from scikit-learn's cross_val_predict."
)


def resolved_run(
    data: Dataset,
    probabilities: Sheet | None,
    gold: Sheet | None,
    source: Source | None = None,
    order: str | Iterable[object] | None = None,
    model: str = "auto",
) -> Run:
    """What reading the two sheets leaves out or adds joins the data's notes."""
    labels, notes, beliefs, truth = data.labels, data.notes, None, None
    assert labels is not None
    check_labels(labels)
    if probabilities is not None:
        labels, rows, chances = probabilities_in(probabilities, labels, notes)
    if gold is not None:
        flags = {name: source.reading[name] for name in ("missing", "keep_class") if source}
        labels, truth = gold_in(gold, labels, notes, Reading(**flags))
    if probabilities is not None:
        chances = np.pad(chances, ((0, 0), (0, len(labels.classes) - chances.shape[1])))
        beliefs = Beliefs(rows, np.log(chances + _LEAST_PROBABILITY))
    check_memory(labels)
    labels = with_order(labels, order)
    groups = data.groups and [*data.groups, *[""] * (len(labels) - len(data.groups))]
    alone = infer(narrowed(labels), vote_model=model)
    inference = alone.with_beliefs(beliefs) if beliefs else alone
    if repeats_the_votes(inference):
        inference = alone
        notes.append(_REPEATED)
    outcome = outcome_of(inference, gold=truth, groups=groups)
    outcome = within_decided_sets(outcome, labels)
    start = Record(finished=False, request=None, fingerprint="", data=source, notes=notes)
    start.settings = {} if model == "auto" else {"model": model}
    gallery = collect_gallery(outcome.resolution)
    return Run(finished(start, outcome), outcome, gallery=gallery, golden=data.golden)

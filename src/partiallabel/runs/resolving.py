"""A run without a classifier: labels resolved from themselves, and any given probabilities."""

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
from partiallabel.report.gallery import collect_gallery
from partiallabel.runs.record import Record, Source
from partiallabel.runs.run import Run, finished

# This is added to each probability, so that a zero has a logarithm and the votes can overrule it.
_LEAST_PROBABILITY = 1e-6
_REPEATED = (
    "The probabilities were not used, because they seem to come from a model that trained on "
    "these rows: they follow the majority vote even where it is narrow or unreliable. Give "
    "cross-validated probabilities, such as those of scikit-learn's cross_val_predict."
)


def resolved_run(data: Dataset, model: str = "auto", source: Source | None = None) -> Run:
    """Resolve the labels of what `assemble` returned, with the model of votes called `model`."""
    assert data.labels is not None
    check_labels(data.labels)
    check_memory(data.labels)
    labels = with_order(data.labels)
    inference = infer(narrowed(labels), vote_model=model)
    if data.probabilities:
        rows, chances = data.probabilities
        informed = inference.with_beliefs(Beliefs(rows, np.log(chances + _LEAST_PROBABILITY)))
        if repeats_the_votes(informed):
            data.notes.append(_REPEATED)
        else:
            inference = informed
    outcome = within_decided_sets(outcome_of(inference, gold=data.gold, groups=data.groups), labels)
    start = Record(
        finished=False,
        request=None,
        fingerprint="",
        data=source,
        notes=data.notes,
        knowledge=data.knowledge.stored(),
        settings={} if model == "auto" else {"model": model},
    )
    gallery = collect_gallery(outcome.resolution)
    return Run(finished(start, outcome), outcome, gallery=gallery, golden=data.golden)

"""What is said of a result, for each kind of label: one class a row, or any number of tags."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import pandas as pd

from partiallabel.analysis import annotators, cautions, classes, reliability, scores, summary
from partiallabel.analysis.tags import scores as tag_scores
from partiallabel.analysis.tags import summary as tag_summary
from partiallabel.analysis.tags import tables as tag_tables
from partiallabel.data.labels import Labels
from partiallabel.inference.outcome import Outcome, TrialScore


class Kind(NamedTuple):
    """The functions that describe a result of one kind.

    Attributes
    ----------
    annotators, confusions, counts, pairs
        The content of `annotators.csv`, `confusions.csv`, `classes.csv` and `pairs.csv`.
    findings, cautions
        The sentences of the summary, and the warnings.
    evaluation
        The scores of some resolved rows against their true labels.
    """

    annotators: Callable[[Outcome], pd.DataFrame]
    confusions: Callable[[Outcome], pd.DataFrame]
    counts: Callable[[Outcome], pd.DataFrame]
    pairs: Callable[[Labels], pd.DataFrame]
    findings: Callable[[Outcome, Sequence[TrialScore]], list[str]]
    cautions: Callable[..., list[str]]
    evaluation: Callable[..., dict[str, Any]]


_CLASSES = Kind(
    annotators.annotator_quality,
    annotators.confusions,
    classes.class_counts,
    reliability.annotator_pairs,
    summary.findings,
    cautions.cautions,
    scores.resolved_evaluation,
)
_TAGS = Kind(
    tag_tables.annotator_quality,
    tag_tables.annotators_by_tag,
    tag_tables.tag_counts,
    tag_tables.annotator_pairs,
    tag_summary.findings,
    tag_summary.cautions,
    tag_scores.resolved_evaluation,
)


def kind_of(labels: Labels) -> Kind:
    return _TAGS if labels.are_tags else _CLASSES

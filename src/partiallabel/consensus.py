"""`resolve`: labels from votes alone, or with your own model's probabilities."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from partiallabel.analysis.kinds import kind_of
from partiallabel.analysis.rows import resolved_rows
from partiallabel.analysis.scores import measured_accuracy
from partiallabel.data.dataset import Dataset
from partiallabel.data.knowledge import Knowledge
from partiallabel.data.labels import Labels
from partiallabel.data.table import Table
from partiallabel.errors import InputError, warn
from partiallabel.inference.expected_votes import expected_votes
from partiallabel.pipeline.validation import check_labels
from partiallabel.reading.frames import as_pandas
from partiallabel.reading.options import Reading
from partiallabel.reading.pairing import by_text, frame_ids
from partiallabel.reading.probabilities import lined_up, probability_ids
from partiallabel.reading.reader import read_labels
from partiallabel.reading.sheet import Sheet
from partiallabel.reading.tables import read_sheet
from partiallabel.reading.tables.frame import from_frame, is_frame
from partiallabel.reading.targets import given_labels, numbered_classes, read_targets
from partiallabel.report.page import render_opening
from partiallabel.runs.assembling import assemble
from partiallabel.runs.resolving import resolved_run
from partiallabel.runs.run import Run


class Consensus:
    """The result of `resolve`: each row's label, and each annotator's quality.

    `print(result)` gives a summary. In a notebook, the result shows the opening of the report. Do
    not call the constructor yourself.

    Attributes
    ----------
    labels : DataFrame
        The columns of `labels.csv`, indexed by id, such as `label`, `confidence`, `status` and
        `majority`. With tags, `label` is `a|b`, and is empty for a row without tags.
    probabilities : DataFrame
        Each row's probabilities, with a column per class or tag, indexed by id.
    expected_votes : DataFrame
        The share of further annotators who would give each class, indexed by id.
    annotators, confusions, classes, pairs : DataFrame
        The tables that a run stores as `annotators.csv`, `confusions.csv`, `classes.csv` and
        `pairs.csv`. `annotators` is sorted worst first, and has each annotator's `answers`,
        `accuracy` (with tags, `f1`), `commonest_mistake` and `flags`.
    measured : DataFrame
        The accuracy on the `gold` rows of the resolved labels, the majority vote and the best
        annotator, each with a 95% interval. It is empty without `gold`. With tags, the column `f1`
        holds the micro-F1, and the row `macro` holds the macro-F1 of the resolved labels.
    """

    def __init__(self, run: Run) -> None:
        class_values = run.record.class_values or run.record.classes
        self._values = dict(zip(run.record.classes, class_values, strict=True))
        self._run, self._resolution = run, run.outcome.resolution
        self._kind = kind_of(self._resolution.labels)
        self._ids = pd.Index(self._resolution.labels.given_ids())
        if self._ids.nlevels == 1:
            self._ids.name = "id"

    def _with_values(self, table: pd.DataFrame, *columns: str) -> pd.DataFrame:
        """Put the caller's own values for the classes into `columns` of `table`."""
        if any(not isinstance(value, str) for value in self._values.values()):
            for column in table.columns.intersection(columns):
                values = [self._values.get(name) for name in table[column]]
                table[column] = pd.Series(values, table.index, object).infer_objects()
        return table

    def __repr__(self) -> str:
        """Return the summary that the command prints."""
        return "\n".join(self._run.record.summary)

    def _repr_html_(self) -> str:
        return render_opening(self._run.outcome, self._run.record.cautions, has_classifier=False)

    @cached_property
    def labels(self) -> pd.DataFrame:
        """Each row's label and confidence, with the columns of `labels.csv`, indexed by id."""
        single = [] if self._run.record.tags else ["label", "majority"]  # Tags stay `a|b`.
        table = self._with_values(resolved_rows(self._resolution), "runner_up", *single)
        return table.drop(columns="id").set_axis(self._ids)

    @cached_property
    def probabilities(self) -> pd.DataFrame:
        """Each row's probabilities, with a column per class, indexed by id."""
        classes = list(self._values.values())
        return pd.DataFrame(self._resolution.distributions, self._ids, classes)

    @cached_property
    def expected_votes(self) -> pd.DataFrame:
        """The share of further annotators who would give each class, indexed by id.

        Use these shares as soft labels when the question is a matter of opinion. A row with 60
        votes for "rude" and 40 for "polite" keeps shares near 0.6 and 0.4 here, whereas its
        `probabilities` become surer of one class as the votes grow.
        """
        shares = expected_votes(self._resolution.labels, self._run.outcome.beliefs)
        return pd.DataFrame(shares, self._ids, list(self._values.values()))

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """The agreement and Cohen's kappa of each pair of annotators, as in `pairs.csv`."""
        return self._kind.pairs(self._resolution.labels)

    @cached_property
    def annotators(self) -> pd.DataFrame:
        """Each annotator's quality, with the columns of `annotators.csv`."""
        return self._kind.annotators(self._run.outcome)

    @cached_property
    def confusions(self) -> pd.DataFrame:
        """How each annotator answers for each true class, as in `confusions.csv`."""
        return self._with_values(self._kind.confusions(self._run.outcome), "truth", "answer", "tag")

    @cached_property
    def classes(self) -> pd.DataFrame:
        """How many rows each class has, with the columns of `classes.csv`."""
        return self._with_values(self._kind.counts(self._run.outcome), "class")

    @property
    def measured(self) -> pd.DataFrame:
        """The accuracy on the gold rows of the labels, the majority and the best annotator."""
        return measured_accuracy(self._run.outcome.measured)

    def save(self, path: str | Path) -> None:
        """Write the labels and the report to a folder, as `partiallabel resolve` does.

        Parameters
        ----------
        path : str or Path
            A new or empty folder.
        """
        self._run.save(Path(path))


def resolve(
    votes: Any,
    *,
    probabilities: Any = None,
    gold: Any = None,
    order: Sequence[Any] | None = None,
    model: str = "auto",
    class_shares: Mapping[Any, float] | None = None,
    adjudicator: Any = None,
    prices: Any = None,
    tags: bool = False,
    threshold: float | None = None,
) -> Consensus:
    """Estimate each row's true label from its votes, and how accurate each annotator is.

    Parameters
    ----------
    votes : path, DataFrame, array-like or Labels
        A label file, a DataFrame with a row per vote (such as `task,worker,label`), or a DataFrame
        or array with a column per annotator. To set reading options or to apply corrections, call
        `read_labels` first and pass its result.
    probabilities : path, DataFrame or array-like, optional
        Your own classifier's probabilities, as further evidence. They must be out-of-sample, as
        those of `cross_val_predict` are. A table needs ids and a column per class. An array needs
        its rows in the order in which the ids first appear in `votes`, and its classes sorted.
    gold : path, DataFrame, Series or dict, optional
        The true labels of some randomly chosen rows, by id, such as ``{"t17": "cat"}``. The result
        learns from these rows, and reports its accuracy on them in `measured`.
    order : sequence, optional
        If the classes form a scale, such as star ratings, all of them from lowest to highest.
    model : str, default="auto"
        The model of how annotators err. "auto" averages several. To use only one, name "majority",
        "dawid-skene", "mace", "difficulty", "hierarchical", "subtypes", "ordinal", "partial" or
        "rules". The manual's page "How labels are resolved" describes them.
    class_shares : dict, optional
        How common the classes are, if you know, such as ``{"cat": 0.9, "dog": 0.1}``.
    adjudicator : str, optional
        An annotator whose answers are final. They also help to assess the other annotators.
    prices : path or dict, optional
        The price of one vote by each annotator. With 30 or more `gold` rows, the summary then names
        the cheapest set of annotators that does about as well as all of them.
    tags : bool, default=False
        Whether a row can have any number of tags, in place of one class. The answer `a|b` then
        means both tags, and an empty answer means no tag.
    threshold : float, optional
        With `tags`, a row gets each tag whose probability is at least this. By default, thresholds
        are chosen to maximise the expected F1 score.

    Returns
    -------
    Consensus
        The labels, their probabilities, and the annotators' quality.

    Raises
    ------
    InputError
        If the input is wrong or ambiguous.

    Examples
    --------
    Three annotators label 30 pictures, and the third says "dog" for every one.

    >>> import pandas as pd
    >>> from partiallabel import resolve
    >>> truth = ["cat", "dog"] * 15
    >>> votes = pd.DataFrame({"rater1": truth, "rater2": truth, "rater3": "dog"})
    >>> result = resolve(votes)
    >>> result.labels["label"].tolist() == truth
    True
    >>> result.annotators["annotator"].iloc[0]
    'rater3'
    """
    if isinstance(votes, Labels) and tags and not votes.are_tags:
        raise InputError("These labels were read as classes. Give tags=True to read_labels too.")
    reading = Reading(tags=tags or (isinstance(votes, Labels) and votes.are_tags))
    if isinstance(votes, list) and votes and isinstance(votes[0], list):
        votes = np.array(votes, object)
    if isinstance(votes, np.ndarray) and votes.ndim == 2:
        labels, values, notes = read_targets(votes, None, len(votes), reading)
        answers: Iterable[Any] = values.tolist()
        labels = replace(labels, id_values=by_text(range(len(votes))))
    else:
        labels, notes = votes if isinstance(votes, Labels) else read_labels(votes, tags=tags), []
        frame = as_pandas(votes.to_frame("label") if hasattr(votes, "to_frame") else votes)
        answers = given_labels(frame, labels) if is_frame(frame) and not tags else ()
    check_labels(labels)
    sheet = _probability_sheet(probabilities, labels, notes)
    if sheet and labels.id_values and is_frame(probabilities):  # They may add rows.
        added = frame_ids(probabilities, probability_ids(sheet, labels))
        labels = replace(labels, id_values={**added, **labels.id_values})
    knowledge = Knowledge(
        gold=gold,
        probabilities=sheet,
        order=order,
        class_shares=class_shares,
        adjudicator=adjudicator,
        prices=prices,
        threshold=threshold,
    )
    data = assemble(
        Dataset(labels.ids, Table(len(labels)), labels, notes=notes), knowledge, reading
    )
    run = resolved_run(data, model)
    for message in [*data.notes, *run.record.cautions]:
        warn(message)
    run.record.class_values = list(numbered_classes(run.record.classes, answers))
    return Consensus(run)


def _probability_sheet(probabilities: Any, labels: Labels, notes: list[str]) -> Sheet | None:
    """Return the probabilities as a table with ids, whatever form they came in."""
    if probabilities is None:
        return None
    if isinstance(probabilities, str | PathLike):
        return read_sheet(Path(probabilities))
    if not is_frame(probabilities):
        try:
            array = np.asarray(probabilities, float)
        except (TypeError, ValueError):
            raise InputError("probabilities must be a path, a DataFrame or numbers.") from None
        array, names = lined_up(array, labels, notes)
        probabilities = pd.DataFrame(array, pd.Index(list(labels.ids), name="id"), names)
    return from_frame(probabilities, "probabilities")

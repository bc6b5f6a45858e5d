"""What the two scikit-learn classifiers share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from PIL.Image import Image
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassifierMixin, TransformerMixin
from sklearn.utils import check_random_state, estimator_html_repr
from sklearn.utils.validation import check_is_fitted, column_or_1d, validate_data

from partiallabel.analysis import rows
from partiallabel.analysis.kinds import kind_of
from partiallabel.analysis.scores import measured_accuracy
from partiallabel.data.dataset import Dataset, readable
from partiallabel.data.knowledge import Knowledge
from partiallabel.data.labels import Labels
from partiallabel.data.table import Table, table_from_array
from partiallabel.errors import InputError, warn
from partiallabel.learners.base import Runtime
from partiallabel.learners.outside import NOT_STORED
from partiallabel.pipeline.fit import FitInput, fit
from partiallabel.reading.frames import as_pandas, from_frame, from_sequence
from partiallabel.reading.gold import gold_ids, gold_sheet
from partiallabel.reading.options import Reading
from partiallabel.reading.pairing import Pairing, ids_for
from partiallabel.reading.reserved import with_reserved
from partiallabel.reading.targets import read_targets
from partiallabel.report.page import render_opening
from partiallabel.runs.assembling import assemble
from partiallabel.runs.fitting import run_of, started
from partiallabel.runs.folder import REPORT
from partiallabel.runs.run import Run
from partiallabel.support.install import untried_sentence
from partiallabel.support.settings import Request
from partiallabel.training.world import World


class BaseClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """The fit, the results and the saving of a classifier, for either kind of label.

    A subclass has the constructor, `predict`, `predict_proba` and `score`.
    """

    method: Any
    encoder: Any
    epochs: int | None
    classes: Sequence[Any] | None
    settings: Mapping[str, Any] | None
    time_budget: float | None
    device: str
    random_state: Any
    adjudicator: Any

    def _reading(self, notes: list[str]) -> Reading:
        """Return how `y` is read."""
        raise NotImplementedError

    def _options(self) -> tuple[Request, Knowledge]:
        """Return the parameters that only this kind of label has."""
        raise NotImplementedError

    def __sklearn_tags__(self) -> Any:
        """Tell scikit-learn that `X` may be sparse or have gaps."""
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float32"]
        return tags

    def _repr_html_(self) -> str:
        """Show the opening of the report above scikit-learn's diagram, once fitted."""
        diagram = str(estimator_html_repr(self))
        if not hasattr(self, "_outcome"):
            return diagram
        warnings = kind_of(self._resolution.labels).cautions(self._outcome, has_classifier=True)
        return render_opening(self._outcome, warnings, has_classifier=True) + diagram

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _reads_by_name(self, columns: Iterable[str]) -> bool:
        """Return whether a DataFrame's `columns` are matched by their names, not their order."""
        if self._takes_images or hasattr(self, "feature_names_in_"):
            return True
        # In a run of the command, x0, x1 and so on may be a file's names or an array's positions.
        return self._run.record.named_columns is None and set(self._schema) <= set(columns)

    def _examples(self, X: Any, *, reset: bool) -> Table:
        """Return `X` as a table. With `reset`, as in a fit, record its columns."""
        schema = None if reset else self._schema
        X = [X] if isinstance(X, str | Path | Image) and not reset else as_pandas(X)
        named = hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)
        examples: Table | None
        if named and (reset or self._reads_by_name(X.columns)):
            if reset:
                validate_data(self, X, skip_check_array=True)
            examples = from_frame(X, schema)
        else:
            examples = from_sequence(X, schema)
        if examples is not None:
            readable(Dataset([""] * len(examples), examples), skip=False)
            return examples
        if isinstance(X, str | Path):
            raise InputError("X is one string. Pass a list of texts or paths, or a DataFrame.")
        if getattr(X, "ndim", 0) == 1 and X.dtype == object:
            X = X.tolist()  # A series of vectors.
        X = validate_data(
            self,
            X,
            reset=reset,
            accept_sparse="csr",
            dtype=[np.float64, np.float32],
            ensure_all_finite="allow-nan",
        )
        if schema and set(schema) < set(columns := getattr(self, "feature_names_in_", ())):
            X = X[:, [name in schema for name in columns]]  # Ids and truth were left out.
        return table_from_array(X.toarray() if issparse(X) else X, "X")

    def fit(
        self,
        X: Any,
        y: Any,
        groups: Any = None,
        *,
        classes: Sequence[Any] | None = None,
        gold: Any = None,
        sample_weight: Any = None,
        callback: Callable[[dict[str, float]], object] | None = None,
    ) -> Self:
        """Train the classifier, and estimate the true label of each training row.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples: a matrix, a pandas or polars DataFrame, a list of texts, a list of images
            or of their paths, or an array of images with the shape (rows, height, width, 3).
        y : array-like, DataFrame or Labels
            The labels: a list of candidate sets such as ``[{"cat", "dog"}, {"cat"}]``, plain
            labels, a matrix of 0/1 or of vote counts with a column per class, or a DataFrame of
            votes such as `task,worker,label`. None marks an unlabelled row. If `y` and `X` have
            the same ids, such as a pandas index, their rows are paired by id. An array or a list is
            paired with `X` by position. For tags, an empty set or a row of zeros means no tag.
        groups : array-like of shape (rows,), optional
            A value for each row, such as a patient's id. The fit's own cross-validation keeps rows
            with the same value in the same fold.
        classes : sequence, optional
            All the classes. This overrides the constructor's `classes`.
        gold : path, DataFrame, Series or dict, optional
            The true labels of some randomly chosen rows, such as ``{17: "cat", 240: "dog"}``. The
            fit learns from these rows, and reports its accuracy on them in `measured_`. Name each
            row by its index or its id in the DataFrame `X`, or by its position from 0 if `X` is an
            array or a list. If `y` came from `read_labels`, use the ids in `y.ids` instead.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts in training. Weights are paired with rows as `y` is.
        callback : callable, optional
            Called after each epoch of the main network, with a dict of `epoch`, `loss` and the
            method's other figures. "auto" may choose a model that has no epochs, so use a callback
            with a method that trains a network, such as "pico".

        Returns
        -------
        self
            The fitted classifier.

        Raises
        ------
        InputError
            If the input is wrong or ambiguous. The classifier then stays as it was.
        """
        if y is None:
            raise InputError(
                f"{type(self).__name__} requires y to be passed, but the target y is None."
            )
        # Nothing is set on `self` before the end, so that a fit which fails changes nothing.
        scratch = BaseClassifier()
        examples = scratch._examples(X, reset=True)
        classes = self.classes if classes is None else classes
        notes: list[str] = []
        reading = self._reading(notes)
        pairing = Pairing(X, examples, notes)
        y = y if reading.tags else _one_column(y)
        labels, class_values = _paired_labels(y, pairing, reading, classes)
        groups = None if groups is None else pairing.groups(groups)
        data = Dataset(
            labels.ids,
            with_reserved(examples, labels, reading, notes, "X", groups),
            labels if isinstance(y, Labels) else pairing.with_ids_of_X(labels),
            groups,
            notes,
            sample_weight=None if sample_weight is None else pairing.weights(sample_weight),
        )
        gold_row_names = None  # Gold goes by the ids of `Labels`, or else by those of `X`.
        if gold is not None and not isinstance(y, Labels):
            gold = pairing.gold(gold, labels)
            gold_row_names = list(ids_for(X, len(labels), *gold_ids(gold_sheet(gold)))[1])
        request, knowledge = self._options()
        knowledge = replace(knowledge, gold=gold, adjudicator=self.adjudicator)
        data = assemble(
            data, knowledge, reading, gold_row_names=gold_row_names, gold_adds_classes=False
        )
        for note in dict.fromkeys(notes):
            warn(note)

        request = self._request(request, data.knowledge)
        runtime = Runtime(World(self.device))
        if callback:
            runtime = replace(runtime, observer=lambda trained: callback(dict(trained.history[-1])))
        fitted = fit(FitInput(data, request), runtime)
        start = started(data, request)
        start.class_values = class_values.tolist()
        start.given_classes = None if self.classes is None else np.asarray(self.classes).tolist()
        start.named_columns = hasattr(scratch, "feature_names_in_")
        self._adopt(run_of(start, fitted, data), class_values)
        for name in ("n_features_in_", "feature_names_in_"):
            self.__dict__.pop(name, None)
            if hasattr(scratch, name):
                setattr(self, name, getattr(scratch, name))
        for caution in self._run.record.later_cautions():
            if caution != NOT_STORED:
                warn(caution)
        if fitted.untried:  # Python prints no summary, which is where the command says this.
            warn(untried_sentence(fitted.untried))
        return self

    def _request(self, options: Request, knowledge: Knowledge) -> Request:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        return replace(
            options,
            method=self.method,
            encoder=self.encoder,
            epochs=self.epochs,
            seed=int(seed),
            time_budget=self.time_budget,
            overrides=self.settings or {},
            descriptions=knowledge.descriptions,
        )

    def __getstate__(self) -> dict[str, Any]:
        """Leave the examples that the report shows out of a pickle."""
        state = dict(super().__getstate__())
        if run := state.get("_run"):
            gallery = replace(run.gallery, previews={row: {} for row in run.gallery.previews})
            kept = {name: content for name, content in run.kept.items() if name != REPORT}
            state["_run"] = replace(run, gallery=gallery, kept=kept)
        return state

    def _adopt(self, run: Run, classes: np.ndarray) -> None:
        """Set the fitted attributes from a run, and the caller's own values for its classes."""
        model, outcome = run.model, run.outcome
        assert model is not None
        self._run, self._model = run, model
        self._outcome, self._resolution = outcome, outcome.resolution
        self._schema, self.classes_ = model.features.schema, classes
        self.label_distributions_ = self._resolution.distributions
        self.measured_ = measured_accuracy(outcome.measured)
        self.history_ = pd.DataFrame(list(run.history))

    @property
    def _takes_images(self) -> bool:
        return set(self._schema.values()) == {"image"}

    def _inputs(self, X: Any, *, checked: bool = True) -> Any:
        check_is_fitted(self)
        return self._model.inputs(self._examples(X, reset=False), self.device, checked=checked)

    def unfamiliarity(self, X: Any) -> np.ndarray:
        """Measure how unlike the training rows each row is.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples, in the same form as in `fit`. A single text or image is also accepted.

        Returns
        -------
        ndarray of shape (rows,)
            A number from 0 (typical) to 1 (unlike any training row). A value of 0.95 means that the
            row is further from its nearest training rows than 95% of the training rows are from
            theirs. So 5% of ordinary rows are above 0.95. If far more are, do not trust their
            confidences.
        """
        inputs = self._inputs(X, checked=False)
        return self._model.unfamiliarity(inputs)

    def class_counts(self) -> pd.DataFrame:
        """Estimate how many training rows each class has.

        Returns
        -------
        DataFrame
            The table that a run stores as `classes.csv`. It has each `class` as text, and the
            estimated `count` with a range from `low` to `high`, for all rows and for each of the
            fit's `groups`. With 30 or more random gold rows, that range is a 95% interval.
        """
        check_is_fitted(self)
        return kind_of(self._resolution.labels).counts(self._outcome)

    def transform(self, X: Any) -> np.ndarray:
        """Return an embedding of each row.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples, in the same form as in `fit`. A single text or image is also accepted.

        Returns
        -------
        ndarray of shape (rows, dimensions)
            A vector of unit length for each row. If the model has a neural network, this is the
            network's embedding. Otherwise it is the row's logits, minus their mean.
        """
        inputs = self._inputs(X)
        return self._model.embeddings(inputs)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """Name the columns that `transform` returns.

        Parameters
        ----------
        input_features : array-like of str, optional
            Not used. scikit-learn's pipelines pass it.

        Returns
        -------
        ndarray of str
            "embedding0", "embedding1" and so on.
        """
        check_is_fitted(self)
        size = self._model.embeddings(self._model.features.example()).shape[1]
        return np.array([f"embedding{index}" for index in range(size)], dtype=object)

    def _rows(self) -> pd.DataFrame:
        check_is_fitted(self)
        return rows.resolved_rows(self._resolution).assign(id=self._resolution.labels.given_ids())

    def review_queue(self) -> pd.DataFrame:
        """List the training rows in the order in which a person should check them.

        Rows whose single label is probably wrong come first, then the others from the least
        confident up, and unlabelled rows last. Gold and corrected rows are left out.

        Returns
        -------
        DataFrame
            The columns of `labels.csv`, such as `id`, `label`, `confidence` and `runner_up`.
            Classes are given as text. The index is each row's position in `X`.
        """
        return rows.review_queue(self._rows())

    def annotator_quality(self) -> pd.DataFrame:
        """Estimate how accurate each annotator is.

        Returns
        -------
        DataFrame
            The table that a run stores as `annotators.csv`, with the worst annotator first. Its
            columns include `annotator`, `answers` and `accuracy` (for tags, `f1`).
        """
        check_is_fitted(self)
        return kind_of(self._resolution.labels).annotators(self._outcome)

    def confusions(self) -> pd.DataFrame:
        """Estimate how likely each annotator is to give each answer for each true class.

        Returns
        -------
        DataFrame
            The table that a run stores as `confusions.csv`, with the columns `annotator`, `truth`,
            `answer` and `probability`. For tags, it has each annotator's `recall` and
            `false_tick_rate` for each `tag`. Classes are given as text.
        """
        check_is_fitted(self)
        return kind_of(self._resolution.labels).confusions(self._outcome)

    def save(self, path: str | Path) -> None:
        """Write the model, the labels and the report to a folder that `load` and commands open.

        Parameters
        ----------
        path : str or Path
            A new or empty folder.
        """
        check_is_fitted(self)
        self._run.save(Path(path))
        if not self._model.members[0].predictor.can_be_stored:
            warn(NOT_STORED)

    def _scored_rows(
        self, X: Any, y: Any, sample_weight: Any, reading: Reading
    ) -> tuple[np.ndarray, Labels, np.ndarray]:
        """Return the predictions for `X`, its labels, and weights that are 0 without a label."""
        examples, model = self._examples(X, reset=False), self._model
        pairing = Pairing(X, examples, [])
        labels, _ = _paired_labels(y, pairing, reading, fitted=self.classes_)
        weights = labels.answered.astype(float)
        if not weights.any():
            raise InputError("No row of y has a label, so there is nothing to score.")
        if sample_weight is not None:
            weights *= pairing.weights(sample_weight)
        if not weights.sum() > 0:
            raise InputError(
                "sample_weight is 0 for every labelled row: there is no weight to score by."
            )
        for note in pairing.notes:
            warn(note)
        chosen = model.chosen(model.probabilities(model.inputs(examples, self.device)))
        return chosen, labels, weights


def _paired_labels(
    y: Any, pairing: Pairing, reading: Reading, classes: Any = None, fitted: Any = None
) -> tuple[Labels, np.ndarray]:
    """Return `y` as labels in the order of `X`, and the classes as the caller's own values."""

    def read(ordered: Any) -> tuple[Labels, np.ndarray, list[str]]:
        # A polars object is converted only now, or it would pair by an index that it never had.
        X, count = pairing.X, len(pairing.examples)
        return read_targets(as_pandas(ordered), X, count, reading, classes, fitted=fitted)

    labels, class_values, notes = read(pairing.targets(y, lambda ordered: read(ordered)[0]))
    pairing.notes += notes
    return labels, class_values


def _one_column(y: Any) -> Any:
    """Flatten a `y` of one column, with scikit-learn's usual warning."""
    if getattr(y, "shape", ())[1:] != (1,) or issparse(y):
        return y
    flat = column_or_1d(as_pandas(y), warn=True)
    return y.iloc[:, 0] if hasattr(y, "iloc") else flat

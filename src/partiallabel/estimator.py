"""The scikit-learn classifier."""

from collections.abc import Callable, Mapping, Sequence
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

from partiallabel.analysis import annotators, predictions, rows
from partiallabel.analysis.cautions import cautions
from partiallabel.analysis.classes import class_counts
from partiallabel.analysis.scores import covered, measured_accuracy
from partiallabel.consensus import Consensus
from partiallabel.data.dataset import Dataset, readable
from partiallabel.data.knowledge import Knowledge
from partiallabel.data.labels import Labels
from partiallabel.data.table import Table, table_from_array
from partiallabel.errors import InputError, warn
from partiallabel.inference.expected_votes import expected_votes
from partiallabel.learners.base import Runtime
from partiallabel.learners.outside import NOT_STORED
from partiallabel.pipeline.fit import FitInput, fit
from partiallabel.reading.frames import as_pandas, from_frame, from_sequence
from partiallabel.reading.gold import gold_ids, gold_sheet
from partiallabel.reading.options import Reading
from partiallabel.reading.pairing import Pairing, ids_for
from partiallabel.reading.reader import with_given_taxonomy
from partiallabel.reading.reserved import with_reserved
from partiallabel.reading.targets import read_targets
from partiallabel.reading.taxonomies import with_taxonomy
from partiallabel.report.page import render_opening
from partiallabel.runs.assembling import assemble
from partiallabel.runs.fitting import run_of, started
from partiallabel.runs.folder import REPORT
from partiallabel.runs.run import Run, RunFolder
from partiallabel.support.settings import Request
from partiallabel.training.world import World


class PartialLabelClassifier(ClassifierMixin, TransformerMixin, BaseEstimator):
    """A classifier that is trained on candidate sets, votes or plain labels.

    A fit also resolves the training labels: it gives each row its likeliest class and a calibrated
    confidence.

    Parameters
    ----------
    method : str or object, default="auto"
        A name such as "pico" or "trees", an object that meets `methods.Method`, or a scikit-learn
        classifier with `predict_proba` and `sample_weight`. "auto" chooses by cross-validation.
    encoder : str, torch.nn.Module or callable, default="auto"
        The name of a built-in or pretrained encoder, your own module, or a function that makes it.
    epochs : int, optional
        How long a network trains. By default it is scaled to the data.
    classes : sequence, optional
        All the classes. They also name the columns when `y` is a matrix.
    settings : dict, optional
        Any other settings by name, as with the command's `--set`.
    recipe : {"paper"}, optional
        "paper" takes the constants of the PiCO paper.
    fine_tune : bool, default=False
        Whether to train the pretrained image backbone too.
    balance : bool, default=False
        Whether to predict as if all classes were equally frequent.
    time_budget : float, optional
        The minutes of training to aim for.
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "mps".
    random_state : int or numpy.random.RandomState, optional
        The seed of every random draw.
    taxonomy : path, DataFrame or dict, optional
        Groups of classes, as a table of parents and children or a dict of each group's members.
    min_confidence : float, default=0.0
        Below this confidence, `predict` answers with a group, or with None.
    descriptions : dict, optional
        Words for those classes whose names say little to a pretrained model.
    order : sequence, optional
        Where the classes are a scale, all of them from lowest to highest.
    class_shares : dict, optional
        How common the classes are, if you know, such as ``{"cat": 0.9, "dog": 0.1}``.
    adjudicator : str, optional
        An annotator whose answers are final, and help to judge the others.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The classes, in the order of the columns of `predict_proba`.
    labels_ : ndarray of shape (rows,)
        The resolved label of each training row, or None where a correction excluded the row.
    label_distributions_ : ndarray of shape (rows, classes)
        The calibrated probabilities of each training row's classes.
    measured_ : DataFrame
        After a fit with `gold`, the accuracy of the labels, the majority and the classifier.
    history_ : DataFrame
        A row for each epoch of the best network. It is empty if no network was trained.
    n_features_in_ : int
        The number of columns of `X`, if that was a matrix or a DataFrame.
    feature_names_in_ : ndarray of str
        The names of those columns, if they had any.

    Examples
    --------
    Each wine has two candidate classes, or one. The fit finds out which is right.

    >>> import numpy as np
    >>> from sklearn.datasets import load_wine
    >>> from partiallabel import PartialLabelClassifier
    >>> X, truth = load_wine(return_X_y=True)
    >>> wrong = np.random.default_rng(0).integers(3, size=len(truth))
    >>> y = [{int(a), int(b)} for a, b in zip(truth, wrong)]
    >>> classifier = PartialLabelClassifier("kernel", random_state=0).fit(X, y)
    >>> bool((classifier.labels_ == truth).mean() > 0.95)
    True
    >>> classifier.predict(X[[0, 100, 177]])
    array([0, 1, 2])
    """

    def __init__(
        self,
        method: Any = "auto",
        *,
        encoder: Any = "auto",
        epochs: int | None = None,
        classes: Sequence[Any] | None = None,
        settings: Mapping[str, Any] | None = None,
        recipe: str | None = None,
        fine_tune: bool = False,
        balance: bool = False,
        time_budget: float | None = None,
        device: str = "auto",
        random_state: Any = None,
        taxonomy: Any = None,
        min_confidence: float = 0.0,
        descriptions: Mapping[Any, str] | None = None,
        order: Sequence[Any] | None = None,
        class_shares: Mapping[Any, float] | None = None,
        adjudicator: Any = None,
    ) -> None:
        self.method = method
        self.encoder = encoder
        self.epochs = epochs
        self.classes = classes
        self.settings = settings
        self.recipe = recipe
        self.fine_tune = fine_tune
        self.balance = balance
        self.time_budget = time_budget
        self.device = device
        self.random_state = random_state
        self.taxonomy = taxonomy
        self.min_confidence = min_confidence
        self.descriptions = descriptions
        self.order = order
        self.class_shares = class_shares
        self.adjudicator = adjudicator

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
        warnings = cautions(self._outcome, has_classifier=True)
        return render_opening(self._outcome, warnings, has_classifier=True) + diagram

    def _repr_mimebundle_(self, **kwargs: Any) -> dict[str, str]:
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _examples(self, X: Any, *, reset: bool) -> Table:
        """Return `X` as a table. With `reset`, as in a fit, record its columns."""
        schema = None if reset else self._schema
        X = [X] if isinstance(X, str | Path | Image) and not reset else as_pandas(X)
        named = hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns)
        examples: Table | None
        if named and (reset or self._takes_images or hasattr(self, "feature_names_in_")):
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
        """Train the classifier, and resolve the labels.

        Parameters
        ----------
        X : array-like, DataFrame or list
            A matrix, a DataFrame, an (n, height, width, 3) array, or a list of images, of their
            paths, or of texts.
        y : array-like, DataFrame or Labels
            A list of sets, a 0/1 or count matrix, plain labels, or a DataFrame in any layout that a
            label file may have. A `y` with ids is paired with `X` by them, or else by position.
        groups : array-like of shape (rows,), optional
            Rows with the same value stay on one side of every internal split.
        classes : sequence, optional
            Takes the place of the constructor's `classes`.
        gold : path, DataFrame, Series or dict, optional
            The true labels of random rows, to measure the accuracy by. Its ids are those of
            `Labels`, or else those of `X`, or else positions.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts in training. It is paired with `X` as `y` is.
        callback : callable, optional
            Called after each epoch of the main network, with a dict of `epoch`, `loss` and the
            method's other figures. `auto` may choose a model without epochs, so name a `method`.

        Returns
        -------
        PartialLabelClassifier
            The classifier itself.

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
        scratch = PartialLabelClassifier()
        examples = scratch._examples(X, reset=True)
        classes = self.classes if classes is None else classes
        notes: list[str] = []
        reading = with_taxonomy(with_given_taxonomy(Reading(), self.taxonomy), notes)
        pairing = Pairing(X, examples, notes)
        labels, class_values = _paired_labels(_one_column(y), pairing, reading, classes)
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
        knowledge = Knowledge(
            gold=gold,
            order=self.order,
            descriptions=self.descriptions,
            class_shares=self.class_shares,
            adjudicator=self.adjudicator,
        )
        data = assemble(
            data, knowledge, reading, gold_row_names=gold_row_names, gold_adds_classes=False
        )
        for note in dict.fromkeys(notes):
            warn(note)

        request = self._request(data.knowledge)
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
        return self

    def _request(self, knowledge: Knowledge) -> Request:
        seed = self.random_state
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31)
        return Request(
            method=self.method,
            encoder=self.encoder,
            epochs=self.epochs,
            seed=int(seed),
            recipe=self.recipe,
            fine_tune=self.fine_tune,
            balance=self.balance,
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
        self.labels_ = classes[self._resolution.chosen]
        if (excluded := rows.is_excluded(self._resolution)).any():
            self.labels_ = np.where(excluded, np.array(None), self.labels_)
        self.label_distributions_ = self._resolution.distributions
        self.measured_ = measured_accuracy(outcome.measured)
        self.history_ = pd.DataFrame(list(run.history))

    @property
    def _takes_images(self) -> bool:
        return set(self._schema.values()) == {"image"}

    def _inputs(self, X: Any, *, checked: bool = True) -> Any:
        check_is_fitted(self)
        return self._model.inputs(self._examples(X, reset=False), self.device, checked=checked)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the calibrated probability of each class.

        With `balance`, they are what they would be if all classes were equally frequent.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples, in the form that `fit` was given. One text or one path is also taken.

        Returns
        -------
        ndarray of shape (rows, classes)
            The probabilities, in the order of `classes_`.
        """
        inputs = self._inputs(X)
        model = self._model
        scores = model.weighted(model.probabilities(inputs)).astype(np.float64)
        return scores / scores.sum(axis=1, keepdims=True)

    def predict(self, X: Any, *, min_confidence: float | None = None) -> np.ndarray:
        """Return each row's class.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples, in the form that `fit` was given. One text or one path is also taken.
        min_confidence : float, optional
            Takes the place of the constructor's `min_confidence`.

        Returns
        -------
        ndarray of shape (rows,)
            The likeliest class. A row below `min_confidence` gets the deepest group of the taxonomy
            that reaches it, or None.
        """
        least = self.min_confidence if min_confidence is None else min_confidence
        if not 0 <= least <= 1:
            raise InputError(f"min_confidence is {least}. Give a probability, from 0 to 1.")
        if not least:
            best = self.predict_proba(X).argmax(axis=1)
            return self.classes_[best]
        inputs, model = self._inputs(X), self._model
        probabilities = model.probabilities(inputs)
        answers = predictions.prediction_rows(
            model, [""] * len(probabilities), probabilities, least
        )
        value = dict(zip(model.classes, self.classes_.tolist(), strict=True))
        return np.array([value.get(name, name or None) for name in answers["label"]], dtype=object)

    def predict_set(self, X: Any, coverage: float = 0.95) -> list[set[Any]]:
        """Return a set of classes for each row that is likely to hold the truth.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples, in the form that `fit` was given. One text or one path is also taken.
        coverage : float, default=0.95
            The share of the sets that hold the truth. That is a guarantee after a fit with `gold`,
            and otherwise an estimate.

        Returns
        -------
        list of set
            Each row's classes.
        """
        inputs = self._inputs(X)
        sets = predictions.Predictions(self._model, inputs, coverage).sets
        return [set(self.classes_[members].tolist()) for members in sets]

    def unfamiliarity(self, X: Any) -> np.ndarray:
        """Measure how unlike the training rows each row is.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples, in the form that `fit` was given. One text or one path is also taken.

        Returns
        -------
        ndarray of shape (rows,)
            The share of the training rows that are nearer to the rest than this row is.
        """
        inputs = self._inputs(X, checked=False)
        return self._model.unfamiliarity(inputs)

    def class_counts(self) -> pd.DataFrame:
        """Estimate how many training rows each class has.

        Returns
        -------
        DataFrame
            The columns of `classes.csv`: each count with a 95% interval, overall and by group.
        """
        check_is_fitted(self)
        return class_counts(self._resolution)

    def transform(self, X: Any) -> np.ndarray:
        """Return an embedding of each row.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples, in the form that `fit` was given. One text or one path is also taken.

        Returns
        -------
        ndarray of shape (rows, dimensions)
            Unit vectors: the best network's embeddings, or without a network the centred logits.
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

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the covering rate, which on plain labels is the accuracy.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples, in the form that `fit` was given.
        y : array-like, DataFrame or Labels
            Their labels, in any form that `fit` takes. Unlabelled rows do not count.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts. It is paired with `X` as `y` is.

        Returns
        -------
        float
            The share of the labelled rows whose prediction is one of their candidates.
        """
        check_is_fitted(self)
        examples, model = self._examples(X, reset=False), self._model
        reading = Reading(tree=model.taxonomy, admits_classes=True)
        pairing = Pairing(X, examples, [])
        labels, _ = _paired_labels(y, pairing, reading, fitted=self.classes_)
        weights = (labels.sizes > 0).astype(float)
        if not weights.any():
            raise InputError("No row of y has a label, so there is nothing to score.")
        if sample_weight is not None:
            weights *= pairing.weights(sample_weight)
        if not weights.sum() > 0:
            raise InputError("sample_weight gives the labelled rows no weight to score by.")
        for note in pairing.notes:
            warn(note)
        best = model.weighted(model.probabilities(model.inputs(examples, self.device))).argmax(1)
        return float(np.average(covered(model.classes, best, labels), weights=weights))

    def _rows(self) -> pd.DataFrame:
        check_is_fitted(self)
        return rows.resolved_rows(self._resolution).assign(id=self._resolution.labels.given_ids())

    def review_queue(self) -> pd.DataFrame:
        """List the training rows, with those first that are most worth a person's look.

        Returns
        -------
        DataFrame
            The columns of `labels.csv`. The index is each row's position in `X`.
        """
        return rows.review_queue(self._rows())

    def suspect_rows(self) -> pd.DataFrame:
        """List the training rows whose true class is probably not among their candidates.

        Returns
        -------
        DataFrame
            The columns of `labels.csv`. The index is each row's position in `X`.
        """
        return rows.suspect_rows(self._rows())

    def expected_votes(self) -> np.ndarray:
        """Return how further annotators would answer each training row, after a fit on votes.

        These are the soft labels to train on where a question is one of opinion. The chance that
        each class is the truth is `label_distributions_`.

        Returns
        -------
        ndarray of shape (rows, classes)
            The share of the annotators who would give each class, in the order of `classes_`.
        """
        check_is_fitted(self)
        return expected_votes(self._resolution.labels, self._outcome.beliefs)

    def annotator_quality(self) -> pd.DataFrame:
        """Judge each annotator.

        Returns
        -------
        DataFrame
            The columns of `annotators.csv`, with the most harmful annotator first.
        """
        check_is_fitted(self)
        return annotators.annotator_quality(self._outcome)

    def confusions(self) -> pd.DataFrame:
        """Estimate how likely each annotator is to give each answer for each true class.

        Returns
        -------
        DataFrame
            The columns of `confusions.csv`.
        """
        check_is_fitted(self)
        return annotators.confusions(self._outcome)

    def save(self, path: str | Path) -> None:
        """Write a run folder, which `load` and the command can open.

        Parameters
        ----------
        path : str or Path
            A new or empty folder.
        """
        check_is_fitted(self)
        self._run.record.min_confidence = float(self.min_confidence)  # It may be set after a fit.
        self._run.save(Path(path))
        if not self._model.members[0].predictor.can_be_stored:
            warn(NOT_STORED)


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


def load(
    path: str | Path, *, encoder: Any = None, device: str = "auto"
) -> PartialLabelClassifier | Consensus:
    """Open a run folder. No code that the run names is imported.

    Parameters
    ----------
    path : str or Path
        A folder that the commands `fit` or `resolve` wrote, or a `save` in Python.
    encoder : torch.nn.Module or callable, optional
        Your own encoder, if the run was fitted with one.
    device : str, default="auto"
        Where a backbone runs: "auto", "cpu", "cuda", "cuda:N" or "mps".

    Returns
    -------
    PartialLabelClassifier or Consensus
        The classifier, with the parameters that it was fitted with. A run of `resolve` has no
        classifier, and opens as what `resolve` returns.

    Raises
    ------
    InputError
        If the folder is no finished run, or is damaged.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from partiallabel import PartialLabelClassifier, load
    >>> X, y = load_wine(return_X_y=True)
    >>> PartialLabelClassifier("kernel", random_state=0).fit(X, y).save("wine-run")
    >>> load("wine-run").predict(X[[0, 100, 177]])
    array([0, 1, 2])
    """
    run = RunFolder(Path(path)).whole(encoder)
    request, edges = run.record.request, run.record.taxonomy
    if request is None:
        return Consensus(run)
    shares = run.record.knowledge.get("class_shares", {})
    classes = np.array(run.record.class_values or run.record.classes)
    value = dict(zip(run.record.classes, classes.tolist(), strict=True))
    classifier = PartialLabelClassifier(
        # Only a name from the registry is kept, so that not even a new fit imports anything.
        method=request.method if ":" not in request.method else None,
        encoder=encoder or (request.encoder if ":" not in request.encoder else None),
        epochs=request.epochs,
        settings=request.overrides or None,
        recipe=request.recipe,
        fine_tune=bool(request.fine_tune),
        balance=bool(request.balance),
        time_budget=request.time_budget,
        device=device,
        random_state=request.seed,
        taxonomy=pd.DataFrame(edges, columns=["parent", "child"]) if edges else None,
        classes=run.record.given_classes,
        min_confidence=run.record.min_confidence,
        descriptions={value.get(k, k): words for k, words in request.descriptions.items()} or None,
        order=[value.get(name, name) for name in run.record.order] or None,
        class_shares={value[name]: share for name, share in shares.items()} or None,
        adjudicator=run.record.knowledge.get("adjudicator"),
    )
    classifier._adopt(run, classes)
    schema = classifier._schema
    if not classifier._takes_images:
        classifier.n_features_in_ = len(schema)
        named = run.record.named_columns
        if named is None:  # The command's runs do not say. An array's columns are x0, x1 and so on.
            named = list(schema) != [f"x{i}" for i in range(len(schema))]
        if named:
            classifier.feature_names_in_ = np.array(list(schema), dtype=object)
    return classifier

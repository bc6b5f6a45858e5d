"""The scikit-learn classifier for one class a row."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from partiallabel.analysis import predictions, rows
from partiallabel.analysis.scores import covered
from partiallabel.data.knowledge import Knowledge
from partiallabel.errors import InputError
from partiallabel.estimator.base import BaseClassifier
from partiallabel.inference.expected_votes import expected_votes
from partiallabel.reading.options import Reading
from partiallabel.reading.reader import with_given_taxonomy
from partiallabel.reading.taxonomies import with_taxonomy
from partiallabel.runs.run import Run
from partiallabel.support.settings import Request


class PartialLabelClassifier(BaseClassifier):
    """A classifier that is trained on candidate sets, votes or plain labels.

    A candidate set lists the classes that a row may have, of which one is right. A fit also
    resolves the training labels: it estimates each training row's true class, with a confidence.
    Confidences are calibrated, so that about 90% of the labels with a confidence of 0.9 should be
    right.

    Parameters
    ----------
    method : str or object, default="auto"
        How to train. "auto" tries several methods, and joins the best by cross-validation.
        "kernel", "trees", "mixture" and "knn" need no neural network. "em", "pico", "pico+",
        "proden", "lws", "cc", "mse", "exp", "crdpll", "papi", "alim" and "records" train one, and
        so do the baselines "uniform", "random", "majority" and "supervised". You can also pass an
        object that follows `partiallabel.methods.Method`, or a scikit-learn classifier that has
        `predict_proba` and takes `sample_weight`.
    encoder : str, torch.nn.Module or callable, default="auto"
        The network that turns an example into a vector: the name of a built-in or pretrained
        encoder, your own module, or a function that returns one. "auto" chooses by the type of `X`.
    epochs : int, optional
        The number of epochs for which a network trains. The default depends on the size of `X`.
    classes : sequence, optional
        All the classes. They also name the columns when `y` is a matrix.
    settings : dict, optional
        Further settings by name, such as ``{"folds": 3}``. These are the keys of the flag `--set`.
    recipe : str, optional
        "paper" uses the settings of the PiCO paper, in place of defaults that adapt to the data.
    fine_tune : bool, default=False
        Whether to also train the last blocks of the pretrained image or text model. The tuned model
        is kept only if it does better on held-out rows.
    balance : bool, default=False
        Whether to predict as if all classes were equally frequent. The method "records" always
        balances.
    time_budget : float, optional
        The training time to aim for, in minutes.
    device : str, default="auto"
        Where networks run: "auto", "cpu", "cuda", "cuda:N" or "mps".
    random_state : int or numpy.random.RandomState, optional
        The seed of every random draw.
    taxonomy : path, DataFrame or dict, optional
        Groups of classes, such as ``{"pet": ["cat", "dog"]}``, or a table with the columns `parent`
        and `child`. A label in `y` may then be the name of a group.
    min_confidence : float, default=0.0
        For a row whose likeliest class has a lower probability, `predict` returns a group of the
        taxonomy, or None.
    descriptions : dict, optional
        A description for some classes, such as ``{"c3": "a green apple"}``. A pretrained model
        compares images or texts with these words, in place of the classes' names.
    order : sequence, optional
        If the classes form a scale, such as star ratings, all of them from lowest to highest.
    class_shares : dict, optional
        How common the classes are, if you know, such as ``{"cat": 0.9, "dog": 0.1}``.
    adjudicator : str, optional
        An annotator whose answers are final. They also help to assess the other annotators.

    Attributes
    ----------
    classes_ : ndarray of shape (classes,)
        The classes, in the order of the columns of `predict_proba`.
    labels_ : ndarray of shape (rows,)
        The resolved label of each training row, or None where a correction excluded the row.
    label_distributions_ : ndarray of shape (rows, classes)
        The probability of each class for each training row, given its features and its labels.
    measured_ : DataFrame
        The accuracy on the `gold` rows of the resolved labels, the majority vote, the classifier
        and the best annotator. The columns are `rows`, `accuracy`, and `low` and `high` for the 95%
        interval. It is empty after a fit without `gold`.
    history_ : DataFrame
        The loss and other figures of the best network, by epoch. It is empty without a network.
    n_features_in_ : int
        The number of columns of `X`, if that was a matrix or a DataFrame.
    feature_names_in_ : ndarray of str
        The names of the columns of `X`, if they had names.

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

    def _reading(self, notes: list[str]) -> Reading:
        return with_taxonomy(with_given_taxonomy(Reading(), self.taxonomy), notes)

    def _options(self) -> tuple[Request, Knowledge]:
        request = Request(recipe=self.recipe, fine_tune=self.fine_tune, balance=self.balance)
        return request, Knowledge(
            order=self.order, descriptions=self.descriptions, class_shares=self.class_shares
        )

    def _adopt(self, run: Run, classes: np.ndarray) -> None:
        super()._adopt(run, classes)
        self.labels_ = classes[self._resolution.chosen]
        if (excluded := rows.is_excluded(self._resolution)).any():
            self.labels_ = np.where(excluded, np.array(None), self.labels_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the calibrated probability of each class.

        With `balance=True`, the probabilities assume that all classes are equally frequent.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples, in the same form as in `fit`. A single text or image is also accepted.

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
            The examples, in the same form as in `fit`. A single text or image is also accepted.
        min_confidence : float, optional
            Overrides the constructor's `min_confidence`.

        Returns
        -------
        ndarray of shape (rows,)
            The likeliest class. If its probability is below `min_confidence`, the row gets the most
            specific group of the taxonomy whose probability is high enough, or else None.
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
        """Return for each row a set of classes that probably contains the true class.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples, in the same form as in `fit`. A single text or image is also accepted.
        coverage : float, default=0.95
            The share of the sets that should contain the true class. After a fit with `gold`, this
            share is guaranteed on average, for rows like the gold rows. Otherwise it is estimated.

        Returns
        -------
        list of set
            Each row's classes.
        """
        inputs = self._inputs(X)
        sets = predictions.Predictions(self._model, inputs, coverage).sets
        return [set(self.classes_[members].tolist()) for members in sets]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the share of the rows whose predicted class is one of their candidates.

        This is called the covering rate. On plain labels, it is the accuracy.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples, in the same form as in `fit`.
        y : array-like, DataFrame or Labels
            Their labels, in any form that `fit` takes. Unlabelled rows do not count.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts. Weights are paired with rows as `y` is.

        Returns
        -------
        float
            The covering rate, from 0 to 1.
        """
        check_is_fitted(self)
        reading = Reading(tree=self._model.taxonomy, admits_classes=True)
        best, labels, weights = self._scored_rows(X, y, sample_weight, reading)
        return float(np.average(covered(self._model.classes, best, labels), weights=weights))

    def suspect_rows(self) -> pd.DataFrame:
        """List the training rows whose true class is probably not among their candidates.

        Returns
        -------
        DataFrame
            Those rows, with the columns of `review_queue`. Classes are given as text.
        """
        return rows.suspect_rows(self._rows())

    def expected_votes(self) -> np.ndarray:
        """Return how further annotators would answer each training row, after a fit on votes.

        Use these shares as soft labels when the question is a matter of opinion. For the
        probability that each class is the true one, use `label_distributions_`.

        Returns
        -------
        ndarray of shape (rows, classes)
            The share of the annotators who would give each class, in the order of `classes_`.
        """
        check_is_fitted(self)
        return expected_votes(self._resolution.labels, self._outcome.beliefs)

    def save(self, path: str | Path) -> None:
        """Write the model, the labels and the report to a folder that `load` and commands open.

        Parameters
        ----------
        path : str or Path
            A new or empty folder.
        """
        check_is_fitted(self)
        self._run.record.min_confidence = float(self.min_confidence)  # It may be set after a fit.
        super().save(path)

"""The scikit-learn classifier for any number of tags a row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from partiallabel.data.knowledge import Knowledge
from partiallabel.data.names import class_finder
from partiallabel.estimator.base import BaseClassifier
from partiallabel.inference.tags.metrics import f1
from partiallabel.inference.tags.ticks import Ticks
from partiallabel.reading.options import Reading
from partiallabel.runs.run import Run
from partiallabel.support.settings import Request


class PartialMultiLabelClassifier(BaseClassifier):
    """A classifier that gives a row any number of tags, trained on candidate tags or on votes.

    A row's candidates hold its true tags and perhaps some wrong ones. A fit also resolves them: it
    gives each training row its tags, and a calibrated probability for each.

    The `y` of `fit` is a list of sets, a 0/1 matrix with a column for each tag, or a DataFrame of
    votes such as `task,worker,label`. An empty set or a row of zeros means that the row has no tag.
    None, or a row of NaN, means that it is unlabelled. Checked rows are passed as
    ``fit(X, y, gold={0: {"dog"}, 7: set()})``. `predict` returns a 0/1 matrix, `predict_proba` the
    probability of each tag, and `score` the micro-F1.

    Parameters
    ----------
    method : {"auto", "kernel", "trees", "em"}, default="auto"
        Kernel ridge regression, a forest or a network. "auto" joins them by cross-validation.
    encoder : str, torch.nn.Module or callable, default="auto"
        The name of a built-in or pretrained encoder, your own module, or a function that makes it.
    epochs : int, optional
        How long a network trains. By default it is scaled to the data.
    classes : sequence, optional
        All the tags. They also name the columns when `y` is a matrix.
    settings : dict, optional
        Any other settings by name, as with the command's `--set`.
    threshold : float, optional
        The probability from which a tag is given. By default, the fit finds for each tag the one
        that makes the expected F1 highest.
    time_budget : float, optional
        The minutes of training to aim for.
    device : str, default="auto"
        "auto", "cpu", "cuda", "cuda:N" or "mps".
    random_state : int or numpy.random.RandomState, optional
        The seed of every random draw.
    adjudicator : str, optional
        An annotator whose answers are final, and help to judge the others.

    Attributes
    ----------
    classes_ : ndarray of shape (tags,)
        The tags, in the order of the columns of every matrix.
    labels_ : ndarray of shape (rows, tags)
        The resolved tags of each training row, as 0 and 1.
    label_distributions_ : ndarray of shape (rows, tags)
        The calibrated probability of each tag of each training row.
    thresholds_ : ndarray of shape (tags,)
        The probability from which `predict` gives each tag.
    measured_ : DataFrame
        After a fit with `gold`, the F1 of the labels, the majority and the classifier.
    history_ : DataFrame
        A row for each epoch of the best network. It is empty if no network was trained.
    n_features_in_ : int
        The number of columns of `X`, if that was a matrix or a DataFrame.
    feature_names_in_ : ndarray of str
        The names of those columns, if they had any.

    Examples
    --------
    Each of two features decides one tag, and three in ten absent tags are listed too.

    >>> import numpy as np
    >>> from partiallabel import PartialMultiLabelClassifier
    >>> random = np.random.default_rng(0)
    >>> X = random.normal(size=(400, 2))
    >>> candidates = (X > 0.5) | (random.random(X.shape) < 0.3)
    >>> classifier = PartialMultiLabelClassifier("kernel", classes=["dog", "siren"], random_state=0)
    >>> classifier.fit(X, candidates).predict([[1.5, -1], [-1, -1], [1.5, 1.5]])
    array([[1, 0],
           [0, 0],
           [1, 1]])
    """

    def __init__(
        self,
        method: Any = "auto",
        *,
        encoder: Any = "auto",
        epochs: int | None = None,
        classes: Sequence[Any] | None = None,
        settings: Mapping[str, Any] | None = None,
        threshold: float | None = None,
        time_budget: float | None = None,
        device: str = "auto",
        random_state: Any = None,
        adjudicator: Any = None,
    ) -> None:
        self.method = method
        self.encoder = encoder
        self.epochs = epochs
        self.classes = classes
        self.settings = settings
        self.threshold = threshold
        self.time_budget = time_budget
        self.device = device
        self.random_state = random_state
        self.adjudicator = adjudicator

    def __sklearn_tags__(self) -> Any:
        """Tell scikit-learn that `y` has a column for each tag."""
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = tags.target_tags.multi_output = True
        tags.classifier_tags.multi_class = tags.target_tags.single_output = False
        return tags

    def _reading(self, notes: list[str]) -> Reading:
        return Reading(tags=True)

    def _options(self) -> tuple[Request, Knowledge]:
        return Request(), Knowledge(threshold=self.threshold)

    def _adopt(self, run: Run, classes: np.ndarray) -> None:
        super()._adopt(run, classes)
        self.labels_ = self._resolution.chosen.astype(int)
        self.thresholds_ = self._model.thresholds

    def predict_proba(self, X: Any) -> np.ndarray:
        """Return the calibrated probability of each tag.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples, in the form that `fit` was given. One text or one path is also taken.

        Returns
        -------
        ndarray of shape (rows, tags)
            The probabilities, in the order of `classes_`. A row's need not sum to 1.
        """
        inputs = self._inputs(X)
        return self._model.probabilities(inputs).astype(np.float64)

    def predict(self, X: Any, *, threshold: float | None = None) -> np.ndarray:
        """Return each row's tags.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples, in the form that `fit` was given. One text or one path is also taken.
        threshold : float, optional
            The probability from which every tag is given, in place of `thresholds_`.

        Returns
        -------
        ndarray of shape (rows, tags)
            1 where the row has the tag and otherwise 0, in the order of `classes_`.
        """
        probabilities = self.predict_proba(X)
        return self._model.with_threshold(threshold).chosen(probabilities).astype(int)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the micro-F1 of the predictions.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples, in the form that `fit` was given.
        y : array-like, DataFrame or Labels
            Their tags, in any form that `fit` takes. Every candidate counts as true, and of votes
            the majority's tags do. Unlabelled rows do not count.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts. It is paired with `X` as `y` is.

        Returns
        -------
        float
            Twice the right tags, divided by the sum of the predicted and the true ones.
        """
        check_is_fitted(self)
        reading = Reading(tags=True, admits_classes=True)
        chosen, labels, weights = self._scored_rows(X, y, sample_weight, reading)
        ticks, columns = Ticks(labels), [*map(class_finder(self._model.classes), labels.classes)]
        truth = ticks.majority()
        # The column -1 stands for the tags that the model does not know, and so never gives.
        predicted = np.pad(chosen, ((0, 0), (0, 1)))[:, columns]
        given = chosen.sum(axis=1) - (predicted & (ticks.asked == 0)).sum(axis=1)
        hits = (predicted & truth).sum(axis=1)
        return float(f1(weights @ hits, weights @ given, weights @ truth.sum(axis=1)))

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

    A row's candidate tags are its true tags and perhaps some wrong ones. A fit also resolves the
    training labels: it estimates each training row's true tags, with a probability for each tag.

    The `y` of `fit` is a list of sets, a 0/1 matrix with a column for each tag, or a DataFrame of
    votes such as `task,worker,label`. An empty set or a row of zeros means that the row has no tag.
    None, or a row of NaN, means that it is unlabelled. Checked rows are passed as
    ``fit(X, y, gold={0: {"dog"}, 7: set()})``. `predict` returns a 0/1 matrix, `predict_proba` the
    probability of each tag, and `score` the micro-F1.

    Parameters
    ----------
    method : {"auto", "kernel", "trees", "em"}, default="auto"
        Kernel ridge regression, extremely randomised trees or a neural network. "auto" tries them,
        and joins the best by cross-validation.
    encoder : str, torch.nn.Module or callable, default="auto"
        The network that turns an example into a vector: the name of a built-in or pretrained
        encoder, your own module, or a function that returns one. "auto" chooses by the type of `X`.
    epochs : int, optional
        The number of epochs for which a network trains. The default depends on the size of `X`.
    classes : sequence, optional
        All the tags. They also name the columns when `y` is a matrix.
    settings : dict, optional
        Further settings by name, such as ``{"folds": 3}``. These are the keys of the flag `--set`.
    threshold : float, optional
        A row gets each tag whose probability is at least this. By default, the fit chooses a
        threshold for each tag, to maximise the expected F1 score.
    time_budget : float, optional
        The training time to aim for, in minutes.
    device : str, default="auto"
        Where networks run: "auto", "cpu", "cuda", "cuda:N" or "mps".
    random_state : int or numpy.random.RandomState, optional
        The seed of every random draw.
    adjudicator : str, optional
        An annotator whose answers are final. They also help to assess the other annotators.

    Attributes
    ----------
    classes_ : ndarray of shape (tags,)
        The tags, in the order of the columns of every matrix.
    labels_ : ndarray of shape (rows, tags)
        The resolved tags of each training row, as 0 and 1.
    label_distributions_ : ndarray of shape (rows, tags)
        The calibrated probability of each tag of each training row.
    thresholds_ : ndarray of shape (tags,)
        The lowest probability at which `predict` gives each tag.
    measured_ : DataFrame
        The F1 score on the `gold` rows of the resolved labels, the majority vote and the
        classifier, each with a 95% interval. It is empty after a fit without `gold`.
    history_ : DataFrame
        The loss and other figures of the best network, by epoch. It is empty without a network.
    n_features_in_ : int
        The number of columns of `X`, if that was a matrix or a DataFrame.
    feature_names_in_ : ndarray of str
        The names of the columns of `X`, if they had names.

    Examples
    --------
    Each of two features decides one tag. The candidates also list 30% of the absent tags.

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
            The examples, in the same form as in `fit`. A single text or image is also accepted.

        Returns
        -------
        ndarray of shape (rows, tags)
            The probabilities, in the order of `classes_`. They need not sum to 1.
        """
        inputs = self._inputs(X)
        return self._model.probabilities(inputs).astype(np.float64)

    def predict(self, X: Any, *, threshold: float | None = None) -> np.ndarray:
        """Return each row's tags.

        Parameters
        ----------
        X : array-like, DataFrame or list
            The examples, in the same form as in `fit`. A single text or image is also accepted.
        threshold : float, optional
            One threshold for all tags, in place of `thresholds_`.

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
            The examples, in the same form as in `fit`.
        y : array-like, DataFrame or Labels
            Their tags, in any form that `fit` takes. Every candidate tag counts as true. If `y`
            holds votes, the tags that a majority ticked count as true. Unlabelled rows are ignored.
        sample_weight : array-like of shape (rows,), optional
            How much each row counts. Weights are paired with rows as `y` is.

        Returns
        -------
        float
            2 × correctly predicted tags / (predicted tags + true tags), counted over all rows.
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

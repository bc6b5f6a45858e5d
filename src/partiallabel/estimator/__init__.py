"""The scikit-learn classifiers, and opening a run as one of them."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from partiallabel.consensus import Consensus
from partiallabel.estimator.classes import PartialLabelClassifier
from partiallabel.estimator.tags import PartialMultiLabelClassifier
from partiallabel.runs.run import RunFolder

__all__ = ["PartialLabelClassifier", "PartialMultiLabelClassifier", "load"]


def load(
    path: str | Path, *, encoder: Any = None, device: str = "auto"
) -> PartialLabelClassifier | PartialMultiLabelClassifier | Consensus:
    """Open a saved run, with its classifier and its resolved labels.

    Opening a run never executes or imports code that the run names.

    Parameters
    ----------
    path : str or Path
        A folder that was written by `partiallabel fit`, by `partiallabel resolve` or by `save`.
    encoder : torch.nn.Module or callable, optional
        Your own encoder, if the run was fitted with one.
    device : str, default="auto"
        Where a pretrained image or text model runs: "auto", "cpu", "cuda", "cuda:N" or "mps".

    Returns
    -------
    PartialLabelClassifier, PartialMultiLabelClassifier or Consensus
        The fitted classifier, with the parameters of its fit. If the fit used a method of your own,
        the parameter `method` is None, so set it before fitting again. A run of `resolve` has no
        classifier, and opens as a `Consensus`.

    Raises
    ------
    InputError
        If the folder does not hold a finished run, or is damaged.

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
    shared: dict[str, Any] = {
        # Only a name from the registry is kept, so that not even a new fit imports anything.
        "method": request.method if ":" not in request.method else None,
        "encoder": encoder or (request.encoder if ":" not in request.encoder else None),
        "epochs": request.epochs,
        "classes": run.record.given_classes,
        "settings": request.overrides or None,
        "time_budget": request.time_budget,
        "device": device,
        "random_state": request.seed,
        "adjudicator": run.record.knowledge.get("adjudicator"),
    }
    classifier: PartialLabelClassifier | PartialMultiLabelClassifier
    if run.record.tags:
        threshold = run.record.knowledge.get("threshold")
        classifier = PartialMultiLabelClassifier(**shared, threshold=threshold)
    else:
        descriptions = {value.get(name, name): text for name, text in request.descriptions.items()}
        classifier = PartialLabelClassifier(
            **shared,
            recipe=request.recipe,
            fine_tune=bool(request.fine_tune),
            balance=bool(request.balance),
            taxonomy=pd.DataFrame(edges, columns=["parent", "child"]) if edges else None,
            min_confidence=run.record.min_confidence,
            descriptions=descriptions or None,
            order=[value.get(name, name) for name in run.record.order] or None,
            class_shares={value[name]: share for name, share in shares.items()} or None,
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

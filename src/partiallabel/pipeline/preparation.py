"""From a table and its labels to the problem that the learners of a fit share."""

from dataclasses import replace
from typing import Any

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.data.table import Table
from partiallabel.encoders.backbones import PHOTO_BACKBONE
from partiallabel.encoders.extraction import Extractor
from partiallabel.features.numbers import Numbers
from partiallabel.features.pixels import Pixels, trains_on_pixels
from partiallabel.features.table import Features, LazyRows
from partiallabel.features.texts import Texts
from partiallabel.inference.calibration import CLEAR_GAIN
from partiallabel.learners import kernel
from partiallabel.learners.base import Problem, Runtime
from partiallabel.learners.defaults import default_settings
from partiallabel.learners.em import label_evidence
from partiallabel.pipeline.class_names import class_words
from partiallabel.support.plugins import import_object, is_reference
from partiallabel.support.progress import SILENT, Progress
from partiallabel.support.settings import Request
from partiallabel.training.world import World

_PROBED_ROWS, _PROBE_WIDTH = 1000, 4.0  # One wide kernel on a sample keeps the probe quick.


def prepare(
    table: Table, labels: Labels, request: Request, world: World, progress: Progress = SILENT
) -> tuple[Features | Pixels, Problem, Runtime]:
    """Fit the features to the table, and fill the settings for the shape that they have."""
    if is_reference(request.encoder):
        import_object(request.encoder)  # A wrong name fails before the features are made.
    extractor, pixels = Extractor(progress=progress, world=world), None
    features: Features | Pixels
    if trains_on_pixels(table, request):
        features = pixels = Pixels.fit(table, request, extractor)
        X = pixels.transform(table, extractor)
    else:
        wanted = request
        if table.images and request.encoder == "auto" and class_words(labels, request):
            wanted = replace(request, encoder=PHOTO_BACKBONE)  # It reads words too.
        features, X = Features.fit(table, wanted, extractor, labels)
        features, X = _without_harmful_codes(features, X, labels, world)
        features, X = _without_useless_words(features, X, labels, world)
        request = replace(request, fine_tune=False)  # The learners see fixed features either way.
    problem = Problem(X, labels, request, default_settings(request, X.shape), pixels=pixels)
    return features, problem, Runtime(world, progress)


def _without_harmful_codes(
    features: Features, X: Any, labels: Labels, world: World
) -> tuple[Features, Any]:
    """Drop the features that treat numbers as codes, if a kernel is worse with them.

    They need show no clear gain, since they have passed a test in the featuriser.
    """
    numbers = features.featurisers.get("number")
    if not (isinstance(numbers, Numbers) and numbers.codes):
        return features, X
    start = len(numbers.names) + len(numbers.gaps)  # Numbers are the first features.
    kept = np.r_[:start, start + sum(numbers.codes.block_widths(0)) : X.shape[1]]
    if world.agree(_gain_over(kept, X, labels)) > 0:
        return features, X
    return _reduced(features, X, kept, number=replace(numbers, codes=None))


def _without_useless_words(
    features: Features, X: Any, labels: Labels, world: World
) -> tuple[Features, Any]:
    """Drop the features of single words, unless a kernel is clearly better with them."""
    texts = features.featurisers.get("text")
    if not (isinstance(texts, Texts) and texts.word_width):
        return features, X
    kept = np.arange(X.shape[1] - texts.word_width)
    if world.agree(_gain_over(kept, X, labels)) > CLEAR_GAIN:
        return features, X
    return _reduced(features, X, kept, text=texts.without_words())


def _gain_over(kept: np.ndarray, X: Any, labels: Labels) -> float:
    """Return a kernel's leave-one-out log-likelihood with all features, less that with `kept`."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(labels.sizes))[:_PROBED_ROWS]
    evidence, weights = label_evidence(labels, rows)[0], np.ones(len(rows), np.float32)
    with_all, with_kept = (
        kernel.solve(x, x, _PROBE_WIDTH, evidence, weights)[0] for x in (X[rows], X[rows][:, kept])
    )
    return with_all - with_kept


def _reduced(features: Features, X: Any, kept: np.ndarray, **changed: Any) -> tuple[Features, Any]:
    features = Features(features.featurisers | changed, features.scaler.take(kept))
    if isinstance(X, LazyRows):
        return features, LazyRows(lambda rows: X[rows][:, kept], len(X))
    return features, np.ascontiguousarray(X[:, kept])

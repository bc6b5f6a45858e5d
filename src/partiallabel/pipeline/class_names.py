"""Class names as evidence: they can tell classes apart where the labels never do.

A backbone that embeds both the examples, as e, and words, as t, gives the logits

    z_k ∝ (e − mean e) · t_k / ‖t_k‖                                (Radford et al. 2021)

Their scale is the one under which the labels are likeliest. The learners then train on the labels'
evidence times this belief, which is also a trial of its own.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.encoders.extraction import Extractor
from partiallabel.features.pixels import Pixels
from partiallabel.features.table import Features
from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.infer import Inference
from partiallabel.inference.ties import find_ties
from partiallabel.learners.base import Learner, Predictor, Problem, Runtime, Trained, logits_of
from partiallabel.learners.em import label_evidence
from partiallabel.learners.mixture import LinearPredictor
from partiallabel.pipeline.judging import Judge
from partiallabel.support.settings import Request

UNUSED_DESCRIPTIONS = (
    "The class descriptions (--describe) were not used. They work only on texts, or on photos with "
    "a backbone that also reads text, such as SigLIP, and with a method such as 'auto' or 'em'. "
    "They are also left out if they predict the labels no better than chance."
)


def class_words(labels: Labels, request: Request) -> list[str] | None:
    """Return the words for each class, if there are descriptions or classes that are tied."""
    if labels.are_tags or not (request.descriptions or find_ties(labels)[0]):
        return None
    words = [request.descriptions.get(name) or _spelt_out(name) for name in labels.classes]
    # Codes such as c1 and c2 could fit the labels only by chance.
    return words if len({re.sub(r"[\W\d_]|\b[a-z]\b", "", word) for word in words}) > 1 else None


def _spelt_out(name: str) -> str:
    return " ".join(re.sub(r"(?<=[a-z])(?=[A-Z])|[-_/]", " ", name).lower().split())


@dataclass
class ClassNames(Learner):
    """A trial whose predictor is `fixed` by the class names, and so needs no training."""

    fixed: LinearPredictor

    predictor: ClassVar[type[Predictor]] = LinearPredictor

    def train(self, problem: Problem, folds: Mapping[int, Any], runtime: Runtime) -> list[Trained]:
        return [Trained(self.fixed) for _ in folds]

    def evidence(self, problem: Problem) -> np.ndarray:
        """Return log P(class | the row's set and the names) for each row."""
        rows = np.arange(len(problem.X))
        scores = label_evidence(problem.labels, rows)[0] + logits_of(self.fixed, problem.X, rows)
        return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)

    def settings(self) -> dict[str, Any]:
        return {}


def class_names(
    features: Features | Pixels, problem: Problem, judge: Judge, extractor: Extractor
) -> ClassNames | None:
    """Return the belief from the names, if a backbone reads them and they predict the labels."""
    words = class_words(problem.labels, problem.request)
    if not words or isinstance(features, Pixels):
        return None
    if (directions := features.directions_of(words, extractor)) is None:
        return None
    rows, weight = np.arange(len(problem.X)), directions.T.astype(np.float32)
    predictor = LinearPredictor(weight, np.zeros(len(words), np.float32))
    logits = logits_of(predictor, problem.X, rows)
    spread = logits.std() + np.float32(1e-12)
    judged = judge.infer(Beliefs(rows, logits / spread))
    if not judged.informative:
        return None
    scaled = replace(predictor, weight=weight * np.float32(judged.calibrator.scale) / spread)
    return ClassNames("class names", scaled)


def with_ties_loosened(inference: Inference, evidence: np.ndarray) -> Inference:
    """Let tied classes share only the part of their probability that the names may get wrong.

    A learner grows sure of whatever the names taught it, and no label can show it wrong. If the
    names expect the accuracy a among m tied classes, the share (1 − a) / (1 − 1 / m) brings a sure
    choice back to a. `evidence` comes from `ClassNames.evidence`.
    """
    shares = []
    for tie, share in inference.calibrator.shared_ties():
        chances = np.exp(evidence[:, tie]) + 1e-12
        expected = float(chances.max(axis=1).sum() / chances.sum())
        shares.append(share * min((1 - expected) / (1 - 1 / len(tie)), 1))
    return replace(inference, calibrator=replace(inference.calibrator, tie_shares=shares))

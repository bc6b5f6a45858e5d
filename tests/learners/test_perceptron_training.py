"""The networks that train in NumPy, against `methods.EM` in PyTorch."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import blobs

from partiallabel.errors import DivergenceError
from partiallabel.learners.base import Problem, Runtime
from partiallabel.learners.defaults import default_settings
from partiallabel.learners.network_training import NetworkTraining
from partiallabel.learners.neural import Neural, PlannedNetwork
from partiallabel.learners.perceptron_training import PerceptronLoop, PerceptronTraining
from partiallabel.methods import EM
from partiallabel.reading.matrices import as_labels, as_tag_labels
from partiallabel.support.settings import Request
from partiallabel.training.world import World

RUNTIME, TRIAL, ROWS = Runtime(World("cpu")), PlannedNetwork("em", "em"), 60
FOLDS = {1: np.arange(40), 2: np.arange(25, ROWS)}


def problem_of(kind="sets", *, balance=False, **settings):
    features, truth, sets = blobs(ROWS)
    request = Request(
        epochs=12, balance=balance, overrides={"hidden": 9, "dropout": 0.2} | settings
    )
    labels, random = as_labels(sets)[0], np.random.default_rng(0)
    X = (features / features.std()).astype(np.float32)
    problem = Problem(X, labels, request, default_settings(request, X.shape))
    evidence = random.normal(size=labels.candidates.shape).astype(np.float32)
    return {
        "sets": problem,
        "votes": replace(problem, evidence=evidence),
        "tags": replace(problem, evidence=evidence, labels=as_tag_labels(sets)[0]),
        "weights": replace(problem, weights=random.uniform(0.1, 1.9, ROWS).astype(np.float32)),
        "corrections": replace(
            problem, labels=replace(labels, corrections=np.where(truth == 0, 1, -1))
        ),
    }[kind]


@pytest.mark.parametrize(
    ("kind", "options", "method"),
    [
        ("sets", {}, {}),
        ("sets", {"balance": True}, {"mixup": 0.0}),
        ("sets", {"optimizer": "sgd"}, {"miss_rate": 0.2}),
        ("corrections", {}, {"miss_rate": 0.2}),
        ("weights", {}, {}),
        ("votes", {}, {}),
        ("votes", {"hidden": 0}, {}),
        ("tags", {}, {"mixup": 0.0}),
    ],
)
def test_numpy_takes_the_steps_of_pytorch(kind, options, method):
    problem, trial = problem_of(kind, **options), PlannedNetwork("em", "em", method)
    ours, theirs = (
        learner.train(problem, FOLDS, RUNTIME) for learner in (trial, Neural("em", EM(**method)))
    )
    for mine, reference in zip(ours, theirs, strict=True):
        weights = reference.predictor.weights
        assert mine.predictor.weights.keys() == weights.keys()
        for name, values in mine.predictor.weights.items():
            np.testing.assert_allclose(values, weights[name], atol=2e-5)
    assert ours[0].settings == theirs[0].settings
    for mine, reference in zip(ours[0].history, theirs[0].history, strict=True):
        assert mine | {"seconds": 0} == pytest.approx(reference | {"seconds": 0}, rel=1e-4)


@pytest.mark.parametrize("steps", [3, 7])  # The first is the end of an epoch.
def test_a_resumed_training_ends_exactly_as_an_unbroken_one(steps, tmp_path):
    problem, runtime = problem_of("votes"), replace(RUNTIME, checkpoints=tmp_path)
    training = TRIAL.training(problem, runtime)
    loop = training._loop(FOLDS, training._checkpoint(FOLDS))

    def stop(_):
        if loop.position.epoch * 3 + loop.position.step == steps + 1:
            loop._save()
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        loop.run(stop)
    resumed, whole = training.run(FOLDS), TRIAL.train(problem, FOLDS, RUNTIME)
    assert isinstance(loop, PerceptronLoop) and resumed[0].resumed_from_epoch == steps // 3
    for one, other in zip(resumed, whole, strict=True):
        np.testing.assert_equal(one.predictor.weights, other.predictor.weights)
    assert [row["loss"] for row in resumed[0].history] == [row["loss"] for row in whole[0].history]


def test_a_checkpoint_from_pytorch_is_trained_again(tmp_path):
    problem, runtime = problem_of(), replace(RUNTIME, checkpoints=tmp_path)
    Neural("em", EM()).train(problem, FOLDS, runtime)
    assert [TRIAL.train(problem, FOLDS, runtime)[0].resumed_from_epoch for _ in "12"] == [0, 12]


def test_weights_that_stop_being_finite_end_the_training_without_a_warning():
    with pytest.raises(DivergenceError, match="learning_rate"):
        TRIAL.train(problem_of(learning_rate=1e30), FOLDS, RUNTIME)


def test_pytorch_trains_what_numpy_cannot():
    kinds = [type(TRIAL.training(problem_of(compile=c), RUNTIME)) for c in (False, True)]
    assert kinds == [PerceptronTraining, NetworkTraining]

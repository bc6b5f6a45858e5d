"""Learners that train at once give what they give in turn."""

import threading

import numpy as np
import pytest
import torch
from helpers import blobs

from partiallabel import PartialLabelClassifier
from partiallabel.learners.base import Learner
from partiallabel.pipeline.plan import PlannedTrial
from partiallabel.pipeline.search import side_by_side

FOLDS = {fold: np.arange(3) for fold in (1, 2, 3)}
PLAN = [PlannedTrial(Learner(name), in_background=name != "b") for name in "abc"]


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


def test_learners_run_at_once_and_keep_their_order():
    meeting, before = threading.Barrier(3, timeout=30), torch.get_num_threads()

    def train(learner, folds):
        if 1 in folds:
            meeting.wait()
        return [f"{learner.name}{fold}" for fold in folds]

    found = side_by_side(train, PLAN, FOLDS)
    assert found == [[f"{name}{fold}" for fold in FOLDS] for name in "abc"]
    assert torch.get_num_threads() == before


def test_an_interruption_starts_no_further_fold():
    started, begun = [], threading.Event()

    def train(learner, folds):
        if learner.name == "b":
            begun.wait(30)
            raise KeyboardInterrupt
        started.extend(folds)
        begun.set()
        threading.Event().wait(0.5)
        return [None]

    with pytest.raises(KeyboardInterrupt):
        side_by_side(train, PLAN[:2], FOLDS)
    assert started == [1]


def test_an_error_in_the_background_reaches_the_caller():
    def train(learner, folds):
        if learner.name == "a":
            raise MemoryError
        return []

    with pytest.raises(MemoryError):
        side_by_side(train, PLAN[:2], FOLDS)


def test_a_fit_on_two_cores_is_that_on_one(monkeypatch):
    (features, _, sets), found = blobs(150), []
    for cores in "21":
        monkeypatch.setenv("OMP_NUM_THREADS", cores)
        model = PartialLabelClassifier(epochs=5, random_state=0).fit(features, sets)
        assert {"kernel", "trees"} <= {trial.name for trial in model._run.record.trials}
        found.append(model.label_distributions_)
    np.testing.assert_allclose(*found, atol=0.01)

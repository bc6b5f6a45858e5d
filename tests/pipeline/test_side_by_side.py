"""Learners that train at once give what they give in turn."""

import threading
from dataclasses import dataclass

import numpy as np
import pytest
import torch
from helpers import blobs

from partiallabel import PartialLabelClassifier
from partiallabel.learners.base import Learner
from partiallabel.pipeline.side_by_side import side_by_side

FOLDS = {fold: np.arange(3) for fold in (1, 2, 3)}


@dataclass
class Apart(Learner):
    in_background = True


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


def test_learners_run_at_once_and_keep_their_order():
    meeting, before = threading.Barrier(3, timeout=30), torch.get_num_threads()

    def train(learner, folds):
        if 1 in folds:
            meeting.wait()
        return [f"{learner.name}{fold}" for fold in folds]

    found = side_by_side(train, [Apart("a"), Learner("b"), Apart("c")], FOLDS)
    assert found == [[f"{name}{fold}" for fold in FOLDS] for name in "abc"]
    assert torch.get_num_threads() == before


def test_an_interruption_starts_no_further_fold():
    started, begun = [], threading.Event()

    def train(learner, folds):
        if not learner.in_background:
            begun.wait(30)
            raise KeyboardInterrupt
        started.extend(folds)
        begun.set()
        threading.Event().wait(0.5)
        return [None]

    with pytest.raises(KeyboardInterrupt):
        side_by_side(train, [Apart("a"), Learner("b")], FOLDS)
    assert started == [1]


def test_an_error_in_the_background_reaches_the_caller():
    def train(learner, folds):
        if learner.in_background:
            raise MemoryError
        return []

    with pytest.raises(MemoryError):
        side_by_side(train, [Apart("a"), Learner("b")], FOLDS)


def test_a_fit_on_two_cores_is_that_on_one(monkeypatch):
    (features, _, sets), found = blobs(150), []
    for cores in "21":
        monkeypatch.setenv("OMP_NUM_THREADS", cores)
        model = PartialLabelClassifier(epochs=5, random_state=0).fit(features, sets)
        assert {"kernel", "trees"} <= {trial.name for trial in model._run.record.trials}
        found.append(model.label_distributions_)
    np.testing.assert_allclose(*found, atol=0.01)

"""Folds, trials and the ensemble, with learners that are one class and one registry line."""

from dataclasses import dataclass
from typing import ClassVar
from unittest.mock import patch

import numpy as np
import pytest
from helpers import blobs

from partiallabel import PartialLabelClassifier, load
from partiallabel.learners.base import Learner
from partiallabel.learners.mixture import LinearPredictor
from partiallabel.learners.registry import LEARNERS
from partiallabel.pipeline import folds
from partiallabel.pipeline.plan import PlannedTrial
from partiallabel.reading.matrices import as_labels


@dataclass
class NearestCentroid(Learner):
    """It sees the columns from `first` up to `last`, and multiplies its logits by `gain`."""

    first: int = 0
    last: int = 6
    gain: float = 1.0

    predictor: ClassVar = LinearPredictor
    rounds: ClassVar = 0
    seen: ClassVar = []

    @classmethod
    def names(cls):
        return ["centroid"]

    def train(self, problem, folds, runtime):
        self.seen.extend((self.name, fold, rows) for fold, rows in folds.items())
        return super().train(problem, folds, runtime)

    def fit(self, X, targets, weights):
        centres = X.T @ targets / targets.sum(axis=0)
        centres[: self.first] = centres[self.last :] = 0
        return LinearPredictor(self.gain * centres, -self.gain * (centres**2).sum(axis=0) / 2)


@pytest.fixture
def data(monkeypatch):
    halves = [("noise", 6, 9), ("left", 0, 3), ("right", 3, 6, 5.0)]
    plan = [PlannedTrial(NearestCentroid(*half)) for half in halves]
    monkeypatch.setattr("partiallabel.pipeline.fit.auto_plan", lambda *_: plan)
    NearestCentroid.seen.clear()
    features, truth, _ = blobs(600, 4, spread=1.0)
    # Unlike monkeypatch, patch.dict restores the order of the learners, which matters.
    with patch.dict(LEARNERS, centroid=NearestCentroid, clear=True):
        yield np.column_stack([features, np.random.default_rng(0).normal(size=(600, 3))]), truth


def test_auto_joins_the_trials_that_help_and_weighs_them_by_their_calibration(data):
    features, truth = data
    model = PartialLabelClassifier(settings={"folds": 2}, random_state=0).fit(features, truth)
    trials, members = model._run.record.trials, model._model.members
    assert {t.name: t.chosen for t in trials} == {"left": True, "right": True, "noise": False}
    assert [t.likelihood for t in trials] == sorted((t.likelihood for t in trials), reverse=True)
    assert model._run.record.held_out.likelihood > trials[0].likelihood
    # The best trial has its two folds and the main predictor, and each shares its weight evenly.
    weights = [member.weight for member in members]
    assert (len(weights), len(set(weights[:3])), len(set(weights[3:]))) == (5, 1, 1)
    total = {trials[0].name: sum(weights[:3]), trials[1].name: sum(weights[3:])}
    assert 2.5 < total["left"] / total["right"] < 10  # Calibration undoes the gain of 5.
    inputs = model._model.features.scaler(features)
    logits = sum(member.weight * member.predictor.logits(inputs) for member in members)
    np.testing.assert_allclose(
        model.predict_proba(features), model._model.calibrator(logits), atol=1e-5
    )


def test_three_folds_need_no_predictor_on_all_rows(data):
    model = PartialLabelClassifier(settings={"folds": 3}, random_state=0).fit(*data)
    assert [member.fold for member in model._model.members] == [1, 2, 3] * 2


def test_every_belief_comes_from_a_predictor_that_never_saw_its_row(data):
    model = PartialLabelClassifier("centroid", settings={"folds": 3, "last": 5}).fit(*data)
    *parts, (_, main, everything) = NearestCentroid.seen
    assert ([fold for _, fold, _ in parts], main, len(everything)) == ([1, 2, 3], 0, 600)
    assert (np.bincount(np.concatenate([rows for *_, rows in parts])) == 2).all()
    assert len(model._model.members) == 1
    model.save("run")
    np.testing.assert_array_equal(load("run").predict_proba(data[0]), model.predict_proba(data[0]))


def fold_of(count, parts):
    fold = np.full(count, -1)
    for index, rows in enumerate(parts):
        fold[rows] = index
    return fold


@pytest.mark.parametrize("count", [1, 5])
def test_new_rows_move_no_old_ones_and_copies_share_a_fold(count):
    labels, features = as_labels(np.arange(900) % 2)[0], np.arange(900.0)[:, None]
    features[1:200:2] = features[:200:2]

    def split(rows, seed):
        draws = folds.unit_draws(labels.ids[:rows], seed, features[:rows])
        return folds.split(labels[:rows], draws, count, 0.2)

    few, more = split(600, 0), split(900, 0)
    fold = fold_of(900, more)
    assert (fold_of(600, few) == fold[:600]).all()
    assert (fold[1:200:2] == fold[:200:2]).all()
    assert all(120 < len(rows) < 260 for rows in more)
    assert (fold != fold_of(900, split(900, 1))).any()


def test_a_common_kind_of_row_is_no_copy():
    features = (np.arange(300.0) % 3)[:, None]
    for rows in folds.split(
        as_labels(np.arange(300) % 3)[0], folds.unit_draws(range(300), 0, features), 5, 0
    ):
        assert len(np.unique(features[rows])) == 3


@pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")
@pytest.mark.parametrize("useful", [True, False])
def test_the_long_trials_run_only_if_the_first_round_leaves_hope(useful):
    features, truth, _ = blobs(150)
    features = features if useful else np.random.default_rng(0).normal(size=features.shape)
    model = PartialLabelClassifier(epochs=10, random_state=0).fit(features, truth)
    names = {trial.name for trial in model._run.record.trials}
    assert names == {"em, light", "em, linear", "kernel", "trees", *(["em"] if useful else [])}
    assert len(model.history_)


@pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")
def test_pico_is_tried_on_few_sets_and_the_short_run_only_stands_in():
    features, _, sets = blobs(150)
    model = PartialLabelClassifier(epochs=10, random_state=0).fit(features, sets)
    chosen = {trial.name: trial.chosen for trial in model._run.record.trials}
    assert {"pico", "em"} <= chosen.keys() and not chosen["em, light"]


def test_the_rows_of_a_rare_category_are_no_copies():
    features = np.eye(100, dtype="f").repeat(8, axis=0)
    assert len(set(folds.unit_draws(range(800), 0, features))) == 800


@pytest.mark.parametrize("width", [4, 300])
def test_near_copies_share_a_fold_and_other_rows_do_not(width):
    random = np.random.default_rng(0)
    features = random.normal(size=(600, width)).astype("f")
    assert len(set(folds.unit_draws(range(600), 0, features))) > 590
    features = features[:200].repeat(3, axis=0) + 0.01 * features
    draws = folds.unit_draws(range(600), 0, features).reshape(200, 3)
    assert (draws == draws[:, :1]).all(axis=1).mean() > 0.97 and len(np.unique(draws)) > 190

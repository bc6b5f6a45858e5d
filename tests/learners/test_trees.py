"""Trees, and any scikit-learn classifier, inside EM."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from helpers import blobs, cli, read_rows, refused, table
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from partiallabel import InputError, PartialLabelClassifier, PartialLabelWarning, load
from partiallabel.learners.em import tempered
from partiallabel.learners.trees import Forest, Trees


def steps(rows=600):
    """Two columns of twelve decide, by thresholds."""
    random = np.random.default_rng(0)
    features = random.normal(size=(rows, 12)).astype("f")
    truth = 2 * (abs(features[:, 0]) > 0.7) + (features[:, 1] > 0)
    return features, truth, np.eye(4, dtype=bool)[truth] | (random.random((rows, 4)) < 0.4)


def test_a_forest_of_arrays_predicts_as_the_librarys_does():
    features, _, sets = steps()
    own = ExtraTreesRegressor(5, min_samples_leaf=3, random_state=0).fit(features, sets)
    found = Forest.of([tree.tree_ for tree in own.estimators_]).logits(features)
    np.testing.assert_allclose(np.exp(found) - 0.01, own.predict(features), atol=1e-3)


def test_a_belief_has_not_seen_its_row():
    features, random = steps()[0], np.random.default_rng(1).integers(4, size=600)
    beliefs = Trees("trees").believe(features, np.eye(4, dtype="f")[random], np.ones(600))
    assert (beliefs.argmax(axis=1) == random).mean() < 0.31


def test_flat_beliefs_are_sharpened_and_wild_ones_softened():
    truth = np.arange(200) % 2
    exact, right = np.eye(2)[truth], np.where(np.arange(200) < 180, truth, 1 - truth)
    for gap in (1.0, 9.0):  # At 90% right, the likeliest gap is log 9.
        found = tempered(gap * np.eye(2)[right], exact, np.log(exact + 1e-9), np.ones(200))
        assert abs(found[0, 0] - found[0, 1]) == pytest.approx(np.log(9), abs=0.3)


def test_auto_takes_the_trees_where_they_win_and_exports_them_without_rows():
    features, truth, sets = steps()
    model = PartialLabelClassifier(epochs=10, random_state=0).fit(features[:400], sets[:400])
    assert (model.predict(features[400:]) == truth[400:]).mean() > 0.93
    assert model._run.record.method == "trees"
    model.save("run")
    expected = load("run").predict_proba(features)
    np.testing.assert_array_equal(expected, model.predict_proba(features))
    cli("export", "run", "--to", "onnx", "--out", "model.onnx")
    found = onnxruntime.InferenceSession("model.onnx").run(None, {"input": features})[0]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert not np.isin(model._model.members[0].predictor.threshold, model._inputs(features)).any()


@pytest.mark.parametrize(
    "own", [LogisticRegression, make_pipeline(StandardScaler(), LogisticRegression())]
)
def test_any_classifier_can_be_the_method_and_a_run_says_that_it_lacks_it(own):
    features, truth, sets = blobs(300)
    model = PartialLabelClassifier(own, random_state=0)
    model.fit(features, sets, gold=dict(enumerate(truth[:40])))
    assert (model.predict(features) == truth).mean() > 0.85 and len(model.measured_)
    with pytest.warns(PartialLabelWarning, match="no classifier"):
        model.save("run")
    with pytest.raises(InputError, match="no classifier"):
        load("run")


def test_the_command_takes_a_classifier_with_its_settings():
    table(Path("data.csv"))
    fit = ["fit", "data.csv", "--method", "sklearn.linear_model:LogisticRegression"]
    assert "no classifier" in cli(*fit, "--set", "C=0.5", "--out", "run").err
    assert read_rows("run/labels.csv")
    cli(*fit, "--from", "run", "--out", "again")
    refused("predict", "run", "data.csv", "--out", "p.csv", says=["--method trees"])
    with pytest.raises(InputError, match="sample_weight"):
        PartialLabelClassifier(KNeighborsClassifier()).fit(*blobs(30)[:2])

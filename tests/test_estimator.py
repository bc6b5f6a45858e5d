import numpy as np
import pandas as pd
import pytest
from helpers import NAMES, blobs, cli, read_rows
from scipy.sparse import csr_array
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from partiallabel import InputError, PartialLabelClassifier, load
from partiallabel.methods import PiCO
from partiallabel.reading.matrices import as_labels

X, TRUTH, MATRIX = blobs(60)
SETS = [set(np.array(NAMES)[row].tolist()) for row in MATRIX]


def quick(method="proden", **more):
    return PartialLabelClassifier(method, epochs=4, settings={"folds": 1}, random_state=0, **more)


REPEATS = (
    "A weight scales a row's loss, but repeating the row also changes the batches, the number of "
    "steps and the held-out rows, so the two fits do not agree to seven digits."
)
EXPECTED_FAILURES = {
    f"check_sample_weight_equivalence_on_{kind}_data": REPEATS for kind in ("dense", "sparse")
}


@parametrize_with_checks(
    [quick("auto"), quick(PiCO())], expected_failed_checks=lambda _: EXPECTED_FAILURES
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    ("y", "classes"),
    [
        ([sorted(names) for names in SETS], None),
        (pd.Series(SETS), None),
        (MATRIX, NAMES),
        (MATRIX.astype(int).tolist(), NAMES),
        (csr_array(MATRIX), NAMES),
        (pd.DataFrame(MATRIX, columns=NAMES), None),
        (as_labels(SETS)[0], None),
    ],
)
def test_every_form_of_y_is_the_same_fit(y, classes):
    expected, model = quick().fit(X, SETS), quick(classes=classes).fit(X, y)
    assert model.classes_.tolist() == NAMES
    np.testing.assert_array_equal(model.label_distributions_, expected.label_distributions_)
    covering = np.mean([name in names for name, names in zip(model.predict(X), SETS, strict=True)])
    assert model.score(X, y) == pytest.approx(covering)


def test_lists_that_could_be_read_both_ways_are_refused():
    with pytest.raises(InputError, match="could be"):
        quick().fit(X[:2], [[0, 1], [1, 0]])


@pytest.mark.parametrize("y", [SETS, MATRIX, as_labels(SETS)[0]])
def test_grid_search_over_a_pipeline(y):
    pipeline = make_pipeline(StandardScaler(), quick(PiCO()))
    grid = {"partiallabelclassifier__method__temperature": [0.07, 0.2]}
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.8
    assert search.best_estimator_[-1].method.queue_size is None


def test_a_saved_model_opens_whole_in_python_and_in_the_command():
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(site=["north", "south", None] * 20)
    frame.loc[3, "a"] = np.nan
    model = quick().fit(frame, MATRIX)
    model.save("run")
    opened = load("run")
    np.testing.assert_array_equal(
        opened.predict_proba(frame[frame.columns[::-1]]), model.predict_proba(frame)
    )
    np.testing.assert_array_equal(opened.transform(frame), model.transform(frame))
    np.testing.assert_array_equal(opened.labels_, model.labels_)
    pd.testing.assert_frame_equal(opened.review_queue(), model.review_queue())
    frame.to_csv("new.csv", index=False)
    cli("predict", "run", "new.csv", "--out", "p.csv")
    assert [int(row["label"]) for row in read_rows("p.csv")] == model.predict(frame).tolist()
    opened.save("copy")
    assert read_rows("copy/labels.csv") == read_rows("run/labels.csv")
    with pytest.raises(InputError, match="already holds"):
        model.save("run")


def test_images_from_an_array():
    images = np.random.default_rng(0).integers(0, 80, (60, 32, 32, 3), dtype=np.uint8)
    images[np.arange(60), ..., TRUTH] += 170
    model = quick("pico", encoder="small-cnn").set_params(epochs=12, settings={"batch_size": 16})
    assert model.fit(images, MATRIX).score(images, TRUTH) > 0.9


def test_a_fit_leaves_global_random_state_alone():
    import torch

    before = torch.get_rng_state()
    quick().fit(X, SETS)
    assert torch.equal(torch.get_rng_state(), before)


def test_with_plain_labels_the_columns_are_sorted_as_scorers_expect():
    features, truth, _ = blobs()
    model = PartialLabelClassifier("cc", epochs=10, classes=[2, 0, 1], settings={"folds": 1})
    assert (model.fit(features, truth).predict_proba(features).argmax(axis=1) == truth).mean() > 0.9


@pytest.mark.filterwarnings("error:X has feature names")
def test_a_files_columns_named_like_an_arrays_are_matched_by_name():
    truth = np.arange(60) % 2
    noise = np.random.default_rng(0).normal(0, 0.1, size=(60, 2))
    features = pd.DataFrame(np.eye(2)[truth] + noise, columns=["x0", "x1"])
    features.assign(label=np.array(["a", "b"])[truth]).to_csv("data.csv", index_label="id")
    cli("fit", "data.csv", "--method", "kernel", "--out", "run")
    for given in (features[["x1", "x0"]], features.to_numpy()):
        assert load("run").predict(given).tolist() == ["a", "b"] * 30

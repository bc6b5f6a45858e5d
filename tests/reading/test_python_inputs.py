"""`X` and `y` as people hold them in pandas and polars."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from helpers import NAMES, blobs, image_folder

from partiallabel import (
    InputError,
    PartialLabelClassifier,
    PartialLabelWarning,
    load,
    read_labels,
    resolve,
)

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")

MATRIX, TRUTH, SETS = blobs(60)
X = pd.DataFrame(MATRIX, columns=list("abcdef"), index=[f"r{i}" for i in range(60)])
NAMED = np.array(NAMES)[TRUTH]
LONG = pd.DataFrame(
    [(task, worker, label) for task, label in zip(X.index, TRUTH, strict=True) for worker in "uvw"],
    columns=["task", "worker", "label"],
).sample(frac=1, random_state=0)
WIDE = pd.DataFrame(dict.fromkeys("uvw", TRUTH), index=X.index)


def quick(**more):
    return PartialLabelClassifier("cc", epochs=2, settings={"folds": 1}, random_state=0, **more)


@pytest.mark.parametrize(
    "y",
    [
        LONG,
        pl.from_pandas(LONG),
        LONG.assign(label=np.array(NAMES)[LONG.label]),
        LONG.pivot(index="task", columns="worker", values="label").loc[X.index],
        WIDE,
        WIDE.mask(np.eye(60, 3, dtype=bool)),
        WIDE.mask(np.eye(60, 3, dtype=bool), -1),
        WIDE.map(NAMES.__getitem__),
    ],
)
def test_a_frame_of_votes_keeps_its_annotators_and_its_rows(y):
    model = quick().fit(X, y)
    assert model.labels_.tolist() in (TRUTH.tolist(), NAMED.tolist())
    assert sorted(model.annotator_quality().annotator) == list("uvw")
    assert model.score(X, y) == pytest.approx(np.mean(model.predict(X) == model.labels_))


def test_votes_for_rows_that_x_lacks_are_refused():
    with pytest.raises(InputError, match="index of X lacks"):
        quick().fit(X.reset_index(drop=True), LONG)
    assert quick().fit(X, LONG[LONG.task != "r0"]).review_queue().status[0] == "unlabelled"


@pytest.mark.parametrize(
    "y", [pd.crosstab(LONG.task, LONG.label), pd.Series(TRUTH, X.index)[::-1], read_labels(LONG)]
)
def test_the_same_index_in_another_order_pairs_by_index(y):
    with pytest.warns(PartialLabelWarning, match="paired with it by id"):
        model = quick().fit(X, y)
    assert model.labels_.astype(int).tolist() == TRUTH.tolist()
    assert model.score(X, y) == model.score(X, TRUTH)
    assert model.review_queue().sort_index().id.tolist() == X.index.tolist()


def test_groups_and_weights_pair_by_index():
    groups, weights = (pd.Series(v, X.index) for v in (np.arange(60) // 4, np.arange(60) < 30))
    model = quick().fit(X, TRUTH, groups[::-1])
    assert model.review_queue().sort_index().group.tolist() == groups.astype(str).tolist()
    half_right = np.where(weights, model.predict(X), (model.predict(X) + 1) % 3)
    assert model.score(X, half_right, weights[::-1]) == 1


@pytest.mark.parametrize("y", [pl.Series(TRUTH[::-1]), pd.Series(TRUTH[::-1], range(100, 160))])
def test_without_shared_ids_rows_pair_by_position(y):
    backwards = X.reset_index(drop=True)[::-1]
    assert quick().fit(backwards, y).labels_.tolist() == TRUTH[::-1].tolist()


@pytest.mark.parametrize("ids", [[*X.index[1:], "new"], ["r1", "r0", "r0", *X.index[3:]]])
def test_ids_that_can_be_paired_neither_way_are_refused(ids):
    with pytest.raises(InputError, match="in other rows"):
        quick().fit(X, pd.Series(TRUTH, ids))


@pytest.mark.parametrize("column", ["id", "task", "tweet_id"])
@pytest.mark.parametrize("kind", [pd.DataFrame, pl.from_pandas])
def test_votes_and_gold_join_the_id_column(column, kind):
    ids = np.random.default_rng(0).permutation(60)
    frame = kind(X.reset_index(drop=True).assign(**{column: ids}))
    key = column if column == "tweet_id" else "task"
    votes = LONG.assign(task=ids[X.index.get_indexer(LONG.task)]).rename(columns={"task": key})
    gold = pd.DataFrame({key: ids, "label": TRUTH})[:10]
    model = quick().fit(frame, votes, gold=gold)
    assert model.labels_.tolist() == TRUTH.tolist()
    assert model.review_queue().sort_index().id.tolist() == ids[10:].tolist()
    by_id = pd.Series(TRUTH, pd.Index(ids, name=column)).sort_index()
    assert quick().fit(frame, by_id).labels_.tolist() == TRUTH.tolist()


@pytest.mark.parametrize(
    "index", [pd.RangeIndex(60), pd.Index(range(120, 0, -2)), pd.date_range("2020", periods=60)]
)
def test_resolve_keeps_the_callers_ids(index):
    wide = WIDE.map(NAMES.__getitem__).set_axis(index)
    long = (
        wide.rename_axis("task").reset_index().melt("task", var_name="worker", value_name="label")
    )
    for votes in (wide, long[::-1], read_labels(long), pl.from_pandas(long)):
        result = resolve(votes)
        assert wide.assign(final=result.labels.label).final.tolist() == NAMED.tolist()
        assert result.probabilities.loc[index].idxmax(axis=1).tolist() == NAMED.tolist()


@pytest.mark.parametrize("names", [None, ["site", "photo"]])
def test_an_index_of_several_levels_names_the_rows(names):
    index = pd.MultiIndex.from_product([range(20), list("xyz")], names=names)
    wide = WIDE.map(NAMES.__getitem__).set_axis(index)
    assert wide.assign(final=resolve(wide).labels.label).final.tolist() == NAMED.tolist()
    assert quick().fit(X.set_axis(index), wide[::-1]).labels_.tolist() == NAMED.tolist()


def test_votes_with_gaps_may_be_lists_strings_or_nullable_numbers():
    gaps = np.arange(4) == np.arange(60)[:, None] % 4
    numbers, words = np.where(gaps, -1, TRUTH[:, None]), np.where(gaps, "", NAMED[:, None])
    nullable = pd.DataFrame(numbers, X.index, dtype="Int64").mask(gaps)
    with_none = np.where(gaps, None, numbers).tolist()
    for y in (numbers.tolist(), with_none, nullable, words, words.tolist()):
        model, expected = quick().fit(X, y), NAMED if np.array(y).dtype.kind == "U" else TRUTH
        assert model.labels_.tolist() == expected.tolist()
        assert len(model.annotator_quality()) == 4
        assert resolve(y).labels.label.tolist() == expected.tolist()


def test_truth_and_ids_are_no_features():
    leaky = X.assign(truth=TRUTH, id=range(60), patient_id=TRUTH)
    with pytest.warns(
        PartialLabelWarning, match="'patient_id' is not a feature, since it restates"
    ):
        model = quick().fit(leaky, TRUTH)
    assert model.feature_names_in_.tolist() == list(leaky)
    expected = quick().fit(X, TRUTH).predict_proba(X)
    np.testing.assert_allclose(model.predict_proba(X), expected)
    with pytest.warns(UserWarning, match="feature names"):
        np.testing.assert_allclose(model.predict_proba(leaky.to_numpy()), expected)
    with pytest.raises(InputError, match="no feature columns"):
        quick().fit(leaky[["truth", "id"]], TRUTH)


def test_a_run_that_was_saved_with_an_id_as_a_feature_predicts(monkeypatch):
    frame = X.assign(id=range(60))
    with monkeypatch.context() as patch:
        for name in ("is_reserved", "is_serial"):
            patch.setattr(f"partiallabel.reading.frames.{name}", lambda _: False)
        model = quick().fit(frame, TRUTH)
        expected = model.predict_proba(frame)
    model.save("run")
    assert "id" in load("run").feature_names_in_
    np.testing.assert_array_equal(load("run").predict_proba(frame), expected)


@pytest.mark.parametrize("gap", [-1, np.nan, None])
@pytest.mark.parametrize(("classes", "annotators"), [(3, 5), (3, 3), (2, 2), (2, 5), (5, 3)])
def test_an_array_with_gaps_is_votes(classes, annotators, gap):
    random, truth = np.random.default_rng(0), np.arange(60) % classes
    gaps = random.random((60, annotators)) < 0.4
    gaps[np.arange(60), random.integers(annotators, size=60)] = False
    matrix = np.where(gaps, gap, truth[:, None])
    for model in (quick().fit(X, matrix), quick(classes=range(classes)).fit(X, matrix)):
        assert model.labels_.tolist() == truth.tolist()
        assert len(model.annotator_quality()) == annotators
        assert model.score(X, matrix) == model.score(X, truth)
    assert resolve(matrix).labels.label.astype(int).to_dict() == dict(enumerate(truth))


def test_an_array_without_gaps_is_votes_only_if_its_columns_agree():
    assert quick().fit(X, np.c_[TRUTH, TRUTH]).labels_.tolist() == TRUTH.tolist()
    assert quick().fit(X, 2 * np.eye(3, dtype=int)[TRUTH]).labels_.tolist() == TRUTH.tolist()
    assert quick().fit(X, np.tile(TRUTH % 2, (5, 1)).T).labels_.tolist() == (TRUTH % 2).tolist()
    scale = np.tile(TRUTH - 1, (5, 1)).T
    assert quick().fit(X, scale).labels_.tolist() == (TRUTH - 1).tolist()


def test_strings_are_split_as_in_a_file():
    sets = [set(np.array(NAMES)[row].tolist()) for row in SETS]
    found = quick().fit(X, pd.Series(["|".join(names) for names in sets]))
    np.testing.assert_array_equal(found.predict_proba(X), quick().fit(X, sets).predict_proba(X))


def test_minus_one_is_no_label_unless_it_looks_like_a_class():
    with pytest.warns(PartialLabelWarning, match="-1 was read as no label"):
        model = quick().fit(X, np.where(np.arange(60) < 9, -1, TRUTH))
    assert model.classes_.tolist() == [0, 1, 2]
    assert (model.review_queue().status == "unlabelled").sum() == 9
    with pytest.warns(PartialLabelWarning, match="'-1' was read as a class"):
        assert quick().fit(X, TRUTH - 1).classes_.tolist() == [-1, 0, 1]
    assert quick(classes=[0, 1]).fit(X, TRUTH - 1).classes_.tolist() == [0, 1]


def test_probabilities_do_not_make_every_class_a_candidate():
    with pytest.warns(PartialLabelWarning, match="probabilities"):
        model = quick().fit(X, 0.05 + 0.85 * np.eye(3)[TRUTH])
    assert model.labels_.tolist() == TRUTH.tolist()


@pytest.mark.parametrize(
    "form",
    [
        X.astype(object),
        X.map(lambda value: Decimal(repr(value))),
        X.map(repr),
        pl.from_pandas(X),
        pd.DataFrame({"embedding": list(MATRIX)}),
        pl.DataFrame({"embedding": MATRIX.tolist()}),
        pd.Series(list(MATRIX)),
    ],
)
def test_numbers_are_numbers_however_they_are_held(form):
    model = quick().fit(form, TRUTH)
    np.testing.assert_allclose(model.predict_proba(form), quick().fit(X, TRUTH).predict_proba(X))
    model.save("run")
    np.testing.assert_array_equal(load("run").predict_proba(form), model.predict_proba(form))


def test_a_column_of_image_paths_and_one_path_to_predict():
    paths = [str(path) for path in sorted(image_folder("photos", each=2).rglob("*.png"))]
    frame = pd.DataFrame({"photo": paths})
    model = quick(encoder="small-cnn").fit(frame, np.repeat(NAMES, 2))
    np.testing.assert_array_equal(model.predict_proba(frame), model.predict_proba(paths))
    assert model.predict(paths[0]).tolist() == model.predict(paths[:1]).tolist()


def test_one_string_for_a_model_of_numbers_is_refused():
    with pytest.raises(InputError, match="needs the 6 columns"):
        quick().fit(MATRIX, TRUTH).predict("some text")


def test_a_taxonomy_takes_coarse_labels_and_gives_coarse_answers():
    groups = {"tree": ["soft", "oak"], "soft": ["ash", "elm"]}
    model = quick(taxonomy=groups).fit(X, ["soft", *NAMED[1:]])
    assert (model.classes_.tolist(), model.review_queue().candidates[0]) == (NAMES, "ash|elm")
    assert model.score(X, ["tree"] * 60) == 1
    top = model.predict_proba(X).max(axis=1)
    least = float(np.sort(top)[29:31].mean())
    answers = model.predict(X, min_confidence=least)
    assert answers[top > least].tolist() == model.predict(X)[top > least].tolist()
    assert set(answers[top < least]) <= {"soft", "tree"}
    model.save("run")
    assert load("run").set_params(min_confidence=least).predict(X).tolist() == answers.tolist()
    assert set(quick(min_confidence=1).fit(X * 0, TRUTH).predict(X * 0)) == {None}

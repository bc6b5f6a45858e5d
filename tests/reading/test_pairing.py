"""Which row an entry of `y` is about, and whether its columns are classes or annotators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import KFold, cross_val_score

from partiallabel import InputError, PartialLabelClassifier, read_labels, resolve

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")

RANDOM = np.random.default_rng(0)
TRUTH, ORDER = RANDOM.integers(3, size=150), RANDOM.permutation(150)
X = pd.DataFrame(RANDOM.normal(size=(150, 4)) + 6 * np.eye(4)[TRUTH]).add_prefix("f")
SHUFFLED, IN_ITS_ORDER = X.iloc[ORDER], TRUTH[ORDER]
GROUPS = np.arange(150) // 3


def quick(**more):
    return PartialLabelClassifier("mixture", random_state=0, **more)


def answers(truth, classes, annotators, right):
    random = np.random.default_rng(1)
    guesses = random.integers(classes, size=(len(truth), annotators))
    return np.where(random.random(guesses.shape) < right, truth[:, None], guesses)


@pytest.mark.parametrize(
    "form",
    [
        pd.Series,
        lambda truth: pd.Series([{k} for k in truth.tolist()]),
        lambda truth: pd.get_dummies(truth),
        lambda truth: pd.DataFrame(dict.fromkeys("uvw", truth)),
    ],
)
@pytest.mark.parametrize("features", [X, pd.DataFrame({"colour": np.array(list("rgb"))[TRUTH]})])
def test_the_features_settle_whether_an_index_was_reset(form, features):
    shuffled, fresh, original = features.iloc[ORDER], form(IN_ITS_ORDER), form(TRUTH)
    for frame, y, expected in (
        (shuffled, fresh, IN_ITS_ORDER),
        (shuffled, original, IN_ITS_ORDER),
        (shuffled.reset_index(drop=True), original.iloc[ORDER], IN_ITS_ORDER),
        (features, original.iloc[ORDER], TRUTH),
    ):
        model = quick().fit(frame, y)
        assert model.labels_.tolist() == expected.tolist()
        assert model.score(frame, y) == 1


def test_an_order_that_the_features_cannot_settle_is_refused():
    noise, y = X[["f3"]].iloc[ORDER], pd.Series(TRUTH)
    with pytest.raises(InputError, match=r"by position.*by id"):
        quick().fit(noise, y)
    assert quick().fit(noise, np.asarray(y)).labels_.tolist() == TRUTH.tolist()
    for by_id in (np.asarray(y.loc[noise.index]), y.rename_axis("id")):
        assert quick().fit(noise, by_id).labels_.tolist() == IN_ITS_ORDER.tolist()


@pytest.mark.parametrize(("y", "rows"), [(IN_ITS_ORDER, np.arange(150)), (TRUTH, ORDER)])
def test_groups_and_weights_in_doubt_follow_y(y, rows):
    model = quick().fit(SHUFFLED, pd.Series(y), pd.Series(GROUPS))
    assert model.review_queue().sort_index().group.tolist() == GROUPS[rows].astype(str).tolist()
    spoilt = pd.Series(np.where(GROUPS < 10, (y + 1) % 3, y))
    assert model.score(SHUFFLED, spoilt, pd.Series(GROUPS >= 10)) == 1
    with pytest.raises(InputError, match=r"np.asarray.groups"):
        quick().fit(SHUFFLED, IN_ITS_ORDER, pd.Series(GROUPS))
    with pytest.raises(InputError, match=r"np.asarray.sample_weight"):
        model.score(SHUFFLED, IN_ITS_ORDER, pd.Series(GROUPS))


@pytest.mark.parametrize("gold", [TRUTH[:60], IN_ITS_ORDER[:60], IN_ITS_ORDER])
def test_the_labels_settle_the_order_of_gold(gold):
    model = quick().fit(SHUFFLED, IN_ITS_ORDER, gold=pd.Series(gold))
    assert model.labels_.tolist() == IN_ITS_ORDER.tolist()
    assert model.measured_.accuracy["labels"] == 1


def test_too_little_gold_to_settle_its_order_is_refused():
    gold = pd.Series(TRUTH[:4])
    with pytest.raises(InputError, match=r"dict.gold"):
        quick().fit(SHUFFLED, IN_ITS_ORDER, gold=gold)
    model = quick().fit(SHUFFLED, IN_ITS_ORDER, gold=dict(gold))
    assert model.labels_.tolist() == IN_ITS_ORDER.tolist()


def test_a_splitter_keeps_rows_that_pair_by_position_and_cannot_mix_others_up():
    scoring = {"cv": KFold(2, shuffle=True, random_state=0), "error_score": "raise"}
    assert cross_val_score(quick(), SHUFFLED, pd.Series(IN_ITS_ORDER), **scoring).min() == 1
    with pytest.raises(InputError, match="in other rows"):
        cross_val_score(quick(), SHUFFLED, pd.Series(TRUTH), **scoring)


@pytest.mark.parametrize("kind", [np.array, pd.DataFrame, lambda cells: cells.astype(object)])
def test_agreement_tells_annotators_from_counts(kind):
    votes = answers(TRUTH, 3, 5, 0.8)
    assert len(quick().fit(X, kind(votes)).annotator_quality()) == 5
    shares, totals = 0.02 + 0.94 * np.eye(3)[TRUTH], 2 + ORDER % 6
    model = quick().fit(X, kind(np.random.default_rng(0).multinomial(totals, shares)))
    assert model.classes_.tolist() == [0, 1, 2] and (model.labels_ == TRUTH).mean() > 0.95


def test_columns_that_could_be_either_are_refused():
    weak = answers(TRUTH, 3, 6, 0.28)
    sets = (np.eye(3, dtype=bool)[TRUTH] | (answers(TRUTH, 2, 3, 0) > 0)) * (ORDER[:, None] % 2)
    # Rows with more votes have more for every class, so these columns rise and fall together.
    counts = np.random.default_rng(0).multinomial(
        2 ** (3 + ORDER % 6), 0.15 + 0.55 * np.eye(3)[TRUTH]
    )
    for y in (weak, pd.DataFrame(weak), sets, counts):
        with pytest.raises(InputError, match="classes or annotators"):
            quick().fit(X, y)
    as_votes = read_labels(pd.DataFrame(weak), layout="annotators")
    assert len(quick().fit(X, as_votes).annotator_quality()) == len(resolve(weak).annotators) == 6
    as_sets = read_labels(pd.DataFrame(sets), layout="counts")
    for model in (quick().fit(X, as_sets), quick(classes=[0, 1, 2]).fit(X, sets)):
        assert (model.labels_.astype(int) == TRUTH).mean() > 0.95


@pytest.mark.parametrize("values", [[3, 5, 8], [0.5, 1.5, 2.5], [False, True], ["1", "2", "3"]])
def test_resolve_gives_classes_in_the_callers_type(values):
    labels = [values[k % len(values)] for k in TRUTH]
    wide = pd.DataFrame({f"annotator_{n}": labels for n in range(3)})
    long = (
        wide.rename_axis("task").reset_index().melt("task", var_name="worker", value_name="label")
    )
    for votes in (wide, long, wide.astype(object).mask(np.eye(150, 3, dtype=bool))):
        result = resolve(votes)
        for column in (result.labels.label, result.labels.majority):
            assert list(map(repr, column.tolist())) == list(map(repr, labels))
        assert result.probabilities.columns.tolist() == result.classes["class"].tolist() == values
        assert set(result.confusions.truth) == set(result.confusions.answer) == set(values)


def test_probabilities_without_ids_may_be_in_the_order_of_the_votes():
    votes = pd.DataFrame(answers(TRUTH, 3, 3, 0.6)).add_prefix("annotator_").iloc[ORDER]
    chances = 0.05 + 0.85 * np.eye(3)[TRUTH]
    expected = resolve(votes, probabilities=pd.DataFrame(chances)).labels.label
    assert (expected == IN_ITS_ORDER).mean() > 0.9
    assert resolve(votes, probabilities=pd.DataFrame(chances[ORDER])).labels.label.equals(expected)

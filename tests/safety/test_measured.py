"""What a run calls measured is true of the rows that nobody checked."""

import numpy as np
import pandas as pd
import pytest
from helpers import cli, record, simulated_votes
from scipy.stats import hypergeom

from partiallabel import PartialLabelClassifier, read_labels, resolve
from partiallabel.inference.gold.answers import GoldAnswers, _upper_tail

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")
ROWS, GOLD = 900, 200


def with_authors(answered, seed=0):
    """Two weak annotators, and for each name the rows that this person answered rightly."""
    votes, truth = simulated_votes(ROWS, [1, 1, 1], [0.55, 0.55], seed=seed)
    own = [
        pd.DataFrame({"task": rows, "worker": name, "label": truth[rows]})
        for name, rows in answered.items()
    ]
    return pd.concat([votes, *own], ignore_index=True), truth


def gap(result, truth):
    labels = result.labels.label.rename(int).sort_index().astype(int)
    return result.measured.accuracy["labels"] - (labels == truth)[GOLD:].mean()


@pytest.mark.parametrize(
    "answered",
    [
        {"person": np.arange(GOLD)},
        {"person": np.arange(GOLD + 300)},
        {"person": np.arange(ROWS)},
        {f"person {n}": np.arange(n, GOLD, 4) for n in range(4)},
    ],
    ids=["only the gold", "more rows too", "every row", "four people"],
)
def test_the_author_of_the_gold_may_be_an_annotator(answered):
    gaps = []
    for seed in range(4):  # One gap has a standard error of about 0.05.
        votes, truth = with_authors(answered, seed)
        gaps.append(gap(result := resolve(votes, gold=pd.Series(truth[:GOLD])), truth))
    assert abs(np.mean(gaps)) < 0.05
    assert ("source of the gold" in repr(result)) == (len(votes) < 3 * ROWS)


def test_the_gold_may_be_one_more_of_the_counted_votes():
    gaps = []
    for seed in range(8):  # One gap has a standard deviation of about 0.07.
        votes, truth = with_authors({"person": np.arange(GOLD)}, seed)
        counts = pd.crosstab(votes.task.rename("id"), votes.label).reset_index()
        result = resolve(read_labels(counts, layout="counts"), gold=pd.Series(truth[:GOLD]))
        gaps.append(gap(result, truth))
    assert abs(np.mean(gaps)) < 0.05


def test_the_gold_may_be_among_the_corrections():
    gaps = []
    for seed in range(4):
        votes, truth = with_authors({}, seed)
        pd.Series(truth[:GOLD], name="label").rename_axis("id").to_csv("gold.csv")
        result = resolve(read_labels(votes, corrections="gold.csv"), gold="gold.csv")
        gaps.append(gap(result, truth))
    assert abs(np.mean(gaps)) < 0.05


def test_the_gold_may_be_the_only_exact_labels():
    truth = np.random.default_rng(0).integers(3, size=ROWS)
    cells = np.where(np.arange(ROWS) < GOLD, truth.astype(str), "0|1|2")
    sets = pd.DataFrame({"id": range(ROWS), "candidates": cells})
    assert abs(gap(resolve(sets, gold=pd.Series(truth[:GOLD])), truth)) < 0.09


def test_good_annotators_of_a_random_sample_are_all_heard():
    votes, truth = simulated_votes(ROWS, [1, 1, 1], [0.99] * 30, 3)
    labels, random = read_labels(votes), np.random.default_rng(0)
    draws = [np.where(random.random(ROWS) < 0.1, truth, -1) for _ in range(100)]
    assert sum(bool(GoldAnswers(labels, gold).sources) for gold in draws) <= 3
    assert _upper_tail(9, 300, 40, 35) == pytest.approx(hypergeom.sf(8, 300, 40, 35))


@pytest.mark.parametrize("alike", ["group", "copy"])
def test_a_gold_row_is_held_out_with_the_rows_that_are_like_it(alike):
    random = np.random.default_rng(0)
    X, truth = random.normal(size=(300, 30)).repeat(4, 0), random.integers(2, size=300).repeat(4)
    groups = np.arange(300).repeat(4) if alike == "group" else None
    X += 0.05 * random.normal(size=X.shape) * (alike == "group")
    gold = pd.Series(truth).sample(80, random_state=0)
    model = PartialLabelClassifier("knn", random_state=0).fit(X, truth, groups, gold=gold)
    assert model.measured_.accuracy["classifier"] < 0.7  # The labels are coin flips.
    assert np.mean([*map(len, model.predict_set(random.normal(size=(200, 30))))]) > 1.7


def test_no_network_goes_on_that_trained_on_even_one_gold_row():
    random = np.random.default_rng(0)
    table = pd.DataFrame({"x": random.normal(size=400), "label": np.arange(400) % 2})
    table.rename_axis("id").to_csv("data.csv")
    table.label[:1].rename_axis("id").to_csv("gold.csv")
    fit = ["fit", "data.csv", "--method", "em", "--epochs", 1, "--set", "folds=2"]
    cli(*fit, "--out", "one")
    assert "afresh" in cli(*fit, "--gold", "gold.csv", "--from", "one", "--out", "two").err
    assert "afresh" not in cli(*fit, "--gold", "gold.csv", "--from", "two", "--out", "three").err


def test_a_few_gold_rows_give_a_range_and_all_of_them_certainty():
    votes, truth = simulated_votes(200, [1, 1], [0.75] * 3)
    votes.to_csv("votes.csv", index=False)
    gold = pd.Series(truth, name="label").rename_axis("id")
    gold[votes.groupby("task").label.mean() == truth][:5].to_csv("five.csv")
    said = cli("resolve", "votes.csv", "--gold", "five.csv", "--out", "few").out
    assert "too few to measure" in said and "--audit 50" in said and "Measured" not in said
    with open("few/report.html", encoding="utf-8") as page:  # noqa: PTH123
        assert "Nothing was measured" in page.read()
    gold.to_csv("all.csv")
    assert "Every row is gold" in cli("resolve", "votes.csv", "--gold", "all.csv", "--out", "a").out
    assert record("a")["measured"]["labels"] == {"rows": 200, "accuracy": 1, "low": 1, "high": 1}

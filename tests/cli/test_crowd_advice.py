"""What the user knows of a crowd, and what a run says of it: soft labels, worth and agreement."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import cli, majority_accuracy, read_rows, record, refused, simulated_votes, write_rows

from partiallabel import PartialLabelClassifier, load, read_labels, resolve
from partiallabel.analysis.worth import _tested_loss
from partiallabel.review.repeating import repeat_command
from partiallabel.runs.run import RunFolder

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")


def long_votes(**answers):
    rows = [(i, name, label) for name, column in answers.items() for i, label in enumerate(column)]
    return pd.DataFrame(rows, columns=["task", "worker", "label"]).dropna()


def accuracy(result, truth):
    return (result.labels.label == truth[result.labels.index.astype(int)]).mean()


def summary(run):
    return " ".join(record(run)["summary"])


def test_a_weak_crowd_with_habits_finds_a_very_common_class():
    random = np.random.default_rng(0)
    truth = random.choice(3, 2500, p=[0.85, 0.1, 0.05])
    guesses = [random.choice(3, 2500, p=np.roll([0.7, 0.15, 0.15], k)) for k in (0, 1, 2, 1, 2)]
    answers = {
        f"w{j}": np.where(random.random(2500) < 0.35, truth, g) for j, g in enumerate(guesses)
    }
    votes = long_votes(**answers)
    assert accuracy(resolve(votes), truth) > majority_accuracy(votes, truth) + 0.08


def test_a_class_that_most_workers_miss_is_found():
    random = np.random.default_rng(0)
    truth, thresholds = random.integers(2, size=800), np.where(np.arange(12) < 9, 2.3, 0.7)
    seen = (1.5 * truth + random.normal(0, 0.6, 800))[:, None] + random.normal(0, 0.8, (800, 12))
    votes = long_votes(**{f"w{j}": (seen[:, j] > thresholds[j]) * 1 for j in range(12)})
    assert accuracy(resolve(votes), truth) > majority_accuracy(votes, truth) + 0.1


@pytest.mark.parametrize("rare", ["abuse", "spam"])
def test_rules_find_a_rare_class_and_leave_silent_rows_to_the_common_one(rare):
    random = np.random.default_rng(0)
    truth = np.where(is_rare := random.random(3000) < 0.1, rare, "fine")
    fires = random.random((7, 3000)) < np.where(is_rare, 0.5, 0.02)
    clears = random.random(3000) < np.where(is_rare, 0.1, 0.6)
    columns = [*np.where(fires, rare, None), np.where(clears, "fine", None)]
    result = resolve(pd.DataFrame(dict(enumerate(columns))).add_prefix("annotator_"))
    lead = fires.sum(axis=0) - clears  # The majority, with ties and silent rows going to "fine".
    assert accuracy(result, truth) >= ((lead > 0) == is_rare).mean() - 0.005
    assert (result.labels.label[~fires.any(axis=0)] == "fine").all()
    assert (result.labels.label[is_rare] == rare).mean() > 0.85


def test_rules_of_one_class_need_the_other_named_and_then_train_a_classifier():
    random = np.random.default_rng(0)
    is_spam = random.random(400) < 0.25
    fires = random.random((400, 3)) < np.where(is_spam, 0.7, 0.005)[:, None]
    rules = pd.DataFrame(np.where(fires, "spam", "")).add_prefix("annotator_")
    rules.to_csv("votes.csv", index_label="id")
    features = pd.DataFrame(4.0 * is_spam[:, None] + random.normal(size=(400, 2))).add_prefix("x")
    features.to_csv("data.csv", index_label="id")
    refused("resolve", "votes.csv", "--out", "run", says="--classes")
    given = ["--labels", "votes.csv", "--classes", "fine,spam", "--method", "trees"]
    cli("fit", "data.csv", *given, "--out", "run")
    assert ((load("run").predict(features) == "spam") == is_spam).mean() > 0.95


def test_votes_for_a_genus_leave_the_species_to_the_expert():
    random = np.random.default_rng(0)
    truth, species = random.integers(9, size=600), np.array(list("abcdefghi"))

    def noisy(labels, classes):
        return np.where(random.random(600) < 0.94, labels, random.integers(classes, size=600))

    genera = np.array(["a|b|c", "d|e|f", "g|h|i"])
    volunteers = {name: genera[noisy(truth // 3, 3)] for name in "tuvw"}
    result = resolve(long_votes(expert=species[noisy(truth, 9)], **volunteers))
    assert accuracy(result, species[truth]) > 0.92 and result.labels.confidence.mean() > 0.85


def test_known_shares_undo_a_bias_that_all_annotators_have():
    random = np.random.default_rng(0)
    truth = (random.random(1000) < 0.3).astype(int)
    seen = (
        2.0 * truth[:, None] + random.normal(size=(1000, 1)) * 0.7 + random.normal(size=(1000, 5))
    )
    votes = long_votes(**{f"w{j}": (seen[:, j] > -0.2) * 1 for j in range(5)})
    informed = resolve(votes, class_shares={1: 0.3})
    assert accuracy(informed, truth) > accuracy(resolve(votes), truth) + 0.1
    assert informed.probabilities[1].mean() == pytest.approx(0.3, abs=0.01)


@pytest.mark.parametrize(
    ("flags", "says"),
    [
        (["--class-shares", "0.9,0.1"], "CLASS=SHARE"),
        (["--class-shares", "7=0.5"], "--classes"),
        (["--class-shares", "0=0.9,1=0.3"], "sum to 1.2"),
        (["--class-shares", "0=90%"], "above 0 and below 1"),
        (["--class-shares", "0=0.2,0=0.3"], "one share"),
        (["--adjudicator", "nobody"], "gave no vote"),
        (["--prices", "few.csv"], "no price for 'w"),
        (["--prices", "words.csv"], "'free' is not a price"),
        (["--model", "partial"], "does not apply"),
    ],
)
def test_facts_that_do_not_fit_the_votes_are_refused(flags, says):
    simulated_votes(30, [1, 1], [0.9] * 3)[0].to_csv("votes.csv", index=False)
    write_rows("few.csv", [["annotator", "price"], ["w0", 1]])
    write_rows("words.csv", [["annotator", "price"], ["w0", "free"]])
    refused("resolve", "votes.csv", *flags, "--out", "run", says=says)


def test_an_adjudicator_is_final_and_shows_who_is_right():
    votes, truth = simulated_votes(400, [1, 1, 1], [0.95, *[("copies", 0.55, 0.9)] * 2])
    judged = long_votes(judge=truth[:120])
    pd.concat([votes, judged]).to_csv("votes.csv", index=False)
    write_rows("mine.csv", [["id", "label"], [0, (truth[0] + 1) % 3]])
    cli(
        "resolve",
        "votes.csv",
        "--adjudicator",
        "judge",
        "--corrections",
        "mine.csv",
        "--out",
        "run",
    )
    result = load("run")
    labels = result.labels.label.astype(int).to_numpy()
    assert (labels[1:120] == truth[1:120]).all() and labels[0] != truth[0]
    assert (result.labels.confidence[:120] == 1).all()
    assert (labels == truth)[120:].mean() > accuracy(resolve(votes), truth) + 0.05
    assert "119 rows have the adjudicator's answer" in summary("run")
    assert "1 correction was applied" in summary("run")


def test_the_printed_command_repeats_what_the_user_knows():
    votes, truth = simulated_votes(90, [2, 1], [0.9] * 3)
    votes.assign(label=np.array(["no", "yes, clearly"])[votes.label]).to_csv("v.csv", index=False)
    write_rows("cost.csv", [["annotator", "price"], ["w0", 1], ["w1", 2], ["w2", 0.5]])
    facts = ["--classes", 'no,"yes, clearly",maybe', "--class-shares", "yes, clearly=0.3,no=0.6"]
    cli("resolve", "v.csv", *facts, "--adjudicator", "w1", "--prices", "cost.csv", "--out", "run")
    write_rows("mine.csv", [["id", "label"], [0, "no" if truth[0] else "yes, clearly"]])
    run = RunFolder(first := Path("run"))
    cli(*shlex.split(repeat_command(run, run.resolution(), "--corrections", Path("mine.csv")))[1:])
    before, after = record("run"), record("run-2")
    assert after["classes"] == ["no", "yes, clearly", "maybe"]
    assert after["knowledge"]["class_shares"] == pytest.approx(before["knowledge"]["class_shares"])
    assert after["knowledge"]["prices"] == {"w0": 1, "w1": 2, "w2": 0.5}
    assert "89 rows have the adjudicator's answer" in summary("run-2")
    assert not (first / "corrections.csv").exists() or len(read_rows("run/corrections.csv")) == 0


def test_both_soft_labels_are_exported_and_a_resolved_run_loads():
    votes, _ = simulated_votes(200, [1, 1, 1], [0.8] * 6)
    votes.to_csv("votes.csv", index=False)
    cli("resolve", "votes.csv", "--out", "run")
    result = load("run")
    for kind in ("probabilities", "expected-votes"):
        cli("export", "run", "--to", kind, "--out", f"{kind}.csv")
        table = pd.read_csv(f"{kind}.csv", index_col="id")
        assert list(table) == ["0", "1", "2"] and list(table.index) == list(range(200))
        np.testing.assert_allclose(table, getattr(result, kind.replace("-", "_")), atol=1e-5)
    assert result.expected_votes.max(axis=1).mean() == pytest.approx(0.8, abs=0.04)
    assert result.probabilities.max(axis=1).mean() > 0.88
    pd.testing.assert_frame_equal(
        result.pairs, pd.read_csv("run/pairs.csv"), atol=1e-5, check_dtype=False
    )
    assert pd.read_csv("run/classes.csv").kappa.to_numpy() == pytest.approx(0.49, abs=0.08)
    resolve(votes).save("from-python")
    assert list(load("from-python").probabilities) == [0, 1, 2]


def test_the_classifier_keeps_what_it_was_told():
    votes, truth = simulated_votes(120, [3, 1], [0.8] * 3)
    X = 3.0 * truth[:, None] + np.random.default_rng(0).normal(size=(120, 2))
    model = PartialLabelClassifier("kernel", class_shares={"0": 0.75}, adjudicator="w1")
    model.fit(X, read_labels(votes)).save("run")
    again = load("run")
    assert (again.adjudicator, again.class_shares) == ("w1", {"0": 0.75, "1": 0.25})
    np.testing.assert_allclose(again.expected_votes(), model.expected_votes())
    assert (model.labels_.astype(int) == votes[votes.worker == "w1"].label).all()


def test_spammers_are_dropped_and_the_best_of_some_copies_is_kept():
    crowd = [0.85, 0.85, 0.85, 1 / 3, ("always", 0), ("copies", 0.9, 1), ("copies", 0.9, 0.98)]
    votes, truth = simulated_votes(900, [1, 1, 1], crowd)
    result = resolve(votes)
    table = result.annotators.set_index("annotator")
    assert set(table.index[table.advice == "drop"]) == {"w3", "w4", "w6"}
    assert table.advice["w5"] == "keep" and table.worth[["w0", "w1", "w2"]].min() > 0.003
    assert table.worth[["w3", "w4"]].abs().max() < 0.002
    followed = resolve(votes[votes.worker.map(table.advice) != "drop"])
    assert accuracy(followed, truth) >= accuracy(result, truth) - 0.005


def test_worth_is_near_the_accuracy_that_is_lost_without_an_annotator():
    votes, truth = simulated_votes(3000, [1, 1, 1], [0.95, 0.7, 0.7, 0.6])
    result = resolve(votes)
    lost = accuracy(result, truth) - accuracy(resolve(votes[votes.worker != "w0"]), truth)
    assert result.annotators.set_index("annotator").worth["w0"] == pytest.approx(lost, abs=0.06)


def test_gold_names_the_smallest_panel_and_prices_the_cheapest():
    votes, truth = simulated_votes(600, [1, 1], [0.995, 0.97, 0.97, 0.97, 0.6, 0.6])
    gold = dict(enumerate(truth[:60]))
    assert "smallest panel found to do as well as all 6 annotators is 'w0'," in repr(
        resolve(votes, gold=gold)
    )
    prices = {"w0": 100} | {f"w{j}": 1 for j in range(1, 6)}
    sentence = next(
        s for s in repr(resolve(votes, gold=gold, prices=prices)).split("\n") if "cheapest" in s
    )
    assert "'w0'" not in sentence and all(f"'w{j}'" in sentence for j in (1, 2, 3))


def test_harsh_and_lenient_raters_are_named():
    random = np.random.default_rng(0)
    scores, shifts = random.uniform(1, 7, 300), {"ann": -1, "bo": 0, "cy": 0, "di": 0, "ed": 1}
    ratings = {
        n: np.rint(scores + s + random.normal(0, 0.5, 300)).clip(1, 7) for n, s in shifts.items()
    }
    result = resolve(long_votes(**ratings))
    flags = result.annotators.set_index("annotator")["flags"]
    assert flags[flags != ""].to_dict() == {"ann": "harsh", "ed": "lenient"}
    assert "harsh, for rating lower than the others do: 'ann'" in repr(result)


def test_two_identical_annotators_are_grouped_with_each_other_and_nobody_else():
    votes, _ = simulated_votes(300, [1, 1, 1], [0.9, *[("copies", 0.8, 1)] * 2])
    summary = resolve(votes.sort_values("worker"))._run.outcome.label_model
    assert summary.partner[1:].tolist() == [2, 1]


def test_a_labelling_rule_is_not_flagged_for_naming_one_class():
    """`rare` is always right, but two broad rules outvote it wherever it fires."""
    rows = np.arange(300)
    fired = {
        "a": rows < 160,
        "b": rows < 170,
        "c": rows >= 160,
        "d": rows >= 180,
        "rare": rows < 40,
    }
    named = {"a": "x", "b": "x", "c": "y", "d": "y", "rare": "y"}
    votes = [(row, rule, named[rule]) for rule, where in fired.items() for row in rows[where]]
    votes += [(row, "constant", "x") for row in rows]
    table = resolve(pd.DataFrame(votes, columns=["task", "worker", "label"])).annotators
    careless = table["flags"].str.match("one class|random")
    assert table.annotator[careless].tolist() == ["constant"]


def test_a_panel_is_tested_by_resolving_with_it_alone():
    votes, truth = simulated_votes(600, [1, 1], [0.99, 0.8, 0.8, 0.8])
    outcome = resolve(votes, gold=dict(enumerate(truth[:60])))._run.outcome
    names = outcome.resolution.labels.votes.annotators
    for name in ("w0", "w1"):
        alone = (votes.label == truth[votes.task])[votes.worker == name].mean()
        lost = (outcome.resolution.chosen == truth).mean() - alone
        assert _tested_loss(outcome, [names.index(name)]) == pytest.approx(lost, abs=0.03)

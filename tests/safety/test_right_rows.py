"""Gold, corrections and label files land on the rows that they are about, or the command stops."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import QUICK, cli, put, read_rows, record, refused, simulated_votes
from scipy.sparse import csr_array

from partiallabel import InputError, PartialLabelClassifier, read_labels, resolve
from partiallabel.reading.alignment import log_ratios
from partiallabel.runs import fitting

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")
NAMES = np.array(["cat", "dog", "fox"])
SAMPLE = np.sort(np.random.default_rng(1).permutation(np.arange(5, 290))[:60])


def crowd(skill=0.92, ids=str, classes=3):
    votes, truth = simulated_votes(300, [1] * classes, [skill] * 3)
    return votes.assign(task=votes.task.map(ids), label=NAMES[votes.label]), NAMES[truth]


def answers(ids, names):
    return pd.DataFrame({"id": list(ids), "label": names})


def test_the_likelihood_ratio_is_that_of_the_equation():
    random = np.random.default_rng(0)
    shares, given = random.dirichlet(np.ones(4), 30), random.integers(3, size=30)
    expected = 0
    for row, answer in zip(shares, given, strict=True):
        weights = [
            np.mean(given == k) * (0.7 + 0.3 * row[k] / shares[:, k].mean()) for k in range(4)
        ]
        expected += np.log(weights[answer] / sum(weights) / np.mean(given == answer))
    assert log_ratios(csr_array(shares), given, np.array([0.3])) == pytest.approx([expected])


@pytest.mark.parametrize("ids", [str, "photo-{:03}".format, lambda n: f"{n * 7919 % 1000}x"])
@pytest.mark.parametrize("offset", [1, -1, 2])
def test_shifted_answers_are_refused_with_the_row_that_they_are_about(ids, offset):
    votes, truth = crowd(ids=ids)
    shifted = answers(map(ids, SAMPLE + offset), truth[SAMPLE])
    meant = f"for '{ids(SAMPLE[0] + offset)}' seems to be about '{ids(SAMPLE[0])}'"
    with pytest.raises(InputError, match=meant):
        resolve(votes, gold=shifted)
    shifted.to_csv("fixes.csv", index=False)
    with pytest.raises(InputError, match=meant):
        read_labels(votes, corrections="fixes.csv")


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("slip", ["sorted", "slid", "row numbers"])
def test_gold_about_other_rows_is_refused_until_it_is_confirmed(slip, classes):
    votes, truth = crowd(0.97, classes=classes)
    rows, order = np.arange(10, 290, 2), np.random.default_rng(0).permutation(300)
    gold = answers(
        rows, {"sorted": np.sort, "slid": lambda a: np.roll(a, 1)}.get(slip, list)(truth[rows])
    )
    if slip == "row numbers":
        votes = votes.assign(task=order[votes.task.astype(int)])
    votes.to_csv("votes.csv", index=False), gold.to_csv("gold.csv", index=False)
    command = ["resolve", "votes.csv", "--gold", "gold.csv", "--out", "run"]
    refused(*command, says=["gold.csv", "other rows", "'confirmed'"])
    gold.assign(confirmed="yes").to_csv("gold.csv", index=False)
    cli(*command)
    assert record("run")["measured"]["labels"]["rows"] == len(rows)


@pytest.mark.parametrize("classes", [2, 3])
def test_gold_for_a_crowd_that_is_mostly_misled_is_taken(classes):
    votes, seen = crowd(classes=classes)
    wrong = NAMES[(np.searchsorted(NAMES, seen) + 1) % classes]
    truth = np.where(np.random.default_rng(0).random(300) < 0.75, wrong, seen)
    assert resolve(votes, gold=answers(SAMPLE, truth[SAMPLE])).measured.accuracy["majority"] < 0.4


@pytest.mark.parametrize("burst", [2, 5, 100])
def test_corrections_in_bursts_are_taken_though_their_neighbours_fit_better(burst):
    random, rows = np.random.default_rng(0), np.arange(9, 300, 10)
    truth = np.repeat(random.integers(8, size=300 // burst), burst)
    given = truth.copy()
    given[rows] = (truth[rows] + random.integers(1, 8, len(rows))) % 8
    answers(rows, truth[rows]).to_csv("fixes.csv", index=False)
    labels = read_labels(answers(range(300), given), corrections="fixes.csv")
    assert [int(labels.classes[k]) for k in labels.corrections[rows]] == truth[rows].tolist()


@pytest.mark.parametrize(
    ("names", "rows", "says"),
    [
        (["Katze", "Hund", "Fuchs"], 60, "'Katze' for 'cat'"),
        (["0", "1", "2"], 5, "'1' for 'dog'"),
        (["cats", "dog", "fox"], 8, "'cats' for 'cat'"),
        (["cat", "canine", "fox"], 30, "'canine' for 'dog'"),
        (["-1", "dog", "fox"], 30, "'-1' for 'cat'"),
    ],
)
def test_gold_in_other_names_is_refused(names, rows, says):
    votes, truth = crowd()
    with pytest.raises(InputError, match=says):
        resolve(votes, gold=pd.Series(truth[:rows]).map(dict(zip(NAMES, names, strict=True))))


def test_gold_that_counts_its_classes_from_one_is_refused():
    votes, truth = simulated_votes(300, [1, 1, 1], [0.8] * 3)
    with pytest.raises(InputError, match="'3' for '2'"):
        resolve(votes, gold=pd.Series(truth[:50] + 1))


def test_a_new_class_beside_the_one_that_it_was_taken_for_is_added():
    votes, truth = crowd()
    truth = np.where((truth == "cat") & (np.arange(300) % 2 == 0), "lynx", truth)
    assert list(resolve(votes, gold=pd.Series(truth[:60])).probabilities) == [*NAMES, "lynx"]
    answers(rows := np.flatnonzero(truth == "lynx"), truth[rows]).to_csv("fixes.csv", index=False)
    assert read_labels(votes, corrections="fixes.csv").classes == (*NAMES, "lynx")
    answers(range(30), [f"klasse {name}" for name in truth[:30]]).to_csv("fixes.csv", index=False)
    with pytest.raises(InputError, match="'klasse dog' for 'dog'"):
        read_labels(votes, corrections="fixes.csv")


def test_a_misspelt_correction_is_refused_until_it_is_confirmed():
    votes, _ = crowd()
    fixes = answers([votes.task[votes.label == "dog"].iloc[0]], ["dogs"])
    fixes.to_csv("fixes.csv", index=False)
    with pytest.raises(InputError, match="'dogs' for 'dog'"):
        read_labels(votes, corrections="fixes.csv")
    fixes.assign(confirmed="Yes").to_csv("fixes.csv", index=False)
    assert "dogs" in read_labels(votes, corrections="fixes.csv").classes


def test_of_several_columns_the_gold_is_the_one_that_holds_classes():
    votes, truth = crowd()
    gold = answers(SAMPLE, truth[SAMPLE])
    assert list(resolve(votes, gold=gold.assign(target="the mayor")).probabilities) == [*NAMES]
    with pytest.raises(InputError, match="'label', 'answer' could be the gold"):
        resolve(votes, gold=gold.assign(answer="cat"))


def test_none_of_these_counts_as_wrong():
    votes, truth = crowd(1.0)
    gold = pd.Series(np.where(np.arange(100) % 10 < 3, "none of these", truth[:100]))
    result = resolve(votes, gold=gold)
    assert result.measured.accuracy.tolist() == pytest.approx([0.7] * 3, abs=0.002)
    assert "Measured on 100 gold rows, 70%" in repr(result) and "other 200 rows" in repr(result)


def test_the_classifier_checks_its_gold_and_counts_none_of_these():
    truth = np.random.default_rng(0).integers(3, size=400)
    X, y = np.eye(3)[truth] + np.random.default_rng(1).normal(0, 0.05, (400, 3)), NAMES[truth]
    model = PartialLabelClassifier("knn", random_state=0)
    with pytest.raises(InputError, match="other rows"):
        model.fit(X, y, gold=dict(enumerate(y[1:60])))
    model.fit(X, y, gold=pd.Series(np.where(np.arange(100) % 10 < 3, "none of these", y[:100])))
    assert model.measured_.accuracy[["labels", "classifier"]].tolist() == pytest.approx([0.7, 0.7])


def test_an_id_in_two_groups_is_refused():
    put("data.csv", "id,x\na,1.5\nb,2.5\n")
    put("votes.csv", "task,worker,label,site\na,u,cat,n\nb,u,dog,n\na,v,cat,s\nb,v,dog,n\n")
    flags = ["--labels", "votes.csv", "--group-column", "site"]
    refused("inspect", "data.csv", *flags, says=["row 4", "one group"])


def weeks(change):
    """A run on a table without ids, with corrections, and then the table after a `change`."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(100, 3)).round(3), columns=[*"abc"])
    table["label"] = random.choice(NAMES, 100)
    table.loc[41, [*"abc"]] = table.loc[40, [*"abc"]]
    table[10:].to_csv("data.csv", index=False)
    cli("fit", "data.csv", *QUICK, "--out", "one")
    put("one/corrections.csv", "id,label\n3,owl\n31,owl\n70,owl\n")
    (later := change(table)).to_csv("data.csv", index=False)
    return np.flatnonzero(later.index.isin([13, 41, 80])).tolist()


CHANGES = {
    "appended": lambda table: pd.concat([table[10:], table[:10]]),
    "put in front": lambda table: table,
    "deleted": lambda table: table[10:].drop([13, 20, 50]),
    "edited": lambda table: table.assign(a=table.a.mask(table.index == 80, 9)),
    "numbered anew": lambda table: table.assign(id=range(100)),
    "another column": lambda table: table[10:].assign(d=np.arange(90) % 7),
}
AGAIN = ["fit", "data.csv", *QUICK, "--out", "two"]


def owls():
    return [n for n, row in enumerate(read_rows("two/labels.csv")) if row["status"] == "corrected"]


@pytest.mark.parametrize("change", CHANGES)
def test_corrections_follow_their_rows(change):
    expected = weeks(CHANGES[change])
    cli(*AGAIN, "--from", "one")
    assert owls() == expected
    assert [int(row["id"]) for row in read_rows("two/changes.csv")] == expected


def test_a_runs_own_file_is_not_joined_to_rows_that_have_moved():
    weeks(CHANGES["put in front"])
    refused(*AGAIN, "--corrections", "one/corrections.csv", says=["--from one", "'31'"])
    with pytest.raises(InputError, match="rows have moved"):
        read_labels("data.csv", corrections="one/corrections.csv")


def test_rows_that_cannot_be_found_stop_the_fit_and_the_remedy_works(monkeypatch):
    monkeypatch.setattr(fitting, "row_hashes", lambda table: None)  # As in runs of format 3.
    weeks(CHANGES["put in front"])
    refused(*AGAIN, "--from", "one", says=["cannot be found again", "id column"])
    table = CHANGES["appended"](pd.read_csv("data.csv"))
    table.assign(id=range(100)).to_csv("data.csv", index=False)
    cli(*AGAIN, "--from", "one")
    assert owls() == [3, 31, 70]


def test_votes_that_count_from_one_are_not_joined_to_rows_that_count_from_zero():
    votes, truth = simulated_votes(150, [1, 1, 1], [0.9] * 3)
    features = 3 * np.eye(3)[truth] + np.random.default_rng(0).normal(size=(150, 3))
    pd.DataFrame(features, columns=[*"abc"]).to_csv("data.csv", index=False)
    (some := votes[votes.task < 120]).to_csv("votes.csv", index=False)
    cli(*(command := ["inspect", "data.csv", "--labels", "votes.csv"]))
    (shifted := some.assign(task=some.task + 1)).to_csv("votes.csv", index=False)
    refused(*command, says=["count from 0", "'120' seems to be about '119'"])
    absent = pd.DataFrame({"task": [0, *range(121, 150)], "worker": "w0", "label": ""})
    pd.concat([shifted, absent]).to_csv("votes.csv", index=False)
    cli(*command)


def test_a_column_of_both_files_must_bear_out_the_ids():
    table = pd.DataFrame(
        {"id": range(9), "name": [f"n{n}" for n in range(9)], "x": np.arange(9) / 7}
    )
    table.to_csv("data.csv", index=False)
    labels = table[["id", "name"]].assign(id=np.roll(range(9), 1), label=[*NAMES] * 3)
    labels.to_csv("labels.csv", index=False)
    command = ["inspect", "data.csv", "--labels", "labels.csv"]
    refused(*command, says=["9 rows would get the label of another", "--id-column 'name'"])
    cli(*command, "--id-column", "name")


@pytest.mark.parametrize("name", ["labels.csv", "classes.csv", "rows.safetensors", "report.html"])
def test_resuming_a_finished_run_names_what_it_has_lost(name):
    weeks(lambda table: table[10:])
    cli(*(resume := ["fit", "data.csv", *QUICK, "--resume", "--out"]), "one")
    path = Path(shutil.copytree("one", "copy"), name)
    put(path, path.read_bytes()[:-9]) if "safetensors" in name else path.unlink()
    refused(*resume, "copy", says=[name])

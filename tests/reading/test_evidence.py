"""A name only says what to test. The votes decide, or reading stops."""

import json
from pathlib import Path

import numpy as np
import pytest
from helpers import cli, inspect, put, refused, write_rows

from partiallabel import read_labels
from partiallabel.reading.agreement import Ballots

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")

PETS = ["cat", "dog", "fox"]
seeds = pytest.mark.parametrize("seed", range(3))


def crowd(names, seed=0, rows=200, voters=4, right=0.85, shares=None):
    """A matrix of votes with a column per annotator, and the generator that drew it."""
    random = np.random.default_rng(seed)
    truth = random.choice(len(names), (rows, 1), p=shares)
    wrong = (truth + random.integers(1, len(names), (rows, voters))) % len(names)
    given = np.where(random.random((rows, voters)) < right, truth, wrong)
    return np.array(names, object)[given], random


def long(matrix, path="votes.csv"):
    rows = [(i, f"w{j}", cell) for (i, j), cell in np.ndenumerate(matrix) if cell]
    return write_rows(path, [["task", "worker", "label"], *rows])


def wide(matrix, heading="rater_{}"):
    header = ["id", *map(heading.format, range(matrix.shape[1]))]
    return write_rows("wide.csv", [header, *([i, *row] for i, row in enumerate(matrix))])


def models(matrix):
    return wide(matrix, "model {}x")


def column(cells, name="label"):
    return write_rows("labels.csv", [["id", name], *enumerate(cells)])


def classes(*arguments):
    return set(inspect(*arguments)["classes"])


def counts(path):
    labels = read_labels(path)
    return labels.classes, labels.counts().toarray().tolist()


def test_kappa_is_its_equation():
    random = np.random.default_rng(0)
    votes = [
        (i, j, random.integers(2)) for i in range(30) for j in range(5) if random.random() < 0.6
    ]
    overall, observed, expected = np.mean([name == 0 for *_, name in votes]), [], []

    def rate(vote):
        rest = [name == 0 for row, who, name in votes if who == vote[1] and row != vote[0]]
        return np.mean([*rest, overall])

    for row, who, name in votes:
        if name == 0 and (company := [v for v in votes if v[0] == row and v[1] != who]):
            observed.append(np.mean([v[2] == 0 for v in company]))
            expected.append(np.mean(list(map(rate, company))))
    kappa = Ballots("ab", *np.array(votes).T, np.ones(len(votes)), {}).agreement_on("a", "b")
    assert kappa.value == pytest.approx(
        (np.mean(observed) - np.mean(expected)) / (1 - np.mean(expected))
    )
    assert kappa.low < kappa.value < kappa.high


@seeds
@pytest.mark.parametrize("layout", [long, wide])
@pytest.mark.parametrize(
    "names",
    ["skip,play", "Don't know,yes,no", "?,!,.", "-1,0,1,2", "-1,0,1", "none,1,2", "-99,1,2"],
)
def test_an_answer_that_is_agreed_on_is_a_class(names, layout, seed):
    assert classes(layout(crowd(names.split(","), seed)[0])) == set(names.split(","))


@seeds
@pytest.mark.parametrize("rate", [0.01, 0.3, 0.7, [0, 0.05, 0.5, 1]])
@pytest.mark.parametrize(
    ("mark", "names"), [("skip", PETS), ("-1", ["0", "1"]), ("NA", ["1", "2"])]
)
def test_an_answer_that_falls_at_random_is_none(mark, names, rate, seed):
    matrix, random = crowd(names, seed, rows=400)
    matrix[random.random(matrix.shape) < rate] = mark
    assert classes(long(matrix)) == set(names)


@seeds
@pytest.mark.parametrize("code", ["99", "255"])
def test_a_high_code_is_no_answer_only_if_it_falls_at_random(code, seed):
    matrix, random = crowd(["1", "2", "3"], seed)
    matrix[random.random(matrix.shape) < 0.1] = code
    assert classes(long(matrix)) == {"1", "2", "3"}
    assert code in classes("votes.csv", "--keep-class", code)
    assert code in classes(column(matrix[:, 0]))
    assert code in classes(long(crowd(["1", "2", code], seed)[0]))


def test_a_file_that_was_pasted_twice_does_not_agree_with_itself():
    matrix, random = crowd(PETS, voters=2)
    matrix[random.random(matrix.shape) < 0.2] = "skip"
    header, body = Path(long(matrix)).read_text().split("\n", 1)
    assert classes(put("twice.csv", f"{header}\n{body * 3}")) == set(PETS)


@seeds
def test_a_rare_class_is_not_dropped(seed):
    matrix, _ = crowd(["skip", *PETS], seed, 1000, right=0.9, shares=[0.02, 0.38, 0.3, 0.3])
    result = cli("inspect", long(matrix), "--json", status=None)
    assert "skip" in (json.loads(result.out)["classes"] if result.out else result.err)


def test_abstentions_on_hard_rows_stop():
    matrix, random = crowd(PETS, rows=600)
    matrix[random.random(matrix.shape) < np.where(random.random((600, 1)) < 0.2, 0.45, 0.05)] = (
        "skip"
    )
    refused("inspect", long(matrix), says=["--keep-class 'skip'", "--missing 'skip'"])


@pytest.mark.parametrize("names", [["0", "1"], ["0", "1", "2"]])
def test_rules_that_abstain_together_still_abstain(names):
    random = np.random.default_rng(0)
    truth, target = random.integers(len(names), size=(300, 1)), np.arange(6) % len(names)
    fires = (truth == target) & (random.random((300, 1)) < 0.4)
    assert classes(wide(np.where(fires, target, -1))) == set(names)


def test_rules_may_have_a_class_called_skip():
    random, targets = np.random.default_rng(0), np.array(["skip", "play", "stop"] * 2)
    fires = (random.choice(targets, (300, 1)) == targets) ^ (random.random((300, 6)) < 0.1)
    assert classes(wide(np.where(fires, targets, ""))) == set(targets)


def test_candidate_sets_show_whether_it_is_a_class():
    sets = ["cat|dog", "dog|fox", "cat", "cat|fox"] * 10
    assert classes(column([*sets, *["skip"] * 10])) == set(PETS)
    assert classes(column([*sets, *["skip|cat", "skip"] * 10])) == {*PETS, "skip"}


def test_truth_follows_the_classes_of_the_run():
    for names in (["skip", "Co", "CO"], PETS):
        matrix, _ = crowd(names, right=0.97)
        cli("resolve", long(matrix), "--out", names[0])
        truth = column(["skip", *matrix[1:, 0]])
        scores = json.loads(cli("evaluate", names[0], "--labels", truth, "--json").out)
        assert (scores["rows"], scores["accuracy"] > 0.9) == (199 + ("skip" in names), True)


@seeds
@pytest.mark.parametrize("names", ["AA Aa aa", "a A b B", "Polish polish Turkey turkey", "mW MW W"])
def test_spellings_that_are_agreed_on_stay_apart(names, seed):
    assert classes(long(crowd(names.split(), seed, rows=400)[0])) == set(names.split())


@seeds
@pytest.mark.parametrize("style", ["random", "annotator", "batch", "stray"])
def test_careless_spellings_merge(style, seed):
    matrix, random = crowd(PETS, seed)
    clean = counts(long(matrix))[1]
    chances = {"random": 0.4, "annotator": [1, 0, 0, 0], "batch": np.arange(200)[:, None] < 80}
    capitals = random.random(matrix.shape) < chances.get(style, 0.01)
    matrix[capitals] = [name.upper() for name in matrix[capitals]]
    assert counts(long(matrix))[1] == clean


def test_spellings_without_a_second_vote():
    path = column(["Co", "CO", "Ni", "Co"] * 10)
    refused("inspect", path, says=["'Co', 'CO'", "--keep-class 'Co'", "--exact-names"])
    assert classes(path, "--keep-class", "Co") == {"Co", "Ni"}
    assert classes(path, "--exact-names") == {"Co", "CO", "Ni"}
    assert classes(column(["yes", "no", "yes", "no", "Yes", "NO"] * 10)) == {"yes", "no"}
    assert classes(column(["a|A", "a", "A|b"] * 10)) == {"a", "A", "b"}
    assert classes(put("counts.csv", "id,a,A\n1,2,0\n2,0,3\n")) == {"a", "A"}
    put("tree.csv", "parent,child\nmetal,Co\nMetal,Ni\ngas,CO\n")
    found = inspect(column(["metal", "CO"]), "--taxonomy", "tree.csv")
    assert found["candidates"] == {"0": ["Co", "Ni"], "1": ["CO"]}


def test_annotators_who_meet_on_rows_are_two_people():
    def annotators(pairs):
        rows = [["task", "worker", "label"], *([*pair.split(":"), "x"] for pair in pairs.split())]
        return inspect(write_rows("v.csv", rows))["annotators"]

    assert annotators("1:Ann 2:Ann 3:ANN 1:Bo") == ["Ann", "Bo"]
    assert annotators("1:Ann 2:Ann 1:ANN 2:ANN") == ["ANN", "Ann"]
    assert annotators("1:aB3x 2:Ab3x") == ["Ab3x", "aB3x"]


@pytest.mark.parametrize("layout", [long, wide, models])
@pytest.mark.parametrize("share", [0.3, 1])
@pytest.mark.parametrize(
    "form",
    [
        *(
            "Answer: {}",
            "**Antwort:** {}.",
            "Réponse : {}",
            "答案\uff1a{}",
            "答案是{}。",
            "{} (final)",
        ),
        *(
            "I think that it is a {}.",
            "Ответ — {}",
            "\\boxed{{{}}}",
            "The label is '{}', I believe",
        ),
    ],
)
def test_words_around_an_answer(form, share, layout):
    matrix, random = crowd(PETS)
    clean = counts(layout(matrix))
    chosen = random.random(200) < share
    matrix[chosen, 0] = [form.format(name) for name in matrix[chosen, 0]]
    assert counts(layout(matrix)) == clean


@pytest.mark.parametrize(
    "names", [["猫", "狗", "鸟"], ["-1", "0", "1"], ["spam", "not spam"], list("ABC")]
)
@pytest.mark.parametrize(
    "forms", [["Answer: {}", "Label: {}"], ["My pick is {}"] * 2, ["答案是{}"]]
)
def test_several_models_and_other_classes(names, forms):
    matrix, _ = crowd(names)
    clean = counts(long(matrix))
    for index, form in enumerate(forms):
        matrix[:, index] = [form.format(name) for name in matrix[:, index]]
    assert counts(long(matrix)) == clean


def test_a_model_that_answers_in_ever_new_sentences():
    matrix, _ = crowd(PETS)
    clean = counts(long(matrix))
    matrix[:, 0] = [f"Photo {row} shows a {name}" for row, name in enumerate(matrix[:, 0])]
    assert counts(long(matrix)) == clean


@seeds
@pytest.mark.parametrize("right", [0.45, 0.9])
@pytest.mark.parametrize(
    "names",
    [
        "agree,strongly agree,disagree,strongly disagree",
        "dog,hot dog,fox,red fox",
        "A,A+,B,B+,C,C+",
        "other,Billing: other,Billing: late,Post: other,Post: lost",
        "food: good,food: bad,staff: good,staff: bad",
        "PER,B-PER,LOC,B-LOC,ORG,B-ORG",
    ],
)
def test_classes_that_hold_another_name_stay(names, right, seed):
    names = names.split(",")
    assert classes(long(crowd(names, seed, right=right)[0])) == set(names)
    assert classes(column(names * 10)) == set(names)


def test_a_negation_is_no_lead_in_and_a_finer_class_stops():
    matrix, _ = crowd(["spam", "ham"])
    matrix[matrix[:, 0] == "ham", 0] = "not spam"
    assert classes(long(matrix)) == {"spam", "ham", "not spam"}
    matrix, _ = crowd(PETS)
    matrix[:100][matrix[:100, 0] == "fox", 0] = "red fox"
    refused("inspect", long(matrix), says=["'red fox'", "--exact-names"])
    assert classes("votes.csv", "--exact-names") == {*PETS, "red fox"}


def test_a_lead_in_without_a_second_vote():
    path = column([*PETS, "Answer: cat", "Answer: dog", "Answer: owl"])
    refused("inspect", path, says=["'Answer: cat'", "--keep-class 'cat'", "--exact-names"])
    assert classes(path, "--keep-class", "cat") == {*PETS, "owl"}
    assert len(classes(path, "--exact-names")) == 6


@pytest.mark.parametrize("replies", [["Mood: calm", "Mood: sad"], ["calm", "Mood: calm.", "sad"]])
def test_a_lead_in_in_a_single_models_batch(replies):
    records = [{"key": f"r{i}", "response": {"text": reply}} for i, reply in enumerate(replies)]
    assert classes(put("out.jsonl", "\n".join(map(json.dumps, records)))) == {"calm", "sad"}


@pytest.mark.parametrize("layout", [long, wide])
@pytest.mark.parametrize("mark", ["|", " | ", ";", ", ", "#"])
def test_votes_that_join_classes_are_sets(mark, layout):
    matrix = np.array([["cat", f"cat{mark}dog"], ["dog", f"dog{mark}fox"], ["fox", "fox"]])
    assert inspect(layout(matrix))["votes"]["0"] == {"cat": 1.5, "dog": 0.5}
    assert "read as sets" in cli("inspect", layout(matrix)).err


@pytest.mark.parametrize(
    "names",
    [["Sport|Golf", "Sport|Judo", "News|World"], ["Paris, France", "Lyon, France", "France"]],
)
def test_votes_whose_parts_are_no_classes_are_names(names):
    assert classes(long(crowd(names)[0])) == set(names)


def test_votes_that_may_be_sets_stop():
    path = long(crowd(["Sport", "Sport|Golf", "Sport|Judo"])[0])
    refused("inspect", path, says=["--separator '|'", "--exact-names"])
    assert classes(path, "--separator", "|") == {"Sport", "Golf", "Judo"}
    assert classes(path, "--exact-names") == {"Sport", "Sport|Golf", "Sport|Judo"}


def test_a_column_is_an_annotator_only_if_its_values_are_answers():
    matrix, random = crowd(PETS, voters=2)
    ages, shifts = random.integers(20, 60, 200), random.choice(["day", "night"], 200)
    rows = list(zip(*matrix.T, ages, shifts, strict=True))
    found = inspect(
        write_rows("a.csv", [["rater_a", "rater_b", "worker_age", "worker_shift"], *rows])
    )
    assert (found["classes"], found["annotators"]) == (PETS, ["rater_a", "rater_b"])
    found = inspect(write_rows("b.csv", [["label", "guess", "worker_age", "worker_shift"], *rows]))
    assert (found["classes"], "votes" in found) == (PETS, False)


@pytest.mark.parametrize("mark", "#+/ ")
def test_classes_joined_by_an_unusual_mark_stop(mark):
    path = column([*PETS, f"cat{mark}dog", f"fox{mark}cat"])
    refused("inspect", path, says=[f"--separator {mark!r}", "--exact-names"])
    assert classes(path, "--separator", mark) == set(PETS)
    assert len(classes(path, "--exact-names")) == 5


def test_a_column_that_changes_between_the_votes_on_a_row_is_no_feature():
    matrix, random = crowd(PETS, rows=30)
    rows = [
        [i, j, cell, 20 + 7 * j, random.integers(99), i / 4]
        for (i, j), cell in np.ndenumerate(matrix)
    ]
    write_rows("v.csv", [["task", "worker", "label", "worker_age", "seconds", "size"], *rows])
    assert inspect("v.csv")["features"] == {"size": "number"}


@pytest.mark.parametrize(
    "words",
    [
        "simulate x.csv --out y.csv --label-column a --label-column b",
        "inspect x.csv --id-column=a --json --id-column=b",
        "resolve x.csv --out a --out b",
        "fit x.csv --out run --encoder a --encoder b",
        "predict run x.csv --out a --out b",
        "evaluate run --label-column a --label-column b",
        "next run --out a --out b",
    ],
)
def test_two_values_for_one_flag_stop(words):
    refused(*words.split(), says=["takes one value", "'a', 'b'"])


def test_a_flag_may_repeat_its_value():
    assert classes(column(PETS), "--label-column", "label", "--label-column", "label") == set(PETS)
    refused(
        "fit", "labels.csv", "--out", "r", "--set", "folds=2", "--set", "folds=3", says=["both"]
    )

"""Gold, corrections and Python's Y as rows of tags."""

import numpy as np
import pandas as pd
import pytest
from helpers import write_rows
from scipy.sparse import csr_array

from partiallabel import read_labels
from partiallabel.data.dataset import Dataset
from partiallabel.data.knowledge import Knowledge
from partiallabel.data.table import Table
from partiallabel.errors import InputError
from partiallabel.reading.options import Reading
from partiallabel.reading.targets import read_targets
from partiallabel.runs.assembling import assemble
from partiallabel.runs.decisions import decided

VOTES = pd.DataFrame(
    {
        "task": list("aabbccdd"),
        "worker": list("uvuvuvuv"),
        "label": ["cat|dog", "cat", "", "", "fox", "dog|fox", "cat", ""],
    }
)
DECIDED = [[1, 1, 0], [0, 0, 0], [-1, -1, -1], [-1, -1, -1]]


def assembled(votes=VOTES, **knowledge):
    labels = read_labels(votes, tags=True)
    data = Dataset(labels.ids, Table(len(labels)), labels)
    return assemble(data, Knowledge(**knowledge), Reading(tags=True))


@pytest.mark.parametrize(
    "gold",
    [
        {"a": "dog|cat", "b": ""},
        {"a": {"cat", "dog"}, "b": set(), "c": None},
        {"a": ["Cat", "dog"], "b": ()},
        {"a": np.array(["cat", "dog"]), "b": frozenset()},
        pd.Series({"a": "cat|dog", "b": np.nan, "c": "(skipped)"}),
        pd.DataFrame({"id": ["a", "b"], "cat": [1, 0], "dog": [1, 0], "fox": [0, 0]}),
        pd.DataFrame({"id": ["a", "a", "b"], "tag": ["cat", "dog", ""]}),
    ],
)
def test_gold_tells_no_tag_from_not_decided(gold):
    assert assembled(gold=gold).gold.tolist() == DECIDED


def test_corrections_tell_no_tag_from_a_skip(tmp_path):
    rows = [["id", "label"], ["a", "dog|cat"], ["b", ""], ["c", "(skipped)"]]
    labels = assembled(corrections=(write_rows(tmp_path / "c.csv", rows),)).labels
    assert labels.corrections.tolist() == DECIDED
    assert decided(labels, labels.corrections) == {"a": "cat|dog", "b": ""}
    assert labels.decisions.reviewed == {"c": {"label": "(skipped)"}}
    assert labels[[1, 2]].corrections.tolist() == DECIDED[1:3]


def test_a_correction_may_add_a_tag(tmp_path):
    file = write_rows(tmp_path / "c.csv", [["id", "label"], ["b", "owl|fox"]])
    labels = assembled(corrections=(file,)).labels
    assert decided(labels, labels.corrections) == {"b": "fox|owl"}
    assert labels.answers.ticked.shape == labels.answers.unasked.shape == (8, 4)


def test_fewer_tags_in_another_file_are_a_dispute(tmp_path):
    one = write_rows(tmp_path / "1.csv", [["id", "label"], ["a", "cat|dog"]])
    other = write_rows(tmp_path / "2.csv", [["id", "label"], ["a", "cat"]])
    with pytest.raises(InputError, match="disagree on 1 row"):
        assembled(corrections=(one, other))


def test_the_adjudicator_decides_whole_rows():
    labels = assembled(adjudicator="v").labels
    assert decided(labels, labels.corrections) == {"a": "cat", "b": "", "c": "dog|fox", "d": ""}


@pytest.mark.parametrize(
    ("knowledge", "words"),
    [
        ({"gold": {"a": "cat|owl"}}, "'owl' is not one of the tags"),
        ({"gold": {"z": ""}}, "'z' is not in the data"),
        ({"gold": pd.DataFrame({"id": ["a"], "cat": [1], "dog": [0]})}, "no column for 'fox'"),
        ({"order": "cat,dog,fox"}, "--order cannot be used with --tags"),
        ({"class_shares": "cat=0.5"}, "--class-shares cannot be used with --tags"),
        ({"threshold": 1.5}, "above 0 and below 1"),
    ],
)
def test_what_does_not_fit_tags_is_refused(knowledge, words):
    with pytest.raises(InputError, match=words):
        assembled(**knowledge)


def test_gold_is_checked_against_the_votes():
    random, tags = np.random.default_rng(0), np.array(list("pqrst"))
    truth = random.random((300, 5)) < 0.25
    ticks = truth.repeat(3, axis=0) & (random.random((900, 5)) < 0.8)
    votes = pd.DataFrame({"task": np.arange(900) // 3, "worker": np.arange(900) % 3})
    votes["label"] = ["|".join(tags[row]) for row in ticks]
    gold = ["|".join(tags[row]) for row in truth[:200]]
    assert (assembled(votes, gold=dict(enumerate(gold))).gold[:200] == truth[:200]).all()
    with pytest.raises(InputError, match="about other rows"):
        assembled(votes, gold=dict(enumerate(gold, 1)))
    with pytest.raises(InputError, match="rows that nobody checked"):
        assembled(votes, gold=dict(enumerate(gold[:50] + [""] * 150)))


MATRIX = [[1, 1], [0, 0], [0, 1]]


@pytest.mark.parametrize(
    ("y", "tags"),
    [
        ([{"cat", "dog"}, set(), {"dog"}], ["cat", "dog"]),
        ([[7, 10], [], [10]], [7, 10]),
        (pd.Series([["cat", "dog"], [], ["dog"]]), ["cat", "dog"]),
        (pd.Series(["cat|dog", np.nan, "dog"]), ["cat", "dog"]),
        (MATRIX, [0, 1]),
        (np.array(MATRIX, bool), [0, 1]),
        (2 * np.array(MATRIX) - 1, [0, 1]),
        (csr_array(MATRIX), [0, 1]),
        (pd.DataFrame(MATRIX, columns=["cat", "dog"]), ["cat", "dog"]),
    ],
)
def test_every_form_of_y_gives_the_same_tags(y, tags):
    labels, values, _ = read_targets(y, np.zeros((3, 2)), 3, Reading(tags=True))
    assert values.tolist() == tags
    assert labels.candidates.toarray().tolist() == MATRIX
    assert labels.answered.all() and not labels.answers.unasked.nnz


def test_gaps_in_y_are_not_absent_tags():
    y = np.array([[1, np.nan], [np.nan, np.nan], [0, 0]])
    labels = read_targets(y, y, 3, Reading(tags=True))[0]
    assert labels.answered.tolist() == [True, False, True]
    assert labels.answers.unasked.toarray().tolist() == [[0, 1], [0, 0]]
    labels = read_targets([{"a"}, None, set()], y, 3, Reading(tags=True))[0]
    assert labels.answered.tolist() == [True, False, True]


def test_y_may_be_votes():
    X = pd.DataFrame({"size": range(4)}, list("dcba"))
    labels, values, _ = read_targets(VOTES, X, 4, Reading(tags=True), ["fox", "dog", "cat"])
    assert values.tolist() == ["fox", "dog", "cat"]
    assert labels.answers.ticked.toarray()[:2].tolist() == [[0, 0, 1], [0, 0, 0]]
    with pytest.raises(InputError, match="Read it with tags=False"):
        read_targets(labels, X, 4, Reading())

"""Decisions that disagree, are cut short or are saved again, and outputs that were edited."""

from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, cli, put, read_rows, record, refused, simulated_votes, write_rows

from partiallabel import InputError, read_labels
from partiallabel.reading.journal import Journal

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")
FILE = Path("corrections.csv")
DECIDED = {"r1": "cat", "r12": "dog", "r13": "cat", "r14": "fox"}


@pytest.fixture(autouse=True)
def labels():
    put("labels.csv", "id,label\n" + "".join(f"r{n},cat|dog|fox\n" for n in range(20)))


def read(*files):
    labels = read_labels("labels.csv", corrections=list(files))
    exact = zip(labels.ids, labels.corrections, strict=True)
    return {id_: labels.classes[index] for id_, index in exact if index >= 0}


def reviewed():
    journal = Journal(FILE)
    for id_, label in DECIDED.items():
        journal.record({id_: {"label": label}}, "Ann")
    return journal, FILE.read_bytes()


@pytest.mark.parametrize("other", ["dog", "dog|fox", "none of these", "owl"])
def test_decisions_that_disagree_are_refused(other):
    files = [put("ann.csv", "id,label\nr1,cat\n"), put("bob.csv", f"id,label\nr1,{other}\n")]
    for order in (files, files[::-1]):
        with pytest.raises(InputError, match="disagree on 1 row: 'r1'"):
            read(*order)
    with pytest.raises(InputError, match=r"row 3: id 'r1'.*Keep one"):
        read(put("both.csv", f"id,label\nr1,cat\nr1,{other}\n"))


@pytest.mark.parametrize("other", ["Cat", "cat|dog", "", "(undecided)"])
def test_decisions_that_agree_are_pooled(other):
    files = [
        put("ann.csv", "id,label\nr1,cat\n"),
        put("bob.csv", f"id,label\nr1,{other}\nr2,dog\n"),
    ]
    assert read(*files) == read(*files[::-1]) == {"r1": "cat", "r2": "dog"}


@pytest.mark.parametrize(
    ("old", "new"), [(b"r1,cat", b"r1,dog"), (b"r12,dog,\r\n", b""), (b"r1,", b"r2,dog,\r\nr1,")]
)
def test_the_last_save_of_an_open_sheet_counts(old, new):
    journal, opened = reviewed()
    journal.record({"r5": {"label": "fox"}}, "Ann")
    results = []
    for content in [opened.replace(old, new), opened] * 2:
        put(FILE, content)
        journal.save()
        results.append(read(FILE))
    assert results[0] == results[2] != results[1] == results[3] == DECIDED | {"r5": "fox"}


def test_a_file_that_is_cut_anywhere_is_refused_or_loses_nothing():
    _, whole = reviewed()
    without_last_row = whole.index(b"r14")
    for length in set(range(len(whole))) - {without_last_row - 1, without_last_row}:
        put(FILE, whole[:length])
        try:
            assert read(FILE) == DECIDED
        except InputError as error:
            assert str(FILE) in str(error)


def test_both_remedies_for_a_file_that_lacks_its_last_rows_work():
    _, whole = reviewed()
    put(FILE, short := whole[: whole.index(b"r13")])
    with pytest.raises(InputError, match="cut short"):
        read(FILE)
    put(FILE, short + b"# end")
    assert read(FILE) == {"r1": "cat", "r12": "dog"}
    FILE.unlink()
    assert read(FILE) == DECIDED


@pytest.mark.parametrize(
    "content",
    [
        "",
        "id,label\nr1,cat\nr1",
        "id,label\nr1,do",
        "id,label\nr1,cat|d",
        "id,label\nr1,none of",
        "id,label,notes (revision 1f)\r\nr1,cat,\r\nr2,",
    ],
)
def test_a_cut_file_without_its_journal_is_refused(content):
    with pytest.raises(InputError, match=r"cut short|is empty"):
        read(put(FILE, content))
    assert read(put(FILE, "id,label\nr1,dog")) == {"r1": "dog"}


def test_an_edited_output_is_kept_wherever_it_goes(run):
    cli(*(command := ["predict", "run", "data.csv", "--out"]), "p.csv")
    cli(*command, moved := Path("p.csv").rename("moved.csv"))
    put("edited.csv", edited := moved.read_bytes().replace(b",oak,", b",yew,"))
    refused(*command, "edited.csv", says=["--force"])
    assert Path("edited.csv").read_bytes() == edited


@pytest.mark.parametrize(("added", "order"), [("2.5", ["0", "1", "2", "2.5", "3"]), ("spam", [])])
def test_a_new_class_on_a_scale_does_not_stop_the_next_round(added, order):
    votes, truth = simulated_votes(60, [1] * 4, [0.8] * 3)
    votes.to_csv("votes.csv", index=False)
    put("data.csv", "id,x\n" + "".join(f"{n},{k + n / 99}\n" for n, k in enumerate(truth)))
    fit, scale = ["fit", "data.csv", "--labels", "votes.csv", *QUICK], ["--order", "0,1,2,3"]
    cli(*fit, *scale, "--out", "one")
    fixes = put("one/corrections.csv", f"id,label\n7,{added}\n")
    cli(*fit, "--from", "one", "--out", "two")
    said = cli("resolve", "votes.csv", *scale, "--corrections", fixes, "--out", "three").err
    assert ("not taken as a scale" in said) == (not order)
    for run in ("two", "three"):
        assert (read_rows(f"{run}/labels.csv")[7]["label"], record(run)["order"]) == (added, order)


def test_a_new_number_among_the_votes_joins_the_scale_of_the_earlier_run():
    random = np.random.default_rng(0)
    truth = random.integers(5, size=300)
    given = (truth[:, None] + random.choice([-1, 0, 0, 1], (300, 4))).clip(0, 4)
    put("data.csv", "id,x\n" + "".join(f"{n},{k + n / 999}\n" for n, k in enumerate(truth)))
    for top, flags in ((3, ["--out", "one"]), (4, ["--from", "one", "--out", "two"])):
        votes = [[row, f"w{who}", k] for (row, who), k in np.ndenumerate(given.clip(0, top))]
        write_rows("votes.csv", [["task", "worker", "label"], *votes])
        cli("fit", "data.csv", "--labels", "votes.csv", *QUICK, *flags)
        assert record(flags[-1])["order"] == [*"01234"][: top + 1]


def test_an_id_with_a_hash_sign_is_no_comment():
    assert read(put(FILE, "id,label\n# checked, twice\nr1,cat\n")) == {"r1": "cat"}
    with pytest.raises(InputError, match="'#r1' is not in the data"):
        read(put(FILE, "id,label\n#r1,cat\n"))


def test_a_history_that_is_open_elsewhere_does_not_end_the_fit(run, monkeypatch):
    real = Path.replace

    def replace(self, target):
        if Path(target).name == "history.csv":
            raise PermissionError(13, "Access is denied")
        return real(self, target)

    monkeypatch.setattr(Path, "replace", replace)
    assert cli("fit", "data.csv", *QUICK, "--out", "two").err.count("another program") == 1
    assert record("two")["finished"]

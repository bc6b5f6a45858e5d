"""In a table or a platform's export, the cells settle a reading, and a name alone never does."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import inspect, put, refused, write_rows


def saved(name, **columns):
    pd.DataFrame(columns).to_csv(name, index=False)
    return name


def lines(records):
    return put("records.jsonl", "\n".join(map(json.dumps, records)))


@pytest.mark.parametrize(
    ("last", "is_example"),
    [
        ("Total;1.203,5;1", False),
        ("Sum:;3;3", False),
        ("Total;77;", False),
        ("total;2,5;0", True),
        ("sum;1;1", True),
    ],
)
def test_the_figures_tell_totals_from_an_example(last, is_example):
    path = put("words.csv", f"id;size;label\nadd;1200,5;0\ntake;1,5;1\nmix;1,5;0\n{last}\n")
    assert len(inspect(path)["candidates"]) == 3 + is_example


def test_totals_that_do_not_add_up_stop():
    refused("inspect", put("c.csv", "id,oak,elm\na,1,2\nb,3,0\nTotal,9,7\n"), says=["row 4", "up"])
    assert "Total" in inspect(put("c.csv", "id,oak,elm\na,1,2\nTotal,9,7\nb,3,0\n"))["votes"]


def test_a_second_table_in_a_workbook_is_not_dropped():
    def save(second, state):
        with pd.ExcelWriter("book.xlsx") as book:
            pd.DataFrame({"id": ["a"], "label": ["oak"]}).to_excel(book, sheet_name="May", index=0)
            pd.DataFrame(second).to_excel(book, sheet_name="June", index=False)
            book.sheets["June"].sheet_state = state
        return "book.xlsx"

    more = {"id": ["b"], "label": ["elm"]}
    refused("inspect", save(more, "visible"), says=["'May', 'June'", "Hide"])
    assert inspect(save(more, "hidden"))["candidates"] == {"a": ["oak"]}
    key = {"label": ["oak"], "meaning": ["A tree"]}
    assert inspect(save(key, "visible"))["candidates"] == {"a": ["oak"]}


@pytest.mark.parametrize("orient", ["columns", "split"])
def test_the_index_in_pandas_json_is_the_id(orient):
    pd.DataFrame({"label": ["oak", "elm"]}, [7, 3]).to_json("l.json", orient=orient)
    assert inspect("l.json")["candidates"] == {"7": ["oak"], "3": ["elm"]}


def test_class_numbers_past_the_names_are_refused():
    np.savez("a.npz", x=np.eye(2), y=[1, 2], classes=["oak", "elm"])
    refused("inspect", "a.npz", says=["a.npz", "from 0"])


def test_an_input_is_withheld_only_if_it_restates_the_answers():
    rng = np.random.default_rng(0)
    truth, other = rng.integers(2, size=(2, 200))
    words = np.array(["no", "yes"])
    columns = {
        "WorkerId": "u",
        "Input.id": range(200),
        "Input.expected_days": rng.integers(30, size=200),
        "Input.correct_address": np.array(["kept", "changed"])[other],
        "Input.has_photo": words[np.arange(200) % 2],
        "Input.earlier": words[truth],
        "Input.correct_side": np.array(["L", "R"])[truth],
        "Answer.late": words[truth ^ (rng.random(200) < 0.2)],
    }
    features = inspect(saved("batch.csv", **columns))["features"]
    assert set(features) == {"Input.expected_days", "Input.correct_address", "Input.has_photo"}


def test_a_question_called_feedback_is_a_question_if_it_holds_choices():
    columns = {"WorkerId": "u", "Input.id": list("abcd"), "Answer.sure": list("yynn")}
    choices = {"Answer.feedback": ["good", "bad"] * 2}
    refused("inspect", saved("b.csv", **columns, **choices), says=["'Answer.feedback'"])
    remarks = {"Answer.feedback": ["", "Fun!", "Too long", ""]}
    assert inspect(saved("b.csv", **columns, **remarks))["classes"] == ["n", "y"]


@pytest.mark.parametrize("asked", ["Input.label", "Input.thing"])
def test_tasks_about_one_file_stay_apart(asked):
    header = ["HITId", "WorkerId", "Input.url", asked, "Answer.seen"]
    rows = [
        ["h1", "u", "https://x/a.png", "oak", "yes"],
        ["h2", "u", "https://x/a.png", "elm", "no"],
        ["h3", "u", "https://x/b.png", "elm", "no"],
    ]
    read = inspect(write_rows("batch.csv", [header, *rows]))
    assert list(read["votes"].values()) == [{"yes": 1}, {"no": 1}, {"no": 1}]


@pytest.mark.parametrize("flags", [[], ["--label-column", "tree"]])
def test_label_studios_remarks_and_history_are_no_data(flags):
    path = saved(
        "export.csv",
        annotation_id=range(4),
        annotator=[1, 2, 1, 2],
        id=[1, 1, 2, 2],
        body=["A tall tree by the road"] * 2 + ["A small tree in the park"] * 2,
        why=[f"I took it for that, reason {n}" for n in range(4)],
        history=json.dumps([{"action": "submitted"}, {"action": "updated"}]),
        tree=["oak", "oak", "elm", "oak"],
    )
    read = inspect(path, *flags)
    assert (read["features"], read["votes"]["2"]) == ({"body": "text"}, {"elm": 1, "oak": 1})


def test_prodigys_sentences_of_one_document_stay_apart():
    records = [
        {"text": tree, "_input_hash": n, "meta": {"id": "d"}, "accept": [tree], "answer": "accept"}
        for n, tree in enumerate(["oak", "elm"])
    ]
    assert inspect(lines(records))["candidates"] == {"0": ["oak"], "1": ["elm"]}


def test_appens_list_of_all_answers_is_a_vote_per_line():
    answers = ["oak|elm\noak", "elm\nash"]
    path = saved("a.csv", _unit_id=[1, 2], _trusted_judgments=2, tree=answers, tree_gold="")
    assert inspect(path)["votes"] == {"1": {"elm": 0.5, "oak": 1.5}, "2": {"ash": 1, "elm": 1}}


def test_a_zooniverse_question_about_one_mark_is_not_about_the_subject():
    tasks = [{"task": "T0.0.0", "markIndex": 0, "value": 1}, {"task": "T1", "value": "oak"}]
    path = saved("c.csv", user_name=["u"], annotations=json.dumps(tasks), subject_ids=5)
    assert inspect(path)["votes"] == {"5": {"oak": 1}}


def test_an_optional_argilla_question_does_not_make_drafts_of_other_responses():
    one, two = ([{"value": "oak", "user_id": user} for user in users] for users in ("u", "uv"))
    records = [
        {"status": "completed", "fields": {"text": "t"}, "responses": {"a": two, "b": one}},
        {"status": "pending", "fields": {"text": "t"}, "responses": {"a": one, "b": one}},
    ]
    assert inspect(lines(records), "--label-column", "b")["votes"]["1"] == {"oak": 1}

"""Answers as models, surveys and pipelines leave them."""

import bz2
import gzip
import json
import lzma
from pathlib import Path

import pytest
from helpers import cli, inspect, put, refused, write_rows

from partiallabel.reading.options import Reading
from partiallabel.reading.reader import read_dataset
from partiallabel.reading.tables import text
from partiallabel.support import limits

VOTES = {"a": {"cat": 2, "dog": 1}, "b": {"dog": 3}}
ANSWERS = {"a": ["cat", "cat", "dog"], "b": ["dog", "dog", "dog"]}
SENTENCES = {"a": "It sat on the mat all day", "b": "It barked at the postman again"}


def lines(name, records):
    return put(name, "\n".join(map(json.dumps, records)))


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("bz2", bz2), ("XZ", lzma)])
@pytest.mark.parametrize(
    ("kind", "content"),
    [
        ("csv", "id,label\r\na,Möwe\r\n".encode("utf-16")),
        ("tsv", "id\tlabel\na\tMöwe\n".encode()),
        ("jsonl", '{"id": "a", "label": "Möwe"}'.encode()),
        ("json", '[{"id": "a", "label": "Möwe"}]'.encode()),
    ],
)
def test_compressed_text(suffix, module, kind, content):
    path = put(f"l.{kind}.{suffix}", module.compress(content))
    assert inspect(path)["candidates"] == {"a": ["Möwe"]}


def test_compressed_files_that_are_cut_or_too_large(monkeypatch):
    packed = gzip.compress(b"id,label\n" + b"a,cat\n" * 100_000)
    refused("inspect", put("cut.csv.gz", packed[:100]), says=["cut.csv.gz", "cannot be read"])
    monkeypatch.setattr(limits, "ARCHIVE_TEXT_BYTES", 1000)
    monkeypatch.setattr(text, "_SAMPLE_BYTES", 1000)
    refused("inspect", put("big.csv.gz", packed), says=["big.csv.gz", "expands"])


@pytest.mark.parametrize(
    ("encoding", "names"),
    [
        ("cp1250", ["gęś", "łoś", "żółw"]),
        ("cp1251", ["волк", "лиса", "медведь"]),
        ("cp1252", ["Bär", "Fuchs", "Möwe"]),
        ("cp1253", ["γάτα", "πουλί", "σκύλος"]),
        ("cp949", ["개", "고양이", "새"]),
    ],
)
def test_code_pages(encoding, names):
    put("l.csv", "\n".join(["id,label", *map("{},{}".format, "abc", names)]).encode(encoding))
    assert inspect("l.csv")["classes"] == names
    assert f"guessed to be {encoding}: {names[0]!r}" in cli("inspect", "l.csv").err


@pytest.mark.parametrize("last", ["4+", ">3", "<1", "many", "4-9"])
def test_a_few_numbers_and_a_word_are_a_category(last):
    write_rows("d.csv", [["rooms", "label"], *[[n, "x"] for n in (1, 2, 3, last)] * 3])
    assert inspect("d.csv")["features"] == {"rooms": "category"}


@pytest.mark.parametrize("bound", ["65+", "> 65", "≥65", "<65", "65 or more"])
def test_a_bound_among_many_numbers_is_its_number(bound):
    write_rows("d.csv", [["age", "label"], *([n, "x"] for n in [*range(20, 40), bound])])
    data = read_dataset(Path("d.csv"), Reading())
    assert data.examples["number"].values[:, 0].tolist() == [*range(20, 40), 65]
    assert repr(bound) in data.notes[0]


@pytest.mark.parametrize(
    "content", ["1,,2\n2,2,\n1,1,1\n", "2,1,3\n1,2,3\n2,2,1\n", "x,x,y\ny,y,\nx,,x\n"]
)
def test_a_matrix_without_a_header(content):
    refused("inspect", put("m.csv", content), says=["m.csv", "no header"])
    found = inspect("m.csv", "--layout", "annotators")
    rows = [sorted(set(line.split(",")) - {""}) for line in content.split()]
    assert list(found["candidates"].values()) == rows


def test_numbered_columns_are_a_header_and_ids_are_no_votes():
    put("m.csv", "0,1,2\n1,1,2\n0,2,2\n")
    assert inspect("m.csv", "--layout", "annotators")["annotators"] == ["0", "1", "2"]
    put("m.csv", "a,cat,cat\nb,cat,dog\nc,dog,dog\n")
    refused("inspect", "m.csv", "--layout", "annotators", says=["no header"])


@pytest.mark.parametrize("header", ["text", "review"])
def test_a_text_beside_models_answers(header):
    head = ["id", header, "words", "big", "big_reason", "small", "other"]
    rows = [
        [
            id_,
            SENTENCES[id_],
            n + 5,
            big,
            f"Because of sentence {n} it is {big}",
            small,
            f"**{last}**",
        ]
        for n, (id_, (big, small, last)) in enumerate(ANSWERS.items())
    ]
    found = inspect(write_rows("t.csv", [head, *rows]))
    assert (found["votes"], found["features"]) == (VOTES, {"words": "number", header: "text"})
    assert read_dataset(Path("t.csv"), Reading()).labels.classes == ("cat", "dog")  # As fit reads.


@pytest.mark.parametrize(
    ("layout", "sets"), [("annotators", [["0", "1"], ["1"]]), ("counts", [["u"], ["u", "v"]])]
)
def test_an_advised_layout_leaves_the_text_a_feature(layout, sets):
    rows = [["text", "u", "v"], [SENTENCES["a"], 1, 0], [SENTENCES["b"], 1, 1]]
    refused("inspect", write_rows("t.csv", rows), says=[f"--layout {layout}"])
    found = inspect("t.csv", "--layout", layout)
    assert (list(found["candidates"].values()), found["features"]) == (sets, {"text": "text"})


def test_features_that_share_words_are_no_annotators():
    rows = [
        [f"{SENTENCES['a']} {n}", "xyz"[n % 3], "xyz"[n // 3 % 3], "ab"[n % 2]] for n in range(45)
    ]
    write_rows("t.csv", [["text", "from", "to", "mood"], *rows])
    refused("inspect", "t.csv", says=["--label-column"])


def test_flags_beside_a_vote_are_no_choices():
    put("t.csv", "task,worker,mood,hard,slow\na,u,sad,0,0\na,v,sad,1,0\nb,u,glad,0,0\n")
    refused("inspect", "t.csv", says=["'mood'", "--label-column"])


def chat(reply, model="m"):
    body = {"model": model, "choices": [{"message": {"role": "assistant", "content": reply}}]}
    return {"response": {"status_code": 200, "body": body}}


def blocks(reply):
    return [{"type": "thinking", "thinking": "fox?"}, {"type": "text", "text": reply}]


def parts(reply):
    return {"parts": [{"text": "fox?", "thought": True}, {"text": reply}]}


@pytest.mark.parametrize(
    ("key", "output"),
    [
        ("custom_id", chat),
        ("custom_id", lambda r: chat(f" {r}.\n")),
        ("custom_id", lambda r: chat(json.dumps({"kind": r}))),
        ("custom_id", lambda r: chat(f'```json\n{{"why": "So.", "label": "{r}"}}\n```')),
        ("custom_id", lambda r: {"response": {"body": {"output": [{"content": blocks(r)}]}}}),
        ("custom_id", lambda r: {"result": {"message": {"content": blocks(r)}}}),
        ("key", lambda r: {"response": {"candidates": [{"content": parts(r)}]}}),
        ("recordId", lambda r: {"modelOutput": {"content": blocks(r)}}),
    ],
)
def test_batch_outputs_are_an_annotator_each(key, output):
    paths = [
        lines(
            f"{n}.jsonl",
            [{key: "c", "error": {"message": "fox"}}]
            + [{"id": f"r{n}{id_}", key: id_} | output(ANSWERS[id_][n]) for id_ in "ba"],
        )
        for n in range(3)
    ]
    write_rows("d.csv", [["id", "text"], *SENTENCES.items(), ["c", "Too long"], ["d", "Not sent"]])
    found = inspect("d.csv", *(part for path in paths for part in ("--labels", path)))
    assert found["votes"] == VOTES | {"c": {}, "d": {}}
    assert found["annotators"] == list(map(str, paths))


@pytest.mark.parametrize("models", ["uvw", "uuu"])
def test_a_batch_of_several_models_or_samples(models):
    replies = [(i, r, m) for i in "ab" for r, m in zip(ANSWERS[i], models, strict=True)]
    path = lines("o.jsonl", ({"custom_id": i} | chat(r, m) for i, r, m in replies))
    assert inspect(path)["votes"] == VOTES


@pytest.mark.parametrize(
    "form", ["**{}**", "`{}`", '"{}"', "'{}'", "*{}*", "{}.", "Answer: {}", "<a>{}</a>", "**{}**."]
)
def test_marks_around_an_answer(form):
    rows = [["task", "worker", "label"], [1, "u", "cat"], [1, "v", form.format("cat")]]
    assert inspect(write_rows("v.csv", rows))["votes"] == {"1": {"cat": 2}}
    assert len(inspect("v.csv", "--exact-names")["classes"]) == 2


def test_marks_that_belong_to_a_name_stay():
    names = ["*", "**", "***", ".5", "5", "A", "A*", "Carex sp.", "__other__"]
    write_rows("l.csv", [["id", "label"], *enumerate(names)])
    assert inspect("l.csv")["classes"] == names


@pytest.mark.parametrize(
    ("first", "flags"), [("rater", []), ("Judge", []), ("who", ["--layout", "raters"])]
)
def test_a_row_per_rater(first, flags):
    rows = [[first, "a", "b", "notes"], *zip("uvw", *ANSWERS.values(), "xyz", strict=True)]
    found = inspect(write_rows("r.csv", rows), *flags)
    assert (found["votes"], found["annotators"]) == (VOTES, ["u", "v", "w"])
    put("d.csv", "id,x\nb,1\na,2\n")
    assert inspect("d.csv", "--labels", "r.csv", *flags)["votes"] == VOTES


@pytest.mark.parametrize(
    ("prefix", "on", "off"), [("kind:::", "true", ""), ("kind.", "{}", ""), ("", "1", "0")]
)
def test_a_vote_that_ticks_its_choice(prefix, on, off):
    rows = [
        [who, id_, SENTENCES[id_], *(on.format(n) if n == name else off for n in ("cat", "dog"))]
        for id_, names in ANSWERS.items()
        for who, name in zip("uvw", names, strict=True)
    ]
    write_rows("t.csv", [["user", "instance_id", "shown", f"{prefix}cat", f"{prefix}dog"], *rows])
    found = inspect("t.csv")
    assert (found["votes"], found["features"]) == (VOTES, {"shown": "text"})


def test_ticks_of_two_questions():
    put("t.csv", "task,worker,kind:::cat,kind:::dog,sure:::yes,sure:::no\na,u,true,,,true\n")
    refused("inspect", "t.csv", says=["'kind', 'sure'", "--label-column"])
    assert inspect("t.csv", "--label-column", "kind")["votes"] == {"a": {"cat": 1}}


@pytest.mark.parametrize("flags", [[], ["--layout", "votes"]])
def test_a_list_that_repeats_a_name_is_votes(flags):
    assert (
        inspect(write_rows("l.csv", [["id", "labels"], *ANSWERS.items()]), *flags)["votes"] == VOTES
    )


@pytest.mark.parametrize("ranks", ["Area,Team,Task", "Category,Subcategory,Item"])
def test_ranks_of_any_name(ranks):
    put("t.csv", f"{ranks}\npets,furry,cat\npets,furry,dog\npets,scaly,carp\n")
    found = inspect(put("l.csv", "id,label\na,furry\nb,carp\n"), "--taxonomy", "t.csv")
    assert found["candidates"] == {"a": ["cat", "dog"], "b": ["carp"]}

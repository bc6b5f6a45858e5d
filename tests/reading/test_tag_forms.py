"""Every form in which answers about tags are saved gives the same answers."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import SHARED, cli, inspect, needs_shared, refused, write_rows

from partiallabel import read_labels
from partiallabel.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.errors.PartialLabelWarning")

TAGS = ["cat", "dog", "fox"]
GIVEN = [
    ("a", "ann", ["cat", "dog"]),
    ("a", "bob", ["cat"]),
    ("b", "ann", []),
    ("b", "bob", []),
    ("c", "ann", ["fox"]),
    ("c", "bob", ["dog", "fox"]),
]


def answers_of(source, **flags):
    """Return each answer as its id, its annotator, its tags and those it was not asked about."""
    labels = read_labels(source, tags=True, **flags)
    answers, tags = labels.answers, np.array(labels.classes)
    people = (labels.votes and labels.votes.annotators) or [""]
    cells = answers.row, answers.annotator, answers.ticked.toarray(), answers.unasked.toarray()
    return sorted(
        (labels.ids[row], people[who], tags[ticked].tolist(), *tags[unasked].tolist())
        for row, who, ticked, unasked in zip(*cells, strict=True)
    )


def saved(folder, rows):
    if isinstance(rows[0], dict):
        (path := folder / "votes.json").write_text(json.dumps(rows))
        return path
    return write_rows(folder / "votes.csv", rows)


def table(header, cells):
    return [header, *([task, who, *cells(tags)] for task, who, tags in GIVEN)]


def boxes(yes, no):
    return lambda tags: [yes if tag in tags else no for tag in TAGS]


def by_task(record):
    return [record(task, [(w, tags) for t, w, tags in GIVEN if t == task]) for task in "abc"]


def studio_task(task, answers):
    def result(tags):
        return [{"from_name": "animals", "value": {"choices": tags}}] if tags else []

    annotations = [{"completed_by": who, "result": result(tags)} for who, tags in answers]
    return {"id": ord(task), "data": {"id": task}, "annotations": annotations}


def argilla_record(task, answers):
    responses = [{"value": tags, "user_id": who, "status": "submitted"} for who, tags in answers]
    return {"id": task, "fields": {"text": "Some words"}, "responses": {"animals": responses}}


def zooniverse_cell(tags):
    return [json.dumps([{"task": "T0", "task_label": "Which?", "value": tags}])]


KEYS, MTURK = ["task", "worker"], ["Input.id", "WorkerId"]
TOLOKA = ["INPUT:id", "ASSIGNMENT:worker_id"]
FORMS = {
    "bars": table([*KEYS, "label"], lambda tags: ["|".join(tags)]),
    "semicolons": table([*KEYS, "tags"], lambda tags: [";".join(tags)]),
    "lists": table([*KEYS, "labels"], lambda tags: [json.dumps(tags)]),
    "none": table([*KEYS, "label"], lambda tags: ["|".join(tags) or "None of the above"]),
    "zeros and ones": table([*KEYS, *TAGS], boxes(1, 0)),
    "crosses": table([*KEYS, *TAGS], boxes("x", "")),
    "a group of boxes": table([*KEYS, *(f"animal.{tag}" for tag in TAGS)], boxes("yes", "no")),
    "a row per tag": [[*KEYS, "tag"], *([t, w, tag] for t, w, g in GIVEN for tag in g or [""])],
    "a row per verdict": [
        [*KEYS, "tag", "label"],
        *([t, w, tag, int(tag in tags)] for t, w, tags in GIVEN for tag in TAGS),
    ],
    "verdicts under any names": [
        [*KEYS, "animal", "seen"],
        *([t, w, tag, tag in tags] for t, w, tags in GIVEN for tag in TAGS),
    ],
    "mturk": table([*MTURK, "Answer.animals"], lambda tags: ["|".join(tags)]),
    "mturk boxes": table([*MTURK, *(f"Answer.{tag}.on" for tag in TAGS)], boxes("true", "false")),
    "mturk packed": table(
        [*MTURK, "Answer.taskAnswers"], lambda tags: [json.dumps([{"category": {"labels": tags}}])]
    ),
    "toloka boxes": table([*TOLOKA, *(f"OUTPUT:{tag}" for tag in TAGS)], boxes("true", "")),
    "toloka group": table(
        [*TOLOKA, "OUTPUT:animals"], lambda tags: [json.dumps(dict.fromkeys(tags, True))]
    ),
    "appen": table(["_unit_id", "_worker_id", "animals"], lambda tags: ["\n".join(tags)]),
    "zooniverse": [
        *table(["subject_ids", "user_name", "annotations"], zooniverse_cell),
        ["a", "eve", json.dumps([{"task": "T1", "task_label": "Draw", "value": []}])],
    ],
    "label studio": [*by_task(studio_task), studio_task("d", [])],
    "argilla": [*by_task(argilla_record), argilla_record("d", [])],
    "prodigy": [
        *({"id": t, "_annotator_id": w, "accept": g, "answer": "accept"} for t, w, g in GIVEN),
        {"id": "a", "_annotator_id": "eve", "accept": [], "answer": "ignore"},
    ],
    "prodigy verdicts": [
        {"id": t, "_annotator_id": w, "label": tag, "answer": "accept" if tag in g else "reject"}
        for t, w, g in GIVEN
        for tag in TAGS
    ],
    "batch": [
        {"custom_id": t, "response": {"model": w, "choices": [{"text": json.dumps(tags)}]}}
        for t, w, tags in GIVEN
    ],
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_answers(form, tmp_path):
    assert answers_of(saved(tmp_path, FORMS[form])) == GIVEN


@pytest.mark.parametrize(
    "rows",
    [
        [["id", "candidates"], ["a", "cat|dog"], ["b", ""]],
        [["id", "text", "tags"], ["a", "Some words", '["cat", "dog"]'], ["b", "More words", "[]"]],
        [["id", "cat", "dog"], ["a", 1, 1], ["b", 0, 0]],
        [["id", "tag"], ["a", "cat"], ["a", "dog"], ["b", ""]],
        [
            ["id", "tag", "value"],
            ["a", "cat", 1],
            ["a", "dog", 1],
            ["b", "cat", 0],
            ["b", "dog", 0],
        ],
        [
            {"source-ref": id_, "pets-metadata": {"class-map": tags, "type": "classification"}}
            for id_, tags in (("a", {"0": "cat", "1": "dog"}), ("b", {}))
        ]
        + [{"source-ref": "c", "pets-metadata": {"failure-reason": "Expired"}}],
    ],
)
def test_one_list_of_tags_a_row(rows, tmp_path):
    assert answers_of(saved(tmp_path, rows)) == [("a", "", ["cat", "dog"]), ("b", "", [])]


@pytest.mark.parametrize(
    "rows",
    [
        [[*KEYS, "cat", "dog"], ["a", "ann", 1, 0], ["a", "bob", 1, ""], ["b", "ann", "", ""]],
        [[*KEYS, "cat", "dog"], ["a", "ann", "x", ""], ["a", "bob", "x", "NA"]],
        [
            [*KEYS, "tag", "present"],
            ["a", "ann", "cat", 1],
            ["a", "ann", "dog", 0],
            ["a", "bob", "cat", 1],
        ],
        [
            {"task": "a", "worker": "ann", "label": {"cat": 1, "dog": 0}},
            {"task": "a", "worker": "bob", "label": {"cat": 1}},
        ],
        [
            [*MTURK, "Answer.pet.cat", "Answer.pet.dog"],
            ["a", "ann", "true", "false"],
            ["a", "bob", "true", ""],
        ],
        [
            {"id": "a", "_annotator_id": w, "accept": ["cat"], "answer": "accept", "options": shown}
            for w, shown in (("ann", [{"id": "cat"}, {"id": "dog"}]), ("bob", [{"id": "cat"}]))
        ],
    ],
)
def test_a_tag_that_was_not_asked_about_is_missing(rows, tmp_path):
    assert answers_of(saved(tmp_path, rows)) == [
        ("a", "ann", ["cat"]),
        ("a", "bob", ["cat"], "dog"),
    ]


def test_answers_without_annotators_stay_apart(tmp_path):
    rows = [["task", "label"], *([task, "|".join(tags)] for task, _, tags in GIVEN)]
    assert answers_of(saved(tmp_path, rows)) == sorted((task, "", tags) for task, _, tags in GIVEN)


def test_tags_that_spaces_may_separate_stop(tmp_path):
    cells = ["haze road", "haze water", "clear road", "clear water", "clear road water"]
    path = saved(tmp_path, [["id", "tags"], *enumerate(cells)])
    refused("inspect", path, "--tags", says=["--separator ' '"])
    assert answers_of(path, separator=" ")[-1] == ("4", "", ["clear", "road", "water"])


def test_a_tag_with_a_reserved_name_is_not_lost_silently(tmp_path):
    path = saved(tmp_path, [["id", "iron", "gold", "time"], ["a", 0, 1, ""], ["b", 1, 0, ""]])
    assert "'gold' was not read as a tag" in cli("inspect", path, "--tags").err
    assert inspect(path, "--tags")["classes"] == ["iron"]
    assert answers_of(path, classes=["iron", "gold"]) == [("a", "", ["gold"]), ("b", "", ["iron"])]


def test_a_declined_answer_is_not_an_empty_one(tmp_path):
    rows = [[*KEYS, "label"], ["a", "ann", "cat"], ["a", "bob", "?"], ["b", "ann", ""]]
    path = saved(tmp_path, rows)
    assert answers_of(path, missing="?") == [("a", "ann", ["cat"]), ("b", "ann", [])]
    assert answers_of(path, missing=["?", ""]) == [("a", "ann", ["cat"])]


def wide_votes(share):
    random = np.random.default_rng(0)
    truth = random.random((200, 3)) < share
    ticks = truth ^ (random.random((3, 200, 3)) < 0.05)
    cells = [["|".join(np.array(TAGS)[row]) for row in person] for person in ticks]
    return pd.DataFrame(dict(zip(["ann", "bob", "eve"], cells, strict=True))).rename_axis("id")


def test_blanks_in_annotators_columns_are_read_by_evidence():
    wide = wide_votes(0.3)
    assert len(answers_of(wide)) == 600
    assert len(answers_of(wide, missing="")) == (wide != "").sum().sum()
    in_turns = wide.replace("", "cat").mask(np.eye(3, dtype=bool)[np.arange(200) % 3], "")
    assert len(answers_of(in_turns)) == 400
    mixed = wide.mask(in_turns == "", "")
    with pytest.raises(InputError, match="found no tag, or did not see"):
        answers_of(mixed)
    spelt = wide.replace("", "none").mask(in_turns == "", "")
    assert len(answers_of(spelt)) == 400
    assert answers_of(spelt.T.rename_axis("rater").reset_index()) == answers_of(spelt)


def test_columns_of_ticks_beside_features_must_be_named(tmp_path):
    rows = [["id", "weight", "wild", "cat", "dog"]]
    rows += [[f"r{n}", n * 1.7 % 5, n % 2, int(n % 3 == 0), int(n % 4 == 0)] for n in range(12)]
    path = saved(tmp_path, rows)
    refused("inspect", path, "--tags", says=["--classes A,B"])
    result = inspect(path, "--tags", "--classes", "cat,dog")
    assert result["candidates"]["r0"] == ["cat", "dog"]
    assert list(result["features"]) == ["weight", "wild"]


@pytest.mark.parametrize(
    ("rows", "flags", "words"),
    [
        ([["id", "cat", "dog"], ["a", 3, 0], ["b", 2, 4]], [], "holds counts"),
        ([["id", "candidates"], ["a", "cat"], ["b", "!cat"]], [], "no meaning with --tags"),
        ([["id", "label"], *([n, f"t{n}"] for n in range(1001))], [], "past the limit of 1,000"),
        ([[*KEYS, "cat"], *([n, "u", n // 19 + 1] for n in range(20))], [], "row 21: '2'"),
        (FORMS["bars"], ["--taxonomy", "tree.csv"], "--taxonomy cannot be used with --tags"),
    ],
)
def test_bad_tags_are_refused(rows, flags, words, tmp_path):
    refused("inspect", saved(tmp_path, rows), "--tags", *flags, says=[words])


def test_answers_without_any_tag_cannot_be_resolved(tmp_path):
    path = saved(tmp_path, table([*KEYS, "label"], lambda tags: [""]))
    refused("resolve", path, "--tags", "--out", tmp_path / "run", says=["No answer has a tag"])


def test_inspect_describes_tags(tmp_path):
    text = cli("inspect", saved(tmp_path, FORMS["bars"]), "--tags").out
    assert (
        "3 tags, with 6 answers by 2 annotators: 2 with no tag, 2 with one, 2 with several" in text
    )


def long_votes(share):
    return wide_votes(share).reset_index().melt("id", var_name="worker", value_name="label")


def test_votes_that_agree_on_no_tag_stop_and_both_remedies_work(tmp_path):
    long_votes(0.3).to_csv(path := tmp_path / "votes.csv", index=False)
    refused("resolve", path, "--out", tmp_path / "run", says=["--tags", "--one-class"])
    assert "3 tags" in cli("inspect", path, "--tags").out
    result = cli("inspect", path, "--one-class")
    assert "3 classes" in result.out and "--tags" not in result.err
    export = long_votes(0.3).set_axis([*MTURK, "Answer.animals"], axis=1)
    with pytest.raises(InputError, match="seem to be tags"):
        read_labels(export)


def test_other_sets_say_how_they_were_read(tmp_path):
    votes = long_votes(0.3).query("label != ''")
    votes.to_csv(path := tmp_path / "votes.csv", index=False)
    assert (
        'read as "one of these". If they mean "all of these", add --tags'
        in cli("inspect", path).err
    )
    votes.rename(columns={"label": "candidates"}).to_csv(path, index=False)
    assert "--tags" not in cli("inspect", path).err


@pytest.mark.parametrize(
    "record",
    [
        {
            "source-ref": "a",
            "job-metadata": {
                "class-map": {"0": "cat", "1": "dog"},
                "type": "groundtruth/image-classification-multilabel",
            },
        },
        {"id": "a", "annotation": ["cat", "dog"], "annotation_agent": "u", "multi_label": True},
    ],
)
def test_an_export_that_says_multi_label_stops(record, tmp_path):
    refused("inspect", saved(tmp_path, [record]), says=["multi-label", "--tags", "--one-class"])


@needs_shared
def test_real_tags_are_never_read_silently_and_real_doubt_never_stops():
    for path in SHARED.glob("data/tags/*/votes.csv"):
        assert "--tags" in cli("inspect", path, status=None).err
    for path in SHARED.glob("data/human-sets/*/[vl]*.csv"):
        assert "classes" in cli("inspect", path).out


def test_simulated_tags_keep_the_true_ones_and_add_others_with_the_chance_q(tmp_path):
    truth = np.random.default_rng(5).random((2000, 3)) < 0.3
    rows = [["id", "label"], *([n, "|".join(np.array(TAGS)[row])] for n, row in enumerate(truth))]
    command = "simulate", saved(tmp_path, rows), "--tags", "--out", tmp_path / "sets.csv", "--q"
    cli(*command, 0.2)
    sets = read_labels(tmp_path / "sets.csv", tags=True).candidates.toarray()
    assert sets[truth].all()
    assert sets[~truth].mean() == pytest.approx(0.2, abs=0.02)
    refused(*command, 0.2, "--imbalance", 5, says=["--imbalance needs rows with one true class"])

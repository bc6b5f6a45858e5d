"""What `auto` plans for each shape of data."""

import re

import pytest
from helpers import ROOT

from partiallabel.pipeline.plan import Shape, auto_plan

SETS = ["em", "em, light", "pico", "em, noisy sets"]
VOTES = ["em", "em, light", "em, linear"]


@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, [*SETS, "kernel", "trees"]),
        ({"labels": "votes", "unlabelled": 0.2}, [*VOTES, "kernel", "trees", "mixture"]),
        ({"labels": "plain", "features": 301}, [*VOTES, "em, noisy sets", "kernel"]),
        ({"rows": 20_001}, [*SETS, "trees"]),
        ({"rows": 5000, "classes": 201}, SETS),
        ({"inputs": "encoder"}, SETS),
        ({"rows": 99, "classes": 3}, ["em"]),
        ({"folds": 1}, ["em"]),
        ({"classes": 101}, ["mixture", "em"]),
        ({"classes": 101, "folds": 0}, ["mixture"]),
        ({"inputs": "pixels"}, ["crdpll"]),
        ({"inputs": "pixels", "labels": "plain"}, ["em"]),
        ({"inputs": "fine-tuning"}, ["pico"]),
    ],
)
def test_the_plan_follows_the_shape(changes, expected):
    shape = Shape(**{"rows": 1000, "features": 20, "classes": 10, "labels": "sets"} | changes)
    assert [planned.learner.name for planned in auto_plan(shape)] == expected


def test_after_an_earlier_search_only_its_choice_is_tried():
    plan = auto_plan(Shape(1000, 20, 10, "sets"), {"trees", "pico"})
    assert [planned.learner.name for planned in plan] == ["pico", "trees"]


def test_the_manual_shows_the_plan_as_it_is_printed(capsys):
    page = (ROOT / "docs/methods.md").read_text(encoding="utf-8")
    code, printed = re.search(r"```python\n(.*?)```\s+```text\n(.*?)```", page, re.S).groups()
    exec(code)
    assert capsys.readouterr().out == printed

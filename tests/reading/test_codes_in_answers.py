"""Codes of browsers and terminals, and invisible characters, make no class of their own."""

import json

import pytest
from helpers import inspect, write_rows

from partiallabel import read_labels
from partiallabel.data.names import as_shown, class_finder

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")
CODED = [
    *("\x1b[32mcat\x1b[0m", "\x1b[1;32mcat\x1b(B\x1b[m", r"\033[32mcat\033[0m", "cat\x1b[K"),
    *("cat&nbsp;", "&nbsp;cat&#160;", "cat&amp;nbsp;", "&#x63;at", "cat<br>", "**cat**&nbsp;"),
    *(
        "\u200ecat",
        "\u202acat\u202c",
        "c\xadat",
        "cat\u200d",
        '<span style="color: red">cat</span>',
    ),
]
NAMES = ["cat", "dog", "fox"] * 4


@pytest.mark.parametrize("coded", CODED)
def test_one_coded_answer_is_read_as_the_plain_one_in_every_layout(coded):
    def tables(first):
        answers = [first, *NAMES[1:]]
        votes = [
            (i, who, n) for who, ns in (("u", answers), ("v", NAMES)) for i, n in enumerate(ns)
        ]
        yield [["task", "worker", "label"], *votes]
        yield [["id", "ann", "bob"], *zip(range(12), answers, NAMES, strict=True)]
        yield [["id", "label"], *enumerate(answers)]
        yield [["id", "candidates"], *enumerate(f"{name}|elk" for name in answers)]
        yield [["id", "candidates"], *enumerate(json.dumps([name, "elk"]) for name in answers)]

    for rows, plain in zip(tables(coded), tables("cat"), strict=True):
        labels, expected = (read_labels(write_rows("l.csv", table)) for table in (rows, plain))
        assert (labels.classes, labels.sets()) == (expected.classes, expected.sets())


def test_a_cell_of_only_codes_is_blank_and_exact_names_keeps_codes():
    cells = [(0, "u", "R&amp;D"), (0, "v", "&nbsp;"), (1, "u", "sales"), (1, "v", "R&D")]
    path = write_rows("votes.csv", [["task", "worker", "label"], *cells])
    assert inspect(path)["candidates"] == {"0": ["R&D"], "1": ["R&D", "sales"]}
    assert "R&amp;D" in inspect(path, "--exact-names")["classes"]
    assert class_finder(["sales", "R&amp;D"])("R&D") == 1


@pytest.mark.parametrize(
    "name", ["R&D;sales", "scan&copy;print", "a[1m", "می\u200cروم", "👩\u200d🔬", "<5"]
)
def test_names_that_only_look_coded_stay(name):
    assert as_shown(name) == name

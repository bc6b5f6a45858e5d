"""The sample in each layout's docstring is recognised as that layout, and read as it says."""

import json
import re
from pathlib import Path
from textwrap import dedent

import pytest

from partiallabel.reading.answers import LEVEL
from partiallabel.reading.layouts import LAYOUTS, detect, layout_named
from partiallabel.reading.options import Reading
from partiallabel.reading.tables import read_sheet

ANSWERS = {
    "candidates": ["a: cat dog", "b: dog"],
    "votes": ["a.jpg: cat", "a.jpg: dog"],
    "annotators": ["a.jpg: cat", "a.jpg: cat", "a.jpg: dog", "b.jpg: dog", "b.jpg: dog"],
    "counts": ["a.jpg: cat", "a.jpg: dog", "b.jpg: dog", "b.jpg: fox"],
    "mturk": ["a.jpg: cat"],
    "toloka": ["a.jpg: cat", "b.jpg: dog"],
    "label-studio": ["a.jpg: cat", "a.jpg: dog"],
    "ranks": ["a.jpg: Panthera leo", "b.jpg: Canidae"],
    "zooniverse": ["901: cat", "901: dog"],
    "prodigy": ["Great phone: praise", "It broke: fault"],
    "argilla": ["r1: positive"],
    "appen": ["101: neutral", "101: positive"],
    "sagemaker": ["s3://pets/a.jpg: cat", "s3://pets/b.jpg: dog"],
    "raters": ["photo_1: cat", "photo_1: cat", "photo_2: dog", "photo_3: dog", "photo_3: fox"],
    "batch": ["a.jpg: cat"],
    "ticks": ["a.wav: ", "a.wav: siren dog"],
}


def write_sample(docstring, folder):
    sample = dedent(docstring.split("\n\n")[1])
    if sample.startswith("{"):  # A long record goes on in indented lines.
        records = [json.loads(record) for record in re.split(r"\n(?=\{)", sample)]
        (path := Path(folder, "sample.json")).write_text(json.dumps(records))
    else:
        lines = sample.splitlines()
        if "," not in sample:  # Aligned columns stand for tabs.
            starts = [match.start() for match in re.finditer(r"\S+", lines[0])]
            spans = list(zip(starts, [*starts[1:], None], strict=True))
            lines = ["\t".join(line[a:b].strip() for a, b in spans) for line in lines]
        (path := Path(folder, "sample.csv")).write_text("\n".join(lines))
    return path


@pytest.mark.parametrize("name", LAYOUTS)
def test_the_sample_in_a_layouts_docstring_is_read_by_it(name, tmp_path):
    layout = layout_named(name)
    sheet = read_sheet(write_sample(layout.__doc__, tmp_path))
    reading = Reading(tags=name == "ticks")
    assert detect(sheet, reading, labels_only=True)[0] == name
    answers = layout.read(sheet, reading)
    read = [
        f"{answers.ids[row]}: {' '.join(term.split(LEVEL)[-1] for term, _ in choice)}"
        for row, choice in zip(answers.rows, answers.choices, strict=True)
    ]
    assert sorted(read) == ANSWERS[name]

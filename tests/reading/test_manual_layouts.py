"""The manual shows a file of each layout, which `inspect` reads as that layout without a flag."""

import re

import pytest
from helpers import ROOT, inspect, put

from partiallabel.reading.layouts import LAYOUTS

CANDIDATES = {
    "candidates": {"a": ["cat", "fox"], "b": ["dog"], "c": []},
    "votes": {"a.jpg": ["cat", "dog"], "b.jpg": ["dog"]},
    "annotators": {"a.jpg": ["cat", "dog"], "b.jpg": ["dog"]},
    "raters": {"photo_1": ["cat"], "photo_2": ["dog"], "photo_3": ["dog", "fox"]},
    "counts": {"a.jpg": ["cat", "dog"], "b.jpg": ["dog", "fox"]},
    "ranks": {
        "a.jpg": ["Panthera leo"],
        "b.jpg": ["Panthera onca"],
        "c.jpg": ["Felis catus"],
        "d.jpg": ["Panthera leo", "Panthera onca"],
    },
    "ticks": {"a.wav": ["dog", "siren"]},
    "label-studio": {"a.jpg": ["cat", "dog"]},
    "mturk": {"a.jpg": ["cat", "dog"]},
    "toloka": {"a.jpg": ["cat"], "b.jpg": ["dog"]},
    "zooniverse": {"901": ["cat", "dog"]},
    "prodigy": {"Great phone": ["praise"], "It broke": ["fault"]},
    "argilla": {"r1": ["neutral", "positive"]},
    "appen": {"101": ["neutral", "positive"]},
    "sagemaker": {"s3://pets/a.jpg": ["cat"], "s3://pets/b.jpg": ["dog"], "s3://pets/c.jpg": []},
    "batch": {"a.jpg": ["cat"], "b.jpg": ["dog"], "c.jpg": []},
}


def write_example(layout):
    """Save the first block of the section to which the table of layouts links."""
    pages = (ROOT / "docs" / name for name in ("formats.md", "exports.md"))
    text = "".join(page.read_text(encoding="utf-8") for page in pages)
    heading = re.search(rf"\[`{layout}`\]\(#(.+?)\)", text)[1].replace("-", " ")
    language, block = re.search(rf"# {heading}\n\n```(\w+)\n(.*?)```", text, re.S | re.I).groups()
    if language == "text":  # Aligned columns stand for tabs.
        starts = [match.start() for match in re.finditer(r"\S+", block.splitlines()[0])]
        spans = list(zip(starts, [*starts[1:], None], strict=True))
        block = "\n".join(
            "\t".join(row[a:b].strip() for a, b in spans) for row in block.split("\n")
        )
    return put("example.json" if language == "json" else "example.csv", block)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_manuals_example_is_read_as_its_layout(layout):
    arguments = [write_example(layout), *["--tags"] * (layout == "ticks")]
    found = inspect(*arguments)
    assert found["candidates"] == CANDIDATES[layout]
    assert found == inspect(*arguments, "--layout", layout)

"""A run knows its data again after the fit has inferred that the classes are a scale."""

import numpy as np
from helpers import cli, record, write_rows


def test_a_run_with_an_inferred_scale_finds_its_examples():
    random = np.random.default_rng(0)
    grade = np.arange(300) % 5 + 1
    votes = (grade[:, None] + random.choice([-1, 0, 0, 1], (300, 4))).clip(1, 5)
    sizes = (grade + random.normal(0, 0.3, 300)).round(3)
    header = ["size", "rater1", "rater2", "rater3", "rater4"]
    write_rows(
        "data.csv", [header, *([size, *row] for size, row in zip(sizes, votes, strict=True))]
    )
    cli("fit", "data.csv", "--out", "run", "--method", "kernel")
    assert record("run")["order"] == ["1", "2", "3", "4", "5"]
    assert "Wrote" in cli("export", "run", "--to", "label-studio", "--out", "tasks.json").out

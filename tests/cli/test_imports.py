"""A command imports no slow library that it does not use."""

import re
import subprocess
import sys

from helpers import simulated_votes

SLOW = {"torch", "sklearn", "transformers", "onnxruntime", "matplotlib", "scipy.stats"}
SLOW |= {"scipy.optimize", "starlette", "uvicorn", "flask", "openpyxl"}


def imported(*arguments):
    line = [sys.executable, "-X", "importtime", "-m", "partiallabel", *arguments]
    ended = subprocess.run(line, capture_output=True, text=True, check=True)
    modules = set(re.findall(r"^import time:.*\| +(\S+)$", ended.stderr, re.M))
    assert "typer" in modules
    return modules


def test_commands_on_votes_import_only_what_they_use():
    simulated_votes(50, [1, 1, 1], [0.9, 0.8, 0.7])[0].to_csv("votes.csv", index=False)
    assert not imported("--help") & {*SLOW, "numpy", "pandas"}
    assert not imported("inspect", "votes.csv") & {*SLOW, "pandas", "jinja2"}
    assert not imported("resolve", "votes.csv", "--out", "run") & SLOW
    assert not imported("export", "run", "--to", "probabilities", "--out", "p.csv") & SLOW

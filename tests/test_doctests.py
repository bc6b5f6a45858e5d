"""The examples in the docstrings run, on the package as it is installed."""

import doctest
import importlib
from pathlib import Path

import pytest

import partiallabel

PACKAGE = Path(partiallabel.__file__).parent
MODULES = [
    ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(PACKAGE.rglob("*.py"))
    if ">>> " in path.read_text(encoding="utf-8")
]


def test_the_main_modules_have_examples():
    assert {"partiallabel.consensus", "partiallabel.estimator"} <= set(MODULES)


@pytest.mark.parametrize("name", MODULES)
def test_examples(name):
    result = doctest.testmod(importlib.import_module(name), optionflags=doctest.ELLIPSIS)
    assert result.attempted
    assert not result.failed

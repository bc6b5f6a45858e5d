"""What the two distributions and the citation repeat stays the same. `.ci/lite` builds lite."""

import re
import tomllib

from helpers import ROOT

from partiallabel import __version__
from partiallabel.support.install import _BACKBONE_MODULES

FULL, LITE = (
    tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))
    for folder in (ROOT, ROOT / "lite")
)


def test_lite_leaves_out_only_dependencies_whose_absence_the_code_checks():
    left_out = set(LITE["tool"]["hatch"]["metadata"]["hooks"]["custom"]["left-out"])
    assert left_out <= {re.match(r"[\w-]+", line)[0] for line in FULL["project"]["dependencies"]}
    # Only `reproduce` draws with matplotlib, and it asks for all the others.
    assert {name.replace("-", "_") for name in left_out} == {*_BACKBONE_MODULES, "matplotlib"}


def test_lite_has_every_field_of_the_full_metadata():
    assert {*FULL["project"]} == {*LITE["project"], *LITE["project"]["dynamic"]} - {"dynamic"}


def test_the_licence_and_the_version_are_the_same_everywhere():
    assert (ROOT / "lite" / "LICENSE").read_bytes() == (ROOT / "LICENSE").read_bytes()
    assert FULL["project"]["version"] == __version__
    assert f"\nversion: {__version__}\n" in (ROOT / "CITATION.cff").read_text("utf-8")

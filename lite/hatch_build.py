"""Builds partiallabel-lite from the code and the metadata of partiallabel, without any links."""

import tomllib
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface
from hatchling.metadata.plugin.interface import MetadataHookInterface
from packaging.requirements import Requirement

_PACKAGE = "src/partiallabel"
_SHARED_FIELDS = ("classifiers", "keywords", "license", "requires-python", "scripts", "version")
_COPY = "full"  # An sdist has no folder above, so it carries what it needs of that in this one.


def _full_project(root: str) -> Path:
    """Return the folder with the pyproject.toml of partiallabel."""
    return copy if (copy := Path(root, _COPY)).is_dir() else Path(root).parent


class LiteMetadata(MetadataHookInterface):
    """The metadata of partiallabel, with some dependencies moved into the extra `full`."""

    def update(self, metadata: dict[str, Any]) -> None:
        folder = _full_project(self.root)
        project = tomllib.loads((folder / "pyproject.toml").read_text("utf-8"))["project"]
        requirements = project["dependencies"]
        left_out = [r for r in requirements if Requirement(r).name in self.config["left-out"]]
        readme = (folder / "README.md").read_text("utf-8")
        metadata.update({name: project[name] for name in _SHARED_FIELDS})
        metadata["readme"] = {"content-type": "text/markdown", "text": readme}
        metadata["dependencies"] = [r for r in requirements if r not in left_out]
        metadata["optional-dependencies"] = {"full": left_out}


class LiteFiles(BuildHookInterface):
    """Adds the package to a wheel, and to an sdist all that building a wheel takes."""

    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        folder, included = _full_project(self.root), build_data["force_include"]
        if self.target_name == "sdist":
            for name in ("pyproject.toml", "README.md", _PACKAGE):
                included[str(folder / name)] = f"{_COPY}/{name}"
        elif version != "editable":
            included[str(folder / _PACKAGE)] = "partiallabel"

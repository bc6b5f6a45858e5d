"""A command's `--out`: it replaces what the same command wrote there, and nothing else."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from partiallabel.errors import InputError, PartialLabelError
from partiallabel.runs.folder import OWN_FILES
from partiallabel.runs.record import RECORD
from partiallabel.support.files import cache_folder, replacing, write_text


class Output:
    """A file that a command writes, which must not replace the user's work.

    The cache folder notes the hash of each output, so an edited one is kept wherever it is.
    """

    def __init__(
        self, command: str, path: Path, inputs: Iterable[Path | None], *, force: bool = False
    ) -> None:
        self.path, self._command, self._force = path, command, force
        self._inputs = [source for source in inputs if source and source.exists()]
        self.check(path)

    def check(self, path: Path) -> None:
        """Stop unless `path` may be written. Not even `force` replaces an input or a run's file."""
        if path.is_dir():
            raise InputError(f"{path} is a folder. Give --out the name of a file.")
        for place in (path.absolute(), path.resolve(), path.resolve().parent):
            if place.name.casefold() in OWN_FILES and (place.parent / RECORD).exists():
                raise InputError(f"{path} belongs to the run {place.parent}. Choose another --out.")
        if not path.exists():
            return
        for source in self._inputs:
            if path.samefile(source) or source.resolve() in path.resolve().parents:
                raise InputError(f"--out {path} would replace an input. Choose another name.")
        if not path.is_file():
            raise InputError(f"{path} is not a plain file. Choose another --out.")
        if not (self._force or not path.stat().st_size or self._is_ours(path)):
            raise InputError(
                f"{path} exists, and was edited or was not written by `{self._command}`. Choose "
                "another --out, or replace the file with --force."
            )

    def _note(self, path: Path) -> Path:
        """Return the empty file that exists if this command has written the content of `path`."""
        with path.open("rb") as file:
            digest = hashlib.file_digest(file, "sha256").hexdigest()
        return cache_folder() / "written" / f"{self._command}-{digest}"

    def _is_ours(self, path: Path) -> bool:
        with suppress(OSError):
            return self._note(path).exists()
        return False

    @contextmanager
    def writing(self, path: Path | None = None) -> Iterator[Path]:
        """Yield a temporary file, which takes the place of `path` once it is written."""
        path = path or self.path
        with replacing(path) as temporary:
            yield temporary
            self.check(path)  # It may have been edited while the command ran.
            with suppress(PartialLabelError):
                write_text(self._note(temporary), "")

    def write_together(self, contents: Mapping[Path, bytes]) -> None:
        """Write a file and its companions, so that a kill never leaves old ones beside new ones."""
        for path in contents:
            self.check(path)
        with ExitStack() as stack:  # It moves them into place in reverse order.
            for path, content in reversed(list(contents.items())):
                stack.enter_context(self.writing(path)).write_bytes(content)
            for path in reversed(list(contents)[1:]):
                path.unlink(missing_ok=True)

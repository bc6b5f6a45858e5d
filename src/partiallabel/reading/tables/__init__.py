"""Every file type that holds a table, read into a `Sheet`.

A file type is a module here with `KIND` (its name in messages), `SUFFIXES` and
`read(path, reading) -> Sheet`, and a line in `FILE_TYPES`.
"""

import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path

from partiallabel.errors import InputError, PartialLabelError
from partiallabel.reading.options import Reading
from partiallabel.reading.sheet import Sheet
from partiallabel.support import limits

FILE_TYPES = (
    "delimited",  # It is first, because it also takes any suffix that no other does.
    "excel",
    "json_records",
    "parquet",
    "unread",
)
COMPRESSED = (".gz", ".bz2", ".xz")


def suffix_of(path: Path) -> str:
    """Return the suffix that tells the file's type, such as `.csv` for `votes.csv.gz`."""
    return (Path(path.stem) if path.suffix.lower() in COMPRESSED else path).suffix.lower()


def read_sheet(path: Path, reading: Reading | None = None) -> Sheet:
    """Read a table of any file type. A folder is read as JSON files, under the suffix "/"."""
    modules = [import_module(f"{__name__}.{name}") for name in FILE_TYPES]
    suffix = "/" if path.is_dir() else suffix_of(path)
    file_type = next((module for module in modules if suffix in module.SUFFIXES), modules[0])
    with opening(path, file_type.KIND):
        return file_type.read(path, reading or Reading())


@contextmanager
def opening(path: Path, kind: str) -> Iterator[None]:
    """Turn whatever a parser raises on a bad file into an `InputError` that names the file."""
    if not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    try:
        yield
    except PartialLabelError:
        raise
    except Exception as error:
        reason = getattr(error, "strerror", None) or str(error)[:200] or type(error).__name__
        raise InputError(
            f"{path} cannot be read as {kind} ({reason}). Check the file, or save it again."
        ) from error


def check_expansion(path: Path, size: int | None = None, *, text: bool = False) -> None:
    """Refuse a small file that unpacks to a huge `size`, by default that in its zip directory."""
    if size is None:
        with zipfile.ZipFile(path) as archive:
            size = sum(member.file_size for member in archive.infolist())
    allowed = limits.ARCHIVE_TEXT_BYTES if text else limits.ARCHIVE_BYTES
    if size > max(allowed, limits.ARCHIVE_RATIO * path.stat().st_size):
        raise InputError(
            f"{path} expands to {size / 1e6:,.0f} MB or more, past the limit of "
            f"{limits.ARCHIVE_RATIO} times its size. If it is genuine, save it without compression."
        )

"""A run folder's files and its record, and who may write to it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from partiallabel import __version__
from partiallabel.errors import InputError, PartialLabelError
from partiallabel.files import TEMPORARY_SUFFIX, write_json

FORMAT_VERSION = 1
RECORD = "run.json"
WEIGHTS = "model.safetensors"
ROWS = "rows.safetensors"
CHECKPOINTS = "checkpoint"
CORRECTIONS = "corrections.csv"
_LOCK = ".lock"


def read_record(folder: Path) -> dict[str, Any]:
    path = folder / RECORD
    if not path.is_file():
        raise InputError(f"{folder} is not a run: it has no {RECORD}. Give the --out of a fit.")
    try:
        record: dict[str, Any] = json.loads(path.read_bytes())
        newer = record["format_version"] > FORMAT_VERSION
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        raise InputError(
            f"{path} is damaged, or is not from partiallabel. Restore it, or use another folder."
        ) from None
    if newer:
        raise InputError(
            f"{path} has format version {record['format_version']}, and partiallabel {__version__} "
            f"reads up to version {FORMAT_VERSION}. Upgrade partiallabel."
        )
    return record


def write_record(folder: Path, record: dict[str, Any]) -> None:
    stamp = {"format_version": FORMAT_VERSION, "partiallabel_version": __version__}
    write_json(folder / RECORD, stamp | record)


def existing_record(folder: Path) -> dict[str, Any] | None:
    """The record of the run in `folder`, or None if it is free. Anything else is refused."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a new folder for the run.")
    if (folder / RECORD).exists():
        return read_record(folder)
    if any(p.name != _LOCK and p.suffix != TEMPORARY_SUFFIX for p in folder.glob("*")):
        raise InputError(
            f"{folder} holds other files and is not a run. Give a new or empty folder."
        )
    return None


def check_out(out: Path, *, resume: bool) -> dict[str, Any] | None:
    """The record to resume from, if any."""
    old = existing_record(out)
    if old and not resume:
        state = "a finished run" if old.get("finished") else "an unfinished run; --resume goes on"
        raise InputError(f"{out} already holds {state}. For a new run, give another --out.")
    return old


@contextmanager
def locked(folder: Path, name: str = _LOCK) -> Iterator[None]:
    """Be the folder's only writer. The system releases the lock if the process dies."""
    lock = FileLock(folder / name)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire(blocking=False)
    except Timeout:
        raise InputError(
            f"Another process is working in {folder}. Wait for it, or use another folder."
        ) from None
    except OSError as error:
        raise PartialLabelError(f"Cannot write to {folder}: {error.strerror}.") from error
    try:
        yield
    finally:
        lock.release()

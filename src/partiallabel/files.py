"""Atomic writes: a file holds its old content or its new content, never a part."""

import json
import os
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from partiallabel.errors import InputError, PartialLabelError

TEMPORARY_SUFFIX = ".partiallabel-tmp"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a temporary path beside `path`, and move it into place if the block succeeds."""
    temporary = path.with_name(f".{uuid.uuid4().hex[:12]}{TEMPORARY_SUFFIX}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary
        with temporary.open("rb+") as file:
            os.fsync(file.fileno())
        temporary.replace(path)
        _sync_folder(path.parent)
    except OSError as error:
        raise PartialLabelError(
            f"Cannot write {path}: {error.strerror or error}. What was there is unchanged. "
            "Free some space or choose another place, then run the command again."
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()


def _sync_folder(folder: Path) -> None:
    # Windows and some network file systems cannot sync a folder.
    with suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as temporary:
        temporary.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode("utf-8", errors="backslashreplace"))


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=1, ensure_ascii=False, allow_nan=False) + "\n")


def check_output(out: Path, inputs: Iterable[Path | None]) -> None:
    """Refuse an output file that is a folder, or that would replace one of `inputs`."""
    if out.is_dir():
        raise InputError(f"{out} is a folder. Give --out the name of a file.")
    if not out.exists():
        return
    for source in inputs:
        if source is None or not source.exists():
            continue
        if out.samefile(source) or source.resolve() in out.resolve().parents:
            raise InputError(f"--out {out} would replace an input. Choose another name.")

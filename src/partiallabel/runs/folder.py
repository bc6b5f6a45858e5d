"""A run folder's files, and who may write to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from partiallabel.errors import InputError, PartialLabelError, listing
from partiallabel.runs.record import RECORD, Record, read_record, write_record
from partiallabel.support.array_files import read_arrays
from partiallabel.support.files import TEMPORARY_SUFFIX

WEIGHTS = "model.safetensors"
ROWS = "rows.safetensors"
INFERENCE = "inference.safetensors"
REPORT = "report.html"
HISTORY = "history.csv"
CHECKPOINTS = "checkpoint"
CORRECTIONS = "corrections.csv"
CHANGES = "changes.csv"
GOLD, OFFERED_GOLD = "gold.csv", "offered-gold.csv"
_LOCK = ".lock"
_TABLES = ["labels.csv", "annotators.csv", "confusions.csv", "classes.csv", "pairs.csv"]
_RESULTS = [WEIGHTS, ROWS, INFERENCE, REPORT, HISTORY, CHANGES, OFFERED_GOLD, *_TABLES]
DECISIONS = [name + ending for name in (CORRECTIONS, GOLD) for ending in ("", ".journal")]
OWN_FILES = [RECORD, CHECKPOINTS, *DECISIONS, *_RESULTS]


@contextmanager
def matching(path: Path) -> Iterator[None]:
    """Turn any failure to read `path`, or to fit it to the record, into one `InputError`."""
    try:
        yield
    except InputError:
        raise
    except (OSError, LookupError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise InputError(
            f"{path} is missing or damaged, is from another run, or does not match {RECORD}. "
            "Restore the run from a copy, or fit again."
        ) from error


def verified_arrays(path: Path, record: Record) -> dict[str, np.ndarray]:
    """Return the arrays in a run's file. Raise ValueError unless it has the recorded checksum."""
    stored = read_arrays(path)
    if stored is None or record.checksums[path.name] not in (None, stored[1]):
        raise ValueError(path)
    return stored[0]


def existing_record(folder: Path) -> Record | None:
    """Return the record of the run in `folder`, or None if it is free. Refuse anything else.

    A folder is free again after a save that was cut short, which holds nothing that took time.
    """
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Give a new folder for the run.")
    if (folder / RECORD).exists():
        record = read_record(folder)
        return record if record.finished or record.request else None
    if any(p.name != _LOCK and p.suffix != TEMPORARY_SUFFIX for p in folder.glob("*")):
        raise InputError(
            f"{folder} holds other files and is not a run. Give a new or empty folder."
        )
    return None


def check_out(out: Path, *, resume: bool) -> Record | None:
    """Refuse an `--out` that is taken, and return the record to resume from, if there is one."""
    old = existing_record(out)
    if old and not resume:
        state = "a finished run" if old.finished else "an unfinished run, which --resume continues"
        raise InputError(f"{out} already holds {state}. For a new run, give another --out.")
    return old


def check_whole(folder: Path, record: Record, *, has_annotators: bool) -> None:
    """Stop if a finished fit has lost a file, or has a damaged file of arrays."""
    names = ["labels.csv", REPORT, HISTORY, *[CHANGES] * bool(record.continues)]
    # Runs of the first format have neither a label model nor its tables.
    if record.label_model:
        names += ["classes.csv", *["annotators.csv", "confusions.csv"] * has_annotators]
    lost = [name for name in names if not (folder / name).is_file()]
    for name, checksum in record.checksums.items():
        stored = read_arrays(folder / name)
        lost += [name] * (stored is None or checksum not in (None, stored[1]))
    if lost:
        raise InputError(
            f"The run in {folder} has finished, but {listing(lost, 9)} went missing or got damaged "
            "since. Restore the run from a copy, or fit again with another --out."
        )


def begin(folder: Path, record: Record) -> None:
    """Mark the folder as an unfinished run, without what a killed process left in it."""
    write_record(folder, record)
    # The safetensors library starts the names of its temporary files with .tmp.
    leftovers = [*folder.rglob(f".*{TEMPORARY_SUFFIX}"), *folder.rglob(".tmp*")]
    for path in [*leftovers, *(folder / name for name in _RESULTS)]:
        path.unlink(missing_ok=True)


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Be the folder's only writer. The system releases the lock if the process dies."""
    lock = FileLock(folder / _LOCK)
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

"""Features on disk, found by content, so that no example goes through a backbone twice."""

import hashlib
import os
import sqlite3
import time
import warnings
import zlib
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import TypeVar

import numpy as np

from partiallabel.errors import InputError, PartialLabelWarning
from partiallabel.support.files import cache_folder

T = TypeVar("T")
_DEFAULT_GIGABYTES = 10.0  # It holds some three million vectors of 768 numbers.


def _limit_in_bytes() -> float:
    text = os.environ.get("PARTIALLABEL_CACHE_GB") or _DEFAULT_GIGABYTES
    try:
        return float(text) * 1e9
    except ValueError:
        raise InputError(f"PARTIALLABEL_CACHE_GB is {text!r}. Set it to a number.") from None


class FeatureCache:
    """One backbone's vectors in a shared SQLite file. The least recently used leave first.

    The cache only saves time: a damaged entry is a miss, a damaged file is started again, and
    a cache that cannot be written earns a warning. Each `kind` of vector has a file and a limit to
    itself, so that the large tokens of a tuning push no features out.
    """

    def __init__(self, signature: str, kind: str = "features") -> None:
        self._signature = signature.encode()
        self._path = cache_folder() / f"{kind}-v1.sqlite"
        self._limit = _limit_in_bytes()

    def _key(self, digest: bytes) -> bytes:
        return hashlib.sha256(self._signature + digest).digest()[:20]

    def get(self, digests: Sequence[bytes]) -> list[np.ndarray | None]:
        """Return the vector for each digest of an example's content, or None where it is absent."""
        keys = [self._key(digest) for digest in digests]

        def read(db: sqlite3.Connection) -> list[np.ndarray | None]:
            query = "SELECT vector, crc, used FROM features WHERE key = ?"
            rows = [db.execute(query, (key,)).fetchone() for key in keys]
            hour = int(time.time() // 3600)
            stale = [(hour, k) for k, row in zip(keys, rows, strict=True) if row and row[2] != hour]
            db.executemany("UPDATE features SET used = ? WHERE key = ?", stale)
            return [
                np.frombuffer(row[0], "<f4")
                if row and isinstance(row[0], bytes) and zlib.crc32(row[0]) == row[1]
                else None
                for row in rows
            ]

        return self._transact(read) or [None] * len(keys)

    def put(self, digests: Sequence[bytes], vectors: np.ndarray) -> None:
        hour = int(time.time() // 3600)
        blobs = [vector.astype("<f4").tobytes() for vector in vectors]
        rows = [(self._key(d), hour, zlib.crc32(b), b) for d, b in zip(digests, blobs, strict=True)]

        def write(db: sqlite3.Connection) -> None:
            db.executemany("INSERT OR REPLACE INTO features VALUES (?, ?, ?, ?)", rows)
            oldest = "SELECT rowid FROM features ORDER BY used, rowid LIMIT 32"
            while _bytes_used(db) > self._limit:
                if not db.execute(f"DELETE FROM features WHERE rowid IN ({oldest})").rowcount:
                    break

        self._transact(write)

    def _transact(self, work: Callable[[sqlite3.Connection], T]) -> T | None:
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with closing(sqlite3.connect(self._path, timeout=60)) as db, db:
                db.execute(
                    "CREATE TABLE IF NOT EXISTS features "
                    "(key BLOB PRIMARY KEY, used INTEGER, crc INTEGER, vector BLOB)"
                )
                db.execute("CREATE INDEX IF NOT EXISTS by_use ON features (used)")
                return work(db)
        except (OSError, sqlite3.OperationalError) as error:
            message = (
                f"The feature cache {self._path} cannot be used ({error}), so features will be "
                "computed again next time. Set PARTIALLABEL_CACHE to a folder that you can write "
                "to."
            )
        except sqlite3.DatabaseError:
            self._path.unlink(missing_ok=True)
            message = f"The feature cache {self._path} was damaged and is being rebuilt."
        warnings.warn(message, PartialLabelWarning, stacklevel=2)
        return None


def _bytes_used(db: sqlite3.Connection) -> int:
    pages, free, size = (
        db.execute(f"PRAGMA {name}").fetchone()[0]
        for name in ("page_count", "freelist_count", "page_size")
    )
    return int((pages - free) * size)

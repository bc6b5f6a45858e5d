"""Which tab has which rows open, so that two people are never given the same row.

The leases are in a file beside the journal, so they hold across processes and across a restart.
"""

import json
import time
from contextlib import suppress
from pathlib import Path

import msgspec

# A page renews its lease twice a minute, and browsers slow that to once in a tab that is hidden.
LEASE_SECONDS = 180


class _Lease(msgspec.Struct):
    name: str
    tab: str
    ids: list[str]
    until: float


class Leases:
    """The leases on the rows of a file of decisions, whose journal the caller has locked."""

    def __init__(self, path: Path) -> None:
        self._path, self._leases = path.with_name(f".{path.name}.leases"), list[_Lease]()
        with suppress(OSError, ValueError):  # Without the file, no row is held.
            leases = msgspec.convert(json.loads(self._path.read_bytes()), list[_Lease])
            self._leases = [lease for lease in leases if lease.until > time.time()]

    def holders(self, name: str, tab: str) -> dict[str, str]:
        """Return by id the person who holds each row, in any tab but this one."""
        others = (lease for lease in self._leases if (lease.name, lease.tab) != (name, tab))
        return {id_: lease.name for lease in others for id_ in lease.ids}

    def hold(self, name: str, tab: str, ids: list[str]) -> None:
        """Let a tab hold these rows, and no others. A client that names no tab holds nothing."""
        self._leases = [lease for lease in self._leases if (lease.name, lease.tab) != (name, tab)]
        if tab and ids:
            self._leases.append(_Lease(name, tab, ids, time.time() + LEASE_SECONDS))
        # A server that is killed here must leave everyone's leases whole. They need not outlast
        # the machine, so this does not wait for the disk as `files.replacing` does.
        with suppress(OSError):  # A lost lease costs at most one refused decision.
            draft = self._path.with_suffix(".draft")
            draft.write_text(json.dumps(msgspec.to_builtins(self._leases)))
            draft.replace(self._path)

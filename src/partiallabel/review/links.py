"""The names of the people who review, and the secret link of each member of a team.

The links are kept in the user's own folder for such state, because a run's folder gets shared. The
secret is the link's fragment, which a browser sends to no server, in no log and in no Referer.
"""

import getpass
import hashlib
import os
import secrets
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock
from platformdirs import user_state_path

from partiallabel.data.names import normalise
from partiallabel.errors import InputError
from partiallabel.support.files import replacing

_SECRET_BYTES = 24
_LONGEST_NAME = 80


def login_name() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return "reviewer"


def checked_name(name: str) -> str:
    """Return a person's name with single spaces, or stop if it is no name."""
    name = " ".join(name.split())
    if not 0 < len(name) <= _LONGEST_NAME:
        raise InputError(f"Give a name of 1 to {_LONGEST_NAME} characters, not {name[:100]!r}.")
    return name


class Links:
    """A link to `url` for each of `names`, which stays the same for the same `review` and name.

    `review` is the path of a file of decisions. Only these names are admitted, whoever else has had
    a link before.

    Attributes
    ----------
    lines : list of str
        Each person's name and link.
    path : Path
        The private file that has those lines.
    """

    def __init__(self, review: Path, url: str, names: Sequence[str]) -> None:
        if len(set(map(normalise, names))) < len(names):
            raise InputError(
                "Two of the --reviewer names are the same. Give each person a different name."
            )
        folder = user_state_path("partiallabel") / "links"
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
        self.path = folder / f"{hashlib.sha256(os.fsencode(review)).hexdigest()[:16]}.txt"
        with FileLock(folder / ".lock"):
            stored = self.path.read_text("utf-8").splitlines() if self.path.exists() else []
            links = dict(line.rsplit(": ", 1) for line in stored if ": http" in line)
            self._secrets = {
                name: links.get(name, "").partition("#")[2] or secrets.token_urlsafe(_SECRET_BYTES)
                for name in names
            }
            links |= {name: f"{url}#{secret}" for name, secret in self._secrets.items()}
            with replacing(self.path) as temporary:
                temporary.touch(mode=0o600)
                temporary.write_text(
                    "".join(f"{n}: {link}\n" for n, link in links.items()), "utf-8"
                )
        self.lines = [f"{name}: {links[name]}" for name in names]

    def person(self, secret: str) -> str | None:
        """Return the name of the person whose secret this is, if it is anyone's."""
        given = secret.encode(errors="replace")
        matches = (n for n, s in self._secrets.items() if secrets.compare_digest(s.encode(), given))
        return next(matches, None)

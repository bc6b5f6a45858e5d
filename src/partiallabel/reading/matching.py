"""Finding the example that an id, a path or a URL refers to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from urllib.parse import parse_qs, unquote, urlsplit

import numpy as np

from partiallabel.errors import InputError, listing
from partiallabel.reading.ids import first_repeat

# Label Studio keeps an upload at such a path, on its own disk or in cloud storage.
_UPLOAD = re.compile(
    r"(?:(?:https?://[^/]+)?/(?:data/)?|.*/uploaded/\?filepath=)?upload/\d+/([^/]+)"
)
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")


def local_path(reference: str) -> str:
    """Return the file behind one of Label Studio's references, and other text unchanged."""
    if upload := _UPLOAD.fullmatch(unquote(reference)):
        return _UPLOAD_PREFIX.sub("", upload[1])
    if re.search(r"/data/local-files/?\?", reference):
        query = reference.partition("?")[2].replace("+", "%2B")
        return parse_qs(query).get("d", [reference])[0]
    return reference


def _path_parts(reference: str) -> tuple[str, ...]:
    path = local_path(reference)
    if re.match(r"\w+://[^\[\]]*$", path):
        path = unquote(urlsplit(path).path)
    parts = unicodedata.normalize("NFC", path).replace("\\", "/").split("/")
    return tuple(part for part in parts if part not in ("", "."))


def _uploaded(name: str) -> str:
    """Return the name under which Label Studio keeps an uploaded file."""
    return re.sub(r"[^\w.-]", "", name.strip().replace(" ", "_"))


def match_ids(
    wanted: Sequence[str], present: Sequence[str], source: object, *, paths: bool
) -> np.ndarray:
    """Return the index in `present` of each of `wanted`, or -1.

    With `paths`, a reference also finds the one file whose path ends it, or that it ends.
    """
    index = {id_: row for row, id_ in enumerate(present)}
    places = np.array([index.get(id_, -1) for id_ in wanted], dtype=np.int64)
    if not paths or (places >= 0).all():
        return places
    whole, endings, aliases = {}, defaultdict(list), defaultdict(list)
    for row, parts in enumerate(_path_parts(id_) or (id_,) for id_ in present):
        whole[parts] = row
        for start in range(len(parts)):
            endings[parts[start:]].append(row)
            # People leave the suffix out.
            aliases[(*parts[start:-1], parts[-1].rpartition(".")[0])].append(row)
        name = parts[-1]
        for alias in {name.replace(" ", "_"), _uploaded(name), _UPLOAD_PREFIX.sub("", name)}:
            aliases[(alias,)].append(row)
    for position in np.flatnonzero(places < 0).tolist():
        parts = _path_parts(wanted[position])
        rows = [whole[parts[i:]] for i in range(len(parts)) if parts[i:] in whole][:1]
        rows = rows or endings.get(parts) or aliases.get(parts, [])
        if not rows and "://" in wanted[position]:  # A server's folders say nothing of ours.
            rows = endings.get(parts[-1:], [])
        if len(rows) > 1:
            raise InputError(
                f"{source}: {wanted[position]!r} could be any of "
                f"{listing(present[row] for row in rows)}. Write its path below the image folder."
            )
        places[position] = rows[0] if rows else -1
    matched = np.flatnonzero(places >= 0)
    if repeat := first_repeat(places[matched].tolist()):
        first, second = (wanted[matched[i]] for i in repeat)
        raise InputError(f"{source}: {first!r} and {second!r} are the same image. Use one id.")
    return places

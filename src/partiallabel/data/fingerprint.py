"""Hashes by which a run knows its data again: of a whole data set, and of each row."""

import hashlib
import json
from typing import Any

import numpy as np

from partiallabel.data.dataset import Dataset
from partiallabel.data.images import Images
from partiallabel.data.table import Table
from partiallabel.errors import InputError
from partiallabel.support.chunks import row_chunks


def fingerprint(data: Dataset) -> str:
    """Return a hash of everything that training reads. Runs store it, so it must not change."""
    digest, labels, table = hashlib.sha256(), data.labels, data.examples
    assert labels is not None
    texts: list[Any] = [list(data.ids), labels.classes, data.groups and list(data.groups)]
    if table.by_type.keys() != {"image"}:
        texts += [table["number"].names, *(cells.tolist() for _, cells in _string_columns(table))]
    texts += [*sorted(labels.decisions.allowed.items()), *labels.order]
    arrays = [labels.candidates.indices.astype(np.int32), labels.sizes.astype(np.int32)]
    if votes := labels.votes:
        arrays += [a.astype(float) for a in (votes.row, votes.label, votes.weight, votes.annotator)]
    if answers := labels.answers:
        parts = answers.row, answers.annotator, *answers.unasked.nonzero()
        arrays += [part.astype(np.int64) for part in parts]
    arrays += [a for a in (labels.corrections, data.gold, table["number"].values) if a is not None]
    for images in table.images:
        for row in range(len(images)):
            digest.update(images.digest(row))
    for array in arrays:
        for rows in row_chunks(len(array), max(array[:1].size, 1)):
            digest.update(array[rows].tobytes())
    digest.update(json.dumps([*texts, labels.taxonomy and labels.taxonomy.edges]).encode())
    return digest.hexdigest()


def row_hashes(table: Table) -> np.ndarray:
    """Return a 64-bit hash of each row's cells. Runs store it, so it must not change.

    Numbers count in single precision, since one new row can change that of a whole table.
    """
    hashes, numbers = np.zeros(len(table), np.uint64), table["number"].values
    weights = _text_hashes([f"number {n}" for n in range(numbers.shape[1])]) | np.uint64(1)
    for rows in row_chunks(len(table), len(weights)) if len(weights) else ():
        with np.errstate(over="ignore"):
            bits = numbers[rows].astype(np.float32).view(np.uint32)
        hashes[rows] = bits.astype(np.uint64) @ weights
    for name, cells in _string_columns(table):
        hashes += _text_hashes(cells.tolist(), name)
    for images in table.images:
        hashes += _text_hashes([_image_digest(images, row) for row in range(len(images))])
    return hashes


def _string_columns(table: Table) -> list[tuple[str, np.ndarray]]:
    types = [name for name in table.by_type if name not in ("number", "image")]
    return [column for column_type in types for column in table[column_type].items()]


def _text_hashes(texts: list[str], column: str = "") -> np.ndarray:
    digests = {
        text: hashlib.blake2b(ascii([column, text]).encode(), digest_size=8).digest()
        for text in set(texts)
    }
    return np.frombuffer(b"".join(map(digests.__getitem__, texts)), "<u8")


def _image_digest(images: Images, row: int) -> str:
    try:
        return images.digest(row).hex()
    except (OSError, InputError):  # The fit names or skips an image that cannot be read.
        return ""

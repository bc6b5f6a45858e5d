"""Examples with their ids and labels."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.data.table import Table
from partiallabel.errors import InputError
from partiallabel.support.progress import SILENT, Progress


@dataclass
class Dataset:
    """`notes` tell the user of every choice and change that reading made.

    Attributes:
        gold: Each row's class in `--gold`, or -1.
        golden: By id, the golden answers inside an export. They are only offered to the user.
        sample_weight: Each row's weight in a fit, or None if all rows count alike.
    """

    ids: Sequence[str]
    examples: Table
    labels: Labels | None = None
    groups: Sequence[str] | None = None
    notes: list[str] = field(default_factory=list)
    has_ids: bool = True
    gold: np.ndarray | None = None
    golden: dict[str, str] = field(default_factory=dict)
    sample_weight: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Dataset":
        return replace(
            self,
            ids=[self.ids[row] for row in rows],
            examples=self.examples.take(rows),
            labels=self.labels and self.labels.take(rows),
            gold=None if self.gold is None else self.gold[rows],
            groups=self.groups and [self.groups[row] for row in rows],
            sample_weight=None if self.sample_weight is None else self.sample_weight[rows],
        )


def readable(data: Dataset, *, skip: bool, progress: Progress = SILENT) -> np.ndarray:
    """Which rows can be decoded. Unless `skip`, any that cannot are named in one error."""
    good = np.ones(len(data.ids), bool)
    if not (columns := [images for images in data.examples.images if images.in_files]):
        return good

    def problems(rows: np.ndarray) -> list[str]:
        found = []
        for row in rows:
            try:
                for images in columns:
                    images.open(row, at_least=8)
            except InputError as error:
                good[row] = False
                found.append(str(error))
        advance(len(rows))
        return found

    chunks = np.array_split(np.arange(len(good)), len(good) // 256 + 1)
    with progress.task("Checking images", len(good)) as advance, ThreadPoolExecutor(4) as pool:
        broken = [problem for found in pool.map(problems, chunks) for problem in found]
    lines = "".join(f"\n  {problem}" for problem in broken)
    if broken and (not skip or not good.any()):
        raise InputError(
            f"{len(broken):,} of the images cannot be read:{lines}\n"
            "Repair or remove them, or go on without them with --skip-unreadable."
        )
    if broken:
        data.notes.append(f"Skipped {len(broken):,} of the images as unreadable:{lines}")
    return good

"""Examples with their ids and labels."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np

from partiallabel.data.knowledge import Knowledge
from partiallabel.data.labels import Labels
from partiallabel.data.table import Table
from partiallabel.errors import InputError
from partiallabel.support.progress import SILENT, Progress


@dataclass
class Dataset:
    """The examples, their labels, and whatever else is known of them.

    A reader fills the fields down to `golden`, and `runs.assembling.assemble` most of the others.

    Attributes
    ----------
    groups
        A name for each row. Rows with the same name are held out together.
    notes
        Sentences that tell the user of every choice and change that reading made.
    has_ids
        False where the input had no ids, so that `ids` are mere row numbers.
    golden
        The golden answers inside an annotation tool's export, by id. They are only offered to the
        user, and never enter a fit.
    gold
        The index of each row's true class, or -1 where the user gave none.
    sample_weight
        Each row's weight in a fit, or None if all rows count alike.
    probabilities
        The rows that another model predicted, and its (rows, classes) probabilities for them.
    knowledge
        The user's options, once they have been checked.
    """

    ids: Sequence[str]
    examples: Table
    labels: Labels | None = None
    groups: Sequence[str] | None = None
    notes: list[str] = field(default_factory=list)
    has_ids: bool = True
    golden: dict[str, str] = field(default_factory=dict)
    gold: np.ndarray | None = None
    sample_weight: np.ndarray | None = None
    probabilities: tuple[np.ndarray, np.ndarray] | None = None
    knowledge: Knowledge = field(default_factory=Knowledge)

    def take(self, rows: np.ndarray) -> "Dataset":
        """Return the given rows. It is not for a data set with `probabilities`."""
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
    """Return which rows' images can be decoded. Unless `skip`, the others are named in an error."""
    good = np.ones(len(data.ids), bool)
    if not (columns := [images for images in data.examples.images if images.in_files]):
        return good

    def problems(rows: np.ndarray) -> list[str]:
        messages = []
        for row in rows:
            try:
                for images in columns:
                    images.open(row, at_least=8)  # A small size is the quickest to decode.
            except InputError as error:
                good[row] = False
                messages.append(str(error))
        advance(len(rows))
        return messages

    chunks = np.array_split(np.arange(len(good)), len(good) // 256 + 1)
    with progress.task("Checking images", len(good)) as advance, ThreadPoolExecutor(4) as pool:
        broken = [problem for messages in pool.map(problems, chunks) for problem in messages]
    lines = "".join(f"\n  {problem}" for problem in broken)
    if broken and (not skip or not good.any()):
        raise InputError(
            f"{len(broken):,} of the images cannot be read:{lines}\n"
            "Repair or remove them, or go on without them with --skip-unreadable."
        )
    if broken:
        data.notes.append(f"Skipped {len(broken):,} of the images as unreadable:{lines}")
    return good

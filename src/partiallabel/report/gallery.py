"""The bounded sample of examples that a report shows, whatever the size of the data."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from partiallabel.analysis.rows import is_decided, is_excluded
from partiallabel.errors import shorten
from partiallabel.inference.resolution import Resolution
from partiallabel.report.tsne import tsne

# (row, side, length) → what `features.preview.preview` gives.
Preview = Callable[[int, int, int], dict[str, str]]
MAP_POINTS = 600
MAP_DOUBTFUL = 100
MAP_CLASSES = 1000
PROTOTYPES = 100
CLASS_EXAMPLES = 600  # Over all classes.
PER_CLASS = 4
SUSPECTS = 24
_SIDE, _CARD_LENGTH, _MAP_LENGTH, _FEATURES_LENGTH = 80, 5000, 2000, 400


@dataclass
class Gallery:
    """The examples that a report shows. Their rows are indices into the training data.

    Attributes
    ----------
    points
        (row, x, y) on the map, within 0 to 1.
    prototypes
        (class, x, y): the mean embedding of the rows resolved to the class.
    classes
        Per class, from the largest, its typical and its doubtful rows.
    """

    previews: dict[int, dict[str, str]] = field(default_factory=dict)
    points: list[tuple[int, float, float]] = field(default_factory=list)
    prototypes: list[tuple[int, float, float]] = field(default_factory=list)
    classes: dict[int, tuple[list[int], list[int]]] = field(default_factory=dict)
    suspects: list[int] = field(default_factory=list)
    embeddings: np.ndarray | None = None


def collect_gallery(
    resolution: Resolution,
    preview: Preview = lambda row, side, length: {},
    embed: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Gallery:
    """Pick the examples of a report. Without `embed`, which embeds rows, it has no map."""
    gallery = Gallery()
    confidence, outside, gone = resolution.confidence, resolution.outside, is_excluded(resolution)
    counts = np.bincount(resolution.chosen[~gone])
    largest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    members = np.split(np.lexsort((-confidence, resolution.chosen, gone)), np.cumsum(counts))
    each = int(np.clip(CLASS_EXAMPLES // (2 * len(largest)), 1, PER_CLASS))
    for index in largest[: CLASS_EXAMPLES // 2].tolist():
        rows = members[index]
        gallery.classes[index] = rows[:each].tolist(), rows[each:][::-1][:each].tolist()
    suspects = np.flatnonzero(~is_decided(resolution) & (outside > 0.5))
    gallery.suspects = suspects[np.argsort(-outside[suspects], kind="stable")][:SUSPECTS].tolist()
    cards = [*gallery.suspects, *(r for pair in gallery.classes.values() for s in pair for r in s)]
    lengths = dict.fromkeys(cards, _CARD_LENGTH)
    if embed:
        # Unlabelled rows are all unsure, and would take the place of labels that may be wrong.
        doubtful = np.lexsort((confidence, resolution.labels.sizes == 0))[:MAP_DOUBTFUL]
        typical = [int(members[index][0]) for index in largest[:MAP_CLASSES]]
        wanted = dict.fromkeys([*typical, *gallery.suspects, *doubtful.tolist()])
        drawn = np.random.default_rng(0).permutation(len(confidence))[:MAP_POINTS].tolist()
        sample = sorted(list(wanted | dict.fromkeys(drawn))[: max(MAP_POINTS, len(wanted))])
        sample = [row for row in sample if not gone[row]]
        gallery.points = [(row, 0.0, 0.0) for row in sample]
        gallery.embeddings = embed(np.array(sample))
        lengths = dict.fromkeys(sample, _MAP_LENGTH) | lengths
    for row, length in sorted(lengths.items()):
        gallery.previews[row] = example = preview(row, _SIDE, length)
        if "features" in example:
            example["features"] = shorten(example["features"], _FEATURES_LENGTH)
    return gallery


def laid_out(gallery: Gallery, chosen: np.ndarray) -> Gallery:
    """Place the points and prototypes with t-SNE, which waits until a report is written."""
    if (embeddings := gallery.embeddings) is None or len(embeddings) < 4:
        return gallery
    rows = [row for row, _, _ in gallery.points]
    classes = [index for index in gallery.classes if (chosen[rows] == index).any()][:PROTOTYPES]
    means = [embeddings[chosen[rows] == index].mean(axis=0) for index in classes]
    vectors = np.vstack([embeddings, *(mean / (np.linalg.norm(mean) + 1e-9) for mean in means)])
    places = tsne(vectors)
    places = (places - places.min(axis=0)) / (np.ptp(places, axis=0) + 1e-9)
    placed = [
        (key, x, y)
        for key, (x, y) in zip(rows + classes, places.astype(float).round(3).tolist(), strict=True)
    ]
    gallery.points, gallery.prototypes = placed[: len(rows)], placed[len(rows) :]
    gallery.embeddings = None
    return gallery

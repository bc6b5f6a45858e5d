"""The bounded sample of examples that a report shows, whatever the size of the data."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from partiallabel.analysis.assessment import SURE
from partiallabel.analysis.rows import is_decided, is_excluded
from partiallabel.errors import shorten
from partiallabel.inference.resolution import Resolution
from partiallabel.report.tsne import tsne

# A function of a row, an image's side and a text's length, as `features.preview.preview` is.
Preview = Callable[[int, int, int], dict[str, str]]
# Exact t-SNE places this many rows in a tenth of a second. So many of them are the least sure ones.
MAP_POINTS, _MAP_DOUBTFUL = 600, 100
_MAP_CLASSES, _PROTOTYPES = 1000, 100  # The map has a row, and a diamond, for so many classes.
_FEWEST_POINTS = 4  # With fewer, t-SNE's perplexity would be below one.
# The cards keep the page to a few megabytes: so many for all classes together, at most so many
# typical and doubtful ones for each, and so many suspects.
_CLASS_EXAMPLES, _PER_CLASS, _SUSPECTS = 600, 4, 24
# A thumbnail's side in pixels, and the characters of a card's text, a point's, and a table row.
_SIDE, _CARD_LENGTH, _MAP_LENGTH, _FEATURES_LENGTH = 80, 5000, 2000, 400


@dataclass
class Gallery:
    """The examples that a report shows. Their rows are indices into the training data.

    Attributes
    ----------
    previews
        The image, text or features of each row that is shown.
    points
        Each row on the map, as (row, x, y) with x and y from 0 to 1.
    prototypes
        The mean embedding of each class's rows, as (class, x, y).
    classes
        The typical and the doubtful rows of each class, from the largest class.
    suspects
        The open rows whose truth is most likely outside their candidates. With tags, they are the
        least sure ones.
    embeddings
        The embeddings of `points`, until `laid_out` has placed them.
    """

    previews: dict[int, dict[str, str]] = field(default_factory=dict)
    points: list[tuple[int, float, float]] = field(default_factory=list)
    prototypes: list[tuple[int, float, float]] = field(default_factory=list)
    classes: dict[int, tuple[list[int], list[int]]] = field(default_factory=dict)
    suspects: list[int] = field(default_factory=list)
    embeddings: np.ndarray | None = None


def class_members(resolution: Resolution) -> dict[int, np.ndarray]:
    """Return the rows that were given each class or tag, from the surest of it."""
    chosen, kept = resolution.chosen, np.flatnonzero(~is_excluded(resolution))
    rows, classes = np.nonzero(chosen) if resolution.labels.are_tags else (kept, chosen[kept])
    order = np.lexsort((-resolution.distributions[rows, classes], classes))
    counts = np.bincount(classes, minlength=len(resolution.labels.classes))
    return dict(enumerate(np.split(rows[order], np.cumsum(counts)[:-1])))


def collect_gallery(
    resolution: Resolution,
    preview: Preview = lambda row, side, length: {},
    embed: Callable[[np.ndarray], np.ndarray] | None = None,
) -> Gallery:
    """Pick the examples of a report. Without `embed`, which embeds rows, it has no map."""
    gallery = Gallery()
    labels, confidence, gone = resolution.labels, resolution.confidence, is_excluded(resolution)
    members = class_members(resolution)
    largest = sorted((k for k in members if len(members[k])), key=lambda k: -len(members[k]))
    shown = int(np.clip(_CLASS_EXAMPLES // max(2 * len(largest), 1), 1, _PER_CLASS))
    for index in largest[: _CLASS_EXAMPLES // 2]:
        rows = members[index]
        gallery.classes[index] = rows[:shown].tolist(), rows[shown:][::-1][:shown].tolist()
    doubt, least = (1 - confidence, 1 - SURE) if labels.are_tags else (resolution.outside, 0.5)
    suspects = np.flatnonzero(~is_decided(resolution) & labels.answered & (doubt > least))
    gallery.suspects = suspects[np.argsort(-doubt[suspects], kind="stable")][:_SUSPECTS].tolist()
    cards = [*gallery.suspects, *(r for pair in gallery.classes.values() for s in pair for r in s)]
    lengths = dict.fromkeys(cards, _CARD_LENGTH)
    if embed:
        # Unlabelled rows are all unsure, and would take the place of labels that may be wrong.
        doubtful = np.lexsort((confidence, ~labels.answered))[:_MAP_DOUBTFUL]
        typical = [int(members[index][0]) for index in largest[:_MAP_CLASSES]]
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


def laid_out(gallery: Gallery, members: dict[int, np.ndarray]) -> Gallery:
    """Place the points and prototypes with t-SNE, which waits until a report is written."""
    if (embeddings := gallery.embeddings) is None or len(embeddings) < _FEWEST_POINTS:
        return gallery
    rows = [row for row, _, _ in gallery.points]
    on_map = {index: np.isin(rows, members[index]) for index in gallery.classes}
    classes = [index for index, mask in on_map.items() if mask.any()][:_PROTOTYPES]
    means = [embeddings[on_map[index]].mean(axis=0) for index in classes]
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

"""Whether a name that only a person's answers have is a new class, or another name of a class."""

import difflib
from collections import Counter, defaultdict
from collections.abc import Sequence

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.data.names import class_finder
from partiallabel.data.tallies import majority
from partiallabel.errors import counted, listing
from partiallabel.reading.options import plain

_ALIKE = 0.75  # difflib's ratio. It takes in a plural, a typing error, and `colour` for `color`.
_FEWEST_ROWS = 3  # Fewer could be odd rows of a rare class.
_OUTNUMBERS = 3  # A name replaces a class if it is this much commoner on the rows of that class.
_MOST_NAMES = 100  # That are compared with every class. One of them is enough to stop for.


def look_alike(name: str, classes: Sequence[str]) -> str | None:
    """The class that `name` may be a misspelling of. Names with other digits are other things."""
    digits = [*filter(str.isdigit, name)]
    spelt = {plain(other): other for other in classes if [*filter(str.isdigit, other)] == digits}
    return next(map(spelt.get, difflib.get_close_matches(plain(name), spelt, 1, _ALIKE)), None)


def other_names(labels: Labels, rows: np.ndarray, names: Sequence[str], *, picked: bool) -> str:
    """A sentence on the `names`, given to these rows, that seem to stand for classes, or "".

    A name stands for a class that it resembles, if that is a candidate of one of its rows. On
    random rows, it also stands for the class that it replaces. Rows that were `picked` may well all
    be of a new class, so there several names must replace a class each, and none may be a class.
    """
    find = class_finder(labels.classes)
    places = {name: find(name) for name in dict.fromkeys(names)}
    new, named = [name for name, place in places.items() if place < 0], set(places.values()) - {-1}
    if not new:
        return ""
    voted, kept = defaultdict[str, Counter[int]](Counter), Counter[int]()
    for name, label in zip(names, majority(labels.take(rows)).tolist(), strict=True):
        if label >= 0:
            voted[name][label] += 1
            kept[label] += places[name] == label
    misspelt, replacing, texts = {}, {}, np.array(names, object)
    fewest = _FEWEST_ROWS if named or picked or len(new) == 1 else 1
    for name in new[:_MOST_NAMES]:
        label, count = next(iter(voted[name].most_common(1)), (-1, 0))
        twin = look_alike(name, labels.classes)
        if twin and find(twin) in labels.candidates[rows[texts == name]].indices:
            misspelt[name] = twin
        elif count >= max(fewest, _OUTNUMBERS * kept[label]):
            replacing[name] = labels.classes[label]
    if picked and (named or len(set(replacing.values())) < 2):
        replacing = {}
    if not (meant := misspelt | replacing):
        return ""
    pairs = [f"{listing([name])} for {listing([label])}" for name, label in meant.items()][:5]
    return (
        f"It has {counted(len(new), 'name', 'names')} that no label has, and going by the rows it "
        f"writes {', '.join(pairs)}. Write the classes as the labels do "
        f"({listing(labels.classes)})."
    )

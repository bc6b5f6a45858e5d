"""The list of classes: its order and size, doubtful names, and labels over another list."""

import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.cells import NUMBER
from partiallabel.data.labels import Labels, Votes
from partiallabel.data.names import class_finder, normalise
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.errors import InputError, listing
from partiallabel.reading.abstentions import abstentions
from partiallabel.reading.agreement import Ballots
from partiallabel.reading.options import MISSING_NUMBERS, Reading, plain
from partiallabel.support import limits

_MAYBE_NO_ANSWER = frozenset("unknown unclear uncertain undecided missing".split())
_MOST_NOTES = 5  # More notes of one kind would hide the others.


def check_class_count(count: int, source: object) -> None:
    if count > limits.CLASSES:
        raise InputError(
            f"{source}: {count:,} classes, past the limit of {limits.CLASSES:,}. "
            "Check that --label-column names the labels."
        )


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Return the names sorted, as numbers if all are numbers and otherwise as text."""
    names = sorted(names)
    return tuple(sorted(names, key=float) if all(map(NUMBER.fullmatch, names)) else names)


def doubts(classes: Collection[str], reading: Reading, *, python: bool = False) -> Iterator[str]:
    """Yield notes on classes that may really be no answer, or several classes joined by a mark."""
    if reading.tree:
        return
    numbers = sorted((float(name), name) for name in classes if NUMBER.fullmatch(name))
    suspects = [
        name
        for name in classes
        if name.casefold() in MISSING_NUMBERS or plain(name) in _MAYBE_NO_ANSWER
    ]
    # A last class such as 99 or 255, far above the others, is a usual code for no answer.
    if len(numbers) > 1 and re.fullmatch(r"99+|255", numbers[-1][1]):
        suspects += [numbers[-1][1]] if numbers[-1][0] > 2 * numbers[-2][0] else []
    for name in [name for name in suspects if not reading.is_class(name)][:_MOST_NOTES]:
        remedy = "replace it with None" if python else f"add --missing {name!r}"
        yield f"{name!r} was read as a class. If it means no answer, {remedy}."
    class_keys = set(map(normalise, classes))
    for mark in "|;#\n,/+& " if not reading.separator else "":
        # The later marks are usual within one name, so they need more evidence.
        enough = any if mark in "|;#\n" else all
        joined = [
            name
            for name in classes
            if len(parts := [part for part in name.split(mark) if part.strip()]) > 1
            and (
                enough(normalise(part) in class_keys for part in parts)
                or (len(set(parts)) > 1 and normalise(mark.join(reversed(parts))) in class_keys)
            )
        ]
        if joined:
            flag = f"read_labels(y, separator={mark!r})" if python else f"--separator {mark!r}"
            yield (
                f"{listing(joined, 3)} would be several classes with {flag}. "
                "Without it, each is one class."
            )
            return


def check_joined_names(classes: Collection[str], reading: Reading, source: object) -> None:
    """Stop where most names with some mark are nothing but other classes joined by it."""
    if reading.separator or reading.exact_names or reading.tree:
        return
    class_keys = set(map(normalise, classes))
    for mark in "#+/& ":
        marked = [name for name in classes if mark in name and not reading.is_class(name)]
        joined = [
            name for name in marked if class_keys.issuperset(map(normalise, name.split(mark)))
        ]
        if len(joined) > max(1, len(marked) / 2):
            raise InputError(
                f"{source}: {listing(joined, 3)} could each be one class or several. Use "
                f"--separator {mark!r} for several, or --exact-names for one."
            )


def listed_classes(reading: Reading) -> tuple[str, ...]:
    """Return the classes that the user listed as all there are, or () if others may occur."""
    names = () if reading.admits_classes else reading.classes
    return tuple(
        dict.fromkeys(spelt_as(names, reading.tree.names if reading.tree else (), reading))
    )


def spelt_as(names: Iterable[str], usual: Sequence[str], reading: Reading) -> list[str]:
    """Return each name in its spelling among `usual`, or unchanged if it has none there."""
    find = class_finder(() if reading.exact_names else usual)
    return [usual[index] if (index := find(name)) >= 0 else name for name in names]


def not_a_class(name: str, reading: Reading) -> str:
    """Return the message for an answer that is outside the listed classes or the taxonomy."""
    if listed := listed_classes(reading):
        return (
            f"{listing([name])} is not one of the classes ({listing(listed)}). Correct it, add it "
            f"to --classes (in Python, `classes`), or add --missing {name!r} if it is no answer."
        )
    assert reading.tree
    ending = " > " + normalise(name)
    if fitting := [node for node in reading.tree.names if normalise(node).endswith(ending)]:
        return f"{listing([name])} could be {listing(fitting)}. Write one of these."
    where = f"the taxonomy {reading.taxonomy}" if reading.taxonomy else "the taxonomy"
    return f"{listing([name])} is not in {where}. Add it there, or correct the spelling."


def admitting(reading: Reading, names: Iterable[str]) -> Reading:
    """Add to the taxonomy, in no group, the listed classes and any `names` that are admitted."""
    if not reading.tree:
        return reading
    find = class_finder(reading.tree.names)
    names = names if reading.admits_classes else reading.classes
    roots = [("", name) for name in names if find(name) < 0]
    return replace(reading, tree=Taxonomy([*reading.tree.edges, *roots])) if roots else reading


def apply_reading(
    labels: Labels, reading: Reading, source: object, notes: list[str], *, python: bool = False
) -> Labels:
    """Leave out what is no answer, and apply the taxonomy, for folders, arrays or Python values."""
    declined = abstentions(labels.classes, reading, notes, source, partial(Ballots.of, labels))
    kept = in_order(set(labels.classes) - declined)
    if not reading.classes:
        notes += (f"{source}: {note}" for note in doubts(kept, reading, python=python))
    meanings = {name: [name] for name in kept}
    if taxonomy := admitting(reading, sorted(kept)).tree:
        find, labels = class_finder(taxonomy.names), replace(labels, taxonomy=taxonomy)
        for name in kept:
            if (index := find(name)) < 0:
                raise InputError(f"{source}: {not_a_class(name, reading)}")
            meanings[name] = sorted(taxonomy.below(taxonomy.names[index]))
    if not python and (listed := listed_classes(reading)):  # Python's callers do this themselves.
        for name, leaves in meanings.items():
            meanings[name] = [leaf for leaf in spelt_as(leaves, listed, reading) if leaf in listed]
            if not meanings[name]:
                raise InputError(f"{source}: {not_a_class(name, reading)}")
        return remapped(labels, listed, meanings)
    if all(meanings.get(name) == [name] for name in labels.classes):
        return labels
    return remapped(labels, in_order(set().union(*meanings.values())), meanings)


def remapped(labels: Labels, classes: tuple[str, ...], meanings: Mapping[str, list[str]]) -> Labels:
    """Return the labels over other classes. Each old class's `meanings` share its votes."""
    column = {name: index for index, name in enumerate(classes)}
    targets = [[column[new] for new in meanings.get(old, ())] for old in labels.classes]
    sizes, indices = np.array(list(map(len, targets)), int), np.fromiter(chain(*targets), np.int32)
    shares = (np.repeat(1 / np.maximum(sizes, 1), sizes), indices, np.append(0, np.cumsum(sizes)))
    mapping = csr_array(shares, shape=(len(sizes), len(classes)))
    candidates = csr_array(labels.candidates @ mapping, dtype=bool)
    candidates.sort_indices()
    if votes := labels.votes:
        spread = mapping[votes.label].tocoo()
        row, weight, who = (part[spread.row] for part in (votes.row, votes.weight, votes.annotator))
        votes = Votes(row, spread.col, weight * spread.data, who, votes.annotators)
    if (corrections := labels.corrections) is not None:
        corrections = np.array([t[0] if len(t) == 1 else -1 for t in (*targets, [])])[corrections]
    return replace(
        labels, classes=classes, candidates=candidates, votes=votes, corrections=corrections
    )

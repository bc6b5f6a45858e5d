"""Whether spellings such as `Cat` and `cat`, or `Co` and `CO`, are one class or two."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from functools import cache

from partiallabel.data.cells import NUMBER
from partiallabel.data.names import normalise
from partiallabel.errors import InputError, listing
from partiallabel.reading.agreement import Ballots
from partiallabel.reading.options import Reading
from partiallabel.support.limits import FEWEST_ALIKE

_WORD = re.compile(r"[^\W\d_]{3}")  # Shorter names are symbols, in which case often matters.


def _narrow(name: str) -> str:
    """Return a name of only full-width letters in ordinary ones, and any other name unchanged."""
    narrow = unicodedata.normalize("NFKC", name)
    return narrow if re.fullmatch(r"[\uff01-\uff5e ]+", name) else name


def _look(name: str) -> str:
    """Return a key that is the same for names that a reader cannot tell apart."""
    return " ".join(unicodedata.normalize("NFC", _narrow(name)).split())


def spellings(
    uses: Counter[str],
    declared: Collection[str],
    ballots: Callable[[], Ballots],
    reading: Reading,
    notes: list[str],
    source: object,
) -> dict[str, str]:
    """Return the class or group that each spelling stands for, and note what was merged.

    `uses` counts the answers with each spelling. The file itself lists the `declared` names as
    classes. A listed or declared spelling is preferred, and otherwise the most frequent one.
    """
    if reading.exact_names:
        return {name: name for name in uses}
    groups = defaultdict(list)
    for name, _ in uses.most_common():
        groups[normalise(name)].append(name)
    official = {normalise(name): name for name in reading.tree.names} if reading.tree else {}
    listed = {*reading.keep_class, *reading.classes, *(reading.tree.names if reading.tree else ())}
    spelling, doubtful = dict[str, str](), dict[str, list[str]]()
    for key, group in groups.items():
        preferred = [n for n in group if n in listed] or [n for n in group if n in declared]
        usual = preferred[0] if preferred else group[0]
        if NUMBER.fullmatch(key):
            usual, preferred = key if re.fullmatch(r"-?\d+", key) else usual, []
        elif not (preferred or reading.is_class(key)) and len(set(map(_look, group))) > 1:
            doubtful[key] = group
        usual = official.get(key) or _narrow(usual)
        spelling |= {name: name if name in preferred else usual for name in group}
    if doubtful:
        spelling |= _tested(doubtful, uses, ballots(), source)
    merged, alike = defaultdict(list), defaultdict(set)
    for name, chosen in spelling.items():
        if name != chosen and not NUMBER.fullmatch(normalise(name)):
            merged[chosen].append(name)
    for chosen, names in merged.items():
        notes.append(
            f"{source}: merged {listing(names)} into {chosen!r} (--exact-names keeps them apart)."
        )
    for name in {*spelling.values(), *official.values()}:
        alike[normalise(name).rstrip(".")].add(name)
    for kept in sorted(sorted(names) for names in alike.values() if len(names) > 1):
        notes.append(f"{source}: {listing(kept)} look alike, and are kept apart.")
    return spelling


def _tested(
    groups: dict[str, list[str]], uses: Counter[str], ballots: Ballots, source: object
) -> dict[str, str]:
    """Return the class of each name in `groups`, whose spellings go from most frequent to least."""
    folded = ballots.renamed({name: normalise(name) for name in ballots.names})
    usual = folded.usual_agreement(folded.names)
    sets = defaultdict(list)
    for names in ballots.sets:
        for name in names:
            sets[name].append(names)

    @cache
    def are_one(name: str, other: str) -> bool | None:
        """Return whether two spellings are one class, or None if the answers do not show it."""
        if _look(name) == _look(other):
            return True
        # A set names no class twice, though a list of votes may.
        if sum(ballots.sets[names] for names in sets[name] if other in names) >= FEWEST_ALIKE:
            return False
        kappa = ballots.agreement_on([name], [other])
        # Batches that were typed in different styles agree perfectly, and never meet on a row.
        if kappa.like_a_class(usual) and ballots.meet(name, other):
            return False
        return True if kappa.like_chance(usual) else None

    # Two words that each exist in several cases are careless typing, unless case matters elsewhere.
    careless = len(groups) > 1 and any(map(_WORD.search, groups))
    careless &= all(are_one(group[1], group[0]) is not False for group in groups.values())
    spelling = {}
    for group in groups.values():
        classes: list[str] = []
        for name in group:
            same = [other for other in classes if are_one(name, other)]
            unsettled = [other for other in classes if are_one(name, other) is None]
            if unsettled and not (same or careless or uses[name] < FEWEST_ALIKE):
                raise InputError(
                    f"{source}: {listing([unsettled[0], name])} could be one class or two, and the "
                    f"answers do not show which. Add --keep-class {unsettled[0]!r} if they are "
                    "one, or --exact-names if they are two. In Python, these are read_labels' "
                    "`keep_class` and `exact_names`."
                )
            classes += [] if same or unsettled else [name]
            spelling[name] = _narrow([*same, *unsettled, name][0])
    return spelling

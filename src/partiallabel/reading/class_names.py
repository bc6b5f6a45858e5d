"""Which names are classes, and labels over another list of classes.

A name such as `skip`, `don't know` or -1 may be a class or no answer. The name only says what to
test. The answers decide, and where they cannot, reading stops.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.cells import NUMBER
from partiallabel.data.labels import Labels, Votes, as_tags
from partiallabel.data.names import class_finder, normalise
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.errors import InputError, listing
from partiallabel.reading.agreement import Ballots
from partiallabel.reading.options import MISSING_NUMBERS, Reading, plain
from partiallabel.support import limits
from partiallabel.support.limits import FEWEST_ALIKE

# Phrases for no answer, as `plain` spells them. `none`, `other`, `unknown` and `unclear` are left
# out, because they are often real classes.
_DECLINES = re.compile(
    r"((i|im|iam)?(skip(ped)?(it|(this)?(one|image|item|task|question)?)|abst(ain(ed)?|ention)"
    r"|(dont|donot|doesnt|doesnot)know|dunno|idk|(not|un)sure|notcertain"
    r"|(cant|cannot|couldnt|couldnot|unableto|hardto|impossibleto|prefernotto|rathernot)"
    r"(tell|say|decide|judge|determine|answer|bedetermined)"
    r"|no(idea|clue|opinion|answer|response|label|vote)|(not|un)(answered|labell?ed))(or)?)+"
)
_NO_TAG = re.compile(r"none(of(these|them|theabove))?|notags?")
# Statistics packages, PyTorch and people write no answer as these codes.
_CODE = re.compile(r"-(99+|100)|\?+")
_LEAST_AGREEMENT = 0.1  # Below this kappa, the classes themselves seem to fall at random.
_RARE_END = 1 / 4  # The share of the usual kappa that even a rarely used end of a scale reaches.

_MAYBE_NO_ANSWER = frozenset("unknown unclear uncertain undecided missing".split())
_MOST_NOTES = 5  # More notes of one kind would hide the others.


def may_decline(name: str) -> bool:
    """Return whether the name is a usual phrase or code for no answer."""
    return bool(_DECLINES.fullmatch(plain(name)) or _CODE.fullmatch(normalise(name)))


def means_no_tag(name: str, reading: Reading) -> bool:
    """Return whether the name is a usual phrase for an answer without tags, and no listed tag."""
    is_taken = reading.is_class(name) or reading.is_missing(name)
    return bool(_NO_TAG.fullmatch(plain(name))) and not is_taken


def abstentions(
    names: Collection[str],
    reading: Reading,
    notes: list[str],
    source: object,
    ballots: Callable[[], Ballots] | None = None,
    *,
    in_array: bool = True,
) -> set[str]:
    """Return those of `names` that mean no answer, including any that are `--missing`.

    `ballots` is called only if a name is in doubt. With `in_array`, -1 has scikit-learn's meaning
    of an unlabelled row unless the answers say otherwise.
    """
    declined = set(filter(reading.is_missing, names))
    written = [name for name in names if name not in declined]
    suspects = _suspects(written, reading)
    settled = bool(reading.classes or reading.tree)
    high_codes = [code for code in _high_code(written) if not (settled or reading.is_class(code))]
    suspects |= {code: [code] for code in high_codes}
    classes = sorted(set(written).difference(*suspects.values()))
    answers = ballots() if suspects and ballots and not settled else None
    for key, spellings in sorted(suspects.items()):
        shown = "-1" if key == "-1" else repr(spellings[0])
        reason = "it is not among the classes"
        if not settled:
            is_class, reason = _judge(key, spellings, classes, answers, in_array)
            if key in high_codes and is_class is not False:
                continue  # It stays a class unless the answers show otherwise. `doubts` notes it.
            if is_class is None:
                raise InputError(
                    f"{source}: {shown} could be a class or no answer, and {reason}. Add "
                    f"--keep-class {shown} if it is a class, or --missing {shown} if it is no "
                    "answer. In Python, pass `keep_class` or `missing` to read_labels. With a "
                    "classifier, you can also list it in `classes`, or replace it with None."
                )
            if is_class:
                name = repr(spellings[0])
                notes.append(
                    f"{source}: {name} was read as a class, because {reason}. If it means no "
                    f"answer, add --missing {name} (in Python, replace it with None)."
                )
                continue
        declined.update(spellings)
        notes.append(
            f"{source}: {shown} was read as no label, because {reason}. If it is a class, add "
            f"--keep-class {shown} (in Python, read_labels' `keep_class` or the classifier's "
            "`classes`)."
        )
    return declined


def _high_code(names: Iterable[str]) -> list[str]:
    """Return the highest number if it is a usual code for no answer, such as 99 beside 1 to 5."""
    numbers = sorted((float(name), name) for name in names if NUMBER.fullmatch(name))
    if len(numbers) < 2 or numbers[-1][0] <= 2 * numbers[-2][0]:
        return []
    return [numbers[-1][1]] if re.fullmatch(r"99+|255", numbers[-1][1]) else []


def _suspects(names: Collection[str], reading: Reading) -> dict[str, list[str]]:
    """Return the spellings of each name that may mean no answer, by its normalised form."""
    keys = {name: normalise(name) for name in names}
    phrases = set(filter(may_decline, names))
    rest = {keys[name] for name in names if name not in phrases}
    numbers = [float(key) for key in rest if NUMBER.fullmatch(key)]
    are_numbered = numbers and len(numbers) == len(rest - MISSING_NUMBERS)
    codes = set(MISSING_NUMBERS if are_numbered else ())
    # Beside -2, -1 is part of a scale, and beside one number it is one of two classes.
    on_a_scale = min(numbers, default=0) < -1 or len(numbers) == len(rest) <= 2
    if reading.classes or reading.tree or not on_a_scale:
        codes.add("-1")
    suspects = defaultdict(list)
    for name in sorted(names):
        if (name in phrases or keys[name] in codes) and not reading.is_class(name):
            suspects[keys[name]].append(name)
    return suspects


def _judge(
    key: str, spellings: list[str], classes: list[str], ballots: Ballots | None, in_array: bool
) -> tuple[bool | None, str]:
    """Return whether the name is a class, or None where nothing settles it, and the reason."""
    others = set(map(normalise, classes))
    ends_a_scale = key == "-1" and others <= {"0", "1"}
    reason = "no row has a second vote to check it by"
    if ballots:
        ballots = ballots.renamed({name: normalise(name) for name in ballots.names})
        kappa, usual = ballots.agreement_on([key], others), ballots.usual_agreement(others)
        names, givers = others | {key}, ballots.who[ballots.votes_for([key])]
        # If the name were a rule's abstention, that rule would give some class as well.
        gives_more = np.isin(givers, ballots.who[ballots.votes_for(others)]).any()
        if kappa.rows and not gives_more and _are_rules(ballots, names, ballots.votes_for(names)):
            return True, "each annotator always gives the same answer, as labelling rules do"
        # Rules abstain together on the rows of the classes that they do not know.
        if kappa.rows and _are_rules(ballots, others, ballots.votes_for([key])):
            return False, (
                "most annotators give either this answer or one fixed class, as labelling rules do "
                "when they abstain"
            )
        if kappa.like_a_class(usual):
            return True, "the annotators agree on it"
        if len(others) > 1 and usual >= _LEAST_AGREEMENT and kappa.like_chance(usual):
            # A scale keeps its end unless there are rows enough to show that it is unlike the rest.
            if not ends_a_scale or kappa.high < usual:
                return False, "the annotators give it at random"
        if kappa.rows:
            reason = "the annotators neither clearly agree on it nor clearly give it at random"
            reason = reason if len(others) > 1 else "there is only one other class"
            if ends_a_scale and kappa.high < _RARE_END * usual:
                return None, reason
        elif (is_candidate := _is_a_candidate(ballots, key, others)) is not None:
            return (
                is_candidate,
                f"it {'also' if is_candidate else 'never'} stands in sets with other classes",
            )
    if ends_a_scale:
        return True, "-1, 0 and 1 make a scale"
    if key in MISSING_NUMBERS and others and all(map(NUMBER.fullmatch, others)):
        return False, "all the classes are numbers"
    if key == "-1" and in_array and ("0" in others or not any(map(NUMBER.fullmatch, others))):
        return False, "that is its meaning in scikit-learn"
    return None, reason


def _are_rules(ballots: Ballots, classes: set[str], votes: np.ndarray) -> bool:
    """Return whether most who cast `votes` name one of `classes` each, and not all the same."""
    for_classes = ballots.votes_for(classes)
    for_classes = for_classes[np.isin(ballots.who[for_classes], ballots.who[votes])]
    who, name = ballots.who[for_classes], ballots.name[for_classes]
    voters, counts = np.unique(who, return_counts=True)
    pairs = np.unique(
        np.stack([who, name])[:, np.isin(who, voters[counts >= FEWEST_ALIKE])], axis=1
    )
    classes_named = np.bincount(pairs[0])[pairs[0]]
    one_sided = pairs[1][classes_named == 1]
    return len(set(one_sided)) > 1 and 2 * len(one_sided) > len(set(pairs[0]))


def _is_a_candidate(ballots: Ballots, key: str, classes: set[str]) -> bool | None:
    """Return whether `key` stands in sets as classes do, or None if too few sets tell.

    An abstention always stands alone, and a class stands in sets at least half as often as usual.
    """

    def uses(names: set[str]) -> tuple[int, float]:
        in_sets = sum(count * len(names.intersection(s)) for s, count in ballots.sets.items())
        return in_sets, in_sets + ballots.count[ballots.votes_for(names)].sum()

    (in_sets, total), (class_in_sets, class_total) = uses({key}), uses(classes)
    expected = total * class_in_sets / max(class_total, 1)
    if in_sets >= max(FEWEST_ALIKE, expected / 2):
        return True
    return False if expected >= FEWEST_ALIKE and not in_sets else None


def check_class_count(count: int, source: object, *, tags: bool = False) -> None:
    kind, limit = ("tags", limits.TAGS) if tags else ("classes", limits.CLASSES)
    if count > limit:
        raise InputError(
            f"{source}: {count:,} {kind}, past the limit of {limit:,}. Check that --label-column "
            "names the labels" + (", or keep only the commonest tags." if tags else ".")
        )


def in_order(names: Iterable[str]) -> tuple[str, ...]:
    """Return the names sorted, as numbers if all are numbers and otherwise as text."""
    names = sorted(names)
    return tuple(sorted(names, key=float) if all(map(NUMBER.fullmatch, names)) else names)


def doubts(classes: Collection[str], reading: Reading, *, python: bool = False) -> Iterator[str]:
    """Yield notes on classes that may really be no answer, or several classes joined by a mark."""
    if reading.tree:
        return
    suspects = [
        name
        for name in classes
        if name.casefold() in MISSING_NUMBERS or plain(name) in _MAYBE_NO_ANSWER
    ]
    suspects += _high_code(classes)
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
                f"each of {listing(joined, 3)} was read as one class. If such a name lists several "
                f"classes, use {flag}."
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


def check_unsplit_tags(tags: Collection[str], reading: Reading, source: object) -> None:
    """Stop where no answer has two `tags`, and the tags are many combinations of a few words."""
    for mark in "" if reading.separator or reading.exact_names else "#+/& ":
        parts = [name.split(mark) for name in tags if not reading.is_class(name)]
        if len(set(chain(*parts))) < len(parts):
            joined = [name for name in tags if mark in name]
            raise InputError(
                f"{source}: {listing(joined, 3)} could each be one tag or several. Use "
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
    if reading.tags and not labels.are_tags:
        if labels.votes:
            raise InputError(
                f"{source} holds counts of votes, but tags need 0 or 1. Give a row of 0 and 1 for "
                "each annotator's answer."
            )
        labels = as_tags(labels)
    check_class_count(len(labels.classes), source, tags=reading.tags)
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
    if answers := labels.answers:
        ticked, unasked = (
            csr_array(a @ mapping, dtype=bool) for a in (answers.ticked, answers.unasked)
        )
        labels = replace(labels, answers=replace(answers, ticked=ticked, unasked=unasked))
    if (corrections := labels.corrections) is not None and answers:
        corrections = np.where(corrections[:, :1] < 0, -1, corrections @ mapping).astype(np.int8)
    elif corrections is not None:
        corrections = np.array([t[0] if len(t) == 1 else -1 for t in (*targets, [])])[corrections]
    return replace(
        labels, classes=classes, candidates=candidates, votes=votes, corrections=corrections
    )

"""Whether `skip`, `don't know` or -1 is a class or no answer.

The name only says what to test. The answers decide, and where they cannot, reading stops.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection

import numpy as np

from partiallabel.data.cells import NUMBER
from partiallabel.data.names import normalise
from partiallabel.errors import InputError
from partiallabel.reading.agreement import Ballots
from partiallabel.reading.options import MISSING_NUMBERS, Reading, plain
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
# Statistics packages, PyTorch and people write no answer as these codes.
_CODE = re.compile(r"-(99+|100)|\?+")
_LEAST_AGREEMENT = 0.1  # Below this kappa, the classes themselves seem to fall at random.
_RARE_END = 1 / 4  # The share of the usual kappa that even a rarely used end of a scale reaches.


def may_decline(name: str) -> bool:
    """Return whether the name is a usual phrase or code for no answer."""
    return bool(_DECLINES.fullmatch(plain(name)) or _CODE.fullmatch(normalise(name)))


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
    classes = sorted(set(written).difference(*suspects.values()))
    settled = bool(reading.classes or reading.tree)
    answers = ballots() if suspects and ballots and not settled else None
    for key, spellings in sorted(suspects.items()):
        shown = "-1" if key == "-1" else repr(spellings[0])
        reason = "it is not among the classes"
        if not settled:
            is_class, reason = _judge(key, spellings, classes, answers, in_array)
            if is_class is None:
                raise InputError(
                    f"{source}: {shown} could be a class or no answer, and {reason}. Add "
                    f"--keep-class {shown} if it is a class, or --missing {shown} if it is no "
                    "answer. In Python, these are read_labels' `keep_class` and `missing`; or "
                    "list the classifier's `classes`, or write None for no answer."
                )
            if is_class:
                name = repr(spellings[0])
                notes.append(
                    f"{source}: {name} was read as a class, as {reason}. If it means no answer, "
                    f"add --missing {name} (in Python, write None)."
                )
                continue
        declined.update(spellings)
        notes.append(
            f"{source}: {shown} was read as no label, as {reason}. If it is a class, add "
            f"--keep-class {shown} (in Python, read_labels' `keep_class` or the classifier's "
            "`classes`)."
        )
    return declined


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
            return True, "each annotator gives one answer only, as rules do"
        # Rules abstain together on the rows of the classes that they do not know.
        if kappa.rows and _are_rules(ballots, others, ballots.votes_for([key])):
            return False, "most annotators give one class or this, as rules do"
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
            return is_candidate, f"it {'also' if is_candidate else 'never'} stands in sets"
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

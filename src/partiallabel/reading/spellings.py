"""One class that is written in several ways: `Cat`, `**cat**`, or `I think it is a cat.`

Case and spacing are merged unless the annotators tell the spellings apart, as with `Co` and `CO`.
The marks that a language model puts around its answer are removed. For words around an answer, no
list is used. A name that holds a class's name is that class if the other votes on its rows are for
it, and the annotators do not agree on where those words belong.
"""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable
from functools import cache

import numpy as np

from partiallabel.data.cells import NUMBER
from partiallabel.data.names import as_shown, normalise
from partiallabel.errors import InputError, listing
from partiallabel.reading.agreement import Ballots
from partiallabel.reading.answers import LEVEL, Answers, names_in
from partiallabel.reading.options import Reading
from partiallabel.support.limits import FEWEST_ALIKE

_WORD = re.compile(r"[^\W\d_]{3}")  # Shorter names are symbols, in which case often matters.

# No class name has the marks of `_MARKUP`, but one may have those of `_PUNCTUATION`.
_MARKUP = re.compile(r"(\*\*|`+|\")([^\W_][^*`\"]*)\1\.?|<(\w+)(?: [^<>]*)?>\s*([^<]+?)\s*</\3>")
_PUNCTUATION = re.compile(
    r"(\*+|_+|')([^\W_].*?)\1|[\u201c\u2018\[]([^][]+)[\u201d\u2019\]]|(.*[^\d.])\."
)
_LEAD_IN = re.compile(r"((?=[^:]*[^\W\d])[^:]+:)[*\s]*(.+)", re.S)
_LONGEST_MARKED = 200  # A longer text is no class name, and would make the patterns slow.

Wrapper = tuple[str, str]  # The text before a class's name, and after it.

# A token is a number, a word, a mark, or one letter of a script that does not space its words.
_UNSPACED = r"\u0e00-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_LETTER = rf"[^\W{_UNSPACED}]"
_TOKEN = re.compile(rf"(?<!{_LETTER})-?\d+(?:\.\d+)?(?!{_LETTER})|{_LETTER}+|\S")
_MANY_CLASSES = 3  # A word such as `very` goes with two classes, and a lead-in with any.
_LONGEST = 2000  # This many characters bound the time that a column of whole documents takes.
# A wrapper is a habit only if those who avoid it cast this share of the votes, and are no fringe.
_PLAIN_SHARE = 1 / 4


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
        notes.append(
            f"{source}: {listing(kept)} look alike, and are kept apart as different classes. If "
            "they are one class, spell them alike."
        )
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
                    "one, or --exact-names if they are two. In Python, pass `keep_class` or "
                    "`exact_names` to read_labels."
                )
            classes += [] if same or unsettled else [name]
            spelling[name] = _narrow([*same, *unsettled, name][0])
    return spelling


def bare(name: str) -> str:
    """Return the name without codes, quotation marks, emphasis, tags or a full stop around it."""
    name = as_shown(name) or name
    while len(name) < _LONGEST_MARKED and (
        marked := _MARKUP.fullmatch(name) or _PUNCTUATION.fullmatch(name)
    ):
        name = marked[marked.lastindex or 0]
    return name


def after_lead_in(name: str) -> tuple[str, str]:
    """Return the words up to a colon and the rest, or "" and the name if there is no colon."""
    parts = _LEAD_IN.fullmatch(name.replace("\uff1a", ":"))
    return (normalise(parts[1]), bare(parts[2])) if parts else ("", name)


def strip_markup(answers: Answers, reading: Reading, *, always: bool = False) -> Answers:
    """Read `**calm**` as `calm`, and `Calm.` too if `always` or if `calm` is an answer as well.

    `always` is for a model's replies. Those also lose a lead-in that every reply has, or that
    stands before an answer which the model gives elsewhere.
    """
    names = set() if reading.exact_names else names_in(answers.choices)
    name_keys = set(map(normalise, names))
    inner = {}
    for name in sorted(names - {*reading.missing, *answers.classes}):
        shown = as_shown(name) or name
        is_marked = always or _MARKUP.fullmatch(shown) or normalise(bare(name)) in name_keys
        if (held := bare(name) if is_marked else shown) != name and not reading.is_class(name):
            inner[name] = held
    if always:
        split = {name: after_lead_in(bare(name)) for name in names if not reading.is_class(name)}
        answered = {normalise(rest) for lead_in, rest in split.values() if not lead_in}
        usual = {lead_in for lead_in, rest in split.values() if normalise(rest) in answered}
        usual = (usual or {lead_in for lead_in, _ in split.values()}) - {""}
        if answered or len(usual) == 1:
            inner |= {name: rest for name, (lead_in, rest) in split.items() if lead_in in usual}
    if inner:
        stripped = {
            a: tuple((inner.get(n, n), negated) for n, negated in a) for a in set(answers.choices)
        }
        answers.choices = list(map(stripped.__getitem__, answers.choices))
        answers.note(f"the marks around {listing(inner)} were removed (--exact-names keeps them).")
    return answers


def tokens_of(name: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(normalise(name)))


def wrapped(names: Iterable[str], classes: Iterable[str]) -> dict[str, tuple[str, Wrapper]]:
    """Return, for each name that holds exactly one of `classes`, that class and its wrapper."""
    by_tokens: dict[tuple[str, ...], str] = {}
    lengths = defaultdict(set)
    for name in classes:
        if len(name) < _LONGEST and (key := tokens_of(name)):
            by_tokens.setdefault(key, name)
            lengths[key[0]].add(len(key))
    wrappings = {}
    for name in names:
        if len(name) >= _LONGEST or NUMBER.fullmatch(name):
            continue
        tokens = tokens_of(name)
        spans, reach = [], 0
        for start, token in enumerate(tokens):
            ends = (start + n for n in lengths.get(token, ()) if n < len(tokens))
            fitting = [e for e in ends if reach < e <= len(tokens) and tokens[start:e] in by_tokens]
            if fitting:
                spans.append((start, reach := max(fitting)))
        if len({tokens[start:end] for start, end in spans}) > 1:  # The `a` of a sentence is not A.
            spans = [(s, e) for s, e in spans if ":" in tokens[:s]] or spans
        if len({tokens[start:end] for start, end in spans}) == 1:
            start, end = spans[-1]
            around = (" ".join(tokens[:start]), " ".join(tokens[end:]))
            wrappings[name] = (by_tokens[tokens[start:end]], around)
    return wrappings


def _candidates(names: list[str], ballots: Callable[[], Ballots]) -> dict[Wrapper, dict[str, str]]:
    """Return, for each wrapper, the names that have it and the class that each would be."""
    inner = wrapped(names, names)
    # `It is not spam` stops at `not spam`, if the annotators tell that from `spam`.
    if between := {held for held, _ in inner.values() if held in inner}:
        votes = ballots()
        agreement = votes.usual_agreement(names)
        for name in sorted(between):
            if votes.agreement_on([name], [inner[name][0]]).like_a_class(agreement):
                del inner[name]
    for _ in range(2):  # `Answer: cat.` holds `Answer: cat`, and `The answer: cat.` holds that.
        for name in [name for name, (held, _) in inner.items() if held in inner]:
            held, (before, after) = inner[name]
            core, (opening, closing) = inner[held]
            inner[name] = core, (f"{before} {opening}".strip(), f"{closing} {after}".strip())
    groups: dict[Wrapper, dict[str, str]] = defaultdict(dict)
    split = {name: after_lead_in(name) for name in names if ":" in name or "\uff1a" in name}
    usual, lead_ins = {normalise(name): name for name in reversed(names)}, defaultdict(set)
    for lead_in, rest in split.values():
        lead_ins[normalise(rest)].add(lead_in)
    for name, (lead_in, rest) in split.items():
        is_held = name in inner and not (
            normalise(rest) in usual or len(lead_ins[normalise(rest)]) > 1
        )
        if lead_in and not is_held:
            groups[lead_in, ""][name] = usual.get(normalise(rest), rest)
            inner.pop(name, None)
    for wrapper, group in list(groups.items()):
        shared = [r for r in map(normalise, group.values()) if r in usual or len(lead_ins[r]) > 1]
        if 2 * len(shared) <= len(group):  # `Billing: late` and `Billing: refund` are a family.
            del groups[wrapper]
    for name, (held, wrapper) in inner.items():
        groups[wrapper][name] = held
    return groups


def without_lead_ins(
    names: list[str],
    declared: Collection[str],
    ballots: Callable[[], Ballots],
    reading: Reading,
    notes: list[str],
    source: object,
) -> dict[str, str]:
    """Return the class of each name that is a class with an annotator's words around it."""
    names = [name for name in names if LEVEL not in name and not reading.is_missing(name)]
    free = {name for name in names if name not in declared and not reading.is_class(name)}
    groups = {} if reading.exact_names else _candidates([*names, *reading.classes], ballots)
    groups = {w: kept for w, g in groups.items() if (kept := {n: g[n] for n in g if n in free})}
    meaning = _supported(groups, ballots(), reading, source) if groups else {}
    if meaning:
        notes.append(
            f"{source}: {listing(meaning, 3)} were read as {listing(meaning.values(), 3)}, without "
            "the words around the class (--exact-names keeps them apart)."
        )
    return meaning


def _supported(
    groups: dict[Wrapper, dict[str, str]], written: Ballots, reading: Reading, source: object
) -> dict[str, str]:
    """Return the class of each name in `groups` where the votes show that it wraps that class.

    Two kappas decide. `support` is how far the other votes on the same rows are for the wrapped
    class. `on_wrapper` is how far annotators agree on where the wrapper belongs: if they do, it is
    part of a class's name, and if it goes with the annotator, it is a habit of speech.
    """
    inner = {name: held for group in groups.values() for name, held in group.items()}
    unwrapped = written.renamed({n: normalise(inner.get(n, n)) for n in written.names})
    classes = [name for name in unwrapped.names if name]
    usual, fewest_classes = (
        unwrapped.usual_agreement(classes),
        max(2, min(_MANY_CLASSES, len(classes))),
    )
    voters, spellings = np.bincount(written.who), defaultdict(list)
    for name in written.names:
        spellings[normalise(inner.get(name, name))].append(name)
    plain_names = set(map(normalise, (*written.names, *reading.classes)))
    meaning: dict[str, str] = {}
    rare: dict[int, dict[str, str]] = defaultdict(dict)
    for (before, after), group in groups.items():
        votes, held = written.votes_for(group), set(map(normalise, group.values()))
        users, support = np.unique(written.who[votes]), unwrapped.agreement_with(votes)
        is_one_annotator = len(users) == 1 and np.count_nonzero(voters) > 1
        is_lead_in = before.endswith(":") and not after
        if not len(votes) or not (support.rows or is_lead_in):
            continue
        if is_one_annotator and not is_lead_in and len(votes) < FEWEST_ALIKE:
            rare[users[0]] |= group
            continue
        rivals = [name for key in held for name in spellings[key] if name not in group]
        on_wrapper = written.agreement_on(group, rivals)
        by_annotator = is_one_annotator or on_wrapper.like_chance(usual)
        if is_lead_in and held.isdisjoint(plain_names):  # `food: good` and `service: good`.
            meaning |= group if by_annotator and support.low > 0 and len(held) > 1 else {}
        elif is_lead_in:
            if not held.isdisjoint(map(normalise, reading.keep_class)):
                meaning |= group
            elif by_annotator and (support.rows or len(held) > 1 or len(classes) == 1):
                meaning |= group if support.low > 0 or not support.high < usual / 2 else {}
            elif not on_wrapper.like_a_class(usual):
                name, class_ = next(iter(group.items()))
                raise _unsettled(name, class_, f"add --keep-class {class_!r}", source)
        elif support.low > 0 and len(held) >= fewest_classes:
            # Only annotators with votes enough to have used the wrapper count as avoiding it.
            others = np.delete(voters, users)
            plain_votes = others[others * len(votes) >= FEWEST_ALIKE * voters.sum()].sum()
            if is_one_annotator or (
                plain_votes >= _PLAIN_SHARE * voters.sum() and on_wrapper.like_chance(usual)
            ):
                meaning |= group
        elif is_one_annotator and support.like_a_class(usual):
            name, class_ = next(iter(group.items()))
            raise _unsettled(
                name, class_, "write it in the file as the other annotators do", source
            )
    for group in rare.values():  # A model may answer in a new sentence each time.
        if len(set(map(normalise, group.values()))) >= fewest_classes:
            meaning |= group if unwrapped.agreement_with(written.votes_for(group)).low > 0 else {}
    return meaning


def _unsettled(name: str, held: str, remedy: str, source: object) -> InputError:
    return InputError(
        f"{source}: {listing([name])} could be {listing([held])} or a class of its own, and the "
        f"votes do not show which. If they are one class, {remedy}. If they are two, add "
        "--exact-names."
    )

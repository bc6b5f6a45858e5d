"""From the answers in one file or several to `Labels`: groups, exclusions, repeats and votes."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import replace
from functools import cache
from itertools import accumulate, chain
from operator import mul
from typing import TypeVar

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.labels import Labels, TagAnswers, Votes, with_answers
from partiallabel.data.names import class_finder, normalise
from partiallabel.data.taxonomy import Taxonomy, lineage_names
from partiallabel.errors import InputError, listing
from partiallabel.reading.agreement import Ballots
from partiallabel.reading.answers import LEVEL, Answer, Answers, names_in
from partiallabel.reading.class_names import (
    abstentions,
    admitting,
    check_class_count,
    check_joined_names,
    check_unsplit_tags,
    doubts,
    in_order,
    listed_classes,
    means_no_tag,
    not_a_class,
    spelt_as,
)
from partiallabel.reading.ids import ROUNDED_ID, first_repeat, plain_digits
from partiallabel.reading.options import SPREADSHEET_ERROR, Reading
from partiallabel.reading.several_choices import one_of_these
from partiallabel.reading.spellings import spellings, without_lead_ins
from partiallabel.support import limits

Key = TypeVar("Key", bound=Hashable)
_RESUBMITTED = 0.02  # The share of their rows that one person may have answered twice.


def _numbered(values: Sequence[Key]) -> tuple[list[Key], np.ndarray]:
    """Return the distinct values in order of first appearance, and each value's place there."""
    place = defaultdict[Key, int](itertools.count().__next__)  # A new value gets the next number.
    places = np.fromiter(map(place.__getitem__, values), np.int32, len(values))
    return list(place), places


def _firsts(*keys: np.ndarray) -> np.ndarray:
    """Return, for each entry, the position of the first entry with the same keys."""
    first = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        combined = first * (int(key.max(initial=0)) + 1) + key
        _, index, inverse = np.unique(combined, return_index=True, return_inverse=True)
        first = index[inverse]
    return first


def _is_code(name: str) -> bool:
    """Return whether the name mixes cases and digits as a machine's ids do, and no typed name."""
    usual = name in (name.lower(), name.upper(), name.title(), name.capitalize())
    return not usual and bool(re.fullmatch(r"[\w-]*\d[\w-]*[a-zA-Z][\w-]*|\w*[a-z][A-Z]\d+", name))


def _one_spelling(
    written: list[str], who: np.ndarray, rows: np.ndarray, notes: list[str]
) -> list[str]:
    """Return the most frequent spelling of each of the `written` names, which `who` indexes.

    One person answers a row once, so spellings that keep meeting on a row are different people.
    """
    uses = Counter[str]()
    for name, count in zip(written, np.bincount(who).tolist(), strict=True):
        uses[name] += count
    names, first = [name for name, _ in uses.most_common()], dict[str, str]()
    codes = {normalise(name) for name in names if _is_code(name)}
    typed = (name for name in names if normalise(name) not in codes)
    alike = {n: usual for n in typed if (usual := first.setdefault(normalise(n), n)) != n}
    answered: dict[str, set[int]] = {name: set() for pair in alike.items() for name in pair}
    is_alike = np.array([name in answered for name in written], bool)[who]
    for index, row in zip(who[is_alike].tolist(), rows[is_alike].tolist(), strict=True):
        answered[written[index]].add(row)
    merged = {
        name: usual
        for name, usual in alike.items()
        if len(answered[name] & answered[usual]) <= _RESUBMITTED * len(answered[name])
    }
    if merged:
        notes.append(
            f"merged the annotators {listing(merged)} into {listing(merged.values())}, as the "
            "names differ only in case or spacing and answer different rows (--exact-names keeps "
            "them apart)."
        )
    return [merged.get(name, name) for name in written]


def _with_exclusions(
    answers: list[Answer], declared: list[str], reading: Reading, notes: list[str]
) -> list[Answer]:
    """Read each vote `!cat` as any class but `cat`, if `cat` is a class, and else as a name.

    Where `cat` and `!cat` are the only names, `!cat` is the name of the second class.
    """
    terms = {term for answer in answers for term in answer}
    marked = {name: name[1:].strip() for name, negated in terms if negated is None}
    if not marked:
        return answers
    names = {*declared, *reading.classes, *(name for name, _ in terms if name not in marked)}
    classes = {normalise(name) for name in names if not reading.is_missing(name)}
    has_others = len(classes) > 1 or reading.tree
    excluded = {
        name: rest
        for name, rest in sorted(marked.items())
        if has_others and name not in declared and not reading.exact_names
        if normalise(rest) in classes or reading.is_class(rest)
    }
    if excluded:
        notes.append(
            f"the votes {listing(excluded, 3)} were read as any class but the one that they name. "
            "If such a vote is the name of a class, give that name to --keep-class."
        )
    return [
        tuple(
            (excluded.get(name, name), name in excluded) if negated is None else (name, negated)
            for name, negated in answer
        )
        for answer in answers
    ]


class _Entries:
    """The answers of all files as parallel arrays, with an entry per answer.

    `row`, `answer` and `who` are positions in the distinct `ids`, `answers` and `people`. `file`
    and `sheet_row` say where the answer was written, and `count` how many votes it stands for.
    """

    def __init__(self, files: Sequence[Answers], reading: Reading, notes: list[str]) -> None:
        self.files = files
        lengths = [len(file.rows) for file in files]
        self.file = np.repeat(np.arange(len(files)), lengths)
        self.sheet_row = np.array([x for file in files for x in file.rows], np.int64)
        self.ids, places = _numbered([x for file in files for x in file.ids])
        starts = np.cumsum([0, *(len(file.ids) for file in files)])
        self.row = places[starts[self.file] + self.sheet_row]
        answers, self.answer = _numbered([x for file in files for x in file.choices])
        self.declared = [name for file in files for name in file.classes]
        self.answers = _with_exclusions(answers, self.declared, reading, notes)
        written, who = _numbered([*chain(*(file.who or [""] * len(file.rows) for file in files))])
        names = plain_digits(written)
        names = names if reading.exact_names else _one_spelling(names, who, self.row, notes)
        self.people, person = _numbered(names)
        self.who = person[who]
        self.count = np.concatenate([f.counts or np.ones(len(f.rows)) for f in files])

    def ballots(self) -> Ballots:
        """Return the answers for tests of agreement, in which a repeated answer counts once."""
        named = np.array(list(map(bool, self.people)), bool)[self.who]
        who = np.where(named, self.who, len(self.people) + self.file)
        are_votes = np.array([file.are_votes for file in self.files])[self.file]
        first = _firsts(self.row, who, self.answer) == np.arange(len(who))
        counted = first | (are_votes & ~named)
        allowed = [tuple(name for name, negated in a if not negated) for a in self.answers]
        names, place = _numbered([names[0] if len(names) == 1 else "" for names in allowed])
        sizes = np.array(list(map(len, allowed)), int)
        votes, sets = counted & (sizes[self.answer] == 1), Counter[tuple[str, ...]]()
        for index, count in enumerate(np.bincount(self.answer[counted]).tolist()):
            if sizes[index] > 1:
                sets[allowed[index]] += count
        name = place[self.answer[votes]]
        return Ballots(names, self.row[votes], who[votes], name, self.count[votes], sets)

    def where(self, entry: int) -> str:
        return self.files[self.file[entry]].sheet.where(self.sheet_row[entry])

    def first_use(self, answer: int) -> str:
        """Return the file and row where one of the distinct answers first occurs."""
        return self.where(int(np.argmax(self.answer == answer)))


def _check_rounding(file: Answers) -> None:
    """Stop if a spreadsheet has rounded long ids, so that different ones became equal."""
    rounded = [id_ for id_ in file.ids if "E+" in id_ and ROUNDED_ID.fullmatch(id_)]
    if repeat := first_repeat(rounded):
        id_ = rounded[repeat[0]]
        raise InputError(
            f"{file.sheet.where(file.ids.index(id_))}: a spreadsheet has rounded the id to "
            f"{id_!r}, so its rows may be about different examples. Use the file as it was "
            "exported, or choose another column with --id-column."
        )


def _without_no_tag(entries: _Entries, reading: Reading, notes: list[str]) -> set[str]:
    """Empty the answers such as `none`, unless that stands beside a tag too. Return the names."""
    names = {name for name in names_in(entries.answers) if means_no_tag(name, reading)}
    names -= names_in(answer for answer in entries.answers if len(answer) > 1)
    if names:
        entries.answers = [() if a and a[0][0] in names else a for a in entries.answers]
        notes.append(
            f"{listing(sorted(names))} was read as no tag. If it is the name of a tag, give that "
            "name to --keep-class."
        )
    return names


def build_labels(files: Sequence[Answers], reading: Reading) -> tuple[Labels, list[str]]:
    """Return labels with a row per id, in order of first appearance, and notes on the reading.

    Each written name gets its class or group, each distinct answer becomes a set of classes, and
    repeats are dropped. A row's candidates are the union of its sets. As a vote, a set of s classes
    gives each of them the weight 1/s.
    """
    notes: list[str] = []
    entries = _Entries(files, reading, notes)
    for file in files:
        _check_rounding(file)
    source = ", ".join(str(file.sheet.path) for file in files)
    uses = np.bincount(entries.answer, minlength=len(entries.answers)).tolist()
    written = Counter(entries.declared)
    for answer, count in zip(entries.answers, uses, strict=True):
        for name, _ in answer:
            written[name] += count
    if reading.tags:
        asked = (answer for file in files for answer in set(file.asked))
        written.update(dict.fromkeys(names_in(asked), 0))
        for name in _without_no_tag(entries, reading, notes):
            del written[name]
    check_class_count(len(written), source)
    name_notes: list[str] = []  # These notes name the source already.
    meaning, reading = _meanings(entries, written, reading, name_notes, source)
    reading = admitting(reading, meaning.values())
    if classes := listed_classes(reading):
        meaning = dict(zip(meaning, spelt_as(meaning.values(), classes, reading), strict=True))
    else:
        classes = in_order(reading.tree.leaves if reading.tree else set(meaning.values()))
        check_joined_names(classes, reading, source)
        if reading.tags and not entries.declared and all(len(a) < 2 for a in entries.answers):
            check_unsplit_tags(classes, reading, source)
        notes += doubts(classes, reading)
    check_class_count(len(classes), source, tags=reading.tags)
    class_sets = _class_sets(entries, uses, meaning, classes, reading, source)
    if reading.tags:
        labels = _tag_labels(entries, class_sets, meaning, classes, notes)
    else:
        notes += [] if reading.one_class else one_of_these(files)
        candidates, votes = _tally(entries, class_sets, len(classes), notes)
        labels = Labels(entries.ids, classes, candidates, votes, taxonomy=reading.tree)
    return labels, [*name_notes, *(f"{source}: {note}" for note in notes)]


def _members(sets: Sequence[Collection[int]], class_count: int) -> csr_array:
    """Return sets of class indices as the rows of a sparse boolean matrix."""
    indices = np.fromiter(chain.from_iterable(sets), np.int32)
    bounds = np.cumsum([0, *map(len, sets)])
    return csr_array((np.ones(len(indices), bool), indices, bounds), (len(sets), class_count))


def _tag_labels(
    entries: _Entries,
    tag_sets: list[tuple[int, ...]],
    meaning: dict[str, str],
    tags: tuple[str, ...],
    notes: list[str],
) -> Labels:
    """Return labels of tags, from the tags that each distinct answer gives.

    All that one person, or one file of candidates, says about a row is joined into one answer. So a
    file may have a row for each tag. An answer that only declines, such as `skip`, is left out.
    """
    declines = np.array([bool(a) and not s for a, s in zip(entries.answers, tag_sets, strict=True)])
    kept = np.flatnonzero(~declines[entries.answer])
    names, who = _annotators(entries)
    is_vote = np.array([file.are_votes for file in entries.files])[entries.file]
    is_anonymous = is_vote & np.array([not name for name in entries.people])[entries.who]
    keys = entries.row, who, np.where(is_anonymous, np.arange(len(who)), 0)
    first = _firsts(*(key[kept] for key in keys))
    leaders, answer = np.unique(first, return_inverse=True)
    shape, leaders = (len(leaders), len(who)), kept[leaders]
    joining = csr_array((np.ones(len(kept), bool), (answer, kept)), shape)
    ticked = joining @ _members(tag_sets, len(tags))[entries.answer]
    ticked.sort_indices()
    unasked = csr_array(ticked.shape, dtype=bool)
    if any(file.asked for file in entries.files):
        asked: list[Answer | None] = []  # None stands for all the tags.
        for file in entries.files:
            asked += file.asked or [None] * len(file.rows)
        questions, question = _numbered(asked)
        column = {name: index for index, name in enumerate(tags)}
        sets = [
            range(len(tags)) if q is None else [column[meaning[n]] for n, _ in q if n in meaning]
            for q in questions
        ]
        unasked = csr_array(~(joining @ _members(sets, len(tags))[question] + ticked).toarray())
    elif joined := len(kept) - len(leaders):
        notes.append(
            f"{joined:,} rows were joined to an earlier row with the same id, so that their tags "
            "form one answer."
        )
    answers = TagAnswers(entries.row[leaders], who[leaders], ticked, unasked)
    answers = answers.select(np.diff(unasked.indptr) < max(len(tags), 1))
    answers = answers.select(np.argsort(answers.row, kind="stable"))
    has_votes = is_vote.any() or (np.diff(answers.row) == 0).any()
    nothing = np.empty(0, np.int32)
    votes = Votes(nothing, nothing, nothing, nothing, names) if has_votes else None
    answers = answers if has_votes else replace(answers, annotator=answers.row * 0)
    return with_answers(Labels(entries.ids, tags, ticked, votes), answers)


def _tally(
    entries: _Entries, class_sets: list[tuple[int, ...]], class_count: int, notes: list[str]
) -> tuple[csr_array, Votes | None]:
    """Return the candidates and any votes, from the set of classes of each distinct answer."""
    sets, set_of_answer = _numbered(class_sets)
    sizes, chosen = np.array(list(map(len, sets)), np.int64), set_of_answer[entries.answer]
    kept = _without_repeats(entries, chosen, sizes[chosen] > 0, notes)
    # There is a cell for each class of each entry that is kept.
    cells = _members(sets, class_count)[chosen[kept]].tocoo()
    entry, label = kept[cells.row], cells.col.astype(np.int32)
    row = entries.row[entry]
    candidates = csr_array((np.ones(len(row), bool), (row, label)), (len(entries.ids), class_count))
    if not any(file.are_votes for file in entries.files):
        answered = entries.row[kept[sizes[chosen[kept]] > 0]]
        if not (shared := int((np.bincount(answered) > 1).sum())):
            return candidates, None
        notes.append(f"{shared:,} ids are in several files, so each file counts as an annotator.")
    names, who = _annotators(entries)
    weight, order = entries.count[entry] / sizes[chosen[entry]], np.argsort(row, kind="stable")
    return candidates, Votes(row[order], label[order], weight[order], who[entry][order], names)


def _meanings(
    entries: _Entries, written: Counter[str], reading: Reading, notes: list[str], source: str
) -> tuple[dict[str, str], Reading]:
    """Return the class or group of each written name, leaving out those that are no answer.

    The `Reading` that is returned has a taxonomy if the answers were paths in a tree.
    """
    ballots = cache(entries.ballots)

    def renamed(meaning: dict[str, str]) -> Callable[[], Ballots]:
        return cache(lambda: ballots().renamed(meaning))

    errors = list(filter(SPREADSHEET_ERROR.fullmatch, written))
    if errors := [n for n in errors if not (reading.is_class(n) or reading.is_missing(n))]:
        count = sum(written[name] for name in errors)
        notes.append(
            f"{source}: {count:,} spreadsheet errors ({listing(errors)}) were read as no answer."
        )
    declared = set(entries.declared)
    names = [name for name in written if name not in errors]
    inner = without_lead_ins(names, declared, ballots, reading, notes, source)
    inner = {name: inner.get(name, name) for name in names}
    last = {name: path.rpartition(LEVEL)[2] for name, path in inner.items()}
    declined = abstentions(
        set(last.values()), reading, notes, source, renamed(last), in_array=False
    )
    paths = _summed(written, inner)
    short, reading = _without_levels(paths, declined, reading, notes, source)
    short = {name: short[path] for name, path in inner.items() if short[path] not in declined}
    spelling = spellings(_summed(written, short), declared, renamed(short), reading, notes, source)
    return {name: spelling[class_] for name, class_ in short.items()}, reading


def _summed(counts: Counter[str], meaning: dict[str, str]) -> Counter[str]:
    """Return the counts, added up by the names' meanings."""
    totals: Counter[str] = Counter()
    for name, meant in meaning.items():
        totals[meant] += counts[name]
    return totals


def _without_levels(
    written: Counter[str], declined: set[str], reading: Reading, notes: list[str], source: str
) -> tuple[dict[str, str], Reading]:
    """Return the class or group that each path in a tree names. Other names stay as they are."""
    short = {name: name for name in written}
    if not any(LEVEL in name for name in short):
        return short, reading
    short = {name: name.rpartition(LEVEL)[2] for name in short}
    # An annotator who is not sure of the species has still named the genus.
    paths = {n: tuple(p for p in n.split(LEVEL) if p not in declined) for n in short}
    lineages = {n: path for n, path in paths.items() if path}
    short |= {name: lineage[-1] for name, lineage in lineages.items()}
    if reading.tree:
        find = class_finder(reading.tree.names)
        whole = {name: " > ".join(lineage) for name, lineage in lineages.items()}
        return short | {name: path for name, path in whole.items() if find(path) >= 0}, reading
    if not reading.exact_names:  # Two spellings of a group must not make two branches.
        spelling: dict[str, str] = {}
        for name in sorted(lineages, key=lambda name: -written[name]):
            lineages[name] = tuple(spelling.setdefault(normalise(p), p) for p in lineages[name])
    names = lineage_names(lineages.values())
    short |= {name: names[lineage] for name, lineage in lineages.items()}
    if not reading.tags and {node[:-1] for node in names} & set(lineages.values()):
        notes.append(
            f"{source}: some answers name only a group. Each was read as any one of the classes in "
            "that group."
        )
        reading = replace(reading, tree=Taxonomy.from_lineages(lineages.values()))
    return short, reading


def _class_sets(
    entries: _Entries,
    uses: list[int],
    meaning: dict[str, str],
    classes: tuple[str, ...],
    reading: Reading,
    source: str,
) -> list[tuple[int, ...]]:
    """Return the indices of the classes that each distinct answer allows."""
    taxonomy, column = reading.tree, {name: index for index, name in enumerate(classes)}
    everything = set(column.values())

    def members(index: int) -> tuple[set[int], set[int]]:
        """Return the classes that the answer allows, and those that it then takes away."""
        wanted: set[int] = set()
        excluded: set[int] = set()
        for written, negated in entries.answers[index]:
            if (name := meaning.get(written)) is None:
                continue
            if negated and reading.tags:
                raise InputError(
                    f"{entries.first_use(index)}: '!{written}' has no meaning with --tags. List "
                    f"the tags that are present, or add --keep-class '!{written}' if that is the "
                    "name of a tag."
                )
            leaves = {name}
            if name not in column and taxonomy and name in taxonomy.depth:
                leaves = taxonomy.below(name)
            if column.keys().isdisjoint(leaves):
                raise InputError(f"{entries.first_use(index)}: {not_a_class(name, reading)}")
            (excluded if negated else wanted).update(column[n] for n in leaves if n in column)
        if excluded and (wanted <= excluded if wanted else len(excluded) == len(classes)):
            raise InputError(
                f"{entries.first_use(index)}: this answer excludes every class. Remove one of its "
                "'!' names, or name the other classes with --classes or in a --taxonomy file."
            )
        return (wanted or everything) if excluded else wanted, excluded

    # The candidates are counted before they are listed, as a short cell can stand for every class.
    if sum(uses) * len(classes) > limits.CANDIDATES:
        sizes = (len(a) - len(a & b) for a, b in map(members, range(len(uses))))
        if any(total > limits.CANDIDATES for total in accumulate(map(mul, uses, sizes))):
            raise InputError(
                f"{source}: more than the limit of {limits.CANDIDATES:,} candidates in all. "
                "Use fewer rows or classes."
            )
    return [tuple(sorted(set.difference(*members(index)))) for index in range(len(uses))]


def _without_repeats(
    entries: _Entries, chosen: np.ndarray, filled: np.ndarray, notes: list[str]
) -> np.ndarray:
    """Return the positions of the entries that count, which leaves out a repeated answer.

    `chosen` numbers each entry's set of classes, and `filled` is whether that set has any.
    """
    first = np.arange(len(chosen))
    named = np.array([bool(name) for name in entries.people], bool)[entries.who]
    are_sets = np.array([not file.are_votes for file in entries.files])[entries.file] & ~named
    for mask, keys in (
        (named, (entries.row, entries.who, chosen)),
        (are_sets, (entries.row, entries.file)),
    ):
        places = np.flatnonzero(mask)
        first[places] = places[_firsts(*(key[places] for key in keys))]
    for entry in np.flatnonzero(chosen[first] != chosen)[:1]:
        sheet, id_ = entries.files[entries.file[entry]].sheet, entries.ids[entries.row[entry]]
        raise InputError(
            f"{entries.where(entry)}: id {id_!r} has other candidates in row "
            f"{sheet.lines[entries.sheet_row[first[entry]]]}. Keep one of the rows, or use "
            "--layout votes if each row is a vote."
        )
    is_first = first == np.arange(len(first))
    if repeated := int((filled & ~is_first).sum()):
        notes.append(f"{repeated:,} repeated answers were counted once.")
    return np.flatnonzero(is_first)


def _annotators(entries: _Entries) -> tuple[tuple[str, ...], np.ndarray]:
    """Return the annotators' names, and each entry's annotator.

    Among several files, one that names nobody is an annotator itself.
    """
    people, who = list(entries.people), entries.who.copy()
    if len(entries.files) > 1 and (
        any(people) or not all(file.are_votes for file in entries.files)
    ):
        for index, file in enumerate(entries.files):
            if not any(file.who):
                who[entries.file == index] = len(people)
                people.append(str(file.sheet.path))
    names = sorted({people[index] for index in np.flatnonzero(np.bincount(who))})
    number = {name: index for index, name in enumerate(names)}
    order = np.array([number.get(name, 0) for name in people], np.int32)
    return tuple(names) if any(names) else (), order[who]

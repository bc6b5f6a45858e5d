"""A person's decisions: one class, a new class, a set, none of the classes, or a skip."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.cells import parse_literal
from partiallabel.data.decisions import excluded
from partiallabel.data.labels import Labels, Rows
from partiallabel.data.names import class_finder, normalise
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.errors import InputError, counted, listing
from partiallabel.reading.abstentions import abstentions
from partiallabel.reading.alignment import (
    UNLESS_CONFIRMED,
    better_rows,
    check_run_rows,
    is_confirmed,
)
from partiallabel.reading.class_names import check_class_count
from partiallabel.reading.decision_files import NONE_OF_THESE, restoring_zeros
from partiallabel.reading.journal import Journal, journal_of
from partiallabel.reading.markup import bare
from partiallabel.reading.options import Reading
from partiallabel.reading.renaming import look_alike, other_names

_MOST_DISPUTES = 20  # That a message lists.


def is_none_of_these(text: str) -> bool:
    """Brackets tell it from a class of that name."""
    return normalise(text).strip("()") == NONE_OF_THESE


def is_comment(id_: str, label: str) -> bool:
    """Whether a row with an unknown id is no decision at all. An id such as #12 may be a slip."""
    return id_.startswith("# ") or not label


class Vocabulary:
    """What a label's text stands for. `new` has the names that it met and the labels lack."""

    def __init__(self, labels: Labels, missing: Sequence[str] = ()) -> None:
        self._classes, self._taxonomy = labels.classes, labels.taxonomy
        self._names = [*labels.classes, *(labels.taxonomy.children if labels.taxonomy else ())]
        self._find, self._padded = class_finder(self._names), restoring_zeros(self._names)
        self._reading = Reading(missing=tuple(missing), classes=labels.classes)
        self.new: dict[str, str] = {}

    def _known(self, text: str) -> list[str]:
        if (index := self._find(self._padded(text.strip()))) < len(self._classes):
            return [self._classes[index]] if index >= 0 else []
        assert self._taxonomy
        return sorted(self._taxonomy.below(self._names[index]) & set(self._classes))

    def _declines(self, text: str) -> bool:
        return not text or bool(abstentions([text], self._reading, [], ""))

    def classes(self, text: str) -> list[str] | None:
        """None for a skip, and empty for "none of these". Sets are written as candidates are."""
        if known := self._known(text) or self._known(bare(text)):
            return known
        if is_none_of_these(text):
            return []
        if text.startswith("!") and (others := self._known(text[1:])):
            return [name for name in self._classes if name not in others]
        parts = parse_literal(text)
        if not isinstance(parts, list):
            splits = (text.split(mark) for mark in ";,")
            parts = next((s for s in splits if all(map(self._known, s))), text.split("|"))
        names: list[str] = []
        for part in (str(part).strip() for part in parts):
            if (known := self._known(part)) or self._declines(part):
                names += known
            else:
                names.append(self.new.setdefault(normalise(part), part))
        return list(dict.fromkeys(names)) or None


def with_classes(labels: Labels, names: Iterable[str]) -> Labels:
    """With more classes, after the others and in no group."""
    old, classes, taxonomy = labels.candidates, (*labels.classes, *names), labels.taxonomy
    if taxonomy and (roots := [name for name in classes if name not in taxonomy.depth]):
        taxonomy = Taxonomy([*taxonomy.edges, *(("", name) for name in roots)])
    wider = csr_array((old.data, old.indices, old.indptr), (len(labels), len(classes)))
    return replace(labels, classes=classes, candidates=wider, taxonomy=taxonomy)


def with_allowed(labels: Labels, allowed: dict[str, list[str]]) -> Labels:
    """A row that is of no class loses its candidates and votes, so it judges no annotator."""
    decisions = replace(labels.decisions, allowed={**labels.decisions.allowed, **allowed})
    labels = replace(labels, decisions=decisions)
    if not (gone := excluded(labels)).any():
        return labels
    blanked = labels.take(np.where(gone, -1, np.arange(len(labels))), labels.ids)
    return replace(blanked, corrections=labels.corrections)


def with_decisions(
    labels: Labels, rows: Rows, notes: list[str], missing: Sequence[str] = ()
) -> Labels:
    """Attach decisions about rows of the labels that have none yet, with their notes."""
    vocabulary, position = Vocabulary(labels, missing), {i: n for n, i in enumerate(labels.ids)}
    texts = {id_: cells["label"] for id_, cells in rows.items() if "label" in cells}
    meaning = {text: vocabulary.classes(text) for text in dict.fromkeys(texts.values())}
    check_class_count(len(labels.classes) + len(vocabulary.new), "With the corrections")
    for name in vocabulary.new.values():
        uses = counted(sum(name in (meaning[text] or ()) for text in texts.values()), "row", "rows")
        like = look_alike(name, labels.classes)
        notes.append(
            f"The corrections add the class {listing([name])}, for {uses}."
            + (f" If {listing([like])} was meant, correct them." if like else "")
        )
    labels = with_classes(labels, sorted(vocabulary.new.values()))
    column, given = {name: index for index, name in enumerate(labels.classes)}, labels.corrections
    corrections = np.full(len(labels), -1) if given is None else given.copy()
    earlier, allowed = labels.decisions.reviewed, dict[str, list[str]]()
    reviewed = {id_: {**earlier.get(id_, {}), **cells} for id_, cells in rows.items()}
    for id_, text in texts.items():
        if (names := meaning[text]) is None:
            reviewed[id_]["label"] = ""
        elif len(names) == 1:
            corrections[position[id_]] = column[names[0]]
            del reviewed[id_]["label"]
        elif id_ not in labels.decisions.allowed:  # An audit may have excluded it.
            allowed[id_] = names
    reviewed = {id_: cells for id_, cells in {**earlier, **reviewed}.items() if cells}  # type: ignore[misc]
    decisions = replace(labels.decisions, reviewed=reviewed)
    return with_allowed(replace(labels, corrections=corrections, decisions=decisions), allowed)


def _check_agreement(labels: Labels, rows: Rows, source: Path, missing: Sequence[str]) -> None:
    """Stop if the decisions use other class names than the labels, or are about other rows."""
    vocabulary, place = Vocabulary(labels, missing), {i: n for n, i in enumerate(labels.ids)}
    texts = {i: cells.get("label", "") for i, cells in rows.items() if not is_confirmed(cells)}
    meaning = {text: vocabulary.classes(text) or [] for text in dict.fromkeys(texts.values())}
    exact = {place[i]: meaning[text][0] for i, text in texts.items() if len(meaning[text]) == 1}
    decided, names = np.array(list(exact), int), list(exact.values())
    # The review's page lists the classes, so a name that was added there is meant.
    if not journal_of(source).exists() and (
        problem := other_names(labels, decided, names, picked=True)
    ):
        raise InputError(f"{source} seems to use other class names. {problem} {UNLESS_CONFIRMED}")
    classes = np.array([*map(class_finder(labels.classes), names)], int)
    if problem := better_rows(labels, decided[classes >= 0], classes[classes >= 0], picked=True):
        raise InputError(
            f"{source}: the corrections seem to be about other rows. {problem} Correct the ids. "
            + UNLESS_CONFIRMED
        )


def _decisions_in(journal: Journal, labels: Labels, missing: Sequence[str]) -> Rows:
    """The checked rows of one file, without its comments."""
    path, ids, vocabulary = journal.path, set(labels.ids), Vocabulary(labels, missing)
    if not journal_of(path).exists():
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path of the corrections.")
        if not path.stat().st_size:
            raise InputError(f"{path} is empty. Restore it from a copy, or leave it out.")
    rows = journal.rows()
    for id_, cells in rows.items():
        if id_ not in ids and not is_comment(id_, cells.get("label", "")):
            raise InputError(f"{journal.where(id_)}: id {id_!r} is not in the data. Correct it.")
    if last := rows.get(journal.unended or "", {}).get("label", "").rpartition("|")[2]:
        whole = [name for name in (*labels.classes, NONE_OF_THESE) if name.startswith(last)]
        if whole and vocabulary.classes(last) == [last] and last not in labels.classes:
            raise InputError(
                f"{path} seems to be cut short: it ends in {last!r}, which begins {whole[0]!r}. "
                "Restore it from a copy. If it is whole, end it with a line break."
            )
    rows = {id_: cells for id_, cells in rows.items() if id_ in ids}
    check_run_rows(path, labels)
    _check_agreement(labels, rows, path, missing)
    return rows


def with_corrections(
    labels: Labels, paths: Sequence[Path], notes: list[str], missing: Sequence[str] = ()
) -> Labels:
    """Attach the decisions in `id,label` files. Those on one row must agree.

    A skip agrees with any decision, and a set with a part of it. The narrower one counts.
    """
    if not paths:
        return labels
    vocabulary, rows = Vocabulary(labels, missing), dict[str, dict[str, str]]()
    decided_in, disputes = dict[str, Path](), []
    for path in paths:
        journal = Journal(path, labels.ids)
        for id_, cells in _decisions_in(journal, labels, missing).items():
            merged, text = {**rows.get(id_, {}), **cells}, cells.get("label", "")
            if id_ in decided_in:
                before = rows[id_]["label"]
                old, new = (vocabulary.classes(each) for each in (before, text))
                if new is None or old == new or (old and set(old) <= set(new)):
                    merged["label"] = before
                elif not (new and set(new) <= set(old or ())):
                    disputes.append(
                        f"{id_!r} is {before!r} in {decided_in[id_]} and {text!r} in {path}"
                    )
            elif vocabulary.classes(text) is not None:
                decided_in[id_] = path
            rows[id_] = merged
        notes += journal.notes
    if disputes:
        raise InputError(
            f"The corrections disagree on {counted(len(disputes), 'row', 'rows')}: "
            f"{'; '.join(disputes[:_MOST_DISPUTES])}. Make the files agree, or empty the label in "
            "one. A later round's corrections.csv holds the earlier rounds, so give only that."
        )
    return with_decisions(labels, rows, notes, missing)

"""A person's decisions: one class, a new class, a set, none of the classes, tags, or a skip."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.cells import parse_literal
from partiallabel.data.decisions import excluded
from partiallabel.data.labels import Labels, Rows
from partiallabel.data.names import class_finder, normalise
from partiallabel.data.tallies import undecided
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.errors import InputError, counted, listing
from partiallabel.reading.alignment import (
    check_answers,
    check_run_rows,
    check_tags,
    is_confirmed,
    look_alike,
)
from partiallabel.reading.class_names import abstentions, check_class_count, means_no_tag
from partiallabel.reading.journal import (
    NONE_OF_THESE,
    SKIPPED,
    UNDECIDED,
    Journal,
    journal_of,
    restoring_zeros,
    skip_label,
)
from partiallabel.reading.opinions import decision_of, notes_of
from partiallabel.reading.options import Reading
from partiallabel.reading.spellings import bare

_MOST_DISPUTES = 20  # A message lists this many rows on which files disagree.


def is_none_of_these(text: str) -> bool:
    """Return whether the text is "none of these". Brackets tell that from a class so named."""
    return normalise(text).strip("()") == NONE_OF_THESE


def is_comment(id_: str, label: str, skip: str = "") -> bool:
    """Return whether a row with an unknown id is a comment. An id such as #12 may be a slip."""
    return id_.startswith("# ") or label in (skip, UNDECIDED)


class Vocabulary:
    """A parser of decisions, which collects in `new` the class names that the labels lack."""

    def __init__(self, labels: Labels, missing: Sequence[str] = ()) -> None:
        self._classes, self._taxonomy = labels.classes, labels.taxonomy
        self._names = [*labels.classes, *(labels.taxonomy.children if labels.taxonomy else ())]
        self._find, self._padded = class_finder(self._names), restoring_zeros(self._names)
        self._reading = Reading(missing=tuple(missing), classes=labels.classes)
        self._are_tags = labels.are_tags
        self.new: dict[str, str] = {}

    def _existing(self, text: str) -> list[str]:
        """Return the classes that an existing class or group stands for, or [] for other text."""
        if (index := self._find(self._padded(text.strip()))) < len(self._classes):
            return [self._classes[index]] if index >= 0 else []
        assert self._taxonomy
        return sorted(self._taxonomy.below(self._names[index]) & set(self._classes))

    def classes(self, text: str) -> list[str] | None:
        """Return the classes that a decision allows: [] for "none of these", and None for a skip.

        A set is written as candidates are, such as `cat|dog` or `!cat`. With tags, the result is
        all the row's tags, and an empty text gives [].
        """
        if text in (SKIPPED, UNDECIDED):
            return None
        if self._are_tags and (text.strip() in ("", "[]") or means_no_tag(text, self._reading)):
            return []
        if existing := self._existing(text) or self._existing(bare(text)):
            return existing
        if is_none_of_these(text):
            return []
        if not self._are_tags and text.startswith("!") and (others := self._existing(text[1:])):
            return [name for name in self._classes if name not in others]
        parts = parse_literal(text)
        if not isinstance(parts, list):
            splits = (text.split(mark) for mark in ";,")
            parts = next((s for s in splits if all(map(self._existing, s))), text.split("|"))
        names: list[str] = []
        for part in (str(part).strip() for part in parts):
            if existing := self._existing(part):
                names += existing
            elif part and not abstentions([part], self._reading, [], ""):
                names.append(self.new.setdefault(normalise(part), part))
        return list(dict.fromkeys(names)) or None


def with_classes(labels: Labels, names: Iterable[str]) -> Labels:
    """Return the labels with more classes, which come after the others and are in no group."""
    classes, taxonomy = (*labels.classes, *names), labels.taxonomy
    if taxonomy and (roots := [name for name in classes if name not in taxonomy.depth]):
        taxonomy = Taxonomy([*taxonomy.edges, *(("", name) for name in roots)])

    def wider(old: csr_array) -> csr_array:
        return csr_array((old.data, old.indices, old.indptr), (old.shape[0], len(classes)))

    if answers := labels.answers:
        answers = replace(answers, ticked=wider(answers.ticked), unasked=wider(answers.unasked))
        labels = replace(labels, answers=answers)
        if (old := labels.corrections) is not None:  # An earlier decision lacks the new tags.
            added = np.minimum(old[:, :1], 0).repeat(len(classes) - len(labels.classes), axis=1)
            labels = replace(labels, corrections=np.hstack([old, added]))
    return replace(labels, classes=classes, candidates=wider(labels.candidates), taxonomy=taxonomy)


def with_allowed(labels: Labels, allowed: dict[str, list[str]]) -> Labels:
    """Record the sets of classes that rows were corrected to.

    A row that is of no class loses its candidates and votes, so that it judges no annotator.
    """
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
    check_class_count(
        len(labels.classes) + len(vocabulary.new), "With the corrections", tags=labels.are_tags
    )
    kind = "tag" if labels.are_tags else "class"
    for name in vocabulary.new.values():
        uses = counted(sum(name in (meaning[text] or ()) for text in texts.values()), "row", "rows")
        like = look_alike(name, labels.classes)
        notes.append(
            f"The corrections add the {kind} {listing([name])}, for {uses}."
            + (
                f" If {listing([like])} was meant, correct the spelling in the file."
                if like
                else ""
            )
        )
    labels = with_classes(labels, sorted(vocabulary.new.values()))
    column, previous = (
        {name: index for index, name in enumerate(labels.classes)},
        labels.corrections,
    )
    corrections = undecided(labels) if previous is None else previous.copy()
    earlier, allowed = labels.decisions.reviewed, dict[str, list[str]]()
    reviewed = {id_: {**earlier.get(id_, {}), **cells} for id_, cells in rows.items()}
    for id_, text in texts.items():
        if (names := meaning[text]) is None:
            reviewed[id_]["label"] = skip_label(labels)
        elif labels.are_tags:
            corrections[position[id_]] = [name in names for name in labels.classes]
            del reviewed[id_]["label"]
        elif len(names) == 1:
            corrections[position[id_]] = column[names[0]]
            del reviewed[id_]["label"]
        elif id_ not in labels.decisions.allowed:  # An audit may have excluded it.
            allowed[id_] = names
    reviewed = {id_: cells for id_, cells in {**earlier, **reviewed}.items() if cells}  # type: ignore[misc]
    decisions = replace(labels.decisions, reviewed=reviewed)
    return with_allowed(replace(labels, corrections=corrections, decisions=decisions), allowed)


def _decisions_in(journal: Journal, labels: Labels, missing: Sequence[str]) -> Rows:
    """Return the checked rows of one file, without its comments."""
    path, vocabulary = journal.path, Vocabulary(labels, missing)
    place = {id_: row for row, id_ in enumerate(labels.ids)}
    if not journal_of(path).exists():
        if not path.exists():
            raise InputError(f"{path} does not exist. Check the path of the corrections.")
        if not path.stat().st_size:
            raise InputError(f"{path} is empty. Restore it from a copy, or leave it out.")
    rows, skip = journal.rows(), skip_label(labels)
    for id_, cells in rows.items():
        if id_ not in place and not is_comment(id_, cells.get("label", UNDECIDED), skip):
            raise InputError(f"{journal.where(id_)}: id {id_!r} is not in the data. Correct it.")
    if last := rows.get(journal.unended or "", {}).get("label", "").rpartition("|")[2]:
        whole = [name for name in (*labels.classes, NONE_OF_THESE) if name.startswith(last)]
        if whole and vocabulary.classes(last) == [last] and last not in labels.classes:
            raise InputError(
                f"{path} seems to be cut short: it ends in {last!r}, which begins {whole[0]!r}. "
                "Restore it from a copy. If the file is complete, end it with a line break."
            )
    rows = {id_: cells for id_, cells in rows.items() if id_ in place}
    check_run_rows(path, labels)
    texts = {i: row.get("label", UNDECIDED) for i, row in rows.items() if not is_confirmed(row)}
    meaning = {text: vocabulary.classes(text) for text in dict.fromkeys(texts.values())}
    decided = {place[i]: names for i, text in texts.items() if (names := meaning[text]) is not None}
    if labels.are_tags:
        check_tags(labels, decided, path, picked=True)
    else:
        exact = {row: names[0] for row, names in decided.items() if len(names) == 1}
        check_answers(labels, exact, path, picked=True)
    return rows


def with_corrections(
    labels: Labels, paths: Sequence[Path], notes: list[str], missing: Sequence[str] = ()
) -> Labels:
    """Attach the decisions in `id,label` files. Those on one row must agree.

    A skip agrees with any decision, and a set of classes with a part of it. The narrower counts.
    """
    if not paths:
        return labels
    vocabulary, rows = Vocabulary(labels, missing), dict[str, dict[str, str]]()
    decided_in, disputes = dict[str, Path](), []
    for path in paths:
        journal = Journal(path, labels.ids)
        for id_, cells in _decisions_in(journal, labels, missing).items():
            earlier, text = rows.get(id_, {}), cells.get("label", UNDECIDED)
            decision = decision_of(cells) or decision_of(earlier)
            if id_ in decided_in:
                before = earlier["label"]
                old, new = vocabulary.classes(before) or [], vocabulary.classes(text)
                may_narrow = bool(old and new) and not labels.are_tags
                if new is None or {*old} == {*new} or (may_narrow and {*old} < {*new}):
                    decision = decision_of(earlier)
                elif not (may_narrow and {*new} < {*old}):
                    disputes.append(
                        f"{id_!r} is {before!r} in {decided_in[id_]} and {text!r} in {path}"
                    )
            elif vocabulary.classes(text) is not None:
                decided_in[id_] = path
            rows[id_] = decision | notes_of(earlier) | notes_of(cells)
        notes += journal.notes
    if disputes:
        raise InputError(
            f"The corrections disagree on {counted(len(disputes), 'row', 'rows')}: "
            f"{'; '.join(disputes[:_MOST_DISPUTES])}. Make the files agree, or remove the row from "
            "one. If they come from successive rounds of review, give only the latest "
            "corrections.csv, which includes the earlier rounds."
        )
    return with_decisions(labels, rows, notes, missing)

"""Reviews and audits of a run's rows: whose turn a row is, and which decisions to accept."""

import hashlib
import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from msgspec import Struct

from partiallabel.analysis.rows import is_excluded
from partiallabel.data.cells import set_cell
from partiallabel.data.images import is_image_name
from partiallabel.data.names import normalise
from partiallabel.errors import InputError, counted, listing
from partiallabel.inference.gold.measuring import ENOUGH_ROWS
from partiallabel.inference.resolution import Resolution
from partiallabel.reading.corrections import Vocabulary, is_comment
from partiallabel.reading.journal import NONE_OF_THESE, UNDECIDED, skip_label
from partiallabel.reading.opinions import (
    DECIDED_BY,
    OPINIONS,
    UNTICKED,
    Cells,
    Opinion,
    consensus,
    decision_of,
    is_disagreement,
    merged,
    now,
    opinions_of,
)
from partiallabel.review.leases import Leases
from partiallabel.review.repeating import Repetition
from partiallabel.review.rows import RunRows
from partiallabel.runs.decisions import decided, made_with
from partiallabel.runs.examples import RunExamples
from partiallabel.runs.folder import CORRECTIONS, GOLD
from partiallabel.runs.run import RunFolder


class Client(NamedTuple):
    """A person, and the tab of their browser. A program that wants no leases has no tab."""

    name: str
    tab: str = ""


class Decision(Struct):
    """A decision on one row.

    Attributes
    ----------
    label
        A label, a skip, or None to remove the row's decision.
    was
        The label that the page showed for the row, so that no decision is replaced unseen.
    unticked
        Whether the person turned `label` down, which leaves the row to be decided by itself.
    """

    id: str
    label: str | None
    was: str | None = None
    unticked: bool = False


class Review:
    """A pass through the most doubtful rows, whose decisions go to `corrections.csv`.

    The journal is the whole state, so people, tabs, processes and edits by hand all see the same
    decisions. With `second_opinion`, each row goes to two people, and neither sees the other's.

    Attributes
    ----------
    token
        A text that tells this review from another that a page may meet at the same address.
    earlier
        By id, the label of each row that the run was made with.
    queue
        The places of the rows to decide, in the order in which they come up.
    """

    file, is_blind = CORRECTIONS, False

    def __init__(
        self,
        run: RunFolder,
        resolution: Resolution,
        examples: RunExamples,
        *,
        second_opinion: bool = False,
    ) -> None:
        self.path, self.resolution, self.examples = run.folder / self.file, resolution, examples
        self.labels, self.second_opinion = resolution.labels, second_opinion
        self.rows, self.skip = RunRows(resolution, examples), skip_label(self.labels)
        self.place = {id_: row for row, id_ in enumerate(self.labels.ids)}
        self._repetition = Repetition(run, resolution, examples)
        self._repetition.include_other_questions()
        self._journal = self._repetition.journals[self.file]
        self._lock, self._folder = threading.Lock(), run.folder.stat()
        self._missing = run.record.data.reading.get("missing", ()) if run.record.data else ()
        earlier = made_with(resolution, self.file)
        self.earlier = {id_: cells["label"] for id_, cells in earlier.items() if "label" in cells}
        # A row whose earlier decision was taken back comes up first.
        first, order = self.places(self.earlier), self._order()
        self.queue = np.append(first, order[~np.isin(order, first)])
        identity = ascii([str(self.path.resolve()), list(self.labels.ids)]).encode()
        self.token = hashlib.sha256(identity + resolution.chosen.tobytes()).hexdigest()[:16]
        self.command()  # A damaged file stops the command, not the first decision.

    def _order(self) -> np.ndarray:
        return self.rows.queue

    def places(self, ids: Iterable[str]) -> np.ndarray:
        return np.array([self.place[id_] for id_ in ids if id_ in self.place], int)

    def title(self, id_: str) -> str:
        return id_

    def may_open(self, id_: str, decisions: Mapping[str, Cells]) -> bool:
        return id_ in self.place

    @contextmanager
    def _in_place(self) -> Iterator[None]:
        """Be this process's only user of the run's folder, provided that it is still there."""
        folder = self.path.parent
        with self._lock:
            if not (folder.exists() and os.path.samestat(self._folder, folder.stat())):
                raise InputError(
                    f"The run's folder, {folder}, was renamed, moved or deleted. Put the folder "
                    "back, or stop `partiallabel review` and start it again with the new path."
                )
            yield

    @contextmanager
    def current(self) -> Iterator[tuple[dict[str, Cells], Leases]]:
        """Yield each id's cells and the leases, which nobody else can change meanwhile."""
        with self._in_place(), self._journal.locked():
            self._journal.save()
            yield self._journal.rows(), Leases(self.path)

    def command(self) -> str:
        """Return the command that uses the decisions, or "" if that is not known."""
        flag = "gold" if self.file == GOLD else "corrections"
        with self._in_place():
            return self._repetition.command(**{flag: self.path})

    def awaits(self, name: str, id_: str, cells: Cells) -> bool:
        """Return whether a row has one other person's opinion, and needs a second."""
        if not self.second_opinion or OPINIONS in cells or "label" not in cells:
            return False
        if self.earlier.get(id_) == cells["label"]:
            return False
        return normalise(cells.get(DECIDED_BY, "")) != normalise(name)

    def visible_labels(self, name: str, decisions: Mapping[str, Cells]) -> dict[str, str]:
        """Return the label of each row that a person has nothing more to do with.

        It is `UNDECIDED` for a disagreement that nobody has settled.
        """
        return {
            id_: cells.get("label", UNDECIDED)
            for id_, cells in decisions.items()
            if ("label" in cells or OPINIONS in cells) and id_ in self.place
            if not self.awaits(name, id_, cells)
        }

    def vocabulary(self, decisions: Mapping[str, Cells]) -> tuple[Vocabulary, dict[Any, Any]]:
        """Return the vocabulary with the decisions' new classes, and what each label names."""
        vocabulary = Vocabulary(self.labels, self._missing)
        texts = (cells.get("label", UNDECIDED) for i, cells in decisions.items() if i in self.place)
        return vocabulary, {text: vocabulary.classes(text) for text in dict.fromkeys(texts)}

    def notes(self, decisions: Mapping[str, Cells], meaning: Mapping[Any, Any]) -> list[str]:
        """Describe what deserves a second look. Such decisions are left as they are."""
        labels = self.labels
        gold = decided(labels, self.resolution.gold) if self.file == CORRECTIONS else {}
        named = dict.fromkeys(name for names in meaning.values() for name in names or ())

        def contradicts(id_: str, label: str) -> bool:
            if (names := meaning.get(decisions.get(id_, {}).get("label"))) is None:
                return False
            return label != set_cell(sorted(names)) if labels.are_tags else label not in names

        faults = {
            "has ids that are not in this run": [
                i
                for i, cells in decisions.items()
                if i not in self.place
                and not is_comment(i, cells.get("label", UNDECIDED), self.skip)
            ],
            f"adds new {'tags' if labels.are_tags else 'classes'}": [
                name for name in named if name not in labels.classes
            ],
            "no longer has some decisions of an earlier round, so these rows come up again": [
                self.title(id_) for id_ in self.earlier if not opinions_of(decisions.get(id_, {}))
            ],
            "contradicts the gold labels on these rows, which keep their gold label": [
                id_ for id_, label in gold.items() if contradicts(id_, label)
            ],
        }
        notes, self._journal.notes = self._journal.notes, []
        notes += [f"{self.file} {fault}: {listing(ids)}." for fault, ids in faults.items() if ids]
        return list(filter(None, dict.fromkeys([*self.opening_notes(), *notes])))

    def opening_notes(self) -> list[str]:
        """Return what the user should know before the first decision."""
        return list(filter(None, [self.examples.note, self._repetition.note]))

    def _check(self, names: list[str], new: list[str]) -> None:
        """Refuse a decision that this kind of review cannot use."""

    def _label(self, text: str, vocabulary: Vocabulary, *, new: bool) -> str:
        """Check a typed label, and return it as the file will have it."""
        if not text or text == self.skip:
            return text
        before, are_tags = len(vocabulary.new), self.labels.are_tags
        if (names := vocabulary.classes(text.strip())) is None:
            raise InputError(
                f"{text!r} would be read as a missing answer. Choose another name, or click Skip "
                "to leave the row without an answer."
            )
        if (added := list(vocabulary.new.values())[before:]) and not new:
            raise InputError(
                f"{listing(added)} is not one of the {'tags' if are_tags else 'classes'}."
            )
        self._check(names, added)
        if not (names or are_tags):
            return NONE_OF_THESE if vocabulary.classes(NONE_OF_THESE) == [] else text.strip()
        return names[0] if len(names) == 1 and not are_tags else set_cell(sorted(names))

    def _decided(self, name: str, id_: str, cells: Cells, label: str | None) -> Cells:
        """Return what a row's label and provenance become when a person gives it a label."""
        if label is None:
            return decision_of(cells) if self.awaits(name, id_, cells) else {}
        opinion = Opinion(name, label, now())
        if self.awaits(name, id_, cells):
            return consensus([*opinions_of(cells), opinion], self.skip)
        if label == self.skip and opinions_of(cells):
            return decision_of(cells)  # A skip never erases a decision.
        return opinion.cells() | ({OPINIONS: cells[OPINIONS]} if OPINIONS in cells else {})

    def decide(
        self,
        name: str,
        batch: Sequence[Decision],
        revision: str | None = None,
        *,
        new: bool = False,
    ) -> str:
        """Record all of a person's decisions, or none, and return the revision that has them.

        They are on disk when this returns. A request that is repeated with the same `revision`,
        because its answer was lost, counts once. With `new`, a label may add a class or a tag.
        """
        with self.current() as (decisions, _):
            if revision and (entry := self._journal.entries.get(revision)):
                if entry.by != name:
                    raise InputError(
                        "Nothing was saved: another person's request had the same id. "
                        "Reload the page, and decide again."
                    )
                return revision
            vocabulary, changed = self.vocabulary(decisions)[0], dict[str, Cells]()
            for decision in batch:
                if not self.may_open(id_ := decision.id, decisions):
                    raise InputError(
                        f"The row {id_!r} is not part of this review. Reload the page."
                    )
                cells = decisions.get(id_, {})
                if self.visible_labels(name, {id_: cells}).get(id_) != decision.was:
                    who = f"by {cells[DECIDED_BY]}" if DECIDED_BY in cells else "elsewhere"
                    raise InputError(
                        f"Nothing was saved: {self.title(id_)} was changed {who}, in another tab "
                        f"or in {self.file}. The page now shows the latest decisions."
                    )
                label = decision.label and self._label(decision.label, vocabulary, new=new)
                if decision.unticked and label is not None:
                    changed[id_] = decision_of(cells) | {UNTICKED: label or "[]"}
                else:
                    changed[id_] = self._decided(name, id_, cells, label)
            return self._journal.record(changed, name, revision)

    def undo(self, name: str, revision: str) -> tuple[list[str], int]:
        """Take back a person's own batch, except on rows that someone has decided anew since.

        The result is the ids that were taken back, and the number of rows that were left.
        """
        with self.current() as (decisions, _):
            if not (entry := self._journal.entries.get(revision)) or entry.by != name:
                raise InputError("Nothing was undone: you can undo only your own decisions.")
            versions, restored = self._journal.versions[revision], dict[str, Cells]()
            for id_, (before, after) in versions.items():
                cells = decision_of(decisions.get(id_, {}))
                is_settled = "label" in cells and is_disagreement(cells, self.skip)
                has_second = not is_settled and set() < set(opinions_of(after)) < {
                    *opinions_of(cells)
                }
                if cells == decision_of(after) or has_second:
                    restored[id_] = merged(cells, after, before, self.skip)
            if restored:
                self._journal.record(restored, name)
            return list(restored), len(versions) - len(restored)

    def hold(self, client: Client, ids: list[str]) -> bool:
        """Renew a tab's lease, and return whether no other tab has taken any of its rows."""
        with self.current() as (_, leases):
            taken = leases.holders(*client)
            leases.hold(*client, [id_ for id_ in ids if id_ not in taken])
            return taken.keys().isdisjoint(ids)


class Audit(Review):
    """People label random rows without seeing any suggestion, into `gold.csv`.

    The rows' order is a hash of their ids, so a longer audit goes on from a shorter one. Nobody can
    choose a row, or see anything that the run or the annotators say of it.
    """

    file, is_blind = GOLD, True

    def __init__(
        self,
        run: RunFolder,
        resolution: Resolution,
        examples: RunExamples,
        size: int,
        *,
        second_opinion: bool = False,
    ) -> None:
        self._size = size
        super().__init__(run, resolution, examples, second_opinion=second_opinion)

    def _order(self) -> np.ndarray:
        ids, rows = self.labels.ids, np.flatnonzero(~is_excluded(self.resolution))
        draws = {
            row: hashlib.sha256(ids[row].encode(errors="replace")).digest()
            for row in rows.tolist()
            if ids[row] not in self.earlier
        }
        return np.array(sorted(draws, key=draws.__getitem__)[: self._size], int)

    def may_open(self, id_: str, decisions: Mapping[str, Cells]) -> bool:
        return id_ in self.place and (id_ in decisions or self.place[id_] in self.queue)

    def opening_notes(self) -> list[str]:
        notes, skips = super().opening_notes(), list(self.earlier.values()).count(self.skip)
        if (most := len(self.queue) - skips) < ENOUGH_ROWS:
            notes.append(
                f"Measuring the accuracy needs {ENOUGH_ROWS} rows, and this audit has only "
                f"{counted(most, 'row', 'rows')}."
                + f" To get enough, start it again with --audit {self._size + ENOUGH_ROWS - most}, "
                "which keeps the answers so far." * (len(self.labels) - skips >= ENOUGH_ROWS)
            )
        return notes

    def _check(self, names: list[str], new: list[str]) -> None:
        if new and self.labels.are_tags:
            raise InputError(
                f"An audit cannot add the new tag {listing(new)}. Tick only the run's own tags."
            )
        if len(names) > 1 and not self.labels.are_tags:
            raise InputError(
                "An audit needs exactly one class for a row. Choose the likeliest, or click Skip."
            )
        if new and (self.labels.taxonomy or set(new[0]) & set("|;")):
            raise InputError(
                f"An audit cannot add the new class {listing(new)}. Click None of these."
            )

    def title(self, id_: str) -> str:
        """Hide the id of an image, since its folder or name often is its label."""
        table = self.examples.examples
        if table and (table.images or is_image_name(id_)):
            return f"Image {hashlib.sha256(id_.encode(errors='replace')).hexdigest()[-6:]}"
        return id_

"""Reviews and audits of a run's rows: what to show next, and which decisions to accept."""

import hashlib
import os
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from partiallabel.analysis.rows import is_excluded, resolved_rows, review_queue
from partiallabel.data.cells import set_cell
from partiallabel.data.scales import in_scale_order
from partiallabel.errors import InputError, listing
from partiallabel.inference.resolution import Resolution
from partiallabel.inference.tags.ticks import Ticks
from partiallabel.reading.corrections import Vocabulary, is_comment
from partiallabel.reading.journal import NONE_OF_THESE, skip_label
from partiallabel.runs.decisions import decided, made_with, open_journal
from partiallabel.runs.examples import RunExamples
from partiallabel.runs.folder import CORRECTIONS, GOLD
from partiallabel.runs.run import RunFolder

_OPTIONS = 9  # The page offers this many classes, one for each of the keys 1 to 9.
_LEAST_CHANCE = 0.02  # A class that is no candidate is offered only above this probability.
# These keep a row quick to send: an image's side, its side when zoomed, and a text's length.
_SIDE, _ZOOMED_SIDE, _LENGTH = 640, 4096, 20_000


class Review:
    """A person's pass through the most doubtful rows, whose decisions go to `corrections.csv`.

    The journal is the whole state, so tabs, restarts and edits by hand all see the same decisions.

    Attributes
    ----------
    command
        The command that uses the decisions, where it is known.
    token
        A text that tells this review from another that a page may meet at the same address.
    """

    file, flag, command = CORRECTIONS, "--corrections", ""

    def __init__(self, run: RunFolder, resolution: Resolution, examples: RunExamples) -> None:
        self.path, self._resolution, self._examples = run.folder / self.file, resolution, examples
        labels, self._lock, self._place = resolution.labels, threading.Lock(), run.folder.stat()
        self._missing = run.record.data.reading.get("missing", ()) if run.record.data else ()
        self._journal = open_journal(run.folder, resolution, self.file)
        self._skip = skip_label(labels)
        self._row = {id_: row for row, id_ in enumerate(labels.ids)}
        earlier = made_with(resolution, self.file)
        self._earlier = {id_: cells["label"] for id_, cells in earlier.items() if "label" in cells}
        # A row whose earlier decision was taken back comes up first.
        self._queue = list(self._earlier | dict.fromkeys(labels.ids[r] for r in self._order()))
        identity = ascii([str(self.path.resolve()), list(labels.ids)]).encode()
        self.token = hashlib.sha256(identity + resolution.chosen.tobytes()).hexdigest()[:16]
        self._journal.save()  # A damaged file stops the command, not the first decision.

    def _order(self) -> list[int]:
        return list(review_queue(resolved_rows(self._resolution)).index)

    def _decisions(self) -> dict[str, str]:
        """Return each id's label, after any edit of the file. Skips are among them."""
        with suppress(OSError):
            if os.path.samestat(self._place, self.path.parent.stat()):
                self._journal.save()
                return {
                    i: row["label"] for i, row in self._journal.rows().items() if "label" in row
                }
        raise InputError(
            f"{self.path.parent} was renamed, moved or deleted. Give it its name back, or end the "
            "review command and start it on the run's new name."
        )

    def _vocabulary(self, decisions: Mapping[str, str]) -> tuple[Vocabulary, dict[str, Any]]:
        """Return the vocabulary with the decisions' new classes, and what each label names."""
        vocabulary = Vocabulary(self._resolution.labels, self._missing)
        texts = dict.fromkeys(text for id_, text in decisions.items() if id_ in self._row)
        return vocabulary, {text: vocabulary.classes(text) for text in texts}

    def state(self, opened: str | None = None) -> dict[str, Any]:
        """Return what the page shows: the row `opened`, or else the next without a decision."""
        with self._lock:
            decisions = self._decisions()
            notes, self._journal.notes = self._journal.notes, []
        (vocabulary, meaning), labels = self._vocabulary(decisions), self._resolution.labels
        left = [id_ for id_ in self._queue if id_ not in decisions]
        current = opened if opened in self._row else next(iter(left), None)
        on_rows = {id_: text for id_, text in decisions.items() if id_ in self._row}
        made = [meaning[text] for id_, text in on_rows.items() if self._earlier.get(id_) != text]
        notes += [self._examples.note, *self._faults(decisions, meaning)]
        row = None if current is None else self._card(current, decisions.get(current))
        if row and labels.are_tags:
            suggested = [option["label"] for option in row["options"] if option["suggested"]]
            decided_tags = meaning.get(row["decision"])
            row["ticked"] = suggested if decided_tags is None else decided_tags
        return {
            "token": self.token,
            "tags": labels.are_tags,
            "skip": self._skip,
            "classes": [*labels.classes, *vocabulary.new.values()],
            "groups": list(labels.taxonomy.children) if labels.taxonomy else [],
            "left": len(left),
            "decided": len(made) - made.count(None),
            "skipped": made.count(None),
            "file": str(self.path),
            "audit": self.file != CORRECTIONS,
            "command": self.command,
            "notes": list(filter(None, dict.fromkeys(notes))),
            "decisions": [
                [id_, self._title(id_), text, self._earlier.get(id_) == text]
                for id_, text in on_rows.items()
            ],
            "row": row,
        }

    def _faults(self, decisions: Mapping[str, str], meaning: Mapping[Any, Any]) -> list[str]:
        """Describe the decisions that deserve a second look. They are left as they are."""
        labels = self._resolution.labels
        gold = decided(labels, self._resolution.gold) if self.file == CORRECTIONS else {}
        named = dict.fromkeys(name for names in meaning.values() for name in names or ())

        def agrees(label: str, names: list[str]) -> bool:
            return label == set_cell(sorted(names)) if labels.are_tags else label in names

        faults = {
            "has ids that the run lacks": [
                i
                for i, text in decisions.items()
                if i not in self._row and not is_comment(i, text, self._skip)
            ],
            f"adds new {'tags' if labels.are_tags else 'classes'}": [
                name for name in named if name not in labels.classes
            ],
            "lacks rows of an earlier round, which come up again": [
                id_ for id_ in self._earlier if id_ not in decisions
            ],
            "contradicts the gold, which stands, on": [
                id_
                for id_, label in gold.items()
                if (names := meaning.get(decisions.get(id_))) is not None
                and not agrees(label, names)
            ],
        }
        return [f"{self.file} {fault}: {listing(ids)}." for fault, ids in faults.items() if ids]

    def _title(self, id_: str) -> str:
        return id_

    def _hints(self, row: int) -> dict[str, Any]:
        """Return the classes or tags to offer for a row, with their probabilities and votes."""
        resolution = self._resolution
        labels, chances = resolution.labels.take(np.array([row])), resolution.distributions[row]
        counts, votes = labels.counts().toarray()[0], labels.votes
        present, suggested = np.zeros((2, len(chances)), bool)
        present[resolution.chosen[row]] = True
        suggested[present if labels.are_tags else chances.argmax()] = True
        # The suggestion comes first, and then the label, the candidates and the others.
        priority = 4 * suggested + 2 * present + (counts > 0) + chances
        most = max(_OPTIONS, (priority >= 1).sum()) if labels.are_tags else _OPTIONS
        ranked = np.argsort(-priority, kind="stable")[:most]
        offered = ranked[priority[ranked] > _LEAST_CHANCE].tolist()
        if scale := in_scale_order(labels):
            offered = [index for index in scale if len(scale) <= _OPTIONS or index in offered]
        elif labels.are_tags and len(chances) <= _OPTIONS:
            offered = list(range(len(chances)))  # A tag then has the same key on every row.
        asked = Ticks(labels).asked[0] if labels.are_tags and votes else None
        options = []
        for index in offered:
            voters = votes.annotator[votes.label == index] if votes and votes.annotators else []
            options.append(
                {
                    "label": labels.classes[index],
                    "probability": float(chances[index]),
                    "suggested": bool(suggested[index]),
                    "present": bool(present[index]) and not labels.are_tags,
                    "candidate": bool(counts[index]),
                    "votes": round(float(counts[index]), 2) if votes else None,
                    "asked": None if asked is None else int(asked[index]),
                    "voters": [votes.annotators[who] for who in voters if votes],
                }
            )
        return {"options": options, "candidates": labels.sets()[0]}

    def _card(self, id_: str, decision: str | None) -> dict[str, Any]:
        row = self._row[id_]
        card = {"id": id_, "title": self._title(id_), "decision": decision, **self._hints(row)}
        return card | self._examples.preview(row, _SIDE, _LENGTH)

    def zoomed(self, id_: str) -> dict[str, str]:
        row = self._row.get(id_)
        return {} if row is None else self._examples.preview(row, _ZOOMED_SIDE, _LENGTH)

    def _check(self, names: list[str], new: list[str]) -> None:
        """Refuse a decision that this kind of review cannot use."""

    def _label(self, text: str, decisions: Mapping[str, str], *, new: bool) -> str:
        """Check a typed label, and return it as the file will have it."""
        vocabulary, _ = self._vocabulary(decisions)
        before = len(vocabulary.new)
        if (names := vocabulary.classes(text)) is None:
            raise InputError(f"{text!r} would be read as no answer. To give none, use Skip.")
        are_tags = self._resolution.labels.are_tags
        if (added := list(vocabulary.new.values())[before:]) and not new:
            raise InputError(
                f"{listing(added)} is not one of the {'tags' if are_tags else 'classes'}."
            )
        self._check(names, added)
        if are_tags:
            return set_cell(sorted(names))
        if not names:
            return NONE_OF_THESE if vocabulary.classes(NONE_OF_THESE) == [] else text
        return names[0] if len(names) == 1 else set_cell(names)

    def decide(
        self, id_: str, label: str | None, was: str | None = None, *, new: bool = False
    ) -> str | None:
        """Record a label, a skip, or None for no decision. It is on disk when this returns.

        `was` is what the page took the row's decision to be, so that none is replaced unseen. With
        `new`, the label may add a class or a tag. The result is the label as it was written.
        """
        if id_ not in self._row:
            raise InputError(f"The run has no row {id_!r}.")
        with self._lock:
            decisions = self._decisions()
            if decisions.get(id_) != was:
                raise InputError(
                    f"Nothing was saved: {self._title(id_)} was changed in another tab or in "
                    f"{self.file}. The page has caught up."
                )
            if label and label != self._skip:
                label = self._label(label.strip(), decisions, new=new)
            self._journal.decide(id_, label)
        return label


class Audit(Review):
    """A person labels random rows without seeing any suggestion, into `gold.csv`.

    The rows' order is a hash of their ids, so a longer audit goes on from a shorter one.
    """

    file, flag = GOLD, "--gold"

    def __init__(
        self, run: RunFolder, resolution: Resolution, examples: RunExamples, rows: int
    ) -> None:
        self._rows = rows
        super().__init__(run, resolution, examples)

    def _order(self) -> list[int]:
        ids, rows = self._resolution.labels.ids, np.flatnonzero(~is_excluded(self._resolution))
        draws = {
            row: hashlib.sha256(ids[row].encode(errors="replace")).digest()
            for row in rows.tolist()
            if ids[row] not in self._earlier
        }
        return sorted(draws, key=draws.__getitem__)[: self._rows]

    def _check(self, names: list[str], new: list[str]) -> None:
        are_tags = self._resolution.labels.are_tags
        if new and are_tags:
            raise InputError(f"Gold cannot add the tag {listing(new)}. Tick the others that apply.")
        if len(names) > 1 and not are_tags:
            raise InputError("An audit needs one class a row. Choose the likeliest, or skip.")
        if new and (self._resolution.labels.taxonomy or set(new[0]) & set("|;")):
            raise InputError(f"Gold cannot add the class {listing(new)}. Choose None of these.")

    def _title(self, id_: str) -> str:
        """Hide the id of a row whose image shows, since its folder or name often is its label."""
        row, source = self._row[id_], self._examples
        if source.examples and source.examples.images and source.places[row] >= 0:
            return f"Image {hashlib.sha256(id_.encode(errors='replace')).hexdigest()[-6:]}"
        return id_

    def _hints(self, row: int) -> dict[str, Any]:
        """Offer nothing, so that the votes cannot sway the person."""
        return {"options": [], "candidates": []}

"""Who decided a row and when, and what becomes of the row when two people have decided it."""

import json
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from partiallabel.data.names import normalise

DECIDED_BY, DECIDED_AT = "decided_by", "decided_at"
OPINIONS = "all_opinions"  # A JSON list of each `Opinion`, where a row has several.
UNTICKED = "unticked_as"  # The suggestion that a person turned down, without giving another.
# The review page fills these columns, which describe the label and always change with it.
PROVENANCE = (DECIDED_BY, DECIDED_AT, OPINIONS, UNTICKED)
Cells = Mapping[str, str]


class Opinion(NamedTuple):
    """One person's label for a row. The name and the time are empty where they are not known."""

    name: str
    label: str
    time: str

    def cells(self) -> dict[str, str]:
        known = {DECIDED_BY: self.name, DECIDED_AT: self.time}
        return {"label": self.label} | {column: text for column, text in known.items() if text}


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def decision_of(cells: Cells) -> dict[str, str]:
    """Return a row's label and its provenance, without the user's notes."""
    return {column: cells[column] for column in ("label", *PROVENANCE) if column in cells}


def notes_of(cells: Cells) -> dict[str, str]:
    return {column: text for column, text in cells.items() if column not in ("label", *PROVENANCE)}


def opinions_of(cells: Cells) -> list[Opinion]:
    if OPINIONS in cells:
        try:
            return msgspec.convert(json.loads(cells[OPINIONS]), list[Opinion])
        except ValueError:
            pass  # The cell was damaged by hand, and the label still stands.
    if "label" not in cells:
        return []
    return [Opinion(cells.get(DECIDED_BY, ""), cells["label"], cells.get(DECIDED_AT, ""))]


def consensus(opinions: Sequence[Opinion], skip: str) -> dict[str, str]:
    """Return the decision that follows from opinions. It has no label if they disagree.

    The label `skip` agrees with any other, and only each person's latest opinion counts.
    """
    latest = list({normalise(o.name): o for o in sorted(opinions, key=lambda o: o.time)}.values())
    answers = [opinion for opinion in latest if opinion.label != skip] or latest
    cells = answers[0].cells() if len({normalise(o.label) for o in answers}) == 1 else {}
    return cells | ({OPINIONS: json.dumps(latest, ensure_ascii=False)} if len(latest) > 1 else {})


def is_disagreement(cells: Cells, skip: str) -> bool:
    """Return whether a row's opinions differ. If it has a label too, someone has settled it."""
    return OPINIONS in cells and "label" not in consensus(opinions_of(cells), skip)


def merged(current: Cells, before: Cells, after: Cells, skip: str) -> dict[str, str]:
    """Apply the change from `before` to `after` to a decision that has since become `current`."""
    present, old, new = map(opinions_of, (current, before, after))
    if decision_of(current) == decision_of(before) or not present:
        return decision_of(after)
    kept = [opinion for opinion in present if opinion in new or opinion not in old]
    added = [opinion for opinion in new if opinion not in old and opinion not in kept]
    return decision_of(current) if kept + added == present else consensus(kept + added, skip)

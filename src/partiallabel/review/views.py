"""What each view of the review page shows to one person, as values for JSON."""

from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Annotated, Any, Literal

import numpy as np
from msgspec import Meta, structs

from partiallabel.inference.gold.measuring import ENOUGH_ROWS
from partiallabel.reading.journal import UNDECIDED
from partiallabel.reading.opinions import (
    DECIDED_AT,
    DECIDED_BY,
    OPINIONS,
    UNTICKED,
    Cells,
    is_disagreement,
    opinions_of,
)
from partiallabel.review.rows import Filter
from partiallabel.review.session import Client, Review
from partiallabel.support.machine import threads

# These keep a reply quick to send. Each is an image's side in pixels, and a text's length.
ZOOMED, _WHOLE, _THUMBNAIL = (4096, 20_000), (640, 20_000), (240, 400)
_MOST_ROWS = 200  # No screen holds more in a grid.
_MOST_SUGGESTIONS = 1000  # The sets of tags are countless, and the rare ones fill no grid.
_LISTED = 30  # A page of the list of decisions has this many.
_CLASSES, _EXAMPLES, _EXAMPLES_OF_ONE = 10, 6, 48  # A page of the class browser has this many.


class Query(Filter, frozen=True):
    """What a page asks to see.

    Attributes
    ----------
    id
        The row to show by itself, in place of the next.
    suggestion
        The label whose rows the grid shows. By default, it is the one with the most rows.
    count
        The number of rows that fit the grid on the person's screen.
    replaces
        The tab that this one was before it was reloaded, whose lease ends.
    """

    view: Literal["one", "grid", "classes", "decisions", "disagreements"] = "one"
    id: str | None = None
    suggestion: str | None = None
    count: Annotated[int, Meta(ge=1, le=_MOST_ROWS)] = 24
    page: Annotated[int, Meta(ge=0)] = 0
    replaces: str = ""


def example(review: Review, id_: str, size: tuple[int, int]) -> dict[str, str]:
    """Return a row's image and text, at most as large as `size`."""
    shown = review.examples.preview(review.place[id_], *size)
    table = review.examples.examples
    if review.is_blind and table and table.images and shown and "image" not in shown:
        return {"text": "The image cannot be read."}  # The reason names the file.
    return shown


def page_state(review: Review, client: Client, query: Query) -> dict[str, Any]:
    """Return all that the page shows, and lease its undecided rows to the client's tab."""
    if review.is_blind:  # Choosing rows would bias the sample, and their groups tell their labels.
        view = query.view if query.view in ("decisions", "disagreements") else "one"
        query = structs.replace(query, view=view, status="", annotator="")
    with review.current() as (decisions, leases):
        if query.replaces:
            leases.hold(client.name, query.replaces, [])
        views = _Views(review, client.name, query, decisions, leases.holders(*client))
        state = views.overview() | getattr(views, query.view)()
        leases.hold(*client, views.leased)
    # Images are slow to decode, so nobody waits for the lock meanwhile.
    size = _WHOLE if query.view == "one" else _THUMBNAIL
    with ThreadPoolExecutor(threads()) as pool:
        examples = pool.map(partial(example, review, size=size), [c["id"] for c in views.cards])
        for card, shown in zip(views.cards, examples, strict=True):
            card |= shown
    return state | {"command": review.command()}


class _Views:
    """The views of one moment. `holders` names who holds each row that is open in another tab.

    Attributes
    ----------
    cards
        Every row that the view shows, still without its example.
    leased
        The ids of the rows that the view hands out.
    """

    def __init__(
        self,
        review: Review,
        name: str,
        query: Query,
        decisions: Mapping[str, Cells],
        holders: Mapping[str, str],
    ) -> None:
        self._review, self._name, self._query = review, name, query
        self._decisions, self._holders = decisions, holders
        self.cards, self.leased = list[dict[str, Any]](), list[str]()
        self._labels = review.visible_labels(name, decisions)
        self._vocabulary, self._meaning = review.vocabulary(decisions)
        self._classes = [*review.labels.classes, *self._vocabulary.new.values()]
        self._disputed = [
            id_
            for id_, cells in decisions.items()
            if OPINIONS in cells and id_ in self._labels and is_disagreement(cells, review.skip)
        ]
        self._is_done = self._marks(self._labels)
        self._is_unticked = self._marks(i for i, row in decisions.items() if UNTICKED in row)
        self._filter = Filter(query.label, query.status, query.annotator, query.text)
        self._left = review.queue[~self._is_done[review.queue]]

    def _marks(self, ids: Iterable[str]) -> np.ndarray:
        marks = np.zeros(len(self._review.labels), bool)
        marks[self._review.places(ids)] = True
        return marks

    def _passing(self, **changes: str) -> np.ndarray:
        """Mark the rows that pass the person's filter, with some of its fields changed."""
        wanted = structs.replace(self._filter, **changes)
        return self._review.rows.matching(Filter() if self._review.is_blind else wanted)

    def _card(self, id_: str) -> dict[str, Any]:
        label = self._labels.get(id_)
        cells = {} if label is None else self._decisions[id_]
        card = {
            "id": id_,
            "title": self._review.title(id_),
            "decision": label,
            "by": cells.get(DECIDED_BY),
            "at": cells.get(DECIDED_AT),
            "earlier": label is not None and self._review.earlier.get(id_) == label,
            "opinions": [o._asdict() for o in opinions_of(cells) if OPINIONS in cells],
        }
        self.cards.append(card)
        return card

    def overview(self) -> dict[str, Any]:
        """Return what every view shows: the counts, the notes and the choices of the filters."""
        review, labels = self._review, self._review.labels
        made = [text for id_, text in self._labels.items() if review.earlier.get(id_) != text]
        skipped = sum(self._meaning[text] is None for text in made if text != UNDECIDED)
        unsettled = made.count(UNDECIDED)
        table = review.examples.examples
        return {
            "token": review.token,
            "run": review.path.resolve().parent.name,
            "file": str(review.path),
            "name": self._name,
            "view": self._query.view,
            "audit": review.is_blind,
            "tags": labels.are_tags,
            "images": bool(table and table.images),
            "secondOpinion": review.second_opinion,
            "skip": review.skip,
            "classes": self._classes,
            "groups": list(labels.taxonomy.children) if labels.taxonomy else [],
            "statuses": [] if review.is_blind else review.rows.statuses,
            "annotators": [] if review.is_blind else review.rows.annotators,
            "left": len(self._left),
            "decided": len(made) - skipped - unsettled,
            "skipped": skipped,
            "disagreements": len(self._disputed),
            "unsettled": unsettled,
            "unticked": int(self._is_unticked[self._left].sum()),
            "answers": sum(self._meaning[text] is not None for text in self._labels.values()),
            "enough": ENOUGH_ROWS,
            "notes": review.notes(self._decisions, self._meaning),
        }

    def one(self) -> dict[str, Any]:
        """Show the row that was asked for, or the next. Rows that were unticked come first."""
        review, id_ = self._review, self._query.id
        rows = self._left[self._passing()[self._left]]
        if id_ is None or not review.may_open(id_, self._decisions):
            free = rows[~self._marks(self._holders)[rows]]
            if not len(free):
                return {"row": None, "matches": len(rows)}
            id_ = review.labels.ids[free[self._is_unticked[free].argmax()]]
        card = self._card(id_)
        if card["decision"] is None:
            card["holder"] = self._holders.get(id_)
            card["unticked"] = self._decisions.get(id_, {}).get(UNTICKED)
            self.leased = [] if id_ in self._holders else [id_]
        blind = {"options": [], "candidates": [], "remark": ""}
        card |= blind if review.is_blind else review.rows.hints(review.place[id_])
        if review.labels.are_tags:
            suggested = [option["label"] for option in card["options"] if option["suggested"]]
            decided_tags = self._meaning.get(card["decision"])
            card["ticked"] = suggested if decided_tags is None else decided_tags
        return {"row": card, "matches": len(rows)}

    def grid(self) -> dict[str, Any]:
        """Show the most doubtful rows that have one suggestion, and count those of each."""
        review, query, run_rows = self._review, self._query, self._review.rows
        passing = self._passing() if review.labels.are_tags else self._passing(label="")
        offered = passing & (run_rows.suggested >= 0) & ~self._is_unticked
        rows = self._left[(offered & ~self._marks(self._holders))[self._left]]
        codes = run_rows.suggested[rows]
        sizes = np.bincount(codes, minlength=len(run_rows.suggestions))
        largest = np.argsort(-sizes, kind="stable")[:_MOST_SUGGESTIONS].tolist()
        code = largest[0]
        if query.suggestion in run_rows.suggestions:
            code = run_rows.suggestions.index(query.suggestion)
        rows = rows[codes == code][: query.count]
        self.leased = [review.labels.ids[row] for row in rows]
        cards = [self._card(id_) for id_ in self.leased]
        for card, summary in zip(cards, run_rows.summaries(rows), strict=True):
            card |= summary
        listed = dict.fromkeys([*(index for index in largest if sizes[index]), code])
        return {
            "rows": cards,
            "suggestion": run_rows.suggestions[code],
            "suggestions": [[run_rows.suggestions[index], int(sizes[index])] for index in listed],
            "matches": int(sizes[code]),
        }

    def classes(self) -> dict[str, Any]:
        """Show examples of each class or tag: those that a person chose, and then the surest."""
        review, query, run_rows = self._review, self._query, self._review.rows
        names = [query.label] if query.label else self._classes
        passing, groups = self._passing(label="") & run_rows.has_example, []
        answers = {
            i: self._meaning[text] for i, text in self._labels.items() if text != review.skip
        }
        overruled = self._marks(answers) | self._marks(review.earlier) & run_rows.is_decided
        shown = names[query.page * _CLASSES :][:_CLASSES]
        for name in shown:
            is_chosen = self._marks([i for i, meant in answers.items() if self._is(name, meant)])
            rows = np.flatnonzero((run_rows.labelled(name) & ~overruled | is_chosen) & passing)
            by_person, chances = is_chosen | run_rows.is_decided, run_rows.probabilities(name)
            order, cards = np.lexsort((-chances[rows], ~by_person[rows])), []
            for row in rows[order[: _EXAMPLES_OF_ONE if query.label else _EXAMPLES]]:
                cards.append(card := self._card(review.labels.ids[row]))
                card["probability"] = None if by_person[row] else float(chances[row])
            groups.append({"label": name, "size": len(rows), "rows": cards})
        return {"examples": groups, "matches": len(names), "pages": -(-len(names) // _CLASSES)}

    def _is(self, name: str, meant: list[str] | None) -> bool:
        """Return whether a decision gives this tag, or exactly this class."""
        return name in (meant or ()) if self._review.labels.are_tags else meant == [name]

    def decisions(self) -> dict[str, Any]:
        """List the decisions, the newest first."""
        newest = sorted(self._labels, key=lambda id_: self._decisions[id_].get(DECIDED_AT, ""))
        return self._listed(newest[::-1])

    def disagreements(self) -> dict[str, Any]:
        """List the rows on which two people differ, with the settled ones last."""
        return self._listed(sorted(self._disputed, key=lambda i: self._labels[i] != UNDECIDED))

    def _listed(self, ids: list[str]) -> dict[str, Any]:
        """Return a page of decisions. The filter finds them by their label and their person too."""
        review, query, words = self._review, self._query, self._query.text.casefold().split()
        passing, has_words = self._passing(label="", text=""), self._passing(label="")
        meaning = cache(self._vocabulary.classes)

        def passes(id_: str) -> bool:
            row, cells, label = review.place[id_], self._decisions[id_], self._labels[id_]
            opinions = [opinion.label for opinion in opinions_of(cells)]
            named = map(meaning, opinions if label == UNDECIDED else [label])
            if query.label and not any(query.label in (names or ()) for names in named):
                return False
            shown = [review.title(id_), "skipped" if label == review.skip else label]
            text = " ".join([*shown, cells.get(DECIDED_BY, ""), cells.get(OPINIONS, "")]).casefold()
            in_example = has_words[row] and not review.is_blind
            return bool(passing[row] and (in_example or all(word in text for word in words)))

        ids = ids if self._filter == Filter() else list(filter(passes, ids))
        cards = [self._card(id_) for id_ in ids[query.page * _LISTED :][:_LISTED]]
        return {"rows": cards, "matches": len(ids), "pages": -(-len(ids) // _LISTED)}

"""What a run says of its rows, arranged for the review page: their order, filters and facts."""

from functools import cached_property, lru_cache
from typing import Any

import numpy as np
import pandas as pd
from msgspec import Struct

from partiallabel.analysis.rows import is_decided, is_excluded, resolved_rows, review_queue
from partiallabel.data.scales import in_scale_order
from partiallabel.inference.resolution import Resolution
from partiallabel.inference.tags.ticks import Ticks
from partiallabel.runs.examples import RunExamples

_OPTIONS = 9  # The page offers this many classes, one for each of the keys 1 to 9.
_LEAST_CHANCE = 0.02  # A class that is no candidate is offered only above this probability.
_KEPT_FILTERS = 32  # Each person of a team keeps one filter in use for many decisions.


class Filter(Struct, frozen=True):
    """The rows that a person wants to see. An empty field lets every row pass.

    Attributes
    ----------
    label
        A class or a tag that the row has, or is suggested to have.
    status
        The row's status in `labels.csv`.
    annotator
        Someone who answered on the row.
    text
        Words that all occur in the row's id or in its cells, other than numbers and images.
    """

    label: str = ""
    status: str = ""
    annotator: str = ""
    text: str = ""


class RunRows:
    """The rows of a run, by their place in it.

    Attributes
    ----------
    queue : ndarray
        The rows that nobody had decided when the run was made, the most doubtful first.
    suggestions : list of str
        Each label that is suggested for some row. With tags, a label is a whole set of them.
    suggested : ndarray
        Each row's index in `suggestions`. It is -1 where the run cannot offer the row in a grid,
        because a person had decided the row or its example is missing.
    """

    def __init__(self, resolution: Resolution, examples: RunExamples) -> None:
        self._resolution, self._examples = resolution, examples
        labels, table = resolution.labels, resolved_rows(resolution)
        self.queue = review_queue(table).index.to_numpy()
        self.is_decided, self._is_excluded = is_decided(resolution), is_excluded(resolution)
        self._status_codes, statuses = pd.factorize(table["status"], sort=True)
        self.statuses: list[str] = list(statuses)
        self._likeliest = resolution.distributions.argmax(axis=1)
        names = np.array(labels.classes, object)[self._likeliest]
        codes, suggestions = pd.factorize(table["label"] if labels.are_tags else names)
        self.has_example = np.ones(len(labels), bool)
        if examples.examples is not None:
            self.has_example = examples.places >= 0
        self.suggestions: list[str] = list(suggestions)
        self.suggested = np.where(self.has_example & ~self.is_decided, codes, -1)
        self.annotators = labels.votes.annotators if labels.votes else ()
        self.matching = lru_cache(_KEPT_FILTERS)(self._matching)

    @cached_property
    def _texts(self) -> list[str]:
        """Return each row's id and its cells of text, in one string to search."""
        ids, table = self._resolution.labels.ids, self._examples.examples
        types = table.by_type.keys() - {"number", "image"} if table else ()
        if not (table and types):
            return [id_.casefold() for id_ in ids]
        cells = np.hstack([table[name].values for name in types])[self._examples.places]
        cells[~self.has_example] = ""
        return ["\n".join([i, *row]).casefold() for i, row in zip(ids, cells.tolist(), strict=True)]

    def _matching(self, wanted: Filter) -> np.ndarray:
        """Mark the rows that pass a filter."""
        labels = self._resolution.labels
        passes = np.ones(len(labels), bool)
        if wanted.label:
            has, is_suggested = self.labelled(wanted.label), False
            if wanted.label in labels.classes and not labels.are_tags:
                is_suggested = self._likeliest == labels.classes.index(wanted.label)
            passes &= has | is_suggested
        if wanted.status:
            passes &= np.array(self.statuses, object)[self._status_codes] == wanted.status
        if wanted.annotator:
            answered, answers = np.zeros_like(passes), labels.answers or labels.votes
            if answers and wanted.annotator in self.annotators:
                index = self.annotators.index(wanted.annotator)
                answered[answers.row[answers.annotator == index]] = True
            passes &= answered
        for word in wanted.text.casefold().split():
            passes &= np.array([word in text for text in self._texts], bool)
        return passes

    def labelled(self, name: str) -> np.ndarray:
        """Mark the rows to which the run gave this class or tag."""
        labels, chosen = self._resolution.labels, self._resolution.chosen
        if name not in labels.classes:
            return np.zeros(len(labels), bool)
        index = labels.classes.index(name)
        return (chosen[:, index] if labels.are_tags else chosen == index) & ~self._is_excluded

    def probabilities(self, name: str) -> np.ndarray:
        """Return each row's probability of a class or a tag, which is 0 for a new one."""
        classes, chances = self._resolution.labels.classes, self._resolution.distributions
        return chances[:, classes.index(name)] if name in classes else np.zeros(len(chances))

    def summaries(self, rows: np.ndarray) -> list[dict[str, Any]]:
        """Return the candidates of a few rows, and the probability of their suggestion."""
        resolution = self._resolution
        labels, chances = resolution.labels.take(rows), resolution.distributions[rows].max(axis=1)
        chances = resolution.confidence[rows] if labels.are_tags else chances
        return [
            {"candidates": names, "probability": float(chance)}
            for names, chance in zip(labels.sets(), chances, strict=True)
        ]

    def hints(self, row: int) -> dict[str, Any]:
        """Return the classes or tags to offer for a row, with their probabilities and votes.

        Where the run was made with a person's decision, the probabilities only repeat it, so they
        are left out. A row that was decided to be of no class has lost its votes too.
        """
        if self._is_excluded[row]:
            remark = "This run left the row out, so there are no votes or suggestions to show."
            return {"options": [], "candidates": [], "remark": remark}
        resolution, is_open = self._resolution, not self.is_decided[row]
        labels, chances = resolution.labels.take(np.array([row])), resolution.distributions[row]
        counts, votes = labels.counts().toarray()[0], labels.votes
        present, suggested = np.zeros((2, len(chances)), bool)
        present[resolution.chosen[row]] = True
        suggested[present if labels.are_tags else chances.argmax()] = is_open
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
                    "probability": float(chances[index]) if is_open else None,
                    "suggested": bool(suggested[index]),
                    "present": bool(present[index]) and not labels.are_tags,
                    "candidate": bool(counts[index]) if labels.answered[0] else None,
                    "votes": round(float(counts[index]), 2) if votes else None,
                    "asked": None if asked is None else int(asked[index]),
                    "voters": [votes.annotators[who] for who in voters if votes],
                }
            )
        remark = (
            ""
            if is_open
            else "A person decided this row before the run was made, so there is no suggestion."
        )
        return {"options": options, "candidates": labels.sets()[0], "remark": remark}

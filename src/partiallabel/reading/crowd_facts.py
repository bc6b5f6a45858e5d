"""What the user knows about the votes: the class shares, an adjudicator, and annotators' prices."""

import re
from collections.abc import Mapping
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.cells import cell_text
from partiallabel.data.labels import Labels, Votes
from partiallabel.data.names import class_finder
from partiallabel.data.tallies import decided_rows, undecided
from partiallabel.errors import InputError, counted, listing
from partiallabel.reading.options import Reading
from partiallabel.reading.tables import read_sheet

NO_RULE_FIRED = "(no rule fired)"
_ROUNDING = 0.025  # Shares such as 0.33, 0.33 and 0.33 miss a sum of 1 by less than this.


def _number(value: Any) -> float:
    try:
        return float(value)
    except (TypeError, ValueError):
        return np.nan


def read_class_shares(given: str | Mapping[Any, Any], labels: Labels) -> dict[str, float]:
    """Return each class's share, from `cat=0.9,dog=0.1` or a dict.

    Classes that are not named divide the rest between them, in proportion to their labels.
    """
    example = f"such as --class-shares {labels.classes[0]}=0.25"
    if isinstance(given, str):
        if not re.fullmatch(r"(?:[^=]+=[^=,]+(?:,|$))+", given.strip()):
            raise InputError(
                f"Cannot read the class shares {given!r}. Write CLASS=SHARE, {example}."
            )
        pairs = re.findall(r"\s*([^=]+?)\s*=([^=,]+)(?:,|$)", given.strip())
    else:
        pairs = [(cell_text(name), share) for name, share in dict(given).items()]
    place, shares = class_finder(labels.classes), np.full(len(labels.classes), np.nan)
    for name, share in pairs:
        if place(name) < 0:
            raise InputError(
                f"The class shares name {name!r}, but the classes are {listing(labels.classes)}. "
                "Spell it as the labels do, or add it with --classes."
            )
        if not 0 < _number(share) < 1 or shares[place(name)] > 0:
            raise InputError(f"Give {name!r} one share, above 0 and below 1, {example}.")
        shares[place(name)] = _number(share)
    unnamed, rest = np.isnan(shares), 1 - np.nansum(shares)
    if rest <= 0 if unnamed.any() else abs(rest) > _ROUNDING:
        remedy = "Leave some for the other classes" if unnamed.any() else "Make them sum to 1"
        raise InputError(f"The class shares sum to {1 - rest:g}. {remedy}.")
    counts = labels.counts().sum(axis=0)[unnamed] + 1
    shares[unnamed] = rest * counts / counts.sum()
    return dict(zip(labels.classes, (shares / shares.sum()).tolist(), strict=True))


def _named_votes(labels: Labels, flag: str) -> Votes:
    if labels.votes is None or not labels.votes.annotators:
        raise InputError(
            f"{flag} needs votes that name their annotators. Add a column 'worker' to the votes, "
            "or leave the flag out."
        )
    return labels.votes


def with_adjudicator(labels: Labels, name: str) -> Labels:
    """Make this annotator's answers the corrections of their rows, unless a person decided those.

    An answer that names several classes, or that leaves out some tags, stays a vote.
    """
    votes = _named_votes(labels, "--adjudicator")
    if (annotator := class_finder(votes.annotators)(name)) < 0:
        raise InputError(
            f"The adjudicator {name!r} gave no vote. The annotators are "
            f"{listing(votes.annotators)}. Spell the name as the votes do."
        )
    if answers := labels.answers:
        theirs = answers.select(answers.annotator == annotator)
        rows, given = theirs.row, theirs.ticked.toarray()
        is_whole = np.diff(theirs.unasked.indptr) == 0
    else:
        rows, given = (part[votes.annotator == annotator] for part in (votes.row, votes.label))
        is_whole = np.bincount(rows)[rows] == 1
    corrections = undecided(labels) if labels.corrections is None else labels.corrections.copy()
    is_open = np.array([labels.ids[row] not in labels.decisions.allowed for row in rows], bool)
    final = is_whole & is_open & ~np.isin(rows, decided_rows(corrections))
    corrections[rows[final]] = given[final]
    decisions = replace(
        labels.decisions,
        adjudicator=votes.annotators[annotator],
        adjudicated=[labels.ids[r] for r in rows[final]],
    )
    return replace(labels, corrections=corrections, decisions=decisions)


def read_prices(given: Any, labels: Labels, reading: Reading) -> dict[str, float]:
    """Return what a vote by each annotator costs, from an `annotator,price` file or a dict."""
    annotators = _named_votes(labels, "--prices").annotators
    if isinstance(given, str | PathLike):
        source, sheet = str(given), read_sheet(Path(given), Reading(encoding=reading.encoding))
        columns = [*sheet.find(["annotator", "worker", "model"])[:1], *sheet.find(["price"])]
        if len(columns) != 2:
            raise InputError(f"{given} needs the columns annotator and price. Add that header.")
        cells = enumerate(zip(*map(sheet.text, columns), strict=True))
        entries = [(sheet.where(row), name, price) for row, (name, price) in cells]
    else:
        source = "prices"
        entries = [(source, cell_text(name), price) for name, price in dict(given).items()]
    place, prices = class_finder(annotators), {NO_RULE_FIRED: 0.0}
    for where, name, price in entries:
        if not 0 <= (number := _number(price)) < np.inf:
            raise InputError(
                f"{where}: {price!r} is not a price. Write a plain number, such as 0.25."
            )
        if place(name) >= 0 and prices.setdefault(annotators[place(name)], number) != number:
            raise InputError(f"{where}: {name!r} has a second price. Keep one.")
    if unpriced := [name for name in annotators if name not in prices]:
        raise InputError(
            f"{source} has no price for {listing(unpriced)}. Give a price for every annotator."
        )
    return {name: prices[name] for name in annotators}


def with_silence_as_votes(labels: Labels, notes: list[str]) -> Labels:
    """Where all votes name one of several classes, count a row without votes as against it.

    Such votes come from rules that flag one class or abstain. One more annotator, `NO_RULE_FIRED`,
    then votes for the other classes on the remaining rows, so that a classifier learns them too.
    """
    votes, silent = labels.votes, np.flatnonzero(labels.sizes == 0)
    if labels.are_tags or votes is None or not votes.annotators:
        return labels
    if len(flagged := np.unique(votes.label)) != 1:
        return labels
    if not (len(silent) and len(others := np.delete(np.arange(len(labels.classes)), flagged))):
        return labels
    count = len(silent) * len(others)
    added = {
        "row": silent.repeat(len(others)),
        "label": np.tile(others, len(silent)),
        "weight": np.full(count, 1 / len(others)),
        "annotator": np.full(count, len(votes.annotators)),
    }
    order = np.argsort(np.append(votes.row, added["row"]), kind="stable")
    parts = {
        name: np.append(old := getattr(votes, name), new).astype(old.dtype)[order]
        for name, new in added.items()
    }
    labels = replace(labels, votes=Votes(**parts, annotators=(*votes.annotators, NO_RULE_FIRED)))
    notes.append(
        f"Every vote is for {labels.classes[flagged[0]]!r}. So "
        f"{counted(len(silent), 'row', 'rows')} without a vote got a vote for the other classes, "
        f"from an added annotator called {NO_RULE_FIRED!r}."
    )
    return replace(labels, candidates=csr_array(labels.counts() > 0))

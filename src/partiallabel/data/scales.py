"""Classes that lie on a scale: by `--order`, or by numbers whose order the votes bear out."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.cells import cell_text
from partiallabel.data.labels import Labels
from partiallabel.data.names import class_finder
from partiallabel.errors import InputError, listing, warn

_NUMBER = re.compile(r"[-+]?\d{1,9}(\.\d+)?")
_FEWEST_CLASSES = 3  # Two classes are neighbours in any order, so a scale adds nothing.
_STANDARD_ERRORS = 3  # Numbers that are mere codes should very seldom pass for a scale.


def _numbers(names: Sequence[str]) -> np.ndarray | None:
    """Return the names as numbers if all are different numbers, or else None."""
    if not all(map(_NUMBER.fullmatch, names)):
        return None
    numbers = np.array(names, float)
    return numbers if len(np.unique(numbers)) == len(numbers) else None


def scale_values(order: Sequence[str], classes: Sequence[str]) -> np.ndarray:
    """Return each class's place in `order`, from 1, or NaN. Rising numbers stand for themselves."""
    values = _numbers(order)
    if values is None or (np.diff(values) < 0).any():
        values = np.arange(1.0, len(order) + 1)
    return np.append(values, np.nan)[[*map(class_finder(order), classes)]]


def _class_values(labels: Labels) -> np.ndarray | None:
    return scale_values(labels.order, labels.classes) if labels.order else _numbers(labels.classes)


def in_scale_order(labels: Labels) -> list[int] | None:
    """Return the classes from lowest to highest if they have an order or are numbers, or None."""
    values = _class_values(labels)
    return None if values is None else np.argsort(values).tolist()


def possible_positions(labels: Labels) -> np.ndarray | None:
    """Return the classes' places if they are or may be a scale, with 1 as the median step."""
    values = _class_values(labels)
    if values is None or len(values) < _FEWEST_CLASSES:
        return None
    return values / np.median(np.diff(np.sort(values)))


def with_order(labels: Labels, order: str | Iterable[object] | None = None) -> Labels:
    """Return the labels with their classes on a scale, where they lie on one.

    `order` goes from lowest to highest. Without it, numbered classes are a scale if the annotators
    confuse neighbours more than other classes.
    """
    order = order if isinstance(order, str) else [*map(cell_text, () if order is None else order)]
    if not (order := order or list(labels.order)):
        numbers = _numbers(labels.classes) if labels.votes else None
        if (
            numbers is None
            or len(numbers) < _FEWEST_CLASSES
            or not _confused_in_order(labels, ranks := np.argsort(numbers))
        ):
            return labels
        return replace(labels, order=tuple(labels.classes[index] for index in ranks))
    names = _split(order, labels.classes) if isinstance(order, str) else tuple(order)
    find, used = class_finder(names), np.unique(labels.candidates.indices).tolist()
    absent = [name for name in labels.classes if find(name) < 0]
    if absent and all(find(labels.classes[index]) >= 0 for index in used):
        return _with_added_classes(labels, names, absent)
    places = [*map(find, labels.classes)]
    if absent:
        raise InputError(
            f"The order ({listing(names)}) lacks {listing(absent)}. Give --order every class, from "
            "lowest to highest, or leave out an answer that is not on the scale with --missing."
        )
    if len(set(names)) < len(names) or len(set(places)) < len(places):
        raise InputError(f"The order ({listing(names)}) has a class twice. Give each once.")
    return replace(labels, order=names)


def _with_added_classes(labels: Labels, order: Sequence[str], added: Sequence[str]) -> Labels:
    """Place the classes that only corrections or gold name, or drop a scale that has no numbers."""
    numbers = _numbers([*order, *added])
    steps = set() if numbers is None else set(np.sign(np.diff(numbers[: len(order)])).tolist())
    if len(steps) == 1:
        return with_order(labels, sorted([*order, *added], key=float, reverse=steps == {-1}))
    warn(
        f"The new class {listing(added)} has no place in the order ({listing(order)}), so the "
        "classes are not taken as a scale. To keep the scale, give --order with that class, or "
        "correct its rows to `none of these`."
    )
    return replace(labels, order=())


def _split(text: str, classes: Sequence[str]) -> tuple[str, ...]:
    """Split the text at its commas, except those inside a class's name."""
    whole = sorted((re.escape(name) for name in classes if "," in name), key=len, reverse=True)
    names = re.findall(rf"\s*({'|'.join([*whole, '[^,]+'])})\s*(?:,|$)", text, re.IGNORECASE)
    return tuple(name.strip() for name in names)


def _confused_in_order(labels: Labels, ranks: np.ndarray) -> bool:
    """Return whether annotators confuse neighbouring classes most, all along the scale.

    At each step of the scale, take the pairs of votes on a row that lie on either side of it. Those
    of the two neighbours must be more, against chance, than the farther ones: by three standard
    errors over all steps, and at no step by less than half as much as overall, within one.
    """
    counts = _varied_counts(labels)[:, ranks]
    pairs = (counts.T @ counts.multiply(1 / (counts.sum(axis=1) - 1).clip(1)[:, None])).toarray()
    totals = pairs.sum(axis=0)
    near, expected = np.diagonal(pairs, 1), np.empty(len(ranks) - 1)
    for step in range(len(expected)):
        chance = np.outer(totals[: step + 1], totals[step + 1 :]) + 1e-9
        farther = pairs[: step + 1, step + 1 :].sum() - near[step]
        expected[step] = chance[-1, 0] * (farther + 1) / max(chance.sum() - chance[-1, 0], 1e-9)
    everywhere = near + np.sqrt(near) + 1 > expected * np.sqrt(near.sum() / expected.sum())
    return bool(
        (near - expected).sum() > _STANDARD_ERRORS * np.sqrt(near.sum()) and everywhere.all()
    )


def _varied_counts(labels: Labels) -> csr_array:
    """Return the counts of votes, with less weight for annotators who seldom vary their answer.

    A vote weighs its annotator's Gini-Simpson diversity over the crowd's, and at most 1. So an
    annotator who always gives the middle class, which is next to both others, shows no order.
    """
    assert labels.votes is not None
    votes = replace(labels.votes, weight=labels.votes.weight.astype(float))
    by_annotator = votes.by_annotator(len(labels.classes))
    answers, shares = (
        by_annotator.sum(axis=1),
        by_annotator.sum(axis=0) / max(by_annotator.sum(), 1e-9),
    )
    diversity = (answers**2 - (by_annotator**2).sum(axis=1) + 1) / (answers**2 - answers + 1)
    weight = (
        votes.weight * (diversity / np.maximum(diversity, 1 - shares @ shares))[votes.annotator]
    )
    return replace(labels, votes=replace(votes, weight=weight)).counts()

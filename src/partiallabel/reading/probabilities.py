"""Another model's probabilities: an id, and a column per class."""

from contextlib import suppress
from dataclasses import replace

import numpy as np

from partiallabel.data.labels import Labels, positions
from partiallabel.data.names import class_finder
from partiallabel.errors import InputError, listing
from partiallabel.reading.class_names import in_order
from partiallabel.reading.columns import read_features
from partiallabel.reading.ids import id_column, match_ids, read_ids
from partiallabel.reading.options import Reading
from partiallabel.reading.sheet import Sheet

_SLACK = 0.05  # Rounded probabilities may miss a sum of 1 by this much.
# A correlation is at chance below the first number of standard errors, and clear above the second.
_CHANCE, _CLEAR = 1.5, 3
_TELLING_ROWS = 100  # With fewer rows, even a fair model may not show above chance.


def _numbers(sheet: Sheet, names: list[str]) -> np.ndarray:
    table = read_features(sheet, Reading(), set(), [], dict.fromkeys(names, "number"))
    return table["number"].values


def probability_ids(sheet: Sheet, labels: Labels) -> str | None:
    """Return the column of ids. A class with a name such as `file` is not taken for it."""
    return id_column(sheet, Reading(ignore=labels.classes)) or sheet.index


def probabilities_in(
    sheet: Sheet, labels: Labels, notes: list[str]
) -> tuple[Labels, np.ndarray, np.ndarray]:
    """Return the labels, the rows that the sheet covers, and those rows' probabilities.

    The labels gain an unlabelled row for each id that only the sheet has.
    """
    find, key = class_finder(labels.classes), probability_ids(sheet, labels)
    columns = {find(name): name for name in sheet.columns if name != key and find(name) >= 0}
    voted = np.unique(labels.candidates.indices).tolist()  # A correction may add another class.
    if absent := [labels.classes[index] for index in voted if index not in columns]:
        raise InputError(
            f"{sheet.path} has no column for {listing(absent)}, only {listing(sheet.columns)}. "
            "Give it the columns id and then one per class, named as in the labels."
        )
    if key is None and set(labels.ids) != set(map(str, range(len(sheet)))):
        raise InputError(
            f"{sheet.path} has no ids. Add a column 'id' that holds the same ids as the labels."
        )
    names = list(columns.values())
    if others := [name for name in sheet.columns if name not in (key, sheet.index, *names)]:
        notes.append(
            f"{sheet.path}: these columns are not classes of the labels, and are not used: "
            f"{listing(others)}."
        )
    values, unvoted = np.zeros((len(sheet), len(labels.classes))), np.zeros(len(sheet))
    values[:, list(columns)] = _numbers(sheet, names)
    for name in others:
        with suppress(InputError):  # A column of text is no class.
            extra = _numbers(sheet, [name])[:, 0]
            unvoted += extra if ((extra >= 0) & (extra <= 1)).all() else 0
    totals = values.sum(axis=1)
    faulty = ~(values >= 0).all(axis=1) | (totals > 1 + _SLACK) | (totals + unvoted < 1 - _SLACK)
    values[totals == 0] = 1  # All of it went to classes that nobody voted for.
    for row in np.flatnonzero(faulty)[:1]:
        raise InputError(
            f"{sheet.where(row)}: {listing(values[row].round(4).tolist())} are not probabilities "
            "that sum to 1. Give each class's probability, not scores or percentages."
        )
    ids = read_ids(sheet, key, unique=True)
    rows = match_ids(ids, labels.ids, sheet.path, paths=False)
    if key is None and _fits_better(values, values[np.argsort(rows)], labels):
        rows = np.arange(len(labels))
        notes.append(
            f"{sheet.path} has no ids. Its rows were matched to the labels by position, since they "
            "fit best in their own order."
        )
    if (rows < 0).all():
        raise InputError(
            f"{sheet.where(0)}: none of its ids, such as {listing(ids[:2])}, is among the labels' "
            f"ids, such as {listing(labels.ids[:2])}. Use the same ids in both."
        )
    if left := len(labels) - int((rows >= 0).sum()):
        notes.append(
            f"{sheet.path} has no probabilities for {left:,} of the rows. Those rows are resolved "
            "from their labels alone."
        )
    if new := [ids[row] for row in np.flatnonzero(rows < 0)]:
        notes.append(f"{sheet.path}: {listing(new)} have no labels, and were added as unlabelled.")
        rows[rows < 0] = len(labels) + np.arange(len(new))
        labels = labels.take(np.r_[: len(labels), [-1] * len(new)], [*labels.ids, *new])
    order = np.argsort(rows)
    return labels, rows[order], (values / values.sum(axis=1)[:, None])[order].astype(np.float32)


def _standardised(values: np.ndarray) -> np.ndarray:
    return np.asarray((values - values.mean(axis=0)) / values.std(axis=0).clip(1e-9))


def _correlations(values: np.ndarray, labels: Labels) -> np.ndarray:
    """Correlate each class's share of the votes with each column, in standard errors."""
    counts = labels.counts().toarray()
    shares = _standardised(counts / counts.sum(axis=1, keepdims=True).clip(1e-9))
    return np.asarray(shares.T @ _standardised(np.nan_to_num(values)) / len(values) ** 0.5)


def _fits_better(values: np.ndarray, other: np.ndarray, labels: Labels) -> bool:
    """Return whether `values` goes clearly better with the votes than `other` does."""
    first, second = (_correlations(rows, labels).max(axis=1).mean() for rows in (values, other))
    return bool(first > second + _CLEAR)


def lined_up(array: np.ndarray, labels: Labels, notes: list[str]) -> tuple[np.ndarray, list[str]]:
    """Return an array's rows in the order of the labels, and the names of its columns.

    An array names neither, so its correlation with the votes tells whether it is as expected.
    """
    count = len(labels.classes)
    if array.ndim == 2 and labels.candidates.indices.max() < array.shape[1] < count:
        count = array.shape[1]  # Corrections added the other classes.
        labels = replace(
            labels, classes=labels.classes[:count], candidates=labels.candidates[:, :count]
        )
    expected = (
        f"An array is expected in the order of the ids ({listing(labels.ids, 3)}) and of the "
        f"classes ({listing(labels.classes, 20)}). For another order, pass a DataFrame with the "
        "ids as its index and the classes as its columns."
    )
    if array.ndim != 2 or len(array) != len(labels) or array.shape[1] < count:
        raise InputError(f"probabilities has the shape {array.shape}. {expected}")
    place = {id_: row for row, id_ in enumerate(in_order(labels.ids))}
    by_id = array[[place[id_] for id_ in labels.ids]]
    if _fits_better(by_id, array, labels):
        array = by_id
        notes.append(f"The probabilities' rows were taken to be sorted by id. {expected}")
    fit = _correlations(array, labels)
    columns, best, names = np.arange(count), fit.argmax(axis=1), positions(array.shape[1])
    if set(labels.classes) <= set(names):
        columns = np.array(labels.classes, int)
    elif len(names) > count:
        columns = np.full(count, -1)
    second, first = np.sort(fit)[:, -2:].T
    clear = len(set(best)) == count and (first > second.clip(0) + _CLEAR).all()
    if clear and (best != columns).any():
        columns, order = best, listing((labels.classes[i] for i in np.argsort(best)), 20)
        notes.append(f"The probabilities' columns were taken to be {order}. {expected}")
    elif columns[0] < 0:
        raise InputError(f"probabilities has {len(names)} columns for {count} classes. {expected}")
    else:
        used, testable = fit[np.arange(count), columns], (labels.sizes > 0).sum() >= _TELLING_ROWS
        if (testable and used.mean() < _CHANCE) or (first > used.clip(0) + _CLEAR).any():
            raise InputError(f"The probabilities hardly agree with the votes. {expected}")
    named = dict(zip(columns.tolist(), labels.classes, strict=True))
    return array, [named.get(index, f"column {index}") for index in range(len(names))]

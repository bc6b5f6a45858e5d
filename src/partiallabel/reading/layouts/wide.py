"""Telling a column per class from a column per annotator, where their names do not."""

from collections import Counter
from itertools import chain

import numpy as np

from partiallabel.data.cells import NUMBER
from partiallabel.data.names import normalise
from partiallabel.reading.abstentions import may_decline
from partiallabel.reading.columns import kind_of_words
from partiallabel.reading.layouts.roles import free_columns, label_columns
from partiallabel.reading.lead_ins import tokens_of, wrapped
from partiallabel.reading.markup import bare
from partiallabel.reading.options import (
    LABEL_NAMES,
    MISSING_NUMBERS,
    PERSON_NAMES,
    WORKER_NAMES,
    Reading,
    is_annotator_column,
    plain,
)
from partiallabel.reading.sheet import Sheet
from partiallabel.support.limits import FEWEST_ALIKE

_TICKS = {"true": 1.0, "yes": 1.0, "x": 1.0, "false": 0.0, "no": 0.0}


def counts_of(cells: set[str], reading: Reading) -> dict[str, float | None]:
    """For each cell a count or a tick; NaN for a blank; None for anything else."""

    def count(cell: str) -> float | None:
        key = normalise(cell)
        if key in MISSING_NUMBERS or reading.is_missing(cell):
            return np.nan
        if NUMBER.fullmatch(key) and 0 <= float(key) < 1e9:
            return float(key)
        return _TICKS.get(key)

    return {cell: count(cell) for cell in cells}


def columns_agree(cells: np.ndarray) -> bool:
    """Whether the columns rise and fall together, as annotators' do. Classes take from another."""
    cells = cells[cells.any(axis=1)][:5000]
    varying = cells[:, cells.std(axis=0) > 0] if len(cells) >= 20 else cells[:, :0]
    if (width := varying.shape[1]) < 2:
        return False
    # The variance of a sum of standardised columns is width + the sum of their correlations.
    total = (varying / varying.std(axis=0)).sum(axis=1)
    return bool((total.var() - width) / (width * (width - 1)) > 0.2)


def _sampled(sheet: Sheet) -> Sheet:
    return sheet.take(np.arange(0, len(sheet), len(sheet) // 2000 + 1))


def _words(cell: str) -> set[str]:
    return {token for token in tokens_of(cell) if token[-1].isalnum()} or {cell}


def named_annotators(sheet: Sheet, columns: list[str], labels: list[str]) -> list[str]:
    """Those of the columns that are named like annotators and whose values are answers.

    Answers name the classes of the `labels` column. Without one, they name what another such
    column names too. So `worker_age` is no annotator.
    """
    named = [column for column in columns if is_annotator_column(column)]
    if not named:
        return []
    sample = _sampled(sheet)
    cells = {column: Counter(filter(None, sample.text(column))) for column in (*named, *labels[:1])}
    words = {cell: _words(cell) for cell in set(chain(*cells.values()))}
    vocabulary = {c: set().union(*map(words.__getitem__, cells[c])) for c in cells}
    users = Counter(chain(*map(vocabulary.__getitem__, named)))
    classes = vocabulary[labels[0]] if labels else {word for word in users if users[word] > 1}

    def answers(column: str) -> bool:
        counts = cells[column]
        # A few cells show nothing, and a rule may be alone in naming its one class.
        if not labels and (counts.total() < FEWEST_ALIKE or len(counts) == 1):
            return True
        return 2 * sum(n for cell, n in counts.items() if words[cell] & classes) >= counts.total()

    return list(filter(answers, named))


def _answer_names(cells: dict[str, list[str]]) -> dict[str, str]:
    """The name that each cell gives, also where a column puts the same words around several."""
    name = {cell: normalise(bare(cell)) for cell in set(chain(*cells.values()))}
    users = Counter(chain(*({name[cell] for cell in column} for column in cells.values())))
    shared = [n for n in users if users[n] > 1 and not NUMBER.fullmatch(n)]
    inner = wrapped({n for n in users if users[n] == 1}, shared) if shared else {}
    uses = Counter(wrapper for _, wrapper in inner.values())
    classes = {n: held for n, (held, wrapper) in inner.items() if uses[wrapper] > 1}
    return {cell: classes.get(given, given) for cell, given in name.items()}


def answer_columns(sheet: Sheet, columns: list[str]) -> tuple[list[str], bool]:
    """The columns that are not features, and whether they answer with words and agree."""
    sample = _sampled(sheet)
    cells = {column: list(filter(None, sample.text(column))) for column in columns}
    name = {cell: normalise(cell) for c in sheet.find(["text"]) for cell in cells.get(c, ())}
    name |= _answer_names({c: given for c, given in cells.items() if plain(c) != "text"})
    names = {column: {name[cell] for cell in cells[column]} for column in columns}
    users = Counter(chain(*names.values()))
    words = {n for n in users if users[n] > 1 and not NUMBER.fullmatch(n)} - MISSING_NUMBERS
    sharing = [c for c in columns if 2 * sum(name[x] in words for x in cells[c]) > len(cells[c])]
    if len(sharing) < 2:
        return [c for c in columns if kind_of_words(c, cells[c]) != "text"], False
    classes = set(chain(*map(names.__getitem__, sharing)))
    kept = [c for c in columns if names[c] & classes or 2 * len(cells[c]) <= len(sample)]
    given = np.array([[name.get(cell, "") for cell in sample.text(c)] for c in sharing], object)
    both = (given[1:] != "") & (given[:-1] != "")
    first, second = given[1:][both], given[:-1][both]
    # Features may share words too, but annotators agree more often than with the row before.
    chance = (first != np.roll(second, 1)).sum()
    return kept, len(first) < 20 or bool((first != second).sum() < 0.75 * chance)


def wide_layout(sheet: Sheet, reading: Reading) -> str | None:
    """`counts`, `annotators`, or None where the cells allow both or neither."""
    if label_columns(sheet, reading) or len(columns := free_columns(sheet, reading)) < 2:
        return None
    if plain(sheet.across) in (*WORKER_NAMES, *PERSON_NAMES):
        return "annotators"
    if plain(sheet.across) in LABEL_NAMES:
        return "counts"
    columns = [column for column in columns if any(sheet.text(column))] or columns
    cells: list[set[str]] = []
    for column in columns:
        cells.append(set(sheet.text(column)))
        if any(NUMBER.fullmatch(cell) and not float(cell).is_integer() for cell in cells[-1]):
            return None
    count = counts_of(set().union(*cells), reading)
    blanks = "" in count or any(map(reading.is_missing, count))
    count.pop("", None)
    words = [cell for cell, value in count.items() if value is None]
    numbers = {value for value in count.values() if value is not None and value == value}
    if words and all(float(w) < 0 if NUMBER.fullmatch(w) else may_decline(w) for w in words):
        return "annotators"  # No count is negative, but an abstention is.
    if words and 0 in numbers and len(words) * 2 <= len(numbers):
        return "counts"  # Whose reader names the faulty cell.
    if words:
        name = _answer_names({c: list(given) for c, given in zip(columns, cells, strict=True)})
        names = [{name[cell] for cell in column if cell} for column in cells]
        users = Counter(chain(*names))
        shared = all(any(users[name] > 1 for name in column) for column in names if column)
        return "annotators" if shared and len(words) * 2 > len(count) else None
    if set(map(normalise, count)) & {"yes", "no"}:
        return None
    if 0 in numbers and blanks:
        # A table of counts writes either zeros or blanks, and leaves no row partly blank.
        partly = np.mean([np.array(sheet.text(column)) == "" for column in columns], axis=0)
        return "annotators" if ((partly > 0) & (partly < 1)).mean() > 0.2 else None
    if 0 in numbers and max(numbers) > 1:
        values = [[count.get(cell) for cell in sheet.text(column)[:5000]] for column in columns]
        if columns_agree(np.nan_to_num(np.array(values, float).T)):
            return "annotators"
    return "counts" if numbers == {1.0} or 0 in numbers else None

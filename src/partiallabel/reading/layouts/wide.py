"""Telling a column per class from a column per annotator, where their names do not.

The layouts `counts`, `annotators` and `raters` all read wide tables, and share these tests.
"""

from collections import Counter
from collections.abc import Iterable
from itertools import chain

import numpy as np

from partiallabel.data.cells import NUMBER
from partiallabel.data.names import normalise
from partiallabel.errors import InputError
from partiallabel.reading.class_names import may_decline, means_no_tag
from partiallabel.reading.columns import kind_of_words
from partiallabel.reading.layouts.roles import free_columns, label_columns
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
from partiallabel.reading.spellings import bare, tokens_of, wrapped
from partiallabel.support.limits import FEWEST_ALIKE

_TICKS = {"true": 1.0, "yes": 1.0, "x": 1.0, "false": 0.0, "no": 0.0}
_LARGEST_COUNT = 1e9  # A larger number is an id or a time, and no count of votes.
_SAMPLE_ROWS, _CORRELATED_ROWS = 2000, 5000  # Only samples are tested, to keep large files quick.
_FEWEST_ROWS = 20  # Fewer rows, or pairs of answers, may agree or differ by chance.
# Annotators' columns correlate by more. Counts of classes correlate negatively.
_LEAST_CORRELATION = 0.2
# Annotators disagree less than this share of what chance gives. Features do not.
_MOST_DISAGREEMENT = 0.75
# A table of counts has few partly blank rows if it writes zeros. Annotators leave more.
_MOST_PARTLY_BLANK = 0.2
_STANDARD_ERRORS = 2.0  # Unrelated columns correlate by more about once in forty times.


def counts_of(cells: set[str], reading: Reading) -> dict[str, float | None]:
    """Return each cell's count. A tick is 1, a blank is NaN, and anything else is None."""

    def count(cell: str) -> float | None:
        key = normalise(cell)
        if key in MISSING_NUMBERS or reading.is_missing(cell):
            return np.nan
        if NUMBER.fullmatch(key) and 0 <= float(key) < _LARGEST_COUNT:
            return float(key)
        return _TICKS.get(key)

    return {cell: count(cell) for cell in cells}


def _columns_agree(cells: np.ndarray) -> bool:
    """Return whether columns of numbers rise and fall together, as annotators' ratings do."""
    cells = cells[cells.any(axis=1)][:_CORRELATED_ROWS]
    varying = cells[:, cells.std(axis=0) > 0] if len(cells) >= _FEWEST_ROWS else cells[:, :0]
    if (width := varying.shape[1]) < 2:
        return False
    # The variance of a sum of standardised columns is width + the sum of their correlations.
    total = (varying / varying.std(axis=0)).sum(axis=1)
    return bool((total.var() - width) / (width * (width - 1)) > _LEAST_CORRELATION)


def _sampled(sheet: Sheet) -> Sheet:
    return sheet.take(np.arange(0, len(sheet), len(sheet) // _SAMPLE_ROWS + 1))


def _words(cell: str) -> set[str]:
    return {token for token in tokens_of(cell) if token[-1].isalnum()} or {cell}


def named_annotators(sheet: Sheet, columns: list[str], labels: list[str]) -> list[str]:
    """Return the columns that are named like annotators and whose values are answers.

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
    classes = vocabulary[labels[0]] if labels else set(_shared(vocabulary[c] for c in named))

    def holds_answers(column: str) -> bool:
        counts = cells[column]
        # A few cells show nothing, and a rule may be alone in naming its one class.
        if not labels and (counts.total() < FEWEST_ALIKE or len(counts) == 1):
            return True
        naming_a_class = sum(rows for cell, rows in counts.items() if words[cell] & classes)
        return 2 * naming_a_class >= counts.total()

    return list(filter(holds_answers, named))


def _shared(vocabularies: Iterable[set[str]]) -> list[str]:
    """Return the names that occur in more than one column, given each column's names."""
    return [name for name, columns in Counter(chain(*vocabularies)).items() if columns > 1]


def _answer_names(cells: dict[str, list[str]]) -> dict[str, str]:
    """Return the name that each cell gives, without words that recur around several names.

    A set such as `cat|dog` goes by its first name.
    """
    name_of = {
        cell: normalise(bare(cell.partition("|")[0])) for cell in set(chain(*cells.values()))
    }
    shared = _shared({name_of[cell] for cell in column} for column in cells.values())
    words = [name for name in shared if not NUMBER.fullmatch(name)]
    inner = wrapped(set(name_of.values()).difference(shared), words) if words else {}
    uses = Counter(wrapper for _, wrapper in inner.values())
    classes = {whole: name for whole, (name, wrapper) in inner.items() if uses[wrapper] > 1}
    return {cell: classes.get(whole, whole) for cell, whole in name_of.items()}


def answer_columns(
    sheet: Sheet, columns: list[str], *, tags: bool = False
) -> tuple[list[str], bool]:
    """Return the columns that are no features, and whether they share words and agree."""
    sample = _sampled(sheet)
    cells = {column: list(filter(None, sample.text(column))) for column in columns}
    name_of = {cell: normalise(cell) for c in sheet.find(["text"]) for cell in cells.get(c, ())}
    name_of |= _answer_names({c: cells[c] for c in columns if plain(c) != "text"})
    names = {column: {name_of[cell] for cell in cells[column]} for column in columns}
    gaps = MISSING_NUMBERS - {"none"} if tags else MISSING_NUMBERS
    words = {name for name in _shared(names.values()) if not NUMBER.fullmatch(name)} - gaps
    # A column of answers mostly holds words that another column has too.
    sharing = [c for c in columns if 2 * sum(name_of[x] in words for x in cells[c]) > len(cells[c])]
    if len(sharing) < 2:
        return [c for c in columns if kind_of_words(c, cells[c]) != "text"], False
    classes = set(chain(*map(names.__getitem__, sharing)))
    kept = [c for c in columns if names[c] & classes or 2 * len(cells[c]) <= len(sample)]
    answers = np.array(
        [[name_of.get(cell, "") for cell in sample.text(c)] for c in sharing], object
    )
    both = (answers[1:] != "") & (answers[:-1] != "")
    first, second = answers[1:][both], answers[:-1][both]
    # Features may share words too, but annotators agree more often than with the row before.
    by_chance = (first != np.roll(second, 1)).sum()
    agree = bool((first != second).sum() < _MOST_DISAGREEMENT * by_chance)
    return kept, agree or len(first) < _FEWEST_ROWS


def answered_cells(
    sheet: Sheet, cells: list[list[str]], reading: Reading
) -> tuple[np.ndarray, str]:
    """Return which of each annotator's `cells` are answers, and a note on how that was decided.

    With tags, a blank is either no answer or the answer "no tag". If it is an answer, annotators
    agree on where it belongs, and each of them mostly ticks something where all the others do. If
    it only shows who was asked, every row has someone's answer and blanks do not go together.
    """
    filled = np.array([[*map(bool, column)] for column in cells])
    written = set(chain(*cells)) if reading.tags else ()
    if filled.all() or not reading.tags or reading.is_missing(""):
        return filled, ""
    if spelt := sorted(cell for cell in written if cell == "[]" or means_no_tag(cell, reading)):
        return filled, f"{spelt[0]!r} was read as no tag, and a blank cell as no answer."
    others = filled.sum(axis=0) - filled
    has_blanks = np.flatnonzero((~filled).sum(axis=1) >= FEWEST_ALIKE)
    with np.errstate(invalid="ignore", divide="ignore"):
        scores = np.array([np.corrcoef(filled[a], others[a])[0, 1] for a in has_blanks])
    agrees = scores * filled.shape[1] ** 0.5 > _STANDARD_ERRORS
    unanimous = others == len(filled) - 1
    joins = 2 * (filled & unanimous).sum(axis=1) > unanimous.sum(axis=1)
    if len(has_blanks) and agrees.all() and joins.all():
        return np.ones_like(filled), (
            "a blank cell was read as no tag, since the annotators tend to leave the same rows "
            "blank. If a blank means that the row was not seen, add --missing ''."
        )
    if filled.shape[1] >= _FEWEST_ROWS and filled.any(axis=0).all() and not joins.any():
        return filled, (
            "a blank cell was read as no answer, since the annotators took turns and left "
            "different rows blank. Write `none` where someone found no tag."
        )
    raise InputError(
        f"{sheet.path}: a blank cell could mean that the annotator found no tag, or did not see "
        "the row. Write `none` in the cells without a tag, or add --missing '' (in Python, "
        "missing=['']) if every blank is a row that was not seen."
    )


def wide_layout(sheet: Sheet, reading: Reading) -> str | None:
    """Return "counts" or "annotators", or None where the cells allow both or neither."""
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
    count_of = counts_of(set().union(*cells), reading)
    blanks = "" in count_of or any(map(reading.is_missing, count_of))
    count_of.pop("", None)
    words = [cell for cell, value in count_of.items() if value is None]
    numbers = {value for value in count_of.values() if value is not None and value == value}
    if words and all(
        float(word) < 0 if NUMBER.fullmatch(word) else may_decline(word) for word in words
    ):
        return "annotators"  # No count is negative, but an abstention is.
    if words and 0 in numbers and len(words) * 2 <= len(numbers):
        return "counts"  # That layout's error will name the faulty cell.
    if words:
        # Annotators who answer with words each share some word with another.
        name_of = _answer_names(dict(zip(columns, map(list, cells), strict=True)))
        names = [{name_of[cell] for cell in column if cell} for column in cells]
        columns_with = Counter(chain(*names))
        shared = all(any(columns_with[name] > 1 for name in column) for column in names if column)
        return "annotators" if shared and len(words) * 2 > len(count_of) else None
    if set(map(normalise, count_of)) & {"yes", "no"}:
        return None
    if 0 in numbers and blanks:
        blank_share = np.mean([np.array(sheet.text(column)) == "" for column in columns], axis=0)
        return (
            "annotators"
            if ((blank_share > 0) & (blank_share < 1)).mean() > _MOST_PARTLY_BLANK
            else None
        )
    if 0 in numbers and max(numbers) > 1:
        values = [
            [count_of.get(cell) for cell in sheet.text(column)[:_CORRELATED_ROWS]]
            for column in columns
        ]
        if _columns_agree(np.nan_to_num(np.array(values, float).T)):
            return "annotators"
    return "counts" if numbers == {1.0} or 0 in numbers else None

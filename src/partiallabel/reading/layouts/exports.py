"""The steps that the platforms' layouts share, once an export has a row per answer.

An input is a column that the annotator was shown, and a question is one that the annotator filled
in. A layout chooses the question and the id with the functions here, and ends with `votes_of`.
"""

import re
from collections import Counter
from collections.abc import Sequence

from partiallabel.data.images import is_image_name
from partiallabel.data.names import normalise
from partiallabel.reading.answers import Answer, Answers, names_in
from partiallabel.reading.ids import distinct, looks_like_id, read_ids
from partiallabel.reading.options import REMARK_NAMES, Reading, plain, unprefixed
from partiallabel.reading.sheet import Sheet

_REMARKS = (*REMARK_NAMES, "feedback")
_GIVES_AWAY = re.compile(r"(^|[\W_])(gold|golden|truth|label|correct|expected)s?($|[\W_])", re.I)
_BEYOND_CHANCE = 2  # One unrelated column in forty exceeds chance by this many standard deviations.


def holds_files(sheet: Sheet, column: str) -> bool:
    """Return whether every cell of a column is an image's name or a link."""
    starts = ("/data/", "http://", "https://", "s3:", "gs:")
    return all(is_image_name(cell) or cell.startswith(starts) for cell in set(sheet.text(column)))


def gives_away(column: str) -> bool:
    """Return whether an input is named like the right answer."""
    return bool(_GIVES_AWAY.search(column))


def _is_remark(sheet: Sheet, question: str) -> bool:
    """Return whether a question is named like a remark, and its answers seldom recur."""
    if plain(unprefixed(question)) not in _REMARKS or question not in sheet.columns:
        return False
    counts = Counter(filter(None, sheet.text(question)))
    recurring = sum(count for count in counts.values() if count > 1)
    return len(counts) < 2 or 2 * recurring <= len(sheet)


def choose_question(
    sheet: Sheet, reading: Reading, questions: Sequence[str], container: str = ""
) -> str:
    """Return the question that --label-column names, or else the only one.

    `container` is the column that the questions were unpacked from. To name it chooses none of
    them.
    """
    if (named := reading.label_column) and plain(named) != plain(container):
        fitting = [q for q in questions if plain(named) in (plain(q), plain(unprefixed(q)))]
        return fitting[0] if fitting else sheet.named(named, "--label-column")
    ignored = set(map(plain, reading.ignore))
    questions = [q for q in questions if ignored.isdisjoint((plain(q), plain(unprefixed(q))))]
    asked = [q for q in questions if not _is_remark(sheet, q)] or questions
    flag = "--label-column" + ", which may be repeated for a run on each" * (len(asked) > 1)
    return sheet.one_of(asked, "the labels", flag)


def choose_id(sheet: Sheet, reading: Reading, *usual: str | None) -> str | None:
    """Return the column that --id-column names, or else the first of the `usual` ones."""
    named = reading.id_column or next(filter(None, usual), None)
    return named and sheet.named(named, "--id-column")


def identifying_input(sheet: Sheet, inputs: Sequence[str], task: str | None) -> str | None:
    """Return the input that tells the tasks apart: the user's id, or else a file's name.

    `task` is the column of the platform's own task id, if it has one.
    """
    if ids := [column for column in inputs if plain(unprefixed(column)) == "id"]:
        return ids[0]
    files = [column for column in inputs if holds_files(sheet, column)]
    id_like = [c for c in inputs if looks_like_id(c) and all(sheet.text(c)) and not gives_away(c)]
    # A file that several tasks ask different things about does not name an example.
    example_counts = {distinct(sheet, *inputs), task and distinct(sheet, task)} if files else set()
    if len(files) == 1 and distinct(sheet, files[0]) in example_counts:
        return files[0]
    one_per_task = [
        c for c in id_like if task is None or distinct(sheet, c) == distinct(sheet, task)
    ]
    return one_per_task[0] if len(one_per_task) == 1 else None


def offer_gold(answers: Answers, columns: Sequence[str]) -> None:
    """Take the export's right answers from the first of the columns that holds only classes."""
    sheet, names = answers.sheet, set(map(normalise, names_in(answers.choices)))
    for column in columns:
        if not answers.golden and sheet.words(column) <= names:
            answers.golden = {row: cell for row, cell in enumerate(sheet.text(column)) if cell}


def votes_of(
    sheet: Sheet,
    reading: Reading,
    id_column: str | None,
    inputs: Sequence[str],
    choices: Sequence[Answer],
    annotators: Sequence[str] = (),
    void: Sequence[bool] = (),
    why_void: str = "",
    *,
    silent: Sequence[bool] = (),
    asked: Sequence[Answer] = (),
) -> Answers:
    """Return a vote for each row of the sheet that has an answer and is not void.

    With tags, a row without a choice has the answer "no tag", unless it is `silent`.

    Parameters
    ----------
    id_column
        The column that names the examples. Without one, each row is an example.
    inputs
        The only columns that may become features.
    choices, annotators, void
        Each row's answer, who gave it, and whether it is left out.
    why_void
        What the note to the user calls the void rows, such as "tainted judgments".
    silent
        Whether nobody was asked the question in each row.
    asked
        The tags that each row was asked about, where that is not always all of them.
    """
    answers = Answers(
        sheet, read_ids(sheet, id_column), set(sheet.columns) - set(inputs), True, id_column
    )
    void, silent = (marks or [False] * len(sheet) for marks in (void, silent))
    given = [row for row, a in enumerate(choices) if (a or not silent[row]) and not void[row]]
    answers.rows = [row for row in given if choices[row] or reading.tags]
    answers.unticked = [row for row in given if not (choices[row] or reading.tags)]
    answers.asked = [asked[row] for row in answers.rows] if asked and reading.tags else []
    answers.choices = [choices[row] for row in answers.rows]
    answers.who = [annotators[row] for row in answers.rows] if annotators else []
    if any(void):
        answers.note(f"{sum(void):,} {why_void} were left out.")
    answers.gold = [c for c in inputs if c != id_column and _holds_answers(answers, c)]
    return answers


def _holds_answers(answers: Answers, column: str) -> bool:
    """Return whether an input restates the answers, and as a feature would give them away.

    Of these signs it needs two: it is named like the right answer, its values are the classes,
    and it agrees with the votes beyond chance.
    """
    classes = set(map(normalise, names_in(answers.choices)))
    values = {
        word if word in classes else word.partition("|")[0] for word in answers.sheet.words(column)
    }
    named, are_classes = gives_away(column), 2 * len(values & classes) > len(values)
    if named and are_classes:
        return True
    # Numbers are often classes and measurements alike, so they need the name.
    are_classes = are_classes and not all(map(str.isdecimal, values))
    if not (are_classes or (named and 1 < len(values) <= len(classes))):
        return False
    cells = answers.sheet.text(column)
    by_id = {
        answers.ids[row]: (row, answer)
        for row, answer in zip(answers.rows, answers.choices, strict=True)
    }
    pairs = [
        (normalise(cells[row]), normalise(answer[0][0]))
        for row, answer in by_id.values()
        if cells[row] and answer
    ]
    if named:  # In another vocabulary, a value stands for the class that it most goes with.
        meaning = dict(pair for pair, _ in reversed(Counter(pairs).most_common()))
        pairs = [(meaning[value], vote) for value, vote in pairs]
    return len(values) == 1 or _agree(pairs)


def _agree(pairs: Sequence[tuple[str, str]]) -> bool:
    """Return whether the two sides are equal more often than their frequencies explain."""
    left, right = (Counter(pair[side] for pair in pairs) for side in (0, 1))
    chance = sum(left[name] * right[name] for name in left) / max(len(pairs), 1) ** 2
    excess = sum(one == other for one, other in pairs) - len(pairs) * chance
    return excess > _BEYOND_CHANCE * (len(pairs) * chance * (1 - chance)) ** 0.5

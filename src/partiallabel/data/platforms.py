"""Result files of Amazon Mechanical Turk and Toloka."""

from partiallabel.data.answers import Answer, Answers
from partiallabel.data.images import is_image_name
from partiallabel.data.options import ID_NAMES, Reading, plain
from partiallabel.data.sheet import Sheet
from partiallabel.data.splitting import split_votes

_NOT_VOTES = {"rejected", "skipped", "expired"}


def _starting(sheet: Sheet, prefix: str) -> list[str]:
    return [column for column in sheet.columns if column.casefold().startswith(prefix)]


def detect(sheet: Sheet) -> str | None:
    if sheet.find(["workerid"]) and _starting(sheet, "answer."):
        return "mturk"
    if _starting(sheet, "input:") and _starting(sheet, "output:"):
        return "toloka"
    return None


def _choose(sheet: Sheet, prefix: str, named: str | None, what: str, flag: str) -> str:
    columns = _starting(sheet, prefix)
    if named:
        short = [column for column in columns if plain(column[len(prefix) :]) == plain(named)]
        return short[0] if short else sheet.named(named, flag)
    if flag == "--id-column" and len(columns) > 1:
        ids = [column for column in columns if plain(column[len(prefix) :]) == ID_NAMES[0]]
        columns = ids or columns
    return sheet.one_of(columns, what, flag)


def _read(
    sheet: Sheet, reading: Reading, prefixes: tuple[str, str], worker: str, status: str, task: str
) -> Answers:
    inputs, outputs = prefixes
    # Toloka puts an empty row between task suites.
    cells = [sheet.text(column) for prefix in prefixes for column in _starting(sheet, prefix)]
    if cells and not all(filled := [any(row) for row in zip(*cells, strict=True)]):
        sheet.columns = {name: values[filled] for name, values in sheet.columns.items()}
        sheet.lines = sheet.lines[filled]
        sheet.notes.append(f"{sheet.path}: {filled.count(False):,} rows without a task skipped.")
    key = _choose(sheet, inputs, reading.id_column, "the id", "--id-column")
    ids = sheet.text(key)
    # An input that is a sentence is the example itself; the platform's task id then names it.
    prose = any(" " in id_ and not is_image_name(id_) for id_ in ids)
    if prose and not reading.id_column and (tasks := sheet.find([task])):
        key, ids = tasks[0], sheet.text(tasks[0])
    used = set(sheet.columns) - set(_starting(sheet, inputs))
    found = Answers(ids, used - {key} if prose and key not in used else used, True, key)
    answers = _ticked_boxes(sheet, reading, outputs) or split_votes(
        sheet,
        _choose(sheet, outputs, reading.label_column, "the labels", "--label-column"),
        reading,
        "|" if outputs == "answer." else None,  # MTurk joins several choices with a bar.
    )
    states, workers = (
        sheet.text(columns[0]) if (columns := sheet.find([name])) else [""] * len(sheet)
        for name in (status, worker)
    )
    found.rows = [row for row, state in enumerate(states) if state.casefold() not in _NOT_VOTES]
    found.answers = [answers[row] for row in found.rows]
    found.who = [workers[row] for row in found.rows]
    if left_out := len(sheet) - len(found.rows):
        sheet.notes.append(f"{sheet.path}: {left_out:,} rejected or unfinished answers left out.")
    return found


def _ticked_boxes(sheet: Sheet, reading: Reading, prefix: str) -> list[Answer] | None:
    """Radio buttons and check boxes come as one true/false column per option."""
    columns = _starting(sheet, prefix)
    cells = [[cell.casefold() for cell in sheet.text(column)] for column in columns]
    if reading.label_column or len(columns) < 2 or set().union(*cells) - {"true", "false", ""}:
        return None
    names = [column[len(prefix) :].removesuffix(".on").rpartition(".")[2] for column in columns]
    return [
        tuple((name, False) for name, cell in zip(names, row, strict=True) if cell == "true")
        for row in zip(*cells, strict=True)
    ]


def read_mturk(sheet: Sheet, reading: Reading) -> Answers:
    # MTurk leaves out the trailing Approve and Reject cells of every row.
    sheet.notes[:] = [note for note in sheet.notes if "end early" not in note]
    return _read(sheet, reading, ("input.", "answer."), "workerid", "assignmentstatus", "hitid")


def read_toloka(sheet: Sheet, reading: Reading) -> Answers:
    names = ("assignmentworkerid", "assignmentstatus", "assignmenttaskid")
    return _read(sheet, reading, ("input:", "output:"), *names)

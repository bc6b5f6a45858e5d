"""A row per example and a column per rank of a taxonomy. The deepest filled cell is the label.

    id,family,genus,species
    a.jpg,Felidae,Panthera,Panthera leo
    b.jpg,Canidae,,

`reading.tree` is the taxonomy that the user gave, if any. With a column of annotators, rows are
votes.
"""

from partiallabel.data.names import normalise
from partiallabel.data.taxonomy import Lineage, Taxonomy
from partiallabel.errors import listing
from partiallabel.reading.answers import LEVEL, Answer, Answers, allowing
from partiallabel.reading.ids import worker_column
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.roles import answers_by_row, free_columns, label_columns
from partiallabel.reading.options import Reading, plain
from partiallabel.reading.sheet import Sheet
from partiallabel.reading.taxonomies import coarsest_first, lineages, named_ranks


def _by_depth(sheet: Sheet, reading: Reading) -> list[str]:
    """Return the columns that each hold names of one depth, if no two share a depth.

    Annotators' columns would share their depths.
    """
    assert reading.tree
    depth = {normalise(name): level for name, level in reading.tree.depth.items()}
    levels = {}
    for column in free_columns(sheet, reading):
        if sheet.columns[column].dtype == object:
            depths = set(map(depth.get, sheet.words(column)))
            if len(depths) == 1 and (level := depths.pop()) is not None:
                levels[column] = level
    all_differ = len(set(levels.values())) == len(levels)
    return sorted(levels, key=levels.__getitem__) if all_differ else []


def _columns(sheet: Sheet, reading: Reading) -> list[str]:
    """Return the columns of ranks, from the coarsest to the finest."""
    if not reading.tree:
        return named_ranks(sheet)
    ranks = sheet.find(map(plain, reading.tree.ranks))
    return ranks if len(ranks) > 1 else named_ranks(sheet) or _by_depth(sheet, reading)


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    if reading.label_column or reading.tags or not (reading.tree or labels_only):
        return Sign.NONE
    columns, labels = _columns(sheet, reading), label_columns(sheet, reading)
    # `class` and `category` are ranks too, but without a taxonomy they are the label.
    if len(columns) < 2 or set(labels) - set(columns if reading.tree else ()):
        return Sign.NONE
    return Sign.PLATFORM if worker_column(sheet, reading) else Sign.SEVERAL_COLUMNS


def _answer(path: Lineage, reading: Reading) -> Answer:
    """Return the answer for a row's names by rank. The deepest may list several candidates."""
    names = path[-1].split(reading.separator or "|") if path else []
    return allowing(LEVEL.join((*path[:-1], name.strip())) for name in names if name.strip())


def _contradictions(paths: list[Lineage], tree: Taxonomy) -> list[int]:
    """Return the rows whose deepest name is not below the name before it in the taxonomy."""
    in_tree = {path for path in set(paths) if len(path) > 1 and {*path[-2:]} <= tree.depth.keys()}
    wrong = {path for path in in_tree if not tree.below(path[-1]) <= tree.below(path[-2])}
    return [row for row, path in enumerate(paths) if path in wrong]


def read(sheet: Sheet, reading: Reading) -> Answers:
    worker = worker_column(sheet, reading)
    free = [column for column in free_columns(sheet, reading) if column != worker]
    columns = _columns(sheet, reading) or coarsest_first(sheet, free)
    paths = lineages(sheet, columns, reading)
    answer_of = {path: _answer(path, reading) for path in set(paths)}
    choices = [answer_of[path] for path in paths]
    answers = answers_by_row(sheet, reading, columns, choices, votes=worker is not None)
    if reading.tree and (rows := _contradictions(paths, reading.tree)):
        answers.note(
            f"in rows {listing(sheet.lines[rows])} the ranks disagree with the taxonomy. The "
            "deepest rank was taken as the label."
        )
    answers.used.update([worker] if worker else ())
    answers.who = sheet.text(worker) if worker else []
    return answers

"""Full and aggregated reports of Appen, which was Figure Eight and before that CrowdFlower.

    _unit_id,_worker_id,_tainted,sentiment,text
    101,7,false,positive,Great phone
    101,9,false,neutral,Great phone

A unit is an example, and a judgment is a vote. A full report, as above, has a row per judgment. An
aggregated one has a row per unit, and a column such as `sentiment:confidence`.
"""

from itertools import chain

from partiallabel.reading.answers import Answers, split_votes
from partiallabel.reading.ids import distinct
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.exports import choose_id, choose_question, offer_gold, votes_of
from partiallabel.reading.layouts.roles import label_columns
from partiallabel.reading.options import Reading
from partiallabel.reading.sheet import Sheet, objects

_UNIT = "_unit_id"
_BESIDE_A_QUESTION = (":confidence", "_gold", "_gold_reason")


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    return Sign.PLATFORM if _UNIT in sheet.columns else Sign.NONE


def _lists_all_answers(sheet: Sheet, question: str) -> bool:
    """Return whether Appen's aggregation was `all`, which lists a cell's judgments in lines."""
    if any(map(sheet.words, sheet.present(f"{question}:confidence"))):
        return False
    counts = zip(sheet.text(question), sheet.optional("trustedjudgments"), strict=True)
    return any("\n" in cell and str(cell.count("\n") + 1) == count for cell, count in counts)


def read(sheet: Sheet, reading: Reading) -> Answers:
    unit = sheet.named(_UNIT, "--layout appen")
    free = [
        column
        for column in sheet.columns
        if not column.startswith(("_", "orig_")) and not column.endswith(_BESIDE_A_QUESTION)
    ]
    # Inputs and answers are not marked, but an input is the same in all of a unit's judgments.
    unit_count = distinct(sheet, unit)
    varying = [column for column in free if distinct(sheet, unit, column) > unit_count]
    marked = [c for c in free if any(c + suffix in sheet.columns for suffix in _BESIDE_A_QUESTION)]
    label_like = [column for column in label_columns(sheet, reading) if column in free]
    questions = marked or [c for c in label_like if c in varying] or varying or label_like or free
    question = choose_question(sheet, reading, questions)
    inputs = [column for column in free if column not in (question, *marked, *varying)]
    ids = [c for c in inputs if c.casefold() == "id" and distinct(sheet, c) == unit_count]
    id_column = choose_id(sheet, reading, *ids, unit)
    separator = "\n"  # Check boxes are a line each, but within a listed judgment bars join them.
    if _lists_all_answers(sheet, question):
        judgments = [cell.split("\n") for cell in sheet.text(question)]
        sheet = sheet.take([row for row, lines in enumerate(judgments) for _ in lines])
        sheet, separator = sheet.with_columns({question: objects(chain(*judgments))}), "|"
    choices = split_votes(sheet, question, reading, separator)
    tainted = [cell.casefold() == "true" for cell in sheet.optional("tainted")]
    annotators = sheet.optional("workerid")
    answers = votes_of(
        sheet, reading, id_column, inputs, choices, annotators, tainted, "tainted judgments"
    )
    offer_gold(answers, sheet.present(f"{question}_gold"))  # Test questions have one.
    answers.are_votes = any(annotators) or unit_count < len(sheet)
    if separator != "|":
        answers.split_listed_votes(question)  # The count of judgments may have been deleted.
    return answers

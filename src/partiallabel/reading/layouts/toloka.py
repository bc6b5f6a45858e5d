"""Pool results of Toloka, with a row per worker and task. The file's cells are separated by tabs.

INPUT:image  OUTPUT:animal  GOLDEN:animal  ASSIGNMENT:worker_id  ASSIGNMENT:status
a.jpg        cat            cat            w7                    APPROVED
b.jpg        dog                           w9                    SUBMITTED
"""

from partiallabel.reading.answers import Answers
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.assignments import read_assignments, starting
from partiallabel.reading.options import Reading
from partiallabel.reading.sheet import Sheet


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    return Sign.PLATFORM if starting(sheet, "input:") and starting(sheet, "output:") else Sign.NONE


def read(sheet: Sheet, reading: Reading) -> Answers:
    return read_assignments(
        sheet,
        reading,
        prefixes=("input:", "output:"),
        worker="assignmentworkerid",
        status="assignmentstatus",
        task="assignmenttaskid",
    )

"""Answers with several choices, which mean either "one of these" or "all of these".

Sizes and overlaps of the sets do not tell the two apart: people who doubt list the same look-alike
classes, as people who tag list the same tags. Empty answers do. Someone in doubt lists more classes
rather than none, so where annotators agree that nothing applies, a row can lack every class.
"""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from partiallabel.errors import InputError
from partiallabel.reading.answers import Answers
from partiallabel.reading.options import SET_NAMES, plain
from partiallabel.support.limits import FEWEST_ALIKE

_OFTEN = 0.05  # Below this share of the answers, either reading gives much the same labels.
# Hard rows draw some abstentions together. Real tags reach a kappa of 0.35 to 0.85 on "no tag",
# except where most empty answers are lapses.
_LEAST_KAPPA = 0.25


def _agree_on_nothing(files: Sequence[Answers]) -> bool:
    """Return whether annotators leave the same rows empty, by the kappa of Fleiss (1971)."""
    empty, filled = Counter[str](), Counter[str]()
    for file in files:
        empty.update(file.ids[row] for row in file.unticked)
        for row, answer in zip(file.rows, file.choices, strict=True):
            (filled if answer else empty)[file.ids[row]] += 1
    if sum(count > 1 and id_ not in filled for id_, count in empty.items()) < FEWEST_ALIKE:
        return False
    ids = empty.keys() | filled.keys()
    empties, others = (np.array([counts[id_] for id_ in ids]) for counts in (empty, filled))
    pairs = empties + others - 1
    observed, chance = empties @ (empties - 1), empties @ pairs / ((empties + others) @ pairs)
    return bool(observed > (empties @ pairs) * (chance + _LEAST_KAPPA * (1 - chance)))


def one_of_these(files: Sequence[Answers]) -> list[str]:
    """Return a note if answers often hold several classes, and stop if they seem to be tags."""
    files = [file for file in files if set(map(plain, file.used)).isdisjoint(SET_NAMES)]
    uses = Counter(answer for file in files for answer in file.choices if answer)
    several = sum(n for a, n in uses.items() if len({term for term in a if term[1] is False}) > 1)
    is_often = several > _OFTEN * uses.total()
    if several and any(file.are_multi_label for file in files):
        reason = "the export calls its task multi-label"
    elif is_often and _agree_on_nothing(files):
        reason = "the annotators also agree on rows where they choose nothing"
    elif is_often:
        return [
            f"{several / uses.total():.0%} of the answers hold several choices, and were read as "
            '"one of these". If they mean "all of these", add --tags (in Python, tags=True).'
        ]
    else:
        return []
    raise InputError(
        f"{', '.join(str(file.sheet.path) for file in files)}: {several:,} answers hold several "
        f'choices, and {reason}. So they seem to be tags. Add --tags if such an answer means "all '
        'of these", or --one-class if it means "one of these". In Python, pass `tags=True` or '
        "`one_class=True` to read_labels."
    )

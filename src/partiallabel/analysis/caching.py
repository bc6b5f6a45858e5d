"""Each fact about a result is computed once, for the summary, the CSV files and the report."""

from collections.abc import Callable
from copy import copy
from functools import wraps
from typing import TypeVar
from weakref import WeakKeyDictionary

_Subject = TypeVar("_Subject")
_Fact = TypeVar("_Fact")


def once(compute: Callable[[_Subject], _Fact]) -> Callable[[_Subject], _Fact]:
    """Remember what `compute` returns for as long as its argument, an `Outcome` or `Labels`, lives.

    Each caller gets a copy, since a table may be handed to the user.
    """
    facts = WeakKeyDictionary[_Subject, _Fact]()

    @wraps(compute)
    def remembered(subject: _Subject) -> _Fact:
        if subject not in facts:
            facts[subject] = compute(subject)
        return copy(facts[subject])

    return remembered

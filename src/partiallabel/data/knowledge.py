"""What the user knows besides the examples and their labels."""

from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

_APART = {"apart": True}


@dataclass(frozen=True, kw_only=True)
class Knowledge:
    """The options that `runs.assembling.assemble` joins to the labels, for `fit` and `resolve`.

    A field starts as the command's text or path, or as the Python caller's value. `assemble` checks
    it, and leaves it in `Dataset.knowledge` as values that JSON can hold. A run stores it, the
    printed command repeats it, `--resume` compares it, and `--from` takes it over.

    A field's metadata may say more. `flag` is its flag, if that has another name. `columns` is the
    header of the CSV file in which the command takes a dict. `apart` means that a run keeps the
    field in a place of its own, and not in `Record.knowledge`.

    Attributes
    ----------
    corrections
        Files of decisions on single rows, which overrule their labels.
    gold
        The true labels of random rows, as a path or as `reading.gold.gold_sheet` takes them.
    probabilities
        Another model's probabilities, as a path or a `Sheet`. Only `resolve` takes them.
    order
        The classes of a scale, from lowest to highest.
    descriptions
        Words for some classes, as a path or a dict. Only `fit` takes them.
    class_shares
        How common the classes are, as `cat=0.9,dog=0.1` or a dict.
    adjudicator
        The annotator whose answers are final.
    prices
        What a vote by each annotator costs, as a path or a dict.
    threshold
        The probability from which a tag is given.
    """

    corrections: tuple[Path, ...] = field(default=(), metadata=_APART)
    gold: Any = field(default=None, metadata=_APART)
    probabilities: Any = field(default=None, metadata=_APART)
    order: Any = field(default=None, metadata=_APART)
    descriptions: Any = field(
        default=None, metadata=_APART | {"flag": "describe", "columns": ("class", "description")}
    )
    class_shares: Any = None
    adjudicator: Any = None
    prices: Any = field(default=None, metadata={"columns": ("annotator", "price")})
    threshold: float | None = None

    def stored(self) -> dict[str, Any]:
        """Return the options that were given and belong in `Record.knowledge`."""
        names = [item.name for item in fields(self) if "apart" not in item.metadata]
        return {name: value for name in names if (value := getattr(self, name)) is not None}

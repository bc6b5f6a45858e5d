"""Units that a cell may name, and the words for true and false."""

YES_OR_NO = "yes/no"  # This is the unit of numbers that were written as `TRUTH_VALUES`.
TRUTH_VALUES = dict.fromkeys("yes y true t 1".split(), 1) | dict.fromkeys(
    "no n false f 0".split(), 0
)

# For each quantity, its units' spellings and sizes. The imperial ones are exact by definition.
_QUANTITIES: tuple[dict[str, float], ...] = (
    {"mg": 1e-3, "g gram grams": 1, "kg kgs": 1e3, "oz": 28.349523125, "lb lbs": 453.59237},
    {"mm": 1e-3, "cm": 1e-2, "m": 1, "km": 1e3}
    | {"in inch inches": 0.0254, "ft feet": 0.3048, "mi mile miles": 1609.344},
    {"ml": 1e-3, "cl": 1e-2, "l": 1},
    {"km/h kph": 1, "mph": 1.609344, "m/s": 3.6},
    {"ms": 1e-3, "s sec secs second seconds": 1, "min mins minute minutes": 60}
    | {"h hr hrs hour hours": 3600, "day days": 86_400, "week weeks": 604_800},
)
_UNITS = {
    spelling: (quantity, size)
    for quantity, sizes in enumerate(_QUANTITIES)
    for spellings, size in sizes.items()
    for spelling in spellings.split()
}


def is_known_unit(unit: str) -> bool:
    return unit.casefold() in _UNITS


def conversion(unit: str, to: str) -> float | None:
    """Return the factor from one unit to another, or None if they cannot be converted."""
    if unit.casefold() == to.casefold():
        return 1.0
    source, target = _UNITS.get(unit.casefold()), _UNITS.get(to.casefold())
    return source[1] / target[1] if source and target and source[0] == target[0] else None

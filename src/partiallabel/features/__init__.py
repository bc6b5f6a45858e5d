"""Typed columns into numbers. A new type is a subclass of `Featuriser` and a line here.

No module of this package imports torch. Only `encoders` does, to run or export a backbone.
"""

from partiallabel.features.base import Featuriser
from partiallabel.features.categories import Categories
from partiallabel.features.dates import ORDERS, Dates, date_orders
from partiallabel.features.durations import Durations
from partiallabel.features.images import FrozenImages
from partiallabel.features.numbers import Numbers
from partiallabel.features.texts import Texts

__all__ = ["FEATURISERS", "ORDERS", "date_orders"]

# Each column type has a featuriser, and their features stand side by side in this order. Texts
# stay last, so that their words can be left out.
FEATURISERS: dict[str, type[Featuriser]] = {
    "number": Numbers,
    "category": Categories,
    "duration": Durations,
    "date": Dates,
    "image": FrozenImages,
    "text": Texts,
}

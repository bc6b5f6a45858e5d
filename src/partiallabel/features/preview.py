"""An example as a person sees it."""

import base64
import io

from partiallabel.data.table import Table
from partiallabel.errors import InputError, shorten
from partiallabel.features import FEATURISERS

_ORDER = {"text": 0, "number": 2}  # Numbers come last, as they are many and say least.


def preview(table: Table, row: int, side: int, length: int | None) -> dict[str, str]:
    """Return a row's first "image" as a data URL, and its other cells as lines of text.

    The lines are under "text" if the table has a column of text, and otherwise under "features".
    The image has at most `side` pixels a side, and the lines at most `length` characters.
    """
    shown, lines = {}, list[str]()
    for images in table.images[:1]:
        try:
            image = images.open(row, side)
        except InputError as error:
            return {"text": str(error)}
        image.thumbnail((side, side))
        image.info.clear()  # A comment or a colour profile can be larger than the picture.
        # A thumbnail is shown enlarged, so it gets the higher quality.
        image.save(buffer := io.BytesIO(), "JPEG", quality=90 if max(image.size) <= 48 else 78)
        shown["image"] = "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()
    for name, columns in sorted(table.by_type.items(), key=lambda item: _ORDER.get(item[0], 1)):
        if name != "image":
            lines += map(FEATURISERS[name].shown, columns.names[:length], columns.values[row])
    if lines:
        shown["text" if "text" in table.by_type else "features"] = shorten("\n".join(lines), length)
    return shown

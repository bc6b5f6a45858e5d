"""An example as something to look at: a small image, or text."""

import base64
import io

from partiallabel.data.examples import Examples, Table
from partiallabel.data.images import Images
from partiallabel.errors import InputError


def shorten(text: str, length: int | None) -> str:
    return text if length is None or len(text) <= length else text[: length - 1] + "…"


def row_text(table: Table, row: int, length: int | None) -> str:
    lines = [values[row] for values in table.texts.values()]
    lines += [f"{name}: {values[row]}" for name, values in table.categories.items()]
    numbers = zip(table.names[:length], table.numbers[row].tolist(), strict=False)
    lines += [f"{name}: {value:.4g}" if value == value else f"{name}:" for name, value in numbers]
    return shorten("\n".join(lines), length)


def preview(examples: Examples, row: int, side: int, length: int) -> dict[str, str]:
    """{"image": a data URL}, {"text": prose} or {"features": lines of name: value}."""
    if not isinstance(examples, Images):
        return {"text" if examples.texts else "features": row_text(examples, row, length)}
    try:
        image = examples.open(row, side)
    except InputError as error:
        return {"text": str(error)}
    image.thumbnail((side, side))
    image.info.clear()  # A comment or a colour profile can be larger than the picture.
    image.save(buffer := io.BytesIO(), "JPEG", quality=90 if max(image.size) <= 48 else 78)
    return {"image": "data:image/jpeg;base64," + base64.b64encode(buffer.getvalue()).decode()}

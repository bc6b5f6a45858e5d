"""The body of a request, in JSON or as a multipart form, as rows of cells."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any, NoReturn

from python_multipart.multipart import Field, File, FormParser, parse_options_header

from partiallabel.errors import InputError, listing

Row = dict[str, Any]

MOST_BYTES = 16_000_000  # This holds a phone's photo in base64. Parsed, JSON takes many times more.
_MOST_PARTS = 10_000  # A form is parsed in Python, at some 50 microseconds a part.
_SHAPE = 'Send JSON like {"rows": [{"column": "value"}]}.'


class MalformedError(InputError):
    """The body of a request cannot be parsed."""


class TooLargeError(InputError):
    """A request passes one of the service's limits."""


@dataclass(frozen=True)
class Body:
    """The bytes of a request, and its Content-Type header."""

    content: bytes
    content_type: str = ""

    def rows(self, image_column: str | None) -> list[Row]:
        """Return the rows. Given an `image_column`, a file under any field name belongs to it."""
        if self.content_type.lower().startswith("multipart/form-data"):
            return _form_rows(self, image_column)
        return _json_rows(self.content)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"it holds {name}, and a missing value is written as null")


def _json_rows(content: bytes) -> list[Row]:
    try:
        document = json.loads(content, parse_constant=_refuse_constant)
    except RecursionError:
        raise MalformedError(f"The request's JSON is nested too deeply. {_SHAPE}") from None
    except ValueError as error:
        raise MalformedError(f"The request is not valid JSON: {error}. {_SHAPE}") from None
    rows = document.get("rows") if isinstance(document, dict) else None
    if not isinstance(rows, list):
        raise InputError(f'The request has no list under "rows". {_SHAPE}')
    if others := document.keys() - {"rows"}:
        raise InputError(
            f'The request has {listing(sorted(others))} beside "rows". Send only the rows, and '
            "give options such as --coverage to `partiallabel serve`."
        )
    for number, row in enumerate(rows):
        if not isinstance(row, dict):
            raise InputError(f"The request, row {number}: the row is not an object. {_SHAPE}")
    return rows


def _form_rows(body: Body, image_column: str | None) -> list[Row]:
    """Return a form's rows: the nth field or file of each name is a cell of the nth row."""
    parts: list[Field | File] = []
    ended: list[bool] = []

    def keep(part: Field | File) -> None:
        parts.append(part)
        if len(parts) > _MOST_PARTS:
            raise TooLargeError(f"The form exceeds the limit of {_MOST_PARTS:,} fields. Split it.")

    columns: dict[str, list[Any]] = defaultdict(list)
    file_names = []
    try:
        FormParser(
            "multipart/form-data",
            on_field=keep,
            on_file=keep,
            on_end=lambda: ended.append(True),
            boundary=parse_options_header(body.content_type)[1].get(b"boundary"),
            config={"MAX_MEMORY_FILE_SIZE": MOST_BYTES},  # A larger file would go to disk.
        ).write(body.content)
        if not ended:
            raise ValueError("its closing boundary is missing")
        for part in parts:
            name = (part.field_name or b"").decode()
            if isinstance(part, File):
                part.file_object.seek(0)
                columns[image_column or name].append(part.file_object.read())
                file_names.append((part.file_name or b"").decode(errors="replace"))
            else:
                columns[name].append((part.value or b"").decode())
    except TooLargeError:
        raise
    except ValueError as error:
        raise MalformedError(f"The request is not a valid multipart form: {error}.") from None
    if len(set(map(len, columns.values()))) > 1:
        counts = (f"{name}: {len(cells)}" for name, cells in columns.items())
        raise InputError(
            f"The form's columns differ in length ({listing(counts)}). Repeat each field once for "
            "every row."
        )
    if image_column and file_names and len(file_names) == len(columns[image_column]):
        columns.setdefault("id", file_names)
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]

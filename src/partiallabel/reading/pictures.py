"""A table's column of images: paths, the files' bytes, data URLs, or images in memory.

Columns that name files of other media are refused here.
"""

import base64
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from partiallabel.data.images import Images, is_image_name, pixels_from_array
from partiallabel.errors import InputError, listing
from partiallabel.reading.options import MISSING_NUMBERS, plain
from partiallabel.reading.sheet import Sheet, objects

_SIGNATURES = tuple(b"\x89PNG \xff\xd8\xff BM GIF8 II*\0 MM\0* RIFF P5 P6".split())
FILE_PROPERTIES = ("width", "height", "channels", "filesize")
_SAMPLE = 50  # So many of a column's files show where they are and what they are.
_OTHER_MEDIA = {
    suffix: medium
    for medium, suffixes in {
        "sound": "wav mp3 flac ogg oga opus m4a aac aif aiff wma au amr mid midi",
        "video": "mp4 m4v mov avi mkv webm wmv mpg mpeg flv 3gp",
        "document": "pdf doc docx odt rtf ppt pptx xls xlsx epub txt eml",
        "web": "html htm",
        "data": "npy npz mat h5 nii edf csv",
    }.items()
    for suffix in suffixes.split()
}


def _item(cell: Any) -> Any:
    """Return a cell's bytes or path. Hugging Face keeps both, and Prodigy embeds a data URL."""
    if isinstance(cell, dict):
        return cell.get("bytes") or cell.get("path") or ""
    if isinstance(cell, str) and cell.startswith("data:image/"):
        with suppress(ValueError):
            return base64.b64decode(cell.partition(",")[2])
    return "" if isinstance(cell, str) and cell.casefold() in MISSING_NUMBERS else cell


def _exists(path: Path) -> bool:
    with suppress(OSError, ValueError):  # Any text may be in a cell.
        return path.is_file()
    return False


def images_in(sheet: Sheet, column: str, *, certain: bool = False) -> np.ndarray | None:
    """Return a column as the items of `Images`, or None if it holds no images.

    With `certain` the column is known to hold images, and the result is never None.
    """
    cells = sheet.columns[column]
    first = next(filter(None, map(_item, cells)), None) if cells.dtype == object else None
    if isinstance(first, Image.Image):
        return cells
    is_image = (
        first.startswith(_SIGNATURES) and first[8:12] not in (b"WAVE", b"AVI ")
        if isinstance(first, bytes)
        else isinstance(first, str) and is_image_name(first)
    )
    if not (is_image or certain):
        return None
    cells = cells if cells.dtype == object else objects(sheet.text(column))
    items = [i if isinstance(i, bytes) else str(i).replace("\\", "/") for i in map(_item, cells)]
    paths = [item for item in items if item and isinstance(item, str)]
    folder = _folder_of(sheet, paths)
    if folder is None and len(paths) == sum(map(bool, items)) and not certain:
        return None
    folder = folder or sheet.path.parent
    return objects(str(folder / item) if item and isinstance(item, str) else item for item in items)


def _folder_of(sheet: Sheet, paths: list[str]) -> Path | None:
    """Return the folder from which some of the paths lead to files, or None."""
    here = sheet.path.parent
    folders = (here, Path(), here / "images", here / sheet.path.stem)
    sample = paths[:: len(paths) // _SAMPLE + 1]
    return next(
        (folder for folder in folders if any(_exists(folder / path) for path in sample)), None
    )


def describes_the_files(sheet: Sheet, column: str, image_column: str) -> bool:
    """Return whether a column such as `width` only repeats a property of the first image."""
    if plain(column) not in FILE_PROPERTIES:
        return False
    first = sheet.take(np.arange(min(len(sheet), _SAMPLE)))
    items = images_in(first, image_column, certain=True)
    assert items is not None
    for item, cell in zip(items, first.text(column), strict=True):
        with suppress(InputError, OSError):
            if item and not isinstance(item, Image.Image):
                size = len(item) if isinstance(item, bytes) else Path(item).stat().st_size
                sides = Images(objects([item])).open(0).size
                return cell in map(
                    str, (*sides, size) if plain(column) != "channels" else (1, 3, 4)
                )
    return False


def refuse_other_media(sheet: Sheet, column: str, *, even_if_absent: bool) -> bool:
    """Stop at a column of sound files and the like, whose names would be learnt in their place.

    Returns whether it names such files that are absent. Links to web pages may be text.
    """
    if sheet.columns[column].dtype != object:
        return False
    cells = sheet.columns[column][:: len(sheet) // _SAMPLE + 1].tolist()
    cells = [cell.get("path") if isinstance(cell, dict) else cell for cell in cells]
    paths = [cell.replace("\\", "/") for cell in cells if cell and isinstance(cell, str)]
    media = [_OTHER_MEDIA.get(Path(path.partition("?")[0]).suffix[1:].lower()) for path in paths]
    if 2 * media.count(None) >= len(media):
        return False
    names_files = 2 * media.count("web") < len(media)
    if (even_if_absent and names_files) or _folder_of(sheet, paths):
        path, medium = next(pair for pair in zip(paths, media, strict=True) if pair[1])
        raise InputError(
            f"{sheet.path}: {column!r} names {medium} files, such as {listing([path])}, and those "
            "are not read. Put their features, their text or images of them into the table, and "
            f"leave this column out (--ignore {column!r}). To learn from the file names alone, "
            "name the column with --text-column, or in Python remove the names' suffixes."
        )
    return names_files


def in_memory(values: Any) -> np.ndarray | None:
    """Return Pillow's images or arrays of pixels as the items of `Images`, or else None."""
    images = [v for v in values if not (v is None or (isinstance(v, float) and v != v))]
    if not images or not all(
        isinstance(v, Image.Image) or getattr(v, "ndim", 0) in (2, 3) for v in images
    ):
        return None

    def loaded(value: Any) -> Image.Image:
        if not isinstance(value, Image.Image):
            pixels = np.asarray(value)
            if (pixels.dtype == np.uint16 and pixels.ndim == 2) or pixels.shape[2:] == (4,):
                return Image.fromarray(pixels)
            return Images(pixels_from_array(pixels[None], "X")).open(0)
        value.load()  # Its file may be closed later.
        return value

    return objects("" if v is None or isinstance(v, float) else loaded(v) for v in values)

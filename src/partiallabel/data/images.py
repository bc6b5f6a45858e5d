"""Images in files or in memory, decoded to upright RGB."""

import hashlib
import io
import os
import tempfile
import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from partiallabel.errors import InputError
from partiallabel.support import limits
from partiallabel.support.files import cache_folder
from partiallabel.support.machine import threads
from partiallabel.support.progress import Progress

# The formats are named, because some of Pillow's decoders (EPS) run an outside program.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
SUFFIXES = frozenset(
    {".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".ppm", ".pgm"}
)
# These files become rows, so that they are reported as unreadable instead of vanishing.
_UNSUPPORTED = frozenset({".heic", ".heif", ".avif", ".jxl", ".jp2", ".dcm", ".dng", ".svg"})
# Storage servers and operating systems keep thumbnails and deleted files in these folders.
_SYSTEM_FOLDERS = frozenset(
    {"__macosx", "@eadir", "@__thumb", "@recycle", "@recently-snapshot", "#recycle", "#snapshot"}
    | {"$recycle.bin", "system volume information", "lost+found"}
)
_UPRIGHT: dict[object, Image.Transpose] = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
_GREY = (128, 128, 128)
_MISSING_SIDE = 32  # A missing image is all grey, so any small size will do.
_SIDE_SAMPLE, _LEVEL_SAMPLE = 15, 100  # Only this many images are decoded, to save time.
_DRAFT_SIDE = 256  # To save time, a large JPEG is measured at a reduced size of at least this.
_HOT_PIXELS = 0.001  # This share of the pixels at either end may be faults of the sensor.

warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)

PIXELS_IN_MEMORY = 512 << 20  # A set of more bytes than this is kept on disk.
_IMAGES_AT_ONCE = 256


@dataclass(frozen=True)
class Framing:
    """How an image becomes a square of bytes.

    Attributes
    ----------
    whole : bool
        Whether the frame is padded with grey. Otherwise it is cut to its centre square.
    levels : (float, float) or None
        The values of black and white in images of more than 8 bits. None takes each image's range.
    """

    whole: bool = True
    levels: tuple[float, float] | None = None


@dataclass(frozen=True, eq=False)
class Images:
    """A column of images, which are decoded on demand.

    `items` is an object array of paths, files' bytes or Pillow's images, or an array of 8-bit or
    16-bit pixels of shape (n, height, width, 3). An empty path is a missing image, and is grey.
    """

    items: np.ndarray
    framing: Framing = Framing()

    def __len__(self) -> int:
        return len(self.items)

    @property
    def in_files(self) -> bool:
        return bool(self.items.ndim == 1)

    @property
    def missing(self) -> np.ndarray:
        return np.array([isinstance(item, str) and not item for item in self.items], bool)

    def take(self, rows: np.ndarray) -> "Images":
        return replace(self, items=self.items[rows])

    def digest(self, row: int) -> bytes:
        """Return a hash of the image's content, whatever its name."""
        if isinstance(item := self.items[row], str | bytes) and item:
            with _stream(item) as file:
                return hashlib.sha256(file.read()).digest()
        pixels = np.asarray(self._decoded(row, None))
        return hashlib.sha256(repr(pixels.shape).encode() + pixels.tobytes()).digest()

    def _decoded(self, row: int, at_least: int | None) -> Any:
        """Return an RGB image, or an array if the image has more than 8 bits."""
        item = self.items[row]
        if not self.in_files:
            return Image.fromarray(item) if item.dtype == np.uint8 else item
        if isinstance(item, str) and not item:
            return Image.new("RGB", (_MISSING_SIDE,) * 2, _GREY)
        try:
            if isinstance(item, Image.Image):
                return _upright(item)
            # Given a path, Pillow maps a plain TIFF into memory, and scrambles one that is turned.
            with _stream(item) as stream, Image.open(stream, formats=_FORMATS) as file:
                if file.width * file.height > limits.IMAGE_PIXELS:
                    raise ValueError(f"more than the limit of {limits.IMAGE_PIXELS:,} pixels")
                if at_least:
                    file.draft(None, (at_least, at_least))
                file.load()
                return _upright(file)
        except Exception as error:  # Pillow's decoders raise many unrelated types.
            reason = "not a PNG, JPEG, BMP, GIF, TIFF, WebP or PPM image"
            if not isinstance(error, UnidentifiedImageError):
                reason = getattr(error, "strerror", None) or str(error)
            name = item if isinstance(item, str) else f"The image at position {row}"
            raise InputError(f"{name}: {reason}") from error

    def open(self, row: int, at_least: int | None = None) -> Image.Image:
        """Decode one image. A JPEG may come out smaller, with both sides `at_least` long."""
        if isinstance(image := self._decoded(row, at_least), Image.Image):
            return image
        low, high = self.framing.levels or (min(float(image.min()), 0), float(image.max()))
        scaled = (image - np.float32(low)) * (255 / ((high - low) or 1))
        return Image.fromarray(scaled.round().clip(0, 255).astype(np.uint8)).convert("RGB")

    def square(self, row: int, side: int) -> np.ndarray:
        """Return one image as bytes of shape (side, side, 3)."""
        image, smooth = self.open(row, side), Image.Resampling.BICUBIC
        if image.size != (side, side) and not self.framing.whole:
            image = ImageOps.fit(image, (side, side), smooth)
        elif image.size != (side, side):
            width, height = (
                max(round(side * length / max(image.size)), 1) for length in image.size
            )
            inner = image.resize((width, height), smooth)
            image = Image.new("RGB", (side, side), _GREY)
            image.paste(inner, ((side - width) // 2, (side - height) // 2))
        return np.asarray(image)

    def _sample(self, most: int) -> list[int]:
        rows = np.flatnonzero(~self.missing | self.missing.all())
        return np.unique(rows[np.linspace(0, len(rows) - 1, most).astype(int)]).tolist()

    def typical_side(self) -> int:
        """Return the median of the longer side, over a sample of the images."""
        return int(
            np.median([max(self.open(row, _DRAFT_SIDE).size) for row in self._sample(_SIDE_SAMPLE)])
        )

    def levels(self) -> tuple[float, float] | None:
        """Return one range for all images of over 8 bits, which keeps their relative brightness.

        The range of their type would leave a 12-bit sensor's images black. So this one ends at the
        powers of two beyond a sample's values, apart from its hot pixels.
        """
        decoded = (self._decoded(row, 8) for row in self._sample(_LEVEL_SAMPLE))
        deep = (image for image in decoded if isinstance(image, np.ndarray))
        ends = [np.quantile(image, [_HOT_PIXELS, 1 - _HOT_PIXELS]) for image in deep]
        if not np.any(ends):
            return None
        with np.errstate(divide="ignore"):
            low, high = 2 ** np.ceil(np.log2(np.maximum([-np.min(ends), np.max(ends)], 0)))
        return float(-low), float(high)


def pixel_count(content: bytes) -> float | None:
    """Return an image file's width times its height, from its header, or None if it is no image."""
    try:
        with Image.open(io.BytesIO(content), formats=_FORMATS) as file:
            return file.width * file.height
    except Image.DecompressionBombError:
        return np.inf
    except Exception:  # Pillow's decoders raise many unrelated types.
        return None


def _stream(item: str | bytes) -> BinaryIO:
    return io.BytesIO(item) if isinstance(item, bytes) else Path(item).open("rb")


def _upright(file: Image.Image) -> Image.Image | np.ndarray:
    # Pillow's `exif_transpose` is avoided, as it writes the tags anew and fails on a mistyped one.
    turn = _UPRIGHT.get(file.getexif().get(ExifTags.Base.Orientation))
    image = file if turn is None else file.transpose(turn)
    if image.mode.startswith(("I", "F")):
        return np.nan_to_num(np.asarray(image, dtype=np.float32))
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image.convert("RGB")


def list_images(folder: Path) -> list[str]:
    """Return the sorted relative paths of the images below `folder`, without hidden files."""
    paths: list[str] = []
    for parent, folders, names in os.walk(folder, followlinks=True):
        here = Path(parent)
        ancestors = {path.resolve() for path in (here, *here.parents)}
        folders[:] = [
            name
            for name in folders
            if name[0] != "."
            and name.casefold() not in _SYSTEM_FOLDERS
            and (here / name).resolve() not in ancestors
        ]
        prefix = "" if here == folder else here.relative_to(folder).as_posix() + "/"
        paths += [prefix + name for name in names if is_image_name(name) and name[0] != "."]
    return sorted(paths)


def is_image_name(name: str) -> bool:
    return name[name.rfind(".") :].lower() in SUFFIXES | _UNSUPPORTED


def pixels_from_array(array: np.ndarray, source: str) -> np.ndarray:
    """Return `Images` items from grey or colour, channels first or last, integers or fractions."""
    if array.ndim == 3:
        array = array[..., None]
    if array.ndim == 4 and array.shape[-1] not in (1, 3) and array.shape[1] in (1, 3):
        array = array.transpose(0, 2, 3, 1)
    if array.ndim != 4 or array.shape[-1] not in (1, 3) or 0 in array.shape:
        raise InputError(
            f"{source}: shape {array.shape} is neither features (rows, columns) nor images "
            "(rows, height, width, 1 or 3 channels). Reshape the array."
        )
    if array.dtype != np.uint8 and not (array.dtype == np.uint16 and array.max() > 255):
        if not (array.min() >= 0 and array.max() <= 255):
            raise InputError(f"{source}: pixels must lie in 0 to 1 or 0 to 255. Rescale them.")
        array = np.round(array * (255.0 if array.max() <= 1 else 1.0)).astype(np.uint8)
    return np.repeat(array, 3, axis=-1) if array.shape[-1] == 1 else array


def decode_squares(images: Images, side: int, progress: Progress) -> np.ndarray:
    """Return the images as bytes of shape (n, 3, side, side).

    A large set goes to a temporary file, from which it is paged in.
    """
    shape = (len(images), 3, side, side)
    if images.items.dtype == np.uint8 and images.items.shape[1:3] == (side, side):
        return images.items.transpose(0, 3, 1, 2)
    with (
        progress.task("Decoding images", len(images)) as advance,
        ThreadPoolExecutor(threads()) as pool,
    ):

        def chunk(start: int) -> np.ndarray:
            rows = range(start, min(start + _IMAGES_AT_ONCE, len(images)))
            advance(len(rows))
            squares = np.stack(list(pool.map(lambda row: images.square(row, side), rows)))
            return np.ascontiguousarray(squares.transpose(0, 3, 1, 2))

        starts = range(0, len(images), _IMAGES_AT_ONCE)
        if np.prod(shape) <= PIXELS_IN_MEMORY:
            pixels = np.empty(shape, np.uint8)
            for start in starts:
                pixels[start : start + _IMAGES_AT_ONCE] = chunk(start)
            return pixels
        cache_folder().mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=cache_folder()) as file:
            for start in starts:
                file.write(chunk(start).tobytes())
            file.flush()
            return np.memmap(file, np.uint8, "r", shape=shape)

"""Images decoded once, for a network that trains on their pixels."""

import tempfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from partiallabel.data.images import Images
from partiallabel.support.files import cache_folder
from partiallabel.support.machine import threads
from partiallabel.support.progress import Progress

PIXELS_IN_MEMORY = 512 << 20  # A set of more bytes than this is kept on disk.
_IMAGES_AT_ONCE = 256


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

"""The lines of a text file, which may be compressed."""

import bz2
import codecs
import gzip
import io
import lzma
import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO

import chardet

from partiallabel.errors import InputError, listing
from partiallabel.reading.tables import check_expansion

_SAMPLE_BYTES = 16 << 20  # The encoding is guessed from so much of a file, to bound the time.
_NOT_ASCII = re.compile(r"\w{0,20}[^\0-\x7f]\w{0,20}")
_FENCE = re.compile(r"```\w*\s*")


class _Streams(io.RawIOBase):
    """The content of every stream of an .xz or .bz2 file.

    `lzma.open` and `bz2.open` take a damaged or padded stream after the first for the file's end.
    """

    def __init__(self, file: BinaryIO, decompressor_type: Any) -> None:
        self._file = file
        self._decompressor = decompressor_type()

    def readable(self) -> bool:
        return True

    def close(self) -> None:
        self._file.close()
        super().close()

    def readinto(self, buffer: Any) -> int:
        while True:
            packed = b""
            if self._decompressor.eof:
                packed = self._decompressor.unused_data
                while not (packed := packed.lstrip(b"\0")):  # Zeros may pad a stream.
                    if not (packed := self._file.read(io.DEFAULT_BUFFER_SIZE)):
                        return 0
                self._decompressor = type(self._decompressor)()
            elif self._decompressor.needs_input:
                if not (packed := self._file.read(io.DEFAULT_BUFFER_SIZE)):
                    raise EOFError("the compressed data is cut short")
            if content := self._decompressor.decompress(packed, len(buffer)):
                buffer[: len(content)] = content
                return len(content)


def open_file(path: Path) -> Any:
    """Open the file for reading bytes, which are unpacked if its suffix names a compression."""
    suffix = path.suffix.lower()
    if decompressor := {".bz2": bz2.BZ2Decompressor, ".xz": lzma.LZMADecompressor}.get(suffix):
        return io.BufferedReader(_Streams(path.open("rb"), decompressor))
    return gzip.open(path) if suffix == ".gz" else path.open("rb")


@dataclass(frozen=True)
class TextFile:
    """A text file whose encoding is known. `size` is in bytes, without compression."""

    path: Path
    encoding: str
    size: int
    notes: tuple[str, ...] = ()

    def lines(self) -> Iterator[str]:
        """Yield each line with its line end. A Markdown fence around the text becomes blank."""
        return chain.from_iterable(self._blocks())

    def _blocks(self) -> Iterator[list[str]]:
        count, fenced = 0, False
        try:
            with io.TextIOWrapper(open_file(self.path), self.encoding, newline="") as file:
                while lines := file.readlines(1 << 16):
                    if "\0" in "".join(lines):
                        raise InputError(
                            f"{self.path} is not a text file. Save it as CSV, in UTF-8."
                        )
                    if not count:
                        lines[0] = lines[0].removeprefix("\ufeff")
                        fenced = bool(_FENCE.fullmatch(lines[0]))
                    count += len(lines)
                    yield ["\n" if _FENCE.fullmatch(x) else x for x in lines] if fenced else lines
        except UnicodeError:
            raise InputError(
                f"{self.path}, from row {count + 1} on: this is not text in {self.encoding}. Save "
                "the file as UTF-8, or name its encoding with --encoding."
            ) from None


def open_text(path: Path, encoding: str | None = None) -> TextFile:
    """Check the file's unpacked size, and guess its encoding unless one is given."""
    with open_file(path) as file:
        size = len(sample := file.read(_SAMPLE_BYTES))
        while block := file.read(_SAMPLE_BYTES):
            check_expansion(path, size := size + len(block), text=True)
    if encoding:
        return TextFile(path, encoding, size)
    era = chardet.EncodingEra.MODERN_WEB  # This leaves out DOS, Mac and mainframe code pages.
    guess = chardet.detect(sample, encoding_era=era, max_bytes=_SAMPLE_BYTES)["encoding"]
    encoding = "utf-8" if not guess or guess == "ascii" else codecs.lookup(guess).name
    if encoding.startswith("utf"):
        return TextFile(path, encoding, size)
    words = dict.fromkeys(_NOT_ASCII.findall(sample[: 1 << 20].decode(encoding, "replace")))
    note = (
        f"{path} is not UTF-8, and was guessed to be {encoding}: {listing(words, 3)}. If these "
        "words from the file look wrong, give its encoding, such as --encoding cp1252."
    )
    return TextFile(path, encoding, size, (note,))

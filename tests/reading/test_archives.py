import bz2
import gzip
import lzma
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import inspect, put, refused

ROWS = [f"r{n},{'oak' if n % 3 else 'elm'}\n".encode() for n in range(300)]
PACKERS = {"gz": gzip, "bz2": bz2, "xz": lzma}


def streams(suffix):
    halves = (b"id,label\n" + b"".join(ROWS[:150]), b"".join(ROWS[150:]))
    return [PACKERS[suffix].compress(half) for half in halves]


def flipped(content, place):
    return content[:place] + bytes([content[place] ^ 0xFF]) + content[place + 1 :]


@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("padding", [b"", bytes(4), bytes(20_000)], ids=len)
def test_every_stream_is_read(suffix, padding):
    path = put(f"l.csv.{suffix}", padding.join([*streams(suffix), b""]))
    assert list(inspect(path)["candidates"]) == [f"r{n}" for n in range(300)]


@pytest.mark.parametrize("suffix", PACKERS)
def test_damage_in_any_stream_is_refused(suffix):
    first, second = streams(suffix)
    damaged = [first + flipped(second, place) for place in (0, 50, -6)]
    damaged += [first + second[:length] for length in (1, 50, -1)]
    for content in (*damaged, flipped(first, 50) + second, first[:-1]):
        refused("inspect", path := put(f"l.csv.{suffix}", content), says=[str(path), "cannot be"])


@pytest.mark.parametrize("name", ["book.xlsx", "arrays.npz"])
def test_damage_in_a_zip_file_is_refused(name):
    if name.endswith("xlsx"):
        pd.DataFrame({"id": range(300), "label": ["oak", "elm"] * 150}).to_excel(name, index=False)
    else:
        np.savez(name, x=np.arange(600.0).reshape(300, 2), y=np.arange(300) % 2)
    with zipfile.ZipFile(name) as archive:
        largest = max(archive.infolist(), key=lambda member: member.file_size)
    whole = Path(name).read_bytes()
    for content in (whole[:-30], flipped(whole, largest.header_offset + 900)):
        refused("inspect", put(name, content), says=[name, "cannot be read"])


@pytest.mark.parametrize(
    ("name", "unit"), [("l.csv.gz", b"ab"), ("l.csv.xz", b"a\n"), ("l.json.gz", b"0,")]
)
def test_text_that_swells_is_refused_before_it_is_held(name, unit):
    path = put(name, PACKERS[name.rpartition(".")[2]].compress(unit * 500_000) * 600)
    tracemalloc.start()
    refused("inspect", path, says=[name, "expands"])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 150e6

"""The threads and the memory that are available on this machine."""

import os
from contextlib import suppress
from pathlib import Path

import psutil


def threads() -> int:
    """Return how many threads to use. `OMP_NUM_THREADS` sets it, as for NumPy and PyTorch."""
    with suppress(KeyError, ValueError):
        return max(int(os.environ["OMP_NUM_THREADS"]), 1)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def available_memory() -> int:
    """Return the bytes that the machine has free, or that a container allows if fewer."""
    room = int(psutil.virtual_memory().available)
    with suppress(OSError, ValueError):
        limit = int(Path("/sys/fs/cgroup/memory.max").read_text())
        room = min(room, limit - psutil.Process().memory_info().rss)
    return room

"""Random numbers as a pure function of seed, epoch and row.

A row gets the same draws in any batch, on any process and after a resume. They are made on the
host, so that choosing rows by them never waits for a GPU.
"""

import numpy as np

# This is SplitMix64's increment, which is 2⁶⁴ divided by the golden ratio.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def _mix(values: np.ndarray) -> np.ndarray:
    """Scramble the bits with SplitMix64's finaliser."""
    values = (values ^ (values >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ (values >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return values ^ (values >> np.uint64(31))


def derive_seed(*parts: int) -> int:
    return int(np.random.SeedSequence(parts).generate_state(1, np.uint64)[0] >> np.uint64(1))


def uniform(seed: int, epoch: int, view: int, rows: np.ndarray, count: int) -> np.ndarray:
    """Return `count` numbers in [0, 1) for each of `rows`."""
    starts = _mix(rows.astype(np.uint64) * _GOLDEN + np.uint64(derive_seed(seed, epoch, view)))
    bits = _mix(starts[:, None] + np.arange(1, count + 1, dtype=np.uint64) * _GOLDEN)
    return (bits >> np.uint64(11)) / 2.0**53

"""Random numbers as a pure function of seed, epoch and row.

A row gets the same draws in any batch, on any process and after a resume. They are made on the
host, so that choosing rows by them never waits for a GPU.
"""

import numpy as np

# This is SplitMix64's increment, which is 2⁶⁴ divided by the golden ratio.
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
# A view of a vector reads a window of a long random sequence. With this many windows, two rows of a
# batch seldom get the same one.
_WINDOWS = 1 << 18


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


def window_sequences(width: int, dropout: float, noise: float, seed: int) -> list[np.ndarray]:
    """Return the sequences of dropout factors and of noise from which views of vectors read."""
    random, length = np.random.default_rng(seed), _WINDOWS + width
    kept = (random.random(length) >= dropout) / (1 - dropout)
    return [values.astype(np.float32) for values in (kept, random.standard_normal(length) * noise)]


def window_starts(seed: int, epoch: int, view: int, rows: np.ndarray) -> np.ndarray:
    """Return (2, rows): where each row's windows start in the two `window_sequences`."""
    return (uniform(seed, epoch, view, rows, 2).T * _WINDOWS).astype(np.int64)


def mixup_draws(random: np.random.Generator, alpha: float, rows: int) -> tuple[float, np.ndarray]:
    """Return the partner's weight, the smaller side of a Beta(α, α), and each row's partner."""
    draw = float(random.beta(alpha, alpha))
    return min(draw, 1 - draw), random.permutation(rows)

"""Momenta that depend on the length of the run."""

import numpy as np

# The target momentum φ in the first and the last epoch, as PiCO and PaPi publish it.
PAPER_TARGET_MOMENTA = {"target_momentum": 0.95, "final_target_momentum": 0.8}
# A target remembers 1 / (1 − φ) epochs. This many such spans fit into a short run, so that its
# targets have the time to leave their uniform start.
_MEMORIES_PER_RUN = 5
# Even in a run of a few epochs, one prediction should not replace a whole target.
_LEAST_TARGET_MOMENTUM = 0.3


def scaled_target_momenta(epochs: int, first: float | None = None) -> dict[str, float]:
    """Return φ in the first and the last epoch. From 100 epochs up they are the published ones."""
    paper_first, paper_last = PAPER_TARGET_MOMENTA.values()
    if first is None:
        first = float(np.clip(1 - _MEMORIES_PER_RUN / epochs, _LEAST_TARGET_MOMENTUM, paper_first))
    last = first ** (np.log(paper_last) / np.log(paper_first)).item()
    return {"target_momentum": first, "final_target_momentum": last}


def linear(first: float, last: float, epoch: int, epochs: int) -> float:
    """Interpolate between the value `first` in the first epoch and `last` in the last one."""
    along = min(epoch / max(epochs - 1, 1), 1)
    return first * (1 - along) + last * along

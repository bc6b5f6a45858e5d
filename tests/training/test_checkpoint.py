"""A checkpoint belongs to the trial that wrote it."""

import numpy as np

from partiallabel.training.checkpoint import Checkpoint
from partiallabel.training.world import World


def test_a_trial_does_not_load_the_checkpoint_of_another(tmp_path):
    path, world = tmp_path / "main.safetensors", World()
    Checkpoint(path, world, "em").save({"weights": np.ones(2)}, {"epoch": 3})
    assert Checkpoint(path, world, "em").load_arrays()[1] == {"epoch": 3}
    assert Checkpoint(path, world, "em, light").load_arrays() is None

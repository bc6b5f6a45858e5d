"""The one training loop, its schedule, checkpoints and processes. It knows no method."""

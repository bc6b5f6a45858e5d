"""The one training loop, its schedule, checkpoints and processes. It knows no method."""

# The names of a fit's checkpoints: that of its main network, and the start of each fold's.
MAIN, FOLD_PREFIX = "main", "fold-"
TUNING = "tuning"  # This folder holds those of a tuning, and of the fit that follows it.

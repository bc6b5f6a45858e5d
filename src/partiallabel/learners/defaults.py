"""The settings that the user left open, scaled to the data. `docs/methods.md` has the table.

Each number stands beside the name of its setting. Apart from the paper's, they were set by hand.
"""

from typing import Any

import numpy as np

from partiallabel.support.settings import Request, Settings

# A run has about this many steps on features, and sees about this many images on pixels. So its
# time hardly grows with the data, while small data gets enough steps to converge.
_STEPS, _IMAGES_SEEN = 1500, 300_000
# Fewer folds save time, and with more rows each fold still trains on enough.
_FIVE_FOLDS_UP_TO, _THREE_FOLDS_UP_TO = 2000, 200_000
_MOST_HELD_OUT = 5000  # With one fold. The calibrator has few parameters, and needs no more rows.

# The recipe of Wang et al. (2022) for CIFAR.
_PAPER: dict[str, Any] = {
    "epochs": 800,
    "batch_size": 256,
    "optimizer": "sgd",
    "learning_rate": 0.01,
    "weight_decay": 1e-3,
    "augmentation": 1.0,
    "folds": 1,
    "holdout": 0.0,
}


def default_settings(request: Request, shape: tuple[int, ...]) -> Settings:
    """Return every setting for inputs of `shape`: (rows, features) or (rows, 3, side, side)."""
    settings, rows, tuned = request.given_settings(), shape[0], request.fine_tune
    if request.paper:
        settings = settings.filled(epochs=300, weight_decay=1e-5) if tuned else settings
        settings = settings.filled(**_PAPER)
    if settings.optimizer == "sgd":
        settings = settings.filled(learning_rate=0.002 if tuned else 0.05, weight_decay=1e-3)
    if len(shape) > 2:
        settings = settings.filled(
            batch_size=32 if tuned else 128,
            folds=1,
            epochs=10 if tuned else int(np.clip(_IMAGES_SEEN // rows, 10, 100)),
            learning_rate=1e-4 if tuned else 4e-3,
            weight_decay=0.05,
            views="full",
        )
        # Strong views pay only when each image is seen many times.
        settings = settings.filled(augmentation=float(np.clip(settings.epochs / 400, 0.4, 1)))
    settings = settings.filled(batch_size=int(np.clip(rows // 8, 16, 256)))
    steps, rate = -(-rows // settings.batch_size), float(np.clip(1.2 / shape[1], 3e-3, 1e-2))
    return settings.filled(
        epochs=int(np.clip(_STEPS // steps, 3 if rows > _THREE_FOLDS_UP_TO else 10, 100)),
        optimizer="adamw",
        learning_rate=rate,
        weight_decay=30 * rate,
        hidden=256,
        # A view drops few columns of a narrow table, since each of them is needed.
        dropout=float(np.clip(shape[1] / 300, 0.0, 0.2)),
        noise=0.2,
        augmentation=0.0,
        folds=5 if rows <= _FIVE_FOLDS_UP_TO else 3 if rows <= _THREE_FOLDS_UP_TO else 1,
        holdout=min(0.1, _MOST_HELD_OUT / rows),
    )

"""Pure functions of tensors, one per equation.

Throughout, `logits` is (batch, classes), `candidates` is a boolean mask of that shape with at
least one class per row, and embeddings have unit length. Losses are means over the batch.
"""

from partiallabel.losses.classification import (
    candidate_argmax,
    candidate_softmax,
    cc_loss,
    exp_loss,
    lws_loss,
    mse_loss,
    soft_cross_entropy,
)
from partiallabel.losses.contrastive import (
    alignment,
    contrastive_loss,
    info_nce_loss,
    uniformity,
    update_prototypes,
)

__all__ = [
    "alignment",
    "candidate_argmax",
    "candidate_softmax",
    "cc_loss",
    "contrastive_loss",
    "exp_loss",
    "info_nce_loss",
    "lws_loss",
    "mse_loss",
    "soft_cross_entropy",
    "uniformity",
    "update_prototypes",
]

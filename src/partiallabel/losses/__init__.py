"""The losses of the methods, as pure functions of tensors with one function for each equation.

Embeddings have unit length. Every tensor may have leading axes, written `...`, which hold
independent batches: a function never relates rows that differ along such an axis.
"""

from partiallabel.support.install import require_torch

require_torch(__name__)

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

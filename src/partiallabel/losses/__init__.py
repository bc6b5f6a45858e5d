"""The losses of the methods, as pure functions of tensors with one function for each equation.

In the equations, z is a row's logits, p = softmax(z), S is the row's candidate set, s is the size
of that set, K is the number of classes, and e_j is the one-hot vector of class j.

L_cont is PiCO's contrastive loss. Its pool A holds the embeddings of the batch's query views, those
of its key views, and a queue of earlier keys. Each query q is an anchor. A row's pseudo label is
its likeliest candidate, and an anchor's positives are the other entries of the pool that share its
pseudo label.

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

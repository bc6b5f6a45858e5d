"""PiCO's contrastive loss and prototypes (Wang et al., ICLR 2022).

The pool A holds the batch's queries, the batch's keys and the queue of earlier keys. Each query q
is an anchor, and its positives are the other entries of the pool that share its pseudo label.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


class _LogSumExp(torch.autograd.Function):
    """Computes log Σ exp(r·a) for each row r, over the `others` a that are not `excluded`.

    With s the softmax of the products, the gradient is Σ s_a a for r, and s_a r for a. So only one
    matrix of rows × others is kept, and the backward pass makes none.
    """

    @staticmethod
    def forward(context: Any, rows: Tensor, others: Tensor, excluded: Tensor) -> Tensor:
        # The mask is finite, so that one row with an empty queue has a gradient and not NaN.
        products = (rows @ others.mT).add_(excluded * (torch.finfo(rows.dtype).min / 4))
        context.save_for_backward(rows, others, shares := products.softmax(dim=-1))
        return products.amax(dim=-1) - shares.amax(dim=-1).log()

    @staticmethod
    def backward(context: Any, slope: Tensor) -> tuple[Tensor, Tensor | None, None]:
        (rows, others, shares), slope = context.saved_tensors, slope[..., None]
        of_others = shares.mT @ (rows * slope) if context.needs_input_grad[1] else None
        return (shares @ others) * slope, of_others, None


def _log_sum_exp(rows: Tensor, others: Tensor, excluded: Tensor) -> Tensor:
    if not others.shape[-2]:
        return rows.new_full(rows.shape[:-1], -torch.inf)
    return _LogSumExp.apply(rows, others, excluded.to(rows.dtype))


def uniformity(
    queries: Tensor, keys: Tensor, queue: Tensor, queue_labels: Tensor, temperature: float
) -> Tensor:
    """Return the uniformity term of L_cont, log Σ exp(q·a/τ) over the pool without the anchor.

    Parameters
    ----------
    queries, keys : Tensor of shape (..., batch, width)
        The embeddings q and k of each row's two views.
    queue : Tensor of shape (..., slots, width)
        The keys of earlier batches.
    queue_labels : Tensor of shape (..., slots)
        The pseudo label of each queued key, or -1 for a slot that is still empty.
    temperature : float
        The temperature τ.

    Returns
    -------
    Tensor of shape (..., batch)
        The term of each anchor.
    """
    scaled = queries / temperature
    rows = torch.arange(queries.shape[-2], device=queries.device)
    among_queries = _log_sum_exp(scaled, queries, rows[:, None] == rows)
    # Keys and queue need no gradient, so they get a product of their own.
    unfilled = functional.pad(queue_labels < 0, (len(rows), 0))[..., None, :]
    rest = _log_sum_exp(scaled, torch.cat([keys, queue], dim=-2), unfilled)
    return torch.logaddexp(among_queries, rest)


def positive_sums(
    queries: Tensor, keys: Tensor, labels: Tensor, queue: Tensor, queue_labels: Tensor, classes: int
) -> tuple[Tensor, Tensor]:
    """Return the sum and the number of each anchor's positives.

    The sum is that of the anchor's class over the whole pool, less the anchor itself. So a CPU
    needs no mask of the size batch × pool.
    """
    pool_labels = torch.cat([labels, labels, queue_labels], dim=-1)
    if queries.is_cuda:  # There index_add sums in no fixed order, and a mask costs little.
        same = (labels[..., None] == pool_labels[..., None, :]).to(queries.dtype)
        return same @ torch.cat([queries, keys, queue], dim=-2) - queries, same.sum(dim=-1) - 1
    # Each batch along the leading axes has a bin for the label -1, and then one for each class.
    leading, size = labels.shape[:-1], labels.shape[-1]
    bin_count = leading.numel() * (classes + 1)
    first_bins = torch.arange(1, bin_count, classes + 1, device=labels.device)
    bins = pool_labels + first_bins.view(*leading, 1)
    query_bins, key_bins = bins[..., :size].flatten(), bins[..., size:].flatten()
    sums = queries.new_zeros(bin_count, queries.shape[-1])
    sums = sums.index_add(0, key_bins, torch.cat([keys, queue], dim=-2).flatten(0, -2))
    sums = sums.index_add(0, query_bins, queries.flatten(0, -2))
    counts = queries.new_zeros(bin_count).index_add(
        0, bins.flatten(), queries.new_ones(bins.numel())
    )
    class_sums = sums.index_select(0, query_bins).view_as(queries)
    return class_sums - queries, counts[query_bins].view_as(labels) - 1


def alignment(
    queries: Tensor,
    keys: Tensor,
    labels: Tensor,
    queue: Tensor,
    queue_labels: Tensor,
    classes: int,
    temperature: float,
) -> Tensor:
    """Return the alignment term of L_cont, the mean of −q·k⁺/τ over an anchor's positives k⁺.

    Parameters
    ----------
    queries, keys : Tensor of shape (..., batch, width)
        The embeddings q and k of each row's two views.
    labels : Tensor of shape (..., batch)
        Each row's pseudo label ŷ.
    queue : Tensor of shape (..., slots, width)
        The keys of earlier batches.
    queue_labels : Tensor of shape (..., slots)
        The pseudo label of each queued key, or -1 for a slot that is still empty.
    classes : int
        The number of classes.
    temperature : float
        The temperature τ.

    Returns
    -------
    Tensor of shape (..., batch)
        The term of each anchor.
    """
    sums, counts = positive_sums(queries, keys, labels, queue, queue_labels, classes)
    return -(queries * sums).sum(dim=-1) / (counts * temperature)


def contrastive_loss(
    queries: Tensor,
    keys: Tensor,
    labels: Tensor,
    queue: Tensor,
    queue_labels: Tensor,
    classes: int,
    temperature: float = 0.07,
) -> Tensor:
    """Return PiCO's contrastive loss L_cont, which is `alignment` plus `uniformity`.

    An anchor's loss is the mean of −log [exp(q·k⁺/τ) / Σ_{a∈A∖{q}} exp(q·a/τ)] over its positives.

    Parameters
    ----------
    queries, keys : Tensor of shape (..., batch, width)
        The embeddings q and k of each row's two views.
    labels : Tensor of shape (..., batch)
        Each row's pseudo label ŷ.
    queue : Tensor of shape (..., slots, width)
        The keys of earlier batches.
    queue_labels : Tensor of shape (..., slots)
        The pseudo label of each queued key, or -1 for a slot that is still empty.
    classes : int
        The number of classes.
    temperature : float, default=0.07
        The temperature τ.

    Returns
    -------
    Tensor
        The mean over all anchors.

    Examples
    --------
    Two rows of different classes have equal views, and the queue has no slots.

    >>> views, labels = torch.eye(2), torch.tensor([0, 1])
    >>> contrastive_loss(views, views, labels, views[:0], labels[:0], classes=2, temperature=1.0)
    tensor(0.5514)
    """
    return (
        alignment(queries, keys, labels, queue, queue_labels, classes, temperature)
        + uniformity(queries, keys, queue, queue_labels, temperature)
    ).mean()


def info_nce_terms(
    queries: Tensor, keys: Tensor, queue: Tensor, queue_labels: Tensor, temperature: float
) -> tuple[Tensor, Tensor]:
    """Return each anchor's alignment and uniformity under `info_nce_loss`."""
    scaled = queries / temperature
    positive = (scaled * keys).sum(dim=-1)
    negatives = _log_sum_exp(scaled, queue, (queue_labels < 0)[..., None, :])
    return -positive, torch.logaddexp(positive, negatives)


def info_nce_loss(
    queries: Tensor, keys: Tensor, queue: Tensor, queue_labels: Tensor, temperature: float = 0.07
) -> Tensor:
    """Return MoCo's InfoNCE loss (He et al., CVPR 2020), which PiCO uses during its warm-up.

    An anchor's only positive is the key of the same row, and its negatives are the queue.

    Parameters
    ----------
    queries, keys : Tensor of shape (..., batch, width)
        The embeddings q and k of each row's two views.
    queue : Tensor of shape (..., slots, width)
        The keys of earlier batches.
    queue_labels : Tensor of shape (..., slots)
        The pseudo label of each queued key, or -1 for a slot that is still empty.
    temperature : float, default=0.07
        The temperature τ.

    Returns
    -------
    Tensor
        The mean over all anchors.
    """
    aligned, spread = info_nce_terms(queries, keys, queue, queue_labels, temperature)
    return (aligned + spread).mean()


def class_members(labels: Tensor, classes: int, dtype: torch.dtype) -> Tensor:
    """Return a (..., classes, batch) matrix with a one where a row has that class as its label."""
    return (torch.arange(classes, device=labels.device)[:, None] == labels[..., None, :]).to(dtype)


@torch.no_grad()
def update_prototypes(
    prototypes: Tensor, queries: Tensor, labels: Tensor, momentum: float
) -> Tensor:
    """Return the prototypes after μ_ŷ ← γ μ_ŷ + (1 − γ) q for each row in batch order.

    The loop has a closed form: a row has the weight (1 − γ) γ^m, where m counts the later rows of
    its class. As in the authors' code, the prototypes are normalised once, after the batch.

    Parameters
    ----------
    prototypes : Tensor of shape (..., classes, width)
        The prototypes μ, which are not changed in place.
    queries : Tensor of shape (..., batch, width)
        Each row's embedding q.
    labels : Tensor of shape (..., batch)
        Each row's pseudo label ŷ. A row with the label -1 is skipped.
    momentum : float
        The weight γ of the old prototype.

    Returns
    -------
    Tensor of shape (..., classes, width)
        The new prototypes. Each has unit length, or is zero if its class has had no row yet.

    Examples
    --------
    >>> update_prototypes(torch.eye(2), torch.tensor([[0.0, 1.0]]), torch.tensor([0]), 0.5)
    tensor([[0.7071, 0.7071],
            [0.0000, 1.0000]])
    """
    members = class_members(labels, prototypes.shape[-2], queries.dtype)
    counts = members.sum(dim=-1, keepdim=True)
    following = ((counts - members.cumsum(dim=-1)) * members).sum(dim=-2, keepdim=True)
    sums = (members * ((1 - momentum) * momentum**following)) @ queries
    return functional.normalize(prototypes * momentum**counts + sums, dim=-1)

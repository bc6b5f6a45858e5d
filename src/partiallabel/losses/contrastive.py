"""PiCO's contrastive loss and prototypes (Wang et al., ICLR 2022).

`queries` and `keys` are (batch, d), and `queue` is (slots, d). The pool A is all three. A queue
label of -1 marks a slot that is not filled yet. `uniformity`, `info_nce_terms` and
`update_prototypes` also take a first axis more, for several networks at once.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


class _LogSumExp(torch.autograd.Function):
    """Per row r, log Σ exp(r·a) over the `others` a that are not `excluded`.

    With s the softmax of the products, the gradient is Σ s_a a for r, and s_a r for a. So only one
    matrix of rows × others is kept, and the backward pass makes none.
    """

    @staticmethod
    def forward(context: Any, rows: Tensor, others: Tensor, excluded: Tensor) -> Tensor:
        # Finite, so that a batch of one row with an empty queue has a gradient and not NaN.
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
    """Per anchor, log Σ exp(q·a/τ) over the pool without the anchor itself."""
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
    """Per anchor, the sum and the number of the other pool entries with its label."""
    if queries.is_cuda:  # There index_add sums in no fixed order, and a mask costs little.
        same = (labels[:, None] == torch.cat([labels, labels, queue_labels])).to(queries.dtype)
        return same @ torch.cat([queries, keys, queue]) - queries, same.sum(dim=1) - 1
    slots = torch.cat([labels, queue_labels]) + 1
    sums = queries.new_zeros(classes + 1, queries.shape[1])
    sums = sums.index_add(0, slots, torch.cat([keys, queue])).index_add(0, labels + 1, queries)
    slots = torch.cat([slots, labels + 1])
    counts = queries.new_zeros(classes + 1).index_add(0, slots, queries.new_ones(len(slots)))
    return sums.index_select(0, labels + 1) - queries, counts[labels + 1] - 1


def alignment(
    queries: Tensor,
    keys: Tensor,
    labels: Tensor,
    queue: Tensor,
    queue_labels: Tensor,
    classes: int,
    temperature: float,
) -> Tensor:
    """Per anchor, -mean q·k⁺/τ over the other pool entries with its label."""
    sums, counts = positive_sums(queries, keys, labels, queue, queue_labels, classes)
    return -(queries * sums).sum(dim=1) / (counts * temperature)


def contrastive_loss(
    queries: Tensor,
    keys: Tensor,
    labels: Tensor,
    queue: Tensor,
    queue_labels: Tensor,
    classes: int,
    temperature: float = 0.07,
) -> Tensor:
    """L_cont: alignment plus uniformity. `labels` are the batch's pseudo labels ŷ."""
    return (
        alignment(queries, keys, labels, queue, queue_labels, classes, temperature)
        + uniformity(queries, keys, queue, queue_labels, temperature)
    ).mean()


def info_nce_terms(
    queries: Tensor, keys: Tensor, queue: Tensor, queue_labels: Tensor, temperature: float
) -> tuple[Tensor, Tensor]:
    """Per anchor, InfoNCE's alignment and uniformity."""
    scaled = queries / temperature
    own = (scaled * keys).sum(dim=-1)
    return -own, torch.logaddexp(own, _log_sum_exp(scaled, queue, (queue_labels < 0)[..., None, :]))


def info_nce_loss(
    queries: Tensor, keys: Tensor, queue: Tensor, queue_labels: Tensor, temperature: float = 0.07
) -> Tensor:
    """MoCo's loss, for the warm-up: the own key is the positive, and the queue the negatives."""
    aligned, spread = info_nce_terms(queries, keys, queue, queue_labels, temperature)
    return (aligned + spread).mean()


@torch.no_grad()
def update_prototypes(
    prototypes: Tensor, queries: Tensor, labels: Tensor, momentum: float
) -> Tensor:
    """μ ← γμ + (1-γ)q for each example in batch order, then unit length. A label of -1 is skipped.

    In closed form, an example that m more of its class follow has weight (1-γ)γ^m.
    """
    classes = torch.arange(prototypes.shape[-2], device=labels.device)
    members = (classes[:, None] == labels[..., None, :]).to(queries.dtype)
    counts = members.sum(dim=-1, keepdim=True)
    following = ((counts - members.cumsum(dim=-1)) * members).sum(dim=-2, keepdim=True)
    sums = (members * ((1 - momentum) * momentum**following)) @ queries
    return functional.normalize(prototypes * momentum**counts + sums, dim=-1)

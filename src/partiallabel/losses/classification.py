"""Losses on the classifier's output.

In the equations, z is a row's logits, p = softmax(z), S is the row's candidate set, s is the size
of that set, and K is the number of classes.
"""

import torch
from torch import Tensor
from torch.nn import functional

# CRDPLL's authors add this inside log(1 − p), which keeps their loss finite at p = 1.
_EPSILON = 1e-7


def _mean_row_sum(terms: Tensor) -> Tensor:
    return terms.sum() / terms.shape[:-1].numel()


def candidate_argmax(scores: Tensor, candidates: Tensor) -> Tensor:
    """Return the candidate with the highest score in each row.

    Parameters
    ----------
    scores : Tensor of shape (..., batch, classes)
        A score for each class. Scores may be negative.
    candidates : Tensor of shape (..., batch, classes)
        A boolean mask of each row's candidates.

    Returns
    -------
    Tensor of shape (..., batch)
        The index of each row's best candidate.

    Examples
    --------
    >>> candidate_argmax(torch.tensor([[9.0, 1.0, 2.0]]), torch.tensor([[False, True, True]]))
    tensor([2])
    """
    return scores.masked_fill(~candidates, -torch.inf).argmax(dim=-1)


def candidate_softmax(scores: Tensor, candidates: Tensor) -> Tensor:
    """Return the softmax of the scores within each row's candidate set.

    Parameters
    ----------
    scores : Tensor of shape (..., batch, classes)
        A score for each class, such as its logit.
    candidates : Tensor of shape (..., batch, classes)
        A boolean mask of each row's candidates.

    Returns
    -------
    Tensor of shape (..., batch, classes)
        Probabilities that are zero outside the set. A row without candidates is all zero.

    Examples
    --------
    >>> candidate_softmax(torch.tensor([[9.0, 1.0, 1.0]]), torch.tensor([[False, True, True]]))
    tensor([[0.0000, 0.5000, 0.5000]])
    """
    lowest = torch.finfo(scores.dtype).min
    return scores.masked_fill(~candidates, lowest).softmax(dim=-1) * candidates


def soft_cross_entropy(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the cross-entropy −Σ_j t_j log p_j, which is PiCO's L_cls and PRODEN's loss.

    Parameters
    ----------
    logits : Tensor of shape (..., batch, classes)
        The classifier's output.
    targets : Tensor of shape (..., batch, classes)
        Each row's distribution t. A row of zeros contributes no loss.

    Returns
    -------
    Tensor
        The mean over all rows.

    Examples
    --------
    >>> soft_cross_entropy(torch.zeros(1, 2), torch.tensor([[0.3, 0.7]]))  # This is log 2.
    tensor(0.6931)
    """
    return -_mean_row_sum(targets * logits.log_softmax(dim=-1))


def kl_divergence(logits: Tensor, targets: Tensor) -> Tensor:
    """Return the mean of Σ_j t_j log(t_j / p_j), CRDPLL's consistency of a view with its target."""
    return _mean_row_sum(functional.kl_div(logits.log_softmax(dim=-1), targets, reduction="none"))


def non_candidate_loss(logits: Tensor, candidates: Tensor) -> Tensor:
    """Return the mean of −Σ_{j∉S} log(1 + ε − p_j), CRDPLL's loss on the non-candidates."""
    outside = logits.softmax(dim=-1).masked_fill(candidates, _EPSILON)
    return -_mean_row_sum(torch.log1p(_EPSILON - outside))


def cc_loss(logits: Tensor, candidates: Tensor) -> Tensor:
    """Return the classifier-consistent loss −log Σ_{j∈S} p_j (Feng et al., NeurIPS 2020).

    Parameters
    ----------
    logits : Tensor of shape (..., batch, classes)
        The classifier's output.
    candidates : Tensor of shape (..., batch, classes)
        A boolean mask with at least one candidate in each row.

    Returns
    -------
    Tensor
        The mean over all rows.

    Examples
    --------
    >>> cc_loss(torch.zeros(1, 4), torch.tensor([[True, True, False, False]]))  # This is log 2.
    tensor(0.6931)
    """
    return -logits.log_softmax(dim=-1).masked_fill(~candidates, -torch.inf).logsumexp(dim=-1).mean()


def lws_loss(
    logits: Tensor, candidates: Tensor, weights: Tensor, beta: float = 1.0, *, log: bool = False
) -> Tensor:
    """Return the leveraged weighted loss (Wen et al., ICML 2021).

    The loss is Σ_{j∈S} w_j ψ(z_j) + β Σ_{j∉S} w_j ψ(−z_j).

    Parameters
    ----------
    logits : Tensor of shape (..., batch, classes)
        The classifier's output z.
    candidates : Tensor of shape (..., batch, classes)
        A boolean mask of each row's candidates.
    weights : Tensor of shape (..., batch, classes)
        The weight w of each class in each row.
    beta : float, default=1.0
        The weight β of the non-candidates against the candidates.
    log : bool, default=False
        If true, ψ(z) is −log σ(z). Otherwise it is σ(−z).

    Returns
    -------
    Tensor
        The mean over all rows.
    """
    margins = torch.where(candidates, logits, -logits)
    terms = weights * (-functional.logsigmoid(margins) if log else torch.sigmoid(-margins))
    return _mean_row_sum(torch.where(candidates, terms, beta * terms))


def mse_loss(logits: Tensor, candidates: Tensor) -> Tensor:
    """Return the unbiased squared-error risk for complementary labels (Feng et al., ICML 2020).

    With ℓ_j = ‖p − e_j‖², the loss is Σ_{j∈S} ℓ_j − (s − 1) / (K − s) Σ_{j∉S} ℓ_j.

    Parameters
    ----------
    logits : Tensor of shape (..., batch, classes)
        The classifier's output.
    candidates : Tensor of shape (..., batch, classes)
        A boolean mask of each row's candidates. A row that allows every class contributes no loss.

    Returns
    -------
    Tensor
        The mean over all rows.
    """
    p = logits.softmax(dim=-1)
    errors = p.square().sum(dim=-1, keepdim=True) - 2 * p + 1
    size = candidates.sum(dim=-1).to(p.dtype)
    others = logits.shape[-1] - size
    inside, outside = (errors * candidates).sum(dim=-1), (errors * ~candidates).sum(dim=-1)
    return ((inside - (size - 1) / others.clamp(min=1) * outside) * (others > 0)).mean()


def exp_loss(logits: Tensor, candidates: Tensor) -> Tensor:
    """Return the exponential bound for complementary labels (Feng et al., ICML 2020).

    The loss is (K − 1) / (K − s) · exp(−Σ_{j∈S} p_j).

    Parameters
    ----------
    logits : Tensor of shape (..., batch, classes)
        The classifier's output.
    candidates : Tensor of shape (..., batch, classes)
        A boolean mask of each row's candidates. A row that allows every class contributes no loss.

    Returns
    -------
    Tensor
        The mean over all rows.
    """
    inside = (logits.softmax(dim=-1) * candidates).sum(dim=-1)
    others = (~candidates).sum(dim=-1).to(logits.dtype)
    return ((logits.shape[-1] - 1) / others.clamp(min=1) * torch.exp(-inside) * (others > 0)).mean()

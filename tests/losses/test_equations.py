"""Each loss against a literal transcription of its equation."""

import math

import pytest
import torch
from torch.nn.functional import normalize

from partiallabel import losses

K = 5


def sigmoid(value):
    return 1 / (1 + math.exp(-value))


def cc(z, p, inside, outside, w):
    return -math.log(sum(p[j] for j in inside))


def cross_entropy(z, p, inside, outside, w):
    return -sum(w[j] * math.log(p[j]) for j in range(K))


def lws(z, p, inside, outside, w):
    return sum(w[j] * sigmoid(-z[j]) for j in inside) + 2 * sum(
        w[j] * sigmoid(z[j]) for j in outside
    )


def lws_log(z, p, inside, outside, w):
    first = -sum(w[j] * math.log(sigmoid(z[j])) for j in inside)
    return first - 2 * sum(w[j] * math.log(sigmoid(-z[j])) for j in outside)


def mse(z, p, inside, outside, w):
    if not outside:
        return 0
    error = [sum((p[i] - (i == j)) ** 2 for i in range(K)) for j in range(K)]
    share = (len(inside) - 1) / len(outside)
    return sum(error[j] for j in inside) - share * sum(error[j] for j in outside)


def exp(z, p, inside, outside, w):
    return (K - 1) / len(outside) * math.exp(-sum(p[j] for j in inside)) if outside else 0


PAIRS = {
    cc: lambda z, s, w: losses.cc_loss(z, s),
    cross_entropy: lambda z, s, w: losses.soft_cross_entropy(z, w),
    lws: lambda z, s, w: losses.lws_loss(z, s, w, 2),
    lws_log: lambda z, s, w: losses.lws_loss(z, s, w, 2, log=True),
    mse: lambda z, s, w: losses.mse_loss(z, s),
    exp: lambda z, s, w: losses.exp_loss(z, s),
}


def batch():
    """One row of every set size, from a single candidate to all."""
    torch.manual_seed(0)
    sets = torch.ones(K, K).tril().bool()[:, torch.randperm(K)]
    return torch.randn(K, K, dtype=torch.float64), sets, torch.rand(K, K, dtype=torch.float64)


@pytest.mark.parametrize("literal", PAIRS)
def test_loss_matches_its_equation(literal):
    logits, sets, weights = batch()
    rows = []
    for z, s, w in zip(logits.tolist(), sets.tolist(), weights.tolist(), strict=True):
        p = [math.exp(value) / sum(map(math.exp, z)) for value in z]
        rows.append(
            literal(z, p, [j for j in range(K) if s[j]], [j for j in range(K) if not s[j]], w)
        )
    assert PAIRS[literal](logits, sets, weights).item() == pytest.approx(sum(rows) / K, rel=1e-12)


@pytest.mark.parametrize("literal", PAIRS)
def test_loss_and_gradient_stay_finite_on_extreme_logits(literal):
    logits, sets, weights = batch()
    logits = (logits.float() * 1e6).requires_grad_()
    loss = PAIRS[literal](logits, sets, weights.float())
    loss.backward()
    assert loss.isfinite()
    assert logits.grad.isfinite().all()


def test_argmax_stays_in_the_set_when_scores_are_negative():
    assert (
        losses.candidate_argmax(-torch.tensor([[1.0, 3, 2]]), torch.tensor([[0, 1, 1]]).bool()) == 2
    )


def test_contrastive_loss_is_alignment_plus_uniformity():
    torch.manual_seed(0)
    queries, keys, queue = normalize(torch.randn(3, 4, 8, dtype=torch.float64), dim=2)
    labels, queued = torch.tensor([0, 1, 0, 2]), torch.tensor([1, 0, -1, -1])
    pool, owners = torch.cat([queries, keys, queue[:2]]), torch.cat([labels, labels, queued[:2]])
    whole, aligned, spread = [], [], []
    for i, q in enumerate(queries):
        others = [j for j in range(len(pool)) if j != i]
        total = sum(math.exp(q @ pool[j] / 0.07) for j in others)
        positives = [float(q @ pool[j] / 0.07) for j in others if owners[j] == labels[i]]
        whole.append(-sum(math.log(math.exp(s) / total) for s in positives) / len(positives))
        aligned.append(-sum(positives) / len(positives))
        spread.append(math.log(total))
    assert losses.alignment(
        queries, keys, labels, queue, queued, 3, 0.07
    ).tolist() == pytest.approx(aligned)
    assert losses.uniformity(queries, keys, queue, queued, 0.07).tolist() == pytest.approx(spread)
    loss = losses.contrastive_loss(queries, keys, labels, queue, queued, 3)
    assert loss.item() == pytest.approx(sum(whole) / 4)
    own = (queries * keys).sum(dim=1, keepdim=True)
    moco = -(torch.cat([own, queries @ queue[:2].T], dim=1) / 0.07).log_softmax(dim=1)[:, 0].mean()
    assert losses.info_nce_loss(queries, keys, queue, queued).item() == pytest.approx(moco.item())

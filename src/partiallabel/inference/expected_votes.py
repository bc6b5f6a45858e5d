"""How further annotators would answer each row: the soft label for a question of opinion.

This is not the chance that a class is the truth. That chance goes to 0 or 1 as votes are added,
whereas a row on which people split 60 to 40 stays split.

Each row has its own shares p of the answers, and its votes are draws from p. The p of all rows come
from a mixture of Dirichlet distributions, one for the rows that lean towards each class k:

    P(k) ∝ exp(c_k + β z_k)        p | k ~ Dirichlet(α_k)        counts n | p ~ Multinomial(p)

z are a classifier's held-out logits, where there are any. EM fits c, β and α, the last by the fixed
point of Minka (2000). So the model learns which answers go together. The result is

    E[p_l | n] = Σ_k P(k | n) (n_l + α_kl) / (Σ n + Σ α_k)

A vote says less about its row if its annotator gives that answer more often than the others on the
same rows do, so the votes in n are weighted by the inverse of that ratio.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import digamma, gammaln

from partiallabel.data.labels import Labels
from partiallabel.errors import InputError
from partiallabel.inference import constants
from partiallabel.inference.beliefs import Beliefs
from partiallabel.inference.tags.ticks import Ticks
from partiallabel.inference.votes.crowd import Crowd
from partiallabel.support.chunks import row_chunks
from partiallabel.support.maths import softmax

_ROUNDS = 100  # Of EM. Minka's fixed point takes small steps.
_SAMPLE_CELLS = 200_000  # Rows × classes that the parameters are fitted to.
# Each α has a gamma prior about its first value, with this shape. It keeps α finite where all rows
# are unanimous, or have one vote, and weighs as much as half a row.
_PRIOR_SHAPE = 0.5
_LEAST_KAPPA = 0.01  # This keeps the weight of a tag's mean positive and finite.


def expected_votes(labels: Labels, beliefs: Beliefs | None = None) -> np.ndarray:
    """Return the share of further annotators who would give each class, (rows, classes)."""
    if labels.votes is None:
        raise InputError(
            "Expected votes cannot be computed, because these labels are candidate sets and not "
            "votes. For the probability that each class is the true one, use `export --to "
            "probabilities`, or `probabilities` in Python."
        )
    if labels.are_tags:
        return expected_ticks(Ticks(labels))
    crowd = Crowd(labels, discounts_copies=False)
    counts, logits = _weighted_counts(crowd), np.zeros((crowd.rows, crowd.classes), np.float32)
    if beliefs:
        logits[beliefs.rows] = beliefs.logits - beliefs.logits.mean(axis=1, keepdims=True)
    sample = np.random.default_rng(0).permutation(np.flatnonzero(crowd.sizes > 0))
    sample = sample[: max(_SAMPLE_CELLS // crowd.classes, 5 * crowd.classes)]
    # One Dirichlet for all rows shows how much rows differ. Each class's then starts from it.
    [pooled], _, _ = _fit(counts[sample], np.zeros((len(sample), 1)), crowd.habit[None])
    start = pooled + np.eye(crowd.classes) * pooled.sum() / 2
    alpha, offsets, slope = _fit(counts[sample], logits[sample], start)
    result = np.empty(logits.shape, np.float32)
    for rows in row_chunks(crowd.rows, crowd.classes * max(counts.nnz / crowd.rows, 1)):
        part = counts[rows]
        leaning = softmax(offsets + slope * logits[rows] + log_likelihoods(part, alpha))
        leaning /= part.sum(axis=1)[:, None] + alpha.sum(axis=1)
        result[rows] = part.toarray() * leaning.sum(axis=1, keepdims=True) + leaning @ alpha
    return result


def expected_ticks(ticks: Ticks) -> np.ndarray:
    """Return the share of further annotators who would tick each tag, (rows, tags).

    Each row's share of a tag comes from a beta distribution with the tag's mean p. Two answers on a
    row then correlate by Fleiss' κ, and c ticks in m answers give (c + w p) / (m + w), where
    w = (1 − κ) / κ. Where no row has two answers, κ is taken to be a half.
    """
    kappa = np.nan_to_num(ticks.kappa(), nan=0.5).clip(_LEAST_KAPPA, 1 - _LEAST_KAPPA)
    mean, weight = ticks.ticked.sum(axis=0) / ticks.asked.sum(axis=0).clip(1), 1 / kappa - 1
    return np.asarray((ticks.ticked + weight * mean) / (ticks.asked + weight), np.float32)


def _weighted_counts(crowd: Crowd) -> csr_array:
    """Return n, whose rows still sum to their numbers of votes."""
    votes, prior = crowd.votes, constants.PRIOR_VOTES
    given = np.bincount(crowd.pair, crowd.tested)[crowd.pair]
    weight = votes.weight * (crowd.classes_met[votes.annotator, votes.label] + prior)
    weight /= given + prior
    weight *= (crowd.sizes / np.bincount(votes.row, weight, crowd.rows).clip(1e-9))[votes.row]
    return csr_array((weight, (votes.row, votes.label)), (crowd.rows, crowd.classes))


def log_likelihoods(counts: csr_array, alpha: np.ndarray) -> np.ndarray:
    """Return log P(n | k) for each row and k, up to a term that is the same for all k."""
    sizes, totals, voted = counts.sum(axis=1)[:, None], alpha.sum(axis=1), alpha.T[counts.indices]
    terms = gammaln(counts.data[:, None] + voted) - gammaln(voted)
    shape = len(sizes), counts.nnz
    by_row = csr_array((np.ones(counts.nnz), np.arange(counts.nnz), counts.indptr), shape)
    return np.asarray(by_row @ terms + gammaln(totals) - gammaln(sizes + totals))


def _fit(
    counts: csr_array, logits: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return α, c and β, for as many Dirichlets as the first α, `start`, has rows."""
    classes, entries, sizes = start.shape[1], counts.tocoo(), counts.sum(axis=1)[:, None]
    alpha, offsets, slope = start, np.zeros(len(start)), 0.0
    by_answer = csr_array(
        (np.ones(counts.nnz), (entries.col, np.arange(counts.nnz))), (classes, counts.nnz)
    )
    for _ in range(_ROUNDS):
        prior = softmax(offsets + slope * logits)
        leaning = softmax(np.log(prior + 1e-30) + log_likelihoods(counts, alpha))
        totals, voted = alpha.sum(axis=1), alpha.T[entries.col]
        gains = leaning[entries.row] * (digamma(entries.data[:, None] + voted) - digamma(voted))
        costs = (leaning * (digamma(sizes + totals) - digamma(totals))).sum(axis=0)
        gained = alpha * (by_answer @ gains).T
        alpha = (gained + _PRIOR_SHAPE) / (costs[:, None] + _PRIOR_SHAPE / start)
        offsets += np.log((leaning.sum(axis=0) + 1) / (prior.sum(axis=0) + 1))
        # One step of Newton's method for β, under the prior N(0, 1).
        spread = (prior * logits**2).sum() - ((prior * logits).sum(axis=1) ** 2).sum()
        slope += float((np.vdot(leaning - prior, logits) - slope) / (spread + 1))
    return alpha, offsets, slope

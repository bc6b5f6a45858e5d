"""Labelling rules, which name one class or abstain (Ratner et al. 2016).

What a rule says is known beforehand, so the evidence is whether it fired. Rule j names the class
c_j, and fires on a share f_j of that class's rows and g_j of the other rows. There are two ways to
read the votes, and the result is their average.

If rules fire independently given the class, their overlaps show f, g and the class prior π, and EM
fits them. With θ_jk = f_j for k = c_j and g_j otherwise,

    P(k | the rules that fired) ∝ π_k Π_fired θ_jk Π_silent (1 − θ_jk)

Real rules often overlap for other reasons, such as a shared keyword, and EM then takes groups of
rules for classes. So the cautious reading counts f and g once, against the shares of the votes, and
takes all classes to be equally common:

    P(k | the rules that fired) ∝ Π_fired (f_j / g_j) ^ [k = c_j]

The first reading's weight is the chance that every pair of rules overlaps as it predicts.
"""

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, gammaln, xlogy

from partiallabel.inference import constants
from partiallabel.inference.votes.base import Guidance, VoteFit
from partiallabel.inference.votes.crowd import Crowd, class_prior
from partiallabel.support.maths import softmax

_ROUNDS = 50  # Of EM, which is slow to find the class of the rows on which no rule fired.
_MOST_COMPARED = 500  # Only the pairs of so many rules, the broadest, are tested for independence.
_DEPENDENT_PAIRS = 0.1  # The share of the pairs that overlap freely, if the rules are dependent.


def fit(crowd: Crowd, guidance: Guidance | None = None) -> VoteFit:
    votes, (who, named) = crowd.votes, np.divmod(crowd.pairs, crowd.classes)
    shares = guidance.start if guidance else crowd.shares()
    truth = crowd.anchored(shares, shares)
    sizes, fired = truth.sum(axis=0, dtype=float) + 1, np.bincount(crowd.pair, votes.weight)
    right = np.bincount(crowd.pair, votes.weight * truth[votes.row, votes.label])
    # Its other firings count as wrong by chance, so a rule that never overlaps is not perfect.
    precision = (right + constants.PRIOR_VOTES / 2) / (fired + constants.PRIOR_VOTES)
    ratio = precision / (1 - precision) * (sizes.sum() - sizes[named]) / sizes[named]
    prior = np.full(crowd.classes, 1 / crowd.classes)
    posterior = softmax(crowd.per_class(np.log(np.maximum(ratio, 1 + 1e-3))[crowd.pair]))

    is_rule = _is_rule(crowd)
    scope = np.exp(crowd.per_row(np.log(is_rule + 1e-30)[votes.annotator]))
    scope[crowd.sizes == 0] = is_rule @ crowd.answers / crowd.answers.sum()
    if len(rules := np.flatnonzero(is_rule[who] > 0.5)):
        independent, fitted_prior, weight = _independent_rules(crowd, rules, truth)
        # The cautious reading knows nothing of a row without votes, so it has half a say at most.
        by_row = np.where(crowd.sizes > 0, weight, max(weight, 0.5)).astype(np.float32)
        posterior += by_row[:, None] * (independent - posterior)
        prior = prior + weight * (fitted_prior - prior)
    if crowd.labels.sizes[scope > 0.5].max(initial=0) == 1:
        # Rules that never contradict each other are plain labels, whose shares are the classes'.
        prior = class_prior(posterior)
    skill = np.bincount(who, precision * fired, crowd.annotators) / crowd.answers.clip(1e-9)
    return VoteFit(posterior, prior, np.ones(len(votes.row)), skill, scope=scope)


def _independent_rules(
    crowd: Crowd, rules: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the first reading's posterior, prior and weight. `rules` index `crowd.pairs`.

    A file with a line for each vote leaves out the rows on which no rule fired. If there are no
    such rows, EM adds as many as the model expects.
    """
    fired = csr_array(crowd.tally[rules].minimum(1), dtype=float)
    named, each = crowd.pairs[rules] % crowd.classes, np.arange(len(rules))
    totals, is_silent = fired.sum(axis=1), fired.sum(axis=0) == 0
    posterior = np.where(crowd.sizes[:, None] > 0, start, 1 / crowd.classes)
    unlisted = np.zeros(crowd.classes)
    for _ in range(_ROUNDS):
        sizes = posterior.sum(axis=0) + unlisted + 1
        prior, rate = sizes / sizes.sum(), totals / sizes.sum() + 1e-9
        # Each rule has one more firing at its overall rate, in its class and outside it.
        hits = (fired @ posterior)[each, named]
        inside = (hits + 1) / (sizes[named] + 1 / rate)
        outside = (totals - hits + 1) / (sizes.sum() - sizes[named] + 1 / rate)
        theta = np.repeat(np.minimum(outside, rate)[:, None], crowd.classes, axis=1)
        theta[each, named] = np.maximum(inside, rate)
        silent = np.log1p(-theta).sum(axis=0) + np.log(prior)
        posterior = softmax(fired.T @ (np.log(theta) - np.log1p(-theta)) + silent)
        if not is_silent.any():
            unlisted = crowd.rows * np.exp(silent) / (1 - np.exp(silent).sum())
    broadest = np.argsort(-totals, kind="stable")[:_MOST_COMPARED]
    fired, theta, pairs = fired[broadest], theta[broadest], np.triu_indices(len(broadest), 1)
    overlaps, expected = (fired @ fired.T).toarray()[pairs], (theta * sizes @ theta.T)[pairs]
    return posterior.astype(np.float32), prior, chance_of_independence(overlaps, expected)


def chance_of_independence(overlaps: np.ndarray, expected: np.ndarray) -> float:
    """Return the posterior chance, from even odds, that all overlaps are Poisson about `expected`.

    Otherwise some pairs overlap freely, with a geometric distribution of the same mean.
    """
    poisson = xlogy(overlaps, expected) - expected - gammaln(overlaps + 1)
    geometric = xlogy(overlaps, expected) - (overlaps + 1) * np.log1p(expected)
    against = np.logaddexp(
        np.log1p(-_DEPENDENT_PAIRS), np.log(_DEPENDENT_PAIRS) + geometric - poisson
    )
    return float(expit(-against.sum()))


def _is_rule(crowd: Crowd) -> np.ndarray:
    """Return each annotator's chance of being a rule, by EM on the share of rules among them.

    Any other annotator gives n answers of one class with the chance h ^ (n − 1), for its share h.
    """
    who, named = np.divmod(crowd.pairs, crowd.classes)
    by_chance = np.ones(crowd.annotators)
    by_chance[who] = crowd.habit[named] ** np.maximum(crowd.answers[who] - 1, 0)
    one_class, share = np.bincount(who, minlength=crowd.annotators) == 1, 0.5
    for _ in range(constants.ROUNDS):
        chances = one_class * share / (share + (1 - share) * by_chance + 1e-30)
        share = chances.sum() / (crowd.annotators + 1)
    return np.asarray(chances)

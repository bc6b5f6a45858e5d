"""How far the classes' shares are put down to the crowd's bias (James and Stein 1961).

A class that annotators overuse gains prior, so it wins ties, so it gains more. Votes do not show a
bias that all share, but they show how annotators differ. With g_al annotator a's n_a votes for l,
less those of the others on the same rows, and h the crowd's shares, two lie at the χ² distance

    V = 2 Σ_a s_a Σ_l (g_al² − its variance) / (h_l n_a) / Σ_a s_a n_a

The prior becomes π ^ (1 − V / D), where D is its χ² distance from equal shares, and V ≤ D. So
annotators who are alike leave it as it is, and very unequal classes stay so. D is at least that of
h, or else a prior that had shrunk in one round of EM would shrink more in the next.

Among votes alone, the biases of many annotators cancel, and V is multiplied by the chance that two
votes are by one annotator. A classifier adds to whatever is left, and there V counts in full.
"""

import numpy as np

from partiallabel.inference.votes.crowd import Crowd


def bias(crowd: Crowd, skill: np.ndarray) -> float:
    """Return V, which is 0 on average if all annotators use the classes alike."""
    return float(2 * skill @ crowd.distances / (skill @ crowd.tested_answers + 1e-9))


def shrunk_prior(
    crowd: Crowd, prior: np.ndarray, skill: np.ndarray, *, in_full: bool = False
) -> np.ndarray:
    answers, shared_bias = crowd.tested_answers, bias(crowd, skill)
    shared_bias *= 1 if in_full else answers @ answers / (answers.sum() ** 2 + 1e-9)
    distance = len(prior) * max(prior @ prior, crowd.habit @ crowd.habit) - 1
    power = prior ** (1 - np.clip(shared_bias / (distance + 1e-9), 0, 1))
    return np.asarray(power / power.sum())

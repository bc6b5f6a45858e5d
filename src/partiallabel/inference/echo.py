"""Whether beliefs have memorised the votes, as those of a model that trained on these rows have.

A model that never saw a row can follow its votes only through its true class. So on a disputed row
it sides with the reliable annotators, and is right as often as the label model expects. A model
that trained on the row sides with the majority, however narrow or unreliable that is. With c the
class that it predicts, q the label model's posterior and m the majority,

    P(c | votes) = ρ [c = m] + Σ_t w_t q_c^t / Σ_k q_k^t + w_0 P(c)

is a mixture of repeating the majority, following the truth, and guessing. The exponents t allow
for a posterior that is too modest. The weights are fitted by EM, with and without ρ.

Where the majority is the label model's choice on every row, as with one vote a row, ρ cannot be
told from a very good model. Beliefs that repeat the majority then change no label.
"""

import numpy as np

from partiallabel.inference.calibration import CLEAR_GAIN
from partiallabel.inference.infer import Inference
from partiallabel.support.chunks import row_chunks

_EXPONENTS = (1, 2, 4, 16)
_ROUNDS = 150
# Of ρ. Real crowds fit no label model exactly, so even the truth itself gets up to 0.46 on some.
_MOST_REPEATED = 0.5


def repeats_the_votes(inference: Inference) -> bool:
    """Test whether most of the beliefs only repeat the majority, clearly beyond chance."""
    labels, beliefs, model = inference.labels, inference.beliefs, inference.label_model
    if labels.votes is None or beliefs is None or not inference.informative:
        return False
    voted = labels.sizes[beliefs.rows] > 0
    if labels.corrections is not None:
        voted &= labels.corrections[beliefs.rows] < 0
    sample = np.random.default_rng(0).permutation(np.flatnonzero(voted))
    if not len(sample):
        return False
    sample = sample[next(row_chunks(len(sample), 16 * len(labels.classes)))]
    rows, predicted = beliefs.rows[sample], beliefs.logits[sample].argmax(axis=1)
    counts, posterior = labels.counts()[rows].toarray(), model.likelihood(rows) * model.prior
    leads = counts >= counts.max(axis=1, keepdims=True) - 1e-9
    chances = [np.bincount(predicted)[predicted] / len(rows)]
    for odds in (*(posterior**exponent for exponent in _EXPONENTS), leads):
        chances.append(odds[np.arange(len(rows)), predicted] / odds.sum(axis=1))
    weights, likelihood = _mixture(np.array(chances))
    gain = likelihood - _mixture(np.array(chances[:-1]))[1]
    return bool(weights[-1] > _MOST_REPEATED and gain > CLEAR_GAIN)


def _mixture(chances: np.ndarray) -> tuple[np.ndarray, float]:
    """Return the likeliest weights of (components, rows) chances, and their log-likelihood."""
    weights = np.full(len(chances), 1 / len(chances))
    for _ in range(_ROUNDS):
        weights *= chances @ (1 / (weights @ chances)) / chances.shape[1]
    return weights, float(np.log(weights @ chances).sum())

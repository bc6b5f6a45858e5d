"""The label model for candidate sets."""

from dataclasses import dataclass, replace

import numpy as np

from partiallabel.data.labels import Labels
from partiallabel.data.scales import possible_positions
from partiallabel.inference.agreement import agreement_of
from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.inference.blur import Blur, fit_blur
from partiallabel.inference.calibration import CLEAR_GAIN, calibrate, shares_among, with_mean
from partiallabel.inference.label_model import Evidence, LabelSummary, with_corrections
from partiallabel.support.maths import softmax

LEAST_MISS_RATE = 0.002  # Above zero, so that one set without its truth cannot ruin a likelihood.
_OUTSIDE_SHARE = 0.9  # Classes outside a sound set get at most this much of its best member's odds.
_PRIOR_ROWS = 2  # Each class's false rate is drawn towards the mean of all by so many rows.
_STRAY = 0.05  # This share of sets may cross merely through slips in a taxonomy.
_ROUNDS = 10  # Of EM, for the class prior and for the false rates. Both settle quickly.


@dataclass(frozen=True, eq=False)
class SetModel:
    """A set S misses the truth with probability η, and its other members may follow the features.

    With π(S) the prior probability of S's classes, and up to a factor that no class changes,

        P(S | k) = (1 − η) / π(S) for k in S, and η / (1 − π(S)) otherwise.

    So where features show nothing, the truth is in S with probability 1 − η, rare or not.

    A classifier trained on real sets learns which classes are listed, and not only which is true.
    So with logits z and w = exp(β z), P(S | k) is multiplied by

        Π_{j ∈ S, j ≠ k} w_j / mean_{l ≠ k} w_l

    Attributes
    ----------
    miss_rate
        η, the probability that a set lacks the true class.
    instance_dependence
        β. It is 0 where wrong candidates are drawn at random.
    informative
        Whether a classifier has clearly beaten the prior.
    blur
        On a scale, the beliefs that choose within a set, if the classifier's own are too fine. z is
        then their log.
    """

    labels: Labels
    prior: np.ndarray
    miss_rate: float = LEAST_MISS_RATE
    instance_dependence: float = 0.0
    informative: bool = False
    blur: Blur | None = None

    @staticmethod
    def of(labels: Labels) -> "SetModel":
        """Return the model whose prior is the user's class shares, or else is fitted by EM."""
        if labels.class_shares:
            return SetModel(labels, np.array(labels.class_shares))
        sets, classes = labels.candidates.astype(np.float32), len(labels.classes)
        prior = np.full(classes, 1 / classes, np.float32)
        for _ in range(_ROUNDS):
            counts = prior * (sets.T @ (1 / np.maximum(sets @ prior, 1e-30))) + 1
            prior = counts / counts.sum()
        return SetModel(labels, prior.astype(float))

    def summary(self) -> LabelSummary:
        return LabelSummary("sets", self.prior, self.miss_rate)

    def training_evidence(self, *, balance: bool) -> None:
        return None

    def _sets(self, rows: np.ndarray) -> np.ndarray:
        return with_corrections(self.labels.candidates[rows].toarray(), self.labels, rows)

    def likelihood(self, rows: np.ndarray) -> np.ndarray:
        """Return P(S | k) for β = 0. A set of no class, or of all, says nothing."""
        sets = self._sets(rows)
        silent = sets.all(axis=1, keepdims=True) | ~sets.any(axis=1, keepdims=True)
        inside, outside, prior = sets | silent, ~sets | silent, self.prior.astype(np.float32)
        held = np.float32(1 - self.miss_rate) / (inside @ prior)
        missed = np.float32(self.miss_rate) / (outside @ prior)
        return inside * held[:, None] + outside * missed[:, None]

    def evidence(
        self, rows: np.ndarray, belief: np.ndarray, logits: np.ndarray | None, by: Calibrator
    ) -> Evidence:
        sets, likelihood, belief = self._sets(rows), self.likelihood(rows), belief + 1e-30
        stays = sets | ~sets.any(axis=1, keepdims=True)
        inside = likelihood * belief * stays
        if not self.informative:  # The classifier chooses within a set, and no more.
            likelihood *= stays
        elif self.miss_rate == LEAST_MISS_RATE:
            # Sets were not shown to miss. A row may be doubted, but is not moved out of its set.
            most = (
                _OUTSIDE_SHARE
                * inside.max(axis=1, keepdims=True)
                / stays.sum(axis=1, keepdims=True)
            )
            likelihood = np.where(stays, likelihood, np.minimum(likelihood, most / belief))
        if logits is not None and (self.instance_dependence or self.blur):
            # The other candidates say which member is true. Whether any is stays with η.
            if self.blur:
                logits = self.blur.logits(logits)
                scores = logits + log_companions(sets, logits, self.instance_dependence)
                scores = np.where(stays, scores - np.log(self.blur.preference), -np.inf)
                scores = np.log(by.spread(softmax(scores)) + 1e-37)
            else:
                companions = log_companions(sets, logits, self.instance_dependence)
                scores = np.log(inside + 1e-37) + _over_ties(companions, stays, logits, by)
            within = softmax(np.where(stays, scores, -np.inf)) * inside.sum(axis=1, keepdims=True)
            likelihood = np.where(stays, within / belief, likelihood)
        return Evidence(np.log(likelihood + 1e-37))

    def fit(self, beliefs: Beliefs, sample: Beliefs) -> "tuple[SetModel, Calibrator, float]":
        rows, logits, sets = sample.rows, sample.logits, self._sets(sample.rows)
        calibrator, gain = calibrate(logits, self.prior, self.likelihood(rows))
        model, telling = self, ~sets.all(axis=1)
        if gain > CLEAR_GAIN and telling.any():
            noise = agreement_of(logits[telling], calibrator, sets[telling]).noise
            if noise > 2 * LEAST_MISS_RATE:
                model = replace(model, miss_rate=noise)
                calibrator, gain = calibrate(logits, model.prior, model.likelihood(rows))
        calibrator, dependence = _instance_dependence(
            calibrator, logits, sets, model.likelihood(rows)
        )
        model = replace(model, instance_dependence=dependence, informative=gain > CLEAR_GAIN)
        if self.labels.class_shares:
            goal = shares_among(self.prior, self.labels.candidates, rows, self.labels.answered)
            calibrator = with_mean(calibrator, logits, goal)
        elif model.informative and telling.any():
            goal = frequencies(calibrator(logits[telling]), sets[telling])
            calibrator = with_mean(calibrator, logits[telling], goal)
        if model.informative and (positions := possible_positions(self.labels)) is not None:
            model = model._blurred(positions, calibrator, logits[telling], sets[telling])
        return model, calibrator, gain

    def _blurred(
        self, positions: np.ndarray, calibrator: Calibrator, logits: np.ndarray, sets: np.ndarray
    ) -> "SetModel":
        """Return this model with the blur that the sets show, if any, and β fitted to that."""
        if not (blur := fit_blur(positions, calibrator, logits, sets, self.miss_rate)):
            return self
        likelihood = np.where(sets, 1 / blur.preference, self.miss_rate)
        # The beliefs may be softened further, but sharpening them would undo the blur.
        refitted, dependence = _instance_dependence(
            Calibrator(), blur.logits(logits), sets, likelihood, most_growth=0
        )
        blur = replace(blur, power=refitted.scale)
        return replace(self, blur=blur, instance_dependence=dependence / blur.power)


def log_companions(sets: np.ndarray, logits: np.ndarray, dependence: float) -> np.ndarray:
    """Return the log of the factor by which β, the `dependence`, multiplies P(S | k)."""
    scores = dependence * (logits - logits.max(axis=1, keepdims=True)).astype(float)
    weights, listed = np.exp(scores), sets & ~sets.all(axis=1, keepdims=True)
    others = (weights.sum(axis=1, keepdims=True) - weights).clip(1e-12) / (sets.shape[1] - 1)
    total, size = (listed * scores).sum(axis=1, keepdims=True), listed.sum(axis=1, keepdims=True)
    # The one member of a set of one that misses is the label itself, and no companion.
    return np.where(size > 1, total - listed * scores - (size - listed) * np.log(others), 0)


def _over_ties(
    companions: np.ndarray, sets: np.ndarray, logits: np.ndarray, calibrator: Calibrator
) -> np.ndarray:
    """Return the log factor as if it had been applied before the ties were shared out.

    Applied after, it would raise the tied class that the classifier likes least above the rest.
    """
    if not calibrator.ties:
        return companions
    listed = np.where(sets, companions, -np.inf)
    plain = calibrator.before_ties(logits).astype(float) * sets + 1e-300
    weighted = plain * np.exp(listed - listed.max(axis=1, keepdims=True)) + 1e-300
    return np.log(calibrator.spread(weighted) / calibrator.spread(plain))


def _instance_dependence(
    calibrator: Calibrator,
    logits: np.ndarray,
    sets: np.ndarray,
    likelihood: np.ndarray,
    most_growth: float = 0.5,
) -> tuple[Calibrator, float]:
    """Fit β, and the calibrator's scale again, if a small β clearly helps.

    β stays below the scale, whose log grows by at most `most_growth`.
    """

    def varied(point: np.ndarray) -> tuple[Calibrator, float]:
        scale = calibrator.scale * float(np.exp(point[0]))
        return replace(calibrator, scale=scale), scale * float(point[1])

    def loss(point: np.ndarray) -> float:
        tried, dependence = varied(point)
        scores = np.log(tried(logits) * likelihood) + log_companions(sets, logits, dependence)
        return -float(np.logaddexp.reduce(scores, axis=1).sum())

    start = np.array([0, 0.05])
    if loss(start) > loss(np.zeros(2)) - CLEAR_GAIN:
        return calibrator, 0.0
    from scipy.optimize import minimize

    options = {"ftol": 1e-5, "eps": 1e-3}
    return varied(minimize(loss, start, bounds=[(-2, most_growth), (0, 0.8)], options=options).x)


def frequencies(beliefs: np.ndarray, sets: np.ndarray) -> np.ndarray:
    """Return the class frequencies, which the mean of the beliefs should equal.

    A classifier that is fitted to the likelihood of sets gains by naming a class that is often
    listed, true or not. In photographs, grass is listed beside every cow, and takes the cow's rows.
    So let each class j join the sets of other classes at a *false rate* q_j of its own. With the
    beliefs b fixed, EM alternates

        r_ik ∝ b_ik / q_k for k in S_i,        q_j = Σ_i S_ij (1 − r_ij) / Σ_i (1 − r_ij)

    and the frequencies are the mean of r. But a group of a taxonomy lists its classes for being
    alike, and says nothing of false rates. Such sets nest, where sets with false members cross.
    With c the share of overlapping sets that cross, r counts c / (c + 0.05), and b for the rest.
    """
    rows, classes = sets.shape
    usual, rates = (sets.sum() - rows + 1) / (rows * (classes - 1) + 2), np.ones(classes)
    for _ in range(_ROUNDS):
        posterior = beliefs * np.where(sets, 1 / rates, 1e-3)
        posterior /= posterior.sum(axis=1, keepdims=True)
        false = (sets * (1 - posterior)).sum(axis=0)
        rates = (false + _PRIOR_ROWS * usual) / (rows - posterior.sum(axis=0) + _PRIOR_ROWS)
    share = (crossing := crossing_share(sets)) / (crossing + _STRAY)
    return share * posterior.mean(axis=0) + (1 - share) * beliefs.mean(axis=0)


def crossing_share(sets: np.ndarray) -> float:
    """Return the share of the overlapping pairs of sets in which neither holds the other."""
    sets = sets[sets.sum(axis=1) > 1]
    sample = sets[:: len(sets) // 1000 + 1].astype(np.float32)
    shared, sizes = sample @ sample.T, sample.sum(axis=1)
    return float(
        ((shared < np.minimum.outer(sizes, sizes)) & (shared > 0)).sum()
        / max((shared > 0).sum(), 1)
    )

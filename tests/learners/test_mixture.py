import numpy as np
import pytest
from scipy.special import softmax
from scipy.stats import norm
from sklearn.linear_model import LogisticRegression

from partiallabel import PartialLabelClassifier
from partiallabel.learners.em import expectation_maximisation
from partiallabel.learners.mixture import Mixture

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")


def test_a_round_gives_the_posterior_of_the_gaussians():
    random = np.random.default_rng(0)
    x, q = random.normal(size=(30, 4)), random.dirichlet(np.ones(3), 30)
    centres = [(q[:, [k]] * x).sum(axis=0) / q[:, k].sum() for k in range(3)]
    spread = sum(q[i, k] * (x[i] - centres[k]) ** 2 for i in range(30) for k in range(3))
    spread = (spread + x.var(axis=0)) / (30 - 3 + 1)
    deviation = np.sqrt(0.7 * spread + 0.3 * spread.mean() + 1e-3)
    joint = np.array([norm.pdf(x, centre, deviation).prod(axis=1) for centre in centres]).T
    joint *= q.sum(axis=0) + 1
    found = softmax(Mixture("mixture").fit(x, q, np.ones(30)).logits(x), axis=1)
    np.testing.assert_allclose(found, joint / joint.sum(axis=1, keepdims=True))


def test_unlabelled_rows_help_the_default():
    random = np.random.default_rng(0)
    truth = random.integers(3, size=300)
    x = 2.5 * np.eye(3, 20)[truth] + random.normal(size=(300, 20))
    y = [int(label) if row < 30 else None for row, label in enumerate(truth)]
    model = PartialLabelClassifier(epochs=20, random_state=0).fit(x, y)
    plain = LogisticRegression().fit(x[:30], truth[:30]).score(x[30:], truth[30:])
    assert (model.labels_[30:] == truth[30:]).mean() >= max(plain, 0.9)


def test_em_follows_its_equation():
    random = np.random.default_rng(0)
    given, mixing = random.dirichlet(np.ones(3), 8), random.normal(size=(8, 8))
    prior, q = (given.sum(axis=0) + 1) / (8 + 3), given
    for _ in range(3):
        belief = softmax(mixing @ q, axis=1)
        q = np.array([[belief[i, k] * given[i, k] / prior[k] for k in range(3)] for i in range(8)])
        q /= q.sum(axis=1, keepdims=True)
    found = expectation_maximisation(lambda targets: mixing @ targets, np.log(given), 3)
    np.testing.assert_allclose(found, q)

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from partiallabel import PartialLabelClassifier
from partiallabel.learners.mixture import Mixture
from partiallabel.learners.neighbours import Neighbours
from partiallabel.learners.outside import Outside
from partiallabel.learners.trees import Trees

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")


@pytest.mark.parametrize("small", [0, 0.01])
@pytest.mark.parametrize(
    "learner", [Trees("a"), Neighbours("b"), Mixture("c"), Outside("d", LogisticRegression())]
)
def test_wrong_rows_of_little_weight_teach_nothing(learner, small):
    truth, trusted = np.arange(300) % 2, np.arange(300) % 5 < 2
    x = (np.random.default_rng(0).normal(size=(300, 2)) + 6 * np.eye(2)[truth]).astype("f")
    targets = np.eye(2, dtype="f")[np.where(trusted, truth, 1 - truth)]
    weights = np.where(trusted, 1, small).astype("f")
    for logits in (
        learner.fit(x, targets, weights).logits(x),
        learner.believe(x, targets, weights),
    ):
        assert (logits.argmax(axis=1) == truth).mean() > 0.9


@pytest.mark.parametrize("sizes", [[1] * 30, [2] * 30, [1] * 25 + [3] * 5, [2] * 60])
def test_a_few_examples_of_each_class_are_enough(sizes):
    random, classes = np.random.default_rng(0), np.arange(len(sizes))
    centres, truth, new = 3 * random.normal(size=(len(sizes), 12)), classes.repeat(sizes), classes
    x, new_x = (centres[k] + random.normal(size=(len(k), 12)) for k in (truth, new))
    model = PartialLabelClassifier(epochs=5, random_state=0).fit(x, truth)
    assert model.score(new_x, new) >= 0.9
    assert model.predict_proba(new_x).max(axis=1).mean() > 0.7


def test_a_column_in_which_one_rare_class_stands_out_keeps_its_signal():
    random, truth, new = np.random.default_rng(0), np.arange(50) % 25, np.arange(200) % 25
    x, new_x = (random.normal(size=(len(k), 25)) + 9 * np.eye(25)[k] for k in (truth, new))
    assert PartialLabelClassifier(epochs=5, random_state=0).fit(x, truth).score(new_x, new) > 0.9

"""Crowds on which a label model can do far worse than the majority, and be sure of it."""

import numpy as np
import pytest
from helpers import majority_accuracy, simulated_votes

from partiallabel import PartialLabelClassifier, PartialLabelWarning, read_labels, resolve
from partiallabel.analysis.scores import calibration_error

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")

COPIERS = [("copies", 0.78, 0.97)] * 3
# Rows, class sizes, annotators and votes a row; and what must be gained on the majority.
CROWDS = {
    "constant spammers": ((300, [1, 1, 1], [0.8] * 3 + [("always", 0)] * 2), 0.1),
    "spammers in the majority": ((400, [1, 1, 1], [0.85] * 2 + [("always", 1)] * 3), 0.3),
    "adversaries": ((300, [1, 1], [0.85] * 4 + [0.15] * 2), 0.1),
    "rare class": ((1000, [19, 1], [0.85] * 3), 0.02),
    "rare class, lazy worker": ((1500, [39, 1], [0.98] * 4 + [("always", 0)]), -0.005),
    "copiers": ((500, [4, 1], [0.75] * 7 + COPIERS), 0.02),
    "copiers, or experts": ((500, [4, 1], [0.85] * 4 + COPIERS), -0.005),
    "exact copies in the majority": ((500, [1, 1, 1], [0.85] * 3 + [("copies", 0.78, 1)] * 6), 0.1),
    "experts who agree": ((500, [1, 1, 1], [0.97] * 3 + [0.55] * 5), 0.0),
    "one vote": ((300, [1, 1, 1], [0.96] * 10, 1), 0.0),
    "one vote, rare class": ((1000, [60, 1], [0.99] * 10, 1), 0.0),
    "few votes, many classes": ((600, [1] * 30, list(np.linspace(0.4, 0.9, 60)), 2), -0.015),
    "long tail": ((800, 0.5 ** np.arange(7), list(np.linspace(0.6, 0.9, 30)), 3), 0.01),
}


def check(labels, confidence, votes, truth, gain):
    right = labels.astype(int) == truth
    assert right.mean() >= majority_accuracy(votes, truth) + gain
    assert confidence.mean() <= right.mean() + 0.1 and calibration_error(confidence, right) <= 0.15


@pytest.mark.parametrize("seed", [0, 1])
@pytest.mark.parametrize("name", CROWDS)
def test_votes_alone(name, seed):
    crowd, gain = CROWDS[name]
    votes, truth = simulated_votes(*crowd, seed=seed)
    rows = resolve(votes).labels
    check(rows.label.to_numpy(), rows.confidence.to_numpy(), votes, truth, gain)


@pytest.mark.parametrize("separation", [0.0, 0.6])
@pytest.mark.parametrize("name", CROWDS)
def test_useless_or_weak_features_do_no_harm(name, separation):
    crowd, gain = CROWDS[name]
    votes, truth = simulated_votes(*crowd, seed=2)
    random = np.random.default_rng(0)
    centres = separation * random.normal(size=(truth.max() + 1, 8)) / 2
    features = centres[truth] + random.normal(size=(len(truth), 8))
    settings = {"folds": 3, "landmarks": 200}
    model = PartialLabelClassifier("kernel", settings=settings, random_state=0)
    model.fit(features, read_labels(votes))
    check(model.labels_, model.label_distributions_.max(axis=1), votes, truth, gain - 0.015)


@pytest.mark.parametrize("method", ["auto", "em", "pico+"])
@pytest.mark.parametrize("form", ["plain", "sets", "soft"])
def test_with_useless_features_the_labels_stay_and_the_summary_says_why(form, method):
    random = np.random.default_rng(0)
    truth = random.choice(3, 90, p=[0.7, 0.22, 0.08])
    y = {
        "plain": truth,
        "sets": [{int(t), int(random.integers(3))} for t in truth],
        "soft": np.eye(3)[truth] * 0.4 + 0.2,
    }[form]
    model = PartialLabelClassifier(method, epochs=8, settings={"folds": 3}, random_state=0)
    model.fit(random.normal(size=(90, 20)), y)
    allowed = y if form == "sets" else [{t} for t in truth]
    assert all(int(label) in own for label, own in zip(model.labels_, allowed, strict=True))
    assert any("say little or nothing" in sentence for sentence in model._run.record.summary)


@pytest.mark.parametrize("classes", [2, 5])
@pytest.mark.parametrize("separation", [0.4, 0.8, 1.2])
@pytest.mark.parametrize("as_votes", [False, True])
def test_a_fair_classifier_leaves_right_labels_alone(classes, separation, as_votes):
    votes, truth = simulated_votes(1500, [1] * classes, [1.0] * 4, 1)
    features = separation * np.eye(classes)[truth] * 2**0.5
    features += np.random.default_rng(0).normal(size=features.shape)
    model = PartialLabelClassifier("kernel", settings={"landmarks": 100}, random_state=0)
    model.fit(features, read_labels(votes) if as_votes else truth)
    assert (model.labels_.astype(int) == truth).mean() >= 0.99


def test_agreement_alone_is_never_certain():
    votes, _ = simulated_votes(300, [1, 1], [1.0] * 15)
    assert 0.95 < resolve(votes).labels.confidence.max() < 0.999


def test_the_result_does_not_depend_on_the_order_or_the_names():
    votes, _ = simulated_votes(200, [3, 2, 1], [0.9, 0.8, 0.6, 0.5, 0.4], 3)
    other = votes.sample(frac=1, random_state=0).assign(label=2 - votes.label)
    first, second = resolve(votes).probabilities, resolve(other).probabilities
    np.testing.assert_allclose(first, second.loc[first.index, ::-1], atol=1e-3)


@pytest.mark.parametrize(
    ("annotators", "says"),
    [
        ([0.85] * 2 + [("always", 1)] * 3, "against the majority"),
        ([0.95] * 3 + [0.2] * 4, "no more than chance would"),
        ([1 / 3] * 5, "little more than guesses"),
        ([("copies", 0.78, 1)] * 3, "nearly identical"),
    ],
)
def test_doubtful_results_come_with_a_warning(annotators, says):
    with pytest.warns(PartialLabelWarning, match=says):
        resolve(simulated_votes(300, [1, 1, 1], annotators)[0])


def test_copiers_in_the_majority_are_named_and_do_not_decide():
    votes, truth = simulated_votes(300, [1, 1, 1], [0.85] * 3 + COPIERS * 2)
    result = resolve(votes)
    assert "may copy the other" in repr(result)
    assert (result.labels.label.astype(int) == truth).mean() > majority_accuracy(
        votes, truth
    ) + 0.05


def test_a_class_that_won_votes_and_was_lost_is_named():
    votes, _ = simulated_votes(300, [1, 1], [0.97] * 3 + [("always", 0)] * 4)
    votes.loc[(votes.worker >= "w3") & (votes.task % 2 == 0), "label"] = 7
    labels = read_labels(votes)
    from partiallabel.analysis.cautions import cautions
    from partiallabel.inference.outcome import Outcome
    from partiallabel.inference.resolution import choose_labels

    resolution = choose_labels(labels, np.eye(3, dtype="f")[np.arange(300) % 2])
    found = cautions(Outcome(resolution), has_classifier=False)
    assert any("'7' won the majority vote on 150" in caution for caution in found)


@pytest.mark.filterwarnings("error::partiallabel.PartialLabelWarning")
def test_an_ordinary_crowd_gets_no_warning():
    assert len(resolve(simulated_votes(300, [2, 1, 1], [0.9, 0.8, 0.8, 0.7])[0]).labels) == 300

"""The formulas behind gold rows, conformal sets, counts and annotators' statistics."""

import itertools

import numpy as np
import pandas as pd
import pytest
from helpers import SHARED, needs_shared, simulated_votes
from scipy.stats import beta

from partiallabel import read_labels, resolve
from partiallabel.analysis.reliability import krippendorff_alpha
from partiallabel.inference.beliefs import Calibrator
from partiallabel.inference.gold import conformal
from partiallabel.inference.gold.measuring import Share
from partiallabel.pipeline.familiarity import Reference

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")


def test_the_interval_is_jeffreys_and_closes_on_a_whole_population():
    right = np.arange(50) < 40
    found = Share.of(right)
    assert [found.low, found.high] == pytest.approx(beta.ppf([0.025, 0.975], 40.5, 10.5))
    assert Share.of(right, 100).high - 0.8 == pytest.approx((found.high - 0.8) * 1.5**0.5)
    assert Share.of(right, 0) == Share(50, 0.8, 0.8, 0.8)
    repeated = Share.of(right.repeat(4), groups=np.arange(50).repeat(4).tolist())
    assert (repeated.low, repeated.high) == pytest.approx((found.low, found.high))


def test_conformal_sets_cover_on_average_whatever_the_model():
    random, covered = np.random.default_rng(0), []
    for _ in range(400):
        logits, truth = 3 * random.normal(size=(89, 40)), random.integers(40, size=89)
        found = conformal.from_gold(Calibrator(), logits[:39], truth[:39])
        covered.append(found.sets(logits[39:], 0.9)[np.arange(50), truth[39:]].mean())
    assert np.mean(covered) == pytest.approx(0.9, abs=0.01)
    assert found.sets(logits, 0.99).all()


def test_unfamiliarity_is_the_rank_of_the_distance_to_five_neighbours():
    random = np.random.default_rng(0)
    known, new = random.normal(size=(60, 3)), random.normal(size=(9, 3)) / 2
    usual = [np.sort(np.linalg.norm(known - x, axis=1))[1:6].mean() for x in known]
    own = [np.sort(np.linalg.norm(known - x, axis=1))[:5].mean() for x in new]
    expected = [sum(distance > other for other in usual) / 61 for distance in own]
    np.testing.assert_allclose(Reference.of(known).unfamiliarity(new), expected)


def test_krippendorffs_alpha():
    votes, _ = simulated_votes(40, [3, 2, 1], [0.8] * 5, 3)
    votes = votes.sample(90, random_state=0)
    units = [own for own in votes.groupby("task").label.agg(list) if len(own) > 1]
    everything = sum(units, [])  # noqa: RUF017
    seen = sum(a != b for u in units for a, b in itertools.permutations(u, 2) if len(u) == 2)
    seen += sum(a != b for u in units for a, b in itertools.permutations(u, 2) if len(u) == 3) / 2
    chance = np.mean([a != b for a, b in itertools.permutations(everything, 2)])
    expected = 1 - seen / len(everything) / chance
    assert krippendorff_alpha(read_labels(votes)).value == pytest.approx(expected)


def test_confusions_and_harm():
    votes, _ = simulated_votes(120, [5, 2, 1], [0.9, 0.8, 0.7, 0.6], 3)
    result = resolve(votes)
    q = result.probabilities.to_numpy(float)
    table = result.confusions.set_index(["annotator", "truth", "answer"]).probability
    sizes = q.sum(axis=0) + 1
    for who, own in votes.groupby("worker"):
        counts = np.array([q[own.task[own.label == said]].sum(axis=0) for said in range(3)]).T
        for k, said in np.ndindex(3, 3):
            found = table.get((who, k, said), 0)
            assert found == pytest.approx(counts[k, said] / counts[k].sum(), abs=6e-4)
        harm = (counts.sum(axis=1) - counts.diagonal()) @ (sizes.sum() / (3 * sizes))
        assert result.annotators.set_index("annotator").harm[who] == pytest.approx(harm, rel=1e-4)


@pytest.mark.parametrize("seed", [0, 1, 2])
@pytest.mark.parametrize("sizes", [[1, 1], [6, 1], [1, 1, 1, 1], [8, 3, 1]])
def test_careless_annotators_are_flagged_and_honest_ones_are_not(sizes, seed):
    crowd = [("always", 0), 1 / len(sizes), *[("copies", 0.75, 1)] * 2, 0.7, 0.8, 0.8, 0.9, 0.9]
    votes, _ = simulated_votes(500, sizes, crowd, seed=seed)
    newcomer = pd.DataFrame({"task": [0], "worker": ["new"], "label": [1 - votes.label[8] % 2]})
    table = resolve(pd.concat([votes, newcomer])).annotators
    flagged = {who: flag for who, flag in zip(table.annotator, table["flags"], strict=True) if flag}
    assert flagged == {"w0": "one class", "w1": "random", "w2": "copies w3", "w3": "copies w2"}
    assert set(table.annotator[:2]) == {"w0", "w1"} and table.annotator.iloc[-1] == "new"
    assert ((table.low <= table.accuracy) & (table.accuracy <= table.high)).all()
    assert table.set_index("annotator").commonest_mistake["w0"].startswith("gives '0' for 100% of")


@needs_shared
@pytest.mark.parametrize(
    ("name", "careless"),
    [
        ("constant-spammers", {"w3", "w4"}),
        ("copying-annotators", {"w90", "w91", "w92"}),
        ("few-votes-many-classes", set()),
        ("rare-class", set()),
        ("rare-class-lazy-worker", {"w4"}),
    ],
)
def test_only_the_careless_are_flagged_in_the_hard_cases(name, careless):
    table = resolve(SHARED / "data" / "hard" / name / "votes.csv").annotators
    assert set(table.annotator[table["flags"] != ""]) == careless

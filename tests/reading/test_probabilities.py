"""Outside probabilities whose rows or classes are not those of the votes."""

import numpy as np
import pandas as pd
import pytest
from helpers import simulated_votes

from partiallabel import InputError, PartialLabelWarning, resolve

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")

NAMES = np.array(["file", "link", "text", "video"])
VOTES, TRUTH = simulated_votes(300, [1, 1, 1], [0.7] * 3)
VOTES = VOTES.assign(label=NAMES[VOTES.label])
ODDS = np.exp(np.random.default_rng(1).normal(size=(300, 4)) + 3 * np.eye(4)[TRUTH])
FOUR, THREE = (own / own.sum(axis=1, keepdims=True) for own in (ODDS, ODDS[:, :3]))


def distributions(probabilities, votes=VOTES):
    return resolve(votes, probabilities=probabilities).probabilities.sort_index()


@pytest.mark.parametrize(
    ("given", "says"),
    [
        (THREE[:, [2, 0, 1]], "taken to be 'text', 'file', 'link'"),
        (FOUR[:, ::-1], "taken to be 'text', 'link', 'file'"),
        (pd.DataFrame(FOUR, columns=NAMES).rename_axis("id").reset_index()[::-1], "'video'"),
        (
            pd.DataFrame(FOUR, range(1, 301), NAMES).assign(id=range(300)),
            "'video'",
        ),
    ],
)
def test_other_columns_are_lined_up(given, says):
    with pytest.warns(PartialLabelWarning, match=says):
        found = distributions(given)
    np.testing.assert_allclose(found, distributions(THREE), atol=1e-3)


def test_rows_that_are_sorted_by_id_are_lined_up():
    with pytest.warns(PartialLabelWarning, match="sorted by id"):
        found = distributions(THREE[:, ::-1], VOTES.sample(frac=1, random_state=0))
    np.testing.assert_allclose(found, distributions(THREE), atol=0.02)


def test_an_unknown_order_is_named():
    with pytest.raises(InputError, match=r"hardly agree.*'file', 'link', 'text'"):
        distributions(np.roll(THREE, 1, axis=0))
    with pytest.raises(InputError, match="4 columns for 3 classes"):
        distributions(np.roll(FOUR, 1, axis=0))


def test_a_row_may_give_everything_to_an_unvoted_class():
    given = pd.DataFrame(np.r_[[[0, 0, 0, 1]], FOUR[1:]], columns=NAMES)
    assert np.isfinite(distributions(given)).all(axis=None)

"""A frame's numbers, booleans and datetimes bypass the reader, and its strings do not."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from helpers import blobs

from partiallabel import InputError, PartialLabelClassifier, PartialLabelWarning
from partiallabel.reading import frames

ROWS = 60
NUMBERS = np.random.default_rng(0).normal(size=ROWS)
FRAME = pd.DataFrame(
    {
        "size": NUMBERS,
        "price": [f"${row % 7}.50" for row in range(ROWS)],
        "sold": NUMBERS > 0,
        "due": [f"{13 + row % 9}/03/2025" for row in range(ROWS)],
        "made": pd.date_range("2025-01-02", periods=ROWS, tz="UTC").where(NUMBERS > -1),
        "vector": [[value, -value] for value in NUMBERS],
        "count": pd.array([None, *np.arange(1, ROWS) % 4], dtype="Int64"),
        "tax": [Decimal(row % 5) / 4 for row in range(ROWS)],
    }
)


def test_only_the_columns_that_need_reading_become_a_sheet(monkeypatch):
    sheets, real = [], frames.Sheet
    monkeypatch.setattr(frames, "Sheet", lambda *parts: sheets.append([*parts[1]]) or real(*parts))
    with pytest.warns(PartialLabelWarning):
        table = frames.from_frame(FRAME, None)
    again = frames.from_frame(FRAME[FRAME.columns[::-1]], table.schema)
    assert [sorted(names) for names in sheets] == [["due", "price", "vector"]] * 2
    for result in (table, again):
        names = ("size", "price", "sold", "vector[0]", "vector[1]", "count", "tax")
        assert result["number"].names == names
        expected = [NUMBERS[1], 1.5, NUMBERS[1] > 0, NUMBERS[1], -NUMBERS[1], 1, 0.25]
        assert result["number"].values[1].tolist() == expected
        assert result["number"].notation == {"price": "$"}
        assert result["date"].values[1].tolist() == ["14/03/2025", "2025-01-03 00:00:00+00:00"]


@pytest.mark.parametrize(
    "other", [np.arange(ROWS), [f"{chr(97 + r % 26)}{'x' * (1 + r // 26)}" for r in range(ROWS)]]
)
def test_a_last_resort_is_not_used_beside_a_typed_column(other):
    with pytest.warns(PartialLabelWarning, match="'other'"):
        table = frames.from_frame(pd.DataFrame({"size": NUMBERS, "other": other}), None)
    assert table.schema == {"size": "number"}


def test_an_infinity_and_a_repeated_name_are_refused():
    with pytest.raises(InputError, match="row 1: 'b' is infinite"):
        frames.from_frame(pd.DataFrame({"a": [0.5, 1.5], "b": [0.5, np.inf]}), None)
    with pytest.raises(InputError, match="two columns called 'size'"):
        frames.from_frame(FRAME[["size", "size"]], {"size": "number"})


def test_sample_weights_pair_with_the_rows_by_id():
    features, truth, _ = blobs(ROWS)
    X = pd.DataFrame(features, [f"r{row}" for row in range(ROWS)], [*"abcdef"])
    weights = pd.Series(np.exp(NUMBERS), X.index)

    def fitted(sample_weight):
        model = PartialLabelClassifier("kernel", random_state=0)
        return model.fit(X, truth, sample_weight=sample_weight).predict_proba(X)

    with pytest.warns(PartialLabelWarning, match="sample_weight is in another order"):
        by_id = fitted(weights[::-1])
    np.testing.assert_array_equal(by_id, fitted(weights.to_numpy()))
    assert not np.array_equal(by_id, fitted(None))
    for wrong, says in [(weights[:5].tolist(), "each of 60"), (-weights, "row 0"), ("a", "number")]:
        with pytest.raises(InputError, match=says):
            fitted(wrong)

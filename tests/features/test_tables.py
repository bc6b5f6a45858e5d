"""Numbers, categories and dates keep their signal, and an export gives `predict`'s numbers."""

import datetime
import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import cli, inspect, record

from partiallabel import PartialLabelClassifier, load
from partiallabel.data.table import Table
from partiallabel.encoders.extraction import Extractor
from partiallabel.features.dates import Dates
from partiallabel.features.scaler import Scaler
from partiallabel.reading.columns import kind_of_words
from partiallabel.support.settings import Request

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")


def accuracy(frame, y):
    """On the last third, after a fit on the rest."""
    cut = len(frame) * 2 // 3
    model = PartialLabelClassifier("kernel", settings={"folds": 1}, random_state=0)
    return model.fit(frame[:cut], y[:cut]).score(frame[cut:], y[cut:])


def dates(cells):
    columns = Table.of("date", np.array(cells, object))["date"]
    return (own := Dates.fit(columns, Request(), Extractor())), own.encode(columns, Extractor())


@pytest.mark.parametrize(
    "spelling",
    [
        *("%Y-%m-%d", "%Y/%m/%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%Y", "%B %d, %Y"),
        *("%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%dT%H:%M:%S+02:00", "%Y-%m-%d %H:%M:%S.000Z"),
        "%m/%d/%Y %I:%M %p",
    ],
)
def test_every_usual_spelling_of_a_date_is_the_same_time(spelling):
    times = pd.date_range("2023-12-01", periods=40, freq="27h" if ":" in spelling else "D")
    cells = times.strftime(spelling).tolist()
    assert kind_of_words("seen", cells) == "date"
    np.testing.assert_array_equal(dates(cells)[1][:, 0], [time.timestamp() for time in times])


@pytest.mark.parametrize(
    "cells", [["1.2.3", "1.10.4"], ["10-20", "20-30"], ["may", "march"], ["3/4"]]
)
def test_what_only_resembles_a_date_is_none(cells):
    assert kind_of_words("code", cells * 9) == "category"


def test_new_dates_are_read_in_the_order_of_the_training_ones():
    featuriser = dates(["25/03/2024", "01/02/2024"])[0]
    new = Table.of("date", np.array(["03/04/2024", "2024-04-03", "soon"], object))["date"]
    april = datetime.datetime(2024, 4, 3, tzinfo=datetime.UTC).timestamp()
    np.testing.assert_array_equal(featuriser.encode(new, Extractor())[:, 0], [april, april, np.nan])


@pytest.mark.parametrize("text", ["1899-12-31 23:00", "2000-02-29 06:00", "2400-03-01 00:00"])
def test_the_calendars_parts(text):
    (featuriser, seconds), time = dates([text]), datetime.datetime.fromisoformat(text)
    day, hour = time.day - 1, time.hour / 24
    angles = 2 * np.pi * np.array([(time.month - 1 + day / 31) / 12, day / 31, hour])
    days = (time - datetime.datetime(1970, 1, 1)) / datetime.timedelta(1)
    expected = [days, day, hour, *np.sin(angles), *np.cos(angles)]
    expected += [*np.eye(12)[time.month - 1], *np.eye(7)[time.weekday()], 0]
    np.testing.assert_allclose(featuriser.expand(seconds)[0], expected, atol=1e-5)


def test_a_weekday_decides():
    days = np.random.default_rng(0).integers(700, size=300)
    when = pd.Timestamp("2023-01-01") + pd.to_timedelta(days, unit="D")
    assert accuracy(pd.DataFrame({"seen": when}), when.day_of_week >= 5) > 0.95


def test_a_skewed_amount_is_told_apart_at_its_small_end():
    amount = np.exp(np.random.default_rng(0).normal(3, 3, 300))
    assert accuracy(pd.DataFrame({"amount": amount}), np.digitize(amount, [2, 10, 50])) > 0.9


def test_every_level_of_a_many_valued_category_counts():
    shop = np.random.default_rng(0).permutation(np.arange(300).repeat(15))
    model = PartialLabelClassifier("em", settings={"folds": 1}, random_state=0)
    frame, y = pd.DataFrame({"shop": [f"s{n}" for n in shop]}), shop % 3
    assert model.fit(frame[:3500], y[:3500]).score(frame[3500:], y[3500:]) > 0.95


def test_numbers_beside_an_embedding_count():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {"vector": list(random.normal(size=(300, 384))), "size": random.random(300)}
    )
    assert accuracy(frame, (frame["size"] > 0.5).to_numpy()) > 0.88


def test_the_scaler_follows_its_equation():
    values = np.random.default_rng(0).normal(5, 3, (200, 5))
    scaled = Scaler.fit(values, [1, 4])(np.vstack([values, np.full(5, np.nan)]))
    variances = np.array([1, 0.5, 0.5, 0.5, 0.5]) * 5 / 3  # A block's sum is √d times a constant.
    expected = (values - values.mean(axis=0)) / values.std(axis=0) * np.sqrt(variances)
    np.testing.assert_allclose(scaled, np.vstack([expected, np.zeros(5)]), atol=1e-5)


@pytest.mark.parametrize("in_file", [True, False])
def test_a_column_that_was_empty_does_not_stop_predict(in_file):
    frame = pd.DataFrame({"size": np.arange(30.0), "outcome": np.nan})
    new = frame.assign(outcome="seized")
    if in_file:
        frame.assign(label=frame["size"] > 14).to_csv("data.csv", index=False)
        cli("fit", "data.csv", "--method", "kernel", "--out", "run")
    else:
        PartialLabelClassifier("kernel").fit(frame, frame["size"] > 14).save("run")
    new.to_csv("new.csv", index=False)
    cli("predict", "run", "new.csv", "--out", "p.csv")
    assert pd.read_csv("p.csv").label.tolist()[::29] == [False, True]
    assert len(load("run").predict(new)) == 30


def test_an_export_covers_every_type_of_cell_and_inspect_names_each():
    random, rows = np.random.default_rng(0), 1600
    frame = pd.DataFrame(
        {
            "amount": np.where(np.arange(rows) % 9, np.exp(random.normal(0, 2, rows)), np.nan),
            "ward": random.choice(["North", "south"], rows),
            "shop": [f"s{row % 300}" for row in range(rows)],
            "seen": pd.date_range("1969-06-01", periods=rows, freq="7h").where(
                np.arange(rows) % 7 > 0
            ),
        }
    )
    frame.assign(label=random.choice(list("abc"), rows)).to_csv("data.csv", index=False)
    types = {"amount": "number", "ward": "category", "shop": "category", "seen": "date"}
    assert inspect("data.csv")["features"] == types
    assert "date  seen: the time" in cli("inspect", "data.csv").out
    cli("fit", "data.csv", "--method", "em", "--epochs", 3, "--set", "folds=1", "--out", "run")
    assert "log scale" in record("run")["columns"]["amount"][1]
    assert "on a log scale" in Path("run/report.html").read_text()
    cli("export", "run", "--to", "onnx", "--with-values", "--out", "model.onnx")
    described, new = json.loads(Path("model.json").read_text()), frame[:40].copy()
    new.loc[3, "shop"] = "unknown"

    def cell(entry):
        values = new[entry["column"]]
        if "levels" in entry:
            return pd.Index(entry["levels"]).get_indexer(values)
        if "seconds" in entry["holds"]:
            return (values - pd.Timestamp(0)).dt.total_seconds()
        if "level" in entry:
            return values.str.lower() == entry["level"]
        return values.isna() if "missing" in entry["holds"] else values

    columns = [np.array(cell(entry), float) for entry in described["preprocessing"]["columns"]]
    given = {"input": np.column_stack(columns).astype(described["input"]["type"])}
    exported = onnxruntime.InferenceSession("model.onnx").run(None, given)[0]
    np.testing.assert_allclose(exported, load("run").predict_proba(new), atol=1e-5)

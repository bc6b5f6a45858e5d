"""Durations, codes, running numbers, emoji and gaps among images, and what an export shows."""

import json
import re
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import ROOT, cli, image_folder, inspect, refused, tiny_bert
from scipy.stats import f_oneway
from tokenizers import Tokenizer

from partiallabel import InputError, PartialLabelClassifier, load, read_labels
from partiallabel.data.association import Targets
from partiallabel.data.table import Table
from partiallabel.encoders.extraction import Extractor
from partiallabel.features.durations import Durations
from partiallabel.reading.columns import kind_of_words
from partiallabel.reading.frames import from_frame
from partiallabel.reading.options import Reading
from partiallabel.reading.reader import read_dataset
from partiallabel.support.settings import Request

pytestmark = pytest.mark.filterwarnings("ignore::partiallabel.PartialLabelWarning")

RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(2, size=300)
NOISE = RANDOM.normal(size=300).round(3)
NAMES = np.array(["stays", "leaves"])[Y]


def quick(**more):
    return PartialLabelClassifier("kernel", settings={"folds": 1}, random_state=0, **more)


def saved(**columns):
    pd.DataFrame({"noise": NOISE, **columns, "answer": NAMES}).to_csv("data.csv", index_label="id")
    return "data.csv", "--label-column", "answer"


def features(**columns):
    return inspect(*saved(**columns))["features"]


@pytest.mark.parametrize(
    ("cells", "seconds"),
    [
        (["31:12:05", "0:00:09.5"], [112_325, 9.5]),
        (["59:30", "1:02:03", ""], [3570, 3723, np.nan]),
        (["0 days 01:12:00", "-1 days +23:00:00"], [4320, -3600]),
        (["1 day, 2:03:04", "2:03:04"], [93_784, 7384]),
        (["1h 30m", "45 min", "2 days 3 hours"], [5400, 2700, 183_600]),
        (["PT1H30M", "P2DT5S"], [5400, 172_805]),
    ],
)
def test_a_duration_is_its_seconds(cells, seconds):
    assert kind_of_words("waited", cells) == "duration"
    columns = Table.of("duration", np.array(cells, object))["duration"]
    encoded = Durations.fit(columns, Request(), Extractor()).encode(columns, Extractor())
    np.testing.assert_array_equal(encoded[:, 0], seconds)


def test_whole_numbers_are_codes_only_where_their_order_tells_nothing():
    shop = RANDOM.integers(30, size=900)
    frame, y = (
        pd.DataFrame({"shop": shop + 100}),
        np.random.default_rng(1).permutation(30)[shop] % 3,
    )
    assert quick().fit(frame[:600], y[:600]).score(frame[600:], y[600:]) > 0.95
    for name, labels in (("code", y), ("quantity", shop // 10)):
        quick().fit(frame, labels).save(name)
        assert ("also as a category" in Path(name, "run.json").read_text()) == (name == "code")


def test_padded_digits_are_a_category_unless_they_count():
    codes, months = RANDOM.choice(["01067", "20095", "80331"], 300), RANDOM.integers(1, 13, 300)
    kinds = features(postcode=codes, month=[f"{month:02}" for month in months])
    assert (kinds["postcode"], kinds["month"]) == ("category", "number")


def test_the_analysis_of_variance_follows_its_equations():
    targets, random = Targets.of(read_labels(pd.Series(NAMES))), np.random.default_rng(0)
    for strength in np.linspace(0, 3, 30):
        values = np.floor(random.uniform(0, 8, 300) + strength * Y)
        groups = [Y[values == value] for value in np.unique(values)]
        assert targets.differ_by(values) == (f_oneway(*groups).pvalue < 1e-3)
    within = sum(len(g) * g.var() for g in groups) / (300 - len(groups))
    between = sum(len(g) * (g.mean() - Y.mean()) ** 2 for g in groups) / (len(groups) - 1)
    pairs = [groups[i : i + 2] for i in range(len(groups) - 1)]
    steps = np.mean([(a.mean() - b.mean()) ** 2 / (1 / len(a) + 1 / len(b)) for a, b in pairs])
    assert targets.roughness(values) == pytest.approx((steps - within) / (between - within))
    assert targets.errors(values) == sum(min(g.sum(), len(g) - g.sum()) for g in groups)


@pytest.mark.parametrize(
    ("values", "is_feature"),
    [
        (np.arange(300) + 1, False),
        (np.arange(3000, 0, -10), False),
        (RANDOM.permutation(500)[:300], False),
        (RANDOM.integers(500, size=300), True),
        (RANDOM.permutation(10**6)[:300], True),
        (np.arange(300) / 8, True),
        ([f"{day} days" for day in range(300)], True),
    ],
)
def test_a_running_number_is_no_feature(values, is_feature):
    assert ("No" in features(No=values)) == is_feature
    assert ("No" in from_frame(pd.DataFrame({"a": NOISE, "No": values}), None).schema) == is_feature


@pytest.mark.parametrize("mark", "./-")
def test_dates_whose_order_no_cell_shows_need_the_flag_or_another_column(mark):
    days = pd.to_datetime({"year": 2025, "month": 3 + Y, "day": 7}).dt
    unsure = days.strftime(f"%d{mark}%m{mark}%Y")
    refused("inspect", *saved(seen=unsure), says=["'seen'", "--date-order day-first"])
    assert (
        "read month-first" in cli("inspect", *saved(seen=unsure), "--date-order", "month-first").err
    )
    assert (
        "'seen' were read day-first" in cli("inspect", *saved(seen=unsure, paid="25/03/2025")).err
    )


@pytest.mark.parametrize("pattern", ["${:.2f}", "{:.1f} kg", "{:,.2f}", "{:.0f}%", "{:.0f}"])
def test_a_frame_has_the_numbers_of_its_file(pattern):
    amounts = 100.0 * RANDOM.integers(5, 20, 300)
    frame = pd.DataFrame({"amount": list(map(pattern.format, amounts))})
    frame.to_csv("data.csv", index=False)
    in_file = read_dataset(Path("data.csv"), Reading(), "nothing").examples
    for table in (from_frame(frame, None), in_file):
        np.testing.assert_array_equal(table["number"].values[:, 0], amounts)


def blurred(values, others):
    return np.where(RANDOM.random(300) < 0.5, values, RANDOM.choice(others, 300))


@pytest.mark.parametrize(
    ("name", "cells", "outcome"),
    [
        ("worker_age", 30 + 20 * Y + RANDOM.integers(15, size=300), "feature"),
        ("target", NOISE * 7, "feature"),
        ("class", blurred(np.where(Y, "first", "third"), ["first", "second", "third"]), "feature"),
        ("truth", blurred(NAMES, NAMES), "left out"),
        ("target", Y, "left out"),
        ("class_id", Y + 17, "left out"),
        ("order_id", RANDOM.permutation(10**6)[:300], "left out"),
        ("batch_id", np.arange(300) % 7, "left out"),
        (
            "notes",
            [f"seen by {i} at the door" if i % 4 == 0 else "" for i in range(300)],
            "left out",
        ),
        ("notes", [f"seen by {i} at the door" for i in range(300)], "--ignore"),
        ("target", blurred(Y, Y), "--ignore"),
        ("target", NOISE + 9 * Y, "--ignore"),
        ("patient_id", 2 * RANDOM.integers(15, size=300) + Y, "--group-column"),
    ],
)
def test_a_name_alone_drops_no_column(name, cells, outcome):
    arguments, frame = saved(**{name: cells}), pd.DataFrame({"noise": NOISE, name: cells})
    if outcome.startswith("--"):
        refused("inspect", *arguments, says=[name, outcome])
        assert list(inspect(*arguments, outcome, name)["features"]) == ["noise"]
        with pytest.raises(InputError, match=name):
            quick().fit(frame, NAMES)
    else:
        assert (name in inspect(*arguments)["features"]) == (outcome == "feature")
        quick().fit(frame, NAMES).save("run")
        assert (name in load("run").feature_names_in_) == (outcome == "feature")


@pytest.mark.parametrize(
    ("suffix", "medium"), [("wav", "sound"), ("MP4", "video"), ("pdf", "document")]
)
def test_files_of_other_media_are_refused(suffix, medium):
    paths = [f"take{row}.{suffix}" for row in range(300)]
    assert list(features(clip=paths)) == ["noise"]  # Without the files, they only name the rows.
    for path in paths:
        Path(path).touch()
    refused("inspect", *saved(clip=paths), says=["'clip'", medium])
    assert list(inspect(*saved(clip=paths), "--ignore", "clip")["features"]) == ["noise"]
    pd.DataFrame({"path": paths, "label": NAMES}).to_csv("alone.csv", index=False)
    refused("fit", "alone.csv", "--out", "run", says=["'path'", medium])
    for X in (paths, pd.DataFrame({"clip": paths})):
        with pytest.raises(InputError, match=medium):
            quick().fit(X, Y)


def test_an_empty_image_cell_is_a_gap_and_a_width_that_is_not_the_files_is_a_feature():
    paths = [str(path) for path in sorted(image_folder("photos").rglob("*.png"))]
    table = pd.DataFrame({"photo": [None, *paths[1:]], "width": 32, "height": NOISE[:24]})
    table.assign(label=np.repeat(list("abc"), 8)).to_csv("data.csv", index=False)
    assert inspect("data.csv")["features"] == {"height": "number", "photo": "image"}
    quickly = ("--method", "cc", "--epochs", 1, "--set", "folds=1", "--encoder", "small-cnn")
    assert "1 row has no 'photo'" in cli("fit", "data.csv", *quickly, "--out", "run").err
    assert len(load("run").predict(table)) == 24
    assert load("run").predict(table[:1]) == load("run").predict(table)[0]


def test_emoji_are_told_apart_in_the_export_too():
    texts = [f"cat{'😀😡'[y]} {'dog ' * (row % 4)}" for row, y in enumerate(Y)]
    model = quick(encoder=tiny_bert("bert", ["grinning", "pouting", "face"])).fit(texts, Y)
    assert model.score(texts, Y) > 0.95
    model.save("run")
    cli("export", "run", "--to", "onnx", "--out", "model.onnx")
    encoded = Tokenizer.from_file("model.tokenizer.json").encode_batch(texts[:9])
    given = {
        "input_ids": [e.ids for e in encoded],
        "attention_mask": [e.attention_mask for e in encoded],
    }
    exported = onnxruntime.InferenceSession("model.onnx").run(None, given)[0]
    np.testing.assert_allclose(exported, model.predict_proba(texts[:9]), atol=1e-3)


def test_an_export_shows_no_value_and_the_manual_builds_its_input():
    shop, row = RANDOM.integers(20, size=900), np.arange(900)
    frame = pd.DataFrame(
        {
            "contact": [f"Person.{i % 15}@example.org" if i % 9 else None for i in row],
            "street": [f"lane{i % 150}" for i in row],
            "shop": np.where(row % 11, 73_501 + 97 * shop, np.nan),
            "waited": pd.to_timedelta(RANDOM.integers(10**6, size=900), unit="s"),
            "seen": pd.date_range("2024-01-01", periods=900, freq="10h"),
        }
    )
    model = PartialLabelClassifier("em", epochs=3, settings={"folds": 1}, random_state=0)
    model.fit(frame, shop % 2).save("run")
    cli("export", "run", "--to", "onnx", "--out", "model.onnx")
    for path in ("model.json", "model.onnx"):
        assert not re.search(rb"example\.org|lane\d|\b73598\b", Path(path).read_bytes())
    manual = (ROOT / "docs/serving.md").read_text(encoding="utf-8")
    scope = {"pd": pd, "about": json.loads(Path("model.json").read_text(encoding="utf-8"))}
    exec(manual[manual.index("import hashlib") : manual.index("row = rows.iloc")], scope)
    new = frame[:30].assign(seen=pd.date_range("2022-01-01", periods=30, freq="70D"))
    entries = scope["about"]["preprocessing"]["columns"]
    values = [[scope["number"](e, new[e["column"]][i]) for e in entries] for i in range(30)]
    given = {"input": np.array(values, scope["about"]["input"]["type"])}
    exported = onnxruntime.InferenceSession("model.onnx").run(None, given)[0]
    np.testing.assert_allclose(exported, model.predict_proba(new), atol=1e-4)
    cli("export", "run", "--to", "onnx", "--with-values", "--out", "model.onnx")
    listed = json.loads(Path("model.json").read_text())["preprocessing"]["columns"]
    assert {"person.3@example.org", "73598"} <= {entry.get("level") for entry in listed}


def has_codes(frame, run):
    quick().fit(frame, Y).save(run)
    return "also as a category" in Path(run, "run.json").read_text()


def test_a_code_that_other_columns_explain_stays_a_number():
    random = np.random.default_rng(0)
    cause = Y + 0.6 * NOISE
    effect = random.permutation(20)[np.digitize(cause, np.quantile(cause, np.arange(1, 20) / 20))]
    assert has_codes(pd.DataFrame({"effect": effect}), "alone")
    assert not has_codes(pd.DataFrame({"effect": effect, "cause": cause}), "explained")

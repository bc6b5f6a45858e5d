"""Texts of every length and language, alone, in pairs and beside other columns."""

import json
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest
from helpers import cli, record, tiny_bert
from tokenizers import Tokenizer

from partiallabel import PartialLabelClassifier, load
from partiallabel.encoders.backbones import ENGLISH_BACKBONE
from partiallabel.features.texts import fit_words, is_english, word_features
from partiallabel.reading.columns import kind_of_words
from partiallabel.reading.frames import from_frame, from_sequence

WORDS = [f"w{letter}" for letter in "abcdefghijklmnopqrstuvwxyz"]
ASKED = [
    f"{verb} {thing}" for verb in ("close", "open", "pay") for thing in ("card", "loan", "plan")
]


@pytest.mark.parametrize(
    ("texts", "english"),
    [
        (["พัสดุมาช้า", "A late parcel"], False),
        (["Das Paket kam zu spät und war beschädigt."] * 3 + ["The parcel came late."] * 9, False),
        (["le colis est en retard", "je veux mon argent"], False),
        (["Café at 5 µm, as the manual says", "The parcel came late."], True),
        (ASKED, True),
        ([], True),
    ],
)
def test_the_language_is_told(texts, english):
    assert is_english(texts) == english


def test_phrases_are_text_whatever_their_column_is_called():
    assert kind_of_words("utterance", ASKED * 2) == "text"
    assert kind_of_words("utterance", ASKED * 20) == "category"
    assert from_frame(pd.DataFrame({"q": WORDS}), None).schema == {"q": "text"}
    assert from_sequence(["a", float("nan"), None, pd.NA], None)["text"].values[:, 0].tolist() == [
        "a",
        "",
        "",
        "",
    ]


def test_word_features_follow_their_equation_and_keep_no_rare_word():
    random = np.random.default_rng(0)
    ids = [np.append(random.integers(9, size=6), [9] * (row < 4)).astype(int) for row in range(40)]
    model = fit_words(ids, 12)
    assert model["words"].tolist() == list(range(9))
    counts = np.array([[list(own).count(word) for word in range(9)] for own in ids])
    weighted = np.log(1 + counts) * np.log(1 + 40 / (counts > 0).sum(axis=0))
    weighted /= np.linalg.norm(weighted, axis=1, keepdims=True)
    expected = weighted @ np.linalg.svd(weighted)[2][:8].T
    np.testing.assert_allclose(
        abs(word_features(ids, 12, *model.values())), abs(expected), atol=1e-3
    )


@pytest.mark.parametrize(
    ("columns", "precision", "telling"),
    [(["t"], "float32", False), (["n", "t", "u"], "int8", True)],
)
def test_a_service_needs_only_the_export_and_its_tokenizer(columns, precision, telling):
    random = np.random.default_rng(0)
    texts = [[" ".join(random.choice(WORDS, 5 + n % 20)) for n in range(200)] for _ in "tu"]
    frame = pd.DataFrame({"n": random.normal(size=200), "t": texts[0], "u": texts[1]})[columns]
    labels = frame.t.str.contains("wa") if telling else random.integers(2, size=200)
    frame.assign(label=labels).to_csv("data.csv", index=False)
    model = tiny_bert("e5-small-v2", WORDS, max_position_embeddings=12)
    flags = ["--encoder", model, "--set", f"precision={precision}", "--set", "folds=1"]
    cli("fit", "data.csv", *flags, "--epochs", 3, "--out", "run")
    assert ("with word counts" in record("run")["columns"]["t"][1]) == telling
    cli("export", "run", "--to", "onnx", "--out", "model.onnx")
    described = json.loads(Path("model.json").read_text())
    own, prefix = described["from_tokens"], described["preprocessing"]["text"]["prefix"]
    session, tokenizer = (
        onnxruntime.InferenceSession(own["model"]),
        Tokenizer.from_file(own["tokenizer"]),
    )
    frame.loc[18, "t"] = ""
    rows = frame[17:][: own["rows_at_a_time"] or 12]
    inputs = {"input": rows[["n"]].to_numpy(described["input"]["type"])} if "n" in columns else {}
    for text in own["texts"]:
        encoded = tokenizer.encode_batch([prefix + cell for cell in rows[text["column"]]])
        inputs[text["input_ids"]] = np.array([each.ids for each in encoded])
        inputs[text["attention_mask"]] = np.array([each.attention_mask for each in encoded])
    expected = load("run").predict_proba(rows)
    np.testing.assert_allclose(session.run(None, inputs)[0], expected, atol=1e-4)


def test_two_texts_are_compared(hub):
    hub(ENGLISH_BACKBONE)
    random = np.random.default_rng(0)
    things = np.array(
        "bicycle passport invoice boiler piano parrot mortgage tent pizza ferry".split()
    )
    first, same = random.integers(10, size=150), random.random(150) < 0.5
    second = np.where(same, first, (first + random.integers(1, 10, 150)) % 10)
    forms = np.array(
        ["I need some help with my {}", "Where do I ask about a {}", "It is about the {}"]
    )
    frame = pd.DataFrame(
        {
            n: list(map(str.format, random.choice(forms, 150), things[own]))
            for n, own in (("a", first), ("b", second))
        }
    )
    model = PartialLabelClassifier("kernel", random_state=0).fit(frame[:80], same[:80])
    assert model.score(frame[80:], same[80:]) > 0.9

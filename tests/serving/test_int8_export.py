"""`export --int8` shrinks the networks, and states the agreement that a caller would find."""

import json
import shutil
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
import pytest
from helpers import QUICK, ROOT, cli, image_folder, read_rows, refused, tiny_bert
from tokenizers import Tokenizer

from partiallabel import load
from partiallabel.data.images import Framing, Images

EXPORT = ["export", "run", "--to", "onnx", "--int8", "--out", "model.onnx"]


def assert_states_what_a_caller_finds(message, inputs, expected):
    session = onnxruntime.InferenceSession("model.onnx")
    exported = np.vstack([session.run(None, row)[0] for row in inputs])
    same = np.mean(exported.argmax(axis=1) == expected.argmax(axis=1))
    differences = abs(exported - expected).max(axis=1)
    description = json.loads(Path("model.json").read_text())
    assert description["rows_at_a_time"] == 1
    assert list(description["agreement"].values())[:4] == pytest.approx(
        [len(inputs), same, differences.mean(), differences.max()], abs=1e-4
    )
    assert f"{same:.1%} of {len(inputs)}" in message
    assert 0 < differences.mean() < 0.05


def share_in_8_bits():
    weights = onnx.load("model.onnx").graph.initializer
    sizes = [(np.prod(tensor.dims), tensor.data_type == tensor.UINT8) for tensor in weights]
    return sum(size for size, small in sizes if small) / sum(size for size, _ in sizes)


@pytest.mark.parametrize("network", ["backbone", "pixels"])
def test_images(network, tiny_backbone):
    if network == "pixels":
        shutil.copytree(ROOT / "tests/fixtures/v2/pixels", ".", dirs_exist_ok=True)
    else:
        cli("fit", image_folder("photos"), "--encoder", tiny_backbone, *QUICK, "--out", "run")
    message = cli(*EXPORT).out
    paths = np.array(sorted(map(str, Path("photos").rglob("*.png"))), object)
    steps = json.loads(Path("model.json").read_text())["preprocessing"]
    images = Images(paths, Framing(whole="cut to a square" not in steps["steps"]))
    squares = (images.square(row, steps["side"]) for row in range(len(paths)))
    inputs = [{"input": square.transpose(2, 0, 1)[None] / np.float32(255)} for square in squares]
    assert_states_what_a_caller_finds(message, inputs, load("run").predict_proba(list(paths)))
    assert "training rows" in message and share_in_8_bits() > 0.4


def test_texts_beside_a_number_on_new_rows_or_on_none():
    random, words = np.random.default_rng(0), [f"w{number}" for number in range(3000)]
    texts = [" ".join(random.choice(words[:20], 3 + row % 9)) for row in range(80)]
    frame = pd.DataFrame({"size": random.normal(size=80), "text": texts})
    frame.assign(label=frame.text.str.contains("w3"))[:50].to_csv("data.csv", index=False)
    frame[50:].to_csv("new.csv", index=False)
    cli("fit", "data.csv", "--encoder", tiny_bert("bert", words), *QUICK, "--out", "run")
    message = cli(*EXPORT, "--data", "new.csv").out
    tokenizer, inputs = Tokenizer.from_file("model.tokenizer.json"), []
    for row in read_rows("new.csv"):
        ids, size = np.array([tokenizer.encode(row["text"]).ids]), np.array([[row["size"]]], "f")
        inputs.append({"input": size, "input_ids": ids, "attention_mask": np.ones_like(ids)})
    assert_states_what_a_caller_finds(message, inputs, load("run").predict_proba(frame[50:]))
    assert "rows of new.csv" in message and share_in_8_bits() > 0.7

    Path("data.csv").unlink()
    assert "was not measured" in cli(*EXPORT).out
    assert json.loads(Path("model.json").read_text())["agreement"] is None


def test_a_table_has_nothing_to_shrink(run):
    refused(*EXPORT, says=["images or texts", "Leave it out"])
    refused("export", "run", "--to", "probabilities", "--int8", "--out", "p.csv", says=["onnx"])

import json
import sqlite3

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import QUICK, cli, image_folder, read_rows, record, refused, write_rows

from partiallabel import PartialLabelWarning
from partiallabel.data.images import Images, decode_squares
from partiallabel.encoders.backbones import ENGLISH_BACKBONE, THUMBNAIL_BACKBONE
from partiallabel.encoders.cache import FeatureCache
from partiallabel.encoders.hub import current_revision, hub_name
from partiallabel.encoders.image_models import PooledImageModel
from partiallabel.support.progress import SILENT

SMALL = [*QUICK, "--set", "image_size=28"]


def test_features_are_cached_by_content(tiny_backbone):
    folder = image_folder("photos")
    first = cli("fit", folder, "--out", "one", "--encoder", tiny_backbone, *SMALL)
    second = cli("fit", folder.rename("moved"), "--out", "two", "--encoder", tiny_backbone, *SMALL)
    assert "0 of 24 were cached" in first.err
    assert "24 of 24 were cached" in second.err
    assert read_rows("one/labels.csv") == read_rows("two/labels.csv")
    assert record("one")["model"]["features"]["image"]["backbone"]["revision"] == current_revision(
        str(tiny_backbone)
    )


@pytest.mark.parametrize(
    "flags",
    [["--set", "precision=int8"], [], ["--fine-tune", "--set", "frozen=0", "--method", "pico"]],
)
def test_an_exported_image_model_matches_predict(tiny_backbone, flags):
    folder = image_folder("photos")
    small = SMALL[2:] if "--method" in flags else SMALL
    cli("fit", folder, "--out", "run", "--encoder", tiny_backbone, *small, *flags)
    cli("predict", "run", folder, "--out", "p.csv")
    cli("export", "run", "--to", "onnx", "--out", "model.onnx")
    session, classes = onnxruntime.InferenceSession("model.onnx"), record("run")["classes"]
    for row in read_rows("p.csv")[::5]:
        square = Images(np.array([f"photos/{row['id']}"], object)).square(0, 28)
        chances = session.run(None, {"input": square.transpose(2, 0, 1)[None] / np.float32(255)})[
            0
        ][0]
        assert chances[classes.index(row["label"])] == pytest.approx(
            float(row["confidence"]), abs=1e-3
        )


def test_skipping_the_last_blocks_patch_tokens_changes_nothing(tiny_backbone):
    from transformers import AutoModel

    ours = PooledImageModel(str(tiny_backbone), current_revision(str(tiny_backbone)))
    pixels = torch.rand(2, 3, 42, 42)
    plain = AutoModel.from_pretrained(tiny_backbone)((pixels - ours.mean) / ours.std).pooler_output
    torch.testing.assert_close(ours(pixels), plain)


def test_missing_weights_name_the_way_out(tmp_path):
    (tmp_path / "empty").mkdir()
    refused(
        "fit",
        image_folder("photos"),
        "--out",
        "run",
        "--encoder",
        "empty",
        says=["--encoder small-cnn"],
    )
    assert not (tmp_path / "run/run.json").exists()


@pytest.mark.parametrize("name", ["auto", "resnet18"])
def test_real_image_backbones(name, hub):
    hub(THUMBNAIL_BACKBONE if name == "auto" else hub_name(name))
    cli(
        "fit",
        image_folder("photos"),
        "--out",
        "run",
        "--encoder",
        name,
        *QUICK,
        "--set",
        "image_size=56",
    )
    assert json.loads(cli("evaluate", "run", "photos", "--json").out)["accuracy"] > 0.9


def test_text(hub):
    hub(ENGLISH_BACKBONE)
    words = {
        "pet": "puppy kitten hamster parrot rabbit dog",
        "food": "pizza soup pasta salad bread rice",
    }
    rows = [[f"I really like this {w}", k] for k, text in words.items() for w in text.split()]
    cli("fit", write_rows("data.csv", [["review", "label"], *rows]), "--out", "run", "--epochs", 20)
    cli(
        "predict",
        "run",
        write_rows("new.csv", [["review"], ["I like this cat"], ["I like this stew"]]),
        "--out",
        "p.csv",
    )
    assert [row["label"] for row in read_rows("p.csv")] == ["pet", "food"]


def test_the_cache_recovers_from_damage(tmp_path):
    cache, path = FeatureCache("model"), tmp_path / "cache/features-v1.sqlite"
    cache.put([b"a", b"b"], np.eye(2))
    assert FeatureCache("another").get([b"a"]) == [None]
    with sqlite3.connect(path) as db:
        db.execute("UPDATE features SET vector = x'0000000000000001' WHERE rowid = 1")
    first, second = cache.get([b"a", b"b"])
    assert (first, second.tolist()) == (None, [0, 1])
    path.write_bytes(b"junk" * 999)
    with pytest.warns(PartialLabelWarning, match="damaged"):
        assert cache.get([b"b"]) == [None]
    cache.put([b"b"], np.ones((1, 2)))
    assert cache.get([b"b"])[0].tolist() == [1, 1]


def test_the_cache_keeps_to_its_limit(tmp_path, monkeypatch):
    monkeypatch.setenv("PARTIALLABEL_CACHE_GB", "0.0005")
    cache = FeatureCache("model")
    for part in range(40):
        cache.put([bytes([part, row]) for row in range(50)], np.ones((50, 384)))
    assert (tmp_path / "cache/features-v1.sqlite").stat().st_size < 700_000
    assert cache.get([bytes([0, 0])]) == [None]
    assert cache.get([bytes([39, 49])])[0] is not None


def test_many_images_go_to_disk(monkeypatch):
    images = Images(np.array(sorted(map(str, image_folder("photos").rglob("*.png"))), object))
    in_memory = decode_squares(images, 16, SILENT)
    monkeypatch.setattr("partiallabel.data.images.PIXELS_IN_MEMORY", 0)
    on_disk = decode_squares(images, 16, SILENT)
    assert isinstance(on_disk, np.memmap)
    np.testing.assert_array_equal(on_disk, in_memory)


@pytest.mark.parametrize(
    ("reason", "remedy"),
    [
        ("You are trying to access a gated repo.", "hf auth login"),
        ("no model.safetensors", "Only safe"),
    ],
)
def test_the_hubs_reason_is_kept(reason, remedy, monkeypatch):
    def fail(*arguments, **options):
        raise OSError(f"403 Client Error.\n\n{reason}")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", fail)
    fit = ["fit", image_folder("photos"), "--encoder", "some/model", "--out", "run"]
    refused(*fit, says=[reason, remedy])

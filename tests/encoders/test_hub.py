import hashlib
import json
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest
import torch
from huggingface_hub import constants, errors

from partiallabel.encoders import hub, image_models
from partiallabel.errors import InputError

COMMIT = "a" * 40


def test_no_kernel_comes_from_the_hub(tiny_backbone):
    config = Path(shutil.copytree(tiny_backbone, "model")) / "config.json"
    named = {"attn_implementation": "someone/kernel"}
    config.write_text(json.dumps(json.loads(config.read_text()) | named))
    model, _ = hub.load_model("model", hub.current_revision("model"))
    assert not model.train().use_kernels
    assert model.config._attn_implementation == "sdpa"


def test_an_unreachable_hub_is_not_a_missing_file(monkeypatch, tmp_path):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path))
    download = MagicMock(side_effect=errors.LocalEntryNotFoundError("No connection."))
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    with pytest.raises(InputError, match="No connection"):
        hub.optional_json("some/model", COMMIT, "modules.json")
    absent = tmp_path / "models--some--model/.no_exist" / COMMIT
    absent.mkdir(parents=True)
    (absent / "modules.json").touch()
    assert hub.optional_json("some/model", COMMIT, "modules.json") is None
    response = MagicMock(status_code=503)
    download.side_effect.__cause__ = errors.HfHubHTTPError("A mirror's answer", response=response)
    with pytest.raises(InputError, match="No connection"):
        hub.optional_json("some/model", COMMIT, "other.json")
    response.status_code = 404
    assert hub.optional_json("some/model", COMMIT, "other.json") is None
    download.side_effect = errors.RemoteEntryNotFoundError("Not found", response=response)
    assert hub.optional_json("some/model", COMMIT, "other.json") is None


@pytest.mark.parametrize(
    ("name", "matters"),
    [
        ("preprocessor_config.json", True),
        ("tokenizer.json", True),
        ("vocab.txt", True),
        ("2_Dense/model.safetensors", True),
        ("README.md", False),
        (".DS_Store", False),
    ],
)
def test_a_local_revision_covers_every_file_that_is_read(tiny_backbone, name, matters):
    folder = Path(shutil.copytree(tiny_backbone, "model"))
    (folder / "2_Dense").mkdir()
    (folder / "modules.json").write_text('[{"path": ""}, {"path": "2_Dense"}]')
    (folder / name).write_text("one")
    before = hub.current_revision("model")
    (folder / name).write_text("two")
    assert (hub.current_revision("model") != before) == matters
    for load in (hub.load_model, hub.load_tokenizer) if matters else ():
        with pytest.raises(InputError, match="has changed"):
            load("model", before)


def test_the_revision_in_an_older_run_still_opens(tiny_backbone):
    weights = hashlib.sha256((tiny_backbone / "model.safetensors").read_bytes()).digest()
    older = hashlib.sha256((tiny_backbone / "config.json").read_bytes() + weights).hexdigest()[:40]
    assert hub.load_model(str(tiny_backbone), older)[0].config.hidden_size == 32


def test_captions_are_embedded_in_lower_case(monkeypatch):
    model = SimpleNamespace(
        config=MagicMock(), text_model=lambda input_ids: SimpleNamespace(pooler_output=input_ids)
    )

    def tokenizer(texts, **options):
        return SimpleNamespace(input_ids=[list(text.encode()) for text in texts])

    monkeypatch.setattr(hub, "load_model", lambda *source: (model, True))
    monkeypatch.setattr(hub, "load_tokenizer", lambda *source: tokenizer)
    vectors = image_models.embed_captions("model", COMMIT, ["Red Fox"])
    assert torch.equal(vectors, torch.tensor([list(b"red fox")]))

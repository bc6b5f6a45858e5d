import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from helpers import TINY_SIZES, tiny_bert
from safetensors.torch import save_file

from partiallabel import InputError, PartialLabelWarning
from partiallabel.encoders import backbones
from partiallabel.encoders.extraction import Extractor
from partiallabel.support import devices

CPU = torch.device("cpu")


def text_backbone(name, precision=None, device=CPU):
    return backbones.text_backbone(name, 0, device, precision)


def embedded(backbone, *texts):
    return Extractor("cpu").texts(backbone, np.array(texts, object))


def hidden_states(folder, text):
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(text, return_tensors="pt")
    return transformers.AutoModel.from_pretrained(folder)(**tokens)[0][0].detach().numpy()


def test_e5_gets_its_prefix_and_other_models_none():
    backbone = text_backbone(tiny_bert("e5-small-v2"))
    bare = replace(backbone, prefix="")
    np.testing.assert_array_equal(embedded(backbone, "cat"), embedded(bare, "query: cat"))
    assert not np.allclose(embedded(backbone, "cat"), embedded(bare, "cat"))
    assert text_backbone(tiny_bert("other")).prefix == ""


@pytest.mark.parametrize(
    ("pooling", "literal"),
    [
        ({"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, lambda h: h[0]),
        ({"pooling_mode": "lasttoken"}, lambda h: h[-1]),
        ({"pooling_mode": "max"}, lambda h: h.max(axis=0)),
        ({"pooling_mode": "mean", "include_prompt": False}, lambda h: h[3:].mean(axis=0)),
        ({"pooling_mode": "weightedmean"}, lambda h: np.average(h, 0, np.arange(len(h)) + 1)),
        ({"pooling_mode": "mean_sqrt_len_tokens"}, lambda h: h.sum(axis=0) / len(h) ** 0.5),
    ],
)
def test_pooling_prompt_and_layers_come_from_the_models_own_files(pooling, literal):
    folder, weight = Path(tiny_bert("model")), torch.randn(4, 8)
    kinds = {"": "Transformer", "1": "Pooling", "2": "Dense", "3": "Normalize"}
    dense = {"in_features": 8, "out_features": 4, "bias": False}
    for name, content in {
        "modules.json": [{"path": path, "type": f"any.{kind}"} for path, kind in kinds.items()],
        "1/config.json": pooling,
        "2/config.json": dense | {"activation_function": "torch.nn.modules.activation.Tanh"},
        "config_sentence_transformers.json": {
            "prompts": {"a": "query: "},
            "default_prompt_name": "a",
        },
    }.items():
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text(json.dumps(content))
    save_file({"linear.weight": weight}, folder / "2/model.safetensors")
    expected = np.tanh(weight.numpy() @ literal(hidden_states(folder, "query: cat dog")))
    found = embedded(text_backbone("model"), "cat dog", "dog " * 9)[0]
    np.testing.assert_allclose(found, expected / np.linalg.norm(expected), atol=1e-5)


def test_a_long_text_is_the_mean_of_its_pieces_up_to_the_limit():
    backbone = text_backbone(tiny_bert("e5-small-v2", max_position_embeddings=10))
    words = np.random.default_rng(0).choice(["cat", "dog"], 14).tolist()
    pieces = ["query: " + " ".join(words[start : start + 5]) for start in (0, 5, 10)]
    expected = np.mean([hidden_states("e5-small-v2", own).mean(axis=0) for own in pieces], axis=0)
    np.testing.assert_allclose(embedded(backbone, " ".join(words))[0], expected, atol=1e-5)
    with pytest.warns(PartialLabelWarning, match="limit of 384 tokens"):
        cut, whole = embedded(backbone, "cat " * 384 + "dog", "cat " * 384)
    np.testing.assert_allclose(cut, whole, atol=1e-6)


def test_words_that_the_model_lacks_earn_a_warning():
    with pytest.warns(PartialLabelWarning, match="does not know"):
        embedded(text_backbone(tiny_bert("bert")), "พัสดุ มาช้า")


def test_clip_takes_text_and_a_model_of_images_refuses_it(tiny_backbone):
    words = ["a</w>", "b</w>", "<|startoftext|>", "<|endoftext|>"]
    text = TINY_SIZES | {"vocab_size": 4, "bos_token_id": 2, "eos_token_id": 3}
    config = transformers.CLIPConfig(
        text_config=text, vision_config=TINY_SIZES | {"image_size": 32}
    )
    transformers.CLIPModel(config).save_pretrained("clip")
    Path("clip/vocab.json").write_text(json.dumps({word: i for i, word in enumerate(words)}))
    Path("clip/merges.txt").write_text("#version: 0.2\n")
    vectors = embedded(text_backbone("clip"), "a", "b", "a " * 200)
    assert len(np.unique(vectors, axis=0)) == 3
    with pytest.raises(InputError, match="--encoder"):
        embedded(text_backbone(str(tiny_backbone)), "a")


def test_eight_bit_features_are_close_and_do_not_depend_on_the_batch():
    plain, texts = text_backbone(tiny_bert("e5-small-v2")), ["cat", "dog dog cat", "cat " * 400]
    small = replace(plain, precision="int8")
    np.testing.assert_allclose(embedded(small, *texts), embedded(plain, *texts), atol=0.05)
    assert (embedded(small, "dog  dog cat") == embedded(small, *texts)[1]).all()


def test_a_gpu_extracts_in_half_precision_and_a_cpu_can_go_on_with_the_run(monkeypatch):
    folder = tiny_bert("bert")
    monkeypatch.setattr(devices, "has_bfloat16", lambda device: False)
    with pytest.raises(InputError, match="does not support precision=bfloat16"):
        text_backbone(folder, "bfloat16")
    exact = embedded(text_backbone(folder), "cat dog")
    with monkeypatch.context() as patch:
        patch.setattr(devices, "has_bfloat16", lambda device: True)
        backbone = text_backbone(folder, device=torch.device("cuda"))
        half = embedded(backbone, "cat dog")
    assert backbone.precision == "bfloat16"
    assert half.dtype == np.float32 and 0 < np.abs(half - exact).max() < 0.05
    assert (embedded(backbone, "cat  dog") == exact).all()

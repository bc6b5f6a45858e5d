"""`--fine-tune`: the last blocks, the rows that judge them, and the model that keeps them."""

import shutil
import signal
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnxruntime
import pytest
import torch
import transformers
from helpers import (
    NAMES,
    cli,
    image_folder,
    read_rows,
    record,
    refused,
    table,
    tiny_bert,
    write_rows,
)
from PIL import Image
from safetensors.numpy import load_file

from partiallabel import PartialLabelClassifier, load
from partiallabel.data.images import Images
from partiallabel.encoders.backbones import (
    Backbone,
    has_plain_blocks,
    image_backbone,
    text_backbone,
)
from partiallabel.encoders.blocks import ImageBlocks, TextBlocks
from partiallabel.encoders.extraction import Extractor
from partiallabel.errors import InputError
from partiallabel.inference.beliefs import Beliefs, Calibrator
from partiallabel.inference.infer import Inference
from partiallabel.pipeline import tuning
from partiallabel.pipeline.familiarity import UNFAMILIAR, Reference
from partiallabel.pipeline.folds import clustered_draws
from partiallabel.reading.matrices import as_labels
from partiallabel.training.schedule import Schedule
from partiallabel.training.tuning import BlockTrainer, moved_targets, queue_loss

FILLERS = [f"w{number:02}" for number in range(40)]
CPU = torch.device("cpu")
SIZES = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2}
FAMILIES = {
    "dinov2": "Dinov2",
    "registers": "Dinov2WithRegisters",
    "vit": "ViT",
    "deit": "DeiT",
    "siglip": "SiglipVision",
    "clip": "CLIPVision",
}
SMALL = ["--epochs", 5, "--set", "folds=2", "--set", "image_size=28"]
SHORT = [*SMALL, "--method", "proden", "--set", "tuning_epochs=2"]


def tiny_transformer(family):
    torch.manual_seed(0)
    if family == "timm":
        import timm

        sizes = {"embed_dim": 16, "depth": 4, "num_heads": 2, "img_size": 32, "patch_size": 8}
        model = timm.create_model("vit_tiny_patch16_224", **sizes)
        model.pretrained_cfg["input_size"] = (3, 32, 32)
        timm.models._hub.save_for_hf(model, family, model_args=sizes, safe_serialization=True)
        return family
    config = getattr(transformers, f"{FAMILIES[family]}Config")(
        **SIZES, intermediate_size=16, image_size=32, patch_size=8
    )
    getattr(transformers, f"{FAMILIES[family]}Model")(config).save_pretrained(family)
    Path(family, "preprocessor_config.json").write_text('{"crop_size": 32}')
    return family


def image_blocks(family="dinov2"):
    items = np.array(sorted(map(str, image_folder("photos", each=2).rglob("*.png"))), object)
    backbone = image_backbone(tiny_transformer(family), Images(items), CPU, side=32)
    return backbone, items, ImageBlocks(backbone, items[:, None], CPU)


@pytest.mark.parametrize("family", [*FAMILIES, "timm"])
def test_tuned_blocks_on_cached_tokens_are_the_whole_tuned_network(family):
    backbone, items, blocks = image_blocks(family)
    assert has_plain_blocks(backbone.name, backbone.revision)
    before = blocks.from_tokens(blocks.tokens(items)).detach()
    view = blocks.vectors(np.arange(6), np.random.default_rng(0))
    (view * torch.randn(view.shape)).sum().backward()
    assert len(blocks.blocks) == 3
    for weight in blocks.blocks.parameters():
        weight.data -= 0.05 * weight.grad.sign()
    squares = np.stack([Images(items, backbone.framing).square(row, 32) for row in range(6)])
    pixels = torch.from_numpy(squares).permute(0, 3, 1, 2) / 255
    tuned = replace(backbone, tuned=blocks.tuned(blocks.weights()))
    after = blocks.from_tokens(blocks.tokens(items))
    torch.testing.assert_close(before, backbone.module()(pixels), atol=5e-3, rtol=0)
    torch.testing.assert_close(after, tuned.module()(pixels), atol=5e-3, rtol=0)
    assert (after - before).abs().max() > 0.05
    assert tuned.signature != backbone.signature


def test_a_view_keeps_the_class_token_and_registers_in_place(monkeypatch):
    _, items, blocks = image_blocks("registers")
    monkeypatch.setattr(blocks, "from_tokens", lambda tokens: torch.from_numpy(tokens))
    view = blocks.vectors(np.arange(6), np.random.default_rng(0)).numpy()
    assert view.shape == (6, 5 + 4, 16)
    np.testing.assert_array_equal(view[:, :5], blocks.tokens(items)[:, :5])


def test_tokens_that_leave_the_bounded_cache_are_computed_again(monkeypatch):
    monkeypatch.setenv("PARTIALLABEL_CACHE_GB", "0")
    _, items, blocks = image_blocks()
    first = blocks.tokens(items)
    assert blocks._cache.get([Images(items).digest(0)]) == [None]
    np.testing.assert_array_equal(blocks.tokens(items), first)


@pytest.mark.parametrize(
    ("frozen", "native", "tuned"),
    [("int8", True, "bfloat16"), ("int8", False, "float32"), ("float32", True, "float32")],
)
def test_an_8_bit_backbone_is_tuned_in_the_fastest_precision_that_trains(
    frozen, native, tuned, monkeypatch
):
    monkeypatch.setattr("partiallabel.support.devices.has_bfloat16", lambda device: native)
    backbone = Backbone(name="any", revision="1", precision=frozen)
    assert backbone.trainable(torch.device("cpu")).precision == tuned


def test_weights_for_blocks_of_another_layout_are_refused():
    backbone, _, blocks = image_blocks()
    tuned = replace(blocks.tuned(blocks.weights()), replaces="another order")
    with pytest.raises(InputError, match="version of transformers"):
        replace(backbone, tuned=tuned).module()


def test_a_view_of_a_text_drops_words_and_keeps_the_markers():
    backbone = text_backbone(str(tiny_bert("bert")), 0, CPU)
    blocks = TextBlocks(backbone, np.array([["cat dog " * 50], [""]], object), CPU)
    blocks.network = lambda ids, mask: ids * mask
    long, empty = (ids[ids > 0] for ids in blocks.vectors(np.arange(2), np.random.default_rng(0)))
    assert 80 < len(long) < 100
    assert [long[0], long[-1]] == empty.tolist() == [2, 3]


def test_texts_that_are_sorted_by_length_get_their_own_vectors(monkeypatch):
    monkeypatch.setattr("partiallabel.encoders.blocks._DROPPED_TOKENS", 0)
    lengths = np.random.default_rng(0).permutation(20)
    backbone = text_backbone(str(tiny_bert("bert")), 0, CPU)
    blocks = TextBlocks(backbone, np.array([["cat " * n] for n in lengths], object), CPU)
    blocks.network = lambda ids, mask: mask.sum(dim=1, keepdim=True)
    assert blocks.vectors(np.arange(20), np.random.default_rng(0))[:, 0].tolist() == [*lengths + 2]


def test_a_feature_that_never_varied_cannot_drown_the_others():
    *_, blocks = image_blocks()
    vectors, targets = np.random.default_rng(0).normal(size=(6, 16)), np.eye(3)[[0, 1, 2] * 2]
    vectors[:, 0] = 0
    trainer = BlockTrainer(
        blocks, vectors, targets, targets, Schedule(6, 1, 6, "adamw", 1, 0, 0), None
    )
    assert trainer._standardised(torch.full((1, 16), 0.01))[0, 0] < 0.1


def test_targets_move_within_each_set():
    targets, chances = [0.5, 0.5, 0.0], [0.1, 0.3, 0.6]
    moved = moved_targets(
        torch.tensor([targets]), torch.tensor([chances]).log(), torch.tensor([[2.0, 2.0, 0.0]])
    )
    assert moved[0].tolist() == pytest.approx([(0.5 + 1 / 4) / 2, (0.5 + 3 / 4) / 2, 0])


def test_the_contrastive_loss_is_its_equation():
    random = np.random.default_rng(0)
    embeddings, queue = random.normal(size=(4, 5)) / 3, random.normal(size=(7, 5)) / 3
    targets, queue_targets = random.dirichlet([0.3] * 6, 4), random.dirichlet([0.3] * 6, 7)
    expected = 0
    for e, q in zip(embeddings, targets, strict=True):
        total = sum(np.exp(e @ a / 0.07) for a in queue)
        weights = [q @ q_a for q_a in queue_targets]
        logs = [np.log(np.exp(e @ a / 0.07) / total) for a in queue]
        expected -= np.dot(weights, logs) / max(sum(weights), 1) / 4
    loss = queue_loss(*map(torch.tensor, (embeddings, targets, queue, queue_targets)))
    assert loss.item() == pytest.approx(expected)


def test_tuned_weights_move_a_quarter_of_the_way_back():
    *_, blocks = image_blocks()
    pretrained = blocks.weights()
    for weight in blocks.blocks.parameters():
        weight.data += 1
    blocks.move_back()
    np.testing.assert_allclose(blocks.weights(), pretrained + 0.75, atol=1e-6)


@pytest.mark.parametrize(("classes", "units"), [(2, 25), (50, 200)])
def test_bursts_stay_together_unless_a_class_is_hardly_more_than_one(classes, units):
    random = np.random.default_rng(0)
    burst = np.arange(200) % 25
    X = random.normal(size=(25, 30))[burst] + random.normal(size=(200, 30)) / 3
    labels = SimpleNamespace(answered=np.ones(200, bool), classes=range(classes))
    draws = clustered_draws(random.random(200), X, labels, seed=0)
    assert len(set(draws)) == len(set(zip(draws, burst, strict=True))) == units


def test_rows_that_a_tuning_drew_together_do_not_make_new_rows_unfamiliar():
    vectors = np.random.default_rng(0).normal(size=(1500, 8))
    is_unseen, new = np.arange(1000) < 300, vectors[1000:]
    training = np.where(is_unseen[:, None], 1, 0.5) * vectors[:1000]
    flagged = [
        np.mean(Reference.of(training, rows).unfamiliarity(new) > UNFAMILIAR)
        for rows in (None, is_unseen)
    ]
    assert flagged[0] > 0.12
    assert flagged[1] == pytest.approx(0.05, abs=0.03)


def test_frozen_beliefs_keep_their_probabilities_under_the_tuned_calibrator():
    logits = np.random.default_rng(0).normal(size=(6, 3)).astype("f")
    old, new = Calibrator(2.0, offsets=[0.1, 0, -1]), Calibrator(0.5, offsets=[0, 0.4, 0])
    frozen = Inference(None, None, old, Beliefs(np.arange(4), logits[:4]))
    tuned = Inference(None, None, new, Beliefs(np.array([1, 5]), logits[4:]))
    chances = new(tuning._with_frozen_beliefs(tuned, frozen).beliefs.logits)
    np.testing.assert_allclose(chances[[0, 2, 3]], old(logits[[0, 2, 3]]), atol=1e-6)
    np.testing.assert_allclose(chances[[1, 4]], new(logits[4:]), atol=1e-6)


@pytest.fixture
def photos(tiny_backbone):
    """The arguments of a short fit on 120 photos with candidate sets, in groups of two."""
    paths, random = sorted(image_folder("photos", each=40).rglob("*.png")), np.random.default_rng(0)
    rows = [
        [f"{path.parent.name}/{path.name}", "|".join({path.parent.name, random.choice(NAMES)})]
        for path in paths
    ]
    write_rows("sets.csv", [["id", "candidates"], *rows])
    return ["fit", "photos", "--labels", "sets.csv", "--encoder", tiny_backbone, *SHORT]


@pytest.fixture
def always_kept(monkeypatch):
    monkeypatch.setattr(tuning, "has_helped", lambda *gains: True)


def test_a_tuned_model_saves_its_blocks_alone_and_predicts_as_it_exports(photos, always_kept):
    assert "and the model keeps it" in cli(*photos, "--fine-tune", "--out", "run").out
    stored = record("run")["model"]["features"]["image"]["backbone"]
    model = transformers.AutoModel.from_pretrained(stored["name"])
    weights = load_file("run/model.safetensors")["features.image.backbone.tuned.weights"]
    assert len(weights) == sum(weight.numel() for weight in model.encoder.layer.parameters())
    assert not Path("run/checkpoints/tuning").exists()
    cli("predict", "run", "photos", "--out", "warm.csv")
    shutil.rmtree("cache")
    cli("predict", "run", "photos", "--out", "cold.csv")
    cli("export", "run", "--to", "onnx", "--out", "model.onnx")
    session, classes = onnxruntime.InferenceSession("model.onnx"), record("run")["classes"]
    for warm, cold in zip(read_rows("warm.csv")[::20], read_rows("cold.csv")[::20], strict=True):
        square = Images(np.array([f"photos/{cold['id']}"], object)).square(0, 28)
        chances = session.run(None, {"input": square.transpose(2, 0, 1)[None] / np.float32(255)})[0]
        assert cold["label"] == cold["id"][:3]
        exported = chances[0, classes.index(cold["label"])]
        assert [float(r["confidence"]) for r in (warm, cold)] == pytest.approx([exported] * 2, 2e-3)


@pytest.mark.parametrize(
    ("likelihood", "won", "lost", "sets_hold_truth", "kept"),
    [
        (3.1, 0, 20, False, True),
        (2.9, 20, 0, False, False),
        (-9, 6, 8, True, True),
        (2.9, 2, 8, True, False),
        (0, 0, 0, True, False),
    ],
)
def test_the_resolved_labels_decide_only_within_sets(likelihood, won, lost, sets_hold_truth, kept):
    agreement = np.repeat([1.0, -1.0, 0.0], [won, lost, 300])
    assert tuning.has_helped(likelihood, agreement, sets_hold_truth) is kept


def test_a_tuning_that_does_not_help_leaves_the_frozen_fit(photos):
    offered = cli(*photos, "--out", "frozen").out
    assert "--fine-tune would also train" in offered
    assert "minutes" in offered
    assert "the frozen model is kept" in cli(*photos, "--fine-tune", "--out", "run").out
    assert record("run")["model"] == record("frozen")["model"]
    assert read_rows("run/labels.csv") == read_rows("frozen/labels.csv")


def test_a_photo_goes_through_the_frozen_blocks_once(photos, monkeypatch):
    monkeypatch.setattr(Extractor, "_network", None)  # It would run the whole backbone.
    real, counts = ImageBlocks._frozen_tokens, []

    def frozen_tokens(self, pixels):
        counts.append(int(pixels.flatten(1).any(dim=1).sum()))
        return real(self, pixels)

    monkeypatch.setattr(ImageBlocks, "_frozen_tokens", frozen_tokens)
    cli(*photos, "--fine-tune", "--out", "run")
    assert sum(counts) == 120


def test_labels_that_a_tuning_can_only_memorise_do_not_pass_for_a_gain(tiny_backbone):
    random = np.random.default_rng(0)
    np.save("x.npy", random.integers(256, size=(100, 28, 28, 3), dtype=np.uint8))
    write_rows("labels.csv", [["label"], *([name] for name in random.choice(NAMES, 100))])
    flags = ["--set", "tuning_epochs=25", "--set", "tuning_rate=0.003", "--fine-tune"]
    data = ["x.npy", "--labels", "labels.csv", "--encoder", tiny_backbone, *SHORT[:-2]]
    assert "the frozen model is kept" in cli("fit", *data, *flags, "--out", "run").out


def test_gold_is_never_tuned_on_and_copies_stay_on_one_side(photos, monkeypatch):
    ids, real, seen = [row["id"] for row in read_rows("sets.csv")], tuning._Tuning.second_fit, {}
    for original, copy in zip(ids[::2], ids[1::2], strict=True):
        pixels = np.array(Image.open(f"photos/{original}"))
        pixels[0, 0] += 1
        Image.fromarray(pixels).save(f"photos/{copy}")
    write_rows("gold.csv", [["id", "label"], *([name, name[:3]] for name in ids[::3])])

    def second_fit(self, backbone):
        fit = real(self, backbone)
        names = np.array(self.data.ids)
        seen.update(tuned=set(names[self.rows]), judges=set(names[np.hstack(fit[2].held_out)]))
        return fit

    monkeypatch.setattr(tuning._Tuning, "second_fit", second_fit)
    cli(*photos, "--gold", "gold.csv", "--fine-tune", "--out", "run")
    assert not seen["tuned"] & {*ids[::3], *seen["judges"]}
    assert all((a in seen["judges"]) == (b in seen["judges"]) for a, b in np.reshape(ids, (-1, 2)))


def test_a_stopped_tuning_resumes_to_the_same_weights(photos, always_kept, monkeypatch):
    cli(*photos, "--fine-tune", "--out", "whole")
    real, steps = BlockTrainer.step, []

    def step(self, rows, rate):
        real(self, rows, rate)
        steps.append(self.steps_done)
        if len(steps) == 4:
            signal.raise_signal(signal.SIGINT)

    monkeypatch.setattr(BlockTrainer, "step", step)
    cli(*photos, "--fine-tune", "--out", "run", status=130)
    cli(*photos, "--fine-tune", "--out", "run", "--resume")
    assert steps == [1, 2, 3, 4, 5, 6]
    assert record("run")["model"] == record("whole")["model"]


def test_auto_tunes_by_itself_on_a_gpu_unless_told_not_to(photos, monkeypatch):
    monkeypatch.setattr(tuning, "_has_gpu", lambda runtime: True)
    auto = [*photos[:6], *SMALL, "--set"]
    assert "the tuning never saw" in cli(*auto, "tuning_epochs=1", "--out", "auto").out
    assert "the tuning never saw" not in cli(*auto, "tuning_epochs=0", "--out", "off").out
    assert "the tuning never saw" not in cli(*photos, "--out", "named").out


def test_too_few_rows_to_judge_by_leave_the_backbone_frozen(tiny_backbone):
    flags = ["--encoder", tiny_backbone, *SHORT, "--fine-tune", "--out", "run"]
    assert "The backbone was not tuned" in cli("fit", image_folder("photos"), *flags).out


def test_a_few_tied_classes_are_a_small_share_and_coarse_labels_are_all_tied():
    truth = np.arange(400) % 40
    for tied, expected in ((2, 0.05), (40, 1.0)):
        sets = [{each, each ^ 1} if each < tied else {each} for each in truth.tolist()]
        share = tuning.tied_share(as_labels(sets)[0], np.eye(40)[truth])
        assert share == pytest.approx(expected)
        assert (share > tuning._MOST_TIED) == (tied == 40)


def test_a_convolutional_backbone_is_trained_on_pixels():
    config = transformers.ResNetConfig(embedding_size=8, hidden_sizes=[8], depths=[1])
    transformers.ResNetModel(config).save_pretrained("resnet")
    Path("resnet/preprocessor_config.json").write_text('{"crop_size": 32}')
    flags = ["--encoder", "resnet", "--epochs", 1, "--fine-tune", "--out", "run"]
    cli("fit", image_folder("photos"), *flags)
    assert list(record("run")["model"]["features"]) == ["pixels"]


def test_a_table_of_numbers_has_nothing_to_tune():
    table()
    refused("fit", "data.csv", "--fine-tune", "--out", "run", says=["images and texts"])


def hidden_words(rows):
    """Texts of many words, among which one names the class."""
    random = np.random.default_rng(0)
    words, truth = random.choice(FILLERS, (rows, 12)), random.choice(["cat", "dog"], rows)
    words[np.arange(rows), random.integers(12, size=rows)] = truth
    return [" ".join(row) for row in words], truth


def test_tuning_learns_from_votes_what_frozen_text_features_miss(monkeypatch):
    monkeypatch.setattr("partiallabel.features.texts.fit_words", lambda *arguments: {})
    texts, truth = hidden_words(700)
    wrong = np.random.default_rng(1).random((500, 3)) < 0.15
    votes = np.where(wrong ^ (truth[:500, None] == "cat"), "cat", "dog")
    rows = [[f"r{row}", texts[row], *votes[row]] for row in range(500)]
    write_rows("votes.csv", [["id", "text", "vote_1", "vote_2", "vote_3"], *rows])
    write_rows("new.csv", [["id", "text"], *enumerate(texts[500:])])
    flags = ["--text-column", "text", "--encoder", tiny_bert("bert", FILLERS), "--method", "kernel"]
    accuracy = {}
    for run, more in {"frozen": [], "tuned": ["--fine-tune", "--set", "tuning_rate=0.03"]}.items():
        cli("fit", "votes.csv", *flags, *more, "--out", run)
        cli("predict", run, "new.csv", "--out", f"{run}.csv")
        accuracy[run] = np.mean([row["label"] for row in read_rows(f"{run}.csv")] == truth[500:])
    assert accuracy["frozen"] + 0.1 < accuracy["tuned"]
    unfamiliar = [float(row["unfamiliarity"]) > 0.95 for row in read_rows("tuned.csv")]
    assert np.mean(unfamiliar) < 0.12
    assert "judged by the frozen model" in record("tuned")["summary"][-1]
    cli("export", "tuned", "--to", "onnx", "--out", "model.onnx")
    ids = np.array([[2, *(7 + ["cat", "dog", *FILLERS].index(w) for w in texts[500].split()), 3]])
    inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids)}
    chances = onnxruntime.InferenceSession("model.onnx").run(None, inputs)[0]
    assert chances.max() == pytest.approx(float(read_rows("tuned.csv")[0]["confidence"]), abs=1e-3)


def test_the_classifier_tunes_on_weighted_sets_of_texts(always_kept):
    texts, truth = hidden_words(120)
    sets = [{name, "owl"} if row % 3 else {name} for row, name in enumerate(truth)]
    settings = {"tuning_epochs": 1}
    model = PartialLabelClassifier(
        "kernel", encoder=str(tiny_bert("bert", FILLERS)), fine_tune=True, settings=settings
    )
    model.fit(texts, sets, sample_weight=np.arange(120) % 7).save("run")
    assert record("run")["model"]["features"]["text"]["backbone"]["tuned"]["blocks"] == 1
    loaded = load("run")
    np.testing.assert_allclose(loaded.predict_proba(texts), model.predict_proba(texts), atol=1e-6)

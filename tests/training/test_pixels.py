"""What is particular to networks that train on pixels: precision, crops and BatchNorm."""

import os
import subprocess
import sys

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import cli, image_folder, put, record
from torch import nn

from partiallabel import load
from partiallabel.augment.images import ImageViews, resized_crop
from partiallabel.data.table import Table
from partiallabel.learners import network_training
from partiallabel.learners.neural import Neural
from partiallabel.pipeline.preparation import prepare
from partiallabel.reading.matrices import as_labels
from partiallabel.support.settings import Request
from partiallabel.training.world import World

CPU = torch.device("cpu")


def training(encoder="small-cnn", recipe=None, **settings):
    request = Request(encoder=encoder, recipe=recipe, fine_tune=bool(recipe), overrides=settings)
    table = Table.of("image", np.zeros((3, 32, 32, 3), np.uint8))
    return Neural.named("cc").training(
        *prepare(table, as_labels([0, 1, 0])[0], request, World(CPU))[1:]
    )


@pytest.mark.parametrize(
    ("native", "precision", "half"),
    [(True, None, True), (True, "float32", False), (False, None, False), (False, "bfloat16", True)],
)
def test_bfloat16_is_taken_where_it_is_fast_or_asked_for(native, precision, half, monkeypatch):
    monkeypatch.setattr(network_training, "has_bfloat16", lambda device: native)
    network = training(precision=precision)._network()
    assert network.mixed_precision == (torch.bfloat16 if half else None)


def test_frozen_weights_stay_and_the_others_train():
    trainer, (network,) = training(frozen=0.4, epochs=2).trainer({0: np.arange(3)})
    before = [weight.clone() for weight in network.encoder.parameters()]
    trainer.run()
    kept = list(map(torch.equal, before, network.encoder.parameters()))
    assert kept == [True] * 6 + [False] * 9


def test_crop_and_flip_alone_keep_every_colour():
    colour = torch.tensor([0.2, 0.5, 0.9]).view(1, 3, 1, 1).repeat(40, 1, 32, 32)
    for name, kept in (("crop-flip", True), ("full", False)):
        views = training(augmentation=1, views=name)._views(0)
        for which in (0, 1):
            assert torch.allclose(views(colour, np.arange(40), 0, which), colour) == kept


def test_a_crop_can_be_resized_to_another_side():
    images = torch.rand(1, 3, 16, 16)
    ours = resized_crop(images, np.array([[1.0, 2, 15, 9]]), np.array([False]), 14)
    theirs = nn.functional.interpolate(images[..., 1:, 2:11], (14, 14), mode="bilinear")
    torch.testing.assert_close(ours, theirs)


def test_the_papers_fine_tuning_has_the_authors_crops(tiny_backbone):
    pixels = np.random.default_rng(0).integers(256, size=(3, 32, 32, 3), dtype=np.uint8)
    paper = training(str(tiny_backbone), "paper", image_size=28)
    assert (paper.problem.pixels.side, paper.problem.pixels.framing.whole) == (32, False)
    assert paper._views(0) == ImageViews(0, 1, 1 - 0.08, 28)

    flags = ["--recipe", "paper", "--fine-tune", "--encoder", tiny_backbone, "--epochs", 1]
    cli("fit", image_folder("photos", each=2), *flags, "--set", "image_size=28", "--out", "run")
    model, framed = load("run"), np.zeros_like(pixels)
    framed[:, 2:30, 2:30] = pixels[:, 2:30, 2:30]
    np.testing.assert_array_equal(model.transform(framed), model.transform(pixels))
    cli("export", "run", "--to", "onnx", "--out", "model.onnx")
    inputs = {"input": pixels.transpose(0, 3, 1, 2) / np.float32(255)}
    exported = onnxruntime.InferenceSession("model.onnx").run(None, inputs)[0]
    np.testing.assert_allclose(exported, model.predict_proba(pixels), atol=1e-4)


END_TO_END = ["--fine-tune", "--set", "frozen=0"]
SETS = "candidates\n" + "ash|elm\nelm\noak|ash\noak\n" * 3
VOTES = "task,worker,label\n" + "".join(
    f"{r},a,ash\n{r},b,{'elm' if r % 2 else 'ash'}\n" for r in range(12)
)


@pytest.mark.parametrize(
    ("labels", "flags", "method"),
    [
        (SETS, [], "crdpll"),
        (SETS, ["--recipe", "paper"], "pico"),
        (SETS, END_TO_END, "pico"),
        ("label\n" + "ash\nelm\n" * 6, [], "em"),
        (VOTES, [], "em"),
    ],
    ids=["sets", "paper", "fine-tuning", "single labels", "votes"],
)
def test_the_method_that_auto_takes(labels, flags, method, tiny_backbone):
    np.save("x.npy", np.random.default_rng(0).integers(256, size=(12, 32, 32, 3), dtype=np.uint8))
    put("labels.csv", labels)
    flags = [*flags, "--encoder", tiny_backbone if "--fine-tune" in flags else "small-cnn"]
    cli("fit", "x.npy", "--labels", "labels.csv", *flags, "--epochs", 1, "--out", "run")
    assert record("run")["method"] == method


@pytest.mark.parametrize(("flags", "epochs"), [(END_TO_END, 2), ([], 1)])
def test_pico_warms_up_for_a_third_of_a_fine_tuning_run(flags, epochs, tiny_backbone):
    np.save("x.npy", np.random.default_rng(0).integers(256, size=(12, 32, 32, 3), dtype=np.uint8))
    put("labels.csv", SETS)
    flags = [*flags, "--encoder", tiny_backbone, "--method", "pico", "--epochs", 6]
    cli("fit", "x.npy", "--labels", "labels.csv", *flags, "--out", "run")
    assert record("run")["settings"]["warmup_epochs"] == epochs


ON_EACH_RANK = """
from pathlib import Path

import numpy as np
import torch

from partiallabel.data.table import Table
from partiallabel.learners.neural import Neural
from partiallabel.pipeline.preparation import prepare
from partiallabel.reading.matrices import as_labels
from partiallabel.support.settings import Request
from partiallabel.training.checkpoint import Checkpoint
from partiallabel.training.world import joined

pixels = np.random.default_rng(0).integers(256, size=(13, 32, 32, 3), dtype=np.uint8)
images = Table.of("image", pixels)
labels, rows = as_labels([{row % 3, row % 2} for row in range(13)])[0], np.arange(13)
request = Request(encoder="small-cnn", epochs=2, overrides={"batch_size": 5})


def stop():
    raise StopIteration


def check(world):
    _, problem, runtime = prepare(images, labels, request, world)
    for name in ("crdpll", "papi", "alim", "records"):
        learner = Neural.named(name).training(problem, runtime)
        checkpoint = Checkpoint(Path(f"{name}.safetensors"), world)
        try:
            learner.trainer({0: rows}, checkpoint=checkpoint)[0].run(after_epoch=stop)
        except StopIteration:
            resumed = learner.trainer({0: rows}, checkpoint=checkpoint)[0]
        assert resumed.position.epoch == 1
        whole = learner.trainer({0: rows})[0]
        for trainer in (resumed, whole):
            trainer.run()
        ours, theirs = (trainer._modules.state_dict() for trainer in (resumed, whole))
        torch.testing.assert_close(ours, theirs, rtol=0, atol=0)
        for key, value in ours.items():
            first, second = world.gather(value.reshape(1, -1), 2)
            assert torch.equal(first, second), (name, key)


with joined(torch.device("cpu")) as world:
    check(world)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="names Linux's loopback interface")
def test_ranks_share_batch_statistics_and_resume_exactly():
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2"]
    local = "--rdzv-backend c10d --rdzv-endpoint 127.0.0.1:0 --local-addr 127.0.0.1".split()
    script, environment = put("ranks.py", ON_EACH_RANK), os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    ended = subprocess.run([*torchrun, *local, script], env=environment, timeout=300, check=False)
    assert ended.returncode == 0

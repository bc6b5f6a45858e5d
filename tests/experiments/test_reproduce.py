import json
import sys
import tarfile
from pathlib import Path

import numpy as np
import pytest
from helpers import blobs, cli, image_folder, put, read_rows, refused, snapshot, stop_after
from scipy.io import savemat

from partiallabel.data.taxonomy import Taxonomy
from partiallabel.errors import InputError
from partiallabel.experiments.cells import accuracy_by_shots, candidate_sets, code_digest
from partiallabel.experiments.datasets import read_benchmarks, write_parts
from partiallabel.experiments.recipes import Column, fine_grained_columns
from partiallabel.experiments.tables import behind_the_best
from partiallabel.features.pixels import encoder_for
from partiallabel.reading.matrices import as_labels
from partiallabel.support.settings import Request

CPU = ["--budget", "cpu", "--epochs", 2, "--seeds", 1, "--out", "out"]


def archive(classes, rows):
    """CIFAR's binary version: label bytes, then the red, green and blue planes."""
    folder, random = Path(f"cifar-{classes}"), np.random.default_rng(0)
    folder.mkdir()
    fine = np.arange(rows) % classes
    heads = [fine // 5, fine] if classes == 100 else [fine]
    records = np.column_stack([*heads, random.integers(256, size=(rows, 3072))]).astype(np.uint8)
    for name in (
        ["train.bin", "test.bin"] if classes == 100 else ["data_batch_1.bin", "test_batch.bin"]
    ):
        put(folder / name, records.tobytes())
    names = "fine_label_names.txt" if classes == 100 else "batches.meta.txt"
    put(folder / names, "".join(f"c{index:02}\n" for index in range(classes)) + "\n")
    with tarfile.open(path := Path(f"{folder}-binary.tar.gz"), "w:gz") as packed:
        packed.add(folder)
    return path, records


def test_binary_archives():
    path, records = archive(100, 100)
    for source in (path, Path("cifar-100")):
        (found,) = read_benchmarks([source])
        assert (found.name, found.train.labels.sets()[7]) == ("CIFAR-100", ["c07"])
        assert found.train.examples.images[0].items[7, 1, 2, 1] == records[7, 2 + 1024 + 32 + 2]
        assert found.taxonomy.below("group 1") == {f"c0{index}" for index in range(5, 10)}
    table = cli("reproduce", "fine-grained", "--data", path, "--methods", "cc", *CPU).out
    assert "CIFAR-100-H q=0.5" in table


def test_tables_share_cells_and_resume():
    path, _ = archive(10, 30)
    first = cli("reproduce", "table1", "--data", path, "--only", "q=0.5", *CPU)
    assert "8 cells to run, in about" in first.err
    assert "(93.58)" in first.out
    assert "not like for like" in first.out
    before = snapshot("out")
    assert cli("reproduce", "table1", "--data", path, "--only", "q=0.5", *CPU).out == first.out
    assert snapshot("out") == before
    assert "5 cells to run" in cli("reproduce", "table2", "--data", path, *CPU).err
    assert "1 cells to run" in cli("reproduce", "embeddings", "--data", path, *CPU).err
    assert all(Path("out", name).stat().st_size > 5000 for name in ("embeddings.png", "theory.png"))
    assert "6 cells to run" in cli("reproduce", "noisy", "--data", path, *CPU, "--estimate").err


def test_the_pretrained_budget_chooses_on_held_out_sets(tiny_backbone):
    for split in ("train", "test"):
        image_folder(f"trees/{split}", each=10)
    flags = ["--encoder", tiny_backbone, "--methods", "cc,proden", "--only", "q=0.1", "--seeds", 2]
    table = cli("reproduce", "table1", "--data", "trees", "--out", "out", *flags).out
    assert "chosen on held-out sets" in table
    assert len(read_rows("out/table1-pretrained.csv")) == 4


def test_the_cub_recipe_fine_tunes_an_imagenet_resnet(hub):
    """The recipe's own weights are not always to be had, so another ResNet-18 stands in."""
    assert encoder_for(Request(recipe="paper", fine_tune=True)) == "timm/resnet18.tv_in1k"
    encoder = hub("timm/resnet18.a1_in1k")
    files = sorted(image_folder("cub/images", each=2).rglob("*.png"))
    put(
        "cub/images.txt", "".join(f"{n} {f.parent.name}/{f.name}\n" for n, f in enumerate(files, 1))
    )
    put("cub/train_test_split.txt", "".join(f"{n} {n % 2}\n" for n in range(1, 7)))
    flags = [
        "--budget",
        "paper",
        "--methods",
        "pico",
        "--set",
        "image_size=32",
        "--encoder",
        encoder,
    ]
    table = cli("reproduce", "fine-grained", "--data", "cub", *CPU[2:], *flags).out
    assert "CUB-200: 3 training and 3 test images" in table
    assert '"queue_size": 4096' in next(Path("out/cells").glob("*.json")).read_text()


def test_real_world_with_a_users_own_method():
    features, truth, sets = blobs(300)
    savemat(
        "toy.mat", {"data": features, "partial_target": sets.T * 1.0, "target": np.eye(3)[truth].T}
    )
    put("own_method.py", "from partiallabel.methods import CC\nclass Mine(CC):\n    pass\n")
    cli(
        "reproduce",
        "real-world",
        "--data",
        ".",
        "--methods",
        "own_method:Mine,cc",
        *CPU[:2],
        *CPU[4:],
        "--epochs",
        8,
    )
    mine, built_in = (float(row["accuracy"]) for row in read_rows("out/real-world.csv"))
    assert mine == built_in > 0.9
    refused("reproduce", "table9", "--data", ".", "--out", "out", says=["table1"])


def arrays(folder, classes, side=32):
    """A folder with a split in each of two .npz files, which hold two images a class."""
    Path(folder).mkdir()
    pixels = np.random.default_rng(0).integers(256, size=(2 * len(classes), side, side, 3))
    for split in ("train", "test"):
        np.savez(f"{folder}/{split}.npz", images=pixels.astype(np.uint8))
        rows = "".join(f"{row},{name}\n" for row, name in enumerate(classes * 2))
        put(f"{folder}/{split}-truth.csv", "id,label\n" + rows)
    return Path(folder)


CIFAR = "airplane automobile bird cat deer dog frog horse ship truck".split()
ONE_CELL = ["--only", "q=0.5", "--methods", "cc", *CPU]


def test_only_cifar_gets_its_name_and_its_published_figures():
    folders = [arrays("a", CIFAR), arrays("large", CIFAR, 40), arrays("CIFAR_ish", [*"abcdefghij"])]
    assert [b.name for b in read_benchmarks(folders)] == ["CIFAR-10", "large", "CIFAR_ish"]
    Path("CIFAR_ish").rename("CIFAR-10")
    table = cli("reproduce", "table1", "--data", "CIFAR-10", *ONE_CELL).out
    assert "(74.05)" not in table
    assert "published" not in table
    refused("reproduce", "table1", "--data", "a", "--data", "CIFAR-10", *CPU, says=["both called"])


OWN = """
from dataclasses import dataclass

from partiallabel.methods import CC
from weights import WEIGHT

@dataclass
class Scaled(CC):
    sign: int = 1

    def step(self, network, batch):
        return WEIGHT * self.sign * super().step(network, batch)
"""


def test_a_method_carries_its_settings_and_runs_again_when_its_code_changes():
    features, truth, _ = blobs()
    savemat("toy.mat", {"data": features, "target": np.eye(3)[truth].T})
    put("scaled.py", OWN)
    put("weights.py", "WEIGHT = 1\n")
    flags = ["--data", "toy.mat", "--only", "q=0.1", "--epochs", 4, "--seeds", 1, "--out", "out"]
    rows = ["cc", "scaled:Scaled", "scaled:Scaled(sign=-1, hidden=8)"]

    def run():
        said = cli("reproduce", "table1", *flags, "--methods", ",".join(rows))
        table = read_rows("out/table1-pretrained.csv")
        assert [row["method"] for row in table] == rows
        return said, [float(row["accuracy"]) for row in table]

    said, (plain, own, flipped) = run()
    assert plain == own > flipped + 0.5
    assert "too short to compare methods: it has under half of the budget's 100" in said.out
    assert "0 cells to run" in run()[0].err
    put("weights.py", "WEIGHT = -1\n")
    del sys.modules["weights"], sys.modules["scaled"]
    said, (plain, own, flipped) = run()
    assert "2 finished cells run again" in said.err
    assert min(plain, flipped) > own + 0.5
    for text, advice in (("cc(hidden", "--methods"), ("cc(8)", "KEY=VALUE"), ("cc(x=1)", "'x'")):
        refused("reproduce", "table1", *flags, "--methods", text, says=[advice])


def test_a_cell_depends_on_the_defaults_and_on_no_other_method(monkeypatch):
    def digests():
        return [code_digest(Request(method=name)) for name in ("cc", "pico", "alim", "auto")]

    before, read = digests(), Path.read_bytes
    for name, changed in (("momentum.py", [0, 1, 1, 1]), ("defaults.py", [1, 1, 1, 1])):
        monkeypatch.setattr(Path, "read_bytes", lambda p, n=name: read(p) + b"1" * (p.name == n))
        assert [old != new for old, new in zip(before, digests(), strict=True)] == changed


def test_nested_photos_with_a_taxonomy_are_fine_tuned(tiny_backbone):
    for split in ("train", "test"):
        image_folder(f"wood/{split}/trees", each=4)
    flags = ["--data", "wood", "--budget", "fine-tune", "--encoder", tiny_backbone, "--seeds", 1]
    flags += ["--methods", "pico", "--set", "image_size=28", "--epochs", 1, "--out", "out"]
    refused("reproduce", "fine-grained", *flags, says=["--taxonomy"])
    groups = put("groups.csv", "parent,child\nlight,ash\nlight,elm\ndark,oak\n")
    table = cli("reproduce", "fine-grained", *flags, "--taxonomy", groups).out
    assert "| wood within-group q=0.5 | wood look-alike q=0.4 | wood mostly-coarse |" in table
    assert "not run" not in table
    assert "the budget's 20 epochs" in table


def test_mostly_coarse_and_noisy_sets():
    truth = as_labels(np.array([*"abcdef"])[true := np.arange(6000) % 6])[0]
    groups = Taxonomy([("x", "a"), ("x", "b"), ("x", "c"), ("y", "d"), ("y", "e"), ("", "f")])

    def sets(column):
        return candidate_sets(column, truth, groups, None, 0).candidates.toarray()

    coarse, group = sets(fine_grained_columns("", 6)[2]), np.array([0, 0, 0, 1, 1, 2])
    exact = (coarse == np.eye(6)[true]).all(axis=1)
    assert (coarse == (group[true, None] == group))[~exact].all()
    assert exact[true < 5].mean() == pytest.approx(0.1, abs=0.015)

    clean, noisy = sets(Column("", 0.5)), sets(Column("", 0.5, noise=0.2))
    missed = ~noisy[np.arange(6000), true]
    assert (noisy.sum(axis=1) == clean.sum(axis=1)).all()
    assert ((noisy != clean).sum(axis=1) == 2 * missed).all()
    assert missed[~clean.all(axis=1)].mean() == pytest.approx(0.2, abs=0.015)


def test_a_folder_of_classes_is_split_and_written_as_latex():
    image_folder("my_trees & co", each=5)
    table = cli("reproduce", "table1", "--data", "my_trees & co", *ONE_CELL).out
    assert "my_trees & co: 12 training and 3 test images" in table
    accuracy = 100 * float(read_rows("out/table1-cpu.csv")[0]["accuracy"])
    latex = Path("out/table1-cpu.tex").read_text()
    assert r"Method & my\_trees \& co q=0.5 \\" in latex
    assert rf"CC & \textbf{{{accuracy:.2f}}} \\" in latex
    assert r"\label{tab:table1-cpu}" in latex
    assert r"accuracy in \% after" in latex


def test_long_tailed_and_instance_dependent_sets_of_a_mat_file():
    features, truth, _ = blobs(300)
    savemat("toy.mat", {"data": features, "target": np.eye(3)[truth].T})
    flags = [
        "--data",
        "toy.mat",
        "--methods",
        "cc,knn",
        "--epochs",
        5,
        "--seeds",
        1,
        "--out",
        "out",
    ]
    table = cli("reproduce", "long-tailed", "--only", "imbalance=10", *flags).out
    assert "toy q=0.5 imbalance=10, few-shot" in table
    for row in read_rows("out/long-tailed-pretrained.csv"):
        shots = [float(row[group]) for group in ("many", "medium", "few")]
        assert np.mean(shots) == pytest.approx(float(row["accuracy"]))
    assert "toy q=0.4 instance-dependent" in cli("reproduce", "instance-dependent", *flags).out
    refused("reproduce", "long-tailed", *flags, says=["smaller ratio"])
    refused("reproduce", "table1", *flags, "--budget", "cpu", says=["not images"])


def test_shots_are_thirds_of_the_classes_by_size():
    train, test = as_labels(np.repeat(range(10), range(1, 11)))[0], as_labels(np.arange(10))[0]
    right = np.isin(np.arange(10), [9, 8, 7, 6, 0])
    assert accuracy_by_shots(right, train, test) == {"many": 1, "medium": 1 / 4, "few": 1 / 3}


def test_significance_pairs_the_seeds():
    best = np.array([0.5, 0.7, 0.9])
    gaps = {"best": 0, "tied": 0, "steady": [0.01, 0.0102, 0.0104], "erratic": [0.3, -0.1, 0.1]}
    gaps["borderline"] = [0.07, 0.1, 0.13]  # p = 0.029, which passes only as the sole test.
    scores = {row: dict(enumerate(best - gap)) for row, gap in gaps.items()}
    assert behind_the_best(scores | {"once": {0: 0.0}}) == {"steady"}
    assert behind_the_best({row: scores[row] for row in ("best", "borderline")}) == {"borderline"}


def test_equal_gaps_need_six_seeds():
    def behind(seeds):
        best = np.arange(seeds) / 10 + 0.3
        return behind_the_best({"a": dict(enumerate(best)), "b": dict(enumerate(best - 0.01))})

    assert [behind(seeds) for seeds in (2, 5, 6)] == [set(), set(), {"b"}]


def test_equal_methods_rarely_get_a_dagger():
    columns = np.random.default_rng(0).binomial(2000, 0.7, (400, 6, 5)) / 2000
    marked = [
        bool(behind_the_best({str(row): dict(enumerate(own)) for row, own in enumerate(column)}))
        for column in columns
    ]
    assert np.mean(marked) <= 0.06


def test_parts_are_small_lossless_and_all_needed(monkeypatch):
    monkeypatch.setattr("partiallabel.experiments.datasets._PER_SHEET", 50)
    (source,) = read_benchmarks([archive(100, 120)[0]])
    paths = write_parts(source, Path("parts"), 350_000)
    assert len(paths) == 3
    assert max(path.stat().st_size for path in paths) < 350_000
    (found,) = read_benchmarks([Path("parts")])
    assert (found.name, found.in_paper) == ("CIFAR-100", True)
    assert list(found.taxonomy.edges) == list(source.taxonomy.edges)
    for ours, theirs in ((found.train, source.train), (found.test, source.test)):
        np.testing.assert_array_equal(
            ours.examples.images[0].items, theirs.examples.images[0].items
        )
        assert ours.labels.sets() == theirs.labels.sets()
    paths[2].unlink()
    refused("reproduce", "table1", "--data", "parts", *CPU, says=["lacks a part"])
    paths[1].write_bytes(paths[1].read_bytes()[:9000])
    with pytest.raises(InputError, match=r"part2\.zip cannot be read"):
        read_benchmarks([Path("parts")])


def test_a_paper_cell_that_is_cut_off_has_a_result_and_resumes(monkeypatch):
    monkeypatch.setattr("partiallabel.experiments.cells.CURVE_EPOCHS", 2)
    write_parts(read_benchmarks([archive(10, 20)[0]])[0], Path("parts"), 10**6)
    cell = ["reproduce", "claim", "--data", "parts", "--budget", "paper", "--methods", "pico"]
    cell += ["--encoder", "small-cnn", "--epochs", 5, "--seeds", 1, "--out"]
    monkeypatch.setattr("partiallabel.experiments.reproduce.estimate_seconds", lambda *_: 0.0)
    stop_after(monkeypatch, 3, *cell, "cut")
    assert "after epoch 2." in Path("cut/claim-paper.md").read_text(encoding="utf-8")
    cli(*cell, "cut")
    assert [row["epoch"] for row in read_rows("cut/claim-paper-curves.csv")] == ["2", "4"]
    monkeypatch.setattr(
        "partiallabel.experiments.cells.CURVE_EPOCHS", 99
    )  # Measuring must change nothing.
    cli(*cell, "whole")
    cut, whole = (
        json.loads(next(Path(out).glob("cells/*.json")).read_text()) for out in ("cut", "whole")
    )
    assert [row["loss"] for row in cut["history"]] == [row["loss"] for row in whole["history"]]
    assert cut["accuracy"] == whole["accuracy"]


def test_cpu_full_takes_every_image_and_the_rows_of_the_claim(monkeypatch):
    monkeypatch.setattr("partiallabel.experiments.recipes.CPU_IMAGES", 10)
    monkeypatch.setattr("partiallabel.experiments.recipes.CPU_FULL_EPOCHS", 2)
    monkeypatch.setattr("partiallabel.experiments.reproduce.estimate_seconds", lambda *_: 0.0)
    flags = ["--budget", "cpu-full", "--seeds", 1, "--out", "out"]
    table = cli("reproduce", "claim", "--data", archive(10, 20)[0], *flags).out
    assert "20 training" in table
    assert "Epochs: 2." in table
    assert "too short" not in table
    assert "not run" not in table
    assert "only part of the data" in table
    assert len(read_rows("out/claim-cpu-full.csv")) == 8

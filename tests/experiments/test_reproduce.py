import tarfile
from pathlib import Path

import numpy as np
from helpers import blobs, cli, image_folder, put, read_rows, refused, snapshot
from scipy.io import savemat

from partiallabel.experiments.datasets import image_benchmarks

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
        (found,) = image_benchmarks([source], None)
        assert (found.name, found.train.labels.sets()[7]) == ("CIFAR-100", ["c07"])
        assert found.train.examples.items[7, 1, 2, 1] == records[7, 2 + 1024 + 32 + 2]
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
    assert "4 cells to run" in cli("reproduce", "noisy", "--data", path, *CPU, "--estimate").err


def test_the_pretrained_budget_chooses_on_held_out_sets(tiny_backbone):
    for split in ("train", "test"):
        image_folder(f"trees/{split}", each=10)
    flags = ["--encoder", tiny_backbone, "--methods", "cc,proden", "--only", "q=0.1", "--seeds", 2]
    table = cli("reproduce", "table1", "--data", "trees", "--out", "out", *flags).out
    assert "chosen on held-out sets" in table
    assert len(read_rows("out/table1-pretrained.csv")) == 4


def test_the_cub_recipe_fine_tunes_an_imagenet_resnet(hub):
    hub("timm/resnet18.a1_in1k")
    files = sorted(image_folder("cub/images", each=2).rglob("*.png"))
    put(
        "cub/images.txt", "".join(f"{n} {f.parent.name}/{f.name}\n" for n, f in enumerate(files, 1))
    )
    put("cub/train_test_split.txt", "".join(f"{n} {n % 2}\n" for n in range(1, 7)))
    flags = ["--budget", "paper", "--methods", "pico", "--set", "image_size=32"]
    table = cli("reproduce", "fine-grained", "--data", "cub", *CPU, *flags).out
    assert "CUB-200: 3 training and 3 test images" in table
    assert '"queue_size": 4096' in next(Path("out/cells").glob("*.json")).read_text()


def test_real_world_with_a_users_own_method():
    features, truth, sets = blobs()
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
        *CPU,
        "--epochs",
        8,
    )
    mine, built_in = (float(row["accuracy"]) for row in read_rows("out/real-world.csv"))
    assert mine == built_in > 0.8
    refused("reproduce", "table9", "--data", ".", "--out", "out", says=["table1"])

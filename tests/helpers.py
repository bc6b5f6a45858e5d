"""Small data and ways to run the command, for all tests."""

import contextlib
import csv
import io
import json
import signal
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pytest
from PIL import Image

ROOT = Path(__file__).parent.parent
SHARED = ROOT.parent / "shared"
COMMAND = [sys.executable, "-m", "partiallabel"]
NAMES = ["ash", "elm", "oak"]
QUICK = ["--method", "proden", "--epochs", "3", "--set", "folds=2"]

needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="../shared is not here")


def cli(*arguments, status=0, together=False):
    """Run the real entry point in this process, which saves importing torch each time.

    With `together`, stdout and stderr are one stream, as on a terminal.
    """
    from partiallabel.cli import main

    out, err, handler = io.StringIO(), io.StringIO(), signal.getsignal(signal.SIGTERM)
    if together:
        err = out
    with (
        mock.patch.object(sys, "argv", ["partiallabel", *map(str, arguments)]),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ending,
    ):
        main()
    signal.signal(signal.SIGTERM, handler)
    assert status in (None, ending.value.code), err.getvalue()
    return SimpleNamespace(out=out.getvalue(), err=err.getvalue())


def stop_after(monkeypatch, steps, *arguments):
    """Run the command, and press Ctrl-C during its nth step."""
    from partiallabel.training.epochs import Loop

    real, taken = Loop.step, []

    def step(self):
        real(self)
        taken.append(self.position.step)
        if len(taken) == steps:
            signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch:
        patch.setattr(Loop, "step", step)
        cli(*arguments, status=130)


def refused(*arguments, says):
    message = cli(*arguments, status=2).err
    for words in says:
        assert words in message


def inspect(*arguments):
    return json.loads(cli("inspect", *arguments, "--json").out)


def read_rows(path):
    with Path(path).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def write_rows(path, rows):
    with Path(path).open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows(rows)
    return path


def put(name, content):
    path = Path(name)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def record(run):
    return json.loads((Path(run) / "run.json").read_text())


def blobs(rows=90, classes=3, q=0.4, spread=0.5, seed=0):
    """Features, true classes, and a boolean matrix of candidates."""
    random = np.random.default_rng(seed)
    truth = np.arange(rows) % classes
    centres = np.random.default_rng(1).normal(size=(classes, 6))
    sets = random.random((rows, classes)) < q
    sets[np.arange(rows), truth] = True
    return centres[truth] + spread * random.normal(size=(rows, 6)), truth, sets


def table(path="data.csv", rows=90):
    """Write a CSV file with ids, features, candidates and a truth column. Returns the truth."""
    features, truth, sets = blobs(rows)
    body = [
        [f"r{i}", *features[i].round(4), "|".join(np.array(NAMES)[sets[i]]), NAMES[truth[i]]]
        for i in range(rows)
    ]
    write_rows(path, [["id", *"abcdef", "candidates", "truth"], *body])
    return np.array(NAMES)[truth]


def picture(index, random, side=32):
    """Noise, with one colour channel per class lit."""
    pixels = random.integers(0, 90, (side, side, 3), dtype=np.uint8)
    pixels[..., index] += 150
    return Image.fromarray(pixels)


def image_folder(folder, each=8):
    random = np.random.default_rng(0)
    for index, name in enumerate(NAMES):
        (Path(folder) / name).mkdir(parents=True)
        for number in range(each):
            picture(index, random).save(Path(folder) / name / f"{name}{number}.png")
    return Path(folder)


def snapshot(folder):
    files = (p for p in Path(folder).rglob("*") if p.is_file() and p.name != ".lock")
    return {path: path.read_bytes() for path in files}


def simulated_votes(rows, sizes, annotators, each=None, seed=0):
    """A long frame of votes, and the true classes, which have these relative `sizes`.

    An annotator is an accuracy, ("always", class), or ("copies", accuracy, fidelity), which follows
    the one source of that accuracy. `each` of them vote on a row, by default all.
    """
    import pandas as pd

    random, classes = np.random.default_rng(seed), len(sizes)
    truth = random.choice(classes, rows, p=np.divide(sizes, sum(sizes)))

    def noisy(labels, accuracy):
        wrong = (labels + random.integers(1, classes, rows)) % classes
        return np.where(random.random(rows) < accuracy, labels, wrong)

    sources, columns = {}, []
    for annotator in annotators:
        match annotator:
            case ("always", label):
                columns.append(np.full(rows, label))
            case ("copies", accuracy, fidelity):
                columns.append(
                    noisy(sources.setdefault(accuracy, noisy(truth, accuracy)), fidelity)
                )
            case accuracy:
                columns.append(noisy(truth, accuracy))
    who = random.random((rows, len(columns))).argsort(axis=1)[:, :each]
    task, worker = np.arange(rows).repeat(who.shape[1]), who.ravel()
    votes = {
        "task": task,
        "worker": [f"w{w}" for w in worker],
        "label": np.array(columns)[worker, task],
    }
    return pd.DataFrame(votes), truth


def majority_accuracy(votes, truth):
    """Ties are shared."""
    counts = np.zeros((len(truth), max(truth.max(), votes.label.max()) + 1))
    np.add.at(counts, (votes.task, votes.label), 1)
    top = counts == counts.max(axis=1, keepdims=True)
    return (top[np.arange(len(truth)), truth] / top.sum(axis=1)).mean()


TINY_SIZES = {
    "hidden_size": 8,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "intermediate_size": 8,
}


def tiny_bert(folder, more_words=(), **settings):
    """A text model with random weights and a few words, so that no download is needed."""
    import torch
    import transformers

    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "query", ":", "cat", "dog", *more_words]
    torch.manual_seed(0)
    config = transformers.BertConfig(vocab_size=len(words), **TINY_SIZES, **settings)
    transformers.BertModel(config).save_pretrained(folder)
    Path(folder, "vocab.txt").write_text("\n".join(words))
    return folder

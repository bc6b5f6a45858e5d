"""The time of whole `fit` commands, on an idle machine. Linux only.

    git archive 2f14f66 src | tar -x -C RELEASE
    python benchmarks/quick.py --release RELEASE/src --out results music lost bird-song pico
    python benchmarks/quick.py --out results growth text

A fit takes turns with that of any --release, and on music with a script that runs CROWDLAB. Each
figure is the median of its turns. Run one fit first, so that PyTorch is in the disk's cache.
"""

import argparse
import compileall
import os
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from common import COMMAND, DATA, parser_for, report, timed
from PIL import Image

import partiallabel

_WORDS = "red blue green small large old new round flat soft and the with is a very not quite"
MUSIC = DATA / "music/features.csv", DATA / "music/votes.csv"
# The arguments of each fit, and its number of turns. Short commands vary the most.
FITS = {
    "music": ([MUSIC[0], "--labels", MUSIC[1]], 3),
    "lost": ([DATA / "lost.mat"], 1),
    "bird-song": ([DATA / "bird-song.mat"], 2),
    "pico": ([DATA / "bird-song.mat", "--method", "pico"], 1),
}
CROWDLAB = """
import sys, pandas
from cleanlab import multiannotator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict
from sklearn.preprocessing import scale

features, votes = pandas.read_csv(sys.argv[1], index_col=0), pandas.read_csv(sys.argv[2])
votes["label"] = pandas.factorize(votes.label)[0]
wide = votes.pivot_table("label", "task", "worker", aggfunc="first").loc[features.index]
voted = multiannotator.get_majority_vote_label(wide)
beliefs = cross_val_predict(LogisticRegression(), scale(features), voted, method="predict_proba")
quality = multiannotator.get_label_quality_multiannotator(wide, beliefs)
quality["label_quality"].to_csv(sys.argv[3])
"""


def fit(name: str, folder: Path, options: argparse.Namespace) -> list[dict]:
    arguments, turns = FITS[name]
    command, seconds = [*COMMAND, "fit", *arguments, "--out"], []
    for turn in range(options.turns or turns):
        seconds.append({"now": timed(*command, folder / str(turn))[0]})
        if options.release:
            old = os.environ | {"PYTHONPATH": str(options.release)}
            seconds[-1]["release"] = timed(*command, folder / f"old-{turn}", environment=old)[0]
        if name == "music":
            seconds[-1]["CROWDLAB"] = timed(sys.executable, "-c", CROWDLAB, *MUSIC, folder / "q")[0]
    medians = pd.DataFrame(seconds).median()
    return [
        {"fit": name, "command": what, "s": median, "s ÷ now": median / medians["now"]}
        for what, median in medians.items()
    ]


def every_type(folder: Path, rows: int) -> Path:
    """Write a table with a column of every type, each with a hint of the class."""
    random, words = np.random.default_rng(0), np.array(_WORDS.split())
    truth = random.integers(10, size=rows)

    def hint() -> np.ndarray:
        return np.where(random.random(rows) < 0.5, truth, random.integers(10, size=rows))

    (folder / "images").mkdir(parents=True)
    for row, shade in enumerate(hint()):
        pixels = random.integers(100, size=(16, 16, 3)) + 15 * shade
        Image.fromarray(pixels.astype(np.uint8)).save(folder / "images" / f"{row}.png")
    table = pd.DataFrame(random.normal(size=(10, 20))[hint()] + random.normal(size=(rows, 20)))
    sets = np.column_stack([truth, random.integers(10, size=(rows, 2))])
    table.add_prefix("number").assign(
        shop=[f"shop{index}" for index in 30 * hint() + random.integers(30, size=rows)],
        day=np.datetime64("2020-01-01") + 30 * hint() + random.integers(30, size=rows),
        note=[" ".join([words[index], *random.choice(words, 6)]) for index in hint()],
        image=[f"images/{row}.png" for row in range(rows)],
        candidates=["|".join(map(str, names)) for names in sets],
    ).to_csv(folder / "data.csv", index=False)
    return folder / "data.csv"


def growth(folder: Path, options: argparse.Namespace) -> list[dict]:
    """Time two sizes with an empty cache. Images get 28 pixels, so as not to hide the rest."""
    rows = []
    for size in (5000, 50_000):
        work = folder / str(size)
        fit = ["fit", every_type(work, size), "--set", "image_size=28", "--out", work / "run"]
        cache = os.environ | {"PARTIALLABEL_CACHE": str(work / "cache")}
        seconds, peak = timed(*COMMAND, *fit, environment=cache)
        rows.append({"rows": size, "s": seconds, "GB": peak})
    return rows


def text(folder: Path, options: argparse.Namespace) -> list[dict]:
    """Time each loaded model on all of `sp`, and score a linear probe on the true labels."""
    import time

    import torch
    from sentence_transformers import SentenceTransformer
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import RepeatedKFold, cross_val_score
    from sklearn.preprocessing import normalize

    from partiallabel.encoders.backbones import ENGLISH_BACKBONE, text_backbone
    from partiallabel.encoders.extraction import Extractor

    texts = pd.read_csv(DATA / "crowd/sp/texts.csv", index_col=0).iloc[:, 0]
    truth = pd.read_csv(DATA / "crowd/sp/truth.csv", index_col=0).iloc[:, 0][texts.index]
    os.environ["PARTIALLABEL_CACHE"] = str(folder)
    ours = text_backbone(ENGLISH_BACKBONE, texts.str.len().sum(), torch.device("cpu"))
    rivals = {
        "sentence-transformers": SentenceTransformer(ENGLISH_BACKBONE).encode,
        "partiallabel": lambda items: Extractor("cpu").texts(ours, np.array(items, object)),
    }
    rows, folds = [], RepeatedKFold(n_repeats=5, random_state=0)
    for name, embed in rivals.items():
        embed(texts.tolist()[:32])
        began = time.perf_counter()
        features = normalize(embed(texts.tolist()))
        rate = len(texts) / (time.perf_counter() - began)
        accuracy = cross_val_score(LogisticRegression(), features, truth, cv=folds).mean()
        rows.append({"what": name, "texts/s": rate, "accuracy %": 100 * accuracy})
    return rows


def main() -> None:
    cases = {name: partial(fit, name) for name in FITS} | {"growth": growth, "text": text}
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="+", choices=list(cases))
    parser.add_argument("--release", type=Path, help="the folder src of an earlier release")
    parser.add_argument("--turns", type=int, help="by default 1 to 3, by the length of the fit")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    for source in filter(None, (Path(partiallabel.__file__).parent, options.release)):
        compileall.compile_dir(source, quiet=1)  # As pip does when it installs a package.
    for name in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            report(cases[name](Path(folder), options), options.out / f"quick-{name}.json")


if __name__ == "__main__":
    main()

"""The default fit's speed beside an earlier release's, on an idle machine. Linux only.

git archive 2f14f66 src | tar -x -C RELEASE
python benchmarks/quick.py --release RELEASE/src --out results [fit crowdlab growth text]
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from common import COMMAND, DATA, parser_for, report, timed
from PIL import Image

_WORDS = "red blue green small large old new round flat soft and the with is a very not quite"
FITS = {
    "music": ["fit", DATA / "music/features.csv", "--labels", DATA / "music/votes.csv"],
    "lost": ["fit", DATA / "lost.mat"],
    "bird-song": ["fit", DATA / "bird-song.mat"],
    "bird-song, pico": ["fit", DATA / "bird-song.mat", "--method", "pico"],
    "resolve": ["resolve", DATA / "crowd/product/votes.csv"],
    "demo": ["demo"],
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


def fit(folder: Path, release: Path) -> list[dict]:
    rows, old = [], os.environ | {"PYTHONPATH": str(release)}
    # A first run of each release compiles it and brings it into the disk's cache.
    for index, variables in enumerate((old, None)):
        timed(
            *COMMAND,
            *FITS["music"],
            "--epochs",
            1,
            "--out",
            folder / str(index),
            environment=variables,
        )
    for name, arguments in FITS.items():
        first, _ = timed(*COMMAND, *arguments, "--out", folder / f"{name}-old", environment=old)
        now, _ = timed(*COMMAND, *arguments, "--out", folder / name)
        rows.append({"what": name, "release s": first, "now s": now, "ratio": first / now})
    return rows


def crowdlab(folder: Path, release: Path) -> list[dict]:
    """Time the music votes, beside a script with one logistic regression and CROWDLAB."""
    rows, files = [], [DATA / "music/features.csv", DATA / "music/votes.csv", folder / "out.csv"]
    for turn in range(3):
        theirs, _ = timed(sys.executable, "-c", CROWDLAB, *files)
        ours, _ = timed(*COMMAND, *FITS["music"], "--out", folder / str(turn))
        rows.append({"CROWDLAB s": theirs, "fit s": ours, "ratio": ours / theirs})
    return rows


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


def growth(folder: Path, release: Path) -> list[dict]:
    """Time two sizes with an empty cache. Images get 28 pixels, so as not to hide the rest."""
    rows = []
    for size in (5000, 50_000):
        work = folder / str(size)
        fit = ["fit", every_type(work, size), "--set", "image_size=28", "--out", work / "run"]
        cache = os.environ | {"PARTIALLABEL_CACHE": str(work / "cache")}
        seconds, peak = timed(*COMMAND, *fit, environment=cache)
        rows.append({"rows": size, "s": seconds, "GB": peak})
    return rows


def text(folder: Path, release: Path) -> list[dict]:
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
    cases = {"fit": fit, "crowdlab": crowdlab, "growth": growth, "text": text}
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="*", default=list(cases))
    parser.add_argument("--release", type=Path, required=True)
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()
    for name in options.cases:
        with tempfile.TemporaryDirectory() as folder:
            report(cases[name](Path(folder), options.release), options.out / f"quick-{name}.json")


if __name__ == "__main__":
    main()

"""A default fit from the photos themselves, with the class names and with codes in their place.

    python benchmarks/photos.py coarse within-group --out results
    python benchmarks/photos.py superclasses --out results

SigLIP takes over half a second an image on a core without bfloat16. So `--tested` takes a random
sample of the test images. `--backbones` instead gives the true labels to each of the two default
backbones. A result is saved as it ends, and is not computed again.
"""

import json
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, parser_for, report

from partiallabel import PartialLabelClassifier
from partiallabel.encoders.backbones import PHOTO_BACKBONE, THUMBNAIL_BACKBONE

warnings.simplefilter("ignore")


def _column(name: str) -> pd.Series:
    return pd.read_csv(DATA / "grocery" / f"{name}.csv", index_col=0).iloc[:, 0]


def grocery(folder: Path, case: str) -> list[pd.DataFrame]:
    """Return the training and the test rows, with `path`, `truth`, and for training `sets`."""
    parts = {split: _column(f"{split}-truth").to_frame("truth") for split in ("train", "test")}
    train, test = (part.assign(path=folder / split / part.index) for split, part in parts.items())
    train["sets"] = _column(case).str.split("|").map(set)
    return [train.sample(1200, random_state=0) if case == "coarse" else train, test]


def superclasses(folder: Path) -> list[pd.DataFrame]:
    edges = pd.read_csv(DATA / "cifar100-taxonomy.csv").set_axis(["parent", "child"], axis=1)
    groups = edges.set_index("child").parent.map(edges.groupby("parent").child.agg(set))
    paths = (sorted(folder.glob(f"{split}/*/*.png")) for split in ("train", "test"))
    train, test = (pd.DataFrame({"path": p, "truth": [x.parent.name for x in p]}) for p in paths)
    return [train.assign(sets=train.truth.map(groups)).sample(5000, random_state=0), test]


def coded(train: pd.DataFrame, test: pd.DataFrame) -> list[pd.DataFrame]:
    codes = {name: f"c{index}" for index, name in enumerate(sorted(set().union(*train.sets)))}
    train = train.assign(sets=[{codes[name] for name in names} for names in train.sets])
    return [part.assign(truth=part.truth.map(codes)) for part in (train, test)]


def measure(train: pd.DataFrame, test: pd.DataFrame, encoder: str) -> dict[str, float]:
    model = PartialLabelClassifier(encoder=encoder, random_state=0)
    model.fit([*map(str, train.path)], train.sets.tolist())
    return {
        "tested": len(test),
        "test": 100 * np.mean(model.predict([*map(str, test.path)]) == test.truth),
        "resolved": 100 * np.mean(model.labels_ == train.truth),
        "confidence": 100 * float(model.label_distributions_.max(axis=1).mean()),
    }


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="+")
    for name, folder in (("--grocery", "grocery/photos"), ("--cifar", "cifar100")):
        parser.add_argument(name, type=Path, default=DATA / folder, help=f"In place of {folder}.")
    parser.add_argument("--tested", type=int)
    parser.add_argument("--backbones", action="store_true")
    parser.add_argument("--out", type=Path, required=True)
    options, rows = parser.parse_args(), []
    options.out.mkdir(parents=True, exist_ok=True)
    for case in options.cases:
        on_cifar = case == "superclasses"
        train, test = superclasses(options.cifar) if on_cifar else grocery(options.grocery, case)
        test = test.sample(frac=1, random_state=0)[: options.tested]
        # Without names, thumbnails would get another backbone.
        ways = {"names": (train, test, "auto"), "codes": (*coded(train, test), PHOTO_BACKBONE)}
        if options.backbones:
            exact = train.assign(sets=[{name} for name in train.truth])
            backbones = {"siglip": PHOTO_BACKBONE, "dinov2": THUMBNAIL_BACKBONE}
            ways = {way: (exact, test, name) for way, name in backbones.items()}
        for way, arguments in ways.items():
            if not (path := options.out / f"photos-{case}-{len(test)}-{way}.json").exists():
                path.write_text(json.dumps(measure(*arguments)))
            rows.append({"case": case, "way": way} | json.loads(path.read_text()))
            report(rows, options.out / "photos.json")


if __name__ == "__main__":
    main()

"""What `export --int8` saves in size, and costs in agreement and accuracy on new rows.

python benchmarks/int8_export.py --work FOLDER [--grocery GroceryStoreDataset/dataset]

Each case is fitted in single precision on true labels, so that only the export has 8 bits.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, command, parser_for, report

from partiallabel.encoders.backbones import PHOTO_BACKBONE, THUMBNAIL_BACKBONE
from partiallabel.export.int8 import agreement, exported_probabilities
from partiallabel.runs.reading import read_like
from partiallabel.runs.run import RunFolder

BACKBONES = {"dinov2": THUMBNAIL_BACKBONE, "siglip": PHOTO_BACKBONE}


def questions(rows: int) -> list[pd.DataFrame]:
    folder = DATA / "rules" / "wrench-trec"
    frame = pd.read_csv(folder / "texts.csv").merge(pd.read_csv(folder / "truth.csv"))
    frame = frame.drop_duplicates("text").sample(2 * rows, random_state=0)
    return [frame[:rows], frame[rows:]]


def photos(folder: Path, rows: int) -> list[pd.DataFrame]:
    frames = []
    for split in ("train", "test"):
        frame = pd.read_csv(DATA / "grocery" / f"{split}-truth.csv").sample(rows, random_state=0)
        frames.append(frame.assign(photo=[folder.resolve() / split / path for path in frame.id]))
    return frames


def measure(name: str, train: pd.DataFrame, test: pd.DataFrame, work: Path, *flags: str) -> dict:
    data, new, folder = work / f"{name}-train.csv", work / f"{name}-test.csv", work / name
    train.to_csv(data, index=False)
    test.drop(columns="label").to_csv(new, index=False)
    flags = (*flags, "--method", "kernel", "--set", "precision=float32")
    command("fit", data, *flags, "--resume", "--out", folder)
    whole, small = work / f"{name}-float32.onnx", work / f"{name}-int8.onnx"
    command("export", folder, "--to", "onnx", "--force", "--out", whole)
    print(command("export", folder, "--to", "onnx", "--force", "--int8", "--out", small)[0])
    description = json.loads(small.with_suffix(".json").read_text())
    model, table = (run := RunFolder(folder)).model(), read_like(run.record, new).examples
    expected = model.probabilities(model.inputs(table))
    exported = exported_probabilities(model, small.read_bytes(), description, table)
    before, after = (
        100.0 * (np.array(model.classes)[model.chosen(probabilities)] == test.label.to_numpy())
        for probabilities in (expected, exported)
    )
    return {
        "case": name,
        "MB": whole.stat().st_size / 1e6,
        "int8 MB": small.stat().st_size / 1e6,
        "same label in training": description["agreement"]["same_label"],
        **agreement(model, exported, expected),
        "accuracy": before.mean(),
        "int8 accuracy": after.mean(),
        "standard error of the change": (after - before).std() / len(test) ** 0.5,
    }


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--work", type=Path, required=True, help="The folder of runs and results.")
    parser.add_argument(
        "--grocery", type=Path, default=DATA / "grocery/photos", help="In place of grocery/photos."
    )
    parser.add_argument("--rows", type=int, default=400, help="The rows to fit on, and to test on.")
    cases = ["questions", *BACKBONES]
    parser.add_argument("--cases", nargs="+", choices=cases, default=cases)
    arguments = parser.parse_args()
    work, rows = arguments.work, arguments.rows
    work.mkdir(parents=True, exist_ok=True)
    results = []
    for name in arguments.cases:
        if name == "questions":
            results.append(measure(name, *questions(rows), work))
        else:
            frames = photos(arguments.grocery, rows)
            results.append(measure(name, *frames, work, "--encoder", BACKBONES[name]))
    report(results, work / "int8-export.json")


if __name__ == "__main__":
    main()

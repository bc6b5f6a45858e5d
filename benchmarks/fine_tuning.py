"""`fit --fine-tune` beside the frozen fit, through the command.

    python benchmarks/fine_tuning.py look-alike true --grocery GROCERY/dataset --out results \\
        --encoder facebook/dinov2-small
    python benchmarks/fine_tuning.py look-alike --grocery GROCERY/dataset --method proden --out r
    python benchmarks/fine_tuning.py cifar10-small sp trec --out results

A case is a kind of grocery sets (look-alike, within-group, coarse, mostly-coarse, or true for the
true labels), or cifar10-small and sp with their votes, or cifar10s with people's sets, or trec with
simulated sets. `--trained` and `--tested` take seeded random samples of the grocery photos.
The calibration error is over 15 bins of the test
rows' confidence. CPU seconds are those of the fit, and leave out what the cache already held.
A killed fit resumes, though its seconds are lost, and a result is not computed again.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, command, parser_for, report

TEXTS = {"sp": DATA / "crowd" / "sp", "trec": DATA / "rules" / "wrench-trec"}
BINS, TEST_SHARE, WRONG_CANDIDATES = 15, 0.25, 0.3


def column(path: Path, name: str = "label") -> pd.Series:
    return pd.read_csv(path, index_col="id", dtype=str, keep_default_na=False)[name]


def sampled(photos: Path, split: str, size: int | None, out: Path) -> tuple[Path, pd.Series]:
    """Return a folder with `size` photos of a split, or with all of them, and their truth."""
    truth = column(DATA / "grocery" / f"{split}-truth.csv")
    if size is None:
        return photos / split, truth
    truth, folder = truth.sample(frac=1, random_state=0)[:size], out / f"grocery-{split}-{size}"
    for name in truth.index:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(photos / split / name, folder / name)
    return folder, truth


def grocery(case: str, photos: Path, trained: int | None, tested: int | None, out: Path) -> tuple:
    """Return the training data and its labels, the test data, and the truth of both."""
    train, truth = sampled(photos, "train", trained, out)
    test, test_truth = sampled(photos, "test", tested, out)
    given = DATA / "grocery" / f"{'train-truth' if case == 'true' else case}.csv"
    labels = out / f"{case}-{len(truth)}.csv"
    pd.read_csv(given, index_col="id").loc[truth.index].to_csv(labels)
    return train, labels, test, truth, test_truth


def cifar() -> tuple:
    folder = DATA / "cifar10-small"
    truths = (column(folder / f"{split}-truth.csv") for split in ("train", "test"))
    return folder / "train.npz", folder / "train-votes.csv", folder / "test.npz", *truths


def cifar10s(out: Path) -> tuple:
    """People's sets for 1,000 images. The test is 1,000 other images, from cifar10-small."""
    folder, other = DATA / "human-sets" / "cifar10s", DATA / "cifar10-small"
    with np.load(other / "train.npz") as images:
        np.savez(test := out / "cifar10s-test.npz", **{k: images[k][:1000] for k in ("x", "id")})
    truths = column(folder / "truth.csv"), column(other / "train-truth.csv")[np.load(test)["id"]]
    return folder / "features.npz", folder / "labels.csv", test, *truths


def texts(case: str, out: Path) -> tuple:
    """Keep a quarter of the texts for the test, without their labels."""
    truth, cells = column(TEXTS[case] / "truth.csv"), column(TEXTS[case] / "texts.csv", "text")
    truth = truth[truth.index.isin(cells.index)]
    test_truth = truth.sample(frac=TEST_SHARE, random_state=0)
    truth = truth.drop(test_truth.index)
    train, labels, test = (out / f"{case}-{part}.csv" for part in ("train", "labels", "test"))
    cells[truth.index].to_csv(train)
    cells[test_truth.index].to_csv(test)
    if case == "sp":
        votes = pd.read_csv(TEXTS[case] / "votes.csv")
        votes[votes.task.isin(truth.index)].to_csv(labels, index=False)
    else:
        classes = np.unique(truth)
        sets = np.random.default_rng(0).random((len(truth), len(classes))) < WRONG_CANDIDATES
        sets |= truth.to_numpy()[:, None] == classes
        candidates = ["|".join(classes[row]) for row in sets]
        pd.Series(candidates, truth.index, name="candidates").to_csv(labels)
    return train, labels, test, truth, test_truth


def scores(path: Path, truth: pd.Series) -> tuple[float, float, float]:
    """Return the accuracy, the mean confidence and the calibration error of a file, in percent."""
    right = (column(path)[truth.index] == truth).to_numpy()
    confidence = column(path, "confidence")[truth.index].to_numpy(float)
    gaps = np.bincount(np.minimum(confidence * BINS, BINS - 1).astype(int), confidence - right)
    return 100 * right.mean(), 100 * confidence.mean(), 100 * abs(gaps).sum() / len(right)


def measure(files: tuple, flags: list[str], run: Path) -> dict:
    train, labels, test, truth, test_truth = files
    before = os.times()
    command("fit", train, "--labels", labels, *flags, "--out", run, "--resume")
    seconds = sum(os.times()[2:4]) - sum(before[2:4])
    command("predict", run, test, "--out", predictions := run.with_suffix(".csv"), "--force")
    summary = json.loads((run / "run.json").read_text())["summary"]
    names = "test", "test confidence", "calibration error", "resolved", "resolved confidence"
    figures = *scores(predictions, test_truth), *scores(run / "labels.csv", truth)[:2]
    return dict(zip(names, figures, strict=True)) | {
        "tested": len(test_truth),
        "tuning kept": any("the model keeps it" in line for line in summary),
        "cpu seconds": seconds,
    }


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("cases", nargs="+")
    parser.add_argument("--grocery", type=Path, default=DATA / "grocery/photos")
    for name in ("--trained", "--tested"):
        parser.add_argument(name, type=int)
    for name in ("--encoder", "--method"):
        parser.add_argument(name, default="auto")
    parser.add_argument("--out", type=Path, required=True)
    options, rows = parser.parse_args(), []
    (out := options.out).mkdir(parents=True, exist_ok=True)
    flags = ["--encoder", options.encoder, "--method", options.method]
    for case in options.cases:
        if case in TEXTS:
            files = texts(case, out)
        elif case == "cifar10-small":
            files = cifar()
        elif case == "cifar10s":
            files = cifar10s(out)
        else:
            files = grocery(case, options.grocery, options.trained, options.tested, out)
        # On a GPU, `auto` would tune by itself.
        for way, more in (("frozen", ["--set", "tuning_epochs=0"]), ("tuned", ["--fine-tune"])):
            setting = f"{len(files[-2])}-{Path(options.encoder).stem}-{options.method}"
            run = out / f"{case}-{setting}-{way}"
            if not (path := out / f"{run.name}-{len(files[-1])}.json").exists():
                path.write_text(json.dumps(measure(files, [*flags, *more], run)))
            rows.append({"case": case, "way": way} | json.loads(path.read_text()))
            report(rows, out / "fine-tuning.json")


if __name__ == "__main__":
    main()

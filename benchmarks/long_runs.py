"""Does PiCO pull ahead in long training? Each method's lead over PRODEN, against the epochs.

    python benchmarks/long_runs.py --cifar CIFAR10 --out results [--epochs 50 200 800] [--plot-only]

It trains `small-cnn` on 5,000 images at q = 0.5, the shortest runs first. Stop it at any time: the
same command goes on from its checkpoints, and the plot holds whatever has finished. A change to the
training code starts the runs again, so give it a checkout that stays as it is.
"""

from pathlib import Path

import pandas as pd
from common import DATA, command, parser_for
from matplotlib.figure import Figure

from partiallabel.experiments.recipes import PROPER_NAMES, SUPERVISED

METHODS = [SUPERVISED, "pico", "proden", "cc", "crdpll"]


def accuracies(out: Path) -> pd.DataFrame:
    """Return the mean test accuracy in % of the finished runs, by epochs and method."""
    columns = {
        int(path.parent.name.removeprefix("epochs-")): pd.read_csv(path)
        .groupby("method")["accuracy"]
        .mean()
        for path in out.glob("epochs-*/claim-cpu.csv")
    }
    return 100 * pd.DataFrame(columns, METHODS, dtype=float).T.sort_index().rename_axis("epochs")


def plot(table: pd.DataFrame, path: Path) -> None:
    figure = Figure((9, 3.6), layout="constrained")
    accuracy, gap = figure.subplots(1, 2, sharex=True)
    for index, method in enumerate(METHODS):
        style = {"marker": "o", "color": f"C{index}", "label": PROPER_NAMES[method]}
        accuracy.plot(table[method].dropna(), **style)
        gap.plot((table[method] - table["proden"]).dropna(), **style)
    for axes, name in ((accuracy, "Test accuracy, %"), (gap, "Points ahead of PRODEN")):
        axes.set(xscale="log", xlabel="Epochs", ylabel=name)
        axes.set_xticks(table.index, map(str, table.index))
        axes.minorticks_off()
    figure.legend(*accuracy.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.savefig(path, dpi=100)


def report(out: Path) -> None:
    if (table := accuracies(out).dropna(how="all")).empty:
        print("No run has finished yet.")
        return
    table.to_csv(out / "long-runs.csv")
    plot(table, out / "long-runs.png")
    print(table.round(2).to_string(), flush=True)


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--cifar", type=Path, default=DATA / "cifar10")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--epochs", type=int, nargs="+", default=[50, 200, 800])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--plot-only", action="store_true")
    options = parser.parse_args()
    if options.plot_only:
        report(options.out)
        return
    for epochs in sorted(options.epochs):
        try:
            command(
                *("reproduce", "claim", "--data", options.cifar, "--budget", "cpu"),
                *("--methods", ",".join(METHODS), "--seeds", options.seeds, "--epochs", epochs),
                *("--out", options.out / f"epochs-{epochs}"),
            )
        finally:
            report(options.out)


if __name__ == "__main__":
    main()

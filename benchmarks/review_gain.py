"""How many wrong labels a review fixes, for each order of the rows."""

from pathlib import Path

import numpy as np


def fixed_curve(confidence: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Count the wrong labels seen after each row, least confident first, with ties shuffled."""
    order = np.lexsort((np.random.default_rng(0).random(len(right)), confidence))
    return np.cumsum(~right[order])


def draw_review(truth: np.ndarray, results: dict, path: Path) -> list[dict]:
    """Every ordering is applied to our labels, and CROWDLAB's also to its own."""
    from matplotlib.figure import Figure

    labels, confidence = results["auto, seed 0"][:2]
    right = labels == truth
    curves = {
        "partiallabel's queue": fixed_curve(confidence, right),
        "vote share": fixed_curve(results["Majority"][1], right),
        "random": np.arange(1, len(right) + 1) * (~right).mean(),
    }
    wrong = dict.fromkeys(curves, (~right).sum())
    if "CROWDLAB" in results:
        theirs, quality = results["CROWDLAB"][:2]
        curves["CROWDLAB's order"], wrong["CROWDLAB's order"] = (
            fixed_curve(quality, right),
            (~right).sum(),
        )
        name = "CROWDLAB, on its own labels"
        curves[name], wrong[name] = (
            fixed_curve(quality, theirs == truth),
            (theirs != truth).sum(),
        )
    figure = Figure((5.4, 3.6), layout="constrained")
    axes, count = figure.subplots(), len(right) * 2 // 5
    for name, curve in curves.items():
        axes.plot(
            100 * np.arange(1, count + 1) / len(right), wrong[name] - curve[:count], label=name
        )
    axes.set(xlabel="rows corrected (%)", ylabel="wrong labels left", title=path.stem, ylim=0)
    axes.legend(frameon=False, fontsize=8)
    figure.savefig(path, dpi=100)
    tenth = len(right) // 10 - 1
    return [
        {"order": n, "wrong": int(wrong[n]), "fixed by 10%": float(c[tenth])}
        for n, c in curves.items()
    ]

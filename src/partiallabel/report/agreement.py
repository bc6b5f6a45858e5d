"""The map of how well each two annotators agree, drawn from the content of `pairs.csv`."""

from typing import Any

import numpy as np
import pandas as pd

_MOST_ANNOTATORS = 20  # With more, a cell is too small to tap on a phone.
FEWEST_ROWS = 10  # A kappa from fewer shared rows is mostly noise.


def agreement_map(pairs: pd.DataFrame) -> list[dict[str, Any]]:
    """Return a `name` and `cells` for each of the annotators who share the most rows.

    A cell is a row of `pairs`, or None where there is no kappa to show. The annotator who agrees
    best comes first, and each next one is the most alike to the last, so that groups form blocks.
    """
    pairs = pairs[(pairs["rows"] >= FEWEST_ROWS) & pairs["kappa"].notna()]
    both = pd.concat([pairs, pairs.rename(columns={"annotator": "other", "other": "annotator"})])
    shared = both.groupby("annotator", observed=True)["rows"].sum()
    names = shared.sort_values(ascending=False, kind="stable").index[:_MOST_ANNOTATORS]
    both = both[both["annotator"].isin(names) & both["other"].isin(names)]
    if both.empty:
        return []
    cells = {(pair["annotator"], pair["other"]): pair for pair in both.to_dict("records")}
    means = both.groupby("annotator", observed=True)["kappa"].mean()
    left = list(means.sort_values(ascending=False, kind="stable").index)
    order = [left.pop(0)]
    while left:
        kappas = [cells.get((order[-1], name), {"kappa": -1})["kappa"] for name in left]
        order.append(left.pop(int(np.argmax(kappas))))
    return [{"name": a, "cells": [cells.get((a, b)) for b in order]} for a in order]

"""Simulated crowds whose annotators choose by perception, as in signal detection theory.

A row holds some evidence for every class: a signal for its true class, plus noise that all
annotators see. An annotator scales that evidence by their own acuity, adds their own leaning and
fresh noise, and answers with the class that comes out highest. None of the package's models of
votes assumes this process, so the simulation favours none of them.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import stats


@dataclass(frozen=True)
class Job:
    """A labelling job. Evidence is measured in standard deviations of an annotator's noise.

    Attributes
    ----------
    skew
        The class of rank r has a share in proportion to r ** -skew.
    overlap
        Roughly the mean number of votes on a row. Every row has at least one.
    pool
        The number of annotators, as a multiple of the overlap.
    signal
        How far the true class stands above the highest noise to be expected among the others.
    ambiguity
        The standard deviation of the noise that all annotators see, which makes them err together.
    diversity
        The standard deviation of the acuities, whose mean is 1. An acuity of 0 is pure guessing.
    leaning
        The standard deviation of an annotator's fixed preference for each class.
    """

    rows: int = 600
    classes: int = 4
    skew: float = 0.5
    overlap: float = 4.0
    pool: float = 6.0
    signal: float = 0.8
    ambiguity: float = 0.5
    diversity: float = 0.4
    leaning: float = 0.3

    def run(self, seed: int) -> tuple[pd.DataFrame, pd.Series]:
        """Return the votes as `task,worker,label`, and the true label of each task."""
        rng, people = np.random.default_rng(seed), round(self.overlap * self.pool)
        shares = stats.zipfian.pmf(np.arange(self.classes) + 1, self.skew, self.classes)
        is_true = rng.multinomial(1, shares / shares.sum(), self.rows)
        strongest_rival = stats.norm.ppf(1 - 1 / self.classes)
        evidence = rng.normal((self.signal + strongest_rival) * is_true, self.ambiguity)

        # Each row has a first annotator, and the others join it by how keen they are.
        keenness = rng.dirichlet(np.full(people, 2))
        answers = rng.multinomial(1, keenness, self.rows).astype(bool)
        joins = keenness * (self.overlap - 1)
        row, person = np.nonzero(answers | (rng.random(answers.shape) < joins))

        acuity = rng.normal(1, self.diversity, (people, 1)).clip(min=0)
        leanings = rng.normal(0, self.leaning, (people, self.classes))
        perceived = rng.normal(acuity[person] * evidence[row] + leanings[person])

        # Classes that were numbers would be read as a scale.
        names = np.array([f"class {index}" for index in range(self.classes)])
        votes = {"task": row, "worker": person, "label": names[perceived.argmax(axis=1)]}
        truth = pd.Series(names[is_true.argmax(axis=1)]).rename(str)
        return pd.DataFrame(votes).astype(str), truth


# The bounds of each field, and whether its values are spread on a logarithmic scale.
RANGES = {
    "rows": (25, 2500, True),
    "classes": (2, 25, True),
    "skew": (0.0, 2.5, False),
    "overlap": (1.5, 10.0, True),
    "pool": (1.5, 25.0, True),
    "signal": (0.0, 2.0, False),
    "ambiguity": (0.0, 1.0, False),
    "diversity": (0.0, 0.8, False),
    "leaning": (0.0, 0.8, False),
}

# Each of these takes the default job to one extreme.
EXTREMES = {
    "one class dominates": Job(classes=2, skew=4.5),
    "few rows a class": Job(classes=40),
    "barely above chance": Job(signal=-0.2),
    "annotators err together": Job(ambiguity=1.5),
    "nothing to learn of annotators": Job(diversity=0, leaning=0),
    "few answers by each annotator": Job(pool=150),
    "strong leanings": Job(leaning=1.5),
}


def varied_jobs(count: int) -> list[Job]:
    """Return jobs that cover `RANGES` evenly, by a Halton sequence."""
    points, fields = stats.qmc.Halton(len(RANGES), rng=0).random(count), {}
    for (name, (low, high, is_log)), column in zip(RANGES.items(), points.T, strict=True):
        values = low * (high / low) ** column if is_log else low + (high - low) * column
        fields[name] = values.astype(int) if isinstance(low, int) else values
    return [Job(**job) for job in pd.DataFrame(fields).to_dict("records")]

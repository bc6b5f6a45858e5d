"""Tags from votes, on the real sets in the folder `tags` and on simulated crowds.

real       micro-F1 and macro-F1, beside the majority and crowd-kit's Dawid-Skene for each tag
gold       what random gold rows add on the other rows, and how often their intervals hold
simulated  the same scores for crowds of known kinds
speed      `resolve --tags` on a million ticks

Macro-F1 is the mean over the tags that occur in the truth.
"""

import resource
import tempfile
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, command, parser_for, report
from scipy.special import expit, logit

from partiallabel import read_labels
from partiallabel.data.labels import Labels
from partiallabel.data.tallies import undecided
from partiallabel.inference.infer import infer
from partiallabel.inference.outcome import outcome_of
from partiallabel.inference.tags.decision import tag_cells
from partiallabel.inference.tags.metrics import f1_scores
from partiallabel.inference.tags.ticks import Ticks

Problem = tuple[str, Labels, np.ndarray, np.ndarray]  # With the rows that have a truth, and theirs.
CROWDS = {
    "plain": {},
    "a third are spammers": {"spammers": 0.35, "answers": 5},
    "each knows some tags": {"specialism": 2, "annotators": 8},
    "tags go together": {"together": 2},
    "shared mistakes": {"difficulty": 1.5},
    "two answers a row": {"answers": 2},
    "one answer a row": {"answers": 1},
    "few answers each": {"annotators": 400},
    "most tags are missed": {"hit": 0.3, "slip": 0.005, "answers": 7},
    "many false ticks": {"hit": 0.9, "slip": 0.15, "answers": 5},
    "40 rows": {"rows": 40, "annotators": 4},
    "40 tags": {"tags": 40, "slip": 0.005},
}


def crowd(
    seed: int = 0,
    rows: int = 600,
    tags: int = 8,
    annotators: int = 20,
    answers: int = 3,
    hit: float = 0.6,
    slip: float = 0.02,
    spammers: float = 0,
    specialism: float = 0,
    together: float = 0,
    difficulty: float = 0,
) -> tuple[pd.DataFrame, np.ndarray]:
    """Draw votes and their truth. The tags' frequencies fall from 35% to 2%."""
    draw = np.random.default_rng(seed)
    themes = together * (0.7 * draw.normal(size=(rows, 2)) @ draw.normal(size=(2, tags)) - 0.4)
    truth = draw.random((rows, tags)) < expit(logit(np.geomspace(0.35, 0.02, tags)) + themes)
    row = np.repeat(np.arange(rows), answers)
    offsets = np.cumsum(draw.integers(1, annotators // answers + 1, (rows, answers)), axis=1)
    who = ((draw.integers(annotators, size=(rows, 1)) + offsets) % annotators).ravel()
    hits, slips = (
        logit(rate) + draw.normal(0, 0.8, (annotators, 1)) + draw.normal(0, 0.5, tags)
        for rate in (hit, slip)
    )
    hits += specialism * draw.normal(size=hits.shape)
    hits[: int(spammers * annotators)] = slips[: int(spammers * annotators)] = logit(0.25)
    odds = (
        np.where(truth[row], hits[who], slips[who]) + draw.normal(0, difficulty, truth.shape)[row]
    )
    cells = tag_cells([f"t{tag:03}" for tag in range(tags)], draw.random(odds.shape) < expit(odds))
    return pd.DataFrame({"task": row, "worker": who, "label": cells}), truth


def real_sets() -> Iterator[Problem]:
    for folder in sorted((DATA / "tags").iterdir()):
        labels = read_labels(folder / "votes.csv", tags=True)
        true = pd.read_csv(folder / "truth.csv", dtype=str, keep_default_na=False).to_numpy()
        truth = np.array([np.isin(labels.classes, cell.split("|")) for cell in true[:, 1]])
        assert truth.sum() == sum(len(cell.split("|")) for cell in true[:, 1] if cell)
        yield folder.name, labels, pd.Index(labels.ids).get_indexer(true[:, 0]), truth


def simulated_sets() -> Iterator[Problem]:
    for seed, (name, settings) in enumerate(CROWDS.items(), 100):
        votes, truth = crowd(seed, **settings)
        labels = read_labels(votes, tags=True)
        columns = [int(tag[1:]) for tag in labels.classes]
        yield name, labels, np.arange(len(truth)), truth[:, columns]


def dawid_skene(labels: Labels, stored: Path) -> np.ndarray:
    """Return the tags that crowd-kit's model gives, when it is fitted to each tag by itself."""
    if not stored.exists():
        from crowdkit.aggregation import DawidSkene

        answers, chosen = labels.answers, np.zeros(labels.candidates.shape, bool)
        for tag, ticks in enumerate(answers.ticked.toarray().T.astype(int)):
            long = pd.DataFrame({"task": answers.row, "worker": answers.annotator, "label": ticks})
            with warnings.catch_warnings(action="ignore"):
                result = DawidSkene(n_iter=100).fit_predict(long)
            chosen[result.index, tag] = result.to_numpy()
        stored.parent.mkdir(parents=True, exist_ok=True)
        np.save(stored, chosen)
    return np.load(stored)


def compare(problems: Iterator[Problem], out: Path) -> Iterator[dict]:
    for name, labels, rows, truth in problems:
        methods = {
            "majority": Ticks(labels).majority(),
            "Dawid-Skene": dawid_skene(labels, out / "dawid-skene" / f"{name}.npy"),
            "ours": outcome_of(infer(labels)).resolution.chosen,
        }
        yield {"set": name} | {
            f"{method} {kind}": 100 * score
            for method, chosen in methods.items()
            for kind, score in zip(("micro", "macro"), f1_scores(chosen[rows], truth), strict=True)
        }


def with_gold(problems: Iterator[Problem], count: int, seeds: range) -> Iterator[dict]:
    for name, labels, rows, truth in problems:
        inference, results = infer(labels), []
        without = outcome_of(inference).resolution.chosen
        for seed in seeds:
            drawn, others = np.split(np.random.default_rng(seed).permutation(len(rows)), [count])
            gold = undecided(labels)
            gold[rows[drawn]] = truth[drawn]
            outcome = outcome_of(inference, gold=gold)
            before, after = (
                f1_scores(chosen[rows[others]], truth[others])
                for chosen in (without, outcome.resolution.chosen)
            )
            result, shares = {}, (outcome.measured.labels, outcome.measured.macro)
            for kind, old, new, share in zip(
                ("micro", "macro"), before, after, shares, strict=True
            ):
                result[kind], result[f"{kind} gain"] = new, new - old
                result[f"{kind} held"] = share.low <= new <= share.high
                result[f"{kind} bias"] = share.accuracy - new
                result[f"{kind} width"] = share.high - share.low
            results.append(result | {"random": outcome.measured.looks_random})
        yield {"set": name} | dict(100 * pd.DataFrame(results).mean())


def speed() -> Iterator[dict]:
    for rows, tags, annotators in ((190_000, 20, 1000), (40_000, 100, 5000)):
        votes, _ = crowd(rows=rows, tags=tags, annotators=annotators)
        with tempfile.TemporaryDirectory() as folder:
            votes.to_csv(path := Path(folder, "votes.csv"), index=False)
            began = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
            _, seconds = command("resolve", path, "--tags", "--out", Path(folder, "run"))
            usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        sizes = {"rows": rows, "tags": tags, "ticks": int(votes["label"].str.count("t").sum())}
        cost = {"CPU seconds": sum(usage[:2]) - began, "peak GB": usage.ru_maxrss * 1024 / 1e9}
        yield sizes | {"seconds": seconds} | cost


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("part", choices=["real", "gold", "simulated", "speed"])
    parser.add_argument("--out", type=Path, default=Path("results/tags"))
    parser.add_argument("--gold-rows", type=int, default=50)
    parser.add_argument("--draws", type=int, default=25)
    parser.add_argument("--seed", type=int, default=100, help="That of the first draw.")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.draws)
    parts = {
        "real": compare(real_sets(), options.out),
        "gold": with_gold(real_sets(), options.gold_rows, seeds),
        "simulated": compare(simulated_sets(), options.out),
        "speed": speed(),
    }
    rows = list(parts[options.part])
    if options.part != "speed":
        rows.append({"set": "mean"} | dict(pd.DataFrame(rows).mean(numeric_only=True)))
    report(rows, options.out / f"{options.part}.json")


if __name__ == "__main__":
    main()

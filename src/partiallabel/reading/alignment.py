"""Whether a person's answers are about the rows that their ids name.

Let s_ik be the share of row i's labels that name the class k, s_k its mean over the answered rows,
and π_k the share of the answers that are k. If a part θ of the answers follows the labels, then

    P(answer k | row i) ∝ π_k (1 − θ + θ s_ik / s_k)

and with θ = 0 the answers have nothing to do with the rows. The evidence for an alignment of
answers and rows is the likelihood ratio against θ = 0, averaged over θ. Among unrelated rows, that
Bayes factor passes B with a chance of about 1 / B at most, however few the answers are.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.labels import Labels
from partiallabel.data.names import class_finder, normalise
from partiallabel.data.tallies import majority
from partiallabel.errors import InputError
from partiallabel.reading.tables import read_sheet

CONFIRMED = "confirmed"  # The column by which a person vouches for a row of answers.
UNLESS_CONFIRMED = (
    f"If the file is right as it is, add a column {CONFIRMED!r} with yes in these rows."
)
DECISIVE = np.log(1e4)  # The log odds at which to stop, so that right answers about never do.
_PARTS = np.linspace(0.05, 0.95, 19)  # The values of θ, which are equally likely beforehand.
_SLIPS = (1, -1, 2, -2, 3, -3)  # Counting from 1, a header row, and a title above it.
_MOST_ANSWERS = 2000  # More would cost time and change no verdict.
_UNSEEN_KAPPA = 0.4  # Where no row has two votes: that of a middling crowd.
_HIGHEST_KAPPA = 0.7  # Even a unanimous crowd is wrong on some rows.
_SAME_MIX = 0.1  # The most by which a class's share of the answers and of the labels differs.
_MOST_COLUMNS = 256  # Of features. More would cost time and change no verdict.
_LAST_NUMBER = re.compile(r"\d{1,18}(?=\D*$)")


def is_confirmed(cells: Mapping[str, str]) -> bool:
    return normalise(cells.get(CONFIRMED, "")) == "yes"


def shares_of(labels: Labels, rows: np.ndarray) -> csr_array:
    """For these rows, each class's share of the labels. A row of -1 has none."""
    counts = labels.take(rows, [""] * len(rows)).counts()
    return csr_array(counts.multiply(1 / counts.sum(axis=1).clip(1e-9)[:, None]))


def log_ratios(shares: csr_array, answers: np.ndarray, parts: np.ndarray = _PARTS) -> np.ndarray:
    """For each θ of `parts`, the log-likelihood of the answers less that for θ = 0."""
    lifts = csr_array(shares.multiply(1 / shares.mean(axis=0).clip(1e-9)))
    frequencies = np.bincount(answers, minlength=shares.shape[1]) / len(answers)
    given, expected = lifts[np.arange(len(answers)), answers], lifts @ frequencies
    part = parts[:, None]
    return np.asarray(np.log((1 - part + part * given) / (1 - part + part * expected)).sum(axis=1))


def _agreement(shares: csr_array, answers: np.ndarray) -> float:
    return float(np.logaddexp.reduce(log_ratios(shares, answers)) - np.log(len(_PARTS)))


def _association(shares: csr_array, answers: np.ndarray) -> float:
    """The log Bayes factor for answers that follow the commonest label in any way, even wrongly.

    The answers to the rows of one label are Dirichlet-multinomial, with the concentrations 2 π.
    """
    from scipy.special import gammaln

    commonest, prior = shares.argmax(axis=1), 2 * np.bincount(answers) / len(answers)
    cells, counts = np.unique([commonest, answers], axis=1, return_counts=True)
    likelihood = (gammaln(prior[cells[1]] + counts) - gammaln(prior[cells[1]])).sum()
    likelihood -= gammaln(2 + np.bincount(commonest)).sum()
    return float(likelihood - np.log(prior[answers] / 2).sum())


def _alternatives(
    labels: Labels, rows: np.ndarray, offsets: Iterable[int]
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """The rows that the answers are about after each usual slip, and after the opposite one."""
    place, ids = {id_: row for row, id_ in enumerate(labels.ids)}, [labels.ids[r] for r in rows]

    def inside(positions: np.ndarray, count: int = len(labels)) -> np.ndarray:
        return np.where((positions >= 0) & (positions < count), positions, -1)

    def renumbered(offset: int) -> np.ndarray:
        def moved(number: re.Match[str]) -> str:
            width = len(number[0]) if number[0].startswith("0") else 0
            return str(int(number[0]) + offset).zfill(width)

        return np.array([place.get(_LAST_NUMBER.sub(moved, id_, 1), -1) for id_ in ids])

    for offset in offsets:
        yield renumbered(offset), renumbered(-offset)
        yield inside(rows + offset), inside(rows - offset)
    lines, padded = np.arange(len(rows)), np.append(rows, -1)
    for offset in (1, -1):  # One column of the file has slid by a row.
        yield padded[inside(lines + offset, len(rows))], padded[inside(lines - offset, len(rows))]
    if all(id_.isdecimal() and len(id_) < 10 for id_ in ids):  # They are row numbers, not ids.
        for first in (0, 1, 2):
            yield inside(np.array([int(id_) - first for id_ in ids])), rows


def _agreeing(shares: csr_array, answers: np.ndarray) -> str:
    return f"{shares[np.arange(len(answers)), answers].mean():.0%}"


def _leads_to_like_rows(labels: Labels, slip: int) -> bool:
    """Whether that one of the `_alternatives` takes rows to others of their class, as in bursts."""
    rows = np.flatnonzero(labels.sizes)[:_MOST_ANSWERS]
    others, _ = next(islice(_alternatives(labels, rows, _SLIPS), slip, None), (rows, rows))
    return _agreement(shares_of(labels, others), majority(labels.take(rows))) > DECISIVE / 2


def better_rows(
    labels: Labels,
    rows: np.ndarray,
    answers: np.ndarray,
    *,
    picked: bool,
    offsets: Sequence[int] = (),
) -> str:
    """A sentence on other rows that the answers fit decisively better, or "" if there are none.

    The opposite slip must have under half the evidence, because in data that is sorted by class any
    neighbour fits. Answers that were `picked` for being doubtful may contradict the labels. So any
    association with their own rows counts for them, and a slip does not count against them if it
    leads to rows with like labels. `offsets` are further slips to try.
    """
    rows, answers = rows[:_MOST_ANSWERS], answers[:_MOST_ANSWERS]
    if len(set(answers.tolist())) < 2:
        return ""
    shares = shares_of(labels, rows)
    given = max(_agreement(shares, answers), _association(shares, answers) if picked else 0, 0)
    best, margin = rows, DECISIVE
    for slip, (others, opposite) in enumerate(_alternatives(labels, rows, [*_SLIPS, *offsets])):
        evidence = _agreement(shares_of(labels, others), answers)
        if (
            evidence - given > margin
            and evidence > 2 * _agreement(shares_of(labels, opposite), answers)
            and not (picked and _leads_to_like_rows(labels, slip))
        ):
            best, margin = others, evidence - given
    if best is rows:
        return ""
    line = int(np.argmax((best >= 0) & (best != rows)))
    return (
        f"They agree with {_agreeing(shares, answers)} of the labels of their own rows, and with "
        f"{_agreeing(shares_of(labels, best), answers)} of others: the answer for "
        f"{labels.ids[rows[line]]!r} seems to be about {labels.ids[best[line]]!r}, and so on."
    )


def _least_part(labels: Labels, rows: np.ndarray) -> float:
    """The least θ that true answers can have: Fleiss' kappa of the votes on these rows.

    Annotators who err independently give θ = √κ, so this leaves room for mistakes that they share.
    """
    counts = labels.take(rows, [""] * len(rows)).counts()
    totals = counts.sum(axis=1)
    if not labels.votes or not (several := totals > 1.5).any():
        return _UNSEEN_KAPPA
    counts, totals = counts[several], totals[several]
    agreement = (((counts * counts).sum(axis=1) - totals) / (totals * (totals - 1))).mean()
    chance = (((1 / totals) @ counts / len(totals)) ** 2).sum()
    return float(np.clip((agreement - chance) / max(1 - chance, 1e-9), 0, _HIGHEST_KAPPA))


def unrelated(labels: Labels, rows: np.ndarray, answers: np.ndarray) -> str:
    """A sentence if random rows' answers agree with the labels only by chance, or else "".

    Few answers show nothing, and a crowd may be misled. So the answers must decisively rule out
    even the least agreement that the crowd's own promises, and show no association of any kind.
    Between two classes a misled crowd looks like chance too, so there the answers must also have
    the labels' mix of classes, as shuffled ones do.
    """
    rows, answers = rows[:_MOST_ANSWERS], answers[:_MOST_ANSWERS]
    if (classes := len(set(answers.tolist()))) < 2:
        return ""
    shares = shares_of(labels, rows)
    gap = shares[:, [answers[0]]].sum() / max(shares.sum(), 1) - (answers == answers[0]).mean()
    if classes == 2 and abs(gap) > _SAME_MIX:
        return ""
    if log_ratios(shares, answers, np.array([_least_part(labels, rows)]))[0] > -DECISIVE:
        return ""
    if max(_agreement(shares, answers), _association(shares, answers)) > 0:
        return ""
    return f"They agree with {_agreeing(shares, answers)} of their rows' labels, as chance would."


def _ranks(values: np.ndarray) -> np.ndarray:
    """Equal values share the mean of their ranks."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[place])


def offset_by_features(labels: Labels, numbers: np.ndarray) -> int:
    """1 or -1 if the labels follow only the features of the next or the previous row, or else 0.

    The evidence is −log p for the column that best tells the classes apart, by the test of Kruskal
    and Wallis with Bonferroni's correction.
    """
    from scipy.special import chdtrc

    rows = np.flatnonzero(labels.sizes[1:-1])[:_MOST_ANSWERS] + 1
    if not (len(rows) and numbers.size):
        return 0
    shares = shares_of(labels, rows)
    shares = shares[:, np.flatnonzero(shares.sum(axis=0))]

    def evidence(offset: int) -> float:
        ranks = np.apply_along_axis(_ranks, 0, numbers[rows + offset, :_MOST_COLUMNS])
        scores = (ranks - ranks.mean(axis=0)) / ranks.std(axis=0).clip(1e-9)
        between = ((shares.T @ scores) ** 2 / shares.sum(axis=0)[:, None]).sum(axis=0).max()
        return float(
            -np.log(chdtrc(max(shares.shape[1] - 1, 1), between) * ranks.shape[1] + 1e-300)
        )

    if evidence(0) > DECISIVE / 2:
        return 0
    return next((offset for offset in (-1, 1) if evidence(offset) > 2 * DECISIVE), 0)


def moved_rows(ids: Sequence[str], names: Sequence[str], labels: Labels) -> str:
    """A sentence if the `ids` of a run, whose labels are `names`, now number other rows, or "".

    Rows that were put in or taken out shift only those after them. So the rows whose label is no
    longer a candidate are tried alone.
    """
    place = {id_: row for row, id_ in enumerate(labels.ids)}
    index = dict(
        zip(distinct := set(names), map(class_finder(labels.classes), distinct), strict=True)
    )
    rows, answers = np.array([[place.get(i, -1) for i in ids], [*map(index.get, names)]], int)
    known = (rows >= 0) & (answers >= 0) & (labels.sizes[rows] > 0)
    if not known.any():
        return ""
    rows, answers, growth = rows[known], answers[known], len(labels) - len(ids)
    changed = ~labels.candidates[rows, answers]
    shifted = better_rows(labels, rows[changed], answers[changed], picked=False, offsets=[growth])
    return shifted or unrelated(labels, rows, answers)


def check_run_rows(path: Path, labels: Labels) -> None:
    """Stop if `path` lies in a run whose ids were row numbers, and the rows have moved since."""
    resolved = path.parent / "labels.csv"
    in_run = resolved.is_file() and resolved.with_name("run.json").is_file()
    if not (in_run and all(map(str.isdecimal, labels.ids))):
        return
    sheet = read_sheet(resolved)
    cells = zip(sheet.optional("label"), sheet.optional("status"), strict=True)
    names = ["" if status in ("corrected", "gold") else name for name, status in cells]
    if problem := moved_rows(sheet.optional("id"), names, labels):
        raise InputError(
            f"The ids in {path} seem to be row numbers, and the rows have moved since that run. "
            f"Its labels show it. {problem} Put the old rows first and in their old order, or give "
            "them their old ids in an id column. If the ids are right, give a copy from outside "
            "the run."
        )

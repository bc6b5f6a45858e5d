"""Whether gold, corrections or labels are about the rows that their ids name.

Let s_ik be the share of row i's labels that name the class k, s_k its mean over the answered rows,
and π_k the share of the answers that are k. If a part θ of the answers follows the labels, then

    P(answer k | row i) ∝ π_k (1 − θ + θ s_ik / s_k)

and with θ = 0 the answers have nothing to do with the rows. The evidence for an alignment of
answers and rows is the likelihood ratio against θ = 0, averaged over θ. Among unrelated rows, that
Bayes factor passes B with a chance of about 1 / B at most, however few the answers are.
"""

import difflib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.association import shares_of
from partiallabel.data.labels import Labels
from partiallabel.data.names import class_finder, normalise
from partiallabel.data.tallies import majority
from partiallabel.errors import InputError, counted, listing
from partiallabel.reading.agreement import Ballots
from partiallabel.reading.journal import journal_of
from partiallabel.reading.options import plain
from partiallabel.reading.tables import read_sheet

CONFIRMED = "confirmed"  # The column by which a person vouches for a row of answers.
_UNLESS_CONFIRMED = (
    f"If the file is right as it is, add a column {CONFIRMED!r}, with 'yes' in each row that you "
    "have checked."
)
DECISIVE = np.log(1e4)  # Right answers reach these log odds for other rows about once in 10,000.
_PARTS = np.linspace(0.05, 0.95, 19)  # These values of θ are equally likely beforehand.
_SLIPS = (1, -1, 2, -2, 3, -3)  # Ids slip by counting from 1, by a header, and by a title above it.
_MOST_ANSWERS = 2000  # More answers would cost time and change no verdict.
_UNSEEN_KAPPA = 0.4  # Where no row has two votes, the crowd is taken to be middling.
_HIGHEST_KAPPA = 0.7  # Even a unanimous crowd is wrong on some rows.
_SAME_MIX = 0.1  # Shuffled answers keep each class's share to within this much of the labels'.
_MOST_COLUMNS = 256  # More features would cost time and change no verdict.
_ALIKE = 0.75  # This ratio of difflib's takes in a plural, a typing error and `colour` for `color`.
_FEWEST_ROWS = 3  # Fewer rows with a new name could be odd rows of a rare class.
_OUTNUMBERS = 3  # A name replaces a class if it is this much commoner on the rows of that class.
_MOST_NAMES = 100  # Each new name is compared with every class, and one match is enough to stop.
_MOST_SHOWN = 5  # A message lists this many renamed classes.
# A unanimous tag is seldom wholly wrong. If it is on most such rows, and on this many, the empty
# labels are more likely those of a form that was only partly filled in.
_FEWEST_EMPTY, _MOST_EMPTY = 10, 0.6
_LAST_NUMBER = re.compile(r"\d{1,18}(?=\D*$)")


def is_confirmed(cells: Mapping[str, str]) -> bool:
    """Return whether a person has vouched for this row of answers, so that it is not checked."""
    return normalise(cells.get(CONFIRMED, "")) == "yes"


def check_answers(labels: Labels, answers: Mapping[int, str], path: Path, *, picked: bool) -> None:
    """Stop if a person's answers use other class names than the labels, or are about other rows.

    `answers` has a class name by row. Corrections are `picked` for being doubtful, so they may
    contradict the labels. Gold rows are random, so they must agree with the labels beyond chance.
    """
    rows, names = np.array(list(answers), int), list(answers.values())
    # A file with a journal is from a page that lists the classes, so its new names are meant.
    if not journal_of(path).exists() and (
        problem := _other_names(labels, rows, names, picked=picked)
    ):
        subject = path if picked else f"{path}: the gold"
        raise InputError(f"{subject} seems to use other class names. {problem} {_UNLESS_CONFIRMED}")
    classes = np.array([*map(class_finder(labels.classes), names)], int)
    rows, classes = rows[classes >= 0], classes[classes >= 0]
    problem = _better_rows(labels, rows, classes, picked=picked)
    if problem := problem or ("" if picked else _unrelated(labels, rows, classes)):
        raise InputError(
            f"{path}: the {'corrections' if picked else 'gold answers'} seem to be about other "
            f"rows. {problem} Correct the ids. {_UNLESS_CONFIRMED}"
        )


def check_tags(
    labels: Labels, answers: Mapping[int, Sequence[str]], path: Path, *, picked: bool
) -> None:
    """Stop if a person's tags are about other rows, or their empty rows were never looked at.

    One tag stands for each row in `check_answers`, because a row's tags are not independent.
    """
    tags = {row: names[row % len(names)] for row, names in answers.items() if names}
    check_answers(labels, tags, path, picked=picked)
    if picked or journal_of(path).exists():
        return
    assert labels.answers
    counts = np.bincount(labels.answers.row, minlength=len(labels))
    is_clear = (counts > 1) & (labels.counts().max(axis=1).toarray().ravel() == counts)
    are_empty = [not names for row, names in answers.items() if is_clear[row]]
    if sum(are_empty) > max(_FEWEST_EMPTY, _MOST_EMPTY * len(are_empty)):
        raise InputError(
            f"{path}: an empty label means that a row has no tag. But {sum(are_empty):,} of the "
            f"{len(are_empty):,} rows on which all annotators tick the same tag are empty. Remove "
            f"the rows that nobody checked. {_UNLESS_CONFIRMED}"
        )


def look_alike(name: str, classes: Sequence[str]) -> str | None:
    """Return the class that `name` may misspell, or None. Names with other digits never match."""
    digits = [*filter(str.isdigit, name)]
    spelt = {plain(other): other for other in classes if [*filter(str.isdigit, other)] == digits}
    return next(map(spelt.get, difflib.get_close_matches(plain(name), spelt, 1, _ALIKE)), None)


def _other_names(labels: Labels, rows: np.ndarray, names: Sequence[str], *, picked: bool) -> str:
    """Return a sentence on the `names` of these rows that seem to stand for classes, or "".

    A name stands for a class that it resembles, if that is a candidate of one of its rows. On
    random rows, it also stands for the class that it replaces. Rows that were `picked` may well all
    be of a new class, so there several names must replace a class each, and none may be a class.
    """
    find = class_finder(labels.classes)
    places = {name: find(name) for name in dict.fromkeys(names)}
    new, named = [name for name, place in places.items() if place < 0], set(places.values()) - {-1}
    if not new:
        return ""
    voted, kept = defaultdict[str, Counter[int]](Counter), Counter[int]()
    for name, label in zip(names, majority(labels.take(rows)).tolist(), strict=True):
        if label >= 0:
            voted[name][label] += 1
            kept[label] += places[name] == label
    misspelt, replacing, texts = {}, {}, np.array(names, object)
    fewest = _FEWEST_ROWS if named or picked or len(new) == 1 else 1
    for name in new[:_MOST_NAMES]:
        label, count = next(iter(voted[name].most_common(1)), (-1, 0))
        twin = look_alike(name, labels.classes)
        if twin and find(twin) in labels.candidates[rows[texts == name]].indices:
            misspelt[name] = twin
        elif count >= max(fewest, _OUTNUMBERS * kept[label]):
            replacing[name] = labels.classes[label]
    if picked and (named or len(set(replacing.values())) < 2):
        replacing = {}
    if not (meant := misspelt | replacing):
        return ""
    pairs = [f"{listing([name])} for {listing([label])}" for name, label in meant.items()][
        :_MOST_SHOWN
    ]
    return (
        f"It has {counted(len(new), 'name', 'names')} that the labels never use. Judging by the "
        f"labels of the same rows, it writes {', '.join(pairs)}. Write the classes as the labels "
        f"do ({listing(labels.classes)})."
    )


def log_ratios(shares: csr_array, answers: np.ndarray, parts: np.ndarray = _PARTS) -> np.ndarray:
    """Return, for each θ of `parts`, the log-likelihood of the answers less that for θ = 0."""
    lifts = csr_array(shares.multiply(1 / shares.mean(axis=0).clip(1e-9)))
    frequencies = np.bincount(answers, minlength=shares.shape[1]) / len(answers)
    observed, expected = lifts[np.arange(len(answers)), answers], lifts @ frequencies
    part = parts[:, None]
    return np.asarray(
        np.log((1 - part + part * observed) / (1 - part + part * expected)).sum(axis=1)
    )


def _agreement(shares: csr_array, answers: np.ndarray) -> float:
    """Return the log Bayes factor for answers that follow the labels, against unrelated ones."""
    return float(np.logaddexp.reduce(log_ratios(shares, answers)) - np.log(len(_PARTS)))


def _association(shares: csr_array, answers: np.ndarray) -> float:
    """Return the log Bayes factor for answers that follow the commonest label, even wrongly.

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
    """Yield the rows that the answers are about after each usual slip, and after its opposite."""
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
    """Return the share of the labels that agree with their row's answer, as a percentage."""
    return f"{shares[np.arange(len(answers)), answers].mean():.0%}"


def _leads_to_like_rows(labels: Labels, slip: int) -> bool:
    """Return whether this one of the `_alternatives` takes rows to others of their class."""
    rows = np.flatnonzero(labels.sizes)[:_MOST_ANSWERS]
    others, _ = next(islice(_alternatives(labels, rows, _SLIPS), slip, None), (rows, rows))
    return _agreement(shares_of(labels, others), majority(labels.take(rows))) > DECISIVE / 2


def _better_rows(
    labels: Labels,
    rows: np.ndarray,
    answers: np.ndarray,
    *,
    picked: bool,
    offsets: Sequence[int] = (),
) -> str:
    """Return a sentence on other rows that the answers fit decisively better, or "".

    The opposite slip must have under half the evidence, because in data that is sorted by class any
    neighbour fits. Answers that were `picked` for being doubtful may contradict the labels. So any
    association with their own rows counts for them, and a slip does not count against them if it
    leads to rows with like labels. `offsets` are further slips to try.
    """
    rows, answers = rows[:_MOST_ANSWERS], answers[:_MOST_ANSWERS]
    if len(set(answers.tolist())) < 2:
        return ""
    shares = shares_of(labels, rows)
    unmoved = max(_agreement(shares, answers), _association(shares, answers) if picked else 0, 0)
    best, margin = rows, DECISIVE
    for slip, (others, opposite) in enumerate(_alternatives(labels, rows, [*_SLIPS, *offsets])):
        evidence = _agreement(shares_of(labels, others), answers)
        if (
            evidence - unmoved > margin
            and evidence > 2 * _agreement(shares_of(labels, opposite), answers)
            and not (picked and _leads_to_like_rows(labels, slip))
        ):
            best, margin = others, evidence - unmoved
    if best is rows:
        return ""
    line = int(np.argmax((best >= 0) & (best != rows)))
    return (
        f"They agree with {_agreeing(shares, answers)} of the labels of their own rows, but with "
        f"{_agreeing(shares_of(labels, best), answers)} once the ids are shifted: the answer for "
        f"{labels.ids[rows[line]]!r} seems to be about {labels.ids[best[line]]!r}, and so on."
    )


def _least_part(labels: Labels, rows: np.ndarray) -> float:
    """Return the least θ that true answers can have, which is the votes' kappa on these rows.

    Annotators who err independently give θ = √κ, so this leaves room for mistakes that they share.
    """
    ballots = Ballots.of(labels.take(rows))
    kappa = ballots.agreement_with(np.arange(len(ballots.row)))
    return float(np.clip(kappa.value, 0, _HIGHEST_KAPPA)) if kappa.rows else _UNSEEN_KAPPA


def _unrelated(labels: Labels, rows: np.ndarray, answers: np.ndarray) -> str:
    """Return a sentence if answers for random rows fit the labels only by chance, or else "".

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
    return (
        f"They agree with {_agreeing(shares, answers)} of their rows' labels, which is no better "
        "than chance."
    )


def _ranks(values: np.ndarray) -> np.ndarray:
    """Return the ranks, with their mean for equal values. scipy.stats is too slow to import."""
    _, place, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray((counts.cumsum() - counts / 2)[place])


def offset_by_features(labels: Labels, numbers: np.ndarray) -> int:
    """Return 1 or -1 if the labels follow only the next or previous row's features, or else 0.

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
    """Return a sentence if a run's `ids`, whose labels are `names`, now number other rows, or "".

    Rows that were put in or taken out shift only those after them. So the rows whose label is no
    longer a candidate are tried alone.
    """
    place = {id_: row for row, id_ in enumerate(labels.ids)}
    find = cache(class_finder(labels.classes))
    rows, answers = np.array([[place.get(i, -1) for i in ids], [*map(find, names)]], int)
    usable = (rows >= 0) & (answers >= 0) & (labels.sizes[rows] > 0)
    if not usable.any():
        return ""
    rows, answers, growth = rows[usable], answers[usable], len(labels) - len(ids)
    changed = ~labels.candidates[rows, answers]
    shifted = _better_rows(labels, rows[changed], answers[changed], picked=False, offsets=[growth])
    return shifted or _unrelated(labels, rows, answers)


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
            f"That run's labels no longer fit their rows. {problem} Put the old rows first and in "
            "their old order, or give them their old ids in an id column. If the ids are right, "
            "copy the file out of the run's folder, and give the copy."
        )

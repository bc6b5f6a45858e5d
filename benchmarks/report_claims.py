"""How often the report's statements are wrong, on every real set of votes.

    python benchmarks/report_claims.py --runs runs --out results [--sets 'models/*']

Each set is cut to the rows that have a true label, and is resolved in four cases: with no gold,
with one vote a row, with 50 random gold rows, and with the 50 least sure rows as gold. The runs
stay in `--runs`, and a later call only writes their pages again. The statements are read from each
page's HTML, and compared with the truth on the rows that are not gold. They are written to
report-statements.csv as each set ends. A statement is wrong if:

a range or interval        it does not hold the true value
a count without a range    it is off by a factor of two, and by more than five
the verdict                the accuracy is over five points outside the verdict's band
rows are safe              under 85% of those rows are right, where 90% was promised
beats the majority         it does not. "No" is wrong if it does
the gold is random         the gold rows were picked for being unsure
the confidences hold       they are over ten points too high on average
the confidences fail       their calibration error is under 0.03
these rows are outside     under a third of them are
the commonest confusion    the pair is not among the annotators' three commonest, of over 3 classes
a flag for poor answers    the annotator is as accurate as the other votes on the same rows
copies                     the two share under three mistakes, or under half of the copier's
harsh, lenient             the rater is not below, or above, the others on the same rows
keep                       the annotator is no more accurate than a guess
drop, the panel            resolving again so loses over one point, or over three
"""

import html
import json
import re
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import DATA, parser_for, report

from partiallabel import InputError, PartialLabelWarning, resolve
from partiallabel.analysis.scores import calibration_error
from partiallabel.analysis.worth import without_annotators
from partiallabel.data.scales import scale_values
from partiallabel.data.tallies import majority
from partiallabel.inference.infer import infer
from partiallabel.inference.outcome import outcome_of
from partiallabel.inference.tags.metrics import f1_scores
from partiallabel.inference.tags.ticks import Ticks
from partiallabel.report.gallery import collect_gallery
from partiallabel.runs.run import RunFolder, finished

KINDS = ["crowd", "crowd-more", "models", "rules", "quizzes", "ratings", "human-sets", "tags"]
CASES = ["no gold", "one vote", "random gold", "picked gold"]
GOLD_ROWS, FEWEST_ROWS = 50, 80
BANDS = {"good": (0.85, 1), "mixed": (0.7, 0.95), "poor": (0, 0.8)}

Checks = Iterator[tuple[str, bool]]  # A kind of statement, and whether this one is wrong.


def read(path: Path) -> pd.DataFrame:
    return pd.read_csv(path, dtype=str, keep_default_na=False)


def make_run(folder: Path, case: str, run: Path) -> None:
    truth, votes, gold = read(folder / "truth.csv"), read(folder / "votes.csv"), None
    votes = votes[votes.task.isin(truth.id)]
    truth = truth[truth.id.isin(votes.task)]
    if case == "one vote":
        votes = votes.sample(frac=1, random_state=0).drop_duplicates("task").sort_index()
    elif case != "no gold" and len(truth) < FEWEST_ROWS:
        return
    elif case == "random gold":
        gold = truth.sample(GOLD_ROWS, random_state=0)
    elif case == "picked gold":
        rows = read(run.with_name("no gold") / "labels.csv").astype({"confidence": float})
        gold = truth[truth.id.isin(rows.nsmallest(GOLD_ROWS, "confidence").id)]
    gold = None if gold is None else gold.assign(confirmed="yes")  # Some crowds are near chance.
    try:
        resolve(votes, gold=gold, tags=folder.parent.name == "tags").save(run)
    except InputError as error:
        print(f"{folder.name}, {case}: {error}")


def write_page(folder: Path) -> None:
    run = RunFolder(folder).whole()
    record, gallery = finished(run.record, run.outcome), collect_gallery(run.outcome.resolution)
    replace(run, record=record, gallery=gallery, kept={}, origin=None).write(folder)


def text_of(markup: str) -> str:
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", markup)).split())


def numbers(pattern: str, text: str) -> list[float] | None:
    """Return the numbers that stand where the pattern has a #."""
    match = re.search(pattern.replace("#", r"(\d[\d,]*\.?\d*)"), text)
    return match and [float(number.replace(",", "")) for number in match.groups()]


def outside(low: float, high: float, true: float) -> bool:
    return not low - 0.5 <= true <= high + 0.5  # The page rounds.


def far(claimed: float, true: float) -> bool:
    return abs(claimed - true) > 5 and not true / 2 <= claimed <= 2 * true


class Page:
    """A run's report, beside the truth."""

    def __init__(self, run: Path, truth: pd.DataFrame) -> None:
        self.run, self.markup = run, (run / "report.html").read_text()
        self.resolution = resolution = RunFolder(run).resolution()
        self.labels, self.open = resolution.labels, ~resolution.is_gold
        cells = truth.set_index("id").label[list(self.labels.ids)]
        if self.labels.are_tags:
            self.truth = np.array([np.isin(self.labels.classes, c.split("|")) for c in cells])
        else:
            self.truth = pd.Index(self.labels.classes).get_indexer(cells)
        self.right = (resolution.chosen == self.truth).reshape(len(cells), -1).all(axis=1)
        self.score = self.score_of(resolution.chosen)
        cards = re.findall(r"<div>([^<]*) <b>([^<]*)</b><p>(.*?)</p>", self.markup)
        self.cards = {q: (text_of(answer), text_of(reason)) for q, answer, reason in cards}

    def score_of(self, chosen: np.ndarray) -> float:
        chosen, truth = chosen[self.open], self.truth[self.open]
        return f1_scores(chosen, truth)[0] if self.labels.are_tags else (chosen == truth).mean()

    def section(self, name: str) -> str:
        return self.markup.partition(f'<h2 id="{name}"')[2].partition("<h2")[0]

    def table(self, name: str) -> list[list[str]]:
        rows = re.findall(r"<tr.*?</tr>", self.section(name), re.S)[1:]
        return [[*map(text_of, re.findall(r"<td.*?</td>", row, re.S))] for row in rows]

    def quality(self) -> Checks:
        if band := BANDS.get(grade := re.search(r'class="verdict (\w+)', self.markup)[1]):
            yield f"verdict: {grade}", not band[0] <= self.score <= band[1]
        wrong = (~self.right[self.open]).sum()
        if card := self.cards.get("How many labels are wrong?"):
            if ends := numbers("# to # of", " ".join(card)):
                yield "wrong labels: range", outside(*ends, wrong)
            elif count := numbers("# of", card[0]):
                yield "wrong labels: count", far(*count, wrong)
        elif card := self.cards.get("How good are the tags?"):
            if ends := numbers("etween #% and #%", " ".join(card)):
                yield "F1: range", outside(*ends, 100 * self.score)
            elif most := numbers("most #%", card[0]):
                yield "F1: range", outside(0, *most, 100 * self.score)
        if self.run.name == "picked gold":
            yield (
                "the gold is random",
                bool(re.search(r"\d random rows that|checked \d+ random", card[1])),
            )

    def safety(self) -> Checks:
        confidence, chosen = self.resolution.confidence, self.resolution.chosen
        answer, _ = self.cards["Which are safe to use?"]
        sure = self.right[self.open & (confidence >= 0.9)]
        holds = text_of(self.section("confidences").partition('id="holds">')[2])
        if "surest" in answer:
            yield "rows are safe", sure.mean() < 0.85
            yield "safe, beside confidences that fail", holds.startswith("No:")
        claimed, right = confidence[self.open], self.right[self.open]
        if self.labels.are_tags:
            given = chosen & self.open[:, None]
            claimed, right = self.resolution.distributions[given], self.truth[given]
        if holds.startswith("Yes"):
            yield "the confidences hold", claimed.mean() - right.mean() > 0.1
        elif holds.startswith(("No:", "They are too")):
            yield "the confidences fail", calibration_error(claimed, right) < 0.03

    def gains(self) -> Checks:
        order = np.argsort(self.resolution.confidence, kind="stable")
        wrong = ~self.right[order[self.open[order]]]
        answer, _ = self.cards["What would a review gain?"]
        if gain := numbers("# fixe?s? in # row", answer):
            yield "review: count", far(gain[0], wrong[: int(gain[1])].sum())
        answer, _ = self.cards.get("Do they beat the majority vote?", ("", ""))
        if answer in ("Yes", "No"):
            voted = Ticks(self.labels).majority() if self.labels.are_tags else majority(self.labels)
            lead = self.score - self.score_of(voted)
            yield f"beats the majority: {answer}", (lead > 0) != (answer == "Yes")

    def classes(self) -> Checks:
        names, truth = list(self.labels.classes), self.truth
        place = {text_of(name): index for index, name in enumerate(names)}
        for name, *cells in self.table("counts"):
            if ends := numbers("# to #", " ".join(cells)):
                has = truth[:, place[name]] if self.labels.are_tags else truth == place[name]
                yield "class count: range", outside(*ends, has.sum())
        if self.labels.are_tags:
            return
        counts = self.labels.counts().toarray()
        confused = (truth == np.arange(len(names))[:, None]) @ counts * (1 - np.eye(len(names)))
        for rank, cells in enumerate(self.table("pairs")):
            first, second = place[cells[0]], place[cells[1]]
            both = np.triu(confused + confused.T)
            if not rank and len(names) > 3:
                ours = confused[first, second] + confused[second, first]
                yield "the commonest confusion", (both > ours).sum() >= 3
            yield "a confusion: count", far(numbers("#", cells[2])[0], confused[first, second])
        missed = (counts[np.arange(len(truth)), truth] == 0) | (truth < 0)
        section = text_of(self.section("outside"))
        if ends := numbers("# to # of the other", section):
            yield "rows outside their set: range", outside(*ends, missed[self.open].sum())
        if ids := re.findall(r"<span>id (.*?)</span>", self.section("outside")):
            listed = pd.Index(self.labels.ids).get_indexer(ids)
            yield "these rows are outside their set", missed[listed].mean() < 1 / 3
            count = numbers("about # of the", section)[0]
            yield "these rows are outside their set: count", far(count, missed[listed].sum())

    def annotators(self) -> Checks:
        votes, dropped = self.labels.votes, []
        if self.labels.are_tags or not (votes and votes.annotators):
            return
        right = votes.label == self.truth[votes.row]
        people = self.section("annotators").partition('id="people"')[2]
        for line in re.split(r"<(?:div|details) data-name", people)[1:]:
            name = text_of(re.search("<b>(.*?)</b>", line)[1])
            tags = " ".join(map(text_of, re.findall(r'<span class="tag.*?</span>', line)))
            theirs = votes.annotator == votes.annotators.index(name)
            accuracy = np.average(right[theirs], weights=votes.weight[theirs])
            bar = numbers("margin-left:#%;width:#%", line)
            if bar and votes.weight[theirs].sum() >= 10:
                yield "annotator's accuracy: range", outside(bar[0], sum(bar), 100 * accuracy)
            if re.search("one class|random|often wrong|copies|harsh|lenient", tags):
                yield from self._flags(tags, theirs, right)
            if tags.endswith("keep"):
                yield "advice: keep", accuracy <= 1 / len(self.labels.classes)
            dropped += [name] * tags.endswith("drop")
        if dropped:
            yield "advice: drop", self._loss_without(dropped) > 0.01
        if panel := re.search(r"annotators is (.*?), for \d+% of", text_of(self.markup)):
            rest = [name for name in votes.annotators if repr(name) not in panel[1]]
            yield "the smallest panel", self._loss_without(rest) > 0.03

    def _flags(self, tags: str, theirs: np.ndarray, right: np.ndarray) -> Checks:
        votes = self.labels.votes
        others = ~theirs & np.isin(votes.row, votes.row[theirs])
        if flag := re.match("one class|random|often wrong", tags):
            yield f"flag: {flag[0]}", right[theirs].mean() >= right[others].mean()
        if partner := re.search(r"copies ([^ ;]+)", tags):
            partners = votes.annotator == votes.annotators.index(partner[1])
            cells = votes.row.astype(int) * len(self.labels.classes) + votes.label
            mistakes = cells[theirs & ~right & np.isin(votes.row, votes.row[partners])]
            shared = np.isin(mistakes, cells[partners]).sum()
            yield "flag: copies", shared < max(3, len(mistakes) / 2)
        if side := re.search("harsh|lenient", tags):
            values = scale_values(self.labels.order, self.labels.classes)
            gaps = values[votes.label] - values[self.truth[votes.row]]
            is_lower = gaps[theirs].mean() < gaps[others].mean()
            yield "flag: harsh or lenient", is_lower != (side[0] == "harsh")

    def _loss_without(self, names: list[str]) -> float:
        """Resolve again without these annotators. A row that loses all its votes is wrong."""
        path, key = self.run.with_suffix(".json"), "|".join(sorted(names))
        scores = json.loads(path.read_text()) if path.exists() else {}
        if key not in scores:
            fewer = without_annotators(self.labels, np.isin(self.labels.votes.annotators, names))
            chosen = outcome_of(infer(fewer), gold=self.resolution.gold).resolution.chosen
            scores[key] = self.score_of(np.where(fewer.sizes > 0, chosen, -2))
            path.write_text(json.dumps(scores))
        return self.score - scores[key]


def checked(runs: Path, name: str, case: str) -> list[dict]:
    page = Page(runs / name / case, read(DATA / name / "truth.csv"))
    parts = page.quality, page.safety, page.gains, page.classes, page.annotators
    checks = (check for part in parts for check in part())
    return [{"set": name, "case": case, "statement": s, "wrong": bool(w)} for s, w in checks]


def tally(checks: list[dict]) -> list[dict]:
    """Count each kind of statement. In the percentage, each page counts once."""
    rows = {}
    for (statement, case), part in pd.DataFrame(checks).groupby(["statement", "case"]):
        share = part.groupby("set").wrong.mean().mean()
        row = rows.setdefault(statement, {"statement": statement} | dict.fromkeys(CASES, ""))
        row[case] = f"{part.wrong.sum()} of {len(part)} ({share:.0%})"
    return list(rows.values())


def main() -> None:
    parser = parser_for(__doc__)
    parser.add_argument("--runs", type=Path, required=True, help="The folder that keeps the runs.")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--sets", default="*/*", help="A pattern for the sets' folders.")
    options, checks = parser.parse_args(), []
    options.out.mkdir(parents=True, exist_ok=True)
    warnings.simplefilter("ignore", PartialLabelWarning)
    for folder in sorted(path for path in DATA.glob(options.sets) if path.parent.name in KINDS):
        name = f"{folder.parent.name}/{folder.name}"
        for case in CASES:
            if (run := options.runs / name / case).exists():
                write_page(run)
            else:
                make_run(folder, case, run)
            checks += checked(options.runs, name, case) if run.exists() else []
        pd.DataFrame(checks).to_csv(options.out / "report-statements.csv", index=False)
    report(tally(checks), options.out / "report-claims.json")


if __name__ == "__main__":
    main()

"""An experiment's results as Markdown, LaTeX and CSV, beside the published figures."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from math import inf
from pathlib import Path
from statistics import mean, stdev
from typing import Any

import numpy as np
from scipy.special import stdtr

from partiallabel.data.cells import write_csv
from partiallabel.experiments.cells import SHOTS, Cell
from partiallabel.experiments.plan import Choices
from partiallabel.experiments.recipes import BUDGETS, EXPERIMENTS, PROPER_NAMES, SUPERVISED, Column
from partiallabel.experiments.tuning import SEARCHED
from partiallabel.support.files import write_text
from partiallabel.support.plugins import is_reference

LEVEL = 0.05  # This is the customary level of significance, which the caption states.


def _p_value(gaps: list[float]) -> float:
    """Return a two-sided t-test's p-value, or the sign test's where the gaps have no spread."""
    if np.ptp(gaps) < 1e-9:
        return 2.0 ** (1 - len(gaps)) if abs(gaps[0]) > 1e-9 else 1.0
    statistic = abs(np.mean(gaps)) / np.std(gaps, ddof=1) * len(gaps) ** 0.5
    return float(2 * stdtr(len(gaps) - 1, -statistic))


def behind_the_best(scores: Mapping[str, Mapping[int, float]]) -> set[str]:
    """Return the rows that are behind the best by more than the seeds explain.

    `scores` has each row's accuracy by seed. A seed fixes the candidate sets, so two rows get a
    paired t-test on the seeds that both have. The best row is known only afterwards, so Holm's
    method allows for the tests of all pairs.
    """
    best, tests = max(scores, key=lambda row: mean(scores[row].values()), default=""), []
    for one, other in combinations(scores, 2):
        seeds = scores[one].keys() & scores[other].keys()
        if len(gaps := [scores[one][seed] - scores[other][seed] for seed in seeds]) > 1:
            tests.append((_p_value(gaps), *((one, other) if mean(gaps) > 0 else (other, one))))
    behind = set()
    for rank, (p_value, winner, loser) in enumerate(sorted(tests)):
        if p_value * (len(tests) - rank) >= LEVEL:
            break
        if winner == best:
            behind.add(loser)
    return behind


# These are the texts of a table, of which the first line is the header.
Lines = Sequence[Sequence[str]]

_LATEX = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "`": ""}
    | {"±": r"$\pm$", "†": r"$^\dagger$"}
)


def _markdown(title: str, lines: Lines, caption: str) -> str:
    header, *body = ([text.replace("|", r"\|") for text in line] for line in lines)
    rule = ["---", *["--:"] * (len(header) - 1)]
    table = "".join(f"| {' | '.join(line)} |\n" for line in (header, rule, *body))
    return f"# {title}\n\n{table}\n{caption}\n"


def _latex_table(label: str, lines: Lines, caption: str, bold: Collection[tuple[int, int]]) -> str:
    """Return a `table` that needs no package. `bold` lists places as (line, column)."""

    def entry(line: int, column: int, text: str) -> str:
        figure, bracket, rest = text.translate(_LATEX).partition(" (")
        return (rf"\textbf{{{figure}}}" if (line, column) in bold else figure) + bracket + rest

    header, *body = (
        " & ".join(entry(line, column, text) for column, text in enumerate(texts)) + r" \\"
        for line, texts in enumerate(lines)
    )
    parts = [
        r"\begin{table}",
        r"\centering",
        rf"\caption{{{caption.translate(_LATEX)}}}",
        rf"\label{{tab:{label}}}",
        rf"\begin{{tabular}}{{l{'r' * (len(lines[0]) - 1)}}}",
        *(r"\hline", header, r"\hline", *body, r"\hline"),
        r"\end{tabular}",
        r"\end{table}",
    ]
    return "\n".join(parts) + "\n"


CHOSEN = "chosen on held-out sets"

Done = list[tuple[Cell, dict[str, Any]]]
Scores = dict[str, dict[str, dict[int, float]]]  # Accuracy by column, row and seed.


def _scores(cells: list[Cell], done: Done) -> Scores:
    """Return the accuracies. A long-tailed column is followed by one for each third of classes."""
    scores: Scores = {}
    for title in dict.fromkeys(cell.column for cell in cells):
        scores[title] = {}
        for cell, result in (pair for pair in done if pair[0].column == title):
            shots = {f"{title}, {k}-shot": v for k, v in result.get("shots", {}).items()}
            for column, accuracy in ({title: result["accuracy"]} | shots).items():
                scores.setdefault(column, {}).setdefault(cell.row, {})[cell.request.seed] = accuracy
    return scores


def _winners(done: Done) -> dict[str, dict[int, str]]:
    """Return, by column and seed, the row under which the held-out sets are likeliest."""
    rivals = [(c, r["held_out_likelihood"]) for c, r in done if c.row != SUPERVISED]
    winners: dict[str, dict[int, str]] = defaultdict(dict)
    for cell, _ in sorted((p for p in rivals if p[1] is not None), key=lambda pair: -pair[1]):
        winners[cell.column].setdefault(cell.request.seed, cell.row)
    return {title: dict(sorted(rows.items())) for title, rows in winners.items()}


def _spread(values: list[float]) -> str:
    if not values:
        return "not run"
    text = f"{100 * mean(values):.2f}"
    return f"{text} ± {100 * stdev(values):.2f}" if len(values) > 1 else text


def _column(
    rows: list[str], scores: dict[str, dict[int, float]], column: Column | None
) -> list[str]:
    behind = behind_the_best({row: scores[row] for row in scores if row != SUPERVISED})
    texts = []
    for row in rows:
        text = _spread(list(scores.get(row, {}).values()))
        if row in behind:
            text += "†"
        if column and row in column.published:
            text += f" ({column.published[row]:.2f})"
        texts.append(text)
    return texts


def _latex(label: str, lines: Lines, caption: str, scores: Scores, rows: list[str]) -> str:
    """Return the table with the best partial-label means in bold."""
    bold = set()
    for column, by_row in enumerate(scores.values(), 1):
        means = {row: round(mean(by_row[row].values()), 4) for row in by_row if row != SUPERVISED}
        best = [row for row in means if means[row] == max(means.values())]
        bold |= {(rows.index(row) + 1, column) for row in best}
    return _latex_table(label, lines, caption, bold)


def proper_names(rows: Sequence[str]) -> dict[str, str]:
    """Return each row's name as papers spell it. The user's own method has its class's name."""
    names = {}
    for row in rows:
        method, bracket, settings = row.partition("(")
        method = method.strip()
        name = method.rpartition(":")[2] if is_reference(method) else method
        names[row] = PROPER_NAMES.get(method.lower(), name) + (bracket and f" ({settings}")
    uses = Counter(names.values())
    return {row: name if uses[name] == 1 else row for row, name in names.items()}


def write_table(
    name: str,
    cells: list[Cell],
    columns: list[Column],
    protocol: list[str],
    choices: Choices,
    out: Path,
) -> str:
    """Write the table of the cells that have finished, in every format. Return the Markdown."""
    done = [(cell, result) for cell in cells if (result := cell.result(out))]
    scores, rows = _scores(cells, done), list(choices.rows)
    winners = _winners(done) if EXPERIMENTS[name].chooses else {}
    by_title = {column.title: column for column in columns}

    def lines(names: Mapping[str, str]) -> Lines:
        table = [["Method", *names.values(), *([CHOSEN, "choice per seed"] if winners else [])]]
        for title, by_row in scores.items():
            table.append([title, *_column(rows, by_row, by_title.get(title))])
            if winners:
                chosen = winners.get(title, {})
                accuracies = [by_row[row][seed] for seed, row in chosen.items()]
                table[-1] += [_spread(accuracies), ", ".join(names[r] for r in chosen.values())]
        return list(zip(*table, strict=True))

    published = any(column.published for column in columns)
    caption = " ".join(
        [*_protocol(name, choices, protocol, done, published), *_cut_off(cells, out)]
    )
    stem = name if name == "real-world" else f"{name}-{choices.budget}"
    write_text(
        out / f"{stem}.md", text := _markdown(name, lines({row: row for row in rows}), caption)
    )
    write_text(out / f"{stem}.tex", _latex(stem, lines(proper_names(rows)), caption, scores, rows))
    _write_csv_files(cells, done, out, stem)
    return text


def _write_csv_files(cells: list[Cell], done: Done, out: Path, stem: str) -> None:
    shots = SHOTS if any("shots" in result for _, result in done) else ()
    write_csv(
        out / f"{stem}.csv",
        ["method", "data", "seed", "accuracy", "resolved", "seconds", *shots],
        (
            [c.row, c.column, c.request.seed, r["accuracy"], r["resolved"], round(r["seconds"], 1)]
            + [r["shots"].get(group, "") for group in shots]
            for c, r in done
        ),
    )
    fields = ["fold", "try", *SEARCHED, "covering_rate", "likelihood", "chosen"]
    if tries := [
        [cell.row, cell.column, cell.request.seed, *(record.get(name, "") for name in fields)]
        for cell, result in done
        if cell.tries > 1
        for record in result["tries"]
    ]:
        write_csv(out / f"{stem}-tries.csv", ["method", "data", "seed", *fields], tries)
    points = [
        [cell.row, cell.column, cell.request.seed, *point]
        for cell in cells
        for point in cell.curve(out).points().items()
    ]
    if points:
        write_csv(
            out / f"{stem}-curves.csv", ["method", "data", "seed", "epoch", "accuracy"], points
        )


def _cut_off(cells: list[Cell], out: Path) -> list[str]:
    """Describe each unfinished cell by its latest point. Test labels would choose its best."""
    return [
        f"Unfinished, and not in the table: {cell.column}, {cell.row}, seed {cell.request.seed} "
        f"was at {100 * points[max(points)]:.2f} after epoch {max(points)}."
        for cell in cells
        if cell.result(out) is None and (points := cell.curve(out).points())
    ]


def _protocol(
    name: str, choices: Choices, data: list[str], done: Done, published: bool
) -> list[str]:
    """Return the sentences of the caption, which say how the figures were measured."""
    sentences = [
        f"Test accuracy in % after the last epoch, mean ± sd over {choices.seeds} seed(s)."
    ]
    if choices.seeds > 1:
        sentences.append(
            f"† marks a method that is significantly behind its column's best (paired t-test over "
            f"seeds, with Holm's correction for all pairs of methods, at {LEVEL})."
        )
    else:
        sentences.append("One seed cannot show which differences are significant.")
    if name != "real-world":
        sentences.append(f"Budget `{choices.budget}`: {BUDGETS[choices.budget]}.")
    sentences += data
    if any("shots" in result for _, result in done):
        sentences.append(
            "A long tail keeps only some of the training rows. Many-shot and few-shot are the "
            "thirds of the classes with the most and the fewest of them."
        )
    if epochs := sorted({result["settings"].get("epochs") for _, result in done} - {None}):
        sentences.append(f"Epochs: {', '.join(map(str, epochs))}.")
    if short := [r for _, r in done if 2 * r["settings"].get("epochs", inf) < r["budget_epochs"]]:
        sentences.append(
            f"This run is too short to compare methods: it has under half of the budget's "
            f"{short[0]['budget_epochs']} epochs, and some methods disambiguate later than others."
        )
    if choices.tune > 1:
        sentences.append(
            f"Each method that trains a network had the same {choices.tune} tries of learning "
            "rate, weight decay and batch size, judged by the covering rate of held-out sets."
        )
        if untuned := dict.fromkeys(cell.row for cell, _ in done if cell.tries == 1):
            sentences.append(f"Not tuned: {', '.join(proper_names(list(untuned)).values())}.")
    sentences.append("Nothing is chosen on test labels.")
    if choices.overrides:
        sentences.append(f"Changed settings: {dict(choices.overrides)}.")
    if published:
        sentences.append(
            f"In brackets: the published figure ({EXPERIMENTS[name].source}), for a ResNet-18 "
            "trained from scratch for 800 epochs or more on 50,000 images."
        )
        changed = choices.epochs or choices.overrides or choices.encoder != "auto"
        if choices.budget != "paper" or changed:
            sentences.append("The protocol here differs, so the two are not like for like.")
    return sentences

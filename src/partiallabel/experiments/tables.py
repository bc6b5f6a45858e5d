"""An experiment's results as Markdown and CSV, beside the published figures."""

from collections import defaultdict
from pathlib import Path
from statistics import mean, stdev
from typing import Any

from partiallabel.data.cells import write_csv
from partiallabel.experiments.cells import Cell
from partiallabel.experiments.plan import Choices
from partiallabel.experiments.recipes import BUDGETS, EXPERIMENTS, SUPERVISED, Column
from partiallabel.files import write_text

CHOSEN = "chosen on held-out sets"


def _spread(values: list[float]) -> str:
    if not values:
        return "not run"
    return f"{100 * mean(values):.2f}" + (
        f" ± {100 * stdev(values):.2f}" if len(values) > 1 else ""
    )


def write_table(
    name: str,
    cells: list[Cell],
    columns: list[Column],
    protocol: list[str],
    choices: Choices,
    out: Path,
) -> str:
    experiment = EXPERIMENTS[name]
    done = [(cell, result) for cell in cells if (result := cell.result(out))]
    scores: dict[tuple[str, str], list[float]] = defaultdict(list)
    rivals: dict[tuple[str, int], list[tuple[float, str, float]]] = defaultdict(list)
    for cell, result in done:
        scores[cell.row, cell.column].append(result["accuracy"])
        if experiment.chooses and result["held_out"] and cell.row != SUPERVISED:
            entry = result["held_out"]["likelihood"], cell.row, result["accuracy"]
            rivals[cell.column, cell.request.seed].append(entry)
    winners: dict[str, list[str]] = defaultdict(list)
    for (title, _), entries in rivals.items():
        _, row, accuracy = max(entries, key=lambda entry: entry[0])
        scores[CHOSEN, title].append(accuracy)
        winners[title].append(row)

    titles = list(dict.fromkeys(cell.column for cell in cells))
    published = {column.title: column.published for column in columns}
    lines: list[list[Any]] = [["Method", *titles], ["---", *["--:"] * len(titles)]]
    for row in [*choices.rows, *[CHOSEN] * bool(winners)]:
        theirs = [published.get(title, {}).get(row) for title in titles]
        ours = [_spread(scores[row, title]) for title in titles]
        lines.append(
            [row, *(a + (f" ({b:.2f})" if b else "") for a, b in zip(ours, theirs, strict=True))]
        )
    if winners:
        lines.append(["choice per seed", *(", ".join(winners[title]) for title in titles)])
    text = f"# {name}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)
    text += (
        "\n" + " ".join(_protocol(name, choices, protocol, done, any(published.values()))) + "\n"
    )
    stem = name if name == "real-world" else f"{name}-{choices.budget}"
    write_text(out / f"{stem}.md", text)
    write_csv(
        out / f"{stem}.csv",
        ["method", "data", "seed", "accuracy", "resolved", "seconds"],
        (
            [c.row, c.column, c.request.seed, r["accuracy"], r["resolved"], round(r["seconds"], 1)]
            for c, r in done
        ),
    )
    return text


def _protocol(
    name: str, choices: Choices, data: list[str], done: list[tuple[Cell, Any]], published: bool
) -> list[str]:
    epochs = ", ".join(map(str, sorted({result["settings"]["epochs"] for _, result in done})))
    sentences = [
        f"Test accuracy in % after the last epoch, mean ± sd over {choices.seeds} seed(s)."
    ]
    if name != "real-world":
        sentences.append(f"Budget `{choices.budget}`: {BUDGETS[choices.budget]}.")
    sentences += [*data, f"Epochs: {epochs}. Nothing is chosen on test labels."]
    if choices.overrides:
        sentences.append(f"Changed settings: {dict(choices.overrides)}.")
    if published:
        sentences.append(
            f"In brackets: the published figure ({EXPERIMENTS[name].source}), for a ResNet-18 "
            "trained from scratch for 800 epochs on 50,000 images."
        )
        if (
            choices.budget != "paper"
            or choices.epochs
            or choices.overrides
            or choices.encoder != "auto"
        ):
            sentences.append("The protocol here differs, so the two are not like for like.")
    return sentences

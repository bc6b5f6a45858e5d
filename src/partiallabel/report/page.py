"""Filling the templates. Users' text is escaped by Jinja, or set as text by the scripts."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from functools import cache, partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from partiallabel.analysis import summary
from partiallabel.analysis.annotators import crowd_confusions
from partiallabel.analysis.assessment import SURE, assess, measured_misses
from partiallabel.analysis.rows import resolved_rows, review_queue, suspect_rows
from partiallabel.data.scales import in_scale_order
from partiallabel.data.tallies import describe_labels
from partiallabel.errors import counted, shorten
from partiallabel.inference.outcome import Outcome
from partiallabel.inference.resolution import Resolution
from partiallabel.inference.tags.decision import set_confidence
from partiallabel.report.agreement import FEWEST_ROWS, agreement_map
from partiallabel.report.annotators import annotator_cards, raters
from partiallabel.report.calibration import calibration
from partiallabel.report.gallery import Gallery, class_members, laid_out
from partiallabel.report.opening import opening
from partiallabel.support.commands import command_line, naming

_CURVES = {
    "loss": "Loss",
    "mean_largest_target": "Mean confidence of the training targets",
    "r1": "Class tightness (R1)",
}
_COLOURS = "3b7dd8 e8822a 35a060 d8475a 9367d0 1fa8b8 c9a21b d569b0 8a6a4f 7f9c2c".split()
_GOLDEN_ANGLE = 137.5  # Steps of this many degrees keep any number of further hues apart.
# These keep the page small whatever the data: a name's characters, a row's candidates, the listed
# columns, and the points of a training curve.
_LONGEST_NAME, _MOST_CANDIDATES, _MOST_LISTED, _CURVE_POINTS = 500, 100, 10_000, 200
_MOST_TAGS = 12  # A card lists so many of a row's tags, and stays a card.
_RINGED_ONE_IN = 6  # If more of the map's points had a ring, none would stand out.


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("partiallabel.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        optimized=False,  # Each template is filled once, so folding its constants only costs time.
    )
    environment.filters["percent"] = lambda value: f"{value:.0%}"
    environment.filters["count"] = lambda value: f"{round(value):,}"
    environment.filters["short"] = lambda text, length=_LONGEST_NAME: shorten(str(text), length)
    environment.filters["counted"] = lambda n, one, many="": counted(n, one, many or f"{one}s")
    environment.filters["in_words"] = summary.learner_in_words
    environment.tests["known"] = lambda value: isinstance(value, int | float) and value == value
    return environment


def _render(**values: Any) -> str:
    """Fill the report's template. The page may run only its own script, and may fetch nothing."""
    environment = _environment()
    assert environment.loader is not None
    script = environment.loader.get_source(environment, "report.js")[0]
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return environment.get_template("report.html").render(script=script, digest=digest, **values)


def _colour(rank: int) -> str:
    if rank < len(_COLOURS):
        return f"#{_COLOURS[rank]}"
    return f"hsl({rank * _GOLDEN_ANGLE % 360:.0f} 50% 55%)"


def _curves(history: Sequence[Mapping[str, float]]) -> list[dict[str, Any]]:
    """Return the training curves, with their points in the units of the template's chart."""
    curves = []
    for key, title in _CURVES.items():
        values = np.array([row[key] for row in history if key in row])
        if len(values) > 1:
            kept = np.unique(np.linspace(0, len(values) - 1, _CURVE_POINTS).astype(int))
            heights = (values[kept] - values.min()) / (np.ptp(values) or 1)
            across = 44 + kept / (len(values) - 1) * 250
            points = " ".join(
                f"{x:.1f},{y:.1f}" for x, y in zip(across, 120 - heights * 110, strict=True)
            )
            curves.append(
                {"title": title, "points": points, "low": values.min(), "high": values.max()}
            )
    return curves


def _data_name(record: Any) -> str:
    """Return the data's file name alone, since a report is passed on and folders are private."""
    name = PurePosixPath(record.data.path).name if record.data else ""
    return "" if name == ".." else name


def _example(resolution: Resolution, gallery: Gallery, row: int) -> dict[str, Any]:
    """Describe a row for its card, or for its point on the map.

    `classes` holds its label, or its tags. `tags` lists the tags that it was given or offered, each
    with its probability and whether it was given.
    """
    labels, chances = resolution.labels, resolution.distributions[row]
    candidates = labels.candidates.indices[slice(*labels.candidates.indptr[row : row + 2])]
    names = [shorten(labels.classes[k], _LONGEST_NAME) for k in candidates[:_MOST_CANDIDATES]]
    more = [f"and {len(candidates) - len(names):,} more"] if len(candidates) > len(names) else []
    chosen = resolution.chosen[row]
    classes = np.flatnonzero(chosen).tolist() if labels.are_tags else [int(chosen)]
    confidence = set_confidence(chances[None], chosen)[0] if labels.are_tags else chances[chosen]
    listed = {*classes, *candidates.tolist()} if labels.are_tags else ()
    return gallery.previews[row] | {
        "id": shorten(labels.ids[row], _LONGEST_NAME),
        "label": shorten(" | ".join(labels.classes[k] for k in classes) or "no tag", _LONGEST_NAME),
        "candidates": names + more,
        "candidate_count": len(candidates),
        "confidence": round(float(confidence), 3),
        "classes": classes,
        "tags": [
            (shorten(labels.classes[k], _LONGEST_NAME), round(float(chances[k]), 3), k in classes)
            for k in sorted(listed, key=lambda k: -chances[k])[:_MOST_TAGS]
        ],
    }


def _suspect(resolution: Resolution, gallery: Gallery, row: int) -> dict[str, Any]:
    """Describe a suspect row, with its likeliest class outside its set."""
    labels = resolution.labels
    outside = resolution.distributions[row] * ~labels.candidates[[row]].toarray()[0]
    likeliest = shorten(labels.classes[outside.argmax()], _LONGEST_NAME)
    return _example(resolution, gallery, row) | {"likeliest": likeliest, "outside": outside.sum()}


class Tables(NamedTuple):
    """The content of a run's CSV files, each under its file's name."""

    labels: pd.DataFrame
    classes: pd.DataFrame
    annotators: pd.DataFrame
    pairs: pd.DataFrame
    confusions: pd.DataFrame


def _crowd(outcome: Outcome, tables: Tables, sizes: Mapping[str, float]) -> dict[str, Any] | None:
    """Return what the sections on annotators show, or None where no annotator is named."""
    if not (cards := annotator_cards(outcome, tables.annotators, tables.confusions, sizes)):
        return None
    crowd = {"cards": cards, "count": len(tables.annotators), "map": agreement_map(tables.pairs)}
    crowd |= {"fewest_rows": FEWEST_ROWS, "raters": raters(tables.annotators)}
    if outcome.resolution.labels.are_tags:
        return crowd | {"alpha": [], "is_judged": tables.annotators["f1"].notna().any()}
    return crowd | {
        "alpha": list(summary.on_agreement(outcome.resolution.labels)),
        "is_judged": tables.annotators["accuracy"].notna().any(),
        "dropping": list(summary.on_dropping(outcome)),
        "panel": summary.on_the_panel(outcome),
    }


def render_report(
    record: Any,
    outcome: Outcome,
    tables: Tables,
    history: Sequence[Mapping[str, float]],
    gallery: Gallery,
    run: Path,
) -> str:
    """Return the report's HTML. `run` is its folder's name, for its title and its commands."""
    resolution, assessment, rows = outcome.resolution, assess(outcome), tables.labels
    members, are_tags = class_members(resolution), resolution.labels.are_tags
    gallery, names = laid_out(gallery, members), resolution.labels.classes
    counts = np.array([len(members[index]) for index in range(len(names))])
    estimates = tables.classes[tables.classes["group"] == ""].to_dict("records")
    example = partial(_example, resolution, gallery)
    classes = []
    for rank, index in enumerate(np.argsort(-counts, kind="stable").tolist()):
        typical, doubtful = gallery.classes.get(index, ([], []))
        sureness = resolution.distributions[members[index], index].sum(dtype=float)
        classes.append(
            {
                "index": index,
                "name": shorten(names[index], _LONGEST_NAME),
                "colour": _colour(rank),
                "count": int(counts[index]),
                "estimate": estimates[index],
                "confidence": float(sureness / max(counts[index], 1)),
                "typical": [*map(example, typical)],
                "doubtful": [*map(example, doubtful)],
            }
        )
    points: list[Any] = [example(row) | {"x": x, "y": y} for row, x, y in gallery.points]
    for point in points:  # A row with several tags takes the colour of its rarest.
        point["class"] = min(point["classes"], key=counts.__getitem__, default=None)
    mapped = {index for point in points for index in point["classes"]}
    legend = [one for one in classes if one["index"] in mapped]
    points.sort(key=lambda point: point["confidence"])
    ringed = sum(
        point["confidence"] < SURE for point in points[: -(-len(points) // _RINGED_ONE_IN)]
    )
    chart = {
        "points": points,
        "doubtful": ringed,
        "prototypes": [
            {"class": index, "label": shorten(names[index], _LONGEST_NAME), "x": x, "y": y}
            for index, x, y in gallery.prototypes
        ],
        "colours": {one["index"]: one["colour"] for one in legend},
    }
    scale = in_scale_order(resolution.labels)
    sizes = {names[index]: int(counts[index]) for index in scale or range(len(names))}
    places = np.argsort(scale or [])
    has_votes = resolution.labels.votes is not None
    can_show_confusions = not are_tags and (has_votes or assessment.basis != "not known")
    return _render(
        record=record,
        name=_data_name(record),
        opening=opening(outcome, rows, has_classifier=record.model is not None),
        basis=assessment.basis,
        why_not_measured=summary.why_not_measured(outcome),
        calibration=assessment.measured and assessment.rows and calibration(assessment.measured),
        are_tags=are_tags,
        run=run,
        naming=partial(naming, run),
        command_line=command_line,
        description=describe_labels(resolution.labels),
        rows=len(rows),
        has_votes=has_votes,
        unsure=int((review_queue(rows)["confidence"] < SURE).sum()),
        class_count=int((counts > 0).sum()),
        classes=classes,
        charted=sorted(classes, key=lambda one: places[one["index"]]) if scale else classes,
        chart=chart if gallery.prototypes else None,
        legend=legend,
        curves=_curves(history),
        epochs=len(history),
        confusions=crowd_confusions(outcome) if can_show_confusions else [],
        misses=None if are_tags else measured_misses(outcome),
        other_rows=assessment.rows,
        on_misses=[] if are_tags else list(summary.on_missed_truths(outcome)),
        suspects=[
            *map(example if are_tags else partial(_suspect, resolution, gallery), gallery.suspects)
        ],
        suspect_count=len(suspect_rows(rows)),
        crowd=_crowd(outcome, tables, sizes),
        most_listed=_MOST_LISTED,
    )


def render_opening(outcome: Outcome, cautions: Sequence[str], *, has_classifier: bool) -> str:
    """Return the top of the report, for a notebook."""
    resolution = outcome.resolution
    return (
        _environment()
        .get_template("notebook.html")
        .render(
            opening=opening(outcome, resolved_rows(resolution), has_classifier=has_classifier),
            cautions=cautions,
        )
    )

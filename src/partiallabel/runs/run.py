"""A finished run: in memory, and to and from its folder."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from msgspec.structs import replace

from partiallabel.analysis.kinds import kind_of
from partiallabel.analysis.rows import resolved_rows
from partiallabel.data.cells import escaped, write_csv, write_escaped
from partiallabel.errors import InputError, PartialLabelError, warn
from partiallabel.inference.outcome import Outcome
from partiallabel.inference.resolution import Resolution
from partiallabel.pipeline.model import Model
from partiallabel.report.gallery import Gallery
from partiallabel.runs import folder as files
from partiallabel.runs.models import read_model, write_weights
from partiallabel.runs.outcomes import read_outcome, read_resolution, read_row_hashes, write_outcome
from partiallabel.runs.reading import moved_source
from partiallabel.runs.record import Record, read_record, write_record
from partiallabel.support.chunks import row_chunks
from partiallabel.support.files import write_bytes, write_text
from partiallabel.support.install import require_backbones


@dataclass(frozen=True)
class Run:
    """Everything that a run folder holds.

    Attributes
    ----------
    model
        The classifier, or None where labels were resolved without one.
    all_ids
        Where some rows could not be read, the ids of all rows in input order.
    origin
        The folder that the run was opened from.
    kept
        Files from `origin` that are saved as they are, since they cannot be made again.
    golden
        The golden answers that the labels' export held, by id.
    hashes
        The `row_hashes` of a fit, by which rows that moved or changed are recognised.
    """

    record: Record
    outcome: Outcome
    model: Model | None = None
    history: Sequence[Mapping[str, float]] = ()
    gallery: Gallery = field(default_factory=Gallery)
    all_ids: Sequence[str] | None = None
    origin: Path | None = None
    kept: Mapping[str, bytes] = field(default_factory=dict)
    golden: Mapping[str, str] = field(default_factory=dict)
    hashes: np.ndarray | None = None

    def save(self, folder: Path) -> None:
        """Write to a new or empty folder."""
        files.existing_record(folder)  # A wrong folder is refused before it gets a lock file.
        with files.locked(folder):
            if files.existing_record(folder):
                raise InputError(f"{folder} already holds a run. Save to another folder.")
            files.begin(
                folder, Record(finished=False, request=None, fingerprint="", data=None, notes=[])
            )
            self.write(folder)

    def write(self, folder: Path) -> None:
        """Write every file. The record goes last, and marks the run as finished."""
        from partiallabel.report.page import Tables, render_report  # Reading a run needs no Jinja.

        record, resolution = self.record, self.outcome.resolution
        checksums = write_outcome(folder, self.outcome, self.all_ids, self.hashes)
        if self.model:
            checksums[files.WEIGHTS] = write_weights(folder, self.model)
            if not write_history(folder, self.history):
                warn(
                    f"{folder / files.HISTORY} is open in another program, so the last epochs "
                    "could not be added to it."
                )
        kind = kind_of(resolution.labels)
        rows = resolved_rows(resolution)
        whole = with_unreadable(rows, self.all_ids) if self.all_ids else rows
        write_frame(folder / "labels.csv", whole)
        tables = Tables(
            rows,
            kind.counts(self.outcome),
            kind.annotators(self.outcome),
            kind.pairs(resolution.labels),
            kind.confusions(self.outcome),
        )
        write_frame(folder / "classes.csv", tables.classes)
        if self.golden:
            write_csv(folder / files.OFFERED_GOLD, ["id", "label"], self.golden.items())
        if len(tables.annotators):
            write_frame(folder / "annotators.csv", tables.annotators)
            write_frame(folder / "pairs.csv", tables.pairs)
            write_frame(folder / "confusions.csv", tables.confusions)
        if files.REPORT not in self.kept:
            run = Path(folder.resolve().name)
            page = render_report(record, self.outcome, tables, self.history, self.gallery, run)
            write_text(folder / files.REPORT, page)
        for name, content in self.kept.items():
            write_bytes(folder / name, content)
        if self.origin and (checkpoints := self.origin / files.CHECKPOINTS).is_dir():
            shutil.copytree(checkpoints, folder / files.CHECKPOINTS, dirs_exist_ok=True)
        if self.origin and record.data:
            record = replace(record, data=moved_source(record.data, self.origin, folder))
        write_record(folder, replace(record, checksums=checksums))


def finished(start: Record, outcome: Outcome, **classifier_fields: Any) -> Record:
    """Return the record of a run that began as `start` and ended with `outcome`."""
    labels = outcome.resolution.labels
    kind = kind_of(labels)
    record = replace(
        start,
        finished=True,
        classes=list(labels.classes),
        tags=labels.are_tags,
        order=list(labels.order),
        taxonomy=labels.taxonomy.edges if labels.taxonomy else None,
        held_out=outcome.held_out,
        measured=outcome.measured,
        label_model=outcome.label_model.kind if outcome.label_model else None,
        **classifier_fields,
    )
    return replace(
        record,
        summary=kind.findings(outcome, record.trials),
        cautions=[*record.warnings, *kind.cautions(outcome, has_classifier=bool(record.model))],
    )


def write_history(folder: Path, history: Sequence[Mapping[str, float]]) -> bool:
    """Write `history.csv`, and return whether that was possible.

    Windows cannot replace a file that is open in a spreadsheet, and a fit must go on all the same.
    """
    names = list(dict.fromkeys(name for row in history for name in row))
    try:
        write_csv(folder / files.HISTORY, names, ([row.get(n) for n in names] for row in history))
    except PartialLabelError as error:
        if not isinstance(error.__cause__, PermissionError):
            raise
        return False
    return True


class RunFolder:
    """A finished run on disk. Each part is read when it is asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.record = folder, read_record(folder)
        if not self.record.finished:
            flag = " with --resume" if self.record.request else ""
            raise InputError(f"The run in {folder} has not finished. Repeat its command{flag}.")

    def resolution(self) -> Resolution:
        return read_resolution(self.folder, self.record)[0]

    def has_unreadable_rows(self) -> bool:
        return read_resolution(self.folder, self.record)[1] is not None

    def model(self, encoder: Any = None) -> Model:
        if self.record.model is None:
            raise InputError(
                f"{self.folder} holds resolved labels and no classifier. To get one, give the "
                "examples and the labels to `partiallabel fit`."
            )
        for name, column_type in self.record.model.schema.items():
            if column_type in ("text", "image"):
                require_backbones(f"The {column_type} column {name!r} of {self.folder}")
        return read_model(self.folder, self.record, encoder)

    def whole(self, encoder: Any = None) -> Run:
        """Read all of the run, so that it can be saved elsewhere."""
        folder, record = self.folder, self.record
        model = read_model(folder, record, encoder) if record.model else None
        resolution, all_ids = read_resolution(folder, record)
        names = [files.REPORT, files.HISTORY, files.OFFERED_GOLD, files.CHANGES, *files.DECISIONS]
        kept = {name: (folder / name).read_bytes() for name in names if (folder / name).is_file()}
        history = []
        if kept.get(files.HISTORY, b"").strip():
            with files.matching(folder / files.HISTORY):
                history = pd.read_csv(folder / files.HISTORY).to_dict("records")
        outcome = read_outcome(folder, record, resolution)
        return Run(
            record,
            outcome,
            model,
            history,
            all_ids=all_ids,
            origin=folder.resolve(),
            kept=kept,
            hashes=read_row_hashes(folder, record),
        )


def write_frame(path: Path, frame: pd.DataFrame) -> None:
    """Write a DataFrame as CSV, with six decimals and an empty cell for NaN."""

    def cells(column: pd.Series) -> list[object]:
        if column.dtype.kind != "f":
            return escaped(column.tolist())
        values = column.to_numpy(float).round(6)
        return list(np.where(np.isnan(values), "", values.astype(object)))

    parts = (frame.iloc[rows] for rows in row_chunks(*frame.shape))
    lines = (zip(*(cells(part[name]) for name in part), strict=True) for part in parts)
    write_escaped(path, list(frame), chain.from_iterable(lines))


def with_unreadable(rows: pd.DataFrame, ids: Sequence[str]) -> pd.DataFrame:
    """Return a row for each of `ids`. Those that `rows` lacks are empty, and marked unreadable."""
    whole = rows.set_index("id").reindex(pd.Index(ids, name="id")).reset_index()
    if "status" in whole:
        whole["status"] = whole["status"].fillna("unreadable")
    return whole.fillna({name: "" for name in whole if whole[name].dtype.kind != "f"})

"""Where a run's data was, and reading more data the way the run read its own."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from partiallabel.data.dataset import Dataset
from partiallabel.data.labels import Labels
from partiallabel.data.table import Table
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.errors import InputError
from partiallabel.reading.joining import Join
from partiallabel.reading.options import Reading
from partiallabel.reading.reader import Wanted, read_dataset
from partiallabel.reading.tables import read_sheet
from partiallabel.runs.record import Record, Source, read_record


def relative(value: Any, folder: Path) -> Any:
    """Write a path, or each in a list, as seen from `folder`. Other values stay as they are."""
    if isinstance(value, tuple | list):
        return [relative(item, folder) for item in value]
    if not isinstance(value, Path):
        return value
    try:
        return Path(os.path.relpath(value.resolve(), folder.resolve())).as_posix()
    except ValueError:  # Another drive on Windows.
        return value.resolve().as_posix()


def source_of(path: Path, reading: Reading, out: Path, *others: Path | None) -> Source:
    """Record the input of the run in `out`: its data, its reading flags and its `others` files."""
    flags = {name: relative(value, out) for name, value in reading.flags().items()}
    return Source(relative(path, out), flags, [relative(file, out) for file in others if file])


def located(path: Path, folder: Path, *hints: Path | None) -> Path | None:
    """Return where an input of the run in `folder` is now, or None if it cannot be found.

    `path` leads there from the place where the run was made. If the run has moved since, `path`
    without its steps upwards is tried from the `hints`, the run, the working folder and above them.
    """
    if (unmoved := (folder.resolve() / path).resolve()).exists():
        return unmoved
    rest = [part for part in path.parts if part != ".."]
    starts = [start.resolve() for start in (*hints, folder, Path()) if start]
    bases = (base for start in starts for base in (start, *start.parents))
    return next((file for base in bases if rest and (file := base.joinpath(*rest)).exists()), None)


def _label_files(source: Source, folder: Path) -> dict[str, Any]:
    """Return the reading flags that name files, with absolute paths."""

    def absolute(value: Any) -> Any:
        return [*map(absolute, value)] if isinstance(value, list) else folder.resolve() / value

    return {k: absolute(v) for k in ("labels", "taxonomy") if (v := source.reading.get(k))}


def stored_flags(source: Source, folder: Path) -> dict[str, Any]:
    """Return the reading flags that the run in `folder` was given."""
    flags = {name: value for name, value in source.reading.items() if value and name != "questions"}
    flags |= _label_files(source, folder)
    return {name: tuple(v) if isinstance(v, list) else v for name, v in flags.items()}


def source_files(source: Source, folder: Path) -> list[Path]:
    """Return every file that the run in `folder` read."""
    paths = [folder.resolve() / path for path in (source.path, *source.others)]
    for value in _label_files(source, folder).values():
        paths += value if isinstance(value, list) else [value]
    return paths


def moved_source(source: Source, old: Path, new: Path) -> Source:
    """Return the source of a run that moves from the folder `old` to `new`."""
    flags = {name: relative(value, new) for name, value in _label_files(source, old).items()}
    path, *others = (relative(old.resolve() / file, new) for file in (source.path, *source.others))
    return Source(path, source.reading | flags, others)


def read_for_fit(
    path: Path, reading: Reading, resumed: Record | None, earlier: Path | None
) -> tuple[Dataset, Reading]:
    """Read the data of a fit, and return it with the reading flags that applied.

    The flags of the run in the folder `earlier` are added to `reading`. `resumed` is the record of
    the run that the fit goes on with.
    """
    source, added = read_record(earlier).data if earlier else None, dict[str, Any]()
    for name, value in stored_flags(source, earlier).items() if source and earlier else ():
        if name != "labels" and (current := getattr(reading, name)) != value:
            if isinstance(value, tuple) and not set(value) <= set(current):
                added[name] = tuple(dict.fromkeys((*current, *value)))
            elif not current:
                added[name] = value
    reading = replace(reading, **added)
    flags = ", ".join("--" + name.replace("_", "-") for name in added)
    note = f"These reading options were taken over from {earlier}: {flags}."
    # A run is compared with its data as that was read when it was fitted.
    schema = resumed.model.schema if resumed and resumed.outdated and resumed.model else None
    try:
        data = read_dataset(path, reading, schema=schema)
    except InputError as error:
        if not added:
            raise
        remedy = (
            "If those options do not suit the new data, leave out --from, and give that run's "
            "corrections.csv with --corrections."
        )
        raise InputError(f"{error} {note} {remedy}") from error
    if added:
        data.notes.append(note)
    return data, reading


def reading_like(
    record: Record,
    labels: Path | tuple[Path, ...] | None = None,
    label_column: str | None = None,
) -> Reading:
    """Return the run's reading flags, as they apply to other data and other labels."""
    stored = record.data.reading if record.data else {}
    return Reading(
        labels=labels,
        label_column=label_column,
        id_column=stored.get("id_column"),
        separator=stored.get("separator"),
        missing=tuple(stored.get("missing", ())),
        keep_class=tuple(stored.get("keep_class", ())),
        classes=tuple(record.classes),
        exact_names=stored.get("exact_names", False),
        text_column=stored.get("text_column"),
        image_column=stored.get("image_column"),
        encoding=stored.get("encoding"),
        usual_label_column=stored.get("label_column"),
        usual_layout=stored.get("layout"),
        tree=Taxonomy(record.taxonomy) if record.taxonomy else None,
        admits_classes=True,
        questions=tuple(stored.get("questions", ())),
        tags=record.tags,
        one_class=not record.tags,
    )


def read_like(
    record: Record,
    path: Path,
    wanted: Wanted = "nothing",
    labels: Path | tuple[Path, ...] | None = None,
    label_column: str | None = None,
) -> Dataset:
    """Read the columns that the run's model needs, as the run read its own data."""
    reading = reading_like(record, labels, label_column)
    if record.data and reading.usual_layout and wanted == "truth":
        reading = replace(reading, ignore=tuple(record.data.reading.get("ignore", ())))
    schema = record.model.schema if record.model else None
    return read_dataset(path, reading, wanted, schema)


def truth_for(
    record: Record, ids: Sequence[str], files: tuple[Path, ...], label_column: str | None
) -> tuple[np.ndarray, Labels, list[str]]:
    """Return the rows of `ids` that the files are about, their true labels, and reading's notes."""
    reading = reading_like(record, files, label_column)
    data = Dataset(ids, Table(len(ids)))
    sheets = [read_sheet(path, reading) for path in files]
    Join(data, Path("The run")).add_labels(sheets, reading, truth=True)
    assert data.labels is not None
    rows = np.flatnonzero(data.labels.answered)
    return rows, data.labels.take(rows), data.notes

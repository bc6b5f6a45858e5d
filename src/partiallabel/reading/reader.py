"""Reading DATA, of any kind, and its labels."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, Literal

import numpy as np

from partiallabel.data.cells import cell_text
from partiallabel.data.dataset import Dataset
from partiallabel.data.images import is_image_name, list_images
from partiallabel.data.labels import Labels, positions
from partiallabel.data.table import Table
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.errors import InputError, listing, warn
from partiallabel.reading import arrays
from partiallabel.reading.class_names import apply_reading
from partiallabel.reading.combining import build_labels
from partiallabel.reading.corrections import with_corrections
from partiallabel.reading.folders import label_folder, read_folder
from partiallabel.reading.ids import first_repeat, match_ids
from partiallabel.reading.joining import NAME_THE_TAGS, Join, answers_in, label_answers, read_table
from partiallabel.reading.options import Reading, is_part_of, plain, unprefixed
from partiallabel.reading.pairing import by_text, frame_ids
from partiallabel.reading.reserved import with_reserved
from partiallabel.reading.sheet import Sheet
from partiallabel.reading.tables import opening, read_sheet
from partiallabel.reading.tables.frame import from_frame, is_frame
from partiallabel.reading.taxonomies import taxonomy_in, with_taxonomy

# Which labels to read: the candidates, the true labels (for scoring), or none.
Wanted = Literal["candidates", "truth", "nothing"]


def read_dataset(
    path: Path,
    reading: Reading,
    wanted: Wanted = "candidates",
    schema: Mapping[str, str] | None = None,
    *,
    may_be_labels: bool = False,
) -> Dataset:
    """Read examples, and unless nothing is `wanted`, their labels.

    `schema` names the columns that are needed, such as a model's. With `may_be_labels`, `path` may
    be a label file without any features.
    """
    inside: Wanted = "nothing" if reading.labels else wanted
    notes: list[str] = []
    reading = reading if wanted == "nothing" else with_taxonomy(reading, notes)
    table, sheets = None, []
    if path.is_dir():
        data, folder = read_folder(path)
        if inside != "nothing":
            label_folder(data, folder, reading, truth=inside == "truth")
    elif is_image_name(path.name):
        data = Dataset([path.name], Table.of("image", np.array([str(path)], dtype=object)))
    elif path.suffix.lower() in arrays.SUFFIXES:
        data = _read_arrays(path, reading, inside)
    else:
        data, table = read_table(read_sheet(path, reading), reading, inside, schema, may_be_labels)
        sheets.append(table)
    data.notes[:0] = notes
    if reading.labels and wanted != "nothing":
        files = _sheets(reading.label_files, reading)
        sheets += Join(data, path, table).add_labels(files, reading, truth=wanted == "truth")
    if wanted != "nothing" and data.labels is None:
        other = "name them with --label-column, or use --layout annotators for a column per person"
        other = "use a subfolder per class" if path.is_dir() else other
        kind = "true labels" if wanted == "truth" else "labels"
        if reading.tags and table is not None:
            raise InputError(
                f"{path} holds no tags that were recognised. {NAME_THE_TAGS} Or give a label file "
                "with --labels."
            )
        raise InputError(
            f"{path} holds no {kind} that were recognised. Give a label file with --labels, or "
            f"{other}. If it holds only votes, use `partiallabel resolve`."
        )
    if schema is None and wanted == "candidates":
        _check_flags(path, reading, sheets, data)
    data.examples = with_reserved(
        data.examples, data.labels, reading, data.notes, path, data.groups
    )
    return data


def _sheets(paths: Sequence[Path], reading: Reading) -> list[Sheet]:
    if repeat := first_repeat([str(path.resolve()) for path in paths]):
        raise InputError(f"{paths[repeat[1]]} is given twice, and would count twice. Give it once.")
    return [read_sheet(path, reading) for path in paths]


def _check_flags(path: Path, reading: Reading, sheets: list[Sheet], data: Dataset) -> None:
    """Stop at a flag that names a column which neither the data nor a label file has."""
    column_names = {plain(n) for sheet in sheets for c in sheet.columns for n in (c, unprefixed(c))}
    unknown = [
        name
        for name in reading.ignore
        if plain(name) not in column_names and name not in reading.questions
        if not any(is_part_of(column, name) for sheet in sheets for column in sheet.columns)
    ]
    if unknown:
        raise InputError(f"--ignore {listing(unknown)}: {path} has no such column.")
    named = plain(reading.id_column or "")
    if named and sheets and not any(name.endswith(named) for name in column_names):
        raise InputError(f"--id-column {reading.id_column!r}: {path} has no such column.")
    if reading.group_column and data.groups is None:
        raise InputError(f"--group-column {reading.group_column!r}: {path} has no such column.")


def _read_arrays(path: Path, reading: Reading, wanted: Wanted) -> Dataset:
    file = arrays.read_arrays(path)
    with opening(path, "examples and labels"):
        examples = file.examples()
        count = len(examples)
        ids = file.ids(reading, count)
        data = Dataset(ids or positions(count), examples, has_ids=ids is not None)
        if wanted != "nothing" and (labels := file.labels(reading, count, truth=wanted == "truth")):
            data.labels = apply_reading(labels, reading, path, data.notes)
        if reading.group_column in file.arrays:
            data.groups = file.texts(reading.group_column, count)
    return data


def read_label_files(paths: Sequence[Path], reading: Reading) -> Dataset:
    """Read the labels of one file or several, combined by id, without any features."""
    paths = [*paths, *reading.label_files]
    reading = replace(reading, labels=None)
    if len(paths) == 1 and not (paths[0].is_dir() and not list_images(paths[0])):
        return read_dataset(paths[0], reading, schema={}, may_be_labels=True)
    notes: list[str] = []
    reading = with_taxonomy(reading, notes)
    files = [label_answers(sheet, reading) for sheet in _sheets(paths, reading)]
    if nameless := [file for file in files if file.id_column is None]:
        if len(nameless) < len(files) or len({len(file.ids) for file in files}) > 1:
            raise InputError(
                f"{nameless[0].sheet.path} has no ids to match its rows with the other files'. Add "
                "an id column, or name it with --id-column."
            )
    labels, more = build_labels(files, reading)
    notes += [*(note for file in files for note in file.sheet.all_notes()), *more]
    golden = {id_: name for file in files for id_, name in file.golden_by_id().items()}
    return Dataset(labels.ids, Table(len(labels)), labels, None, notes, not nameless, golden=golden)


def with_given_taxonomy(reading: Reading, taxonomy: Any) -> Reading:
    """Add a taxonomy as Python gives it: a path, a DataFrame, or a dict of each group's members."""
    if taxonomy is None:
        return reading
    if is_frame(taxonomy):
        return replace(reading, tree=taxonomy_in(from_frame(taxonomy, "taxonomy"), reading))
    if isinstance(taxonomy, Mapping):
        if any(
            isinstance(members, str) or not isinstance(members, Iterable)
            for members in taxonomy.values()
        ):
            raise InputError("taxonomy must map each group to a list of its members.")
        edges = [(cell_text(p), cell_text(c)) for p, members in taxonomy.items() for c in members]
        return replace(reading, tree=Taxonomy(edges))
    if not isinstance(taxonomy, str | PathLike):
        raise InputError("taxonomy must be a path, a DataFrame, or a dict from groups to members.")
    return replace(reading, taxonomy=Path(taxonomy))


def sheet_labels(sheet: Sheet, reading: Reading, notes: list[str]) -> tuple[Labels, str | None]:
    """Return the labels in a sheet that is no file, and the column of their ids."""
    reading = with_taxonomy(reading, notes)
    answers = answers_in(sheet, reading, labels_only=False) or label_answers(sheet, reading)
    labels, more = build_labels([answers], reading)
    notes += answers.sheet.all_notes() + more
    return labels, answers.id_column


def in_order_of(
    labels: Labels, ids: Iterable[object], source: object, notes: list[str], ids_name: str
) -> Labels:
    """Return the rows of `ids`, which messages call `ids_name`.

    An id without answers becomes an unlabelled row.
    """
    ids = ids.tolist() if hasattr(ids, "tolist") else list(ids)
    wanted, labels = list(map(cell_text, ids)), replace(labels, id_values=by_text(ids))
    if strangers := set(labels.ids) - set(wanted):
        raise InputError(f"{source} has rows that {ids_name} lacks: {listing(sorted(strangers))}.")
    if first_repeat(wanted):
        raise InputError(f"{ids_name} holds an id twice. Give each example its own.")
    if absent := len(wanted) - len(labels):
        notes.append(f"{source} says nothing of {absent:,} of the ids: they are unlabelled.")
    return labels.take(match_ids(wanted, labels.ids, source, paths=False), wanted)


def _paths(value: Any, name: str) -> list[Path]:
    paths = value if isinstance(value, list | tuple) else [value]
    if not paths or not all(isinstance(path, str | PathLike) for path in paths):
        raise InputError(f"{name} must be a path or a list of paths, not {type(value).__name__}.")
    return list(map(Path, paths))


def read_labels(
    path: Any,
    *,
    ids: Sequence[object] | None = None,
    layout: str | None = None,
    label_column: str | None = None,
    id_column: str | None = None,
    ignore: Sequence[str] = (),
    separator: str | None = None,
    missing: Sequence[object] = (),
    exact_names: bool = False,
    taxonomy: Any = None,
    corrections: str | Path | Sequence[str | Path] | None = None,
    encoding: str | None = None,
    keep_class: Sequence[object] = (),
    classes: Sequence[object] = (),
    tags: bool = False,
    one_class: bool = False,
) -> Labels:
    """Read labels in any format that the command reads.

    The keywords are the command's flags. What reading merged or left out is reported as a
    `PartialLabelWarning`.

    Parameters
    ----------
    path : path, list of paths, DataFrame or Series
        A label file, several to pool by id, or a table of pandas or polars.
    ids : sequence, optional
        The ids of your examples. The rows come in their order, and an id without an answer is
        unlabelled. By default the rows keep the input's order.
    layout : str, optional
        How the labels are laid out, such as "annotators" or "counts". By default it is recognised.
    label_column : str, optional
        The column, or the question, that holds the labels.
    id_column : str, optional
        The column that names each row.
    ignore : sequence of str, default=()
        Columns to leave out.
    separator : str, optional
        What separates the candidates in a cell.
    missing : sequence, default=()
        Cells that mean no answer.
    exact_names : bool, default=False
        Whether to keep names such as "Cat" and "cat" apart.
    taxonomy : path, DataFrame or dict, optional
        Groups of classes, as a table of parents and children or a dict of each group's members.
    corrections : path or list of paths, optional
        Files with the columns id and label, whose decisions overrule the labels.
    encoding : str, optional
        The encoding of text files, such as "cp1251". By default it is detected.
    keep_class : sequence, default=()
        Names, such as "skip", that are classes just as they are written.
    classes : sequence, default=()
        All the classes, with any that nobody gave. Another answer is then an error.
    tags : bool, default=False
        Whether a row has any number of tags. An answer is then all the tags that were ticked, and
        an empty answer means that the row has none.
    one_class : bool, default=False
        Whether several choices mean "one of these" even where they look like tags, which otherwise
        stops the reading.

    Returns
    -------
    Labels
        What `PartialLabelClassifier.fit` takes as `y`, and `resolve` as `votes`.

    Raises
    ------
    InputError
        If the labels cannot be read, or can be read in two ways.

    Examples
    --------
    >>> import pandas as pd
    >>> from partiallabel import read_labels
    >>> votes = pd.DataFrame(
    ...     {"task": ["a", "a", "b"], "worker": ["u", "v", "u"], "label": ["cat", "dog", "dog"]}
    ... )
    >>> read_labels(votes, ids=["b", "a"]).sets()
    [['dog'], ['cat', 'dog']]
    """
    reading = Reading(
        layout=layout,
        label_column=label_column,
        id_column=id_column,
        ignore=_texts(ignore),
        separator=separator,
        missing=_texts(missing),
        exact_names=exact_names,
        encoding=encoding,
        keep_class=_texts(keep_class),
        classes=_texts(classes),
        tags=tags,
        one_class=one_class,
    )
    reading = with_given_taxonomy(reading, taxonomy)
    path = path.to_frame("label") if hasattr(path, "to_frame") else path  # It is a Series.
    if is_frame(path):
        source, notes = "The DataFrame", list[str]()
        labels, key = sheet_labels(from_frame(path, source), reading, notes)
        labels = replace(labels, id_values=frame_ids(path, key))
    else:
        data = read_label_files(_paths(path, "The labels, if no DataFrame,"), reading)
        assert data.labels is not None
        source, labels, notes = path, data.labels, data.notes
    if ids is not None:
        labels = in_order_of(labels, ids, source, notes, "`ids`")
    files = _paths(corrections, "corrections") if corrections else ()
    labels = with_corrections(labels, files, notes, reading.missing)
    for note in notes:
        warn(note)
    return labels


def _texts(value: Any) -> tuple[str, ...]:
    """Return a list's entries as text. One value stands for a list of it, not of its letters."""
    return tuple(map(cell_text, [value] if isinstance(value, str | int | float) else value))

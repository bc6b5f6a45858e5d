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
        raise InputError(
            f"--ignore {listing(unknown)}: {path} has no such column. Check the spelling."
        )
    named = plain(reading.id_column or "")
    if named and sheets and not any(name.endswith(named) for name in column_names):
        raise InputError(
            f"--id-column {reading.id_column!r}: {path} has no such column. Check the spelling."
        )
    if reading.group_column and data.groups is None:
        raise InputError(
            f"--group-column {reading.group_column!r}: {path} has no such column. Check the "
            "spelling."
        )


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
                f"{nameless[0].sheet.path} has no ids, so its rows cannot be matched with those of "
                "the other files. Add an id column, or name it with --id-column."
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
        raise InputError(
            f"{source} has rows that {ids_name} lacks: {listing(sorted(strangers))}. Remove those "
            "rows, or correct their ids."
        )
    if first_repeat(wanted):
        raise InputError(f"{ids_name} holds an id twice. Give each example its own id.")
    if absent := len(wanted) - len(labels):
        notes.append(
            f"{source} has no row for {absent:,} of the ids, so those examples are unlabelled."
        )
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
    """Read candidate sets, votes or tags from files or from a DataFrame.

    Every layout that the command line reads is recognised, such as a row per vote, a column per
    annotator, or the export of an annotation tool. The keywords match the command's flags:
    `keep_class` is `--keep-class`. Anything that was merged, skipped or guessed is reported as a
    `PartialLabelWarning`.

    Parameters
    ----------
    path : path, list of paths, DataFrame or Series
        A label file, several label files to combine by id, or a table of pandas or polars.
    ids : sequence, optional
        The ids of your examples, such as `X.index`. The result has one row for each, in the same
        order, and an id without an answer is unlabelled. By default the rows are in the order in
        which their ids first appear in the input.
    layout : str, optional
        How the labels are arranged, such as "votes", "annotators" or "counts". By default the
        layout is recognised from the column names and the cells.
    label_column : str, optional
        The column that holds the labels. For an export with several questions, the question.
    id_column : str, optional
        The column that identifies the example. By default it is a column with a name such as "id"
        or "task", or else the index.
    ignore : sequence of str, default=()
        Columns to leave out.
    separator : str, optional
        The character between the classes in one cell, such as ";". By default it is detected.
    missing : sequence, default=()
        Values that mean "no answer", such as `["skip", -1]`.
    exact_names : bool, default=False
        Whether to keep every name as it is written. By default, spellings such as "Cat" and "cat"
        are merged into one class.
    taxonomy : path, DataFrame or dict, optional
        Groups of classes, as a table with the columns parent and child, or as a dict such as
        `{"canine": ["dog", "fox"]}`. The label "canine" then means "a dog or a fox".
    corrections : path or list of paths, optional
        Files with the columns id and label. A correction overrules the other labels of its row.
    encoding : str, optional
        The encoding of text files, such as "cp1251". By default it is detected.
    keep_class : sequence, default=()
        Names that are classes exactly as they are written. Use it for a class such as "skip",
        which could otherwise be read as "no answer".
    classes : sequence, default=()
        All the classes, including any that nobody chose. Any other answer is then an error.
    tags : bool, default=False
        Whether the task is multi-label. If it is, "dog|siren" means both tags, and an empty answer
        means that the row has no tag. By default, "dog|siren" means one of the two.
    one_class : bool, default=False
        Whether to insist that each row has one class. By default, answers that look like tags
        raise an error that asks for either `tags=True` or `one_class=True`.

    Returns
    -------
    Labels
        The labels. Pass them to `PartialLabelClassifier.fit` as `y`, or to `resolve` as `votes`.

    Raises
    ------
    InputError
        If the labels cannot be read, or can be read in two ways. The message says what to change.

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

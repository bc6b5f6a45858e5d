"""A folder of images, labelled by its subfolders or by a `metadata` file."""

import re
from dataclasses import replace
from pathlib import Path

from partiallabel.data.dataset import Dataset
from partiallabel.data.images import list_images
from partiallabel.data.labels import as_tags
from partiallabel.data.table import Table
from partiallabel.errors import InputError, listing
from partiallabel.reading.class_names import apply_reading
from partiallabel.reading.joining import Join, answers_in
from partiallabel.reading.matrices import as_labels
from partiallabel.reading.options import Reading
from partiallabel.reading.sheet import Sheet, objects
from partiallabel.reading.tables import read_sheet

_SPLIT = re.compile(
    r"(\w+_)?(train(ing)?|val(id(ation)?)?|dev|test(ing)?|eval)([_ -]?(set|data|images|\d+))?", re.I
)
_SPLIT_FOR_TESTS = re.compile(r"(?!.*train)(\w+_)?test.*", re.I)
_METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")


def read_folder(folder: Path) -> tuple[Dataset, Path]:
    """Return the folder's images without labels, and the folder that their ids start from."""
    if (folder / "images.txt").is_file() and (folder / "images").is_dir():
        folder = folder / "images"  # CUB-200's layout.
    ids = list_images(folder)
    if not ids:
        raise InputError(
            f"{folder} holds no images. Sound, video and documents are not read. Give a folder of "
            "images, or a table."
        )
    return Dataset(ids, Table.of("image", objects(f"{folder}/{id_}" for id_ in ids))), folder


def _metadata(folder: Path, subfolder: str, reading: Reading, truth: bool) -> list[Sheet]:
    """Read Hugging Face's file of labels in a subfolder, with paths that start from `folder`.

    The list is empty if there is no such file, or if the file holds no labels.
    """
    for path in filter(Path.is_file, (folder / subfolder / name for name in _METADATA)):
        sheet = read_sheet(path, reading)
        for column in sheet.find(["filename"])[:1]:
            if answers_in(
                sheet, replace(reading, id_column=column), labels_only=False, truth=truth
            ):
                paths = objects(f"{subfolder}/{name}".lstrip("/") for name in sheet.text(column))
                return [sheet.with_columns({"file_name": paths}, [column])]
    return []


def label_folder(data: Dataset, folder: Path, reading: Reading, *, truth: bool) -> None:
    """Give `data` the labels of the folder's metadata files, or else its subfolders' names."""
    parents = [id_.split("/")[:-1] for id_ in data.ids]
    tops = sorted({path[0] for path in parents if path})
    are_splits = all(map(_SPLIT.fullmatch, tops)) and any("train" in top.casefold() for top in tops)
    sheets = [
        sheet for subfolder in ("", *tops) for sheet in _metadata(folder, subfolder, reading, truth)
    ]
    tests = [top for top in tops if are_splits and _SPLIT_FOR_TESTS.fullmatch(top)]
    labelled = {path[0] for path in parents if len(path) > 1}
    labelled |= {name.split("/")[0] for sheet in sheets for name in sheet.text("file_name")}
    if not labelled.isdisjoint(tests):
        training = next(top for top in tops if "train" in top.casefold())
        raise InputError(
            f"{folder} holds splits, not classes, and reading all of them would mix the test "
            f"images with the training images. Give one split, such as {folder / training}."
        )
    if are_splits:
        data.notes.append(
            f"{folder}: {listing(tops)} are splits, not classes, and all of them were read. To "
            "keep a split out of training, give only the folder of the training split."
        )
    if sheets:
        data.notes.append(f"{folder}: the labels are those in {listing(s.path for s in sheets)}.")
        Join(data, folder).add_labels(sheets, replace(reading, id_column="file_name"), truth=truth)
    elif tops:
        level = 1 if are_splits else 0
        names = [path[level] if len(path) > level else None for path in parents]
        labels = replace(as_labels(names)[0], ids=data.ids)
        if reading.tags:  # An image outside the folders is unlabelled, and not without tags.
            labels = as_tags(labels, (labels.sizes == 0)[:, None].repeat(len(labels.classes), 1))
        data.labels = apply_reading(labels, reading, folder, data.notes)
        if loose := names.count(None):
            data.notes.append(f"{folder}: {loose:,} images outside a class folder are unlabelled.")

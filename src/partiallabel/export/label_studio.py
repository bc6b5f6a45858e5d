"""A run's rows as Label Studio tasks."""

import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd

from partiallabel.data.dataset import Dataset
from partiallabel.errors import InputError
from partiallabel.export.outputs import Output
from partiallabel.features.preview import preview
from partiallabel.reading.layouts.label_studio import ROW_ID
from partiallabel.runs.examples import training_data
from partiallabel.runs.run import RunFolder
from partiallabel.support.files import write_json

_IMAGE_SIDE = 640  # An image that has no file is embedded in its task, so it is kept small.


def _image_files(run: RunFolder, dataset: Dataset | None) -> tuple[Path, dict[str, Path]] | None:
    """Return a folder that holds all the run's image files, and each id's file, where known.

    The result is None for images that are no files.
    """
    if dataset is None:
        source = run.record.data
        return (run.folder.resolve() / source.path).resolve() if source else Path(), {}
    items = dataset.examples.images[0].items
    if not all(isinstance(item, str) for item in items):
        return None
    # Links are not followed: Label Studio serves what lies below the folder by name.
    files = {id_: Path(os.path.abspath(item)) for id_, item in zip(dataset.ids, items, strict=True)}  # noqa: PTH100
    first, path = next(iter(files.items()))
    if all(file.as_posix().endswith("/" + id_) for id_, file in files.items()):
        return path.parents[first.count("/")], files
    return Path(os.path.commonpath([file.parent for file in files.values()])), files


def write_tasks(run: RunFolder, rows: pd.DataFrame, out: Output, data: Path | None) -> str:
    """Write a task for each of `rows`, and return what to tell the user.

    Rows with a number of `votes` ask for fresh opinions, so their tasks suggest no label.
    """
    dataset, model = training_data(run, data), run.record.model
    # Image files are linked by their ids, so they need not be at hand.
    by_link = model is not None and "image" in model.schema.values()
    if dataset is None and not by_link:
        raise InputError(f"Cannot find the data of {run.folder}. Give its path with --data.")
    folder, files = (_image_files(run, dataset) if by_link else None) or (None, {})
    position = {id_: row for row, id_ in enumerate(dataset.ids)} if dataset else {}
    tags, resolution = np.array(run.record.classes, object), run.resolution()
    tasks: list[dict[str, Any]] = []
    for row in rows.itertuples():
        # In its CSV and JSON-MIN exports, Label Studio overwrites `id` with its own.
        fields = {"id": row.id, ROW_ID: row.id}
        fields |= {} if "votes" in rows else {"candidates": row.candidates}
        if folder is not None:
            # A storage must lie below the document root, so a link starts with the folder's name.
            link = files.get(row.id, folder / row.id).relative_to(folder.parent)
            fields["image"] = f"/data/local-files/?d={quote(link.as_posix())}"
        elif dataset and row.id in position:
            shown = preview(dataset.examples, position[row.id], _IMAGE_SIDE, None)
            fields |= {"image" if kind == "image" else "text": text for kind, text in shown.items()}
        else:
            raise InputError(f"The data has no id {row.id!r}. Give the run's own data with --data.")
        if "votes" in rows:
            tasks.append({"data": fields, "meta": {"votes": row.votes}})
            continue
        target = "image" if "image" in fields else "text"
        choice = {"from_name": "label", "to_name": target, "type": "choices"}
        choices = tags[resolution.chosen[row.Index]].tolist() if run.record.tags else [row.label]
        prediction = {
            "model_version": "partiallabel",
            "score": round(row.confidence, 6),
            "result": [choice | {"value": {"choices": choices}}],
        }
        tasks.append({"data": fields, "predictions": [prediction]})
    with out.writing() as path:
        write_json(path, tasks)
    if folder is None:
        return f"Wrote {out.path}."
    return (
        f"Wrote {out.path}. Start Label Studio with "
        "LABEL_STUDIO_LOCAL_FILES_SERVING_ENABLED=true and "
        f"LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT={folder.parent}, and give the project a local "
        f"storage at {folder}."
    )

"""The examples to show beside a run's rows, once it is known that they are the same records."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from partiallabel.data.dataset import Dataset
from partiallabel.data.fingerprint import fingerprint, row_hashes
from partiallabel.data.images import is_image_name
from partiallabel.data.table import Table
from partiallabel.errors import InputError, counted, listing
from partiallabel.features.preview import preview
from partiallabel.inference.resolution import Resolution
from partiallabel.reading.ids import match_ids
from partiallabel.reading.reader import read_dataset
from partiallabel.runs.outcomes import read_row_hashes
from partiallabel.runs.reading import located, read_like, reading_like, source_files
from partiallabel.runs.record import Record
from partiallabel.runs.run import RunFolder


@dataclass(frozen=True)
class RunExamples:
    """The examples to show beside a run's rows.

    Attributes
    ----------
    examples
        The examples, or None if they are not at hand.
    places
        For each row of the run, its place among the examples, or -1.
    note
        What the user should know of the examples, or of their absence.
    path
        Where the examples were read.
    """

    examples: Table | None = None
    places: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    note: str = ""
    path: Path | None = None

    def preview(self, row: int, side: int, length: int | None) -> dict[str, str]:
        if self.examples is None or self.places[row] < 0:
            return {}
        return preview(self.examples, self.places[row], side, length)


def run_examples(run: RunFolder, resolution: Resolution, moved_to: Path | None) -> RunExamples:
    """Find the examples of a run's rows, at `moved_to` or else where the run read them.

    Data at `moved_to` that does not fit the run is refused. If the run's own data no longer
    fits, the result has no examples, and a note that says why.
    """
    if moved_to:
        return _joined(run, resolution, moved_to, vouched=True)
    source = run.record.model and run.record.data
    if not (path := source and located(Path(source.path), run.folder)):
        why = "The run's data was not found" if run.record.model else "The run has only labels"
        return RunExamples(
            note=f"{why}, so no examples are shown. Give the path of the examples with --data."
        )
    try:
        return _joined(run, resolution, path, vouched=False)
    except InputError as error:
        return RunExamples(note=f"No examples are shown. {error}")


def training_data(run: RunFolder, moved_to: Path | None) -> Dataset | None:
    """Return the examples that the run was fitted on, or None if they are not at hand.

    Examples without ids are refused if they are no longer in the run's order.
    """
    if not (path := moved_to or _data_path(run)):
        return None
    data = read_like(run.record, path)
    if not data.has_ids:
        shown = run_examples(run, run.resolution(), moved_to)
        if shown.examples is None or (shown.places < 0).any():
            raise InputError(shown.note)
    return data


def _data_path(run: RunFolder) -> Path | None:
    """Return the path of the data that the run was fitted on, if that is still there."""
    if not (run.record.model and run.record.data):
        return None
    path = (run.folder.resolve() / run.record.data.path).resolve()
    return path if path.exists() else None


def _joined(run: RunFolder, resolution: Resolution, path: Path, *, vouched: bool) -> RunExamples:
    """Match the examples at `path` to the run's rows. `vouched` means that the user named it."""
    record, ids = run.record, resolution.labels.ids
    data = _read(run.folder, record, path, bool(resolution.groups))
    places = match_ids(ids, data.ids, path, paths=data.has_ids and is_image_name(data.ids[0]))
    same = is_same_data(record, resolution, data, places)
    if same is False and (intact := _intact_rows(run, data, places)):
        return replace(intact, path=path)
    if same is False or (same is None and not (vouched or data.has_ids)):
        why = "" if data.has_ids else " Its rows have no ids, so their order matters."
        again = "fit" if record.model else "resolve"
        raise InputError(
            f"{path} {'may differ' if same is None else 'differs'} from the data of the run.{why} "
            f"Give the data as it was with --data, or {again} again."
        )
    if (absent := int((places < 0).sum())) == len(ids):
        raise InputError(
            f"{path} has none of the run's ids, such as {listing(ids[:2])}. The ids in that file "
            f"look like {listing(data.ids[:2])}. Give --data the examples that the labels are "
            "about."
        )
    if not (same or data.has_ids):
        if absent or len(data.ids) != len(ids):
            raise InputError(
                f"{path} has no ids, and its {counted(len(data.ids), 'row does', 'rows do')} not "
                f"match the run's {len(ids):,}. Add an id column."
            )
        note = (
            f"{path} has no ids, so its rows are taken in order. The run cannot check that this "
            "order matches the labels."
        )
        return RunExamples(data.examples, places, note, path)
    note = f"{path} lacks {counted(absent, 'row', 'rows')} of the run." if absent else ""
    return RunExamples(data.examples, places, note, path)


def _intact_rows(run: RunFolder, data: Dataset, places: np.ndarray) -> RunExamples | None:
    """Return the examples that are still as they were at the fit, where some others are not.

    A table in which most rows differ is other data, and the result is then None.
    """
    table, present = data.examples, places >= 0
    if (hashes := read_row_hashes(run.folder, run.record)) is not None:
        intact = present & (row_hashes(table)[places] == hashes)
        if intact.sum() <= (0 if table.images else present.sum() / 2):
            return None
        note = "Only the unchanged examples are shown."
    else:  # Runs of earlier formats know only the whole data set, but a photo goes by its name.
        if not (table.images and data.has_ids):
            return None
        files = zip(*(images.items[places] for images in table.images), strict=True)
        intact = present & [not any(map(_is_gone, items)) for items in files]
        if intact.all() or not intact.any():
            return None
        note = (
            "The others are matched by their ids. This run is too old to check that they are "
            "unchanged."
        )
    lost = counted((~intact).sum(), "example is", "examples are")
    note = "" if intact.all() else f"{lost} missing or changed since the fit. {note}"
    return RunExamples(table, np.where(intact, places, -1), note)


def _is_gone(item: object) -> bool:
    return isinstance(item, str) and not Path(item).exists()


def _read(folder: Path, record: Record, path: Path, has_groups: bool) -> Dataset:
    """Read the examples at `path` with the flags of the run."""
    reading, flags = reading_like(record), record.data.reading if record.data else {}
    if record.model:
        if not has_groups:  # Groups that the run did not store are still in its fingerprint.
            reading = replace(reading, group_column=flags.get("group_column"))
        return read_dataset(path, reading, "nothing", record.model.schema)
    # A column of labels must not pass for a feature: an audit would show it.
    ignore, column = tuple(flags.get("ignore", ())), flags.get("label_column")
    run_files = (
        [file.resolve() for file in source_files(record.data, folder)] if record.data else []
    )
    if path.resolve() in run_files:
        usual = replace(reading, ignore=ignore, label_column=column, layout=flags.get("layout"))
        with suppress(InputError):  # Then the flags were for another of the run's files.
            data = read_dataset(path, usual, may_be_labels=True)
            return data if len(flags.get("labels") or ()) <= 1 else replace(data, labels=None)
    return read_dataset(
        path, replace(reading, ignore=(*ignore, *filter(None, [column]))), "nothing"
    )


def is_same_data(
    record: Record, resolution: Resolution, data: Dataset, places: np.ndarray
) -> bool | None:
    """Return whether the rows at `places` are the run's, or None where the run cannot tell."""
    labels, whole = resolution.labels, bool((places >= 0).all())
    if not record.model:
        if data.has_ids or data.labels is None:
            return None
        # The file holds the labels too, and they move with their rows.
        return whole and [*map(set, data.labels.take(places).sets())] == [*map(set, labels.sets())]
    if whole:
        if not np.array_equal(places, np.arange(len(data.ids))):
            data = data.take(places)
        groups = resolution.groups or data.groups
        data = Dataset(labels.ids, data.examples, labels, groups, gold=resolution.gold)
        with suppress(OSError, InputError):  # An image is gone.
            if record.fingerprint in map(fingerprint, _variants(data)):
                return True
        if record.data and record.data.reading.get("group_column") and groups is None:
            return None
    # What was fitted from Python has another form once it is a file.
    return False if record.data else None


def _variants(data: Dataset) -> Iterator[Dataset]:
    """Yield the forms that the same data may have had when its fingerprint was taken."""
    assert data.labels is not None
    # An order that the fit inferred from the votes is stored, but came after the fingerprint.
    for order in dict.fromkeys([data.labels.order, ()]):
        yield (variant := replace(data, labels=replace(data.labels, order=order)))
        if numbers := (table := data.examples).by_type.get("number"):
            # One new row can change the precision that a whole table is read in.
            other = np.float32 if numbers.values.dtype == np.float64 else np.float64
            with np.errstate(over="ignore"):
                numbers = replace(numbers, values=numbers.values.astype(other))
            yield replace(
                variant, examples=replace(table, by_type={**table.by_type, "number": numbers})
            )

"""The data sets of the experiments, read from the paths that the user gives."""

import io
import tarfile
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import numpy as np
from PIL import Image

from partiallabel.data.dataset import Dataset
from partiallabel.data.images import list_images
from partiallabel.data.names import class_finder, normalise
from partiallabel.data.simulate import single_labels
from partiallabel.data.table import Table
from partiallabel.data.taxonomy import Taxonomy
from partiallabel.errors import InputError, listing
from partiallabel.pipeline.folds import split, unit_draws
from partiallabel.reading.joining import Join
from partiallabel.reading.matrices import as_labels
from partiallabel.reading.options import Reading
from partiallabel.reading.reader import read_dataset
from partiallabel.reading.tables import check_expansion, opening, read_sheet
from partiallabel.support import limits
from partiallabel.support.files import replacing

CIFAR_10, CIFAR_100, CUB = "CIFAR-10", "CIFAR-100", "CUB-200"
_CLASSES = {
    CIFAR_10: "airplane automobile bird cat deer dog frog horse ship truck",
    CIFAR_100: (
        "apple aquarium_fish baby bear beaver bed bee beetle bicycle bottle bowl boy bridge bus "
        "butterfly camel can castle caterpillar cattle chair chimpanzee clock cloud cockroach "
        "couch crab crocodile cup dinosaur dolphin elephant flatfish forest fox girl hamster "
        "house kangaroo keyboard lamp lawn_mower leopard lion lizard lobster man maple_tree "
        "motorcycle mountain mouse mushroom oak_tree orange orchid otter palm_tree pear "
        "pickup_truck pine_tree plain plate poppy porcupine possum rabbit raccoon ray road rocket "
        "rose sea seal shark shrew skunk skyscraper snail snake spider squirrel streetcar "
        "sunflower sweet_pepper table tank telephone television tiger tractor train trout tulip "
        "turtle wardrobe whale willow_tree wolf woman worm"
    ),
}
CIFAR_IMAGES, _CIFAR_SIDE = 50_000, 32


@dataclass(frozen=True)
class Benchmark:
    """Two splits with true labels. `in_paper` marks the PiCO paper's data set of that name."""

    name: str
    train: Dataset
    test: Dataset
    taxonomy: Taxonomy | None = None
    in_paper: bool = False

    @property
    def classes(self) -> tuple[str, ...]:
        assert self.train.labels is not None
        return self.train.labels.classes

    @property
    def is_images(self) -> bool:
        """Whether an example is one image, with no other column."""
        return list(self.train.examples.schema.values()) == ["image"]


def _recognise(name: str, train: Dataset, test: Dataset) -> Benchmark:
    """Return CIFAR if the classes, side and number of images fit it, or else a set of this name."""
    benchmark, images = Benchmark(name, train, test), train.examples.images
    classes = {normalise(label).replace(" ", "_") for label in benchmark.classes}
    for cifar, names in _CLASSES.items():
        if classes == set(names.split()) and images:
            if len(images[0]) <= CIFAR_IMAGES and images[0].typical_side() == _CIFAR_SIDE:
                return Benchmark(cifar, train, test, in_paper=True)
    return benchmark


_PIXELS = 3 * 32 * 32
_TEST_EVERY = 5  # A data set without a test split gives up one row in this many.


def _binary_files(path: Path) -> dict[str, bytes]:
    """Read the .bin and .txt files of an official archive, packed or not, into memory."""
    if path.is_dir():
        return {file.name: file.read_bytes() for file in [*path.glob("*.bin"), *path.glob("*.txt")]}
    files, total = {}, 0
    with tarfile.open(path) as archive:
        for member in archive:
            if (total := total + member.size) > limits.ARCHIVE_BYTES:
                raise InputError(f"{path} expands past the limit of 1 GB, which no CIFAR set does.")
            if member.isfile() and member.name.endswith((".bin", ".txt")):
                stream = archive.extractfile(member)
                assert stream is not None
                files[Path(member.name).name] = stream.read()
    if not any(name.endswith(".bin") for name in files):
        raise InputError(f"{path} is not CIFAR's binary version. The Python version is a pickle.")
    return files


def _from_binary(path: Path) -> Benchmark:
    with opening(path, "CIFAR's binary version"):
        files = _binary_files(path)
        fine = "train.bin" in files
        names = np.array(
            files["fine_label_names.txt" if fine else "batches.meta.txt"].decode().split()
        )
        splits, edges = [], set()
        for prefixes in (("train.bin", "data_batch"), ("test.bin", "test_batch")):
            content = b"".join(files[name] for name in sorted(files) if name.startswith(prefixes))
            records = np.frombuffer(content, np.uint8).reshape(-1, _PIXELS + 1 + fine)
            pixels = records[:, -_PIXELS:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            labels, _ = as_labels(names[records[:, int(fine)]], sorted(names))
            splits.append(
                Dataset(labels.ids, Table.of("image", np.ascontiguousarray(pixels)), labels)
            )
            if fine:
                edges |= {
                    (f"group {a}", str(names[b])) for a, b in np.unique(records[:, :2], axis=0)
                }
    taxonomy = Taxonomy(sorted(edges)) if edges else None
    return Benchmark(CIFAR_100 if fine else CIFAR_10, splits[0], splits[1], taxonomy, in_paper=True)


def _from_cub(path: Path) -> Benchmark:
    whole = read_dataset(path, Reading(), "truth")
    with opening(path, "CUB-200's layout"):
        files, sides = (
            dict(
                line.split(maxsplit=1)
                for line in (path / name).read_text("utf-8").splitlines()
                if line
            )
            for name in ("images.txt", "train_test_split.txt")
        )
        trains = {files[key].strip(): side.strip() == "1" for key, side in sides.items()}
        in_train = np.array([trains[id_] for id_ in whole.ids])
    train, test = (whole.take(np.flatnonzero(side)) for side in (in_train, ~in_train))
    return Benchmark(CUB, train, test, in_paper=True)


def _name_of(path: Path) -> str:
    return path.resolve().name if path.is_dir() else path.stem


def _with_known_truth(data: Dataset, path: Path) -> np.ndarray:
    """Return the rows that have a true label, and leave a note of the others."""
    assert data.labels is not None
    rows = np.flatnonzero(data.labels.sizes)
    single_labels(data.labels.take(rows))
    if left_out := len(data.ids) - len(rows):
        data.notes.append(f"{path}: {left_out:,} rows have no true label, and are left out.")
    return rows


def _with_truth(path: Path, reading: Reading, schema: Mapping[str, str] | None = None) -> Dataset:
    """Read true labels. They are the innermost folders if the taxonomy has those as leaves."""
    data = read_dataset(path, replace(reading, taxonomy=None, tree=None), "truth", schema)
    if reading.tree and path.is_dir() and not reading.labels:
        folders = [Path(id_).parent.name for id_ in data.ids]
        is_leaf = class_finder([name.replace("_", " ") for name in reading.tree.leaves])
        if any(is_leaf(name.replace("_", " ")) >= 0 for name in set(folders)):
            data.labels = replace(as_labels(folders)[0], ids=data.ids)
    rows = _with_known_truth(data, path)
    return data if len(rows) == len(data.ids) else data.take(rows)


def _split_paths(folder: Path, name: str) -> list[Path]:
    """Return the subfolder of this name, or else the files, such as train.csv."""
    return [folder / name] if (folder / name).is_dir() else sorted(folder.glob(f"{name}.*"))


def _from_splits(folder: Path, reading: Reading) -> Benchmark:
    """Read train and test. Each has its true labels inside, or beside it in NAME-truth.csv."""

    def read(name: str, reading: Reading, schema: Mapping[str, str] | None = None) -> Dataset:
        if len(paths := _split_paths(folder, name)) != 1:
            raise InputError(
                f"{folder} needs one {name} file or folder, and has "
                f"{listing(path.name for path in paths) or 'none'}. Or give one file as --data, "
                "and a fifth of it is kept for the test."
            )
        if (truth := folder / f"{name}-truth.csv").is_file():
            reading = replace(reading, labels=truth)
        return _with_truth(paths[0], reading, schema)

    if reading.labels:
        raise InputError(
            f"{folder} has two splits, which one label file cannot serve. Put their true labels "
            "there as train-truth.csv and test-truth.csv."
        )
    train = read("train", reading)
    test = read("test", replace(reading, group_column=None), train.examples.schema)
    return _recognise(_name_of(folder), train, test)


def _from_whole(path: Path, reading: Reading) -> Benchmark:
    """Read what `fit` reads, and keep a fifth of each class, or of the groups, for the test."""
    whole = _with_truth(path, reading)
    assert whole.labels is not None
    order = np.random.default_rng(0).permutation(len(whole.ids))
    order = order[np.argsort(single_labels(whole.labels)[order], kind="stable")]
    tested = order[_TEST_EVERY - 1 :: _TEST_EVERY]
    if whole.groups is not None:
        folds = split(whole.labels, unit_draws(whole.groups, 0), 1, 1 / _TEST_EVERY)
        tested = folds[0] if folds else np.arange(0)
    if not len(tested):
        raise InputError(f"{path} has too few rows or groups to keep some for a test.")
    train, test = whole.take(np.setdiff1d(order, tested)), whole.take(np.sort(tested))
    return Benchmark(_name_of(path), train, test)


def _benchmarks_at(path: Path, depth: int, reading: Reading) -> Iterator[Benchmark]:
    if not path.is_dir():
        if depth == 0 and path.match(_PARTS):
            yield read_parts(path.parent)
        elif path.name.endswith("-binary.tar.gz" if depth else (".tar.gz", ".tgz", ".tar")):
            yield _from_binary(path)
        elif depth == 0:
            yield _from_whole(path, reading)
    elif (path / "train_test_split.txt").is_file():
        yield _from_cub(path)
    elif (path / "train.bin").is_file() or (path / "data_batch_1.bin").is_file():
        yield _from_binary(path)
    elif _split_paths(path, "test") and _split_paths(path, "train"):
        yield _from_splits(path, reading)
    elif any(path.glob(_PARTS)):
        yield read_parts(path)
    elif depth == 0:
        below = [b for child in sorted(path.iterdir()) for b in _benchmarks_at(child, 1, reading)]
        yield from below or ([_from_whole(path, reading)] if list_images(path) else [])


def _name_clash(name: str) -> InputError:
    return InputError(f"Two data sets are both called {name!r}. Rename one.")


def read_benchmarks(paths: Sequence[Path], reading: Reading | None = None) -> list[Benchmark]:
    """Return the data sets with true labels at `paths`, or one folder below them."""
    reading = reading or Reading()
    by_name: dict[str, Benchmark] = {}
    for path in paths:
        here = list(_benchmarks_at(path, 0, reading))
        if not here:
            raise InputError(
                f"{path} holds no benchmark. Give a file or an image folder that `fit` reads, a "
                "folder with train and test files or folders, or CIFAR's binary archive."
            )
        for benchmark in here:
            if benchmark.name not in by_name:
                labels = benchmark.train.labels
                taxonomy = reading.tree or benchmark.taxonomy or (labels and labels.taxonomy)
                by_name[benchmark.name] = replace(benchmark, taxonomy=taxonomy or None)
            elif not (benchmark.in_paper and by_name[benchmark.name].in_paper):
                raise _name_clash(benchmark.name)  # An archive beside its unpacked copy is fine.
    return list(by_name.values())


def read_real_sets(
    paths: Sequence[Path], reading: Reading, truth_file: Path | None
) -> dict[str, tuple[Dataset, Dataset]]:
    """Return each data set by name, with its real candidate sets and again with its true labels.

    A folder stands for its .mat files, if it has any.
    """
    named: dict[str, Path] = {}
    for file in (file for path in paths for file in sorted(path.glob("*.mat")) or [path]):
        if named.setdefault(_name_of(file), file).resolve() != file.resolve():
            raise _name_clash(_name_of(file))
    pairs = {}
    for name, path in named.items():
        data = read_dataset(path, reading)
        truth = Dataset(data.ids, data.examples, None, data.groups, data.notes, data.has_ids)
        of_truth = replace(reading, labels=None, layout=None, label_column=None)
        if truth_file:
            Join(truth, path).add_labels([read_sheet(truth_file, of_truth)], of_truth, truth=True)
        else:
            with suppress(InputError):  # Its message would name the flags of the candidate sets.
                of_truth = replace(of_truth, labels=reading.labels)
                truth.labels = read_dataset(path, of_truth, "truth").labels
        assert data.labels is not None
        if truth.labels is None or truth.labels.sets() == data.labels.sets():
            raise InputError(
                f"{path} needs true labels beside its candidate sets. Give them as a column named "
                "truth, or with --truth FILE. With true labels alone, simulate sets with table1."
            )
        rows = _with_known_truth(truth, path)
        pairs[name] = data.take(rows), truth.take(rows)
    return pairs


# A packed benchmark is a few lossless files, for a machine with a limit on uploads. Each part is a
# zip file with `part.json` and WebP sheets. The training images come first, then the test images.
_PACKED_VERSION = 1
_PARTS = "*.part*.zip"
_ACROSS, _PER_SHEET = 50, 1000  # A sheet has this many images in a row, and this many in all.


class _Header(msgspec.Struct):
    """The content of `part.json`, which is the same in every part. `labels` index `classes`."""

    format_version: int
    name: str
    known: bool
    side: int
    training_rows: int
    classes: list[str]
    labels: list[int]
    taxonomy: list[tuple[str, str]]


def _sheets(benchmark: Benchmark, side: int) -> Iterator[bytes]:
    images = [
        (data.examples.images[0], row)
        for data in (benchmark.train, benchmark.test)
        for row in range(len(data.ids))
    ]
    for start in range(0, len(images), _PER_SHEET):
        on_sheet = images[start : start + _PER_SHEET]
        sheet = Image.new("RGB", (_ACROSS * side, -(-len(on_sheet) // _ACROSS) * side))
        for place, (source, row) in enumerate(on_sheet):
            if (image := source.open(row)).size != (side, side):
                raise InputError(f"{benchmark.name} is not all square images of one size.")
            sheet.paste(image, (place % _ACROSS * side, place // _ACROSS * side))
        sheet.save(buffer := io.BytesIO(), "WEBP", lossless=True)
        yield buffer.getvalue()


def write_parts(benchmark: Benchmark, folder: Path, most_bytes: int) -> list[Path]:
    """Pack a benchmark of small images into files of under `most_bytes`, and return their paths."""
    train, test = benchmark.train, benchmark.test
    assert train.labels is not None
    assert test.labels is not None
    if not train.examples.images or test.labels.classes != benchmark.classes:
        raise InputError(f"{benchmark.name} must be images, with the same classes in both splits.")
    if list(folder.glob(_PARTS)):
        raise InputError(f"{folder} already holds parts. Give a new folder.")
    header = _Header(
        _PACKED_VERSION,
        benchmark.name,
        benchmark.in_paper,
        train.examples.images[0].typical_side(),
        len(train.ids),
        list(benchmark.classes),
        [*single_labels(train.labels).tolist(), *single_labels(test.labels).tolist()],
        list(benchmark.taxonomy.edges) if benchmark.taxonomy else [],
    )
    text = msgspec.json.encode(header)
    parts: list[dict[str, bytes]] = []
    for number, sheet in enumerate(_sheets(benchmark, header.side)):
        if _zip_size({"part.json": text, "sheet": sheet}) >= most_bytes:
            raise InputError(f"One sheet of images needs more than {most_bytes:,} bytes.")
        if not parts or _zip_size(parts[-1] | {"sheet": sheet}) >= most_bytes:
            parts.append({"part.json": text})
        parts[-1][f"{number}.webp"] = sheet
    paths = [folder / f"{benchmark.name}.part{n}.zip" for n in range(1, len(parts) + 1)]
    for path, members in zip(paths, parts, strict=True):
        with replacing(path) as temporary, zipfile.ZipFile(temporary, "w") as archive:
            for name, content in members.items():
                archive.writestr(name, content)
    return paths


def _zip_size(members: dict[str, bytes]) -> int:
    """Return a bound on the size of a zip file, whose records take about 100 bytes a member."""
    return sum(len(content) + 200 for content in members.values())


def read_parts(folder: Path) -> Benchmark:
    """Read the benchmark that `write_parts` has packed into `folder`."""
    members: dict[str, bytes] = {}
    for path in sorted(folder.glob(_PARTS)):
        with opening(path, "a part of a packed data set"), zipfile.ZipFile(path) as archive:
            check_expansion(path)
            text = archive.read("part.json")
            if (version := msgspec.json.decode(text)["format_version"]) > _PACKED_VERSION:
                raise InputError(f"{path} has format version {version}. Upgrade partiallabel.")
            if members.get("part.json", text) != text:
                raise InputError(f"{path} is of another data set. Keep each in its own folder.")
            members |= {name: archive.read(name) for name in archive.namelist()}
    with opening(folder, "a packed data set"):
        header = msgspec.json.decode(members["part.json"], type=_Header)
        count, side, sheets = len(header.labels), header.side, []
        for number in range(-(-count // _PER_SHEET)):
            if (content := members.get(f"{number}.webp")) is None:
                raise InputError(f"{folder} lacks a part of {header.name}. Copy all of them there.")
            grid = np.asarray(Image.open(io.BytesIO(content), formats=["WEBP"]).convert("RGB"))
            grid = grid.reshape(-1, side, _ACROSS, side, 3).swapaxes(1, 2)
            sheets.append(grid.reshape(-1, side, side, 3))
        pixels, splits = np.concatenate(sheets)[:count], []
        truth = np.eye(len(header.classes), dtype=bool)[header.labels]
        for rows in (slice(header.training_rows), slice(header.training_rows, None)):
            labels, _ = as_labels(truth[rows], header.classes)
            splits.append(Dataset(labels.ids, Table.of("image", pixels[rows]), labels))
    taxonomy = Taxonomy(header.taxonomy) if header.taxonomy else None
    return Benchmark(header.name, splits[0], splits[1], taxonomy, header.known)

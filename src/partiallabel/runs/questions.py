"""Several questions about the same rows. Each has an ordinary run in a subfolder of one parent."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import reduce
from itertools import count
from pathlib import Path
from typing import Any

import msgspec
import pandas as pd

from partiallabel.data.cells import unescape
from partiallabel.data.knowledge import Knowledge
from partiallabel.errors import InputError, listing
from partiallabel.reading.options import Reading
from partiallabel.runs.decisions import has_decisions, open_journal
from partiallabel.runs.folder import CORRECTIONS, GOLD, OWN_FILES, existing_record
from partiallabel.runs.record import RECORD
from partiallabel.runs.run import RunFolder, write_frame
from partiallabel.support.files import write_json

QUESTIONS = "questions.json"  # It lists the questions in order, which gives each one's subfolder.
_LABELS = "labels.csv"
_BY_FOLDER = ", or give --corrections the parent folder of the runs that you reviewed"
# Some file system refuses each of these in a name, or Windows takes the name for a device.
_UNSAFE = re.compile(
    r'[<>:"/\\|?*\x00-\x1f]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)\b)', re.I
)
_LONGEST_NAME = 60  # In any script, so many characters stay within the 255 bytes of a name.


@dataclass(frozen=True)
class Question:
    """One run that a command makes. `name` is empty if it is the only one.

    `out` is the run's folder, and `earlier` is that of the run which it continues.
    `has_own_gold` says that the gold is about this question alone, and has no column for each.
    """

    name: str
    reading: Reading
    knowledge: Knowledge
    out: Path
    earlier: Path | None = None
    has_own_gold: bool = False

    def for_knowledge(self, reading: Reading) -> Reading:
        """Return the options that the data was read with, as they apply to `knowledge`."""
        return replace(reading, questions=()) if self.has_own_gold else reading


def _subfolders(parent: Path, names: Iterable[str]) -> dict[str, Path]:
    """Return a folder for each question, under a name that is safe and that no other has."""
    folders, taken = {}, {*OWN_FILES, QUESTIONS}
    for name in names:
        safe = unique = _UNSAFE.sub("_", name[:_LONGEST_NAME]) or "_"
        numbers = count(2)
        while unique.casefold() in taken:
            unique = f"{safe}-{next(numbers)}"
        taken.add(unique.casefold())
        folders[name] = parent / unique
    return folders


def question_folders(parent: Path) -> dict[str, Path]:
    """Return the run of each question in `parent`, or {} if it is no folder of questions."""
    if not (path := parent / QUESTIONS).is_file() or (parent / RECORD).exists():
        return {}
    try:
        return _subfolders(parent, msgspec.json.decode(path.read_bytes(), type=list[str]))
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged ({error}). Use the runs in its subfolders.") from None


def _decision_files(parent: Path, names: Iterable[str], file: str) -> dict[str, Path]:
    """Return by question the file of decisions of each run in `parent` that has any."""
    paths, folders = {}, question_folders(parent)
    for name in names:
        if name in folders:
            resolution = RunFolder(folders[name]).resolution()
            if has_decisions(journal := open_journal(folders[name], resolution, file), resolution):
                paths[name] = journal.path
    if not paths:
        raise InputError(
            f"No run for {listing(names)} in {parent} has decisions in its {file}. Decide some "
            f"rows with `partiallabel review` first, or leave out --{Path(file).stem}."
        )
    return paths


def _knowledge_by_question(knowledge: Knowledge, names: list[str]) -> dict[str, Knowledge]:
    """Where corrections or gold are a folder of questions, give each question its own file."""
    corrections = [_decision_files(folder, names, CORRECTIONS) for folder in knowledge.corrections]
    gold = dict.fromkeys(names, knowledge.gold)
    if knowledge.gold and question_folders(knowledge.gold):
        gold = _decision_files(knowledge.gold, names, GOLD)
    return {
        name: replace(
            knowledge,
            corrections=tuple(files[name] for files in corrections if name in files),
            gold=gold.get(name),
        )
        for name in names
    }


def questions_of(
    reading: Reading,
    knowledge: Knowledge,
    out: Path,
    earlier: Path | None = None,
    *,
    resume: bool = False,
) -> list[Question]:
    """Return the runs that the flags ask for. Refuse a flag that suits only one question."""
    readings = reading.by_question()
    if "" in readings:
        return [Question("", readings[""], knowledge, out, earlier)]
    for flag, value in {
        "--corrections": not all(map(question_folders, knowledge.corrections)),
        "--order": knowledge.order,
        "--class-shares": knowledge.class_shares,
        "--describe": knowledge.descriptions,
        "--probabilities": knowledge.probabilities,
    }.items():
        if value:
            other_way = _BY_FOLDER if flag == "--corrections" else ""
            raise InputError(
                f"{flag} is about one question, but several --label-column flags were given. Run a "
                f"separate command for each question{other_way}."
            )
    if clashes := [name for name in readings if f"{name}_confidence" in readings or name == "id"]:
        raise InputError(
            f"The question {clashes[0]!r} cannot be used, since {_LABELS} would then have a column "
            "twice. Rename that column in the data."
        )
    folders, before = _subfolders(out, readings), question_folders(out)
    if not before and existing_record(out):
        raise InputError(f"{out} already holds a run of one question. Give another --out.")
    if any((folder / RECORD).exists() for folder in before.values()):
        if not (resume and list(before) == list(folders)):
            raise InputError(
                f"{out} already holds runs for {listing(before)}. To continue a fit, give --resume "
                "and the same --label-column flags. For new runs, give another --out."
            )
    starts = question_folders(earlier) if earlier else {}
    if earlier and starts.keys().isdisjoint(readings):
        raise InputError(
            f"{earlier} has no run for {listing(readings)}. With several --label-column flags, "
            "--from takes the parent folder that holds a run for each question."
        )
    return [
        Question(
            name, readings[name], own, folders[name], starts.get(name), own.gold != knowledge.gold
        )
        for name, own in _knowledge_by_question(knowledge, list(readings)).items()
    ]


def begin_questions(parent: Path, questions: list[Question]) -> None:
    """Mark `parent` as a folder of questions, if there are several."""
    if len(questions) > 1:
        write_json(parent / QUESTIONS, [question.name for question in questions])


def joined_columns(tables: Mapping[str, Any]) -> dict[str, Any]:
    """Return the questions' labels, then their confidences, then any sets, by column name."""
    return {
        name + ending: table[column]
        for column, ending in (("label", ""), ("confidence", "_confidence"), ("set", "_set"))
        for name, table in tables.items()
        if column in table
    }


def side_by_side(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """Join the questions' tables by id, and keep their `joined_columns`."""
    ids = reduce(lambda a, b: a.union(b, sort=False), (pd.Index(t["id"]) for t in tables.values()))
    columns = joined_columns({name: t.set_index("id").reindex(ids) for name, t in tables.items()})
    joined = pd.DataFrame({"id": ids} | {name: c.to_numpy() for name, c in columns.items()})
    return joined.fillna({name: "" for name in joined if joined[name].dtype.kind != "f"})


def write_joined_labels(parent: Path) -> Path:
    """Write one `labels.csv` for the finished runs in `parent`, and return its path."""
    tables = {
        name: pd.read_csv(folder / _LABELS, dtype=str, na_filter=False).map(unescape)
        for name, folder in question_folders(parent).items()
    }
    write_frame(parent / _LABELS, side_by_side(tables))
    return parent / _LABELS

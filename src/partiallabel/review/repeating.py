"""The whole command that makes a run again, with every decision that a person has made so far."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import fields
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from partiallabel.data.cells import write_csv
from partiallabel.data.knowledge import Knowledge
from partiallabel.errors import InputError, listing
from partiallabel.inference.resolution import Resolution
from partiallabel.reading.journal import Journal
from partiallabel.runs.decisions import has_decisions, open_journal
from partiallabel.runs.examples import RunExamples
from partiallabel.runs.folder import CORRECTIONS, GOLD
from partiallabel.runs.questions import question_folders
from partiallabel.runs.reading import located, stored_flags
from partiallabel.runs.record import Source
from partiallabel.runs.run import RunFolder
from partiallabel.support.commands import command_line

_FLAGS = {CORRECTIONS: "corrections", GOLD: "gold"}


class Repetition:
    """The command that made a run, to be run again with the decisions that have been made since.

    Attributes
    ----------
    journals : dict
        The `Journal` of the run's corrections and that of its gold, by the files' names.
    note : str
        What the user should know of input files that are no longer where the run read them.
    """

    def __init__(self, run: RunFolder, resolution: Resolution, examples: RunExamples) -> None:
        self._folder, self._resolution, self._examples = run.folder, resolution, examples
        self.journals = {file: open_journal(run.folder, resolution, file) for file in _FLAGS}
        self._questions, self._others = list[str](), list[tuple[Journal, Resolution]]()
        self._words, self._flags = list[Any](), dict[str, Any]()
        self._inputs: dict[str, Path | None] = {}
        if run.record.data:  # A run that was saved from Python has no command.
            self._read_command(run, run.record.data)
        place = run.folder.resolve()
        lost = [Path(name).name for name, path in self._inputs.items() if not path]
        moved = [p for n, p in self._inputs.items() if p not in (None, (place / n).resolve())]
        self.note = ""
        if lost:
            self._words = []
            self.note = (
                f"The run was made from {listing(lost)}, which cannot be found from here. To get "
                "the command that uses your decisions, start the review again from the folder "
                "that holds the run's input."
            )
        elif moved:
            self.note = (
                "The run or its input has moved. The command that uses your decisions now reads "
                f"{listing(map(_short, moved))}. Check that this is the right input."
            )

    def include_other_questions(self) -> None:
        """If the run is one of several questions, make the command renew their whole folder.

        The joint `labels.csv` and `predict` on that folder would otherwise miss the decisions.
        """
        place = self._folder.resolve()
        folders = question_folders(place.parent)
        if place not in folders.values():
            return
        # Where another question is unfinished or gone, this one is made again by itself.
        with suppress(InputError):
            others = {f: RunFolder(f).resolution() for f in folders.values() if f != place}
            self._others = [
                (open_journal(folder, resolution, file), resolution)
                for folder, resolution in others.items()
                for file in _FLAGS
            ]
            self._questions = list(folders)

    def _input(self, name: str) -> Path | None:
        self._inputs[name] = located(Path(name), self._folder, self._examples.path)
        return self._inputs[name]

    def _read_command(self, run: RunFolder, source: Source) -> None:
        record, flags = run.record, stored_flags(source, run.folder)
        for name in flags.keys() & {"labels", "taxonomy"}:
            names = source.reading[name]
            flags[name] = [*map(self._input, names if isinstance(names, list) else [names])]
        flags["classes"] = ",".join(map(_quoted, flags.get("classes", ())))
        knowledge = record.knowledge | {"order": record.order}
        if request := record.request:
            shown, data = self._examples, (run.folder.resolve() / source.path).resolve()
            # Data that has moved counts only once it has been compared with the run's.
            self._inputs[source.path] = shown.path or (data if data.exists() else None)
            self._words = ["fit", self._inputs[source.path]]
            flags |= {name: value for name, value in asdict(request).items() if value != "auto"}
            flags["set"] = [f"{key}={value}" for key, value in flags.pop("overrides").items()]
            flags["skip_unreadable"] = run.has_unreadable_rows() or bool(
                shown.examples and shown.examples.images and (shown.places < 0).any()
            )
            knowledge["descriptions"] = flags.pop("descriptions")
        else:
            self._words = ["resolve", *flags.pop("labels")]
            flags["model"] = record.settings.get("model")
            if record.held_out:
                flags["probabilities"] = self._input(source.others[0])
        self._flags = flags | _knowledge_flags(knowledge, run.folder)

    def command(self, **given: Any) -> str:
        """Return the command with the `given` flags and a new `--out`, or "" if it is not known.

        The decisions that the run was made with are first copied into its folder.
        """
        flags, place = dict(self._flags), self._folder.resolve()
        for file, journal in self.journals.items():
            if has_decisions(journal, self._resolution):
                flags[_FLAGS[file]] = journal.path
        flags |= given
        if self._questions:
            place = place.parent
            flags = self._for_every_question(flags, place)
        names = (place.with_name(f"{place.name}-{number}") for number in count(2))
        flags["out"] = next(name for name in names if not name.exists())
        return command_line(*map(_short, [*self._words, *_words(flags)])) if self._words else ""

    def _for_every_question(self, flags: dict[str, Any], parent: Path) -> dict[str, Any]:
        """Return the flags that make all the runs in `parent` again, each with its decisions."""
        files = {journal.path.name for journal, run in self._others if has_decisions(journal, run)}
        return flags | {
            "label_column": self._questions,
            "ignore": [name for name in flags.get("ignore", ()) if name not in self._questions],
            "order": None,  # Several questions take no --order, so the labels showed the scale.
            **{flag: parent for file, flag in _FLAGS.items() if flag in flags or file in files},
        }


def repeat_command(run: RunFolder, resolution: Resolution, flag: str, path: Path) -> str:
    """Return the run's command, with `path` as its `flag` and with a new `--out`."""
    return Repetition(run, resolution, RunExamples()).command(**{flag.removeprefix("--"): path})


def _knowledge_flags(knowledge: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Return stored fields of `Knowledge` as flags. Those that take a file get one in `folder`."""
    flags = {}
    for option in fields(Knowledge):
        value = knowledge.get(option.name)
        if value and "columns" in option.metadata:
            write_csv(
                path := folder / f"{option.name}.csv", option.metadata["columns"], value.items()
            )
            value = path
        elif isinstance(value, dict):
            value = ",".join(f"{key}={entry}" for key, entry in value.items())
        elif isinstance(value, list):
            value = ",".join(value)
        if value:
            flags[option.metadata.get("flag", option.name)] = value
    return flags


def _quoted(name: str) -> str:
    return '"{}"'.format(name.replace('"', '""')) if {",", '"'} & set(name) else name


def _words(flags: dict[str, Any]) -> Iterator[Any]:
    for name, values in flags.items():
        for value in values if isinstance(values, list | tuple) else filter(None, [values]):
            yield "--" + name.replace("_", "-")
            yield from () if value is True else (value,)


def _short(word: Any) -> Any:
    """Make a path relative to the working folder, if it lies below that."""
    if not isinstance(word, Path):
        return word
    path = Path(os.path.abspath(word))  # noqa: PTH100
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path

"""The whole command that makes a run again, with every decision that a person has made so far."""

import os
from collections.abc import Iterator
from dataclasses import fields
from itertools import count
from pathlib import Path
from typing import Any

from msgspec.structs import asdict

from partiallabel.data.cells import write_csv
from partiallabel.data.knowledge import Knowledge
from partiallabel.errors import listing
from partiallabel.inference.resolution import Resolution
from partiallabel.reading.corrections import is_none_of_these
from partiallabel.reading.journal import SKIPPED
from partiallabel.runs.decisions import open_journal
from partiallabel.runs.examples import RunExamples
from partiallabel.runs.folder import CORRECTIONS, GOLD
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
                "the command that uses the decisions, start the review in the folder that has it."
            )
        elif moved:
            self.note = (
                f"The run or its input has moved. The command reads {listing(map(_short, moved))}."
            )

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
        flags = dict(self._flags)
        for file, journal in self.journals.items():
            with journal.locked():
                journal.save()
                rows = journal.rows()
            labels = (cells["label"] for cells in rows.values() if "label" in cells)
            # Skips and notes alone are worth carrying, but they are no gold.
            if any(_is_gold(text, self._resolution) for text in labels) if file == GOLD else rows:
                flags[_FLAGS[file]] = journal.path
        place = self._folder.resolve()
        names = (place.with_name(f"{place.name}-{number}") for number in count(2))
        flags |= given | {"out": next(name for name in names if not name.exists())}
        return command_line(*map(_short, [*self._words, *_words(flags)])) if self._words else ""


def repeat_command(run: RunFolder, resolution: Resolution, flag: str, path: Path) -> str:
    """Return the run's command, with `path` as its `flag` and with a new `--out`."""
    return Repetition(run, resolution, RunExamples()).command(**{flag.removeprefix("--"): path})


def _is_gold(label: str, resolution: Resolution) -> bool:
    """Return whether an audit's answer names a class, or says which tags a row has, if any."""
    if resolution.labels.are_tags:
        return label != SKIPPED
    return bool(label) and not is_none_of_these(label)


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

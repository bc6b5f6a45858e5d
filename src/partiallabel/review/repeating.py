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
from partiallabel.inference.resolution import Resolution
from partiallabel.reading.corrections import is_none_of_these
from partiallabel.reading.journal import SKIPPED
from partiallabel.runs.decisions import open_journal
from partiallabel.runs.folder import CORRECTIONS, GOLD
from partiallabel.runs.reading import stored_flags
from partiallabel.runs.run import RunFolder
from partiallabel.support.commands import command_line


def repeat_command(run: RunFolder, resolution: Resolution, flag: str, path: Path) -> str:
    """Return the run's command, with `path` as its `flag` and with a new `--out`.

    The decisions that the run was made with are first copied into its folder. A run that was saved
    from Python has no command, so the result is then empty.
    """
    folder, record, decision_files = run.folder, run.record, dict[str, Any]()
    for name, file in (("corrections", CORRECTIONS), ("gold", GOLD)):
        (journal := open_journal(folder, resolution, file)).save()
        rows = journal.rows()
        labels = [cells["label"] for cells in rows.values() if "label" in cells]
        # Skips and notes alone are worth carrying, but they are no gold.
        if any(_is_gold(text, resolution) for text in labels) if file == GOLD else rows:
            decision_files[name] = journal.path
    if not (source := record.data):
        return ""
    flags: dict[str, Any] = (
        stored_flags(source, folder) | decision_files | {flag.removeprefix("--"): path}
    )
    flags["classes"] = ",".join(map(_quoted, flags.get("classes", ())))
    knowledge = record.knowledge | {"order": record.order}
    if record.request:
        words = ["fit", folder.resolve() / source.path]
        flags |= {name: value for name, value in asdict(record.request).items() if value != "auto"}
        flags["set"] = [f"{key}={value}" for key, value in flags.pop("overrides").items()]
        flags["skip_unreadable"] = run.has_unreadable_rows()
        knowledge["descriptions"] = flags.pop("descriptions")
    else:
        words = ["resolve", *flags.pop("labels")]
        flags["model"] = record.settings.get("model")
        if record.held_out:
            flags["probabilities"] = folder.resolve() / source.others[0]
    flags |= _knowledge_flags(knowledge, folder)
    place = folder.resolve()
    names = (place.with_name(f"{place.name}-{number}") for number in count(2))
    flags["out"] = next(name for name in names if not name.exists())
    return command_line(*map(_short, [*words, *_words(flags)]))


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

"""`--help` lists every command and flag under a heading, and its examples are valid."""

import re
import shlex

import pytest
from helpers import cli
from typer.main import get_command

from partiallabel.cli import app

COMMANDS = get_command(app).commands


def test_the_main_help_groups_the_commands_and_gives_each_a_whole_sentence():
    text = cli("--help").out
    assert re.search(r"^Make a run:\n  resolve .*\n  fit .*\n\n", text, re.M)
    for name in COMMANDS:
        assert re.search(rf"^  {name} +[A-Z].*\w\.$", text, re.M), name


def test_flags_are_grouped_by_task():
    sections = {part.partition(":")[0]: part for part in cli("fit", "--help").out.split("\n\n")}
    assert re.findall(r"^  (--\S+)", sections["Continuing a run"], re.M) == ["--resume", "--from"]
    assert "\n  --labels FILE\n" in sections["Options"]


@pytest.mark.parametrize("name", COMMANDS)
def test_a_commands_help_has_every_flag_and_examples_that_parse(name):
    command, text = COMMANDS[name], cli(name, "--help").out
    for flag in (flag for p in command.params for flag in p.opts if flag.startswith("--")):
        assert re.search(rf"^  {flag}( .*)?\n {{6}}[^\s\[]", text, re.M), flag
    examples = re.findall(rf"^  partiallabel {name}\b(.*)", text.partition("Examples:")[2], re.M)
    assert examples
    for words in examples:
        command.make_context(name, shlex.split(words))  # This raises at an unknown or missing flag.

"""MkDocs hooks, which let the same Markdown files serve the repository and the site."""

import posixpath
import re
from pathlib import Path

from mkdocs.structure.files import File
from typer.main import get_command

from partiallabel.cli import app

ROOT = Path(__file__).parent.parent
# The site holds these files from the top of the repository in the folder project/.
PROJECT_FILES = ("README.md", "CHANGELOG.md", "CONTRIBUTING.md", "CITATION.cff", "LICENSE")


def on_files(files, config):
    for name in PROJECT_FILES:
        files.append(File.generated(config, f"project/{name}", abs_src_path=str(ROOT / name)))


def on_page_markdown(markdown, page, **_):
    if page.file.src_uri == "reference/commands.md":
        markdown += help_of_every_command()
    # GitHub needs `cat\|dog` in a table's cell, where MkDocs would show the backslash.
    markdown = re.sub(r"(?m)^\|.*", lambda row: re.sub("`.+?`", unescaped, row[0]), markdown)
    relative_link = r"(?<=\]\()[\w./-]+(?=[#)])"
    return re.sub(relative_link, lambda link: site_link(link[0], page.file), markdown)


def unescaped(code: re.Match) -> str:
    return code[0].replace(r"\|", "|")


def site_link(link: str, page: File) -> str:
    """Return the site's form of a link that is relative to the page's place in the repository."""
    folder = Path(page.abs_src_path).parent.relative_to(ROOT).as_posix()
    target = posixpath.normpath(posixpath.join(folder, link))
    target = target.removeprefix("docs/") if target.startswith("docs/") else f"project/{target}"
    return posixpath.relpath(target, posixpath.dirname(page.src_uri) or ".")


def help_of_every_command() -> str:
    program = get_command(app)
    top = program.context_class(program, info_name="partiallabel", terminal_width=80)
    sections = [f"\n```text\n{top.get_help()}\n```\n"]
    for name, command in program.commands.items():
        context = command.context_class(command, top, info_name=name)
        sections.append(f"## {name}\n\n```text\n{context.get_help()}\n```\n")
    return "\n".join(sections)

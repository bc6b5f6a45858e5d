"""Commands for the user to run, quoted so that a shell takes their paths as plain text."""

import os
import shlex
import subprocess
from pathlib import Path


def command_line(*words: object) -> str:
    texts = [f"./{w}" if isinstance(w, Path) and str(w)[0] == "-" else str(w) for w in words]
    return (subprocess.list2cmdline if os.name == "nt" else shlex.join)(["partiallabel", *texts])


def naming(run: Path, sentence: str) -> str:
    """Put the run's path into a stored sentence, which says RUN because a run can be moved."""
    return sentence.replace("`partiallabel review RUN", "`" + command_line("review", run))

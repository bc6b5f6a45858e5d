"""What the benchmark scripts share."""

import argparse
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pandas as pd

_DATA_FLAG = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
_DATA_FLAG.add_argument(
    "--data",
    type=Path,
    default=Path(__file__).resolve().parents[2] / "shared" / "data",
    metavar="FOLDER",
    help="The folder of data sets, laid out as docs/benchmarks.md says.",
)
# The flag is read on import, because the data sets in the folder decide which cases a script has.
DATA = _DATA_FLAG.parse_known_args()[0].data.resolve()
COMMAND = [sys.executable, "-m", "partiallabel"]


def parser_for(description: str) -> argparse.ArgumentParser:
    """Return a parser that has the flag `--data`."""
    return argparse.ArgumentParser(
        description=description,
        formatter_class=argparse.RawTextHelpFormatter,
        parents=[_DATA_FLAG],
        conflict_handler="resolve",
        allow_abbrev=False,
    )


def command(*arguments: object) -> tuple[str, float]:
    """Run partiallabel, and return its output and the seconds that it took."""
    began = time.perf_counter()
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], stdout=subprocess.PIPE, text=True, check=True
    )
    return result.stdout, time.perf_counter() - began


def timed(*arguments: object, environment: dict | None = None) -> tuple[float, float]:
    """Return the seconds and the peak GB of a command. This works only on Linux."""
    began, quiet = time.perf_counter(), subprocess.DEVNULL
    process = subprocess.Popen([*map(str, arguments)], stdout=quiet, stderr=quiet, env=environment)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, arguments
    return time.perf_counter() - began, usage.ru_maxrss * 1024 / 1e9


def report(rows: list[dict], path: Path) -> None:
    """Save the rows, and print them as a table."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(rows, indent=1))
    print(pd.DataFrame(rows).to_string(index=False, float_format="{:.3f}".format), flush=True)

"""File types that are refused by name. Taken for CSV, their lines would become classes."""

from pathlib import Path
from typing import NoReturn

from partiallabel.errors import InputError
from partiallabel.reading.options import Reading
from partiallabel.reading.tables import suffix_of

KIND = "a table"
_NAMES = {
    "this spreadsheet format": ".xls .xlsb .ods .numbers",
    "XML": ".xml",
    "HTML": ".html .htm",
    "YAML": ".yaml .yml",
    "TOML": ".toml",
    "ARFF": ".arff",
    "CoNLL": ".conll .conllu",
    "a compressed archive": ".zip .tgz .tar .zst .7z .rar",
    "a pickle, which can run code,": ".pkl .pickle .joblib .pt .pth",
    "HDF5": ".h5 .hdf5",
    "Arrow": ".arrow .feather",
    "a database": ".db .sqlite .sqlite3 .sql",
    "a statistics package's own format": ".sav .dta .sas7bdat .rds .rdata",
    "a document": ".pdf .doc .docx .rtf",
}
SUFFIXES = {suffix: name for name, suffixes in _NAMES.items() for suffix in suffixes.split()}


def refuse(path: Path, name: str) -> NoReturn:
    """Raise the `InputError` for a format that is not read, which `name` describes."""
    raise InputError(
        f"{path}: {name} is not read. Save the table as .xlsx, CSV, JSON Lines or Parquet."
    )


def read(path: Path, reading: Reading) -> NoReturn:
    refuse(path, SUFFIXES[suffix_of(path)])

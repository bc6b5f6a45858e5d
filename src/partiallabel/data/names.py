"""When two spellings name one class."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from html import unescape

# HTML's entities for spaces, punctuation and accents. Others are also words: `scan&copy;print`.
_ENTITY = re.compile(
    r"&(#\d{1,7}|#[xX][0-9a-fA-F]{1,6}|(nb|en|em|thin)sp|shy|zwn?j|lrm|rlm|amp|lt|gt|quot|apos"
    r"|[lr][sd]quo|[nm]dash|hellip|szlig|[A-Za-z](acute|grave|circ|tilde|uml|cedil|ring|slash));"
)
# A terminal's control sequences (ECMA-48), also where a program wrote the escape as text.
_TERMINAL_CODE = re.compile(r"(\x1b|\\(x1[bB]|u001[bB]|033|e))(\[[0-?]*[ -/]*[@-~]|\(B)")
# Control characters, the soft hyphen, spaces of no width, and marks of the writing direction.
# The joiners U+200C and U+200D stay within a name, since they shape Persian words and emoji.
_UNSEEN = re.compile(
    r"[\x00-\x08\x0e-\x1b\x7f\xad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]"
    r"|^[\u200c\u200d]+|[\u200c\u200d]$"
)
_LINE_BREAK = re.compile(r"<br ?/?>", re.I)


def as_shown(text: str) -> str:
    """Return the text as a terminal or a browser shows it, without their codes.

    >>> as_shown("\\x1b[1;32mR&amp;D\\x1b[0m&nbsp;")
    'R&D'
    """
    for _ in range(2):  # Text that passed through two web forms has `&amp;nbsp;`.
        text = _ENTITY.sub(lambda entity: unescape(entity[0]), text)
    return _UNSEEN.sub("", _LINE_BREAK.sub(" ", _TERMINAL_CODE.sub("", text))).strip()


def normalise(name: str) -> str:
    """Return a key shared by spellings that differ only in case or spaces, or as 2 and 2.0 do."""
    name = " ".join(unicodedata.normalize("NFKC", name).casefold().split())
    if re.fullmatch(r"-?\d(\.\d+)?e\+0\d", name) and float(name).is_integer():
        return str(int(float(name)))  # NumPy saves whole numbers with an exponent.
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", name)


def class_finder(classes: Sequence[str]) -> Callable[[str], int]:
    """Return a function from a name, in any spelling, to its index among `classes`, or -1."""
    exact = {name: index for index, name in enumerate(classes)}
    folded = {normalise(as_shown(name)): index for name, index in exact.items()}
    return lambda name: exact[name] if name in exact else folded.get(normalise(as_shown(name)), -1)

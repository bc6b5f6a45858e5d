"""The marks that a language model puts around its answer: `**calm**`, `"calm"`, `calm.`."""

import re

from partiallabel.data.names import normalise
from partiallabel.errors import listing
from partiallabel.reading.answers import Answers, names_in
from partiallabel.reading.options import Reading

# No class name has the marks of `_MARKUP`, but one may have those of `_PUNCTUATION`.
_MARKUP = re.compile(r"(\*\*|`+|\")([^\W_][^*`\"]*)\1\.?|<(\w+)>\s*([^<]+?)\s*</\3>")
_PUNCTUATION = re.compile(
    r"(\*+|_+|')([^\W_].*?)\1|[\u201c\u2018\[]([^][]+)[\u201d\u2019\]]|(.*[^\d.])\."
)
_LEAD_IN = re.compile(r"((?=[^:]*[^\W\d])[^:]+:)[*\s]*(.+)", re.S)
_LONGEST_MARKED = 200  # A longer text is no class name, and would make the patterns slow.


def bare(name: str) -> str:
    """Return the name without quotation marks, emphasis, tags or a full stop around it."""
    while len(name) < _LONGEST_MARKED and (
        marked := _MARKUP.fullmatch(name) or _PUNCTUATION.fullmatch(name)
    ):
        name = marked[marked.lastindex or 0]
    return name


def after_lead_in(name: str) -> tuple[str, str]:
    """Return the words up to a colon and the rest, or "" and the name if there is no colon."""
    parts = _LEAD_IN.fullmatch(name.replace("\uff1a", ":"))
    return (normalise(parts[1]), bare(parts[2])) if parts else ("", name)


def strip_markup(answers: Answers, reading: Reading, *, always: bool = False) -> Answers:
    """Read `**calm**` as `calm`, and `Calm.` too if `always` or if `calm` is an answer as well.

    `always` is for a model's replies. Those also lose a lead-in that every reply has, or that
    stands before an answer which the model gives elsewhere.
    """
    names = set() if reading.exact_names else names_in(answers.choices)
    name_keys = set(map(normalise, names))
    inner = {
        name: bare(name)
        for name in sorted(names - {*reading.missing, *answers.classes})
        if bare(name) != name
        and not reading.is_class(name)
        and (always or _MARKUP.fullmatch(name) or normalise(bare(name)) in name_keys)
    }
    if always:
        split = {name: after_lead_in(bare(name)) for name in names if not reading.is_class(name)}
        answered = {normalise(rest) for lead_in, rest in split.values() if not lead_in}
        usual = {lead_in for lead_in, rest in split.values() if normalise(rest) in answered}
        usual = (usual or {lead_in for lead_in, _ in split.values()}) - {""}
        if answered or len(usual) == 1:
            inner |= {name: rest for name, (lead_in, rest) in split.items() if lead_in in usual}
    if inner:
        stripped = {
            a: tuple((inner.get(n, n), negated) for n, negated in a) for a in set(answers.choices)
        }
        answers.choices = list(map(stripped.__getitem__, answers.choices))
        answers.note(f"the marks around {listing(inner)} were removed (--exact-names keeps them).")
    return answers

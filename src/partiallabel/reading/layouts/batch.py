"""The output of a language model's batch job: a request's id, and the reply nested beside it.

    {"custom_id": "a.jpg", "response": {"status_code": 200, "body": {"model": "small",
        "choices": [{"message": {"content": "cat"}, "finish_reason": "stop"}]}}}
    {"custom_id": "b.jpg", "response": null, "error": {"message": "Rate limit"}}

That is OpenAI's form. Anthropic, Gemini and Bedrock nest the same parts under other keys. A reply
may be plain text, a JSON object or a tool call. One that failed or was cut off is no vote.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from partiallabel.data.cells import cell_text, parse_literal
from partiallabel.data.names import normalise
from partiallabel.errors import InputError
from partiallabel.reading.answers import Answers, split_votes
from partiallabel.reading.layouts import Sign
from partiallabel.reading.layouts.exports import choose_question, votes_of
from partiallabel.reading.options import LABEL_NAMES, Reading, plain
from partiallabel.reading.sheet import Sheet, column_of, columns_of
from partiallabel.reading.spellings import strip_markup

_IDS = ("customid", "recordid", "key")
_OUTPUTS = ("response", "result", "modeloutput")
# These are the keys of OpenAI, Anthropic, Gemini and Bedrock's models, as `plain` spells them.
_SAMPLES = "choices candidates generations outputs results".split()
_PARTS = "output message content parts text outputtext generation completion".split()
_CALLS = "toolcalls function functioncall tooluse custom".split()
_CALL_TYPES = ("tool_use", "function_call", "custom_tool_call")
_ENDINGS = "finishreason stopreason completionreason status".split()
_UNFINISHED = frozenset(
    "length modellength maxtokens modelcontextwindowexceeded incomplete pauseturn failed cancelled "
    "error refusal contentfilter contentfiltered guardrailintervened safety recitation language "
    "other blocklist prohibitedcontent spii malformedfunctioncall unexpectedtoolcall "
    "malformedtooluse malformedmodeloutput errortoxic errorlimit modelarmor".split()
)
_FENCE = re.compile(r"^```\w*\n|\n```$")


class Reply(NamedTuple):
    """One sample from a model. It is not `finished` if it was cut off, refused or filtered."""

    model: str = ""
    answer: Any = ""  # Text, or the fields of a JSON object or of a tool call.
    finished: bool = True


def _by_plain_key(value: dict[str, Any]) -> dict[str, Any]:
    return {plain(str(key)): inner for key, inner in value.items() if inner}


def _parts(value: Any, in_call: bool = False) -> Iterator[tuple[bool, Any]]:
    """Yield the pieces of one reply, each with whether it is a tool call. Reasoning is skipped."""
    match value:
        case str():
            yield False, value
        case list():
            for part in value:
                yield from _parts(part, in_call)
        case {"type": "reasoning"} | {"thought": True} | {"message": str()}:  # Or an error's text.
            return
        case dict():
            fields = _by_plain_key(value)
            if in_call or value.get("type") in _CALL_TYPES:
                arguments = ("arguments", "args", "input")
                yield from ((True, fields[key]) for key in arguments if key in fields)
            for key in _CALLS:
                yield from _parts(fields.get(key), in_call=True)
            yield from _parts(next((fields[key] for key in _PARTS if key in fields), None))


def _answer(reply: Any) -> Any:
    """Return a reply's tool call, or else its text. Several calls give a set in each field."""
    parts = list(_parts(reply))
    calls = [parse_literal(part) for is_call, part in parts if is_call]
    if len(calls) > 1:
        fields = columns_of(calls).items()
        return {name: list(dict.fromkeys(filter(None, map(cell_text, c)))) for name, c in fields}
    if calls:
        return calls[0]
    return parse_literal(_FENCE.sub("", "".join(text for _, text in parts).strip()).strip())


def _replies(output: Any, model: str = "") -> Iterator[Reply]:
    """Yield a reply for each sample in a request's output. A failed request has none."""
    if not isinstance(output, dict) or cell_text(output.get("status_code", 200)) != "200":
        return
    fields = _by_plain_key(output)
    model = str(fields.get("model") or fields.get("modelversion") or model)
    samples = next((fields[key] for key in _SAMPLES if isinstance(fields.get(key), list)), None)
    envelope = fields.get("body") or (fields.get("type") == "succeeded" and fields.get("message"))
    if samples or envelope:
        for sample in samples or [envelope]:
            yield from _replies(sample, model)
    else:
        endings = (plain(str(fields.get(key))) for key in _ENDINGS)
        yield Reply(model, _answer(output), _UNFINISHED.isdisjoint(endings))


def _off_format(replies: Sequence[Reply], cells: Sequence[Any]) -> list[bool]:
    """Mark the plain text of a model that answers in fields, unless some field has that text."""
    lead_of_fields: dict[str, int] = defaultdict(int)
    for reply in replies:
        if reply.answer != "":
            lead_of_fields[reply.model] += 1 if isinstance(reply.answer, dict) else -1
    pairs = [(reply, normalise(cell_text(c))) for reply, c in zip(replies, cells, strict=True)]
    field_texts = {text for reply, text in pairs if isinstance(reply.answer, dict)}
    return [lead_of_fields[reply.model] > 0 and text not in field_texts for reply, text in pairs]


def recognise(sheet: Sheet, reading: Reading, labels_only: bool) -> Sign:
    outputs = sheet.find(_OUTPUTS) if sheet.find(_IDS) else []
    nested = (sheet.values(c) for c in outputs if isinstance(sheet.first(c), dict))
    replies = (reply for column in nested for output in column for reply in _replies(output))
    return Sign.PLATFORM if any(reply.answer for reply in replies) else Sign.NONE


def read(sheet: Sheet, reading: Reading) -> Answers:
    output = sheet.one_of(sheet.find(_OUTPUTS), "a model's replies", "--layout and --label-column")
    id_column = sheet.named(
        reading.id_column or (sheet.find(_IDS) or ["custom_id"])[0], "--id-column"
    )
    requests = [list(_replies(value)) or [Reply()] for value in sheet.values(output)]
    sheet = sheet.take([row for row, replies in enumerate(requests) for _ in replies])
    kept_classes = set(map(normalise, reading.keep_class))
    replies = [
        reply
        if reply.finished or normalise(cell_text(reply.answer)) in kept_classes
        else reply._replace(answer="")
        for samples in requests
        for reply in samples
    ]
    if not any(reply.answer for reply in replies):
        raise InputError(
            f"{sheet.path}: every reply failed or was cut off. Run the batch with a higher token "
            "limit. If the limit was low on purpose, name each complete answer with --keep-class."
        )
    fields = columns_of([reply.answer for reply in replies])
    label_fields = [name for name in fields if plain(name) in LABEL_NAMES]
    sheet = sheet.with_columns(fields | {id_column: sheet.columns[id_column]})
    question = choose_question(sheet, reading, label_fields or list(fields) or [output], output)
    if len(fields) > 1 and not reading.label_column:
        sheet = sheet.noting(
            f"the labels were read from the field {question!r} of the replies. To use another "
            "field, name it with --label-column."
        )
    cells = [r.answer.get(question) if isinstance(r.answer, dict) else r.answer for r in replies]
    marked = zip(cells, _off_format(replies, cells), strict=True)
    sheet = sheet.with_columns({question: column_of("" if off else cell for cell, off in marked)})
    # One file is one annotator, unless it holds several models, or several samples of one.
    models = [reply.model for reply in replies]
    annotators = models if len(set(models) - {""}) > 1 else [str(sheet.path)] * len(sheet)
    annotators = (
        annotators
        if len(set(zip(sheet.text(id_column), annotators, strict=True))) == len(sheet)
        else []
    )
    choices = split_votes(sheet, question, reading, None if reading.tags else "|")
    void = [not cell for cell in sheet.text(question)]
    answers = votes_of(
        sheet,
        reading,
        id_column,
        (),
        choices,
        annotators,
        void,
        "requests without a complete answer",
    )
    return strip_markup(answers, reading, always=True)

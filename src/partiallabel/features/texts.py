"""Texts, as the features of a frozen sentence model and as their words."""

import json
import unicodedata
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from partiallabel.data.table import Columns
from partiallabel.encoders import backbones
from partiallabel.encoders.backbones import TextBackbone
from partiallabel.encoders.extraction import Extractor
from partiallabel.features import words
from partiallabel.features.base import Featuriser
from partiallabel.support.chunks import row_chunks
from partiallabel.support.settings import Request

if TYPE_CHECKING:
    from partiallabel.support.tracing import Graph

_CLEARLY_OTHER = 10
_MOST_PAIRED = 3  # Columns. The pairs of more would outnumber them.
# Unicode's blocks of pictographs, dingbats and the letters of flags.
_EMOJI = ((0x231A, 0x23FF), (0x2600, 0x27BF), (0x2B00, 0x2B55), (0x1F1E6, 0x1FAFF))


@cache
def _emoji_names() -> dict[int, str]:
    codes = (code for first, last in _EMOJI for code in range(first, last + 1))
    return {c: f" {name.lower()} " for c in codes if (name := unicodedata.name(chr(c), ""))}


def is_english(texts: list[str]) -> bool:
    """Whether under a tenth of a sample is in other languages, by py3langid's guess.

    A few words are too few to tell a language by, so texts of the same guess are told again as one.
    """
    from py3langid import rank

    guesses: dict[bool, list[str]] = {True: [], False: []}
    for text in texts[:: len(texts) // 200 + 1]:
        guesses[rank(text[:300])[0][0] == "en"].append(text[:300])
    if 10 * len(others := guesses[False]) <= len(guesses[True]):
        return True
    scores = dict(rank(" ".join(others)))  # Log-likelihoods. zxx is for what is no language.
    return max(scores.values()) < max(scores["en"], scores["zxx"]) + _CLEARLY_OTHER


@dataclass
class Texts(Featuriser):
    """Each column's vector u; u · v and |u − v| by element, for each pair; each column's words.

    The pairs' features are those of Conneau et al. 2017. `words.py` explains `words`, `idf` and
    `components`. With `names_emoji`, each emoji is read as its Unicode name, which the model knows.
    """

    backbone: TextBackbone
    paired: bool = False
    words: np.ndarray | None = None
    idf: np.ndarray | None = None
    components: np.ndarray | None = None
    names_emoji: bool = False

    makes: ClassVar[str] = "a sentence model's vector, and its words where they help"
    embeds: ClassVar[bool] = True

    @classmethod
    def fit(cls, columns: Columns, request: Request, extractor: Extractor) -> Self:
        distinct = [[*filter(None, dict.fromkeys(cells))] for _, cells in columns.items()]
        texts, name = [text for own in distinct for text in own], request.encoder_name
        if name in ("", "mlp"):
            name = backbones.ENGLISH_BACKBONE
            if not all(map(is_english, distinct)):
                name = backbones.MULTILINGUAL_BACKBONE
                extractor.progress.say(f"Not all of the text is English, so {name} reads it.")
        size, precision = sum(map(len, texts)), request.given_settings().precision
        backbone = backbones.text_backbone(name, size, extractor.device, precision)
        tokens, sample = backbone.tokens, texts[:: len(texts) // words.SAMPLE + 1] or [""]
        emoji = [chr(code) for code in _emoji_names().keys() & map(ord, set().union(*texts))]
        names_emoji = any(tokens.unknown in ids for ids in tokens.ids(emoji))
        sample = [text.translate(_emoji_names()) for text in sample] if names_emoji else sample
        model = words.fit_words(tokens.ids(sample), tokens.tokenizer.get_vocab_size())
        paired = 1 < len(distinct) <= _MOST_PAIRED
        return cls(list(columns.names), backbone, paired, names_emoji=names_emoji, **model)

    def exported_tokenizer(self) -> str:
        """The backbone's, as JSON. It names the emoji itself, so that its caller need not."""
        if not self.names_emoji:
            return self.backbone.tokens.json
        tokenizer = json.loads(self.backbone.tokens.json)
        steps = [
            {"type": "Replace", "pattern": {"String": chr(code)}, "content": name}
            for code, name in _emoji_names().items()
        ]
        steps += filter(None, [tokenizer["normalizer"]])
        return json.dumps(tokenizer | {"normalizer": {"type": "Sequence", "normalizers": steps}})

    @property
    def word_width(self) -> int:
        """How many of the last features are those of words."""
        return 0 if self.components is None else self.components.shape[1] * len(self.names)

    def without_words(self) -> Self:
        return replace(self, words=None, idf=None, components=None)

    def _word_model(self) -> tuple[Any, ...]:
        return (
            self.backbone.tokens.tokenizer.get_vocab_size(),
            self.words,
            self.idf,
            self.components,
        )

    def encode(self, columns: Columns, extractor: Extractor) -> np.ndarray:
        if self.names_emoji:
            named = np.frompyfunc(lambda text: text.translate(_emoji_names()), 1, 1)
            columns = replace(columns, values=named(columns.values))
        parts = [extractor.texts(self.backbone, cells) for _, cells in columns.items()]
        for cells in columns.values.T if self.word_width else ():
            ids = (self.backbone.tokens.ids(cells[rows]) for rows in row_chunks(len(cells), 500))
            parts.append(np.vstack([words.word_features(own, *self._word_model()) for own in ids]))
        return np.hstack(parts)

    def embed_words(self, words: list[str], extractor: Extractor) -> np.ndarray:
        return extractor.texts(self.backbone, np.array(words, object))

    def expand(self, encoded: Any) -> Any:
        if not self.paired:
            return encoded
        end = encoded.shape[1] - self.word_width
        width = end // len(self.names)
        vectors = [encoded[:, start : start + width] for start in range(0, end, width)]
        pairs = [own for u, v in combinations(vectors, 2) for own in (u * v, abs(u - v))]
        return np.concatenate([*vectors, *pairs, encoded[:, end:]], axis=1)

    def block_widths(self, width: int) -> list[int]:
        columns = len(self.names)
        vectors = columns**2 if self.paired else columns
        own = [(width - self.word_width) // vectors] * vectors
        return own + [self.word_width // columns] * columns

    def inputs(self) -> list[dict[str, Any]]:
        return []

    def encode_in(self, graph: "Graph", given: Any, export: dict[str, Any]) -> Any:
        import onnx

        backbone, tokens, vectors, bags, inputs = self.backbone, self.backbone.tokens, [], [], []
        network = onnx.load_from_string(backbone.graph())
        example = np.tile(tokens.ids(["a b c"])[0], (export["rows_at_a_time"] or 3, 1))
        for number, column in enumerate(self.names):
            names = {n: f"{n}_{number}" if number else n for n in ("input_ids", "attention_mask")}
            ids = graph.input(names["input_ids"], example, free_axes=2)
            mask = graph.input(names["attention_mask"], np.ones_like(example), free_axes=2)
            *pieces, shares = tokens.pieces(ids, mask)
            each = graph.call(network, *pieces)
            vectors.append(
                (each.reshape(*np.shape(shares)[:2], each.shape[1]) * shares).sum(axis=1)
            )
            if self.word_width:
                bags.append(words.traced_word_features(ids, mask, *self._word_model()))
            inputs.append({"column": column, **names})
        export["from_tokens"] = {"texts": inputs, "rows_at_a_time": export["rows_at_a_time"]}
        export["preprocessing"]["text"] = {
            "columns": self.names,
            "model": backbone.name,
            "revision": backbone.revision,
            "prefix": backbone.prefix,
        }
        return np.concatenate([*vectors, *bags], axis=1)

    def summary(self) -> dict[str, str]:
        more = (
            ", its words" * bool(self.word_width) + ", and its likeness to the others" * self.paired
        )
        return dict.fromkeys(self.names, self.backbone.name + more)

    @staticmethod
    def shown(name: str, value: Any) -> str:
        return str(value)

"""Texts, as the features of a frozen sentence model and as their words.

The words keep what a sentence model's vector blurs. They are the tokens of that model, so that an
export needs no other input. A text's counts c become log(1 + c) · idf, of unit length, and are
projected on the leading singular vectors of the training texts: latent semantic analysis
(Deerwester et al. 1990).
"""

import json
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy.sparse import csr_array

from partiallabel.data.table import Columns
from partiallabel.encoders import backbones
from partiallabel.encoders.backbones import TextBackbone
from partiallabel.encoders.extraction import Extractor
from partiallabel.features.base import Featuriser
from partiallabel.support.chunks import look_up, row_chunks
from partiallabel.support.limits import FEWEST_ALIKE
from partiallabel.support.settings import Request

if TYPE_CHECKING:
    from partiallabel.support.tracing import Graph

_CLEARLY_OTHER = 10  # Another language must beat English by this log-likelihood, lest noise decide.
# A sample of so many starts keeps the guess quick.
_LANGUAGE_TEXTS, _LANGUAGE_CHARACTERS = 200, 300
_MOST_PAIRED = 3  # The pairs of more columns would outnumber the columns.
# These are Unicode's blocks of pictographs, dingbats and the letters of flags.
_EMOJI = ((0x231A, 0x23FF), (0x2600, 0x27BF), (0x2B00, 0x2B55), (0x1F1E6, 0x1FAFF))
# These bound the time of the decomposition, and the size of what a run stores.
_WORD_SAMPLE, _MOST_WORDS, _MOST_COMPONENTS = 5000, 8192, 256
_TINY = 1e-6  # It keeps a text without any kept word from dividing by zero.


@cache
def _emoji_names() -> dict[int, str]:
    codes = (code for first, last in _EMOJI for code in range(first, last + 1))
    return {c: f" {name.lower()} " for c in codes if (name := unicodedata.name(chr(c), ""))}


def is_english(texts: list[str]) -> bool:
    """Return whether under a tenth of a sample is in other languages, by py3langid's guess.

    A few words are too few to tell a language by, so the texts that seem foreign are joined and
    judged again.
    """
    from py3langid import rank

    guesses: dict[bool, list[str]] = {True: [], False: []}
    for text in texts[:: len(texts) // _LANGUAGE_TEXTS + 1]:
        start = text[:_LANGUAGE_CHARACTERS]
        guesses[rank(start)[0][0] == "en"].append(start)
    if 10 * len(others := guesses[False]) <= len(guesses[True]):
        return True
    scores = dict(rank(" ".join(others)))  # The code zxx stands for what is no language.
    return max(scores.values()) < max(scores["en"], scores["zxx"]) + _CLEARLY_OTHER


@dataclass
class Texts(Featuriser):
    """A sentence model's vector of each column, features of pairs of columns, and their words.

    Attributes
    ----------
    backbone
        The frozen sentence model.
    paired
        Whether each pair of columns' vectors u and v adds u · v and |u − v|, by element (Conneau et
        al. 2017).
    words, idf, components
        The model of the texts' words, which `fit_words` makes, or None without one.
    names_emoji
        Whether each emoji is replaced by its Unicode name, because the model knows only the name.
    """

    backbone: TextBackbone
    paired: bool = False
    words: np.ndarray | None = None
    idf: np.ndarray | None = None
    components: np.ndarray | None = None
    names_emoji: bool = False

    makes: ClassVar[str] = "a sentence model's embedding, and word counts where they help"
    embeds: ClassVar[bool] = True

    @classmethod
    def fit(cls, columns: Columns, request: Request, extractor: Extractor) -> Self:
        distinct = [[*filter(None, dict.fromkeys(cells))] for _, cells in columns.items()]
        texts, name = [text for column in distinct for text in column], request.encoder_name
        if name in ("", "mlp"):
            name = backbones.ENGLISH_BACKBONE
            if not all(map(is_english, distinct)):
                name = backbones.MULTILINGUAL_BACKBONE
                extractor.progress.say(f"Not all of the text is English, so {name} reads it.")
        size, precision = sum(map(len, texts)), request.given_settings().precision
        backbone = backbones.text_backbone(name, size, extractor.device, precision)
        tokens, sample = backbone.tokens, texts[:: len(texts) // _WORD_SAMPLE + 1] or [""]
        emoji = [chr(code) for code in _emoji_names().keys() & map(ord, set().union(*texts))]
        names_emoji = any(tokens.unknown in ids for ids in tokens.ids(emoji))
        sample = [text.translate(_emoji_names()) for text in sample] if names_emoji else sample
        model = fit_words(tokens.ids(sample), tokens.tokenizer.get_vocab_size())
        paired = 1 < len(distinct) <= _MOST_PAIRED
        return cls(list(columns.names), backbone, paired, names_emoji=names_emoji, **model)

    def exported_tokenizer(self) -> str:
        """Return the tokenizer as JSON. It names the emoji itself, so that its caller need not."""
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
        """Return how many of the last features are those of words."""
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

    def spelt_out(self, columns: Columns) -> Columns:
        """Return the texts as the backbone reads them, with any names in the place of emoji."""
        named = np.frompyfunc(lambda text: text.translate(_emoji_names()), 1, 1)
        return replace(columns, values=named(columns.values)) if self.names_emoji else columns

    def encode(self, columns: Columns, extractor: Extractor) -> np.ndarray:
        columns = self.spelt_out(columns)
        parts = [extractor.texts(self.backbone, cells) for _, cells in columns.items()]
        for cells in columns.values.T if self.word_width else ():
            ids = (self.backbone.tokens.ids(cells[rows]) for rows in row_chunks(len(cells), 500))
            parts.append(np.vstack([word_features(chunk, *self._word_model()) for chunk in ids]))
        return np.hstack(parts)

    def embed_words(self, words: list[str], extractor: Extractor) -> np.ndarray:
        return extractor.texts(self.backbone, np.array(words, object))

    def expand(self, encoded: Any) -> Any:
        if not self.paired:
            return encoded
        end = encoded.shape[1] - self.word_width
        width = end // len(self.names)
        vectors = [encoded[:, start : start + width] for start in range(0, end, width)]
        pairs = [part for u, v in combinations(vectors, 2) for part in (u * v, abs(u - v))]
        return np.concatenate([*vectors, *pairs, encoded[:, end:]], axis=1)

    def block_widths(self, width: int) -> list[int]:
        columns = len(self.names)
        vectors = columns**2 if self.paired else columns
        widths = [(width - self.word_width) // vectors] * vectors
        return widths + [self.word_width // columns] * columns

    def inputs(self) -> list[dict[str, Any]]:
        return []

    def encode_in(self, graph: "Graph", encoded: Any, export: dict[str, Any]) -> Any:
        import onnx

        backbone, tokens, vectors, bags, inputs = self.backbone, self.backbone.tokens, [], [], []
        network = onnx.load_from_string(backbone.graph())
        example = np.tile(tokens.ids(["a b c"])[0], (export["rows_at_a_time"] or 3, 1))
        for number, column in enumerate(self.names):
            names = {n: f"{n}_{number}" if number else n for n in ("input_ids", "attention_mask")}
            ids = graph.input(names["input_ids"], example, free_axes=2)
            mask = graph.input(names["attention_mask"], np.ones_like(example), free_axes=2)
            *pieces, shares = tokens.pieces(ids, mask)
            piece_vectors = graph.call(network, *pieces)
            vectors.append(
                (piece_vectors.reshape(*np.shape(shares)[:2], piece_vectors.shape[1]) * shares).sum(
                    axis=1
                )
            )
            if self.word_width:
                bags.append(_traced_word_features(ids, mask, *self._word_model()))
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
            ", with word counts" * bool(self.word_width)
            + ", compared with the other columns of text" * self.paired
        )
        return dict.fromkeys(self.names, self.backbone.title + more)

    @staticmethod
    def shown(name: str, value: Any) -> str:
        return str(value)


def _counts(ids: Sequence[np.ndarray], vocabulary: int) -> csr_array:
    """Return how often each text has each token, in the shape (texts, vocabulary)."""
    rows = np.repeat(np.arange(len(ids)), list(map(len, ids)))
    ones = np.ones(len(rows), np.float32)
    return csr_array((ones, (rows, np.concatenate(ids))), shape=(len(ids), vocabulary))


def fit_words(ids: Sequence[np.ndarray], vocabulary: int) -> dict[str, np.ndarray]:
    """Return the `words`, `idf` and `components` of distinct texts, or nothing for too few.

    No word of fewer than five texts is kept, and there is a component for every five texts at most,
    so neither tells of a single one.
    """
    counts = _counts(ids, vocabulary)
    texts_with = np.bincount(counts.indices, minlength=vocabulary)
    texts_with[texts_with == len(ids)] = 0
    words = np.argsort(-texts_with, kind="stable")[:_MOST_WORDS]
    words = np.sort(words[texts_with[words] >= FEWEST_ALIKE])
    if (width := min(len(words), len(ids) // FEWEST_ALIKE, _MOST_COMPONENTS)) < 2:
        return {}
    idf = np.log(1 + len(ids) / texts_with[words]).astype(np.float32)
    weighted = counts[:, words].log1p() * idf
    weighted = csr_array(weighted / (np.sqrt((weighted * weighted).sum(axis=1))[:, None] + _TINY))
    from sklearn.utils.extmath import randomized_svd

    components = randomized_svd(weighted, width, n_iter=2, random_state=0)[2]
    return {"words": words, "idf": idf, "components": components.T.astype(np.float32)}


def _projected(counts: Any, idf: np.ndarray, components: np.ndarray) -> Any:
    weighted = np.log(1 + counts) * idf
    length = np.sqrt((weighted * weighted).sum(axis=1, keepdims=True))
    return weighted @ components / (length + _TINY)


def word_features(
    ids: Sequence[np.ndarray], vocabulary: int, words: Any, *model: Any
) -> np.ndarray:
    """Return the features of texts' token ids. `model` is the `idf` and the `components`."""
    counts = _counts(ids, vocabulary)[:, words]
    return np.vstack([_projected(counts[r].toarray(), *model) for r in row_chunks(*counts.shape)])


def _traced_word_features(ids: Any, mask: Any, vocabulary: int, words: Any, *model: Any) -> Any:
    """Compute `word_features` in an export, from padded token ids and their mask."""
    # Tokens that are not among the `words` are counted in a last column, which is dropped.
    places = np.full(vocabulary, len(words), np.int32)
    places[words] = np.arange(len(words))
    places, ones = look_up(places, ids), mask.astype(np.float32)
    example = (zeros := ones[:, :1] * np.zeros(len(words) + 1, np.float32)).example.copy()
    np.add.at(example, (np.arange(len(example))[:, None], places.example), ones.example)
    inputs = [zeros, places, ones]
    counts = ids.graph.node("ScatterElements", inputs, example, axis=1, reduction="add")
    return _projected(counts[:, :-1], *model)

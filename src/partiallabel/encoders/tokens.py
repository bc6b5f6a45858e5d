"""Texts as token ids, and long ones as pieces that a model can take."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from partiallabel.encoders import hub

_WINDOW = 256  # A model that names no length of its own takes so many tokens at once.
_LONGEST_WINDOW = 512  # Beyond it, time grows faster than a text's length.


@dataclass
class Tokens:
    """A model's tokenizer, in a form that needs no transformers, which takes seconds to import.

    Attributes
    ----------
    json
        The tokenizer as the `tokenizers` library saves it. It cuts a text at the limit, and pads.
    prompt
        What is put before each text.
    before, after
        How many tokens stand before the text in each piece (markers and the prompt), and after it.
    room
        The most tokens of the text in one piece.
    unknown
        The id of words that the model lacks, or -1.
    """

    json: str
    prompt: str
    before: int
    after: int
    room: int
    unknown: int

    @staticmethod
    def of(name: str, revision: str, prompt: str, pieces: int, own_length: bool) -> "Tokens":
        from tokenizers import normalizers

        tokenizer, config = hub.load_tokenizer(name, revision), dict[str, Any]()
        plain, window = tokenizer.backend_tokenizer, _WINDOW
        if own_length and hub.optional_json(name, revision, "modules.json"):
            config = hub.optional_json(name, revision, "sentence_bert_config.json") or {}
            window = min(config.get("max_seq_length") or _LONGEST_WINDOW, _LONGEST_WINDOW)
        model = hub.optional_json(name, revision, "config.json")
        model = model.get("text_config", model)
        positions = model.get("max_position_embeddings") or model.get("n_positions") or window
        window = min(window, tokenizer.model_max_length, positions)
        if config.get("do_lower_case"):
            steps = [normalizers.Lowercase(), *filter(None, [plain.normalizer])]
            plain.normalizer = normalizers.Sequence(steps)
        plain.no_padding()
        after = plain.encode("a").special_tokens_mask[::-1].index(0)
        before = len(plain.encode(prompt.strip()).ids) - after
        room = window - before - after
        plain.enable_truncation(before + pieces * room + after)
        plain.enable_padding(pad_id=tokenizer.pad_token_id, pad_token=tokenizer.pad_token)
        # CLIP's and GPT-2's unknown token is also their end and their padding.
        unknown = tokenizer.unk_token_id
        unknown = -1 if unknown in (None, tokenizer.eos_token_id) else unknown
        return Tokens(plain.to_str(), prompt, before, after, room, unknown)

    @cached_property
    def tokenizer(self) -> Any:
        from tokenizers import Tokenizer

        tokenizer = Tokenizer.from_str(self.json)
        tokenizer.no_padding()
        return tokenizer

    def ids(self, texts: Sequence[str]) -> list[np.ndarray]:
        """Return each text's token ids, with the prompt and the markers but without padding."""
        whole = [(self.prompt + text).encode(errors="replace").decode() for text in texts]
        return [
            np.array(encoding.ids or [0]) for encoding in self.tokenizer.encode_batch_fast(whole)
        ]

    def pieces(self, ids: Any, mask: Any) -> tuple[Any, Any, Any]:
        """Cut each text into as few equal pieces as fit, each between the text's own markers.

        `ids` and `mask` have the shape (texts, tokens), and may be traced. Return the ids and the
        mask of the pieces, (texts × pieces, tokens), and each piece's share of its text, (texts,
        pieces, 1).
        """
        length = np.maximum(mask.sum(axis=1)[:, None, None] - self.before - self.after, 0)
        count = np.maximum((length + self.room - 1) // self.room, 1)
        full = (length + count - 1) // count
        piece = np.arange(count.max(), like=ids)[None, :, None]
        place = np.arange(full.max() + self.before + self.after, like=ids)[None, None, :]
        end = self.before + (length - piece * full).clip(0, full)
        source = np.where(place < end, place + piece * full, place - end + self.before + length)
        inside = (place < end + self.after).astype(np.int64)
        source = np.where(place < self.before, place, source) * inside
        texts, _, span = np.shape(source)
        taken = np.take_along_axis(ids, source.reshape(texts, -1), axis=1)
        shares = (piece < count).astype(np.float32) / count.astype(np.float32)
        return taken.reshape(-1, span), inside.reshape(-1, span), shares

"""Running a frozen backbone over images or texts, through the cache."""

import hashlib
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Any

import numpy as np

from partiallabel.data.images import Images
from partiallabel.encoders import hub
from partiallabel.encoders.backbones import (
    MULTILINGUAL_BACKBONE,
    Backbone,
    ImageBackbone,
    TextBackbone,
)
from partiallabel.encoders.cache import FeatureCache
from partiallabel.errors import counted, warn
from partiallabel.support.machine import threads
from partiallabel.support.progress import SILENT, Progress

_CHUNK = 256  # Rows between two writes to the cache: what a kill can lose.
_BATCH = 16

# Batches, each a tuple of the network's inputs → their vectors.
Network = Callable[[list[Any]], list[np.ndarray]]


@dataclass(frozen=True)
class Extractor:
    """Only features that are neither cached nor of 8 bits need torch.

    Attributes:
        device_name: As `--device` has it.
        world: With several processes, each extracts its share, and all get the whole.
    """

    device_name: str = "auto"
    progress: Progress = SILENT
    world: Any = None

    @property
    def device(self) -> Any:
        from partiallabel.support.devices import choose_device

        return self.world.device if self.world else choose_device(self.device_name)

    def images(self, backbone: ImageBackbone, items: np.ndarray) -> np.ndarray:
        images, network = Images(items, backbone.framing), cache(lambda: self._network(backbone))

        def embed(rows: np.ndarray) -> np.ndarray:
            with ThreadPoolExecutor(threads()) as pool:
                squares = np.stack(list(pool.map(lambda r: images.square(r, backbone.side), rows)))
            pixels, size = squares.transpose(0, 3, 1, 2), self._batch_size(backbone)
            batches = [pixels[start : start + size] for start in range(0, len(rows), size)]
            return np.concatenate(network()([(own / np.float32(255),) for own in batches]))

        return self._cached(backbone, len(images), images.digest, embed)

    def texts(self, backbone: TextBackbone, items: np.ndarray) -> np.ndarray:
        places: dict[str, int] = {}
        place = [places.setdefault(text, len(places)) for text in items]
        texts, network = np.array(list(places), object), cache(lambda: self._network(backbone))
        tally = np.zeros(3, int)  # Tokens, unknown ones, and texts that reach the limit.

        def digest(row: int) -> bytes:
            return hashlib.sha256(texts[row].encode(errors="replace")).digest()

        def embed(rows: np.ndarray) -> np.ndarray:
            tokens = backbone.tokens
            ids, limit = tokens.ids(texts[rows].tolist()), backbone.pieces * tokens.room
            for own in ids:
                tally[:] += len(own), (own == tokens.unknown).sum(), len(own) > limit
            pieces = [tokens.pieces(own[None], np.ones_like(own)[None])[:2] for own in ids]
            if backbone.precision == "int8":  # A text's pieces go together, as in its export.
                vectors = network()(pieces)
            else:
                vectors = _by_length(network(), pieces, min(self._batch_size(backbone), 64))
            return np.stack([own.mean(axis=0) for own in vectors])

        vectors = self._cached(backbone, len(texts), digest, embed)
        if 5 * tally[1] > tally[0]:
            warn(
                f"{backbone.name} does not know many of these words, so different texts get one "
                f"vector. Fit with --encoder {MULTILINGUAL_BACKBONE}."
            )
        if tally[2]:
            warn(
                f"{counted(tally[2], 'text is', 'texts are')} read only up to the limit of "
                f"{backbone.pieces * backbone.tokens.room:,} tokens. Split longer ones into rows."
            )
        return vectors[place]

    def captions(self, backbone: ImageBackbone, texts: list[str]) -> np.ndarray | None:
        """Their vectors beside those of images, or None if the backbone has no text half."""
        if hub.image_settings(backbone.name, backbone.revision)["family"] not in ("siglip", "clip"):
            return None

        def digest(row: int) -> bytes:
            return hashlib.sha256(f"caption {texts[row].lower()}".encode(errors="replace")).digest()

        def embed(rows: np.ndarray) -> np.ndarray:
            from partiallabel.encoders.image_models import embed_captions

            own = [texts[row] for row in rows]
            return np.asarray(embed_captions(backbone.name, backbone.revision, own))

        return self._cached(backbone, len(texts), digest, embed)

    def _batch_size(self, backbone: Backbone) -> int:
        return (
            1 if backbone.precision == "int8" else _BATCH if self.device.type == "cpu" else _CHUNK
        )

    def _network(self, backbone: Backbone) -> Network:
        if backbone.precision == "int8":
            return _on_threads(backbone.graph())
        import torch

        from partiallabel.support.devices import has_bfloat16

        network = backbone.module().to(device := self.device)
        # A run from other hardware may get single precision here.
        half = backbone.precision == "bfloat16" and has_bfloat16(device)

        def run(batch: tuple[np.ndarray, ...]) -> np.ndarray:
            with torch.inference_mode(), torch.autocast(device.type, torch.bfloat16, enabled=half):
                vectors = network(*(torch.from_numpy(part).to(device) for part in batch))
            return np.asarray(vectors.float().cpu())

        return lambda batches: list(map(run, batches))

    def _cached(
        self,
        backbone: Backbone,
        count: int,
        digest: Callable[[int], bytes],
        embed: Callable[[np.ndarray], np.ndarray],
    ) -> np.ndarray:
        share = self.world.share(count) if self.world else np.arange(count)
        stored, result, reused = FeatureCache(backbone.signature), np.empty((0, 0), np.float32), 0
        with self.progress.task("Extracting features", len(share)) as advance:
            for start in range(0, len(share), _CHUNK):
                rows = share[start : start + _CHUNK]
                vectors = stored.get(digests := list(map(digest, rows)))
                if missing := [i for i, vector in enumerate(vectors) if vector is None]:
                    stored.put([digests[i] for i in missing], fresh := embed(rows[missing]))
                    for i, vector in zip(missing, fresh, strict=True):
                        vectors[i] = vector
                if start == 0:
                    result = np.empty((len(share), np.size(np.array(vectors[0]))), np.float32)
                result[start : start + _CHUNK] = vectors
                reused += len(rows) - len(missing)
                advance(len(rows))
        self.progress.say(
            f"Features from {backbone.name}: {reused:,} of {len(share):,} were cached."
        )
        return self.world.gather_array(result, count) if self.world else result


def _on_threads(graph: bytes) -> Network:
    """Each batch runs on one thread, which is faster than all threads on each."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
    names = [own.name for own in session.get_inputs()]

    def run(batch: tuple[np.ndarray, ...]) -> np.ndarray:
        return session.run(None, dict(zip(names, batch, strict=True)))[0]

    def run_all(batches: list[tuple[np.ndarray, ...]]) -> list[np.ndarray]:
        with ThreadPoolExecutor(threads()) as pool:
            return list(pool.map(run, batches))

    return run_all


def _by_length(network: Network, texts: list[Any], size: int) -> list[np.ndarray]:
    """The vectors of each text's pieces, from batches of like length, which need less padding."""
    pieces = [np.stack(piece) for ids, mask in texts for piece in zip(ids, mask, strict=True)]
    order, batches = np.argsort([piece.shape[1] for piece in pieces], kind="stable"), []
    for start in range(0, len(order), size):
        batch = [pieces[index] for index in order[start : start + size]]
        padded = [np.pad(own, ((0, 0), (0, batch[-1].shape[1] - own.shape[1]))) for own in batch]
        batches.append(tuple(np.stack(padded, axis=1)))
    vectors = np.concatenate(network(batches))[np.argsort(order)]
    bounds = np.cumsum([0, *(len(ids) for ids, _ in texts)])
    return [vectors[start:end] for start, end in pairwise(bounds)]
